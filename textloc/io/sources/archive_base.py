"""The types that all archive formats share."""

import calendar
from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import IO, Any, NamedTuple, Protocol

from textloc.io.name_escaping import escape_path
from textloc.io.sources.entries import Position, SkipRecord, SourceEntry
from textloc.io.storage_path import MICROSECONDS

# Reproducible archives date every member 1970 or 1980, which is useless for change detection.
MIN_VALID_TIMESTAMP = calendar.timegm((1980, 1, 3, 0, 0, 0))


class ArchiveMember(NamedTuple):
    """An image in an archive, at any depth."""

    path: str
    size: int  # bytes
    modified_seconds: float  # since the epoch; 0 if unknown
    position: Position  # `Archive.list_members(position)` starts with this member
    passthrough_values: tuple[Any, ...] = ()
    error: str | None = None
    external_entry: SourceEntry | None = None  # the file with the bytes, if the archive contains only its path

    def to_entry(self, archive: SourceEntry) -> SourceEntry:
        """Return this member's entry. Passthrough values of `archive` take precedence over the member's."""
        name = f"{archive.name}/{escape_path(self.path)}"
        value_pairs = zip_longest(archive.passthrough_values, self.passthrough_values)
        values = tuple(value if inherited is None else inherited for inherited, value in value_pairs)
        if self.external_entry is not None:
            return self.external_entry._replace(name=name, passthrough_values=values)
        seconds, position = self.modified_seconds, (archive.position or ()) + self.position
        modified = round(seconds * MICROSECONDS) if seconds >= MIN_VALID_TIMESTAMP else archive.modified
        return SourceEntry(name, archive.file, self.size, modified, position, self.error, values)


ArchiveItem = ArchiveMember | SkipRecord


class MemberInfo(NamedTuple):
    """A file of any type that is stored directly in a container."""

    path: str
    size: int  # bytes
    modified_seconds: float  # since the epoch; 0 if unknown
    position: int
    open: Callable[[], IO[bytes]] | None  # fast until the listing advances; None for a symbolic link or a device
    stored_size: int = 0  # bytes in the container, after any compression of this file alone
    is_seekable: bool = False  # whether the opened stream seeks without decompressing


class FileContainer(Protocol):
    """A flat collection of named files: a tar, a zip, or the attachments of a PDF."""

    is_document: bool  # an office document or an EPUB, which has text besides its images

    def list_files(self, start: int) -> Iterator[MemberInfo]:
        """Yield the files from position `start` on. Corruption raises after the files that precede it."""

    def get_file(self, position: int) -> MemberInfo:
        """Return the file at `position`."""
