"""v1: the classification of regions as characters (section II-D)."""

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.methods.mser.boosted_trees import BoostedTrees
from textloc.methods.mser.regions import Regions
from textloc.methods.mser.shape_features import ASPECT

# The threshold of v1. It is low because later stages reject false positives well, but rarely recover a miss.
MIN_CHARACTER_SCORE = 0.15
# A descendant with this fraction of a region's box area is the same character at another threshold.
MIN_DUPLICATE_AREA_RATIO = 0.72
# A descendant with this fraction may be a stroke: an N splits into two bars at a low threshold. A region with a greater
# aspect ratio than MAX_LETTER_ASPECT is several letters, and its descendants are not strokes.
MIN_STROKE_AREA_RATIO, MAX_LETTER_ASPECT = 0.08, 1.4


def can_be_character(regions: Regions) -> Array:
    """Return a boolean mask that excludes the regions that can only be diacritics."""
    return regions.shape[:, ASPECT] > 0


def score_characters(regions: Regions, classifier: BoostedTrees) -> Array:
    """Return the probability that each region is one or more characters, shape (regions,); 0 for diacritics."""
    rows = can_be_character(regions)
    score = np.zeros(len(rows), np.float32)
    score[rows] = classifier.predict_probability(regions.shape[rows])
    return score


def compute_distinct_mask(regions: Regions, score: Array) -> Array:
    """Return a mask of the character regions that outscore their near duplicates and any letter that contains them.

    Without it, k duplicates of each of n letters would give k ** n sequences with the same box.
    """
    is_distinct = score > 0
    min_area_ratio = np.where(
        regions.width < MAX_LETTER_ASPECT * regions.height, MIN_STROKE_AREA_RATIO, MIN_DUPLICATE_AREA_RATIO
    )
    _suppress_duplicates(regions.end, regions.width * regions.height, min_area_ratio, score, is_distinct)
    return is_distinct


@kernel
def _suppress_duplicates(end: Array, area: Array, min_area_ratio: Array, score: Array, is_distinct: Array) -> None:
    """Clear `is_distinct` for the lower-scoring region of each pair of an ancestor and a large enough descendant."""
    for region in range(len(end)):
        descendant = region + 1
        while descendant < end[region]:
            if area[descendant] < min_area_ratio[region] * area[region]:
                descendant = end[descendant]
                continue
            if score[descendant] < score[region]:
                is_distinct[descendant] = False
            elif area[descendant] >= MIN_DUPLICATE_AREA_RATIO * area[region]:
                is_distinct[region] = False
            descendant += 1
