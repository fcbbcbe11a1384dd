"""Derive stroke labels from word boxes."""

from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.methods.crf.strokes import Strokes
from textloc.training.crf.datasets import CrfSample

NOISE, TEXT, AMBIGUOUS = 0, 1, -1
# Stroke height as a fraction of word height: a letter exceeds the first, and noise is below the second.
MIN_LETTER_HEIGHT, MIN_FRAGMENT_HEIGHT = 0.42, 0.25


class StrokeLabels(NamedTuple):
    label: Array  # (n,)
    word: Array  # (n,): index of the labeled word that contains the stroke, or -1

    def select_rows(self, indices: Array) -> "StrokeLabels":
        return StrokeLabels(self.label[indices], self.word[indices])


def label_strokes(strokes: Strokes, sample: CrfSample) -> StrokeLabels:
    """Label a stroke TEXT if it lies in a word of `sample`, is tall enough, and has the word's foreground polarity.

    Letter fragments, and letters merged with some background, are AMBIGUOUS.
    """
    label, word = np.full(len(strokes.box), NOISE), np.full(len(strokes.box), -1)
    is_darker = (strokes.foreground - strokes.background).sum(axis=1) < 0
    x, width, height = strokes.center[:, 0], strokes.width, strokes.height
    for index, (quad, box) in enumerate(zip(sample.quad, sample.boxes, strict=True)):
        overlap_x, overlap_y = compute_axis_overlaps(strokes.box, box).T
        if sample.ignore[index]:
            label[(overlap_x > 0.6 * width) & (overlap_y > 0.6 * height) & (label != TEXT)] = AMBIGUOUS
            continue
        top, bottom = np.interp(x, *quad[[0, 1]].T), np.interp(x, *quad[[3, 2]].T)
        word_height = bottom - top
        overlap_y = np.minimum(strokes.box[:, 3], bottom) - np.maximum(strokes.box[:, 1], top)
        in_word = (
            (overlap_x > 0.6 * width)
            & (overlap_y > 0.75 * height)
            & (height > MIN_FRAGMENT_HEIGHT * word_height)
            & (label != TEXT)
        )
        is_complete = (
            in_word
            & (overlap_x > width - 0.2 * word_height)
            & (overlap_y > 0.87 * height)
            & (overlap_y > MIN_LETTER_HEIGHT * word_height)
        )
        if is_complete.any():
            votes = [
                _compute_profile_energy(strokes.box[is_complete & polarity_mask])
                for polarity_mask in (~is_darker, is_darker)
            ]
            in_word &= is_darker == (votes[1] > votes[0])
        label[in_word], word[in_word] = AMBIGUOUS, index
        letters = np.flatnonzero(is_complete & in_word)
        label[letters[~_is_fragment(strokes.box[letters])]] = TEXT
    return StrokeLabels(label, word)


def compute_axis_overlaps(boxes: Array, other_boxes: Array) -> Array:
    """Return the overlap (..., 2) of boxes along x and y; negative for a gap."""
    return np.minimum(boxes[..., 2:], other_boxes[..., 2:]) - np.maximum(boxes[..., :2], other_boxes[..., :2])


def _compute_profile_energy(boxes: Array) -> float:
    """Return the sum over pixel columns of the squared height of the tallest box in the column."""
    tallest = np.zeros(int(boxes[:, 2].max(initial=0)))
    for x0, y0, x1, y1 in boxes.astype(int):
        tallest[x0:x1] = np.maximum(tallest[x0:x1], y1 - y0)
    return float(tallest @ tallest)


def _is_fragment(boxes: Array) -> Array:
    """Return whether each box lies inside a clearly taller box that is no wider than a letter."""
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    inside = compute_axis_overlaps(boxes[:, None], boxes).clip(0).prod(axis=2) > 0.9 * (width * height)[:, None]
    return (inside & (0.8 * height > height[:, None]) & (width < 1.3 * height)).any(axis=1)
