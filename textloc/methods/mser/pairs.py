"""v2: which regions can follow each other in a line of text (section II-D)."""

from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.spatial_index import find_points_in_windows
from textloc.methods.mser.boosted_trees import BoostedTrees, stack_columns
from textloc.methods.mser.regions import Regions
from textloc.methods.mser.shape_features import ASPECT, CONTRAST, FILL, ROW_CROSSINGS, STEEPNESS

# Of a region's pairs within the intervals, the MAX_NEIGHBORS nearest are scored and the MAX_LINKS best are retained. A
# region therefore starts at most MAX_LINKS ** 2 triplets.
MAX_NEIGHBORS, MAX_LINKS = 8, 4
MIN_LINK_PROBABILITY = 0.1
GAP_COLUMN = 2  # the gap's column in `measure_pairs` (in widths) and in `compute_link_features` (in heights)


class RegionPairs(NamedTuple):
    """Sorted by the x of the left region's centroid, with the pairs of one left region adjacent."""

    left: Array
    right: Array
    link: Array  # the probability that they are neighbors on a line


def find_pairs(regions: Regions, score: Array, rows: Array, intervals: Array, links: BoostedTrees) -> RegionPairs:
    """Return the set E2 of equation 3.

    Args:
        regions: All regions of one image.
        score: The v1 probability of each region, shape (regions,).
        rows: The indices of the regions to pair.
        intervals: `MserModel.pair_intervals`.
        links: `MserModel.links`.
    """
    left, right = find_neighbors(regions, rows, intervals)
    features = compute_link_features(regions, left, right)
    link = links.predict_probability(features)
    # The letter after next links as well as the next letter, and must not displace it.
    priority = link * np.sqrt(score[right]) * np.exp(-np.maximum(features[:, GAP_COLUMN], 0))
    keep_mask = (link >= MIN_LINK_PROBABILITY) & (_rank_within_groups(left, -priority) < MAX_LINKS)
    return RegionPairs(left[keep_mask], right[keep_mask], link[keep_mask])


def find_neighbors(regions: Regions, rows: Array, intervals: Array) -> tuple[Array, Array]:
    """Return the (left, right) indices of the pairs in a tree that fit `intervals`, overlap in y and do not nest."""
    rows = rows[np.argsort(regions.center[rows, 0], kind="stable")]
    (x0, y0, x1, y1), height, width = regions.box[rows].T, regions.height[rows], regions.width[rows]
    # The wider region of a pair bounds their distance, so the query window is built around it.
    ratio, max_gap, tree = np.exp(np.abs(intervals[:, 0]).max()), intervals[1, GAP_COLUMN] * width, regions.tree[rows]
    low, high = (
        stack_columns(x0 - max_gap - width, y0 - ratio * height, height / ratio),
        stack_columns(x1 + max_gap, y1, ratio * height),
    )
    wide, narrow = find_points_in_windows(stack_columns(x0, y0, height), tree, low, high, tree)
    is_unique = (width[narrow] < width[wide]) | ((width[narrow] == width[wide]) & (narrow < wide))
    is_unique &= y1[narrow] > y0[wide]
    left, right = np.minimum(wide, narrow)[is_unique], np.maximum(wide, narrow)[is_unique]
    left, right = (rows[indices[np.argsort(left, kind="stable")]] for indices in (left, right))
    keep_mask = is_within_intervals(measure_pairs(regions, left, right), intervals) & ~regions.are_nested(left, right)
    keep_mask &= regions.center[right, 0] > regions.center[left, 0]
    left, right = left[keep_mask], right[keep_mask]
    nearest = _rank_within_groups(left, _compute_gap(regions, left, right, regions.height)) < MAX_NEIGHBORS
    return left[nearest], right[nearest]


def is_within_intervals(measures: Array, intervals: Array) -> Array:
    """Return whether each row of `measures`, shape (n, k), is within the inclusive `intervals`, shape (2, k)."""
    return np.asarray(((measures >= intervals[0]) & (measures <= intervals[1])).all(axis=1))


def measure_pairs(regions: Regions, left: Array, right: Array) -> Array:
    """Return the log height ratio, the centroid angle, and the gap over the greater width; shape (pairs, 3)."""
    height = regions.height
    dx, dy = (regions.center[right] - regions.center[left]).T
    return stack_columns(
        np.log(height[right] / height[left]), np.arctan2(dy, dx), _compute_gap(regions, left, right, regions.width)
    )


def _compute_gap(regions: Regions, left: Array, right: Array, size: Array) -> Array:
    return (regions.box[right, 0] - regions.box[left, 2]) / np.maximum(size[left], size[right])


def compute_link_features(regions: Regions, left: Array, right: Array) -> Array:
    """Return the input of `MserModel.links`, with one row per pair."""
    height = np.maximum(regions.height[left], regions.height[right])
    top, bottom = np.abs(regions.box[right, 1::2] - regions.box[left, 1::2]).T / height
    left_shape, right_shape = (
        regions.shape[rows[:, None], [CONTRAST, ASPECT, FILL, ROW_CROSSINGS]] for rows in (left, right)
    )
    intensity_difference = np.abs(regions.intensity[right] - regions.intensity[left])
    return stack_columns(
        measure_pairs(regions, left, right)[:, :GAP_COLUMN],
        _compute_gap(regions, left, right, regions.height),
        top,
        bottom,
        np.minimum(top, bottom),
        (regions.box[right, 0] - regions.box[left, 2]) / np.minimum(regions.width[left], regions.width[right]),
        intensity_difference,
        intensity_difference / np.maximum(left_shape[:, 0], right_shape[:, 0]),
        np.abs(np.log(regions.stroke[right] / regions.stroke[left])),
        np.abs(np.log(regions.shape[right, STEEPNESS] / regions.shape[left, STEEPNESS])),
        np.abs(np.log(left_shape[:, :2] / right_shape[:, :2])),
        np.minimum(left_shape, right_shape),
        np.maximum(left_shape, right_shape),
        (regions.stroke[left] + regions.stroke[right]) / height,
    )


def _rank_within_groups(group: Array, cost: Array) -> Array:
    """Return each row's zero-based rank by ascending `cost` among the rows of its group."""
    order = np.lexsort((cost, group))
    rank = np.empty(len(order), np.int64)
    rank[order] = np.arange(len(order)) - np.searchsorted(group[order], group[order])
    return rank
