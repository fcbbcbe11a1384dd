"""Draw one image with its words, for notebooks."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from textloc.errors import TextlocError
from textloc.io.box_inputs import parse_boxes
from textloc.io.image_inputs import ImageInput, get_page, open_image
from textloc.io.storage_path import StoragePath
from textloc.io.urls import sanitize_text
from textloc.picture import Picture
from textloc.results import Partition, Result
from textloc.retrieval.atomic_output import open_atomic_file
from textloc.retrieval.page_records import PageRecord, read_page_records
from textloc.retrieval.partition_scan import Location, read_current_snapshot
from textloc.validation import check_argument_types
from textloc.visualization.figure import (
    Outline,
    Viewport,
    build_figure,
    build_word_outlines,
    encode_background,
)
from textloc.visualization.source_images import SourceFile
from textloc.visualization.templating import render_template

MAX_PIXELS = 1280 * 960


@dataclass(frozen=True)
class Drawing:
    """A self-contained SVG image that notebooks display inline."""

    svg: str = field(repr=False)

    def _repr_svg_(self) -> str:
        return self.svg

    def save(self, path: Location) -> None:
        """Write the drawing to `path`, which must end in `.svg`."""
        if Path(path).suffix.lower() != ".svg":
            raise TextlocError(f"a drawing is SVG, so `path` must end in .svg: {path}")
        with open_atomic_file(StoragePath.from_location(path)) as stream:
            stream.write(self.svg.encode())


@check_argument_types
def draw(source: ImageInput, words: str | pd.DataFrame | None = None, *, page: int = 0) -> Drawing:
    """Draw one image with its word quads and recognized text as SVG.

    Args:
        source: A result directory, or an image in any form that `detect` accepts.
        words: For a result, the image's name in the column `image`. For an image, its rows from `words`, `detect` or
            `search`, or from any table with the column `quad` or the columns `x0`, `y0`, `x1` and `y1`. The default
            runs `detect`.
        page: Page index in a document, from 0.

    Returns:
        A drawing that notebooks display inline. `save(path)` writes it to a file.

    Raises:
        TextlocError: If the image or page does not exist, or its file was deleted or changed after annotation.

    Examples:
        >>> textloc.draw("result", "street/1.jpg")  # doctest: +SKIP
        >>> textloc.draw("1.jpg", words[words.score > 0.8]).save("1.svg")  # doctest: +SKIP
    """
    if isinstance(words, str):
        if not isinstance(source, str | os.PathLike):
            raise TextlocError("if `words` is an image name, `source` must be a result directory: draw(out, name)")
        page_image, outlines = _load_from_result(Result(source), words, page)
    else:
        from textloc.api import detect

        page_image = get_page(open_image(source), page)
        outlines = _build_outlines(detect(source) if words is None else words, page)
    viewport = Viewport(0, 0, page_image.width, page_image.height)
    return Drawing(
        render_template(
            "figure.svg", figure=build_figure(viewport, encode_background(page_image, viewport, MAX_PIXELS), outlines)
        )
    )


def _load_from_result(result: Result, image: str, page: int) -> tuple[Picture, list[Outline]]:
    def read_records(partitions: list[Partition]) -> list[PageRecord]:
        return [record for partition in partitions for record in read_page_records(partition, {(image, page)}).values()]

    for record in read_current_snapshot(result, read_records):
        source_page = SourceFile.from_resolver(result.get_image_resolver(), image).open_page(record)
        if source_page.image is None or source_page.is_changed:
            raise TextlocError(f"cannot draw {image}. {source_page.note}")
        return source_page.image, build_word_outlines(record.words)
    raise TextlocError(
        f"{result.directory} has no image named {sanitize_text(image)!r}" + (f" with a page {page}" if page else "")
    )


def _build_outlines(words: pd.DataFrame, page: int) -> list[Outline]:
    quads, page_indices = parse_boxes(words, "words", page)
    texts = words["text"] if "text" in words else [None] * len(words)
    return [
        Outline(quad, text if isinstance(text, str) else None)
        for quad, text, page_index in zip(quads, texts, page_indices, strict=True)
        if page_index == page
    ]
