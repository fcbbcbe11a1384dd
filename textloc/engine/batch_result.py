"""What a worker returns for a batch."""

from dataclasses import dataclass, field

from textloc.engine.archive_indexing import IndexChunk
from textloc.engine.summary import Summary
from textloc.engine.work_items import WorkItem
from textloc.io.sources.entries import SourceEntry
from textloc.results.staging import StagedPartition


@dataclass
class BatchResult:
    """The result of a batch. Its size does not depend on the number of ordinary images.

    Attributes:
        staged: The new rows, if any.
        item_count: How many items, from the start of the batch, were processed before the time limit.
        page_count: How many pages or video samples were annotated, including those with an error.
        counts: The contribution to the job's summary.
        deferred_items: Documents to split among workers. `pages` is the range of all their pages.
        retained_images: (name, error) of each image whose existing rows are better than the new ones.
        containers: Each file that has attachments or skipped frames, and the list of those.
        seconds: The duration.
        latency: The part of the duration that does not depend on the batch size.
    """

    staged: StagedPartition | None = None
    item_count: int = 0
    page_count: int = 0
    counts: Summary = field(default_factory=Summary)
    deferred_items: list[WorkItem] = field(default_factory=list)
    retained_images: list[tuple[str, str]] = field(default_factory=list)
    containers: list[tuple[SourceEntry, IndexChunk]] = field(default_factory=list)
    seconds: float = 0.0
    latency: float = 0.0

    def record_pages(self, item: WorkItem, page_errors: list[str | None], word_count: int) -> bool:
        """Count an image from the error, or None, of each page. Return False if its new rows must be discarded."""
        good_page_count = page_errors.count(None)
        error = next(filter(None, page_errors), None)
        if error is not None and good_page_count < item.good_page_count:
            self.retained_images.append((item.entry.name, error))
            return False
        counts = self.counts
        counts.pages += good_page_count
        counts.words += word_count
        counts.annotated += error is None
        counts.failed += error is not None
        counts.first_error = counts.first_error or (error and f"{item.entry.name}: {error}")
        return True
