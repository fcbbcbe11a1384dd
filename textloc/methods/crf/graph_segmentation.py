"""Felzenszwalb and Huttenlocher's segmentation, with the scale-adaptive threshold of equations 2 to 4."""

import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.kernels import kernel
from textloc.core.union_find import find_root

WEIGHT_LEVELS = 256


@kernel
def segment_graph(weights: Pixels, tolerance: Array, min_size: int) -> tuple[Array, int]:
    """Merge pixels into regions in order of increasing edge weight. Ties are broken in raster order.

    Args:
        weights: (rows, columns, 2) uint8, the weights of the edges to the right of and below each pixel.
        tolerance: (rows, columns) float32, k times the scale. A region's threshold is its mean divided by its area.
        min_size: A second sweep merges each region with fewer pixels into the neighbor across its lightest edge.

    Returns:
        The region label of each pixel, (rows, columns) int32, numbered from 0 in raster order, and the region count.
    """
    rows, columns = tolerance.shape
    flat_weights, edges = weights.ravel(), _sort_edges(weights)
    parent, size = np.arange(rows * columns, dtype=np.uint32), np.ones(rows * columns, np.float32)
    tolerance_sum, merge_threshold = tolerance.ravel().copy(), tolerance.ravel().copy()
    # Edges rejected in the first sweep are compacted to the front of `edges` for the second.
    edge_count = len(edges)
    for sweep in range(2):
        rejected_count = 0
        for edge in edges[:edge_count]:
            pixel = edge >> 1
            neighbor = pixel + (columns if edge & 1 else 1)
            a, b = find_root(parent, np.uint32(pixel)), find_root(parent, np.uint32(neighbor))
            if a == b:
                continue
            if (
                flat_weights[edge] < min(merge_threshold[a], merge_threshold[b])
                if sweep == 0
                else min(size[a], size[b]) < min_size
            ):
                if size[a] < size[b]:
                    a, b = b, a
                parent[b] = a
                size[a] += size[b]
                tolerance_sum[a] += tolerance_sum[b]
                merge_threshold[a] = flat_weights[edge] + tolerance_sum[a] / (size[a] * size[a])
            else:
                edges[rejected_count] = edge
                rejected_count += 1
        edge_count = rejected_count

    labels, root_label, region_count = np.empty(len(parent), np.int32), np.zeros(len(parent), np.int32), 0
    for pixel in range(len(parent)):
        root = find_root(parent, np.uint32(pixel))
        if root_label[root] == 0:
            region_count += 1
            root_label[root] = region_count
        labels[pixel] = root_label[root] - 1
    return labels.reshape(rows, columns), region_count


@kernel
def _sort_edges(weights: Pixels) -> Array:
    """Counting-sort the edges inside the image by weight; return their indices into the flattened `weights`."""
    rows, columns, _ = weights.shape
    bucket_start = np.zeros(WEIGHT_LEVELS + 1, np.uint32)
    edges = np.empty(2 * rows * columns - rows - columns, np.uint32)
    for y in range(rows):
        for x in range(columns):
            bucket_start[weights[y, x, 0] + 1] += x + 1 < columns
            bucket_start[weights[y, x, 1] + 1] += y + 1 < rows
    for weight in range(WEIGHT_LEVELS):
        bucket_start[weight + 1] += bucket_start[weight]
    for y in range(rows):
        for x in range(columns):
            for is_vertical in range(2):
                if y + 1 < rows if is_vertical else x + 1 < columns:
                    weight = weights[y, x, is_vertical]
                    edges[bucket_start[weight]] = 2 * (y * columns + x) + is_vertical
                    bucket_start[weight] += 1
    return edges
