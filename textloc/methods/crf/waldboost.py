"""WaldBoost over the windows of a pyramid level: a boosted sum with early rejection."""

from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.methods.crf.hog import CELL, CHANNELS, ORIENTATIONS, WINDOW

WINDOW_CELLS = WINDOW // CELL
STRIDE_CELLS = 2
STRIDE = STRIDE_CELLS * CELL
BINS = 8
# Added to a window's total gradient before a feature is divided by it, so that noise in a flat area stays small.
NOISE_FLOOR = 4.0 * WINDOW * WINDOW


class WaldBoost(NamedTuple):
    """Weak classifiers, each a lookup table indexed by two features. Field names are keys in crf.npz.

    A feature is the sum of one HOG channel over a rectangle, divided by the window's total gradient.
    """

    rectangle: Array  # (n, 2, 5) int64: left, top, right and bottom in cells, and the channel
    low: Array  # (n, 2) float32: a feature's bin is (feature - low) * gain, clipped
    gain: Array  # (n, 2) float32
    vote: Array  # (n, BINS, BINS) float32
    reject_below: Array  # (n,) float32: Wald's threshold on the sum of the votes so far


def score_windows(integral: Array, classifier: WaldBoost) -> Array:
    """Return the vote sum (rows, columns) of the windows at every STRIDE pixels; -inf for a rejected window."""
    corners = compute_corner_offsets(classifier.rectangle, integral.shape[1])
    return _run_cascade(integral, corners, classifier.low, classifier.gain, classifier.vote, classifier.reject_below)


def compute_corner_offsets(rectangle: Array, columns: int) -> Array:
    """Return the offsets (..., 4) of rectangle corners in a flattened integral image: two to add, two to subtract."""
    cells = rectangle[..., [1, 3, 1, 3]] * columns + rectangle[..., [0, 2, 2, 0]]
    return np.ascontiguousarray(cells * CHANNELS + rectangle[..., 4:], np.uint32)


@kernel
def _run_cascade(integral: Array, corners: Array, low: Array, gain: Array, vote: Array, reject_below: Array) -> Array:
    """Apply one weak classifier at a time to all active windows, compacting the survivors without branches."""
    rows = (integral.shape[0] - 1 - WINDOW_CELLS) // STRIDE_CELLS + 1
    columns = (integral.shape[1] - 1 - WINDOW_CELLS) // STRIDE_CELLS + 1
    scores, active_count = np.full((rows, columns), -np.inf, np.float32), 0
    origin = np.empty(rows * columns, np.uint32)
    total, norm = np.zeros(rows * columns, np.float32), np.empty(rows * columns, np.float32)
    for row in range(rows):
        top, bottom = row * STRIDE_CELLS, row * STRIDE_CELLS + WINDOW_CELLS
        for column in range(columns):
            left, right = column * STRIDE_CELLS, column * STRIDE_CELLS + WINDOW_CELLS
            gradient = integral[bottom, right, ORIENTATIONS] - integral[bottom, left, ORIENTATIONS]
            gradient -= integral[top, right, ORIENTATIONS] - integral[top, left, ORIENTATIONS]
            origin[active_count], norm[active_count] = (
                (top * integral.shape[1] + left) * CHANNELS,
                1 / (gradient + NOISE_FLOOR),
            )
            active_count += 1

    flat_integral, last_bin, zero = integral.ravel(), np.float32(BINS - 1), np.float32(0)
    for stage in range(len(vote)):
        a0, a1, a2, a3 = corners[stage, 0, 0], corners[stage, 0, 1], corners[stage, 0, 2], corners[stage, 0, 3]
        b0, b1, b2, b3 = corners[stage, 1, 0], corners[stage, 1, 1], corners[stage, 1, 2], corners[stage, 1, 3]
        a_low, a_gain, b_low, b_gain = low[stage, 0], gain[stage, 0], low[stage, 1], gain[stage, 1]
        for i in range(active_count):
            offset = origin[i]
            a = (
                np.float32(
                    np.int32(
                        flat_integral[offset + a0]
                        + flat_integral[offset + a1]
                        - flat_integral[offset + a2]
                        - flat_integral[offset + a3]
                    )
                )
                * norm[i]
            )
            b = (
                np.float32(
                    np.int32(
                        flat_integral[offset + b0]
                        + flat_integral[offset + b1]
                        - flat_integral[offset + b2]
                        - flat_integral[offset + b3]
                    )
                )
                * norm[i]
            )
            a, b = min(max((a - a_low) * a_gain, zero), last_bin), min(max((b - b_low) * b_gain, zero), last_bin)
            total[i] += vote[stage, np.uint32(a), np.uint32(b)]
        threshold, survivor_count = reject_below[stage], np.uint32(0)
        for i in range(active_count):
            score = total[i]
            origin[survivor_count], total[survivor_count], norm[survivor_count] = origin[i], score, norm[i]
            survivor_count += np.uint32(score >= threshold)
        active_count = np.int64(survivor_count)  # type: ignore[assignment]  # Numba's int() would keep it unsigned

    for i in range(active_count):
        top, left = divmod(origin[i] // CHANNELS, integral.shape[1])
        scores[top // STRIDE_CELLS, left // STRIDE_CELLS] = total[i]
    return scores
