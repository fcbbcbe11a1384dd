"""Detection of tables, vertical, letter-spaced and curved text."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from synthetic_images import render_text_image

import textloc
from textloc.core.geometry import compute_bounding_boxes, compute_quad_angles, compute_quad_sizes
from textloc.methods.hybrid import Hybrid
from textloc.picture import ArrayPicture
from textloc.settings import Settings


def detect_candidates(image):
    return Hybrid().load(Settings())(ArrayPicture(np.asarray(image)))


def render_table(rows, size, font_size, cell, *, ruled):
    """Return an image of a table, and the centers of its cells."""
    image, font = Image.new("RGB", size, "white"), ImageFont.load_default(font_size)
    draw, shape = ImageDraw.Draw(image), np.shape(rows)[::-1]
    corners = (size - np.multiply(shape, cell)) // 2 + np.argwhere(np.ones(shape[::-1]))[:, ::-1] * cell
    for text, corner in zip(np.ravel(rows), corners, strict=True):
        draw.text((corner + np.array(cell) // 2).tolist(), text, "black", font, anchor="mm")
        if ruled:
            draw.rectangle([*corner, *(corner + cell)], outline="grey")
    return image, corners + np.divide(cell, 2)


def count_containing_boxes(words, points):
    """Return the number of word boxes that contain each point."""
    boxes = compute_bounding_boxes(words.quad)[:, None]
    return ((boxes[..., :2] < points) & (points < boxes[..., 2:])).all(axis=2).sum(axis=0)


def test_detect_full_screen_of_small_text():
    rows = np.random.default_rng(0).choice(["river", "market", "station", "Bristol", "letter", "north"], (50, 17))
    words = textloc.detect(np.asarray(render_table(rows, (1920, 1080), 13, (110, 21), ruled=False)[0]))
    assert len(words) == rows.size
    assert words.text.isin(rows.ravel()).mean() > 0.97


@pytest.mark.parametrize(("size", "font_size"), [((700, 500), 14), ((1920, 1080), 14), ((1280, 960), 36)])
@pytest.mark.parametrize("ruled", [False, True])
def test_table_cells_yield_one_candidate_each(size, font_size, ruled):
    numbers = np.random.default_rng(0).integers(0, 14, (6, 4)).astype(str)
    names = ["Swifts", "Martins", "Robins", "Finches", "Kites", "Owls"]
    rows = [
        ["Side", "Played", "Won", "Lost", "Total"],
        *([name, *row] for name, row in zip(names, numbers, strict=True)),
    ]
    image, centers = render_table(rows, size, font_size, (5 * font_size, round(2.2 * font_size)), ruled=ruled)
    candidates = detect_candidates(image)
    assert (count_containing_boxes(candidates, centers) == 1).all()
    assert len(candidates) == len(centers)


@pytest.mark.parametrize("text", ["MOTEL", "GARAGE", "BKTU52"])
def test_stacked_letters_form_one_vertical_word(text):
    image, centers = render_table([[letter] for letter in text], (900, 700), 70, (80, 76), ruled=False)
    candidates = detect_candidates(image)
    assert len(candidates) == 1
    assert count_containing_boxes(candidates, centers).all()
    assert abs(compute_quad_angles(candidates.quad)[0]) == pytest.approx(90, abs=4)


@pytest.mark.parametrize("text", ["PHARMACY", "GARAGE"])
def test_small_stacked_word_includes_last_letter(text):
    image, _ = render_table([[letter] for letter in text], (900, 700), 45, (80, 49), ruled=False)
    assert textloc.detect(image).text.tolist() == [text]


@pytest.mark.parametrize("tracking", [0.5, 1])
def test_letter_spaced_text_forms_words(tracking):
    image, font, x = Image.new("RGB", (1400, 800), "#234"), ImageFont.load_default(48), 80
    for letter in "NORTH MUSEUM":
        ImageDraw.Draw(image).text((x, 380), letter, "white", font)
        x += font.getlength(letter) + tracking * 48
    assert len(detect_candidates(image)) == 2


@pytest.mark.parametrize("radius", [260, 420, -300])
def test_curved_word_has_chord_and_curve_offset(radius):
    image, font, text = Image.new("RGB", (1000, 1000), "white"), ImageFont.load_default(60), "HARBOURSIDE"
    sweep = font.getlength(text) / radius
    for index, letter in enumerate(text):
        angle = (font.getlength(text[:index]) + font.getlength(letter) / 2) / radius - sweep / 2
        mask = Image.new("L", image.size)
        ImageDraw.Draw(mask).text((500, 500), letter, 255, font, anchor="mm")
        image.paste("navy", mask=mask.rotate(-np.degrees(angle), Image.Resampling.BILINEAR, center=(500, 500 + radius)))
    candidates, depth = detect_candidates(image), radius * (1 - np.cos(sweep / 2))
    assert candidates.curve_offset.tolist() == [pytest.approx(-depth, abs=12)]
    np.testing.assert_allclose(candidates.quad[0].mean(axis=0), (500, 500 + depth), atol=12)
    assert compute_quad_sizes(candidates.quad)[1][0] < 60

    (reported,) = textloc.detect(image)[["y0", "y1"]].to_numpy()
    rows = np.flatnonzero((np.asarray(image) < 128).any(axis=(1, 2)))
    np.testing.assert_allclose(reported, rows[[0, -1]], atol=14)


def test_straight_words_have_zero_curve_offset():
    assert not detect_candidates(render_text_image("Happy voyage\nto the lighthouse").image).curve_offset.any()
