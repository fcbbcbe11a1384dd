"""Realignment of letters at the end of a vertical word that were detected as separate horizontal words."""

import numpy as np

from textloc.core.array_types import Array
from textloc.core.geometry_kernels import measure_quads
from textloc.core.kernels import kernel

MIN_SINE = 0.8  # of a column's direction
MAX_LETTER_ASPECT_RATIO = 1.5
# From a column's end to the letter's center, tangent and normal, in column widths; and the ratio of their sizes.
MAX_STEP, MAX_OFFSET, MAX_SIZE_RATIO = 1.6, 0.35, 1.6


@kernel
def align_vertical_letters(quads: Array) -> Array:
    """Return `quads` (n, 4, 2) with each single letter that continues a column replaced by a square aligned with it."""
    center, direction, length, height = measure_quads(quads)
    aligned, is_letter = quads.copy(), np.empty(len(quads), np.bool_)
    pending, count = np.empty(len(quads), np.int64), 0
    for index in range(len(quads)):
        is_letter[index] = length[index] < MAX_LETTER_ASPECT_RATIO * height[index]
        if not is_letter[index] and abs(direction[index].imag) > MIN_SINE:
            pending[count], count = index, count + 1
    while count:
        count -= 1
        column = pending[count]
        width, axis = height[column], direction[column]
        for letter in range(len(quads)):
            if not (is_letter[letter] and width / MAX_SIZE_RATIO < height[letter] < width * MAX_SIZE_RATIO):
                continue
            step = (center[letter] - center[column]) / axis
            if abs(step.real) - length[column] / 2 < MAX_STEP * width and abs(step.imag) < MAX_OFFSET * width:
                center[letter], direction[letter] = center[column] + step.real * axis, axis
                length[letter], height[letter], is_letter[letter] = width, width, False
                pending[count], count = letter, count + 1
                for corner, offset in enumerate((-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j)):
                    point = center[letter] + offset * axis * width / 2
                    aligned[letter, corner, 0], aligned[letter, corner, 1] = point.real, point.imag
    return aligned
