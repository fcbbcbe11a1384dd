"""Grouping of words into segments: the parts of a line that contain no gutter and no gap between table cells."""

from enum import IntEnum

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.core.line_grouping import BoxSequences, build_sequences
from textloc.core.spatial_index import GridIndex, RotatedBoxes, build_grid_index, query_grid_index
from textloc.layout.neighbors import MIN_PARALLEL_COSINE, find_horizontal_neighbors, merge_sequence_boxes

# Distances are in heights of the text.
MAX_SPACE = 2.0
MAX_BRIDGED_GAP = 8.0  # a wider gap, such as that of a missed word, is bridged if the next line spans it
MAX_NEXT_LINE_DISTANCE = 2.2
SPACE_RANGE = (0.35, 0.75)  # a line's typical space is the mean of its other gaps, each clipped to this range
MIN_GUTTER = 0.6
MIN_GUTTER_SPACES = 1.2  # the same, in typical spaces
MIN_GUTTER_SCORE = 1.5  # the count of other lines that border a channel, times its excess width in typical spaces
GUTTER_SEARCH_RADII = (3.5, 8.0)  # vertical; the small radius comes first, in case the channel is slanted
SLICE_COUNT = 64  # of a gap
MAX_BORDER_DISTANCE = 1.5  # a word this near to a channel borders it
ALIGNMENT_TOLERANCE = 0.4  # lines whose starts differ by less are aligned


class GapType(IntEnum):
    SPACE = 0
    WIDE = 1  # wider than the line's other spaces
    OPEN = 2  # too wide for a space, and not spanned by the next line
    GUTTER = 3


def find_segments(words: RotatedBoxes) -> BoxSequences:
    """Return the word indices of each segment, in the direction of the words."""
    grid = build_grid_index(words)
    successor, gap, _, is_collinear = find_horizontal_neighbors(words, grid, MAX_BRIDGED_GAP)
    successor[~is_collinear] = -1
    rows = build_sequences(successor)
    gap_types = _classify_gaps(words, grid, rows, merge_sequence_boxes(words, rows), gap)
    if not gap_types.any():
        return rows
    _extend_gutters(words, words.center - words.direction * (words.length / 2), grid, successor, gap_types)
    successor[gap_types >= GapType.OPEN] = -1
    return build_sequences(successor)


@kernel
def _classify_gaps(
    words: RotatedBoxes, grid: GridIndex, rows: BoxSequences, row_boxes: RotatedBoxes, gap: Array
) -> Array:
    """Return the `GapType` of the gap after each word. `gap` is in pixels."""
    gap_types = np.zeros(len(gap), np.int64)
    for row in range(len(row_boxes.center)):
        gap_words = rows.members[rows.starts[row] : rows.starts[row + 1] - 1]
        height, direction = row_boxes.height[row], row_boxes.direction[row]
        min_space, max_space, space_sum = SPACE_RANGE[0] * height, SPACE_RANGE[1] * height, 0.0
        for word in gap_words:
            space_sum += min(max(gap[word], min_space), max_space)
        for word in gap_words:
            other_space_sum = space_sum - min(max(gap[word], min_space), max_space)
            space = other_space_sum / (len(gap_words) - 1) if len(gap_words) > 1 else (min_space + max_space) / 2
            min_width = max(MIN_GUTTER * height, MIN_GUTTER_SPACES * space)
            if gap[word] <= min_width:
                continue
            gap_center = words.center[word] + words.direction[word] * ((words.length[word] + gap[word]) / 2)
            for radius in GUTTER_SEARCH_RADII:
                width, line_count, clearance = _measure_white_channel(
                    words, grid, gap_center, direction, gap[word], height, min_width, radius
                )
                if line_count * (width / space - 1) > MIN_GUTTER_SCORE:
                    gap_types[word] = GapType.GUTTER.value
                    break
                is_open = gap[word] > MAX_SPACE * height and clearance > MAX_NEXT_LINE_DISTANCE * height
                gap_types[word] = GapType.OPEN.value if is_open else GapType.WIDE.value
    return gap_types


@kernel
def _extend_gutters(
    words: RotatedBoxes, start_point: Array, grid: GridIndex, successor: Array, gap_types: Array
) -> None:
    """Relabel as gutters the wide gaps that end where a gutter of a nearby line ends, so no line joins two columns."""
    stack, count = np.empty(len(gap_types), np.int64), 0
    for word, gap_type in enumerate(gap_types):
        if gap_type == GapType.GUTTER.value:
            stack[count], count = word, count + 1
    while count:
        count -= 1
        first = successor[stack[count]]
        direction, height = words.direction[first], words.height[first]
        edge, radius = start_point[first], GUTTER_SEARCH_RADII[0] * height
        for word in query_grid_index(grid, edge, direction, 2 * MAX_SPACE * height, 2 * radius):
            if gap_types[word] == GapType.WIDE.value:
                step = (start_point[successor[word]] - edge) * direction.conjugate()
                if abs(step.real) < ALIGNMENT_TOLERANCE * height and abs(step.imag) < radius:
                    gap_types[word], stack[count], count = GapType.GUTTER.value, word, count + 1


@kernel
def _measure_white_channel(
    words: RotatedBoxes,
    grid: GridIndex,
    gap_center: complex,
    direction: complex,
    gap: float,
    height: float,
    min_width: float,
    radius: float,
) -> tuple[float, int, float]:
    """Trace the white space above and below a gap while it is at least `min_width` pixels wide.

    Returns:
        Its width, the count of other lines that border it on one side, and the distance to the nearest word that
        closes it.
    """
    neighbors = query_grid_index(
        grid, gap_center, direction, gap + 2 * MAX_BORDER_DISTANCE * height, 2 * radius * height
    )
    position = np.empty(len(neighbors), np.complex128)
    for index, word in enumerate(neighbors):
        position[index] = (words.center[word] - gap_center) * direction.conjugate()
        if (words.direction[word] * direction.conjugate()).real < MIN_PARALLEL_COSINE:  # such as a stamp
            position[index] = complex(0, np.inf)
        while index and abs(position[index].imag) < abs(position[index - 1].imag):  # insertion sort
            position[index], position[index - 1], neighbors[index], neighbors[index - 1] = (
                position[index - 1],
                position[index],
                neighbors[index - 1],
                neighbors[index],
            )
            index -= 1
    left, right, top, bottom = -gap / 2, gap / 2, -radius * height, radius * height
    is_white, step = np.ones(SLICE_COUNT, np.bool_), gap / SLICE_COUNT
    for index, word in enumerate(neighbors):
        x, y, half_length = position[index].real + gap / 2, position[index].imag, words.length[word] / 2
        if top < y < bottom and abs(y) > height / 2 and -half_length < x < gap + half_length:
            first, stop = _occupy_slices(
                is_white, round((x - half_length) / step), round((x + half_length) / step), min_width / step
            )
            if stop > first:
                left, right = first * step - gap / 2, stop * step - gap / 2
            else:
                top, bottom = (y, bottom) if y < 0 else (top, y)
    line_count, last = np.zeros(2, np.int64), np.zeros((2, 2))  # by side; and by side, above or below
    for index, word in enumerate(neighbors):
        x, y, half_length = position[index].real, position[index].imag, words.length[word] / 2
        side, is_below = int(x > left), int(y > 0)
        is_new_line = abs(y) > last[side, is_below] + height / 2 and top + height / 2 < y < bottom - height / 2
        if is_new_line and max(x - half_length - right, left - x - half_length) < MAX_BORDER_DISTANCE * height:
            line_count[side], last[side, is_below] = line_count[side] + 1, abs(y)
    return right - left, max(line_count[0], line_count[1]), min(-top, bottom)


@kernel
def _occupy_slices(is_white: Array, first: int, stop: int, min_width: float) -> tuple[int, int]:
    """Clear `is_white[first:stop]` and return the widest remaining run; if under `min_width`, only return (0, 0)."""
    start, best = 0, (0, 0)
    for index in range(len(is_white)):
        if first <= index < stop or not is_white[index]:
            start = index + 1
        elif index + 1 - start > best[1] - best[0]:
            best = start, index + 1
    if best[1] - best[0] < min_width:
        return 0, 0
    for index in range(max(first, 0), min(stop, len(is_white))):
        is_white[index] = False
    return best
