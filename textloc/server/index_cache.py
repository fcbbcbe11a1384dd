"""Keeps the search index current while a job commits and compacts partitions."""

import threading
import time
from collections.abc import Callable

import pyarrow as pa

from textloc.errors import TextlocError
from textloc.results import Partition, Result
from textloc.results.run_metadata import read_run
from textloc.retrieval.partition_scan import Location, map_in_threads
from textloc.server.partition_index import PartitionIndex
from textloc.server.search_index import SearchIndex

# A remote result is listed at most once in this interval.
REMOTE_LISTING_SECONDS = 2.0


class IndexCache:
    """Provides an index of a consistent snapshot of a result, reading only the partitions that are new."""

    def __init__(self, out: Location) -> None:
        self.result = Result(out)
        self._partition_indexes: dict[tuple[str, frozenset[str]], PartitionIndex] = {}
        self._indexed_state: object = None
        self._lock = threading.Lock()
        self._refresh_index()

    def get_index(self) -> SearchIndex:
        """Return the current index. While another thread refreshes it, return the previous one without waiting."""
        is_due = not self.result.directory.store or time.monotonic() - self._listing_time >= REMOTE_LISTING_SECONDS
        if is_due and self._lock.acquire(blocking=False):
            try:
                self._refresh_index()
            finally:
                self._lock.release()
        return self._index

    def read_index[Value](self, function: Callable[[SearchIndex], Value]) -> Value:
        """Return `function(index)`. If it fails, as it does when compaction deletes a file, retry on a newer index."""
        index = self.get_index()
        while True:
            try:
                return function(index)
            except TextlocError:
                with self._lock:
                    self._refresh_index()
                if self._index is index:
                    raise
                index = self._index

    def _refresh_index(self) -> None:
        # The state is read before the snapshot, so that the next call detects any later change.
        state = self.result.list_partition_names(), read_run(self.result.directory)
        if state != self._indexed_state:
            self._index, self._indexed_state = self.result.read_snapshot(self._build_index), state
            pa.default_memory_pool().release_unused()
        self._listing_time = time.monotonic()

    def _build_index(self, partitions: list[Partition]) -> SearchIndex:
        keys = [(partition.name, frozenset(partition.superseded_images)) for partition in partitions]
        missing = {
            key: partition
            for key, partition in zip(keys, partitions, strict=True)
            if key not in self._partition_indexes
        }
        self._partition_indexes |= zip(missing, map_in_threads(PartitionIndex, missing.values()), strict=True)
        self._partition_indexes = {key: self._partition_indexes[key] for key in keys}
        return SearchIndex(self.result, list(self._partition_indexes.values()))
