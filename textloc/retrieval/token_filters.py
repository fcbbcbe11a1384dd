"""Selects the few tokens at which an alignment can start: first by signature, then by a fast test of the text."""

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.retrieval.text_index import LENGTH_SHIFT, SET_BITS, as_int64, hash_ngrams
from textloc.retrieval.text_normalization import BARRIER, LETTER

_BLOCK_SIZE = 2048
MAX_SIMILAR_LENGTH = 60  # fits the bit vectors of `select_similar_tokens` and the length field of a signature


@kernel
def select_seed_tokens(
    signatures: Array,
    token_ranges: Array,
    text: Array,
    token_starts: Array,
    classes: Array,
    skeletons: Array,
    seed: Array,
    allow_infix: bool,
    ends_token: bool,
) -> Array:
    """Return the tokens in which an occurrence of `seed` starts, ignoring spaces, punctuation and homoglyphs.

    Args:
        signatures: `TextIndex.ngram_signatures`.
        token_ranges: Ascending half-open ranges of the tokens to test, shape (n, 2).
        text, token_starts, classes, skeletons: The fields of `TextIndex`.
        seed: The skeletons of at most `MAX_SEED_LENGTH` letters, or of one punctuation character.
        allow_infix: Whether the occurrence may start after the token's first letter.
        ends_token: Whether the occurrence must end at a token boundary.
    """
    bigrams = trigrams = 0
    for offset in range(0 if allow_infix else -1, len(seed) - 1):
        first, third = seed[offset] if offset >= 0 else 0, seed[min(offset + 2, len(seed) - 1)]
        bigram, trigram = hash_ngrams(as_int64(first), as_int64(seed[offset + 1]), as_int64(third))
        bigrams, trigrams = bigrams | bigram, trigrams | trigram * (offset + 2 < len(seed))
    tokens, count = _scan_signatures(signatures[0], token_ranges, bigrams, 0, 0), 0
    for token in tokens:
        tokens[count] = token
        count += signatures[1, np.uint64(token)] & trigrams == trigrams
    tokens, count = tokens[:count], 0
    for token in tokens:
        start = position = np.uint64(token_starts[np.uint64(token)])
        offset = 0
        while True:
            if skeletons[text[start]] == seed[0]:
                position, offset = start + np.uint64(1), 1
                while offset < len(seed):
                    if skeletons[text[position]] == seed[offset]:
                        offset += 1
                    elif classes[text[position]] >= LETTER or classes[text[position]] == BARRIER:
                        break
                    position += np.uint64(1)
            if offset == len(seed) or not allow_infix or classes[text[start]] != LETTER:
                break
            start += np.uint64(1)
            if classes[text[start]] != LETTER:
                break
        tokens[count] = token
        is_open = ends_token and classes[text[position]] == LETTER and classes[text[position - np.uint64(1)]] == LETTER
        count += offset == len(seed) and not is_open
    return tokens[:count]


@kernel
def select_similar_tokens(
    signatures: Array,
    token_ranges: Array,
    text: Array,
    token_starts: Array,
    skeletons: Array,
    word: Array,
    max_edits: int,
) -> Array:
    """Return a superset of the tokens that are within `max_edits`, 1 or 2, of `word`.

    An edit shortens the longest common subsequence by at most one, and Allison and Dix's bit-vector algorithm computes
    its length in a few operations per letter.

    Args:
        signatures: `TextIndex.letter_signatures`.
        token_ranges: Ascending half-open ranges of the tokens to test, shape (n, 2).
        text, token_starts, skeletons: The fields of `TextIndex`.
        word: The skeletons of at most `MAX_SIMILAR_LENGTH` letters.
        max_edits: The edit allowance.
    """
    letter_set, position_masks = 0, np.zeros(256, np.int64)
    for offset in range(len(word)):
        letter_set |= 1 << word[offset] % SET_BITS
        position_masks[word[offset] & 255] |= 1 << offset
    tokens, count = _scan_signatures(signatures, token_ranges, letter_set, len(word), max_edits), 0
    all_positions = (1 << len(word)) - 1
    for token in tokens:
        start, length = token_starts[np.uint64(token)], as_int64(signatures[np.uint64(token)] >> LENGTH_SHIFT)
        unmatched = all_positions
        for position in range(start, start + length):
            matched = unmatched & position_masks[skeletons[text[np.uint64(position)]] & 255]
            unmatched = (unmatched + matched | unmatched - matched) & all_positions
        for _ in range(max_edits - max(length - len(word), 0)):
            unmatched &= unmatched - 1
        tokens[count] = token
        count += unmatched == 0
    return tokens[:count]


@kernel
def _scan_signatures(signatures: Array, token_ranges: Array, required: int, length: int, max_edits: int) -> Array:
    """Return the tokens whose signatures have all bits of `required`.

    With `max_edits`, they may lack that many of them, have that many others, and differ by that much from `length`.
    """
    present, absent = np.uint32(required), np.uint32(~required & (1 << SET_BITS) - 1)
    min_signature = np.uint32(length - max_edits << LENGTH_SHIFT)
    signature_span, second_step = np.uint32(2 * max_edits + 1 << LENGTH_SHIFT), np.uint32(max_edits > 1)
    selected, count = np.empty((token_ranges[:, 1] - token_ranges[:, 0]).sum() + 8, np.int32), 0
    flags = np.zeros(_BLOCK_SIZE + 8, np.uint8)
    flag_groups = flags.view(np.uint64)
    for range_index in range(len(token_ranges)):
        for start in range(token_ranges[range_index, 0], token_ranges[range_index, 1], _BLOCK_SIZE):
            size = min(_BLOCK_SIZE, token_ranges[range_index, 1] - start)
            # These loops have no branches, so that they are vectorized. `bits & bits - 1` clears the lowest set bit.
            if max_edits:
                for offset in range(size):
                    signature = signatures[np.uint64(start + offset)]
                    missing, extra = np.uint32(~signature & present), np.uint32(signature & absent)
                    missing, extra = np.uint32(missing & missing - 1), np.uint32(extra & extra - 1)
                    excess = np.uint32(missing & missing - second_step) | np.uint32(extra & extra - second_step)
                    flags[offset] = (np.uint32(excess) == 0) & (np.uint32(signature - min_signature) < signature_span)
            else:
                for offset in range(size):
                    flags[offset] = np.uint32(signatures[np.uint64(start + offset)] & present) == present
            for group in range((size + 7) // 8):
                if flag_groups[group]:
                    for offset in range(8 * group, 8 * group + 8):
                        selected[np.uint64(count)] = start + offset
                        count += flags[np.uint64(offset)] & (offset < size)
    return selected[:count]
