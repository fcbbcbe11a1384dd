"""A CSV file, Parquet file or DataFrame with one box per row. The `words` table of a result is one."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import PurePath
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from textloc.core.array_types import Array
from textloc.core.geometry import boxes_to_quads
from textloc.errors import TextlocError
from textloc.evaluation.box_table import NO_CORNERS, BoxRecord, Outlines, batch_records, build_box_table
from textloc.evaluation.formats.number_parsing import AMBIGUOUS_NUMBER_MESSAGE, find_ambiguous_number
from textloc.evaluation.name_matching import format_page_names
from textloc.io.tables import CHUNK_ROWS, CSV_SUFFIXES, TableChunk, find_columns, read_chunks

# The column sets that can define a box, in order of preference.
_CORNER_COLUMNS = (("x0", "y0", "x1", "y1", "x2", "y2", "x3", "y3"), ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"))
_EDGE_COLUMNS = (("x0", "y0", "x1", "y1"), ("x1", "y1", "x2", "y2"), ("left", "top", "right", "bottom"))
_SIZE_COLUMNS = (("x", "y", "width", "height"), ("left", "top", "width", "height"))
# Any of these columns implies that the table has boxes. `width` and `height` alone may be the image size.
_POSITION_COLUMNS = {"box", *chain(*_CORNER_COLUMNS, *_EDGE_COLUMNS, *_SIZE_COLUMNS)} - {"width", "height"}

_COLUMNS = {
    **{name: (name,) for names in (*_CORNER_COLUMNS, *_SIZE_COLUMNS) for name in names},
    "image": ("image", "image_name", "image_path", "file_name", "file_path", "file", "path", "image_id"),
    "page": ("page",),
    "quad": ("quad",),
    "polygon": ("polygon", "points"),
    "x5": ("x5",),
    "box": ("box", "bbox"),  # not parsed: the order of their numbers varies by tool
    "left": ("left", "xmin"),
    "top": ("top", "ymin"),
    "right": ("right", "xmax"),
    "bottom": ("bottom", "ymax"),
    "width": ("w", "width"),
    "height": ("h", "height"),
    "text": ("text", "transcription"),
    "ignore": ("ignore", "difficult"),
    "score": ("score", "confidence", "conf"),
}
_TRUE_VALUES, _FALSE_VALUES = ("1", "1.0", "true", "t", "yes", "y"), ("0", "0.0", "false", "f", "no", "n")


def read_table_boxes(file: IO[bytes], path: str) -> Iterator[pa.Table]:
    """Yield the table `file` in chunks of `BOXES_SCHEMA`. A row with only a name declares an image without words."""
    chunk = None
    for chunk in read_chunks(file, path, _COLUMNS, required=["image"]):
        yield _parse_chunk(chunk, path)
    if chunk is not None and path.lower().endswith(CSV_SUFFIXES):
        _reject_footer(chunk)


def read_frame_boxes(frame: pd.DataFrame, name: str) -> Iterator[pa.Table]:
    """Yield a DataFrame in chunks of `BOXES_SCHEMA`: one box per row, or the rows of `detect_batch`.

    Args:
        frame: The table. A named index counts as a column.
        name: Its name in error messages.
    """
    if frame.index.name is not None and frame.index.name not in frame:
        frame = frame.reset_index()
    positions = find_columns(map(str, frame.columns), _COLUMNS | {"words": ("words",)})
    try:
        series = {column: frame.iloc[:, position] for column, position in positions.items()}
        if "image" in series and series["image"].dtype == object:
            series["image"] = series["image"].map(lambda value: str(value) if isinstance(value, PurePath) else value)
        cells = pa.table({column: pa.array(values, from_pandas=True) for column, values in series.items()})
    except pa.ArrowException as error:
        raise TextlocError(f"{name} has a column of mixed or unsupported types: {error}") from None
    if "words" in positions and pa.types.is_list(cells["words"].type):
        words = pa.Table.from_struct_array(pc.list_flatten(cells["words"]))
        if "image" in positions:
            yield from batch_records(
                map(BoxRecord, _parse_names(TableChunk(cells, frame.index, f"{name}, row")).to_pylist())
            )
            names = cells["image"].take(pc.list_parent_indices(cells["words"]))
            words = words.drop_columns("image").append_column("image", names)
        cells = words
    if "image" not in cells.column_names:
        raise TextlocError(f"{name} needs a column named image; its columns are: {', '.join(map(str, frame.columns))}")
    for start in range(0, len(cells), CHUNK_ROWS):
        yield _parse_chunk(TableChunk(cells.slice(start, CHUNK_ROWS), range(start, len(cells)), f"{name}, row"), name)


def _parse_chunk(chunk: TableChunk, path: str) -> pa.Table:
    count, column_names = len(chunk.cells), chunk.cells.column_names
    outlines = _parse_outlines(chunk, path)
    text = _parse_strings(chunk, "text") if "text" in column_names else pa.nulls(count, pa.string())
    ignore = _parse_flags(chunk, "ignore") if "ignore" in column_names else np.zeros(count, bool)
    score = np.nan_to_num(chunk.parse_numbers("score"), nan=1.0) if "score" in column_names else np.ones(count)
    return build_box_table(_parse_names(chunk), outlines, text, ignore, score)


def _reject_footer(last_chunk: TableChunk) -> None:
    """Reject a last row of totals or remarks, which would otherwise be scored as an image."""
    *names, last_name = last_chunk.cells["image"].to_pylist()
    if names and all("." in name for name in names) and not re.search(r"[./\\]", last_name):
        raise last_chunk.create_error(
            len(names), f"{last_name!r} is not a file name like those above it: remove the row"
        )


def _parse_strings(chunk: TableChunk, column: str) -> pa.Array:
    try:
        return chunk.cells[column].cast(pa.string()).combine_chunks()
    except pa.ArrowException:
        raise chunk.create_error(0, f"{column} must be text, not {chunk.cells[column].type}") from None


def _parse_names(chunk: TableChunk) -> pa.Array:
    names = _parse_strings(chunk, "image")
    if names.null_count:
        raise chunk.create_error(names.to_pylist().index(None), "the image has no name")
    pages = np.nan_to_num(chunk.parse_numbers("page")) if "page" in chunk.cells.column_names else np.zeros(len(names))
    return format_page_names(names, pages.astype(int))


def _parse_flags(chunk: TableChunk, column: str) -> Array:
    values = pc.utf8_lower(_parse_strings(chunk, column)).fill_null("0")
    if (row := pc.index(pc.is_in(values, pa.array(_TRUE_VALUES + _FALSE_VALUES)), False).as_py()) >= 0:
        raise chunk.create_error(row, f"{column} must be true or false, not {values[row].as_py()!r}")
    return pc.is_in(values, pa.array(_TRUE_VALUES)).to_numpy(zero_copy_only=False)


def _parse_outlines(chunk: TableChunk, path: str) -> Outlines:
    column_names = set(chunk.cells.column_names)
    if "quad" in column_names:
        return _parse_list_column(chunk, "quad")
    if "x5" in column_names or column_names >= {"x0", "x4"}:
        raise TextlocError(f"{path} has columns for more than four points: list them in one column named polygon")
    if "polygon" in column_names:
        return _parse_list_column(chunk, "polygon")
    alternatives = _CORNER_COLUMNS + _EDGE_COLUMNS + _SIZE_COLUMNS
    names = next(filter(column_names.issuperset, alternatives), None)
    if names is None:
        if "text" in column_names and column_names.isdisjoint(_POSITION_COLUMNS):
            return np.full((len(chunk.cells), 8), np.nan)
        expected = "x0, y0, x1, y1; or x, y, width, height; or x1, y1 to x4, y4; or quad; or polygon"
        raise TextlocError(f"{path} needs columns for the boxes ({expected}), or only one named text")
    if all(pa.types.is_string(chunk.cells[name].type) for name in names):
        rows = zip(*(chunk.cells[name].to_pylist() for name in names), strict=True)
        if ambiguous := find_ambiguous_number(rows):
            raise chunk.create_error(ambiguous[0], AMBIGUOUS_NUMBER_MESSAGE.format(ambiguous[1]))
    values = _check_coordinates(chunk, np.stack([chunk.parse_numbers(name) for name in names], axis=1))
    if names in _CORNER_COLUMNS:
        return values
    if names in _SIZE_COLUMNS:
        values[:, 2:] += values[:, :2]
    if (inverted := (values[:, 2:] < values[:, :2]).any(axis=1)).any():
        raise chunk.create_error(int(inverted.argmax()), f"{', '.join(names)} give a box of negative size")
    return boxes_to_quads(values)


def _check_coordinates(chunk: TableChunk, values: Array) -> Array:
    """Return the coordinates `values` (n, k), after checking that each row has all of them or none."""
    if (is_incomplete := ~(np.isfinite(values).all(axis=1) | np.isnan(values).all(axis=1))).any():
        raise chunk.create_error(int(is_incomplete.argmax()), "a coordinate is missing")
    return values


def _parse_list_column(chunk: TableChunk, column: str) -> Outlines:
    """Parse a column whose cells list coordinates or (x, y) pairs, possibly as text."""
    cells = chunk.cells[column].combine_chunks()
    if not pa.types.is_nested(cells.type):
        texts = _parse_strings(chunk, column).to_pylist()
        number = re.compile(r"-?\d+\.?\d*(?:[eE][-+]?\d+)?")
        cells = pa.array([list(map(float, number.findall(text or ""))) for text in texts], pa.list_(pa.float64()))
    try:
        lengths = pc.list_value_length(cells).fill_null(0).to_numpy() * (1 + pa.types.is_nested(cells.type.value_type))
        numbers = pc.list_flatten(cells, recursive=True).cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        raise chunk.create_error(0, f"{column} must be a list of numbers, not {cells.type}") from None
    is_invalid = (lengths != 0) & ((lengths < 8) | (lengths % 2 == 1))
    if is_invalid.any() or len(numbers) != lengths.sum():
        raise chunk.create_error(int(is_invalid.argmax()), f"{column} must hold four corners or more, each as x and y")
    if lengths.max(initial=0) > 8:
        if not (is_finite := np.isfinite(numbers)).all():
            raise chunk.create_error(
                int(np.searchsorted(lengths.cumsum(), is_finite.argmin(), "right")), "a coordinate is missing"
            )
        return [row if len(row) else NO_CORNERS for row in np.split(numbers, lengths.cumsum()[:-1])]
    corners = np.full((len(cells), 8), np.nan)
    corners[lengths > 0] = numbers.reshape(-1, 8)
    return _check_coordinates(chunk, corners)
