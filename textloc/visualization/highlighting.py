"""Locate search hits inside words, and split text into highlighted and unhighlighted segments."""

import unicodedata
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from textloc.core.array_types import Array
from textloc.core.geometry import compute_quad_sizes
from textloc.core.unspaced_scripts import UNSPACED_PATTERN
from textloc.retrieval.atomic_output import measure_text_width
from textloc.retrieval.text_normalization import fold_text

# A word of a spaced script up to this length is highlighted in full, even if only part of it matches.
MAX_WHOLE_WORD_LENGTH = 16
# A snippet has this many words. The text before its hit is cut to a width that fits one line of a card on a phone.
SNIPPET_WORDS, MAX_LEADING_WORDS, MAX_LEADING_COLUMNS = 24, 3, 14
_HYPHENS = "-\u00ad\u2010\u2e17"


class Highlight(NamedTuple):
    """The characters [`start`, `end`) of the word at `word_index` on its page. `end` is None for the whole word."""

    word_index: int
    start: int = 0
    end: int | None = None

    @classmethod
    def from_string(cls, text: str) -> "Highlight":
        """Parse the output of `to_string`. Raises ValueError for any other text."""
        word_index, *character_range = map(int, text.split(":"))
        start, end = character_range or (0, None)
        return cls(word_index, start or 0, end)

    def to_string(self) -> str:
        return str(self.word_index) if self.end is None else ":".join(map(str, self))

    def crop_quad(self, quad: Array, text: str | None) -> Array:
        """Return the part (4, 2) of the word's `quad` that shows the highlight, assuming equal character widths."""
        if self.end is None or not text:
            return quad
        bounds = np.array([measure_text_width(text[:end]) for end in (self.start, self.end, None)])
        start, end = bounds[:2] / max(bounds[2], 1)
        if {"R", "AL"} & set(map(unicodedata.bidirectional, text)):
            start, end = 1 - end, 1 - start
        length, height = compute_quad_sizes(quad)
        # The quad of a vertical column can be upright, and then the text runs from its top edge to its bottom edge.
        first_corners, last_corners, fractions = (
            ([0, 0, 3, 3], [1, 1, 2, 2], [start, end, end, start])
            if length >= height
            else ([0, 1, 1, 0], [3, 2, 2, 3], [start, start, end, end])
        )
        return quad[first_corners] + np.array(fractions)[:, None] * (quad[last_corners] - quad[first_corners])


class TextSegment(NamedTuple):
    text: str
    is_hit: bool = False
    is_best: bool = False


def locate_highlights(texts: pa.Array, word_indices: Iterable[int], query: str) -> list[Highlight]:
    """Return a highlight for each matching word, narrowed to the matching characters in a long or unspaced word.

    Args:
        texts: The text of every word of the page.
        word_indices: The words that the search matched, best first.
        query: The query as typed.
    """
    terms = fold_text(query).split()
    return [Highlight(index, *_find_character_range(texts[index].as_py() or "", terms)) for index in word_indices]


def _find_character_range(text: str, terms: list[str]) -> tuple[int, int | None]:
    """Align the query, or the term that overlaps `text` most, with `text` by their longest common substring."""
    phrase = "".join(terms)
    if len(text) <= max(MAX_WHOLE_WORD_LENGTH, 1.5 * len(phrase)) and not UNSPACED_PATTERN.search(text):
        return 0, None
    folded_characters = list(map(fold_text, text))
    positions = [position for position, folded in enumerate(folded_characters) for _ in folded] + [len(text)]
    folded_text = "".join(folded_characters)
    block, term = max(
        ((SequenceMatcher(None, folded_text, term, False).find_longest_match(), term) for term in (*terms, phrase)),
        key=lambda alignment: alignment[0].size,
    )
    offset = block.a - block.b
    start, end = positions[max(offset, 0)], positions[min(offset + len(term), len(folded_text))]
    return (start, end) if block.size and 0 < end - start < len(text) else (0, None)


def build_snippet(texts: pa.Array, highlights: Sequence[Highlight], *, is_scattered: bool = False) -> list[TextSegment]:
    """Return a card's caption, which starts shortly before the first of `highlights`.

    Args:
        texts: The text of every word of the page.
        highlights: Best first. If empty, the caption is the start of the page.
        is_scattered: Show only the highlighted words, since they are far apart.
    """
    if is_scattered:
        hit_texts = [texts[index].as_py()[start:end] for index, start, end in sorted(highlights)]
        return [segment for text in hit_texts for segment in (TextSegment(" … "), TextSegment(text, True))][1:]
    best_index = highlights[0].word_index if highlights else 0
    first_index = max(best_index - MAX_LEADING_WORDS, 0)
    words = texts[first_index : first_index + SNIPPET_WORDS].to_pylist()
    shifted = [
        highlight._replace(word_index=highlight.word_index - first_index)
        for highlight in highlights
        if highlight.word_index >= best_index
    ]
    segments = split_text(" ".join(filter(None, words)), words, shifted)
    if highlights:
        leading_text = shortened = segments[0].text[-MAX_LEADING_COLUMNS - 1 :]
        while measure_text_width(shortened) > MAX_LEADING_COLUMNS:
            shortened = shortened.partition(" ")[2] if " " in shortened else shortened[1:]
        segments[0] = TextSegment(("…" if first_index or shortened != leading_text else "") + shortened)
    return [segment for segment in segments if segment.text]


def split_text(text: str, words: Sequence[str | None], highlights: Sequence[Highlight]) -> list[TextSegment]:
    """Split `text`, which contains `words` in order, into segments that start and end with an unhighlighted one."""
    highlights_by_word = {highlight.word_index: highlight for highlight in highlights}
    segments, search_position, segment_start = [], 0, 0
    for index, word in enumerate(words):
        # The page's text can omit the hyphen of a word that continues on the next line.
        word = word and (word[:-1] if len(word) > 1 and word[-1] in _HYPHENS else word)
        if not word or (offset := text.find(word, search_position)) < 0:
            continue
        search_position = offset + len(word)
        if highlight := highlights_by_word.get(index):
            start, end = offset + highlight.start, offset + len(word[: highlight.end])
            is_best = highlight == highlights[0]
            segments += [TextSegment(text[segment_start:start]), TextSegment(text[start:end], True, is_best)]
            segment_start = end
    return [*segments, TextSegment(text[segment_start:])]
