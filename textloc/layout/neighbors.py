"""Horizontal and vertical adjacency between rotated boxes, which may be words, segments or lines.

Points and directions are complex numbers, x + iy. Multiplying by a direction's conjugate gives the tangent offset
(real) and the normal offset (imaginary, downwards), so every function is invariant to the angle of the text.
"""

import math
from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.core.line_grouping import BoxSequences
from textloc.core.spatial_index import GridIndex, RotatedBoxes, query_grid_index

# Distances are in heights of the text.
MAX_HEIGHT_RATIO = 2.3  # in one line: `once` is half as high as `Typing`
MAX_LINE_OFFSET = 0.5  # perpendicular to a line
MAX_DRIFT = 0.02  # added to that per unit of distance, since directions are inexact
MAX_NEIGHBOR_OFFSET = 0.7  # a box within this offset blocks a line, even if it is not collinear
OFFSET_COST = 3.0  # relative to the gap, in choosing the nearest box; it grows with the distance
ANGLE_COST = 10.0
MIN_PARALLEL_COSINE = math.cos(math.radians(20))
MIN_ARC_COSINE = math.cos(math.radians(65))  # between words on an arc, whose ends are adjacent
MAX_ARC_GAP = 1.5
MAX_VERTICAL_DISTANCE = 3.5  # from a box to the one below
MAX_PARAGRAPH_PITCH = 2.0  # from one line to the next
ROW_TOLERANCE = 0.7  # boxes whose distances from a line differ by less are in one row


@kernel
def normalize_vector(vector: complex) -> complex:
    """Return `vector` scaled to length 1, or 1 if it is zero."""
    size = math.sqrt(vector.real**2 + vector.imag**2)
    return vector * (1 / size) if size > 0 else 1 + 0j


class HorizontalNeighbors(NamedTuple):
    """For each box, its successor along its direction."""

    box: Array  # or -1; no two boxes have the same
    gap: Array  # in pixels
    offset: Array  # normal offset, in heights
    is_collinear: Array  # whether the offset and the heights allow the two to be in one line


@kernel
def find_horizontal_neighbors(boxes: RotatedBoxes, grid: GridIndex, max_gap: float) -> HorizontalNeighbors:
    """Pair the boxes that are mutually nearest along their direction, within `max_gap` heights."""
    center, direction, length, height = boxes
    count = len(center)
    successor, is_collinear = np.full(count, -1), np.zeros(count, np.bool_)
    gaps, offsets = np.zeros(count), np.zeros(count)
    successor_cost, predecessor_cost, predecessor = np.full(count, np.inf), np.full(count, np.inf), np.full(count, -1)
    for box in range(count):
        end, span = center[box] + direction[box] * (length[box] / 2), max_gap * height[box]
        for neighbor in query_grid_index(
            grid, end + direction[box] * (span / 2), direction[box], span + height[box], 3 * height[box]
        ):
            max_height, cosine = (
                max(height[box], height[neighbor]),
                (direction[box] * direction[neighbor].conjugate()).real,
            )
            mean_direction = normalize_vector(
                direction[box] * length[box] + direction[neighbor] * length[neighbor]
            ).conjugate()
            step = (center[neighbor] - direction[neighbor] * (length[neighbor] / 2) - end) * mean_direction
            gap, offset = step.real, max(abs(step.imag) - MAX_DRIFT * abs(step.real), 0.0)
            overlap = min(max(min(length[box], length[neighbor]), max_height), length[box] + length[neighbor]) / 2
            is_ahead = gap > -overlap and neighbor != box
            if not is_ahead or gap > span or offset > MAX_NEIGHBOR_OFFSET * max_height:
                continue
            if cosine < (
                MIN_ARC_COSINE if abs(step) < MAX_ARC_GAP * min(height[box], height[neighbor]) else MIN_PARALLEL_COSINE
            ):
                continue
            cost = (
                gap
                + abs(step.imag) * (OFFSET_COST + max(gap, 0.0) / max_height)
                + ANGLE_COST * (1 - cosine) * max_height
            )
            if cost < successor_cost[box]:
                successor_cost[box], successor[box], gaps[box], offsets[box] = (
                    cost,
                    neighbor,
                    gap,
                    step.imag / max_height,
                )
                has_similar_height = max_height < MAX_HEIGHT_RATIO * min(height[box], height[neighbor])
                is_collinear[box] = has_similar_height and offset < MAX_LINE_OFFSET * max_height
            if cost < predecessor_cost[neighbor]:
                predecessor_cost[neighbor], predecessor[neighbor] = cost, box
    for box in range(count):
        if successor[box] >= 0 and predecessor[successor[box]] != box:
            successor[box], is_collinear[box] = -1, False
    return HorizontalNeighbors(successor, gaps, offsets, is_collinear)


class VerticalNeighbors(NamedTuple):
    """For each box, the box below it."""

    box: Array  # or -1; no two boxes have the same
    pitch: Array  # in pixels
    is_bridge: Array  # whether it spans two boxes in the line above and two in the line below


@kernel
def find_vertical_neighbors(boxes: RotatedBoxes, grid: GridIndex) -> VerticalNeighbors:
    """Pair the boxes that are mutually and uniquely nearest vertically. A title over two columns stays unpaired."""
    center, direction, length, height = boxes
    count = len(center)
    # Downwards and upwards: the nearest box, its distance, and that of the second nearest.
    nearest, pitch, second_pitch = np.full((count, 2), -1), np.full((count, 2), np.inf), np.full((count, 2), np.inf)
    for box in range(count):
        span = (1 + 2 * MAX_VERTICAL_DISTANCE) * height[box]
        for neighbor in query_grid_index(grid, center[box], direction[box], length[box], span):
            if neighbor == box or (direction[box] * direction[neighbor].conjugate()).real < MIN_PARALLEL_COSINE:
                continue
            mean_direction = direction[box] if length[box] > length[neighbor] else direction[neighbor]
            step = (center[neighbor] - center[box]) * mean_direction.conjugate()
            distance, side = abs(step.imag), int(step.imag < 0)
            overlaps = abs(step.real) < (length[box] + length[neighbor]) / 2
            if overlaps and max(height[box], height[neighbor]) / 2 < distance < (span + height[neighbor]) / 2:
                second_pitch[box, side] = min(second_pitch[box, side], max(distance, pitch[box, side]))
                if distance < pitch[box, side]:
                    nearest[box, side], pitch[box, side] = neighbor, distance
    box_below, pitches, is_bridge = np.full(count, -1), np.zeros(count), np.empty(count, np.bool_)
    for box in range(count):
        min_height = min(height[box], height[nearest[box, 0]], height[nearest[box, 1]])
        is_bridge[box] = max(second_pitch[box, 0], second_pitch[box, 1]) < MAX_PARAGRAPH_PITCH * min_height
        neighbor = nearest[box, 0]
        if neighbor >= 0 and nearest[neighbor, 1] == box:
            margin = min(second_pitch[box, 0] - pitch[box, 0], second_pitch[neighbor, 1] - pitch[neighbor, 1])
            if margin > ROW_TOLERANCE * min(height[box], height[neighbor]):
                box_below[box], pitches[box] = neighbor, pitch[box, 0]
    return VerticalNeighbors(box_below, pitches, is_bridge)


@kernel
def merge_sequence_boxes(boxes: RotatedBoxes, sequences: BoxSequences) -> RotatedBoxes:
    """Return one box for each sequence, spanning its length, with its length-weighted mean height."""
    count = len(sequences.starts) - 1
    center, direction = np.empty(count, np.complex128), np.empty(count, np.complex128)
    length, height = np.empty(count), np.empty(count)
    for sequence in range(count):
        members = sequences.members[sequences.starts[sequence] : sequences.starts[sequence + 1]]
        total, area, direction_sum, centroid = 0.0, 0.0, 0j, 0j
        for box in members:
            weight = boxes.length[box]
            total, area = total + weight, area + weight * boxes.height[box]
            direction_sum, centroid = (
                direction_sum + weight * boxes.direction[box],
                centroid + weight * boxes.center[box],
            )
        height[sequence], centroid = area / total, centroid * (1 / total)
        # The weight of the chord, relative to the boxes' directions, grows with the sequence's length.
        chord = boxes.center[members[-1]] - boxes.center[members[0]]
        direction[sequence] = normalize_vector(direction_sum + chord * (abs(chord) / (4 * height[sequence])))
        low, high = np.inf, -np.inf
        for box in members:
            x = ((boxes.center[box] - centroid) * direction[sequence].conjugate()).real
            low, high = min(low, x - boxes.length[box] / 2), max(high, x + boxes.length[box] / 2)
        center[sequence], length[sequence] = centroid + direction[sequence] * ((low + high) / 2), high - low
    return RotatedBoxes(center, direction, length, height)
