"""`textloc demo`."""

import shlex
import sys
from typing import Annotated

import typer


def demo(
    out: Annotated[str, typer.Option("--out", "-o", metavar="OUT", help="A new or empty directory.")] = "textloc-demo",
) -> None:
    """Render a few scenes, annotate them on a local cluster, score the result and write its report."""
    from textloc import annotate, evaluate, report
    from textloc.demo import write_scenes
    from textloc.results import Result

    image_directory, label_directory = write_scenes(out)
    print(f"Annotating the scenes in {image_directory}", file=sys.stderr)
    print(annotate(image_directory, out, overwrite=True), file=sys.stderr)

    result, texts_by_image = Result(out), dict[str, list[str]]()
    for word in result.words(["image", "text"]).to_pylist():
        texts_by_image.setdefault(word["image"], []).append(word["text"] or "?")
    print()
    for image in sorted(result.images(["image"])["image"].to_pylist()):
        print(f"  {image:<14}{' '.join(texts_by_image.get(image, ['(no words)']))}")

    print(f"\nAgainst {label_directory}:")
    for protocol, description in ("iou", "found"), ("end-to-end", "found and read"), ("icdar2003", "fit of the boxes"):
        scores = evaluate(out, label_directory, protocol)
        metrics = f"precision {scores.precision:.2f}  recall {scores.recall:.2f}  f {scores.f:.2f}"
        print(f"  {metrics}  {description} ({protocol})")

    print(f"\nReport: {report(out, label_directory)}")
    print(f'Search: textloc search {shlex.quote(out)} "old town"')
    print(f"Browse: textloc serve {shlex.quote(out)}")
