"""Chunked readers for CSV and Parquet tables.

Columns are matched by name, ignoring case, order and spacing. A CSV file must be UTF-8. It may have a BOM, any line
endings, any of `SEPARATORS`, title rows above its header, and empty rows.
"""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import batched, chain, islice, pairwise
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from textloc.core.array_types import Array
from textloc.errors import TextlocError
from textloc.io.formats import IMAGE_SUFFIXES
from textloc.io.urls import sanitize_text

CSV_SUFFIXES = (".csv", ".tsv")
PARQUET_SUFFIXES = (".parquet", ".pq")
SEPARATORS = ",;\t|"
CHUNK_ROWS = 16_384
# The header must be within this many lines of the start.
HEADER_LINES = 30
# Positions at which a spreadsheet starts a formula, including one that splits cells at semicolons.
_FORMULA_START = re.compile(r"""^(?=[\t\r']|\s*[=+\-@])|(?<=[;\t\r\n])(?=[ "]*[=+\-@])""")
# The apostrophes that `escape_formula` inserts, in RE2 syntax, which has no lookahead.
_FORMULA_ESCAPES = (r"""([;\t\r\n])'([ "]*[=+\-@])""", r"^()'([\t\r']|\s*[=+\-@])")
# Cells that identify a data row. In a tab-separated file, where text rarely contains the separator, an id also does.
_PATH_CELL = re.compile(rf"\s*(\w+://\S+|.*({'|'.join(map(re.escape, IMAGE_SUFFIXES))}))\"?\s*", re.IGNORECASE)
_ID_CELL = re.compile(r'[^\s"\d/]*[\d/][^\s"]*\s*')

# For each requested column, the accepted header names in order of preference.
ColumnAliases = Mapping[str, Sequence[str]]


class TableChunk(NamedTuple):
    """Consecutive rows of a table. CSV cells are strings, or null if blank."""

    cells: pa.Table  # the requested columns that the file has, under the caller's names
    row_numbers: Sequence[int]  # the 1-based line or row number of each row
    origin: str  # the prefix of error messages, such as "labels.csv, line"
    title_lines: Sequence[int] = ()  # in the first chunk: the numbers of the non-empty lines above the header

    def create_error(self, row: int, problem: str) -> TextlocError:
        """Return an error that names the file and line of the chunk's 0-based `row`."""
        return TextlocError(f"{self.origin} {self.row_numbers[row]}: {problem}")

    def parse_numbers(self, column: str) -> Array:
        """Return `column` as float64, shape (n,), with NaN for blank cells. A decimal comma is accepted."""
        try:
            return self.cells[column].cast(pa.float64(), safe=False).to_numpy()
        except pa.ArrowInvalid, pa.ArrowNotImplementedError:
            texts = ["nan" if cell is None else str(cell).strip() for cell in self.cells[column].to_pylist()]
        comma_rows = [row for row, text in enumerate(texts) if "," in text]
        if comma_rows and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", texts[row]) for row in comma_rows):
            problem = f"the comma in {texts[comma_rows[0]]!r} may mark thousands or decimals: write 1234 or 1.234"
            raise self.create_error(comma_rows[0], problem)
        values = np.empty(len(texts))
        for row, text in enumerate(texts):
            try:
                values[row] = float(text.replace(",", "."))
            except ValueError:
                raise self.create_error(row, f"{column} must be a number, not {text!r}") from None
        return values


def read_chunks(file: IO[bytes], name: str, columns: ColumnAliases, required: Collection[str]) -> Iterator[TableChunk]:
    """Yield the requested columns of a table, `CHUNK_ROWS` rows at a time.

    Args:
        file: The open table.
        name: Its name in error messages. The suffix selects Parquet or CSV.
        columns: The columns to read.
        required: The keys of `columns` whose absence raises `TextlocError`.
    """
    if name.lower().endswith(PARQUET_SUFFIXES):
        with open_parquet(file, name) as table:
            header, first_row = table.schema_arrow.names, 1
            titles = {column: header[index] for column, index in _check_header(name, header, columns, required).items()}
            for batch in table.iter_batches(CHUNK_ROWS, columns=list(set(titles.values())), use_threads=False):
                cells = pa.table({column: batch[title] for column, title in titles.items()})
                yield TableChunk(cells, range(first_row, first_row + len(batch)), f"{name}, row")
                first_row += len(batch)
    else:
        yield from _read_csv_chunks(file, name, columns, required)


def read_schema(file: IO[bytes], name: str, columns: ColumnAliases) -> pa.Schema:
    """Return all the columns of an open table. `columns` distinguishes a CSV header from a title row."""
    if name.lower().endswith(PARQUET_SUFFIXES):
        with open_parquet(file, name) as table:
            return table.schema_arrow
    with open_text_lines(file, name) as lines:
        *_, header = _find_header(list(islice(lines, HEADER_LINES)), name, columns)
    return pa.schema((title.strip(), pa.string()) for title in header if title.strip())


def find_columns(header: Iterable[str], columns: ColumnAliases) -> dict[str, int]:
    """Return the index in `header` of each of `columns` that it contains."""
    header = list(header)
    return {column: indices[0] for column, aliases in columns.items() if (indices := _match_aliases(header, aliases))}


def escape_formula(text: str) -> str:
    """Escape `text` so that no spreadsheet evaluates it as a formula. `read_chunks` reverses the escaping."""
    return text if text.isalnum() else _FORMULA_START.sub("'", text)


@contextmanager
def open_text_lines(file: IO[bytes], name: str) -> Iterator[Iterator[str]]:
    """Provide the lines of an open UTF-8 file, with their line endings. `name` is used in error messages."""
    try:
        yield io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    except UnicodeDecodeError:
        raise TextlocError(f"{name} is not UTF-8 text: save it again as UTF-8") from None


@contextmanager
def open_parquet(file: IO[bytes], name: str) -> Iterator[pq.ParquetFile]:
    """Provide a streaming reader of an open Parquet file. Arrow errors become a `TextlocError` that gives `name`."""
    try:
        yield pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
    except pa.ArrowException as error:
        raise TextlocError(f"{name} is not a readable Parquet file: {error}") from None


def _match_aliases(header: Sequence[str], aliases: Iterable[str]) -> list[int]:
    """Return the indices of the columns that match the first alias present. Exact matches take precedence."""
    for alias in aliases:
        for normalize in (str.strip, _normalize_title):
            if indices := [index for index, title in enumerate(header) if normalize(title) == normalize(alias)]:
                return indices
    return []


@lru_cache(maxsize=1024)
def _normalize_title(title: str) -> str:
    return re.sub(r"[\W_]+", "", title).casefold() or title


def _check_header(name: str, header: list[str], columns: ColumnAliases, required: Collection[str]) -> dict[str, int]:
    indices = find_columns(header, columns)
    if missing_aliases := next((columns[column] for column in required if column not in indices), None):
        titles = sanitize_text(", ".join(header))[:200] or "none"
        raise TextlocError(f"{name} needs a column named {' or '.join(missing_aliases)}; its columns are: {titles}")
    for column, index in indices.items():
        if len(_match_aliases(header, columns[column])) > 1:
            raise TextlocError(f"{name} has more than one column named {header[index]!r}")
    return indices


def _read_csv_chunks(
    file: IO[bytes], name: str, columns: ColumnAliases, required: Collection[str]
) -> Iterator[TableChunk]:
    with open_text_lines(file, name) as lines:
        head = list(islice(lines, HEADER_LINES))
        header_index, separator, header = _find_header(head, name, columns)
        indices = _check_header(name, header, columns, required)
        rows = _parse_csv_rows(chain(head[header_index + 1 :], lines), name, separator, len(header), header_index + 1)
        title_lines = [number for number, line in enumerate(head[:header_index], 1) if line.strip(SEPARATORS + " \r\n")]
        for numbered_rows in batched(rows, CHUNK_ROWS, strict=False):
            line_numbers, cells = zip(*numbered_rows, strict=True)
            cells_by_column = list(zip(*cells, strict=False))
            table = pa.table({column: _normalize_cells(cells_by_column[index]) for column, index in indices.items()})
            yield TableChunk(table, line_numbers, f"{name}, line", title_lines)
            title_lines = []


def _find_header(head: list[str], name: str, columns: ColumnAliases) -> tuple[int, str, list[str]]:
    """Return the (line index, separator, cells) that maximize the count of requested columns, then of all columns.

    A line that contains a path ranks lower, so that a caption with the word "image" is not taken for the header.
    `csv.Sniffer` fails on files with a title row or a single column.
    """
    if not any(line.strip() for line in head):
        raise TextlocError(f"{name} is empty")
    candidates = (
        (line_index, separator, next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator), []))
        for line_index, line in enumerate(head)
        for separator in SEPARATORS
    )

    def rank_candidate(candidate: tuple[int, str, list[str]]) -> tuple[int, bool, int]:
        line_index, _, cells = candidate
        match_count = len(find_columns(cells, columns))
        has_path = match_count > 0 and any(map(_PATH_CELL.fullmatch, re.split(f"[{SEPARATORS}]", head[line_index])))
        return match_count, not has_path, len(cells)

    return max(candidates, key=rank_candidate)


def _parse_csv_rows(
    lines: Iterable[str], name: str, separator: str, width: int, line_offset: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield (line number, cells) for each non-empty row, padded to `width` cells."""
    record_lines: list[str] = []  # the physical lines of the current record

    def feed_lines() -> Iterator[str]:
        for line, next_line in pairwise(chain(lines, [""])):
            if separator == "\t" and '"' in line and not record_lines and _has_literal_quotes(line, next_line, width):
                line = '"' + line.rstrip("\r\n").replace('"', '""').replace("\t", '"\t"') + '"'
            record_lines.append(line)
            yield line

    reader = csv.reader(feed_lines(), delimiter=separator, skipinitialspace=True, strict=True)
    last_line = line_offset
    try:
        for row in reader:
            line_number, last_line = last_line + 1, line_offset + reader.line_num
            if len(record_lines) > 1 and sum(_is_data_row(line, separator, width) for line in record_lines) > 1:
                problem = f"a quoted cell extends to line {last_line} and contains other rows; check the quotes there"
                raise TextlocError(f"{name}, line {line_number}: {problem}")
            record_lines.clear()
            if len(row) > width and any(map(str.strip, row[width:])):
                problem = f"{len(row)} cells under a header of {width}: put quotes around text that holds {separator!r}"
                raise TextlocError(f"{name}, line {line_number}: {problem}")
            if any(map(str.strip, row)):
                yield line_number, row if len(row) >= width else row + [""] * (width - len(row))
    except csv.Error as error:
        raise TextlocError(f"{name}, line {last_line + 1}: {error}; check the quotes there") from None


def _is_data_row(line: str, separator: str, width: int) -> bool:
    """Return whether `line` alone has `width` cells, one of which identifies a row. Quotes are ignored."""
    cells = line.split(separator)
    return len(cells) == width and any(
        _PATH_CELL.fullmatch(cell) or (separator == "\t" and _ID_CELL.fullmatch(cell)) for cell in cells
    )


def _has_literal_quotes(line: str, next_line: str, width: int) -> bool:
    """Return whether the quotes in a tab-separated `line` are text. Many programs write such files without quoting."""
    if not _is_data_row(line, "\t", width):
        return False
    reader = csv.reader([line, '"'], delimiter="\t", skipinitialspace=True, strict=True)
    try:
        next(reader)
    except csv.Error:
        return True
    is_unterminated = reader.line_num > 1
    return is_unterminated and (not next_line or _is_data_row(next_line, "\t", width))


def _normalize_cells(cells: Sequence[str]) -> pa.Array:
    """Trim whitespace, reverse `escape_formula`, and replace blank cells with null."""
    texts = pc.utf8_trim_whitespace(pa.array(cells, pa.string()))
    if pc.any(pc.match_substring(texts, "'")).as_py():
        for pattern in _FORMULA_ESCAPES:
            texts = pc.replace_substring_regex(texts, pattern, r"\1\2")
    return pc.if_else(pc.equal(texts, ""), None, texts)
