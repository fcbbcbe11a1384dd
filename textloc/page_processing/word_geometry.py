"""Geometry for combining words that come from different parts or sources of one page."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from textloc.core.array_types import Array
from textloc.core.overlap import compute_overlap_ratio, find_overlapping_pairs
from textloc.core.words import Words

MIN_OVERLAP_RATIO = 0.3  # of either word, for two words to occupy the same position


def transform_words(words: Words, origin: Array | tuple[float, float], scale: Array | float = 1.0) -> Words:
    """Scale the coordinates of `words` by `scale` (a number, or one per axis), then translate them by `origin`."""
    quad = (words.quad * scale + origin).astype(np.float32)
    return replace(words, quad=quad, curve_offset=words.curve_offset * np.float32(np.mean(scale)))


def iter_overlaps(quads: Array) -> Iterator[tuple[int, int]]:
    """Yield the index pairs i < j of `quads` (n, 4, 2) that overlap by `MIN_OVERLAP_RATIO`, in ascending order."""
    if len(quads) < 2:
        return
    first_indices, second_indices = find_overlapping_pairs(quads, np.zeros(len(quads)))
    for first_index, second_index in zip(first_indices.tolist(), second_indices.tolist(), strict=True):
        first, second = quads[first_index], quads[second_index]
        ratio = max(compute_overlap_ratio(first, 0.0, second, 0.0), compute_overlap_ratio(second, 0.0, first, 0.0))
        if ratio >= MIN_OVERLAP_RATIO:
            yield first_index, second_index
