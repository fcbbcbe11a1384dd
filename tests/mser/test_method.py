"""Tests of the whole method, with the bundled weights and without recognition."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw
from synthetic_images import render_text_image

from textloc.core.geometry import compute_bounding_boxes, compute_quad_angles
from textloc.errors import TextlocError
from textloc.methods.mser import Mser
from textloc.picture import ArrayPicture
from textloc.settings import Settings

detect_words = Mser().load(Settings(method="mser"))


def detect_sorted_words(pixels):
    words = detect_words(ArrayPicture(np.asarray(pixels)))
    return words[np.lexsort((words.quad[:, 0, 0], words.line))]


def assert_words_detected(rendered):
    words = detect_sorted_words(rendered.pixels)
    assert len(words) == len(rendered.boxes)
    errors = np.abs(compute_bounding_boxes(words.quad) - rendered.boxes[:, None]).max(axis=2)
    assert (errors.min(axis=1) <= 0.1 * (rendered.boxes[:, 3] - rendered.boxes[:, 1]) + 2).all()
    line = words.line[errors.argmin(axis=1)]
    assert np.array_equal(np.equal.outer(line, line), np.equal.outer(rendered.lines, rendered.lines))
    assert ((words.score > 0) & (words.score <= 1)).all()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"foreground": "white", "background": "navy"},
        {"foreground": (255, 0, 0), "background": (0, 130, 0)},  # the same gray
        {"foreground": (120, 120, 120), "background": (150, 150, 150)},
        {"font_size": 20},
        {"size": (3000, 2000), "font_size": 150},
        {"size": (2000, 160), "origin": (0, 0)},
    ],
    ids=["plain", "light on dark", "color alone", "faint", "small", "large image", "in the corner of a strip"],
)
def test_detects_words_and_lines(options):
    assert_words_detected(render_text_image("Fresh Bread Today\nOpen 24 hours", **options))


@pytest.mark.parametrize("text", ["GO", "Donaudampfschifffahrtskapitan"])
def test_detects_short_and_long_words(text):
    assert_words_detected(render_text_image(text, font_size=40))


def test_short_sequences_false_drops_three_regions():
    detect_with_paper_rules = Mser(short_sequences=False).load(Settings(method="mser"))
    assert [len(detect_with_paper_rules(ArrayPicture(render_text_image(text).pixels))) for text in ("BUS", "BUSH")] == [
        0,
        1,
    ]


def test_long_line_is_not_split():
    assert_words_detected(
        render_text_image("Fresh bread and light scones are sold here each morning", size=(900, 120), font_size=28)
    )


def test_box_includes_dots():
    assert_words_detected(render_text_image("minimise", font_size=80))


def test_box_includes_accent():
    rendered = render_text_image("NOEL", font_size=80)
    x0, y0, x1, _ = rendered.boxes[0]
    x = x0 + 0.69 * (x1 - x0)
    ImageDraw.Draw(rendered.image).line([(x - 5, y0 - 7), (x + 7, y0 - 17)], "black", 7)
    rendered.boxes[0, 1] -= 19
    assert_words_detected(rendered)


@pytest.mark.parametrize("degrees", [-20, 12])
def test_quads_follow_rotated_line(degrees):
    words = detect_sorted_words(
        render_text_image("Garden Centre").image.rotate(-degrees, Image.Resampling.BICUBIC, fillcolor="white")
    )
    assert compute_quad_angles(words.quad) == pytest.approx([degrees] * 2, abs=3)
    assert words.line[0] == words.line[1]


@pytest.mark.parametrize("shape", [(1, 1), (3, 4000), (4000, 3), (1, 900_000), (480, 640)])
def test_blank_image_has_no_words(shape):
    assert detect_sorted_words(np.full((*shape, 3), 90, np.uint8)).quad.shape == (0, 4, 2)


def test_texture_has_no_words():
    noise = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    assert len(detect_sorted_words(noise)) == len(detect_sorted_words(cv2.resize(noise[:40, :40], (300, 300)))) == 0


def test_result_is_independent_of_threads_and_history():
    images = [
        render_text_image("Fresh Bread", size=(300 + 70 * n, 200), font_size=30 + n).pixels for n in (3, 0, 5, 1)
    ] * 2
    with ThreadPoolExecutor(4) as threads:
        for pixels, words in zip(images, list(threads.map(detect_sorted_words, images)), strict=True):
            assert len(words) == 2
            assert np.array_equal(words.quad, detect_sorted_words(pixels).quad)


def test_load_rejects_incompatible_weights(tmp_path):
    np.savez(tmp_path / "mser.npz", theta=0.4)
    with pytest.raises(TextlocError, match="textloc train mser"):
        Mser().load(Settings(method="mser", models=str(tmp_path)))


@pytest.mark.parametrize("content", [b"", b"not weights", b"PK\x03\x04 cut short"])
def test_load_names_corrupt_weights(tmp_path, content):
    (tmp_path / "mser.npz").write_bytes(content)
    with pytest.raises(TextlocError, match=r"cannot read the weights in .*mser\.npz"):
        Mser().load(Settings(method="mser", models=str(tmp_path)))
