"""Text region estimation (section III): maps of text confidence and text scale."""

from typing import NamedTuple

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.methods.crf.hog import BORDER, PYRAMID_STEP, WINDOW, build_hog_pyramid
from textloc.methods.crf.waldboost import STRIDE, WaldBoost, score_windows

MAP_STEP = 4  # image pixels per map cell
TEXT_HEIGHT = 12.5  # word height in pixels at scale 1
# Prior log odds against text. The true prior is larger; this value favors recall.
PRIOR_AGAINST_TEXT = 4.5
# Where no window is confident, the scale tends to that of typical signs, weighted as one low-confidence window.
DEFAULT_SCALE = 4.0
DEFAULT_SCALE_WEIGHT = 1e-3


class TextMaps(NamedTuple):
    """Maps with one value per MAP_STEP x MAP_STEP pixels."""

    confidence: Array  # (rows, columns) float32, 0 to 1
    scale: Array  # (rows, columns) float32: local text height divided by TEXT_HEIGHT
    by_level: Array  # (levels, rows, columns) float32: the confidence in text at scale PYRAMID_STEP ** level


def estimate_text_maps(pixels: Pixels, classifier: WaldBoost) -> TextMaps:
    """Score every window of the pyramid and project the scores onto the maps. `pixels` must be at least 8 x 8."""
    size = (-(-pixels.shape[1] // MAP_STEP), -(-pixels.shape[0] // MAP_STEP))
    by_level = np.stack(
        [
            _project_scores(score_windows(level.integral, classifier), level.scale, size)
            for level in build_hog_pyramid(pixels)
        ]
    )
    log_scales = np.arange(len(by_level), dtype=np.float32) * np.float32(np.log(PYRAMID_STEP))
    # A coarse window covers a large area, so it gets less weight at each position.
    weight = np.square(np.square(by_level)) * np.exp(-log_scales)[:, None, None]
    log_scale = np.tensordot(log_scales, weight, 1) + DEFAULT_SCALE_WEIGHT * float(np.log(DEFAULT_SCALE))
    return TextMaps(by_level.max(axis=0), np.exp(log_scale / (weight.sum(axis=0) + DEFAULT_SCALE_WEIGHT)), by_level)


def compute_window_centers(count: int, scale: float) -> Array:
    """Return the centers, in image pixels, of the first `count` windows along one axis of the level at `scale`."""
    return (np.arange(count) * STRIDE + WINDOW / 2 - BORDER) * scale


def _project_scores(scores: Array, scale: float, size: tuple[int, int]) -> Array:
    """Convert one level's scores to probabilities, spread each over its window, and resample to the map size."""
    probability = 1 / (1 + np.exp(np.minimum(PRIOR_AGAINST_TEXT - 2 * scores, 30)))
    spread = cv2.blur(cv2.dilate(probability, np.ones((3, 3), np.uint8)), (3, 1))
    zoom = STRIDE * scale / MAP_STEP
    shift = compute_window_centers(1, scale)[0] / MAP_STEP - 0.5
    return cv2.warpAffine(spread, np.array([[zoom, 0, shift], [0, zoom, shift]]), size, borderMode=cv2.BORDER_REPLICATE)
