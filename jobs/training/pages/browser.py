"""Screenshots of random layouts, with the words that Chromium says are on them."""

import base64
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random

from layouts import generate_screen
from pdfs import LabeledPage
from playwright.sync_api import sync_playwright
from texts import FIXED_WIDTH, SCRIPTS, PageTextSampler

SIZES = ((1280, 800), (1280, 800), (1366, 768), (1024, 768), (900, 1200), (1600, 900))
RENDERINGS = (("hintslight", "rgb"), ("hintfull", "none"), ("hintnone", "none"))  # hinting, and the order of subpixels
FONTCONFIG = """<fontconfig><dir>{0}/fonts</dir><cachedir>{0}/cache</cachedir><match target="font">
<edit name="hintstyle"><const>{1}</const></edit><edit name="rgba"><const>{2}</const></edit></match></fontconfig>"""


def _link_fonts(directory: Path) -> None:
    """Link only the listed families, so that no evaluation font is used as a fallback."""
    directory.mkdir()
    for family in {
        *FIXED_WIDTH.split(","),
        *(name for script in SCRIPTS.values() for name in script.families.split(",")),
    }:
        files = subprocess.check_output(["fc-list", "--format=%{file}\n", family], text=True).splitlines()
        if not files:
            raise SystemExit(f"the font {family} is not installed")
        for file in map(Path, files):
            if file.suffix in (".ttf", ".otf", ".ttc") and not (directory / file.name).exists():
                (directory / file.name).symlink_to(file)


def render_screens(random: Random, texts: PageTextSampler, count: int) -> Iterator[LabeledPage]:
    find_words = Path(__file__).with_name("words.js").read_text()
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        _link_fonts(Path(directory, "fonts"))
        for first, rendering in enumerate(RENDERINGS):
            (config := Path(directory, "fonts.conf")).write_text(FONTCONFIG.format(directory, *rendering))
            environment = {**os.environ, "FONTCONFIG_FILE": str(config)}
            with playwright.chromium.launch(executable_path=shutil.which("chromium"), env={**environment}) as browser:
                page = browser.new_page(offline=True)
                devtools = page.context.new_cdp_session(page)
                for index in range(first, count, len(RENDERINGS)):
                    width, height = random.choice(SIZES)
                    page.set_viewport_size({"width": width, "height": height})
                    page.set_content(generate_screen(random, texts, width, height))
                    png = base64.b64decode(devtools.send("Page.captureScreenshot", {"optimizeForSpeed": True})["data"])
                    yield f"screen_{index}", png, json.loads(page.evaluate(find_words))
