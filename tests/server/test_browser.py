"""The server's page in Chromium."""

from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from result_builders import IMAGE_SIZE, MARKUP, MARKUP_NAME, build_result, build_words
from server_helpers import build_large_result, commit_partition
from synthetic_images import render_text_image

import textloc
from textloc.core.geometry import boxes_to_quads
from textloc.server.app import PAGE_SIZE

PHONE = {"width": 390, "height": 800}
CHINESE_RUN = "本市新建的公共图书馆将于下个月正式向全体市民免费开放并提供北京大学的文献检索服务"


def is_inside(inner, outer):
    """Return whether one locator's box lies within another's, to a pixel."""
    a, b = inner.bounding_box(), outer.bounding_box()
    return all(
        b[start] - 1 <= a[start] and a[start] + a[size] <= b[start] + b[size] + 1
        for start, size in (("x", "width"), ("y", "height"))
    )


def poll_now(page):
    """Run the page's poll at once instead of waiting for its timer."""
    page.evaluate("pollServer()")


@pytest.fixture
def small_print_result(tmp_path):
    """Pages with 10-pixel text whose hit is late in a long caption, or inside a Chinese run."""
    Image.new("RGB", IMAGE_SIZE, "white").save(tmp_path / "a.png")
    Image.new("RGB", IMAGE_SIZE, "white").save(tmp_path / "b.png")
    text = " ".join(["Donaudampfschifffahrtsgesellschaft"] * 199 + ["needle"])
    corners = np.array([(60 * (index % 10), 23 * (index // 10)) for index in range(200)])
    pages = {
        "a.png": build_words(text, boxes_to_quads(np.hstack([corners, corners + np.array([50, 10])]))),
        "b.png": build_words(CHINESE_RUN, boxes_to_quads(np.array([(20, 100, 20 + 10 * len(CHINESE_RUN), 110)]))),
    }
    return build_result(tmp_path / "out", pages, source=tmp_path)


def test_search_state_survives_reload_and_back(sign_result, start_server, open_page):
    page = open_page(start_server(sign_result).url, permissions=["clipboard-read"])
    expect(page.locator(".card")).to_have_count(7)
    page.keyboard.type("today xyzzy")
    expect(page.locator(".empty")).to_be_visible()
    page.locator("#q").fill("today bread")
    expect(page.locator("mark")).to_have_text(["Bread", "Today"])
    expect(page.locator(".card .hit")).to_have_count(2)
    page.locator(".card").click()
    expect(page.locator("dialog .hit")).to_have_count(2)
    page.reload()
    page.get_by_text("Copy text").click()
    assert page.evaluate("navigator.clipboard.readText()") == "Fresh Bread\nToday"
    page.get_by_label("Boxes").uncheck()
    expect(page.locator("dialog polygon").first).to_be_hidden()
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    expect(page.locator("#q")).to_have_value("today bread")
    page.get_by_text("Filters").first.click()
    page.get_by_label("Show").select_option("failed")
    expect(page.locator("#total")).to_have_text("0 images of 7")
    page.go_back()
    expect(page.locator("#total")).to_have_text("1 hit in 1 image of 7")


def test_keyboard_opens_zooms_and_pages_on_phone(tmp_path, start_server, open_page):
    render_text_image().image.save(tmp_path / "book.tif", append_images=[render_text_image().image])
    output_directory = build_result(
        tmp_path / "out", {("book.tif", 0): "first", ("book.tif", 1): "שלום עולם!"}, source=tmp_path
    )
    page = open_page(start_server(output_directory).url, viewport={"width": 390, "height": 800})
    expect(page.get_by_role("figure")).to_have_count(2)  # a key that comes before the results has nowhere to go
    for key in "ArrowDown", "Enter":
        page.keyboard.press(key)
    expect(page.locator("dialog .text")).to_have_text("first")
    image = page.locator("dialog image")
    assert image.bounding_box()["width"] == pytest.approx(390, abs=1)
    page.keyboard.press("+")
    assert image.bounding_box()["width"] > 500
    page.keyboard.press("PageDown")
    expect(page.locator("dialog .text")).to_have_text("שלום עולם!")
    first_letter = "it => { const range = new Range(); range.setStart(it.firstChild, 0); range.setEnd(it.firstChild, 1)"
    assert page.locator("dialog .text").evaluate(first_letter + "; return range.getBoundingClientRect().x }") > 300
    page.keyboard.press("Escape")
    expect(page.locator(".card").nth(1)).to_be_focused()
    expect(page.locator(".card").nth(1)).to_have_css("outline-style", "solid")
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_infinite_scroll_and_live_updates(tmp_path, start_server, open_page):
    page = open_page(start_server(output_directory := build_result(tmp_path / "out", finished=False)).url)
    commit_partition(output_directory, 0, {f"{number:03}.jpg": "x" for number in range(130)})
    expect(page.locator("#total")).to_have_text("130 images · the job has not finished", timeout=20_000)
    for count in 2 * PAGE_SIZE, 130:
        page.locator(".card").last.scroll_into_view_if_needed()
        expect(page.locator(".card")).to_have_count(count)
    assert page.locator(".file").all_text_contents() == sorted(textloc.search(output_directory, "x")["image"])


def test_markup_is_escaped(sign_result, start_server, open_page):
    page = open_page(start_server(sign_result).url)
    page.locator("#q").fill(MARKUP)
    expect(page.locator("mark")).to_have_text([MARKUP])
    page.locator(".card").click()
    expect(page.locator("dialog h2")).to_have_text(MARKUP_NAME)
    page.reload()
    expect(page.locator("dialog .text")).to_have_text(MARKUP)
    assert page.title().startswith("textloc")
    assert page.locator("img, [onload], [onerror]").count() == 0


@pytest.mark.parametrize("query", ["needle", "北京大学"])
def test_hit_is_legible_on_phone_card_and_in_viewer(small_print_result, start_server, open_page, query):
    page = open_page(f"{start_server(small_print_result).url}&q={query}", viewport=PHONE)
    expect(page.locator(".card mark")).to_have_text([query])
    assert is_inside(page.locator(".card mark"), page.locator(".caption"))
    hit = page.locator(".card .hit polygon")
    assert is_inside(hit, page.locator(".thumbnail")) and hit.bounding_box()["height"] >= 12

    page.locator(".card").click()
    expect(page.locator("dialog mark")).to_have_text([query])
    assert is_inside(page.locator("dialog mark"), page.locator("dialog aside"))
    hit = page.locator("dialog .hit polygon")
    heights = [hit.bounding_box()["height"]]
    for _ in range(2):
        assert is_inside(hit, page.locator(".viewport"))
        page.keyboard.press("+")
        heights.append(hit.bounding_box()["height"])
    assert 30 <= heights[0] < heights[1] < heights[2]


def test_escape_reveals_last_viewed_card_and_double_click_needs_one_escape(tmp_path, start_server, open_page):
    page = open_page(f"{start_server(build_large_result(tmp_path)).url}&q=x", viewport={"width": 390, "height": 500})
    page.locator(".card").first.dblclick()
    expect(page.locator("dialog h2")).to_have_text("000.jpg")
    for _ in range(7):
        page.keyboard.press("ArrowRight")
    expect(page.locator("dialog h2")).to_have_text("007.jpg")
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_be_hidden()
    expect(page.locator(".card").nth(7)).to_be_focused()
    expect(page.locator(".card").nth(7)).to_be_in_viewport(ratio=0.9)


def test_next_pressed_twice_turns_two_pages(tmp_path, start_server, open_page):
    build_result(tmp_path, {("book.pdf", index): f"page{index + 1}" for index in range(6)})
    page = open_page(f"{start_server(tmp_path).url}&image=book.pdf")
    page.locator("#page-next").dblclick()
    expect(page.locator("dialog .text")).to_have_text("page3")
    for number in 4, 5:
        page.keyboard.press("Enter")
        expect(page.locator("dialog .text")).to_have_text(f"page{number}")


def test_back_and_reload_restore_position_in_long_list(tmp_path, start_server, open_page):
    page = open_page(start_server(build_large_result(tmp_path)).url)
    page.locator(".card").last.scroll_into_view_if_needed()
    page.locator(".card").nth(70).scroll_into_view_if_needed()
    position = page.evaluate("scrollY")
    page.evaluate("queryInput.value = 'sign2'; submitSearch()")
    expect(page.locator("#total")).to_contain_text("hits")
    for navigate in page.go_back, page.reload:
        navigate()
        expect(page.locator(".card").nth(70)).to_be_in_viewport()
        assert page.evaluate("scrollY") == position


def test_results_and_filters_update_after_viewing_and_scrolling(tmp_path, start_server, open_page):
    pages = {f"old/{number:02}.jpg": "sign" for number in range(20)}
    output_directory = build_result(tmp_path / "out", pages, finished=False)
    page = open_page(start_server(output_directory).url)
    page.locator(".card").first.click()
    expect(page.locator("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator(".card").first).to_be_focused()
    commit_partition(output_directory, 1, {"a/1.jpg": "sign"})
    poll_now(page)
    expect(page.locator("#total")).to_contain_text("21 images")
    expect(page.locator(".card").nth(1)).to_be_focused()

    page.locator(".card").last.scroll_into_view_if_needed()
    commit_partition(output_directory, 2, {"z/1.jpg": "sign"})
    poll_now(page)
    expect(page.locator("[name=folder] option")).to_have_text(["All folders", "a", "old", "z"])
    expect(page.locator(".card")).to_have_count(21)
    page.get_by_text("Show new results").click()
    expect(page.locator(".card")).to_have_count(22)


def test_page_recovers_after_server_restart(sign_result, start_server, open_page):
    server = start_server(sign_result)
    page = open_page(server.url, expected_errors="Failed to load resource")
    expect(page.locator(".card svg")).to_have_count(4)
    server.stop()
    page.locator("#q").fill("bread")
    expect(page.locator("#results")).to_contain_text("not responding")
    assert start_server(sign_result, port=server.port).url != server.url
    poll_now(page)
    expect(page.locator(".card .hit")).to_have_count(1)
    expect(page.get_by_text("not responding")).to_have_count(0)


def test_date_filter_uses_browser_time_zone(tmp_path, start_server, open_page):
    dates = {"a.jpg": {"modified": datetime(2024, 3, 2, 2, 30, tzinfo=UTC)}}
    server = start_server(build_result(tmp_path, {"a.jpg": "x"}, extra_columns=dates))
    page = open_page(f"{server.url}&since=2024-03-01&until=2024-03-01", timezone_id="America/Los_Angeles")
    page.locator(".card").click()
    expect(page.locator("dialog")).to_contain_text("modified 2024-03-01")


def test_result_on_s3_is_served_with_token_on_another_address(sign_result, s3, bucket, start_server, open_page):
    s3.put(str(sign_result), f"{bucket}/out", recursive=True)
    page = open_page(f"{start_server(f's3://{bucket}/out', host='127.0.0.2').url}&q=bread")
    assert page.url.startswith("http://127.0.0.2:") and "token" not in page.url
    expect(page.locator(".card image")).to_have_count(1)
    page.locator(".card").click()
    expect(page.locator("dialog mark")).to_have_text("Bread")
