"""Non-maximum suppression of the candidates of all detection passes."""

from collections.abc import Sequence

import numpy as np

from textloc.core.array_types import Array
from textloc.core.geometry_kernels import measure_quads
from textloc.core.kernels import kernel
from textloc.core.overlap import compute_overlap_ratio, find_overlapping_pairs
from textloc.methods.hybrid.candidates import WordCandidates

# A candidate's weight, as a piecewise linear function of its height in the pixels of its pass.
RELIABILITY_HEIGHTS = (5.0, 9.0, 15.0, 70.0, 130.0)
RELIABILITY = (0.6, 0.85, 1.0, 1.0, 0.85)
ASPECT_RATIO_EXPONENT, MAX_ASPECT_RATIO = 0.06, 4.0  # a long word outranks a fragment with the same score
MAX_COVERAGE = 0.4  # of a candidate, by those of higher rank
# A confident word under this fraction of another candidate's height is nested in it, and does not compete with it.
MIN_NESTED_SCORE, MAX_NESTED_HEIGHT_RATIO = 0.7, 0.5
MAX_NESTED_COVERAGE = 0.12  # above this, a candidate is a paragraph that a coarse pass detected as a word
MIN_COVERAGE_PER_WORD = 0.02  # for each nested word, since a table is mostly empty


def merge_candidates(passes: Sequence[WordCandidates]) -> WordCandidates:
    """Return the candidates of `passes` by descending rank, without those that higher-ranked candidates cover."""
    candidates = passes[0] if len(passes) == 1 else WordCandidates(*map(np.concatenate, zip(*passes, strict=True)))
    if len(candidates.quad) < 2:
        return candidates
    reliability = np.interp(candidates.height, RELIABILITY_HEIGHTS, RELIABILITY)
    ranking_score = (
        candidates.score * reliability * np.minimum(candidates.aspect_ratio, MAX_ASPECT_RATIO) ** ASPECT_RATIO_EXPONENT
    )
    candidates = candidates.select_rows((-ranking_score).argsort(kind="stable"))
    return candidates.select_rows(
        _compute_keep_mask(
            candidates.quad,
            candidates.curve_offset,
            candidates.score,
            *find_overlapping_pairs(candidates.quad, candidates.curve_offset),
        )
    )


@kernel
def _compute_keep_mask(quads: Array, curve_offset: Array, score: Array, higher: Array, lower: Array) -> Array:
    """Return the mask of the candidates to keep. They are sorted by rank, and so are the pairs (`higher`, `lower`)."""
    _, _, length, height = measure_quads(quads)
    nested_coverage, coverage, is_competing = (
        np.zeros(len(quads)),
        np.zeros(len(quads)),
        np.zeros(len(higher), np.bool_),
    )
    for pair in range(len(higher)):
        small, large = higher[pair], lower[pair]
        if height[small] > height[large]:
            small, large = large, small
        if score[small] >= MIN_NESTED_SCORE and height[small] < min(
            MAX_NESTED_HEIGHT_RATIO * height[large], length[small]
        ):
            overlap_ratio = compute_overlap_ratio(quads[small], curve_offset[small], quads[large], curve_offset[large])
            nested_coverage[large] += overlap_ratio * max(
                length[small] * height[small] / (length[large] * height[large]), MIN_COVERAGE_PER_WORD
            )
        else:
            is_competing[pair] = True
    keep_mask, pair = np.zeros(len(quads), np.bool_), 0
    for word in range(len(quads)):
        keep_mask[word] = coverage[word] <= MAX_COVERAGE and nested_coverage[word] <= MAX_NESTED_COVERAGE
        while pair < len(higher) and higher[pair] == word:
            if keep_mask[word] and is_competing[pair]:
                coverage[lower[pair]] += compute_overlap_ratio(
                    quads[lower[pair]], curve_offset[lower[pair]], quads[word], curve_offset[word]
                )
            pair += 1
    return keep_mask
