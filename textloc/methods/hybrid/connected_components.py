"""Helpers shared by the kernels that decode the detection model's output."""

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel


@kernel
def find_components(values: Array, threshold: float) -> tuple[Array, Array]:
    """Find the 4-connected components above `threshold`: number i has flat indices `cells[ends[i] : ends[i + 1]]`."""
    rows, columns = values.shape
    is_unvisited, total = np.empty(rows * columns, np.bool_), 0
    for row in range(rows):
        for column in range(columns):
            is_unvisited[row * columns + column] = values[row, column] > threshold
            total += values[row, column] > threshold
    cells, ends = np.empty(total, np.int64), np.zeros(total + 1, np.int64)
    count = tail = start = 0
    while tail < total:
        while not is_unvisited[start]:
            start += 1
        cells[tail], is_unvisited[start] = start, False
        head, tail = tail, tail + 1
        while head < tail:
            row, column = divmod(cells[head], columns)
            head += 1
            for y, x in ((row - 1, column), (row, column - 1), (row, column + 1), (row + 1, column)):
                if 0 <= y < rows and 0 <= x < columns and is_unvisited[y * columns + x]:
                    cells[tail], is_unvisited[y * columns + x] = y * columns + x, False
                    tail += 1
        count += 1
        ends[count] = tail
    return cells, ends[: count + 1]


@kernel
def set_row(row: Array, values: tuple[float, ...]) -> None:
    """Assign `row[:] = values`. Numba would take over a second to compile the error message of that statement."""
    for index, value in enumerate(values):
        row[index] = value
