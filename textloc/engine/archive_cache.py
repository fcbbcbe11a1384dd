"""Records the content of each indexed archive, so that a later run need not open one whose images all have rows."""

import json
from collections import Counter
from collections.abc import Collection
from itertools import starmap
from typing import NamedTuple

from textloc.engine.skipped_table import SkipLog
from textloc.io.sources.entries import SkipRecord
from textloc.io.storage_path import StoragePath

CACHE_VERSION = 2


class ArchiveRecord(NamedTuple):
    """The index of an archive or container, reduced to what shows whether the result has all of it."""

    key: str  # changes with the archive, and with the options that affect its index
    member_count: int
    checksum: int  # the sum of its members' `hash_passthrough_values`
    skip_log: SkipLog


class ArchiveCache:
    """A JSON file in the result's work directory. If it is lost, each archive is indexed again.

    Attributes:
        is_modified: Whether the records differ from the file's.
    """

    def __init__(self, path: StoragePath) -> None:
        self.path = path
        try:
            content = json.loads(path.read_bytes())
        except FileNotFoundError, ValueError:
            content = {}
        stored_records = content["archives"] if content.get("version") == CACHE_VERSION else {}
        self._records = {
            name: ArchiveRecord(key, count, checksum, SkipLog(Counter(reasons), files, [*starmap(SkipRecord, rows)]))
            for name, (key, count, checksum, (reasons, files, rows)) in stored_records.items()
        }
        self.is_modified = bool(content) and not stored_records  # an earlier version may hold a URL's query

    def find_record(self, name: str, key: str) -> ArchiveRecord | None:
        """Return the record of an archive, unless it was made with another key."""
        record = self._records.get(name)
        return record if record and record.key == key else None

    def add_record(self, name: str, record: ArchiveRecord) -> None:
        """Record an archive that was indexed to its end."""
        self._records[name] = record
        self.is_modified = True

    def retain_records(self, names: Collection[str]) -> None:
        """Remove the records of all other archives."""
        for name in self._records.keys() - names:
            del self._records[name]
            self.is_modified = True

    def to_json(self) -> bytes:
        """Return the file's new content, and clear `is_modified`."""
        self.is_modified = False
        content = {"version": CACHE_VERSION, "archives": self._records}
        return json.dumps(content, default=lambda log: (log.counts, log.file_names, log.rows)).encode()
