"""Shape, stroke width and color statistics of regions, sampled on a grid whose step grows with the region's height."""

from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.kernels import kernel
from textloc.methods.crf.region_merging import SegmentationLayers

GRID_HEIGHT = 28  # a taller region is sampled down to this many rows
ZONES = 5  # per axis
MARGIN = 2  # grid steps around the box; also the distance from the region to its background ring
STRAIGHT, DIAGONAL = 3, 4  # steps of the chamfer distance


class RegionFeatures(NamedTuple):
    """Sums over the grid points of each region. Lengths are in grid steps."""

    size: Array  # (n, 2): the grid's columns and rows, without the margin
    bit_quads: Array  # (n, 16): count of each 2x2 pattern; bits 1, 2, 4 and 8 are its corners in raster order
    zones: Array  # (n, ZONES, ZONES): foreground point count of each zone
    runs: Array  # (n, ZONES): horizontal runs that start in each band of rows
    profiles: (
        Array  # (n, 2, ZONES): per band, the extent leftward from the box's right edge, and rightward from its left
    )
    ridge: Array  # (n, 4): count, sum, sum of squares and maximum of the stroke widths along the skeleton
    foreground: Array  # (n, 5): point count, the three color sums, and the sum of squared color values
    ring: Array  # (n, 5): the same statistics for the background points just outside the region
    ring_log_area: Array  # (n,): sum over the ring points of the log area of the region that contains the point
    ring_histogram: Array  # (n, 4): ring colors projected on the axis from background mean (0) to foreground mean (1)


RING_BIN_EDGES = (-0.3, 0.3, 0.6)  # edges of the four bins of `ring_histogram`


def measure_regions(pixels: Pixels, layers: SegmentationLayers, layer: Array, region: Array) -> RegionFeatures:
    """Compute the statistics of the regions with labels `region` (n,) in layers `layer` (n,) of an RGB image."""
    shapes = [(2,), (16,), (ZONES, ZONES), (ZONES,), (2, ZONES), (4,), (5,), (5,), (), (4,)]
    features = RegionFeatures(*(np.zeros((len(region), *shape)) for shape in shapes))
    log_area = np.log(np.maximum(np.take_along_axis(layers.area, layers.owner, axis=1), 1), dtype=np.float32)
    _accumulate_features(
        pixels, layers.labels, layers.owner, log_area, layer, region, layers.box[layer, region], features
    )
    return features


@kernel
def _accumulate_features(
    pixels: Pixels,
    labels: Array,
    segment_region: Array,
    log_area: Array,
    layer: Array,
    region: Array,
    box: Array,
    features: RegionFeatures,
) -> None:
    """Sample each region's mask on its grid and add its shape, color and stroke width statistics to `features`."""
    for i in range(len(region)):
        width, height = box[i, 2] - box[i, 0], box[i, 3] - box[i, 1]
        rows = min(height, GRID_HEIGHT)
        columns = max(int(width * rows / height + 0.5), 1)
        features.size[i, 0], features.size[i, 1] = columns, rows
        xs, ys = (
            _compute_sample_positions(box[i, 0], width, columns),
            _compute_sample_positions(box[i, 1], height, rows),
        )
        distance = np.zeros((len(ys), len(xs)), np.int32)
        layer_regions = segment_region[layer[i]]
        for v in range(MARGIN, MARGIN + rows):
            for u in range(MARGIN, MARGIN + columns):
                distance[v, u] = layer_regions[labels[ys[v], xs[u]]] == region[i]
        _count_shape(distance, features.bit_quads[i], features.zones[i], features.runs[i], features.profiles[i])
        _sum_colors(pixels, labels, log_area[layer[i]], distance, xs, ys, features, i)
        _sum_stroke_widths(distance, features.ridge[i])


@kernel
def _compute_sample_positions(start: int, length: int, count: int) -> Array:
    """Return the pixel coordinates of `count` evenly spaced points plus margins, which may lie outside the image."""
    return start + (2 * np.arange(-MARGIN, count + MARGIN) + 1) * length // (2 * count)


@kernel
def _count_shape(mask: Array, bit_quads: Array, zones: Array, runs: Array, profiles: Array) -> None:
    """Count the 2x2 patterns, zone occupancy and horizontal runs of `mask`, and record its side profiles."""
    rows, columns = mask.shape[0] - 2 * MARGIN, mask.shape[1] - 2 * MARGIN
    zones_per_column = ZONES / columns
    for v in range(MARGIN, MARGIN + rows + 1):
        band = int((v - MARGIN + 0.5) * ZONES / rows)
        for u in range(MARGIN, MARGIN + columns + 1):
            bit_quads[mask[v - 1, u - 1] + 2 * mask[v - 1, u] + 4 * mask[v, u - 1] + 8 * mask[v, u]] += 1
            if mask[v, u]:
                zones[band, int((u - MARGIN + 0.5) * zones_per_column)] += 1
                runs[band] += 1 - mask[v, u - 1]
                profiles[0, band] = max(profiles[0, band], columns - (u - MARGIN))
                profiles[1, band] = max(profiles[1, band], u - MARGIN + 1)


@kernel
def _sum_colors(
    pixels: Pixels, labels: Array, log_area: Array, mask: Array, xs: Array, ys: Array, features: RegionFeatures, i: int
) -> None:
    """Accumulate the color statistics of region `i` and of its background ring."""
    rows, columns = mask.shape
    foreground, ring = features.foreground[i], features.ring[i]
    ring_points, ring_count = np.empty((rows * columns, 2), np.int32), 0
    for v in range(rows):
        above, below = max(v - MARGIN, 0), min(v + MARGIN, rows - 1)
        for u in range(columns):
            x, y = xs[u], ys[v]
            if mask[v, u]:
                sums = foreground
            elif mask[above, u] | mask[below, u] | mask[v, max(u - MARGIN, 0)] | mask[v, min(u + MARGIN, columns - 1)]:
                if x < 0 or y < 0 or x >= labels.shape[1] or y >= labels.shape[0]:
                    continue
                sums = ring
                ring_points[ring_count, 0], ring_points[ring_count, 1] = x, y
                ring_count += 1
            else:
                continue
            red, green, blue = float(pixels[y, x, 0]), float(pixels[y, x, 1]), float(pixels[y, x, 2])
            sums[0] += 1
            sums[1] += red
            sums[2] += green
            sums[3] += blue
            sums[4] += red * red + green * green + blue * blue

    axis, origin, squared_length = np.empty(3), 0.0, 1e-6
    for channel in range(3):
        background_mean = ring[channel + 1] / max(ring[0], 1.0)
        axis[channel] = foreground[channel + 1] / max(foreground[0], 1.0) - background_mean
        origin += background_mean * axis[channel]
        squared_length += axis[channel] * axis[channel]
    for point in range(ring_count):
        x, y = ring_points[point, 0], ring_points[point, 1]
        projection = (
            pixels[y, x, 0] * axis[0] + pixels[y, x, 1] * axis[1] + pixels[y, x, 2] * axis[2] - origin
        ) / squared_length
        features.ring_histogram[
            i, (projection > RING_BIN_EDGES[0]) + (projection > RING_BIN_EDGES[1]) + (projection > RING_BIN_EDGES[2])
        ] += 1
        features.ring_log_area[i] += log_area[labels[y, x]]


@kernel
def _sum_stroke_widths(distance: Array, ridge: Array) -> None:
    """Replace the mask by its chamfer distance transform in place, and accumulate twice its local maxima."""
    rows, columns = distance.shape
    for v in range(MARGIN, rows - MARGIN):
        for u in range(MARGIN, columns - MARGIN):
            straight, diagonal = (
                min(distance[v, u - 1], distance[v - 1, u]),
                min(distance[v - 1, u - 1], distance[v - 1, u + 1]),
            )
            distance[v, u] *= min(straight + STRAIGHT, diagonal + DIAGONAL)
    for v in range(rows - MARGIN - 1, MARGIN - 1, -1):
        for u in range(columns - MARGIN - 1, MARGIN - 1, -1):
            straight, diagonal = (
                min(distance[v, u + 1], distance[v + 1, u]),
                min(distance[v + 1, u - 1], distance[v + 1, u + 1]),
            )
            distance[v, u] = min(distance[v, u], min(straight + STRAIGHT, diagonal + DIAGONAL))
    for v in range(MARGIN, rows - MARGIN):
        for u in range(MARGIN, columns - MARGIN):
            neighbor_max = max(max(distance[v, u - 1], distance[v, u + 1]), max(distance[v - 1, u], distance[v + 1, u]))
            if distance[v, u] > 0 and distance[v, u] >= neighbor_max:
                width = 2 * distance[v, u] / STRAIGHT - 0.5
                ridge[0] += 1
                ridge[1] += width
                ridge[2] += width * width
                ridge[3] = max(ridge[3], width)
