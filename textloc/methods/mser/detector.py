"""The stages of the `mser` method, from an image to its word boxes."""

from typing import Protocol

import numpy as np

from textloc.core.array_types import Array
from textloc.core.line_grouping import group_words_into_lines
from textloc.core.words import Words
from textloc.methods.mser.candidates import MserCandidates, propose_words
from textloc.methods.mser.character_classifier import MIN_CHARACTER_SCORE, compute_distinct_mask, score_characters
from textloc.methods.mser.model import MserModel
from textloc.methods.mser.nms import select_words
from textloc.methods.mser.regions import Regions, find_regions
from textloc.methods.mser.search import find_aligned_regions, find_lines, verify_sequences
from textloc.methods.mser.sequences import RegionSequences
from textloc.picture import Picture

# The second pass searches along a line whose members' v1 probabilities have at least this sum.
MIN_LINE_SCORE = 1.2
# The paper accepts no sequence with fewer regions.
MIN_MEMBERS = 4


class SearchRules(Protocol):
    """The attributes of `Mser` that control the search."""

    @property
    def short_sequences(self) -> bool: ...
    @property
    def longest_verified(self) -> int: ...


def detect_words(image: Picture, model: MserModel, method: SearchRules) -> Words:
    """Return the unrecognized words of `image`, in full-size pixels."""
    regions = find_regions(image, model.prefilter)
    score = score_characters(regions, model.characters)
    lines = search_two_passes(regions, score, model, method)
    return score_and_select_words(propose_words(regions, score, lines, model, (image.width, image.height)), model)


def search_two_passes(regions: Regions, score: Array, model: MserModel, method: SearchRules) -> RegionSequences:
    """Return the lines among the regions that pass v1, and the new lines found along them with v1 forced to 1.

    Args:
        regions: All regions of one image.
        score: The v1 probability of each region, shape (regions,).
        model: The trained weights.
        method: The departures from the paper's rules.
    """

    def search_lines(rows: Array) -> RegionSequences:
        lines = verify_sequences(
            regions, find_lines(regions, score, rows, model), float(model.theta), method.longest_verified
        )
        return lines if method.short_sequences else lines.select_rows(lines.lengths >= MIN_MEMBERS)

    distinct = np.flatnonzero(compute_distinct_mask(regions, score))
    first_pass = search_lines(distinct[score[distinct] >= MIN_CHARACTER_SCORE])
    hypotheses = first_pass.select_rows(first_pass.reduce_sum(score[first_pass.members]) >= MIN_LINE_SCORE)
    second_pass = search_lines(find_aligned_regions(regions, distinct, hypotheses))

    def compute_line_keys(lines: RegionSequences) -> Array:
        ends = lines.members[lines.first] * len(score) + lines.members[lines.last]
        return ends * len(score) + lines.lengths

    return RegionSequences.concatenate_all(
        first_pass, second_pass.select_rows(~np.isin(compute_line_keys(second_pass), compute_line_keys(first_pass)))
    )


def score_and_select_words(candidates: MserCandidates, model: MserModel) -> Words:
    """Score the candidates, suppress duplicates, add the learned margins, and assign line ids."""
    outlines, quality = select_words(candidates, model.words.predict_raw(candidates.features).clip(0, 1))
    words = Words.from_detections(outlines.add_margins(model.margins).to_quads(), np.zeros(len(quality)), quality)
    # The words of one line may come from several trees, or from several segments of one path.
    for line_id, line in enumerate(group_words_into_lines(words.quad)):
        words.line[line] = line_id
    return words
