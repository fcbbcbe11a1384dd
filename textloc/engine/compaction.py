"""Chooses the partitions to merge, so that a result has few, well-sized files without stale rows."""

from textloc.results.partitions import Partition
from textloc.results.staging import MIN_FILL_RATIO

# This many partitions are merged even if the result is still small, so that a slow job also has few files.
MAX_GROUP_SIZE = 256


class CompactionPlanner:
    """Collects the partitions that need merging, and returns them in groups."""

    def __init__(self) -> None:
        self._fill_ratios: dict[Partition, float] = {}
        self._stale_partitions: set[Partition] = set()

    def add_partition(self, partition: Partition, fill_ratio: float, *, is_stale: bool = False) -> None:
        """Consider a partition for merging. A stale one is rewritten whatever its `fill_ratio`."""
        if is_stale:
            self._stale_partitions.add(partition)
        if is_stale or fill_ratio < MIN_FILL_RATIO:
            self._fill_ratios[partition] = fill_ratio

    def pop_group(self, *, is_final: bool) -> list[Partition]:
        """Return the next group, which may be empty. Unless `is_final`, only a full group is returned."""
        group: list[Partition] = []
        total_ratio = 0.0
        for partition, fill_ratio in self._fill_ratios.items():
            if len(group) == MAX_GROUP_SIZE or (total_ratio >= MIN_FILL_RATIO and total_ratio + fill_ratio > 1):
                break
            group.append(partition)
            total_ratio += fill_ratio
        else:
            if not is_final or (len(group) == 1 and group[0] not in self._stale_partitions):
                return []
        for partition in group:
            del self._fill_ratios[partition]
        return group
