"""Annotates a batch of images in a worker process."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from textloc.core.words import Words
from textloc.engine.archive_indexing import ChunkBuilder, hash_passthrough_values
from textloc.engine.batch_result import BatchResult
from textloc.engine.document_splitting import MIN_VIDEO_RANGE_SIZE
from textloc.engine.process_pool import NO_STEP, begin_step
from textloc.engine.work_items import DuplicateCandidate, WorkItem
from textloc.engine.worker_context import TaskContext, get_worker_context
from textloc.io.byte_buffers import Content, compute_sha256
from textloc.io.errors import NotModifiedError
from textloc.io.sources.embedded import list_embedded
from textloc.io.storage_path import describe_error
from textloc.picture import Picture
from textloc.results.page_annotation import annotate_page
from textloc.results.partitions import Partition
from textloc.results.schemas import IMAGES_SCHEMA, SCHEMAS
from textloc.results.staging import StagedPartition, copy_rows, stage_tables
from textloc.results.table_conversion import PageWords, build_tables
from textloc.results.video_pages import annotate_video

if TYPE_CHECKING:
    from textloc.io.decoding import Document
    from textloc.io.decoding.video import Video

FileColumns = dict[str, Any]  # the columns of `images` that describe a file rather than one of its pages


def annotate_batch(context: TaskContext, batch: Iterable[WorkItem], time_limit: float, max_pages: int) -> BatchResult:
    """Annotate images and stage their rows. Any exception from an image becomes its `error` row.

    Args:
        context: The job.
        batch: Images, or a single page range.
        time_limit: The seconds after which no further item is started.
        max_pages: A document with more pages is deferred, for the driver to split.
    """
    processor, items = _BatchProcessor(context, max_pages), list(batch)
    result, start_time = processor.result, time.perf_counter()
    entries = [item.entry_to_read for item in items if item.needs_read]
    with closing(get_worker_context(context).prefetcher.prefetch_entries(entries)) as reads:
        for step, item in enumerate(items):
            begin_step(step, context.timeout)
            processor.process_item(item, reads, step)
            result.item_count += 1
            if time.perf_counter() - start_time > time_limit:
                break
        begin_step(NO_STEP, context.timeout)  # closing waits for the prefetched reads
    begin_step(NO_STEP)
    result.staged = processor.stage_rows()
    result.seconds = time.perf_counter() - start_time
    return result


def _annotate_pages(
    name: str,
    document: "Document",
    page_range: range,
    process_image: Callable[[Picture], Words],
    begin_page: Callable[[int], None],
) -> Iterator[PageWords]:
    for offset, index in enumerate(page_range):
        begin_page(offset)
        yield annotate_page(name, document, index, process_image)


class _BatchProcessor:
    def __init__(self, context: TaskContext, max_pages: int) -> None:
        self._context, self._max_pages = context, max_pages
        self._worker = get_worker_context(context)
        self._config = self._worker.config
        self._passthrough_names = self._worker.images_schema.names[len(IMAGES_SCHEMA) :]
        self._pages: list[PageWords] = []
        self._copies: dict[str, list[tuple[str, FileColumns]]] = defaultdict(list)  # by partition: name, new values
        self._page_start_time = time.perf_counter()
        self.result = BatchResult()

    def process_item(self, item: WorkItem, reads: Iterator[Callable[[], Content]], step: int) -> None:
        entry, duplicate = item.entry, item.duplicate
        columns: FileColumns = {"modified": entry.modified, "gone": False}
        columns |= dict(zip(self._passthrough_names, entry.passthrough_values, strict=False))
        if duplicate and not item.needs_read:
            self._copy_rows(item._replace(tag=duplicate.tag), duplicate, columns)
            return
        try:
            content = next(reads)()
            self.result.latency = self.result.latency or time.perf_counter() - self._page_start_time
            # A hard link in a tar has size 0 in every listing, and the listing's size is the one to compare.
            columns["bytes"] = len(content) if entry.size is None else entry.size
            columns["sha256"] = item.sha256 or compute_sha256(content)
            document = self._open_document(content, columns)
            video = self._open_video(content, document)
            if (page_range := item.pages) is None:
                page_range = range(video.count_samples(self._config.frame_interval) if video else len(document))
                item = item._replace(sha256=columns["sha256"], download_stamp=self._worker.prefetcher.pop_stamp(entry))
                item = item._replace(tag=self._config.video_tag if video else self._list_attachments(item, content))
        except NotModifiedError:
            assert duplicate is not None
            passthrough_hash = hash_passthrough_values(entry.passthrough_values)
            if duplicate.name == entry.name and duplicate.passthrough_hash == passthrough_hash:
                self.result.counts.unchanged += 1
            else:
                self._copy_rows(item._replace(tag=duplicate.tag, download_stamp=duplicate.stamp), duplicate, columns)
            return
        except Exception as error:  # each store, archive format and decoder has its own exception types
            columns = {"bytes": entry.size, "sha256": item.sha256} | columns
            cause = describe_error(error)
            pages: Iterable[PageWords] = (
                PageWords(entry.name, index, Words.create_empty(), 0, 0, cause) for index in item.pages or [0]
            )
        else:
            if duplicate and duplicate.sha256 in (None, item.sha256) and (not video or duplicate.tag == item.tag):
                self._copy_rows(item, duplicate, columns)
                return
            if item.pages is None and len(page_range) > (MIN_VIDEO_RANGE_SIZE if video else self._max_pages):
                self.result.deferred_items.append(item._replace(pages=page_range, duplicate=None))
                return
            # Each page has the full timeout. A page range is alone in its batch, and its pages are the steps.
            begin_page = partial(self._begin_page, step if item.pages is None else None)
            interval, process_image = self._config.frame_interval, self._worker.process_image
            if video:
                pages = annotate_video(entry.name, video, interval, page_range, process_image, begin_page)
            else:
                pages = _annotate_pages(entry.name, document, page_range, process_image, begin_page)
            self.result.page_count += len(page_range)
        columns |= {"file_version": item.file_version, "run": self._config.run_id}
        pages = [self._add_columns(page, columns) for page in pages]
        word_count = sum(len(page.words) for page in pages)
        if item.pages or self.result.record_pages(item, [page.error for page in pages], word_count):
            self._pages += pages

    def stage_rows(self) -> StagedPartition | None:
        schema, start_time = self._worker.images_schema, time.perf_counter()
        groups = [build_tables(self._pages, schema)]
        for name, copies in self._copies.items():
            groups.append(copy_rows(Partition(self._context.output_directory, name), copies, schema))
        tables = {name: pa.concat_tables(group[name] for group in groups) for name in SCHEMAS}
        staged = stage_tables(self._context.staging_directory, tables)
        if self._copies:  # reading a partition takes as long for one copy as for many
            self.result.latency += time.perf_counter() - start_time
        return staged

    def _open_document(self, content: Content, columns: FileColumns) -> "Document":
        """Open a file, and add its EXIF date and location to `columns`."""
        from textloc.io.decoding import open_document

        document = open_document(content)
        columns["taken"], latitude, longitude = document.capture_metadata
        if self._config.gps:
            columns |= {"latitude": latitude, "longitude": longitude}
        return document

    def _list_attachments(self, item: WorkItem, content: Content) -> str:
        """Report a file's attachments and skipped frames to the driver. Return the tag of its rows."""
        if not (embedded_items := list_embedded(item.entry, content, self._config.selection.video)):
            return ""
        container = item.entry._replace(stamp=item.entry.stamp or item.download_stamp)
        builder = ChunkBuilder(self._context, container)
        builder.add_items(embedded_items)
        self.result.containers.append((container, builder.build_chunk()))
        return self._config.container_tag

    def _open_video(self, content: Content, document: "Document") -> "Video | None":
        from textloc.io.decoding.video import is_animated, open_video

        is_video = self._config.selection.video and (
            document.format == "video" or is_animated(content, document.format)
        )
        return open_video(content, document.format) if is_video else None

    def _begin_page(self, step: int | None, offset: int) -> None:
        begin_step(offset if step is None else step, self._context.timeout)

    def _copy_rows(self, item: WorkItem, duplicate: DuplicateCandidate, columns: FileColumns) -> None:
        columns |= {"image": item.entry.name, "file_version": item.file_version}
        if item.entry.size is not None:
            columns["bytes"] = item.entry.size
        self._copies[duplicate.partition_name].append((duplicate.name, columns))
        self._page_start_time = time.perf_counter()
        self.result.counts.unchanged += 1

    def _add_columns(self, page: PageWords, columns: FileColumns) -> PageWords:
        start_time, self._page_start_time = self._page_start_time, time.perf_counter()
        seconds = self._page_start_time - start_time
        return page._replace(extra_columns={**page.extra_columns, **columns, "seconds": seconds})
