"""Grouping of lines into blocks, and block order by a recursive XY-cut that does not split columns."""

from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.core.line_grouping import BoxSequences, build_sequences
from textloc.core.spatial_index import RotatedBoxes, build_grid_index, compute_half_extent
from textloc.layout.lines import LineLayout
from textloc.layout.neighbors import MIN_PARALLEL_COSINE, find_vertical_neighbors

# Distances are in heights of the text.
MAX_PITCH = 2.2  # of a block's lines, unless they are a table's rows
MAX_HEIGHT_RATIO = 2.5
MAX_SECTION_GAP = 4.0  # columns continue across a band of white space up to this high
MAX_OUTER_SECTION_GAP = 1.8  # the same before a first or last band, which may be a page header or footer
MARGIN = 0.2  # removed from a line's box, so that touching boxes can be separated
SHRINK_FRACTIONS = (0.0, 0.03, 0.1, 0.25, 0.5)  # of a block's size, per side; tried in turn until a cut exists


class Block(NamedTuple):
    """A block's box, in coordinates aligned with the page's reading direction."""

    x0: float
    y0: float
    x1: float
    y1: float
    line_height: float
    is_column: float  # 1 if it has several lines, or is prose
    block_index: float

    def shrink_box(self, fraction: float) -> "Block":
        dx, dy = fraction * (self.x1 - self.x0), fraction * (self.y1 - self.y0)
        return self._replace(x0=self.x0 + dx, y0=self.y0 + dy, x1=self.x1 - dx, y1=self.y1 - dy)


def find_blocks(boxes: RotatedBoxes, lines: LineLayout) -> tuple[BoxSequences, list[int]]:
    """Return the line indices of each block, and the block indices in reading order. `boxes` has a row per line."""
    box_below, pitch, is_bridge = find_vertical_neighbors(boxes, build_grid_index(boxes))
    low, high = np.minimum(boxes.height, boxes.height[box_below]), np.maximum(boxes.height, boxes.height[box_below])
    is_table_row = np.diff(lines.sequences.starts) > 1
    is_far = (pitch > (MAX_PITCH - 0.5) * low + high / 2) & ~(is_table_row & is_table_row[box_below])
    box_below[is_far | (high > MAX_HEIGHT_RATIO * low)] = -1
    blocks = build_sequences(box_below)
    if len(blocks.starts) == 2:
        return blocks, [0]
    rows = _measure_blocks(boxes, blocks, lines, is_bridge).tolist()
    return blocks, [int(block.block_index) for block in _order_by_xy_cut(list(map(Block._make, rows)))]


@kernel
def _measure_blocks(boxes: RotatedBoxes, blocks: BoxSequences, lines: LineLayout, is_bridge: Array) -> Array:
    """Return one row of the fields of `Block` for each block."""
    cells, is_prose, rotation = lines.sequences, lines.is_prose, lines.page_direction.conjugate()
    rows = np.empty((len(blocks.starts) - 1, 7))
    for block in range(len(rows)):
        members = blocks.members[blocks.starts[block] : blocks.starts[block + 1]]
        x0, y0, x1, y1, height = np.inf, np.inf, -np.inf, -np.inf, 0.0
        for line in members:
            center, direction = boxes.center[line] * rotation, boxes.direction[line] * rotation
            margins = 2 * MARGIN * min(boxes.height[line], boxes.length[line])
            half_extent = compute_half_extent(direction, boxes.length[line] - margins, boxes.height[line] - margins)
            half_extent *= direction.real > MIN_PARALLEL_COSINE  # a diagonal stamp must not hide the gutters
            low, high = center - half_extent, center + half_extent
            x0, y0, x1, y1 = min(x0, low.real), min(y0, low.imag), max(x1, high.real), max(y1, high.imag)
            height += boxes.height[line] / len(members)
        if is_bridge[members[0]]:  # noise has merged the lines of two columns: assign the line to the first
            x1 = min(x0 + height, x1)
        is_column = len(members) > 1 or is_prose[cells.members[cells.starts[members[0]]]]
        for field, value in enumerate((x0, y0, x1, y1, height, 1.0 * is_column, 1.0 * block)):
            rows[block, field] = value
    return rows


def _order_by_xy_cut(blocks: list[Block]) -> Iterator[Block]:
    stack = [blocks]
    while stack:
        region = stack.pop()
        if len(region) > 1 and (parts := _cut_region(region)):
            stack += reversed(parts)
        else:
            yield from region


def _cut_region(region: list[Block]) -> list[list[Block]] | None:
    """Split `region` into sections from the top, or else into columns from the left. Return None if no cut exists."""
    blocks_by_index = {block.block_index: block for block in region}
    for fraction in SHRINK_FRACTIONS:
        shrunk = [block.shrink_box(fraction) for block in region] if fraction else region
        if len(parts := _merge_bands(_split_at_gaps(shrunk, 1))) > 1 or len(parts := _split_at_gaps(shrunk, 0)) > 1:
            return [[blocks_by_index[block.block_index] for block in part] for part in parts]
    return None


def _split_at_gaps(blocks: list[Block], axis: int) -> list[list[Block]]:
    """Return the groups of blocks that white space separates along `axis`: 0 for x, 1 for y."""
    groups: list[list[Block]] = []
    max_end = -np.inf
    for block in sorted(blocks, key=itemgetter(axis)):
        if block[axis] > max_end:
            groups.append([])
        groups[-1].append(block)
        max_end = max(max_end, block[axis + 2])
    return groups


def _merge_bands(bands: list[list[Block]]) -> list[list[Block]]:
    """Merge each band that has columns with the adjacent bands through which one of its gutters continues."""
    sections: list[list[Block]] = []
    closed_count = 0  # the leading sections that can no longer be merged
    stack = bands[::-1]
    while stack:
        section = first = last = stack.pop()
        if gutters := _find_gutters(section):
            section = section.copy()
            while (
                stack
                and _are_bands_close(last, stack[-1], len(stack) == 1)
                and (narrowed := _narrow_gutters(gutters, stack[-1]))
            ):
                gutters, last = narrowed, stack.pop()
                section += last
            while (
                len(sections) > closed_count
                and _are_bands_close(first, sections[-1], len(sections) == 1)
                and (narrowed := _narrow_gutters(gutters, sections[-1]))
            ):
                gutters, first = narrowed, sections.pop()
                section += first
            closed_count = len(sections) + 1
        sections.append(section)
    return sections


def _find_gutters(band: list[Block]) -> list[tuple[float, float]]:
    """Return the empty intervals of x that have a column on each side."""
    columns = [block for block in band if block.is_column]
    if len(columns) < 2:
        return []
    return _narrow_gutters([(min(block.x1 for block in columns), max(block.x0 for block in columns))], band)


def _narrow_gutters(gutters: list[tuple[float, float]], band: list[Block]) -> list[tuple[float, float]]:
    for group in _split_at_gaps(band, 0):
        x0, x1 = group[0].x0, max(block.x1 for block in group)
        parts = (part for left, right in gutters for part in ((left, min(right, x0)), (max(left, x1), right)))
        gutters = [(left, right) for left, right in parts if left < right]
    return gutters


def _are_bands_close(band: list[Block], other_band: list[Block], is_outermost: bool) -> bool:
    upper, lower = (band, other_band) if band[0].y0 < other_band[0].y0 else (other_band, band)
    last, first = max(upper, key=lambda block: block.y1), min(lower, key=lambda block: block.y0)
    max_gap = (
        MAX_OUTER_SECTION_GAP if is_outermost and not any(block.is_column for block in other_band) else MAX_SECTION_GAP
    )
    return first.y0 - last.y1 < max_gap * max(last.line_height, first.line_height)
