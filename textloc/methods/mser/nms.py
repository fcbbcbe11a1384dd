"""Non-maximum suppression with box voting: one box per word, however many channels detected it."""

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.methods.mser.candidates import DUPLICATE_IOU, MserCandidates
from textloc.methods.mser.word_outlines import WordOutlines

# A box lowers the F-measure unless its overlap is about half of the image's mean overlap. The best candidate estimates
# that mean, and the absolute threshold rejects everything in an image without text.
MIN_RELATIVE_QUALITY, MIN_QUALITY = 0.55, 0.3
# The maximum fraction of one word that another may cover, unless its relative height is below SMALL_WORD_HEIGHT.
MAX_OVERLAP, SMALL_WORD_HEIGHT = 0.4, 0.35
# Candidates are ranked by quality times this power of their aspect ratio, since a fragment can score like its word.
ASPECT_EXPONENT = 0.2
# A duplicate's weight in the average is this power of its relative quality.
WEIGHT_EXPONENT = 10


def select_words(candidates: MserCandidates, quality: Array) -> tuple[WordOutlines, Array]:
    """Return the outlines and qualities of the selected candidates, each averaged with its duplicates.

    Args:
        candidates: The candidates of one image.
        quality: The predicted overlap of each with a true word, shape (candidates,), in [0, 1].
    """
    source, neighbor, covered, covering = candidates.neighbor_pairs
    width, height = candidates.outlines.width, candidates.outlines.height
    is_accepted = quality >= max(MIN_RELATIVE_QUALITY * quality.max(initial=0), MIN_QUALITY)
    rank = np.argsort(np.argsort(-quality * (width / height) ** ASPECT_EXPONENT, kind="stable"))
    conflict = (covering > MAX_OVERLAP) | (
        (covered > MAX_OVERLAP) & (height[source] > SMALL_WORD_HEIGHT * height[neighbor])
    )
    conflicts = np.flatnonzero(conflict & (rank[source] < rank[neighbor]) & is_accepted[neighbor])
    conflicts = conflicts[np.argsort(rank[source[conflicts]], kind="stable")]
    _suppress_pairs(source[conflicts], neighbor[conflicts], keep_mask := is_accepted.copy())

    is_duplicate = keep_mask[source] & (candidates.neighbor_pairs.iou > DUPLICATE_IOU) & is_accepted[neighbor]
    winners = np.flatnonzero(keep_mask)
    outlines = _average_duplicates(
        candidates.outlines,
        np.append(winners, source[is_duplicate]),
        np.append(winners, neighbor[is_duplicate]),
        quality,
    )
    return outlines.select_rows(keep_mask), quality[keep_mask]


def _average_duplicates(outlines: WordOutlines, winner: Array, duplicate: Array, quality: Array) -> WordOutlines:
    """Return each winner as the weighted mean of its duplicates, with its own slope."""
    weight = (quality[duplicate] / quality[winner]) ** WEIGHT_EXPONENT
    total = np.maximum(np.bincount(winner, weight, len(quality)), 1e-9)
    shift = (outlines.slope[duplicate] - outlines.slope[winner]) * outlines.center[winner, 0]
    edges = (
        outlines.x0[duplicate],
        outlines.top[duplicate] + shift,
        outlines.x1[duplicate],
        outlines.bottom[duplicate] + shift,
    )
    return WordOutlines._make(
        [*(np.bincount(winner, weight * edge, len(quality)) / total for edge in edges), outlines.slope]
    )


@kernel
def _suppress_pairs(better: Array, worse: Array, keep_mask: Array) -> None:
    """For each pair in order, clear `keep_mask` at `worse` if it is still set at `better`."""
    for pair in range(len(better)):
        if keep_mask[better[pair]]:
            keep_mask[worse[pair]] = False
