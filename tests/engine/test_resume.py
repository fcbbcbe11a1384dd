"""Running a job again: each image keeps exactly one set of rows."""

import json
import os
import shutil

import duckdb
import polars
import pyarrow.parquet as pq
import pytest
from job_helpers import (
    encode_image,
    encode_images,
    get_expected_texts,
    list_partitions,
    read_errors,
    read_images,
    read_texts,
    take_snapshot,
    write_directory,
    write_tar,
)

from textloc import TextlocError
from textloc.engine import batch_sizing, compaction, driver
from textloc.results import IMAGES_SCHEMA, LINES_SCHEMA, WORDS_SCHEMA, Result


def test_job_writes_standard_parquet_and_leaves_source_unchanged(run_job, source, output_directory):
    files = encode_images(40)
    before = take_snapshot(write_directory(source, files))
    summary = run_job(workers=2)

    assert (summary.annotated, summary.failed, summary.words) == (40, 0, 39)
    assert read_texts(output_directory) == get_expected_texts(files)
    assert take_snapshot(source) == before
    for table, schema, rows in (
        ("words", WORDS_SCHEMA, 39),
        ("lines", LINES_SCHEMA, 26),
        ("images", IMAGES_SCHEMA, 40),
    ):
        (part,) = (output_directory / table).iterdir()
        assert pq.read_schema(part).equals(schema)
        assert len(polars.read_parquet(output_directory / table)) == rows
        assert duckdb.sql(f"SELECT count(*) FROM read_parquet('{output_directory / table}/*')").fetchall() == [(rows,)]
    row = read_images(output_directory).iloc[1]
    assert (row.width, row.height, row.status, row.bytes) == (16, 8, "ok", len(files["001.png"]))
    assert Result(output_directory).finished
    assert Result(output_directory).read_image("007.png") == files["007.png"]


def test_partitions_are_merged_during_job_and_slow_batches_stop_early(
    run_in_process, source, output_directory, monkeypatch
):
    monkeypatch.setattr(compaction, "MAX_GROUP_SIZE", 3)
    monkeypatch.setattr(batch_sizing, "MAX_BATCH_SIZE", 4)
    monkeypatch.setattr(driver, "OVERRUN_FACTOR", 0)  # every batch stops after its first image
    files = encode_images(30)
    write_tar(source / "a.tar", files)
    assert run_in_process().annotated == 30
    assert read_texts(output_directory) == get_expected_texts(files, "a.tar/")
    (part,) = list_partitions(output_directory)
    assert int(part.name.split("-")[1]) > 30 + 10


def test_rerun_processes_only_new_changed_and_failed_images(run_in_process, source, output_directory):
    files = encode_images(6) | {"bad.png": b"<html>"}
    write_directory(source, files)
    assert run_in_process().failed == 1

    changed_files = {"new.png": encode_image(7), "001.png": encode_image(8, word_count=3)}
    write_directory(source, changed_files)
    (source / "002.png").unlink()
    summary = run_in_process()
    assert (summary.annotated, summary.failed, summary.unchanged, summary.gone) == (2, 1, 4, 1)
    assert read_texts(output_directory) == get_expected_texts(encode_images(6) | changed_files) | {"bad.png": []}

    (source / "bad.png").unlink()
    summary = run_in_process(prune=True)
    assert (summary.annotated, summary.gone, summary.pruned) == (0, 0, 2)
    assert read_texts(output_directory).keys() == {path.name for path in source.iterdir()}

    before = take_snapshot(output_directory / "words")
    assert run_in_process().unchanged == 6
    assert take_snapshot(output_directory / "words") == before


def test_unmounted_source_never_empties_result(run_in_process, source, output_directory, tmp_path):
    write_directory(source, encode_images(3))
    manifest = tmp_path / "list.txt"
    manifest.write_text("".join(f"photos/{name}\n" for name in encode_images(3)))
    run_in_process(manifest)
    shutil.rmtree(source)
    source.mkdir()

    for location, options in ((manifest, {}), (source, {}), (source, {"overwrite": True})):
        with pytest.raises(TextlocError, match="no images in"):
            run_in_process(location, prune=True, **options)
    assert read_texts(output_directory) == get_expected_texts(encode_images(3), "photos/")
    assert Result(output_directory).finished


def test_different_settings_are_rejected_until_overwrite(run_in_process, source, output_directory, tmp_path):
    write_directory(source, encode_images(3))
    run_in_process()
    for options, difference in (
        ({"method": "mser"}, "method was hybrid and is now mser"),
        ({"read": False}, "read was on and is now off"),
        ({"min_score": 0}, "min_score was none and is now 0"),
        ({"lexicon": ["bread"]}, "lexicon was none and is now 1 words"),
        ({"source": write_directory(tmp_path / "other", {"001.png": encode_image(9)})}, "another source"),
    ):
        with pytest.raises(TextlocError, match=difference):
            run_in_process(**options)
    assert read_texts(output_directory) == get_expected_texts(encode_images(3))

    user_directory = write_directory(output_directory, {"notes.txt": b"mine", "words/_mine.parquet": b"mine"})
    (source / "000.png").unlink()
    assert run_in_process(method="mser", overwrite=True).annotated == 2
    assert list(read_texts(output_directory)) == ["001.png", "002.png"]
    assert json.loads((output_directory / "run.json").read_text())["method"] == "mser"
    assert (
        (user_directory / "notes.txt").read_bytes() == (user_directory / "words/_mine.parquet").read_bytes() == b"mine"
    )


def test_source_can_move_with_result_inside(run_in_process, source, tmp_path):
    write_directory(source, encode_images(3))
    run_in_process(output_directory=source / "result")
    write_directory(source / "result", {"picture-of-the-report.png": encode_image()})
    moved = source.rename(tmp_path / "moved")

    summary = run_in_process(moved, moved / "result")
    assert (summary.annotated, summary.unchanged) == (0, 3)
    assert Result(moved / "result").read_image("001.png") == encode_images(3)["001.png"]


@pytest.mark.parametrize("name", ["run.json", "images/cat.jpg"])
def test_foreign_output_directory_is_rejected_even_with_overwrite(run_in_process, source, output_directory, name):
    write_directory(source, encode_images(1))
    before = take_snapshot(write_directory(output_directory, {name: b"{}"}))
    with pytest.raises(TextlocError, match=name):
        run_in_process(overwrite=True)
    assert take_snapshot(output_directory) == before


def test_complete_archive_is_not_reopened(run_in_process, source, output_directory, monkeypatch):
    write_tar(source / "a.tar", encode_images(5))
    write_tar(source / "b.tar", encode_images(4))
    full_archive = write_tar(source / "c.tar", encode_images(4)).read_bytes()
    (source / "c.tar").write_bytes(full_archive[: 2 * 1024 + 100])  # truncated in the third header
    assert run_in_process().annotated == 11
    assert "cut short" in read_errors(output_directory)["c.tar"]

    opened = []
    index = driver.Driver._submit_index_task
    monkeypatch.setattr(
        driver.Driver,
        "_submit_index_task",
        lambda self, cursor: (opened.append(cursor.archive.name), index(self, cursor)),
    )
    (source / "c.tar").write_bytes(full_archive)
    write_tar(source / "b.tar", {"001.png": encode_image(9)}, mode="a")
    os.utime(source / "b.tar", (1, 2))
    summary = run_in_process()
    assert sorted(opened) == ["b.tar", "c.tar"]
    assert (summary.annotated, summary.unchanged, summary.gone) == (1, 13, 0)
    shards = (
        get_expected_texts(encode_images(5), "a.tar/")
        | get_expected_texts(encode_images(4), "b.tar/")
        | get_expected_texts(encode_images(4), "c.tar/")
    )
    assert read_texts(output_directory) == shards | {"b.tar/001.png#4096": ["w9", "w9"]}
    assert Result(output_directory).read_image("b.tar/001.png#4096") == encode_image(9)

    (source / "a.tar").write_bytes(b"damaged" * 100)
    summary = run_in_process(prune=True)
    assert (summary.out_of_reach, summary.pruned, summary.failed) == (5, 0, 1)
    assert sorted(opened) == ["a.tar", "b.tar", "c.tar"]


def test_interrupted_commit_is_cleaned_up(run_in_process, source, output_directory):
    write_directory(source, encode_images(5))
    run_in_process()
    (part,) = list_partitions(output_directory)
    for table in ("words", "lines", "images"):  # a merge whose inputs were not yet removed
        shutil.copy(output_directory / table / part.name, output_directory / table / "part-00000090-0123abcd.parquet")
    shutil.copy(
        output_directory / "words" / part.name, output_directory / "words" / "part-00000091-0123abcd.parquet"
    )  # half a commit

    assert run_in_process().annotated == 0
    assert read_texts(output_directory) == get_expected_texts(encode_images(5))
