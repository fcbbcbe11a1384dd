"""The map step, which scores the images of a batch, and the reduce step, which merges the partial sums."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from textloc.core.array_types import Array
from textloc.evaluation.batches import EvaluationBatch
from textloc.evaluation.labels import Labels
from textloc.evaluation.protocols import MatchCounts, MetricSums, score_image


class EvaluationConfig(NamedTuple):
    """What to compute for each batch."""

    protocol: str
    thresholds: tuple[float, ...] = ()  # the minimum confidence of each point of the precision-recall curve
    per_image: bool = False
    lines: bool = False  # the labels are lines, not words

    def score_detections(self, labels: Labels, detections: Labels) -> MatchCounts:
        return score_image(self.protocol, labels, detections.outline, detections.text, lines=self.lines)


class PartialMetrics(NamedTuple):
    """The result for a range of consecutive images."""

    sums: MetricSums
    curve: list[MetricSums]  # one per threshold
    rows: Array  # (images, 5): labels, detections, precision, recall and f; empty unless `per_image` is set


def score_batch(batch: EvaluationBatch, config: EvaluationConfig) -> PartialMetrics:
    """Score every image of `batch`."""
    image_counts, curves = [], []
    for (labels, _), (detections, confidence) in zip(
        _split_by_image(batch.labels, batch.images), _split_by_image(batch.detections, batch.images), strict=True
    ):
        image_counts.append(counts := config.score_detections(labels, detections))
        if config.thresholds:
            curves.append(list(_score_thresholds(config, labels, detections, confidence, counts)))
    rows = [
        (counts.labels, counts.detections, *counts.compute_metrics()) for counts in image_counts if config.per_image
    ]
    sums = MetricSums.merge_all(map(MatchCounts.to_sums, image_counts))
    return PartialMetrics(sums, _merge_curves(curves), np.array(rows).reshape(-1, 5))


def merge_partial_metrics(partial_metrics: Iterable[PartialMetrics]) -> PartialMetrics:
    """Merge the results of consecutive batches."""
    sums, curves, rows = zip(*partial_metrics, strict=True)
    return PartialMetrics(MetricSums.merge_all(sums), _merge_curves(curves), np.concatenate(rows))


def _split_by_image(rows: pa.Table, images: range) -> Iterator[tuple[Labels, Array]]:
    """Yield the boxes of each image in file order, with their confidences."""
    rows = rows.sort_by("image")  # stable
    boxes, confidence = Labels.from_table(rows), rows["score"].to_numpy()
    starts = np.searchsorted(rows["image"].to_numpy(), np.arange(images.start, images.stop + 1))
    return ((boxes[start:stop], confidence[start:stop]) for start, stop in pairwise(starts.tolist()))


def _score_thresholds(
    config: EvaluationConfig, labels: Labels, detections: Labels, confidence: Array, unfiltered_counts: MatchCounts
) -> Iterator[MetricSums]:
    """Yield one image's sums at each threshold. It is scored again only if a threshold removes a detection."""
    previous_count, sums = len(detections), unfiltered_counts.to_sums()
    masks = confidence >= np.array(config.thresholds, np.float32)[:, None]
    for mask, count in zip(masks, masks.sum(axis=1).tolist(), strict=True):
        if count != previous_count:
            previous_count, sums = count, config.score_detections(labels, detections[mask]).to_sums()
        yield sums


def _merge_curves(curves: Iterable[list[MetricSums]]) -> list[MetricSums]:
    return [MetricSums.merge_all(points) for points in zip(*curves, strict=True)]
