"""The choice of a source's image column, and of the passthrough columns that are copied into the result."""

from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from textloc.errors import TextlocError
from textloc.io.tables import find_columns
from textloc.io.urls import sanitize_text


class ColumnSelection(NamedTuple):
    image_column: str | None = None  # None selects it by the columns' names and content
    passthrough_schema: pa.Schema = pa.schema([])  # the columns of `--keep`, under the names that the user gave
    video: bool = False  # whether videos are listed, and not skipped


NO_SELECTION = ColumnSelection()


class MissingColumnError(TextlocError):
    """A source lacks the requested `column`."""

    column: str


def find_field(schema: pa.Schema, name: str) -> pa.Field | None:
    """Return the field of `schema` that matches `name`, ignoring case and spacing."""
    return schema.field(indices[name]) if (indices := find_columns(schema.names, {name: [name]})) else None


def normalize_type(data_type: pa.DataType) -> pa.DataType:
    """Return the type in which a passthrough column is stored, independent of its encoding in one shard."""
    if pa.types.is_dictionary(data_type):
        return normalize_type(data_type.value_type)
    return pa.string() if data_type in (pa.null(), pa.large_string(), pa.string_view()) else data_type


def create_missing_column_error(source_label: str, name: str, columns: Iterable[str]) -> MissingColumnError:
    """Return the error for a missing column `name`, listing the available `columns`."""
    titles = sanitize_text(", ".join(dict.fromkeys(columns)))
    hint = f"its columns are: {titles}" if titles else "only tables and WebDataset shards have columns"
    error = MissingColumnError(f"{source_label} has no column named {name!r}; {hint}")
    error.column = name
    return error
