"""Joining a drop cap, the enlarged initial of a paragraph, to the rest of its word."""

import numpy as np

from textloc.core.geometry_kernels import measure_quads
from textloc.core.vocabulary import is_known_word
from textloc.core.words import Words

MIN_HEIGHT_RATIO = 1.7  # of the initial to the rest of the word
MAX_DISTANCE = 1.2  # from the initial's top right corner to the rest's top left, in heights of the rest


def join_drop_caps(words: Words) -> Words:
    """Prefix each drop cap to the word at its top right if the two make a known word, and drop its own row."""
    texts = words.text.tolist()
    initials = [row for row, text in enumerate(texts) if text and len(text) == 1 and text.isupper()]
    if not initials:
        return words
    _, directions, _, heights = measure_quads(words.quad)
    corners, keep = words.quad.view(np.complex64)[..., 0], np.ones(len(words), bool)
    for initial in initials:
        is_adjacent = np.abs(corners[:, 0] - corners[initial, 1]) < MAX_DISTANCE * heights
        for row in np.flatnonzero(is_adjacent & (heights[initial] > MIN_HEIGHT_RATIO * heights)).tolist():
            rest = (texts[row] or "").rstrip(".,;:")
            is_separate_word = texts[initial] in "AIO" and len(rest) > 2 and is_known_word(rest)
            if rest and keep[initial] and is_known_word(texts[initial] + rest) and not is_separate_word:
                words.text[row], keep[initial] = texts[initial] + texts[row], False
                corners[row, ::3] += ((corners[initial, 0] - corners[row, 0]) / directions[row]).real * directions[row]
    return words[keep]
