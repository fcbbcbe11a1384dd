"""The cost model of search: a weighted edit distance between a pattern and the indexed text.

An alignment is a sequence of operations. Its cost is the sum of theirs, and the set of operation types that it uses
determines its match type.
"""

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.retrieval.text_index import as_int64
from textloc.retrieval.text_normalization import LETTER, PUNCTUATION, SPACE

# Operation types, as bits. RESPACE skips a space where the other string has a token boundary. SPLIT skips a space of
# the text, and MERGE one of the pattern, where it has none. OPEN_START and OPEN_END leave a token partly unmatched.
RESPACE, SPLIT, MERGE, SKIP_PUNCTUATION, HOMOGLYPH, TRANSPOSE, EDIT, OPEN_END, OPEN_START = (1 << n for n in range(9))
SPACE_COST, PUNCTUATION_COST, HOMOGLYPH_COST, TRANSPOSE_COST, EDIT_COST = 1, 2, 3, 16, 24
OPEN_END_COST, OPEN_START_COST = 20, 30

# The columns of an array of alignments. START and END are positions in `TextIndex.text`; END is exclusive.
START, END, FIRST_ROW, LAST_ROW, COST, MATCH_TYPE = range(6)
_STACK_SIZE = 1024
_NO_MATCH = 1 << 30
_HYPHEN = ord("-")

# Pattern offset, text position, cost, operation types, edits in total, and edits in the current word.
State = tuple[int, int, int, int, int, int]


@kernel
def align_tokens(
    tokens: Array,
    is_uncertain: Array,
    text: Array,
    row_starts: Array,
    token_starts: Array,
    token_rows: Array,
    classes: Array,
    skeletons: Array,
    units: Array,
    leading_units: Array,
    word_edits: Array,
    total_edits: Array,
    match_types: Array,
) -> Array:
    """Return the cheapest permitted alignment that starts in each of the sorted `tokens`; shape (alignments, 6).

    The arguments after `is_uncertain` are the fields of `TextIndex` and `SearchPattern`.
    """
    alignments, count = np.empty((len(tokens), 6), np.int64), 0
    stack = np.empty((_STACK_SIZE, 6), np.int64)
    for token_index, token in enumerate(tokens):
        if token_index and token == tokens[token_index - 1]:
            continue
        token_start, row = as_int64(token_starts[token]), as_int64(token_rows[token])
        level = as_int64(is_uncertain[row])
        has_leading = token_start > len(leading_units)
        for offset in range(len(leading_units)):
            has_leading = has_leading and text[token_start - len(leading_units) + offset] == leading_units[offset]
        cost, operations = (0, 0) if has_leading else (PUNCTUATION_COST, SKIP_PUNCTUATION)

        start, best = token_start - has_leading * len(leading_units), (_NO_MATCH, 0, 0)
        allows_infix = match_types[level, OPEN_START] >= 0 and classes[text[token_start]] == LETTER
        position = token_start
        end = token_start
        while end - token_start < len(units) - 2 and text[end] == units[end - token_start]:
            end += 1
        if end - token_start == len(units) - 2 and (classes[text[end]] != LETTER or classes[text[end - 1]] != LETTER):
            # Most candidates of a frequent word need no search.
            best = (cost, end, operations) if match_types[level, operations] >= 0 else best
        while best[0] > cost:
            if position == token_start or skeletons[text[position]] == skeletons[units[0]]:
                _push_state(stack, 0, (0, position, cost, operations, 0, 0))
                result = _find_cheapest(
                    text, classes, skeletons, units, word_edits, total_edits, match_types, level, stack
                )
                if result[0] < best[0]:
                    start, best = start if position == token_start else position, result
            if position == token_start:
                cost, operations = cost + OPEN_START_COST, operations | OPEN_START
            position += 1
            if not allows_infix or classes[text[position]] != LETTER:
                break

        if best[0] < _NO_MATCH:
            first_row = last_row = row
            while row_starts[first_row] > start:
                first_row -= 1
            while row_starts[last_row + 1] < best[1]:
                last_row += 1
            alignment = start, best[1], first_row, last_row, best[0], as_int64(match_types[level, best[2]])
            count = _push_state(alignments, count, alignment)
    return alignments[:count]


@kernel
def _find_cheapest(
    text: Array,
    classes: Array,
    skeletons: Array,
    units: Array,
    word_edits: Array,
    total_edits: Array,
    match_types: Array,
    level: int,
    stack: Array,
) -> tuple[int, int, int]:
    """Search depth first from the `State` in `stack[0]`. Return the best cost, end position and operation types.

    Equal characters are always consumed, so the search branches only at a mismatch.
    """
    length, depth, best = len(units) - 2, 1, (_NO_MATCH, 0, 0)
    while depth:
        depth -= 1
        offset, position, cost, operations = stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3]
        edits, current_edits = stack[depth, 4], stack[depth, 5]
        if cost >= best[0] or match_types[level, operations] < 0:
            continue
        while offset < length and text[position] == units[offset]:
            current_edits *= classes[units[offset]] != SPACE
            offset, position = offset + 1, position + 1
        expected, actual = units[offset], text[position]
        expected_class, actual_class, previous_class = classes[expected], classes[actual], classes[text[position - 1]]
        is_inside_token = actual_class == LETTER and previous_class == LETTER

        if offset == length:
            final_cost, final_operations = (
                cost + is_inside_token * OPEN_END_COST,
                operations | is_inside_token * OPEN_END,
            )
            if final_cost < best[0] and match_types[level, final_operations] >= 0:
                best = final_cost, position - (previous_class == SPACE), final_operations
            if not is_inside_token:
                continue

        if edits < total_edits[level] and current_edits < word_edits[level, offset]:
            is_swap = units[offset + 1] == actual and text[position + 1] == expected
            # Insertion, deletion, substitution and transposition, as (pattern step, text step).
            for pattern_step, text_step in (0, 1), (1, 0), (1, 1), (2, 2):
                if (pattern_step and expected_class < LETTER) or (text_step and actual_class < LETTER):
                    continue
                if text_step < 2 or is_swap:
                    edit_cost, operation = (EDIT_COST, EDIT) if text_step < 2 else (TRANSPOSE_COST, TRANSPOSE)
                    state = (
                        offset + pattern_step,
                        position + text_step,
                        cost + edit_cost,
                        operations | operation,
                        edits + 1,
                        current_edits + 1,
                    )
                    depth = _push_state(stack, depth, state)

        # At most one cheap operation applies: (pattern step, text step, cost, operation type).
        is_pattern_boundary = offset > 0 and (classes[units[offset - 1]] != LETTER or expected_class != LETTER)
        if offset == length:
            continue
        if skeletons[expected] == skeletons[actual]:
            step = 1, 1, HOMOGLYPH_COST, HOMOGLYPH
        elif expected_class == PUNCTUATION:
            step = 1, 0, PUNCTUATION_COST, SKIP_PUNCTUATION
        elif actual == _HYPHEN and classes[text[position + 1]] == SPACE and not is_pattern_boundary:
            step = 0, 2, SPACE_COST, RESPACE  # a word that is hyphenated at a line break
        elif actual_class == PUNCTUATION:
            step = 0, 1, PUNCTUATION_COST, SKIP_PUNCTUATION
        elif actual_class == SPACE:
            step = 0, 1, SPACE_COST, RESPACE if is_pattern_boundary else SPLIT
        elif expected_class == SPACE:
            step, current_edits = (1, 0, SPACE_COST, MERGE if is_inside_token else RESPACE), 0
        else:
            continue
        state = offset + step[0], position + step[1], cost + step[2], operations | step[3], edits, current_edits
        depth = _push_state(stack, depth, state)
    return best


@kernel
def _push_state(stack: Array, depth: int, state: State) -> int:
    """Append `state` to the `depth` rows of `stack`, unless it is full, and return the new depth."""
    if depth < len(stack):
        for column in range(6):
            stack[depth, column] = state[column]
        depth += 1
    return depth
