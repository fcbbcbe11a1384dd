"""`PageHeader` (the metadata of one undecoded page) and `Raster` (its decoded samples)."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from PIL import Image

from textloc.core.array_types import Array
from textloc.errors import TextlocError
from textloc.io.decoding.exif import get_exif, get_orientation
from textloc.io.formats import MAX_PIXELS

PIXEL_LIMIT_MESSAGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels"
# A page with a physical size is processed in tiles if it would otherwise be reduced below `MIN_UNTILED_DPI`.
# Tiles have at least `TILE_DPI`, or the native resolution if that is lower.
MIN_UNTILED_DPI, TILE_DPI = 149, 200
# Cameras and screenshot tools write these resolutions regardless of the physical size.
_PLACEHOLDER_DPI = (72, 96)
_MIN_DPI, _MAX_DPI = 50, 20_000
# Pillow keeps an image of up to 16 MiB in one block of memory, which Arrow can view without a copy.
_MAX_SINGLE_BLOCK_PIXELS = 4_000_000
_HIGH_BIT_DEPTH_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")


PixelBox = tuple[int, int, int, int]  # x0, y0, x1, y1; x1 and y1 are exclusive


class DecodeError(TextlocError):
    """A file or page cannot be decoded. The message states the cause."""


class Raster(NamedTuple):
    """Decoded samples of any numeric type, accessed in bands of rows to avoid a second full-size copy."""

    width: int
    height: int
    # (top, bottom) -> (rows, width, channels). Channels are gray, RGB, or RGB plus alpha or padding.
    get_rows: Callable[[int, int], Array]
    has_alpha: bool
    has_high_bit_depth: bool  # the samples are not 8-bit
    is_rgb8: bool = False  # `get_rows(0, height)` is a contiguous 8-bit RGB array

    @classmethod
    def from_array(cls, samples: Array) -> "Raster":
        """Wrap `samples` of shape (height, width) or (height, width, channels) without copying."""
        samples = np.atleast_3d(samples)
        height, width, channels = samples.shape
        has_high_bit_depth = samples.dtype != np.uint8
        is_rgb8 = channels == 3 and not has_high_bit_depth and samples.flags.c_contiguous
        return cls(width, height, lambda top, bottom: samples[top:bottom], channels == 4, has_high_bit_depth, is_rgb8)

    @classmethod
    def from_image(cls, image: Image.Image) -> "Raster":
        """Load a Pillow image and wrap it. Each band is converted to gray, RGB or RGBA on access."""
        image.load()
        has_high_bit_depth = image.mode in _HIGH_BIT_DEPTH_MODES
        has_alpha = image.has_transparency_data and not has_high_bit_depth
        mode = image.mode if has_high_bit_depth else "RGBA" if has_alpha else "L" if image.mode in ("1", "L") else "RGB"

        def get_rows(top: int, bottom: int) -> Array:
            band = image if bottom - top == image.height else image.crop((0, top, image.width, bottom))
            return _get_samples(band if band.mode == mode else band.convert(mode))

        return cls(image.width, image.height, get_rows, has_alpha, has_high_bit_depth)

    def crop_box(self, box: PixelBox) -> "Raster":
        """Return a view of the samples in `box`."""
        x0, y0, x1, y1 = box

        def get_rows(top: int, bottom: int) -> Array:
            return self.get_rows(y0 + top, y0 + bottom)[:, x0:x1]

        return self._replace(width=x1 - x0, height=y1 - y0, get_rows=get_rows, is_rgb8=False)


@dataclass(frozen=True)
class PageHeader:
    """An undecoded page. `width` and `height` are those of the raster that `decode(1)` returns."""

    width: int
    height: int
    decode: Callable[[int], Raster]  # takes one of `reductions`
    orientation: int = 1  # EXIF orientation that remains to be applied to the raster
    reductions: tuple[int, ...] = (1,)  # downscale factors that the decoder supports at lower cost, ascending
    exif: Callable[[], Image.Exif] = Image.Exif
    dpi: tuple[float, float] | None = None  # pixels per inch along the raster's x and y; None if unknown
    pdf_region: Any = None  # the `pdf.rendering.PdfRegion` of a rendered PDF page

    @classmethod
    def from_image(
        cls, image: Image.Image, decode: Callable[[int], Raster], reductions: tuple[int, ...] = (1,)
    ) -> Self:
        """Create a header from the size and metadata of an unloaded Pillow image."""
        exif = get_exif(image)
        return cls(
            *image.size, decode, get_orientation(exif), reductions, lambda: exif, parse_dpi(image.info.get("dpi"))
        )

    def __post_init__(self) -> None:
        check_size(self.width, self.height)


def parse_dpi(values: Any) -> tuple[float, float] | None:
    """Return the (x, y) resolution that a file states; None if it is missing, invalid or a placeholder."""
    with suppress(TypeError, ValueError, ZeroDivisionError):
        x, y = map(float, values)
        is_placeholder = round(x) == round(y) and round(x) in _PLACEHOLDER_DPI
        if _MIN_DPI <= x <= _MAX_DPI and _MIN_DPI <= y <= _MAX_DPI and not is_placeholder:
            return x, y
    return None


def check_size(width: int, height: int) -> None:
    """Raise `DecodeError` if `width` x `height` pixels is empty or exceeds `MAX_PIXELS`."""
    if width < 1 or height < 1:
        raise DecodeError(f"no pixels: the header gives a size of {width} x {height}")
    if width * height > MAX_PIXELS:
        raise DecodeError(f"too many pixels: {width} x {height} is {PIXEL_LIMIT_MESSAGE}")


def _get_samples(image: Image.Image) -> Array:
    if image.mode in ("RGB", "RGBA") and image.width * image.height <= _MAX_SINGLE_BLOCK_PIXELS:
        return np.frombuffer(pa.array(image).values.buffers()[1], np.uint8).reshape(image.height, image.width, 4)
    return np.atleast_3d(np.asarray(image))
