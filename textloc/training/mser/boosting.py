"""Fits boosted trees with scikit-learn and exports them as `BoostedTrees`."""

from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from textloc.core.array_types import Array
from textloc.methods.mser.boosted_trees import BoostedTrees


class TrainingRows(NamedTuple):
    features: Array
    target: Array  # booleans for a classifier, or numbers for a regression
    weight: Array


class BoostingConfig(NamedTuple):
    trees: int
    depth: int
    rate: float


def fit_trees(batches: list[TrainingRows], config: BoostingConfig, seed: int) -> BoostedTrees:
    """Fit a classifier if the targets are boolean, and otherwise a regressor."""
    features, target, weight = map(np.concatenate, zip(*batches, strict=True))
    estimator_class = HistGradientBoostingClassifier if target.dtype == bool else HistGradientBoostingRegressor
    boosted = estimator_class(
        max_iter=config.trees,
        max_depth=config.depth,
        learning_rate=config.rate,
        max_leaf_nodes=None,
        min_samples_leaf=40,
        l2_regularization=5,
        max_features=0.3,
        max_bins=63,
        early_stopping=False,
        random_state=seed,
    )
    return export_trees(boosted.fit(features, target, sample_weight=weight / weight.mean()))


def export_trees(boosted: HistGradientBoostingClassifier | HistGradientBoostingRegressor) -> BoostedTrees:
    """Convert a fitted estimator. A leaf above the maximum depth becomes a subtree that always branches left.

    This reads private attributes of scikit-learn; a test compares the predictions of both representations.
    """
    count, leaves = len(boosted._predictors), 2**boosted.max_depth
    feature, threshold = np.zeros((count, leaves - 1), np.uint8), np.full((count, leaves - 1), np.inf, np.float32)
    value = np.zeros((count, leaves), np.float32)
    for tree, (predictor,) in enumerate(boosted._predictors):
        pending = [(0, 0)]
        while pending:
            source_node, target_node = pending.pop()
            node = predictor.nodes[source_node]
            if node["is_leaf"]:
                while target_node < leaves - 1:
                    target_node = 2 * target_node + 1
                value[tree, target_node - (leaves - 1)] = node["value"]
            else:
                # Rounding down keeps every float32 on its side of the threshold.
                rounded = np.float32(node["num_threshold"])
                feature[tree, target_node] = node["feature_idx"]
                threshold[tree, target_node] = (
                    rounded if rounded <= node["num_threshold"] else np.nextafter(rounded, -np.inf)
                )
                pending += [(node["left"], 2 * target_node + 1), (node["right"], 2 * target_node + 2)]
    value[0] += boosted._baseline_prediction.item()
    return BoostedTrees(feature, threshold, value, np.array(boosted.n_features_in_))
