"""The stages of the hybrid method, from an image to word candidates."""

from dataclasses import replace

import numpy as np

from textloc.core.array_types import Array
from textloc.core.geometry_kernels import measure_quads
from textloc.core.line_grouping import group_words_into_lines
from textloc.core.words import Words
from textloc.methods.hybrid.config import HybridConfig
from textloc.methods.hybrid.detection_model import DetectionModel
from textloc.methods.hybrid.multiscale import MultiscaleSearch
from textloc.methods.hybrid.nms import merge_candidates
from textloc.methods.hybrid.vertical_text import align_vertical_letters
from textloc.picture import Picture

MIN_SIDE_LENGTH = 8  # pixels; no word fits in a narrower image
MIN_STEEP_ANGLE = 60  # degrees


def detect_words(image: Picture, model: DetectionModel, config: HybridConfig) -> Words:
    """Run the detection passes, suppress duplicate candidates, and group the rest into lines.

    Returns:
        Words without text, in pixels of the full-size `image`. A word may be upside down.
    """
    if min(image.width, image.height) < MIN_SIDE_LENGTH:
        return Words.create_empty()
    passes = [candidates for candidates in MultiscaleSearch(image, model, config) if len(candidates.quad)]
    if not any(max(candidates.score.tolist()) >= config.min_peak_score for candidates in passes):
        return Words.create_empty()
    candidates = merge_candidates(passes)
    candidates = candidates._replace(quad=align_vertical_letters(candidates.quad))
    is_flipped, line = compute_flip_mask(candidates.quad), np.empty(len(candidates.quad), np.int32)
    quad = np.where(is_flipped[:, None, None], candidates.quad[:, [2, 3, 0, 1]], candidates.quad)
    for line_index, words in enumerate(group_words_into_lines(quad)):
        line.put(words, line_index)
    curve_offset = np.where(is_flipped, -candidates.curve_offset, candidates.curve_offset) * measure_quads(quad)[3]
    return replace(Words.from_detections(quad, line, candidates.score), curve_offset=curve_offset.astype(np.float32))


def compute_flip_mask(quad: Array) -> Array:
    """Return the mask of the steep quads to rotate by 180 degrees, so that words at 89 and -89 degrees agree."""
    angle = np.angle(measure_quads(quad)[1], deg=True)
    steep_angles = angle[np.abs(angle) > MIN_STEEP_ANGLE] % 180
    if len(steep_angles) < 2:
        return np.zeros(len(quad), bool)
    # Directions wrap around in the widest gap between the words' angles.
    sorted_angles = np.sort(np.append(steep_angles, (MIN_STEEP_ANGLE, 180 - MIN_STEEP_ANGLE)))
    wrap_angle = sorted_angles[np.diff(sorted_angles).argmax() :][:2].mean()
    return (angle > wrap_angle) | (angle <= wrap_angle - 180)
