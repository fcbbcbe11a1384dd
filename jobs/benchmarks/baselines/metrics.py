"""The accuracy metrics. docs/guides/evaluate.md states the protocols."""

from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

import numpy as np
from systems import Prediction

from textloc.core.array_types import Array
from textloc.evaluation.labels import Labels
from textloc.evaluation.overlaps import compute_quad_overlaps
from textloc.evaluation.protocols import Metrics, aggregate_metrics, score_image


class ScoredImage(NamedTuple):
    """One image: its labels, and a system's words and lines."""

    labels: Labels
    quad: Array
    text: Array
    lines: Array

    @classmethod
    def from_prediction(cls, labels: Labels, prediction: Prediction) -> "ScoredImage":
        quad = np.array([quad for quad, _ in prediction.words], np.float32).reshape(-1, 4, 2)
        return cls(
            labels, quad, np.array([text for _, text in prediction.words], object), np.array(prediction.lines, object)
        )


def _compute_metrics(protocol: str, images: list[ScoredImage]) -> Metrics:
    return aggregate_metrics(
        protocol, [score_image(protocol, image.labels, image.quad, image.text) for image in images]
    )


def compute_word_recall(images: list[ScoredImage]) -> float:
    """Return the recall of the `found` protocol. A peer gets the better of its words and its lines."""
    by_line = [image._replace(quad=np.zeros((len(image.lines), 4, 2)), text=image.lines) for image in images]
    return max(_compute_metrics("found", images).recall, _compute_metrics("found", by_line).recall)


def compute_box_coverage(images: list[ScoredImage]) -> float:
    """Return the fraction of legible words that have at least half of their area under one box."""
    hits = legible = 0
    for image in images:
        words = image.labels.quad[~image.labels.ignore]
        pairs = compute_quad_overlaps(words, image.quad)
        hits += len(np.unique(pairs.label_index[pairs.intersection_area >= pairs.label_area / 2]))
        legible += len(words)
    return hits / legible


MEASURES: dict[str, Callable[[list[ScoredImage]], float]] = {
    "precision": lambda images: _compute_metrics("icdar2003", images).precision,
    "recall": lambda images: _compute_metrics("icdar2003", images).recall,
    "f": lambda images: _compute_metrics("icdar2003", images).f,
    "IoU F": lambda images: _compute_metrics("iou", images).f,
    "end-to-end F": lambda images: _compute_metrics("end-to-end", images).f,
    "found": compute_word_recall,
    "covered": compute_box_coverage,
    # Fractions of the images. A word counts with or without text.
    "no word": lambda images: fmean(not len(image.quad) for image in images),
    "a word": lambda images: fmean(len(image.quad) > 0 for image in images),
}
