"""Documents and their pages. Pixels are decoded lazily, at the resolution that the caller requests."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from types import SimpleNamespace

import cv2
from PIL import Image, TiffImagePlugin

from textloc.core.array_types import Array, Pixels
from textloc.io.byte_buffers import Content
from textloc.io.decoding.color_conversion import to_rgb
from textloc.io.decoding.exif import CaptureMetadata, get_exif, get_orientation, parse_capture_metadata
from textloc.io.decoding.format_detection import read_headers, require_format
from textloc.io.decoding.headers import PIXEL_LIMIT_MESSAGE, DecodeError, PageHeader, PixelBox, Raster
from textloc.io.decoding.setting_overrides import override_setting
from textloc.io.decoding.video import open_video
from textloc.io.formats import MAX_DECODED_PIXELS, MAX_PIXELS
from textloc.picture import Picture

# Suppresses Pillow's warnings about invalid EXIF without changing the host program's warning filters.
_SILENT_WARNINGS = SimpleNamespace(warn=lambda *_, **__: None)
# The transform for each EXIF orientation. Codes 5 to 8 swap width and height.
_TO_UPRIGHT: dict[int, Callable[[Pixels], Array]] = {
    1: lambda pixels: pixels,
    2: lambda pixels: cv2.flip(pixels, 1),
    3: lambda pixels: cv2.flip(pixels, -1),
    4: lambda pixels: cv2.flip(pixels, 0),
    5: lambda pixels: cv2.transpose(pixels),
    6: lambda pixels: cv2.rotate(pixels, cv2.ROTATE_90_CLOCKWISE),
    7: lambda pixels: cv2.flip(cv2.transpose(pixels), -1),
    8: lambda pixels: cv2.rotate(pixels, cv2.ROTATE_90_COUNTERCLOCKWISE),
}


class Document:
    """The pages of a PDF or TIFF file, or the primary image of any other format. Pages open independently.

    The constructor, indexing and a page's `get_pixels` raise `DecodeError`. A video's frames come from `get_page`.

    Attributes:
        format: A key of `formats.FORMATS`.
    """

    def __init__(self, content: Content) -> None:
        self.content, self.format = content, require_format(content)
        with configure_decoders(self.format):
            self._headers = () if self.format == "video" else read_headers(self.format, content)

    def __len__(self) -> int:
        return 1 if self.format == "video" else len(self._headers)

    def __getitem__(self, page: int) -> "LazyImage":
        if self.format == "video":
            raise DecodeError("the file is a video, which only `annotate --video` reads")
        if not 0 <= page < len(self):
            raise DecodeError(f"the file has no page {page}")
        with configure_decoders(self.format):
            return LazyImage(self._headers[page], self.format)

    def __iter__(self) -> Iterator["LazyImage"]:
        return map(self.__getitem__, range(len(self)))

    def get_page(self, page: int, video_start: float | None = None) -> Picture:
        """Return the pixels of a row of `images`: the frame shown at `video_start` seconds, or else the page."""
        return self[page] if video_start is None else open_video(self.content, self.format).get_frame(video_start)

    @property
    def capture_metadata(self) -> CaptureMetadata:
        """The capture time and location of the first page, or of a video. Never raises."""
        with suppress(DecodeError), configure_decoders(self.format):
            if self.format == "video":
                return open_video(self.content, self.format).capture_metadata
            if self.format != "PDF":
                return parse_capture_metadata(self._headers[0].exif())
        return CaptureMetadata()


def open_document(content: Content) -> Document:
    """Open the image file `content`. Only headers are read."""
    return Document(content)


def open_pages(content: Content) -> Iterator[Picture]:
    """Return an iterator over the pages of the image file `content`."""
    return iter(Document(content))


def from_pillow(image: Image.Image) -> Picture:
    """Convert a Pillow image to the upright, opaque RGB page that its file would give. `image` is not modified."""
    with configure_decoders(name := image.format or "image"):
        pixels = image.copy()  # loads the image, which applies a TIFF's orientation
        return LazyImage(
            PageHeader(*pixels.size, lambda _: Raster.from_image(pixels), get_orientation(get_exif(image))), name
        )


class LazyImage:
    """A `Picture` that decodes on demand and caches each decoded resolution."""

    def __init__(self, header: PageHeader, format_name: str) -> None:
        self.header = header
        self.format = format_name
        self._decoded: dict[int, Pixels] = {}  # by the decoder's reduction
        size = header.width, header.height
        self.width, self.height = size[::-1] if header.orientation >= 5 else size

    def get_pixels(self, scale: float) -> Pixels:
        reductions = self.header.reductions
        allowed_reductions = (
            factor for factor in reductions if factor >= compute_min_reduction(self.width, self.height)
        )
        min_reduction = next(allowed_reductions, reductions[-1])
        reduction = max([min_reduction, *(factor for factor in reductions if factor * scale <= 1 + 1e-9)])
        if cached_reductions := [factor for factor in self._decoded if factor <= reduction]:
            return self._decoded[max(cached_reductions)]
        with configure_decoders(self.format):
            # The raster is released before rotation, so at most two copies exist.
            pixels = self._decode_rgb(reduction)
            self._decoded[reduction] = _TO_UPRIGHT[self.header.orientation](pixels)
        return self._decoded[reduction]

    def crop_box(self, box: PixelBox) -> "LazyImage":
        """Return the part `box` of the upright page. Unlike the page, it is reduced only if it is itself too large."""
        if self.header.pdf_region is not None:
            return LazyImage(self.header.pdf_region.crop_box(box).create_header(), self.format)
        (x0, y0, x1, y1), orientation = box, self.header.orientation
        if orientation in (2, 3, 6, 7):
            x0, x1 = self.width - x1, self.width - x0
        if orientation in (3, 4, 7, 8):
            y0, y1 = self.height - y1, self.height - y0
        raster = self.full_raster.crop_box((y0, x0, y1, x1) if orientation >= 5 else (x0, y0, x1, y1))
        return LazyImage(PageHeader(raster.width, raster.height, lambda _: raster, orientation), self.format)

    @cached_property
    def full_raster(self) -> Raster:
        """The samples at full size and stored bit depth, before `header.orientation` is applied."""
        with configure_decoders(self.format):
            return self.header.decode(1)

    def _decode_rgb(self, reduction: int) -> Pixels:
        raster = self.header.decode(reduction)
        return to_rgb(raster, compute_min_reduction(raster.width, raster.height))


def compute_min_reduction(width: int, height: int) -> int:
    """Return the smallest integer factor that reduces `width` x `height` to `MAX_DECODED_PIXELS`."""
    return math.ceil(math.sqrt(width * height / MAX_DECODED_PIXELS))


@contextmanager
def configure_decoders(format_name: str) -> Iterator[None]:
    """Raise Pillow's pixel limit to `MAX_PIXELS`, and convert any decoder exception to `DecodeError`."""
    try:
        with (
            override_setting(Image, "MAX_IMAGE_PIXELS", MAX_PIXELS),
            override_setting(TiffImagePlugin, "warnings", _SILENT_WARNINGS),
        ):
            yield
    except DecodeError:
        raise
    except Image.DecompressionBombError:
        raise DecodeError(f"too many pixels: this {format_name} is {PIXEL_LIMIT_MESSAGE}") from None
    except MemoryError:
        raise DecodeError(f"not enough memory to decode this {format_name}") from None
    except Exception as error:  # The decoders raise nearly every built-in type on a damaged file.
        detail = " ".join(str(error).split()) or type(error).__name__
        raise DecodeError(f"damaged, truncated or unsupported {format_name}: {detail}") from error
