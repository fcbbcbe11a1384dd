"""`textloc export`."""

from typing import Annotated

import typer

from textloc.cli.options import ResultDirectory


def export(
    out: ResultDirectory,
    format: Annotated[str, typer.Option(metavar="NAME", help="text, pdf, geojson, csv, coco, icdar2015 or alto.")],
    to: Annotated[
        str | None,
        typer.Option(
            "--out",
            "-o",
            metavar="PATH",
            help="A file for geojson, csv and coco, else a directory.",
            show_default="inside OUT",
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Overwrite an earlier export.")] = False,
) -> None:
    """Export a result as text, searchable PDF or another tool's format, and print the output path."""
    from textloc import exporters

    print(exporters.export(out, format, to, overwrite=overwrite))
