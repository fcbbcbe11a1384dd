"""Edge cases of detection, under default settings."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from synthetic_images import render_text_image

import textloc

BOX = ["x0", "y0", "x1", "y1"]


def assert_words_match(words, rendered, tolerance=0.15):
    """Assert that the texts are equal, and each box edge is within `tolerance` heights of the ground truth."""
    assert words.text.tolist() == rendered.texts
    heights = rendered.boxes[:, 3:] - rendered.boxes[:, 1:2]
    assert (np.abs(words[BOX].to_numpy() - rendered.boxes) <= tolerance * heights + 1).all()


def test_detect_single_line():
    rendered = render_text_image("Fresh Bread Today")
    words = textloc.detect(rendered.pixels)
    assert_words_match(words, rendered)
    assert words.line.tolist() == [0, 0, 0]
    assert words.word.tolist() == [0, 1, 2]
    assert words.score.min() > 0.8
    assert words.text_score.min() > 0.8


def test_detect_retains_short_words_in_sentence():
    rendered = render_text_image("We went to a shop at 9 for a hat", size=(1700, 2200), font_size=28)
    words = textloc.detect(rendered.pixels)
    assert words.text.tolist() == rendered.texts
    assert set(words.line) == {0}


@pytest.mark.parametrize("degrees", [12, -12, 45, -45, 90, 135, 180, 270])
def test_detect_rotated_text(degrees):
    rendered = render_text_image("Garden Centre\nopen daily", size=(560, 560))
    words = textloc.detect(np.asarray(rendered.image.rotate(-degrees, Image.Resampling.BICUBIC, fillcolor="white")))
    assert words.text.tolist() == rendered.texts
    assert words.line.tolist() == rendered.lines
    assert (np.abs((words.angle - degrees + 180) % 360 - 180) < 5).all()
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    corners = rendered.boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
    expected = (corners - 280) @ np.array([[cos, sin], [-sin, cos]]) + 280
    np.testing.assert_allclose(np.stack(words.quad).reshape(-1, 4, 2), expected, atol=9)


@pytest.mark.parametrize(("digit", "font_size"), [("1", 60), ("1", 200), ("7", 120)])
def test_single_narrow_digit_is_upright(digit, font_size):
    rendered = render_text_image(digit, font_size=font_size)
    words = textloc.detect(rendered.pixels)
    assert_words_match(words, rendered)
    assert abs(words.angle[0]) < 10


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Invoice number 48213", {"size": (3300, 2550), "font_size": 14}),
        ("Invoice number 48213", {"size": (3300, 2550), "font_size": 14, "origin": (2900, 2400)}),
        ("Platform 4 for trains to the airport", {"size": (2000, 100)}),
        ("Settings and privacy", {"size": (600, 12000), "font_size": 18, "origin": (30, 9000)}),
        ("Harbour Office", {"size": (40000, 200), "origin": (36000, 40)}),
        ("GO", {"size": (700, 370), "font_size": 480, "origin": (0, -112)}),
        ("Pseudopseudohypoparathyroidism", {"size": (900, 300)}),
        ("Border Control", {"origin": (-3, -12)}),
        ("Only $4.99 or 25%\nwww.example.com", {}),
        ("Red on green", {"foreground": (200, 50, 40), "background": (20, 142, 40)}),
        ("Light on dark", {"foreground": "white", "background": "navy"}),
    ],
)
def test_detect_extreme_sizes_positions_and_colors(text, options):
    rendered = render_text_image(text, **options)
    assert_words_match(textloc.detect(rendered.to_bytes("JPEG", quality=90)), rendered, tolerance=0.2)


@pytest.mark.parametrize(("size", "font_size"), [((1600, 1000), 14), ((1240, 1200), 22)])
def test_detect_dense_page(size, font_size):
    random, font = np.random.default_rng(0), ImageFont.load_default(font_size)
    vocabulary = ["the", "harbour", "office", "opens", "before", "nine", "and", "visitors", "should", "carry", "water"]
    image, expected_counts = Image.new("RGB", size, "white"), Counter()
    for y in range(30, size[1] - 50, round(1.4 * font_size)):
        row = random.choice(vocabulary, size[0] // (4 * font_size)).tolist()
        ImageDraw.Draw(image).text((30, y), " ".join(row), "black", font)
        expected_counts.update(row)
    assert (Counter(textloc.detect(np.asarray(image)).text) & expected_counts).total() > 0.97 * expected_counts.total()


def test_detect_accented_latin():
    # Pillow's font has no accented letters, so the accents are drawn on.
    image, font = Image.new("RGB", (640, 240), "white"), ImageFont.load_default(72)
    draw = ImageDraw.Draw(image)
    draw.text((40, 150), "Cafe  Muller", "black", font, anchor="ls")
    x = 40 + font.getlength("Caf") + font.getlength("e") / 2
    draw.line([(x - 3, 105), (x + 9, 92)], "black", 6)
    x = 40 + font.getlength("Cafe  M") + font.getlength("u") / 2
    for side in (-9, 9):
        draw.circle((x + side, 99), 4, "black")
    assert textloc.detect(np.asarray(image)).text.tolist() == ["Café", "Müller"]


def draw_foliage(draw, random):
    for x, y, width, height, shade in random.uniform(0, 1, (5000, 5)) * (640, 480, 22, 22, 1):
        draw.ellipse((x, y, x + width + 3, y + height + 3), (int(20 + 90 * shade), int(50 + 170 * shade), 30))


def draw_bricks(draw, random):
    for row in range(20):
        for x in range(-30 * (row % 2), 640, 60):
            draw.rectangle(
                (x, 24 * row, x + 55, 24 * row + 19), tuple(random.integers(-20, 20) + np.array([150, 70, 50]))
            )


def draw_fence(draw, random):
    for x in range(10, 640, 22):
        draw.rectangle((x, 200 + random.integers(4), x + 9, 300), (60, 45, 30))
    for y in (220, 275):
        draw.rectangle((0, y, 640, y + 6), (60, 45, 30))


@pytest.mark.parametrize("draw_texture", [draw_foliage, draw_bricks, draw_fence, lambda *_: None])
@pytest.mark.parametrize("seed", range(2))
def test_textures_yield_no_words(draw_texture, seed):
    image = Image.new("RGB", (640, 480), (190, 195, 185))
    draw_texture(ImageDraw.Draw(image), np.random.default_rng(seed))
    assert textloc.detect(np.asarray(image.filter(ImageFilter.GaussianBlur(0.7)))).empty


def test_detect_is_deterministic_across_order_and_threads():
    files = [
        render_text_image(text, font_size=size).to_bytes("JPEG")
        for text in ("No Entry", "Gate 12\nArrivals")
        for size in (11, 60)
    ]
    sequential = [textloc.detect(file) for file in files]
    with ThreadPoolExecutor(3) as pool:
        for words, expected in zip(pool.map(textloc.detect, files[::-1] * 2), sequential[::-1] * 2, strict=True):
            pd.testing.assert_frame_equal(words, expected, check_exact=True)
