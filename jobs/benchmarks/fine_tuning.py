"""What `textloc train reader` gains on a style that the shipped weights never saw, and what it costs on signs.

    TEXTLOC_DATA=... python jobs/benchmarks/fine_tuning.py WORK

WORK is the directory that jobs/training/prepare.sh fills. The style is a slanted display of fourteen segments, whose
unlit segments show. The rendered text that fine-tuning mixes in is given only the common font families.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw, ImageFilter, ImageFont

from textloc import Pipeline
from textloc.evaluation.labels import load_labeled_images
from textloc.evaluation.protocols import Metrics, aggregate_metrics, score_image
from textloc.io.decoding import open_pages
from textloc.training.datasets import list_background_files
from textloc.training.splits import is_validation
from textloc.training.text.word_lists import WordList

IMAGE_COUNT = 50
FONT, ALL_SEGMENTS = "DSEG14Modern-Italic.ttf", "~"


def write_displays(directory: Path, work_directory: Path, seed: int) -> Path:
    random, words = Random(seed), WordList(work_directory / "words/english.txt")
    backgrounds = list_background_files(work_directory / "without-text", validation=True)
    directory.mkdir()
    for index in range(IMAGE_COUNT):
        image = Image.open(random.choice(backgrounds)).convert("RGB").resize((800, 600))
        draw, face = ImageDraw.Draw(image), ImageFont.truetype(FONT, size := random.randint(22, 40))
        left, top, rows = random.randint(30, 80), random.randint(40, 250), []
        lit = random.choice(((255, 70, 40), (90, 255, 120), (255, 190, 40)))
        draw.rectangle((left - 20, top - 20, left + 17 * size, top + 7 * size), (15, 12, 12))
        for y in range(top, top + 7 * size - 3, round(1.75 * size)):
            x = left
            for _ in range(2):
                word = str(random.randrange(9999)) if random.random() < 0.2 else words.sample_word(random).upper()
                word = word.replace("'", "")[:8]
                draw.text((x, y), ALL_SEGMENTS * len(word), tuple(15 + level // 6 for level in lit), face)
                draw.text((x, y), word, lit, face)
                x0, y0, x1, y1 = draw.textbbox((x, y), word, face)
                rows.append(f"{x0},{y0},{x1},{y0},{x1},{y1},{x0},{y1},{word}")
                x = x1 + size
        image.filter(ImageFilter.GaussianBlur(random.uniform(0.4, 1.2))).save(directory / f"{index}.jpg", quality=80)
        (directory / f"gt_{index}.txt").write_text("\n".join(rows), encoding="utf-8")
    return directory


def evaluate_models(protocol: str, images: list, models: Path | None) -> Metrics:
    process_image = Pipeline(models=models).load()
    predictions = ((labels, process_image(next(open_pages(path.read_bytes())))) for path, labels in images)
    return aggregate_metrics(
        protocol, [score_image(protocol, labels, words.quad, words.text) for labels, words in predictions]
    )


def main(work_directory: Path) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    signs = load_labeled_images(Path(os.environ["TEXTLOC_DATA"], "icdar2003/train"))
    signs = [(path, labels) for path, labels in signs if is_validation(path)]
    with tempfile.TemporaryDirectory() as temporary_directory:
        training_directory, weights = (
            write_displays(Path(temporary_directory, "labelled"), work_directory, 0),
            Path(temporary_directory, "weights"),
        )
        test_images = load_labeled_images(write_displays(Path(temporary_directory, "others"), work_directory, 1))
        command = [
            "train",
            "reader",
            "-o",
            weights,
            "--data",
            training_directory,
            "--fonts",
            work_directory / "fonts/plain",
        ]
        start_time = time.monotonic()
        subprocess.run([sys.executable, "-m", "textloc", *command], check=True)
        print(f"\n{(time.monotonic() - start_time) / 60:.1f} minutes\n")
        print("| Weights | Words missed on other displays | ICDAR 2003 validation, end-to-end F |\n|---|---|---|")
        for name, models in ("Shipped", None), ("Fine-tuned", weights):
            missed = 1 - evaluate_models("found", test_images, models).recall
            print(f"| {name} | {missed:.3f} | {evaluate_models('end-to-end', signs, models).f:.3f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
