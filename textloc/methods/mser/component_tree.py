"""The tree of extremal regions of one channel, with measurements that are summed up the tree (section II-B).

An extremal region is a 4-connected component of the pixels at or below a gray level. The tree is built in linear time
(up to the inverse Ackermann factor of union-find) on runs of equal level, which are several times fewer than pixels:

1. Cut each row into runs, and list the links that can join two runs, each with the level at which it appears.
2. Sort both by level, by counting, and merge level by level. A component that has changed is a new node.
3. Number the nodes depth first, so that a subtree is a range of numbers.
4. Add each run's contribution to the measurements to its node, and each node to its parent.

Index arrays are unsigned because Numba then omits its check for negative indices.
"""

import threading
from typing import NamedTuple

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.kernels import kernel
from textloc.core.union_find import find_root

# The level of the padding around the image, which no region reaches.
BORDER_LEVEL = 256
NO_NODE = 0xFFFFFFFF

_thread = threading.local()


class ComponentTree(NamedTuple):
    """Parallel arrays with one row per region. Row 0 is the whole image, and a parent comes before its children.

    The descendants of region `n` are the rows from `n + 1` to `end[n]`, exclusive.
    """

    pixel_node: Array  # (rows, columns) uint32: the smallest region that holds each pixel
    parent: Array  # uint32; 0 for row 0
    end: Array  # uint32
    level: Array  # int32: the region's pixels have `channel // step <= level`
    box: Array  # (n, 4) int32: x0, y0, x1, y1
    area: Array  # int64, as are all later fields
    x_sum: Array  # of the pixels' columns
    y_sum: Array  # of the pixels' rows
    gray_sum: Array  # of the pixels' values
    vertical_edges: Array  # the number of boundary edges that face left or right
    horizontal_edges: Array  # those that face up or down
    euler: Array  # the Euler number: 1 minus the number of holes
    edge_sum: Array  # the sum over the boundary of the outer minus the inner pixel value


def build_tree(channel: Pixels, step: int = 1) -> ComponentTree:
    """Build the tree of the dark regions of `channel`, shape (rows, columns), at every `step`-th gray level.

    Pass `~channel` for the light regions.

    >>> tree = build_tree(np.array([[0, 9, 3]], np.uint8))
    >>> sorted(tree.area.tolist())
    [1, 1, 3]
    """
    gray = cv2.copyMakeBorder(channel, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    levels = (gray // np.uint8(step)).astype(np.int16)
    levels[0] = levels[-1] = levels[:, 0] = levels[:, -1] = BORDER_LEVEL

    # There is at most one run per pixel, and fewer than two links. The kernels write one element past the last.
    capacity = channel.size + 1
    work_buffer = _get_work_buffer(15 * capacity).reshape(15, capacity)
    run_end, run_level, runs, run_node, parent, level = work_buffer[:6]
    links, (link_level, link_order) = work_buffer[6:10].reshape(-1, 2), work_buffer[10:14].reshape(2, -1)
    pixel_node = np.empty(channel.shape, np.uint32)
    run_count, link_count = _find_runs(levels, pixel_node, run_end, run_level, links, link_level)

    run_stops = _sort_by_level(run_level[:run_count], runs)
    link_stops = _sort_by_level(link_level[:link_count], link_order)
    # The level arrays are no longer needed, so the union-find reuses their memory.
    leader, size, current, closed = run_level, link_level[:capacity], link_level[capacity:], work_buffer[14]
    node_count = _merge_components(
        runs, run_stops, links, link_order, link_stops, leader, size, current, closed, run_node, parent, level
    )

    ordered_parent, end, ordered_level = np.empty((3, node_count), np.uint32)
    _number_depth_first(parent, level, run_node[:run_count], ordered_parent, end, ordered_level)

    box, sums = np.zeros((node_count, 4), np.int32), np.zeros((node_count, 8), np.int64)
    _measure_runs(gray, levels, pixel_node, run_end, run_node, box, sums)
    _sum_subtrees(ordered_parent, box, sums)
    return ComponentTree(pixel_node, ordered_parent, end, ordered_level.view(np.int32), box, *sums.T)


def _get_work_buffer(size: int) -> Array:
    """Return this thread's uint32 buffer. It is reused because page faults would take as long as building the tree."""
    if len(getattr(_thread, "buffer", ())) < size:
        _thread.buffer = np.empty(size, np.uint32)
    return _thread.buffer[:size]


@kernel
def _find_runs(
    levels: Array, pixel_run: Array, run_end: Array, run_level: Array, links: Array, link_level: Array
) -> tuple[int, int]:
    """Fill the arrays after `levels`, and count the runs and links.

    Two rows are joined at each column at the higher of their two levels. Only the local minima of that level along the
    row are needed: any other join is implied by a lower one beside it. The loops always write but may not advance,
    which is faster than an unpredictable branch.
    """
    rows, columns = pixel_run.shape
    run_count = link_count = 0
    joins = np.empty(columns + 2, np.int16)
    for y in range(rows):
        row, above, runs = levels[y + 1], levels[y], pixel_run[y]
        first = run_count
        for x in range(columns):
            runs[x] = run_count
            run_end[np.uint32(run_count)] = x + 1
            run_count += row[x + 1] != row[x + 2]
        for run in range(first, run_count):
            run_index, link = np.uint32(run), np.uint32(link_count + run - first)
            run_level[run_index] = row[run_end[run_index]]
            links[link, 0], links[link, 1] = run, run + 1
            link_level[link] = max(row[run_end[run_index]], row[run_end[run_index] + 1])
        link_count += run_count - first - 1
        if y == 0:
            continue
        for x in range(columns + 2):
            joins[x] = max(row[x], above[x])
        first, falling = link_count, True
        for x in range(columns):
            links[np.uint32(link_count), 0] = x
            rising = joins[x + 2] > joins[x + 1]
            link_count += falling & rising
            falling = (joins[x + 2] < joins[x + 1]) | (falling & (not rising))
        for link in range(first, link_count):
            column = links[link, 0]
            links[link, 0], links[link, 1] = pixel_run[y - 1, column], runs[column]
            link_level[link] = joins[column + 1]
    return run_count, link_count


@kernel
def _sort_by_level(level: Array, order: Array) -> Array:
    """Fill `order` by a counting sort of `level`, and return the end offset of each level in it."""
    stops = np.zeros(BORDER_LEVEL, np.uint32)
    for item in range(len(level)):
        stops[level[item]] += 1
    total = 0
    for value in range(BORDER_LEVEL):
        stops[value], total = total, total + stops[value]
    for item in range(len(level)):
        order[stops[level[item]]] = item
        stops[level[item]] += 1
    return stops


@kernel
def _merge_components(
    runs: Array,
    run_stops: Array,
    links: Array,
    link_order: Array,
    link_stops: Array,
    leader: Array,
    size: Array,
    current: Array,
    closed: Array,
    run_node: Array,
    parent: Array,
    level: Array,
) -> int:
    """Fill the last three arrays, children before parents, and count the nodes.

    `leader` and `size` are the union-find. `current` has each root's node until its component changes, and `closed`
    lists the nodes whose components have changed at this level.
    """
    for run in range(run_stops[BORDER_LEVEL - 1]):
        leader[run], size[run], current[run] = run, 1, NO_NODE
    node_count = first_run = first_link = 0
    for value in range(BORDER_LEVEL):
        closed_count = 0
        for link in link_order[first_link : link_stops[value]]:
            first_root, second_root = find_root(leader, links[link, 0]), find_root(leader, links[link, 1])
            if first_root == second_root:
                continue
            large, small = (
                (first_root, second_root) if size[first_root] >= size[second_root] else (second_root, first_root)
            )
            leader[small] = large
            size[large] += size[small]
            closed[np.uint32(closed_count)] = current[large]
            closed_count += current[large] != NO_NODE
            closed[np.uint32(closed_count)] = current[small]
            closed_count += current[small] != NO_NODE
            current[large] = NO_NODE
        for member in runs[first_run : run_stops[value]]:
            root = find_root(leader, member)
            if current[root] == NO_NODE:
                # Until the node is closed, `parent` holds one of its runs.
                current[root], parent[node_count], level[node_count] = node_count, root, value
                node_count += 1
            run_node[member] = current[root]
        for node in closed[:closed_count]:
            parent[node] = current[find_root(leader, parent[node])]
        first_run, first_link = run_stops[value], link_stops[value]
    return node_count


@kernel
def _number_depth_first(
    parent: Array, level: Array, run_node: Array, new_parent: Array, end: Array, new_level: Array
) -> None:
    """Fill the last three arrays in the new numbering, and change `run_node` to it."""
    count = len(end)
    size, preorder_index = np.ones(count, np.uint32), np.empty(count, np.uint32)
    for node in range(count - 1):
        size[parent[node]] += size[node]
    preorder_index[count - 1], new_parent[0], end[0], new_level[0] = 0, 0, 1, level[count - 1]
    for node in range(count - 2, -1, -1):
        # A node's `end` advances as each of its children is assigned a range.
        above = preorder_index[parent[node]]
        new_index = end[above]
        end[above] += size[node]
        preorder_index[node], new_parent[new_index], end[new_index], new_level[new_index] = (
            new_index,
            above,
            new_index + 1,
            level[node],
        )
    for run in range(len(run_node)):
        run_node[run] = preorder_index[run_node[run]]


@kernel
def _measure_runs(
    gray: Array, levels: Array, pixel_node: Array, run_end: Array, run_node: Array, box: Array, sums: Array
) -> None:
    """Add each run to its node, and turn `owner` from runs to nodes. The columns of `sums` are in `Tree`'s order.

    Every measurement is a sum of a local term over pixels, in which interior contributions cancel. The sign of
    the step to each neighbor sums to the perimeter, and its size to the contrast. The Euler number is pixels minus
    adjacent pairs plus 2x2 blocks, each counted at the last of its pixels to join.
    """
    rows, columns = pixel_node.shape
    for node in range(len(box)):
        box[node, 0], box[node, 1] = columns, rows
    horizontal_edges, euler, edges = (
        np.empty(columns, np.int16),
        np.empty(columns, np.int16),
        np.empty(columns, np.int16),
    )
    running = np.empty((columns, 4), np.int32)
    for y in range(rows):
        above, row, below = levels[y], levels[y + 1], levels[y + 2]
        for x in range(columns):
            center_level = row[x + 1]
            up, left, right, down = (
                above[x + 1] <= center_level,
                row[x] <= center_level,
                row[x + 2] < center_level,
                below[x + 1] < center_level,
            )
            blocks = (up & left & (above[x] <= center_level)) + (up & right & (above[x + 2] <= center_level))
            blocks += (down & left & (below[x] < center_level)) + (down & right & (below[x + 2] < center_level))
            horizontal_edges[x] = 2 - 2 * (up + down)
            euler[x] = 1 - up - left - right - down + blocks
        values_above, values, values_below = gray[y], gray[y + 1], gray[y + 2]
        for x in range(columns):
            edges[x] = np.int64(values_above[x + 1] + values_below[x + 1] + values[x] + values[x + 2]) - 4 * np.int64(
                values[x + 1]
            )
        runs = pixel_node[y]
        first, last = runs[0], runs[columns - 1]
        gray_sum = cap_sum = euler_sum = edge_sum = 0
        for x in range(columns):
            gray_sum += np.int64(values[x + 1])
            cap_sum += horizontal_edges[x]
            euler_sum += euler[x]
            edge_sum += edges[x]
            running[x, 0], running[x, 1], running[x, 2], running[x, 3] = gray_sum, cap_sum, euler_sum, edge_sum
            runs[x] = run_node[runs[x]]
        x0 = gray_sum = cap_sum = euler_sum = edge_sum = 0
        for run in range(first, last + 1):
            node, x1 = run_node[run], np.int64(run_end[run])
            tail = np.uint32(x1 - 1)
            box[node, 0], box[node, 1] = min(box[node, 0], x0), min(box[node, 1], y)
            box[node, 2], box[node, 3] = max(box[node, 2], x1), y + 1
            center_level = row[np.uint32(x1)]
            sums[node, 0] += x1 - x0
            sums[node, 1] += ((x1 - x0) * (x0 + x1 - 1)) >> 1
            sums[node, 2] += (x1 - x0) * y
            sums[node, 3] += running[tail, 0] - gray_sum
            sums[node, 4] += 2 - 2 * ((row[np.uint32(x0)] < center_level) + (row[np.uint32(x1 + 1)] < center_level))
            sums[node, 5] += running[tail, 1] - cap_sum
            sums[node, 6] += running[tail, 2] - euler_sum
            sums[node, 7] += running[tail, 3] - edge_sum
            gray_sum, cap_sum = running[tail, 0], running[tail, 1]
            euler_sum, edge_sum = running[tail, 2], running[tail, 3]
            x0 = x1


@kernel
def _sum_subtrees(parent: Array, box: Array, sums: Array) -> None:
    """Accumulate each node's box and sums into its parent, from the leaves to the root."""
    for node in range(len(parent) - 1, 0, -1):
        above = parent[node]
        for corner in range(2):
            box[above, corner] = min(box[above, corner], box[node, corner])
            box[above, corner + 2] = max(box[above, corner + 2], box[node, corner + 2])
        for column in range(8):
            sums[above, column] += sums[node, column]
