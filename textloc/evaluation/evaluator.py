"""`textloc.evaluate`: read the labels and the detections, match their image names, then map and reduce."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from textloc.core.array_types import Array
from textloc.errors import TextlocError
from textloc.evaluation.aggregation import EvaluationConfig, PartialMetrics, merge_partial_metrics, score_batch
from textloc.evaluation.batches import EvaluationBatches, SpilledBoxes
from textloc.evaluation.formats import BoxSource, read_boxes
from textloc.evaluation.formats.result_labels import ResultBoxes
from textloc.evaluation.name_matching import UNMATCHED, match_names, split_page_name
from textloc.evaluation.protocols import RECOGNITION_PROTOCOLS, Metrics, check_protocol
from textloc.io.storage_path import StoragePath
from textloc.settings import Location
from textloc.validation import check_argument_types

if TYPE_CHECKING:
    from distributed import Client

CURVE_POINTS = 20
# Scoring this many batches in process takes less time than starting a cluster.
_MAX_LOCAL_BATCHES = 8
# If no coordinate exceeds this, the coordinates are fractions of the image size, not pixels.
_MAX_NORMALIZED_COORDINATE = 1.5
# Labels are lines if this fraction of them hold several words. It is 1% for ICDAR 2015's words, 47% for SROIE's lines.
_MIN_LINE_FRACTION = 0.1
_JSON_KEYS = (
    "protocol",
    "level",
    *Metrics._fields,
    "images",
    "labels",
    "detections",
    "failed",
    "missing",
    "unlabelled",
)


@dataclass(frozen=True, eq=False)
class Evaluation(Mapping[str, Any]):
    """The metrics and the counts behind them. As a mapping, it holds what `textloc evaluate --json` prints.

    Attributes:
        level: `word`, or `line` if detections were merged to be scored against line labels.
        images: The number of labeled images. All of them are scored.
        labels, detections: The number of words or lines that were scored.
        failed, missing: The number of labeled images that could not be read, or are not in the result. They are scored
            as having no detections.
        unlabelled: The number of images in the result that the labels do not list. They are excluded.
        notes: Warnings about conditions that lower the metrics.
        per_image: If requested, one row per labeled image: `image`, `page`, `label` (its name in the labels),
            `status` (`ok`, `error` or `missing`), `labels`, `detections`, `precision`, `recall`, `f`.
        curve: If requested, `precision`, `recall` and `f` of the detections whose score is at least `threshold`.
    """

    protocol: str
    level: str
    precision: float
    recall: float
    f: float
    images: int
    labels: int
    detections: int
    failed: int
    missing: int
    unlabelled: int
    notes: tuple[str, ...]
    per_image: pd.DataFrame | None = field(repr=False)
    curve: pd.DataFrame | None = field(repr=False)

    def __getitem__(self, name: str) -> Any:
        return {key: getattr(self, key) for key in _JSON_KEYS}[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_JSON_KEYS)

    def __len__(self) -> int:
        return len(_JSON_KEYS)


@check_argument_types
def evaluate(
    out: BoxSource,
    truth: BoxSource,
    protocol: str | None = None,
    *,
    level: str | None = None,
    client: "Client | None" = None,
    scheduler: Location | None = None,
    workers: int | None = None,
    per_image: bool = False,
    curve: bool = False,
) -> Evaluation:
    """Score a result against labels. docs/guides/evaluate.md describes the protocols and the formats.

    Args:
        out: A result directory, or detections in any form that `truth` accepts, or a COCO result list.
        truth: The labels: the path or URL of a file, a directory or a zip file; a DataFrame with one box per row,
            or from `detect_batch`; or a COCO data set as a dict.
        protocol: `icdar2003`, `pooled`, `deteval`, `iou`, `end-to-end` or `found`. The default is `icdar2003`, or
            `found` if either input has text but no boxes.
        level: Whether each label is a `word` or a `line`. By default it is inferred from the labels.
        client, scheduler, workers: The cluster, as for `annotate`. Only this process needs access to `out` and
            `truth`. If all three are omitted, up to a few thousand images are scored in this process.
        per_image, curve: Whether to compute these attributes of the `Evaluation`.

    Returns:
        The metrics, with the counts behind them.

    Raises:
        TextlocError: An input cannot be read, no image is in both, or the protocol needs texts or boxes that one lacks.

    Example:
        >>> textloc.evaluate("result", "labels.csv", "iou").f  # doctest: +SKIP
    """
    if protocol is not None:
        check_protocol(protocol)
    if level not in (None, "word", "line"):
        raise TextlocError(f"level must be word or line, not {level!r}")
    names_by_id: dict[str, str] = {}
    boxes = read_boxes(out, "out", names_by_id)
    with TemporaryFile() as spill_file:
        labels = _spill_boxes(read_boxes(truth, "truth", names_by_id), spill_file)
        detections = _spill_boxes(boxes, spill_file)
        is_text_only = any(rows.text_count and not rows.box_count for rows in (labels, detections))
        protocol = protocol or ("found" if is_text_only else "icdar2003")
        level = "word" if protocol == "found" else level or _infer_level(labels)
        _check_boxes(labels, _describe_source(truth, "truth"), protocol)
        if detections.names or isinstance(out, str | PathLike):  # an empty table in memory means no detections
            _check_boxes(detections, _describe_source(out, "out"), protocol)
        matches = match_names(labels.names, detections.names)
        if detections.names and (matches == UNMATCHED).all():
            raise TextlocError(
                f"no labelled image is in {_describe_source(out, 'out')}: "
                f"the labels have names like {labels.names[0]!r}, and the detections like {detections.names[0]!r}"
            )
        config = EvaluationConfig(protocol, _list_thresholds(detections) if curve else (), per_image, level == "line")
        metrics = _score_batches(config, EvaluationBatches(labels, detections, matches), client, scheduler, workers)

    failed_names, is_finished = (boxes.failed, boxes.finished) if isinstance(boxes, ResultBoxes) else ((), True)
    names = [None if index == UNMATCHED else detections.names[index] for index in map(int, matches)]
    statuses = ["missing" if name is None else "error" if name in failed_names else "ok" for name in names]
    curve_points = [
        (threshold, *sums.compute_metrics(protocol))
        for threshold, sums in zip(config.thresholds, metrics.curve, strict=True)
    ]
    return Evaluation(
        protocol,
        level,
        *metrics.sums.compute_metrics(protocol),
        images=metrics.sums.images,
        labels=metrics.sums.labels,
        detections=metrics.sums.detections,
        failed=statuses.count("error"),
        missing=statuses.count("missing"),
        unlabelled=len(detections.names) - int((matches != UNMATCHED).sum()),
        notes=tuple(_iter_notes(labels.names, statuses, is_finished)),
        per_image=_build_per_image_frame(labels.names, names, statuses, metrics.rows) if per_image else None,
        curve=pd.DataFrame(curve_points, columns=["threshold", *Metrics._fields]) if curve else None,
    )


def _spill_boxes(boxes: Iterable[pa.Table], file: IO[bytes]) -> SpilledBoxes:
    spill = partial(SpilledBoxes, file=file)
    return boxes.read_snapshot(spill) if isinstance(boxes, ResultBoxes) else spill(boxes)


def _describe_source(source: BoxSource, parameter: str) -> str:
    return str(StoragePath.from_location(source)) if isinstance(source, str | PathLike) else parameter


def _infer_level(labels: SpilledBoxes) -> str:
    scored_count = labels.row_counts.sum() - labels.ignored_count
    return "line" if labels.line_count > _MIN_LINE_FRACTION * scored_count else "word"


def _check_boxes(rows: SpilledBoxes, source_name: str, protocol: str) -> None:
    """Raise `TextlocError` if `rows` cannot give meaningful metrics under `protocol`."""
    if not rows.names:
        raise TextlocError(f"{source_name} lists no image")
    if not np.isfinite(rows.max_coordinate):
        raise TextlocError(f"{source_name} has an infinite coordinate")
    if rows.box_count and rows.max_coordinate <= _MAX_NORMALIZED_COORDINATE:
        raise TextlocError(f"the coordinates in {source_name} are fractions of the image size: give them in pixels")
    if protocol in RECOGNITION_PROTOCOLS and rows.box_count and not rows.text_count:
        raise TextlocError(f"{protocol} compares texts, and no box in {source_name} has one: use the protocol iou")
    if protocol != "found" and (boxless_count := rows.row_counts.sum() - rows.box_count):
        problem = f"{boxless_count:,} of the {rows.text_count:,} texts in {source_name} have none"
        raise TextlocError(f"{protocol} compares boxes, and {problem}: use the protocol found")


def _list_thresholds(detections: SpilledBoxes) -> tuple[float, ...]:
    scale = 100 if detections.max_score > 1 else 1  # some tools report percentages
    return tuple(step * scale / CURVE_POINTS for step in range(CURVE_POINTS))


def _score_batches(
    config: EvaluationConfig,
    batches: EvaluationBatches,
    client: "Client | None",
    scheduler: Location | None,
    workers: int | None,
) -> PartialMetrics:
    task = partial(score_batch, config=config)
    if len(batches) <= _MAX_LOCAL_BATCHES and client is None and scheduler is None and workers is None:
        return merge_partial_metrics(map(task, batches))

    from textloc.engine.cluster import open_client
    from textloc.engine.executor import map_bounded

    with open_client(client, None if scheduler is None else str(scheduler), workers) as cluster:
        return merge_partial_metrics(map_bounded(cluster, task, batches))


def _iter_notes(label_names: list[str], statuses: list[str], is_finished: bool) -> Iterator[str]:
    if not is_finished:
        yield "the job has not finished: run it again to score every image"
    for status, cause in ("missing", "not in the result"), ("error", "unreadable"):
        if count := statuses.count(status):
            images = f"{count:,} of {len(statuses):,} labelled images, such as {label_names[statuses.index(status)]!r}"
            yield f"{cause}, so scored with no detections: {images}"


def _build_per_image_frame(
    label_names: list[str], names: list[str | None], statuses: list[str], rows: Array
) -> pd.DataFrame:
    images, pages = names.copy(), np.zeros(len(names), np.int32)
    for row, name in enumerate(names):
        images[row], pages[row] = split_page_name(label_names[row] if name is None else name)
    metrics = pd.DataFrame(rows, columns=["labels", "detections", *Metrics._fields])
    frame = pd.DataFrame({"image": images, "page": pages, "label": label_names, "status": statuses})
    return frame.join(metrics.astype({"labels": np.int32, "detections": np.int32}))
