"""Decides what to run after a task's process crashes or times out."""

from collections import Counter
from collections.abc import Hashable, Sequence

from textloc.engine.process_pool import NO_STEP, ProcessFailure
from textloc.engine.work_items import WorkItem
from textloc.errors import TextlocError

# A process may be killed externally while it works on a valid image, so one crash does not identify the cause.
MIN_CRASH_COUNT = 2
# The job fails if a task fails this often and no image is identified as the cause.
MAX_ATTEMPTS = 5
WORKER_DIED = ProcessFailure(NO_STEP, "crashed (its Dask worker died repeatedly)")


class RetryPolicy:
    """Counts the process failures of each image and each task."""

    def __init__(self) -> None:
        self._crash_counts: Counter[str] = Counter()
        self._attempt_counts: Counter[Hashable] = Counter()

    def retry_batch(self, batch: Sequence[WorkItem], failure: ProcessFailure) -> list[list[WorkItem]]:
        """Return the batches that replace a failed one. An image identified as the cause gets an error."""
        items = list(batch)
        if failure == WORKER_DIED and len(items) > 1:  # the step is unknown, so bisect
            return [items[: len(items) // 2], items[len(items) // 2 :]]
        step = 0 if failure == WORKER_DIED else failure.step
        if (pages := items[0].pages) and len(pages) > 1 and step != NO_STEP:  # isolate the page from its range
            other_batches = [[items[0]._replace(pages=span)] for span in (pages[:step], pages[step + 1 :]) if span]
            failed_page = items[0]._replace(pages=pages[step : step + 1])
            return other_batches + self.retry_batch([failed_page], failure._replace(step=min(failure.step, 0)))
        if step == NO_STEP or items[step].entry.error is not None:
            self.record_attempt(items[0].entry.name, failure)
        elif self.record_crash(f"{items[step].entry.name} {pages}", failure):
            items[step] = items[step].attach_error(f"the worker {failure.cause}")
        return [items]

    def record_crash(self, name: str, failure: ProcessFailure) -> bool:
        """Count a failure while the image or archive `name` was processed. Return whether it is the cause."""
        self._crash_counts[name] += 1
        return failure.timed_out or self._crash_counts[name] >= MIN_CRASH_COUNT

    def record_attempt(self, task_key: Hashable, failure: ProcessFailure) -> None:
        """Count a failure that no image caused. Raise after `MAX_ATTEMPTS`."""
        self._attempt_counts[task_key] += 1
        if self._attempt_counts[task_key] >= MAX_ATTEMPTS:
            raise TextlocError(
                f"task failed after {MAX_ATTEMPTS} attempts: worker process {failure.cause}; "
                "no input image was identified as the cause"
            )
