"""The sets of labelled images that the systems are compared on.

No weight or threshold was fitted to the labels of `icdar2003`, of the suites made from it, or of the rendered pages.
The rest are validation data: not trained on, but used for calibration and thresholds.
"""

import string
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import pillow_heif
from PIL import Image, ImageDraw, ImageFont

from textloc.core.geometry import boxes_to_quads
from textloc.evaluation.labels import Labels, load_labeled_images
from textloc.training.datasets import list_background_files
from textloc.training.splits import is_validation

Images = list[tuple[Path, Labels]]
PROSE = (
    "the harbour office opens at nine and closes before the last ferry leaves for the northern islands where "
    "visitors should carry water maps and warm clothes because weather changes quickly during autumn"
)


def _create_labels(boxes: list[tuple[float, ...]], texts: list[str]) -> Labels:
    return Labels(boxes_to_quads(np.array(boxes).reshape(-1, 4)), np.array(texts, object), np.zeros(len(texts), bool))


def _load_dataset(name: str, data: Path, temporary_directory: Path) -> Images:
    return load_labeled_images(data / name)


def _load_validation_split(name: str, data: Path, temporary_directory: Path) -> Images:
    return [(path, labels) for path, labels in load_labeled_images(data / name) if is_validation(path)]


def _load_transcribed_pages(name: str, data: Path, temporary_directory: Path) -> Images:
    """Return pages whose labels are one transcript each, with a placeholder box."""
    return [
        (path, _create_labels([(0, 0, 1, 1)], [path.with_suffix(".txt").read_text(encoding="utf-8")]))
        for path in sorted((data / "document-pages" / name).glob("*.webp"))
    ]


def _load_images_without_text(data: Path, temporary_directory: Path) -> Images:
    """Return the held-out images without text, excluding a model-labelled list of backgrounds that have some."""
    with_text = (Path(__file__).parents[2] / "training/backgrounds_with_text.txt").read_text().split()
    backgrounds, everyday = (
        list_background_files(data / dataset, validation=True) for dataset in ("backgrounds", "everyday")
    )
    clean = [path for path in backgrounds if path.stem not in with_text]
    return [(path, _create_labels([], [])) for path in clean + everyday]


def _convert_test_images(count: int, pixels: int | None, suffix: str, data: Path, temporary_directory: Path) -> Images:
    """Save ICDAR 2003 test images at another size or in another format. Enlarged images get sensor noise."""
    pillow_heif.register_heif_opener()
    images, suite = load_labeled_images(data / "icdar2003/test"), []
    for index, (path, labels) in enumerate(images[:: len(images) // count][:count]):
        image = Image.open(path).convert("RGB")
        scale = (pixels / (image.width * image.height)) ** 0.5 if pixels else 1
        image = image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.BILINEAR)
        if scale > 1:
            grain = np.random.default_rng(index).integers(90, 166, image.size[::-1], np.uint8)
            image = Image.blend(image, Image.fromarray(grain).convert("RGB"), 0.1)
        options = {"quality": 60, "enc_params": {"preset": "ultrafast"}} if suffix == ".heic" else {"quality": 90}
        image.save(file := temporary_directory / f"{index}{suffix}", **options)
        suite.append((file, replace(labels, quad=labels.quad * scale)))
    return suite


def _generate_words(random: Random) -> Iterator[str]:
    while True:
        yield random.choice(PROSE.split()) if random.random() < 0.9 else "".join(random.choices(string.digits, k=4))


def _render_pages(
    size: tuple[int, int], font_size: int, pitch: int, suffix: str, data: Path, temporary_directory: Path
) -> Images:
    font, suite = ImageFont.load_default(font_size), []
    for index in range(3):
        image, boxes, texts = Image.new("RGB", size, "white"), [], []
        draw, words = ImageDraw.Draw(image), _generate_words(Random(index))
        for y in range(pitch, size[1] - 2 * pitch, pitch):
            x = 2.0 * font_size
            while x + font.getlength(word := next(words)) < size[0] - 2 * font_size:
                draw.text((round(x), y), word, "black", font)
                boxes.append(draw.textbbox((round(x), y), word, font))
                texts.append(word)
                x += font.getlength(word) + 0.33 * font_size
        image.save(file := temporary_directory / f"{index}{suffix}", quality=90)
        suite.append((file, _create_labels(boxes, texts)))
    return suite


class Suite(NamedTuple):
    """A loader, which takes the data directory and a temporary directory, and the metrics that its labels support."""

    images: Callable[[Path, Path], Images]
    measures: tuple[str, ...] = ("precision", "recall", "f", "IoU F", "end-to-end F", "found", "covered", "no word")
    page_language: str = ""  # Tesseract's model, for pages of running text


SUITES = {
    "icdar2003": Suite(partial(_load_dataset, "icdar2003/test")),
    "street": Suite(partial(_load_dataset, "icdar2015-dev")),
    "svt": Suite(partial(_load_validation_split, "svt-train"), ("found", "no word")),  # only some words are labelled
    "msra": Suite(partial(_load_validation_split, "msra-td500-train"), ("no word",)),  # lines, without their text
    "indic": Suite(
        partial(_load_validation_split, "indic-scenes"), ("IoU F", "covered", "no word")
    ),  # words, without text
    "born-digital": Suite(partial(_load_validation_split, "born-digital")),
    "receipts": Suite(partial(_load_validation_split, "receipts"), ("found",)),  # lines
    "forms": Suite(partial(_load_dataset, "forms")),
    "chinese-forms": Suite(partial(_load_dataset, "chinese-forms"), ("found",)),  # whole fields
    **{
        name: Suite(partial(_load_transcribed_pages, name), ("found",), language)
        for name, language in {"handwriting": "fra", "fraktur": "frk", "arabic": "ara", "greek": "grc"}.items()
    },
    "no-text": Suite(_load_images_without_text, ("a word",)),
    "thumbnail": Suite(partial(_convert_test_images, 60, 200 * 150, ".jpg")),
    "12-megapixel": Suite(partial(_convert_test_images, 12, 12_000_000, ".jpg")),
    "48-megapixel": Suite(partial(_convert_test_images, 5, 48_000_000, ".jpg")),
    "png": Suite(partial(_convert_test_images, 24, None, ".png")),
    "heic": Suite(partial(_convert_test_images, 24, None, ".heic")),
    "dense-page": Suite(partial(_render_pages, (1700, 2200), 28, 40, ".jpg")),
    "screenshot": Suite(partial(_render_pages, (600, 12000), 18, 90, ".png")),
}
