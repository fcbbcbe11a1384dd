"""Entries as Arrow record batches, which the driver queues, slices and sends without decoding them."""

import pickle
import sqlite3
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import pyarrow as pa

from textloc.engine.work_items import DuplicateCandidate, WorkItem
from textloc.io.sources.entries import SourceEntry
from textloc.io.storage_path import StoragePath

# `state_key` is the entry's name if the job state has a record to apply to it, and otherwise empty.
ENTRY_SCHEMA = pa.schema([("state_key", pa.large_string()), ("entry", pa.large_binary())])

# By name: the number of good pages in the result, and the rows that may be copied.
ExistingRows = dict[str, tuple[int, DuplicateCandidate | None]]


def build_binary_array(values: Sequence[bytes], data_type: pa.DataType) -> pa.Array:
    """Build a `large_binary` or `large_string` array. `pa.array` would import pandas, which takes 0.3 s."""
    offsets = array("q", accumulate(map(len, values), initial=0))
    return pa.Array.from_buffers(data_type, len(values), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(values))])


def encode_entries(entries: Sequence[SourceEntry], *, is_tracked: bool) -> bytes:
    """Serialize entries as a record batch of `ENTRY_SCHEMA`. Unless `is_tracked`, their `state_key` is empty."""
    keys = [entry.name.encode() for entry in entries] if is_tracked else [b""] * len(entries)
    # A plain tuple is pickled four times faster than a named one.
    values = [pickle.dumps((entry[0], *entry[1], *entry[2:])) for entry in entries]
    columns = map(build_binary_array, (keys, values), ENTRY_SCHEMA.types)
    return pa.RecordBatch.from_arrays(list(columns), schema=ENTRY_SCHEMA).serialize().to_pybytes()


def decode_entries(data: bytes) -> list[SourceEntry]:
    """The inverse of `encode_entries`."""
    rows = map(pickle.loads, _read_batch(data)["entry"].to_pylist())
    return [SourceEntry(name, StoragePath(store, path), *fields) for name, store, path, *fields in rows]


def list_state_keys(data: bytes) -> list[str]:
    """Return the names of the tracked entries of a serialized batch."""
    keys = _read_batch(data)["state_key"]
    return list(filter(None, keys.to_pylist())) if keys.buffers()[2].size else []


@dataclass(frozen=True)
class WorkBatch:
    """The items of one task. They are decoded by iterating, which the driver does only after a failure or overrun."""

    entries: bytes
    size: int
    existing_rows: ExistingRows

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[WorkItem]:
        return (WorkItem(entry, *self.existing_rows.get(entry.name, ())) for entry in decode_entries(self.entries))


class WorkQueue:
    """A FIFO queue of entries. All but the first few batches are in a table of `database`, so memory is bounded."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("CREATE TABLE batches (data BLOB)")
        self._head = _read_batch(encode_entries([], is_tracked=False))
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def enqueue_entries(self, data: bytes) -> int:
        """Append a serialized batch, and return its number of entries."""
        if count := len(_read_batch(data)):
            self._database.execute("INSERT INTO batches VALUES (?)", (data,))
            self._size += count
        return count

    def requeue_entries(self, data: bytes) -> None:
        """Put a serialized batch at the front."""
        self._size += len(batch := _read_batch(data))
        self._head = pa.concat_batches([batch, self._head])

    def dequeue_entries(self, max_count: int) -> tuple[bytes, int]:
        """Remove up to `max_count` entries. Return them as a serialized batch, and their number."""
        count = min(max_count, self._size)
        batches, available_count = [self._head], len(self._head)
        while available_count < count:
            row_id, data = self._database.execute("SELECT rowid, data FROM batches ORDER BY rowid LIMIT 1").fetchone()
            self._database.execute("DELETE FROM batches WHERE rowid = ?", (row_id,))
            batches.append(_read_batch(data))
            available_count += len(batches[-1])
        head = pa.concat_batches(batches) if len(batches) > 1 else self._head
        self._head, self._size = head[count:], self._size - count
        return head[:count].serialize().to_pybytes(), count

    def iter_batches(self) -> Iterator[bytes]:
        """Yield the queued entries as serialized batches, without removing them."""
        yield self._head.serialize().to_pybytes()
        yield from (data for (data,) in self._database.execute("SELECT data FROM batches ORDER BY rowid"))


def _read_batch(data: bytes) -> pa.RecordBatch:
    return pa.ipc.read_record_batch(pa.py_buffer(data), ENTRY_SCHEMA)
