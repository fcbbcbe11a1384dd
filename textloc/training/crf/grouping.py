"""Train the three perceptrons of the grouping stage: line links, word spaces and word scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.geometry import compute_bounding_boxes
from textloc.methods.crf.line_grouping import group_lines
from textloc.methods.crf.mlp import Mlp
from textloc.methods.crf.verification import CrfGraph
from textloc.methods.crf.word_grouping import find_gaps, propose_words
from textloc.training.crf.datasets import CrfSample
from textloc.training.crf.ground_truth import NOISE, TEXT, StrokeLabels, compute_axis_overlaps
from textloc.training.crf.optimizer import fit_classifier

STEPS = {"link": 4000, "spaces": 3000, "word_scorer": 1500}


class VerifiedSample(NamedTuple):
    """One sample after stroke verification."""

    sample: CrfSample
    graph: CrfGraph
    labels: StrokeLabels  # for the strokes of `graph`
    log_odds: Array


def train_grouping(verified_samples: Sequence[VerifiedSample], random: np.random.Generator) -> tuple[Mlp, Mlp, Mlp]:
    """Train the link classifier, the space classifier and the word scorer, each on its predecessor's output."""
    link = _fit_on_samples(
        [_build_link_samples(verified) for verified in verified_samples], random, hidden=48, steps=STEPS["link"]
    )
    grouped = [(verified, group_lines(verified.graph, verified.log_odds, link)) for verified in verified_samples]
    gaps = [_build_space_samples(verified, line) for verified, lines in grouped for line in lines]
    space_classifier = _fit_on_samples(gaps, random, hidden=32, steps=STEPS["spaces"])
    words = [_build_word_samples(verified, lines, space_classifier) for verified, lines in grouped if lines]
    return link, space_classifier, _fit_on_samples(words, random, hidden=32, steps=STEPS["word_scorer"])


def _fit_on_samples(samples: list[tuple[Array, Array]], random: np.random.Generator, *, hidden: int, steps: int) -> Mlp:
    features, targets = map(np.concatenate, zip(*samples, strict=True))
    return fit_classifier(features, targets, random, hidden=hidden, steps=steps, decay=0.5)


def _build_link_samples(verified: VerifiedSample) -> tuple[Array, Array]:
    """Return the features of the edges with a text endpoint, and whether both endpoints are in the same line."""
    label, word = (column[verified.graph.pairs] for column in verified.labels)
    is_labeled = (label == TEXT).any(axis=1) & ((label == NOISE) | (word >= 0)).all(axis=1)
    is_labeled &= (verified.log_odds[verified.graph.pairs] > -3).all(axis=1)
    return verified.graph.pair_features[is_labeled], _compute_same_line_matrix(verified.sample)[*word[is_labeled].T]


def _compute_same_line_matrix(sample: CrfSample) -> Array:
    """Return whether each pair of words is identical or side by side, padded with False for the word index -1."""
    boxes = sample.boxes
    height = boxes[:, 3] - boxes[:, 1]
    taller, intersection = np.maximum(height[:, None], height), compute_axis_overlaps(boxes[:, None], boxes)
    side_by_side = (intersection[..., 1] > 0.5 * taller) & (intersection[..., 0] < 0.5 * taller)
    return np.pad(side_by_side | np.eye(len(boxes), dtype=bool), (0, 1))


def _build_space_samples(verified: VerifiedSample, line: Array) -> tuple[Array, Array]:
    """Return the features of the gaps between labeled strokes, and whether each is a word boundary."""
    gaps = find_gaps(verified.graph.strokes, line)
    left, right = verified.labels.word[line[gaps.positions - 1]], verified.labels.word[line[gaps.positions]]
    is_labeled = (left >= 0) & (right >= 0)
    return gaps.features[is_labeled], (left != right)[is_labeled]


def _build_word_samples(verified: VerifiedSample, lines: list[Array], space_classifier: Mlp) -> tuple[Array, Array]:
    """Return the features of the word proposals, and each one's best ICDAR 2003 match score."""
    proposals = propose_words(verified.graph, verified.log_odds, lines, space_classifier)
    box, labeled_boxes = compute_bounding_boxes(proposals.quad)[:, None], verified.sample.boxes
    intersection = compute_axis_overlaps(box, labeled_boxes).clip(0).prod(axis=2)
    hull = (np.maximum(box[..., 2:], labeled_boxes[:, 2:]) - np.minimum(box[..., :2], labeled_boxes[:, :2])).prod(
        axis=2
    )
    is_labeled = ~intersection[:, verified.sample.ignore].any(axis=1)
    return proposals.features[is_labeled], (intersection / hull).max(axis=1, initial=0)[is_labeled]
