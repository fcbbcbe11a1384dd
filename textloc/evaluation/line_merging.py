"""Merging detected words into lines, to score them against labels of lines or form fields."""

from typing import Any

import numpy as np

from textloc.core.array_types import Array
from textloc.core.geometry import boxes_to_quads, compute_quad_axes
from textloc.evaluation.box_table import pad_vertices
from textloc.evaluation.labels import Labels
from textloc.evaluation.overlaps import compute_quad_overlaps
from textloc.evaluation.text_normalization import normalize_transcription

# A detection is assigned to a label that contains more than this fraction of its area.
MIN_FRACTION_INSIDE = 0.5


def merge_by_label(labels: Labels, quad: Array, text: Array) -> tuple[Array, Array]:
    """Merge the detections that lie inside the same label, and leave the others unchanged.

    The labels define the lines, because data sets disagree on whether a wide gap or a tab ends one.

    Args:
        labels: The line labels of one image.
        quad: The detections, shape (n, vertices, 2), in pixels.
        text: Their recognized texts, shape (n,).

    Returns:
        The polygons (m, vertices, 2) and texts (m,) after merging, with m <= n.
    """
    pairs = compute_quad_overlaps(labels.outline, quad)
    fraction_inside = np.round(pairs.area_precision, 3)
    # Sorted from worst to best, so that the last label of a detection is the smallest with the largest fraction.
    order = np.lexsort((-pairs.label_area, fraction_inside))
    order = order[fraction_inside[order] > MIN_FRACTION_INSIDE]
    word_labels = np.full(len(quad), -1)
    word_labels[pairs.detection_index[order]] = pairs.label_index[order]

    quad, text, keep_mask = np.array(quad, np.float32), np.array(text, object), np.ones(len(quad), bool)
    for label in np.flatnonzero(np.bincount(word_labels + 1)[1:] > 1):
        words = np.flatnonzero(word_labels == label)
        quad[words[0]], text[words[0]] = _merge_words(labels.quad[label], labels.text[label], quad[words], text[words])
        keep_mask[words[1:]] = False
    return quad[keep_mask], text[keep_mask]


def _merge_words(label_quad: Array, transcription: Any, quad: Array, text: Array) -> tuple[Array, str]:
    """Return the rectangle around the words, aligned with the long axis of `label_quad`, and their joined text."""
    x, y = max(compute_quad_axes(label_quad), key=np.linalg.norm)
    rotation = np.array([[x, -y], [y, x]]) / np.hypot(x, y)
    aligned = quad @ rotation
    rectangle = boxes_to_quads(np.concatenate([aligned.min(axis=(0, 1)), aligned.max(axis=(0, 1))])) @ rotation.T
    # Not every tool lists words in reading order, and a label's first corner need not be at the start of its text.
    sorted_text = text[np.argsort(aligned[..., 0].mean(axis=1))]
    candidates = [" ".join(filter(None, words)) for words in (text, sorted_text, sorted_text[::-1])]
    expected = normalize_transcription(transcription)
    return pad_vertices(rectangle, quad.shape[1]), max(
        candidates, key=lambda candidate: normalize_transcription(candidate) == expected
    )
