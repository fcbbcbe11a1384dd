"""Word outlines: bands between two parallel lines that include dots and accents."""

from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.spatial_index import find_points_in_windows
from textloc.methods.mser.boosted_trees import stack_columns
from textloc.methods.mser.regions import Regions
from textloc.methods.mser.sequences import RegionSequences
from textloc.methods.mser.shape_features import CONTRAST

# A word takes its line's slope only if that reduces its height below this fraction of the horizontal outline's.
MAX_SLANTED_HEIGHT_RATIO = 0.88
# A diacritic's height range, maximum width and maximum gap above its letter, in letter heights.
MARK_HEIGHTS, MARK_WIDTH, MARK_GAP = (0.1, 0.42), 0.7, 0.3
# The maximum intensity difference between a diacritic and its letter, as a fraction of the letter's contrast.
MAX_MARK_INTENSITY_DIFFERENCE = 0.5


class WordOutlines(NamedTuple):
    """Bands from `x0` to `x1` between the lines `y = slope * x + top` and `y = slope * x + bottom`; shapes (n,)."""

    x0: Array
    top: Array
    x1: Array
    bottom: Array
    slope: Array

    @property
    def width(self) -> Array:
        return self.x1 - self.x0

    @property
    def height(self) -> Array:
        return self.bottom - self.top

    @property
    def center(self) -> Array:
        x = (self.x0 + self.x1) / 2
        return np.stack([x, self.slope * x + (self.top + self.bottom) / 2], axis=1)

    def select_rows(self, rows: Array) -> "WordOutlines":
        return WordOutlines(*(column[rows] for column in self))

    def add_margins(self, margins: Array) -> "WordOutlines":
        """Extend the left, top, right and bottom edges by `margins`, shape (4,), in units of the height."""
        left, top, right, bottom = margins[:, None] * self.height
        return WordOutlines(self.x0 - left, self.top - top, self.x1 + right, self.bottom + bottom, self.slope)

    def compute_overlap(self, other: "WordOutlines") -> tuple[Array, Array]:
        """Return the element-wise overlap with `other` in x and in y, in pixels; negative if disjoint."""
        x0, x1 = np.maximum(self.x0, other.x0), np.minimum(self.x1, other.x1)
        shift = (other.slope - self.slope) * (x0 + x1) / 2
        return x1 - x0, np.minimum(self.bottom, other.bottom + shift) - np.maximum(self.top, other.top + shift)

    def to_quads(self) -> Array:
        """Return rotated rectangles with the same horizontal extent, shape (n, 4, 2)."""
        cos = 1 / np.hypot(1, self.slope)
        sin, height = self.slope * cos, self.height * cos
        length = np.maximum(self.width - height * np.abs(sin), self.width / 2) / cos
        half_length = np.stack([cos, sin], axis=1) * length[:, None] / 2
        half_height = np.stack([-sin, cos], axis=1) * height[:, None] / 2
        return self.center[:, None] + np.stack(
            [
                -half_length - half_height,
                half_length - half_height,
                half_length + half_height,
                half_height - half_length,
            ],
            axis=1,
        )


def compute_word_outlines(regions: Regions, words: RegionSequences, slope: Array) -> WordOutlines:
    """Return the outline of each of `words`, given the slope of its line, shape (words,)."""
    x0, _, x1, y1 = regions.box[words.members].T
    y0 = find_diacritic_tops(regions, words.members)
    rise = slope[words.sequence_index] * (x0 + x1) / 2
    horizontal = np.stack([words.reduce_min(y0), words.reduce_max(y1)])
    slanted = np.stack([words.reduce_min(y0 - rise), words.reduce_max(y1 - rise)])
    is_slanted = slanted[1] - slanted[0] < MAX_SLANTED_HEIGHT_RATIO * (horizontal[1] - horizontal[0])
    top, bottom = np.where(is_slanted, slanted, horizontal)
    return WordOutlines(words.reduce_min(x0), top, words.reduce_max(x1), bottom, slope * is_slanted)


def find_diacritic_tops(regions: Regions, letters: Array) -> Array:
    """Return the top y of each region in `letters`, or that of the dot or accent above it; shape (letters,)."""
    (x0, top, x1, _), height = regions.box[letters].T.copy(), regions.height[letters]
    low = stack_columns(x0, top - MARK_GAP * height, MARK_HEIGHTS[0] * height)
    high = stack_columns(x1 + MARK_HEIGHTS[0] * height, top, MARK_HEIGHTS[1] * height)  # italics lean to the right
    points = stack_columns(regions.center[:, 0], regions.box[:, 3], regions.height)
    letter_index, mark = find_points_in_windows(points, regions.tree, low, high, regions.tree[letters])
    letter = letters[letter_index]
    is_diacritic = (
        (regions.width[mark] <= MARK_WIDTH * height[letter_index])
        & (
            np.abs(regions.intensity[mark] - regions.intensity[letter])
            <= MAX_MARK_INTENSITY_DIFFERENCE * regions.shape[letter, CONTRAST]
        )
        & (np.abs(np.log2(regions.stroke[mark] / regions.stroke[letter])) <= 1.2)
    )
    np.minimum.at(top, letter_index[is_diacritic], regions.box[mark[is_diacritic], 1])
    return top
