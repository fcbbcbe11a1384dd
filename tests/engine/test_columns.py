"""Passthrough columns, EXIF dates and locations, and multi-page documents."""

import io
import json
from datetime import datetime

import dask.dataframe as dd
import pandas as pd
import pytest
from fake_pipeline import CRASH, RAISE
from job_helpers import (
    encode_image,
    encode_images,
    get_expected_texts,
    kill_after_steps,
    read_errors,
    read_images,
    read_texts,
    write_directory,
    write_tar,
)
from PIL import ExifTags, Image

from textloc import TextlocError
from textloc.engine import driver
from textloc.io.sources import prefetching
from textloc.results import Result


def encode_document(count, format="TIFF", fault_modes=None):
    first, *rest = (
        Image.open(io.BytesIO(encode_image(n, fault_mode=(fault_modes or {}).get(n, 0)))) for n in range(count)
    )
    first.save(file := io.BytesIO(), format, save_all=True, append_images=rest)
    return file.getvalue()


def test_passthrough_columns_are_added_updated_and_remembered(run_in_process, source, output_directory, monkeypatch):
    rows = "file,id,Width\n000.png,007,a\n001.png,008,b\n"
    manifest = write_directory(source, encode_images(3) | {"list.csv": rows.encode()}) / "list.csv"
    run_in_process(manifest)
    with pytest.raises(TextlocError, match=r"no column named 'key'.*file, id, Width"):
        run_in_process(manifest, keep="key")

    with monkeypatch.context() as patch:
        patch.delattr(prefetching, "read_file")
        assert run_in_process(manifest, keep="id, Width").unchanged == 2
    assert read_images(output_directory)[["id", "source_Width", "width"]].to_numpy().tolist() == [
        ["007", "a", 16],
        ["008", "b", 16],
    ]

    manifest.write_text("file,id,Width\n001.png,009,b\n002.png,010,c\n")
    assert run_in_process(manifest).annotated == 1
    assert read_images(output_directory)[["id", "gone"]].to_numpy().tolist() == [
        ["007", True],
        ["009", False],
        ["010", False],
    ]
    assert read_texts(output_directory) == get_expected_texts(encode_images(3))
    with pytest.raises(TextlocError, match=r"no column named 'id'.*until --overwrite"):
        run_in_process(source)
    run_in_process(manifest, overwrite=True)
    assert "id" not in read_images(output_directory)


def test_passthrough_columns_are_added_to_webdataset_after_kill(run_in_process, source, output_directory):
    samples = {f"{n}.json": json.dumps({"key": f"00{n}"}).encode() for n in range(3)}
    write_tar(source / "a.tar", dict(sorted((samples | {f"{n}.png": encode_image(n) for n in range(3)}).items())))
    run_in_process()
    with kill_after_steps(3):
        run_in_process(keep=["key"])
    assert run_in_process(keep=["key"]).annotated == 0
    assert read_images(output_directory).key.tolist() == ["000", "001", "002"]


@pytest.mark.parametrize("wrap", [lambda frame: frame, lambda frame: dd.from_pandas(frame, 2)], ids=["pandas", "dask"])
def test_dataframe_source_joins_with_result(run_in_process, source, output_directory, wrap):
    paths = sorted(map(str, write_directory(source, encode_images(4)).iterdir()))
    frame = pd.DataFrame({"id": [7, 8, 9, 10], "scan": paths, "note": list("abcd")})
    run_in_process(wrap(frame), keep=["id"], image_column="scan")
    assert frame.merge(read_images(output_directory), on="id").n_words.tolist() == [0, 1, 2, 0]
    assert run_in_process(wrap(frame)).unchanged == 4


def test_passthrough_column_changes_type_if_values_convert(run_in_process, source, output_directory):
    frame = pd.DataFrame(
        {"id": ["7", "x"], "path": sorted(map(str, write_directory(source, encode_images(2)).iterdir()))}
    )
    run_in_process(frame, keep="id")
    with pytest.raises(TextlocError, match=r"'x'.*--prune"):
        run_in_process(frame[:1].assign(id=7))
    run_in_process(frame.assign(id=[7, 8]))
    assert read_images(output_directory).id.tolist() == [7, 8]


def test_list_source_uses_working_directory(run_in_process, source, output_directory, monkeypatch):
    monkeypatch.chdir(write_directory(source, encode_images(3)))
    run_in_process(["001.png", source / "002.png"])
    assert read_texts(output_directory) == {"001.png": ["w1"], f"{source}/002.png": ["w2", "w2"]}
    assert Result(output_directory).read_image("001.png") == encode_images(3)["001.png"]


def test_gps_location_is_recorded_only_on_request(run_in_process, source, output_directory, monkeypatch):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2019:05:04 13:02:01"
    exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "S", 2: (33.0, 30.0, 0.0), 3: "E", 4: (151.0, 15.0, 0.0)})
    Image.new("RGB", (16, 8)).save(write_directory(source, {"b.png": encode_image()}) / "a.jpg", exif=exif)
    run_in_process()
    assert read_images(output_directory).taken[0] == datetime(2019, 5, 4, 13, 2, 1)
    assert read_images(output_directory)[["latitude", "longitude"]].isna().all(axis=None)

    assert run_in_process(gps=True).annotated == 0
    assert read_images(output_directory).loc[0, ["latitude", "longitude"]].tolist() == [-33.5, 151.25]
    monkeypatch.delattr(prefetching, "read_file")
    assert run_in_process(gps=True).unchanged == 2


def test_long_document_is_split_and_committed_atomically(run_in_process, source, output_directory, monkeypatch):
    page_ranges, done = [], driver.Driver._handle_page_range
    monkeypatch.setattr(driver.Driver, "_handle_page_range", lambda *arguments: page_ranges.append(done(*arguments)))
    summary = run_in_process(write_directory(source, {"book.tif": encode_document(70), "a.png": encode_image(1)}))
    assert len(page_ranges) > 1
    assert (summary.annotated, summary.pages, summary.words) == (2, 71, 142)
    expected = {"a.png": ["w1", "w1"], "book.tif": [f"w{page}" for page in range(70) for _ in range(2)]}
    assert read_texts(output_directory) == expected

    write_directory(source, {"book.tif": encode_document(70, fault_modes={40: RAISE})})
    assert run_in_process().out_of_reach == 1
    assert read_texts(output_directory) == expected


def test_crashing_page_affects_no_other_page(run_job, source, output_directory):
    run_job(write_directory(source, {"book.tif": encode_document(12, fault_modes={4: CRASH})}))
    assert read_images(output_directory).query("status == 'error'").page.tolist() == [4]
    assert len(read_images(output_directory)) == 12
    assert "crashed" in read_errors(output_directory)["book.tif"]
