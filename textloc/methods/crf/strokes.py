"""Stroke candidates: the regions that pass the unary thresholds, and their classifier features."""

from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.methods.crf.hog import PYRAMID_STEP
from textloc.methods.crf.region_features import ZONES, RegionFeatures, measure_regions
from textloc.methods.crf.region_merging import SegmentationLayers, merge_regions
from textloc.methods.crf.regions import MAP_STEP, TEXT_HEIGHT, TextMaps
from textloc.methods.crf.segmentation import segment_image, sharpen_edges

MIN_HEIGHT = 6  # pixels
MIN_AREA = 10
MIN_FILL = 0.1  # fraction of the bounding box
MAX_ASPECT = 8  # touching letters form one stroke
MIN_ASPECT = 1 / 25
# A region that has this fraction of the area of its successor in the next layer is a duplicate.
DUPLICATE_AREA_RATIO = 0.85
MAX_CANDIDATES = 20_000
LEVEL_OFFSETS = (-4, -2, 0, 1, 2, 4, 6)  # offsets from the stroke's level at which confidence is a feature
ZONE_FEATURES = ZONES * (ZONES + 3)
CONTRAST_FLOOR = 4.0  # grey levels


class Strokes(NamedTuple):
    """Parallel arrays, in pixels of the image that was segmented. Strokes of different layers may overlap."""

    box: Array  # (n, 4) float32
    foreground: Array  # (n, 3) float32, mean color
    background: Array  # (n, 3) float32, mean color of the surrounding ring
    thickness: Array  # (n,) float32, the mean stroke width
    sides: Array  # (n, 2, ZONES) float32: x of the left and right boundary in each band of rows
    features: Array  # (n, features) float32

    @property
    def word_level_features(self) -> Array:
        """The features that can be averaged over a word: all except the zone features."""
        return self.features[:, :-ZONE_FEATURES]

    def select_rows(self, rows: Array) -> "Strokes":
        return Strokes(*(column[rows] for column in self))

    @property
    def height(self) -> Array:
        return self.box[:, 3] - self.box[:, 1]

    @property
    def width(self) -> Array:
        return self.box[:, 2] - self.box[:, 0]

    @property
    def center(self) -> Array:
        return (self.box[:, :2] + self.box[:, 2:]) / 2

    @property
    def contrast(self) -> Array:
        return np.linalg.norm(self.foreground - self.background, axis=1) + CONTRAST_FLOOR


def segment_layers(pixels: Pixels, maps: TextMaps) -> SegmentationLayers:
    """Sharpen and segment an RGB image, then merge its regions at each tolerance."""
    sharp = sharpen_edges(pixels)
    return merge_regions(sharp, *segment_image(sharp, maps.scale))


def find_strokes(pixels: Pixels, maps: TextMaps, layers: SegmentationLayers) -> Strokes:
    """Select the stroke candidates among the regions of `layers` and compute their features."""
    layer, region, stability = _select_candidates(layers)
    box = layers.box[layer, region].astype(np.float32)
    area = layers.area[layer, region]
    statistics = measure_regions(pixels, layers, layer, region)
    foreground, background = (
        sums[:, 1:4] / np.maximum(sums[:, :1], 1) for sums in (statistics.foreground, statistics.ring)
    )
    thickness = np.maximum(statistics.ridge[:, 1], 1) / np.maximum(statistics.ridge[:, 0], 1)
    touches_border = (box[:, :2] == 0) | (box[:, 2:] == pixels.shape[1::-1])
    features = [
        *_compute_shape_features(box, area, statistics),
        *_compute_stroke_features(statistics, thickness),
        *_compute_color_features(statistics, foreground, background, area),
        *_compute_confidence_features(box, maps),
        stability,
        touches_border,
        *_compute_zone_features(statistics),
    ]
    thickness = thickness * (box[:, 3] - box[:, 1]) / statistics.size[:, 1]
    profiles = statistics.profiles * ((box[:, 2] - box[:, 0]) / statistics.size[:, 0])[:, None, None]
    sides = np.stack([box[:, 2:3] - profiles[:, 0], box[:, :1] + profiles[:, 1]], axis=1)
    columns = (box, foreground, background, thickness, sides, np.column_stack(features))
    return Strokes(*(column.astype(np.float32) for column in columns))


def _select_candidates(layers: SegmentationLayers) -> tuple[Array, Array, Array]:
    """Return the layer, label and cross-layer stability features of each region that passes the thresholds.

    A region that barely changes between layers is selected once, from the last layer that contains it.
    """
    layer, region = np.nonzero(layers.area >= MIN_AREA)
    box, area = layers.box[layer, region], layers.area[layer, region]
    width, height = (box[:, 2:] - box[:, :2]).T
    last_layer = len(layers.area) - 1
    next_layer = np.minimum(layer + 1, last_layer)
    successor = layers.owner[next_layer, region]
    area_ratio = area / layers.area[next_layer, successor]
    box_shift = np.abs(layers.box[next_layer, successor] - box).max(axis=1, initial=0)
    is_duplicate = (layer < last_layer) & (area_ratio > DUPLICATE_AREA_RATIO) & (box_shift <= 1 + height // 16)
    is_candidate = (height >= MIN_HEIGHT) & (area >= MIN_FILL * width * height) & ~is_duplicate
    is_candidate &= (width <= MAX_ASPECT * height) & (width >= MIN_ASPECT * height)
    indices = np.flatnonzero(is_candidate)
    indices = np.sort(indices[np.argsort(-area[indices], kind="stable")[:MAX_CANDIDATES]])
    layer, region, area = layer[indices], region[indices], area[indices]
    # A merged region keeps the label of its larger component, so the same label indexes it in earlier layers.
    previous_area = layers.area[np.maximum(layer - 1, 0), region]
    return (
        layer,
        region,
        np.column_stack([layer, area_ratio[indices], previous_area / area, layers.area[0, region] / area]),
    )


def _compute_shape_features(box: Array, area: Array, statistics: RegionFeatures) -> list[Array]:
    width, height = (box[:, 2:] - box[:, :2]).T
    columns, rows = statistics.size.T
    bit_quads = statistics.bit_quads
    convex, concave = bit_quads[:, [1, 2, 4, 8]].sum(axis=1), bit_quads[:, [7, 11, 13, 14]].sum(axis=1)
    horizontal, vertical = bit_quads[:, 3] + bit_quads[:, 12], bit_quads[:, 5] + bit_quads[:, 10]
    diagonal_45, diagonal_135 = bit_quads[:, [2, 4, 11, 13]].sum(axis=1), bit_quads[:, [1, 8, 7, 14]].sum(axis=1)
    crossed = bit_quads[:, 6] + bit_quads[:, 9]
    perimeter = horizontal + vertical + (diagonal_45 + diagonal_135 + 2 * crossed) / np.sqrt(2) + 1
    euler = (convex - concave - 2 * crossed) / 4
    return [
        np.log(height),
        np.log(width / height),
        area / (width * height),
        np.log(perimeter**2 / (statistics.foreground[:, 0] + 1)),
        perimeter / (columns + rows),
        np.clip(euler, -4, 3),
        np.column_stack([horizontal, vertical, diagonal_45, diagonal_135, crossed]) / perimeter[:, None],
    ]


def _compute_zone_features(statistics: RegionFeatures) -> list[Array]:
    columns, rows = statistics.size.T[:, :, None]
    return [
        statistics.zones.reshape(-1, ZONES**2) * ZONES**2 / (columns * rows),
        np.log1p(statistics.runs * ZONES / rows),
        statistics.profiles.reshape(-1, 2 * ZONES) / columns,
    ]


def _compute_stroke_features(statistics: RegionFeatures, thickness: Array) -> list[Array]:
    count, _, squares, max_width = statistics.ridge.T
    rows = statistics.size[:, 1]
    deviation = np.sqrt(np.maximum(squares / np.maximum(count, 1) - thickness**2, 0))
    return [
        np.log(thickness / rows),
        deviation / thickness,
        max_width / thickness,
        max_width / rows,
        np.log1p(count / rows),
    ]


def _compute_color_features(
    statistics: RegionFeatures, foreground: Array, background: Array, area: Array
) -> list[Array]:
    contrast = np.linalg.norm(foreground - background, axis=1) + CONTRAST_FLOOR
    deviations = [
        np.sqrt(np.maximum(sums[:, 4] / np.maximum(sums[:, 0], 1) - np.square(mean).sum(axis=1), 1))
        for sums, mean in ((statistics.foreground, foreground), (statistics.ring, background))
    ]
    ring_count = np.maximum(statistics.ring[:, 0], 1)
    return [
        np.log(contrast),
        np.abs((foreground - background).sum(axis=1)) / contrast,
        *(np.log(deviation / contrast) for deviation in deviations),
        statistics.ring_histogram / ring_count[:, None],
        statistics.ring_log_area / ring_count - np.log(area),
    ]


def _compute_confidence_features(box: Array, maps: TextMaps) -> list[Array]:
    height = box[:, 3] - box[:, 1]
    x, y = ((box[:, :2] + box[:, 2:]) / (2 * MAP_STEP)).astype(int).T
    stroke_level = np.round(np.log(height / TEXT_HEIGHT) / np.log(PYRAMID_STEP)).astype(int)
    levels = np.clip(stroke_level[:, None] + LEVEL_OFFSETS, 0, len(maps.by_level) - 1)
    return [
        np.sqrt(maps.by_level[levels, y[:, None], x[:, None]]),
        maps.confidence[y, x],
        np.log(height / (TEXT_HEIGHT * maps.scale[y, x])),
    ]
