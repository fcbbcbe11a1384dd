"""Verification that the fonts of a PDF page map their glyphs to the right Unicode text.

A font with a wrong `/ToUnicode` table renders correctly, but its extracted text is garbage. A few words of each font
are therefore cropped from the rendered page and recognized. The outcome depends only on the page, so results do not
depend on how a job splits a document.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import starmap
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
from rapidfuzz.distance import Levenshtein

from textloc.core.array_types import Array, Pixels
from textloc.core.geometry import boxes_to_quads, measure_corners
from textloc.core.resampling import rectify_quad
from textloc.core.words import Words
from textloc.io.decoding.pdf.text_extraction import PdfCharacters, PdfWords
from textloc.picture import ArrayPicture
from textloc.recognition.scripts import detect_script

if TYPE_CHECKING:
    from textloc.recognition.recognizer import TextRecognizer

SAMPLE_WORD_COUNT = 3  # per font
MAX_SAMPLE_CANDIDATES, MAX_SAMPLE_LENGTH = 48, 12  # words, characters
MAX_ERROR_RATE = 0.5  # character errors in a font's sample; a wrong table gives nearly 1, and italic formulas 0.4
MIN_PROBABILITY = 0.8  # of a recognized word whose differences count against single characters
RETEST_WORD_COUNT = 4
MAX_WRONG_CHARACTERS = 1  # with more, the characters outside the sample are suspect too, and the font is rejected
_RARE_LETTER = re.compile("[\u0180-\u019f\u01a2-\u01ae\u01b1-\u0217\u021c-\u02af]")  # Latin Extended-B and IPA
# The samples are stacked in one image, without their neighbors. In pixels.
_TEXT_HEIGHT, _CROP_MARGIN, _ROW_HEIGHT = 24, 3, 64
_CONFUSABLES = str.maketrans("01l|!5аеорсухкмтвнοικ", "oiiiisaeopcyxkmtbhoik")


class _Comparison(NamedTuple):
    """The extracted and the recognized text of a word, both normalized."""

    expected: str
    actual: str
    probability: float

    @property
    def wrong_characters(self) -> set[str]:
        """The characters of `expected` that the recognizer confidently replaces."""
        edits = Levenshtein.editops(self.expected, self.actual) if self.probability >= MIN_PROBABILITY else ()
        return {self.expected[edit.src_pos] for edit in edits if edit.tag == "replace"}


def normalize_for_comparison(text: str) -> str:
    """Keep only letters and digits, without case, accents and the differences that a recognizer cannot see."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold())).translate(_CONFUSABLES)


def verify_fonts(
    pixels: Pixels, words: PdfWords, characters: PdfCharacters, is_visible: Array, recognizer: "TextRecognizer"
) -> Array:
    """Return a boolean mask (words,) of the words whose encoding the recognizer does not contradict.

    A font is rejected if its sample has too many errors. A character that is confidently recognized as another one
    is tested again in more words, and if the error repeats, the words that contain it are rejected.

    Args:
        pixels: The rendered page, gray (height, width).
        words: The words of the text layer, in those pixels.
        characters: Their characters.
        is_visible: Which words can be sampled, shape (words,).
        recognizer: Recognizes the samples.
    """
    recognizer = recognizer.replace_config(second_pass=False, retries=False)
    is_sampled = is_visible[words.word_index]
    font_rows = {
        font: np.unique(words.word_index[is_sampled & (characters.font_index == font)]).tolist()
        for font in np.unique(characters.font_index[is_sampled]).tolist()
    }
    samples = {font: _choose_sample(words.text, rows) for font, rows in font_rows.items()}
    comparisons = _recognize_words(pixels, words, samples.values(), recognizer)
    keep_mask, retests = np.ones(len(words.text), bool), {}
    for font, sample in samples.items():
        if not _is_confirmed([comparisons[row] for row in sample]):
            keep_mask[font_rows[font]] = False
            continue
        for character in sorted(set().union(*(comparisons[row].wrong_characters for row in sample))):
            rows = [row for row in font_rows[font] if character in normalize_for_comparison(words.text[row])]
            retests[font, character] = rows, rows[:: -(-len(rows) // RETEST_WORD_COUNT)]
    comparisons = _recognize_words(pixels, words, (sample for _, sample in retests.values()), recognizer)
    wrong_character_counts = Counter[int]()
    for (font, character), (rows, sample) in retests.items():
        if sum(character in comparisons[row].wrong_characters for row in sample) >= max(len(sample) - 1, 2):
            wrong_character_counts[font] += 1
            keep_mask[font_rows[font] if wrong_character_counts[font] > MAX_WRONG_CHARACTERS else rows] = False
    return keep_mask


def _choose_sample(texts: list[str], rows: list[int]) -> list[int]:
    """Choose words that together have many distinct characters. Rare letters, which may be ligatures, come first."""
    candidates = (
        rows[:: -(-len(rows) // MAX_SAMPLE_CANDIDATES)] + [row for row in rows if _RARE_LETTER.search(texts[row])][:2]
    )
    candidates = [row for row in candidates if len(texts[row]) <= MAX_SAMPLE_LENGTH] or candidates
    sample, covered = list[int](), set[str]()

    def weigh_new_characters(row: int) -> int:
        return sum(map(_get_sampling_weight, set(texts[row]) - covered))

    while len(sample) < SAMPLE_WORD_COUNT and weigh_new_characters(row := max(candidates, key=weigh_new_characters)):
        sample.append(row)
        covered.update(texts[row])
    return sample


@cache
def _get_sampling_weight(character: str) -> int:
    return 30 if _RARE_LETTER.match(character) else 8 if character.isdigit() else 4 if character.isalpha() else 1


def _recognize_words(
    pixels: Pixels, words: PdfWords, samples: Iterable[list[int]], recognizer: "TextRecognizer"
) -> dict[int, _Comparison]:
    """Recognize the words in `samples`, in one call, and compare them with the extracted text. Keyed by row."""
    if not (rows := sorted({row for sample in samples for row in sample})):
        return {}
    centers, directions, lengths, heights = measure_corners(*(words.quad[rows] @ [1, 1j]).T)
    scales = _TEXT_HEIGHT / np.maximum(heights, words.line_height[rows])
    widths = np.ceil(lengths * scales).clip(1, 4096).astype(int).tolist()
    sheet = np.empty((len(rows), _ROW_HEIGHT, max(widths) + 2 * _ROW_HEIGHT), np.uint8)
    top, boxes = (_ROW_HEIGHT - _TEXT_HEIGHT) // 2, []
    for index, width in enumerate(widths):
        crop_width, crop_height = width + 2 * _CROP_MARGIN, _TEXT_HEIGHT + 2 * _CROP_MARGIN
        offsets = boxes_to_quads(np.array([-crop_width, -crop_height, crop_width, crop_height]) / 2) @ [1, 1j]
        corners = centers[index] + offsets * directions[index] / scales[index]
        crop = rectify_quad(pixels, corners[:, None].view(float), crop_height, crop_width)
        sheet[index] = np.sort(crop[[0, -1]], axis=None)[crop_width]  # the median of the border is the background
        sheet[index, top - _CROP_MARGIN :, _ROW_HEIGHT - _CROP_MARGIN :][:crop_height, :crop_width] = crop
        y = index * _ROW_HEIGHT + top
        boxes.append((_ROW_HEIGHT, y, _ROW_HEIGHT + width, y + _TEXT_HEIGHT))
    image = ArrayPicture(cv2.cvtColor(sheet.reshape(-1, sheet.shape[2]), cv2.COLOR_GRAY2RGB))
    results = recognizer(
        image, Words.from_detections(boxes_to_quads(np.array(boxes)), np.arange(len(rows)), np.ones(len(rows)))
    )
    comparisons = {}
    for line, row in enumerate(rows):
        segments = np.flatnonzero(results.line == line)
        expected = normalize_for_comparison(words.text[row])
        actual = normalize_for_comparison("".join(results.text[segment] for segment in segments))
        probability = 0.0 if results.in_unknown_script[segments].any() else float(results.probability[segments].prod())
        if probability < MIN_PROBABILITY and _is_in_unsupported_script(words.text[row]):
            actual = expected  # the recognizer can only confirm that the word is in none of its scripts
        comparisons[row] = _Comparison(expected, actual, probability)
    return comparisons


def _is_in_unsupported_script(text: str) -> bool:
    return any(character >= "\u0530" and character.isalpha() for character in text) and not detect_script(text)


def _is_confirmed(comparisons: list[_Comparison]) -> bool:
    """Return whether a font's sample agrees. An isolated glyph is ambiguous, so it needs a confident contradiction."""
    pairs = [
        (expected, actual)
        for expected, actual, probability in comparisons
        if max(len(expected), len(actual)) > 1 or (expected and probability >= MIN_PROBABILITY)
    ]
    return sum(starmap(Levenshtein.distance, pairs)) <= MAX_ERROR_RATE * sum(len(expected) for expected, _ in pairs)
