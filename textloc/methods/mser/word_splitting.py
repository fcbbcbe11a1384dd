"""Splitting lines into words."""

import numpy as np

from textloc.core.array_types import Array
from textloc.core.spatial_index import find_points_in_windows
from textloc.methods.mser.boosted_trees import BoostedTrees, stack_columns
from textloc.methods.mser.regions import Regions
from textloc.methods.mser.sequences import RegionSequences
from textloc.methods.mser.shape_features import CONTRAST

MIN_SPACE_PROBABILITY = 0.5


def split_lines(regions: Regions, lines: RegionSequences, classifier: BoostedTrees) -> tuple[RegionSequences, Array]:
    """Split lines at their spaces.

    Returns:
        The words, with the same `members` as `lines`, and the probability of a space after each member.
    """
    space = np.ones(len(lines.members), np.float32)
    space[lines.inner] = classifier.predict_probability(compute_gap_features(regions, lines))
    return lines.split_after(np.flatnonzero(space >= MIN_SPACE_PROBABILITY)), space


def compute_gap_features(regions: Regions, lines: RegionSequences) -> Array:
    """Return one feature row per element of `lines.inner`: the following gap, relative to the gaps of its line."""
    left, right, line = lines.members[lines.inner], lines.members[lines.inner + 1], lines.sequence_index[lines.inner]
    gaps = RegionSequences(left, lines.lengths[lines.lengths > 1] - 1)
    heights, widths = regions.height, regions.width
    height = lines.reduce_quantile(heights[lines.members], 0.5)[line]
    gap = (regions.box[right, 0] - regions.box[left, 2]) / height
    # Boxes overlap in italics and after a T or an f, so the distance between centroids is a feature too.
    pitch = (regions.center[right, 0] - regions.center[left, 0]) / height
    lower, median, upper, widest = (
        gaps.reduce_quantile(gap, quantile)[gaps.sequence_index] for quantile in (0.25, 0.5, 0.8, 1)
    )
    before, after = np.roll(gap, 1), np.roll(gap, -1)
    before[gaps.first], after[gaps.last] = median[gaps.first], median[gaps.last]
    gap_index = np.arange(len(gap))
    return stack_columns(
        gap,
        gap - lower,
        gap - median,
        gap - upper,
        gap - widest,
        gap - np.maximum(before, after),
        gap - np.minimum(before, after),
        (gap + 0.05) / (np.maximum(lower, 0) + 0.05),
        (gap + 0.05) / (np.maximum(median, 0) + 0.05),
        (gap - median) / (gaps.reduce_std(gap)[gaps.sequence_index] + 0.02),
        (gap - lower) * height / lines.reduce_quantile(widths[lines.members], 0.5)[line],
        median,
        pitch,
        pitch / gaps.reduce_quantile(pitch, 0.5)[gaps.sequence_index],
        lines.lengths[line],
        gap_index - gaps.first[gaps.sequence_index],
        gaps.last[gaps.sequence_index] - gap_index,
        *(size[rows] / height for size in (heights, widths) for rows in (left, right)),
        (regions.box[right, 1::2] - regions.box[left, 1::2]) / height[:, None],
        lines.reduce_mean(regions.stroke[lines.members])[line] / height,
        height / regions.pixel[left],
        _measure_gap_content(regions, left, right),
    )


def _measure_gap_content(regions: Regions, left: Array, right: Array) -> Array:
    """Return the maximum width and height of a similar region in each gap, such as a missed letter or a hyphen."""
    left_box, right_box, tree = regions.box[left], regions.box[right], regions.tree[left]
    top, bottom = np.minimum(left_box[:, 1], right_box[:, 1]), np.maximum(left_box[:, 3], right_box[:, 3])
    low, high = (
        stack_columns(left_box[:, 2], top, np.zeros(len(top))),
        stack_columns(right_box[:, 0], bottom, 2 * (bottom - top)),
    )
    gap, inner_region = find_points_in_windows(
        stack_columns(regions.center, regions.height), regions.tree, low, high, tree
    )
    is_similar = (
        np.abs(regions.intensity[inner_region] - regions.intensity[left[gap]])
        < 0.5 * regions.shape[left[gap], CONTRAST]
    )
    gap, inner_region, size = gap[is_similar], inner_region[is_similar], np.zeros((len(left), 2), np.float32)
    np.maximum.at(size, gap, regions.box[inner_region, 2:] - regions.box[inner_region, :2])
    return size / (bottom - top)[:, None]
