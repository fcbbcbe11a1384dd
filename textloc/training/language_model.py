"""Building vocabulary.npz, which `recognition.language_model` describes."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np

from textloc.recognition.ctc import encode_code_points
from textloc.recognition.language_model import (
    LEVELS_PER_NAT,
    NGRAM_ORDER,
    NGRAM_SEED,
    PREFIX_SEED,
    WORD_BOUNDARY,
    WORD_SEED,
    hash_text,
)
from textloc.recognition.scripts import LATIN, Script, TimestepClass, to_visual_order
from textloc.training.text.profanity import is_profanity
from textloc.training.text.word_lists import load_word_list

NGRAM_COUNT_EXPONENT = 0.3  # out-of-vocabulary words are spelled more like rare words than like frequent ones
MIN_NGRAM_WORD_COUNT = 3  # an n-gram in fewer words is dropped
MAX_SURPRISAL = 24.0
MAX_PREFIX_SURPRISAL = 14.5  # the prefixes of rarer words are not stored
SMOOTHING = 0.15  # the probability mass reserved for unseen continuations


def _compute_word_frequencies(word_lists: Sequence[Path]) -> dict[Script, dict[str, float]]:
    """Return each script's words in visual order, with their frequencies. A script's lists have equal weight."""
    lists = [words for words in map(load_word_list, word_lists) if words.script]
    list_counts = Counter(words.script for words in lists)
    frequencies: dict[Script, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for words, repeat_count in Counter(lists).items():
        assert words.script
        script_frequencies, unit = (
            frequencies[words.script],
            repeat_count / list_counts[words.script] / words.counts.total(),
        )
        for word, count in words.counts.items():
            word = re.sub(r"^\W+|\W+$", "", word.lower()) if word.isascii() else word.lower()
            if not is_profanity(word):
                script_frequencies[to_visual_order(word)] += count * unit
    return frequencies


def _iter_ngrams(frequencies: dict[str, float], script: Script) -> Iterator[tuple[str, float]]:
    """Yield each n-gram with the surprisal of its last letter given the others."""
    is_cjk = script.script_class == TimestepClass.CJK
    boundary, order = chr(WORD_BOUNDARY) * script.spaced, 2 if is_cjk else NGRAM_ORDER
    weights: dict[str, float] = defaultdict(float)
    word_counts: Counter[str] = Counter()
    for word, frequency in frequencies.items():
        text, weight = (
            boundary + word + boundary,
            frequency ** (2 * NGRAM_COUNT_EXPONENT if is_cjk else NGRAM_COUNT_EXPONENT),
        )
        for stop in range(len(boundary) + 1, len(text) + 1):
            for first in range(max(stop - order, 0), stop):
                weights[text[first:stop]] += weight
                word_counts[text[first:stop]] += MIN_NGRAM_WORD_COUNT if is_cjk and frequency > 1e-6 else 1
    totals: dict[str, float] = defaultdict(float)
    for ngram, weight in weights.items():
        totals[ngram[:-1]] += weight
    for ngram, weight in weights.items():
        if word_counts[ngram] >= MIN_NGRAM_WORD_COUNT or len(ngram) == 1:
            # Without spaces, a list's words say nothing of what follows their last letters.
            retained_mass = 1 - SMOOTHING if script.spaced or len(ngram) == 1 else 0.5
            yield ngram, -math.log(retained_mass * weight / totals[ngram[:-1]])


def write_language_model(word_lists: Sequence[Path], path: Path) -> None:
    """Build a language model from the files `word_lists`, and write it to `path`."""
    entries: dict[int, float] = {}
    for script, frequencies in _compute_word_frequencies(word_lists).items():
        words = [
            (word, -math.log(frequency))
            for word, frequency in frequencies.items()
            if script.spaced and word and frequency
        ]
        prefixes = (
            (prefix, surprisal)
            for word, surprisal in words
            if script is LATIN and surprisal < MAX_PREFIX_SURPRISAL
            for prefix in accumulate(filter(str.isalpha, word))
        )
        for seed, texts in (WORD_SEED, words), (NGRAM_SEED, _iter_ngrams(frequencies, script)), (PREFIX_SEED, prefixes):
            for text, surprisal in texts:
                key = hash_text(encode_code_points(text), 0, len(text), seed)
                entries[key] = min(surprisal, entries.get(key, MAX_SURPRISAL))
    keys = sorted(entries)
    surprisals = np.round(LEVELS_PER_NAT * np.array([entries[key] for key in keys])).astype(np.uint8)
    # Differences of sorted keys are small, and compress well.
    np.savez_compressed(path, steps=np.diff(keys, prepend=0).astype(np.uint32), surprisals=surprisals)
