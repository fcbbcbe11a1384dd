"""Converts tables and run.json of formats 1 and 2 to the current format.

Conversion happens on reading, so a job migrates a partition by rewriting it like any other. Columns that cannot be
derived without the image are null.
"""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from textloc.io.sources.entries import is_archive
from textloc.io.urls import is_url, sanitize_text, sanitize_url
from textloc.results.schemas import IMAGES_SCHEMA, RUN_ENTRY_KEYS, SCHEMAS, build_images_schema, conform_table
from textloc.results.table_conversion import build_text_columns, split_pages

_FORMAT_3_COLUMNS = {"text_source", "video_start", "video_end", "file_version"}
_DEFAULT_VALUES = {"block": 0, "run": 0, "gone": False, "text_source": "ocr"}
_PAGE_COLUMNS = ["image", "page", "width", "height", "status"]
# The columns of format 1 from which newer ones are derived.
_INPUTS = {"script": ["text"], "text": _PAGE_COLUMNS, "text_area": _PAGE_COLUMNS}
# Keyed by the first word of a letter's Unicode name.
_SCRIPTS = {
    "LATIN": "Latn", "CYRILLIC": "Cyrl", "GREEK": "Grek", "HEBREW": "Hebr", "ARABIC": "Arab", "THAI": "Thai",
    "DEVANAGARI": "Deva", "CJK": "Hani", "HIRAGANA": "Jpan", "KATAKANA": "Jpan", "HANGUL": "Hang",
}  # fmt: skip


def upgrade_metadata(run: dict[str, Any]) -> dict[str, Any]:
    """Convert run.json. Format 1 had no `runs`, and stored the query values of URLs."""
    if "runs" in run:
        return run

    def sanitize_values(values: dict[str, Any]) -> dict[str, Any]:
        return {key: sanitize_text(value) if isinstance(value, str) else value for key, value in values.items()}

    entry = {key: run.get(key) for key in RUN_ENTRY_KEYS}
    added = {"keep": [], "image_column": None, "gps": False, "overwriting": None, "runs": [entry]}
    return sanitize_values(run) | added | {"summary": run.get("summary") and sanitize_values(run["summary"])}


def read_in_current_format(
    table: str,
    stored_schema: pa.Schema,
    columns: Sequence[str] | None,
    read_columns: Callable[[Sequence[str] | None], pa.Table],
    read_words: Callable[[], pa.Table],
) -> pa.Table:
    """Read a stored file of any format as the current one.

    Args:
        table: The name of the file's table.
        stored_schema: The file's schema.
        columns: The columns to return, or None for all. Passthrough columns that the file lacks are omitted.
        read_columns: Reads columns of the file by their stored names.
        read_words: Reads the partition's table `words` in the current format.
    """
    schema, stored_names = SCHEMAS[table], {name: name for name in stored_schema.names}
    missing_names = set(schema.names) - set(stored_names)
    if not missing_names:
        return read_columns(columns)
    if table == "images":
        # A passthrough column of format 2 is renamed if format 3 has taken its name.
        format_2_names = set(schema.names) - _FORMAT_3_COLUMNS
        passthrough = pa.schema(field for field in stored_schema if field.name not in format_2_names)
        schema = build_images_schema(passthrough)
        stored_names = {name: name for name in stored_names if name in format_2_names}
        stored_names |= zip(schema.names[len(IMAGES_SCHEMA) :], passthrough.names, strict=True)
    schema = pa.schema(field for field in schema if not columns or field.name in columns)
    is_format_1 = not missing_names <= _FORMAT_3_COLUMNS
    inputs = {"page", *schema.names}
    if is_format_1:
        inputs.update(*(_INPUTS.get(name, ()) for name in missing_names & inputs))
    stored_names = {name: stored_name for name, stored_name in stored_names.items() if name in inputs}
    rows = read_columns([*stored_names.values()])
    values = {name: pa.repeat(_DEFAULT_VALUES[name], len(rows)) for name in schema.names if name in _DEFAULT_VALUES}
    values |= {name: rows[stored_name] for name, stored_name in stored_names.items()}
    if is_format_1:
        _convert_format_1(values, set(schema.names) - set(values), read_words)
    return conform_table(pa.table(values), schema)


def _convert_format_1(values: dict[str, Any], derived_names: set[str], read_words: Callable[[], pa.Table]) -> None:
    """Remove URL queries from the columns `values`, and add the columns `derived_names`."""
    if "image" in values and pc.any(pc.match_substring(values["image"], "?")).as_py():
        values["image"] = _map_strings(values["image"], _sanitize_image_name)
    if "error" in values:
        values["error"] = _map_strings(values["error"], sanitize_text)
    if "script" in derived_names:
        values["script"] = _map_strings(values["text"], _detect_script)
    if derived_names & {"text", "text_area"}:
        values |= _derive_text_columns(pa.table(values), read_words())


def _derive_text_columns(images: pa.Table, words: pa.Table) -> dict[str, pa.Array]:
    pages = {page[:2]: page for page in split_pages(words)}
    rows = []
    for row in images.select(_PAGE_COLUMNS).to_pylist():
        if page := pages.get((row["image"], row["page"])):
            rows.append(build_text_columns(page._replace(width=row["width"], height=row["height"])))
        else:
            rows.append({"text": "", "text_area": 0.0} if row["status"] == "ok" else {})
    return {name: pa.array([row.get(name) for row in rows]) for name in ("text", "text_area")}


def _detect_script(text: str) -> str | None:
    """Return the script of the majority of the letters."""
    scripts = Counter(_SCRIPTS.get(unicodedata.name(char, "").partition(" ")[0]) for char in text if char.isalpha())
    return "Jpan" if "Jpan" in scripts else max(scripts, key=scripts.__getitem__, default=None)


def _sanitize_image_name(name: str) -> str:
    """Remove the query values that format 1 stored in URLs. A member's path follows the query of its archive."""
    url, _, query = name.partition("?")
    if not query or not is_url(name):
        return name
    if is_archive(url):
        query, slash, member = query.partition("/")
        return sanitize_url(f"{url}?{query}") + slash + member
    return sanitize_url(name)


def _map_strings(column: pa.ChunkedArray, function: Callable[[str], Any]) -> pa.Array:
    """Apply `function` to each string, calling it once per distinct value."""
    encoded = column.combine_chunks().dictionary_encode()
    return pa.array(map(function, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)
