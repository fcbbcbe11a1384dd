"""Variable-length sequences of regions in two flat arrays, with reductions over each sequence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from textloc.core.array_types import Array


@dataclass(frozen=True)
class RegionSequences:
    """No sequence is empty. The `reduce_*` methods take one value or row per member, and return one per sequence."""

    members: Array  # int64 rows of `Regions`: each sequence in turn, from left to right
    lengths: Array  # int64

    @classmethod
    def from_rows(cls, table: Array) -> "RegionSequences":
        """Create one sequence from each row of a matrix of region indices."""
        return cls(table.ravel(), np.full(len(table), table.shape[1]))

    @classmethod
    def concatenate_all(cls, *batches: "RegionSequences") -> "RegionSequences":
        return cls(
            np.concatenate([batch.members for batch in batches]), np.concatenate([batch.lengths for batch in batches])
        )

    def __len__(self) -> int:
        return len(self.lengths)

    def select_rows(self, keep_mask: Array) -> "RegionSequences":
        return RegionSequences(self.members[keep_mask[self.sequence_index]], self.lengths[keep_mask])

    def split_after(self, positions: Array) -> "RegionSequences":
        """Return the same members, with a sequence also ending at each of `positions` in `members`."""
        return RegionSequences(self.members, np.diff(np.union1d(self.last, positions), prepend=-1))

    @cached_property
    def first(self) -> Array:
        """The position in `members` of each sequence's first member."""
        return self.lengths.cumsum() - self.lengths

    @cached_property
    def last(self) -> Array:
        return self.lengths.cumsum() - 1

    @cached_property
    def sequence_index(self) -> Array:
        """The sequence of each member."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def inner(self) -> Array:
        """The positions in `members` that have a successor in the same sequence."""
        return np.flatnonzero(self.sequence_index[1:] == self.sequence_index[:-1])

    def reduce_sum(self, values: Array) -> Array:
        return np.add.reduceat(values, self.first)

    def reduce_min(self, values: Array) -> Array:
        return np.minimum.reduceat(values, self.first)

    def reduce_max(self, values: Array) -> Array:
        return np.maximum.reduceat(values, self.first)

    def reduce_mean(self, values: Array) -> Array:
        return (self.reduce_sum(values).T / self.lengths).T

    def reduce_std(self, values: Array) -> Array:
        return np.sqrt(self.reduce_mean((values - self.reduce_mean(values)[self.sequence_index]) ** 2))

    def reduce_quantile(self, values: Array, quantile: float) -> Array:
        """Return the quantile of each sequence's values, by NumPy's method "lower"."""
        return values[np.lexsort((values, self.sequence_index))][
            self.first + (quantile * (self.lengths - 1)).astype(int)
        ]
