"""Reads a list of queries from a file, and writes hits to one."""

import csv
import io
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from textloc.errors import TextlocError
from textloc.io.storage_path import StoragePath, describe_error
from textloc.io.tables import (
    CHUNK_ROWS,
    CSV_SUFFIXES,
    PARQUET_SUFFIXES,
    SEPARATORS,
    ColumnAliases,
    escape_formula,
    find_columns,
    open_parquet,
    open_text_lines,
    read_chunks,
    read_schema,
)
from textloc.results import Result
from textloc.retrieval.atomic_output import open_atomic_file, resolve_output_path

# The titles of a table's query column, in order of preference. A first name and a last name are joined.
QUERY_COLUMNS = {"query": ("query", "queries", "search term", "full name", "name", "names", "term", "keyword")}
NAME_COLUMNS = {"first": ("first name", "given name", "forename"), "last": ("last name", "family name", "surname")}
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")
# These consecutive columns identify a file that `write_hits` has written.
_HIT_HEADER = "image,page,text,match,x0"


def read_queries(location: str, column_titles: Sequence[str] = ()) -> list[str]:
    """Read the non-blank queries of a text file with one per line, or of a CSV, TSV or Parquet table.

    Args:
        location: The file's path or URL.
        column_titles: The table columns whose cells form a query, joined by spaces. By default they are identified by
            `QUERY_COLUMNS` or `NAME_COLUMNS`; a table with one column needs no header.
    """
    file = StoragePath.from_location(location)
    if file.name.lower().endswith(_WORKBOOK_SUFFIXES):
        raise TextlocError(f"{file} is a workbook: save its sheet of queries as CSV")
    try:
        content = file.read_bytes()
    except Exception as error:  # each storage backend has its own exception types
        raise TextlocError(f"cannot read {file}: {describe_error(error)}") from None
    lines = []
    if not file.name.lower().endswith(PARQUET_SUFFIXES):
        with open_text_lines(io.BytesIO(content), file.name) as text_lines:
            lines = [line.strip() for line in text_lines]
    has_table_suffix = file.name.lower().endswith(CSV_SUFFIXES + PARQUET_SUFFIXES)
    if has_table_suffix or column_titles or any("\t" in line for line in lines):
        lines = _read_table_queries(content, file.name, lines, column_titles)
    if not (queries := [" ".join(line.split()) for line in lines if line.strip()]):
        raise TextlocError(f"{file} contains no query")
    return queries


def _read_table_queries(content: bytes, name: str, lines: list[str], column_titles: Sequence[str]) -> list[str]:
    columns: ColumnAliases = {title: (title,) for title in column_titles} or {**QUERY_COLUMNS, **NAME_COLUMNS}
    header = read_schema(io.BytesIO(content), name, columns).names
    has_known_title = bool(find_columns(header, columns))
    if len(header) == 1:
        # A spreadsheet writes no separator for one column, so a comma in a cell may be unquoted.
        rows = (line.rstrip("" if has_known_title else SEPARATORS) + "\n" for line in lines)
        try:
            cells = ["".join(row).strip() for row in csv.reader(rows, delimiter="\x1f", strict=True)]
        except csv.Error:
            raise TextlocError(f"{name} has a misplaced or unclosed double quote") from None
        if has_known_title and header[0] in cells:
            return cells[cells.index(header[0]) + 1 :]
        if cells and not has_known_title and not column_titles:
            return cells
    if len(header) == 1 and not column_titles:
        columns = {"query": (header[0],)}
    elif not column_titles:
        columns = NAME_COLUMNS if len(find_columns(header, NAME_COLUMNS)) == len(NAME_COLUMNS) else QUERY_COLUMNS
        if not find_columns(header, columns):
            raise TextlocError(
                f"{name} has no column named query or name: select one of {', '.join(header)[:200]} with --column, "
                "or put one query per line in a .txt file"
            )
    return [
        " ".join(str(cell) for cell in map(row.get, columns) if cell is not None)
        for chunk in read_chunks(io.BytesIO(content), name, columns, columns)
        for row in chunk.cells.to_pylist()
    ]


def resolve_hits_path(result: Result, location: str) -> StoragePath:
    """Return the output path for `write_hits`. Raises if it would overwrite anything but earlier hits."""
    target = resolve_output_path(result, location, "")
    is_parquet = target.name.lower().endswith(PARQUET_SUFFIXES)
    if not is_parquet and not target.name.lower().endswith(".csv"):
        raise TextlocError(f"the output file's name must end in .csv or .parquet: {target}")
    if target.fs.exists(target.path) and target.fs.size(target.path):
        with target.open() as stream:
            if is_parquet:
                with open_parquet(stream, str(target)) as parquet:
                    header = ",".join(parquet.schema_arrow.names)
            else:
                header = stream.read(1024).decode(errors="replace")
        if _HIT_HEADER not in header:
            raise TextlocError(f"{target} does not contain search hits, and is not overwritten: choose another name")
    return target


def write_hits(hits: pa.Table, target: StoragePath) -> None:
    """Write `hits` as Parquet or, by the suffix of `target`, as CSV in which no cell is a spreadsheet formula."""
    with open_atomic_file(target) as stream:
        if target.name.lower().endswith(PARQUET_SUFFIXES):
            pq.write_table(hits, stream, compression="zstd")
            return
        # Excel assumes a legacy encoding unless the file has a byte order mark.
        with io.TextIOWrapper(stream, encoding="utf-8-sig", newline="") as text_stream:
            writer = csv.writer(text_stream)
            writer.writerow(hits.column_names)
            for batch in hits.to_batches(CHUNK_ROWS):
                writer.writerows(map(_format_cell, row.values()) for row in batch.to_pylist())


def _format_cell(value: object) -> object:
    return escape_formula(value) if isinstance(value, str) else round(value, 4) if isinstance(value, float) else value
