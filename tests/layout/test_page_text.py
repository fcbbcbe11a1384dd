from dataclasses import replace

import numpy as np
import pytest

from textloc.core.geometry import boxes_to_quads
from textloc.core.words import Words
from textloc.layout.page_text import build_page_text, compute_text_area, iterate_lines


def create_words(text, gap=4):
    """Create words of 30 x 10 pixels. `?` is a word without text, and `_` is an empty position."""
    lines = [(block, line) for block, part in enumerate(text.split("\n\n")) for line in part.split("\n")]
    rows = [
        (block, y, [x * (30 + gap), 15 * y, x * (30 + gap) + 30, 15 * y + 10], None if word == "?" else word)
        for y, (block, line) in enumerate(lines)
        for x, word in enumerate(line.split())
        if word != "_"
    ]
    block, line, boxes, texts = zip(*rows, strict=True)
    words = Words.from_detections(boxes_to_quads(boxes), line, np.ones(len(rows)))
    return replace(words, block=np.array(block), text=np.array(texts, object), text_score=words.score / 2)


@pytest.mark.parametrize(
    ("source_text", "expected"),
    [
        ("one two\nthree\n\nfour", "one two\nthree\n\nfour"),
        ("the old light-\nhouse is shut", "the old lighthouse\nis shut"),
        ("un-\nbreak-\nable\nglass", "unbreakable\nglass"),
        ("a memory-\nefficient design", "a memory-efficient\ndesign"),
        ("(Well-\nknown) data-\nbase, in-\nline", "(Well-known)\ndatabase,\ninline"),
        ("threshold-\ning", "thresholding"),
        ("in real-time, real-\ntime", "in real-time, real-time"),
        ("Stadt und Haus-\nverwaltung", "Stadt und Hausverwaltung"),
        ("DEPART-\nMENT", "DEPARTMENT"),
        ("Anglo-\nSaxon, COVID-\n19, four-year-\nold", "Anglo-Saxon,\nCOVID-19,\nfour-year-old"),
        ("a column's bot-\n\ntom goes on", "a column's bottom\n\ngoes on"),
        ("Entry-\n\nExit", "Entry-\n\nExit"),
        ("open -\nshut 9-\nfive", "open -\nshut 9-\nfive"),
        ("one ? two\n?\nthree", "one two\nthree"),
        ("營業 時間 24 hours\nภาษา ไทย", "營業時間 24 hours\nภาษาไทย"),
        ("姓名 _ 電話\n서울 시청", "姓名 電話\n서울 시청"),
        ("? ?", None),
    ],
)
def test_build_page_text(source_text, expected):
    assert build_page_text(create_words(source_text)) == expected


def test_empty_page_has_no_text_lines_or_area():
    assert (
        build_page_text(Words.create_empty()),
        list(iterate_lines(Words.create_empty())),
        compute_text_area(Words.create_empty(), 0, 0),
    ) == ("", [], 0)


def test_line_record_aggregates_words():
    words = create_words("a ? дом\n\n?")
    words.text_score[:], words.script[:] = [0.25, np.nan, 0.75, np.nan], ["Latn", None, "Cyrl", "Beng"]
    assert list(iterate_lines(words)) == [(0, 0, 0, 3, "a дом", 0.625, "Cyrl"), (1, 1, 3, 4, None, None, "Beng")]


def test_text_area_uses_rotated_quad():
    diamond = Words.from_detections([[(50, 0), (100, 50), (50, 100), (0, 50)]], [0], [1])
    assert compute_text_area(diamond, 100, 200) == 0.25
