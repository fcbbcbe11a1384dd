"""The selection of detection passes loses no text."""

import io
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from synthetic_images import render_text_image

import textloc
from textloc.io.decoding import open_pages
from textloc.methods.hybrid import Hybrid
from textloc.methods.hybrid.detection_model import DetectionModel
from textloc.methods.hybrid.detector import detect_words
from textloc.methods.hybrid.multiscale import compute_overview_scale
from textloc.methods.hybrid.output_channels import OutputChannel
from textloc.picture import ArrayPicture
from textloc.settings import Settings

WORDS = ["harbour", "office", "before", "visitors", "should", "water", "Garden", "4821", "Monday", "ticket"]


def render_word_block(random, size, font_size, rows, columns):
    """Return an image with a block of words at a random position, and the block's box."""
    background, foreground = [("white", "black"), ("#f0ece0", "#444"), ("#1e1e1e", "#ddd")][random.integers(3)]
    image, font = Image.new("RGB", size, background), ImageFont.load_default(font_size)
    column_pitch, row_pitch = font_size * random.uniform(4.5, 8), font_size * random.uniform(1.3, 2.2)
    rows, columns = min(rows, int(size[1] / row_pitch) - 1), min(columns, int(size[0] / column_pitch))
    left, top = random.uniform(0, np.subtract(size, (columns * column_pitch, rows * row_pitch + font_size))).astype(int)
    for row, column in np.ndindex(rows, columns):
        ImageDraw.Draw(image).text(
            (int(left + column * column_pitch), int(top + row * row_pitch)), random.choice(WORDS), foreground, font
        )
    return np.asarray(image), (left, top, int(left + columns * column_pitch), int(top + rows * row_pitch + font_size))


@pytest.mark.parametrize("seed", range(16))
def test_recall_in_full_image_matches_crop(seed):
    random = np.random.default_rng(seed)
    size = random.integers(700, 4000, 2).tolist()
    font_size = round(11 * 4 ** random.random() ** 2)
    pixels, (x0, y0, x1, y1) = render_word_block(random, size, font_size, *random.choice([1, 3, 16], 2))
    in_crop = textloc.detect(pixels[max(y0 - 20, 0) : y1 + 20, max(x0 - 20, 0) : x1 + 20]).text
    in_crop = Counter(in_crop[in_crop.isin(WORDS)])
    assert in_crop
    assert (in_crop & Counter(textloc.detect(pixels).text)).total() >= 0.95 * in_crop.total()


@pytest.mark.parametrize(("rows", "columns"), [(1, 3), (12, 8)])
def test_probes_find_text_missed_by_overview(rows, columns):
    pixels, _ = render_word_block(np.random.default_rng(0), (1920, 1080), 13, rows, columns)
    model, overview_rows = (
        DetectionModel(Settings().get_model_path("locator.onnx")),
        round(1080 * compute_overview_scale(1920 * 1080)),
    )

    def run_without_overview(crop):
        maps = model(crop)
        if len(crop) == overview_rows and crop.shape[1] > overview_rows * 1.77:
            maps[..., [OutputChannel.TEXT_KERNEL, OutputChannel.SMALL_TEXT]] = -9
        return maps

    assert not len(
        detect_words(ArrayPicture(pixels), run_without_overview, Hybrid(downscaled_passes=False, probes=False))
    )
    assert (
        len(detect_words(ArrayPicture(pixels), run_without_overview, Hybrid(downscaled_passes=False))) == rows * columns
    )


@pytest.mark.parametrize(("is_progressive", "expected_widths"), [(False, {620, 1240}), (True, {1240})])
def test_progressive_page_is_decoded_at_one_size(is_progressive, expected_widths):
    pixels, _ = render_word_block(np.random.default_rng(0), (1240, 1200), 14, 16, 8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", progressive=is_progressive)
    page, widths = next(open_pages(file.getvalue())), set()

    def get_pixels(scale):
        widths.add(page.get_pixels(scale).shape[1])
        return page.get_pixels(scale)

    assert len(Hybrid().load(Settings())(SimpleNamespace(width=1240, height=1200, get_pixels=get_pixels))) == 16 * 8
    assert widths == expected_widths


def test_thorough_finds_small_text_without_refinement():
    rendered = render_text_image("Keep the gate shut", size=(1280, 720), font_size=11)
    without_refinement = Hybrid(close_looks=False)
    assert textloc.Pipeline().with_parts(method=without_refinement)(rendered.pixels).empty
    assert (
        textloc.Pipeline(thorough=True).with_parts(method=without_refinement)(rendered.pixels).text.tolist()
        == rendered.texts
    )
