"""Comparison of the text that a PDF page already has with the words of a result."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from pikepdf import Matrix, Page, Rectangle
from rapidfuzz.fuzz import partial_ratio

from textloc.core.array_types import Array
from textloc.exporters.pages import AnnotatedPage, WordRecord
from textloc.exporters.pdf.text_suppression import SuppressionRule, strip_subset_tag
from textloc.io.decoding.pdf import PdfPages
from textloc.io.decoding.pdf.rendering import compute_page_transform
from textloc.io.decoding.pdf.text_extraction import UNMAPPED_CHARACTER, PdfCharacters, extract_characters
from textloc.page_processing.font_verification import normalize_for_comparison

MIN_TEXT_SCORE = 0.9  # of a word that can contradict the existing text
MIN_SIMILARITY = 0.5  # the fraction of characters that two versions of a word have in common
MIN_ANNOTATION_MATCH = 70  # percent


class PdfPageInfo(NamedTuple):
    """What the export has to change on a page. Words are identified by their `word` index."""

    to_page: Matrix  # from pixels to user space
    suppression: SuppressionRule | None
    existing_words: set[int]  # selectable already, and therefore not added
    annotation_words: set[int]  # shown by a text annotation or a form field


def inspect_page(document: PdfPages, target: Page, page: AnnotatedPage, words: list[WordRecord]) -> PdfPageInfo:
    """Decide which existing text of `page` to keep. `target` is the same page as `document[page.page]`, in pikepdf.

    An earlier OCR layer (invisible, or under the scan) is suppressed, and so is a font whose text contradicts `words`.
    If most of `words` have no text, for example in an unsupported script, all existing text is kept.
    """
    with document.open_page(page.page) as pdfium_page:
        to_page = Matrix(*compute_page_transform(pdfium_page, page.width, page.height).ravel())
        characters = extract_characters(pdfium_page, page.width, page.height)
    recognized_words = [word for word in words if word.text]
    annotation_words = set(_find_annotation_words(target, to_page, recognized_words))
    if not len(characters.code):
        return PdfPageInfo(to_page, None, set(), annotation_words)
    word_rows = [_find_characters(characters, word) for word in recognized_words]
    rule, is_suppressed = None, np.zeros(len(characters.code), bool)
    if 2 * len(recognized_words) > len(words):
        is_under_scan = not characters.is_invisible.all() and document[page.page].pdf_region is None
        all_names = np.array(list(map(strip_subset_tag, characters.font_names)))
        font_names = all_names[_find_contradicted_fonts(characters, recognized_words, word_rows)]
        is_suppressed = characters.is_invisible | is_under_scan | np.isin(all_names, font_names)[characters.font_index]
        if is_suppressed.any():
            rule = SuppressionRule(None if is_under_scan else set(font_names.tolist()))
    existing_words = {
        word.word
        for word, rows in zip(recognized_words, word_rows, strict=True)
        if _is_selectable(word, _get_text(characters, rows[~is_suppressed[rows]]))
    }
    return PdfPageInfo(to_page, rule, existing_words, annotation_words)


def _find_characters(characters: PdfCharacters, word: WordRecord) -> Array:
    """Return the rows of the characters whose centers are on `word`; none if there are as few as in a watermark."""
    corners = np.array(word.get_points())
    direction = np.exp(1j * np.radians(word.angle))
    length, height = np.ptp((corners / direction).real), max(np.ptp((corners / direction).imag), 1)
    offsets = (characters.center - corners.mean()) / direction
    rows = np.flatnonzero((2 * np.abs(offsets.real) <= length + height / 2) & (2 * np.abs(offsets.imag) <= height))
    return rows if len(rows) >= min(len(word.text or "") / 2, length / height) else rows[:0]


def _get_text(characters: PdfCharacters, rows: Array) -> str:
    return "".join(map(chr, characters.code[rows].tolist()))


def _is_contradicted(word: WordRecord, existing_text: str) -> bool:
    expected, actual = (Counter(normalize_for_comparison(text or "")) for text in (word.text, existing_text))
    return (word.text_score or 0) >= MIN_TEXT_SCORE and (expected & actual).total() < MIN_SIMILARITY * expected.total()


def _is_selectable(word: WordRecord, existing_text: str) -> bool:
    return (
        bool(existing_text)
        and not UNMAPPED_CHARACTER.search(existing_text)
        and not _is_contradicted(word, existing_text)
    )


def _find_contradicted_fonts(characters: PdfCharacters, words: list[WordRecord], word_rows: list[Array]) -> list[int]:
    """Return the fonts in which most of the visible characters under confident words contradict those words."""
    votes = np.zeros(len(characters.font_names))
    for word, all_rows in zip(words, word_rows, strict=True):
        if (word.text_score or 0) >= MIN_TEXT_SCORE:
            rows = all_rows[~characters.is_invisible[all_rows]]
            np.add.at(
                votes, characters.font_index[rows], 1 if _is_contradicted(word, _get_text(characters, rows)) else -1
            )
    return np.flatnonzero(votes > 0).tolist()


def _find_annotation_words(target: Page, to_page: Matrix, words: list[WordRecord]) -> Iterator[int]:
    """Yield the words that lie in a text annotation or a form field and match its text."""
    for annotation in target.get("/Annots") or ():
        with suppress(AttributeError, TypeError, ValueError):  # an invalid annotation is not shown
            if annotation.Subtype not in ("/FreeText", "/Widget"):
                continue
            field = annotation if "/V" in annotation else annotation.get("/Parent", annotation)
            text = annotation.Contents if annotation.Subtype == "/FreeText" else field.V
            normalized_text = normalize_for_comparison(str(text))
            box = to_page.inverse().transform(Rectangle(*map(float, annotation.Rect.as_list())))
            for word in words:
                if box.llx <= (word.x0 + word.x1) / 2 <= box.urx and box.lly <= (word.y0 + word.y1) / 2 <= box.ury:
                    normalized_word = normalize_for_comparison(word.text or "")
                    if not normalized_word or partial_ratio(normalized_word, normalized_text) >= MIN_ANNOTATION_MATCH:
                        yield word.word
