"""The text layer of a PDF export, verified by extracting the text with Poppler and PDFium."""

import cmath
import math
from random import Random

import numpy as np
import pytest
from exporters.pdf_helpers import (
    export_page,
    extract_with_pdfium,
    find_highlight_box,
)
from result_builders import IMAGE_SIZE, build_words

from textloc.core.geometry import boxes_to_quads
from textloc.exporters.pdf import text_layer
from textloc.exporters.pdf.typesetting import to_visual_order

LINES = {
    "Latin": "Crème brûlée (2 €) I \\ Việt",
    "Cyrillic": "Съешь ещё этих булок",
    "Greek": "Καλημέρα κόσμε",
    "Chinese": "24小时营业 \U00020bb7野家",
    "Japanese": "東京タワーへようこそ",
    "Korean": "서울에 오신 것을 환영합니다",
    "Arabic": "مرحبا بكم في المدينة",
    "Hebrew": "ברוכים הבאים לעיר",
    "Devanagari": "हिन्दी में स्वागत है",
    "Thai": "ยินดีต้อนรับ กรุงเทพ",
}
RTL_SCRIPTS = "Arabic", "Hebrew"


def make_line(text, degrees=0, gap=10, right_to_left=False):
    """Return words 20 pixels high on a line through the center of the image."""
    lengths = np.array([11 * len(word) for word in text.split()])
    ends = np.cumsum(lengths + gap) - (lengths + gap).sum() / 2
    ends = lengths - ends if right_to_left else ends
    unrotated = boxes_to_quads(np.stack([ends - lengths, 0 * ends - 10, ends, 0 * ends + 10], axis=1)) @ [1, 1j]
    rotated = unrotated * cmath.rect(1, math.radians(degrees)) + complex(*IMAGE_SIZE) / 2
    return build_words(text, np.stack([rotated.real, rotated.imag], axis=-1))


@pytest.mark.parametrize("degrees", [0, 20, 90])
@pytest.mark.parametrize("script", LINES)
def test_text_round_trips_in_every_script(tmp_path, texts, script, degrees):
    words = make_line(LINES[script], degrees, gap=20, right_to_left=script in RTL_SCRIPTS)
    (text,) = texts(export_page(tmp_path, words))
    is_reordered = degrees == 20 and script in RTL_SCRIPTS  # by Poppler
    assert sorted(text.split()) == sorted(LINES[script].split()) if is_reordered else text == LINES[script]


@pytest.mark.parametrize("degrees", [1, -2, 5, -30, 45, -90, 135, 178, 180])
def test_words_are_intact_and_aligned_at_any_angle(tmp_path, texts, degrees):
    words = make_line("quick brown foxes jump", degrees)
    path = export_page(tmp_path, words)
    assert texts(path) == ["quick brown foxes jump"]
    box = [*words.quad[1].min(axis=0), *words.quad[1].max(axis=0)]
    assert find_highlight_box(path, "brown", IMAGE_SIZE) == pytest.approx(box, abs=7 if abs(degrees) % 175 < 5 else 1.5)


def test_words_on_arc_are_aligned(tmp_path):
    unrotated = boxes_to_quads([-40, -200, 40, -180]) @ [1, 1j]
    rotated = unrotated * np.exp(1j * np.radians([[-40], [0], [40]])) + 320 + 300j
    path = export_page(
        tmp_path, words := build_words("west rowing club", np.stack([rotated.real, rotated.imag], axis=-1))
    )
    for text, quad in zip(words.text, words.quad, strict=True):
        assert find_highlight_box(path, text, IMAGE_SIZE) == pytest.approx(
            [*quad.min(axis=0), *quad.max(axis=0)], abs=1.5
        )


@pytest.mark.parametrize(
    ("text", "gap", "expected"), [("words that overlap", -3, "words that overlap"), ("欢迎 光临", 6, "欢迎光临")]
)
def test_spaces_depend_on_script(tmp_path, texts, text, gap, expected):
    assert texts(export_page(tmp_path, make_line(text, gap=gap))) == [expected]


@pytest.mark.parametrize(
    ("logical", "seen"),
    [
        ("אב", ["ב", "א"]),
        ("ב-12.5%", ["12.5%", "-", "ב"]),
        ("(אב),", [",", "(", "ב", "א", ")"]),
        ("הPDF2.", [".", "PDF2", "ה"]),
        ("עم٢٠٢٤", ["٢٠٢٤", "م", "ע"]),
    ],
)
def test_visual_order_preserves_numbers_and_latin(logical, seen):
    assert to_visual_order(logical) == "".join(seen)


def test_bidirectional_line_is_extracted_in_logical_order(tmp_path):
    line = "שלום עולם 2024 קובץ PDF גדול (חדש) מאוד"
    assert extract_with_pdfium(export_page(tmp_path, make_line(line, right_to_left=True)))[0].split() == line.split()


@pytest.mark.parametrize("degrees", [0, 1, -2, 4, -4])
def test_skewed_page_is_extracted_in_order(tmp_path, texts, monkeypatch, degrees):
    monkeypatch.setattr(text_layer, "MAX_CODES", 30)
    random, boxes, lines = Random(0), [], []
    for row in range(15):
        lines.append(
            ["".join(random.choices("abcdefghijklmnopqrstuvwxyzéд", k=random.randint(1, 9))) for _ in range(7)]
        )
        x = 20.0
        for word in lines[-1]:
            top, bottom = 20 + 26 * row + random.choice([0, 5]), 36 + 26 * row + random.choice([0, 4])
            boxes.append((x, top, x := x + 9 * len(word), bottom))
            x += random.uniform(2, 8)
    text = "\n".join(map(" ".join, lines))
    rotated = (boxes_to_quads(boxes) @ [1, 1j] + 30 + 20j) * cmath.rect(1, math.radians(degrees))
    quads = np.stack([rotated.real, rotated.imag], axis=-1) + np.random.default_rng(0).normal(
        0, 0.4, (len(boxes), 4, 2)
    )
    assert texts(export_page(tmp_path, build_words(text, quads))) == [" ".join(text.split())]


@pytest.mark.parametrize(("pitch", "gutter"), [(19, 17), (30, 40)])
def test_columns_are_extracted_in_order(tmp_path, texts, pitch, gutter):
    """Set tightly, and loosely. Some lines have no descenders."""
    positions = [(20 + column * (200 + gutter), 20 + pitch * row, row) for column in (0, 1) for row in range(8)]
    boxes = [
        (x + index, y, x + index + 97, y + 20 - 3 * (row % 3 == 1)) for x, y, row in positions for index in (0, 103)
    ]
    text = "\n".join(f"line{index} goes{index}" for index in range(len(positions)))
    words = build_words(text, boxes_to_quads(boxes))
    words.block[len(positions) :] = 1
    assert texts(export_page(tmp_path, words)) == [" ".join(text.split())]
