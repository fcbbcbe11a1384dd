"""Reads one partition of a result, converting older formats to the current one."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from textloc.core.array_types import Array
from textloc.errors import TextlocError
from textloc.io.storage_path import StoragePath, describe_error
from textloc.results.migration import read_in_current_format
from textloc.results.schemas import WORDS_SCHEMA
from textloc.results.table_conversion import build_lines_table, split_pages

# The sequence number is the commit order. If two partitions contain an image, the later one is valid.
PARTITION_NAME = re.compile(r"part-(\d{8,})-[0-9a-f]{8}\.parquet")
SKIPPED_FILE_NAME = re.compile(r"skipped-[0-9a-f]{16}\.parquet")

Columns = Sequence[str] | None


class CorruptPartitionError(TextlocError):
    """A file of a partition is missing or truncated."""


class Partition(NamedTuple):
    """The files with one name in each table, which contain all rows of their images.

    A partition fits in memory, and this handle can be sent to a worker. The rows of an image are consecutive and
    ordered.
    """

    directory: StoragePath
    name: str
    superseded_images: tuple[str, ...] = ()  # their rows in this partition are ignored
    cached_files: tuple[tuple[str, bytes], ...] = ()  # (table, content): these are not read from storage again

    def cache_files(self) -> "Partition":
        """Return a copy that holds its rows in memory, and so remains readable after compaction removes its files."""
        cached_files = []
        for table in "images", "words":  # `lines` is derived from `words` if its file is missing
            with _translate_errors(self.get_path(table)):
                cached_files.append((table, self.get_path(table).read_bytes()))
        return self._replace(cached_files=tuple(cached_files))

    def get_path(self, table: str) -> StoragePath:
        return self.directory / table / self.name

    def images(self, columns: Columns = None) -> pa.Table:
        return self.read_table("images", columns)

    def words(self, columns: Columns = None) -> pa.Table:
        return self.read_table("words", columns)

    def lines(self, columns: Columns = None) -> pa.Table:
        return self.read_table("lines", columns)

    def read_table(self, table: str, columns: Columns = None) -> pa.Table:
        """Return `columns` of a table, or all. A passthrough column that this partition lacks is null."""
        read_columns = columns and list(dict.fromkeys([*columns, "image"] if self.superseded_images else columns))
        rows = self._read_stored_table(table, read_columns)
        if self.superseded_images:
            rows = rows.filter(~compute_membership_mask(rows["image"], self.superseded_images))
        for name in set(columns or ()) - set(rows.schema.names):
            rows = rows.append_column(name, pa.nulls(len(rows)))
        return rows.select(columns) if columns else rows

    def read_rows(self, table: str, columns: Sequence[str], rows: Array) -> pa.Table:
        """Return `read_table(table, columns).take(rows)`. For `words`, only the necessary row groups are read."""
        if self.superseded_images or table != "words":
            return self.read_table(table, columns).take(rows)
        unique_rows, positions = np.unique(rows, return_inverse=True)
        # Decoding the image name of every word would take as long as all other columns.
        with self.open_parquet(table, read_dictionary=["image"], pre_buffer=False) as parquet:
            read_columns = partial(_read_row_groups, parquet, unique_rows)
            return (
                read_in_current_format(table, parquet.schema_arrow, columns, read_columns, self.words)
                .select(columns)
                .take(positions)
            )

    def has_lines(self) -> bool:
        """Return whether `lines` is stored. If it is not, it is derived from `words`."""
        try:
            with self.open_parquet("lines") as lines:
                if lines.metadata.num_rows:
                    return True
            with self.open_parquet("words") as words:
                return not words.metadata.num_rows
        except CorruptPartitionError:
            return False

    @contextmanager
    def open_parquet(self, table: str, **options: Any) -> Iterator[pq.ParquetFile]:
        """Open the stored file of `table`, without conversion. `options` are passed to `ParquetFile`."""
        if content := dict(self.cached_files).get(table):
            with _translate_errors(self.get_path(table)):
                yield pq.ParquetFile(pa.BufferReader(content), **options)
        else:
            with open_parquet_file(self.get_path(table), **options) as parquet:
                yield parquet

    def _read_stored_table(self, table: str, columns: Columns) -> pa.Table:
        if table == "lines" and not self.has_lines():
            words = self._read_stored_table("words", None)
            return build_lines_table(split_pages(words), words)
        with self.open_parquet(table) as parquet:
            return read_in_current_format(
                table,
                parquet.schema_arrow,
                columns,
                partial(parquet.read, use_threads=False),
                partial(self._read_stored_table, "words", None),
            )


@contextmanager
def open_parquet_file(file: StoragePath, **options: Any) -> Iterator[pq.ParquetFile]:
    """Open a file of a result's table. Read errors in the `with` block are raised as `TextlocError`."""
    with _translate_errors(file), file.open() if file.store else pa.OSFile(os.fsencode(file.path)) as stream:
        yield pq.ParquetFile(stream, **options)


@contextmanager
def _translate_errors(file: StoragePath) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, pa.ArrowInvalid) as error:
        raise CorruptPartitionError(
            f"cannot read {file} ({describe_error(error)}): run `textloc annotate` again"
        ) from None
    except OSError as error:
        raise TextlocError(f"cannot read {file}: {describe_error(error)}") from None


def compute_membership_mask(names: pa.ChunkedArray, selected_names: Collection[str]) -> Array:
    """Return a boolean mask of the `names` that are in `selected_names`."""
    return pc.is_in(names, pa.array(selected_names, pa.string())).to_numpy()


def _read_row_groups(parquet: pq.ParquetFile, rows: Array, columns: Columns) -> pa.Table:
    """Read the ascending `rows` of `words`, one row group at a time."""
    schema = pa.schema(map(WORDS_SCHEMA.field, columns or ()))
    tables, start = [schema.empty_table()], 0
    for group in range(parquet.num_row_groups):
        end = start + parquet.metadata.row_group(group).num_rows
        if len(group_rows := rows[(start <= rows) & (rows < end)] - start):
            tables.append(parquet.read_row_group(group, columns, use_threads=False).take(group_rows).cast(schema))
        start = end
    return pa.concat_tables(tables)
