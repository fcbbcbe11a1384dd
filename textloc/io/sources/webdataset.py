"""WebDataset sidecars: `0001.json` contains the columns of `0001.jpg`."""

import json
import posixpath
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

from textloc.errors import TextlocError
from textloc.io.byte_buffers import read_stream
from textloc.io.name_escaping import get_suffix, is_hidden
from textloc.io.sources.archive_base import ArchiveItem, ArchiveMember, MemberInfo
from textloc.io.tables import find_columns

SampleRecord = dict[str, Any]
_INT64 = range(-(2**63), 2**63)
_ARROW_TYPES = {
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
}


def join_sidecars(
    items: Iterable[tuple[MemberInfo | None, ArchiveItem]],
    schema: pa.Schema,
    list_earlier_files: Callable[[], Iterable[MemberInfo]],
    on_read: Callable[[], None],
) -> Iterator[ArchiveItem]:
    """Yield the items of an archive in order, with passthrough values. An image is buffered until its JSON is read.

    Args:
        items: Each item, after the file from which it came.
        schema: The passthrough columns.
        list_earlier_files: Lists the files before `items`. It is called only if an image has no JSON among `items`.
        on_read: A progress callback.
    """
    fields_by_key: dict[str, dict[str, Any]] = {}  # by `_get_record_keys`: fields of `ArchiveMember`
    pending_items: deque[ArchiveItem] = deque()

    def index_sidecar(file: MemberInfo | None) -> None:
        on_read()
        if file and _is_sidecar(file):
            fields_by_key.update(dict.fromkeys(_get_record_keys(file.path), _read_fields(file, schema)))

    def find_fields(item: ArchiveItem) -> dict[str, Any] | None:
        if not isinstance(item, ArchiveMember) or len(item.position) > 1:  # a nested archive has its own sidecars
            return {}
        return next((fields_by_key[key] for key in _get_image_keys(item.path) if key in fields_by_key), None)

    def attach_fields(item: ArchiveItem) -> ArchiveItem:
        if not isinstance(item, ArchiveMember):
            return item
        defaults: dict[str, Any] = {"passthrough_values": item.passthrough_values or (None,) * len(schema)}
        return item._replace(**defaults | (find_fields(item) or {}))

    listing_error = None
    try:
        for file, item in items:
            index_sidecar(file)
            pending_items.append(item)
            while pending_items and find_fields(pending_items[0]) is not None:
                yield attach_fields(pending_items.popleft())
    except Exception as error:  # raised after the images that precede the corruption
        listing_error = error
    for file in list_earlier_files() if pending_items else ():
        index_sidecar(file)
    yield from map(attach_fields, pending_items)
    if listing_error:
        raise listing_error


def read_record(file: MemberInfo) -> SampleRecord | None:
    """Return the JSON object in `file`; None if it is not a sidecar, is invalid, or is not an object."""
    if file.open is None or not _is_sidecar(file):
        return None
    try:
        return record if isinstance(record := json.loads(read_stream(file.open(), file.size)[:]), dict) else None
    except ValueError, RecursionError:
        return None


def infer_schema(records: Iterable[SampleRecord]) -> pa.Schema:
    """Return a field for each key: integer, float or boolean if all its values are, and otherwise string."""
    value_types: dict[str, set[type]] = defaultdict(set)
    for record in records:
        for key, value in record.items():
            value_types[key] |= set() if value is None else {_get_value_type(value)}
    return pa.schema((key, _ARROW_TYPES.get(frozenset(types), pa.string())) for key, types in value_types.items())


def _read_fields(file: MemberInfo, schema: pa.Schema) -> dict[str, Any]:
    """Return the fields of `ArchiveMember` that the sidecar `file` determines. A missing key is null."""
    if (record := read_record(file)) is None:
        return {"error": "cannot keep the columns: the sample's JSON is damaged, or is not an object"}
    if not all(name in record for name in schema.names):
        values, indices = list(record.values()), find_columns(record, {name: [name] for name in schema.names})
        record = {name: values[index] for name, index in indices.items()}
    try:
        return {"passthrough_values": tuple(_convert_value(record.get(field.name), field) for field in schema)}
    except TextlocError as error:
        return {"error": str(error)}


def _is_sidecar(file: MemberInfo) -> bool:
    return file.open is not None and get_suffix(file.path) == ".json" and not is_hidden(file.path)


def _get_record_keys(path: str) -> tuple[str, ...]:
    """Return the lookup keys of a JSON file: `a.meta.json` matches `a.meta.jpg`, and also `a.jpg`."""
    return posixpath.splitext(path)[0], f"{_get_sample_key(path)}/"


def _get_image_keys(path: str) -> tuple[str, ...]:
    return path, (stem := posixpath.splitext(path)[0]), _get_sample_key(path), f"{stem}/"


def _convert_value(value: Any, field: pa.Field) -> Any:
    value_type = _get_value_type(value)
    if value is None or (field.type == pa.bool_() and value_type is bool):
        return value
    if field.type == pa.string():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return text.encode(errors="backslashreplace").decode()  # JSON can encode an unpaired surrogate
    if field.type == pa.float64() and value_type in (int, float):
        return float(value)
    if field.type == pa.int64() and (value_type is int or (value_type is float and value.is_integer())):
        return int(value)
    raise TextlocError(f"cannot keep {field.name}: it is {field.type} in the first samples, and not in this one")


def _get_value_type(value: Any) -> type:
    return str if type(value) is int and value not in _INT64 else type(value)


def _get_sample_key(path: str) -> str:
    return posixpath.join(posixpath.dirname(path), posixpath.basename(path).partition(".")[0])
