"""Positioning of invisible glyphs over words, so that a viewer highlights them and copies them in reading order.

A PDF stores only positioned glyphs, and each viewer reconstructs words and lines. These rules make both Poppler and
PDFium reconstruct them correctly. Points and vectors are complex numbers, x + iy, in page pixels.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from textloc.core.unspaced_scripts import UNSPACED_PATTERN
from textloc.exporters.pdf.font import ASCENT, DESCENT, MAX_GLYPH_CHARACTERS
from textloc.layout.page_text import UNSPACED_GAP

# Words share a baseline and font size if their bounds are at most this many times as high as the tallest word.
MAX_HEIGHT_RATIO = 1.5
# Poppler merges words whose gap is much less than this fraction of the font size, even across a space.
MIN_GAP = 0.2

_AXES = (1, 1j, -1, -1j)
# Unicode's bidirectional classes, as: left to right, right to left, number, sign of a number, separator within one.
_BIDI_CLASSES = {"L": "L", "R": "R", "AL": "R", "EN": "N", "AN": "N", "ET": "%", "ES": ",", "CS": ","}
_LEFT_TO_RIGHT_RUN = re.compile(r"L(?:[^R]*[LN])?|%*N(?:,?N)*%*(?:L(?:[^R]*[LN])?)?")
_MIRRORED = str.maketrans("()[]{}<>«»", ")(][}{><»«")


class RecognizedWord(NamedTuple):
    corners: Sequence[complex]
    text: str

    @property
    def direction(self) -> complex:
        first, second, third, fourth = self.corners
        return _normalize_vector(second + third - first - fourth)


class GlyphRun(NamedTuple):
    """A row of equal-width glyphs. Each glyph is given as the text that it maps to."""

    corner: complex  # top left, in the text's orientation
    advance: complex  # from the left of a glyph to its right
    height_vector: complex  # from its top to its bottom
    glyphs: Sequence[str]
    back_shifts: Sequence[float] = ()  # for a whole line: the backward shift after each glyph, in advances


class _Span(NamedTuple):
    start: float
    end: float
    text: str


class _LineBounds(NamedTuple):
    """The rotated rectangle around the words of a line. `top`, `height` and `spans` are in its rotated frame."""

    direction: complex
    top: float
    height: float
    spans: list[_Span]  # from its left end to its right

    @classmethod
    def from_words(cls, words: Sequence[RecognizedWord], direction: complex) -> "_LineBounds":
        spans, normal_offsets = [], []
        for corners, text in words:
            rotated_corners = [corner / direction for corner in corners]
            tangent_offsets = [corner.real for corner in rotated_corners]
            spans.append(_Span(min(tangent_offsets), max(tangent_offsets), text))
            normal_offsets += [corner.imag for corner in rotated_corners]
        return cls(direction, min(normal_offsets), max(normal_offsets) - min(normal_offsets), sorted(spans))

    @property
    def center(self) -> complex:
        return complex(self.spans[0].start + self.spans[-1].end, 2 * self.top + self.height) / 2 * self.direction

    def create_run(self, start: float, width: float, glyphs: Sequence[str]) -> GlyphRun:
        corner = complex(start, self.top) * self.direction
        return GlyphRun(corner, width * self.direction, 1j * self.height * self.direction, glyphs)


def typeset_block(lines: Iterable[Sequence[RecognizedWord]]) -> Iterator[GlyphRun]:
    """Yield the glyph runs of one block, given as `lines` of words in reading order.

    Viewers sort runs by position, which reorders the words of slanted or upside-down lines. Such a line is therefore
    one run with ActualText, unless it has right-to-left text, whose ActualText viewers order inconsistently.
    """
    for bounds in _unify_font_sizes(
        [bounds for words in lines for bounds in _fit_line_bounds(_convert_line_to_visual_order(words))]
    ):
        if bounds.direction in (1, 1j, -1j) or any(_is_right_to_left(span.text) for span in bounds.spans):
            yield from _typeset_words(bounds)
        else:
            yield _typeset_whole_line(bounds)


def _convert_line_to_visual_order(words: Sequence[RecognizedWord]) -> list[RecognizedWord]:
    is_rtl_line = _is_right_to_left("".join(word.text for word in words))
    return [
        RecognizedWord(corners, to_visual_order(text) if is_rtl_line or _is_right_to_left(text) else text)
        for corners, text in words
    ]


def to_visual_order(text: str) -> str:
    """Convert a word of right-to-left text from logical order to the left-to-right order that viewers expect.

    python-bidi is unsuitable: one of its implementations does not mirror brackets, and the other drops joiners.
    """
    segments, position = [], 0
    for match in _LEFT_TO_RIGHT_RUN.finditer(_classify_characters(text)):
        segments += [*text[position : match.start()].translate(_MIRRORED), text[match.start() : match.end()]]
        position = match.end()
    return "".join(reversed([*segments, *text[position:].translate(_MIRRORED)]))


def _is_right_to_left(text: str) -> bool:
    return not text.isascii() and (classes := _classify_characters(text)).count("R") > classes.count("L")


def _classify_characters(text: str) -> str:
    return "".join(_BIDI_CLASSES.get(unicodedata.bidirectional(character), " ") for character in text)


def _fit_line_bounds(words: Sequence[RecognizedWord]) -> list[_LineBounds]:
    """Return the bounds of a line, axis-aligned if possible. A curved line gets one for each word."""
    tallest = max(_LineBounds.from_words([word], word.direction).height for word in words)
    mean = _normalize_vector(sum(word.direction for word in words))
    chord = _normalize_vector(sum(words[-1].corners) - sum(words[0].corners))
    nearest_axis = max(_AXES, key=lambda axis: (axis / mean).real)
    for direction in nearest_axis, mean, chord if (chord / mean).real > 0 else -chord:
        if (bounds := _LineBounds.from_words(words, direction)).height <= MAX_HEIGHT_RATIO * tallest:
            return [bounds]
    return [_LineBounds.from_words([word], word.direction) for word in words]


def _unify_font_sizes(line_bounds: list[_LineBounds]) -> Iterator[_LineBounds]:
    """Give lines of near-median height a common font size, no larger than the line pitch.

    Poppler ends a paragraph where the size changes, and merges columns whose gutter is narrow for the size.
    """
    median_height = height = median([bounds.height for bounds in line_bounds] or [0])
    if pitches := [
        abs(((next_bounds.center - bounds.center) / bounds.direction).imag)
        for bounds, next_bounds in pairwise(line_bounds)
    ]:
        height = max(min(median_height, (ASCENT + DESCENT) * median(pitches)), median_height / MAX_HEIGHT_RATIO)
    for bounds in line_bounds:
        is_near_median = median_height / MAX_HEIGHT_RATIO <= bounds.height <= median_height * MAX_HEIGHT_RATIO
        yield (
            bounds._replace(top=bounds.top + (bounds.height - height) / 2, height=height) if is_near_median else bounds
        )


def _typeset_words(bounds: _LineBounds) -> Iterator[GlyphRun]:
    for start, end, word, space in _separate_words(bounds):
        if bounds.direction in _AXES:
            yield bounds.create_run(start, (end - start) / len(word), word + space)
            continue
        # Poppler ends a word wherever its baseline moves, so a slanted word is a single glyph.
        glyphs = [word[first : first + MAX_GLYPH_CHARACTERS] for first in range(0, len(word), MAX_GLYPH_CHARACTERS)]
        yield bounds.create_run(start, (end - start) / len(glyphs), glyphs)
        if space:
            yield bounds.create_run(end, MIN_GAP * bounds.height, space)


def _typeset_whole_line(bounds: _LineBounds) -> GlyphRun:
    """Return one run for the line. Glyphs have the maximum width and overlap, since PDFium treats a gap as a space."""
    text, positions, width = "", list[float](), 0.0
    for start, end, word, space in _separate_words(bounds):
        step = (end - start) / len(word)
        text, width = text + word + space, max(width, step)
        positions += (start + step * index for index in range(len(word + space)))
    back_shifts = [1 - (following - position) / width for position, following in pairwise(positions)]
    return bounds.create_run(positions[0], width, text)._replace(back_shifts=[*back_shifts, 0])


def _separate_words(bounds: _LineBounds) -> Iterator[tuple[float, float, str, str]]:
    """Yield (start, end, text, separator) for each word. In unspaced scripts, a word extends to the next one."""
    for (start, end, text), following in zip(
        bounds.spans, [*bounds.spans[1:], _Span(math.inf, math.inf, "")], strict=True
    ):
        is_close = following.start - end < UNSPACED_GAP * bounds.height
        if is_close and UNSPACED_PATTERN.match(text[-1]) and UNSPACED_PATTERN.match(following.text):
            end, space = following.start, ""
        else:
            end, space = min(end, following.start - MIN_GAP * bounds.height), " "
        yield start, max(end, start + MIN_GAP * bounds.height, start + 0.1), text, space


def _normalize_vector(vector: complex) -> complex:
    return vector / abs(vector) if vector else 1
