"""The exhaustive search for character sequences, and its second pass (sections II-C and II-D).

Equation 3 extends a sequence by a region if its last regions and the new one also form a sequence. Every sequence is
therefore a path in a graph of triplets, and dynamic programming finds the longest path from each triplet without
enumerating the others. A path guarantees only that adjacent triplets agree, so `verify_sequences` applies equation 4.
"""

from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.core.spatial_index import find_points_in_windows
from textloc.methods.mser.boosted_trees import stack_columns
from textloc.methods.mser.model import MserModel
from textloc.methods.mser.pairs import RegionPairs, find_pairs, is_within_intervals
from textloc.methods.mser.regions import Regions
from textloc.methods.mser.sequences import RegionSequences
from textloc.methods.mser.text_lines import (
    TextLines,
    compute_line_distance,
    compute_max_distance,
    fit_text_lines,
    measure_text_lines,
)

# A region's contribution to a sequence's length is (BASE_LENGTH + v1 probability) * link probability.
BASE_LENGTH = 0.1
# The number of search rounds. Each one excludes the regions of the sequences that were accepted before it.
ROUND_COUNT = 4
# The approximate number of regions per search batch.
BATCH_SIZE = 4000
# The v1 probability required in sequences of one or two regions, which v3 cannot verify.
MIN_SHORT_SCORE = 0.4
# In line heights: how far the second pass extends a line, the maximum distance of a region's top or bottom from the
# line's, and the range of the region's height.
LINE_EXTENSION, MAX_LINE_OFFSET, HEIGHT_RANGE = 3.0, 0.15, (0.45, 1.5)


class Triplets(NamedTuple):
    """Sorted by `first`, so that a triplet precedes those that can follow it."""

    first: Array  # a row of `Pairs`
    second: Array  # the pair that starts where `first` ends
    members: Array  # (n, 3) rows of `Regions`
    lines: TextLines


def find_lines(regions: Regions, score: Array, rows: Array, model: MserModel) -> RegionSequences:
    """Return the text lines among the regions `rows` (ascending), and the remaining likely pairs and characters."""
    # A sequence lies in one tree, so batches of whole trees give the same result and bound the memory.
    tree = regions.tree[rows]
    batch = (np.bincount(tree).cumsum() // BATCH_SIZE)[tree]
    batches = np.split(rows, np.flatnonzero(np.diff(batch)) + 1)
    return RegionSequences.concatenate_all(*(_search_batch(regions, score, batch, model) for batch in batches))


def _search_batch(regions: Regions, score: Array, rows: Array, model: MserModel) -> RegionSequences:
    pairs = find_pairs(regions, score, rows, model.pair_intervals, model.links)
    triplets = find_triplets(regions, pairs, model.triplet_intervals)
    lines, is_claimed = find_longest_sequences(regions, score, pairs, triplets, float(model.theta))
    is_free = ~is_claimed & (score >= MIN_SHORT_SCORE)
    short_pairs = np.stack([pairs.left, pairs.right], axis=1)[is_free[pairs.left] & is_free[pairs.right]]
    return RegionSequences.concatenate_all(
        lines, RegionSequences.from_rows(short_pairs), RegionSequences.from_rows(rows[is_free[rows], None])
    )


def find_triplets(regions: Regions, pairs: RegionPairs, intervals: Array) -> Triplets:
    """Return the set E3 of equation 3, given `MserModel.triplet_intervals`."""
    first, second = _join_keys(pairs.right, pairs.left, len(regions.tree))
    members = np.stack([pairs.left[first], pairs.right[first], pairs.right[second]], axis=1)
    lines = fit_text_lines(regions.box, RegionSequences.from_rows(members))
    keep_mask = is_within_intervals(measure_text_lines(lines), intervals) & ~regions.are_nested(
        members[:, 0], members[:, 2]
    )
    return Triplets(first[keep_mask], second[keep_mask], members[keep_mask], lines.select_rows(keep_mask))


def find_longest_sequences(
    regions: Regions, score: Array, pairs: RegionPairs, triplets: Triplets, theta: float
) -> tuple[RegionSequences, Array]:
    """Select the longest non-conflicting paths. Two paths conflict if they have equal or nested regions.

    Returns:
        The selected paths, and a mask of the regions that are in one or nested with a member of one.
    """
    before, after = _join_keys(triplets.second, triplets.first, len(pairs.left))
    consistent = compute_line_distance(triplets.lines, before, after) < theta
    before, after = before[consistent], after[consistent]
    weight = BASE_LENGTH + score[triplets.members].astype(np.float64)
    step = weight[:, 0] * pairs.link[triplets.first]
    triplet_length = step + (weight[:, 1] + weight[:, 2]) * pairs.link[triplets.second]

    count = len(regions.tree)
    parent, is_claimed = _find_parents(regions.end), np.zeros(count, bool)
    accepted = []
    for _ in range(ROUND_COUNT):
        is_free: Array = ~np.asarray(is_claimed[triplets.members].any(axis=1))
        is_open = is_free[before] & is_free[after]
        length, successor = triplet_length.copy(), np.full(len(triplet_length), -1)
        _compute_longest_paths(before[is_open], after[is_open], step, length, successor)
        order = np.flatnonzero(is_free)[np.argsort(-length[is_free], kind="stable")]
        members, lengths = np.empty((2, count), np.int64)
        accepted_count = _accept_sequences(
            order, successor, triplets.members, parent, regions.end, is_claimed, members, lengths
        )
        accepted.append(RegionSequences(members[: lengths[:accepted_count].sum()], lengths[:accepted_count]))
        if accepted_count == 0:
            break
    return RegionSequences.concatenate_all(*accepted), is_claimed


def verify_sequences(regions: Regions, paths: RegionSequences, theta: float, max_length: int) -> RegionSequences:
    """Split each path at its widest gaps until every segment satisfies equation 4 and has no nested members.

    Equation 4, with the bound `theta` in heights, is not applied to paths of more than `max_length` regions.
    """
    verified = [paths.select_rows(np.zeros(len(paths), bool))]
    while len(paths):
        is_valid = paths.lengths > max_length
        is_valid[~is_valid] = (
            compute_max_distance(regions.box, paths.select_rows(~is_valid), np.nextafter(theta, 0)) < theta
        )
        # Rows are in preorder, so if any member is a descendant of another, so is the member with the next row.
        by_row = paths.members[np.lexsort((paths.members, paths.sequence_index))]
        is_valid[
            paths.sequence_index[paths.inner[regions.are_nested(by_row[paths.inner], by_row[paths.inner + 1])]]
        ] = False
        verified.append(paths.select_rows(is_valid))
        paths = paths.select_rows(~is_valid)
        gap = np.roll(regions.box[paths.members, 0], -1) - regions.box[paths.members, 2]
        gap[paths.last] = -np.inf
        paths = paths.split_after(np.lexsort((gap, paths.sequence_index))[paths.last])
    return RegionSequences.concatenate_all(*verified)


def find_aligned_regions(regions: Regions, rows: Array, sequences: RegionSequences) -> Array:
    """Return the members of `sequences`, and the regions in `rows` that are aligned with a sequence of their tree."""
    lines = fit_text_lines(regions.box, sequences)
    x0, x1 = lines.x0 - LINE_EXTENSION * lines.height, lines.x1 + LINE_EXTENSION * lines.height
    rise = lines.slope * np.stack([x0, x1])
    low = stack_columns(x0, rise.min(axis=0) + lines.top[:, 0], HEIGHT_RANGE[0] * lines.height)
    high = stack_columns(x1, rise.max(axis=0) + lines.bottom[:, 1], HEIGHT_RANGE[1] * lines.height)
    points = stack_columns(regions.center[rows], regions.height[rows])
    line, candidates = find_points_in_windows(
        points, regions.tree[rows], low, high, regions.tree[sequences.members[sequences.first]]
    )
    candidates = rows[candidates]
    offsets = regions.box[candidates, 1::2] - (lines.slope[line] * regions.center[candidates, 0])[:, None]
    distances = np.abs(np.hstack([offsets[:, :1] - lines.top[line], offsets[:, 1:] - lines.bottom[line]]))
    return np.union1d(sequences.members, candidates[distances.min(axis=1) <= MAX_LINE_OFFSET * lines.height[line]])


def _join_keys(probes: Array, keys: Array, key_count: int) -> tuple[Array, Array]:
    """Return every (i, j) with `probes[i] == keys[j]`, by ascending i. Equal keys are adjacent and < `key_count`."""
    counts, stops = np.bincount(keys, minlength=key_count)[probes], np.zeros(key_count, np.int64)
    np.maximum.at(stops, keys, np.arange(1, len(keys) + 1))
    return np.repeat(np.arange(len(probes)), counts), np.arange(counts.sum()) + np.repeat(
        stops[probes] - counts.cumsum(), counts
    )


@kernel
def _find_parents(end: Array) -> Array:
    """Return each region's nearest ancestor, or -1."""
    parent = np.empty(len(end), np.int64)
    for region in range(len(end)):
        ancestor = region - 1
        while ancestor >= 0 and end[ancestor] <= region:
            ancestor = parent[ancestor]
        parent[region] = ancestor
    return parent


@kernel
def _compute_longest_paths(before: Array, after: Array, step: Array, length: Array, successor: Array) -> None:
    """Update `length` to that of the longest path from each triplet, and `successor` to the path's next triplet."""
    for edge in range(len(before) - 1, -1, -1):
        triplet = before[edge]
        if step[triplet] + length[after[edge]] > length[triplet]:
            length[triplet], successor[triplet] = step[triplet] + length[after[edge]], after[edge]


@kernel
def _accept_sequences(
    order: Array,
    successor: Array,
    triplets: Array,
    parent: Array,
    end: Array,
    is_claimed: Array,
    members: Array,
    lengths: Array,
) -> int:
    """Accept each path in `order` that has no claimed region. Fill the last three arrays, and return the count."""
    accepted_count = first = 0
    for start in order:
        triplet, stop = start, first
        while not (
            is_claimed[triplets[triplet, 0]] or is_claimed[triplets[triplet, 1]] or is_claimed[triplets[triplet, 2]]
        ):
            for offset in range(3):
                members[stop + offset] = triplets[triplet, offset]
            stop, triplet = stop + 1, successor[triplet]
            if triplet < 0:
                break
        if triplet >= 0:
            continue
        for member in members[first : stop + 2]:
            for descendant in range(member, end[member]):
                is_claimed[descendant] = True
            ancestor = parent[member]
            while ancestor >= 0 and not is_claimed[ancestor]:
                is_claimed[ancestor], ancestor = True, parent[ancestor]
        lengths[accepted_count], first = stop + 2 - first, stop + 2
        accepted_count += 1
    return accepted_count
