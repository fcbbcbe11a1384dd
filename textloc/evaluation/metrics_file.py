"""The file that `textloc evaluate --per-image` writes."""

from contextlib import suppress

import pandas as pd

from textloc.errors import TextlocError
from textloc.io.storage_path import StoragePath
from textloc.io.tables import escape_formula, read_chunks
from textloc.results.schemas import RESULT_TABLES
from textloc.retrieval.atomic_output import open_atomic_file

_COLUMNS = {name: [name] for name in ("image", "label", "precision", "recall", "f")}


def resolve_metrics_path(per_image: str, out: str) -> StoragePath:
    """Return the path `per_image`, unless writing to it would damage the result `out` or an unrelated file."""
    file = StoragePath.from_location(per_image)
    if not file.name.lower().endswith((".csv", ".parquet")):
        raise TextlocError(f"--per-image writes a .csv or a .parquet file, not {file.name}")
    if file.parent in [StoragePath.from_location(out) / table for table in RESULT_TABLES]:
        raise TextlocError(f"{file.parent} is a table of the result: choose another path for --per-image")
    try:
        with suppress(FileNotFoundError), file.open() as stream:
            next(read_chunks(stream, file.name, _COLUMNS, required=_COLUMNS), None)
    except TextlocError:
        raise TextlocError(f"{file} exists and has no metrics: choose another path for --per-image") from None
    return file


def write_metrics(table: pd.DataFrame, file: StoragePath) -> None:
    with open_atomic_file(file) as stream:
        if file.name.lower().endswith(".parquet"):
            table.to_parquet(stream, index=False)
        else:
            escaped_names = {column: table[column].map(escape_formula) for column in ("image", "label")}
            table.assign(**escaped_names).to_csv(stream, index=False, encoding="utf-8-sig")
