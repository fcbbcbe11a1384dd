"""Writes the table `skipped`: the files, members and directories that the last listing did not open.

Whoever lists also writes: the driver for the source, a worker for an archive. The archive cache refers to each
archive's files in the table, so its rows remain valid while the archive is not opened again.
"""

import secrets
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from textloc.engine.work_queue import build_binary_array
from textloc.io.sources.entries import SkipRecord
from textloc.io.storage_path import StoragePath
from textloc.results.partitions import SKIPPED_FILE_NAME
from textloc.results.schemas import SKIPPED_SCHEMA
from textloc.results.writer import ResultWriter

MAX_BUFFERED_ROWS = 50_000


@dataclass
class SkipLog:
    """Skip records: some in Parquet files, and the others in memory.

    Attributes:
        counts: The number of records for each reason.
        file_names: The files, which are in the staging directory or in the table.
        rows: The records that are in no file.
    """

    counts: Counter[str] = field(default_factory=Counter)
    file_names: list[str] = field(default_factory=list)
    rows: list[SkipRecord] = field(default_factory=list)

    def add_record(self, record: SkipRecord, staging_directory: StoragePath) -> None:
        """Add a record, and stage the buffered ones if there are `MAX_BUFFERED_ROWS`."""
        self.counts[record.reason] += 1
        self.rows.append(record)
        if len(self.rows) >= MAX_BUFFERED_ROWS:
            self.stage_rows(staging_directory)

    def merge_log(self, other: "SkipLog") -> None:
        """Add the records of another log."""
        self.counts.update(other.counts)
        self.file_names += other.file_names
        self.rows += other.rows

    def stage_rows(self, staging_directory: StoragePath) -> None:
        """Move the buffered records to a new file."""
        paths, reasons, sizes = zip(*self.rows, strict=True) if self.rows else ((), (), ())
        texts = [build_binary_array(list(map(str.encode, values)), pa.large_string()) for values in (paths, reasons)]
        validity = np.packbits(np.array([size is not None for size in sizes], bool), bitorder="little")
        buffers = map(pa.py_buffer, (validity, np.array([size or 0 for size in sizes], np.int64)))
        columns = [*texts, pa.Array.from_buffers(pa.int64(), len(sizes), list(buffers))]
        stream = pa.BufferOutputStream()
        pq.write_table(pa.Table.from_arrays(columns, schema=SKIPPED_SCHEMA), stream, compression="zstd")
        name = f"skipped-{secrets.token_hex(8)}.parquet"
        (staging_directory / name).write_bytes(stream.getvalue().to_pybytes())
        self.file_names.append(name)
        self.rows = []


class SkippedTable:
    """Collects one run's skip records, and replaces the previous run's.

    Attributes:
        log: The records of this run.
    """

    def __init__(self, writer: ResultWriter) -> None:
        self._writer = writer
        self._directory = writer.directory / "skipped"
        self._committed_names = set(filter(SKIPPED_FILE_NAME.fullmatch, self._directory.list_children()))
        self.log = SkipLog()

    def has_files(self, log: SkipLog) -> bool:
        """Return whether the table has all the files of a log from an earlier run."""
        return self._committed_names.issuperset(log.file_names)

    def add_record(self, record: SkipRecord) -> None:
        """Add a record of the driver's listing."""
        self.log.add_record(record, self._writer.staging_directory)

    def merge_log(self, log: SkipLog) -> None:
        """Add the records of an archive or container."""
        self.log.merge_log(log)
        if len(self.log.rows) >= MAX_BUFFERED_ROWS:
            self.log.stage_rows(self._writer.staging_directory)

    def claim_staged_files(self) -> list[str]:
        """Return the files that no earlier call has returned. The caller passes each to `commit_file`."""
        names = [name for name in self.log.file_names if name not in self._committed_names]
        self._committed_names.update(names)
        return names

    def commit_file(self, name: str) -> None:
        """On any thread: move a staged file into the table."""
        self._writer.commit_file(self._writer.staging_directory / name, self._directory / name)

    def finish_table(self) -> None:
        """Commit the remaining records, and remove the files of earlier runs that are no longer referenced."""
        self.log.stage_rows(self._writer.staging_directory)  # even if empty, so that the table has a schema
        for name in self.claim_staged_files():
            self.commit_file(name)
        for name in self._committed_names.difference(self.log.file_names):
            self._writer.remove_file(self._directory / name)
