"""Inference of gradient-boosted trees that are stored as arrays."""

from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.errors import TextlocError

# The number of rows that traverse a tree together: their steps are independent, and their features stay in cache.
BLOCK_SIZE = 64


class BoostedTrees(NamedTuple):
    """Complete binary trees of equal depth. Node `i` leads to `2i + 2` above its threshold, else to `2i + 1`."""

    feature: Array  # (trees, leaves - 1) uint8
    threshold: Array  # (trees, leaves - 1) float32
    value: Array  # (trees, leaves) float32
    feature_count: Array

    def predict_raw(self, features: Array) -> Array:
        """Return the sum of the leaf values, shape (n,), for `features` of shape (n, feature_count)."""
        if features.shape[1] != self.feature_count:
            raise TextlocError("mser.npz is for another version of the method: regenerate it with `textloc train mser`")
        totals = np.zeros(len(features), np.float32)
        depth = self.value.shape[1].bit_length() - 1
        _accumulate_leaf_values(
            np.ascontiguousarray(features, np.float32), self.feature, self.threshold, self.value, depth, totals
        )
        return totals

    def predict_probability(self, features: Array) -> Array:
        """Return the logistic function of `predict_raw`."""
        return 1 / (1 + np.exp(-self.predict_raw(features)))


def stack_columns(*features: Array) -> Array:
    """Concatenate columns of shape (n,) and blocks of shape (n, k) into a float32 matrix."""
    return np.concatenate(
        [block[:, None] if block.ndim == 1 else block for block in features], axis=1, dtype=np.float32
    )


@kernel
def _accumulate_leaf_values(
    features: Array, feature: Array, threshold: Array, value: Array, depth: int, totals: Array
) -> None:
    """Add to `totals` the value of the leaf that each row of `features` reaches in each tree."""
    nodes = np.empty(BLOCK_SIZE, np.uint32)
    for start in range(0, len(features), BLOCK_SIZE):
        block, sums = features[start : start + BLOCK_SIZE], totals[start : start + BLOCK_SIZE]
        for tree in range(len(feature)):
            node_features, node_thresholds, leaf = feature[tree], threshold[tree], value[tree]
            for row in range(len(block)):
                nodes[row] = 1 + (block[row, node_features[0]] > node_thresholds[0])
            for _ in range(depth - 1):
                for row in range(len(block)):
                    node = nodes[row]
                    nodes[row] = 2 * node + 1 + (block[row, node_features[node]] > node_thresholds[node])
            for row in range(len(block)):
                sums[row] += leaf[np.uint32(nodes[row] - len(node_features))]
