"""The Arrow table into which every format of labels or detections is read, in chunks."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from textloc.core.array_types import Array
from textloc.evaluation.text_normalization import MULTIPLE_TOKENS_PATTERN
from textloc.io.tables import CHUNK_ROWS

# A row without a box has NaN corners. A row with neither a box nor a text only declares its image.
BOXES_SCHEMA = pa.schema(
    [
        ("image", pa.string()),  # see name_matching.format_page_name
        ("quad", pa.list_(pa.float32(), 8)),
        ("text", pa.string()),
        ("ignore", pa.bool_()),
        ("score", pa.float32()),
        ("is_line", pa.bool_()),  # the text or the format shows that the row holds several words
        ("polygon", pa.list_(pa.float32())),  # x and y of each vertex, if the outline is not `quad`; otherwise null
    ]
)
# The ICDAR transcription of a word that is excluded from scoring.
DO_NOT_CARE = "###"
NO_CORNERS = (np.nan,) * 8

Outlines = Array | Sequence[Sequence[float] | Array]


class BoxRecord(NamedTuple):
    """One row of `BOXES_SCHEMA`."""

    image: str
    corners: Sequence[float] = NO_CORNERS  # x and y of each vertex, for any number of vertices
    text: str | None = None
    ignore: bool = False
    score: float = 1.0
    is_line: bool = False


def make_box_corners(x: float, y: float, width: float, height: float) -> tuple[float, ...]:
    """Return the eight corner coordinates of an axis-aligned box, clockwise from the top left."""
    return x, y, x + width, y, x + width, y + height, x, y + height


def build_box_table(
    image: pa.Array, outlines: Outlines, text: pa.Array, ignore: Array, score: Array, is_line: Array | bool = False
) -> pa.Table:
    """Return a table of `BOXES_SCHEMA` from columns of length n.

    `outlines` is an array of quads, of shape (n, 4, 2) or (n, 8), or a sequence of flat coordinate lists, in pixels.
    An empty `text` becomes null, and `###` becomes null and sets `ignore`.
    """
    do_not_care = pc.equal(text, DO_NOT_CARE)
    text = pc.if_else(pc.or_(do_not_care, pc.equal(text, "")), None, text)
    ignore = ignore | np.asarray(do_not_care.fill_null(False))
    is_line = is_line | np.asarray(pc.match_substring_regex(text, MULTIPLE_TOKENS_PATTERN).fill_null(False))
    polygons = pa.nulls(len(image), pa.list_(pa.float32()))
    if not isinstance(outlines, np.ndarray) and set(map(len, outlines)) - {8}:
        polygons = pa.array(
            [None if len(row) == 8 else pad_vertices(row, 3).ravel() for row in outlines], polygons.type
        )
        outlines = [row if len(row) == 8 else _fit_quad(np.reshape(row, (-1, 2))).ravel() for row in outlines]
    corners = _fix_corner_order(np.array(outlines, np.float32).reshape(-1, 4, 2))
    quads = pa.FixedSizeListArray.from_arrays(corners.ravel(), 8)
    return pa.table([image, quads, text, ignore, np.asarray(score, np.float32), is_line, polygons], schema=BOXES_SCHEMA)


def batch_records(records: Iterable[BoxRecord]) -> Iterator[pa.Table]:
    """Yield `records` as tables of `BOXES_SCHEMA` with at most `CHUNK_ROWS` rows."""
    for chunk in batched(records, CHUNK_ROWS, strict=False):
        image, corners, text, ignore, score, is_line = zip(*chunk, strict=True)
        image, text = pa.array(image, pa.string()), pa.array(text, pa.string())
        yield build_box_table(image, corners, text, np.array(ignore), np.array(score), np.array(is_line))


def get_quads(table: pa.Table) -> Array:
    """Return the `quad` column as an array of shape (n, 4, 2)."""
    return table["quad"].combine_chunks().flatten().to_numpy().reshape(-1, 4, 2)


def has_box(table: pa.Table) -> Array:
    """Return a boolean mask, shape (n,), of the rows that have coordinates."""
    return ~np.isnan(get_quads(table)[:, 0, 0])


def pad_vertices(coordinates: Sequence[float] | Array, min_count: int) -> Array:
    """Return a polygon as float32 of shape (vertices, 2), with its last vertex repeated up to `min_count` vertices."""
    points = np.asarray(coordinates, np.float32).reshape(-1, 2)
    return points[np.minimum(np.arange(max(min_count, len(points))), len(points) - 1)]


def _fit_quad(points: Array) -> Array:
    """Return the minimum-area rectangle (4, 2) around `points` (n, 2), clockwise from the text's top left.

    Data sets list the top edge of a polygon first, so its first half gives the reading direction.
    """
    rectangle = shapely.orient_polygons(shapely.oriented_envelope(shapely.multipoints(points)))
    corners = pad_vertices(shapely.get_coordinates(rectangle), 4)[:4]
    edges = np.roll(corners, -1, axis=0) - corners
    alignment = edges @ (points[(len(points) - 1) // 2] - points[0]) / np.linalg.norm(edges, axis=1).clip(1e-6)
    return np.roll(corners, -alignment.argmax(), axis=0)


def _fix_corner_order(quads: Array) -> Array:
    """Reorder, in place, the corners of self-intersecting quads (n, 4, 2). Some tools list corners row by row."""
    edges = np.roll(quads, -1, axis=1) - quads
    next_edges = np.roll(edges, -1, axis=1)
    turns = edges[..., 0] * next_edges[..., 1] - edges[..., 1] * next_edges[..., 0]
    # A self-intersecting quad turns twice in each direction. An edge whose ends turn the same way is on the boundary.
    is_crossed = ((turns > 0).sum(axis=1) == 2) & ((turns < 0).sum(axis=1) == 2)
    starts_on_boundary = (turns[:, 3] > 0) == (turns[:, 0] > 0)
    for mask, order in (starts_on_boundary, [0, 1, 3, 2]), (~starts_on_boundary, [0, 2, 1, 3]):
        quads[is_crossed & mask] = quads[is_crossed & mask][:, order]
    return quads
