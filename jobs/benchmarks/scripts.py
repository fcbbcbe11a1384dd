"""Recognition accuracy for each script and for random codes, on rendered signs and pages in unseen fonts.

    python jobs/benchmarks/scripts.py WORK

WORK is the directory that jobs/training/prepare.sh fills. Pillow renders whole lines here, so the images share no code
with training. Character accuracy is 1 minus the edit distance between the text in reading order and the ground truth,
divided by the latter's length. Letter case and punctuation count; spaces do not.
"""

import argparse
import io
import string
import unicodedata
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from rapidfuzz.distance import Levenshtein

from textloc import Pipeline
from textloc.training.datasets import list_background_files
from textloc.training.text.fonts import Font
from textloc.training.text.word_lists import WordList

EUROPEAN_FONTS = ("Carlito-*.ttf", "OpenSans-[RBS]*.ttf", "PT[FS]*.ttf")
# For each word list: its script, word separator, punctuation and fonts.
LANGUAGES = {
    "english": ("Latn", " ", ",.", EUROPEAN_FONTS),
    "european": ("Latn", " ", ",.", EUROPEAN_FONTS[:2]),
    "vietnamese": ("Latn", " ", ",.", EUROPEAN_FONTS[:2]),
    "cyrillic": ("Cyrl", " ", ",.", EUROPEAN_FONTS),
    "greek": ("Grek", " ", ",.", EUROPEAN_FONTS[:2]),
    "chinese": ("Hani", "", "，。", ("wqy-microhei.ttc", "gbsn00lp.ttf")),
    "traditional": ("Hani", "", "，。", ("wqy-microhei.ttc",)),
    "japanese": ("Jpan", "", "、。", ("MTL*.ttf",)),
    "korean": ("Hang", " ", ",.", ("UnBatang*.ttf", "UnDotum*.ttf")),
    "arabic": ("Arab", " ", "،", ("KacstOne*.ttf", "Lateef-[RBM]*.ttf")),
    "hebrew": ("Hebr", " ", ",.", ("DavidCLM-*.otf", "NachlieliCLM-*.otf")),
    "hindi": ("Deva", " ", "।", ("Gargi.ttf", "sahadeva.ttf")),
    "thai": ("Thai", "", " ", ("Loma*.ttf", "Kinnari.ttf", "Kinnari-Bold.ttf")),
}
CODE_FONTS = ("Carlito-Regular.ttf", "Carlito-Bold.ttf", "OpenSans-Regular.ttf", "OpenSans-Bold.ttf")
CODE_FONTS += ("PTS55F.ttf", "PTF55F.ttf", "PTN57F.ttf", "Hack-Regular.ttf")


class LineGenerator:
    """Random lines in one language, with words as common as in its running text."""

    def __init__(self, work_directory: Path, language: str) -> None:
        _, self._space, self._punctuation, patterns = LANGUAGES[language]
        self.fonts = sorted(path for pattern in patterns for path in (work_directory / "fonts/unseen").rglob(pattern))
        self._characters = {path: Font(path).characters for path in self.fonts}
        counts = WordList(work_directory / "words" / f"{language}.txt").counts
        self._words, self._totals = list(counts), list(accumulate(count**0.8 for count in counts.values()))

    def sample_line(self, random: Random, font: Path, words: int, punctuated: bool) -> str:
        samples = random.choices(self._words, cum_weights=self._totals, k=5 * words)
        samples = [word + random.choice(self._punctuation) * (punctuated and random.random() < 0.1) for word in samples]
        return self._space.join([word for word in samples if self._characters[font].issuperset(word)][:words]).strip()


def _render_lines(lines: list[str], font: Path, size: int, foreground: tuple, background: tuple) -> Image.Image:
    face = ImageFont.truetype(font, round(size * (1.45 if "Lateef" in font.name else 1)))  # its letters are small
    image = Image.new(
        "RGB", (round(max(map(face.getlength, lines))) + 2 * size, round(size * (1.7 * len(lines) + 1))), background
    )
    for row, line in enumerate(lines):
        is_right_to_left = any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in line)
        position = (image.width - size if is_right_to_left else size, size * (1.6 + 1.7 * row))
        ImageDraw.Draw(image).text(position, line, foreground, face, anchor="rs" if is_right_to_left else "ls")
    return image


def _encode_jpeg(image: Image.Image, quality: int) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


def render_sign(random: Random, lines: list[str], font: Path, backgrounds: list[Path]) -> bytes:
    """Return a JPEG of a slightly rotated, colored board over a background image."""
    colors = [tuple(random.randint(*levels) for _ in "rgb") for levels in ((0, 110), (170, 255))]
    board = _render_lines(lines, font, random.randint(26, 64), *random.sample(colors, 2)).convert("RGBA")
    board = board.rotate(random.uniform(-8, 8), Image.Resampling.BICUBIC, expand=True)
    size = (max(board.width + 40, 800), max(board.height + 40, 600))
    image = Image.open(random.choice(backgrounds)).convert("RGB").resize(size)
    image.paste(board, (random.randrange(size[0] - board.width), random.randrange(size[1] - board.height)), board)
    return _encode_jpeg(image.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 1.1))), 75)


def render_page(random: Random, lines: list[str], font: Path) -> bytes:
    return _encode_jpeg(_render_lines(lines, font, random.randint(18, 36), (20, 20, 20), (250, 250, 246)), 88)


def _to_uppercase(text: str) -> str:
    is_greek = any("α" <= letter <= "ω" for letter in text)  # which drops its accents in capitals
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text.upper()).replace("\u0301" * is_greek, ""))


def generate_images(
    generator: LineGenerator, count: int, backgrounds: list[Path]
) -> Iterator[tuple[str, bytes, list[str]]]:
    random = Random(0)
    for index in range(count):
        font, case = random.choice(generator.fonts), random.choice((_to_uppercase, str.capitalize, str.capitalize))
        lines = [
            case(generator.sample_line(random, font, random.randint(2, 3), False)) for _ in range(random.randint(1, 3))
        ]
        yield "signs", render_sign(random, lines, font, backgrounds), lines
        if index % 4 == 0:
            lines = [generator.sample_line(random, font, 8, True) for _ in range(8)]
            yield "pages", render_page(random, lines, font), lines


def evaluate_language(
    pipeline: Pipeline, work_directory: Path, language: str, count: int, backgrounds: list[Path], show: bool
) -> str:
    error_counts, character_counts, tables = {"signs": 0, "pages": 0}, {"signs": 0, "pages": 0}, []
    for image_type, data, lines in generate_images(LineGenerator(work_directory, language), count, backgrounds):
        words, expected = pipeline(data), "".join("".join(lines).split())
        errors = min(Levenshtein.distance("".join(words.text.dropna()), expected), len(expected))
        error_counts[image_type], character_counts[image_type] = (
            error_counts[image_type] + errors,
            character_counts[image_type] + len(expected),
        )
        tables.append(words.assign(right=[isinstance(text, str) and text in expected for text in words.text]))
        if show and errors:
            print(f"  {image_type}: {' / '.join(lines)}\n  {' ' * len(image_type)}  {' '.join(words.text.fillna('?'))}")
    recognized = pd.concat(tables).dropna(subset="text")
    cells = [1 - error_counts[image_type] / character_counts[image_type] for image_type in character_counts]
    cells += [
        1 - sum(error_counts.values()) / sum(character_counts.values()),
        (recognized.script != LANGUAGES[language][0]).mean(),
        recognized.text_score.mean(),
        recognized.right.mean(),
    ]
    return f"| {language} | {' | '.join(f'{cell:.3f}' for cell in cells)} |"


def evaluate_codes(pipeline: Pipeline, work_directory: Path, count: int, backgrounds: list[Path], show: bool) -> float:
    """Each character is any capital or digit with equal probability, so that only its shape can tell O from 0."""
    random, right = Random(0), []
    for index in range(count):
        font = next((work_directory / "fonts/unseen").rglob(CODE_FONTS[index % len(CODE_FONTS)]))
        codes = ["".join(random.choices(string.ascii_uppercase + string.digits, k=10)) for _ in range(5)]
        data = (
            render_page(random, codes, font)
            if index // len(CODE_FONTS) % 2
            else render_sign(random, codes, font, backgrounds)
        )
        texts = set(pipeline(data).text)
        right += [code in texts for code in codes]
        if show and (missed := set(codes) - texts):
            print(f"  {font.name}: {sorted(missed)} as {sorted(map(str, texts - set(codes)))}")
    return float(np.mean(right))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+", choices=[*LANGUAGES, "codes"], default=[*LANGUAGES, "codes"])
    parser.add_argument("--signs", type=int, default=48, help="for each language, with a page for every four")
    parser.add_argument("--models", help="a directory of weights")
    parser.add_argument("--show", action="store_true", help="print what is misread")
    options = parser.parse_args()
    backgrounds = list_background_files(options.work / "without-text", validation=True)
    pipeline = Pipeline(models=options.models)
    print(
        "| | Signs | Pages | Both | Words given another script | Mean text_score | Words right |\n" + "|---" * 7 + "|"
    )
    for language in options.only:
        if language != "codes":
            print(
                evaluate_language(pipeline, options.work, language, options.signs, backgrounds, options.show),
                flush=True,
            )
    if "codes" in options.only:
        accuracy = evaluate_codes(pipeline, options.work, 2 * options.signs, backgrounds, options.show)
        print(f"\nCodes read exactly: {accuracy:.3f}")


if __name__ == "__main__":
    main()
