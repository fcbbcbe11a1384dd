"""Multi-page TIFF decoding. Thumbnails and transparency masks are not pages."""

import ctypes
import io
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, override

import numpy as np
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import ImageFileDirectory_v2, TiffImageFile

from textloc.io.decoding.exif import get_orientation
from textloc.io.decoding.headers import DecodeError, PageHeader, Raster, parse_dpi
from textloc.io.decoding.setting_overrides import override_setting
from textloc.io.formats import MAX_TIFF_PAGES

_Tag = ExifTags.Base
# The bits of NewSubfileType for a reduced copy of another image, and for a transparency mask.
_NOT_A_PAGE = 0b101
_GRAY, _RGB = 1, 2
_SEPARATE_PLANES = 2
_UNITS_PER_INCH = {2: 1.0, 3: 2.54}  # by ResolutionUnit


class _Libtiff:
    """The process-wide error handler of the libtiff that Pillow links. The default handler writes to stderr."""

    def __init__(self) -> None:
        self._set_handler: Any = lambda _: None
        with suppress(OSError, AttributeError):  # a static build does not export the function
            library = ctypes.CDLL(Image.core.__file__)
            self._set_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(("TIFFSetErrorHandler", library))
        self._thread_state = threading.local()
        self._callback = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)(self._record_error)

    @property
    def error_handler(self) -> Any:
        self._set_handler(handler := self._set_handler(self._callback))  # libtiff has no getter
        return handler

    @error_handler.setter
    def error_handler(self, handler: Any) -> None:
        self._set_handler(handler)

    @contextmanager
    def capture_errors(self) -> Iterator[set[bytes]]:
        """Silence libtiff, and yield the set of its functions that report an error in this thread."""
        self._thread_state.functions = functions = set[bytes]()
        with override_setting(self, "error_handler", self._callback):
            yield functions

    def _record_error(self, function_name: bytes, _format: bytes, _arguments: int) -> None:
        getattr(self._thread_state, "functions", set[bytes]()).add(function_name)


_LIBTIFF = _Libtiff()


class _SharedBytes(io.BytesIO):
    """Avoids the full copy made by `BytesIO.getbuffer`, which Pillow calls only to get the length."""

    @override
    def getbuffer(self) -> memoryview:
        return memoryview(self.getvalue())


class _TiffImage(TiffImageFile):
    @override
    def getexif(self) -> Image.Exif:
        """Omit an orientation that comes from XMP, which Pillow would apply to the pixels."""
        exif = super().getexif()
        if _Tag.Orientation not in self.tag_v2:
            exif.pop(_Tag.Orientation, None)
        return exif


class TiffPages(Sequence[PageHeader]):
    """The page headers of a TIFF file. A missing or oversized page raises an error for that page only."""

    def __init__(self, data: bytes) -> None:
        if not (directories := list(enumerate(_iter_directories(data)))):
            raise DecodeError("truncated TIFF: it lists no page")
        pages = [
            (directory_index, tags)
            for directory_index, tags in directories
            if not tags.get(_Tag.NewSubfileType, 0) & _NOT_A_PAGE
        ]
        self._data, self._pages = data, pages or directories[:1]

    def __len__(self) -> int:
        return len(self._pages)

    def __getitem__(self, page_index: Any) -> Any:
        return _read_page_header(self._data, *self._pages[page_index])


def _iter_directories(data: bytes) -> Iterator[ImageFileDirectory_v2]:
    """Yield each image file directory. Pillow's own iteration stops at the first one that it cannot decode."""
    file = _SharedBytes(data)
    header = data[:16] if b"+" in data[2:4] else data[:8]
    offset = ImageFileDirectory_v2(header).next
    visited_offsets: set[int] = set()
    while offset and offset not in visited_offsets:
        if len(visited_offsets) == MAX_TIFF_PAGES:
            raise DecodeError(f"too many pages: the limit is {MAX_TIFF_PAGES:,}")
        visited_offsets.add(offset)
        tags = ImageFileDirectory_v2(header)
        file.seek(offset)
        tags.load(file)
        yield tags
        offset = tags.next


def _read_page_header(data: bytes, directory_index: int, tags: ImageFileDirectory_v2) -> PageHeader:
    if _Tag.ImageWidth not in tags or _Tag.ImageLength not in tags:
        raise DecodeError("truncated TIFF: the file ends before this page")
    width, height = tags[_Tag.ImageWidth], tags[_Tag.ImageLength]
    orientation, exif = get_orientation(tags), partial(_read_exif, data, tags)
    bits, channels = max(tags.get(_Tag.BitsPerSample, (1,))), tags.get(_Tag.SamplesPerPixel, 1)
    dpi = _read_dpi(tags)
    if bits > 32 or (bits > 8 and channels > 1 and tags.get(_Tag.PhotometricInterpretation) in (_GRAY, _RGB)):
        decode = partial(_decode_high_bit_depth, data, directory_index, tags)
    else:
        decode = partial(_decode_with_pillow, data, directory_index)
        if orientation >= 5:
            width, height, dpi = height, width, dpi and dpi[::-1]
        orientation = 1  # Pillow applies it
    return PageHeader(width, height, lambda _: decode(), orientation, exif=exif, dpi=dpi)


def _read_dpi(tags: ImageFileDirectory_v2) -> tuple[float, float] | None:
    units_per_inch = _UNITS_PER_INCH.get(tags.get(_Tag.ResolutionUnit, 2), 0)
    x_resolution = tags.get(_Tag.XResolution, 0)
    return parse_dpi(value * units_per_inch for value in (x_resolution, tags.get(_Tag.YResolution, x_resolution)))


def _read_exif(data: bytes, tags: ImageFileDirectory_v2) -> Image.Exif:
    exif = Image.Exif()
    exif.endian, exif.bigtiff = "<" if data.startswith(b"II") else ">", b"+" in data[2:4]
    exif.load_from_fp(_SharedBytes(data), tags.offset)
    return exif


def _decode_high_bit_depth(data: bytes, directory_index: int, tags: ImageFileDirectory_v2) -> Raster:
    """Decode with imagecodecs: Pillow truncates color to 8 bits; OpenCV lacks planar layouts, ZSTD and LZMA."""
    import imagecodecs

    samples = imagecodecs.tiff_decode(data, index=directory_index)
    if samples.ndim == 3 and tags.get(_Tag.PlanarConfiguration) == _SEPARATE_PLANES:
        samples = np.moveaxis(samples, 0, 2)
    samples = np.atleast_3d(samples)
    color_count = 3 if tags.get(_Tag.PhotometricInterpretation) == _RGB else 1
    if not any(tags.get(_Tag.ExtraSamples, ())[:1]):  # an extra channel that is not alpha, such as infrared
        return Raster.from_array(samples[..., :color_count])
    return Raster.from_array(samples[..., :4] if color_count == 3 else samples[..., [0, 0, 0, 1]])


def _decode_with_pillow(data: bytes, directory_index: int) -> Raster:
    image = _TiffImage(_SharedBytes(data))
    image.seek(directory_index)
    with _LIBTIFF.capture_errors() as failed_functions:
        raster = Raster.from_image(image)
    if b"Fax4Decode" in failed_functions:  # libtiff continues, but Group 4 cannot resynchronize after an error
        raise DecodeError("damaged TIFF: invalid code in the Group 4 data")
    return raster
