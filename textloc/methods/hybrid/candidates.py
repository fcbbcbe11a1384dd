"""Decoding of the detection model's output into word candidates."""

import math
from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.methods.hybrid.box_regression import CenterLine, regress_center_line
from textloc.methods.hybrid.connected_components import find_components, set_row
from textloc.methods.hybrid.output_channels import STRIDE, OutputChannel

# Limits for merging two fragments of a word, in word heights: tangent overlap, normal offset and height difference.
MIN_OVERLAP, MAX_OFFSET, MAX_HEIGHT_DIFFERENCE = 0.1, 0.3, 0.45


class WordCandidates(NamedTuple):
    quad: Array  # (n, 4, 2); the direction is within 90 degrees of rightwards, so a word may be upside down
    score: Array  # (n,): the mean probability of the text kernel's cells, weighted by its square
    height: Array  # (n,) in pixels of the pass that detected it
    aspect_ratio: Array  # (n,): the length, in heights
    curve_offset: Array  # (n,) in heights; see `Words.curve_offset`

    def select_rows(self, rows: Array) -> "WordCandidates":
        return WordCandidates(*(column[rows] for column in self))


@kernel
def _are_same_word(word: CenterLine, other_word: CenterLine) -> bool:
    """Test whether two fragments overlap, as the parts of a letter-spaced word do and adjacent words do not."""
    chord, other_chord = word.stop - word.start, other_word.stop - other_word.start
    offset = (other_word.start + other_word.stop - word.start - word.stop) / 2
    if abs(offset.real) > (chord.real + other_chord.real) / 2 + word.height + other_word.height:
        return False
    if abs(chord) < abs(other_chord):
        word, other_word, chord, other_chord = other_word, word, other_chord, chord
    offset, relative_direction = offset * abs(chord) / chord, other_chord / abs(other_chord) * abs(chord) / chord
    # A single letter may be perpendicular to the word, as in vertical text.
    length = abs(relative_direction.real) * abs(other_chord) + abs(relative_direction.imag) * other_word.height
    breadth = abs(relative_direction.imag) * abs(other_chord) + abs(relative_direction.real) * other_word.height
    return (
        (abs(chord) + length) / 2 - abs(offset.real) > MIN_OVERLAP * word.height
        and abs(offset.imag) < MAX_OFFSET * word.height
        and abs(breadth - word.height) < MAX_HEIGHT_DIFFERENCE * word.height
    )


@kernel
def _decode_kernels(maps: Array, transform: tuple[float, float, float, float], min_score: float) -> tuple[Array, Array]:
    """Return the quads (n, 4, 2) of the text kernels in `maps`, and the other fields of `WordCandidates` (n, 4)."""
    cells, ends = find_components(maps[:, :, OutputChannel.TEXT_KERNEL.value], math.log(min_score / (1 - min_score)))
    kernels = [cells[ends[index] : ends[index + 1]] for index in range(len(ends) - 1)]
    center_lines = [regress_center_line(maps, index) for index in kernels]
    quad, values, count = np.empty((len(kernels), 4, 2), np.float32), np.empty((len(kernels), 4)), 0
    for index in range(len(kernels)):
        start, stop, height, curve_offset, score = center_lines[index]
        # Kernels are sorted by their first row. A fragment's cells are merged into the later fragment.
        other_index, last_row = index + 1, (max(start.imag, stop.imag) + height) / STRIDE
        while other_index < len(kernels) and kernels[other_index][0] // maps.shape[1] <= last_row:
            if _are_same_word(center_lines[index], center_lines[other_index]):
                kernels[other_index] = np.concatenate((kernels[other_index], kernels[index]))
                center_lines[other_index] = regress_center_line(maps, kernels[other_index])
                break
            other_index += 1
        else:
            half_height = 0.5j * height * (stop - start) / abs(stop - start)
            for corner_index, corner in enumerate(
                (start - half_height, stop - half_height, stop + half_height, start + half_height)
            ):
                set_row(
                    quad[count, corner_index],
                    (transform[0] + corner.real * transform[2], transform[1] + corner.imag * transform[3]),
                )
            set_row(values[count], (score, height, abs(stop - start) / height, curve_offset))
            count += 1
    return quad[:count], values[:count]


def decode_words(maps: Array, transform: tuple[float, float, float, float], min_score: float) -> WordCandidates:
    """Return one candidate for each text kernel: a connected component of cells above `min_score`.

    Args:
        maps: The output of `DetectionModel`, shape (rows, columns, channels).
        transform: The offset (x, y) and scale (x, y) from the model's input to the image.
        min_score: The threshold on a cell's probability, between 0 and 1.
    """
    quad, values = _decode_kernels(maps, transform, min_score)
    return WordCandidates(quad, *values.T)
