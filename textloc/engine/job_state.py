"""SQLite-backed job state: the images that the result has, and what the current listing says about each.

The state is rebuilt from the `images` table at each start, so the two cannot disagree. It is a temporary SQLite file,
so the driver's memory does not grow with the collection. Members of an archive that is new to the result are not in it.
"""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from enum import IntEnum
from itertools import batched, groupby
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa

from textloc.engine.archive_indexing import hash_passthrough_values
from textloc.engine.work_items import CONTAINER_TAG, DuplicateCandidate, parse_file_version
from textloc.engine.work_queue import ExistingRows
from textloc.results.partitions import CorruptPartitionError, Partition
from textloc.results.schemas import IMAGES_SCHEMA
from textloc.results.staging import compute_fill_ratio

READ_THREAD_COUNT = 2
MAX_QUERY_PARAMETERS = 1_000
# The names that start with "a/" sort between "a/" and "a0", because "0" follows "/".
IS_BELOW = "name > :directory || '/' AND name < :directory || '0'"
# The name up to and including its last slash.
PARENT_PATH = "rtrim(name, replace(name, '/', ''))"


class ListingStatus(IntEnum):
    """What the current run has learned about an image."""

    UNLISTED = 0
    UNREACHABLE = 1  # it, or its directory or archive, could not be examined, so it may still exist
    EMPTY_DIRECTORY = 2  # its directory has no visible file, like a mount point with nothing mounted
    REMOVED = 3  # its rows are being dropped
    NEW = 4  # listed, and has no good page in the result
    FAILED = 5  # like NEW, but the listing has an error for it
    UNCHANGED = 6
    CHANGED = 7  # in size, modification time or stamp
    UNREADABLE = 8  # listed, and retains its rows because the new ones were worse


LISTED = frozenset(status for status in ListingStatus if status >= ListingStatus.NEW)


class ImageRecord(NamedTuple):
    """A row of the job state. The fields from `status` on come from the current listing."""

    name: str
    size: int | None
    modified: int | None
    stamp: str | None
    tag: str
    sha256: str | None
    passthrough_hash: int
    good_pages: int
    is_reusable: bool  # every page is good, and was made with the current settings
    run_id: int
    gone: bool
    partition_name: str | None
    status: int
    listed_size: int | None
    listed_modified: int | None
    listed_sha256: str | None  # if the file has been hashed; empty if that failed


_STORED_COLUMNS = ImageRecord._fields[: ImageRecord._fields.index("status")]
_COLUMNS = f"""
    name TEXT PRIMARY KEY, size, modified, stamp, tag, sha256, passthrough_hash, good_pages DEFAULT 0, is_reusable,
    run_id, gone, partition_name, status DEFAULT {ListingStatus.UNLISTED}, listed_size, listed_modified, listed_sha256
"""
_SCHEMA = f"""
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = -32000;
    CREATE TABLE images ({_COLUMNS}) WITHOUT ROWID;
    CREATE TABLE new_images ({_COLUMNS}) WITHOUT ROWID;
    CREATE TABLE stale_images (partition_name TEXT, name TEXT, PRIMARY KEY (partition_name, name)) WITHOUT ROWID;
"""


class JobState:
    """The images of a result.

    The tables are `images`, of `ImageRecord`; `new_images`, the same for the rows that this run wrote; and
    `stale_images`, the rows to drop from each partition.

    Args:
        database: An empty one.
        partitions: Those of the result, oldest first.
        schema: The schema that the table `images` of the result must have after the job.
        valid_run_ids, valid_tags: Rows of any other run, or with any other tag, must be made again.

    Attributes:
        fill_ratios: Of each intact partition.
        outdated_partitions: Those with another schema, or without lines.
        corrupt_partitions: Those with a missing or incomplete file. Their images are not in the state.
        good_count: The number of images that have a page without an error.
    """

    def __init__(
        self,
        database: sqlite3.Connection,
        partitions: Sequence[Partition],
        schema: pa.Schema,
        valid_run_ids: Collection[int],
        valid_tags: Collection[str],
    ) -> None:
        self.database = database
        self.database.executescript(_SCHEMA)
        self._schema, self._valid_run_ids, self._valid_tags = schema, valid_run_ids, valid_tags
        self.fill_ratios: dict[Partition, float] = {}
        self.outdated_partitions: set[Partition] = set()
        self.corrupt_partitions: list[Partition] = []
        for partition, table in self._read_partitions(partitions[::-1]):
            if table is None:
                self.corrupt_partitions.append(partition)
                continue
            self.fill_ratios[partition] = compute_fill_ratio(len(table), sum(table["n_words"].to_pylist()))
            if self._insert_records("images", partition, table):
                self.database.executemany(
                    """INSERT OR IGNORE INTO stale_images
                    SELECT :partition, name FROM images WHERE name = :name AND partition_name != :partition""",
                    ({"partition": partition.name, "name": name} for name in table["image"].to_pylist()),
                )
        self.good_count = self.count_images("good_pages")

    def load_new_images(self, partitions: Sequence[Partition]) -> None:
        """Fill the table `new_images` from the partitions that this run wrote."""
        for partition, table in self._read_partitions(partitions):
            if table is None:
                raise CorruptPartitionError(f"{partition.name} was damaged during the job: run the same command again")
            self._insert_records("new_images", partition, table)

    def count_images(self, condition: str, **parameters: Any) -> int:
        """Return the number of records that satisfy an SQL condition."""
        return self.database.execute(f"SELECT count(*) FROM images WHERE {condition}", parameters).fetchone()[0]

    def find_records(self, names: Iterable[str]) -> dict[str, ImageRecord]:
        """Return the records that exist for `names`."""
        records: dict[str, ImageRecord] = {}
        for chunk in batched(names, MAX_QUERY_PARAMETERS, strict=False):
            rows = self.database.execute(f"SELECT * FROM images WHERE name IN ({','.join('?' * len(chunk))})", chunk)
            records |= {row[0]: ImageRecord._make(row) for row in rows}
        return records

    def record_listing(self, rows: Iterable[tuple[str, int, int | None, int | None]]) -> None:
        """Store the (name, status, size, modification time) of listed images."""
        self.database.executemany(
            """INSERT INTO images (name, status, listed_size, listed_modified) VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT DO UPDATE SET status = ?2, listed_size = ?3, listed_modified = ?4""",
            rows,
        )

    def set_status(self, name: str, status: ListingStatus) -> None:
        """Set the status of one image."""
        self.database.execute("UPDATE images SET status = ? WHERE name = ?", (int(status), name))

    def set_status_below(self, directory: str, status: ListingStatus) -> int:
        """Set the status of the unlisted images in a directory or archive. Return their number."""
        update = f"UPDATE images SET status = {status} WHERE status = {ListingStatus.UNLISTED} AND {IS_BELOW}"
        return self.database.execute(update, {"directory": directory.rstrip("/")}).rowcount

    def has_images_below(self, directory: str) -> bool:
        """Return whether the state has an image in a directory or archive."""
        query = f"SELECT 1 FROM images WHERE {IS_BELOW} LIMIT 1"
        return self.database.execute(query, {"directory": directory}).fetchone() is not None

    def has_ambiguous_metadata(self, record: ImageRecord) -> bool:
        """Return whether another image of the same directory has the same size and modification time."""
        self.database.execute(
            f"CREATE INDEX IF NOT EXISTS by_metadata ON images (size, modified, {PARENT_PATH}) WHERE good_pages"
        )
        query = f"""SELECT 1 FROM images WHERE good_pages AND size = ? AND modified = ? AND name != ?
            AND {PARENT_PATH} = ? LIMIT 1"""
        parameters = record.size, record.modified, record.name, record.name[: record.name.rfind("/") + 1]
        return self.database.execute(query, parameters).fetchone() is not None

    # The members of an archive: the images below its name that have its current member stamp.

    def summarize_members(self, archive_name: str, stamp: str) -> tuple[int, int, list[ImageRecord]]:
        """Return the number of reusable members, the sum of their `passthrough_hash`, and the containers among them."""
        members = f"FROM images WHERE {IS_BELOW} AND stamp = :stamp AND is_reusable AND NOT gone"
        parameters = {"directory": archive_name, "stamp": stamp}
        count, checksum = self.database.execute(
            f"SELECT count(*), sum(passthrough_hash) {members}", parameters
        ).fetchone()
        containers = self.database.execute(f"SELECT * {members} AND tag LIKE '{CONTAINER_TAG}%'", parameters)
        return count, checksum or 0, list(map(ImageRecord._make, containers))

    def mark_members_unchanged(self, archive_name: str, stamp: str) -> None:
        """Record the members of an archive as listed, without opening it."""
        self.database.execute(
            f"UPDATE images SET status = {ListingStatus.UNCHANGED} WHERE {IS_BELOW} AND stamp = :stamp AND NOT gone",
            {"directory": archive_name, "stamp": stamp},
        )

    def find_existing_rows(self, names: Iterable[str], *, force_read: bool) -> ExistingRows:
        """Return what the result has for queued images. With `force_read`, no duplicate counts as verified."""
        existing_rows: ExistingRows = {}
        for name, record in self.find_records(names).items():
            is_verified = record.status == ListingStatus.UNCHANGED or record.listed_sha256 == (record.sha256 or False)
            original = record if record.is_reusable and (record.sha256 or is_verified) else None
            if record.listed_sha256 and not (original and is_verified):
                original, is_verified = self._find_by_hash(record.listed_sha256), True
            duplicate = original and DuplicateCandidate(
                str(original.partition_name),
                original.name,
                original.sha256,
                original.stamp,
                original.tag,
                original.passthrough_hash,
                is_verified and not force_read,
            )
            if duplicate or record.good_pages:
                existing_rows[name] = record.good_pages, duplicate
        return existing_rows

    def _find_by_hash(self, sha256: str) -> ImageRecord | None:
        self.database.execute("CREATE INDEX IF NOT EXISTS by_hash ON images (sha256) WHERE is_reusable")
        row = self.database.execute("SELECT * FROM images WHERE is_reusable AND sha256 = ?", (sha256,)).fetchone()
        return row and ImageRecord._make(row)

    def _read_partitions(self, partitions: Sequence[Partition]) -> Iterator[tuple[Partition, pa.Table | None]]:
        with ThreadPoolExecutor(READ_THREAD_COUNT) as threads:
            for group in batched(partitions, READ_THREAD_COUNT, strict=False):
                yield from zip(group, threads.map(self._read_partition, group), strict=True)

    def _read_partition(self, partition: Partition) -> pa.Table | None:
        """Return the columns for `_insert_records`, or None if the partition is corrupt."""
        columns = ["image", "status", "n_words", "bytes", "modified", "file_version", "sha256", "run", "gone"]
        try:
            table = partition.images([*columns, *self._schema.names[len(IMAGES_SCHEMA) :]])
            with partition.open_parquet("images") as images, partition.open_parquet("words") as words:
                if words.metadata.num_rows != sum(table["n_words"].to_pylist()):
                    return None
                if not images.schema_arrow.equals(self._schema) or not partition.has_lines():
                    self.outdated_partitions.add(partition)
        except CorruptPartitionError:
            return None
        return table.set_column(columns.index("modified"), "modified", table["modified"].cast(pa.int64()))

    def _insert_records(self, table_name: str, partition: Partition, table: pa.Table) -> bool:
        """Insert a record for each image that has none. Return whether some already had one."""
        records = []
        rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
        for name, group in groupby(rows, itemgetter(0)):
            pages = list(group)
            good_pages = [page[1] for page in pages].count("ok")
            size, modified, file_version, sha256, run_id, gone, *passthrough_values = pages[0][3:]
            stamp, tag = parse_file_version(file_version)
            is_reusable = good_pages == len(pages) and run_id in self._valid_run_ids and tag in self._valid_tags
            file_fields = name, size, modified, stamp, tag, sha256, hash_passthrough_values(tuple(passthrough_values))
            records.append((*file_fields, good_pages, is_reusable, run_id, gone, partition.name))
        placeholders = ",".join("?" * len(_STORED_COLUMNS))
        insert = f"INSERT OR IGNORE INTO {table_name} ({','.join(_STORED_COLUMNS)}) VALUES ({placeholders})"
        return self.database.executemany(insert, records).rowcount < len(records)
