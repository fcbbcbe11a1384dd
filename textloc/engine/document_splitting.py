"""Splits a long document among workers by page range. Its rows are joined and committed together."""

from collections.abc import Sequence

from textloc.engine.batch_result import BatchResult
from textloc.engine.work_items import VIDEO_TAG, WorkItem
from textloc.engine.worker_context import TaskContext, get_worker_context
from textloc.results.partitions import Partition
from textloc.results.staging import merge_partitions, stage_tables
from textloc.results.video_pages import join_video_pages

# Each range of a video costs a seek, the decoding of up to one group of frames, and one extra recognition.
MIN_VIDEO_RANGE_SIZE = 60


class SplitDocument:
    """The driver's state for one document.

    Attributes:
        item: The document; `item.pages` is the range of all its pages.
        remaining_pages: The pages that have not been submitted.
        partitions: The staged rows of each finished range.
    """

    def __init__(self, item: WorkItem) -> None:
        self.item = item
        self.remaining_pages = item.pages or range(0)
        self.partitions: list[Partition] = []
        self._unfinished_count = len(self.remaining_pages)

    def pop_page_range(self, page_count: int) -> WorkItem:
        """Return an item for the next `page_count` pages, or more of a video."""
        if self.item.tag.startswith(VIDEO_TAG):
            page_count = max(page_count, MIN_VIDEO_RANGE_SIZE)
        pages, self.remaining_pages = self.remaining_pages[:page_count], self.remaining_pages[page_count:]
        return self.item._replace(pages=pages)

    def add_result(self, pages: range, result: BatchResult) -> bool:
        """Record a finished range. Return whether it was the last."""
        if result.staged is not None:
            self.partitions.append(result.staged.partition)
        self._unfinished_count -= len(pages)
        return not self._unfinished_count


def join_document(context: TaskContext, item: WorkItem, partitions: Sequence[Partition]) -> BatchResult:
    """On a worker: stage the rows of a document's ranges as one partition, and count them."""
    schema = get_worker_context(context).images_schema
    if item.tag.startswith(VIDEO_TAG):
        staged = stage_tables(context.staging_directory, join_video_pages(partitions, schema))
    else:
        staged = merge_partitions(context.staging_directory, partitions, schema)
    assert staged is not None
    rows, result = staged.partition.images(["error", "n_words"]), BatchResult(item_count=1)
    if result.record_pages(item, rows["error"].to_pylist(), sum(rows["n_words"].to_pylist())):
        result.staged = staged
    return result
