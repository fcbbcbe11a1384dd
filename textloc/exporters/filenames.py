"""Output file names for the formats that have one file per image or page."""

import posixpath
import re
import zlib
from collections import Counter
from collections.abc import Iterable

from textloc.io.storage_path import sanitize_text

# File systems allow 255 bytes. The remainder is reserved for the prefix, page index, suffix and checksum.
MAX_NAME_BYTES = 225

_SCHEME_OR_DRIVE = re.compile(r"^[A-Za-z][\w+]*:(?=[/\\])")
_SEPARATOR = re.compile(r"/|\\(?!x[0-9a-f]{2})")  # `\xe9` stands for a byte of a name that is not UTF-8


class FileNameAllocator:
    """Allocates unique relative paths that mirror the source directories and stay inside the output directory."""

    def __init__(self, images: Iterable[str], prefix: str, suffix: str) -> None:
        stems = Counter(_get_stem(_to_relative_path(image)).casefold() for image in images)
        self._shared_stems = {stem for stem, count in stems.items() if count > 1}
        self._allocated_paths: set[str] = set()
        self._prefix, self._suffix = prefix, suffix

    def allocate_path(self, image: str, page: int) -> str:
        """Return the path for a page: `a/b.jpg` gives `a/gt_b.txt`, or `a/gt_b.jpg.txt` if `a/b.png` exists too."""
        path = _to_relative_path(image)
        is_stem_shared = _get_stem(path).casefold() in self._shared_stems
        directory, name = posixpath.split(path if is_stem_shared else _get_stem(path))
        # The export of `a.pdf` is a file, so its attachments cannot go in a directory of the same name.
        directory = re.sub(rf"(?i){re.escape(self._suffix)}(?=/|$)", r"\g<0>_files", directory)
        path = posixpath.join(directory, self._prefix + name) + (f"#{page}" if page else "")
        while path.casefold() in self._allocated_paths:  # some file systems ignore case
            path += "~"
        self._allocated_paths.add(path.casefold())
        return path + self._suffix


def _get_stem(path: str) -> str:
    return posixpath.splitext(path)[0]


def _to_relative_path(image: str) -> str:
    """Strip the scheme, drive, root and `..` components that an image name from a manifest may have."""
    components = _SEPARATOR.split(_SCHEME_OR_DRIVE.sub("", sanitize_text(image)))
    return "/".join(_shorten_name(component) for component in components if component.strip(". ")) or "_"


def _shorten_name(name: str) -> str:
    if len(encoded := name.encode()) <= MAX_NAME_BYTES:
        return name
    return f"{zlib.crc32(encoded):08x}-{encoded[-MAX_NAME_BYTES:].decode(errors='ignore')}"
