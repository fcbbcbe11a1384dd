"""Transcribed line images: their foreground, and the alignment of their words with its gaps."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.kernels import kernel
from textloc.recognition.crop_normalization import CROP_HEIGHT
from textloc.recognition.scripts import TimestepClass, arrange_words, classify_text
from textloc.training.line_formats import decode_rgb

MIN_RULE_LENGTH = 45  # pixels; a longer horizontal run is a ruled line
FOREGROUND_LEVEL = 70  # of 255
CENTER_ROWS = slice(CROP_HEIGHT // 4 + 1, 3 * CROP_HEIGHT // 4)  # a component outside them belongs to an adjacent line
SHEARS = (0.0, 0.3, 0.6, -0.25)
NARROW_CHARACTERS, WIDE_CHARACTERS = frozenset("iIljftrs.,:;'’!()-1ا،"), frozenset("mwMW")
MAX_WIDTH_ERROR = 2.8  # standard deviations of a word's width, in an accepted alignment
WIDTH_DEVIATION = 0.5  # mean character widths, for a word of one character
GAP_WEIGHT = 4.0


@kernel
def align_words(starts: Array, stops: Array, lengths: Array) -> tuple[Array, float]:
    """Partition runs of foreground columns into words, preferring wide gaps and widths that fit the text.

    Args:
        starts, stops: Column range of each run, shape (runs,), from left to right.
        lengths: Expected relative width of each word, shape (words,), with words <= runs.

    Returns:
        The index of each word's first run followed by the run count, and the largest width error
        in standard deviations.
    """
    run_count, word_count = len(starts), len(lengths)
    gap_widths = np.sort(starts[1:] - stops[:-1])
    unit = (stops[-1] - starts[0] - gap_widths[run_count - word_count :].sum()) / lengths.sum()
    costs = np.full((word_count + 1, run_count + 1), np.inf)
    previous, errors = np.zeros(costs.shape, np.int64), np.zeros(costs.shape)
    costs[0, 0] = 0
    for word in range(word_count):
        for stop in range(word + 1, run_count + 1):
            for first in range(word, stop):
                width = (stops[stop - 1] - starts[first]) / unit
                error = abs(width - lengths[word]) / (WIDTH_DEVIATION * np.sqrt(lengths[word] + 0.5))
                gap_bonus = GAP_WEIGHT * np.log(starts[first] - stops[first - 1] + 1.0) if first else 0.0
                cost = costs[word, first] + error**2 / 2 - gap_bonus
                if cost < costs[word + 1, stop]:
                    costs[word + 1, stop], previous[word + 1, stop] = cost, first
                    errors[word + 1, stop] = max(errors[word, first], error)
    boundaries = np.full(word_count + 1, run_count)
    for word in range(word_count, 0, -1):
        boundaries[word - 1] = previous[word, boundaries[word]]
    return boundaries, errors[word_count, run_count]


def _estimate_width(word: str) -> float:
    return sum(
        0.6 if letter in NARROW_CHARACTERS else 1.45 if letter in WIDE_CHARACTERS or letter.isupper() else 1.0
        for letter in word
    )


@dataclass
class TextLine:
    """One transcribed line. Its image is decoded on first use.

    Attributes:
        text: The transcription, in logical order.
        encoded_image: The line's image file.
    """

    text: str
    encoded_image: bytes

    @cached_property
    def words(self) -> list[str]:
        """The words from left to right."""
        return arrange_words(self.text)

    @cached_property
    def script_class(self) -> TimestepClass:
        script_class = classify_text(self.text)
        return TimestepClass.DOCUMENT if script_class == TimestepClass.EUROPEAN else script_class

    @cached_property
    def foreground(self) -> Pixels:
        """Shape (HEIGHT, width): 0 for the paper, 255 for the darkest strokes."""
        gray = cv2.cvtColor(decode_rgb(self.encoded_image), cv2.COLOR_RGB2GRAY)
        gray = cv2.resize(
            gray, (max(round(gray.shape[1] * CROP_HEIGHT / len(gray)), 8), CROP_HEIGHT), None, 0, 0, cv2.INTER_AREA
        )
        darkest, paper = np.percentile(gray[:, ::2], (1, 65))
        gain = 255 / max(paper - darkest, 20)
        return cv2.addWeighted(gray, -gain, gray, 0, gain * paper)

    @cached_property
    def _stroke_pixels(self) -> tuple[Array, Array]:
        """The rows and columns of this line's strokes, without ruled lines and adjacent lines."""
        mask = (self.foreground > FOREGROUND_LEVEL).astype(np.uint8)
        rules = cv2.morphologyEx(cv2.dilate(mask, np.ones((2, 3))), cv2.MORPH_OPEN, np.ones((1, MIN_RULE_LENGTH)))
        mask &= 1 - (rules & (1 - cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((4, 1)))))
        _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask)
        top, height, area = statistics[:, [cv2.CC_STAT_TOP, cv2.CC_STAT_HEIGHT, cv2.CC_STAT_AREA]].T
        is_adjacent = ((top == 0) & (height <= CENTER_ROWS.start)) | (
            (top + height == CROP_HEIGHT) & (top >= CENTER_ROWS.stop)
        )
        rows, columns = np.nonzero(mask & (~is_adjacent & (area > 2))[labels])
        return (rows, columns) if len(rows) else (np.array([0, CROP_HEIGHT - 1]), np.array([0, mask.shape[1] - 1]))

    @cached_property
    def box(self) -> Array:
        """(left, top, right, bottom) of the whole line."""
        rows, _ = self._stroke_pixels
        top, bottom = np.percentile(rows, (0.2, 99.8))
        return np.array([0, top, self.foreground.shape[1], max(bottom + 1, top + CROP_HEIGHT / 3)])

    @cached_property
    def word_boxes(self) -> Array:
        """Shape (words, 4), or (0, 4) if the transcription does not fit the gaps."""
        rows, columns = self._stroke_pixels
        upright_columns = [
            np.round(columns + shear * (rows - CROP_HEIGHT / 2)).astype(int) + CROP_HEIGHT for shear in SHEARS
        ]
        positions = min(upright_columns, key=lambda values: np.count_nonzero(np.bincount(values)))
        starts, stops = np.flatnonzero(np.diff(np.bincount(positions) > 0, prepend=0, append=0)).reshape(-1, 2).T
        if len(starts) < len(self.words):
            return np.empty((0, 4))
        boundaries, error = align_words(starts.copy(), stops.copy(), np.array(list(map(_estimate_width, self.words))))
        if error > MAX_WIDTH_ERROR:
            return np.empty((0, 4))
        word_indices = np.searchsorted(starts[boundaries[1:-1]], positions, "right")
        masks = (word_indices == index for index in range(len(self.words)))
        return np.array(
            [(columns[mask].min(), rows[mask].min(), columns[mask].max() + 1, rows[mask].max() + 1) for mask in masks],
            float,
        )
