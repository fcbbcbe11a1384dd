"""The training data of the networks: labeled images, word crops, backgrounds, fonts and word lists."""

import copy
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from random import Random

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.geometry import compute_quad_sizes
from textloc.core.line_grouping import group_words_into_lines
from textloc.errors import TextlocError
from textloc.evaluation.labels import load_labeled_images
from textloc.io.decoding import IMAGE_SUFFIXES
from textloc.recognition.scripts import TimestepClass, classify_text
from textloc.training.hard_negatives import mine_hard_negatives
from textloc.training.line_formats import decode_rgb, is_crop_table, read_crops
from textloc.training.splits import is_held_out, is_validation
from textloc.training.text.fonts import FontCollection
from textloc.training.text.text_sampling import TextSampler
from textloc.training.text_lines import TextLine

PYRAMID_LEVELS = 4
MIN_SYMBOL_HEIGHT = 0.7  # relative to the image's median word; a smaller dash or dot is no detection target
HARD_NEGATIVE_IMAGE_COUNT, MIN_HARD_NEGATIVE_WEIGHT = 6, 0.1
# Lines that start with the same characters, such as a form's headings, are kept this many times at most.
REPEAT_PREFIX_LENGTH, MAX_LINE_REPEATS = 20, 8


@dataclass(frozen=True, kw_only=True)
class DatasetPaths:
    """The locations of the training data.

    Attributes:
        data: Labeled images, in any format that `evaluate` reads. Parquet with `text` and `jpeg` columns holds word
            crops.
        rough_data: The same with loose boxes, which train detection and recognition but not box edges.
        pages: Labeled screenshots and printed pages, with tight boxes.
        lines: Transcribed lines of handwriting or print, in any format of `line_formats`.
        backgrounds: Directories of images without text.
        fonts: Directories of fonts.
        words: Word lists, as text files.
    """

    data: Sequence[Path] = ()
    rough_data: Sequence[Path] = ()
    pages: Sequence[Path] = ()
    lines: Sequence[Path] = ()
    backgrounds: Sequence[Path] = ()
    fonts: Sequence[Path] = ()
    words: Sequence[Path] = ()


@dataclass
class LabeledImage:
    """An image with its ground truth. It is decoded on first use, and then cached."""

    path: Path
    quad: Array
    text: Array
    ignore: Array
    has_tight_boxes: bool = True

    @cached_property
    def _pyramid(self) -> list[Pixels]:
        levels = [decode_rgb(self.path.read_bytes())]
        while len(levels) < PYRAMID_LEVELS:
            levels.append(np.asarray(cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)))
        return levels

    @property
    def size(self) -> Array:
        return np.array(self._pyramid[0].shape[1::-1])

    @cached_property
    def words(self) -> tuple[Array, Array]:
        """The quads that train detection, and whether each is one word, rather than a line or an ignored region."""
        (lengths, heights), texts = compute_quad_sizes(self.quad), [text or "unknown" for text in self.text]
        is_column = (heights > 2 * lengths) & np.array([len(text) > 2 for text in texts], bool)
        is_line = np.array([bool(re.search("[!-~] +[!-~]", text)) for text in texts], bool)
        has_letter = np.array([any(map(str.isalnum, text)) for text in texts], bool)
        keep_mask = (
            has_letter | self.ignore | (heights >= MIN_SYMBOL_HEIGHT * np.median(heights if len(heights) else 0))
        )
        quad = np.where(is_column[:, None, None], np.roll(self.quad, -1, axis=1), self.quad)
        return quad[keep_mask], ~(self.ignore | is_line)[keep_mask]

    @cached_property
    def lines(self) -> list[list[int]]:
        """The indices of the transcribed words, grouped into lines."""
        transcribed = np.flatnonzero(~self.ignore & np.array([bool(text) for text in self.text], bool))
        return [transcribed[line].tolist() for line in group_words_into_lines(self.quad[transcribed])]

    @cached_property
    def hard_negatives(self) -> tuple[Array, Array]:
        return mine_hard_negatives(self._pyramid[0])

    def warp_image(self, matrix: Array, size: tuple[int, int], border: int = cv2.BORDER_CONSTANT) -> Pixels:
        """Warp by an affine 3x3 `matrix` to `size` (width, height), from the pyramid level that avoids aliasing."""
        scale = np.sqrt(abs(np.linalg.det(matrix[:2, :2])))
        level = int(np.clip(-np.log2(scale) + 0.25, 0, PYRAMID_LEVELS - 1))
        step = 2**level
        # Integer coordinates are pixel centers in OpenCV, and pixel corners in quads.
        centered = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]]) @ matrix
        centered = centered @ np.array([[step, 0, step / 2], [0, step, step / 2], [0, 0, 1]])
        return np.asarray(
            cv2.warpAffine(self._pyramid[level], centered[:2], size, borderMode=border, borderValue=(128,) * 3)
        )


def list_background_files(directory: Path, *, validation: bool) -> list[Path]:
    """List the images of the validation split (a third) or the training split of `directory`."""
    files = sorted(path for path in directory.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    if not files:
        raise TextlocError(f"no image files in {directory}")
    return [path for path in files if is_held_out(path.name, 3) == validation]


def _load_images(path: Path, *, has_tight_boxes: bool, validation: bool) -> list[LabeledImage]:
    return [
        LabeledImage(file, labels.quad, labels.text, labels.ignore, has_tight_boxes)
        for file, labels in load_labeled_images(path)
        if is_validation(file) == validation
    ]


def load_lines(paths: Sequence[Path], *, validation: bool) -> Iterator[TextLine]:
    """Yield the transcribed lines of the validation or the training split."""
    prefix_counts: Counter[str] = Counter()
    for path in paths:
        for text, encoded_image in read_crops(path, validation=validation):
            prefix_counts[prefix := text[:REPEAT_PREFIX_LENGTH]] += 1
            if prefix_counts[prefix] <= MAX_LINE_REPEATS:
                yield TextLine(text, encoded_image)


def _iter_word_samples(
    images: list[LabeledImage], script_class: TimestepClass | None
) -> Iterator[tuple[LabeledImage, list[int], int]]:
    return (
        (image, line, position)
        for image in images
        for line in image.lines
        for position, word in enumerate(line)
        if script_class in (None, classify_text(image.text[word]))
    )


class TrainingDataset:
    """The training split of `paths`, or the validation split if `validation`."""

    def __init__(self, paths: DatasetPaths, *, validation: bool = False) -> None:
        self._paths, self.fonts = paths, FontCollection(paths.fonts)
        self.text_sampler = TextSampler(paths.words, self.fonts)
        self._words: dict[TimestepClass | None, list[list[tuple[LabeledImage, list[int], int]]]] = {}
        self.word_crops: list[tuple[str, bytes]] = []
        self.image_sets: list[list[LabeledImage]] = []
        for path in (*paths.data, *paths.rough_data):
            if is_crop_table(path):
                self.word_crops += read_crops(path, validation=validation)
            elif images := _load_images(path, has_tight_boxes=path in paths.data, validation=validation):
                self.image_sets.append(images)
        self.pages = [
            page for path in paths.pages for page in _load_images(path, has_tight_boxes=True, validation=validation)
        ]
        self.lines = list(load_lines(paths.lines, validation=validation))
        self._lines_by_class: dict[TimestepClass | None, list[TextLine]] = {None: self.lines}
        empty = (np.empty((0, 4, 2), np.float32), np.empty(0, object), np.empty(0, bool))
        self.backgrounds = [
            LabeledImage(file, *empty)
            for directory in paths.backgrounds
            for file in list_background_files(directory, validation=validation)
        ]

    def include_handwriting_fonts(self) -> "TrainingDataset":
        """Return a shallow copy whose synthetic text is also rendered in the handwriting fonts."""
        dataset = copy.copy(self)
        dataset.fonts = FontCollection(self._paths.fonts, with_handwriting=True)
        dataset.text_sampler = TextSampler(self._paths.words, dataset.fonts)
        return dataset

    def get_lines(self, script_class: TimestepClass | None) -> list[TextLine]:
        """Return the transcribed lines of `script_class`, or all if None."""
        if script_class not in self._lines_by_class:
            self._lines_by_class[script_class] = [line for line in self.lines if line.script_class == script_class]
        return self._lines_by_class[script_class]

    def iter_word_texts(self) -> Iterator[str]:
        """Yield the transcriptions of the word crops and labeled images."""
        yield from (text for text, _ in self.word_crops)
        yield from (
            image.text[line[position]] for words in self.get_word_samples(None) for image, line, position in words
        )

    def get_word_samples(self, script_class: TimestepClass | None) -> list[list[tuple[LabeledImage, list[int], int]]]:
        """Return (image, line, position) for the words of `script_class`, or all if None, in a list per image set."""
        if script_class not in self._words:
            image_sets = *self.image_sets, self.pages, self.pages  # twice, since half of all text is print
            self._words[script_class] = [
                words for images in image_sets if (words := list(_iter_word_samples(images, script_class)))
            ]
        return self._words[script_class]

    def sample_hard_negative(self, random: Random) -> tuple[LabeledImage, Array] | None:
        """Return a background and the quad of a false detection in it, preferring high scores; or None."""
        backgrounds = random.choices(self.backgrounds, k=HARD_NEGATIVE_IMAGE_COUNT) if self.backgrounds else []
        candidates = [(image, *pair) for image in backgrounds for pair in zip(*image.hard_negatives, strict=True)]
        if not candidates:
            return None
        weights = [
            (score + MIN_HARD_NEGATIVE_WEIGHT) / len(image.hard_negatives[1]) ** 0.5 for image, _, score in candidates
        ]
        return random.choices(candidates, weights)[0][:2]

    def sample_image(self, random: Random) -> LabeledImage:
        """Return a labeled image, choosing uniformly among the image sets."""
        return random.choice(random.choice(self.image_sets))
