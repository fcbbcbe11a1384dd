"""Rendered scenes with character boxes, and augmented copies of labeled images."""

import math
from collections.abc import Iterator
from random import Random

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.geometry import boxes_to_quads, compute_bounding_boxes
from textloc.core.resampling import transform_points
from textloc.training.datasets import TrainingDataset
from textloc.training.mser.ground_truth import CharacterLabels
from textloc.training.synthesis.distractors import add_distractors
from textloc.training.synthesis.image_degradation import jitter_colors, simulate_camera
from textloc.training.synthesis.text_effects import blend_color, paint_text, sample_color
from textloc.training.synthesis.text_rendering import RenderedText, compute_word_boxes, render_line, sample_text_style
from textloc.training.text.fonts import EM

WIDTH, HEIGHT = 560, 420
CAPITAL_HEIGHT = 0.72 * EM  # the height of a capital in a typical font
# v1 is not rotation invariant, so this fraction of the signs is rotated by up to MAX_DEGREES.
ROTATED_FRACTION, MAX_DEGREES = 0.25, 25
# The fraction of scenes without text. Almost all labeled images have text, so the best candidate would always pass.
EMPTY_FRACTION = 0.2
# The fraction of signs with one character. I, O, 1 and 0 are excluded: in isolation they are any bar or ring.
SINGLE_FRACTION, SINGLE_CHARACTERS = 0.2, "ABCDEFGHKMNPRSTWXYZ2345678923456789"


def render_scene(random: Random, dataset: TrainingDataset) -> tuple[Pixels, CharacterLabels]:
    """Render up to six signs on a background, and return the RGB pixels with their character labels."""
    pixels = _render_background(random, dataset)
    sign_count = 0 if random.random() < EMPTY_FRACTION else random.randint(1, 6)
    occupied = np.empty((0, 4))
    boxes: list[Array] = []
    lines: list[int] = []
    characters: list[tuple[int, str, Array]] = []
    for height in sorted((9 * math.exp(random.random() ** 1.3 * 2.9) for _ in range(sign_count)), reverse=True):
        mask, sign = _render_sign(random, dataset, height)
        matrix = _sample_transform(random, mask, height, occupied)
        if matrix is None:
            continue
        occupied = np.vstack([occupied, _paint_sign(random, pixels, mask, matrix, height)])
        for text, rendered_text in sign:
            line = len(boxes)
            for word, glyphs in _split_words(text, rendered_text):
                cells = _transform_boxes(glyphs, matrix)
                characters += [(len(boxes), letter, cell) for letter, cell in zip(word, cells, strict=True)]
                boxes.append(_transform_boxes(compute_word_boxes(glyphs, [0]), matrix)[0])
                lines.append(line)
    return simulate_camera(random, pixels, 0.45), CharacterLabels.from_lists(boxes, lines, characters)


def augment_image(random: Random, pixels: Pixels, ground_truth: CharacterLabels) -> tuple[Pixels, CharacterLabels]:
    """Return a downscaled, recolored and degraded copy of an image, with its labels."""
    scale = random.uniform(250, 480) / math.sqrt(pixels.shape[0] * pixels.shape[1])
    size = np.maximum(np.array(pixels.shape[1::-1]) * scale * (random.uniform(0.8, 1.25), 1), 2).astype(int)
    factors = np.tile(size / pixels.shape[1::-1], 2)
    downscaled = np.asarray(cv2.resize(pixels, size.tolist(), interpolation=cv2.INTER_AREA))
    scaled_labels = ground_truth._replace(word_box=ground_truth.word_box * factors, cell=ground_truth.cell * factors)
    return simulate_camera(random, jitter_colors(random, downscaled), 0.2), scaled_labels


def _render_background(random: Random, dataset: TrainingDataset) -> Pixels:
    if dataset.backgrounds and random.random() < 0.9:
        background = random.choice(dataset.backgrounds)
        scale = max(np.array([WIDTH, HEIGHT]) / background.size) * random.uniform(1, 2.5)
        pixels = background.warp_image(np.diag([scale, scale, 1]), (WIDTH, HEIGHT), cv2.BORDER_REFLECT)
    else:
        pixels = np.full((HEIGHT, WIDTH, 3), sample_color(random), np.uint8)
    for _ in range(random.choice((0, 1, 1, 2))):
        x, y = random.randrange(WIDTH - 200), random.randrange(HEIGHT - 200)
        patch = pixels[y : y + random.randint(120, 300), x : x + random.randint(120, 400)]
        add_distractors(random, augmented := patch.copy())
        patch[:] = augmented
    return jitter_colors(random, pixels)


def _render_sign(
    random: Random, dataset: TrainingDataset, height: float
) -> tuple[Pixels, list[tuple[str, RenderedText]]]:
    """Render lines of text into one mask at the font's size, and return it with each line's text and glyph boxes."""
    available = WIDTH / height
    style, lines, top = sample_text_style(random), [], 0
    is_single = random.random() < SINGLE_FRACTION
    leading = random.choice((-12, -8, -3, 5, 20))
    for _ in range(1 if is_single else min(random.choice((1, 1, 2, 3, 4)), max(int(available / 5), 1))):
        text, font = dataset.text_sampler.sample_single_font_text(random, random.choice((1, 1, 2, 3, 4, 6)))
        text = "".join(letter for letter in text if letter.isalnum() or letter in " .,-'")
        text = text.strip()[: max(int(available * 0.9), 1)].strip() or "0"
        text = random.choice(SINGLE_CHARACTERS) if is_single else text
        line = render_line(text, font, style)
        lines.append((text, line._replace(boxes=line.boxes + np.array([0, top, 0, top])), top))
        top += len(line.mask) + leading
    mask = np.zeros((top - leading, max(line.mask.shape[1] for _, line, _ in lines)), np.uint8)
    for _, line, top in lines:
        mask[top : top + len(line.mask), : line.mask.shape[1]] |= line.mask
    return mask, [(text, line) for text, line, _ in lines]


def _split_words(text: str, rendered_text: RenderedText) -> Iterator[tuple[str, Array]]:
    """Yield each word with its glyph boxes, without leading and trailing punctuation, which labels exclude."""
    for word, start in zip(text.split(), rendered_text.word_starts, strict=True):
        if positions := [position for position, letter in enumerate(word) if letter.isalnum()]:
            yield (
                word[positions[0] : positions[-1] + 1],
                rendered_text.boxes[start + positions[0] : start + positions[-1] + 1],
            )


def _transform_boxes(boxes: Array, matrix: Array) -> Array:
    """Return the bounding boxes of the transformed boxes, with chamfered corners like those of most letters."""
    quads = boxes_to_quads(boxes)
    inset = 0.2 * (boxes[:, 2:] - boxes[:, :2]).min(axis=1)[:, None, None] * boxes_to_quads(np.array([1, 1, -1, -1]))
    return compute_bounding_boxes(transform_points(np.hstack([quads + inset * (1, 0), quads + inset * (0, 1)]), matrix))


def _sample_transform(random: Random, mask: Pixels, height: float, occupied: Array) -> Array | None:
    """Sample a matrix that maps the mask into the scene without overlapping `occupied`; None if all attempts fail."""
    degrees = random.uniform(-MAX_DEGREES, MAX_DEGREES) if random.random() < ROTATED_FRACTION else random.gauss(0, 1.5)
    shape = np.array([[random.uniform(0.65, 1.2), random.gauss(0, 0.06)], [random.gauss(0, 0.02), 1]])
    matrix = np.eye(3)
    matrix[:2, :2] = cv2.getRotationMatrix2D((0, 0), degrees, height / CAPITAL_HEIGHT)[:, :2] @ shape
    matrix[2, 0] = random.choice((0, 0, random.uniform(-0.2, 0.4))) / mask.shape[1]  # perspective
    extent = _compute_extent(mask, matrix)
    available = (WIDTH, HEIGHT) - (extent[2:] - extent[:2])
    for _ in range(12 if available.min() > 0 else 0):
        x, y = available * (random.random(), random.random()) - extent[:2]
        box = extent + np.array([x, y, x, y])
        if not ((occupied[:, :2] < box[2:]) & (occupied[:, 2:] > box[:2])).all(axis=1).any():
            return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]) @ matrix
    return None


def _transform_corners(mask: Pixels, matrix: Array) -> Array:
    return transform_points(boxes_to_quads(np.array([0, 0, *mask.shape[::-1]])), matrix)


def _compute_extent(mask: Pixels, matrix: Array) -> Array:
    return compute_bounding_boxes(_transform_corners(mask, matrix))


def _paint_sign(random: Random, pixels: Pixels, mask: Pixels, matrix: Array, height: float) -> Array:
    """Paint a sign into `pixels`, usually on a panel if the background is textured, and return its box."""
    x0, y0, x1, y1 = box = np.rint(_compute_extent(mask, matrix)).astype(int)
    surface = pixels[y0:y1, x0:x1].copy()
    if random.random() < (0.9 if cv2.meanStdDev(surface)[1].mean() > 20 else 0.3):
        board = np.zeros(surface.shape[:2], np.uint8)
        corners = (_transform_corners(mask, matrix) - (x0, y0)).astype(np.int32)
        cv2.fillPoly(board, [corners], random.choice((255, 255, 230, 200)), cv2.LINE_AA)
        blend_color(surface, board, sample_color(random))
    scale = height / CAPITAL_HEIGHT
    smooth = cv2.GaussianBlur(mask, (0, 0), 0.35 / scale) if scale < 0.7 else mask
    # OpenCV has pixel centers at integer coordinates, whereas boxes have pixel corners there.
    local = np.array([[1, 0, -x0 - 0.5], [0, 1, -y0 - 0.5], [0, 0, 1]]) @ matrix
    glyph_mask = cv2.warpPerspective(
        smooth, local @ np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]]), surface.shape[1::-1]
    )
    paint_text(random, surface, np.asarray(glyph_mask), height)
    pixels[y0:y1, x0:x1] = surface
    return box
