import csv
import json
import subprocess
import sys
from datetime import date, datetime
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest
from exporters.export_helpers import build_annotated_source, make_page
from result_builders import build_result, build_words
from typer.testing import CliRunner

import textloc
from textloc.cli import app
from textloc.exporters import FORMATS, pages

ALTO = {"": "http://www.loc.gov/standards/alto/ns-v4#"}
SLANTED = np.array([[[-2, 30], [98, 10], [102, 30], [2, 50]]], np.float32)


@pytest.fixture
def out(tmp_path):
    return build_result(
        tmp_path / "out",
        {"a.jpg": 'Café 1,50\n"A&B" <b> _', "a.png": build_words("slant", SLANTED), "bad.jpg": OSError("empty file")},
        {},
        {"blank.jpg": "", ("sub/scan.tif", 0): "one", ("sub/scan.tif", 1): "two 2", "-x.jpg": "=1+1 'tis"},
    )


@pytest.mark.parametrize("format", ["csv", "coco", "icdar2015", "alto"])
@pytest.mark.parametrize("protocol", ["icdar2003", "end-to-end"])
def test_export_evaluates_as_perfect_ground_truth(out, format, protocol):
    scores = textloc.evaluate(out, textloc.export(out, format), protocol=protocol)
    assert (scores.images, scores.precision, scores.recall, scores.f) == (6, 1, 1, 1)


def test_coco_loads_in_pycocotools(out):
    from pycocotools.coco import COCO

    coco = COCO(textloc.export(out, "coco"))
    assert (len(coco.imgs), len(coco.anns)) == (6, 11)
    (image,) = (image for image in coco.imgs.values() if image["file_name"] == "a.png")
    (word,) = coco.loadAnns(coco.getAnnIds(image["id"]))
    assert (word["text"], word["bbox"], word["area"]) == ("slant", [0, 10, 102, 40], pytest.approx(2080))
    assert coco.annToMask(word).sum() == pytest.approx(2080, rel=0.02)


def test_icdar_coordinates_are_integers(tmp_path):
    textloc.export(
        build_result(tmp_path, {"x/img_1.jpg": build_words("a,b", SLANTED + 0.4), "x/img_2.jpg": ""}), "icdar2015"
    )
    assert (tmp_path / "icdar2015/x/gt_img_1.txt").read_text() == "-2,30,98,10,102,30,2,50,a,b\n"
    assert (tmp_path / "icdar2015/x/gt_img_2.txt").read_text() == ""


def test_alto_is_well_formed(tmp_path):
    textloc.export(build_result(tmp_path, {"<a>.jpg": 'A&B "<i>\nbell\x07'}), "alto")
    root = ElementTree.parse(tmp_path / "alto/<a>.xml")
    lines = [
        [word.get("CONTENT") for word in line.iterfind("String", ALTO)] for line in root.iterfind(".//TextLine", ALTO)
    ]
    assert lines == [["A&B", '"<i>'], ["bell\ufffd"]]
    assert root.findtext(".//fileName", namespaces=ALTO) == "<a>.jpg"


@pytest.mark.parametrize("separator", ",;")
def test_csv_escapes_formulas(tmp_path, separator):
    out = build_result(tmp_path, {"=cmd.jpg": "=1+1 +A1 -A1 @SUM(A1) \t=A1 a;=A1", "a.png": build_words("x", SLANTED)})
    textloc.export(out, "csv")
    with (tmp_path / "words.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell.strip() for row in csv.reader(file, delimiter=separator) for cell in row]
    assert sum(cell.count("A1") for cell in cells) == 5
    signed = [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]
    assert all(cell[1:].replace(".", "").isdigit() for cell in signed)


def test_file_names_are_unique_and_inside_output_directory(tmp_path):
    names = [
        "../../up.jpg",
        "/up.jpg",
        "up.jpg",
        "UP.jpg",
        "s3://bucket/k.jpg",
        "C:\\photos\\w.jpg",
        "up.jpg.jpg",
        "é" * 125 + ".jpg",
    ]
    out = build_result(tmp_path / "deep/out", {name: f"word{index}" for index, name in enumerate(names)})
    textloc.export(out, "icdar2015")
    files = list(tmp_path.rglob("*.txt"))
    assert all(file.is_relative_to(out / "icdar2015") for file in files)
    assert len({str(file).casefold() for file in files}) == len({file.read_text() for file in files}) == len(names)


def test_output_is_independent_of_word_chunk_size(out, tmp_path, monkeypatch):
    textloc.export(out, "csv", tmp_path / "whole.csv")
    monkeypatch.setattr(pages, "WORD_CHUNK_SIZE", 2)
    textloc.export(out, "csv", tmp_path / "pieces.csv")
    assert (tmp_path / "pieces.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()


@pytest.mark.parametrize(("format", "file"), [("icdar2015", "icdar2015/gt_blank.txt"), ("coco", "coco.json")])
def test_existing_export_requires_overwrite(out, format, file):
    textloc.export(out, format)
    (out / file).write_text("corrected")
    with pytest.raises(textloc.TextlocError, match="--overwrite"):
        textloc.export(out, format)
    assert (out / file).read_text() == "corrected"
    assert CliRunner().invoke(app, ["export", str(out), "--format", format, "--overwrite"]).exit_code == 0
    assert (out / file).read_text() != "corrected"


def test_unknown_format_and_table_path_are_rejected(out):
    with pytest.raises(textloc.TextlocError, match="choose from text"):
        textloc.export(out, "hocr")
    with pytest.raises(textloc.TextlocError, match="part of the result"):
        textloc.export(out, "csv", out / "words", overwrite=True)


def test_alto_blocks_match_layout(tmp_path):
    words = build_words("one two\nthree\nfour")
    words.block[:] = 0, 0, 0, 1
    textloc.export(build_annotated_source(tmp_path, make_page("a.png", words)), "alto")
    blocks = ElementTree.parse(tmp_path / "out/alto/a.xml").findall(".//TextBlock", ALTO)
    assert [[len(line.findall("String", ALTO)) for line in block] for block in blocks] == [[2, 1], [1]]
    assert [blocks[0].get(name) for name in ("HPOS", "VPOS", "WIDTH", "HEIGHT")] == ["10", "10", "190", "70"]


def test_text_pages_are_separated_by_form_feeds(tmp_path):
    book = [
        make_page("b.pdf", build_words(text), page) for page, text in enumerate(["", "a bro-\nken word\n東京", "", "z"])
    ]
    images = [make_page("a.jpg", build_words("Café _ 1")), make_page("blank.jpg", build_words(""))]
    failed = make_page("bad.jpg", build_words(""))._replace(error="empty file")
    out = build_annotated_source(tmp_path, book[0]._replace(error="damaged"), *book[1:], *images, failed)
    textloc.export(out, "text")
    texts = {file.name: file.read_text("utf-8") for file in out.rglob("*.txt")}
    assert texts == {"a.txt": "Café 1\n", "blank.txt": "", "b.txt": "\fa broken\nword\n東京\n\f\fz\n"}


@pytest.mark.parametrize("format", ["text", "pdf"])
def test_text_formats_reject_no_read_result(out, format):
    run = json.loads((out / "run.json").read_text())
    (out / "run.json").write_text(json.dumps(run | {"settings": {"read": False}}))
    with pytest.raises(textloc.TextlocError, match="--no-read"):
        textloc.export(out, format)


def test_geojson_has_point_per_located_image(tmp_path):
    location = {"latitude": 51.5, "longitude": -0.125}
    extra_columns = {
        "taken": datetime(2024, 5, 6, 7, 8, 9),
        "id": "007",
        "lines": float("nan"),
        "day": date(2024, 1, 2),
    }
    out = build_annotated_source(
        tmp_path,
        make_page("a.jpg", build_words('Café "1"\n_\nOpen'), **location, **extra_columns),
        make_page("nowhere.jpg", build_words("lost")),
        make_page("b.tif", build_words("one"), latitude=0.0, longitude=0.0),
        make_page("b.tif", build_words("two"), page=1, latitude=0.0, longitude=0.0),
        make_page("blank.jpg", build_words(""), **location),
        passthrough_schema=pa.schema({"id": pa.string(), "lines": pa.float64(), "day": pa.date32()}),
    )
    textloc.export(out, "geojson")
    collection = json.loads((out / "images.geojson").read_text("utf-8"))
    first, *others = collection["features"]
    assert (collection["type"], first["type"]) == ("FeatureCollection", "Feature")
    assert first["geometry"] == {"type": "Point", "coordinates": [-0.125, 51.5]}
    assert first["properties"] == {
        **{"image": "a.jpg", "taken": "2024-05-06T07:08:09", "lines": ['Café "1"', "Open"]},
        **{"id": "007", "source_lines": None, "day": "2024-01-02"},
    }
    assert [feature["properties"]["lines"] for feature in others] == [["one", "two"], []]


def test_geojson_without_locations_suggests_gps_option(out):
    with pytest.raises(textloc.TextlocError, match="--gps"):
        textloc.export(out, "geojson")
    assert not (out / "images.geojson").exists()


def test_manifest_is_never_overwritten(tmp_path):
    (manifest := tmp_path / "list.csv").write_text("a.jpg")
    with pytest.raises(textloc.TextlocError, match="one of the originals"):
        textloc.export(build_result(tmp_path / "out", {"a.jpg": "x"}, source=manifest), "csv", manifest, overwrite=True)
    assert manifest.read_text() == "a.jpg"


FULL_DISK = """
import resource, sys, textloc
from textloc.exporters import FORMATS, pdf
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
for format in FORMATS:
    for directory in "new", "earlier":
        try:
            textloc.export(f"{sys.argv[1]}/out", format, f"{sys.argv[1]}/{directory}/{format}", overwrite=True)
        except textloc.TextlocError as error:
            print(error)
"""


def test_full_disk_preserves_previous_export(tmp_path):
    """A limit on a file's size stands in for a full disk: the first image's file fits, and the second's does not."""
    location = {"latitude": 1.0, "longitude": 2.0}
    long = np.random.default_rng(0).bytes(20_000).hex("\n", 100)
    out = build_annotated_source(
        tmp_path, make_page("a.png", build_words("x"), **location), make_page("b.png", build_words(long), **location)
    )
    for format in FORMATS:
        textloc.export(out, format, tmp_path / "earlier" / format)
    earlier = {path: b"corrected" for path in (tmp_path / "earlier").rglob("*") if path.is_file()}
    for path, content in earlier.items():
        path.write_bytes(content)
    run = subprocess.run([sys.executable, "-c", FULL_DISK, tmp_path], capture_output=True, text=True, check=True)
    assert [line.split(": ")[-1] for line in run.stdout.splitlines()] == ["file too large"] * 2 * len(FORMATS)
    assert not list((tmp_path / "new").iterdir())
    assert {path: path.read_bytes() for path in (tmp_path / "earlier").rglob("*") if path.is_file()} == earlier
