import numpy as np
import pyarrow as pa
import pytest
from result_builders import build_words

from textloc.core.geometry import boxes_to_quads, compute_bounding_boxes
from textloc.layout.page_text import build_page_text
from textloc.retrieval.atomic_output import measure_text_width
from textloc.visualization.highlighting import (
    MAX_LEADING_COLUMNS,
    Highlight,
    build_snippet,
    locate_highlights,
    split_text,
)


@pytest.mark.parametrize(
    ("word", "query", "expected"),
    [
        ("Bread", "bre", "Bread"),
        ("INV-2024-000123-A", "inv2024000123a", "INV-2024-000123-A"),
        ("Großstraßenbahnhaltestellenübersicht", "HALTESTELLE", "haltestelle"),
        ("欢迎来到北京大学图书馆", "北京大学", "北京大学"),
        ("欢迎来到北京大学图书馆", "北京 大学", "北京大学"),
        ("欢迎来到北京犬学图书馆", "北京大学", "北京犬学"),
        ("ยินดีต้อนรับสู่กรุงเทพมหานคร", "กรุงเทพ", "กรุงเทพ"),
    ],
)
def test_highlight_covers_matching_characters(word, query, expected):
    (highlight,) = locate_highlights(pa.array([word]), [0], query)
    assert word[highlight.start : highlight.end] == expected
    assert Highlight.from_string(highlight.to_string()) == highlight


@pytest.mark.parametrize(
    ("text", "box", "expected"),
    [
        ("一二三四", (0, 0, 40, 10), [10, 0, 20, 10]),
        ("一二三四", (0, 0, 10, 40), [0, 10, 10, 20]),
        ("אבגד", (0, 0, 40, 10), [20, 0, 30, 10]),
    ],
)
def test_cropped_quad_follows_text_direction(text, box, expected):
    quad = Highlight(0, 1, 2).crop_quad(boxes_to_quads(np.array(box)), text)
    assert compute_bounding_boxes(quad).tolist() == expected


@pytest.mark.parametrize("seed", range(30))
def test_segments_preserve_text_and_snippet_starts_near_hit(seed):
    random = np.random.default_rng(seed)
    vocabulary = ["a", "aa", "ab", "_", "中文", "Donaudampfschiff", "con-", "tinued", "!"]
    words = build_words("\n".join(" ".join(random.choice(vocabulary, 4)) for _ in range(5)))
    text, texts = build_page_text(words), words.text.tolist()
    index = int(random.choice([index for index, word in enumerate(texts) if word]))
    segments = split_text(text, texts, [Highlight(index)])
    assert "".join(segment.text for segment in segments) == text
    assert segments[1].is_hit and segments[1].text == texts[index].rstrip("-")
    assert sum(map(str.isalnum, segments[0].text)) == sum(map(str.isalnum, "".join(filter(None, texts[:index]))))

    first, *others = build_snippet(pa.array(texts), [Highlight(index)])
    assert first.is_hit or (others[0].is_hit and measure_text_width(first.text) <= MAX_LEADING_COLUMNS + 1)
