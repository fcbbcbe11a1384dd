"""Detects that a source, or one of its directories, is another collection than the one in the result.

A job changes nothing before this check has passed. An archive counts as a directory. The rules are:

1. In any directory, at least `MIN_CHANGED_COUNT` names, and most of those still listed, must not have new content.
2. `--prune` must leave something of the result, and of each listed directory with `MIN_CHANGED_COUNT` lost images.
3. At a new address, most of the smaller of the source and the result must be in the other, by content. A list or
   DataFrame has no address, and must share at least one image with the result.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from enum import IntEnum

from textloc.engine.job_state import IS_BELOW, PARENT_PATH, JobState, ListingStatus
from textloc.engine.process_pool import NO_STEP, begin_step
from textloc.engine.work_items import WorkItem
from textloc.engine.work_queue import WorkQueue, decode_entries, list_state_keys
from textloc.engine.worker_context import TaskContext, get_worker_context
from textloc.io.byte_buffers import compute_sha256
from textloc.io.sources.listing import IN_MEMORY_LABEL
from textloc.results.run_metadata import Run

MIN_CHANGED_COUNT = 5


class Outcome(IntEnum):
    """What happened to the content of an image that has good rows."""

    SAME = 0  # its name is listed with content that the result has
    DIFFERENT = 1  # its name is listed with other content
    MOVED = 2  # its content is listed under another name
    MISSING = 3
    UNKNOWN = 4  # it could not be listed or read


_IS_QUEUED = f"status IN ({ListingStatus.NEW}, {ListingStatus.CHANGED})"
# Rows of format 1 have no hash. Here, and not for moves, equal metadata is sufficient evidence.
_COMPUTE_OUTCOMES = f"""
    DROP TABLE IF EXISTS outcomes;
    CREATE TABLE outcomes (name TEXT PRIMARY KEY, is_listed, outcome) WITHOUT ROWID;
    INSERT INTO outcomes SELECT name, status = {ListingStatus.UNCHANGED} OR {_IS_QUEUED}, CASE
        WHEN NOT good_pages THEN NULL
        WHEN status = {ListingStatus.UNCHANGED} THEN {Outcome.SAME}
        WHEN status = {ListingStatus.CHANGED} THEN CASE
            WHEN listed_sha256 = '' THEN {Outcome.UNKNOWN}
            WHEN sha256 IS NULL AND size = listed_size THEN {Outcome.SAME}
            WHEN listed_sha256 IN (SELECT sha256 FROM images WHERE good_pages) THEN {Outcome.SAME}
            ELSE {Outcome.DIFFERENT} END
        WHEN sha256 IN (SELECT listed_sha256 FROM images WHERE {_IS_QUEUED}) THEN {Outcome.MOVED}
        WHEN sha256 IS NULL AND size || ' ' || modified IN
            (SELECT listed_size || ' ' || listed_modified FROM images WHERE {_IS_QUEUED}) THEN {Outcome.MOVED}
        WHEN status = {ListingStatus.UNLISTED} THEN {Outcome.MISSING}
        ELSE {Outcome.UNKNOWN} END
    FROM images;
"""


def hash_files(context: TaskContext, batch: Sequence[WorkItem]) -> list[tuple[str, str]]:
    """On a worker: return the name and SHA-256 of each file. The hash is empty if the file cannot be read."""
    hashes = []
    with closing(get_worker_context(context).prefetcher.prefetch_entries([item.entry for item in batch])) as reads:
        for step, item in enumerate(batch):
            begin_step(step, context.timeout)
            try:
                hashes.append((item.entry.name, compute_sha256(next(reads)())))
            except Exception:  # each store and archive format has its own exception types
                hashes.append((item.entry.name, ""))
    begin_step(NO_STEP)
    return hashes


class SourceValidator:
    """Compares a complete listing with a result.

    Args:
        state: Its listing statuses must be set before any method is called.
        previous, current: The content of run.json before and after the job; only `source` and `root` are read.
        prune: Whether the job drops the rows of unlisted images.
    """

    def __init__(self, state: JobState, previous: Run, current: Run, *, prune: bool) -> None:
        self._state, self._database, self._prune = state, state.database, prune
        self._previous_source, self._source = previous["source"], current["source"]
        self._is_list = self._source == IN_MEMORY_LABEL
        self._is_new_address = self._previous_source != self._source or (
            self._is_list and previous["root"] != current["root"]
        )

    def count_missing_images(self) -> int:
        """Return the number of images with good rows whose names have not been listed."""
        return self._state.count_images(f"good_pages AND status < {ListingStatus.NEW}")

    def select_items_to_hash(self, queue: WorkQueue, *, is_exhaustive: bool) -> tuple[int, Iterator[WorkItem]]:
        """Return the number of queued files that may have content that the result has, and an iterator of them.

        A changed file may have the content of any image of its size. A new file is compared only with the images that
        are changed or unlisted, and one of unknown size, such as a URL, only if `is_exhaustive`.
        """
        sizes = "SELECT size FROM images WHERE good_pages AND sha256 IS NOT NULL"
        self._database.executescript(f"""
            DROP TABLE IF EXISTS unhashed;
            CREATE TABLE unhashed (name TEXT PRIMARY KEY) WITHOUT ROWID;
            INSERT INTO unhashed SELECT name FROM images WHERE {_IS_QUEUED} AND listed_sha256 IS NULL AND CASE
                WHEN status = {ListingStatus.CHANGED} THEN listed_size IS NULL OR listed_size IN ({sizes})
                WHEN listed_size IS NULL THEN {is_exhaustive}
                ELSE listed_size IN ({sizes} AND status != {ListingStatus.UNCHANGED}) END;
        """)
        (count,) = self._database.execute("SELECT count(*) FROM unhashed").fetchone()
        query = "SELECT 1 FROM unhashed WHERE name = ?"

        def iter_items() -> Iterator[WorkItem]:
            for data in queue.iter_batches():
                if names := {
                    name for name in list_state_keys(data) if self._database.execute(query, [name]).fetchone()
                }:
                    yield from (WorkItem(entry) for entry in decode_entries(data) if entry.name in names)

        return count, iter_items() if count else iter(())

    def record_hashes(self, hashes: Iterable[tuple[str, str]]) -> None:
        """Store (name, SHA-256) pairs. The hash of an unreadable file is empty."""
        self._database.executemany("UPDATE images SET listed_sha256 = ?2 WHERE name = ?1", hashes)

    def find_conflict(self, *, is_fully_indexed: bool) -> str | None:
        """Return why the source is another collection, worded to follow "OUT holds"; None if it is not.

        Unless `is_fully_indexed`, any directory may hold more images than were listed.
        """
        state = self._state
        changed_count = state.count_images(f"status = {ListingStatus.CHANGED}")
        checks_missing = self._prune or self._is_new_address or self._is_list
        if changed_count < MIN_CHANGED_COUNT and not (checks_missing and changed_count + self.count_missing_images()):
            return None
        self._database.executescript(_COMPUTE_OUTCOMES)
        counts, listed_count = self._count_outcomes("", is_recursive=True)
        listed_count = listed_count if is_fully_indexed else state.good_count
        shared_count = counts[Outcome.SAME] + counts[Outcome.MOVED]
        if self._is_new_address:
            is_other_source = 2 * shared_count <= min(listed_count, state.good_count)
        else:
            is_other_source = self._is_list and not shared_count + counts[Outcome.DIFFERENT]
        if is_other_source and listed_count:
            return (
                f"the result of another source: it was {self._previous_source} and is now {self._source}, "
                f"which has {shared_count:,} of its {state.good_count:,} images"
            )
        conflicts = (self._check_directory(*scope, is_fully_indexed) for scope in self._list_suspect_directories())
        return next(filter(None, conflicts), None)

    def _list_suspect_directories(self) -> list[tuple[str, bool]]:
        """Return (directory, whether subdirectories are included), those with the most lost images first."""
        lost_counts: Counter[tuple[str, bool]] = Counter()
        lost = f"{Outcome.DIFFERENT}, {Outcome.MISSING if self._prune else Outcome.DIFFERENT}"
        query = f"SELECT {PARENT_PATH}, count(*) FROM outcomes WHERE outcome IN ({lost}) GROUP BY 1"
        for path, count in self._database.execute(query):
            lost_counts[path.removesuffix("/"), False] += count
            for directory in {"", *(path[:index] for index, character in enumerate(path) if character == "/")}:
                lost_counts[directory, True] += count
        scopes = [scope for scope, count in lost_counts.items() if count >= MIN_CHANGED_COUNT or scope == ("", True)]
        return sorted(scopes, key=lambda scope: (-lost_counts[scope], -len(scope[0])))

    def _check_directory(self, directory: str, is_recursive: bool, is_fully_indexed: bool) -> str | None:
        counts, listed_count = self._count_outcomes(directory, is_recursive=is_recursive)
        location = f"{directory} in {self._source}" if directory else self._source
        different_count, same_count = counts[Outcome.DIFFERENT], counts[Outcome.SAME]
        if different_count >= MIN_CHANGED_COUNT and different_count > same_count:
            return (
                f"the result of another collection: {different_count:,} of the {different_count + same_count:,} names "
                f"that {location} shares with it have other content"
            )
        remaining_count = same_count + counts[Outcome.MOVED] + counts[Outcome.UNKNOWN]
        if self._prune and counts[Outcome.MISSING] and not remaining_count and (listed_count or not is_fully_indexed):
            return (
                f"the result of another collection: {location} has none of its {counts.total():,} images, "
                "and --prune would drop them all"
            )
        return None

    def _count_outcomes(self, directory: str, *, is_recursive: bool) -> tuple[Counter[int], int]:
        """Return the number of a directory's images with each `Outcome`, and the number now listed in it."""
        condition = IS_BELOW if directory else "true"
        condition += "" if is_recursive else " AND NOT instr(substr(name, length(:directory) + 2), '/')"
        query = f"SELECT outcome, count(*), sum(is_listed) FROM outcomes WHERE {condition} GROUP BY outcome"
        rows = self._database.execute(query, {"directory": directory}).fetchall()
        return Counter({row[0]: row[1] for row in rows if row[0] is not None}), sum(row[2] for row in rows)
