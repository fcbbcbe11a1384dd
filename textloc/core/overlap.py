"""Overlap between words, which may be rotated and curved."""

import numpy as np

from textloc.core.array_types import Array
from textloc.core.geometry_kernels import measure_quad, measure_quads
from textloc.core.kernels import kernel
from textloc.core.spatial_index import GridIndex, RotatedBoxes, build_grid_index, compute_half_extent, query_grid_index

SAMPLE_COLUMNS, SAMPLE_ROWS = 16, 6  # the grid of points in a word at which overlap is tested


def find_overlapping_pairs(quads: Array, curve_offset: Array) -> tuple[Array, Array]:
    """Find the pairs of words whose bounding boxes, enlarged to contain their curves, intersect.

    Args:
        quads: Shape (n, 4, 2).
        curve_offset: Shape (n,), in word heights.

    Returns:
        The indices i and j of all pairs, with i < j, sorted by i and then j.
    """
    if len(quads) < 2:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    center, direction, length, height = measure_quads(quads)
    boxes = RotatedBoxes(center, direction, length, height * (1 + 2 * np.abs(curve_offset)) + 1)
    return np.divmod(np.sort(_find_intersections(boxes, build_grid_index(boxes))), len(quads))


@kernel
def compute_overlap_ratio(quad: Array, curve_offset: float, other_quad: Array, other_curve_offset: float) -> float:
    """Return the fraction of `quad` that lies inside `other_quad`, by sampling along their curved center lines."""
    center, direction, length, height = measure_quad(quad)
    other_center, other_direction, other_length, other_height = measure_quad(other_quad)
    origin, rotation = (center - other_center) / other_direction, direction / other_direction
    inside_count = 0
    for column in range(SAMPLE_COLUMNS):
        u = (column + 0.5) / SAMPLE_COLUMNS - 0.5
        for row in range(SAMPLE_ROWS):
            v = (row + 0.5) / SAMPLE_ROWS - 0.5 + curve_offset * (1 - 4 * u * u)
            point = origin + rotation * complex(u * length, v * height)
            other_u = point.real / other_length
            other_v = point.imag / other_height - other_curve_offset * (1 - 4 * other_u**2)
            inside_count += abs(other_u) <= 0.5 and abs(other_v) <= 0.5
    return inside_count / (SAMPLE_COLUMNS * SAMPLE_ROWS)


@kernel
def _find_intersections(boxes: RotatedBoxes, grid: GridIndex) -> Array:
    """Return each pair i < j of the n `boxes` whose bounding boxes intersect, as i * n + j."""
    center, direction, length, height = boxes
    pairs = []
    for i in range(len(center)):
        half_extent = compute_half_extent(direction[i], length[i], height[i])
        for j in query_grid_index(grid, center[i], direction[i], length[i], height[i]):
            offset, limit = center[j] - center[i], half_extent + compute_half_extent(direction[j], length[j], height[j])
            if i < j and abs(offset.real) < limit.real and abs(offset.imag) < limit.imag:
                pairs.append(i * len(center) + j)
    return np.array(pairs)
