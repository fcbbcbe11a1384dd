"""`textloc annotate`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from textloc.cli.options import Scheduler, Workers, add_settings_options
from textloc.errors import TextlocError
from textloc.settings import OPTIONS

INTERRUPTED_EXIT_STATUS = 130


@add_settings_options
def annotate(
    context: typer.Context,
    source: Annotated[
        str | None,
        typer.Argument(metavar="SOURCE", help="A directory, quoted glob, image, PDF, archive or manifest, or its URL."),
    ] = None,
    out: Annotated[str | None, typer.Option("--out", "-o", metavar="OUT", help="The output directory or URL.")] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN,...", help="Columns of the source to copy into `images`.")
    ] = None,
    image_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column with the images or their paths.")
    ] = None,
    gps: Annotated[bool, typer.Option("--gps", help="Record each photo's EXIF location.")] = False,
    video: Annotated[bool, typer.Option("--video", help="Also annotate videos and animations.")] = False,
    frame_interval: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The time between sampled video frames.", show_default="1")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The timeout for each image or page.", show_default="120")
    ] = None,
    job: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="A job file; command-line options override it.")
    ] = None,
    refresh: Annotated[bool, typer.Option("--refresh", help="Redo the images that older weights annotated.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the rows in OUT, image by image.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Drop the rows of deleted images.")] = False,
    **settings: Any,
) -> None:
    """Detect and recognize the words in a collection of images.

    Run it again to resume, or to process new, changed and failed images.
    """
    from textloc.engine.job import annotate as run_job
    from textloc.engine.job_config import read_job_file
    from textloc.io.storage_path import StoragePath
    from textloc.io.urls import sanitize_text
    from textloc.pipeline import Pipeline

    options: dict[str, Any] = read_job_file(job) if job else {}
    if workers is not None or scheduler is not None:  # either replaces the file's choice of cluster
        options |= {"workers": workers, "scheduler": scheduler}
    flags = {"gps": gps, "video": video, "refresh": refresh, "overwrite": overwrite, "prune": prune}
    options |= {name: True for name, is_set in flags.items() if is_set}
    values: dict[str, Any] = {
        "source": source,
        "out": out,
        "keep": ",".join(keep or ()) or None,
        "image_column": image_column,
    }
    values |= {"frame_interval": frame_interval, "timeout": timeout, **settings}
    options |= {name: value for name, value in values.items() if value is not None}
    if "source" not in options or "out" not in options:
        raise TextlocError("name the images and the output directory: textloc annotate SOURCE -o OUT")
    evaluate_options = options.pop("evaluate", None)
    create_pipeline = context.obj or Pipeline
    pipeline = create_pipeline(**{name: options.pop(name) for name in OPTIONS if name in options})

    try:
        summary = run_job(pipeline=pipeline, **options)
    except KeyboardInterrupt:
        print("textloc: interrupted; run the same command again to resume", file=sys.stderr)
        raise typer.Exit(INTERRUPTED_EXIT_STATUS) from None
    print(summary, file=sys.stderr)
    if not summary.reached_source:
        raise TextlocError("no image could be read")
    output_directory = StoragePath.from_location(options["out"])
    print(f"The tables words, lines, images and skipped are in {output_directory}", file=sys.stderr)
    if evaluate_options:
        from textloc.cli.evaluate import evaluate

        evaluate(options["out"], workers=options.get("workers"), scheduler=options.get("scheduler"), **evaluate_options)
    print(f"Search it: textloc serve {shlex.quote(sanitize_text(options['out']))}", file=sys.stderr)
