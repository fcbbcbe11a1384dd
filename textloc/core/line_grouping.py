"""Chaining of boxes into sequences, and of word candidates into text lines before recognition."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.geometry_kernels import measure_quads
from textloc.core.kernels import kernel

# Two words are adjacent in a line within these limits. Lengths are in heights of the taller word.
MAX_GAP = 1.9
MAX_OFFSET = 0.33  # perpendicular to the line
MAX_HEIGHT_RATIO = 1.75
MIN_ALIGNMENT = math.cos(math.radians(20))


class BoxSequences(NamedTuple):
    """A partition of boxes into sequences. Sequence i is `members[starts[i] : starts[i + 1]]`."""

    members: Array
    starts: Array
    sequence_index: Array  # of each box


@kernel
def build_sequences(successor: Array) -> BoxSequences:
    """Follow the links `successor` (n,), where -1 ends a sequence. A cycle is cut at its lowest index."""
    count = len(successor)
    has_predecessor = np.zeros(count, np.bool_)
    for box in successor:
        if box >= 0:
            has_predecessor[box] = True
    members, starts, sequence_index = np.empty(count, np.int64), np.zeros(count + 1, np.int64), np.full(count, -1)
    member_count = sequence_count = 0
    for include_cycles in range(2):
        for box in range(count):
            if sequence_index[box] < 0 and (include_cycles or not has_predecessor[box]):
                while box >= 0 and sequence_index[box] < 0:
                    members[member_count], sequence_index[box] = box, sequence_count
                    member_count, box = member_count + 1, successor[box]
                sequence_count += 1
                starts[sequence_count] = member_count
    return BoxSequences(members, starts[: sequence_count + 1], sequence_index)


@kernel
def _find_successors(
    center: Array, direction: Array, length: Array, height: Array, max_length: float
) -> tuple[Array, Array]:
    """Return each word's nearest successor in its line (or -1), and the gap to it. The words are sorted by y."""
    successor, distance = np.full(len(center), -1), np.full(len(center), np.inf)
    for i in range(len(center)):
        max_height = MAX_HEIGHT_RATIO * height[i]
        slope = min(abs(direction[i].imag) + 0.35, 1.0)
        first, radius = i, ((length[i] + max_length) / 2 + MAX_GAP * max_height) * slope + max_height
        while first > 0 and (center[i] - center[first - 1]).imag <= radius:
            first -= 1
        for j in range(first, len(center)):
            if (center[j] - center[i]).imag > radius:
                break
            pair_height = max(height[i], height[j])
            alignment = (direction[i] * direction[j].conjugate()).real
            if j == i or pair_height > MAX_HEIGHT_RATIO * min(height[i], height[j]) or alignment < MIN_ALIGNMENT:
                continue
            axis = direction[i] * length[i] + direction[j] * length[j]
            step = (center[j] - center[i]) * axis.conjugate() / abs(axis)  # tangent and normal offset
            gap = step.real - (length[i] + length[j]) / 2
            if (
                step.real > 0
                and abs(step.imag) < MAX_OFFSET * pair_height
                and gap < min(MAX_GAP * pair_height, distance[i])
            ):
                successor[i], distance[i] = j, gap
    return successor, distance


def group_words_into_lines(quads: Array) -> list[list[int]]:
    """Group words into lines.

    Args:
        quads: Shape (n, 4, 2).

    Returns:
        The word indices of each line, in reading order. Each word is in exactly one line.
    """
    center, direction, length, height = measure_quads(quads)
    order = center.imag.argsort(kind="stable")
    successor, distance = _find_successors(
        center[order], direction[order], length[order], height[order], length.max(initial=0)
    )
    # Of the words that share a successor, the nearest keeps it.
    predecessor = {successor.item(word): word for word in distance.argsort(kind="stable")[::-1].tolist()}
    successor[[predecessor[target] != word for word, target in enumerate(successor.tolist())]] = -1
    members, starts, _ = build_sequences(successor)
    words = order[members].tolist()
    return [words[start:stop] for start, stop in pairwise(starts.tolist())]
