"""Decoding connectionist temporal classification (Graves et al., 2006), for any alphabet.

Only the top characters of each timestep are stored: `codes`, shape (timesteps, SLOT_COUNT), has their code points and
`probs` their probabilities. The first two slots are the CTC blank and the space; the rest are in descending order of
probability. Within a word, a space counts as a blank.
"""

import math

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel

BLANK, SPACE, BEST, SLOT_COUNT = 0, 1, 2, 8
MIN_NONBLANK_LOGIT = -5.0  # below it, a model computes no character logits for the timestep
MIN_RELATIVE_LOGIT = -11.0  # relative to the timestep's maximum; a character below it is dropped
DROPPED_PROBABILITY = 1e-5  # assumed for a character that is not among a timestep's top characters


@kernel
def select_top_characters(
    nonblank_logits: Array, logits: Array, max_logits: Array, alphabet: Array
) -> tuple[Array, Array]:
    """Compute `codes` and `probs` from a model's output.

    Args:
        nonblank_logits: The log odds of a character against the blank, shape (timesteps,).
        logits: Character logits, with a row for the first timestep and each one above MIN_NONBLANK_LOGIT.
        max_logits: The maximum of each of those rows.
        alphabet: The code point of each column of `logits`; the first is the space.
    """
    shape = len(nonblank_logits), SLOT_COUNT
    codes, probs, row = np.zeros(shape, np.int32), np.zeros(shape, np.float32), 0
    for step in range(len(nonblank_logits)):
        step_probs = probs[step]
        step_probs[BLANK] = 1
        if step > 0 and not nonblank_logits[step] > MIN_NONBLANK_LOGIT:
            continue
        step_logits, max_logit, row = logits[row], max_logits[row], row + 1
        total = step_probs[SPACE] = math.exp(step_logits[0] - max_logit)
        min_logit = np.float32(max_logit + MIN_RELATIVE_LOGIT)
        for character in range(1, len(step_logits)):
            if step_logits[character] > min_logit:
                weight = math.exp(step_logits[character] - max_logit)
                total += weight
                slot = SLOT_COUNT
                while slot > BEST and step_probs[slot - 1] < weight:
                    if slot < SLOT_COUNT:
                        step_probs[slot], codes[step, slot] = step_probs[slot - 1], codes[step, slot - 1]
                    slot -= 1
                if slot < SLOT_COUNT:
                    step_probs[slot], codes[step, slot] = weight, alphabet[character]
        step_probs[BLANK] = 1 / (1 + math.exp(nonblank_logits[step]))
        for slot in range(SPACE, SLOT_COUNT):
            step_probs[slot] *= (1 - step_probs[BLANK]) / total
    return codes, probs


@kernel
def decode_best_path(codes: Array, probs: Array) -> tuple[Array, Array]:
    """Return the code points of the greedy decoding, and the timestep at which each has its highest probability."""
    text, peaks = np.empty(len(codes), np.int32), np.empty(len(codes), np.int64)
    length = previous_code = 0
    for step in range(len(codes)):
        code = codes[step, BEST] if probs[step, BEST] > probs[step, BLANK] + probs[step, SPACE] else 0
        if code != 0 and code != previous_code:
            text[length], peaks[length] = code, step
            length += 1
        elif code != 0 and probs[step, BEST] > probs[peaks[length - 1], BEST]:
            peaks[length - 1] = step
        previous_code = code
    return text[:length], peaks[:length]


@kernel
def compute_likelihood(codes: Array, probs: Array, text: Array) -> float:
    """Return the probability of the code points `text`, summed over all alignments by the forward algorithm."""
    # State 2i is the blank before character i, and state 2i + 1 is that character.
    forward = np.zeros(2 * len(text) + 1)
    forward[0] = 1.0
    for step in range(len(codes)):
        blank_prob = probs[step, BLANK] + probs[step, SPACE]
        for state in range(len(forward) - 1, -1, -1):
            total = forward[state] + (forward[state - 1] if state > 0 else 0.0)
            index = state // 2
            if state % 2 == 0:
                forward[state] = total * blank_prob
                continue
            if index > 0 and text[index] != text[index - 1]:
                total += forward[state - 2]
            character_prob = DROPPED_PROBABILITY
            for slot in range(BEST, SLOT_COUNT):
                if codes[step, slot] == text[index]:
                    character_prob = probs[step, slot]
            forward[state] = total * character_prob
    return forward[-1] + (forward[-2] if len(text) else 0.0)


def encode_code_points(text: str) -> Array:
    """Return the code points of `text` as an int32 array."""
    return np.frombuffer(bytearray(text.encode("utf-32-le")), np.int32)


def decode_code_points(codes: Array) -> str:
    """Return the string of an int32 array of code points."""
    return codes.tobytes().decode("utf-32-le")
