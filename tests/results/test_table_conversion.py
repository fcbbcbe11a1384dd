import numpy as np

from textloc.core.geometry import boxes_to_quads
from textloc.core.words import Words
from textloc.results import WORDS_SCHEMA
from textloc.results.table_conversion import PageWords, build_words_table


def test_build_words_table_converts_several_pages():
    words = Words.from_detections(boxes_to_quads([[-3, 2.4, 20.6, 9], [95, 50, 130, 50.2]]), [0, 1], [0.5, 0.25])
    words.text[0], words.text_score[0] = "Café", 0.75
    upside_down = Words.from_detections(np.roll(boxes_to_quads([[1, 2, 3, 4]]), 2, axis=1), [0], [1])
    pages = [("a", 0, words, 100, 50), ("b", 0, Words.create_empty(), 9, 9), ("c", 3, upside_down, 9, 9)]
    table = build_words_table([PageWords(*page) for page in pages])

    assert table.schema == WORDS_SCHEMA
    assert [tuple(row.values()) for row in table.drop_columns("quad").to_pylist()] == [
        ("a", 0, 0, 0, 0, 2, 21, 9, 0, 0.5, "Café", 0.75, 0, None, "ocr"),
        ("a", 0, 1, 1, 95, 49, 100, 50, 0, 0.25, None, None, 0, None, "ocr"),
        ("c", 3, 0, 0, 1, 2, 3, 4, 180, 1, None, None, 0, None, "ocr"),
    ]
    assert table["quad"][2].as_py() == [3, 4, 1, 4, 1, 2, 3, 2]


def test_empty_words_table_has_schema():
    assert build_words_table([PageWords("a", 0, Words.create_empty(), 1, 1)]).schema == WORDS_SCHEMA
