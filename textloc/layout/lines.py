"""Grouping of segments into lines: the cells of a table row are joined, but prose columns and adjacent labels are not.

Vertically adjacent segments form a column. Two columns with collinear segments belong to one table, unless both are
prose or they are too small to distinguish from two labels.
"""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.core.line_grouping import BoxSequences, build_sequences
from textloc.core.spatial_index import GridIndex, RotatedBoxes, build_grid_index, query_grid_index
from textloc.core.union_find import DisjointSets
from textloc.layout.neighbors import (
    MAX_DRIFT,
    MAX_PARAGRAPH_PITCH,
    HorizontalNeighbors,
    find_horizontal_neighbors,
    find_vertical_neighbors,
    normalize_vector,
)
from textloc.layout.segments import MAX_SPACE

# Distances are in heights of the text.
MAX_CELL_GAP = 70.0
MAX_HANGING_GAP = 8.0  # between a term or a number and its text, where they make fewer than MIN_ROWS rows
MAX_NUMBER_GAP = 1.2  # the gap before a column of numbers is ranked as at most this wide
MIN_ROWS = 3
MAX_MISALIGNMENT = 0.27  # of a table's columns; unrelated ones come to about 0.4
MAJORITY_FRACTION = 0.6  # of a column's segments, for it to count as numbers or keys
# Prose has several words in a line. Its lines are long, or else of medium length and closely spaced.
MIN_PROSE_WORDS = 2.0
MIN_LOOSE_PROSE_LENGTH, MIN_PROSE_LENGTH = 14.0, 5.0
GUTTER_SEARCH_RADIUS = 60.0  # the distance that a gutter extends beyond its prose
MIN_SKEW_COSINE = math.cos(math.radians(10))  # within this angle, a box is rotated towards the page
RELIABLE_LENGTH = 12.0  # at this length, its direction and the page's have equal weight


class WordFeatures(NamedTuple):
    """Features of each word's text that indicate its role, shape (n,)."""

    word_count: Array  # 1, or more in a script without spaces
    is_number: Array
    is_key: Array  # it introduces a value: `Name:`, a bullet, `2.`


class ColumnLayout(NamedTuple):
    column_index: Array  # for each segment
    is_prose: Array  # for each segment: both it and its column resemble prose
    size: Array
    has_numbers: Array
    has_keys: Array


class LineLayout(NamedTuple):
    sequences: BoxSequences  # of segments
    is_prose: Array  # for each segment
    page_direction: complex  # the direction of most of the text


def find_lines(segments: RotatedBoxes, words: BoxSequences, features: WordFeatures) -> LineLayout:
    """Group segments into lines.

    Args:
        segments: The segments' boxes. The directions of short segments are corrected in place.
        words: The word indices of each segment.
        features: One row per word.
    """
    grid = build_grid_index(segments)
    page_direction = _estimate_page_direction(segments, find_horizontal_neighbors(segments, grid, MAX_CELL_GAP))
    # A nearly parallel segment is rotated towards the page's direction, the more so the shorter it is.
    is_parallel = (segments.direction * page_direction.conjugate()).real > MIN_SKEW_COSINE
    blend = segments.direction * (segments.length / (RELIABLE_LENGTH * segments.height)) ** 2 + page_direction
    np.divide(blend, np.abs(blend), out=segments.direction, where=is_parallel)
    box_below, pitch, _ = find_vertical_neighbors(segments, grid)
    columns = _classify_columns(segments, words, features, build_sequences(box_below), pitch)
    neighbors = find_horizontal_neighbors(segments, grid, MAX_CELL_GAP)
    if columns.is_prose.any():
        _split_at_gutters(segments, grid, neighbors, columns)
    return LineLayout(
        build_sequences(_link_table_cells(segments, neighbors, columns)), columns.is_prose, page_direction
    )


@kernel
def _estimate_page_direction(segments: RotatedBoxes, neighbors: HorizontalNeighbors) -> complex:
    """Return the modal direction, refined by the vectors between segments, since short boxes do not show small skew."""
    votes = np.zeros(12, np.complex128)
    for box, direction in enumerate(segments.direction):
        votes[round(math.atan2(direction.imag, direction.real) * 6 / math.pi) % 12] += direction * segments.length[box]
    mode = 0j
    for vote in votes:
        mode = vote if abs(vote) > abs(mode) else mode
    mode, total = normalize_vector(mode), 0j
    for box, neighbor in enumerate(neighbors.box):
        if (segments.direction[box] * mode.conjugate()).real > MIN_SKEW_COSINE:
            total += segments.direction[box] * segments.length[box] ** 2
            if neighbors.is_collinear[box]:
                total += (segments.center[neighbor] - segments.center[box]) * min(
                    neighbors.gap[box], 8 * segments.height[box]
                )
    return normalize_vector(total + mode)


@kernel
def _classify_columns(
    segments: RotatedBoxes, words: BoxSequences, features: WordFeatures, stacks: BoxSequences, pitch: Array
) -> ColumnLayout:
    """Classify the columns `stacks` as prose, numbers or keys."""
    count = len(stacks.starts) - 1
    size = np.empty(count, np.int64)
    has_numbers, has_keys = np.empty(count, np.bool_), np.empty(count, np.bool_)
    is_prose = np.empty(len(pitch), np.bool_)
    for column in range(count):
        members = stacks.members[stacks.starts[column] : stacks.starts[column + 1]]
        length = word_count = number_count = key_count = close_count = 0.0
        for segment in members:
            segment_words = words.members[words.starts[segment] : words.starts[segment + 1]]
            for word in segment_words:
                word_count += features.word_count[word]
                number_count += features.is_number[word] / len(segment_words)
            key_count += features.is_key[segment_words[-1]]
            length += segments.length[segment] / segments.height[segment]
            close_count += 0 < pitch[segment] < MAX_PARAGRAPH_PITCH * segments.height[segment]
        size[column] = lines = len(members)
        has_numbers[column], has_keys[column] = (
            number_count > MAJORITY_FRACTION * lines,
            key_count > MAJORITY_FRACTION * lines,
        )
        min_length = MIN_PROSE_LENGTH if 2 * close_count >= lines else MIN_LOOSE_PROSE_LENGTH
        has_prose = length > min_length * lines and word_count >= MIN_PROSE_WORDS * lines and lines > 1
        for segment in members:
            is_long = segments.length[segment] > MIN_PROSE_LENGTH * segments.height[segment]
            is_prose[segment] = is_long and has_prose and not has_numbers[column]
    return ColumnLayout(stacks.sequence_index, is_prose, size, has_numbers, has_keys)


@kernel
def _split_at_gutters(
    segments: RotatedBoxes, grid: GridIndex, neighbors: HorizontalNeighbors, columns: ColumnLayout
) -> None:
    """Clear `neighbors.is_collinear` across the extension of a gutter between two columns of prose.

    Code or a list may lie on both sides of a gutter, and be collinear by coincidence.
    """
    center, direction, length, height = segments
    successor, gap, _, is_collinear = neighbors
    gutter = np.full(len(center), complex(np.nan))  # a point in the gutter before each segment, if there is one
    for left, right in enumerate(successor):
        if right >= 0 and columns.is_prose[left] and columns.is_prose[right]:
            gutter[right] = center[right] - direction[right] * (length[right] + min(gap[left], height[right])) / 2
    for segment in range(len(center)):
        if not is_collinear[segment] or columns.has_keys[columns.column_index[segment]]:
            continue
        gap_center, rotation = (
            center[segment] + direction[segment] * ((length[segment] + gap[segment]) / 2),
            direction[segment].conjugate(),
        )
        nearby = query_grid_index(
            grid,
            gap_center,
            direction[segment],
            gap[segment] + 2 * height[segment],
            2 * GUTTER_SEARCH_RADIUS * height[segment],
        )
        for neighbor in nearby:
            point = (gutter[neighbor] - gap_center) * rotation
            if abs(point.real) < gap[segment] / 2 and _is_path_clear(segments, nearby, gap_center, rotation, point):
                is_collinear[segment] = False
                break


@kernel
def _is_path_clear(segments: RotatedBoxes, nearby: Array, origin: complex, rotation: complex, point: complex) -> bool:
    """Return whether no segment lies between `point` and the line through `origin`, in that line's coordinates."""
    for segment in nearby:
        position = (segments.center[segment] - origin) * rotation
        if abs(position.real - point.real) < segments.length[segment] / 2 and 0 < position.imag / point.imag < 1:
            return False
    return True


def _link_table_cells(segments: RotatedBoxes, neighbors: HorizontalNeighbors, columns: ColumnLayout) -> Array:
    """Return the next cell in the table row of each segment, or -1."""
    successor = np.full(len(segments.center), -1)
    if not neighbors.is_collinear.any():
        return successor
    column_index, is_prose, size, has_numbers, has_keys = (values.tolist() for values in columns)
    neighbor, _, offset, is_collinear = (values.tolist() for values in neighbors)
    gap = (neighbors.gap / segments.height).tolist()
    adjacent_cells = defaultdict(list)  # segments, by their column and their successor's
    for segment in np.flatnonzero(neighbors.box >= 0).tolist():
        adjacent_cells[column_index[segment], column_index[neighbor[segment]]].append(segment)

    # Collinear columns form a grid. It is a table if any two of them are more than a pair of labels.
    pairs, grids, table_columns = [], DisjointSets(len(size)), []
    for (left, right), cells in adjacent_cells.items():
        rows, width = sum(is_collinear[cell] for cell in cells), min(gap[cell] for cell in cells)
        shorter, longer = sorted((size[left], size[right]))
        is_fragment = shorter == 1 and width < MAX_SPACE  # split off by a channel that the next lines cross
        is_hanging = (longer >= MIN_ROWS or has_numbers[left]) and width < MAX_HANGING_GAP
        if (
            rows >= min(shorter, MIN_ROWS)
            and _compute_misalignment([offset[cell] for cell in cells], width) < MAX_MISALIGNMENT
        ):
            pairs.append((min(width, MAX_NUMBER_GAP) if has_numbers[right] else width, left, right))
            grids.merge_sets(left, right)
            if rows >= MIN_ROWS or has_numbers[right] or has_keys[left] or is_hanging or is_fragment:
                table_columns.append(left)
    table_roots = set(map(grids.find_root, table_columns))

    # A row has at most one cell of prose. A narrow column between two prose columns joins the nearer.
    tables, continued, follows_prose, precedes_prose = DisjointSets(len(size)), set(), set(), set()
    for _, left, right in sorted(pairs):
        cells = adjacent_cells[left, right]
        has_prose_before = left in follows_prose or 2 * sum(is_prose[cell] for cell in cells) >= len(cells)
        has_prose_after = right in precedes_prose or 2 * sum(is_prose[neighbor[cell]] for cell in cells) >= len(cells)
        is_coincidence = has_prose_after and left in continued and len(cells) < MIN_ROWS
        if grids.find_root(left) in table_roots and not (has_prose_before and has_prose_after) and not is_coincidence:
            tables.merge_sets(left, right)
            continued.add(right)
            follows_prose.update([right] * has_prose_before)
            precedes_prose.update([left] * has_prose_after)

    # Any two collinear cells of a table are in one row, even with empty ones between them.
    for (left, right), cells in adjacent_cells.items():
        if tables.find_root(left) == tables.find_root(right):
            for cell in cells:
                successor[cell] = neighbor[cell] if is_collinear[cell] else -1
    return successor


def _compute_misalignment(offsets: list[float], gap: float) -> float:
    """Return the mean absolute deviation of `offsets`, plus the part of their mean that exceeds drift over `gap`."""
    mean = sum(offsets) / len(offsets)
    return sum(abs(offset - mean) for offset in offsets) / len(offsets) + max(abs(mean) - MAX_DRIFT * gap, 0)
