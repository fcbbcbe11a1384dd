"""The training rows of each stage. A later stage is trained on the output of the earlier ones."""

import numpy as np

from textloc.core.array_types import Array
from textloc.core.geometry import compute_bounding_boxes
from textloc.methods.mser import Mser
from textloc.methods.mser.candidates import MserCandidates
from textloc.methods.mser.character_classifier import MIN_CHARACTER_SCORE, can_be_character, compute_distinct_mask
from textloc.methods.mser.pairs import compute_link_features, find_neighbors, measure_pairs
from textloc.methods.mser.search import find_aligned_regions
from textloc.methods.mser.sequences import RegionSequences
from textloc.methods.mser.shape_features import STEEPNESS
from textloc.methods.mser.text_lines import compute_max_distance, fit_text_lines, measure_text_lines
from textloc.methods.mser.word_splitting import compute_gap_features
from textloc.training.mser.boosting import TrainingRows
from textloc.training.mser.datasets import MserSample
from textloc.training.mser.ground_truth import AMBIGUOUS, NOT_TEXT

# The maximum numbers of positive regions, negative regions and pairs that are sampled from one image.
MAX_CHARACTERS, MAX_NEGATIVES, MAX_PAIRS = 150, 350, 250
# A region that covers more characters than this is ignored.
MAX_TOUCHING = 6
# A descendant with less than this fraction of a character's box area is a fragment of it.
MAX_FRAGMENT_AREA_RATIO = 0.62
# The fraction of true pairs or triplets outside each end of an interval, and of true words above theta.
INTERVAL_TAIL, THETA_TAIL = 0.0005, 0.01
# An overlap below this counts as 0.
MIN_OVERLAP = 0.2


def sample_character_rows(sample: MserSample, rng: np.random.Generator, score: Array | None = None) -> TrainingRows:
    """Sample v1's training rows. With an earlier classifier's `score`, hard negatives are oversampled."""
    first, count = sample.matches
    usable, is_fragment = can_be_character(sample.regions), _find_fragments(sample)
    first, count = np.where(is_fragment, NOT_TEXT, first), np.where(is_fragment, 0, count)
    characters = rng.permutation(np.flatnonzero(usable & (count > 0) & (count <= MAX_TOUCHING)))[:MAX_CHARACTERS]
    negatives = np.flatnonzero(usable & (first == NOT_TEXT))
    sampling_weight = np.ones(len(negatives)) if score is None else np.sqrt(score[negatives]) + 0.02
    probability = np.minimum(sampling_weight * MAX_NEGATIVES / max(sampling_weight.sum(), 1e-9), 1)
    is_sampled = rng.random(len(negatives)) < probability
    rows = np.append(characters, negatives[is_sampled])
    weight = np.append(np.ones(len(characters)), 0.5 / np.sqrt(probability[is_sampled]))
    return TrainingRows(sample.regions.shape[rows], first[rows] >= 0, sample.weight * weight)


def _find_fragments(sample: MserSample) -> Array:
    """Return a mask of the regions that are fragments of a character region with at least the same steepness."""
    regions = sample.regions
    size, steepness = regions.width * regions.height, regions.shape[:, STEEPNESS]
    is_fragment = np.zeros(len(size), bool)
    for character in np.flatnonzero((sample.matches.character_count == 1) & can_be_character(regions)):
        inner = slice(character + 1, regions.end[character])
        is_fragment[inner] |= (size[inner] < MAX_FRAGMENT_AREA_RATIO * size[character]) & (
            steepness[inner] <= steepness[character]
        )
    return is_fragment


def find_ground_truth_words(sample: MserSample, score: Array) -> RegionSequences:
    """Return each tree's best region for each character, grouped into runs of consecutive characters of a word."""
    first, tree, word = sample.matches.first, sample.regions.tree, sample.word
    rows = np.flatnonzero((sample.matches.character_count == 1) & (score >= MIN_CHARACTER_SCORE))
    rows = rows[np.lexsort((-score[rows], first[rows], tree[rows]))]
    rows = rows[(np.diff(first[rows], prepend=-1) != 0) | (np.diff(tree[rows], prepend=-1) != 0)]
    stops = (np.diff(first[rows], append=-1) != 1) | (np.diff(word[rows], append=-1) != 0)
    stops |= np.diff(tree[rows], append=-1) != 0
    return RegionSequences(rows, np.diff(np.flatnonzero(stops), prepend=-1))


def learn_intervals(samples: list[MserSample], scores: list[Array]) -> tuple[Array, Array, Array]:
    """Return the intervals of v2 and v3, and theta, from the pairs and triplets of ground-truth words."""
    pairs, triplets, distances = [], [], []
    for sample, score in zip(samples, scores, strict=True):
        words = find_ground_truth_words(sample, score)
        pairs.append(measure_pairs(sample.regions, words.members[words.inner], words.members[words.inner + 1]))
        starts = words.inner[np.isin(words.inner + 1, words.inner)]
        lines = fit_text_lines(
            sample.regions.box, RegionSequences.from_rows(words.members[starts[:, None] + np.arange(3)])
        )
        triplets.append(measure_text_lines(lines))
        verified_words = words.select_rows((words.lengths > 3) & (words.lengths <= Mser.longest_verified))
        distances.append(compute_max_distance(sample.regions.box, verified_words))
    pair_intervals, triplet_intervals = (
        np.quantile(np.vstack(measures), [INTERVAL_TAIL, 1 - INTERVAL_TAIL], axis=0) for measures in (pairs, triplets)
    )
    return pair_intervals, triplet_intervals, np.quantile(np.concatenate(distances), 1 - THETA_TAIL)


def sample_link_rows(sample: MserSample, score: Array, intervals: Array, rng: np.random.Generator) -> TrainingRows:
    """Sample pairs as both passes see them: of regions that pass v1, and of regions aligned with words."""
    regions, line, first = sample.regions, sample.line, sample.matches.first
    distinct = np.flatnonzero(compute_distinct_mask(regions, score))
    rows = np.union1d(
        distinct[score[distinct] >= MIN_CHARACTER_SCORE],
        find_aligned_regions(regions, distinct, find_ground_truth_words(sample, score)),
    )
    left, right = find_neighbors(regions, rows, intervals)
    labeled = rng.permutation(np.flatnonzero((first[left] != AMBIGUOUS) & (first[right] != AMBIGUOUS)))[:MAX_PAIRS]
    left, right = left[labeled], right[labeled]
    linked = (line[left] >= 0) & (line[left] == line[right]) & (first[left] != first[right])
    return TrainingRows(compute_link_features(regions, left, right), linked, np.full(len(labeled), sample.weight))


def build_break_rows(sample: MserSample, lines: RegionSequences) -> TrainingRows:
    """Return one row per gap between two labeled characters; the target is whether it separates words."""
    left, right = sample.word[lines.members[lines.inner]], sample.word[lines.members[lines.inner + 1]]
    labeled = (left >= 0) & (right >= 0)
    return TrainingRows(
        compute_gap_features(sample.regions, lines)[labeled],
        (left != right)[labeled],
        np.full(labeled.sum(), sample.weight),
    )


def find_best_matches(sample: MserSample, candidates: MserCandidates, margins: Array) -> tuple[Array, Array]:
    """Return each candidate's best ICDAR 2003 overlap with a ground-truth word, and that word's box."""
    box = compute_bounding_boxes(candidates.outlines.add_margins(margins).to_quads())[:, None]
    words = np.vstack([sample.ground_truth.word_box, np.zeros(4)])
    inner = np.minimum(box[..., 2:], words[:, 2:]) - np.maximum(box[..., :2], words[:, :2])
    outer = np.maximum(box[..., 2:], words[:, 2:]) - np.minimum(box[..., :2], words[:, :2])
    match = np.maximum(inner, 0).prod(axis=2) / outer.prod(axis=2)
    return match.max(axis=1), words[match.argmax(axis=1)]


def learn_margins(samples: list[MserSample], proposals: list[MserCandidates]) -> Array:
    """Return the median margins from outline to labeled box, in heights, over well-matched horizontal candidates."""
    distances = []
    for sample, candidates in zip(samples, proposals, strict=True):
        match, word = find_best_matches(sample, candidates, np.zeros(4))
        outlines = candidates.outlines
        margins = (word - np.stack(outlines[:4], axis=1)) * (-1, -1, 1, 1) / outlines.height[:, None]
        distances.append(margins[(match > 0.7) & (outlines.slope == 0)])
    return np.median(np.vstack(distances), axis=0)


def build_word_rows(sample: MserSample, candidates: MserCandidates, margins: Array) -> TrainingRows:
    """Return one row per candidate; the target is its best overlap."""
    match, _ = find_best_matches(sample, candidates, margins)
    # Metrics are averaged over images, so a word has less weight in an image with many.
    weight = sample.weight / np.sqrt(len(sample.ground_truth.word_box) + 2)
    return TrainingRows(candidates.features, match * (match >= MIN_OVERLAP), np.full(len(match), weight))
