"""The intersection areas of labels and detections, stored only for the pairs that overlap."""

from typing import NamedTuple

import numpy as np
import shapely

from textloc.core.array_types import Array
from textloc.core.geometry import compute_bounding_boxes

# The number of labels that are compared with all detections at once, which bounds memory on a dense page.
_BLOCK_SIZE = 256


class Overlaps(NamedTuple):
    """The overlapping pairs, sorted by label and then by detection. Each array has shape (pairs,); areas are in px²."""

    label_index: Array
    detection_index: Array
    intersection_area: Array
    label_area: Array
    detection_area: Array
    hull_area: Array  # of the smallest axis-aligned box that contains both

    @property
    def iou(self) -> Array:
        return self.intersection_area / (self.label_area + self.detection_area - self.intersection_area)

    @property
    def area_recall(self) -> Array:
        return self.intersection_area / self.label_area

    @property
    def area_precision(self) -> Array:
        return self.intersection_area / self.detection_area

    def select_pairs(self, mask: Array) -> "Overlaps":
        return Overlaps(*(column[mask] for column in self))


def compute_box_overlaps(labels: Array, detections: Array) -> Overlaps:
    """Return the overlaps of the bounding boxes of two sets of polygons, each of shape (n, vertices, 2)."""
    first, second = (
        compute_bounding_boxes(labels).astype(np.float64),
        compute_bounding_boxes(detections).astype(np.float64),
    )
    blocks = [_find_intersections(first, second, start) for start in range(0, len(first) or 1, _BLOCK_SIZE)]
    rows, columns = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)
    first, second = first[rows], second[columns]
    low, high = np.minimum(first, second), np.maximum(first, second)
    intersection_area, hull_area = _compute_area(high, low), _compute_area(low, high)
    areas = _compute_area(first, first), _compute_area(second, second)
    overlaps = Overlaps(rows, columns, intersection_area, *areas, hull_area)
    return overlaps if intersection_area.all() else overlaps.select_pairs(intersection_area > 0)


def compute_quad_overlaps(labels: Array, detections: Array) -> Overlaps:
    """Return the overlaps of two sets of quads or other polygons (n, vertices, 2), convex or not, in any winding."""
    pairs = compute_box_overlaps(labels, detections)
    first, second = labels[pairs.label_index].astype(np.float64), detections[pairs.detection_index].astype(np.float64)
    areas = _compute_polygon_area(first), _compute_polygon_area(second)
    # A polygon that fills its bounding box equals that box, so the box overlaps hold for it.
    is_rotated = (areas[0] != pairs.label_area) | (areas[1] != pairs.detection_area)
    if not is_rotated.any():
        return pairs
    polygons = shapely.polygons(first[is_rotated]), shapely.polygons(second[is_rotated])
    try:
        intersections = shapely.intersection(*polygons)
    except shapely.errors.GEOSException:  # a self-intersecting outline, which is too rare to check for first
        polygons = shapely.make_valid(polygons)
        areas[0][is_rotated], areas[1][is_rotated] = shapely.area(polygons)
        intersections = shapely.intersection(*polygons)
    pairs.intersection_area[is_rotated] = shapely.area(intersections)
    pairs = pairs._replace(label_area=areas[0], detection_area=areas[1])
    return pairs.select_pairs((pairs.intersection_area > 0) & (areas[0] > 0) & (areas[1] > 0))


def _find_intersections(first: Array, second: Array, start: int) -> tuple[Array, Array]:
    """Return the indices of the intersecting boxes, for the block of `first` that begins at row `start`."""
    block = first[start : start + _BLOCK_SIZE, None]
    is_disjoint = (block[..., :2] >= second[:, 2:]) | (block[..., 2:] <= second[:, :2])
    rows, columns = np.nonzero(~(is_disjoint[..., 0] | is_disjoint[..., 1]))
    return rows + start, columns


def _compute_area(start_boxes: Array, end_boxes: Array) -> Array:
    """Return the area from the top left of each of `start_boxes` (n, 4) to the bottom right of `end_boxes` (n, 4)."""
    size = end_boxes[:, 2:] - start_boxes[:, :2]
    return size[:, 0] * size[:, 1]


def _compute_polygon_area(polygons: Array) -> Array:
    """Return the areas (n,) of simple polygons (n, vertices, 2), by the shoelace formula."""
    offsets = polygons[:, 1:] - polygons[:, :1]
    x, y = offsets[..., 0], offsets[..., 1]
    return np.abs((x[:, :-1] * y[:, 1:] - x[:, 1:] * y[:, :-1]).sum(axis=1)) / 2
