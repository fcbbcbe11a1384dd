import hashlib
import io
import json
import re
import shutil
import tarfile
import unicodedata
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from result_builders import build_result, build_words, convert_to_format_1
from server_helpers import build_large_result, create_client, request_results, write_skipped_files
from synthetic_images import render_text_image
from typer.testing import CliRunner

import textloc
from textloc.cli import app
from textloc.server.app import PAGE_SIZE

DECOMPOSED_NAME = unicodedata.normalize("NFD", "Zürich 1.jpg")


def test_paginated_results_equal_search_order(tmp_path):
    client = create_client(output_directory := build_large_result(tmp_path))
    for query in "sign", "x sign2", "s1gn1", "absent":
        expected = list(dict.fromkeys(textloc.search(output_directory, query)["image"]))
        pages = [request_results(client, q=query, start=start) for start in range(0, 150, PAGE_SIZE)]
        assert [name for _, names in pages for name in names] == expected
        assert {total for total, _ in pages} == {len(expected)}
    assert request_results(client) == (130, [f"{number:03}.jpg" for number in range(PAGE_SIZE)])


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"folder": "trip/"}, ["trip/a.jpg", "trip/day 2/b.jpg"]),
        ({"folder": "trip/", "q": "exit"}, ["trip/a.jpg"]),
        ({"name": "B.JPG"}, ["trip/day 2/b.jpg"]),
        ({"since": "2020-05-31", "until": "2020-05-31"}, ["trip/a.jpg"]),
        ({"since": "2020-06-01"}, ["trips/c.jpg"]),
        ({"until": "1970-01-01"}, ["trip/day 2/b.jpg"]),
        ({"script": "Cyrl"}, ["trip/day 2/b.jpg"]),
        ({"show": "failed"}, ["bad.jpg"]),
        ({"show": "blank"}, ["empty.jpg"]),
        ({"show": "text", "order": "newest"}, ["trips/c.jpg", "trip/a.jpg", "trip/day 2/b.jpg"]),
        ({"order": "oldest"}, ["trip/day 2/b.jpg", "trip/a.jpg", "trips/c.jpg", "bad.jpg", "empty.jpg"]),
        ({"q": "exit", "exact": "1"}, ["trip/a.jpg"]),
        ({"since": "yesterday"}, []),
        ({"q": "x" * 201}, []),
    ],
)
def test_filters(tmp_path, parameters, expected):
    russian = build_words("Выход")
    russian.script[:] = "Cyrl"
    pages = {"trips/c.jpg": "Exits", "empty.jpg": "", "trip/day 2/b.jpg": russian, "trip/a.jpg": "Exit"}
    copied = {"modified": datetime(2024, 1, 1, tzinfo=UTC)}
    dates = {"trip/a.jpg": copied | {"taken": datetime(2020, 5, 31, 23, 59)}, "trips/c.jpg": copied}
    dates["trip/day 2/b.jpg"] = {"taken": datetime(1931, 1, 1)}
    client = create_client(build_result(tmp_path, pages, {"bad.jpg": OSError("cut short")}, extra_columns=dates))
    assert request_results(client, **parameters) == (len(expected), expected)
    assert re.findall('value="(trip[^"]*|Cyrl)"', client.get("/").text) == ["trip/", "trip/day 2/", "trips/", "Cyrl"]


def test_index_tracks_new_superseded_and_compacted_rows(tmp_path):
    client = create_client(build_result(tmp_path, finished=False))
    assert request_results(client) == (0, [])
    first, second = {"a.jpg": "old sign", "b.jpg": "sign"}, {"a.jpg": "new sign", "c.jpg": "sign"}
    build_result(tmp_path, first, finished=False)
    assert request_results(client, q="old") == (1, ["a.jpg"])
    build_result(tmp_path, first, second, finished=False)
    assert (request_results(client, q="old"), request_results(client, q="sign")) == (
        (0, []),
        (3, ["a.jpg", "b.jpg", "c.jpg"]),
    )
    build_result(tmp_path, first, second, first | second)
    for file in tmp_path.glob("*/part-0000000[01]-*"):
        file.unlink()
    assert request_results(client, q="sign")[0] == 3
    assert "new sign" in client.get("/viewer?image=a.jpg").text


def test_archive_member_is_served_at_full_size_and_as_original(tmp_path):
    data = render_text_image().to_bytes("TIFF")
    with tarfile.open(tmp_path / "shard.tar", "w") as tar:
        (member := tarfile.TarInfo("día/a.tif")).size = len(data)
        tar.addfile(member, io.BytesIO(data))
    name = {"image": "shard.tar/día/a.tif"}
    more = {name["image"]: {"sha256": hashlib.sha256(data).hexdigest()}}
    client = create_client(
        build_result(tmp_path / "out", {name["image"]: "Bread"}, source=tmp_path, extra_columns=more)
    )
    assert "data:image/jpeg" in client.get("/preview", query_string=name).text
    assert Image.open(io.BytesIO(client.get("/picture", query_string=name).data)).size == (640, 480)
    original = client.get("/original", query_string=name)
    assert (original.data, original.mimetype) == (data, "application/octet-stream")
    assert original.headers["Content-Disposition"] == "attachment; filename=a.tif"


def test_changed_or_deleted_file_invalidates_cache(sign_result, tmp_path):
    client, file = create_client(sign_result), tmp_path / "photos/cafe.png"

    def get_view_states():
        texts = [client.get(f"/{view}?image=cafe.png&word=0").text for view in ("preview", "viewer")]
        return {("<polygon" in text, "has changed" in text, "has gone" in text) for text in texts}

    assert get_view_states() == {(True, False, False)}
    data = file.read_bytes()
    render_text_image("Closed").image.save(file)
    assert get_view_states() == {(False, True, False)}
    file.unlink()
    assert get_view_states() == {(True, False, True)}
    file.write_bytes(data)
    assert get_view_states() == {(True, False, False)}


def test_only_result_images_are_served_and_nothing_is_written(sign_result, tmp_path):
    for name in "photos/empty.jpg", "photos/cafe.png":  # one that failed, and one that is no image any more
        (tmp_path / name).write_text("private")
    for name in "photos/unlisted.png", "outside.png":
        shutil.copy(tmp_path / "photos/bakery.png", tmp_path / name)
    before, client = sorted(tmp_path.rglob("*")), create_client(sign_result)
    for name in "unlisted.png", "../outside.png", str(tmp_path / "outside.png"), "empty.jpg", "cafe.png", "":
        for view in "picture", "original":
            assert client.get(f"/{view}", query_string={"image": name}).status_code == 404
    assert client.get("/picture?image=bakery.png&page=2").status_code == 404
    assert client.post("/").status_code == 405
    assert sorted(tmp_path.rglob("*")) == before


def test_format_1_url_queries_are_not_shown(tmp_path):
    names = ["unknown://photos/get?key=SECRET1", "unknown://photos/get?key=SECRET2"]
    failed = {"unknown://photos/b.jpg?pass=SECRET": OSError("cannot read unknown://photos/b.jpg?pass=SECRET")}
    output_directory = convert_to_format_1(build_result(tmp_path, dict.fromkeys(names, "sign") | failed))
    run = json.loads((output_directory / "run.json").read_text())
    (output_directory / "run.json").write_text(json.dumps(run | {"source": "unknown://photos/list.txt?hmac=SECRET"}))
    total, shown = request_results(client := create_client(output_directory))
    texts = [client.get(view, query_string={"image": name}).text for view in ("/", "/viewer") for name in shown]
    texts.append(
        CliRunner()
        .invoke(app, ["search", str(output_directory), "sign", "--html", str(output_directory / "hits.html")])
        .stdout
    )
    textloc.report(output_directory)
    texts += [(output_directory / name).read_text("utf-8") for name in ("hits.html", "report.html")]
    assert total == len(set(shown)) == 3
    assert all("photos/" in text.replace("</bdi>", "") and "SECRET" not in text for text in texts)


def test_totals_equal_those_of_the_command(tmp_path):
    build_result(tmp_path, {"a.jpg": "exit x exit", "b.jpg": "exit", "c.jpg": "", "exits.jpg": ""})
    text = create_client(tmp_path).get("/results?q=exit").text
    assert "<b>3 hits in 2 images</b> of 4, and 1 more by file name" in text
    assert "3 hits in 2 images" in CliRunner().invoke(app, ["search", str(tmp_path), "exit"]).stderr


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"q": "IMG_0042.jpg"}, ["trip/IMG_0042.JPG", "label.jpg"]),
        ({"q": "img_0042"}, ["trip/IMG_0042.JPG", "label.jpg", "trip/IMG_00421.JPG"]),
        ({"q": "trip/IMG_00421"}, ["trip/IMG_00421.JPG"]),
        ({"q": "trip"}, []),
        ({"q": "book"}, ["book.pdf"]),
        ({"q": "boo", "exact": "1"}, []),
        ({"q": "broken.png"}, ["broken.png"]),
        ({"q": "Zürich"}, [DECOMPOSED_NAME]),
        ({"name": "Zürich"}, [DECOMPOSED_NAME]),
        ({"name": "ZURICH"}, [DECOMPOSED_NAME]),
        ({"name": unicodedata.normalize("NFD", "서울")}, ["서울.jpg"]),
        ({"name": "부산"}, [unicodedata.normalize("NFD", "부산.jpg")]),
    ],
)
def test_file_names_are_searchable(tmp_path, parameters, expected):
    names = ["trip/IMG_0042.JPG", "trip/IMG_00421.JPG", DECOMPOSED_NAME, "서울.jpg", ("book.pdf", 0), ("book.pdf", 1)]
    pages = dict.fromkeys([*names, unicodedata.normalize("NFD", "부산.jpg")], "x")
    build_result(tmp_path, pages | {"label.jpg": "IMG_0042.jpg", "broken.png": OSError("truncated")})
    assert request_results(create_client(tmp_path), **parameters)[1] == expected


@pytest.mark.parametrize(
    ("time_zone", "day", "expected"),
    [
        ("America/Los_Angeles", "2024-03-01", ["camera.jpg", "saved.jpg"]),
        ("America/Los_Angeles", "2024-03-02", []),
        ("Asia/Tokyo", "2024-03-02", ["saved.jpg"]),
    ],
)
def test_date_filter_uses_local_day(tmp_path, time_zone, day, expected):
    dates = {
        "saved.jpg": {"modified": datetime(2024, 3, 2, 2, 30, tzinfo=UTC)},  # 18:30 the day before in Los Angeles
        "camera.jpg": {"taken": datetime(2024, 3, 1, 0, 30)},
    }
    client = create_client(build_result(tmp_path, dict.fromkeys(dates, "x"), extra_columns=dates))
    client.environ_base["HTTP_X_TIME_ZONE"] = time_zone
    assert request_results(client, since=day, until=day)[1] == expected
    assert (f"modified {day}" in client.get("/viewer?image=saved.jpg").text) == ("saved.jpg" in expected)


def test_malformed_parameters_are_ignored(sign_result):
    client = create_client(sign_result)
    client.environ_base["HTTP_X_TIME_ZONE"] = "../no/such/zone"
    assert request_results(client, since="0001-01-01", until="9999-12-31", start="x", count=-1) == (0, [])
    thumbnail = client.get("/preview?image=cafe.png&word=x&word=1:2&word=99&word=-1&word=0:9:2&word=1")
    assert (thumbnail.status_code, thumbnail.text.count("<polygon")) == (200, 2)


def test_skipped_and_failed_files_are_listed(sign_result):
    write_skipped_files(sign_result, {"clips/a.mp4": "video", "notes.txt": "not an image"})
    client = create_client(sign_result)
    assert re.findall(r'href="\?show=(\w+)">(\d)', client.get("/?q=absent").text) == [("failed", "3"), ("skipped", "2")]
    assert re.findall("<bdi>(.*?)<", client.get("/results?show=skipped").text) == ["clips/a.mp4", "notes.txt"]
    assert "not an image" in (text := client.get("/results?show=skipped&q=NOTES").text) and "a.mp4" not in text


def test_fully_superseded_partition_is_searchable(tmp_path):
    client = create_client(build_result(tmp_path, {"a.jpg": "old"}, {"a.jpg": "new"}, finished=False))
    assert request_results(client, q="a.jpg", name="a") == (1, ["a.jpg"])


def test_video_page_shows_its_frame_and_time(tmp_path):
    from video_helpers import encode_video

    frames = [(seconds, np.full((480, 640, 3), gray, np.uint8)) for seconds, gray in ((0, 20), (65, 200), (68, 90))]
    (tmp_path / "talk.mp4").write_bytes(encode_video(frames))
    times = {"talk.mp4": {"video_start": 65.0, "video_end": 68.0}}
    output_directory = build_result(tmp_path / "out", {"talk.mp4": "agenda"}, source=tmp_path, extra_columns=times)
    client = create_client(output_directory)
    frame = Image.open(io.BytesIO(client.get("/picture?image=talk.mp4").data))
    assert np.mean(frame) == pytest.approx(200, abs=5)
    pages = [client.get(url).text for url in ("/results?q=agenda", "/viewer?image=talk.mp4")]
    pages.append(Path(textloc.report(output_directory)).read_text("utf-8"))
    assert all("1:05\N{EN DASH}1:08" in page for page in pages)
