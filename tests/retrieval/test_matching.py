"""Property tests of the index and the alignment kernels against reference implementations."""

import re
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from textloc.retrieval.alignment import COST, EDIT_COST, FIRST_ROW, LAST_ROW, MATCH_TYPE, TRANSPOSE_COST, align_tokens
from textloc.retrieval.patterns import MatchType, compile_pattern, find_alignments
from textloc.retrieval.text_index import RankIndex, build_text_index
from textloc.retrieval.text_normalization import fold_strings, fold_text, fold_texts

SEEDED = settings(derandomize=True, max_examples=150, deadline=None)


def align_words(query_words, words, **options):
    """Return the alignments in uncertain recognitions. The column is a slice, to exercise Arrow offsets."""
    index = build_text_index(pa.array(["padding", *words])[1:])
    token_ranges = np.array([[0, len(index.token_starts)]])
    return find_alignments(index, compile_pattern(query_words, **options), np.ones(len(words), bool), token_ranges)


def decode_units(units):
    return units.astype("<u2").tobytes().decode("utf-16-le")


@SEEDED
@given(
    query=st.text("acж", min_size=3, max_size=8), words=st.lists(st.text("acж", min_size=1, max_size=9), max_size=20)
)
def test_single_word_matches_equal_edit_distance(query, words):
    words = [*words, query[1] + query[0] + query[2:], query[:-1] + "x", "x" + query[:-1]]
    allowance = (len(query) >= 4) + (len(query) >= 7)
    for word in words:
        distance, alignments = OSA.distance(query, word), align_words([query], [word], whole_words=True)
        assert len(alignments) == (distance <= allowance)
        assert all(distance * TRANSPOSE_COST <= cost <= distance * EDIT_COST for cost in alignments[:, COST])


@SEEDED
@given(
    query_words=st.lists(st.text("acж", min_size=1, max_size=5), min_size=1, max_size=3),
    words=st.lists(st.text("acж", min_size=1, max_size=5), max_size=12),
    position=st.integers(0, 12),
)
def test_exact_and_respaced_matches_equal_concatenation(query_words, words, position):
    words[position:position] = query_words if position % 2 else ["".join(query_words)]
    expected = {
        (first, last, MatchType.EXACT if words[first : last + 1] == query_words else MatchType.RESPACED)
        for first in range(len(words))
        for last in range(first, len(words))
        if "".join(words[first : last + 1]) == "".join(query_words)
    }
    actual = align_words(query_words, words)[:, [FIRST_ROW, LAST_ROW, MATCH_TYPE]].tolist()
    assert {tuple(row) for row in actual if row[2] <= MatchType.RESPACED} == expected


@SEEDED
@given(query=st.text("xo0", min_size=3, max_size=6), text=st.text("xo0о.  ", max_size=30), position=st.integers(0, 30))
def test_loose_matches_include_those_of_regular_expression(query, text, position):
    words = (text[:position] + ".".join(query) + text[position:]).split()
    text, classes = " ".join(words), [letter if letter == "x" else "[o0о]" for letter in query]
    patterns = [rf"\b{'[. ]*'.join(classes)}\b", *["[.]*".join(classes)] * (len(query) >= 4)]
    expected = {
        text.count(" ", 0, match.start()) for pattern in patterns for match in re.finditer(f"(?={pattern})", text)
    }
    assert set(align_words([query], words)[:, FIRST_ROW]) >= expected


@pytest.mark.parametrize("seed", range(3))
def test_signature_filter_rejects_no_match(seed):
    random = np.random.default_rng(seed)
    words = ["".join(random.choice(list("acdefg0oж"), random.integers(1, 9))) for _ in range(5000)]
    index, is_uncertain = build_text_index(pa.array(words)), random.random(len(words)) < 0.5
    all_tokens = np.arange(len(words), dtype=np.int32)
    for start in range(40):
        pattern = compile_pattern(words[start : start + 1 + start % 2])
        expected = align_tokens(all_tokens, is_uncertain, *index[:6], *pattern[:5])
        actual = find_alignments(index, pattern, is_uncertain, np.array([[0, 3], [3, 4099], [4099, len(words)]]))
        assert len(expected) and np.array_equal(actual, expected)


@SEEDED
@given(st.lists(st.text("aZ éßİ½Ж\u0301ﬁ한𠮷ﷺ٣", max_size=6), max_size=8))
def test_folding_array_equals_folding_each_text(texts):
    column, expected = pa.array(texts, pa.string()), [*map(fold_text, texts)]
    units, offsets = fold_texts(column)
    assert [decode_units(units[start:end]) for start, end in pairwise(offsets)] == expected
    assert fold_strings(column).to_pylist() == expected
    index = build_text_index(column)
    rows = [decode_units(index.text[start:end]).strip(" \0") for start, end in pairwise(index.row_starts)]
    assert rows == [" ".join(text.split()) for text in expected]


@pytest.mark.parametrize("size", [1, 63, 64, 65, 1000])
def test_rank_index_equals_cumulative_sum(size):
    is_start = np.random.default_rng(size).random(size) < 0.3
    assert (RankIndex(is_start).find_runs(np.arange(size)) == is_start.cumsum() - 1).all()
