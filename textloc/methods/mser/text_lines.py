"""v3: word text lines, and the distance between two estimates of them (section II-D, equations 5 and 6)."""

from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.methods.mser.boosted_trees import stack_columns
from textloc.methods.mser.sequences import RegionSequences

# Two top or bottom lines that are closer than this fraction of the height are merged.
MIN_SEPARATION = 0.12
# The maximum number of bottom point pairs that are tried as the direction.
MAX_TRIALS = 16
# The penalty of a slope of 1, as a residual in heights. It breaks the tie among three points, any two of which fit.
SLOPE_COST = 0.35


class TextLines(NamedTuple):
    """The paper's tau, with one row per sequence of boxes. A line is `y = slope * x + offset`."""

    slope: Array
    top: Array  # (n, 2): the offsets of the upper and the lower top line, equal where there is one
    bottom: Array  # (n, 2): the same for the bottom lines
    x0: Array
    x1: Array
    height: Array  # of the tallest box
    residual: Array  # the greatest distance of a box from its nearest lines

    def select_rows(self, rows: Array) -> "TextLines":
        return TextLines(*(column[rows] for column in self))


def fit_text_lines(box: Array, sequences: RegionSequences) -> TextLines:
    """Fit top and bottom lines to each sequence. A sequence of fewer than three boxes is horizontal.

    The direction passes through two bottom points, and has the least median of squares over the bottoms and the tops.
    The tops and the bottoms are then each fitted with one or two lines in that direction, by least squares.

    Args:
        box: x0, y0, x1, y1 in pixels, shape (regions, 4).
        sequences: Indices into `box`.
    """
    x0, y0, x1, y1 = np.ascontiguousarray(box[sequences.members].T, np.float64)
    height = sequences.reduce_max(y1 - y0)
    slope, residual = np.zeros((2, len(sequences)))
    top, bottom = np.empty((2, len(sequences), 2))
    _fit_lines((x0 + x1) / 2, y0, y1, sequences.lengths, height, slope, top, bottom, residual)
    return TextLines(slope, top, bottom, sequences.reduce_min(x0), sequences.reduce_max(x1), height, residual)


def measure_text_lines(lines: TextLines) -> Array:
    """Return v3's measures, shape (n, 5): the slope and, in heights, both spreads, the x-height and the residual."""
    spreads = (np.diff(lines.top)[:, 0], np.diff(lines.bottom)[:, 0], lines.bottom[:, 0] - lines.top[:, 1])
    return stack_columns(lines.slope, *(length / lines.height for length in (*spreads, lines.residual)))


@kernel
def compute_line_distance(lines: TextLines, first_index: Array, second_index: Array) -> Array:
    """Return the distance of equations 5 and 6, in heights, between the rows `first_index` and `second_index`."""
    return np.array(
        [_compute_distance(lines, first_index[pair], second_index[pair]) for pair in range(len(first_index))]
    )


def compute_max_distance(box: Array, sequences: RegionSequences, lower_bound: float = 0.0) -> Array:
    """Return the left side of equation 4: the maximum distance between any two triplets of each sequence.

    The result is at least `lower_bound`, and a higher bound prunes more pairs.
    """
    distance = np.full(len(sequences), lower_bound)
    _compute_max_distances(box[sequences.members].astype(np.float64), sequences.lengths, distance)
    return distance


@kernel
def _compute_distance(lines: TextLines, a: int, b: int) -> float:
    """Return equation 5 for the rows `a` and `b`."""
    tilt = lines.slope[a] - lines.slope[b]
    left, right = tilt * min(lines.x0[a], lines.x0[b]), tilt * max(lines.x1[a], lines.x1[b])
    tops = bottoms = np.inf
    for i in range(2):
        for j in range(2):
            tops = min(tops, _compute_delta(lines.top[a, i] - lines.top[b, j], left, right))
            bottoms = min(bottoms, _compute_delta(lines.bottom[a, i] - lines.bottom[b, j], left, right))
    return max(tops, bottoms) / max(lines.height[a], lines.height[b])


@kernel
def _compute_delta(offset: float, left: float, right: float) -> float:
    """Return equation 6 in pixels, from the difference in offset and the slope terms at both ends."""
    return max(abs(offset + left), abs(offset + right))


@kernel
def _compute_max_distances(box: Array, lengths: Array, distances: Array) -> None:
    """Raise `distances` to each sequence's maximum, pruning pairs by the triangle inequality around the mean line."""
    stop = 0
    for sequence, count in enumerate(lengths):
        stop += count
        if count < 4:
            continue
        lines = _fit_all_triplets(box[stop - count : stop])
        slope, top, bottom = lines.slope.mean(), lines.top[:, 1].mean(), lines.bottom[:, 0].mean()
        x0, x1, from_mean = lines.x0.min(), lines.x1.max(), np.empty(len(lines.slope))
        for a in range(len(from_mean)):
            left, right = (lines.slope[a] - slope) * x0, (lines.slope[a] - slope) * x1
            from_mean[a] = max(
                min(
                    _compute_delta(lines.top[a, 0] - top, left, right),
                    _compute_delta(lines.top[a, 1] - top, left, right),
                ),
                min(
                    _compute_delta(lines.bottom[a, 0] - bottom, left, right),
                    _compute_delta(lines.bottom[a, 1] - bottom, left, right),
                ),
            )
        for a in range(len(from_mean)):
            # Each pair is evaluated from the triplet that is further from the mean.
            if 2 * from_mean[a] > distances[sequence] * lines.height[a]:
                for b in range(len(from_mean)):
                    if distances[sequence] * lines.height[a] - from_mean[a] < from_mean[b] <= from_mean[a]:
                        distances[sequence] = max(distances[sequence], _compute_distance(lines, a, b))


@kernel
def _fit_all_triplets(box: Array) -> TextLines:
    """Return the text lines of every combination of three boxes."""
    count = len(box) * (len(box) - 1) * (len(box) - 2) // 6
    x, y0, y1 = np.empty(3 * count), np.empty(3 * count), np.empty(3 * count)
    left, right, height = np.full(count, np.inf), np.full(count, -np.inf), np.zeros(count)
    point = 0
    for first in range(len(box)):
        for second in range(first + 1, len(box)):
            for third in range(second + 1, len(box)):
                for member in (first, second, third):
                    x[point], y0[point], y1[point] = (
                        (box[member, 0] + box[member, 2]) / 2,
                        box[member, 1],
                        box[member, 3],
                    )
                    row = point // 3
                    left[row], right[row] = min(left[row], box[member, 0]), max(right[row], box[member, 2])
                    height[row] = max(height[row], y1[point] - y0[point])
                    point += 1
    slope, top, bottom, residual = np.zeros(count), np.empty((count, 2)), np.empty((count, 2)), np.zeros(count)
    _fit_lines(x, y0, y1, np.full(count, 3), height, slope, top, bottom, residual)
    return TextLines(slope, top, bottom, left, right, height, residual)


@kernel
def _fit_lines(
    x: Array,
    y0: Array,
    y1: Array,
    lengths: Array,
    height: Array,
    slope: Array,
    top: Array,
    bottom: Array,
    residual: Array,
) -> None:
    """Fill the last four arrays for each sequence, as `fit_text_lines` describes."""
    work_buffer = np.empty(len(x), np.float64)
    stop = 0
    for line in range(len(lengths)):
        count, stop = lengths[line], stop + lengths[line]
        xs, tops, bottoms = x[stop - count : stop], y0[stop - count : stop], y1[stop - count : stop]
        offsets = work_buffer[:count]
        min_cost = np.inf
        trials = 0 if count < 3 else min(count * (count // 2), MAX_TRIALS)
        for trial in range(trials):
            # Points are first paired with those half a line away, and then with closer ones.
            first_index = trial % count if count <= MAX_TRIALS else trial * count // MAX_TRIALS
            second_index = (first_index + count // 2 - trial // count) % count
            if xs[first_index] == xs[second_index]:
                continue
            trial_slope = (bottoms[second_index] - bottoms[first_index]) / (xs[second_index] - xs[first_index])
            cost = SLOPE_COST * abs(trial_slope) * height[line]
            cost += _measure_shortest_half(xs, bottoms, trial_slope, offsets) + _measure_shortest_half(
                xs, tops, trial_slope, offsets
            )
            if cost < min_cost:
                min_cost, slope[line] = cost, trial_slope
        min_separation = MIN_SEPARATION * height[line]
        residual[line] = max(
            _fit_two_lines(xs, tops, slope[line], min_separation, offsets, top[line]),
            _fit_two_lines(xs, bottoms, slope[line], min_separation, offsets, bottom[line]),
        )


@kernel
def _sort_offsets(x: Array, y: Array, slope: float, offsets: Array) -> None:
    """Fill `offsets` with `y - slope * x` in ascending order, by insertion sort."""
    for point in range(len(x)):
        offset, index = y[point] - slope * x[point], point
        while index > 0 and offsets[index - 1] > offset:
            offsets[index] = offsets[index - 1]
            index -= 1
        offsets[index] = offset


@kernel
def _measure_shortest_half(x: Array, y: Array, slope: float, offsets: Array) -> float:
    """Return the width of the narrowest band with over half of the points: twice the root of the median square."""
    _sort_offsets(x, y, slope, offsets)
    half, min_width = len(x) // 2, np.inf
    for low in range(len(x) - half):
        min_width = min(min_width, offsets[low + half] - offsets[low])
    return min_width


@kernel
def _fit_two_lines(x: Array, y: Array, slope: float, min_separation: float, offsets: Array, lines: Array) -> float:
    """Write to `lines` the offsets of the best two lines (equal if there is one), and return the max residual."""
    _sort_offsets(x, y, slope, offsets)
    count, total = len(x), offsets.sum()
    lines[0] = lines[1] = total / count
    upper_total = best = 0.0
    for upper_count in range(1, count):
        upper_total += offsets[upper_count - 1]
        upper, lower = upper_total / upper_count, (total - upper_total) / (count - upper_count)
        explained = upper_count * (count - upper_count) * (lower - upper) ** 2
        if lower - upper >= min_separation and explained > best:
            best, lines[0], lines[1] = explained, upper, lower
    residual = 0.0
    for offset in offsets:
        residual = max(residual, min(abs(offset - lines[0]), abs(offset - lines[1])))
    return residual
