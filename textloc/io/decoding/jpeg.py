"""JPEG decoding at reduced scale, and detection of truncated files."""

import io
import re
from contextlib import suppress
from functools import partial

import numpy as np
import simplejpeg
from PIL.JpegImagePlugin import JpegImageFile

from textloc.io.decoding.headers import DecodeError, PageHeader, Raster, check_size

_START_OF_SCAN = b"\xff\xda"
_END_OF_IMAGE = b"\xff\xd9"
# A truncated file is accepted if it lacks at most this fraction of its rows, or two block rows (up to 25%).
_MAX_LOST_FRACTION = 0.03
_TWO_BLOCK_ROWS = 32
# Any byte sequence without 0xFF is valid entropy-coded data.
_FILLER = bytes(range(255))
_PROBE_SIDE = 1_000
_MAX_FULL_SIZE_PIXELS = 16_000_000


def read_jpeg_headers(data: bytes) -> list[PageHeader]:
    """Return the header of the first image only. Previews, gain maps and depth maps follow it in the file."""
    file = io.BytesIO(data)
    image = JpegImageFile(file)
    check_size(*image.size)
    first_scan = data.rfind(_START_OF_SCAN, 0, file.tell())
    if data.rfind(_END_OF_IMAGE, first_scan) < 0:
        data = _repair_truncated_jpeg(data.rstrip(b"\0\xff"), image, first_scan)
    # For a progressive file, half size costs nearly as much as full size, which small text would then need as well.
    skips_half_size = image.info.get("progressive") and image.width * image.height <= _MAX_FULL_SIZE_PIXELS
    reductions = (1, 4, 8) if skips_half_size else (1, 2, 4, 8)
    return [PageHeader.from_image(image, partial(_decode_jpeg, data, image), reductions=reductions)]


def _decode_jpeg(data: bytes, header: JpegImageFile, reduction: int) -> Raster:
    """Decode at 1/`reduction` scale with simplejpeg (same pixels as Pillow, no copy), or with Pillow if that fails."""
    if header.mode != "CMYK":
        width, height = (-(-side // reduction) for side in header.size)
        # Without `strict`, simplejpeg treats errors as warnings and returns uninitialized memory.
        with suppress(ValueError):
            return Raster.from_array(simplejpeg.decode_jpeg(data, min_height=height, min_width=width, strict=True))
    return Raster.from_image(_open_reduced(data, reduction))


def _open_reduced(data: bytes, reduction: int, mode: str | None = None) -> JpegImageFile:
    image = JpegImageFile(io.BytesIO(data))
    image.draft(mode, (max(image.width // reduction, 1), max(image.height // reduction, 1)))
    return image


def _repair_truncated_jpeg(data: bytes, image: JpegImageFile, first_scan: int) -> bytes:
    """Append the missing end marker, or raise if too many rows are lost. libjpeg would silently fill them with gray."""
    if image.info.get("progressive") and not _has_last_scan(data, first_scan, image.layers):
        raise DecodeError("truncated JPEG: the file ends before its last scan")
    # The first lost row is the first row that depends on the appended bytes.
    reduction = max(min(image.size) // _PROBE_SIDE, 1)
    unpadded, padded = (
        np.asarray(_open_reduced(data + tail + _END_OF_IMAGE, reduction, "L")) for tail in (b"", _FILLER)
    )
    changed = (unpadded != padded).reshape(len(unpadded), -1).any(axis=1)
    lost_fraction = 1 - changed.argmax() / len(unpadded) if changed.any() else 0
    if lost_fraction > max(_MAX_LOST_FRACTION, min(_TWO_BLOCK_ROWS / image.height, 0.25)) + 1e-9:
        raise DecodeError(f"truncated JPEG: {lost_fraction:.0%} of the rows are missing")
    return data + _END_OF_IMAGE


def _has_last_scan(data: bytes, first_scan: int, components: int) -> bool:
    """Return whether a scan has started for the lowest bit of all 64 coefficients of each component (T.81, B.2.3)."""
    finished: set[tuple[int, int]] = set()
    for marker in re.compile(_START_OF_SCAN).finditer(data, first_scan):
        length = int.from_bytes(data[marker.end() : marker.end() + 2])
        header = data[marker.end() + 2 : marker.end() + length]
        if 6 <= len(header) == length - 2 <= 12 and header[-1] & 0x0F == 0:
            finished.update(
                (component, coefficient)
                for component in header[1:-3:2]
                for coefficient in range(header[-3], header[-2] + 1)
            )
    return len(finished) >= 64 * components
