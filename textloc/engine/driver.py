"""The phases of a job: list, validate the source, annotate, and compact."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched, islice

from textloc.engine.archive_indexing import IndexChunk, create_error_chunk, index_archive
from textloc.engine.batch_processing import annotate_batch
from textloc.engine.batch_result import BatchResult
from textloc.engine.batch_sizing import INITIAL_BATCH_SIZE, INITIAL_URL_BATCH_SIZE, BatchSizer
from textloc.engine.committer import Committer
from textloc.engine.document_splitting import SplitDocument, join_document
from textloc.engine.executor import POLL_SECONDS, DaskExecutor, Task
from textloc.engine.planner import ArchiveCursor, JobPlanner
from textloc.engine.process_pool import NO_STEP, ProcessFailure
from textloc.engine.progress import ProgressReporter
from textloc.engine.reconciliation import Reconciler
from textloc.engine.retry_policy import RetryPolicy
from textloc.engine.source_validation import SourceValidator, hash_files
from textloc.engine.work_items import WorkItem
from textloc.engine.work_queue import WorkBatch
from textloc.engine.worker_context import TaskContext
from textloc.io.sources.entries import ListingItem
from textloc.io.sources.listing import Source
from textloc.results.run_metadata import IncompatibleResultError

# The listing thread posts this many entries at a time, or fewer if it is slow, and blocks if it gets too far ahead.
LISTING_CHUNK_SIZE = 1_000
MAX_PENDING_LISTING_CHUNKS = 4
# A batch that takes this multiple of its intended duration stops, and its remaining images are queued again.
OVERRUN_FACTOR = 2.5
# A document is split if it would fill a batch, and always if it has more pages than this.
MAX_UNSPLIT_PAGES = 64
MAX_HASH_BATCH_SIZE = 256
# Unlisted images may have moved into a new archive. This many members are indexed for each before the work starts.
MEMBERS_SEARCHED_PER_MISSING_IMAGE = 100

Batch = WorkBatch | list[WorkItem]


class Driver:
    """Keeps the workers supplied with tasks, and passes their results to the planner and the committer."""

    def __init__(
        self,
        executor: DaskExecutor,
        context: TaskContext,
        planner: JobPlanner,
        committer: Committer,
        progress: ProgressReporter,
    ) -> None:
        self._executor, self._context, self._planner = executor, context, planner
        self._committer, self._progress = committer, progress
        self._image_sizer = BatchSizer(INITIAL_URL_BATCH_SIZE if context.uses_http else None)
        self._page_sizer = BatchSizer()
        self._retry_policy = RetryPolicy()
        self._documents: deque[SplitDocument] = deque()  # those with pages that have not been submitted
        self._is_closed = threading.Event()
        self._listing_slots = threading.Semaphore(MAX_PENDING_LISTING_CHUNKS)
        self._is_listing = True
        self._index_task_count = 0

    def start_listing(self, items: Iterator[ListingItem], source: Source) -> None:
        """Consume `items`, the listing of `source`, on a background thread."""
        threading.Thread(target=self._run_listing, args=[items, source], daemon=True).start()

    def validate_source(self, validator: SourceValidator) -> None:
        """Finish the listing, and hash the files that may have moved. Raise if the source is another collection."""
        planner = self._planner
        self._index_archives(lambda cursor: cursor.is_tracked)
        max_count = planner.scheduled_count + MEMBERS_SEARCHED_PER_MISSING_IMAGE * validator.count_missing_images()
        self._index_archives(lambda _: planner.scheduled_count < max_count)
        self._hash_files(validator, is_exhaustive=False)
        if validator.find_conflict(is_fully_indexed=not planner.cursors):
            self._index_archives(lambda _: True)
            self._hash_files(validator, is_exhaustive=True)
            if conflict := validator.find_conflict(is_fully_indexed=True):
                raise IncompatibleResultError(conflict)

    def annotate_images(self) -> None:
        """Run until the listing has ended and every image is processed."""
        while self._expects_entries() or self._planner.queue or self._documents or self._executor.pending_count:
            self._submit_batches()
            self._committer.submit_merges(is_final=False)
            self._process_event()

    def finish_result(self, reconciler: Reconciler | None) -> None:
        """Leave each image with one set of rows, in well-sized partitions of one schema, and complete `skipped`."""
        committer = self._committer
        committer.commit_deferred_batches()
        self._planner.archive_cache.retain_records(self._planner.archive_names)
        committer.save_checkpoint(force=True)
        self._wait_for_tasks()  # old rows are dropped only after the new ones are committed
        self._planner.skipped_table.finish_table()
        committer.schedule_old_partitions(reconciler)
        while True:
            committer.submit_merges(is_final=True)
            if not self._executor.pending_count:
                return
            self._process_event()

    def close(self) -> None:
        self._is_closed.set()

    def _process_event(self) -> None:
        planner, summary = self._planner, self._planner.summary
        self._executor.process_event()
        thread_count = self._executor.thread_count
        summary.workers = max(summary.workers, thread_count)
        self._progress.show_progress(
            planner.done_count,
            summary.failed,
            planner.estimate_total_count(),
            thread_count,
            is_listing=self._is_listing,
        )
        self._committer.save_checkpoint()

    def _wait_for_tasks(self, max_pending_count: int = 0) -> None:
        while self._executor.pending_count > max_pending_count:
            self._process_event()

    # Listing and indexing

    def _run_listing(self, items: Iterator[ListingItem], source: Source) -> None:
        try:
            chunk, deadline = [], time.monotonic() + POLL_SECONDS
            for item in items:
                chunk.append(item)
                if len(chunk) == LISTING_CHUNK_SIZE or time.monotonic() > deadline:
                    while not self._listing_slots.acquire(timeout=POLL_SECONDS):
                        if self._is_closed.is_set():
                            return
                    self._executor.post_event(partial(self._handle_entries, chunk))
                    chunk, deadline = [], time.monotonic() + POLL_SECONDS
            self._executor.post_event(partial(self._handle_entries, chunk, source.unreachable_names))
        except Exception as error:
            self._executor.post_event(partial(_raise_error, error))

    def _handle_entries(self, items: list[ListingItem], empty_directories: Sequence[str] | None = None) -> None:
        self._planner.add_entries(items)
        self._listing_slots.release()
        if empty_directories is not None:
            self._planner.finish_listing(empty_directories)
            self._is_listing = False

    def _expects_entries(self) -> bool:
        return self._is_listing or self._index_task_count > 0 or bool(self._planner.cursors)

    def _index_archives(self, should_index: Callable[[ArchiveCursor], bool]) -> None:
        """Finish the listing, and index archives, tracking their members, while `should_index` accepts the next."""
        executor, cursors = self._executor, self._planner.cursors
        while True:
            while cursors and executor.pending_count < executor.max_pending_tasks and should_index(cursors[0]):
                cursors[0].is_tracked = True
                self._submit_index_task(cursors.popleft())
            if not self._is_listing and not executor.pending_count:
                return
            self._process_event()

    def _submit_index_task(self, cursor: ArchiveCursor) -> None:
        self._index_task_count += 1
        function = partial(index_archive, self._context, cursor.archive, cursor.position)
        callbacks = partial(self._handle_index_chunk, cursor), partial(self._handle_index_failure, cursor)
        self._executor.submit_task(Task("index", function, *callbacks))

    def _handle_index_chunk(self, cursor: ArchiveCursor, chunk: IndexChunk) -> None:
        self._index_task_count -= 1
        self._planner.add_chunk(cursor, chunk)

    def _handle_index_failure(self, cursor: ArchiveCursor, failure: ProcessFailure) -> None:
        if failure.step == NO_STEP:
            self._retry_policy.record_attempt(cursor.archive.name, failure)
        elif self._retry_policy.record_crash(cursor.archive.name, failure):
            return self._handle_index_chunk(cursor, create_error_chunk(f"the worker {failure.cause}"))
        self._index_task_count -= 1
        self._submit_index_task(cursor)

    # Hashing

    def _hash_files(self, validator: SourceValidator, *, is_exhaustive: bool) -> None:
        count, items = validator.select_items_to_hash(self._planner.queue, is_exhaustive=is_exhaustive)
        if count > MAX_HASH_BATCH_SIZE:
            self._progress.print_message(f"hashing {count:,} files that may have changed or moved")
        batch_size = min(math.ceil(count / self._executor.max_pending_tasks), MAX_HASH_BATCH_SIZE)
        for batch in batched(items, batch_size or 1, strict=False):
            self._wait_for_tasks(self._executor.max_pending_tasks - 1)
            self._submit_hash_task(validator, list(batch))
        self._wait_for_tasks()

    def _submit_hash_task(self, validator: SourceValidator, batch: list[WorkItem]) -> None:
        on_failure = partial(self._retry_batch, partial(self._submit_hash_task, validator), batch)
        function = partial(hash_files, self._context, batch)
        self._executor.submit_task(Task("hash", function, validator.record_hashes, on_failure))

    # Annotating

    def _submit_batches(self) -> None:
        planner, executor = self._planner, self._executor
        thread_count = max(executor.thread_count, 1)
        while executor.pending_count < executor.max_pending_tasks:
            queued_count, full_size = len(planner.queue), self._image_sizer.get_full_size()
            has_spare_thread = executor.pending_count < thread_count
            if self._documents:
                document = self._documents[0]
                page_count = self._page_sizer.get_next_size(len(document.remaining_pages), thread_count)
                self._submit_batch([document.pop_page_range(page_count)], document)
                if not document.remaining_pages:
                    self._documents.popleft()
            # Indexing stays only slightly ahead of annotation, and takes at most half of the pending tasks.
            elif (
                planner.cursors
                and queued_count < executor.max_pending_tasks * full_size
                and self._index_task_count < thread_count
            ):
                self._submit_index_task(planner.cursors.popleft())
            elif queued_count >= full_size or (queued_count and (has_spare_thread or not self._expects_entries())):
                remaining_count = queued_count + planner.estimate_total_count() - planner.scheduled_count
                self._submit_batch(
                    planner.dequeue_batch(self._image_sizer.get_next_size(remaining_count, thread_count))
                )
            else:
                return

    def _submit_batch(self, batch: Batch, document: SplitDocument | None = None) -> None:
        max_pages = min(max(self._page_sizer.get_full_size(), INITIAL_BATCH_SIZE), MAX_UNSPLIT_PAGES)
        time_limit = OVERRUN_FACTOR * self._image_sizer.target_seconds
        function = partial(annotate_batch, self._context, batch, time_limit, max_pages)
        on_success = partial(self._handle_page_range, document) if document else self._handle_batch_result
        on_failure = partial(self._retry_batch, partial(self._submit_batch, document=document), batch)
        self._executor.submit_task(Task("annotate", function, partial(on_success, batch), on_failure))

    def _retry_batch(self, submit: Callable[[list[WorkItem]], None], batch: Batch, failure: ProcessFailure) -> None:
        for replacement in self._retry_policy.retry_batch(list(batch), failure):
            submit(replacement)

    def _handle_batch_result(self, batch: Batch, result: BatchResult) -> None:
        if result.item_count < len(batch):
            self._planner.requeue_items(list(islice(batch, result.item_count, None)))
        self._image_sizer.record_batch(result.item_count, result.seconds, result.latency)
        self._page_sizer.record_batch(result.page_count, result.seconds, result.latency)
        self._documents.extend(map(SplitDocument, result.deferred_items))
        self._planner.record_result(result)
        self._committer.commit_batch(result.staged)

    def _handle_page_range(self, document: SplitDocument, batch: Batch, result: BatchResult) -> None:
        (item,) = batch
        self._page_sizer.record_batch(result.page_count, result.seconds, result.latency)
        if document.add_result(item.pages or range(0), result):
            function = partial(join_document, self._context, document.item, document.partitions)
            self._executor.submit_task(Task("merge", function, partial(self._handle_joined_document, document)))

    def _handle_joined_document(self, document: SplitDocument, result: BatchResult) -> None:
        self._planner.record_result(result)
        self._committer.commit_batch(result.staged)
        self._committer.remove_partitions(document.partitions)


def _raise_error(error: Exception) -> None:
    raise error
