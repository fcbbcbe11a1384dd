"""CTC prefix beam search, optionally guided by the prefixes of the language model's words."""

import math

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.recognition.ctc import BEST, BLANK, SLOT_COUNT, SPACE
from textloc.recognition.language_model import LETTER_ALLOWANCE, PREFIX_SEED, LanguageModel, extend_prefix

BEAM_WIDTH = 10
# A character with a lower probability at a timestep extends no prefix there: without and with guidance.
MIN_PROBABILITY, MIN_GUIDED_PROBABILITY = 0.003, 0.0001


@kernel
def search_prefixes(
    codes: Array, probs: Array, language_model: LanguageModel, guidance: float
) -> tuple[Array, Array, Array]:
    """Find up to BEAM_WIDTH most probable texts, best first.

    Args:
        codes, probs: The top characters of each timestep, shape (timesteps, SLOT_COUNT); see `ctc`.
        language_model: Gives the surprisal of the most frequent Latin word that starts with a prefix.
        guidance: The weight of that surprisal; 0 for an unguided search.

    Returns:
        The texts as rows of code points, their lengths, and their probabilities.
    """
    timestep_count = len(codes)
    # The prefixes form a trie, in which a node's children are linked through `sibling`.
    capacity = 1 + timestep_count * BEAM_WIDTH * (SLOT_COUNT - BEST)
    trie = np.zeros((6, capacity), np.int32)
    parent, last_code, child, sibling, depth = trie[0], trie[1], trie[2], trie[3], trie[4]
    queued_timestep = trie[5]  # 1 + the timestep at which a node was last queued
    key, prior = np.empty(capacity, np.int64), np.empty(capacity)
    queue, beam = np.zeros(BEAM_WIDTH * SLOT_COUNT, np.int64), np.zeros(BEAM_WIDTH, np.int64)
    # A prefix's probability by paths that end in a blank and in its last character, at this timestep and the next.
    blank_prob, nonblank_prob = np.zeros(BEAM_WIDTH), np.zeros(BEAM_WIDTH)
    next_blank, next_nonblank = np.empty(capacity), np.empty(capacity)
    blank_prob[0], key[0], prior[0], width, node_count = 1.0, PREFIX_SEED, 1.0, 1, 1
    for step in range(timestep_count):
        for rank in range(width):
            node = queue[rank] = beam[rank]
            next_blank[node] = (blank_prob[rank] + nonblank_prob[rank]) * (probs[step, BLANK] + probs[step, SPACE])
            next_nonblank[node], queued_timestep[node] = 0.0, step + 1
        queue_size = width
        for slot in range(BEST, SLOT_COUNT):
            code, probability = codes[step, slot], probs[step, slot]
            if probability < (MIN_GUIDED_PROBABILITY if guidance else MIN_PROBABILITY):
                break
            for rank in range(width):
                node = beam[rank]
                extended = child[node]
                while extended != 0 and last_code[extended] != code:
                    extended = sibling[extended]
                if extended == 0:
                    extended, node_count = node_count, node_count + 1
                    parent[extended], last_code[extended], depth[extended] = node, code, depth[node] + 1
                    sibling[extended], child[node], prior[extended] = child[node], extended, 1.0
                    if guidance:
                        key[extended], cost = extend_prefix(language_model, key[node], code)
                        prior[extended] = math.exp(guidance * (LETTER_ALLOWANCE * depth[extended] - cost))
                if queued_timestep[extended] != step + 1:
                    next_blank[extended] = next_nonblank[extended] = 0.0
                    queued_timestep[extended], queue[queue_size], queue_size = step + 1, extended, queue_size + 1
                next_nonblank[extended] += blank_prob[rank] * probability
                next_nonblank[node if last_code[node] == code else extended] += nonblank_prob[rank] * probability
        width = min(queue_size, BEAM_WIDTH)
        for rank in range(width):  # a partial selection sort
            best_index, best_score = rank, -1.0
            for index in range(rank, queue_size):
                score = (next_blank[queue[index]] + next_nonblank[queue[index]]) * prior[queue[index]]
                if score > best_score:
                    best_index, best_score = index, score
            queue[rank], queue[best_index] = queue[best_index], queue[rank]
            node = beam[rank] = queue[rank]
            blank_prob[rank], nonblank_prob[rank] = next_blank[node], next_nonblank[node]
    texts, lengths, totals = np.zeros((width, timestep_count), np.int32), np.zeros(width, np.int64), np.zeros(width)
    for rank in range(width):
        node = beam[rank]
        lengths[rank], totals[rank] = depth[node], (blank_prob[rank] + nonblank_prob[rank]) * prior[node]
        while node != 0:
            texts[rank, depth[node] - 1], node = last_code[node], parent[node]
    return texts, lengths, totals
