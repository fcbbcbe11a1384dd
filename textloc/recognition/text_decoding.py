"""Selecting a word's text among the beam search's hypotheses, by the language model and the user's lexicon."""

import math
import string
from collections.abc import Sequence

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.recognition.beam_search import search_prefixes
from textloc.recognition.ctc import compute_likelihood, encode_code_points
from textloc.recognition.language_model import (
    DIGIT_CLASS,
    IDEOGRAPH_CLASS,
    LanguageModel,
    compute_code_surprisal,
    compute_surprisal,
    get_word_surprisal,
)
from textloc.recognition.recognition_model import TimestepOutputs
from textloc.recognition.recognition_results import RecognitionResults
from textloc.recognition.scripts import to_visual_form

MIN_RELATIVE_PROBABILITY = 0.004  # relative to the best hypothesis; the language model cannot rescue one below it
SECOND_PASS_WEIGHT = 0.7  # in the log likelihood of a word with two passes; the second model is the larger
MIXED_SCRIPT_SURPRISAL = 40.0  # of a word whose letters belong to no single script
MAX_FREQUENT_SURPRISAL = 11.0  # a word below it needs no guided search
MIN_PROBABILITY = 1e-30
LEXICON_BONUS = 7.0  # log odds
LEXICON_CANDIDATE_COUNT = 5


@kernel
def _compute_log_likelihood(codes: Array, probs: Array, pass_spans: Array, text: Array) -> float:
    """Return the weighted log probability of `text` over a word's `pass_spans` (2, 2); the first may be empty."""
    total, has_one_pass = 0.0, pass_spans[0, 0] == pass_spans[0, 1]
    for pass_index in range(2):
        first, stop = pass_spans[pass_index, 0], pass_spans[pass_index, 1]
        weight = 1.0 if has_one_pass else SECOND_PASS_WEIGHT if pass_index else 1 - SECOND_PASS_WEIGHT
        if stop > first:
            likelihood = compute_likelihood(codes[first:stop], probs[first:stop], text)
            total += weight * math.log(max(likelihood, MIN_PROBABILITY))
    return total


@kernel
def decode_text(
    model: LanguageModel, codes: Array, probs: Array, pass_spans: Array, script_costs: Array, weight: float
) -> tuple[Array, float]:
    """Return the code points of a word's best text, and its probability by the recognition models.

    If the most probable hypothesis has two or more digits, the word is a number or a code, and no hypothesis gains by
    being in the vocabulary. A word with two passes that is still not a frequent word also gets a guided search.

    Args:
        model: The language model.
        codes, probs: The fields of `TimestepOutputs`.
        pass_spans: The word's spans, shape (2, 2); see `RecognitionResults`.
        script_costs: The surprisal of each European script in this image, in nats.
        weight: The weight of all surprisals relative to the log likelihood.
    """
    best_text, best_score, best_likelihood, is_code = np.empty(0, np.int32), -np.inf, 0.0, False
    has_one_pass = pass_spans[0, 0] == pass_spans[0, 1]
    for pass_index, guidance in (1, 0.0), (0, 0.0), (1, weight), (0, weight):
        if (has_one_pass and not pass_index) or (
            guidance and (has_one_pass or is_code or get_word_surprisal(model, best_text, 0) < MAX_FREQUENT_SURPRISAL)
        ):
            continue
        first, stop = pass_spans[pass_index, 0], pass_spans[pass_index, 1]
        texts, lengths, totals = search_prefixes(codes[first:stop], probs[first:stop], model, guidance)
        top_text = texts[0, : lengths[0]]
        if has_one_pass and (len(totals) == 1 or totals[1] < MIN_RELATIVE_PROBABILITY * totals[0]):
            return top_text, compute_likelihood(codes[first:stop], probs[first:stop], top_text)
        if pass_index and not guidance:
            digit_count = max_class = 0
            for code in top_text:
                digit_count, max_class = (
                    digit_count + (model.classes[code] == DIGIT_CLASS),
                    max(max_class, model.classes[code]),
                )
            is_code = digit_count > 1 and max_class < IDEOGRAPH_CLASS
        for row in range(len(texts)):
            if totals[row] < MIN_RELATIVE_PROBABILITY * totals[0]:
                break
            text, cost = texts[row, : lengths[row]], MIXED_SCRIPT_SURPRISAL
            likelihood = _compute_log_likelihood(codes, probs, pass_spans, text)
            for script in range(len(script_costs)):
                surprisal = (
                    compute_code_surprisal(model, text, script) if is_code else compute_surprisal(model, text, script)
                )
                cost = min(cost, surprisal + script_costs[script])
            if likelihood - weight * cost > best_score:
                best_text, best_score, best_likelihood = text, likelihood - weight * cost, likelihood
    return best_text, math.exp(best_likelihood)


def decode_texts(
    model: LanguageModel, codes: Array, probs: Array, pass_spans: Array, script_costs: Array, weight: float
) -> tuple[Array, Array]:
    """Apply `decode_text` to `pass_spans` (words, 2, 2). Return the 0-terminated texts and their probabilities."""
    results = [decode_text(model, codes, probs, spans, script_costs, weight) for spans in pass_spans]
    texts = [code for text, _ in results for code in (*text.tolist(), 0)]
    return np.array(texts, np.int32), np.array([probability for _, probability in results])


class Lexicon:
    """The user's words, which replace a decoded text unless that is much more probable."""

    def __init__(self, entries: Sequence[str]) -> None:
        self._words = {to_visual_form(word.lower()): word for entry in entries for word in entry.split()}
        self._words |= {to_visual_form(word.upper()).lower(): word for word in self._words.values()}
        self._keys = list(self._words)

    def __contains__(self, text: str) -> bool:
        return text.lower() in self._words or text.strip(string.punctuation).lower() in self._words

    def correct_results(self, outputs: TimestepOutputs, results: RecognitionResults) -> None:
        """Apply `correct_text` to each word of `results`, in place."""
        for row, (pass_spans, text) in enumerate(zip(results.pass_spans, results.text, strict=True)):
            if text:
                text, results.probability[row] = self.correct_text(outputs, pass_spans, text, results.probability[row])
                results.text[row] = text
                results.in_vocabulary[row] |= text in self

    def correct_text(
        self, outputs: TimestepOutputs, pass_spans: Array, text: str, probability: float
    ) -> tuple[str, float]:
        """Return the best lexicon word, in its most probable case, if it is within LEXICON_BONUS; otherwise `text`."""
        from rapidfuzz import process
        from rapidfuzz.distance import Levenshtein

        if text in self:
            return text, probability
        matches = process.extract(text.lower(), self._keys, scorer=Levenshtein.distance, limit=LEXICON_CANDIDATE_COUNT)
        words = [self._words[key] for key, _, _ in matches]
        forms = {to_visual_form(case(word)) for word in words for case in (str, str.upper, str.lower, str.capitalize)}
        likelihood, form = max(
            (_compute_log_likelihood(outputs.codes, outputs.probs, pass_spans, encode_code_points(form)), form)
            for form in forms
        )
        is_better = likelihood + LEXICON_BONUS > math.log(max(probability, MIN_PROBABILITY))
        return (form, math.exp(likelihood)) if is_better else (text, probability)
