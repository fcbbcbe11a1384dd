"""Character order and word boundaries in scripts for which PDFium's are unreliable."""

import numpy as np
import pytest
from pdf_builders import build_pdf

from textloc.io.decoding.pdf import PdfPages
from textloc.io.decoding.pdf.text_extraction import extract_characters
from textloc.page_processing.word_structure import build_words


def extract_reliable_words(content, alphabet):
    """Return {text: is_reliable} for `content`, in which the codes `a`, `b`, ... stand for `alphabet`."""
    unicode_map = dict(zip("abcdefgh", alphabet, strict=False))
    data = build_pdf(f"BT /Broken 12 Tf 50 150 Td {content} ET", unicode_map=lambda code: unicode_map.get(code, code))
    with PdfPages(data).open_page(0) as page:
        _, words, is_reliable = build_words(extract_characters(page, 1200, 800))
    assert np.isfinite(words.quad).all()
    return dict(zip(words.text, is_reliable.tolist(), strict=True))


@pytest.mark.parametrize("content", ["(cba) Tj", "/ReversedChars BMC (c) Tj (b) Tj (a) Tj EMC"])
def test_rtl_word_is_in_logical_order(content):
    assert extract_reliable_words(content, "אבג") == {"אבג": True}


def test_bidirectional_word_is_unreliable():
    words = extract_reliable_words(r"(\(cba\)    50%-a    dc) Tj", "אבגד")
    assert [text for text, is_reliable in words.items() if is_reliable] == ["גד"]


def test_separately_placed_glyphs_form_a_column():
    content = " 0 -9 Td ".join(f"({code}) Tj" for code in "bdhbd")
    assert extract_reliable_words(content, "一縦三書五六七文") == {"縦書文縦書": True}


def test_glyph_cluster_does_not_split_word():
    cluster = "/Span <</ActualText <feff0915093f>>> BDC (a) Tj 5.4 0 Td (b) Tj EMC 6 0 Td "
    assert extract_reliable_words(cluster + "(cd) Tj", "XYतब") == {"कितब": True}


def test_indic_font_in_visual_order_is_unreliable():
    assert not any(extract_reliable_words("(abc cab) Tj", "िकत").values())
