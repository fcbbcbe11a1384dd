"""Repair of the words whose character order or boundaries PDFium reconstructs wrongly.

A PDF stores positioned glyphs, not words. PDFium's reconstruction is unreliable for bidirectional text, for columns of
separately placed glyphs, for Indic text in visual order, and for letter-spaced text. Words that glyph positions cannot
repair are marked as unreliable, and are left to OCR.
"""

import re
import unicodedata

import numpy as np

from textloc.core.array_types import Array
from textloc.core.geometry import compute_bounding_boxes
from textloc.core.unspaced_scripts import UNSPACED_PATTERN
from textloc.io.decoding.pdf.text_extraction import BRAHMIC_PATTERN, PdfCharacters, PdfWords, group_words

MIN_SPACED_LETTERS = 4  # in a row, for letter-spaced text
MIN_COLUMN_LENGTH, MAX_COLUMN_WIDTH = 3, 1.3  # characters; line heights
# Two words are adjacent if the gap between their boxes is less than these fractions of the line height.
MAX_SPACED_GAP, MAX_COLUMN_GAP, MAX_TOUCHING_GAP = 1.0, 0.6, 0.2

_COMPLEX_CHARACTER = re.compile("[\u0590-\u17ff\u2e80-\U0003ffff]")  # Hebrew to Khmer, and East Asian scripts
_RTL_CHARACTER = re.compile("[\u0590-\u08ff]")
_SIMPLE_RTL_WORD = re.compile(
    "[\u05d0-\u05f4\u0620-\u064a\u066e\u066f\u0671-\u06d3\u0750-\u077f]+[.,:;!?\u060c\u061b\u061f]?"
)


def build_words(characters: PdfCharacters) -> tuple[PdfCharacters, PdfWords, Array]:
    """Return the reordered characters, their words, and a mask (words,) of the words that are reliable."""
    words = group_words(characters)
    if not _COMPLEX_CHARACTER.search("".join(words.text)):
        return characters, words, ~_find_spaced_letters(words)
    characters = _join_columns(characters, words)
    words = group_words(characters)
    is_unreliable = _find_spaced_letters(words) | _repair_rtl_words(characters, words)
    # A word that starts with a vowel sign shows that its font's text is in visual order.
    is_brahmic = np.array([bool(BRAHMIC_PATTERN.match(text)) for text in words.text])
    starts_with_mark = is_brahmic & [unicodedata.category(text[0]).startswith("M") for text in words.text]
    word_fonts = characters.font_index[words.start]
    return characters, words, ~(is_unreliable | (is_brahmic & np.isin(word_fonts, word_fonts[starts_with_mark])))


def _measure_gaps(words: PdfWords) -> Array:
    """Return the gaps (words - 1, 2) along x and y between each word and the next, in line heights."""
    boxes = compute_bounding_boxes(words.quad)
    gaps = np.maximum(boxes[1:, :2] - boxes[:-1, 2:], boxes[:-1, :2] - boxes[1:, 2:])
    return gaps / np.maximum(words.line_height[1:], 1)[:, None]


def _list_runs(is_member: Array, is_adjacent: Array) -> list[slice]:
    """Return the runs of two or more members in which each word `is_adjacent` to the next."""
    edges = np.flatnonzero(np.diff(is_member[1:] & is_member[:-1] & is_adjacent, prepend=False, append=False))
    return [slice(first, last + 1) for first, last in edges.reshape(-1, 2).tolist()]


def _find_spaced_letters(words: PdfWords) -> Array:
    is_letter = np.array([len(text) <= 2 and text.isalpha() for text in words.text])  # a kerned pair stays together
    is_spaced = np.zeros(len(is_letter), bool)
    for run in _list_runs(is_letter, _measure_gaps(words).max(axis=1) < MAX_SPACED_GAP):
        is_spaced[run] = sum(len(text) == 1 for text in words.text[run]) >= MIN_SPACED_LETTERS
    return is_spaced


def _join_columns(characters: PdfCharacters, words: PdfWords) -> PdfCharacters:
    """Sort the upright characters of each column of Chinese or Japanese from the top, and remove its spaces."""
    is_narrow = np.ptp(words.quad[..., 0], axis=1) < MAX_COLUMN_WIDTH * words.line_height
    is_upright = characters.direction[words.start].real > 0.9
    is_fragment = (
        is_narrow & is_upright & [bool(UNSPACED_PATTERN.match(text)) and text >= "\u2e80" for text in words.text]
    )
    order, follows_space, gaps = np.arange(len(characters.code)), characters.follows_space.copy(), _measure_gaps(words)
    for run in _list_runs(is_fragment, (gaps[:, 0] < 0) & (gaps[:, 1] < MAX_COLUMN_GAP)):
        first, stop = np.searchsorted(words.word_index, (run.start, run.stop))
        if stop - first >= MIN_COLUMN_LENGTH:
            order[first:stop] = first + characters.center[first:stop].imag.argsort(kind="stable")
            follows_space[first + 1 : stop] = False
    columns = (column[order] if isinstance(column, np.ndarray) else column for column in characters)
    return PdfCharacters._make(columns)._replace(follows_space=follows_space)


def _repair_rtl_words(characters: PdfCharacters, words: PdfWords) -> Array:
    """Put `words.text` in logical order, in place. Returns a mask of the words whose order is ambiguous.

    Those are the words with marks, ligatures, brackets or digits, and the fragments that touch a right-to-left word.
    """
    boxes, is_ambiguous = compute_bounding_boxes(words.quad), np.zeros(len(words.text), bool)
    for row in [row for row, text in enumerate(words.text) if _RTL_CHARACTER.search(text)]:
        first, stop = np.searchsorted(words.word_index, (row, row + 1))
        steps = (np.diff(characters.center[first:stop]) / characters.direction[first]).real
        if len(steps) and (steps > 0).all() and len(words.text[row]) == stop - first:
            words.text[row], steps = words.text[row][::-1], -steps
        is_ambiguous[row] |= not ((steps < 0).all() and _SIMPLE_RTL_WORD.fullmatch(words.text[row]))
        gaps = np.maximum(boxes[:, :2] - boxes[row, 2:], boxes[row, :2] - boxes[:, 2:])
        is_touching = (gaps[:, 0] < MAX_TOUCHING_GAP * words.line_height[row]) & (gaps[:, 1] < 0)
        is_ambiguous |= is_touching & (np.count_nonzero(is_touching) > 1)  # a word touches itself
    return is_ambiguous
