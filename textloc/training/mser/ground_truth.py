"""Character labels, and their matching with regions."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from textloc.core.array_types import Array
from textloc.errors import TextlocError
from textloc.training.synthesis.text_rendering import LABEL_MARGIN

# Heights above the baseline in a typical font, with capitals at 1.
X_HEIGHT, DESCENT = 0.72, -0.28
SHORT, DESCENDING, NARROW = "acegmnopqrsuvwxyz", "gjpqy", "1IJfijlrt"

NOT_TEXT, AMBIGUOUS = -1, -2


class SegmentedWord(NamedTuple):
    box: tuple[float, float, float, float]
    text: str
    cuts: tuple[float, ...]  # the x of each edge of the characters' cells: one more than `text` has characters


class CharacterLabels(NamedTuple):
    """The words of an image and their letters and digits. A word's characters are consecutive rows, left to right."""

    word_box: Array  # (words, 4)
    word_line: Array  # (words,); the words of one text line share a number
    cell: Array  # (characters, 4): the approximate box of the character's body
    cell_word: Array  # (characters,)
    narrow: Array  # (characters,) bool: whether the glyph may be much narrower than the cell

    @classmethod
    def from_lists(
        cls, boxes: Sequence, lines: Sequence[int], characters: Sequence[tuple[int, str, Sequence | Array]]
    ) -> "CharacterLabels":
        """Create labels from word boxes, their line ids, and (word index, character, cell) tuples."""
        alphanumeric = [row for row in characters if row[1].isalnum()]
        return cls(
            np.array(boxes, np.float32).reshape(-1, 4),
            np.array(lines, int),
            np.array([cell for _, _, cell in alphanumeric], np.float32).reshape(-1, 4),
            np.array([word for word, _, _ in alphanumeric], int),
            np.array([character in NARROW for _, character, _ in alphanumeric], bool),
        )


class RegionMatches(NamedTuple):
    """The characters that each region covers; several if letters touch."""

    first: Array  # a row of `CharacterLabels.cell`, NOT_TEXT or AMBIGUOUS
    character_count: Array  # 0 unless `first` is a row


def read_segmentation(path: Path) -> list[tuple[Path, list[SegmentedWord]]]:
    """Return the images of an ICDAR 2003 `segmentation.xml` with their words, except those with inconsistent cuts."""
    try:
        images = [
            (path.parent / image.findtext("imageName", ""), list(map(_parse_word, image.iter("taggedRectangle"))))
            for image in ElementTree.parse(path).iter("image")
        ]
    except (OSError, ElementTree.ParseError, KeyError, ValueError) as error:
        raise TextlocError(f"cannot read the character cuts in {path}: {error}") from error
    valid_images = [image for image in images if all(len(word.cuts) == len(word.text) + 1 for word in image[1])]
    if images and not valid_images:
        raise TextlocError(f"{path} has no image in which every word has one <xOff> between each two characters")
    return valid_images


def _parse_word(element: ElementTree.Element) -> SegmentedWord:
    x, y, width, height = (float(element.attrib[name]) for name in ("x", "y", "width", "height"))
    cuts = [x + float(cut.text or "") for cut in element.iter("xOff")]
    return SegmentedWord((x, y, x + width, y + height), element.findtext("tag", ""), (x, *cuts, x + width))


def build_character_labels(words: Sequence[SegmentedWord]) -> CharacterLabels:
    """Derive character cells: left and right from the cuts, and top and bottom from the letter's class."""
    characters = []
    for index, word in enumerate(words):
        tops = np.array([X_HEIGHT if letter in SHORT else 1.0 for letter in word.text])
        bottoms = np.array([DESCENT if letter in DESCENDING else 0.0 for letter in word.text])
        margin = LABEL_MARGIN * (word.box[3] - word.box[1])
        heights, ys = (bottoms.min(), tops.max()), (word.box[3] - margin, word.box[1] + margin)
        tops[[letter in "ij" for letter in word.text]] = X_HEIGHT  # the dot is a region of its own
        cells = zip(
            word.cuts, np.interp(tops, heights, ys), word.cuts[1:], np.interp(bottoms, heights, ys), strict=False
        )
        characters += [(index, letter, cell) for letter, cell in zip(word.text, cells, strict=True)]
    return CharacterLabels.from_lists(
        [word.box for word in words], _group_lines([word.box for word in words]), characters
    )


def _group_lines(boxes: Sequence[tuple[float, float, float, float]]) -> list[int]:
    """Return a line id for each box. Boxes that overlap vertically and are close share one."""
    lines = list(range(len(boxes)))
    order = sorted(lines, key=lambda word: boxes[word][0])
    for position, word in enumerate(order):
        x0, y0, _, y1 = boxes[word]
        for earlier in order[:position]:
            _, top, right, bottom = boxes[earlier]
            height = max(y1 - y0, bottom - top)
            if min(y1, bottom) - max(y0, top) > 0.45 * height and x0 - right < 2 * height:
                lines[word] = lines[earlier]
    return lines


def match_regions(box: Array, tree: Array, ground_truth: CharacterLabels) -> RegionMatches:
    """Match regions to characters.

    A region is a character if it lies in the character's cell and fills most of it, and if its polarity covers more of
    the word than the opposite one. The last condition excludes the hole of an O.

    Args:
        box: The regions' boxes, shape (n, 4).
        tree: Their trees, shape (n,). Trees `2c` and `2c + 1` are the polarities of channel `c`.
        ground_truth: The labels of the image.
    """
    first, count = np.full(len(box), NOT_TEXT), np.zeros(len(box), int)
    for word, (x0, y0, x1, y1) in enumerate(ground_truth.word_box):
        tolerance = 0.15 * (y1 - y0) + 1
        inside = (box[:, :2] >= (x0 - tolerance, y0 - tolerance)) & (box[:, 2:] <= (x1 + tolerance, y1 + tolerance))
        rows, cells = np.flatnonzero(inside.all(axis=1)), np.flatnonzero(ground_truth.cell_word == word)
        if len(cells) == 0:
            continue
        covered, is_tall, is_complete = _compute_coverage(
            box[rows], ground_truth.cell[cells], ground_truth.narrow[cells]
        )
        heights = (box[rows, 3] - box[rows, 1])[:, None] * (covered & is_complete[:, None])
        total_heights = np.array([heights[tree[rows] == index].max(axis=0, initial=0).sum() for index in range(8)])
        polarity_height, opposite_height = total_heights[tree[rows]], total_heights[tree[rows] ^ 1]
        ambiguous = rows[is_tall & (polarity_height >= 0.75 * opposite_height)]
        first[ambiguous[first[ambiguous] == NOT_TEXT]] = AMBIGUOUS
        is_character = is_complete & (polarity_height >= opposite_height)
        first[rows[is_character]], count[rows[is_character]] = (
            cells[covered[is_character].argmax(axis=1)],
            covered[is_character].sum(axis=1),
        )
    return RegionMatches(first, count)


def _compute_coverage(box: Array, cell: Array, narrow: Array) -> tuple[Array, Array, Array]:
    """Return which cells each region covers (regions, cells), whether it is as tall, and whether it fills them."""
    size, cell_size = box[:, 2:] - box[:, :2], cell[:, 2:] - cell[:, :2]
    overlap = np.minimum(box[:, None, 2:], cell[:, 2:]) - np.maximum(box[:, None, :2], cell[:, :2])
    covered = (overlap[..., 0] > 0.55 * np.minimum(size[:, :1], cell_size[:, 0])) & (overlap[..., 1] > 0)
    span = (covered * cell_size[:, 0]).sum(axis=1)
    height = size[:, 1] / np.maximum((covered * cell_size[:, 1]).max(axis=1), 1e-3)
    is_wide = size[:, 0] >= np.minimum(0.6 * span, 0.5 * size[:, 1])
    is_thin = (covered & narrow).any(axis=1) & (covered.sum(axis=1) == 1)
    has_valid_size = (height > 0.68) & (height < 1.7) & (size[:, 0] < span + 0.35 * size[:, 1])
    return covered, height > 0.55, covered.any(axis=1) & has_valid_size & (is_wide | is_thin)
