"""Lists the members of an archive on a worker, in a form that costs the driver no work for each member."""

import hashlib
import time
import zlib
from collections.abc import Iterable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.engine.process_pool import begin_step, send_heartbeat
from textloc.engine.skipped_table import SkipLog
from textloc.engine.work_queue import encode_entries
from textloc.engine.worker_context import TaskContext, get_worker_context
from textloc.io.sources.archives import open_archive
from textloc.io.sources.entries import ListingItem, Position, SkipRecord, SourceEntry
from textloc.io.storage_path import describe_error

# An archive is indexed in chunks of at most this many members or seconds, so that annotation starts early.
CHUNK_MEMBERS = 20_000
CHUNK_SECONDS = 2.0
# Up to this many skip records go to the driver, so that many small archives do not each add a file to `skipped`.
MAX_INLINE_SKIP_RECORDS = 16


class IndexChunk(NamedTuple):
    """Consecutive members of an archive or container."""

    entries: bytes  # from `encode_entries`
    name_hashes: Array  # (n,) uint64, to find repeated names
    checksum: int  # the sum of `hash_passthrough_values`
    total_size: int  # bytes
    skip_log: SkipLog
    next_position: Position | None = None  # None in the last chunk
    error: str | None = None


def hash_passthrough_values(values: tuple[Any, ...]) -> int:
    """Return a 32-bit hash of an image's `--keep` values; 0 if all are null."""
    return zlib.crc32(repr(values).encode()) if values and any(value is not None for value in values) else 0


def compute_member_stamp(size: int | None, modified: int | None, stamp: str | None, image_column: str | None) -> str:
    """Return the stamp of every member of an archive. A member's own date proves nothing: it may be fixed."""
    return hashlib.blake2b(repr((size, modified, stamp, image_column)).encode(), digest_size=8).hexdigest()


def index_archive(context: TaskContext, archive: SourceEntry, start: Position) -> IndexChunk:
    """List the members of an archive from the position `start`, until a chunk is full."""
    selection = get_worker_context(context).config.selection  # outside `try`: its errors are not the archive's
    builder, next_position, error = ChunkBuilder(context, archive), None, None
    begin_step(0, context.timeout)
    try:
        with closing(open_archive(archive.file, send_heartbeat, selection)) as reader:
            open_time, deadline = time.perf_counter(), None
            for member in reader.list_members(start):
                begin_step(0, context.timeout)
                if isinstance(member, SkipRecord):
                    builder.add_items([member.qualify_path(archive)])
                    continue
                # If seeking to `start` is slow, as in a compressed tar, the chunk takes at least as long.
                deadline = deadline or time.perf_counter() + max(CHUNK_SECONDS, time.perf_counter() - open_time)
                if builder.entries and (len(builder.entries) == CHUNK_MEMBERS or time.perf_counter() > deadline):
                    next_position = member.position
                    break
                builder.add_items([member.to_entry(archive)])
    except Exception as exception:  # each store and archive format has its own exception types
        error = describe_error(exception)
    return builder.build_chunk(next_position, error)


class ChunkBuilder:
    """Collects the entries and skip records of an archive or container."""

    def __init__(self, context: TaskContext, archive: SourceEntry) -> None:
        self._staging_directory = context.staging_directory
        image_column = get_worker_context(context).config.selection.image_column
        self._stamp = compute_member_stamp(archive.size, archive.modified, archive.stamp, image_column)
        self._skip_log = SkipLog()
        self.entries: list[SourceEntry] = []

    def add_items(self, items: Iterable[ListingItem]) -> None:
        """Add items with their full names. An external file that a Parquet row names keeps its own stamp."""
        for item in items:
            if isinstance(item, SkipRecord):
                self._skip_log.add_record(item, self._staging_directory)
            else:
                self.entries.append(item if item.position is None else item._replace(stamp=self._stamp))

    def build_chunk(self, next_position: Position | None = None, error: str | None = None) -> IndexChunk:
        """Return the collected items."""
        if len(self._skip_log.rows) > MAX_INLINE_SKIP_RECORDS:
            self._skip_log.stage_rows(self._staging_directory)
        digests = b"".join(hashlib.blake2b(entry.name.encode(), digest_size=8).digest() for entry in self.entries)
        return IndexChunk(
            encode_entries(self.entries, is_tracked=False),
            np.frombuffer(digests, np.uint64),
            sum(hash_passthrough_values(entry.passthrough_values) for entry in self.entries),
            sum(entry.size or 0 for entry in self.entries),
            self._skip_log,
            next_position,
            error,
        )


def create_error_chunk(error: str) -> IndexChunk:
    """Return the last chunk of an archive that could not be indexed further."""
    return IndexChunk(encode_entries([], is_tracked=False), np.empty(0, np.uint64), 0, 0, SkipLog(), error=error)
