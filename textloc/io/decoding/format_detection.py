"""Format detection from a file's signature, and dispatch to the header reader of each format.

Only the decoders of these formats are ever run. Each is imported on first use.
"""

import io
import re
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module

import numpy as np
from PIL import ImageFile

from textloc.io.byte_buffers import Content
from textloc.io.decoding.exif import parse_exif
from textloc.io.decoding.headers import DecodeError, PageHeader, Raster
from textloc.io.decoding.jpeg import read_jpeg_headers
from textloc.io.decoding.opencv import decode_with_opencv
from textloc.io.decoding.png import read_png_headers
from textloc.io.decoding.setting_overrides import override_setting
from textloc.io.decoding.tiff import TiffPages
from textloc.io.formats import SIGNATURE_BYTES, detect_format


def require_format(content: Content) -> str:
    """Return the key of `formats.FORMATS` for `content`, or raise a `DecodeError` that names the file type."""
    prefix = content[:SIGNATURE_BYTES]
    if name := detect_format(prefix):
        return name
    raise DecodeError(
        next(cause for signature, cause in _UNSUPPORTED_SIGNATURES if re.match(signature, prefix, re.DOTALL | re.I))
    )


def read_headers(format_name: str, content: Content) -> Sequence[PageHeader]:
    """Return one header per page. Indexing the sequence may raise an error for that page only."""
    if format_name == "PDF":
        from textloc.io.decoding.pdf import PdfPages

        return PdfPages(content)
    return _HEADER_READERS[format_name](content[:])


def _open_with_pillow(plugin: str, data: bytes) -> ImageFile.ImageFile:
    return getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")(io.BytesIO(data))


def _read_first_frame_header(plugin: str, data: bytes) -> list[PageHeader]:
    return [
        PageHeader.from_image(
            _open_with_pillow(plugin, data), lambda _: Raster.from_image(_open_with_pillow(plugin, data))
        )
    ]


def _read_webp_headers(data: bytes) -> list[PageHeader]:
    image = _open_with_pillow("WebP", data)
    if getattr(image, "is_animated", False):
        return _read_first_frame_header("WebP", data)
    return [PageHeader.from_image(image, lambda _: decode_with_opencv(data))]


def _read_avif_headers(data: bytes) -> list[PageHeader]:
    from PIL import AvifImagePlugin

    def open_image() -> ImageFile.ImageFile:
        with override_setting(AvifImagePlugin, "DEFAULT_MAX_THREADS", 1):  # A job already has a worker on each core.
            return _open_with_pillow("Avif", data)

    return [PageHeader.from_image(open_image(), lambda _: Raster.from_image(open_image()))]


def _read_heif_headers(data: bytes) -> list[PageHeader]:
    """Return the header of the primary image. libheif applies the orientation; samples are not copied."""
    import pillow_heif

    def decode_samples(reduction: int) -> Raster:
        with override_setting(pillow_heif.options, "DECODE_THREADS", 1):
            samples = np.asarray(pillow_heif.open_heif(io.BytesIO(data)))
        return Raster.from_array(samples[..., [0, 0, 0, 1]] if samples.shape[2:] == (2,) else samples)

    image = pillow_heif.open_heif(io.BytesIO(data))
    width, height = image.size
    return [PageHeader(width, height, decode_samples, exif=partial(parse_exif, image.info.get("exif")))]


_HEADER_READERS: dict[str, Callable[[bytes], Sequence[PageHeader]]] = {
    "JPEG": read_jpeg_headers,
    "PNG": read_png_headers,
    "WebP": _read_webp_headers,
    "TIFF": TiffPages,
    "GIF": partial(_read_first_frame_header, "Gif"),
    "BMP": partial(_read_first_frame_header, "Bmp"),
    "AVIF": _read_avif_headers,
    "HEIC": _read_heif_headers,
    "JPEG 2000": partial(_read_first_frame_header, "Jpeg2K"),
    "PNM": partial(_read_first_frame_header, "Ppm"),
}
_UNSUPPORTED_SIGNATURES = (
    (rb"\Z", "empty file"),
    (rb"\0+\Z", "not an image: the file starts with nothing but zeros"),
    (rb".*<svg", "not a raster image: the file is SVG"),
    (rb".*<(!doctype html|html|head|body)", "not an image: the file is HTML"),
    (rb"version https://git-lfs", "not an image: the file is a Git LFS pointer"),
    (rb"....ftyp", "not a supported image: the file is a video or a camera's raw file"),
    (rb"", "not an image in a supported format"),
)
