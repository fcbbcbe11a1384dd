"""Decides, after a complete listing and all its work, what happens to the rows that the result had before."""

from collections.abc import Collection, Sequence

from textloc.engine.job_state import LISTED, JobState, ListingStatus
from textloc.engine.summary import Summary
from textloc.io.sources.file_types import is_archive
from textloc.results.partitions import Partition

_IS_UNLISTED = f"status = {ListingStatus.UNLISTED}"
_MAY_HAVE_MOVED = f"status IN ({ListingStatus.UNLISTED}, {ListingStatus.EMPTY_DIRECTORY})"
_IS_NOT_REPLACED = "name NOT IN (SELECT name FROM new_images)"
_IS_LISTED = f"status IN ({', '.join(map(str, LISTED))})"
_SCHEMA = f"""
    CREATE TABLE toggled_images (partition_name TEXT, name TEXT, PRIMARY KEY (partition_name, name)) WITHOUT ROWID;
    CREATE VIEW current_images AS
        SELECT sha256, good_pages, run_id FROM images WHERE {_IS_LISTED} AND {_IS_NOT_REPLACED}
        UNION ALL SELECT sha256, good_pages, run_id FROM new_images;
    INSERT OR IGNORE INTO stale_images
        SELECT partition_name, name FROM images
        WHERE partition_name IS NOT NULL AND name IN (SELECT name FROM new_images);
"""


class Reconciler:
    """Computes the edits that leave each image with one set of rows.

    Args:
        state: After the listing. It must have at least one partition.
        new_partitions: All that this run wrote, whether committed or staged.
    """

    def __init__(self, state: JobState, new_partitions: Sequence[Partition]) -> None:
        self._state, self._database = state, state.database
        state.load_new_images(new_partitions)
        self._database.create_function("is_archive", 1, is_archive, deterministic=True)
        self._database.executescript(_SCHEMA)

    def reconcile_records(self, summary: Summary, older_run_ids: Collection[int], *, prune: bool) -> None:
        """Classify each unlisted image as moved, unreachable, gone or pruned, and set those counts in `summary`."""
        state = self._state
        if state.count_images(_MAY_HAVE_MOVED):
            # The error row of something that was never opened has no value once it is not listed.
            self._remove_records(f"{_IS_UNLISTED} AND NOT good_pages AND (size IS NULL OR is_archive(name))")
            summary.moved = self._remove_moved_records()
            self._retain_failed_urls(summary)
            summary.pruned = self._remove_records(_IS_UNLISTED) if prune else 0
            summary.gone = state.count_images(_IS_UNLISTED)
        self._database.execute(
            f"""INSERT INTO toggled_images SELECT partition_name, name FROM images
            WHERE ({_IS_UNLISTED} AND NOT gone) OR (gone AND {_IS_LISTED} AND {_IS_NOT_REPLACED})"""
        )
        summary.out_of_reach = state.count_images(
            f"""good_pages AND status IN
            ({ListingStatus.UNREACHABLE}, {ListingStatus.EMPTY_DIRECTORY}, {ListingStatus.UNREADABLE})"""
        )
        summary.first_out_of_reach = summary.first_out_of_reach if summary.out_of_reach else None
        if older_run_ids:
            run_ids = ", ".join(map(str, older_run_ids))
            query = f"SELECT count(*) FROM current_images WHERE good_pages AND run_id IN ({run_ids})"
            (summary.older,) = self._database.execute(query).fetchone()

    def get_partition_edits(self, partition: Partition) -> tuple[list[str], list[str]]:
        """Return the images whose rows must be dropped from a partition, and those whose `gone` must be inverted."""
        query = "SELECT name FROM {} WHERE partition_name = ?"
        stale_names, toggled_names = (
            [name for (name,) in self._database.execute(query.format(table), (partition.name,))]
            for table in ("stale_images", "toggled_images")
        )
        return stale_names, toggled_names

    def _remove_moved_records(self) -> int:
        """A move needs an equal hash, so rows of format 1 never count as moved."""
        self._database.executescript("""
            CREATE TABLE current_content AS SELECT sha256, good_pages FROM current_images;
            CREATE INDEX by_content ON current_content (sha256);
        """)
        return self._remove_records(
            f"""{_MAY_HAVE_MOVED} AND EXISTS (SELECT 1 FROM current_content AS current
                WHERE current.sha256 = images.sha256 AND current.good_pages >= images.good_pages)"""
        )

    def _retain_failed_urls(self, summary: Summary) -> None:
        """A URL that is signed again gets a new name. If it then fails, the rows of its old name are not gone."""
        base_url = "substr(name, 1, instr(name, '?') - 1)"
        failures = f"SELECT {base_url}, min(name) FROM new_images WHERE NOT good_pages AND instr(name, '?') GROUP BY 1"
        for url, name in self._database.execute(failures):
            # The old names of the URL, and of its members, are in the range of names that start with "URL?".
            retained_count = self._database.execute(
                f"""UPDATE images SET status = {ListingStatus.UNREACHABLE}
                WHERE name > :url || '?' AND name < :url || '@' AND {_IS_UNLISTED} AND good_pages""",
                {"url": url},
            ).rowcount
            if retained_count and not summary.first_out_of_reach:
                summary.first_out_of_reach = f"{name} failed"

    def _remove_records(self, condition: str) -> int:
        self._database.execute(
            f"INSERT OR IGNORE INTO stale_images SELECT partition_name, name FROM images WHERE {condition}"
        )
        return self._database.execute(f"UPDATE images SET status = {ListingStatus.REMOVED} WHERE {condition}").rowcount
