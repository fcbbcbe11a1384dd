"""Words from PDF text layers: exact where they are verified, and never where they are hidden."""

import numpy as np
import pikepdf
import pytest
from pdf_builders import add_annotation, build_pdf, make_font, show_text
from synthetic_images import render_text_image

import textloc

FIRST_LINE, SECOND_LINE = "Invoice TOO_LONG l1I0O", "Payment received with thanks"
BODY = show_text(FIRST_LINE, 20, 160)
SECRET = show_text("Confidential", 20, 100)
SCAN = render_text_image("Fresh Bread", size=(600, 400), font_size=50, origin=(60, 200)).image
DRAW_SCAN = "q 300 0 0 200 0 0 cm /Scan Do Q "


def detect_sources(data, **options):
    """Return {text: text_source} for the words of a PDF. No text may occur twice."""
    words = textloc.detect(data, **options)
    assert words.text.is_unique
    return dict(zip(words.text, words.text_source, strict=True))


def label_words(text, source):
    return dict.fromkeys(text.split(), source)


def test_text_layer_is_exact_and_in_reading_order():
    words = textloc.detect(build_pdf(show_text(SECOND_LINE, 20, 145) + BODY))
    assert " ".join(words.text) == f"{FIRST_LINE} {SECOND_LINE}"
    assert words.line.tolist() == [0] * 3 + [1] * 4
    assert set(zip(words.text_source, words.score, words.text_score, strict=True)) == {("pdf", 1, 1)}


@pytest.mark.parametrize("options", [{"pdf_text": "ocr"}, {"read": False}])
def test_options_disable_text_layer(options):
    assert textloc.detect(build_pdf(show_text(SECOND_LINE, 20, 100)), **options).text_source.tolist() == ["ocr"] * 4


@pytest.mark.parametrize(
    ("matrix", "page_entries"),
    [
        ("1 0 0 1 0 0", {"Rotate": 90, "CropBox": [10, 20, 280, 190]}),
        ("0 1 -1 0 200 0", {}),
        ("0.87 0.5 -0.5 0.87 60 -40", {}),
        ("0.1 0 0 0.1 0 0", {"MediaBox": [0, 0, 30, 20], "UserUnit": 10}),
    ],
)
def test_boxes_match_ocr_under_any_transform(matrix, page_entries):
    data = build_pdf(f"{matrix} cm " + show_text(SECOND_LINE, 20, 100), **page_entries)
    words, expected = textloc.detect(data), textloc.detect(data, pdf_text="ocr")
    assert words.text.tolist() == expected.text.tolist() == SECOND_LINE.split()
    assert set(words.text_source) == {"pdf"}
    np.testing.assert_allclose(np.stack(words.quad), np.stack(expected.quad), atol=14)  # 3 points


def hide_layer(pdf, page):
    group = pdf.make_indirect(pikepdf.Dictionary(Type=pikepdf.Name.OCG, Name="layer"))
    pdf.Root.OCProperties = {"/OCGs": [group], "/D": {"/OFF": [group]}}
    page.Resources.Properties = {"/Layer": group}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        pytest.param(SECRET + "15 95 90 18 re f", {}, id="black rectangle"),
        pytest.param(SECRET + "1 g 15 95 90 18 re f", {}, id="white rectangle"),
        pytest.param("15 95 90 18 re f " + SECRET, {}, id="black on black"),
        pytest.param(SECRET + "15 95 90 12.5 re f", {}, id="bar below the ascenders"),
        pytest.param(SECRET + "q 90 0 0 18 15 95 cm /Scan Do Q", {"image": SCAN.crop((0, 0, 9, 9))}, id="image"),
        pytest.param("3 Tr " + SECRET, {}, id="invisible mode"),
        pytest.param("1 g " + SECRET, {}, id="white"),
        pytest.param("/Clear gs " + SECRET, {}, id="transparent"),
        pytest.param("0 0 300 50 re W n " + SECRET, {}, id="clipped"),
        pytest.param(SECRET, {"CropBox": [0, 130, 300, 200]}, id="cropped"),
        pytest.param(f"/OC /Layer BDC {SECRET} EMC", {"customize": hide_layer}, id="hidden layer"),
        pytest.param(
            SECRET,
            {"Annots": [{"/Subtype": pikepdf.Name.Square, "/Rect": [15, 95, 105, 113], "/IC": [0, 0, 0]}]},
            id="annotation",
        ),
    ],
)
def test_hidden_text_is_not_reported(content, options):
    assert detect_sources(build_pdf(BODY + content, **options)) == label_words(FIRST_LINE, "pdf")


@pytest.mark.parametrize("size", [12, 22])
def test_label_on_redaction_is_not_evidence_for_hidden_word(size):
    label = show_text("WITHHELDBYLAW", 18, 99, size, prefix="1 g")
    sources = detect_sources(build_pdf(BODY + SECRET + "15 92 250 28 re f " + label))
    assert sources.keys() == {*FIRST_LINE.split(), "WITHHELDBYLAW"}


@pytest.mark.parametrize("secret", [SECRET, "q 300 0 0 200 -10 15 cm /Scan Do Q "], ids=["text", "scan"])
def test_redaction_drawn_as_text_is_not_removed(secret):
    def add_font(pdf, page):
        page.Resources.Font.Squares = font = make_font(pdf, "ZapfDingbats")
        del font.Encoding

    squares = show_text("n" * 9, 12, 85, 45, font="Squares", prefix="-8 Tc")
    sources = detect_sources(build_pdf(secret + squares + BODY, image=SCAN, customize=add_font))
    assert [text for text in sources if text.isalnum() or "_" in text] == FIRST_LINE.split()


def test_redaction_within_a_line_keeps_other_words():
    content = show_text("Signed by Lovelace last Monday", 20, 100) + "75 96 52 15 re f"
    assert detect_sources(build_pdf(content)) == label_words("Signed by last Monday", "pdf")


@pytest.mark.parametrize(
    "unicode_map",
    [
        pytest.param(lambda character: chr(ord(character) + 3), id="shifted"),
        pytest.param(lambda character: chr(ord(character) + 0xE000), id="private use"),
        pytest.param(lambda character: chr(33 + ord(character) % 15), id="punctuation"),
        pytest.param(lambda character: chr(0x995 + ord(character) % 20), id="unsupported script"),
        pytest.param(lambda character: {"e": "t", "t": "e"}.get(character, character), id="two letters swapped"),
    ],
)
def test_broken_font_falls_back_to_ocr(unicode_map):
    content = BODY + show_text(SECOND_LINE, 20, 100, font="Broken")
    sources = detect_sources(build_pdf(content, unicode_map=unicode_map))
    assert sources == label_words(FIRST_LINE, "pdf") | label_words(SECOND_LINE, "ocr")


@pytest.mark.parametrize(
    "content", [DRAW_SCAN + show_text("Frcsh Brcad", 30, 80, prefix="3 Tr"), show_text("Frcsh", 30, 80) + DRAW_SCAN]
)
def test_earlier_ocr_layer_is_ignored(content):
    assert detect_sources(build_pdf(content, image=SCAN)) == label_words("Fresh Bread", "ocr")


@pytest.mark.parametrize("draw_image", [DRAW_SCAN, "q 120 0 0 80 150 10 cm /Scan Do Q "], ids=["scan", "figure"])
def test_image_beside_text_layer_is_recognized(draw_image):
    sources = detect_sources(build_pdf(draw_image + BODY, image=SCAN))
    assert sources == label_words(FIRST_LINE, "pdf") | label_words("Fresh Bread", "ocr")


def test_watermark_and_shadow_are_reported_once():
    watermark = show_text("DRAFT", 20, 140, 60, prefix="0.85 g")
    shadow = show_text("Heading", 21.5, 58.5, 20, prefix="0.6 g") + BODY + show_text("Heading", 20, 60, 20)
    assert detect_sources(build_pdf(watermark + shadow)).keys() == {*FIRST_LINE.split(), "DRAFT", "Heading"}


def test_words_are_split_and_joined_by_geometry():
    """A change of font within a word, a space that is only a gap, and an accent that is a separate glyph."""
    content = (
        "BT 20 100 Td /Good 12 Tf (Water) Tj /Broken 12 Tf (proof) Tj [-220 (jackets)] TJ /Good 12 Tf"
        " [-300 (M) -111 (\xa8) 444 (uller)] TJ ET"
    )
    assert detect_sources(build_pdf(content, unicode_map=None)) == label_words("Waterproof jackets Müller", "pdf")


def test_footnote_mark_is_not_part_of_a_number():
    content = "BT 20 100 Td /Good 12 Tf (Total 1.16) Tj /Good 8 Tf 4 Ts (4) Tj ET"
    assert detect_sources(build_pdf(content)) == label_words("Total 1.16 4", "pdf")


def test_letter_spaced_heading_is_left_to_ocr():
    letters = " -330 ".join(f"({letter})" for letter in "CONTENTS")
    sources = detect_sources(build_pdf(f"{BODY} BT /Good 14 Tf 20 100 Td [{letters}] TJ ET"))
    assert sources == label_words(FIRST_LINE, "pdf") | {"CONTENTS": "ocr"}


@pytest.mark.filterwarnings("ignore:This document has 1 form widget")
@pytest.mark.parametrize(("has_appearance", "has_form"), [(True, True), (False, True), (True, False)])
def test_form_field_value_is_read(has_appearance, has_form):
    def add_field(pdf, page):
        add_annotation(pdf, page, "Widget", "Ada Lovelace", has_appearance=has_appearance, has_form=has_form)

    expected = label_words(FIRST_LINE, "pdf") | label_words("Ada Lovelace", "ocr")
    assert detect_sources(build_pdf(BODY, customize=add_field)) == expected
