from collections import defaultdict
from itertools import groupby, product

import numpy as np
import pytest

from textloc.recognition import ctc
from textloc.recognition.beam_search import BEAM_WIDTH, search_prefixes
from textloc.recognition.ctc import BEST, BLANK, SLOT_COUNT, SPACE
from textloc.recognition.language_model import LanguageModel
from textloc.settings import SHIPPED_MODELS

LANGUAGE_MODEL = LanguageModel.from_file(SHIPPED_MODELS / "vocabulary.npz")


def generate_timesteps(seed, timestep_count, letter_count):
    """Return random dense probabilities over the blank and letters 1, 2..., and the same as `codes` and `probs`."""
    dense = np.random.default_rng(seed).dirichlet(np.ones(letter_count + BEST), timestep_count) + 0.01
    dense = (dense / dense.sum(axis=1, keepdims=True)).astype(np.float32)
    codes, probs = np.zeros((timestep_count, SLOT_COUNT), np.int32), np.zeros((timestep_count, SLOT_COUNT), np.float32)
    codes[:, BEST : BEST + letter_count] = np.argsort(-dense[:, BEST:], axis=1) + 1
    probs[:, : BEST + letter_count] = np.hstack([dense[:, :BEST], -np.sort(-dense[:, BEST:], axis=1)])
    return np.column_stack([dense[:, :BEST].sum(axis=1), dense[:, BEST:]]), codes, probs


def collapse_path(path):
    return tuple(code for code, _ in groupby(path) if code)


def enumerate_alignments(dense):
    totals = defaultdict(float)
    for path in product(range(dense.shape[1]), repeat=len(dense)):
        totals[collapse_path(path)] += dense[np.arange(len(dense)), path].prod()
    return totals


@pytest.mark.parametrize("seed", range(5))
def test_select_top_characters_matches_softmax(seed):
    random = np.random.default_rng(seed)
    nonblank_logits = random.normal(-2, 4, 40).astype(np.float32)
    is_nonblank = (nonblank_logits > ctc.MIN_NONBLANK_LOGIT) | (np.arange(40) == 0)
    logits, alphabet = (
        random.normal(0, 1.5, (is_nonblank.sum(), 30)).astype(np.float32),
        np.arange(32, 62, dtype=np.int32),
    )
    codes, probs = ctc.select_top_characters(nonblank_logits, logits, logits.max(axis=1), alphabet)
    expected = (
        np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True) / (1 + np.exp(-nonblank_logits[is_nonblank, None]))
    )
    top = np.argsort(-expected[:, 1:], axis=1)[:, : SLOT_COUNT - BEST] + 1
    np.testing.assert_array_equal(codes[is_nonblank, BEST:], alphabet[top])
    np.testing.assert_allclose(probs[is_nonblank, BEST:], np.take_along_axis(expected, top, 1), rtol=1e-3)
    np.testing.assert_allclose(probs[is_nonblank, SPACE], expected[:, 0], rtol=1e-3)
    assert (probs[~is_nonblank, BLANK] == 1).all()


@pytest.mark.parametrize("seed", range(10))
def test_best_path_matches_argmax(seed):
    dense, codes, probs = generate_timesteps(seed, 30, 3)
    text, peaks = ctc.decode_best_path(codes, probs)
    assert tuple(text) == collapse_path(dense.argmax(axis=1))
    np.testing.assert_array_equal(dense.argmax(axis=1)[peaks], text)


@pytest.mark.parametrize("seed", range(10))
def test_likelihood_matches_enumeration(seed):
    dense, codes, probs = generate_timesteps(seed, 5, 2)
    for text, probability in enumerate_alignments(dense).items():
        assert ctc.compute_likelihood(codes, probs, np.array(text, np.int32)) == pytest.approx(probability, rel=1e-4)
    assert ctc.compute_likelihood(codes, probs, np.ones(4, np.int32)) == 0  # four equal letters need seven timesteps


@pytest.mark.parametrize("seed", range(10))
def test_beam_search_is_exact_without_pruning(seed):
    dense, codes, probs = generate_timesteps(seed, 7, 1)
    beam = search_prefixes(codes, probs, LANGUAGE_MODEL, 0.0)
    likelihoods = {tuple(row[:size]): total for row, size, total in zip(*beam, strict=True)}
    assert {text: total for text, total in likelihoods.items() if total} == pytest.approx(
        enumerate_alignments(dense), rel=1e-4
    )


@pytest.mark.parametrize("seed", range(10))
def test_pruned_beam_is_sorted_and_underestimates(seed):
    _, codes, probs = generate_timesteps(seed, 40, SLOT_COUNT - BEST)
    rows, sizes, totals = search_prefixes(codes, probs, LANGUAGE_MODEL, 0.0)
    texts = [row[:size] for row, size in zip(rows, sizes, strict=True)]
    assert len({tuple(text) for text in texts}) == BEAM_WIDTH
    assert (np.diff(totals) <= 0).all()
    assert all(
        total <= ctc.compute_likelihood(codes, probs, text) * 1.001 for text, total in zip(texts, totals, strict=True)
    )
