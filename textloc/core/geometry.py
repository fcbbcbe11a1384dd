"""Boxes and quads.

A box is (x0, y0, x1, y1) with x1 and y1 exclusive: pixel (i, j) covers [j, j + 1) x [i, i + 1). A quad is four (x, y)
corners, clockwise on the screen from the word's top left. Functions accept any number of leading axes.
"""

from typing import Any

import numpy as np

from textloc.core.array_types import Array


def boxes_to_quads(boxes: Array) -> Array:
    """Convert axis-aligned boxes (..., 4) to float32 quads (..., 4, 2)."""
    boxes = np.asarray(boxes, np.float32)
    return boxes[..., [0, 1, 2, 1, 2, 3, 0, 3]].reshape(*boxes.shape[:-1], 4, 2)


def compute_bounding_boxes(quads: Array) -> Array:
    """Return the axis-aligned bounding boxes (..., 4) of quads (..., 4, 2)."""
    return np.concatenate([quads.min(axis=-2), quads.max(axis=-2)], axis=-1)


def compute_quad_axes(quads: Array) -> tuple[Array, Array]:
    """Return the mean vectors (..., 2) of quads (..., 4, 2) from the left edge to the right, and from top to bottom."""
    main_diagonal, anti_diagonal = (quads[..., 2, :] - quads[..., 0, :]) / 2, (quads[..., 1, :] - quads[..., 3, :]) / 2
    return main_diagonal + anti_diagonal, main_diagonal - anti_diagonal


def measure_corners(first: Any, second: Any, third: Any, fourth: Any) -> tuple[Any, Any, Any, Any]:
    """Measure quads from their corners. `geometry_kernels` also compiles this function.

    Args:
        first, second, third, fourth: The corners as complex numbers x + iy, or arrays of them.

    Returns:
        The center, the unit vector of the reading direction, the length along it and the height perpendicular to it.
    """
    length_vector, height_vector = (second + third - first - fourth) / 2, (third + fourth - first - second) / 2
    length = abs(length_vector)
    direction = length_vector / (length + (length == 0))
    return (
        (first + second + third + fourth) / 4,
        direction,
        length,
        abs((height_vector * direction.conjugate()).imag),
    )


def compute_quad_sizes(quads: Array) -> tuple[Array, Array]:
    """Return the length along the reading direction and the perpendicular height of quads (..., 4, 2), in pixels."""
    return measure_corners(*np.moveaxis(quads[..., 0] + 1j * quads[..., 1], -1, 0))[2:]


def compute_quad_angles(quads: Array) -> Array:
    """Return the reading direction of quads (..., 4, 2) in degrees, clockwise from -180 to 180: 90 reads downwards."""
    length_vector, _ = compute_quad_axes(quads)
    return np.degrees(np.arctan2(length_vector[..., 1], length_vector[..., 0]))


def compute_enclosing_quad(quads: Array) -> Array:
    """Return the rectangle (4, 2) that encloses the quads (n, 4, 2) of one line, aligned with their direction."""
    corners = [complex(x, y) for x, y in quads.reshape(-1, 2).tolist()]
    length_vector = (sum(corners[1::4]) + sum(corners[2::4]) - sum(corners[::4]) - sum(corners[3::4])) / 2
    # Ascenders and descenders shift a word's center, so the words' directions keep half of the weight.
    length_vector += (sum(corners[-4:]) - sum(corners[:4])) / 4
    direction = length_vector / abs(length_vector) if length_vector else 1
    aligned_corners = [corner / direction for corner in corners]
    xs, ys = [corner.real for corner in aligned_corners], [corner.imag for corner in aligned_corners]
    x0, y0, x1, y1 = min(xs), min(ys), max(xs), max(ys)
    rectangle = (complex(x, y) * direction for x, y in ((x0, y0), (x1, y0), (x1, y1), (x0, y1)))
    return np.array([(corner.real, corner.imag) for corner in rectangle], np.float32)
