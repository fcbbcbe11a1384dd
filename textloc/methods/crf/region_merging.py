"""Merge adjacent regions of similar color at several tolerances.

Graph segmentation never merges two large regions, so it splits shaded letters and backgrounds into several segments.
"""

from typing import NamedTuple

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.kernels import kernel
from textloc.core.union_find import find_root

# Two regions merge if their mean colors differ by less than this fraction of the smaller one's local contrast.
TOLERANCES = (0.12, 0.24, 0.36, 0.5)
CONTRAST_WINDOW = 15  # pixels


class SegmentationLayers(NamedTuple):
    """One segmentation for each tolerance. A merged region takes the label of one of its segments."""

    labels: Array  # (rows, columns) int32: the graph segment of each pixel
    owner: Array  # (layers, segments) int32: the region that contains each segment
    box: Array  # (layers, segments, 4) int32, indexed by region
    area: Array  # (layers, segments) int32, indexed by region; 0 for an unused label


def merge_regions(pixels: Pixels, labels: Array, segment_count: int) -> SegmentationLayers:
    """Merge the graph segments at each of TOLERANCES.

    Args:
        pixels: (rows, columns, 3) uint8.
        labels: (rows, columns) int32, the segment of each pixel.
        segment_count: Number of distinct labels.
    """
    local_range = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((CONTRAST_WINDOW, CONTRAST_WINDOW), np.uint8))
    box, area, color_sum, contrast_sum, adjacent_pairs = _compute_segment_statistics(
        pixels, local_range, labels, segment_count
    )
    adjacent_pairs = np.sort(adjacent_pairs)
    first, second = np.divmod(adjacent_pairs[np.diff(adjacent_pairs, prepend=-1) > 0], segment_count)
    mean_color = color_sum / area[:, None]
    order = np.argsort(np.square(mean_color[first] - mean_color[second]).sum(axis=1), kind="stable")

    parent = np.arange(segment_count, dtype=np.uint32)
    layers = []
    for tolerance in TOLERANCES:
        _merge_adjacent_regions(parent, box, area, color_sum, contrast_sum, first[order], second[order], tolerance)
        layers.append((parent.astype(np.int32), box.copy(), area.copy()))
    return SegmentationLayers(labels, *map(np.stack, zip(*layers, strict=True)))


@kernel
def _compute_segment_statistics(
    pixels: Pixels, local_range: Array, labels: Array, segment_count: int
) -> tuple[Array, Array, Array, Array, Array]:
    """Compute each segment's box, area, color sum and contrast sum, and the adjacent pairs (with duplicates)."""
    rows, columns = labels.shape
    box, area = np.zeros((segment_count, 4), np.int32), np.zeros(segment_count, np.int32)
    color_sum, contrast_sum = np.zeros((segment_count, 3), np.int64), np.zeros(segment_count, np.int64)
    adjacent_pairs, pair_count = np.empty(2 * rows * columns, np.int64), 0
    for y in range(rows):
        x = 0
        while x < columns:
            start, segment, below = x, labels[y, x], labels[y, x]
            red = green = blue = range_sum = 0
            while x < columns and labels[y, x] == segment:
                red, green, blue = red + pixels[y, x, 0], green + pixels[y, x, 1], blue + pixels[y, x, 2]
                range_sum += local_range[y, x, 0] + local_range[y, x, 1] + local_range[y, x, 2]
                if y + 1 < rows and labels[y + 1, x] != below:
                    below = labels[y + 1, x]
                    adjacent_pairs[pair_count] = min(segment, below) * segment_count + max(segment, below)
                    pair_count += below != segment
                x += 1
            if x < columns:
                adjacent_pairs[pair_count] = min(segment, labels[y, x]) * segment_count + max(segment, labels[y, x])
                pair_count += 1
            if area[segment] == 0:
                box[segment, 0], box[segment, 1] = start, y
            box[segment, 0], box[segment, 2], box[segment, 3] = (
                min(box[segment, 0], start),
                max(box[segment, 2], x),
                y + 1,
            )
            area[segment] += x - start
            color_sum[segment, 0] += red
            color_sum[segment, 1] += green
            color_sum[segment, 2] += blue
            contrast_sum[segment] += range_sum
    return box, area, color_sum, contrast_sum, adjacent_pairs[:pair_count]


@kernel
def _merge_adjacent_regions(
    parent: Array,
    box: Array,
    area: Array,
    color_sum: Array,
    contrast_sum: Array,
    first: Array,
    second: Array,
    tolerance: float,
) -> None:
    """Sweep once over the adjacent pairs and merge in place, always the smaller region into the larger."""
    for pair in range(len(first)):
        large, small = find_root(parent, np.uint32(first[pair])), find_root(parent, np.uint32(second[pair]))
        if large == small:
            continue
        if area[large] < area[small]:
            large, small = small, large
        squared_distance = 0.0
        for channel in range(3):
            difference = color_sum[large, channel] / area[large] - color_sum[small, channel] / area[small]
            squared_distance += difference * difference
        if np.sqrt(squared_distance / 3) <= tolerance * contrast_sum[small] / (3 * area[small]):
            parent[small] = large
            area[large], area[small] = area[large] + area[small], 0
            contrast_sum[large] += contrast_sum[small]
            for channel in range(3):
                color_sum[large, channel] += color_sum[small, channel]
            for axis in range(2):
                box[large, axis] = min(box[large, axis], box[small, axis])
                box[large, axis + 2] = max(box[large, axis + 2], box[small, axis + 2])
    for segment in range(len(parent)):
        parent[segment] = find_root(parent, np.uint32(segment))
