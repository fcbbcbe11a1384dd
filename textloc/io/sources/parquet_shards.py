"""Parquet files that contain image bytes, such as Hugging Face data sets."""

import io
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from textloc.errors import TextlocError
from textloc.io.formats import FORMATS, SIGNATURE_BYTES, detect_format
from textloc.io.sources.archive_base import ArchiveItem, ArchiveMember, MemberInfo
from textloc.io.sources.column_selection import ColumnSelection, create_missing_column_error, find_field
from textloc.io.sources.entries import SkipRecord, resolve_entry
from textloc.io.storage_path import StoragePath
from textloc.io.urls import is_url, strip_fragment, strip_query

# Names of binary columns that are assumed to contain images, by preference. Others are checked by signature.
IMAGE_COLUMNS = ("image", "img", "imagebytes", "imgbytes", "imagedata", "jpg", "jpeg", "png", "webp", "photo", "bytes")
BATCH_ROWS = 16
_BUFFER_BYTES = 4 << 20
_ROW_STRIDE = 1 << 20  # position = row index * _ROW_STRIDE + index in the row's list


class ParquetArchive:
    """A member's path is its row index, its list index if the cell is a list, and its file name if it has one."""

    def __init__(self, stream: IO[bytes], selection: ColumnSelection, directory: StoragePath) -> None:
        self._selection, self._directory = selection, directory
        self._table = pq.ParquetFile(stream, pre_buffer=False, buffer_size=_BUFFER_BYTES)
        self._column, *self._unused_columns = find_image_columns(self._table, selection.image_column) or [""]
        row_counts = (self._table.metadata.row_group(group).num_rows for group in range(self._table.num_row_groups))
        self._group_starts = list(accumulate(row_counts, initial=0))
        self._cursor: Iterator[tuple[int, bytes]] = iter(())
        self._cursor_range = range(0)  # positions for which advancing the cursor is faster than seeking

    def read_schema(self) -> pa.Schema:
        return self._table.schema_arrow

    def list_members(self, start: int) -> Iterator[ArchiveItem]:
        """Yield the images from position `start` on, and a record of each cell that is not read."""
        if (column := self._selection.image_column) and find_field(self.read_schema(), column) is None:
            raise create_missing_column_error("the Parquet file", column, self.read_schema().names)
        if not self._column:
            yield SkipRecord("", ".parquet without images")
            return
        for row, cell, values in self._read_rows(start // _ROW_STRIDE, self._selection.passthrough_schema):
            if cell == []:
                yield SkipRecord(str(row), "rows with an empty list of images")
            for index, (data, path) in enumerate(_unpack_cell(cell)):
                if (position := row * _ROW_STRIDE + index) >= start:
                    file_name = strip_query(strip_fragment(path)) if is_url(path) else path
                    parts = (str(row), str(index) * isinstance(cell, list), re.split(r"[/\\]", file_name)[-1])
                    external_entry = resolve_entry(self._directory, path) if path and not data else None
                    name = "/".join(filter(None, parts))
                    yield ArchiveMember(name, len(data), 0, (position,), values, external_entry=external_entry)
            for column in self._unused_columns:
                yield SkipRecord(f"{row}/{column}", f"in the column {column} (see --image-column)")

    def get_file(self, position: int) -> MemberInfo:
        """Return the image at `position`."""
        if position not in self._cursor_range:
            self._cursor = (
                (row * _ROW_STRIDE + index, data)
                for row, cell, _ in self._read_rows(position // _ROW_STRIDE, pa.schema([]))
                for index, (data, _) in enumerate(_unpack_cell(cell))
            )
        self._cursor_range = range(0)
        image_position, data = next((image for image in self._cursor if image[0] >= position), (None, b""))
        if image_position != position:
            raise TextlocError("the Parquet file has changed since it was listed")
        group_end = self._group_starts[bisect_right(self._group_starts, position // _ROW_STRIDE)]
        self._cursor_range = range(position + 1, group_end * _ROW_STRIDE)
        return MemberInfo("", len(data), 0, position, lambda: io.BytesIO(data), is_seekable=True)

    def find_position(self, path: str) -> int:
        """Return the position of the first image in the row that `path` names."""
        return int(row[0]) * _ROW_STRIDE if (row := re.match(r"\d+", path)) else 0

    def _read_rows(self, start: int, schema: pa.Schema) -> Iterator[tuple[int, Any, tuple[Any, ...]]]:
        """Yield (row index, image cell, passthrough values). A column that this shard lacks is null."""
        titles = {field: match.name for field in schema if (match := find_field(self.read_schema(), field.name))}
        columns = list(dict.fromkeys([self._column, *titles.values()]))
        for group in range(bisect_right(self._group_starts, start) - 1, len(self._group_starts) - 1):
            end_row = self._group_starts[group]
            for full_batch in self._table.iter_batches(BATCH_ROWS, [group], columns, use_threads=False):
                batch = full_batch.slice(min(max(start - end_row, 0), len(full_batch)))
                end_row += len(full_batch)
                arrays = (
                    batch[titles[field]].cast(field.type) if field in titles else pa.nulls(len(batch))
                    for field in schema
                )
                rows = zip(*(array.to_pylist() for array in (batch[self._column], *arrays)), strict=True)
                yield from ((row, cells[0], cells[1:]) for row, cells in enumerate(rows, end_row - len(batch)))


def find_image_columns(table: pq.ParquetFile, requested_column: str | None) -> list[str]:
    """Return the columns that contain image files, by preference. With `requested_column`, only it is considered."""
    schema, ranks = table.schema_arrow, {}
    if requested_column is not None:
        return [field.name] if (field := find_field(schema, requested_column)) and _is_file_type(field.type) else []
    for field in filter(lambda field: _is_file_type(field.type), schema):
        title = field.name.lower().replace("_", "")
        if matches := [rank for rank, name in enumerate(IMAGE_COLUMNS) if title in (name, f"{name}s")]:
            ranks[field.name] = matches[0]
        elif (_is_file_struct(field.type) and title not in ("audio", "video")) or _starts_with_image(table, field.name):
            ranks[field.name] = len(IMAGE_COLUMNS)
    return sorted(ranks, key=ranks.__getitem__)


def _get_item_type(data_type: pa.DataType) -> pa.DataType:
    return (
        data_type.value_type if type(data_type) in (pa.ListType, pa.LargeListType, pa.FixedSizeListType) else data_type
    )


def _is_file_struct(data_type: pa.DataType) -> bool:
    """Match Hugging Face's struct of `bytes` and `path`. If no row has bytes, their type may be null."""
    return pa.types.is_struct(item_type := _get_item_type(data_type)) and any(
        field.name == "bytes" and (_is_file_type(field.type) or field.type == pa.null()) for field in item_type
    )


def _is_file_type(data_type: pa.DataType) -> bool:
    return _get_item_type(data_type) in (pa.binary(), pa.large_binary(), pa.binary_view()) or _is_file_struct(data_type)


def _starts_with_image(table: pq.ParquetFile, column: str) -> bool:
    batch = next(table.iter_batches(BATCH_ROWS, columns=[column], use_threads=False), None)
    cells = batch[column].to_pylist() if batch else []
    return any(detect_format(data[:SIGNATURE_BYTES]) in FORMATS for cell in cells for data, _ in _unpack_cell(cell))


def _unpack_cell(cell: Any) -> Iterator[tuple[bytes, str]]:
    """Yield (content, path) for each image of a cell. Either may be empty."""
    for image in cell if isinstance(cell, list) else [cell]:
        data, path = (image["bytes"], image.get("path")) if isinstance(image, dict) else (image, None)
        yield data or b"", path or ""
