"""Four-orientation color HOG (equation 1) on the levels of an image pyramid."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.kernels import kernel

PYRAMID_STEP = 1.2
WINDOW = 16
CELL = 2  # side length in pixels of the cells that the integral image sums
BORDER = 4  # pixels of replicated padding, so that a window can be centered on text at the image edge
ORIENTATIONS = 4
CHANNELS = ORIENTATIONS + 1  # the last channel is the sum of the orientations


class PyramidLevel(NamedTuple):
    scale: float  # image pixels per pixel of this level
    integral: Array  # from `compute_hog_integral`; includes the border


def build_hog_pyramid(pixels: Pixels) -> Iterator[PyramidLevel]:
    """Yield the pyramid levels of an RGB or grayscale uint8 image, from full size down to the size of one window."""
    height, width = pixels.shape[:2]
    planes, scale = cv2.split(pixels), 1.0
    while min(planes[0].shape) + 2 * BORDER >= WINDOW:
        pad = BORDER + 1  # one extra pixel for the gradient
        padded = [cv2.copyMakeBorder(plane, pad, pad, pad, pad, cv2.BORDER_REPLICATE) for plane in planes]
        yield PyramidLevel(scale, compute_hog_integral(np.stack(padded)))
        scale *= PYRAMID_STEP
        planes = [cv2.resize(plane, (round(width / scale), round(height / scale))) for plane in planes]


@kernel
def compute_hog_integral(planes: Pixels) -> Array:
    """Compute the integral image of the HOG cells.

    Each channel's gradient is split between the two nearest of 0, 45, 90 and 135 degrees by the parallelogram rule.
    An orientation's value is the root mean square over the channels. The outermost pixels belong to no cell.

    Args:
        planes: (color channels, height, width) uint8.

    Returns:
        (cell rows + 1, cell columns + 1, CHANNELS) int32.
    """
    plane_count, height, width = planes.shape
    rows, columns = (height - 2) // CELL, (width - 2) // CELL
    integral = np.zeros((rows + 1, columns + 1, CHANNELS), np.int32)
    squares = np.zeros((ORIENTATIONS, columns * CELL), np.float32)
    pooled = np.zeros((ORIENTATIONS, columns * CELL), np.float32)
    plane_weight = np.float32(1 / plane_count)
    for row in range(rows):
        for y in range(row * CELL, (row + 1) * CELL):
            for plane_index in range(plane_count):
                _add_squares(planes[plane_index], y + 1, squares)
            for orientation in range(ORIENTATIONS):
                square, pool = squares[orientation], pooled[orientation]
                for x in range(len(pool)):
                    pool[x] += np.sqrt(square[x] * plane_weight)
                    square[x] = 0
        for orientation in range(ORIENTATIONS):
            row_sum = 0
            for column in range(columns):
                cell = np.float32(0.5)
                for x in range(column * CELL, (column + 1) * CELL):
                    cell += pooled[orientation, x]
                    pooled[orientation, x] = 0
                row_sum += int(cell)
                total = integral[row, column + 1, orientation] + row_sum
                integral[row + 1, column + 1, orientation] = total
                integral[row + 1, column + 1, ORIENTATIONS] += total
    return integral


@kernel
def _add_squares(plane: Pixels, y: int, squares: Array) -> None:
    """Add the squared orientation components of row `y` to `squares`. The loop is branch-free so that it vectorizes."""
    above, left, right, below = plane[y - 1, 1:], plane[y], plane[y, 2:], plane[y + 1, 1:]
    horizontal, diagonal_45, vertical, diagonal_135 = squares[0], squares[1], squares[2], squares[3]
    zero = np.float32(0)
    for x in range(len(horizontal)):
        dx = np.float32(right[x]) - np.float32(left[x])
        dy = np.float32(below[x]) - np.float32(above[x])
        excess, common = abs(dx) - abs(dy), min(abs(dx), abs(dy))
        axial, diagonal = excess * excess, np.float32(2) * common * common
        horizontal[x] += axial if excess > 0 else zero
        vertical[x] += zero if excess > 0 else axial
        diagonal_45[x] += diagonal if dx * dy > 0 else zero
        diagonal_135[x] += zero if dx * dy > 0 else diagonal
