"""The prior probability of a text: a unigram model of words, backed off to a character n-gram model.

`vocabulary.npz` stores no text, only sorted 32-bit hashes with their surprisals: of each word, of each letter n-gram,
and of each prefix of a frequent Latin word. Words are in lower case and in visual order. Surprisals are in nats, and
a `script` argument is an index in EUROPEAN_SCRIPTS.
"""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.core.vocabulary import WORD_SEED, update_hash
from textloc.errors import TextlocError
from textloc.recognition.scripts import EUROPEAN_SCRIPTS, SCRIPTS, TimestepClass

NGRAM_ORDER = 4
LEVELS_PER_NAT = 4  # the quantization of stored surprisals
NGRAM_SEED, PREFIX_SEED = 0x2F6B1E59, 0x5D3A97C1
WORD_BOUNDARY = ord(" ")  # precedes and follows a word in its n-grams
UNKNOWN_SURPRISAL = 99.0
BACKOFF_COST, UNSEEN_LETTER_COST, OUT_OF_VOCABULARY_COST = 1.0, 11.0, 3.5
DIGIT_COST, SYMBOL_COST, DIGIT_LETTER_TRANSITION_COST, MIXED_CASE_COST = 2.0, 3.5, 3.5, 4.0
# The cost per character of a recognition model's implicit language model. Subtracting it avoids a bias to short texts.
LETTER_ALLOWANCE, IDEOGRAPH_ALLOWANCE = 1.7, 6.5
RUN_END_PROBABILITY = 0.15  # that a run of digits or of letters ends after each character of a code
# The recognition models have no prior over codes, so this model has more weight. The cost offsets a bias to long codes.
CODE_WEIGHT, CODE_CHARACTER_COST = 2.25, 0.6

SYMBOL_CLASS, DIGIT_CLASS, LOWER_CLASS, UPPER_CLASS, IDEOGRAPH_CLASS = range(5)


class LanguageModel(NamedTuple):
    """The arrays that this module's kernels take."""

    keys: Array  # sorted hashes
    surprisals: Array  # of each key, in units of 1 / LEVELS_PER_NAT
    classes: Array  # the character class of each code point
    letters: Array  # (scripts, code points): a glyph's lower-case letter in each European script; 0 if it has none
    right_to_left: Array  # whether each code point is a letter of a right-to-left script

    @classmethod
    def from_file(cls, path: Path) -> "LanguageModel":
        with np.load(path) as arrays:
            if "steps" not in arrays:
                raise TextlocError(
                    f"invalid language model '{path}': the array 'steps' is missing; "
                    "regenerate it with `textloc train reader --from-scratch --words FILE`"
                )
            return cls(np.cumsum(arrays["steps"], dtype=np.uint32), arrays["surprisals"], *_build_character_tables())


@cache
def _build_character_tables() -> tuple[Array, Array, Array]:
    classes, right_to_left = np.zeros(1 << 16, np.uint8), np.zeros(1 << 16, bool)
    letters = np.tile(np.arange(1 << 16, dtype=np.uint16), (len(EUROPEAN_SCRIPTS), 1))
    for script in SCRIPTS:
        codes = np.frombuffer(script.letters.encode("utf-16-le"), np.uint16)
        right_to_left[codes] = script.right_to_left
        classes[codes] = IDEOGRAPH_CLASS if script.script_class == TimestepClass.CJK else LOWER_CLASS
        classes[[ord(symbol) for symbol in script.symbols + "0123456789" if symbol.isdecimal()]] = DIGIT_CLASS
        if script in EUROPEAN_SCRIPTS:
            classes[[ord(letter) for letter in script.letters if letter.isupper()]] = UPPER_CLASS
            letters[:, codes] = 0
    for script_letters, script in zip(letters, EUROPEAN_SCRIPTS, strict=True):
        for glyph, letter in ({ord(letter): letter for letter in script.letters} | script.homoglyph_table).items():
            script_letters[glyph] = ord(letter.lower()[0])
    return classes, letters, right_to_left


_update_hash = kernel(update_hash)


@kernel
def hash_text(text: Array, first: int, stop: int, seed: int) -> int:
    """Return the 32-bit hash of the code points `text[first:stop]`."""
    key = seed
    for index in range(first, stop):
        key = _update_hash(key, text[index])
    return key


@kernel
def _get_surprisal(model: LanguageModel, key: int) -> float:
    """Return the surprisal of a hash, or UNKNOWN_SURPRISAL. Hashes are uniform, so interpolation search suits them."""
    keys, last = model.keys, len(model.keys) - 1
    if last < 0:
        return UNKNOWN_SURPRISAL
    index = 0
    for _ in range(4):
        index = min(max(index + ((key - np.int64(keys[index])) * last >> 32), 0), last)
    while index < last and keys[index] < key:
        index += 1
    while index > 0 and keys[index] > key:
        index -= 1
    return model.surprisals[index] / LEVELS_PER_NAT if keys[index] == key else UNKNOWN_SURPRISAL


@kernel
def extend_prefix(model: LanguageModel, key: int, code: int) -> tuple[int, float]:
    """Append `code` to the prefix `key`. Return the new key and the lowest surprisal of a Latin word with it."""
    if model.classes[code] == SYMBOL_CLASS:
        return key, SYMBOL_COST + (0.0 if key == PREFIX_SEED else _get_surprisal(model, key))
    key = _update_hash(key, model.letters[0, code])
    return key, _get_surprisal(model, key)


@kernel
def has_ngram(model: LanguageModel, text: Array) -> bool:
    """Return whether the code points `text` are a stored n-gram."""
    return _get_surprisal(model, hash_text(text, 0, len(text), NGRAM_SEED)) < UNKNOWN_SURPRISAL


@kernel
def get_word_surprisal(model: LanguageModel, text: Array, script: int) -> float:
    """Return the surprisal of `text` as a vocabulary word, ignoring symbols at its ends; or UNKNOWN_SURPRISAL."""
    first, stop = 0, len(text)
    while first < stop and model.classes[text[first]] == SYMBOL_CLASS:
        first += 1
    while first < stop and model.classes[text[stop - 1]] == SYMBOL_CLASS:
        stop -= 1
    key = WORD_SEED
    for index in range(first, stop):
        key = _update_hash(key, model.letters[script, text[index]])
    return _get_surprisal(model, key) if first < stop else UNKNOWN_SURPRISAL


@kernel
def compute_vocabulary_mask(model: LanguageModel, texts: Array, text_count: int) -> Array:
    """Return whether each of the 0-terminated `texts` is a vocabulary word of any European script."""
    mask, first, word = np.zeros(text_count, np.bool_), 0, 0
    for stop in range(len(texts)):
        if texts[stop] == 0:
            for script in range(len(model.letters)):
                mask[word] = mask[word] or get_word_surprisal(model, texts[first:stop], script) < UNKNOWN_SURPRISAL
            first, word = stop + 1, word + 1
    return mask


@kernel
def _compute_run_surprisal(model: LanguageModel, run: Array, length: int) -> float:
    """Return the surprisal of `run[1 : length + 1]`, between two WORD_BOUNDARY codes, as a word or by its n-grams."""
    ngram_total = OUT_OF_VOCABULARY_COST
    for last in range(1, length + 2):
        cost, context_start = UNSEEN_LETTER_COST, max(last + 1 - NGRAM_ORDER, 0)
        for first in range(context_start, last + 1):
            surprisal = _get_surprisal(model, hash_text(run, first, last + 1, NGRAM_SEED))
            if surprisal < UNKNOWN_SURPRISAL:
                cost = surprisal + BACKOFF_COST * (first - context_start) * (model.classes[run[1]] != IDEOGRAPH_CLASS)
                break
        ngram_total += cost
    word_surprisal = _get_surprisal(model, hash_text(run, 1, length + 1, WORD_SEED))
    return min(word_surprisal, ngram_total) - math.log1p(math.exp(-abs(word_surprisal - ngram_total)))


@kernel
def compute_surprisal(model: LanguageModel, text: Array, script: int) -> float:
    """Return the surprisal of any text minus its allowance; UNKNOWN_SURPRISAL if `script` lacks one of its letters."""
    run, length, total = np.empty(len(text) + 2, np.int32), 0, 0.0
    # The classes of the last two characters.
    run[0], previous, before_previous = WORD_BOUNDARY, SYMBOL_CLASS, SYMBOL_CLASS
    for index in range(len(text) + 1):
        current = np.int64(model.classes[text[index]]) if index < len(text) else SYMBOL_CLASS
        if current >= LOWER_CLASS:
            length += 1
            run[length] = model.letters[script, text[index]]
            if run[length] == 0:
                return UNKNOWN_SURPRISAL
            total -= IDEOGRAPH_ALLOWANCE if current == IDEOGRAPH_CLASS else LETTER_ALLOWANCE
        elif length:
            run[length + 1] = WORD_BOUNDARY
            total += _compute_run_surprisal(model, run, length)
            length = 0
        if index < len(text) and current < LOWER_CLASS:
            total += (DIGIT_COST if current == DIGIT_CLASS else SYMBOL_COST) - LETTER_ALLOWANCE
        if min(current, previous) == DIGIT_CLASS and LOWER_CLASS <= max(current, previous) <= UPPER_CLASS:
            total += DIGIT_LETTER_TRANSITION_COST
        if (previous == LOWER_CLASS and current == UPPER_CLASS) or (
            before_previous == previous == UPPER_CLASS and current == LOWER_CLASS
        ):
            total += MIXED_CASE_COST
        before_previous, previous = previous, current
    return total


@kernel
def compute_code_surprisal(model: LanguageModel, text: Array, script: int) -> float:
    """Return the surprisal of `text` as a number or an alphanumeric code, ignoring the vocabulary.

    The model is an equal mixture of uniformly random codes and of codes made of digit runs and letter runs. So `5048O`
    is improbable, while in `K7OW4N` only the glyph distinguishes O from 0.
    """
    run_odds, total, previous = 0.0, 0.0, SYMBOL_CLASS  # `run_odds`: log odds of the run model against the uniform one
    for code in text:
        current = np.int64(model.classes[code])
        if current == SYMBOL_CLASS:
            continue
        if model.letters[script, code] == 0:
            return UNKNOWN_SURPRISAL
        run_odds += math.log(36 / (10 if current == DIGIT_CLASS else 26))
        transition_prob = 1 - RUN_END_PROBABILITY if current == previous else RUN_END_PROBABILITY
        run_odds += math.log(0.5 if previous == SYMBOL_CLASS else transition_prob)
        total, previous = total + CODE_CHARACTER_COST + (current == LOWER_CLASS) * MIXED_CASE_COST / 4, current
    return CODE_WEIGHT * (total - math.log1p(math.exp(min(run_odds, 60.0))))
