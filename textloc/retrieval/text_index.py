"""The in-memory index of one partition's words: their folded text, and signatures of each token.

A token is a maximal run of letters, a single letter of an unspaced script, or a single punctuation character. A
signature is a 32-bit summary from which `token_filters` rejects most tokens without reading the text.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.retrieval.text_normalization import (
    LETTER,
    SPACE,
    fold_texts,
    get_character_classes,
    get_skeletons,
)

# A letter signature has the token's skeletons modulo SET_BITS as a bit set, and its length in the remaining bits.
SET_BITS = LENGTH_SHIFT = 26
_MAX_LENGTH = 63
# An n-gram signature is a hashed set of the n-grams of every sequence of this many letters that starts in the token.
MAX_SEED_LENGTH = 5
_SPACE_UNIT = ord(" ")
# The kernels' cast to a common integer type, which a type checker is to treat like `int`.
as_int64: Callable[[Any], Any] = np.int64


class TextIndex(NamedTuple):
    """Positions are offsets into `text`, and rows are those of the table `words`."""

    text: Array  # uint16: the folded words, each preceded by a space or a barrier (0); two barriers end it
    row_starts: Array  # (rows + 1,) int32
    token_starts: Array  # (tokens,) int32
    token_rows: Array  # (tokens,) int32
    classes: Array  # `get_character_classes()`
    skeletons: Array  # `get_skeletons()`
    ngram_signatures: Array  # (2, tokens) uint32: of bigrams, and of trigrams
    letter_signatures: Array  # (tokens,) uint32

    def insert_barriers(self, rows: Array) -> None:
        """Prevent any phrase from continuing into `rows` from the preceding row."""
        self.text[self.row_starts[rows] - 1] = 0


def build_text_index(texts: pa.Array) -> TextIndex:
    """Index a column of strings, in which null is an unrecognized word. All rows are separated by spaces."""
    units, offsets = fold_texts(texts.cast(pa.string()).fill_null(""))
    classes, skeletons = get_character_classes(), get_skeletons()
    text, row_starts = np.zeros(len(units) + len(texts) + 3, np.uint16), np.empty(len(offsets), np.int32)
    token_count = _concatenate_words(units, offsets, classes, text, row_starts)
    tokens, signatures = np.empty((2, token_count), np.int32), np.empty((3, token_count), np.uint32)
    _fill_tokens(text, row_starts, classes, skeletons, tokens, signatures)
    return TextIndex(text, row_starts, tokens[0], tokens[1], classes, skeletons, signatures[:2], signatures[2])


@kernel
def hash_ngrams(first: int, second: int, third: int) -> tuple[int, int]:
    """Return the signature bits of the bigram and the trigram that start with the skeleton `first`.

    The start of a token is represented by a preceding skeleton 0.
    """
    bigram_hash = (first * 0x9E3779B1 + second) * 0x85EBCA6B & 0xFFFFFFFF
    return 1 << (bigram_hash >> 27), 1 << ((bigram_hash + third) * 0x27D4EB2F >> 27 & 31)


@kernel
def _concatenate_words(units: Array, offsets: Array, classes: Array, text: Array, row_starts: Array) -> int:
    """Copy the words to `text`, separated by single spaces, fill `row_starts`, and return the number of tokens."""
    position, token_count = 1, 0
    for row in range(len(offsets) - 1):
        row_starts[row], previous_class = position, SPACE
        for offset in range(offsets[row], offsets[row + 1]):
            unit = units[np.uint32(offset)]
            unit_class = classes[unit]
            text[np.uint32(position)] = unit
            position += (unit_class != SPACE) | (previous_class != SPACE)
            token_count += (unit_class > SPACE) & ((unit_class != LETTER) | (previous_class != LETTER))
            previous_class = unit_class
        text[position] = _SPACE_UNIT
        position += previous_class != SPACE
    row_starts[-1], text[position - 1], text[position] = position, 0, 0
    return token_count


@kernel
def _fill_tokens(
    text: Array, row_starts: Array, classes: Array, skeletons: Array, tokens: Array, signatures: Array
) -> None:
    """Write each token's start and row to `tokens`, shape (2, tokens), and its signatures to `signatures`.

    The text is traversed backwards, so that the n-grams that follow a token are known when it is reached.
    """
    token, next_skeletons, following_ngrams = tokens.shape[1], (0, 0), (0, 0, 0)
    letters = ngrams = length = 0
    for row in range(len(row_starts) - 2, -1, -1):
        for position in range(row_starts[row + 1] - 2, row_starts[row] - 1, -1):
            unit = text[np.uint64(position)]
            unit_class, skeleton = classes[unit], as_int64(skeletons[unit])
            if unit_class >= LETTER:
                bigram, trigram = hash_ngrams(skeleton, next_skeletons[0], next_skeletons[1])
                ngram = bigram | trigram << 32
                ngrams |= ngram | following_ngrams[0] | following_ngrams[1] | following_ngrams[2] & 0xFFFFFFFF
                next_skeletons, following_ngrams = (
                    (skeleton, next_skeletons[0]),
                    (ngram, following_ngrams[0], following_ngrams[1]),
                )
                letters, length = letters | 1 << as_int64(np.uint32(skeleton) % np.uint32(SET_BITS)), length + 1
            if unit_class > SPACE and (unit_class != LETTER or classes[text[np.uint64(position - 1)]] != LETTER):
                token -= 1
                column, (bigram, trigram) = np.uint64(token), hash_ngrams(0, skeleton, next_skeletons[1])
                tokens[0, column], tokens[1, column] = position, row
                signatures[0, column], signatures[1, column] = ngrams | bigram, ngrams >> 32 | trigram
                signatures[2, column] = letters | min(length, _MAX_LENGTH) << LENGTH_SHIFT
                letters = ngrams = length = 0


def expand_ranges(starts: Array, ends: Array) -> tuple[Array, Array]:
    """Return the concatenated integers of n half-open ranges, and the n + 1 offsets of the ranges among them."""
    offsets = np.concatenate([[0], (ends - starts).cumsum()])
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], ends - starts), offsets


class RankIndex:
    """Maps a position to its run by rank in a bit vector, which is ten times as fast as a binary search."""

    def __init__(self, is_start: Array) -> None:
        packed = np.packbits(is_start, bitorder="little")
        self._bits = np.pad(packed, (0, -len(packed) % 8)).view("<u8")
        self._last_runs = np.bitwise_count(self._bits).cumsum(dtype=np.int64) - 1  # at the end of each 64-bit block

    def find_runs(self, positions: Array) -> Array:
        """Return the run index of each of `positions`."""
        block = positions >> 6
        later_bits = self._bits.take(block) >> (positions & 63).astype(np.uint64) >> 1
        return self._last_runs.take(block) - np.bitwise_count(later_bits)
