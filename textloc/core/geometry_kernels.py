"""Compiled quad geometry. For the few words of one image, NumPy's call overhead would dominate the cost."""

import numpy as np

from textloc.core import geometry
from textloc.core.array_types import Array
from textloc.core.kernels import kernel

_measure_corners = kernel(geometry.measure_corners)


@kernel
def measure_quad(quad: Array) -> tuple[complex, complex, float, float]:
    """Return the center, unit direction (both complex), length and height of one quad (4, 2)."""
    return _measure_corners(
        complex(quad[0, 0], quad[0, 1]),
        complex(quad[1, 0], quad[1, 1]),
        complex(quad[2, 0], quad[2, 1]),
        complex(quad[3, 0], quad[3, 1]),
    )


@kernel
def measure_quads(quads: Array) -> tuple[Array, Array, Array, Array]:
    """Apply `measure_quad` to quads (n, 4, 2), and return four arrays of shape (n,)."""
    count = len(quads)
    center, direction = np.empty(count, np.complex128), np.empty(count, np.complex128)
    length, height = np.empty(count), np.empty(count)
    for index in range(count):
        center[index], direction[index], length[index], height[index] = measure_quad(quads[index])
    return center, direction, length, height


@kernel
def expand_curved_quads(quads: Array, curve_offset: Array) -> Array:
    """Move the top or bottom edge of each quad (n, 4, 2) outwards by its `curve_offset` (n,), in pixels."""
    expanded = quads.copy()
    for index in range(len(quads)):
        step = 1j * measure_quad(quads[index])[1] * curve_offset[index]
        for corner in (2, 3) if curve_offset[index] > 0 else (0, 1):
            expanded[index, corner, 0] += step.real
            expanded[index, corner, 1] += step.imag
    return expanded


@kernel
def clip_quads(quads: Array, width: int, height: int) -> tuple[Array, Array]:
    """Round quads (n, 4, 2) to pixels and clip them to the image. Also return the mask of those with an area."""
    clipped, has_area = np.empty(quads.shape, np.float32), np.empty(len(quads), np.bool_)
    for index in range(len(quads)):
        for corner in range(4):
            clipped[index, corner, 0] = min(max(np.rint(quads[index, corner, 0]), 0), width)
            clipped[index, corner, 1] = min(max(np.rint(quads[index, corner, 1]), 0), height)
        has_area[index] = measure_quad(clipped[index])[3] >= 1
    return clipped, has_area
