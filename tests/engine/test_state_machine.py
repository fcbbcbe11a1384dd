"""Random changes to a source, with jobs and kills between them: no row is ever lost, stale or duplicated."""

import hashlib
import itertools
import os
import shutil
import tempfile
from pathlib import Path
from typing import override
from unittest.mock import patch

import pyarrow.parquet as pq
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from job_helpers import (
    encode_image,
    kill_after_steps,
    read_visible_files,
    run_job_in_process,
    write_tar,
    write_with_fixed_mtime,
)

from textloc import TextlocError
from textloc.engine import batch_sizing, compaction, source_validation
from textloc.results import Result
from textloc.results.schemas import SCHEMAS

DIRECTORIES = ("a", "b", "card", "t.tar")
NAMES = st.builds("{}/{}.bmp".format, st.sampled_from(DIRECTORIES), st.integers(0, 3))
# A content is the number in an image's words. There are few, so that files are often duplicates.
CORRUPT = 0
CONTENTS = st.integers(CORRUPT, 14)
OPTIONS = st.sets(st.sampled_from(["prune", "overwrite", "refresh"]), max_size=2)
KILL_STEPS = st.none() | st.integers(0, 24)
# Most changes are followed by a job, or few jobs would have any work.
NEXT_JOB = st.none() | st.tuples(OPTIONS, KILL_STEPS)
# Lowered, so that directories of four files reach it.
MIN_CHANGED_COUNT = 3


def encode_content(content):
    """Every valid file has the same size, and gets the same modification time, so neither reveals a change."""
    return encode_image(content, format="BMP") if content != CORRUPT else b"half an image"


CONTENT_BY_HASH = {hashlib.sha256(encode_content(content)).hexdigest(): content for content in range(256)}


class ResultStateMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.source, self.output_directory = self.root / "photos", self.root / "out"
        self.files = {}  # name: content
        self.files_on_disk = {}
        self.mount_point_files = None  # None while `card` is mounted
        self.unused_contents = itertools.count(15)
        self.weights = self.root / "weights"
        self.weights.write_text("first")

    @override
    def teardown(self):
        shutil.rmtree(self.root)

    @initialize(files=st.dictionaries(NAMES, CONTENTS, min_size=5))
    def create_source(self, files):
        self.files = files
        self.run_job(set(), None)

    @rule(name=NAMES, content=CONTENTS, next_job=NEXT_JOB)
    def write_file(self, name, content, next_job):
        self.files[name] = content
        self.run_next_job(next_job)

    @precondition(lambda self: self.files)
    @rule(data=st.data(), new_name=NAMES, next_job=NEXT_JOB)
    def rename_file(self, data, new_name, next_job):
        self.files[new_name] = self.files.pop(data.draw(st.sampled_from(sorted(self.files))))
        self.run_next_job(next_job)

    @precondition(lambda self: self.files)
    @rule(data=st.data(), next_job=NEXT_JOB)
    def delete_file(self, data, next_job):
        del self.files[data.draw(st.sampled_from(sorted(self.files)))]
        self.run_next_job(next_job)

    @rule(directories=st.permutations(DIRECTORIES), next_job=NEXT_JOB)
    def rename_directories(self, directories, next_job):
        new_names = dict(zip(DIRECTORIES, directories, strict=True))
        self.files = {f"{new_names[Path(name).parent.name]}/{Path(name).name}": c for name, c in self.files.items()}
        self.run_next_job(next_job)

    @rule(directory=st.sampled_from(DIRECTORIES), next_job=NEXT_JOB)
    def renumber_files(self, directory, next_job):
        names = sorted(name for name in self.files if name.startswith(f"{directory}/"))
        self.files |= dict(zip(names[-1:] + names[:-1], [self.files[name] for name in names], strict=True))
        self.run_next_job(next_job)

    @rule(directory=st.sampled_from(DIRECTORIES), prefix=st.sampled_from(["", "other"]), options=OPTIONS)
    def swap_directory(self, directory, prefix, options):
        """Replace a directory by an unrelated one with the same or other names. If that is refused, undo it."""
        original_files = self.files
        self.files = {name: content for name, content in self.files.items() if not name.startswith(f"{directory}/")}
        self.files |= {f"{directory}/{prefix}{index}.bmp": next(self.unused_contents) for index in range(4)}
        if not self.run_job(options, None):
            self.files = original_files

    @rule(hidden_files=st.sampled_from([{}, {"card/.keep": b""}]), next_job=NEXT_JOB)
    def toggle_mount(self, hidden_files, next_job):
        self.mount_point_files = hidden_files if self.mount_point_files is None else None
        self.run_next_job(next_job)

    @rule(next_job=NEXT_JOB)
    def upgrade_weights(self, next_job):
        self.weights.write_text(self.weights.read_text() + "+")
        self.run_next_job(next_job)

    @rule(options=OPTIONS, kill_steps=KILL_STEPS)
    def rerun_job(self, options, kill_steps):
        self.run_job(options, kill_steps)

    def run_next_job(self, next_job):
        if next_job:
            self.run_job(*next_job)

    def run_job(self, options, kill_steps):
        """Run a job that is killed after `kill_steps`, and check the result. Return False if it is refused."""
        listed, before = self.write_source(), self.read_rows()
        visible_files = read_visible_files(self.output_directory)
        must_refuse = "overwrite" not in options and self.is_other_collection(listed, before, "prune" in options)
        with (
            patch.dict(os.environ, FAKE_WEIGHTS=str(self.weights)),
            patch.object(batch_sizing, "INITIAL_BATCH_SIZE", 2),
            patch.object(compaction, "MAX_GROUP_SIZE", 3),
            patch.object(source_validation, "MIN_CHANGED_COUNT", MIN_CHANGED_COUNT),
        ):
            is_finished = False
            try:
                with kill_after_steps(10**6 if kill_steps is None else kill_steps):
                    run_job_in_process(self.source, self.output_directory, **dict.fromkeys(options, True))
                    is_finished = True
            except TextlocError as error:
                assert must_refuse if "another" in str(error) else not any(listed.values()), error
                assert read_visible_files(self.output_directory) == visible_files
                return False
        expected, after = self.compute_expected_rows(listed, before, options), self.read_rows()
        assert not must_refuse or (after == before and not is_finished)
        if is_finished:
            assert after == expected
            self.check_finished_result(listed, options)
        for name in before.keys() | after.keys():  # at any moment, an image has its old rows or its new ones
            assert after.get(name) in (before.get(name), expected.get(name))
        return True

    def is_unmounted(self, name):
        return self.mount_point_files is not None and name.startswith("card/")

    def write_source(self):
        """Update the files on disk, leaving unchanged ones untouched. Return the content of each listable name."""
        listed = {name: content for name, content in self.files.items() if not self.is_unmounted(name)}
        members = {name[6:]: encode_content(c) for name, c in listed.items() if name.startswith("t.tar/")}
        files = {name: encode_content(c) for name, c in listed.items() if not name.startswith("t.tar/")}
        files |= (self.mount_point_files or {}) | ({"t.tar": members} if members else {})
        for name in self.files_on_disk.keys() - files.keys():
            (self.source / name).unlink()
        for name, data in files.items():
            if self.files_on_disk.get(name) != data:
                content = write_tar(self.root / name, data).read_bytes() if name == "t.tar" else data
                write_with_fixed_mtime(self.source, {name: content})
        for directory in self.source.glob("*/"):
            if not any(directory.iterdir()):
                directory.rmdir()
        (self.source / ("" if self.mount_point_files is None else "card")).mkdir(parents=True, exist_ok=True)
        self.files_on_disk = files
        return listed

    def read_rows(self):
        """Return the content that the result has for each name, after asserting that its tables agree."""
        if not (self.output_directory / "run.json").exists():
            return {}
        result = Result(self.output_directory)
        images = result.images(["image", "sha256"]).to_pylist()
        rows = {row["image"]: CONTENT_BY_HASH[row["sha256"]] for row in images}
        assert len(rows) == len(images)
        words = sorted((name, f"w{content}") for name, content in rows.items() if content)
        assert sorted(tuple(row.values()) for row in result.words(["image", "text"]).to_pylist()) == sorted(words * 2)
        assert sorted(result.lines(["image"])["image"].to_pylist()) == [name for name, _ in words]
        return rows

    def is_other_collection(self, listed, before, prune):
        """The oracle for the rules of `source_validation`."""
        good_rows = {name: content for name, content in before.items() if content}
        moved_contents = {content for name, content in listed.items() if content != good_rows.get(name)}
        for prefix in ("", *(f"{directory}/" for directory in DIRECTORIES)):
            names = [name for name in good_rows if name.startswith(prefix)]
            same_count = sum(listed.get(name) in good_rows.values() for name in names)
            different_count = sum(name in listed for name in names) - same_count
            missing_count = sum(
                name not in listed and not self.is_unmounted(name) and good_rows[name] not in moved_contents
                for name in names
            )
            if different_count >= MIN_CHANGED_COUNT and different_count > same_count:
                return True
            is_emptied = missing_count and missing_count + different_count == len(names)
            is_guarded = not prefix or len(names) >= MIN_CHANGED_COUNT
            if prune and is_emptied and is_guarded and any(name.startswith(prefix) for name in listed):
                return True
        return False

    def compute_expected_rows(self, listed, before, options):
        expected = {name: content or before.get(name, CORRUPT) for name, content in listed.items()}
        current_contents = {content for name, content in listed.items() if content == expected[name]}
        for name in before.keys() - listed.keys():
            is_retained = self.is_unmounted(name) or not options & {"prune", "overwrite"}
            if is_retained and before[name] not in current_contents:
                expected[name] = before[name]
        return expected

    def check_finished_result(self, listed, options):
        result = Result(self.output_directory)
        for table in SCHEMAS:  # other Parquet readers see the same rows
            assert pq.read_table(self.output_directory / table).num_rows == getattr(result, table)().num_rows
        assert pq.read_table(self.output_directory / "skipped")["path"].to_pylist() == [*(self.mount_point_files or ())]
        weights_hash = hashlib.sha256(self.weights.read_bytes()).hexdigest()
        for row in result.images().to_pylist():
            assert self.is_unmounted(row["image"]) or row["gone"] == (row["image"] not in listed)
            if options & {"refresh", "overwrite"} and listed.get(row["image"]):
                assert result.run["runs"][row["run"]]["models"] == {"fake.npz": weights_hash}


TestResultStateMachine = ResultStateMachine.TestCase
TestResultStateMachine.settings = settings(
    derandomize=True,
    deadline=None,
    max_examples=int(os.environ.get("TEXTLOC_MODEL_EXAMPLES", 25)),
    stateful_step_count=12,
    suppress_health_check=list(HealthCheck),
)
