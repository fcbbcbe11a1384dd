"""The word error rate of `images.text`, and the fraction of it that is caused by reading order.

    apt-get download developers-reference libtasn1-doc r-doc-pdf texlive-latex-base-doc
    for deb in *.deb; do dpkg-deb -x $deb docs; done
    python jobs/benchmarks/page_text.py docs [--pages 6] [--development] [IMAGE ...]

The ground truth of a PDF is its text layer in content order. That of an image is the .txt file of the same stem.
"""

import argparse
import random
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pypdfium2
from rapidfuzz.distance import Levenshtein

from textloc import Pipeline
from textloc.core.geometry import boxes_to_quads
from textloc.core.words import Words
from textloc.io.decoding import open_pages
from textloc.layout.page_text import build_page_text
from textloc.layout.reading_order import sort_words
from textloc.picture import ArrayPicture, Picture

# No network was trained on any of these. The layout's thresholds were chosen on the second list alone.
REPORTED = ("ltnews.pdf", "usrguide.pdf", "R-intro.pdf", "libtasn1.pdf", "developers-reference.pdf")
DEVELOPMENT = (
    "l3news.pdf",
    "tugboat-babelbib.pdf",
    "multicol.pdf",
    "psnfss2e.pdf",
    "R-admin.pdf",
    "R-data.pdf",
    "R-lang.pdf",
    "project-history.en.pdf",
    "amsldoc.pdf",
)
DPI = 200
MIN_WORDS = 100
LINE_END_HYPHEN = "\ufffe"  # PDFium's mark for a hyphen at a line's end
# A transcription does not say which quotes were printed.
QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


class PageSample(NamedTuple):
    image: Picture
    ground_truth: str
    layer_words: Words | None  # the text layer's own upright words, shuffled


def tokenize_text(text: str) -> list[str]:
    """Split `text` into words, preserving case and punctuation. Dot leaders are removed."""
    return re.sub(r"(\.\s*){4,}", " ", unicodedata.normalize("NFKC", text).translate(QUOTES)).split()


def count_errors(ground_truth: str, text: str | None) -> tuple[int, int, int]:
    """Return the ground-truth word count, the edit distance, and the minimum edit distance under any word order."""
    expected, actual = tokenize_text(ground_truth), tokenize_text(text or "")
    right = (Counter(expected) & Counter(actual)).total()
    return len(expected), Levenshtein.distance(expected, actual), max(len(expected), len(actual)) - right


def sample_pdf_pages(path: Path, count: int) -> Iterator[PageSample]:
    """Yield `count` random pages that have at least `MIN_WORDS` words."""
    document = pypdfium2.PdfDocument(path)
    for page_index in random.Random(0).sample(range(len(document)), len(document)):
        layer = (page := document[page_index]).get_textpage()
        text = "".join(chr(pypdfium2.raw.FPDFText_GetUnicode(layer, index)) for index in range(layer.count_chars()))
        text = text.replace("\x02", LINE_END_HYPHEN)
        if len(tokenize_text(text)) >= MIN_WORDS:
            pixels = page.render(DPI / 72, rev_byteorder=True).to_numpy()[..., :3].copy()
            yield PageSample(
                ArrayPicture(pixels),
                text.replace(LINE_END_HYPHEN, ""),
                _extract_layer_words(layer, text, page.get_height()),
            )
            if not (count := count - 1):
                return


def _extract_layer_words(layer: pypdfium2.PdfTextPage, text: str, page_height: float) -> Words:
    matches = list(
        re.finditer(
            rf"[^\s{LINE_END_HYPHEN}]+{LINE_END_HYPHEN}?", re.sub(r"(\. ?){4,}", lambda dots: " " * len(dots[0]), text)
        )
    )
    matches = [match for match in matches if pypdfium2.raw.FPDFText_GetCharAngle(layer, match.start()) < 0.5]
    random.Random(0).shuffle(matches)
    boxes = []
    for match in matches:
        left, bottom, right, top = np.transpose([layer.get_charbox(index) for index in range(*match.span())])
        boxes.append([left.min(), page_height - top.max(), right.max() + 0.01, page_height - bottom.min() + 0.01])
    words = Words.from_detections(boxes_to_quads(np.array(boxes) * DPI / 72), np.zeros(len(boxes)), np.ones(len(boxes)))
    return replace(words, text=np.array([match[0].replace(LINE_END_HYPHEN, "-") for match in matches], object))


def load_image_sample(path: Path) -> PageSample:
    ground_truth = re.sub(r"(?<=\w)-\n\s*", "", path.with_suffix(".txt").read_text(encoding="utf-8"))
    return PageSample(next(open_pages(path.read_bytes())), ground_truth, None)


def format_row(name: str, counts: list[list[int]]) -> str:
    words, edits, unordered, *typeset = np.sum(counts, axis=0)
    rates = [f"{count / words:.1%}" for count in (edits, unordered, edits - unordered, *typeset)]
    return f"| {name} | {len(counts)} | {words} | {' | '.join(rates)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("docs", type=Path, help="the directory of the unpacked packages")
    parser.add_argument("images", type=Path, nargs="*")
    parser.add_argument("--pages", type=int, default=6, help="of each PDF")
    parser.add_argument("--development", action="store_true", help="take the PDFs that thresholds may be chosen on")
    arguments = parser.parse_intermixed_args()
    find_words = Pipeline().load()

    def score_sample(sample: PageSample) -> list[int]:
        layout_errors = (
            [count_errors(sample.ground_truth, build_page_text(sort_words(sample.layer_words)))[1]]
            if sample.layer_words
            else []
        )
        return [*count_errors(sample.ground_truth, build_page_text(find_words(sample.image))), *layout_errors]

    print("| | Pages | Words | Word error rate | Reading | Order | With the PDF's own words |\n" + "|---" * 7 + "|")
    all_counts = []
    for name in DEVELOPMENT if arguments.development else REPORTED:
        path = next(path for path in arguments.docs.rglob(name) if path.is_file())
        all_counts += (counts := [score_sample(sample) for sample in sample_pdf_pages(path, arguments.pages)])
        print(format_row(name, counts), flush=True)
    print(format_row("All PDFs", all_counts))
    for path in arguments.images:
        print(format_row(path.name, [score_sample(load_image_sample(path))]))


if __name__ == "__main__":
    main()
