"""Query matching: the one implementation behind `textloc.search`, the command line and `serve`."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textloc.core.array_types import Array
from textloc.errors import TextlocError
from textloc.retrieval.alignment import COST, FIRST_ROW, LAST_ROW, START
from textloc.retrieval.patterns import MatchType, compile_pattern, find_alignments
from textloc.retrieval.proximity import combine_words, select_hits
from textloc.retrieval.text_index import build_text_index, expand_ranges
from textloc.retrieval.text_normalization import LETTER, encode_utf16, fold_text, get_character_classes
from textloc.retrieval.word_columns import UNCERTAINTY_BITS, WordColumns

__all__ = ["MatchSpans", "MatchType", "RegexQuery", "TextQuery", "load_kernels"]

MAX_QUERY_LENGTH = 200
# A rank is a hit's cost followed by a tiebreak: its uncertainty, plus a twentieth of the range per unmatched character.
_COST_BITS, _TIEBREAK_BITS = 10, 20
_UNMATCHED_WEIGHT = 2**UNCERTAINTY_BITS // 20


class MatchSpans(NamedTuple):
    """Hits as runs of consecutive rows of `words`. All fields have shape (hits,)."""

    first: Array
    last: Array  # inclusive
    match: Array  # a `MatchType`
    cost: Array
    unmatched_count: Array  # the characters of those rows that are outside the match

    def select_spans(self, selection: Array) -> "MatchSpans":
        """Return the spans at an array of indices, or under a boolean mask."""
        return MatchSpans(*(column[selection] for column in self))

    def expand_rows(self) -> tuple[Array, Array]:
        """Return every row of each span, and the n + 1 offsets of the spans among them."""
        return expand_ranges(self.first, self.last + 1)

    def compute_ranks(self, word_columns: WordColumns) -> Array:
        """Return integers below 2 ** 30 that are lowest for the best hit. A page's scattered words have equal ranks."""
        uncertainty = np.maximum(word_columns.uncertainty.take(self.first), word_columns.uncertainty.take(self.last))
        tiebreak = np.minimum(self.unmatched_count * _UNMATCHED_WEIGHT + uncertainty, 2**_TIEBREAK_BITS - 1)
        cost = np.minimum(self.cost, 2**_COST_BITS - 1)
        return cost << _TIEBREAK_BITS | tiebreak * (self.match != MatchType.SCATTERED)


_NO_SPANS = MatchSpans._make(np.empty((len(MatchSpans._fields), 0), np.int64))


class TextQuery:
    """A literal query: a phrase, or its words in any order.

    Raises:
        TextlocError: If `query` is blank or has more than `MAX_QUERY_LENGTH` characters.
    """

    def __init__(self, query: str, *, exact: bool = False) -> None:
        words = fold_text(query.replace("\0", " ")).split()
        if not 0 < (length := sum(map(len, words))) <= MAX_QUERY_LENGTH:
            raise TextlocError(f"a query needs from 1 to {MAX_QUERY_LENGTH} characters; {query[:40]!r} has {length}")
        self._phrase = compile_pattern(words, exact=exact)
        words = [word for word in words if (get_character_classes()[encode_utf16(word)] >= LETTER).any()]
        patterns = [] if exact or len(words) < 2 else [compile_pattern([word], whole_words=True) for word in words]
        # Each word is searched only on the pages that have all previous ones.
        self._words = sorted(patterns, key=lambda pattern: -pattern.selectivity)

    def find_hits(self, word_columns: WordColumns) -> MatchSpans:
        """Return the hits in one partition, in row order."""
        index = word_columns.index
        alignments = self._find_alignments(word_columns)
        if not len(alignments):
            return _NO_SPANS
        # Barriers need the words' geometry, which is slow to read and matters only to a match of several rows.
        if not word_columns.has_barriers and (alignments[:, FIRST_ROW] < alignments[:, LAST_ROW]).any():
            word_columns.insert_barriers()
            return self.find_hits(word_columns)
        start, end, first, last, cost, match = select_hits(alignments).T
        unmatched_count = index.row_starts.take(last + 1) - 1 - index.row_starts.take(first) - (end - start)
        return MatchSpans(first, last, match, cost, unmatched_count)

    def _find_alignments(self, word_columns: WordColumns) -> Array:
        """Return the alignments of the phrase, and its `near` and `scattered` hits, in row order."""
        index, is_uncertain, groups = word_columns.index, word_columns.is_uncertain, []
        token_ranges = edit_ranges = all_tokens = np.array([[0, len(index.token_starts)]])
        for pattern in self._words:
            groups.append(find_alignments(index, pattern, is_uncertain, token_ranges))
            token_ranges = word_columns.get_page_token_ranges(groups[-1][:, FIRST_ROW])
            if pattern.allows_edit:  # it has the allowance that it has in the phrase
                edit_ranges = token_ranges
            if not len(token_ranges):
                break
        groups.insert(0, find_alignments(index, self._phrase, is_uncertain, all_tokens, edit_ranges))
        if not self._words or not len(token_ranges):
            return groups[0]
        alignments = np.concatenate(groups)
        word_ids = np.repeat(np.arange(-1, len(self._words)), [len(group) for group in groups])
        order = np.argsort(alignments[:, START] << _COST_BITS | alignments[:, COST], kind="stable")
        alignments, word_ids = alignments.take(order, axis=0), word_ids.take(order)
        pages = word_columns.pages.find_runs(alignments[:, FIRST_ROW])
        hits = combine_words(index.text, index.classes, alignments, word_ids, pages, len(self._words))
        return hits.take(np.argsort(hits[:, FIRST_ROW], kind="stable"), axis=0)


def load_kernels() -> None:
    """Compile or load all kernels of matching, so that a server's first query does not wait for them."""
    index, row = build_text_index(pa.array(["word"])), np.zeros(1, np.int64)
    alignments = find_alignments(index, compile_pattern(["word"]), np.ones(1, bool), np.array([[0, 1]]))
    select_hits(combine_words(index.text, index.classes, alignments, row, row, 1))


class RegexQuery:
    """A regular expression that RE2 applies to each word, in linear time."""

    def __init__(self, query: str) -> None:
        self._query = query
        try:
            self._find_rows(pa.array([""]))
        except (pa.ArrowInvalid, UnicodeEncodeError) as error:
            raise TextlocError(f"cannot search for {query!r}: {error}") from error

    def find_hits(self, word_columns: WordColumns) -> MatchSpans:
        """Return the hits in one partition, in row order."""
        rows = self._find_rows(word_columns.texts)
        zeros = np.zeros_like(rows)
        return MatchSpans(rows, rows, zeros + MatchType.EXACT, zeros, zeros)

    def _find_rows(self, texts: pa.Array) -> Array:
        is_match = pc.match_substring_regex(texts.cast(pa.string()), self._query, ignore_case=True)
        return pc.indices_nonzero(is_match).to_numpy().astype(np.int64)
