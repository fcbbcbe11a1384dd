"""Compiles a word or phrase into a pattern: its text, and the alignment operations that its length permits."""

from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.retrieval.alignment import (
    EDIT,
    HOMOGLYPH,
    MERGE,
    OPEN_END,
    OPEN_START,
    SKIP_PUNCTUATION,
    SPLIT,
    TRANSPOSE,
    align_tokens,
)
from textloc.retrieval.text_index import MAX_SEED_LENGTH, TextIndex
from textloc.retrieval.text_normalization import (
    LETTER,
    SPACE,
    UNSPACED_LETTER,
    encode_utf16,
    get_character_classes,
    get_skeletons,
)
from textloc.retrieval.token_filters import MAX_SIMILAR_LENGTH, select_seed_tokens, select_similar_tokens

# A recognition with a `text_score` below this is likely to have errors, so shorter patterns may match it loosely.
MIN_CONFIDENT_SCORE = 0.9
# The pattern length that each operation requires: in a confident recognition, and in any other. The values were chosen
# with jobs/benchmarks/retrieval.py.
MIN_LENGTHS = {
    SKIP_PUNCTUATION: (3, 3),
    HOMOGLYPH: (3, 2),
    TRANSPOSE: (4, 4),
    EDIT: (5, 4),
    OPEN_END: (4, 4),
    OPEN_START: (6, 4),
}
MIN_LENGTHS_FOR_TWO_EDITS = (9, 7)
# The scripts from Hebrew on omit vowels or have large alphabets, so each letter counts twice, except toward edits.
_FIRST_DENSE_SCRIPT_UNIT = 0x0590
# A word of a phrase may have an edit from this length on. The phrase may have one per LETTERS_PER_EDIT, up to a bound
# that limits backtracking.
MIN_PHRASE_WORD_LENGTH, LETTERS_PER_EDIT, MAX_EDITS = 3, 4, 6


class MatchType(IntEnum):
    """The values of the column `match`."""

    EXACT = 0
    RESPACED = 1
    PUNCTUATION = 2
    LOOKALIKE = 3
    NEAR = 4
    PREFIX = 5
    FUZZY = 6
    PART = 7
    SCATTERED = 8


class Seed(NamedTuple):
    """Consecutive letters of a pattern that are searched for without edits."""

    skeletons: Array
    allow_infix: bool = False
    ends_token: bool = False
    max_token_offset: int = 0  # a match may start this many tokens earlier


class SearchPattern(NamedTuple):
    """A compiled word or phrase. Row 0 of the 2D arrays applies to confident recognitions, and row 1 to the others."""

    units: Array  # uint16: the folded text from its first letter on, and two barriers
    leading_units: Array  # uint16: the punctuation before that letter
    word_edits: Array  # (2, len(units)) int8: the edit allowance of the word at each position
    total_edits: Array  # (2,) int8
    match_types: Array  # (2, 512) int8: the `MatchType` of each set of operations, or -1 if the set is not permitted
    seed: Seed  # occurs in every match without edits
    edit_seeds: list[Seed]  # one occurs in a match with edits, or its first token is similar to `first_word`
    first_word: Array  # its skeletons; empty unless it is a single token that may have edits

    @property
    def selectivity(self) -> int:
        """A heuristic that grows with the rarity of the pattern's candidates: an edit cancels three letters."""
        return len(self.units) - 3 * max(int(self.total_edits[1]), 1)

    @property
    def allows_edit(self) -> bool:
        """Whether a confident recognition may match with an edit."""
        return bool(self.match_types[0, EDIT] >= 0)


def compile_pattern(words: list[str], *, exact: bool = False, whole_words: bool = False) -> SearchPattern:
    """Compile a phrase.

    Args:
        words: Folded words.
        exact: Permit no operation.
        whole_words: Require token boundaries at both ends of a match.
    """
    units = encode_utf16(" ".join(words))
    classes = get_character_classes()[units]
    is_letter = classes >= LETTER
    letter_count, start = int(is_letter.sum()), int(is_letter.argmax())
    # Edits count punctuation too. A number counts one less, since most of its neighbors are other valid numbers.
    edit_length = int((classes > SPACE).sum()) - all(map(str.isdigit, filter(str.isalnum, "".join(words))))
    weighted_length = letter_count + int((is_letter & (units >= _FIRST_DENSE_SCRIPT_UNIT)).sum())
    if UNSPACED_LETTER in classes:  # such text has no word boundaries that could be required
        weighted_length = MIN_LENGTHS[OPEN_START][0]
    forbidden = ~0 if exact or not letter_count else OPEN_START | OPEN_END if whole_words else 0
    match_types = _build_match_types(edit_length, weighted_length, forbidden)

    # Each position, including the two barriers, has the length of its word. A space belongs to the preceding word.
    word_sizes = [len(encode_utf16(word)) for word in words]
    word_lengths = np.repeat([*word_sizes, word_sizes[-1]], [*np.add(word_sizes, 1), 1])[start:]
    has_two_edits = word_lengths >= np.array(MIN_LENGTHS_FOR_TWO_EDITS)[:, None]
    word_edits = np.add(word_lengths >= MIN_PHRASE_WORD_LENGTH, has_two_edits, dtype=np.int8)
    word_edits *= match_types[:, [TRANSPOSE]] >= 0
    total_edits = np.maximum(word_edits.max(axis=1), min(letter_count // LETTERS_PER_EDIT, MAX_EDITS)).astype(np.int8)

    skeletons = get_skeletons()[units]
    letters = skeletons[is_letter] if letter_count else skeletons[:1]
    allow_infix, allow_prefix, allow_edit = (match_types[1, [OPEN_START, OPEN_END, EDIT]] >= 0).tolist()
    ends_token = len(letters) <= MAX_SEED_LENGTH and not (allow_infix or allow_prefix or allow_edit)
    seed = Seed(letters[:MAX_SEED_LENGTH], allow_infix, ends_token)
    word_classes = classes[start:][: np.append(classes[start:] == SPACE, True).argmax()]
    first_word, edit_seeds = letters[: (word_classes >= LETTER).sum()], []
    if not word_edits.any():
        first_word = letters[:0]
    elif not word_edits[1, 0]:
        first_word, edit_seeds = letters[:0], [Seed(first_word, ends_token=True)]
    elif len(first_word) > MAX_SIMILAR_LENGTH or (word_classes[: len(first_word)] != LETTER).any():
        first_word, edit_seeds = letters[:0], _split_into_seeds(first_word, word_classes)
    return SearchPattern(
        np.pad(units[start:], (0, 2)), units[:start], word_edits, total_edits, match_types, seed, edit_seeds, first_word
    )


def find_alignments(
    index: TextIndex, pattern: SearchPattern, is_uncertain: Array, token_ranges: Array, edit_ranges: Array | None = None
) -> Array:
    """Find the cheapest alignment of a pattern that starts in each token.

    Args:
        index: The text to search.
        pattern: The word or phrase to find.
        is_uncertain: For each row, whether its `text_score` is below `MIN_CONFIDENT_SCORE`.
        token_ranges: Ascending half-open ranges of the tokens in which an alignment may start, shape (n, 2).
        edit_ranges: Narrower ranges, if the caller knows that no alignment with edits starts outside them.

    Returns:
        One row per alignment, in text order: int64, shape (alignments, 6), with the columns `START` to `MATCH_TYPE`.
    """
    edit_ranges = token_ranges if edit_ranges is None else edit_ranges
    groups = [_select_tokens(index, pattern.seed, token_ranges)]
    groups += [_select_tokens(index, seed, edit_ranges) for seed in pattern.edit_seeds if len(edit_ranges)]
    if len(pattern.first_word) and len(edit_ranges):
        arguments = index.text, index.token_starts, index.skeletons, pattern.first_word, int(pattern.word_edits[1, 0])
        groups.append(select_similar_tokens(index.letter_signatures, edit_ranges, *arguments))
    if not len(tokens := np.concatenate(groups)):
        return np.empty((0, 6), np.int64)
    tokens.sort(kind="stable")
    return align_tokens(tokens, is_uncertain, *index[:6], *pattern[:5])


def _select_tokens(index: TextIndex, seed: Seed, token_ranges: Array) -> Array:
    arguments = index.text, index.token_starts, index.classes, index.skeletons, *seed[:3]
    tokens = select_seed_tokens(index.ngram_signatures, token_ranges, *arguments)
    if seed.max_token_offset:
        return np.maximum(tokens - np.arange(seed.max_token_offset + 1, dtype=np.int32)[:, None], 0).ravel()
    return tokens


def _split_into_seeds(letters: Array, classes: Array) -> list[Seed]:
    """Return seeds of which one survives a single edit: the head, the head after a transposition, and the tail."""
    head_length = max(min(len(letters) // 2, MAX_SEED_LENGTH - 1), 1)
    head, tail = letters[:head_length], letters[head_length : head_length + MAX_SEED_LENGTH]
    if not len(tail):
        return [Seed(head)]
    transposed_head = np.concatenate([head[:-1], tail[:1], head[-1:]])
    max_token_offset = 1 + 2 * int((classes[: np.flatnonzero(classes >= LETTER)[head_length]] != LETTER).sum())
    return [Seed(head), Seed(transposed_head), Seed(tail, allow_infix=True, max_token_offset=max_token_offset)]


@cache
def _build_match_types(edit_length: int, weighted_length: int, forbidden: int) -> Array:
    """Return `SearchPattern.match_types` for a pattern of these lengths, without the operations `forbidden`."""
    match_types = np.array([[_classify_operations(operations) for operations in range(2 * OPEN_START)]] * 2, np.int8)
    for is_uncertain, row in enumerate(match_types):
        unavailable = forbidden
        for operation, min_lengths in MIN_LENGTHS.items():
            length = edit_length if operation in (TRANSPOSE, EDIT) else weighted_length
            unavailable |= operation if length < min_lengths[is_uncertain] else 0
        row[np.arange(len(row)) & unavailable != 0] = -1
    return match_types


def _classify_operations(operations: int) -> int:
    """Return the `MatchType` of a set of operations, or -1 if the combination would match unrelated text."""
    if operations & (TRANSPOSE | EDIT):
        return -1 if operations & (SPLIT | MERGE | OPEN_START | OPEN_END) else MatchType.FUZZY
    if operations & (OPEN_START | OPEN_END):
        return -1 if operations & SPLIT else MatchType.PREFIX if operations == OPEN_END else MatchType.PART
    if operations & HOMOGLYPH:
        return MatchType.LOOKALIKE
    if operations & SKIP_PUNCTUATION:
        return MatchType.PUNCTUATION
    return MatchType.RESPACED if operations else MatchType.EXACT
