"""MSER++ extraction: the regions of four channels in both polarities, in one table (section II-B)."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.methods.mser.boosted_trees import BoostedTrees
from textloc.methods.mser.component_tree import ComponentTree, build_tree
from textloc.methods.mser.shape_features import compute_incremental_features, compute_shape_features
from textloc.methods.mser.stability import find_stable_nodes
from textloc.picture import Picture

CHANNELS = ("gray", "red", "green", "blue")
# The working sizes, in pixels. Cameras and JPEG retain less detail in color than in luminance.
MAX_GRAY_PIXELS, MAX_COLOR_PIXELS = 960 * 720, 384 * 288
# The spacing of thresholds in gray levels, which is also the stability margin.
STEP = 5
# The blur, in pixels, that removes sensor noise, the cause of most runs and regions in a photograph.
BLUR_SIGMA = 0.55

# A character's minimum height in pixels, maximum aspect ratio, and minimum mean gradient across its boundary.
MIN_HEIGHT, MAX_ASPECT, MIN_STEEPNESS = 6, 7, 2
# A smaller region may still be a dot or an accent if it is compact and has a sharp boundary.
MIN_MARK_AREA, MIN_MARK_STEEPNESS, MIN_MARK_FILL = 3, 12, 0.66


class Regions(NamedTuple):
    """Parallel arrays with one row per region, in pixels of the full-size image.

    The descendants of region `n` are the rows from `n + 1` to `end[n]`, exclusive.
    """

    tree: Array  # twice the channel's index in CHANNELS, plus 1 for light regions
    end: Array
    box: Array  # (n, 4) float32, as are all later fields
    center: Array  # (n, 2): the centroid
    pixel: Array  # the size of a pixel of the region's channel
    intensity: Array  # the mean pixel value, inverted for light regions
    stroke: Array  # the mean width of its strokes
    shape: Array  # (n, features); see `shape_features`. All 0 for a region that can only be a diacritic.

    @property
    def height(self) -> Array:
        return self.box[:, 3] - self.box[:, 1]

    @property
    def width(self) -> Array:
        return self.box[:, 2] - self.box[:, 0]

    def are_nested(self, first_rows: Array, second_rows: Array) -> Array:
        """Return whether one region of each pair is an ancestor of the other."""
        return np.maximum(first_rows, second_rows) < self.end[np.minimum(first_rows, second_rows)]


def find_regions(image: Picture, prefilter: BoostedTrees | None) -> Regions:
    """Return the stable regions that can be characters or diacritics.

    Args:
        image: The input image.
        prefilter: The first stage of v1, which accepts a raw score above 0; None accepts every region.
    """
    tables, count = [], 0
    for tree_index, channel in enumerate(extract_channels(image)):
        scale = np.array([image.width, image.height], np.float32) / np.array(channel.shape[::-1], np.float32)
        tables.append(_extract_regions(build_tree(channel, STEP), channel, tree_index, count, scale, prefilter))
        count += len(tables[-1].tree)
    return Regions(*map(np.concatenate, zip(*tables, strict=True)))


def extract_channels(image: Picture) -> Iterator[Pixels]:
    """Yield each of `CHANNELS` at its working size, followed by its negative."""
    pixels = image.get_pixels(min(math.sqrt(MAX_GRAY_PIXELS / (image.width * image.height)), 1))
    gray = cv2.GaussianBlur(
        _downscale_image(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), MAX_GRAY_PIXELS), (3, 3), BLUR_SIGMA
    )
    for channel in (gray, *cv2.split(_downscale_image(pixels, MAX_COLOR_PIXELS))):
        yield channel
        yield ~channel


def _downscale_image(pixels: Array, max_pixels: int) -> Array:
    rows, columns = pixels.shape[:2]
    scale = math.sqrt(max_pixels / (rows * columns))
    if scale >= 1:
        return pixels
    size = (max(round(columns * scale), 1), max(round(rows * scale), 1))
    # Area averaging is fast only for integer factors. Below a factor of 2, linear interpolation skips no pixel.
    while pixels.shape[1] >= 2 * size[0] and pixels.shape[0] >= 2 * size[1]:
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)


def _extract_regions(
    tree: ComponentTree, channel: Pixels, tree_index: int, first_row: int, scale: Array, prefilter: BoostedTrees | None
) -> Regions:
    nodes = find_stable_nodes(tree)
    width, height = (tree.box[nodes, 2:] - tree.box[nodes, :2]).T
    area, perimeter = tree.area[nodes], tree.vertical_edges[nodes] + tree.horizontal_edges[nodes]
    steepness = tree.edge_sum[nodes] / perimeter
    is_letter = (height >= MIN_HEIGHT) & (width <= MAX_ASPECT * height) & (steepness >= MIN_STEEPNESS)
    incremental = compute_incremental_features(tree, STEP, nodes[is_letter])
    if prefilter is not None:
        is_accepted = prefilter.predict_raw(incremental) > 0
        is_letter[is_letter], incremental = is_accepted, incremental[is_accepted]
    is_mark = (area >= MIN_MARK_AREA) & (steepness >= MIN_MARK_STEEPNESS) & (area >= MIN_MARK_FILL * width * height)
    keep_mask = is_letter | is_mark
    nodes, area, is_letter = nodes[keep_mask], area[keep_mask], is_letter[keep_mask]

    features = compute_shape_features(tree, channel, STEP, nodes[is_letter], incremental)
    shape = np.zeros((len(nodes), features.shape[1]), np.float32)
    shape[is_letter] = features
    center = np.stack([tree.x_sum[nodes], tree.y_sum[nodes]], axis=1) / area[:, None] + 0.5
    float_columns = (
        tree.box[nodes] * np.tile(scale, 2),
        center * scale,
        np.full(len(nodes), scale[1]),
        tree.gray_sum[nodes] / area,
        2 * area / perimeter[keep_mask] * scale[1],
    )
    end = first_row + np.searchsorted(nodes, tree.end[nodes])
    return Regions._make(
        [np.full(len(nodes), tree_index), end, *(column.astype(np.float32) for column in float_columns), shape]
    )
