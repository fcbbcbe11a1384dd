"""Pages of PDFs, with the words of their text layers."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path
from random import Random

import cv2
import pypdfium2

# A box, its text or None for a box to ignore, and whether it runs downwards.
Word = tuple[float, float, float, float, str | None, bool]
LabeledPage = tuple[str, bytes, list[Word]]  # a name, a PNG file and its words

# None of these is among the PDFs that measure the word error rate of pages.
MANUALS = (
    *(f"debian-reference/debian-reference.{language}.pdf" for language in ("en", "de", "fr")),
    *(f"doc/maint-guide-{language}/maint-guide.{language}.pdf" for language in ("ru", "vi")),
    "debian-reference/debian-reference.en.pdf",
    *("doc/gnuplot/gnuplot.pdf",) * 2,
)
RESOLUTIONS = (80, 96, 110, 125, 150, 200)
WORD_GAP = 6  # points. Letters of one word are never further apart, whatever the text layer says.
BROKEN_WORD_HYPHEN = "\x02"  # as PDFium gives it


def _extract_words(page: pypdfium2.PdfPage, scale: float) -> Iterator[Word]:
    layer, top = page.get_textpage(), page.get_height()
    runs: list[list[tuple[float, float, float, float, str]]] = [[]]
    for index in range(layer.count_chars()):
        character = chr(pypdfium2.raw.FPDFText_GetUnicode(layer, index)).replace(BROKEN_WORD_HYPHEN, "-")
        if character.isspace():
            runs.append([])
            continue
        left, low, right, high = layer.get_charbox(index)
        if runs[-1] and (left - runs[-1][-1][2] > WORD_GAP or runs[-1][-1][0] - left > WORD_GAP):
            runs.append([])
        runs[-1].append((left, top - high, right, top - low, character))
    for run in filter(None, runs):
        x0, y0, x1, y1, characters = zip(*run, strict=True)
        # TeX sets some accents and symbols as glyphs that name no letter.
        exact = not any(unicodedata.category(character) in ("Cc", "Cn", "Co", "Sk", "Mn") for character in characters)
        text = "".join(characters) if exact else None
        yield min(x0) * scale, min(y0) * scale, max(x1) * scale, max(y1) * scale, text, False


def render_pages(random: Random, root: Path, count: int) -> Iterator[LabeledPage]:
    documents = [pypdfium2.PdfDocument(root / "usr/share" / name) for name in MANUALS]
    for page_index in range(count):
        document = documents[page_index % len(documents)]
        page, scale = document[random.randrange(len(document))], random.choice(RESOLUTIONS) / 72
        pixels = page.render(scale).to_numpy()
        yield f"page_{page_index}", cv2.imencode(".png", pixels)[1].tobytes(), list(_extract_words(page, scale))
