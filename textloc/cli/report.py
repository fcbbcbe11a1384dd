"""`textloc report`."""

from typing import Annotated

import typer

from textloc.cli.options import ResultDirectory


def report(
    out: ResultDirectory,
    truth: Annotated[
        str | None, typer.Option(metavar="PATH", help="Labels: add scores, a curve and the worst images.")
    ] = None,
    protocol: Annotated[str | None, typer.Option(metavar="NAME", help="How to score, as for `evaluate`.")] = None,
    to: Annotated[
        str | None, typer.Option("--out", "-o", metavar="FILE", help="The HTML file.", show_default="OUT/report.html")
    ] = None,
    images: Annotated[int, typer.Option(metavar="N", help="Maximum number of gallery images.")] = 250,
) -> None:
    """Write one HTML page with totals, errors and a gallery, and print its path."""
    import textloc

    print(textloc.report(out, truth, to=to, protocol=protocol, images=images))
