"""The driver's access to a result directory: the only code that adds files to its tables or removes them.

Workers write to a staging directory that belongs to one run, and the driver commits one output of each task. A task
that runs twice, or a worker that outlives its driver, therefore adds nothing.

Three rules make a kill safe at any moment. A partition exists if its `images` file does, which is added last and
removed first. A partition is removed only after its replacements exist. If partitions share an image, the latest is
valid. The next run applies these rules and removes what they invalidate.
"""

import itertools
import json
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from textloc.errors import TextlocError
from textloc.io.storage_path import StoragePath
from textloc.results.lock import acquire_lock
from textloc.results.partitions import PARTITION_NAME, SKIPPED_FILE_NAME, Partition
from textloc.results.run_metadata import read_run
from textloc.results.schemas import RESULT_TABLES, SCHEMAS
from textloc.results.staging import StagedPartition, translate_write_errors

WORK_DIRECTORY = ".textloc"
TABLES = tuple(SCHEMAS)

_STAGING_NAME = re.compile(r"run-[0-9a-f]{16}")


class ResultWriter:
    """Holds the directory's lock until `close`. Changes nothing that is visible to readers until `begin_run`.

    Attributes:
        job_id: The name of this run.
        staging_directory: The directory to which its workers write.
        previous_metadata: The existing run.json, if any.
        partitions: The existing partitions, oldest first.
    """

    def __init__(self, directory: StoragePath) -> None:
        self.directory = directory
        self.job_id = f"run-{secrets.token_hex(8)}"
        self.work_directory = directory / WORK_DIRECTORY
        self.staging_directory = self.work_directory / self.job_id
        with translate_write_errors(self.directory):
            _reject_foreign_files(directory)
            self.work_directory.make_directory()
            self._lock = acquire_lock(self.work_directory, self.job_id)
        try:
            with translate_write_errors(self.directory):
                self._recover_state()
        except BaseException:
            self._lock.release()
            raise

    def begin_run(self, run: dict[str, Any], corrupt_partitions: Iterable[Partition]) -> None:
        """Write run.json before the first commit, and remove the files of incomplete and corrupt partitions."""
        with translate_write_errors(self.directory):
            self.write_metadata(run)
            for partition in [*self._incomplete_partitions, *corrupt_partitions]:
                self.remove_partition(partition)
            for table in TABLES:
                (self.directory / table).make_directory()

    def write_metadata(self, run: dict[str, Any]) -> None:
        self.replace_file(self.directory / "run.json", json.dumps(run, indent=2).encode() + b"\n")

    def replace_file(self, file: StoragePath, data: bytes) -> None:
        """Replace the content of `file` atomically."""
        with translate_write_errors(self.directory):
            self._lock.check_ownership()
            temporary_file = self.staging_directory / f"{file.name}.new"
            temporary_file.write_bytes(data)
            temporary_file.move_to(file)

    def commit_file(self, staged_file: StoragePath, target: StoragePath) -> None:
        """Move a file from the staging directory to `target`."""
        with translate_write_errors(self.directory):
            self._lock.check_ownership()
            target.parent.make_directory()
            staged_file.move_to(target)

    def remove_file(self, file: StoragePath) -> None:
        with translate_write_errors(self.directory):
            self._lock.check_ownership()
            file.remove_file()

    def commit_partition(self, staged: StagedPartition) -> Partition:
        """Move a staged partition into the tables. This method is thread-safe."""
        partition = Partition(self.directory, f"part-{next(self._sequence_numbers):08d}-{staged.partition.name}")
        for table in TABLES:
            self.commit_file(staged.partition.get_path(table), partition.get_path(table))
        return partition

    def remove_partition(self, partition: Partition) -> None:
        for table in reversed(TABLES):
            self.remove_file(partition.get_path(table))

    def close(self) -> None:
        _clear_staging(self.staging_directory)
        self._lock.release()

    def _recover_state(self) -> None:
        self.previous_metadata = read_run(self.directory)
        for name in self.work_directory.list_children():
            if _STAGING_NAME.fullmatch(name):
                _clear_staging(self.work_directory / name)
        for table in TABLES:
            (self.staging_directory / table).make_directory()
        words, lines, images = (
            set(filter(PARTITION_NAME.fullmatch, (self.directory / table).list_children())) for table in TABLES
        )
        self.partitions = [
            Partition(self.directory, name) for name in sorted(words & images, key=_parse_sequence_number)
        ]
        self._incomplete_partitions = [
            Partition(self.directory, name) for name in (words | lines | images) - (words & images)
        ]
        self._sequence_numbers = itertools.count(
            max(map(_parse_sequence_number, words | lines | images), default=0) + 1
        )


def _parse_sequence_number(name: str) -> int:
    return int(name.split("-")[1])


def _reject_foreign_files(directory: StoragePath) -> None:
    if read_run(directory) is not None:
        return
    for table in RESULT_TABLES:
        pattern = PARTITION_NAME if table in TABLES else SKIPPED_FILE_NAME
        if foreign_files := [name for name in (directory / table).list_children() if not pattern.fullmatch(name)]:
            raise TextlocError(
                f"{directory} holds {table}/{foreign_files[0]}, which is not textloc's: choose another directory"
            )


def _clear_staging(staging_directory: StoragePath) -> None:
    with suppress(Exception):  # a worker may still be writing; the next run retries
        for directory in (*(staging_directory / table for table in TABLES), staging_directory):
            for name in directory.list_children():
                (directory / name).remove_file()
            if not staging_directory.fs.async_impl and staging_directory.fs.exists(directory.path):
                staging_directory.fs.rmdir(directory.path)
