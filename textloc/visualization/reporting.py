"""The report: one self-contained HTML page that summarizes a result."""

import math
from typing import Any, NamedTuple

import pandas as pd

from textloc.errors import TextlocError
from textloc.evaluation import evaluate
from textloc.evaluation.formats import BoxSource
from textloc.evaluation.labels import read_labels
from textloc.results import Partition, Result
from textloc.retrieval.partition_scan import Location, read_current_snapshot
from textloc.validation import check_argument_types
from textloc.visualization.figure import Outline
from textloc.visualization.gallery import (
    GALLERY_IMAGES,
    GalleryCard,
    GalleryItem,
    build_cards,
    resolve_html_path,
    write_html_page,
)
from textloc.visualization.report_statistics import ReportStatistics, compute_statistics, group_skipped_files

WORST_IMAGE_COUNT = 12
TICK_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.25)
MAX_TICK_INTERVALS = 5
MIN_LABEL_DISTANCE = 0.13  # as a fraction of the axis lengths


class PrecisionRecallCurve(NamedTuple):
    """Precision against recall, with axis ticks that span only its points."""

    points: list[Any]
    labeled_points: list[Any]  # those that are far enough apart to show their threshold
    recall_ticks: list[float]
    precision_ticks: list[float]


@check_argument_types
def report(
    out: Location,
    truth: BoxSource | None = None,
    *,
    to: Location | None = None,
    protocol: str | None = None,
    images: int = GALLERY_IMAGES,
) -> str:
    """Write a self-contained HTML page with a result's totals, errors and gallery.

    Args:
        out: The result directory or URL.
        truth: Ground truth labels, as for `evaluate`. Adds metrics, a precision-recall curve and the worst images.
        to: The output file; the default is `report.html` in `out`. Only a page written by textloc is overwritten.
        protocol: The evaluation protocol for `truth`; the default is that of `evaluate`.
        images: Maximum number of gallery images. A larger result is sampled.

    Returns:
        The path or URL of the page.

    Raises:
        TextlocError: If `out` is not a result, `truth` cannot be read, or `to` was not written by textloc.

    Example:
        >>> textloc.report("result", "labels/", to="scores.html")  # doctest: +SKIP
    """
    if images < 0:
        raise TextlocError(f"`images` must not be negative, but is {images}")
    result = Result(out)
    target = resolve_html_path(result, to, "report.html")
    scores, curve, worst = None, None, []
    if truth is not None:
        scores = evaluate(out, truth, protocol=protocol, per_image=True, curve=True)
        curve = _build_curve(scores.curve)
        worst = _select_worst_images(scores.per_image, truth, min(WORST_IMAGE_COUNT, images))

    def read_partitions(partitions: list[Partition]) -> tuple[ReportStatistics, list[GalleryCard]]:
        statistics = compute_statistics(partitions, images)
        return statistics, build_cards(result, partitions, [*worst, *map(GalleryItem, statistics.sample)], target)

    statistics, cards = read_current_snapshot(result, read_partitions)
    write_html_page(
        result,
        target,
        "report.html",
        run=result.run,
        statistics=statistics,
        skipped_count=result.count_skipped(),
        skipped_groups=group_skipped_files(result.iter_skipped()),
        scores=scores,
        curve=curve,
        worst=cards[: len(worst)],
        cards=cards[len(worst) :],
    )
    return str(target)


def _build_curve(table: pd.DataFrame) -> PrecisionRecallCurve | None:
    table = table.query("recall > 0")  # precision is undefined without detections
    if table.empty:
        return None
    recall_ticks, precision_ticks = _compute_ticks(table.recall), _compute_ticks(table.precision)
    width, height = recall_ticks[-1] - recall_ticks[0], precision_ticks[-1] - precision_ticks[0]
    points, labeled_points = list(table.itertuples()), dict[tuple[float, float], Any]()
    for point in points:
        position = point.recall / width, point.precision / height
        if all(math.dist(position, labeled_position) >= MIN_LABEL_DISTANCE for labeled_position in labeled_points):
            labeled_points[position] = point
    return PrecisionRecallCurve(points, list(labeled_points.values()), recall_ticks, precision_ticks)


def _compute_ticks(values: pd.Series) -> list[float]:
    """Return round tick values in [0, 1] that enclose `values`."""
    for step in TICK_STEPS:
        high = max(math.ceil(values.max() / step - 1e-6), 1)
        low = min(math.floor(values.min() / step), high - 1)
        if high - low <= MAX_TICK_INTERVALS:
            break
    return [step * tick for tick in range(low, high + 1)]


def _select_worst_images(per_image: pd.DataFrame, truth: BoxSource, count: int) -> list[GalleryItem]:

    imperfect = per_image.query("f < 1 and status != 'missing'")
    rows = imperfect.sort_values(["f", "labels", "image"], ascending=[True, False, True]).head(count)
    labels = read_labels(truth, only=set(rows["label"]))
    worst = []
    for row in rows.itertuples():
        image_labels = labels[row.label]
        categories = ["ignored" if ignore else "label" for ignore in image_labels.ignore]
        caption = f"f {row.f:.2f}: {row.detections} found, {row.labels} labelled"
        worst.append(
            GalleryItem(
                (row.image, int(row.page)),
                caption,
                labels=[*map(Outline, image_labels.quad, image_labels.text, categories, categories)],
            )
        )
    return worst
