"""Turns alignments into hits: combines a phrase's separate words by proximity, and resolves overlaps."""

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.retrieval.alignment import COST, END, FIRST_ROW, LAST_ROW, MATCH_TYPE, START
from textloc.retrieval.patterns import MatchType
from textloc.retrieval.text_normalization import BARRIER, LETTER

# A `near` hit costs NEAR_COST plus its words' costs, plus those of the initials and other words between them. The
# maximum admits three initials or one word.
NEAR_COST, INITIAL_COST, WORD_COST, MAX_GAP_COST = 8, 2, 24, 24
MAX_GAP_LENGTH = 32  # characters
# Each word of a `scattered` hit costs this plus the costs of all its words, which ranks it below any phrase.
SCATTERED_COST = 512
_NEAR, _SCATTERED = int(MatchType.NEAR), int(MatchType.SCATTERED)


@kernel
def combine_words(
    text: Array, classes: Array, alignments: Array, word_ids: Array, pages: Array, word_count: int
) -> Array:
    """Return the phrase alignments and `near` hits of each page or, if it has neither, its `scattered` words.

    Args:
        text: `TextIndex.text`.
        classes: `TextIndex.classes`.
        alignments: Those of the phrase and of each of its words, sorted by start and then by cost, shape (n, 6).
        word_ids: The query word of each alignment, or -1 for the phrase; shape (n,).
        pages: The page of each alignment, shape (n,).
        word_count: The number of query words.

    Returns:
        Alignments, shape (hits, 6), grouped by page.
    """
    hits, count = np.empty_like(alignments), 0
    used_by, chosen = np.full(word_count, -1), np.empty(word_count, np.int64)
    start = 0
    for stop in range(1, len(pages) + 1):
        if stop < len(pages) and pages[stop] == pages[start]:
            continue
        previous_count = count
        for first in range(start, stop):
            if word_ids[first] < 0:
                _copy_alignment(alignments, first, hits, count, alignments[first, COST], alignments[first, MATCH_TYPE])
                count += 1
                continue
            last, cost = _extend_sequence(text, classes, alignments, word_ids, first, stop, used_by)
            if last >= 0:
                _copy_alignment(alignments, first, hits, count, NEAR_COST + cost, _NEAR)
                hits[count, END], hits[count, LAST_ROW] = alignments[last, END], alignments[last, LAST_ROW]
                count += 1
        cost = _assign_words(alignments, word_ids, start, stop, chosen) if count == previous_count else -1
        if cost >= 0:
            for word_id in range(word_count):
                _copy_alignment(alignments, chosen[word_id], hits, count, SCATTERED_COST + cost, _SCATTERED)
                count += 1
        start = stop
    return hits[:count]


@kernel
def select_hits(alignments: Array) -> Array:
    """Return the alignments, which are in row order, without those that share a row with a cheaper one.

    Of equally cheap alignments that start in one row, the first is retained.
    """
    hits, count = np.empty_like(alignments), 0
    for row in range(len(alignments)):
        first_row, cost = alignments[row, FIRST_ROW], alignments[row, COST]
        while count and hits[count - 1, LAST_ROW] >= first_row and hits[count - 1, COST] > cost:
            count -= 1
        is_overlapping = count > 0 and hits[count - 1, LAST_ROW] >= first_row
        if not is_overlapping or (hits[count - 1, COST] == cost and hits[count - 1, FIRST_ROW] < first_row):
            _copy_alignment(alignments, row, hits, count, cost, alignments[row, MATCH_TYPE])
            count += 1
    return hits[:count]


@kernel
def _copy_alignment(source: Array, source_row: int, target: Array, target_row: int, cost: int, match_type: int) -> None:
    for column in range(COST):
        target[target_row, column] = source[source_row, column]
    target[target_row, COST], target[target_row, MATCH_TYPE] = cost, match_type


@kernel
def _extend_sequence(
    text: Array, classes: Array, alignments: Array, word_ids: Array, first: int, stop: int, used_by: Array
) -> tuple[int, int]:
    """Append to alignment `first` the nearest one of each other word. Return the last one, or -1, and the cost."""
    used_by[word_ids[first]] = last = first
    cost, gap_cost, missing_count = alignments[first, COST], 0, len(used_by) - 1
    for candidate in range(first + 1, stop):
        gap_start, gap_end = alignments[last, END], alignments[candidate, START]
        if gap_end - gap_start > MAX_GAP_LENGTH:
            break
        if gap_end < gap_start or word_ids[candidate] < 0 or used_by[word_ids[candidate]] == first:
            continue
        run_length = 0
        for position in range(gap_start, gap_end):
            character_class = classes[text[position]]
            run_length = (run_length + 1) * (character_class >= LETTER)
            gap_cost += (run_length == 1) * INITIAL_COST + (run_length == 2) * (WORD_COST - INITIAL_COST)
            gap_cost += (character_class == BARRIER) * SCATTERED_COST
        if gap_cost > MAX_GAP_COST:
            break
        used_by[word_ids[candidate]], last = first, candidate
        cost, missing_count = cost + alignments[candidate, COST], missing_count - 1
        if not missing_count:
            return last, cost + gap_cost
    return -1, 0


@kernel
def _assign_words(alignments: Array, word_ids: Array, start: int, stop: int, chosen: Array) -> int:
    """Fill `chosen` with a disjoint alignment of each word, from those in [start, stop). Return their cost, or -1.

    The word with the fewest free alignments takes its cheapest first, so that a similar word cannot take its only one.
    """
    for word_id in range(len(chosen)):
        chosen[word_id] = -1
    total_cost = 0
    for _ in range(len(chosen)):
        min_count, selected = stop, -1
        for word_id in range(len(chosen)):
            if chosen[word_id] >= 0:
                continue
            count, cheapest = 0, -1
            for candidate in range(start, stop):
                if word_ids[candidate] == word_id and not _overlaps_chosen(alignments, candidate, chosen):
                    count += 1
                    if cheapest < 0 or alignments[candidate, COST] < alignments[cheapest, COST]:
                        cheapest = candidate
            if count == 0:
                return -1
            if count < min_count:
                min_count, selected = count, cheapest
        chosen[word_ids[selected]] = selected
        total_cost += alignments[selected, COST]
    return total_cost


@kernel
def _overlaps_chosen(alignments: Array, candidate: int, chosen: Array) -> bool:
    overlaps = False
    for row in chosen:
        if row >= 0:
            overlaps |= max(alignments[row, START], alignments[candidate, START]) < min(
                alignments[row, END], alignments[candidate, END]
            )
    return overlaps
