"""Signatures, suffixes and size limits of the supported formats. This module imports no decoder."""

import re
from typing import NamedTuple


class ImageFormat(NamedTuple):
    """The signature determines a file's format. The suffix determines only whether the file is listed."""

    signature: bytes  # a regular expression for the first bytes
    suffixes: tuple[str, ...]


FORMATS = {
    "JPEG": ImageFormat(rb"\xff\xd8\xff", (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo")),
    "PNG": ImageFormat(rb"\x89PNG", (".png", ".apng")),
    "WebP": ImageFormat(rb"RIFF....WEBP", (".webp",)),
    "TIFF": ImageFormat(rb"II[*+]\0|MM\0[*+]", (".tif", ".tiff")),
    "GIF": ImageFormat(rb"GIF8[79]a", (".gif",)),
    "BMP": ImageFormat(rb"BM.{13}\0\0\0", (".bmp",)),
    "AVIF": ImageFormat(rb"....ftyp(....){0,6}avi[fs]", (".avif",)),
    "HEIC": ImageFormat(rb"....ftyp(he[iv][cxms]|mif1|msf1)", (".heic", ".heif", ".hif")),
    "JPEG 2000": ImageFormat(rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ", (".jp2", ".j2k", ".jpf", ".jpx")),
    "PNM": ImageFormat(rb"P[1-6]\s", (".pbm", ".pgm", ".ppm", ".pnm")),
    "PDF": ImageFormat(rb".{0,1000}?%PDF-\d", (".pdf",)),  # viewers allow other bytes before the header
}
SIGNATURE_BYTES = 1024
IMAGE_SUFFIXES = tuple(suffix for spec in FORMATS.values() for suffix in spec.suffixes)
VIDEO = "video"
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv"),
    *(".mpg", ".mpeg", ".vob", ".mts", ".m2ts", ".mxf"),
)
_VIDEO_SIGNATURES = (
    rb"....ftyp(?!crx |M4[ABP] )|\0...(moov|wide|free|skip)|....mdat",  # MP4 and QuickTime, except raw images and audio
    rb"\x1a\x45\xdf\xa3",  # Matroska and WebM
    rb"RIFF....AVI ",
    rb"\x30\x26\xb2\x75",  # ASF
    rb"FLV\x01",
    rb"OggS.{24}(\x80theora|fishead)",
    rb"\0\0\x01[\xba\xb3]",  # MPEG program and elementary streams
    rb"(G.{187}){4}G|(....G.{187}){4}",  # MPEG transport streams, with packets of 188 or 192 bytes
    rb"\x06\x0e\x2b\x34",  # MXF
)
_SIGNATURES = {name: spec.signature for name, spec in FORMATS.items()} | {VIDEO: b"|".join(_VIDEO_SIGNATURES)}

# A file whose header exceeds one of these limits is rejected. The largest pixel-shift images have 406 million pixels.
MAX_PIXELS = 500_000_000
MAX_TIFF_PAGES = 2_000
MAX_PDF_PAGES = 20_000
# The limit for a decoded array. Images of 48 to 64 megapixels fit at half scale, and those of 200 at quarter scale.
MAX_DECODED_PIXELS = 17_000_000


def detect_format(start: bytes) -> str | None:
    """Return a key of `FORMATS`, `VIDEO` or None, according to `start`, a file's first `SIGNATURE_BYTES`."""
    return next((name for name, pattern in _SIGNATURES.items() if re.match(pattern, start, re.DOTALL)), None)
