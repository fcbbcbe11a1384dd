import os
import re
import shlex
from datetime import UTC, datetime
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect
from result_builders import MARKUP, MARKUP_NAME, build_result, build_words, convert_to_format_1
from server_helpers import write_skipped_files
from synthetic_images import render_text_image
from typer.testing import CliRunner

import textloc
from textloc.cli import app
from textloc.core.geometry import boxes_to_quads
from textloc.visualization.figure import Outline, Viewport, build_figure, compute_hit_viewport


def get_visible_names(page, grid="#gallery"):
    return page.locator(f"{grid} figure:visible .name").all_text_contents()


def test_report_lists_totals_error_groups_and_images(sign_result, open_page):
    page = open_page(CliRunner().invoke(app, ["report", str(sign_result)]).stdout.strip())
    assert page.locator("#totals dd").all_inner_texts() == ["7", "3", "6", "3", "50.0", "4.0 s"]
    assert page.locator("#errors summary").first.inner_text() == "2 images truncated after 12 bytes"
    files = ["half12.jpg", "half34567.jpg: truncated after 34567 bytes", "empty.jpg"]
    assert page.locator("#errors li").all_inner_texts() == files
    assert get_visible_names(page) == [MARKUP_NAME, "bakery.png", "cafe.png", "blank.png"]
    assert (page.locator("#gallery image").count(), page.locator("#gallery polygon").count()) == (4, 6)
    assert page.locator("#sample").count() == 0


def test_gallery_filters_and_opens_viewer(sign_result, open_page):
    page = open_page(textloc.report(sign_result))
    page.locator("#filter").press_sequentially("today BRE")
    assert get_visible_names(page) == ["bakery.png"]
    assert sorted(page.locator(".filter-match text").all_text_contents()) == ["Bread", "Today"]
    page.locator("#filter").fill("open cafè")
    assert get_visible_names(page) == ["cafe.png"]
    page.locator("figure:visible .thumbnail").click()
    assert page.locator("dialog[open] polygon").count() == 2
    assert page.locator("dialog .text").inner_text() == "Café Open"
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    assert get_visible_names(page) == ["cafe.png"]


def test_filter_hint_gives_working_search_command(tmp_path, open_page):
    output_directory = build_result(tmp_path / "my result", {f"{number}.jpg": f"Joe's{number}" for number in range(3)})
    page = open_page(textloc.report(output_directory, images=1))
    page.locator("#filter").fill("joe's0")
    command = shlex.split(page.locator("#hint code").first.inner_text())
    assert CliRunner().invoke(app, command[1:]).stdout.startswith("0.jpg")


def test_card_shows_name_link_and_page_on_phone(tmp_path, open_page):
    name = "a long name of a folder/" * 4 + "scan 17.tif"
    (file := tmp_path / name).parent.mkdir(parents=True)
    render_text_image().image.save(file, append_images=[render_text_image().image])
    output_directory = build_result(tmp_path / "out", {(name, 0): "one", (name, 1): "two"}, source=tmp_path)
    page = open_page(textloc.report(output_directory), viewport={"width": 390, "height": 800})
    assert page.locator(".page").all_text_contents() == ["page 1 of 2", "page 2 of 2"]
    assert page.locator(".original").first.evaluate("link => link.href") == file.as_uri()
    assert page.locator(".file").first.evaluate("it => it.scrollWidth <= it.clientWidth && it.clientHeight < 25")
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_limited_gallery_reports_full_totals(tmp_path, open_page):
    output_directory = build_result(tmp_path, {f"{number}.jpg": "exit exit" for number in range(9)})
    CliRunner().invoke(
        app, ["search", str(output_directory), "exit", "--limit", "3", "--html", str(output_directory / "hits.html")]
    )
    assert open_page(output_directory / "hits.html").locator("#total").inner_text().startswith("18 hits in 9 images")


def test_text_labels_do_not_overlap():
    corners = np.random.default_rng(0).uniform(0, 500, (60, 2))
    words = [Outline(quad, "word") for quad in boxes_to_quads(np.hstack([corners, corners + np.array([60, 20])]))]
    labels = [
        overlay.text_label
        for overlay in build_figure(Viewport(0, 0, 640, 640), None, words).overlays
        if overlay.text_label.fits
    ]
    assert 30 < len(labels) < 60
    label_boxes = [
        (label.x, label.y, label.x + 2.8 * label.font_size, label.y + 1.2 * label.font_size) for label in labels
    ]
    for index, (x0, y0, x1, y1) in enumerate(label_boxes):
        for other in [*label_boxes[:index], *(np.hstack([corners + 3.01, corners + np.array([56.99, 16.99])]))]:
            assert min(x1, other[2]) <= max(x0, other[0]) or min(y1, other[3]) <= max(y0, other[1])


@pytest.mark.parametrize("box", [(0, 0, 90, 20), (3900, 2970, 4000, 3000), (100, 1000, 1500, 1020), (5, 5, 3000, 900)])
def test_hit_viewport_makes_word_legible(box):
    x, y, width, height = compute_hit_viewport(4000, 3000, boxes_to_quads(np.array([box])))
    assert 0 <= x <= box[0] and 0 <= y <= box[1] and box[2] <= x + width <= 4000 and box[3] <= y + height <= 3000
    assert width <= max(20 * (box[3] - box[1]), 1.2 * (box[2] - box[0]))


def test_markup_is_escaped(sign_result, open_page, tmp_path):
    CliRunner().invoke(app, ["search", str(sign_result), MARKUP, "--html", str(tmp_path / "hits.html")])
    for path in textloc.report(sign_result), tmp_path / "hits.html":
        page = open_page(path)
        assert page.title().startswith("textloc")
        assert page.locator("img, [onload], [onerror]").count() == 0
        assert page.locator(".caption").first.text_content() == MARKUP
        assert get_visible_names(page)[0] == MARKUP_NAME


def test_search_writes_gallery_with_highlighted_hits(sign_result, open_page, tmp_path):
    CliRunner().invoke(app, ["search", str(sign_result), "fresh bred", "--html", str(tmp_path / "hits.html")])
    page = open_page(tmp_path / "hits.html")
    assert get_visible_names(page) == ["bakery.png"]
    assert sorted(page.locator(".hit text").all_text_contents()) == ["Bread", "Fresh"]


def test_ground_truth_adds_scores_curve_and_worst_images(sign_result, open_page, tmp_path):
    truth = textloc.export(sign_result, "icdar2015", tmp_path / "truth")
    (tmp_path / "truth/gt_blank.txt").write_text("10,10,90,10,90,40,10,40,missed\n")
    page = open_page(textloc.report(sign_result, truth))
    assert page.locator("#scores dd").all_inner_texts() == ["0.75"] * 3
    assert page.locator("#curve polyline").bounding_box()["width"] > 150
    assert get_visible_names(page, "#worst") == ["blank.png"]
    assert page.locator("#worst .label text").all_text_contents() == ["missed"]


def test_large_result_is_sampled_from_all_partitions(tmp_path, open_page):
    partitions = [
        {f"{partition}/{number}.jpg": "word" * (number % 2) for number in range(100)} for partition in range(3)
    ]
    page = open_page(textloc.report(build_result(tmp_path, *partitions), images=20))
    assert "20 of the 150 images with words" in page.locator("#sample").inner_text()
    assert page.locator("#gallery polygon").count() == 20
    assert {name[0] for name in get_visible_names(page)} == {"0", "1", "2"}


@pytest.mark.parametrize("is_format_1", [False, True], ids=["format 2", "format 1"])
def test_changed_file_has_no_boxes(sign_result, tmp_path, is_format_1):
    render_text_image("Another sign").image.save(tmp_path / "photos/bakery.png")
    (tmp_path / "photos/cafe.png").unlink()
    textloc.report(convert_to_format_1(sign_result) if is_format_1 else sign_result)
    cards = (sign_result / "report.html").read_text("utf-8").split("<figure")[2:4]
    states = [("<image" in card, "<polygon" in card, "has changed" in card, "has gone" in card) for card in cards]
    assert states == [(True, False, True, False), (False, True, False, True)]
    with pytest.raises(textloc.TextlocError, match="has changed"):
        textloc.draw(sign_result, "bakery.png")


@pytest.mark.parametrize("is_format_1", [False, True], ids=["format 2", "format 1"])
def test_changed_exif_orientation_is_detected(tmp_path, is_format_1):
    def save(orientation):
        (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
        render_text_image().image.save(tmp_path / "a.jpg", exif=exif)

    save(1)
    os.utime(tmp_path / "a.jpg", (0, 1e9))
    more = {"a.jpg": {"modified": datetime.fromtimestamp(1e9, UTC)}}
    output_directory = build_result(tmp_path / "out", {"a.jpg": "word"}, source=tmp_path, extra_columns=more)
    textloc.report(convert_to_format_1(output_directory) if is_format_1 else output_directory)
    assert "has changed" not in (output_directory / "report.html").read_text("utf-8")
    save(3)
    textloc.report(output_directory)
    assert "has changed" in (output_directory / "report.html").read_text("utf-8")


def test_empty_result_has_report(tmp_path):
    textloc.report(build_result(tmp_path, finished=False))
    assert "has not finished" in (tmp_path / "report.html").read_text()


def test_report_overwrites_only_textloc_pages(sign_result, tmp_path):
    (foreign_page := tmp_path / "index.html").write_text("<title>textloc: my notes</title>")
    with pytest.raises(textloc.TextlocError, match="not written by textloc"):
        textloc.report(sign_result, to=foreign_page)
    assert CliRunner().invoke(app, ["search", str(sign_result), "bread", "--html", str(foreign_page)]).exit_code
    assert foreign_page.read_text() == "<title>textloc: my notes</title>"
    with pytest.raises(textloc.TextlocError, match=r"\.html"):
        textloc.report(sign_result, to=tmp_path / "photos/cafe.png")


def test_draw_accepts_result_or_image_with_table(sign_result, tmp_path):
    def get_svg_texts(drawing):
        return [text.text for text in ElementTree.fromstring(drawing._repr_svg_()).iterfind(".//{*}text")]

    assert get_svg_texts(textloc.draw(sign_result, MARKUP_NAME)) == [MARKUP]
    hits = textloc.search(sign_result, "fresh bread")
    for image in tmp_path / "photos/bakery.png", render_text_image().pixels, render_text_image().to_bytes():
        assert get_svg_texts(textloc.draw(image, hits)) == ["Fresh Bread"]
    with pytest.raises(textloc.TextlocError, match="no image named"):
        textloc.draw(sign_result, "absent.png")


def build_form_result(tmp_path):
    """Build a result of one page with 400 words, of which only the 390th is `needle`."""
    corners = np.array([(30 * (index % 20), 23 * (index // 20)) for index in range(400)])
    text = " ".join(["field"] * 389 + ["Needle"] + ["field"] * 10)
    words = build_words(text, boxes_to_quads(np.hstack([corners, corners + np.array([25, 10])])))
    render_text_image("").image.save(tmp_path / "form.png")
    return build_result(tmp_path / "out", {"form.png": words}, source=tmp_path)


def test_filter_marks_word_past_outline_limit(tmp_path, open_page):
    page = open_page(textloc.report(build_form_result(tmp_path)), viewport={"width": 390, "height": 800})
    page.locator("#filter").fill("needle")
    assert page.locator(".card .filter-match polygon").get_attribute("points").startswith("270 437")
    assert page.locator(".caption mark").inner_text() == "Needle"
    assert page.locator(".caption mark").bounding_box()["x"] < 200
    page.locator(".thumbnail").click()
    expect(page.locator("dialog mark")).to_be_in_viewport()
    assert page.locator("dialog .filter-match polygon").bounding_box()["height"] >= 30


def test_worst_form_has_all_boxes_and_curve_has_thresholds(tmp_path, open_page):
    output_directory = build_form_result(tmp_path)
    truth = textloc.export(output_directory, "icdar2015", tmp_path / "truth")
    with (tmp_path / "truth/gt_form.txt").open("a") as file:
        file.write("610,460,630,460,630,470,610,470,missed\n")
    page = open_page(textloc.report(output_directory, truth))
    assert (page.locator("#worst .word").count(), page.locator("#worst .label").count()) == (400, 401)
    thresholds = [float(text) for text in page.locator("#curve .threshold").all_text_contents()]
    assert len(thresholds) >= 3 and thresholds == sorted(thresholds)


@pytest.mark.parametrize("is_beside_result", [True, False])
def test_pages_contain_no_absolute_path(tmp_path, is_beside_result):
    home = tmp_path / "Alice O'Hara"
    (source := home / "photos").mkdir(parents=True)
    for file in source / "a.png", home / "outside.png":
        render_text_image().image.save(file)
    pages = dict.fromkeys(["a.png", str(source / "a.png"), str(home / "outside.png")], "sign")
    pages[str(home / "b.png")] = OSError(f"cannot open '{home / 'b.png'}' or C:\\Users\\Alice\\b.png")
    output_directory = build_result(home / "out", pages, source=source)
    write_skipped_files(output_directory, {str(home / "notes.txt"): "not an image"})
    (home / "labels.csv").write_text("image,x0,y0,x1,y1\na.png,1,1,9,9\nabsent.png,1,1,9,9")
    directory = output_directory if is_beside_result else tmp_path
    textloc.report(output_directory, home / "labels.csv", to=directory / "report.html", images=2)
    CliRunner().invoke(app, ["search", str(output_directory), "sign", "--html", str(directory / "hits.html")])
    for name in "report.html", "hits.html":
        text = re.sub('base64,[^"]*', "", (directory / name).read_text("utf-8"))
        assert "Alice" not in text and tmp_path.name not in text
    assert "outside.png" in text and ('href="../photos/a.png"' in text) == is_beside_result


def test_report_lists_skipped_files_by_reason(sign_result, open_page):
    write_skipped_files(sign_result, {"a.mp4": "video", "b.mov": "video", MARKUP_NAME: "not an image"})
    page = open_page(textloc.report(sign_result))
    assert page.locator("#skipped summary").all_inner_texts() == ["2 files video", "1 file not an image"]
    assert page.locator("#skipped li").all_inner_texts() == ["a.mp4", "b.mov", MARKUP_NAME]
