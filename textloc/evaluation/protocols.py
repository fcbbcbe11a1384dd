"""The evaluation protocols: how one image is scored, and how the images are aggregated.

docs/guides/evaluate.md defines each protocol. For example::

    aggregate_metrics("iou", [score_image("iou", labels, words.quad) for labels, words in images]).f
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.errors import TextlocError
from textloc.evaluation.labels import Labels
from textloc.evaluation.line_merging import merge_by_label
from textloc.evaluation.overlaps import Overlaps, compute_box_overlaps, compute_quad_overlaps
from textloc.evaluation.text_normalization import count_tokens, normalize_transcription

# ICDAR 2015
MIN_IOU = 0.5
MAX_IGNORED_FRACTION = 0.5
# DetEval, with the constants of ICDAR 2013
AREA_RECALL = 0.8
AREA_PRECISION = 0.4
SPLIT_CREDIT = 0.8

# Sums over images are fixed-point integers with this scale, so that they do not depend on the order of addition.
_FIXED_POINT_SCALE = 2**48


class Metrics(NamedTuple):
    precision: float
    recall: float
    f: float


class MatchCounts(NamedTuple):
    """One image's numbers of labels and detections, excluding ignored ones, and the credit that their matches earn."""

    labels: int
    detections: int
    recall_credit: float
    precision_credit: float

    def compute_metrics(self) -> Metrics:
        """Return the metrics. All three are 0 if only one count is zero, and 1 if both are."""
        if not (self.labels and self.detections):
            return Metrics(*[float(self.labels == self.detections)] * 3)
        precision, recall = self.precision_credit / self.detections, self.recall_credit / self.labels
        return Metrics(precision, recall, 2 * precision * recall / (precision + recall) if precision + recall else 0.0)

    def to_sums(self) -> "MetricSums":
        values = self.recall_credit, self.precision_credit, *self.compute_metrics()
        return MetricSums(1, self.labels, self.detections, *(round(value * _FIXED_POINT_SCALE) for value in values))


class MetricSums(NamedTuple):
    """The partial sums over any number of images. The last five fields are fixed-point."""

    images: int = 0
    labels: int = 0
    detections: int = 0
    recall_credit: int = 0
    precision_credit: int = 0
    precision: int = 0
    recall: int = 0
    f: int = 0

    @classmethod
    def merge_all(cls, partial_sums: Iterable["MetricSums"]) -> "MetricSums":
        return cls(*map(sum, zip(*partial_sums, strict=True)))

    def compute_metrics(self, protocol: str) -> Metrics:
        """Return the per-image means for `icdar2003`, and the pooled metrics for any other `protocol`."""
        scale = _FIXED_POINT_SCALE
        if protocol == "icdar2003" and self.images:
            return Metrics(*(total / (scale * self.images) for total in (self.precision, self.recall, self.f)))
        counts = MatchCounts(self.labels, self.detections, self.recall_credit / scale, self.precision_credit / scale)
        return counts.compute_metrics()


def score_image(
    protocol: str, labels: Labels, quad: Array, text: Array | None = None, *, lines: bool = False
) -> MatchCounts:
    """Match the detections of one image with its labels.

    Args:
        protocol: One of `PROTOCOLS`.
        labels: The ground truth.
        quad: The detections, shape (n, 4, 2), in pixels; or polygons of shape (n, vertices, 2).
        text: Their recognized texts, shape (n,). Only `RECOGNITION_PROTOCOLS` use them.
        lines: Whether the labels are lines, in which case the detections inside each are merged first.
    """
    check_protocol(protocol)
    text = np.full(len(quad), None) if text is None else np.asarray(text, object)
    if lines and protocol != "found":
        quad, text = merge_by_label(labels, quad, text)
    return _SCORERS[protocol](labels, quad, text)


def aggregate_metrics(protocol: str, image_counts: Iterable[MatchCounts]) -> Metrics:
    """Return the metrics of a set of images from the result of `score_image` for each."""
    return MetricSums.merge_all(counts.to_sums() for counts in image_counts).compute_metrics(protocol)


def check_protocol(protocol: str) -> None:
    if protocol not in PROTOCOLS:
        raise TextlocError(f"unknown protocol {protocol!r}: choose from {', '.join(PROTOCOLS)}")


def _exclude_ignored(
    labels: Labels, detection_count: int, pairs: Overlaps, max_fraction: float = MAX_IGNORED_FRACTION
) -> tuple[int, int, Overlaps]:
    """Return the label count, the detection count and the pairs, without ignored labels.

    A detection with more than `max_fraction` of its area inside an ignored label is excluded too.
    """
    if not labels.ignore.any():
        return len(labels), detection_count, pairs
    is_ignored = labels.ignore[pairs.label_index]
    is_excluded = np.zeros(detection_count, bool)
    is_excluded[pairs.detection_index[is_ignored & (pairs.area_precision > max_fraction)]] = True
    pairs = pairs.select_pairs(~is_ignored & ~is_excluded[pairs.detection_index])
    return len(labels) - int(labels.ignore.sum()), detection_count - int(is_excluded.sum()), pairs


def _score_best_match(labels: Labels, quad: Array, text: Array) -> MatchCounts:
    """Lucas et al. 2003: each box is credited with its best ratio of intersection to common bounding box."""
    label_count, detection_count, pairs = _exclude_ignored(
        labels, len(quad), compute_box_overlaps(labels.outline, quad)
    )
    ratio = pairs.intersection_area / pairs.hull_area
    label_credit, detection_credit = np.zeros(len(labels)), np.zeros(len(quad))
    np.maximum.at(label_credit, pairs.label_index, ratio)
    np.maximum.at(detection_credit, pairs.detection_index, ratio)
    return MatchCounts(label_count, detection_count, float(label_credit.sum()), float(detection_credit.sum()))


def _score_one_to_one(labels: Labels, quad: Array, text: Array, *, compare_text: bool = False) -> MatchCounts:
    """Match each label in turn with the first unmatched detection above `MIN_IOU`, as the ICDAR 2015 script does.

    With `compare_text`, the texts must agree too, and a label without one is excluded together with its detection.
    """
    label_count, detection_count, pairs = _exclude_ignored(
        labels, len(quad), compute_quad_overlaps(labels.outline, quad)
    )
    is_close = pairs.iou > MIN_IOU
    matches: dict[int, int] = {}  # the label of each matched detection
    last_label = None  # the pairs are sorted by label
    for label, word in zip(pairs.label_index[is_close].tolist(), pairs.detection_index[is_close].tolist(), strict=True):
        if label != last_label and word not in matches:
            matches[word] = last_label = label
    if not compare_text:
        return MatchCounts(label_count, detection_count, len(matches), len(matches))
    untranscribed = {label for label, value in enumerate(labels.text) if value is None and not labels.ignore[label]}
    correct_count = sum(
        normalize_transcription(labels.text[label]) == normalize_transcription(text[word])
        for word, label in matches.items()
        if label not in untranscribed
    )
    excluded_count = len(untranscribed.intersection(matches.values()))
    return MatchCounts(label_count - len(untranscribed), detection_count - excluded_count, correct_count, correct_count)


def _score_tokens(labels: Labels, quad: Array, text: Array) -> MatchCounts:
    """The `found` protocol: intersect the multisets of labeled and recognized tokens. Any quad may be NaN.

    A detection inside an ignored or untranscribed label is never a false positive.
    """
    is_unscored = labels.ignore | np.array([value is None for value in labels.text], bool)
    pairs = compute_box_overlaps(labels.outline[is_unscored], quad)
    exempt_indices = pairs.detection_index[pairs.area_precision > MAX_IGNORED_FRACTION]
    expected = count_tokens(labels.text[~is_unscored])
    correct = expected & count_tokens(text)
    predicted = correct | count_tokens(np.delete(text, exempt_indices))
    return MatchCounts(expected.total(), predicted.total(), correct.total(), correct.total())


def _score_deteval(labels: Labels, quad: Array, text: Array) -> MatchCounts:
    """Wolf and Jolion 2006, as used in ICDAR 2013: one-to-one matches first, then splits, then merges."""
    all_pairs = compute_box_overlaps(labels.outline, quad)
    label_count, detection_count, pairs = _exclude_ignored(labels, len(quad), all_pairs, AREA_PRECISION)
    label, word, recall, precision = pairs.label_index, pairs.detection_index, pairs.area_recall, pairs.area_precision
    # A second match rules out a one-to-one match even if it is with an ignored box.
    matches = all_pairs.select_pairs(
        (all_pairs.area_recall >= AREA_RECALL) & (all_pairs.area_precision >= AREA_PRECISION)
    )
    is_one_to_one = (recall >= AREA_RECALL) & (precision >= AREA_PRECISION)
    for rival_pairs in pairs, matches:
        is_one_to_one &= np.bincount(rival_pairs.label_index, minlength=len(labels))[label] == 1
        is_one_to_one &= np.bincount(rival_pairs.detection_index, minlength=len(quad))[word] == 1
    label_credit, word_credit = np.zeros(len(labels)), np.zeros(len(quad))
    label_credit[label[is_one_to_one]] = word_credit[word[is_one_to_one]] = 1
    for group_index, is_eligible, coverage, min_coverage, credit in (
        (label, precision >= AREA_PRECISION, recall, AREA_RECALL, SPLIT_CREDIT),
        (word, recall >= AREA_RECALL, precision, AREA_PRECISION, 1),
    ):
        for group in np.flatnonzero(np.bincount(group_index) > 1):
            rows = np.flatnonzero((group_index == group) & is_eligible)
            rows = rows[(label_credit[label[rows]] == 0) & (word_credit[word[rows]] == 0)]
            if round(sum(coverage[rows].tolist()), 4) >= min_coverage:
                label_credit[label[rows]] = word_credit[word[rows]] = credit if len(rows) > 1 else 1
    return MatchCounts(label_count, detection_count, sum(label_credit.tolist()), sum(word_credit.tolist()))


_SCORERS: dict[str, Callable[[Labels, Array, Array], MatchCounts]] = {
    "icdar2003": _score_best_match,
    "pooled": _score_best_match,
    "deteval": _score_deteval,
    "iou": _score_one_to_one,
    "end-to-end": partial(_score_one_to_one, compare_text=True),
    "found": _score_tokens,
}
PROTOCOLS = tuple(_SCORERS)
RECOGNITION_PROTOCOLS = ("end-to-end", "found")
