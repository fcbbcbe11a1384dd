"""Accuracy on real documents, and on native digits, vertical Japanese and English handwriting in unseen fonts.

    TEXTLOC_DATA=... python jobs/benchmarks/documents.py WORK

WORK is the directory that jobs/training/prepare.sh fills. Recall is that of `evaluate --protocol found`.
"""

import argparse
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random

import pandas as pd
import pyarrow.parquet as pq
from PIL import Image, ImageDraw, ImageFont
from rapidfuzz.distance import Levenshtein
from scripts import LineGenerator, render_page

import textloc
from textloc.evaluation.text_normalization import count_tokens
from textloc.training.splits import is_held_out
from textloc.training.text.fonts import Font

PAGE_SCRIPTS = {"handwriting": {"Latn"}, "fraktur": {"Latn"}, "arabic": {"Arab"}, "greek": {"Grek", "Latn"}}
NATIVE_DIGITS = {
    "Arabic": ("arabic", "٠١٢٣٤٥٦٧٨٩"),
    "Persian": ("arabic", "۰۱۲۳۴۵۶۷۸۹"),
    "Thai": ("thai", "๐๑๒๓๔๕๖๗๘๙"),
    "Devanagari": ("hindi", "०१२३४५६७८९"),
}
PERSIAN_LETTERS, ARABIC_LETTERS = frozenset("پچژگکی"), frozenset("ةأإكي")
HANDWRITING_FONTS = ("Breip.ttf", "Delphine.ttf", "SteveHand.ttf", "dkg.ttf", "dkgIt.ttf")
Row = tuple[str, float]


def compute_recall(pairs: list[tuple[str, list[str]]]) -> float:
    """Return the fraction of the transcripts' words that are among the recognized words."""
    counts = [(count_tokens([transcript]), count_tokens(words)) for transcript, words in pairs]
    return sum((expected & actual).total() for expected, actual in counts) / sum(pair[0].total() for pair in counts)


def evaluate_pages(pipeline: textloc.Pipeline, data: Path) -> Iterator[Row]:
    script_counts = Counter()
    for name, scripts in PAGE_SCRIPTS.items():
        tables = {path: pipeline(path) for path in sorted((data / "document-pages" / name).glob("*.webp"))}
        pairs = [(path.with_suffix(".txt").read_text(), list(table.text.dropna())) for path, table in tables.items()]
        script_counts.update(~pd.concat(tables.values()).script.dropna().isin(scripts))
        yield f"Pages, {name}: recall", compute_recall(pairs)
    yield "Their words in a script that is not on the page", script_counts[True] / script_counts.total()


def evaluate_english_lines(pipeline: textloc.Pipeline, data: Path) -> Row:
    lines = pq.read_table(data / "text-lines.parquet").to_pandas()
    lines = lines[[is_held_out(str(row), 10) for row in lines.index]].query("source == 'handwriting-hooker'")
    texts = [list(textloc.recognize_text(image, models=pipeline.settings.models).text) for image in lines.jpeg]
    return "Held-out lines of Hooker's letters: recall", compute_recall(list(zip(lines.text, texts, strict=True)))


def evaluate_handwriting_fonts(pipeline: textloc.Pipeline, work_directory: Path) -> Row:
    generator, random, pairs = LineGenerator(work_directory, "english"), Random(0), []
    for font in (next((work_directory / "fonts/unseen").rglob(name)) for name in HANDWRITING_FONTS):
        lines = [generator.sample_line(random, generator.fonts[0], 7, True) for _ in range(8)]
        pairs.append((" ".join(lines), list(pipeline(render_page(random, lines, font)).text.dropna())))
    return "English in unseen handwriting fonts: recall", compute_recall(pairs)


def evaluate_digits(pipeline: textloc.Pipeline, work_directory: Path, page_count: int, show: bool) -> Iterator[Row]:
    """Each line has a number of one to six digits among four words."""
    for name, (language, digits) in NATIVE_DIGITS.items():
        generator, random, matches = LineGenerator(work_directory, language), Random(0), []
        fonts = [font for font in generator.fonts if Font(font).characters.issuperset(digits)]
        foreign_letters = ARABIC_LETTERS if name == "Persian" else PERSIAN_LETTERS
        for _ in range(page_count):
            font = random.choice(fonts)
            numbers = ["".join(random.choices(digits, k=random.randint(1, 6))) for _ in range(5)]
            words = (generator.sample_line(random, font, 1, False) for _ in range(1000))
            words = (word for word in words if foreign_letters.isdisjoint(word))
            lines = [" ".join([next(words), next(words), number, next(words), next(words)]) for number in numbers]
            texts = list(pipeline(render_page(random, lines, font)).text.dropna())
            matches += [number in texts for number in numbers]
            if show and not all(matches[-len(numbers) :]):
                print(" ", font.name, [number for number in numbers if number not in texts], texts)
        yield f"Numbers in {name} digits: exact", sum(matches) / len(matches)


def render_columns(random: Random, columns: list[str], font: Path) -> Image.Image:
    """Set columns from right to left, with the font's vertical forms."""
    size, spacing = random.randint(22, 48), random.uniform(1.5, 2.0)
    face = ImageFont.truetype(font, size)
    image_size = round(size * (spacing * len(columns) + 2)), size * (max(map(len, columns)) + 3)
    image = Image.new("RGB", image_size, (248, 246, 238))
    for index, column in enumerate(columns):
        position = image.width - size * (1.5 + spacing * index), size
        ImageDraw.Draw(image).text(position, column, (20, 20, 20), face, anchor="mt", direction="ttb")
    return image


def evaluate_vertical_japanese(pipeline: textloc.Pipeline, work_directory: Path, page_count: int, show: bool) -> Row:
    generator, random, error_count, total = LineGenerator(work_directory, "japanese"), Random(0), 0, 0
    for _ in range(page_count):
        font = random.choice(generator.fonts)
        columns = [generator.sample_line(random, font, random.randint(3, 7), True) for _ in range(random.randint(1, 5))]
        text, expected = "".join(pipeline(render_columns(random, columns, font)).text.dropna()), "".join(columns)
        error_count += min(Levenshtein.distance(text, expected), len(expected))
        total += len(expected)
        if show and text != expected:
            print(f"  {' / '.join(columns)}\n  {text}")
    return "Vertical Japanese: characters right", 1 - error_count / total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+", choices=("pages", "english", "digits", "vertical"))
    parser.add_argument("--pages", type=int, default=20, help="rendered for each kind")
    parser.add_argument("--models", help="a directory of weights")
    parser.add_argument("--show", action="store_true", help="print the errors")
    options = parser.parse_args()
    pipeline, data, work = textloc.Pipeline(models=options.models), Path(os.environ["TEXTLOC_DATA"]), options.work
    suites = {
        "pages": lambda: evaluate_pages(pipeline, data),
        "english": lambda: [evaluate_english_lines(pipeline, data), evaluate_handwriting_fonts(pipeline, work)],
        "digits": lambda: evaluate_digits(pipeline, work, options.pages, options.show),
        "vertical": lambda: [evaluate_vertical_japanese(pipeline, work, options.pages, options.show)],
    }
    for suite in options.only or suites:
        for name, value in suites[suite]():
            print(f"| {name} | {value:.3f} |", flush=True)


if __name__ == "__main__":
    main()
