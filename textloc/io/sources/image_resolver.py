"""Resolving a name in the column `image` to its file and content."""

import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile
from typing import Any

from textloc.errors import TextlocError
from textloc.io.byte_buffers import Content
from textloc.io.name_escaping import format_duplicate_name, unescape_name
from textloc.io.sources.archive_base import ArchiveMember
from textloc.io.sources.archives import open_archive
from textloc.io.sources.column_selection import ColumnSelection
from textloc.io.sources.disk_cache import DiskCache
from textloc.io.sources.embedded import list_embedded
from textloc.io.sources.entries import (
    Position,
    SkipRecord,
    SourceEntry,
    get_file_suffix,
    inspect_entry,
    resolve_entry,
    stat_entry,
)
from textloc.io.sources.file_types import is_archive
from textloc.io.sources.manifests import MANIFEST_SUFFIXES, Manifest
from textloc.io.sources.prefetching import Prefetcher, read_file
from textloc.io.storage_path import HTTP_STORE, NO_SUCH_FILE, StoragePath, describe_error
from textloc.io.urls import get_url_name, has_masked_query, is_http_url, is_url, strip_secrets

MAX_OPEN_ARCHIVES = 8
NO_QUERY = "the URL's query is not recorded, and the result's manifest does not give it"
RELOCATION_HINT = "if the source has moved, run `textloc annotate NEW_SOURCE -o OUT` to point the result at it"


@dataclass
class _ScanState:
    """The progress of an archive's scan. `lock` also guards the open archive."""

    next_position: Position | None = ()  # None once the scan is complete
    lock: threading.Lock = field(default_factory=threading.Lock)


class ImageResolver:
    """Finds the images of a result. It is thread-safe, and scans each version of an archive or manifest once.

    Args:
        root: The directory to which names are relative.
        source: The source's label. If it is a manifest, it provides the queries that URL names omit.
        image_column: The job's `image_column`.
    """

    def __init__(self, root: StoragePath, source: str = "", image_column: str | None = None) -> None:
        selection = ColumnSelection(image_column, video=True)
        self._root, self._source, self._selection = root, source, selection
        self._cache, self._manifest_lock = DiskCache(), threading.Lock()
        self._manifest_cursor: tuple[SourceEntry, Iterator[Any]] | None = None
        # Both are keyed by a file and its version, which is the `stamp` of the entries of its members.
        self._scans: dict[tuple[StoragePath, str | None], _ScanState] = {}
        self._open_archive = lru_cache(MAX_OPEN_ARCHIVES)(lambda file, _: open_archive(file, selection=selection))

    def resolve_name(self, name: str) -> SourceEntry:
        """Return the current entry of the image `name`. A failure is stored in the entry's `error`."""
        try:
            return self._descend_entry(self._find_outermost(name), name)
        except Exception as error:  # exception types depend on the store and the archive format
            return SourceEntry(name, self._root, error=describe_error(error))

    def resolve_file(self, name: str) -> StoragePath:
        """Return the file that stores the image `name`: the image itself, or its outermost container.

        It sends no HTTP request, and opens only Parquet files, whose rows may refer to other files. For a missing
        image, it returns the path at which the image would be.
        """
        if is_http_url(name) or (is_http_url(self._root.path) and not is_url(name)):
            return StoragePath(HTTP_STORE, name if is_url(name) else f"{self._root.path}/{name}")
        try:
            entry = self._find_outermost(name)
            return (self._descend_entry(entry, name) if get_file_suffix(entry.file) == ".parquet" else entry).file
        except Exception:  # exception types depend on the store
            return self._root / name

    def read_image(self, name: str) -> Content:
        """Return the content of the image `name`, or raise `TextlocError` with the cause."""
        try:
            return self._read_name(name)
        except Exception as error:  # exception types depend on the store and the archive format
            cause = describe_error(error)
            raise TextlocError(f"{cause}; {RELOCATION_HINT}" if cause.startswith(NO_SUCH_FILE) else cause) from None

    def read_images(self, names: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Yield (name, content) for each readable image of `names`, in storage order."""
        entries = sorted(map(self.resolve_name, names), key=lambda entry: (entry.file, entry.position or ()))
        with closing(Prefetcher(selection=self._selection).prefetch_entries(entries)) as reads:
            for entry, read in zip(entries, reads, strict=True):
                with suppress(Exception):  # exception types depend on the store
                    try:
                        content = read()
                    except FileNotFoundError:
                        content = self._read_name(entry.name)
                    yield entry.name, content[:]

    def _read_name(self, name: str) -> Content:
        entry = self.resolve_name(name)
        try:
            return self._read_entry(entry)
        except FileNotFoundError:
            # URLs are resolved without requests, so only now is it apparent that `name` may be a PDF's attachment.
            if entry.file.store != HTTP_STORE or not (document := self._find_ancestor(name)):
                raise
        return self._read_entry(self._descend_entry(document, name))

    def _read_entry(self, entry: SourceEntry) -> Content:
        if entry.position is None or entry.error is not None:
            return read_file(entry)
        with self._scans.setdefault((entry.file, entry.stamp), _ScanState()).lock:
            return self._open_archive(entry.file, entry.stamp).read_member(entry.position)

    def _find_outermost(self, name: str) -> SourceEntry:
        """Return the entry of the file that is the image `name` or contains it."""
        for prefix in _list_ancestors(name):
            is_container = has_masked_query(prefix) or is_archive(strip_secrets(prefix))
            if is_container and (entry := self._stat_name(prefix)).error is None:
                return entry
        entry = self._stat_name(name)
        return entry if entry.error is None else self._find_ancestor(name) or entry

    def _find_ancestor(self, name: str) -> SourceEntry | None:
        """Return the file whose name is a prefix of `name`: a PDF, or an archive without an extension."""
        for prefix in reversed(_list_ancestors(name)):
            entry = self._stat_name(prefix)
            if (entry := stat_entry(prefix, entry.file) if entry.file.store == HTTP_STORE else entry).error is None:
                return inspect_entry(entry)[0]
        return None

    def _descend_entry(self, entry: SourceEntry, name: str) -> SourceEntry:
        """Follow `name` from `entry` through archives and PDF attachments."""
        if entry.is_archive and entry.name != name:
            entry = self._find_member(entry, name)
        while entry.name != name and entry.error is None:
            entry = self._find_attachment(entry, name)
        return entry._replace(name=name)

    def _stat_name(self, name: str) -> SourceEntry:
        # A name from an object store's listing is a literal key, whatever its slashes.
        is_key = self._root.store and not is_http_url(self._root.path) and not is_url(name)
        if is_key and (entry := stat_entry(name, self._root.join_key(unescape_name(name)))).error is None:
            return entry
        return resolve_entry(self._root, self._find_url(name) if has_masked_query(name) else name)._replace(name=name)

    def _find_url(self, name: str) -> str:
        """Return the manifest's URL whose sanitized form is `name`."""
        with self._manifest_lock:
            if url := self._cache.get_value(name):
                return url
            if not self._source or has_masked_query(self._source):
                raise TextlocError(NO_QUERY)
            manifest = stat_entry("", StoragePath.from_location(self._source))
            if manifest.error or get_file_suffix(manifest.file) not in MANIFEST_SUFFIXES:
                raise TextlocError(NO_QUERY)
            if self._manifest_cursor is None or self._manifest_cursor[0] != manifest:
                rows = Manifest.from_file(manifest.file, self._selection.image_column).read_rows([])
                self._manifest_cursor = manifest, iter(rows)
            for url, *_ in (row for row in self._manifest_cursor[1] if not isinstance(row, SkipRecord)):
                if has_masked_query(row_name := get_url_name(url)):
                    self._cache.set_value(row_name, url)
                    if row_name == name:
                        return url
        raise TextlocError(NO_QUERY)

    def _find_member(self, archive: SourceEntry, name: str) -> SourceEntry:
        """Return the member of `archive` that is the image `name` or contains it."""
        version, candidates = _get_version(archive), [name, *reversed(_list_ancestors(name))]
        scan = self._scans.setdefault((archive.file, version), _ScanState())
        with scan.lock:
            for candidate in candidates[: candidates.index(archive.name)]:
                if entry := self._cache.get_value(version + candidate):
                    return entry
            reader = self._open_archive(archive.file, version)
            row_start = reader.find_position(name.removeprefix(f"{archive.name}/"))
            items = reader.list_members(start) if (start := row_start or scan.next_position) is not None else ()
            members: Iterable[ArchiveMember] = (item for item in items if isinstance(item, ArchiveMember))
            if row_start:
                members = takewhile(lambda member: reader.find_position(member.path) == row_start, members)
            for member in members:
                entry, scan.next_position = member.to_entry(archive), member.position
                if member.external_entry is None:
                    entry = entry._replace(stamp=version)
                if not row_start:
                    if (first := self._cache.get_value(version + entry.name)) and first.position != member.position:
                        entry = entry._replace(name=format_duplicate_name(entry.name, member.position))
                    self._cache.set_value(version + entry.name, entry)
                if entry.name in candidates:
                    return entry
            scan.next_position = None
        return SourceEntry(name, archive.file, error=NO_SUCH_FILE)

    def _find_attachment(self, document: SourceEntry, name: str) -> SourceEntry:
        """Return the attachment of `document` that is the image `name` or contains it."""
        version = document.stamp if document.position else _get_version(document)
        if (entries := self._cache.get_value(key := f"{version}{document.name}/")) is None:
            items = list_embedded(document, self._read_entry(document), video=True)
            entries = {item.name: item._replace(stamp=version) for item in items if isinstance(item, SourceEntry)}
            self._cache.set_value(key, entries)
        matches = (entries[prefix] for prefix in (name, *reversed(_list_ancestors(name))) if prefix in entries)
        return next(matches, SourceEntry(name, document.file, error=NO_SUCH_FILE))


def _list_ancestors(name: str) -> list[str]:
    """Return the prefixes of `name` that end before a slash, shortest first, except a URL's origin."""
    start = origin.end() if (origin := re.match(r"[^/]*://[^/]*", name)) else 0
    return [name[: slash.start()] for slash in re.finditer("/", name) if slash.start() > start]


def _get_version(entry: SourceEntry) -> str:
    return f"{entry.size} {entry.modified} {entry.stamp} "
