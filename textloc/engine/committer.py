"""The driver's changes to a result: committing batches, merging partitions, and saving the archive cache."""

import time
from collections.abc import Sequence
from functools import partial

from textloc.engine.compaction import CompactionPlanner
from textloc.engine.executor import DaskExecutor, Task
from textloc.engine.planner import JobPlanner
from textloc.engine.reconciliation import Reconciler
from textloc.engine.worker_context import TaskContext, get_worker_context
from textloc.results.partitions import Partition
from textloc.results.run_metadata import Run
from textloc.results.staging import StagedPartition, merge_partitions
from textloc.results.writer import ResultWriter

CHECKPOINT_SECONDS = 60.0


def _merge_on_worker(context: TaskContext, inputs: list[Partition], toggled_names: list[str]) -> StagedPartition | None:
    return merge_partitions(context.staging_directory, inputs, get_worker_context(context).images_schema, toggled_names)


class Committer:
    """Moves staged partitions into the result, and keeps their number small.

    Args:
        started_metadata: The content of run.json, which is written just before the first change to the result.
    """

    def __init__(
        self,
        executor: DaskExecutor,
        context: TaskContext,
        writer: ResultWriter,
        planner: JobPlanner,
        started_metadata: Run,
    ) -> None:
        self._executor, self._context, self._writer, self._planner = executor, context, writer, planner
        self._started_metadata, self._has_begun = started_metadata, False
        self._compaction = CompactionPlanner()
        self._reconciler: Reconciler | None = None
        self._deferred: list[StagedPartition] = []
        self._committed: set[Partition] = set()  # by this run, and not yet merged into another
        self._checkpoint_time = time.monotonic()

    def commit_batch(self, staged: StagedPartition | None) -> None:
        """Commit new rows. While all are errors, the source may be unmounted, so they do not change good rows."""
        if staged and self._planner.state.good_count and not self._planner.summary.reached_source:
            self._deferred.append(staged)
        elif staged:
            self._submit_commit(staged)

    def list_new_partitions(self) -> list[Partition]:
        """Return the partitions that hold this run's rows. No task may be pending."""
        return [*self._committed, *(staged.partition for staged in self._deferred)]

    def remove_partitions(self, partitions: Sequence[Partition]) -> None:
        """Delete staged partitions in the background."""
        self._executor.submit_io_task(partial(self._replace_partitions, None, partitions), lambda _: None)

    def submit_merges(self, *, is_final: bool) -> None:
        """Merge the groups that are ready. In the final phase, only as many as the workers can take."""
        executor = self._executor
        while not (is_final and executor.pending_count >= executor.max_pending_tasks):
            if not (partitions := self._compaction.pop_group(is_final=is_final)):
                return
            inputs, toggled_names = [], []
            for partition in partitions:
                stale, toggled = self._reconciler.get_partition_edits(partition) if self._reconciler else ([], [])
                inputs.append(partition._replace(superseded_images=tuple(stale)))
                toggled_names += toggled
            function = partial(_merge_on_worker, self._context, inputs, toggled_names)
            executor.submit_task(Task("merge", function, partial(self._submit_commit, replaced=sorted(partitions))))

    def commit_deferred_batches(self) -> None:
        """Begin the run if no batch has, and commit the batches that had only errors."""
        self._begin_run()
        while self._deferred:
            self._submit_commit(self._deferred.pop(0))

    def schedule_old_partitions(self, reconciler: Reconciler | None) -> None:
        """Have `submit_merges` rewrite the earlier runs' partitions that are small, outdated or have stale rows."""
        self._reconciler, state = reconciler, self._planner.state
        for partition, fill_ratio in reversed(state.fill_ratios.items()):
            has_edits = reconciler is not None and any(reconciler.get_partition_edits(partition))
            is_stale = has_edits or partition in state.outdated_partitions
            self._compaction.add_partition(partition, fill_ratio, is_stale=is_stale)

    def save_checkpoint(self, *, force: bool = False) -> None:
        """Save what spares a resumed job from indexing archives again, at most every `CHECKPOINT_SECONDS`."""
        if self._has_begun and (force or time.monotonic() - self._checkpoint_time > CHECKPOINT_SECONDS):
            self._checkpoint_time = time.monotonic()
            cache, skipped_table = self._planner.archive_cache, self._planner.skipped_table
            for name in skipped_table.claim_staged_files():
                self._executor.submit_io_task(partial(skipped_table.commit_file, name), lambda _: None)
            if cache.is_modified:
                self._writer.replace_file(cache.path, cache.to_json())

    def _begin_run(self) -> None:
        if not self._has_begun:
            self._writer.begin_run(self._started_metadata, self._planner.state.corrupt_partitions)
            self._has_begun = True
            self.save_checkpoint(force=True)

    def _submit_commit(self, staged: StagedPartition | None, replaced: Sequence[Partition] = ()) -> None:
        self._begin_run()
        self._committed.difference_update(replaced)
        self._executor.submit_io_task(partial(self._replace_partitions, staged, replaced), self._handle_commit)

    def _replace_partitions(
        self, staged: StagedPartition | None, replaced: Sequence[Partition]
    ) -> StagedPartition | None:
        """On an I/O thread: commit a partition, and only then remove those that it replaces."""
        committed = staged and staged._replace(partition=self._writer.commit_partition(staged))
        for partition in replaced:
            self._writer.remove_partition(partition)
        return committed

    def _handle_commit(self, committed: StagedPartition | None) -> None:
        if committed:
            self._committed.add(committed.partition)
            self._compaction.add_partition(*committed)
