"""`format-1-urls` is a result as textloc 0.2.0 wrote it, with the fake pipeline, and its source. Never rewrite it."""

import itertools
import json
import os
import shutil
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from fake_pipeline import create_pipeline
from job_helpers import (
    encode_image,
    get_expected_texts,
    kill_after_steps,
    read_images,
    read_texts,
    read_visible_files,
    write_tar,
    write_with_fixed_mtime,
)
from result_builders import convert_to_format_1

import textloc
from textloc.io.sources import prefetching
from textloc.results import Result
from textloc.results.schemas import SCHEMAS

SAMPLE = Path(__file__).parents[1] / "results" / "format-1-urls"
SERVER = "http://127.0.0.1:34887"
WORDS = [[], [], [], *([f"w{number}"] * 2 for number in (1, 11, 12, 2, 3, 3, 4))]


@pytest.fixture
def manifest(source, output_directory, server):
    """Copies the sample, with this test's server instead of the original one."""
    shutil.copytree(SAMPLE / "photos", source)
    shutil.copytree(SAMPLE / "out", output_directory)
    (source / "list.txt").write_text((source / "list.txt").read_text().replace(SERVER, server.url))
    for file in source.iterdir():
        os.utime(file, (0, 1_700_000_000))
    for file in output_directory.glob("*/*.parquet"):
        table = pq.read_table(file)
        pq.write_table(table.set_column(0, "image", pc.replace_substring(table["image"], SERVER, server.url)), file)
    run = json.loads((output_directory / "run.json").read_text())
    run["settings"]["parts"] = create_pipeline().to_json()["parts"]
    (output_directory / "run.json").write_text(json.dumps(run))
    return source / "list.txt"


def test_reading_format_1_changes_nothing_and_hides_queries(manifest, output_directory, tmp_path):
    before = read_visible_files(output_directory)
    assert len(textloc.search(output_directory, "w2")) == 2
    shown = textloc.report(output_directory), textloc.export(output_directory, "csv", tmp_path / "words.csv")
    assert not any("hunter" in Path(file).read_text(encoding="utf-8") for file in shown)
    assert read_visible_files(output_directory).items() >= before.items()


def test_migration_preserves_rows_and_masks_queries(run_in_process, manifest, output_directory):
    before = Result(output_directory).words().filter(~pc.match_substring(pc.field("image"), "signed"))
    summary = run_in_process(manifest)
    # Format 1 had one row for both signed URLs. It has no hash, so it cannot count as moved.
    assert (summary.unchanged, summary.older, summary.annotated, summary.moved, summary.gone) == (5, 5, 2, 0, 1)
    assert sorted(read_texts(output_directory).values()) == WORDS
    for table, schema in SCHEMAS.items():
        assert all(pq.read_schema(file).equals(schema) for file in (output_directory / table).iterdir())
    assert (
        pq.read_table(output_directory / "words")
        .filter(pc.is_in(pc.field("image"), before["image"].unique()))
        .equals(before)
    )
    assert read_images(output_directory).set_index("image").text["a.png"] == "w11 w11"
    assert "hunter" not in read_images(output_directory).to_csv() + (output_directory / "run.json").read_text()
    assert Result(output_directory).run["format"] == 3

    assert run_in_process(manifest, refresh=True).annotated == 5
    assert read_images(output_directory).query("status == 'ok' and not gone").sha256.notna().all()


def test_migration_survives_kill_at_every_step(run_in_process, manifest, output_directory, tmp_path):
    words = set(Result(output_directory).words(["text"])["text"].to_pylist())
    for steps in itertools.count(1):
        copy = shutil.copytree(output_directory, tmp_path / f"killed-{steps}")
        with kill_after_steps(steps):
            run_in_process(manifest, copy)
            break
        assert words <= set(Result(copy).words(["text"])["text"].to_pylist())
        names = Result(copy).images(["image"])["image"]
        assert len(names) == len(names.unique())
        run_in_process(manifest, copy)
        assert sorted(read_texts(copy).values()) == WORDS
    assert steps > 10


def convert_to_format_2(output_directory):
    """Remove what format 3 added."""
    shutil.rmtree(output_directory / "skipped")
    for table, columns in ("words", ["text_source"]), ("images", ["video_start", "video_end", "file_version"]):
        for file in (output_directory / table).iterdir():
            pq.write_table(pq.read_table(file).drop_columns(columns), file)
    run = json.loads((output_directory / "run.json").read_text())
    (output_directory / "run.json").write_text(json.dumps(run | {"format": 2}))


def test_format_2_migration_hashes_each_file_once_and_survives_kills(
    run_in_process, source, output_directory, tmp_path, monkeypatch
):
    files = {f"{index}.bmp": encode_image(index, format="BMP") for index in range(3)}
    write_tar(source / "a.tar", files)
    run_in_process(write_with_fixed_mtime(source, files))
    convert_to_format_2(output_directory)
    expected = get_expected_texts(files, "a.tar/") | get_expected_texts(files | (change := {"0.bmp": files["1.bmp"]}))
    write_with_fixed_mtime(source, change)
    for steps in itertools.count(1, 2):
        copy = shutil.copytree(output_directory, tmp_path / f"killed-{steps}")
        with kill_after_steps(steps):
            summary = run_in_process(source, copy)
            break
        assert len(Result(copy).images()) == 6
        run_in_process(source, copy)
        assert read_texts(copy) == expected
    assert (summary.annotated, summary.unchanged, read_texts(copy)) == (1, 5, expected)
    monkeypatch.delattr(prefetching.Prefetcher, "prefetch_entries")
    assert run_in_process(source, copy).unchanged == 6


def test_format_1_rows_are_not_moved_or_trusted_by_metadata_alone(run_in_process, source, output_directory):
    names = "box1/001.bmp", "box2/001.bmp", "box2/002.bmp"
    files = {name: encode_image(index, format="BMP") for index, name in enumerate(names)}
    run_in_process(write_with_fixed_mtime(source, files))
    convert_to_format_1(output_directory)
    shutil.rmtree(source / "box1")
    changes = {"box3/001.bmp": encode_image(9, format="BMP"), names[1]: files[names[2]], names[2]: files[names[1]]}
    summary = run_in_process(write_with_fixed_mtime(source, changes))
    assert (summary.moved, summary.gone) == (0, 1)
    assert read_texts(output_directory) == get_expected_texts(files | changes)
