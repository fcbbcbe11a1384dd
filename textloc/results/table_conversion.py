"""Conversion between `Words` and table rows. It is batched, since one table per page would cost more than a small
image.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from textloc.core.array_types import Array
from textloc.core.geometry import compute_bounding_boxes, compute_quad_angles
from textloc.core.words import Words
from textloc.layout.page_text import build_page_text, compute_text_area, iterate_lines
from textloc.results.schemas import IMAGES_SCHEMA, LINES_SCHEMA, WORDS_SCHEMA

Tables = dict[str, pa.Table]


class PageWords(NamedTuple):
    """The words of one page, in reading order. `width` and `height` are 0 if the page could not be decoded."""

    image: str
    page: int
    words: Words
    width: int
    height: int
    error: str | None = None
    extra_columns: Mapping[str, Any] = {}  # other columns of `images`


def build_tables(pages: Sequence[PageWords], images_schema: pa.Schema = IMAGES_SCHEMA) -> Tables:
    """Return the rows of `pages` for each partitioned table, by table name."""
    words = build_words_table(pages)
    images = pa.Table.from_pylist([_build_images_row(page) for page in pages], images_schema)
    return {"words": words, "lines": build_lines_table(pages, words), "images": images}


def build_words_table(pages: Sequence[PageWords]) -> pa.Table:
    """Return the rows of `words` for `pages`."""
    pages = [page for page in pages if len(page.words)]
    if not pages:
        return WORDS_SCHEMA.empty_table()
    columns = build_word_columns(pages)
    quad, text_score = columns["quad"], columns["text_score"]
    arrays = {
        "quad": pa.ListArray.from_arrays(np.arange(0, quad.size + 1, 8, dtype=np.int32), quad.ravel()),
        "text_score": pa.array(text_score, mask=np.isnan(text_score)),
    }
    return pa.table(columns | arrays, schema=WORDS_SCHEMA)


def build_word_columns(pages: Sequence[PageWords]) -> dict[str, Array]:
    """Return the columns of `words` for one or more pages as NumPy arrays; `quad` has shape (words, 8)."""
    counts = [len(page.words) for page in pages]
    fields = {field: np.concatenate([getattr(page.words, field) for page in pages]) for field in vars(pages[0].words)}
    page_properties = np.array([(page.page, page.width, page.height) for page in pages], np.int32).repeat(
        counts, axis=0
    )
    boxes, page_size = np.rint(compute_bounding_boxes(fields["quad"])).astype(np.int32), page_properties[:, 1:]
    # A box lies within the page and contains at least one pixel, so that cropping to it always succeeds.
    low = np.minimum(np.maximum(boxes[:, :2], 0), page_size - 1)
    high = np.minimum(np.maximum(boxes[:, 2:], low + 1), page_size)
    columns = fields | {
        "image": np.array([page.image for page in pages], object).repeat(counts),
        "page": page_properties[:, 0],
        "word": np.concatenate([np.arange(count, dtype=np.int32) for count in counts]),
        "x0": low[:, 0],
        "y0": low[:, 1],
        "x1": high[:, 0],
        "y1": high[:, 1],
        "quad": fields["quad"].reshape(-1, 8),
        "angle": compute_quad_angles(fields["quad"]),
    }
    return {name: columns[name] for name in WORDS_SCHEMA.names}


def build_lines_table(pages: Sequence[PageWords], words: pa.Table) -> pa.Table:
    """Return the rows of `lines` for `pages`, given their rows of `words`."""
    if not len(words):
        return LINES_SCHEMA.empty_table()
    starts = np.flatnonzero((words["word"].to_numpy() == 0) | (np.diff(words["line"].to_numpy(), prepend=-1) != 0))
    columns = {name: words[name].take(starts) for name in ("image", "page", "block", "line")}
    for edge, reduction in ("x0", np.minimum), ("y0", np.minimum), ("x1", np.maximum), ("y1", np.maximum):
        columns[edge] = reduction.reduceat(words[edge].to_numpy(), starts)
    lines = [line for page in pages if len(page.words) for line in iterate_lines(page.words)]
    for field in map(LINES_SCHEMA.field, ("text", "text_score", "script")):
        columns[field.name] = pa.array([getattr(line, field.name) for line in lines], field.type, from_pandas=True)
    return pa.table(columns, schema=LINES_SCHEMA)


def build_text_columns(page: PageWords) -> dict[str, Any]:
    """Return the values of `text` and `text_area` in `images`."""
    if not len(page.words):
        return {"text": "", "text_area": 0.0}
    return {"text": build_page_text(page.words), "text_area": compute_text_area(page.words, page.width, page.height)}


def split_pages(words: pa.Table) -> list[PageWords]:
    """Group rows of `words` by page. That table has no page sizes, so `width` and `height` are 0."""
    columns = {
        field: words[field].to_numpy() for field in vars(Words.create_empty()) if field not in ("quad", "curve_offset")
    }
    columns["curve_offset"] = np.zeros(len(words), np.float32)
    all_words = Words(words["quad"].combine_chunks().flatten().to_numpy().reshape(-1, 4, 2), **columns)
    starts = np.flatnonzero(words["word"].to_numpy() == 0)
    spans = map(np.arange, starts, [*starts[1:], len(words)])
    images, pages = (words[name].take(starts).to_pylist() for name in ("image", "page"))
    return [
        PageWords(image, page, all_words[span], 0, 0) for image, page, span in zip(images, pages, spans, strict=True)
    ]


def _build_images_row(page: PageWords) -> dict[str, Any]:
    return {
        "image": page.image,
        "page": page.page,
        "width": page.width or None,
        "height": page.height or None,
        "status": "error" if page.error else "ok",
        "error": page.error,
        "n_words": len(page.words),
        "gone": False,
        "run": 0,
        **({} if page.error else build_text_columns(page)),
        **page.extra_columns,
    }
