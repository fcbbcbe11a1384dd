"""Manifests: a text file with one path per line, a table with a path column, or their in-memory equivalents."""

import hashlib
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import batched, islice
from typing import Any, NamedTuple

import pyarrow as pa

from textloc.errors import TextlocError
from textloc.io.name_escaping import escape_path
from textloc.io.sources.column_selection import create_missing_column_error, find_field, normalize_type
from textloc.io.sources.disk_cache import DiskCache
from textloc.io.sources.entries import (
    NOT_A_FILE,
    ListingItem,
    SkipRecord,
    SourceEntry,
    filter_entry,
    get_file_suffix,
    resolve_entry,
)
from textloc.io.sources.file_types import FileType, classify_path
from textloc.io.storage_path import StoragePath
from textloc.io.tables import (
    CHUNK_ROWS,
    CSV_SUFFIXES,
    PARQUET_SUFFIXES,
    SEPARATORS,
    open_text_lines,
    read_chunks,
    read_schema,
)
from textloc.io.urls import is_url, sanitize_text, strip_query

TEXT_SUFFIXES = (".txt", ".lst", ".list")
MANIFEST_SUFFIXES = (*TEXT_SUFFIXES, *CSV_SUFFIXES, *PARQUET_SUFFIXES)
PATH_COLUMNS = ("image", "path", "image_path", "file_path", "file", "file_name", "url", "image_url", "uri")
# The metadata of remote entries is requested concurrently, one batch of rows at a time.
STAT_THREADS = 32
BATCH_ROWS = 512
MAX_TITLE_LINES = 5  # at the start of a manifest without a header
TITLE_LINE, NO_PATH, LISTED_TWICE = "titles and comments in the manifest", "rows without a path", "listed twice"

ManifestRow = SkipRecord | tuple[Any, ...]  # a path, followed by the passthrough values


class Manifest(NamedTuple):
    base_directory: StoragePath  # of relative paths
    columns: pa.Schema  # empty for a list of paths
    read_rows: Callable[[list[str]], Iterable[ManifestRow]]  # takes the names of the passthrough columns

    @classmethod
    def from_file(cls, file: StoragePath, image_column: str | None = None) -> "Manifest":
        """Open a text, CSV or Parquet manifest. `image_column` takes precedence over `PATH_COLUMNS`."""
        if get_file_suffix(file) not in TEXT_SUFFIXES:
            name = strip_query(str(file))
            with file.open() as stream:
                columns = read_schema(stream, name, {"image": [image_column or PATH_COLUMNS[0], *PATH_COLUMNS]})
            if path_column := _find_path_column(columns, image_column):
                return cls(file.parent, columns, partial(_read_table_rows, file, name, path_column))
            if get_file_suffix(file) not in CSV_SUFFIXES or not _has_one_column(file):
                raise _create_path_column_error(name, columns, image_column)
        return cls(file.parent, pa.schema([]), lambda _: _read_path_lines(file))

    @classmethod
    def from_paths(cls, base_directory: StoragePath, paths: Sequence[Any]) -> "Manifest":
        return cls(base_directory, pa.schema([]), lambda _: zip(map(_format_path, paths)))

    @classmethod
    def from_dataframe(
        cls, base_directory: StoragePath, frame: Any, image_column: str | None, keep: Sequence[str]
    ) -> "Manifest":
        """Wrap a pandas or Dask DataFrame. Partitions are computed one at a time; the first determines the types."""

        def compute_partitions() -> Iterator[Any]:
            for part in (part.compute() for part in frame.to_delayed()) if hasattr(frame, "dask") else [frame]:
                levels = [name for name in part.index.names if name is not None and name not in part.columns]
                yield (part.reset_index(levels) if levels else part).rename(columns=str)

        def read_rows(passthrough_columns: list[str]) -> Iterator[ManifestRow]:
            for partition in compute_partitions():
                for start in range(0, len(partition), CHUNK_ROWS):
                    chunk = partition.iloc[start : start + CHUNK_ROWS]
                    arrays = (_convert_column(chunk, name, columns.field(name).type) for name in passthrough_columns)
                    paths = chunk[path_column].astype(object).where(chunk[path_column].notna(), None)
                    yield from zip(map(_format_path, paths), *(array.to_pylist() for array in arrays), strict=True)

        for first_partition in compute_partitions():
            if len(first_partition):
                break
        titles = pa.schema((str(name), pa.null()) for name in first_partition.columns)
        typed_names = {field.name for name in keep if (field := find_field(titles, name))}
        columns = pa.schema(
            (name, normalize_type(_convert_column(first_partition, name).type) if name in typed_names else pa.null())
            for name in titles.names
        )
        if (path_column := _find_path_column(columns, image_column)) is None:
            raise _create_path_column_error("the DataFrame", columns, image_column)
        return cls(base_directory, columns, read_rows)

    def list_entries(self, passthrough_schema: pa.Schema, *, video: bool = False) -> Iterator[ListingItem]:
        """Yield one item per row. A file is named as in its first row; a passthrough column that is absent is null."""
        fields = [find_field(self.columns, name) for name in passthrough_schema.names]

        def resolve_row(row_number: int, row: ManifestRow) -> ListingItem:
            if isinstance(row, SkipRecord) or not row[0]:
                return row if isinstance(row, SkipRecord) else SkipRecord(f"row {row_number}", NO_PATH)
            entry, cells = resolve_entry(self.base_directory, row[0]), iter(row[1:])
            if fields:
                entry = entry._replace(passthrough_values=tuple(next(cells) if field else None for field in fields))
            is_video = classify_path(entry.file.name) is FileType.VIDEO
            return filter_entry(entry, FileType.VIDEO, video=video) if is_video else entry

        numbered_rows = enumerate(self.read_rows([field.name for field in fields if field]), 1)
        with ThreadPoolExecutor(STAT_THREADS) as threads, closing(DiskCache()) as listed_files:
            for batch in batched(numbered_rows, BATCH_ROWS, strict=False):
                is_remote = self.base_directory.store or any(is_url(row[0] or "") for _, row in batch)
                for item in (threads.map if is_remote else map)(resolve_row, *zip(*batch, strict=True)):
                    is_duplicate = isinstance(item, SourceEntry) and not listed_files.add_key(_hash_path(item.file))
                    yield SkipRecord(item[0], LISTED_TWICE, item.size) if is_duplicate else item


def _hash_path(file: StoragePath) -> bytes:
    """Return a short key that is equal for equivalent forms of a local path."""
    path = f"{file.store} {file.path}" if file.store else posixpath.normpath(file.path)
    return hashlib.blake2b(path.encode(errors="surrogatepass"), digest_size=12).digest()


def _find_path_column(columns: pa.Schema, image_column: str | None) -> str | None:
    """`PATH_COLUMNS` remain as fallbacks, because `image_column` may refer to the Parquet files that are listed."""
    aliases = filter(None, (image_column, *PATH_COLUMNS))
    return next((field.name for alias in aliases if (field := find_field(columns, alias))), None)


def _create_path_column_error(source_label: str, columns: pa.Schema, image_column: str | None) -> TextlocError:
    if image_column:
        return create_missing_column_error(source_label, image_column, columns.names)
    return TextlocError(
        f"{source_label} needs a column named {' or '.join(PATH_COLUMNS)}, or --image-column to name another; "
        f"its columns are: {sanitize_text(', '.join(columns.names))[:500] or 'none'}"
    )


def _read_table_rows(
    file: StoragePath, name: str, path_column: str, passthrough_columns: list[str]
) -> Iterator[ManifestRow]:
    columns = {str(index): [title] for index, title in enumerate([path_column, *passthrough_columns])}
    with file.open() as stream:
        for chunk in read_chunks(stream, name, columns, required=columns):
            paths, *arrays = (chunk.cells[column] for column in columns)
            if pa.types.is_nested(paths.type) or paths.type in (pa.binary(), pa.large_binary()):
                raise chunk.create_error(0, f"{path_column} must hold paths or URLs, not {paths.type}")
            origin = f"{escape_path(file.name)}, {chunk.origin.rpartition(' ')[2]}"
            yield from (SkipRecord(f"{origin} {line_number}", TITLE_LINE) for line_number in chunk.title_lines)
            rows = zip(*(array.to_pylist() for array in (paths.cast(pa.string()), *arrays)), strict=True)
            for row_number, row in zip(chunk.row_numbers, rows, strict=True):
                yield row if row[0] else SkipRecord(f"{origin} {row_number}", NO_PATH)


def _convert_column(frame: Any, column: str, data_type: pa.DataType | None = None) -> pa.Array:
    try:
        values = pa.array(frame[column], from_pandas=True)
        return values if data_type is None else values.cast(data_type)
    except (pa.ArrowException, OverflowError) as error:
        raise TextlocError(
            f"cannot keep {column}: give it one type, as with astype(str): {sanitize_text(str(error))}"
        ) from None


def _format_path(path: Any) -> str | None:
    if path is not None and not isinstance(path, str | os.PathLike):
        raise TextlocError(f"a list of images must hold paths or URLs, not {type(path).__name__}")
    return escape_path(os.path.expanduser(path)) if path else None  # noqa: PTH111 (a Path would alter a URL)


def _has_one_column(manifest: StoragePath) -> bool:
    """Return whether a CSV file contains only paths, with any header or none."""
    with manifest.open() as stream, open_text_lines(stream, str(manifest)) as lines:
        head = [line.rstrip(SEPARATORS + "\r\n") for line in islice(lines, BATCH_ROWS)]
    paths = [line for line in head if _resembles_path(_unquote_line(line))]
    return bool(paths) and not any(separator in path for path in paths for separator in SEPARATORS)


def _read_path_lines(manifest: StoragePath) -> Iterator[ManifestRow]:
    """A title or comment neither resembles a path nor names anything that exists. Its text may be secret."""
    with manifest.open() as stream, open_text_lines(stream, str(manifest)) as lines:
        remaining_titles = MAX_TITLE_LINES
        for line_number, path in enumerate(map(_unquote_line, lines), 1):
            may_be_title = path and (remaining_titles > 0 or path.startswith("#")) and not _resembles_path(path)
            if may_be_title and resolve_entry(manifest.parent, path).error not in (None, NOT_A_FILE):
                remaining_titles -= 1
                yield SkipRecord(f"{escape_path(manifest.name)}, line {line_number}", TITLE_LINE)
            elif path:
                remaining_titles = 0
                yield (path,)


def _unquote_line(line: str) -> str:
    """Remove the quotes and empty cells that a spreadsheet or "Copy as path" adds to a path."""
    line = line.strip().rstrip(SEPARATORS)
    return line[1:-1].replace('""', '"') if len(line) > 1 and line[0] == line[-1] == '"' else line


def _resembles_path(text: str) -> bool:
    has_listed_suffix = any(
        classify_path(path) not in (None, FileType.OTHER) for path in (text, text.partition("?")[0])
    )
    return not text.startswith("# ") and (is_url(text) or has_listed_suffix)
