"""The driver's queue, batch sizes, retries and reports, without a cluster."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from job_helpers import encode_images, get_expected_texts, read_texts, write_tar

from textloc import TextlocError
from textloc.engine import archive_indexing, batch_sizing, compaction
from textloc.engine.planner import ArchiveCursor
from textloc.engine.process_pool import NO_STEP, ProcessFailure
from textloc.engine.progress import ProgressReporter
from textloc.engine.retry_policy import MAX_ATTEMPTS, WORKER_DIED, RetryPolicy
from textloc.engine.summary import Summary
from textloc.engine.work_items import WorkItem
from textloc.engine.work_queue import WorkQueue, decode_entries, encode_entries
from textloc.io.sources.entries import SourceEntry
from textloc.io.storage_path import StoragePath


def create_item(name):
    return WorkItem(SourceEntry(name, StoragePath("", "")))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.integers(-9, 9)))
def test_work_queue_is_first_in_first_out(steps):
    with closing(sqlite3.connect("")) as database:
        queue, oracle = WorkQueue(database), []
        for index, step in enumerate(steps):
            entries = [
                SourceEntry(f"{index} {offset}", StoragePath("", "\udce9"), position=(offset,))
                for offset in range(step)
            ]
            queue.enqueue_entries(encode_entries(entries, is_tracked=bool(index % 2)))
            oracle += entries
            if step <= 0:
                assert decode_entries(queue.dequeue_entries(-step)[0]) == oracle[:-step]
                queue.requeue_entries(encode_entries(oracle[1:-step], is_tracked=False))
                oracle = oracle[min(-step, 1) :]
            assert len(queue) == len(oracle)
        assert [entry for data in queue.iter_batches() for entry in decode_entries(data)] == oracle


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.lists(st.integers(0, 9))))
def test_archive_cursor_finds_repeated_names_across_chunks(chunks):
    cursor, names = ArchiveCursor(create_item("a.tar").entry, is_tracked=False), []
    for chunk in chunks:
        expected = [index for index, name in enumerate(chunk) if name in names + chunk[:index]]
        assert sorted(cursor.add_names(np.array(chunk, np.uint64))) == expected
        names += chunk


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(0.0001, 1.2), st.booleans()), max_size=40))
def test_compaction_leaves_no_stale_and_one_small_partition(parts):
    compactor, present = compaction.CompactionPlanner(), dict(enumerate(parts))
    for part, (fullness, stale) in present.items():
        compactor.add_partition(part, fullness, is_stale=stale)
    while group := compactor.pop_group(is_final=True):
        merged = tuple(group)
        present[merged] = sum(present.pop(part)[0] for part in group), False
        assert present[merged][0] <= 1.2 + compaction.MIN_FILL_RATIO
        compactor.add_partition(merged, present[merged][0])
    assert sum(fullness < compaction.MIN_FILL_RATIO for fullness, _ in present.values()) <= 1
    assert not any(stale for _, stale in present.values())


def test_batch_size_spreads_small_jobs_and_is_bounded():
    pace = batch_sizing.BatchSizer()
    assert pace.get_next_size(remaining_count=8, thread_count=8) == 1
    pace.record_batch(image_count=100, seconds=2)
    assert 25 <= pace.get_next_size(remaining_count=10**6, thread_count=8) <= 500
    pace.record_batch(image_count=10**9, seconds=1)
    assert pace.get_next_size(remaining_count=10**9, thread_count=8) == batch_sizing.MAX_BATCH_SIZE


def test_bisection_finds_image_that_kills_dask_worker():
    recovery, done = RetryPolicy(), []
    batches = [[create_item(str(index)) for index in range(11)]]
    while batches:
        batch = batches.pop()
        if any(entry.name == "7" and entry.error is None for entry, *_ in batch):
            batches += recovery.retry_batch(batch, WORKER_DIED)
        else:
            done += batch
    assert len(done) == 11
    assert [entry.name for entry, *_ in done if entry.error] == ["7"]


def test_unattributed_failures_end_job():
    recovery, batch = RetryPolicy(), [create_item("a")]
    for _ in range(MAX_ATTEMPTS - 1):
        assert recovery.retry_batch(batch, ProcessFailure(NO_STEP, "crashed")) == [batch]
    with pytest.raises(TextlocError, match="no input image was identified"):
        recovery.retry_batch(batch, ProcessFailure(NO_STEP, "crashed"))


def test_archive_is_indexed_in_chunks(run_in_process, source, output_directory, monkeypatch):
    monkeypatch.setattr(archive_indexing, "CHUNK_MEMBERS", 3)
    write_tar(
        source / "s.tar", {name + ending: data for name, data in encode_images(8).items() for ending in ("", ".txt")}
    )
    for annotated in 8, 0:
        summary = run_in_process()
        assert (summary.annotated, summary.reasons) == (annotated, {".txt": 8})
    assert read_texts(output_directory) == get_expected_texts(encode_images(8), "s.tar/")


def test_batch_size_amortizes_store_latency():
    near, far = batch_sizing.BatchSizer(), batch_sizing.BatchSizer()
    near.record_batch(image_count=10, seconds=0.1)
    far.record_batch(image_count=10, seconds=0.2, latency=0.1)
    assert far.get_full_size() >= 200 > near.get_full_size()
    assert far.get_next_size(remaining_count=60, thread_count=8) >= 50


def test_progress_shows_rate_and_remaining_time(monkeypatch, capsys):
    clock = [0]
    monkeypatch.setattr("textloc.engine.progress.time", type("Time", (), {"monotonic": lambda: clock[0]}))
    progress = ProgressReporter(enabled=True)
    for clock[0], done in ((1, 0), (2, 0), (12, 500)):
        progress.show_progress(done, 0, 3500, 2, is_listing=False)
    assert capsys.readouterr().err == "500 of 3,500 images, 50.0/s, 0:01:00 left\n"


def test_summary_escapes_control_characters():
    assert "\x1b" not in str(Summary(failed=1, first_error="\x1b[2J.jpg: empty"))
