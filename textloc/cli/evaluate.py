"""`textloc evaluate`."""

import json
import sys
from typing import Annotated

import typer

from textloc.cli.options import AsJson, Scheduler, Workers


def evaluate(
    out: Annotated[
        str, typer.Argument(metavar="OUT", help="A result directory, or another tool's detections in a label format.")
    ],
    truth: Annotated[
        str,
        typer.Option(
            metavar="PATH", help="The labels: ICDAR, Total-Text, PPOCRLabel, COCO, ALTO, plain text, a table and more."
        ),
    ],
    protocol: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="icdar2003, pooled, deteval, iou, end-to-end or found.",
            show_default="icdar2003, or found for text without boxes",
        ),
    ] = None,
    level: Annotated[
        str | None,
        typer.Option(metavar="word|line", help="The unit of one label.", show_default="inferred from the labels"),
    ] = None,
    per_image: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write each image's metrics to this .csv or .parquet file.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Score a result against ground-truth labels."""
    from textloc.evaluation import evaluator, metrics_file

    output_file = None if per_image is None else metrics_file.resolve_metrics_path(per_image, out)
    metrics = evaluator.evaluate(
        out, truth, protocol, level=level, scheduler=scheduler, workers=workers, per_image=bool(output_file)
    )
    if output_file is not None:
        metrics_file.write_metrics(metrics.per_image, output_file)
    for note in metrics.notes:
        print(f"textloc: {note}", file=sys.stderr)
    if as_json:
        print(json.dumps(dict(metrics)))
        return
    description = metrics.protocol + (", by line" if metrics.level == "line" else "")
    print(f"precision {metrics.precision:.4f}   recall {metrics.recall:.4f}   f {metrics.f:.4f}   ({description})")
    excluded_note = f"; {metrics.unlabelled:,} unlabelled left out" if metrics.unlabelled else ""
    print(f"images {metrics.images:,}{excluded_note}   labels {metrics.labels:,}   detections {metrics.detections:,}")
