"""Tests on results that released versions wrote. Every later release must open them, so never regenerate one."""

import itertools
import json
import shutil
from pathlib import Path

import fake_pipeline
import pandas as pd
import pyarrow.parquet as pq
import pytest
from job_helpers import encode_image, kill_after_steps, read_visible_files, run_job_in_process, write_directory

import textloc
from textloc.results import IMAGES_SCHEMA, Result
from textloc.results.schemas import FORMAT, SCHEMAS

OLD_FORMATS = ["format-1", "format-2"]


def copy_sample(name, tmp_path):
    return shutil.copytree(Path(__file__).with_name(name), tmp_path / "out")


def prepare_migration(name, tmp_path):
    """Copy a sample, and point it to a manifest with one new image that the fake pipeline can annotate."""
    output_directory = copy_sample(name, tmp_path)
    source = write_directory(
        tmp_path / "photos", {"sign.png": encode_image(7), "list.csv": b"image,shelf\nsign.png,D4\n"}
    )
    run = json.loads((output_directory / "run.json").read_text()) | {
        "source": str(source / "list.csv"),
        "root": str(source),
    }
    for entry in run, *run.get("runs", ()):
        entry["settings"]["parts"] = fake_pipeline.create_pipeline().to_json()["parts"]
    (output_directory / "run.json").write_text(json.dumps(run))
    return source / "list.csv", output_directory


def read_sample_rows(output_directory):
    """Return the rows of the sample's own images in each table, without the column that the job changes."""
    result = Result(output_directory)
    tables = result.words(), result.lines(), result.images().drop_columns("gone")
    return [[row for row in table.sort_by("image").to_pylist() if row["image"] != "sign.png"] for table in tables]


@pytest.mark.parametrize("name", [*OLD_FORMATS, "format-3"])
def test_reading_commands_open_sample_without_changing_it(name, tmp_path):
    output_directory = copy_sample(name, tmp_path)
    files = read_visible_files(output_directory)
    assert textloc.search(output_directory, "fresh bread").image.tolist() == ["bakery.jpg"]
    assert "empty file" in Path(textloc.report(output_directory)).read_text(encoding="utf-8")
    exported = pd.read_csv(textloc.export(output_directory, "csv"))
    assert exported.text.dropna().tolist()[:4] == ["Fresh", "Bread", "baked", "today"]
    assert textloc.evaluate(output_directory, textloc.export(output_directory, "coco"), protocol="end-to-end").f == 1
    assert read_visible_files(output_directory).items() >= files.items()


@pytest.mark.parametrize("name", OLD_FORMATS)
def test_sample_is_read_with_current_schema_and_stored_values(name, tmp_path):
    result = Result(output_directory := copy_sample(name, tmp_path))
    for table_name, schema in SCHEMAS.items():
        table = getattr(result, table_name)()
        assert table.select(range(len(schema))).schema == schema
        assert all(
            getattr(result, table_name)([column]).equals(table.select([column])) for column in table.column_names
        )
        if (output_directory / table_name).exists():
            stored = pq.read_table(output_directory / table_name)
            assert table.select(stored.column_names).equals(stored)
    assert set(result.words()["text_source"].to_pylist()) == {"ocr"}
    assert set(result.images()["video_start"].to_pylist()) == {None}
    assert len(result.skipped()) == 0
    (partition,) = result.list_partitions()
    assert partition.read_rows("words", ["text_source", "text", "block"], [1]).to_pylist() == [
        {"text_source": "ocr", "text": "Bread", "block": 0}
    ]


def test_format_3_has_text_sources_video_times_and_skipped_files(tmp_path):
    result = Result(output_directory := copy_sample("format-3", tmp_path))
    assert result.words()["text_source"].to_pylist() == ["ocr"] * 4 + ["pdf"] * 3 + ["ocr"] * 4
    hits = textloc.search(output_directory, "closed sunday")
    assert hits[["image", "video_start", "video_end"]].to_numpy().tolist() == [["slides.gif", 2, 4]]
    assert result.skipped().to_pylist() == [{"path": "notes.csv.bak", "reason": ".bak", "bytes": 5}]


def test_missing_columns_of_format_1_are_derived(tmp_path):
    result = Result(copy_sample("format-1", tmp_path))
    assert result.lines(["text", "script"]).to_pydict() == {
        "text": ["Fresh Bread", "baked today"],
        "script": ["Latn"] * 2,
    }
    bakery = result.images().to_pylist()[0]
    assert (bakery["text"], bakery["run"], bakery["gone"]) == ("Fresh Bread\nbaked today", 0, False)
    assert 0 < bakery["text_area"] < 1


def test_passthrough_column_of_format_2_is_renamed_if_its_name_is_taken(tmp_path):
    output_directory = copy_sample("format-2", tmp_path)
    (file,) = (output_directory / "images").iterdir()
    pq.write_table(pq.read_table(file).rename_columns({"shelf": "video_start"}), file)
    images = Result(output_directory).images()
    assert images.column_names == [*IMAGES_SCHEMA.names, "source_video_start"]
    assert images["source_video_start"].to_pylist() == ["A1", "C3", "B2"]
    assert images["video_start"].null_count == 3


@pytest.mark.parametrize("name", OLD_FORMATS)
def test_migration_retains_every_row_after_kill_at_any_step(name, tmp_path):
    source, sample_directory = prepare_migration(name, tmp_path)
    expected_rows = read_sample_rows(sample_directory)
    for step_count in itertools.count(1):
        output_directory = shutil.copytree(sample_directory, tmp_path / f"killed-{step_count}")
        was_killed = True
        with kill_after_steps(step_count):
            run_job_in_process(source, output_directory)
            was_killed = False
        assert read_sample_rows(output_directory) == expected_rows
        run_job_in_process(source, output_directory)
        assert read_sample_rows(output_directory) == expected_rows
        assert Result(output_directory).run["format"] == FORMAT
        assert pq.read_table(output_directory / "words")["text"].to_pylist().count("w7") == 2
        for table_name, schema in SCHEMAS.items():
            assert all(
                pq.read_schema(file).names[: len(schema)] == schema.names
                for file in (output_directory / table_name).iterdir()
            )
        if not was_killed:
            break
    assert step_count > 5
