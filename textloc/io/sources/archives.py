"""The images in an archive, and in the archives that it contains."""

import bz2
import gzip
import io
import lzma
import re
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import islice, takewhile
from typing import IO, Any

import pyarrow as pa

from textloc.io.byte_buffers import MAX_COPIED_BYTES, Content, ContentStream, get_size_limit, read_stream
from textloc.io.formats import SIGNATURE_BYTES
from textloc.io.name_escaping import get_suffix, is_hidden
from textloc.io.sources import webdataset
from textloc.io.sources.archive_base import ArchiveItem, ArchiveMember, FileContainer, MemberInfo
from textloc.io.sources.column_selection import NO_SELECTION, ColumnSelection
from textloc.io.sources.entries import Position, SkipRecord
from textloc.io.sources.file_containers import TarContainer, ZipContainer
from textloc.io.sources.file_types import (
    ZIP_SUFFIXES,
    FileType,
    classify_path,
    classify_signature,
    detect_archive_suffix,
    get_skip_reason,
    is_archive,
)
from textloc.io.sources.parquet_shards import ParquetArchive
from textloc.io.storage_path import StoragePath, describe_error

# The read size for remote archives: large enough to amortize latency, and small relative to a batch.
BLOCK_BYTES = 4 << 20
# The schema of WebDataset sidecars is inferred from this many files of an archive.
SCHEMA_SAMPLE_FILES = 3_000
MAX_NESTING_DEPTH = 10
# A nested archive, with everything in it, may expand to this multiple of its stored size. Each nested archive also
# gets MIN_EXPANDED_BYTES, and its share, by stored size, of SHARED_EXPANDED_BYTES.
MAX_EXPANSION_RATIO = 1_000
MIN_EXPANDED_BYTES, SHARED_EXPANDED_BYTES = 16 << 20, 1 << 30
MEMBER_OVERHEAD_BYTES = 8 << 10  # added to each member's size, so that the limit also bounds the member count
TOO_DEEP = f"nested more than {MAX_NESTING_DEPTH} archives deep"
TOO_LARGE = f"nested archive that expands more than {MAX_EXPANSION_RATIO:,} times"
DOCUMENT_TEXT = "document text (only its images are read)"

# The markup, styles and fonts of a document, which its DOCUMENT_TEXT record covers.
_DOCUMENT_PART = re.compile(r".*\.(xml|rels|rdf|vml|x?html?|opf|ncx|css|ttf|otf|odttf|woff2?)|mimetype", re.I)
# The position of a nested archive's error row, relative to that archive. It is listed after the readable members.
_ERROR_POSITION = (-1,)
_DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".tgz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}


def open_archive(
    file: StoragePath, on_read: Callable[[], None] = lambda: None, selection: ColumnSelection = NO_SELECTION
) -> "Archive":
    """Open an archive, or a PDF as the archive of its attachments.

    Args:
        file: The archive. Its suffix selects the format; failing that, its first bytes do.
        on_read: A progress callback. Seeking to one member of a large compressed archive can take minutes.
        selection: The image column, the passthrough columns, and whether videos are listed.
    """
    with ExitStack() as stack:
        stream = stack.enter_context(file.open(block_size=BLOCK_BYTES, on_wait=on_read))
        archive = Archive(stream, file.name, file.parent, selection, on_read)
        archive.close = weakref.finalize(archive, stack.pop_all().close)
    return archive


class _ExpansionLimitError(Exception):
    """A nested archive exceeds its `_ExpansionBudget`."""


class _ExpansionBudget:
    """The number of bytes to which a nested archive may still expand."""

    def __init__(self, stored_size: int, outer_size: int) -> None:
        shared_bytes = SHARED_EXPANDED_BYTES * min(stored_size / max(outer_size, 1), 1)
        self._remaining_bytes = MAX_EXPANSION_RATIO * stored_size + MIN_EXPANDED_BYTES + shared_bytes

    def charge_member(self, size: int) -> None:
        self._remaining_bytes -= size + MEMBER_OVERHEAD_BYTES
        if self._remaining_bytes < 0:
            raise _ExpansionLimitError


class Archive:
    """An open archive. It is not thread-safe. Reading in the order of `list_members` is fastest.

    Args:
        stream: The archive's bytes; seekable.
        name: Its file name.
        directory: The base of the relative paths that a Parquet file contains.
        selection, on_read: See `open_archive`.
        depth: 1 for a file that is in no other container.
    """

    def __init__(
        self,
        stream: IO[bytes],
        name: str,
        directory: StoragePath,
        selection: ColumnSelection = NO_SELECTION,
        on_read: Callable[[], None] = lambda: None,
        depth: int = 1,
    ) -> None:
        self._directory, self._selection, self._on_read, self._depth = directory, selection, on_read, depth
        self._last_child: tuple[int, Archive] | None = None
        self._is_measured = False  # whether an enclosing archive applies the expansion limit
        self._size = stream.seek(0, io.SEEK_END)
        self._reader = self._create_reader(stream, name)
        self.close: Callable[[], object] = stream.close

    def list_members(self, start: Position = ()) -> Iterator[ArchiveItem]:
        """Yield the images, and a record of everything else, from the member at `start` on.

        Corruption raises after the members that precede it. In a nested archive, it yields a member with an `error`.
        """
        if isinstance(self._reader, ParquetArchive):
            return self._reader.list_members(start[0] if start else 0)
        if not self._selection.passthrough_schema.names:
            return (item for _, item in self._list_items(self._reader, start))
        list_files = self._reader.list_files
        return webdataset.join_sidecars(
            self._list_items(self._reader, start),
            self._selection.passthrough_schema,
            lambda: takewhile(lambda file: file.position < start[0], list_files(0)) if start else (),
            self._on_read,
        )

    def read_member(self, position: Position) -> Content:
        """Return the content of the member at `position`."""
        if len(position) > 1:
            return self._open_child(position[0]).read_member(position[1:])
        file = self._reader.get_file(position[0])
        with _open_file(file) as stream:
            return read_stream(stream, file.size, get_size_limit(file.path), self._on_read)

    def read_schema(self) -> pa.Schema:
        """Return the columns that are available for passthrough."""
        if isinstance(self._reader, ParquetArchive):
            return self._reader.read_schema()
        files = islice(self._reader.list_files(0), SCHEMA_SAMPLE_FILES)
        return webdataset.infer_schema(record for file in files if (record := webdataset.read_record(file)))

    def find_position(self, path: str) -> Position | None:
        """Return the position of the Parquet row that `path` names; None for other formats."""
        return (self._reader.find_position(path),) if isinstance(self._reader, ParquetArchive) else None

    def _create_reader(self, stream: IO[bytes], name: str) -> FileContainer | ParquetArchive:
        stream.seek(0)
        suffix = get_suffix(name) if is_archive(name) else detect_archive_suffix(stream.read(SIGNATURE_BYTES))
        stream.seek(0)
        if suffix is None:
            from textloc.io.sources.pdf_attachments import PdfContainer  # importing pikepdf is slow

            return PdfContainer(stream)
        if suffix == ".parquet":
            return ParquetArchive(stream, self._selection, self._directory)
        if suffix in ZIP_SUFFIXES:
            return ZipContainer(stream)
        if suffix in _DECOMPRESSORS:
            stream = _DECOMPRESSORS[suffix](_ProgressStream(stream, self._on_read))
        return TarContainer(stream, self._on_read, is_compressed=suffix in _DECOMPRESSORS)

    def _list_items(
        self, container: FileContainer, start: Position, budget: _ExpansionBudget | None = None
    ) -> Iterator[tuple[MemberInfo | None, ArchiveItem]]:
        """Yield (the file in `container`, item). With a `budget`, the listing is a dry run that charges it."""
        if container.is_document and not start:
            yield None, SkipRecord("", DOCUMENT_TEXT)
        for file in container.list_files(start[0] if start else 0):
            self._on_read()
            if budget:
                budget.charge_member(file.size)
            if not (container.is_document and _DOCUMENT_PART.fullmatch(file.path)):
                child_start = start[1:] if start[:1] == (file.position,) else ()
                yield from ((file, item) for item in self._expand_file(file, child_start, budget))

    def _expand_file(self, file: MemberInfo, start: Position, budget: _ExpansionBudget | None) -> Iterator[ArchiveItem]:
        if (hidden := is_hidden(file.path)) or file.open is None:
            yield SkipRecord(file.path, "hidden" if hidden else "links in archives", file.size)
            return
        if (file_type := classify_path(file.path)) is None:
            file, file_type = _inspect_file(file)
        if reason := get_skip_reason(file.path, file_type, video=self._selection.video):
            yield SkipRecord(file.path, reason, file.size)
        elif file_type is not FileType.ARCHIVE:
            yield ArchiveMember(file.path, file.size, file.modified_seconds, (file.position,))
        elif self._depth >= MAX_NESTING_DEPTH:
            yield SkipRecord(file.path, TOO_DEEP, file.size)
        elif budget:
            self._measure_child(file, budget)
        else:
            yield from self._list_child(file, start)

    def _measure_child(self, file: MemberInfo, budget: _ExpansionBudget) -> None:
        """Charge `budget` with everything in the nested archive `file`."""
        try:
            if not isinstance(reader := (child := self._open_child(file.position, file))._reader, ParquetArchive):
                deque(child._list_items(reader, (), budget), maxlen=0)
        except _ExpansionLimitError:
            raise
        except Exception:  # `_list_child` reports corruption
            return

    def _list_child(self, file: MemberInfo, start: Position) -> Iterator[ArchiveItem]:
        """List the nested archive `file`. The outermost archive measures it first, so a limit rejects all of it."""
        try:
            if not self._is_measured and not start:
                budget = _ExpansionBudget(file.stored_size or self._size, self._size)
                budget.charge_member(file.size)
                self._measure_child(file, budget)
            child = self._open_child(file.position, file)
            if start == _ERROR_POSITION:
                deque(child.list_members(), maxlen=0)
                return
            for item in child.list_members(start):
                path = f"{file.path}/{item.path}" if item.path else file.path
                if isinstance(item, SkipRecord):
                    yield SkipRecord(path, item.reason, item.size if item.path else file.size)
                else:
                    yield item._replace(path=path, position=(file.position, *item.position))
        except _ExpansionLimitError:
            yield SkipRecord(file.path, TOO_LARGE, file.size)
        except Exception as error:  # exception types depend on the archive format
            position, message = (file.position, *_ERROR_POSITION), f"cannot read the archive: {describe_error(error)}"
            yield ArchiveMember(file.path, file.size, file.modified_seconds, position, error=message)

    def _open_child(self, position: int, file: MemberInfo | None = None) -> "Archive":
        """Open the nested archive at `position`. The last one stays open, so that a compressed one is copied once."""
        if self._last_child is None or self._last_child[0] != position:
            self._last_child, file = None, file or self._reader.get_file(position)
            stream = _open_file(file)
            if not file.is_seekable:
                stream = io.BufferedReader(
                    ContentStream(read_stream(stream, file.size, MAX_COPIED_BYTES, self._on_read))
                )
            child = Archive(stream, file.path, self._directory, self._selection, self._on_read, self._depth + 1)
            self._last_child, child._is_measured = (position, child), True
        return self._last_child[1]


class _ProgressStream:
    def __init__(self, stream: IO[bytes], on_read: Callable[[], None]) -> None:
        self._stream, self._on_read = stream, on_read

    def read(self, size: int = -1) -> bytes:
        self._on_read()
        return self._stream.read(size)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _open_file(file: MemberInfo) -> IO[bytes]:
    if file.open is None:
        raise OSError("the archive has changed since it was listed")
    return file.open()


def _inspect_file(file: MemberInfo) -> tuple[MemberInfo, FileType]:
    """Classify `file` by its first bytes. It keeps the opened stream: reopening would rewind a compressed tar."""
    with suppress(Exception):  # an unreadable file is listed, and gets an error row
        file_type = classify_signature((stream := _open_file(file)).read(SIGNATURE_BYTES))
        stream.seek(0)
        return file._replace(open=lambda: stream), file_type
    return file, FileType.IMAGE
