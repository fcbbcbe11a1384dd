"""Classifying a file by its name or first bytes: whether a listing opens it, and if not, why."""

import re
import zlib
from contextlib import suppress
from enum import Enum, auto

from textloc.io.formats import IMAGE_SUFFIXES, SIGNATURE_BYTES, VIDEO, VIDEO_SUFFIXES, detect_format
from textloc.io.name_escaping import get_suffix
from textloc.io.urls import strip_query

ZIP_SUFFIXES = (
    *(".zip", ".cbz", ".epub"),
    *(".docx", ".docm", ".dotx", ".pptx", ".pptm", ".ppsx", ".potx", ".xlsx", ".xlsm", ".xltx"),
    *(".odt", ".ott", ".odp", ".otp", ".ods", ".ots", ".odg", ".otg"),
)
TAR_SUFFIXES = (".tar", ".cbt", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
ARCHIVE_SUFFIXES = (*ZIP_SUFFIXES, *TAR_SUFFIXES, ".parquet")
# Other text after a dot, as in "scan.001" or "a.jpg_large", says nothing about the format.
_EXTENSION = re.compile(r"\.(?:[a-z]{1,8}|(?=\d*[a-z])[a-z\d]{1,4})", re.ASCII)
_TAR_SIGNATURE = rb".{257}ustar"
_ARCHIVE_SIGNATURES = {".zip": rb"PK\x03\x04", ".parquet": rb"PAR1", ".tar": _TAR_SIGNATURE}


class FileType(Enum):
    IMAGE = auto()  # including PDF
    VIDEO = auto()
    ARCHIVE = auto()
    OTHER = auto()


_TYPES_BY_SUFFIX = dict.fromkeys(IMAGE_SUFFIXES, FileType.IMAGE) | dict.fromkeys(VIDEO_SUFFIXES, FileType.VIDEO)


def is_archive(path: str) -> bool:
    """Return whether a path or URL has an archive's suffix."""
    return strip_query(path).lower().endswith(ARCHIVE_SUFFIXES)


def classify_path(path: str) -> FileType | None:
    """Return the type that the extension of `path` indicates; None if it has none, and needs `classify_signature`."""
    if file_type := _TYPES_BY_SUFFIX.get(suffix := get_suffix(path)):
        return file_type
    if is_archive(path):
        return FileType.ARCHIVE
    return FileType.OTHER if _EXTENSION.fullmatch(suffix) else None


def classify_signature(start: bytes) -> FileType:
    """Return the type of a file whose first `SIGNATURE_BYTES` are `start`."""
    if detect_archive_suffix(start):  # checked first, because an archive may start with an uncompressed PDF
        return FileType.ARCHIVE
    return {None: FileType.OTHER, VIDEO: FileType.VIDEO}.get(detect_format(start), FileType.IMAGE)


def detect_archive_suffix(start: bytes) -> str | None:
    """Return the usual suffix of an archive whose first bytes are `start`; None if it is not an archive."""
    with suppress(zlib.error):
        if re.match(_TAR_SIGNATURE, zlib.decompressobj(wbits=31).decompress(start, SIGNATURE_BYTES), re.DOTALL):
            return ".tgz"
    return next(
        (suffix for suffix, pattern in _ARCHIVE_SIGNATURES.items() if re.match(pattern, start, re.DOTALL)), None
    )


def get_skip_reason(path: str, file_type: FileType, *, video: bool) -> str | None:
    """Return why a listing does not open the file `path`; None if it does. `video` is the option `--video`."""
    if file_type is FileType.IMAGE or file_type is FileType.ARCHIVE or (file_type is FileType.VIDEO and video):
        return None
    extension = suffix if _EXTENSION.fullmatch(suffix := get_suffix(path)) else ""
    return (
        f"{extension} video (see --video)".lstrip() if file_type is FileType.VIDEO else extension or "of another type"
    )
