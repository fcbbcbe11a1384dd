"""Tests of reading a result while a job commits and compacts partitions."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from result_builders import build_result, build_words

import textloc
from textloc.io.storage_path import StoragePath
from textloc.results import IMAGES_SCHEMA, SKIPPED_SCHEMA, Result
from textloc.results.staging import merge_partitions, stage_tables
from textloc.results.table_conversion import PageWords, build_tables
from textloc.results.writer import ResultWriter


@pytest.fixture
def writer(tmp_path):
    """A writer on an unfinished result of three partitions, of which two contain `a.jpg`."""
    build_result(
        tmp_path, {"a.jpg": "old sign", "b.jpg": "sign"}, {"a.jpg": "new sign"}, {"c.jpg": "sign"}, finished=False
    )
    with closing(ResultWriter(StoragePath.from_location(tmp_path))) as result_writer:
        yield result_writer


def compact_result(writer):
    partitions = Result(writer.directory.path).list_partitions()
    writer.commit_partition(merge_partitions(writer.staging_directory, partitions, IMAGES_SCHEMA))
    for partition in partitions:
        writer.remove_partition(partition)


def read_texts(partitions, table="words"):
    return sorted(text for partition in partitions for text in partition.read_table(table)["text"].to_pylist())


def test_snapshot_of_running_job_survives_compaction(writer, tmp_path):
    partitions = Result(tmp_path).list_partitions()
    compact_result(writer)
    assert read_texts(partitions) == ["new", "sign", "sign", "sign"]
    assert read_texts(partitions, "lines") == ["new sign", "sign", "sign"]


def test_read_snapshot_repeats_read_of_removed_partition(writer, tmp_path, monkeypatch):
    monkeypatch.setattr("textloc.results.result_reader.MIN_FILL_RATIO", 0)  # no partition is held in memory
    partition_counts = []

    def read_during_compaction(partitions):
        partition_counts.append(len(partitions))
        if len(partitions) > 1:
            compact_result(writer)
        return read_texts(partitions)

    assert Result(tmp_path).read_snapshot(read_during_compaction) == ["new", "sign", "sign", "sign"]
    assert partition_counts == [3, 1]


def test_corrupt_partition_is_reported(writer, tmp_path):
    writer.partitions[0].get_path("words").remove_file()
    with pytest.raises(textloc.TextlocError, match="textloc annotate"):
        Result(tmp_path).words()


def test_result_detects_job_that_starts_after_it_was_opened(tmp_path):
    result = Result(build_result(tmp_path, {"a.jpg": "old"}))
    build_result(tmp_path, {"a.jpg": "old"}, {"a.jpg": "new"}, finished=False)
    assert result.words()["text"].to_pylist() == ["new"]
    assert not result.finished


def test_concurrent_search_finds_every_committed_image_once(writer, tmp_path):
    committed_names = ["a.jpg", "b.jpg", "c.jpg"]

    def run_job():
        for index in range(40):
            tables = build_tables([PageWords(name := f"{index}.jpg", 0, build_words("sign"), 640, 480)])
            writer.commit_partition(stage_tables(writer.staging_directory, tables))
            committed_names.append(name)
            if index % 2:
                compact_result(writer)

    textloc.search(tmp_path, "sign")  # loads the kernels
    with ThreadPoolExecutor(1) as executor:
        job = executor.submit(run_job)
        while not job.done():
            expected_names = set(committed_names)
            names = textloc.search(tmp_path, "sign")["image"]
            assert names.is_unique
            assert set(names) >= expected_names
        job.result()


def test_skipped_concatenates_its_files(writer, tmp_path):
    result = Result(tmp_path)
    assert result.skipped().schema == SKIPPED_SCHEMA
    rows = [{"path": "a.mp4", "reason": "video", "bytes": 5}, {"path": ".git", "reason": "hidden", "bytes": None}]
    for index, row in enumerate(rows):
        staged_file = writer.staging_directory / f"skipped-{index:016x}.parquet"
        pq.write_table(pa.Table.from_pylist([row], SKIPPED_SCHEMA), staged_file.path)
        writer.commit_file(staged_file, writer.directory / "skipped" / staged_file.name)
    assert result.skipped().to_pylist() == rows
    assert result.skipped(["path"]).column_names == ["path"]
    (tmp_path / "run.json").write_text(json.dumps(result.run | {"summary": None}))
    assert Result(tmp_path).count_skipped() == 2
