"""Readers for the files in a tar or zip, without extraction."""

import calendar
import posixpath
import tarfile
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import IO

from textloc.errors import TextlocError
from textloc.io.sources.archive_base import MemberInfo

_ZIP_ENCRYPTED_FLAG, _ZIP_UTF8_FLAG = 0x1, 0x800
# Office Open XML has the first of these members; OpenDocument and EPUB have the second.
_DOCUMENT_MARKERS = ("[Content_Types].xml", "mimetype")


class TarContainer:
    """A position is the byte offset of a member's header.

    Args:
        stream: The uncompressed bytes of the tar.
        on_read: A progress callback.
        is_compressed: Whether a backward seek in `stream` restarts decompression.
    """

    is_document = False

    def __init__(self, stream: IO[bytes], on_read: Callable[[], None], *, is_compressed: bool) -> None:
        self._stream, self._on_read, self._is_compressed = stream, on_read, is_compressed

    def list_files(self, start: int) -> Iterator[MemberInfo]:
        return (self._describe_file(tar, info) for tar, info in self._read_headers(start) if not info.isdir())

    def get_file(self, position: int) -> MemberInfo:
        tar, info = next(self._read_headers(position))
        return self._resolve_link(position) if info.islnk() else self._describe_file(tar, info)

    def _read_headers(self, start: int) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
        self._stream.seek(start)
        tar = tarfile.TarFile(fileobj=self._stream, encoding="utf-8")
        while (info := tar.next()) is not None:
            tar.members.clear()  # type: ignore[attr-defined]  # tarfile would retain every header
            yield tar, info
        # tarfile treats a corrupt header as the end. A complete archive ends with zeros, or with no further bytes.
        self._stream.seek(tar.offset)
        if any(self._stream.read(tarfile.BLOCKSIZE)):
            raise TextlocError(f"the archive is damaged or cut short at byte {tar.offset}")

    def _describe_file(self, tar: tarfile.TarFile, info: tarfile.TarInfo) -> MemberInfo:
        def open_file() -> IO[bytes]:
            return self._resolve_link(info.offset).open() if info.islnk() else tar.extractfile(info)  # type: ignore[misc,return-value]

        path, opener = normalize_path(info.name), open_file if info.isfile() or info.islnk() else None
        return MemberInfo(path, info.size, info.mtime, info.offset, opener, info.size, not self._is_compressed)

    def _resolve_link(self, position: int) -> MemberInfo:
        container, targets = self._link_index
        if position not in targets:
            raise TextlocError("the target of the hard link is not in the archive")
        return (container or self).get_file(targets[position])

    @cached_property
    def _link_index(self) -> tuple["TarContainer | None", dict[int, int]]:
        """The position of each hard link's target, from one scan. tarfile would scan once per link.

        The targets of a compressed tar are copied to a temporary one, which is also returned, to avoid backward seeks.
        """
        positions: dict[str, int] = {}
        targets: dict[int, int] = {}
        with suppress(TextlocError, tarfile.ReadError, EOFError):  # the listing reports corruption
            for _, info in self._read_headers(0):
                self._on_read()
                if info.isfile():
                    positions[normalize_path(info.name)] = info.offset
                elif info.islnk() and (target := positions.get(normalize_path(info.linkname))) is not None:
                    positions[normalize_path(info.name)] = targets[info.offset] = target
        if not self._is_compressed:
            return None, targets
        copy_positions = {}
        weakref.finalize(self, (file := tempfile.TemporaryFile()).close)  # noqa: SIM115
        with tarfile.TarFile(fileobj=file, mode="w") as copy:
            for target in sorted(set(targets.values())):
                tar, info = next(self._read_headers(target))
                copy_positions[target], header = file.tell(), tarfile.TarInfo(info.name)
                header.size = info.size
                copy.addfile(header, tar.extractfile(info))
        container = TarContainer(file, self._on_read, is_compressed=False)
        return container, {link: copy_positions[target] for link, target in targets.items()}


class ZipContainer:
    """A position is a member's index in storage order."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._zip = zipfile.ZipFile(stream)
        self._infos = sorted(self._zip.infolist(), key=lambda info: info.header_offset)
        self.is_document = any(name in self._zip.NameToInfo for name in _DOCUMENT_MARKERS)

    def list_files(self, start: int) -> Iterator[MemberInfo]:
        return (
            self.get_file(index)
            for index in range(start, len(self._infos))
            if not self._infos[index].filename.endswith(("/", "\\"))
        )

    def get_file(self, position: int) -> MemberInfo:
        info = self._infos[position]
        return MemberInfo(
            path=normalize_path(_decode_zip_path(info)),
            size=info.file_size,
            modified_seconds=calendar.timegm(info.date_time) if 1 <= info.date_time[1] <= 12 else 0,
            position=position,
            open=partial(self._zip.open, info),
            stored_size=info.compress_size,
            is_seekable=info.compress_type == zipfile.ZIP_STORED and not info.flag_bits & _ZIP_ENCRYPTED_FLAG,
        )


def normalize_path(path: str) -> str:
    """Return a member's `path` without redundant components or a leading slash."""
    return posixpath.normpath(path).lstrip("/")


def _decode_zip_path(info: zipfile.ZipInfo) -> str:
    """Info-ZIP and macOS write UTF-8 names without setting the flag, so zipfile decodes them as code page 437."""
    path = info.filename
    if not info.flag_bits & _ZIP_UTF8_FLAG:
        with suppress(UnicodeError):
            path = path.encode("cp437").decode()
    return path.replace("\\", "/")
