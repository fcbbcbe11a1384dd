"""The lines, text and text area of a page.

Every function takes `Words` in reading order. This module does not import Numba.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Set
from itertools import groupby
from typing import NamedTuple

import numpy as np

from textloc.core.unspaced_scripts import UNSPACED_PATTERN
from textloc.core.vocabulary import is_known_word
from textloc.core.words import Words

UNSPACED_GAP = 0.8  # word heights. In unspaced scripts, a wider gap separates phrases or cells and becomes a space.
MIN_COMPOUND_PART_LENGTH = 3  # letters; most shorter syllables are also words
# Suffixes, which the vocabulary lists as words; and function words of the languages that write compounds closed.
SUFFIX_PATTERN = re.compile(r"(ing|[ts]ion|ment|ness|[ai]ble|less|ful|ity|i[sz]e|ive|ous|ally|[ae]nce|er)s?")
CLOSED_COMPOUND_MARKERS = frozenset({"und", "das", "der", "het", "een", "och", "og"})
WORD_PATTERN = re.compile(r"[^\W\d_]+")
HYPHENATED_PATTERN = re.compile(r"(\S*[^\W\d_])[-\u00ad\u2010\u2e17]")


class LineRecord(NamedTuple):
    """One row of the `lines` table, without its box, which encloses its words' boxes."""

    block: int
    line: int
    start: int  # its words are the rows from `start` up to `stop`
    stop: int
    text: str | None  # of the recognized words; None if there is none
    text_score: float | None  # their mean, weighted by length
    script: str | None  # of most of its characters


def iterate_lines(words: Words) -> Iterator[LineRecord]:
    """Yield a record for each line of `words`."""
    quads, texts, scores, scripts, blocks, line_indices = (
        column.tolist() for column in (words.quad, words.text, words.text_score, words.script, words.block, words.line)
    )
    for line_index, group in groupby(range(len(words)), line_indices.__getitem__):
        rows = list(group)
        text, length, score_sum, script_lengths, last = "", 0, 0.0, Counter[str](), None
        for row in rows:
            if scripts[row]:
                script_lengths[scripts[row]] += len(texts[row] or "?")
            if word := texts[row]:
                is_joined = last is None or (
                    _are_unspaced(text[-1], word[0]) and _are_quads_close(quads[last], quads[row])
                )
                text, last = text + ("" if is_joined else " ") + word, row
                length, score_sum = length + len(word), score_sum + len(word) * scores[row]
        yield LineRecord(
            blocks[rows[0]],
            line_index,
            rows[0],
            rows[-1] + 1,
            text or None,
            score_sum / length if text else None,
            max(script_lengths, key=script_lengths.__getitem__, default=None),
        )


def build_page_text(words: Words) -> str | None:
    """Return the lines joined by newlines, with an empty line between blocks and hyphenated words rejoined.

    The result is None if the page has words but none has text.
    """
    parts: list[str] = []  # line, separator, line...
    block, page_words = None, {text.lower().strip(".,;:()") for text in words.text.tolist() if text}
    for line in iterate_lines(words):
        if not (text := line.text):
            continue
        if parts:
            before, space, last = parts[-1].rpartition(" ")
            first, _, rest = text.partition(" ")
            if joined_word := join_hyphenated_word(last, first, line.block == block, page_words):
                parts[-1], text = before + space + joined_word, rest
            if text:
                parts.append("\n" if line.block == block else "\n\n")
        if text:
            parts.append(text)
            block = line.block
    return "".join(parts) if parts or not len(words) else None


def join_hyphenated_word(
    last_word: str, first_word: str, is_same_block: bool = True, page_words: Set[str] | None = None
) -> str | None:
    """Join a word that is hyphenated across a line break.

    The hyphen is retained in a compound: a word that has another hyphen, continues with a capital or a digit, or
    consists of two words of the vocabulary whose concatenation is not in it.

    Args:
        last_word: The last word of a line.
        first_word: The first word of the next line.
        is_same_block: Whether the two lines are in one block.
        page_words: The page's words in lower case. If None, the vocabulary is not consulted.

    Returns:
        The joined word, or None if the two are separate words.
    """
    if not (match := HYPHENATED_PATTERN.fullmatch(last_word)) or not first_word[0].isalnum():
        return None
    if not (is_same_block or first_word[0].islower()):
        return None
    start = match[1]
    is_compound = "-" in start or first_word[0].isdigit() or (first_word[0].isupper() and not start.isupper())
    if not is_compound and page_words is not None and (after := WORD_PATTERN.match(first_word.lower())):
        before = WORD_PATTERN.findall(start.lower())[-1]
        is_compound = not first_word.endswith("-") and _is_compound(before, after[0], page_words)
    return (last_word if is_compound else start) + first_word


def _is_compound(before: str, after: str, page_words: Set[str]) -> bool:
    """Return whether two lower-case parts form a hyphenated word, by the page's own spelling or by the vocabulary."""
    if (is_on_page := f"{before}-{after}" in page_words) or before + after in page_words:
        return is_on_page
    if SUFFIX_PATTERN.fullmatch(after) or not CLOSED_COMPOUND_MARKERS.isdisjoint(page_words):
        return False
    are_words = all(len(part) >= MIN_COMPOUND_PART_LENGTH and is_known_word(part) for part in (before, after))
    return are_words and not is_known_word(before + after)


def compute_text_area(words: Words, width: int, height: int) -> float:
    """Return the total area of the words' quads as a fraction, from 0 to 1, of a page of `width` x `height` pixels."""
    if not len(words):
        return 0.0
    first_diagonal, second_diagonal = words.quad[:, 2] - words.quad[:, 0], words.quad[:, 3] - words.quad[:, 1]
    doubled_area = np.abs(
        first_diagonal[:, 0] * second_diagonal[:, 1] - first_diagonal[:, 1] * second_diagonal[:, 0]
    ).sum(dtype=float)
    return min(float(doubled_area) / (2 * width * height), 1.0)


def _are_unspaced(before: str, after: str) -> bool:
    return bool(UNSPACED_PATTERN.match(before) and UNSPACED_PATTERN.match(after))


def _are_quads_close(first_quad: list[list[float]], second_quad: list[list[float]]) -> bool:
    gap = min(math.dist(first_quad[1], second_quad[0]), math.dist(first_quad[2], second_quad[3]))
    return gap < UNSPACED_GAP * math.dist(first_quad[0], first_quad[3])
