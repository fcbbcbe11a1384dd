"""Uniform grids for range queries: on rotated boxes from inside a kernel, and on points in one batch.

Points and directions of rotated boxes are complex numbers, x + iy.
"""

import math
from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel


class RotatedBoxes(NamedTuple):
    """Parallel arrays of shape (n,), in pixels."""

    center: Array
    direction: Array  # unit vectors
    length: Array
    height: Array


class GridIndex(NamedTuple):
    """Cell i, in row-major order, intersects the boxes `members[starts[i] : starts[i + 1]]`."""

    origin: complex
    cell_size: float
    column_count: int
    row_count: int
    members: Array
    starts: Array
    first_cell: Array  # (n, 2): the column and row of each box's top left cell
    result_buffer: Array  # (n,), overwritten by each query


@kernel
def compute_half_extent(direction: complex, length: float, height: float) -> complex:
    """Return the vector from the center of a rotated box to the bottom right corner of its bounding box."""
    cos, sin = abs(direction.real), abs(direction.imag)
    return complex((length * cos + height * sin) / 2, (length * sin + height * cos) / 2)


@kernel
def _get_cell_range(
    center: complex, half_extent: complex, cell_size: float, column_count: int, row_count: int
) -> tuple[int, int, int, int]:
    """Return the cells (x0, y0, x1, y1) that a bounding box intersects, with x1 and y1 exclusive."""
    low, high = center - half_extent, center + half_extent
    x0, y0 = max(int(low.real / cell_size), 0), max(int(low.imag / cell_size), 0)
    return x0, y0, min(int(high.real / cell_size) + 1, column_count), min(int(high.imag / cell_size) + 1, row_count)


@kernel
def build_grid_index(boxes: RotatedBoxes) -> GridIndex:
    """Index one or more boxes of positive height, with a counting sort by cell."""
    count = len(boxes.center)
    half_extent, first_cell = np.empty(count, np.complex128), np.empty((count, 2), np.int64)
    left, top, right, bottom, height_sum = np.inf, np.inf, -np.inf, -np.inf, 0.0
    for box in range(count):
        half_extent[box] = compute_half_extent(boxes.direction[box], boxes.length[box], boxes.height[box])
        low, high = boxes.center[box] - half_extent[box], boxes.center[box] + half_extent[box]
        left, top = min(left, low.real), min(top, low.imag)
        right, bottom = max(right, high.real), max(bottom, high.imag)
        height_sum += boxes.height[box]
    # A cell holds a few boxes, and there are at most 16 cells per box.
    cell_size = max(4 * height_sum / count, math.sqrt((right - left) * (bottom - top) / (16 * count)))
    origin, columns, rows = complex(left, top), int((right - left) / cell_size) + 1, int((bottom - top) / cell_size) + 1
    starts, members = np.zeros(columns * rows + 1, np.int64), np.empty(0, np.int64)
    for is_counted in range(2):
        for box in range(count):
            x0, y0, x1, y1 = _get_cell_range(boxes.center[box] - origin, half_extent[box], cell_size, columns, rows)
            first_cell[box, 0], first_cell[box, 1] = x0, y0
            for y in range(y0, y1):
                for cell in range(y * columns + x0, y * columns + x1):
                    starts[cell] += -1 if is_counted else 1
                    if is_counted:
                        members[starts[cell]] = box
        if not is_counted:
            for cell in range(columns * rows):
                starts[cell + 1] += starts[cell]
            members = np.empty(starts[-1], np.int64)
    return GridIndex(origin, cell_size, columns, rows, members, starts, first_cell, np.empty(count, np.int64))


@kernel
def query_grid_index(grid: GridIndex, center: complex, direction: complex, length: float, height: float) -> Array:
    """Return the indices of all boxes that intersect a rotated box, and of some near it, each once.

    The result is a view of `grid.result_buffer`: the next query overwrites it.
    """
    half_extent = compute_half_extent(direction, length, height)
    columns = grid.column_count
    x0, y0, x1, y1 = _get_cell_range(center - grid.origin, half_extent, grid.cell_size, columns, grid.row_count)
    count = 0
    for y in range(y0, y1):
        for x in range(x0, x1):
            for position in range(grid.starts[y * columns + x], grid.starts[y * columns + x + 1]):
                box = grid.members[position]
                if max(grid.first_cell[box, 0], x0) == x and max(grid.first_cell[box, 1], y0) == y:
                    grid.result_buffer[count] = box
                    count += 1
    return grid.result_buffer[:count]


def find_points_in_windows(
    points: Array, group: Array, low: Array, high: Array, window_group: Array
) -> tuple[Array, Array]:
    """Find the points that lie in each window and belong to its group, in time proportional to the output.

    Args:
        points: Shape (n, 3): x, y, and a size, which is tested but not indexed.
        group: The group of each point, shape (n,): small non-negative integers.
        low: The inclusive lower corner of each window, shape (m, 3).
        high: The inclusive upper corner of each window, shape (m, 3).
        window_group: The group of each window, shape (m,).

    Returns:
        The window indices, in ascending order, and the point indices of all matches.
    """
    if len(points) == 0 or len(low) == 0:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    origin = points[:, :2].min(axis=0)
    extent = points[:, :2].max(axis=0) - origin + 1
    # Each group has about as many cells as there are points in total.
    cell_size = max(np.sqrt(extent[0] * extent[1] / len(points)), extent.max() / len(points))
    columns, rows = (extent / cell_size).astype(int) + 1

    def locate_cells(corners: Array, groups: Array) -> tuple[Array, Array]:
        x, y = np.clip((corners[:, :2] - origin) / cell_size, 0, (columns - 1, rows - 1)).astype(np.int64).T
        return x, (groups * rows + y) * columns

    cell = np.add(*locate_cells(points, group))
    order = np.argsort(cell, kind="stable")
    cell_count = (max(group.max(), window_group.max()) + 1) * rows * columns
    starts = np.append(0, np.bincount(cell, minlength=cell_count).cumsum())
    spans = np.stack([*locate_cells(low, window_group), *locate_cells(high, window_group)], axis=1)
    sorted_points, windows = (np.ascontiguousarray(a, np.float32) for a in (points[order], np.hstack([low, high])))
    inputs = (sorted_points, starts, windows, spans, columns)
    matches = np.empty((16 * len(low), 2), np.int64)
    if (count := _scan_windows(*inputs, matches)) > len(matches):
        _scan_windows(*inputs, matches := np.empty((count, 2), np.int64))
    return matches[:count, 0], order[matches[:count, 1]]


@kernel
def _scan_windows(points: Array, starts: Array, windows: Array, spans: Array, column_count: int, matches: Array) -> int:
    """Count the matches, and write as many as fit. The cells of one row of the grid are one range of `points`."""
    count = 0
    for window in range(len(windows)):
        for row in range(spans[window, 1], spans[window, 3] + 1, column_count):
            for point in range(starts[row + spans[window, 0]], starts[row + spans[window, 2] + 1]):
                is_inside = True
                for axis in range(3):
                    value = points[point, axis]
                    is_inside &= (windows[window, axis] <= value) & (value <= windows[window, axis + 3])
                if is_inside and count < len(matches):
                    matches[count, 0], matches[count, 1] = window, point
                count += is_inside
    return count
