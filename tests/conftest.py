"""Shared fixtures. Tests that open a page in Chromium are skipped if it is not installed."""

import os
import secrets
import shutil
from pathlib import Path

import fsspec
import pytest
from result_builders import MARKUP, MARKUP_NAME, build_result, build_words
from synthetic_images import render_text_image

from textloc.core.geometry import boxes_to_quads
from textloc.io import storage_path

S3_SECRET = "secret-that-must-not-leak"
SIGNS = {"bakery.png": "Fresh Bread\nToday", "cafe.png": "Cafe Open", MARKUP_NAME: "Markup", "blank.png": ""}


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser):
    """Open a file or URL. The test fails if the page requests another origin or logs an unexpected error."""
    pages, problems = [], []

    def open_page(location, expected_errors=None, **options):
        url = str(location) if "://" in str(location) else Path(location).as_uri()
        origin = url.partition("?")[0]
        pages.append(page := browser.new_page(**options))
        page.on("request", lambda request: request.url.startswith(origin) or problems.append(request.url))
        page.on(
            "console",
            lambda message: (expected_errors and expected_errors in message.text) or problems.append(message.text),
        )
        page.on("pageerror", lambda error: problems.append(error))
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []


@pytest.fixture
def sign_result(tmp_path):
    """A result with four images, which are in `photos`, and three failed files."""
    source = tmp_path / "photos"
    source.mkdir()
    pages = {}
    for name, text in SIGNS.items():
        rendered = render_text_image(text)
        rendered.image.save(source / name)
        pages[name] = build_words(
            text.replace("Cafe", "Café").replace("Markup", MARKUP), boxes_to_quads(rendered.boxes)
        )
    errors = {f"half{size}.jpg": OSError(f"truncated after {size} bytes") for size in (12, 34567)}
    return build_result(tmp_path / "out", pages, errors | {"empty.jpg": OSError(MARKUP)}, source=source)


@pytest.fixture(scope="module")
def s3():
    """A mock S3 service on loopback."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": S3_SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
            patch.delenv(name)
        for name, value in environment.items():
            patch.setenv(name, value)
        fsspec.get_filesystem_class("s3").clear_instance_cache()
        storage_path._resolve_url.cache_clear()
        yield fsspec.filesystem("s3")
    server.stop()


@pytest.fixture
def bucket(s3):
    name = f"bucket-{secrets.token_hex(4)}"
    s3.mkdir(name)
    return name
