"""Compares the listing with the result, and queues the images that need work."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from textloc.core.array_types import Array
from textloc.engine.archive_cache import ArchiveCache, ArchiveRecord
from textloc.engine.archive_indexing import (
    IndexChunk,
    compute_member_stamp,
    hash_passthrough_values,
)
from textloc.engine.batch_result import BatchResult
from textloc.engine.job_state import LISTED, ImageRecord, JobState, ListingStatus
from textloc.engine.skipped_table import SkipLog, SkippedTable
from textloc.engine.summary import Summary
from textloc.engine.work_items import CONTAINER_TAG, WorkItem
from textloc.engine.work_queue import WorkBatch, WorkQueue, decode_entries, encode_entries, list_state_keys
from textloc.io.name_escaping import format_duplicate_name
from textloc.io.sources.column_selection import ColumnSelection
from textloc.io.sources.entries import ListingItem, Position, SkipRecord, SourceEntry
from textloc.io.sources.manifests import LISTED_TWICE
from textloc.io.storage_path import NO_SUCH_FILE


@dataclass
class ArchiveCursor:
    """An archive or container, and the totals of the chunks that have been indexed."""

    archive: SourceEntry
    is_tracked: bool  # whether its members are compared with the job state one by one
    position: Position = ()
    name_hashes: Array = field(default_factory=lambda: np.empty(0, np.uint64))  # sorted
    checksum: int = 0
    total_size: int = 0
    skip_log: SkipLog = field(default_factory=SkipLog)

    def add_names(self, hashes: Array) -> Array:
        """Record the next members' name hashes. Return the indices of those that repeat an earlier name."""
        order = np.argsort(hashes, kind="stable")
        sorted_hashes = hashes[order]
        start, end = (np.searchsorted(self.name_hashes, sorted_hashes, side) for side in ("left", "right"))
        is_repeated = start < end
        is_repeated[1:] |= sorted_hashes[1:] == sorted_hashes[:-1]
        self.name_hashes = np.insert(self.name_hashes, start, sorted_hashes)
        return order[is_repeated]


class JobPlanner:
    """Sorts listed entries into images to queue, archives to index, and what the result already has.

    The members of an archive that is new to the result go from the index task to the queue as one serialized batch.

    Args:
        force_read: Whether even unchanged images must be read, for their EXIF location.

    Attributes:
        cursors: The archives that wait for an index task. Those with rows in the result come first.
        scheduled_count, done_count: How many images have been queued, and how many of those are done.
    """

    def __init__(
        self,
        state: JobState,
        queue: WorkQueue,
        archive_cache: ArchiveCache,
        skipped_table: SkippedTable,
        selection: ColumnSelection,
        *,
        force_read: bool,
    ) -> None:
        self.state, self.queue, self.archive_cache, self.skipped_table = state, queue, archive_cache, skipped_table
        self._selection, self._force_read = selection, force_read
        self.summary = Summary()
        self.cursors: deque[ArchiveCursor] = deque()
        self.scheduled_count = self.done_count = 0
        self.archive_names: set[str] = set()
        self._unindexed_bytes = self._indexed_bytes = self._indexed_image_count = 0

    def add_entries(self, items: Iterable[ListingItem]) -> None:
        """Process a part of the source's listing."""
        images = []
        for item in items:
            if isinstance(item, SkipRecord):
                self.skipped_table.add_record(item)
            elif not item.is_archive:
                images.append(item)
            elif item.name in self.archive_names:
                self.skipped_table.add_record(SkipRecord(item.name, LISTED_TWICE, item.size))
            elif not self._accept_if_complete(item):
                self.archive_names.add(item.name)
                cursor = ArchiveCursor(item, self.state.has_images_below(item.name))
                self.cursors.insert(0 if cursor.is_tracked else len(self.cursors), cursor)
                self._unindexed_bytes += item.size or 0
        self._add_images(images)

    def finish_listing(self, empty_directories: Iterable[str]) -> None:
        """Protect the rows below directories that may be mount points, and below broken links."""
        for directory in empty_directories:
            if self.state.set_status_below(directory, ListingStatus.EMPTY_DIRECTORY):
                self._report_unreachable(f"{directory} is empty or a broken link; remove it if its images are deleted")

    def add_chunk(self, cursor: ArchiveCursor, chunk: IndexChunk) -> None:
        """Process the result of an index task, and requeue the cursor unless the archive has ended."""
        previous_count = self.scheduled_count
        self._add_members(cursor, chunk)
        size = chunk.total_size
        if chunk.next_position is None:
            size = (cursor.archive.size or 0) - cursor.total_size  # including headers and skipped files
        else:
            cursor.position, cursor.total_size = chunk.next_position, cursor.total_size + size
            self.cursors.appendleft(cursor)
        self._indexed_image_count += self.scheduled_count - previous_count
        self._indexed_bytes += size
        self._unindexed_bytes -= size

    def estimate_total_count(self) -> int:
        """Estimate the number of images to process, extrapolating from the archives indexed so far."""
        unindexed_count = max(self._unindexed_bytes, 0) * self._indexed_image_count // max(self._indexed_bytes, 1)
        return self.scheduled_count + unindexed_count

    def dequeue_batch(self, max_count: int) -> WorkBatch:
        """Remove up to `max_count` images from the queue."""
        entries, count = self.queue.dequeue_entries(max_count)
        existing_rows = self.state.find_existing_rows(list_state_keys(entries), force_read=self._force_read)
        return WorkBatch(entries, count, existing_rows)

    def requeue_items(self, items: Sequence[WorkItem]) -> None:
        """Put unprocessed images at the front of the queue."""
        entries = [item.entry for item in items]
        self.queue.requeue_entries(encode_entries(entries, is_tracked=bool(self.state.good_count)))

    def record_result(self, result: BatchResult) -> None:
        """Count a finished batch, and queue the attachments that it found."""
        self.done_count += result.item_count - len(result.deferred_items)
        self.summary.add_counts(result.counts)
        for name, error in result.retained_images:
            self._retain_rows(name, ListingStatus.UNREADABLE, error)
        for entry, chunk in result.containers:
            self.archive_names.add(entry.name)
            self._add_members(ArchiveCursor(entry, self.state.has_images_below(entry.name)), chunk)

    def _add_members(self, cursor: ArchiveCursor, chunk: IndexChunk) -> None:
        repeated_indices = cursor.add_names(chunk.name_hashes)
        if cursor.is_tracked or len(repeated_indices):
            entries = decode_entries(chunk.entries)
            for index in repeated_indices:
                entry = entries[index]
                entries[index] = entry._replace(name=format_duplicate_name(entry.name, entry.position or (index,)))
            self._add_images(entries)
        else:
            self.scheduled_count += self.queue.enqueue_entries(chunk.entries)
        cursor.checksum += chunk.checksum
        cursor.skip_log.merge_log(chunk.skip_log)
        self.skipped_table.merge_log(chunk.skip_log)
        archive = cursor.archive
        if chunk.error is not None:
            self._add_images([archive._replace(error=f"cannot read the archive: {chunk.error}")])
        elif chunk.next_position is None:
            _, key = self._compute_keys(archive)
            record = ArchiveRecord(key, len(cursor.name_hashes), cursor.checksum, cursor.skip_log)
            self.archive_cache.add_record(archive.name, record)

    def _add_images(self, entries: Sequence[SourceEntry]) -> None:
        records = self.state.find_records(entry.name for entry in entries)
        listing: dict[str, tuple[str, int, int | None, int | None]] = {}
        queued_entries = []
        for entry in entries:
            name, record = entry.name, records.get(entry.name)
            if name in listing or (record and record.status in LISTED):
                self.skipped_table.add_record(SkipRecord(name, LISTED_TWICE, entry.size))
                continue
            is_unreachable = entry.error is not None and entry.error != NO_SUCH_FILE
            if is_unreachable and self.state.set_status_below(name, ListingStatus.UNREACHABLE):
                self._report_unreachable(f"{name}: {entry.error}")
            if record is None or not record.good_pages:
                status = ListingStatus.NEW if entry.error is None else ListingStatus.FAILED
            elif entry.error is None:
                status = self._detect_change(entry, record)
            else:  # a listing error never replaces good rows
                if is_unreachable:
                    self._retain_rows(name, ListingStatus.UNREACHABLE, entry.error)
                continue
            listing[name] = name, status.value, entry.size, entry.modified
            if record and status is ListingStatus.UNCHANGED and self._is_up_to_date(entry, record):
                self.summary.unchanged += 1
            else:
                queued_entries.append(entry)
        self.state.record_listing(listing.values())
        if queued_entries:
            data = encode_entries(queued_entries, is_tracked=bool(self.state.good_count))
            self.scheduled_count += self.queue.enqueue_entries(data)

    def _detect_change(self, entry: SourceEntry, record: ImageRecord) -> ListingStatus:
        """A listing has no metadata for an HTTP URL, and formats 1 and 2 have no stamp: a worker checks those files."""
        is_same = entry.size in (None, record.size) and entry.modified == record.modified
        if is_same and record.sha256 is None and entry.position is None:  # format 1: files may be renumbered
            is_same = not self.state.has_ambiguous_metadata(record)
        has_other_stamp = entry.stamp is not None and record.stamp not in (None, entry.stamp)
        return ListingStatus.UNCHANGED if is_same and not has_other_stamp else ListingStatus.CHANGED

    def _is_up_to_date(self, entry: SourceEntry, record: ImageRecord) -> bool:
        return (
            record.is_reusable
            and not self._force_read
            and record.stamp == entry.stamp
            and record.passthrough_hash == hash_passthrough_values(entry.passthrough_values)
            and (not record.tag.startswith(CONTAINER_TAG) or self._accept_if_complete(entry))
        )

    def _accept_if_complete(self, archive: SourceEntry) -> bool:
        """If the result has every member of an archive or container, count them as unchanged and return True."""
        pending: list[SourceEntry | ImageRecord] = [archive]
        accepted = []
        for container in pending:
            name, (stamp, key) = container.name, self._compute_keys(container)
            record = self.archive_cache.find_record(name, key)
            if record is None or self._force_read or not self.skipped_table.has_files(record.skip_log):
                return False
            member_count, checksum, containers = self.state.summarize_members(name, stamp)
            if (member_count, checksum) != (record.member_count, record.checksum):
                return False
            pending += containers
            accepted.append((name, stamp, record))
        for name, stamp, record in accepted:
            self.archive_names.add(name)
            self.state.mark_members_unchanged(name, stamp)
            self.summary.unchanged += record.member_count
            self.skipped_table.merge_log(record.skip_log)
        return True

    def _compute_keys(self, archive: SourceEntry | ImageRecord) -> tuple[str, str]:
        """Return the stamp of an archive's members, and its key in the archive cache."""
        selection = self._selection
        stamp = compute_member_stamp(archive.size, archive.modified, archive.stamp, selection.image_column)
        passthrough_hash = (
            archive.passthrough_hash
            if isinstance(archive, ImageRecord)
            else hash_passthrough_values(archive.passthrough_values)
        )
        return stamp, repr((stamp, selection.video, selection.passthrough_schema.names, passthrough_hash))

    def _retain_rows(self, name: str, status: ListingStatus, cause: str) -> None:
        self.state.set_status(name, status)
        self.state.set_status_below(name, ListingStatus.UNREACHABLE)  # its attachments
        self._report_unreachable(f"{name}: {cause}")

    def _report_unreachable(self, message: str) -> None:
        self.summary.first_out_of_reach = self.summary.first_out_of_reach or message
