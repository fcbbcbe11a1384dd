"""Splitting recognized lines into words.

A *boundary* lies between two consecutive characters of a line's best path. Its log odds of being a word break combine
the recognizer's space probability, the detector's gaps, punctuation conventions and the language model.
"""

import math

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.recognition.ctc import BEST, SPACE, decode_best_path
from textloc.recognition.language_model import (
    DIGIT_CLASS,
    LOWER_CLASS,
    SYMBOL_CLASS,
    UNKNOWN_SURPRISAL,
    UPPER_CLASS,
    LanguageModel,
    compute_surprisal,
)
from textloc.recognition.recognition_model import project_quad

GAP_BONUS, NO_GAP_BONUS = 2.2, 0.3  # log odds added where the detector found a gap, and where it found none
MIN_AMBIGUOUS_ODDS, MAX_AMBIGUOUS_ODDS = -4.0, 7.0  # the language model adjusts log odds in this range only
SURPRISAL_WEIGHT = 0.35
SPACE_ALLOWANCE = 3.0  # nats that the recognizer has already charged for starting a word
MIN_MEAN_PROBABILITY = 0.6  # of a line's characters; below it, the detector's breaks are used unchanged
MIN_SPACED_LETTERS = 4
WIDE_PITCH = 8.0  # timesteps between letters; twice the typical pitch
SYMBOL_ODDS, PERIOD_ODDS = 4.0, 2.0
NATIVE_NUMBER_ODDS = 3.0  # between a letter and a native digit, whose side bearings make a space ambiguous
FIRST_ARABIC = 0x600
PERIOD, COMMA, ZERO = map(ord, ".,0")
# Symbols that rarely have a space on either side; on their left; and before them in reading order.
INFIX_SYMBOLS, LEFT_ATTACHED_SYMBOLS, TRAILING_SYMBOLS = (tuple(map(ord, text)) for text in ("_@", ")[]", ".,®™"))


@kernel
def _score_boundaries(probs: Array, peaks: Array, gaps: Array) -> tuple[Array, Array, Array]:
    """Return each boundary's position in timesteps, its log odds of a break, and whether it has a detected gap."""
    positions, odds, has_gap = np.empty(len(peaks) - 1), np.empty(len(peaks) - 1), np.zeros(len(peaks) - 1, np.bool_)
    for index in range(len(positions)):
        left, right = peaks[index], peaks[index + 1]
        space_step, no_space_prob = left, 1.0
        for step in range(left + 1, right):
            no_space_prob *= 1 - probs[step, SPACE]
            if space_step == left or probs[step, SPACE] > probs[space_step, SPACE]:
                space_step = step
        positions[index] = space_step + 0.5 if no_space_prob < 0.99 else (left + right + 1) / 2
        for gap in gaps:
            if left + 0.5 <= gap < right + 0.5:
                positions[index], has_gap[index] = min(max(gap, left + 1), right), True
        bonus = GAP_BONUS if has_gap[index] else NO_GAP_BONUS
        odds[index] = math.log(max(1 - no_space_prob, 1e-4) / max(no_space_prob, 1e-4)) + bonus
    return positions, odds, has_gap


@kernel
def _join_spaced_letters(model: LanguageModel, text: Array, peaks: Array, odds: Array, has_gap: Array) -> None:
    """Lower `odds` inside each detected word that is letter-spaced: its pitch is wide, or most boundaries break."""
    first = 0
    for last in range(len(text)):
        if last == len(odds) or has_gap[last]:
            letter_count = zero_count = space_count = 0
            for index in range(first, last + 1):
                letter_count += LOWER_CLASS <= model.classes[text[index]] <= UPPER_CLASS
                zero_count += text[index] == ZERO  # an isolated O is often recognized as 0
                space_count += index < last and odds[index] > 0
            is_spaced = 2 * space_count > last - first or peaks[last] - peaks[first] > WIDE_PITCH * (last - first)
            if is_spaced and letter_count >= MIN_SPACED_LETTERS and letter_count + zero_count == last + 1 - first:
                odds[first:last] = MIN_AMBIGUOUS_ODDS
            first = last + 1


@kernel
def _apply_language_model(model: LanguageModel, text: Array, odds: Array) -> None:
    """Adjust the `odds` of ambiguous boundaries between letters by the surprisal of one word relative to two."""
    first = 0
    for index in range(len(odds)):
        left_class, right_class = model.classes[text[index]], model.classes[text[index + 1]]
        are_letters = LOWER_CLASS <= min(left_class, right_class) <= max(left_class, right_class) <= UPPER_CLASS
        if MIN_AMBIGUOUS_ODDS < odds[index] < MAX_AMBIGUOUS_ODDS and are_letters:
            stop = index + 2
            while stop < len(text) and odds[stop - 1] <= 0:
                stop += 1
            joined_cost = split_cost = UNKNOWN_SURPRISAL
            for script in range(len(model.letters)):
                joined_cost = min(joined_cost, compute_surprisal(model, text[first:stop], script))
                left_cost = compute_surprisal(model, text[first : index + 1], script)
                split_cost = min(split_cost, left_cost + compute_surprisal(model, text[index + 1 : stop], script))
            if joined_cost < UNKNOWN_SURPRISAL:
                odds[index] += SURPRISAL_WEIGHT * (joined_cost - split_cost + SPACE_ALLOWANCE)
        if odds[index] > 0:
            first = index + 1


@kernel
def _apply_punctuation_rules(model: LanguageModel, text: Array, odds: Array) -> None:
    """Adjust `odds` next to punctuation, whose side bearings resemble spaces, by typographic conventions."""
    is_right_to_left = 2 * model.right_to_left[text].sum() > len(text)
    for index in range(len(odds)):
        left, right = text[index], text[index + 1]
        # In reading order: the character before the boundary, the index of its predecessor, and the next character.
        previous, context_index, following = (right, index + 2, left) if is_right_to_left else (left, index - 1, right)
        context_class = model.classes[text[context_index]] if 0 <= context_index < len(text) else SYMBOL_CLASS
        next_class = model.classes[following]
        previous_class = model.classes[previous]
        is_digit_and_letter = (
            min(previous_class, next_class) == DIGIT_CLASS and max(previous_class, next_class) == LOWER_CLASS
        )
        is_attached = right in LEFT_ATTACHED_SYMBOLS or following in TRAILING_SYMBOLS
        if left in INFIX_SYMBOLS or right in INFIX_SYMBOLS or is_attached:
            odds[index] -= SYMBOL_ODDS
        elif is_digit_and_letter and min(left, right) >= FIRST_ARABIC:
            odds[index] += NATIVE_NUMBER_ODDS
        elif previous == COMMA and LOWER_CLASS <= next_class <= UPPER_CLASS:
            odds[index] += SYMBOL_ODDS
        elif previous in (PERIOD, COMMA):
            ends_sentence = next_class == UPPER_CLASS and context_class >= LOWER_CLASS
            odds[index] += PERIOD_ODDS * (1 * ends_sentence - 1 * (context_class == next_class == DIGIT_CLASS))


@kernel
def find_word_breaks(model: LanguageModel, codes: Array, probs: Array, gaps: Array, can_split: bool) -> Array:
    """Return a mask, shape (timesteps + 1,), of the word breaks of one line, including its two ends.

    `gaps` are the positions, in timesteps, between the detected words. Unless `can_split`, they are the breaks.
    """
    is_break = np.zeros(len(codes) + 1, np.bool_)
    is_break[0] = is_break[-1] = True
    text, peaks = decode_best_path(codes, probs)
    mean_probability = 0.0
    for peak in peaks:
        mean_probability += probs[peak, BEST] / len(peaks)
    is_legible = can_split and mean_probability > MIN_MEAN_PROBABILITY
    for gap in gaps:
        # A detection beyond the outer characters stays separate, and is scored on its own.
        if not is_legible or not peaks[0] - 1 < gap < peaks[-1] + 2:
            is_break[min(max(round(gap), 0), len(codes))] = True
    if is_legible:
        positions, odds, has_gap = _score_boundaries(probs, peaks, gaps)
        _join_spaced_letters(model, text, peaks, odds, has_gap)
        _apply_punctuation_rules(model, text, odds)
        _apply_language_model(model, text, odds)
        for index in range(len(positions)):
            is_break[round(positions[index])] |= odds[index] > 0
    return is_break


@kernel
def split_lines(
    model: LanguageModel, codes: Array, probs: Array, transforms: Array, lines: Array, quads: Array
) -> Array:
    """Split every line of an image into words.

    Args:
        model: The language model.
        codes, probs, transforms: The fields of `TimestepOutputs`.
        lines: Shape (lines, 5): a line's span (first, stop), its range in `quads`, and 1 if it may be split anew.
        quads: The detected words, shape (n, 4, 2).

    Returns:
        Shape (words, 5): a word's span, its line, the detected word that overlaps it most, and 1 if the two coincide.
    """
    segments, segment_count = np.empty((len(codes), 5), np.int64), 0
    for line in range(len(lines)):
        first, stop, first_quad = lines[line, 0], lines[line, 1], lines[line, 2]
        word_count = lines[line, 3] - first_quad
        lefts, rights, gaps = np.empty(word_count), np.empty(word_count), np.empty(word_count - 1)
        for word in range(word_count):
            lefts[word], rights[word] = project_quad(transforms, first, quads[first_quad + word])
            if word:
                gaps[word - 1] = (rights[word - 1] + lefts[word]) / 2 - first
        is_break = find_word_breaks(model, codes[first:stop], probs[first:stop], gaps, lines[line, 4] > 0)
        left = first
        for right in range(first + 1, stop + 1):
            if not is_break[right - first]:
                continue
            # A segment that lies in the crop's margin belongs to a word of another line.
            if right >= lefts[0] + 1 and left <= rights[-1] - 1:
                best_word, max_overlap, overlap_count = 0, -np.inf, 0
                for word in range(word_count):
                    overlap = min(right, rights[word]) - max(left, lefts[word])
                    overlap_count += overlap > 1.5
                    if overlap > max_overlap:
                        best_word, max_overlap = word, overlap
                segment = segments[segment_count]
                segment[0], segment[1], segment[2], segment[3] = left, right, line, first_quad + best_word
                segment[4] = max_overlap > 0.8 * (rights[best_word] - lefts[best_word]) and overlap_count <= 1
                segment_count += 1
            left = right
    return segments[:segment_count]
