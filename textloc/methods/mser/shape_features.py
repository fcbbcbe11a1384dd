"""The scale-invariant shape features of v1 (section II-D)."""

import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.kernels import kernel
from textloc.methods.mser.boosted_trees import stack_columns
from textloc.methods.mser.component_tree import ComponentTree

# A region is sampled on a square grid over its box, so that its cost is independent of its size.
GRID_SIZE = 16
ZONE_SIZE = 4

# The first feature columns derive from the tree's sums. The others are sampled, in groups that start at these indices.
ASPECT, FILL, ROW_CROSSINGS, COLUMN_CROSSINGS, HOLES, STEEPNESS, LIFE, HEADROOM = range(8)
ZONES, OUTLINE, TONES, SURROUNDINGS, SAMPLED_END = 17, 33, 49, 53, 65
CONTRAST = TONES  # the mean background value in the box minus the region's mean value

# The sampling distances outside the box, in heights: between letters or lines, and on the next letter or line.
NEAR_DISTANCE, FAR_DISTANCE = 0.1, 0.45
# A node is the same object as another while their box areas differ by less than this factor.
MAX_AREA_RATIO = 1.4


def compute_incremental_features(tree: ComponentTree, step: int, nodes: Array) -> Array:
    """Return the first `ZONES` feature columns of `nodes` as float32, in constant time per node and without pixel
    access.
    """
    box, area, vertical_edges, horizontal_edges = (
        tree.box[nodes],
        tree.area[nodes],
        tree.vertical_edges[nodes],
        tree.horizontal_edges[nodes],
    )
    width, height = (box[:, 2:] - box[:, :2]).T
    stroke = 2 * area / (vertical_edges + horizontal_edges)
    lifetime = np.empty((len(nodes), 4), np.float32)
    _measure_lifetimes(tree.parent, tree.level, tree.box, nodes, lifetime)
    return stack_columns(
        width / height,
        area / (width * height),
        vertical_edges / (2 * height),
        horizontal_edges / (2 * width),
        1 - tree.euler[nodes],
        tree.edge_sum[nodes] / (vertical_edges + horizontal_edges),
        (lifetime[:, 0] + lifetime[:, 1]) * step,
        (tree.level[nodes] + 1) * step - tree.gray_sum[nodes] / area,
        lifetime,
        (vertical_edges + horizontal_edges) / np.sqrt(area),
        stroke / height,
        stroke / width,
        (tree.x_sum[nodes] / area + 0.5 - box[:, 0]) / width,
        (tree.y_sum[nodes] / area + 0.5 - box[:, 1]) / height,
    )


def compute_shape_features(tree: ComponentTree, channel: Pixels, step: int, nodes: Array, incremental: Array) -> Array:
    """Return all feature columns of `nodes`.

    Args:
        tree: The result of `build_tree(channel, step)`.
        channel: The pixels, shape (rows, columns).
        step: The spacing of thresholds in gray levels.
        nodes: Node indices, shape (n,).
        incremental: The result of `compute_incremental_features` for `nodes`.
    """
    table = np.zeros((len(nodes), SAMPLED_END), np.float32)
    table[:, :ZONES] = incremental
    _sample_regions(
        tree.pixel_node, channel, nodes, tree.end[nodes], tree.box[nodes], (tree.level[nodes] + 1) * step, table
    )
    return stack_columns(table, table[:, STEEPNESS : HEADROOM + 1] / table[:, CONTRAST, None])


@kernel
def _sample_regions(
    pixel_node: Array, channel: Array, nodes: Array, ends: Array, box: Array, threshold: Array, features: Array
) -> None:
    """Fill the sampled columns of `features`. A region's pixel values are below its `threshold`."""
    mask = np.zeros((GRID_SIZE + 1, GRID_SIZE + 1), np.uint8)  # the last row and column stay empty
    runs = np.empty((GRID_SIZE, GRID_SIZE), np.float32)
    xs, ys = np.empty(GRID_SIZE, np.uint32), np.empty(GRID_SIZE, np.uint32)
    for region in range(len(nodes)):
        row, node = features[region], nodes[region]
        x0, y0, x1, y1 = box[region, 0], box[region, 1], box[region, 2], box[region, 3]
        span = np.uint32(ends[region] - node)
        for index in range(GRID_SIZE):
            xs[index] = x0 + (2 * index + 1) * (x1 - x0) // (2 * GRID_SIZE)
            ys[index] = y0 + (2 * index + 1) * (y1 - y0) // (2 * GRID_SIZE)
        foreground_count = foreground = foreground_squares = background_count = background = background_squares = 0
        for i in range(GRID_SIZE):
            for j in range(GRID_SIZE):
                value = np.int64(channel[ys[i], xs[j]])
                inside = np.uint32(pixel_node[ys[i], xs[j]] - node) < span
                is_background = value >= threshold[region]
                mask[i, j] = inside
                foreground_count += inside
                foreground += inside * value
                foreground_squares += inside * value * value
                background_count += is_background
                background += is_background * value
                background_squares += is_background * value * value
        foreground_mean = foreground / max(foreground_count, 1)
        # The threshold counts as one more sample, since a solid bar has no background in its box.
        background_mean = (background + threshold[region]) / (background_count + 1)
        background_variance = (background_squares + threshold[region] ** 2) / (
            background_count + 1
        ) - background_mean**2
        contrast = max(background_mean - foreground_mean, 1.0)
        row[TONES] = contrast
        row[TONES + 1] = np.sqrt(abs(foreground_squares / max(foreground_count, 1) - foreground_mean**2)) / contrast
        row[TONES + 2] = np.sqrt(abs(background_variance)) / contrast
        row[TONES + 3] = 1 - (foreground_count + background_count) / GRID_SIZE**2  # the fraction of other dark regions
        _measure_mask(mask, (x1 - x0) / (y1 - y0), max(foreground_count, 1), runs, row)
        _measure_surroundings(channel, box[region], xs, ys, foreground_mean, contrast, row)


@kernel
def _measure_mask(mask: Array, aspect: float, foreground_count: int, runs: Array, row: Array) -> None:
    """Write the zone densities, crossings, convexity, symmetry, edge slant and stroke width statistics to `row`."""
    for i in range(GRID_SIZE // ZONE_SIZE):
        for j in range(GRID_SIZE // ZONE_SIZE):
            count = 0
            for cell in range(ZONE_SIZE * ZONE_SIZE):
                count += mask[ZONE_SIZE * i + cell // ZONE_SIZE, ZONE_SIZE * j + cell % ZONE_SIZE]
            row[ZONES + i * ZONE_SIZE + j] = count
    row_hull = column_hull = mirrored = flipped = rising = falling = 0
    for i in range(GRID_SIZE):
        row_crossings = column_crossings = run = row_offset = column_offset = row_span = column_span = 0
        for j in range(GRID_SIZE):
            row_cell, column_cell = np.int64(mask[i, j]), np.int64(mask[j, i])
            row_crossings += row_cell > mask[i, j + 1]
            column_crossings += column_cell > mask[j + 1, i]
            row_offset += (row_offset > 0) | row_cell
            column_offset += (column_offset > 0) | column_cell
            row_span, column_span = max(row_span, row_cell * row_offset), max(column_span, column_cell * column_offset)
            mirrored += row_cell & mask[i, GRID_SIZE - 1 - j]
            flipped += row_cell & mask[GRID_SIZE - 1 - i, j]
            rising += row_cell != mask[i + 1, j + 1]
            falling += mask[i, j + 1] != mask[i + 1, j]
            run = (run + 1) * row_cell
            runs[i, j] = run * aspect
        for j in range(GRID_SIZE - 2, -1, -1):
            runs[i, j] = max(runs[i, j], runs[i, j + 1]) * mask[i, j]
        row[OUTLINE + i // ZONE_SIZE] += row_crossings
        row[OUTLINE + ZONE_SIZE + i // ZONE_SIZE] += column_crossings
        row_hull += row_span
        column_hull += column_span
    # The stroke width at a cell is the shorter of the two runs through it.
    widths = squares = max_width = 0.0
    for j in range(GRID_SIZE):
        run = 0
        for i in range(GRID_SIZE + 1):
            if mask[i, j]:
                run += 1
            elif run:
                for k in range(i - run, i):
                    width = min(np.float64(run), runs[k, j])
                    widths, squares, max_width = widths + width, squares + width * width, max(max_width, width)
                run = 0
    mean = max(widths / foreground_count, 1e-3)
    row[OUTLINE + 8], row[OUTLINE + 9] = row_hull / foreground_count, column_hull / foreground_count
    row[OUTLINE + 10], row[OUTLINE + 11] = mirrored / foreground_count, flipped / foreground_count
    row[OUTLINE + 12] = rising / (rising + falling + 1)
    row[OUTLINE + 13], row[OUTLINE + 14] = mean, max_width / mean
    row[OUTLINE + 15] = np.sqrt(abs(squares / foreground_count - mean * mean)) / mean


@kernel
def _measure_surroundings(
    channel: Array, box: Array, xs: Array, ys: Array, foreground: float, contrast: float, row: Array
) -> None:
    """Write the mean and deviation of the pixels on lines around the box, with foreground at 0 and background at 1.

    Opposite edges are stored as their minimum and maximum, which makes the features symmetric.
    """
    rows, columns = channel.shape
    column = SURROUNDINGS
    for is_vertical in range(2):
        for is_far in range(2):
            distance = int((box[3] - box[1]) * (FAR_DISTANCE if is_far else NEAR_DISTANCE)) + 1
            before = np.uint32(max(box[is_vertical] - distance, 0))
            after = np.uint32(min(box[is_vertical + 2] - 1 + distance, (rows if is_vertical else columns) - 1))
            before_sum = after_sum = squares = 0
            for index in range(GRID_SIZE):
                before_value = np.int64(channel[before, xs[index]] if is_vertical else channel[ys[index], before])
                after_value = np.int64(channel[after, xs[index]] if is_vertical else channel[ys[index], after])
                before_sum, after_sum, squares = (
                    before_sum + before_value,
                    after_sum + after_value,
                    squares + before_value * before_value + after_value * after_value,
                )
            row[column] = (min(before_sum, after_sum) / GRID_SIZE - foreground) / contrast
            row[column + 1] = (max(before_sum, after_sum) / GRID_SIZE - foreground) / contrast
            row[column + 2] = (
                np.sqrt(abs(squares - (before_sum * before_sum + after_sum * after_sum) / GRID_SIZE) / (2 * GRID_SIZE))
                / contrast
            )
            column += 3


@kernel
def _measure_lifetimes(parent: Array, level: Array, box: Array, nodes: Array, features: Array) -> None:
    """Write the number of levels above and below each node with a similar box, and the size of the next box."""
    size, largest_child = np.empty(len(parent), np.int64), np.empty(len(parent), np.uint32)
    for node in range(len(parent)):
        size[node], largest_child[node] = (box[node, 2] - box[node, 0]) * (box[node, 3] - box[node, 1]), 0
        if largest_child[parent[node]] == 0 or size[node] > size[largest_child[parent[node]]]:
            largest_child[parent[node]] = node
    for region in range(len(nodes)):
        node = top = bottom = np.uint32(nodes[region])
        while top != 0 and size[top] < MAX_AREA_RATIO * size[node]:
            top = parent[top]
        while largest_child[bottom] != 0 and MAX_AREA_RATIO * size[largest_child[bottom]] > size[node]:
            bottom = largest_child[bottom]
        row = features[region]
        row[0], row[1] = level[top] - level[node], level[node] - level[bottom]
        row[2] = (box[top, 2] - box[top, 0]) / (box[node, 3] - box[node, 1])
        row[3] = (box[top, 3] - box[top, 1]) / (box[node, 3] - box[node, 1])
