"""Train the WaldBoost classifier of 16x16 windows: Real AdaBoost, Wald's thresholds and hard negative mining."""

from collections.abc import Sequence

import numpy as np

from textloc.core.array_types import Array
from textloc.core.geometry import compute_quad_sizes
from textloc.methods.crf.hog import BORDER, CELL, CHANNELS, WINDOW, build_hog_pyramid
from textloc.methods.crf.regions import TEXT_HEIGHT, compute_window_centers
from textloc.methods.crf.waldboost import (
    BINS,
    NOISE_FLOOR,
    STRIDE_CELLS,
    WINDOW_CELLS,
    WaldBoost,
    compute_corner_offsets,
    score_windows,
)
from textloc.training.crf.datasets import CrfSample

# Cumulative number of weak classifiers after each round. Surviving negatives are resampled before each round.
ROUNDS = (8, 40, 130, 400)
FEATURE_COUNT = 1000
FEATURES_PER_STEP = 40  # candidates for each of a weak classifier's two features
SAMPLES_PER_STEP = 6000  # drawn by weight to choose the features; the votes are fitted on all samples
NEGATIVE_COUNT = 60_000
POSITIVES_PER_WORD = {True: 40, False: 8}  # keyed by `is_real`
SHRINKAGE = 0.4
MISS_RATE = 0.08  # Wald's alpha: the likelihood ratio of text below which a window is rejected
# Word height divided by TEXT_HEIGHT: windows are positive in the first range and negative outside the second.
POSITIVE_SIZE_RANGE = (0.85, 1.18)
IGNORED_SIZE_RANGE = (0.5, 2.0)
INTEGRAL_SIDE = WINDOW_CELLS + 1


def train_windows(samples: Sequence[CrfSample], random: np.random.Generator) -> WaldBoost:
    """Train the window classifier on `samples`, in the rounds given by ROUNDS."""
    rectangles = _generate_rectangles(random)
    positives = _compute_features(
        np.concatenate([_sample_positive_windows(sample, random) for sample in samples]), rectangles
    )
    low, high = np.quantile(positives[:, :: 1 + positives.shape[1] // 3000], [0.02, 0.98], axis=1).astype(np.float32)
    gain = (BINS - 1) / np.maximum(high - low, 1e-4)
    low -= 0.5 / gain

    def quantize_features(features: Array) -> Array:
        features -= low[:, None]
        features *= gain[:, None]
        return np.clip(features, 0, BINS - 1, out=features).astype(np.uint8)

    positives = quantize_features(positives)
    pairs, votes, thresholds = np.zeros((0, 2), int), np.zeros((0, BINS, BINS), np.float32), np.zeros(0, np.float32)
    for length in ROUNDS:
        classifier = WaldBoost(rectangles[pairs], low[pairs], gain[pairs], votes, thresholds)
        windows, survival_rate = _sample_negative_windows(samples, classifier, random)
        bins = np.concatenate([positives, quantize_features(_compute_features(windows, rectangles))], axis=1)
        is_text = np.arange(bins.shape[1]) < positives.shape[1]
        # The fraction of its class that each sample represents.
        mass = np.where(is_text, 1 / positives.shape[1], survival_rate / len(windows))
        total = np.zeros(len(mass))
        for step in range(length):
            if step == len(votes):
                pair, vote = _fit_weak_classifier(
                    bins, is_text, mass * np.exp(np.where(is_text, -total, total)), random
                )
                pairs, votes = np.vstack([pairs, pair]), np.concatenate([votes, vote[None]])
            total += votes[step][bins[pairs[step, 0]], bins[pairs[step, 1]]]
            if step == len(thresholds):
                thresholds = np.append(thresholds, _compute_wald_threshold(total, is_text, mass))
            mass[total < thresholds[step]] = 0
    return WaldBoost(rectangles[pairs], low[pairs], gain[pairs], votes, thresholds)


def label_windows(sample: CrfSample, scale: float, x: Array, y: Array) -> tuple[Array, Array]:
    """Label the grid of windows centered at `x` and `y` (image pixels) on the level at `scale`.

    Returns:
        For each window, the index of the word for which it is a positive or -1, and whether it is a negative.
    """
    word = np.full((len(y), len(x)), -1)
    negative = np.ones(word.shape, bool)
    half_window = WINDOW / 2 * scale
    for index, ((x0, y0, x1, y1), height) in enumerate(
        zip(sample.boxes, compute_quad_sizes(sample.quad)[1], strict=True)
    ):
        size = height / (TEXT_HEIGHT * scale)
        if sample.ignore[index] or IGNORED_SIZE_RANGE[0] < size < IGNORED_SIZE_RANGE[1]:
            negative[
                np.ix_(
                    (y > y0 - half_window / 2) & (y < y1 + half_window / 2),
                    (x > x0 - half_window) & (x < x1 + half_window),
                )
            ] = False
        if not sample.ignore[index] and POSITIVE_SIZE_RANGE[0] < size < POSITIVE_SIZE_RANGE[1]:
            tolerance = max((x1 - x0) / 2 - 0.6 * half_window, CELL * scale)
            quad = sample.quad[index]
            center_y = np.interp(x, *((quad[[0, 1]] + quad[[3, 2]]) / 2).T)
            word[(abs(y[:, None] - center_y) <= CELL * scale) & (abs(x - (x0 + x1) / 2) <= tolerance)] = index
    return word, negative


def _sample_positive_windows(sample: CrfSample, random: np.random.Generator) -> Array:
    """Sample windows on the words at every cell offset, not only at the scan stride, including mirrored ones."""
    patches, words = [np.zeros((0, INTEGRAL_SIDE, INTEGRAL_SIDE, CHANNELS), np.int32)], [np.zeros(0, int)]
    for view in () if sample.ignore.all() else (sample, _mirror_sample(sample)) if sample.is_real else (sample,):
        for level in build_hog_pyramid(view.pixels):
            y, x = (
                (np.arange(n - WINDOW_CELLS) * CELL + WINDOW / 2 - BORDER) * level.scale
                for n in level.integral.shape[:2]
            )
            word, _ = label_windows(view, level.scale, x, y)
            rows, columns = np.nonzero(word >= 0)
            patches.append(_extract_windows(level.integral, rows, columns))
            words.append(word[rows, columns])
    word = np.concatenate(words)
    return np.concatenate(patches)[
        random.random(len(word)) * np.bincount(word)[word] < POSITIVES_PER_WORD[sample.is_real]
    ]


def _mirror_sample(sample: CrfSample) -> CrfSample:
    quad = sample.quad[:, [1, 0, 3, 2]] * (-1, 1) + (sample.pixels.shape[1], 0)
    return CrfSample.from_labels(sample.pixels[:, ::-1], quad, sample.ignore)


def _sample_negative_windows(
    samples: Sequence[CrfSample], classifier: WaldBoost, random: np.random.Generator
) -> tuple[Array, float]:
    """Sample the negative windows that `classifier` accepts; also return its acceptance rate on negatives."""
    patches, negative_count, survivor_count = [], 0, 0
    pixels = sum(sample.pixels.size for sample in samples)
    for sample in samples:
        level_candidates = []
        for level in build_hog_pyramid(sample.pixels):
            is_accepted = np.isfinite(score_windows(level.integral, classifier))
            y, x = (compute_window_centers(count, level.scale) for count in is_accepted.shape)
            _, negative = label_windows(sample, level.scale, x, y)
            level_candidates.append((level, np.flatnonzero(is_accepted & negative), len(x)))
            negative_count += negative.sum()
            survivor_count += len(level_candidates[-1][1])
        # Oversample the coarse levels, which have few windows.
        level_weights = np.array([len(flat) * level.scale**0.7 for level, flat, _ in level_candidates]) + 1e-9
        counts = random.multinomial(
            1 + NEGATIVE_COUNT * sample.pixels.size // pixels, level_weights / level_weights.sum()
        )
        for (level, flat, width), count in zip(level_candidates, counts, strict=True):
            rows, columns = np.divmod(random.choice(flat, min(count, len(flat)), replace=False), width)
            patches.append(_extract_windows(level.integral, rows * STRIDE_CELLS, columns * STRIDE_CELLS))
    return np.concatenate(patches), survivor_count / negative_count


def _extract_windows(integral: Array, rows: Array, columns: Array) -> Array:
    """Return the patches (n, INTEGRAL_SIDE, INTEGRAL_SIDE, CHANNELS) of `integral` at the given top-left cells."""
    steps = np.arange(INTEGRAL_SIDE)
    return integral[(rows[:, None] + steps)[:, :, None], (columns[:, None] + steps)[:, None, :]]


def _generate_rectangles(random: np.random.Generator) -> Array:
    """Generate the feature pool. The first feature is the window's total gradient, which measures contrast."""
    spans = np.array([(start, end) for end in range(INTEGRAL_SIDE) for start in range(end)])
    x_spans, y_spans = spans[random.integers(len(spans), size=(2, FEATURE_COUNT))]
    channel = random.integers(CHANNELS, size=FEATURE_COUNT)
    rectangles = np.column_stack([x_spans[:, 0], y_spans[:, 0], x_spans[:, 1], y_spans[:, 1], channel])
    rectangles[:CHANNELS] = [(0, 0, WINDOW_CELLS, WINDOW_CELLS, c) for c in reversed(range(CHANNELS))]
    return rectangles


def _compute_features(windows: Array, rectangles: Array) -> Array:
    """Compute the feature values (features, windows) as `score_windows` does."""
    flat = np.ascontiguousarray(windows.reshape(len(windows), -1).T)
    sums = np.empty((len(rectangles), len(windows)), np.float32)
    for row, (a, b, c, d) in zip(sums, compute_corner_offsets(rectangles, INTEGRAL_SIDE), strict=True):
        row[:] = flat[a] + flat[b] - flat[c] - flat[d]
    sums /= sums[0] + np.float32(NOISE_FLOOR)
    return sums


def _fit_weak_classifier(
    bins: Array, is_text: Array, weight: Array, random: np.random.Generator
) -> tuple[Array, Array]:
    """Greedily select the feature pair that best separates the weighted classes; return it and its vote table."""
    weight = weight / np.where(is_text, weight[is_text].sum(), weight[~is_text].sum())
    sample_indices = np.searchsorted(np.cumsum(weight), np.linspace(0, 2, SAMPLES_PER_STEP + 2)[1:-1])
    cell, pair = is_text[sample_indices].astype(np.intp), []
    for size in (BINS, BINS * BINS):
        candidates = random.choice(len(bins), FEATURES_PER_STEP, replace=False)
        counts = np.array(
            [np.bincount(cell * BINS + bins[feature][sample_indices], minlength=2 * size) for feature in candidates]
        )
        pair.append(candidates[np.sqrt(counts[:, :size] * counts[:, size:]).sum(axis=1).argmin()])
        cell = cell * BINS + bins[pair[-1]][sample_indices]
    cell = (is_text * BINS + bins[pair[0]]) * BINS + bins[pair[1]]
    non_text, text = np.bincount(cell, weight, 2 * BINS * BINS).reshape(2, BINS, BINS) + 0.1 / BINS**2
    return np.array(pair), (SHRINKAGE * 0.5 * np.log(text / non_text)).astype(np.float32)


def _compute_wald_threshold(total: Array, is_text: Array, mass: Array) -> np.float32:
    """Return the vote sum below which the likelihood ratio of text is less than MISS_RATE."""
    order = np.argsort(total)
    cumulative_gain = np.cumsum(np.where(is_text, -mass, MISS_RATE * mass)[order])
    return np.float32(total[order[cumulative_gain.argmax()]] - 1e-4)
