"""Training crops for the recognition networks: synthetic lines, lines of labeled images, word crops and non-text."""

import math
from collections.abc import Mapping
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.geometry import boxes_to_quads, compute_bounding_boxes, compute_enclosing_quad, compute_quad_sizes
from textloc.core.resampling import transform_points
from textloc.recognition.crop_normalization import (
    CROP_HEIGHT,
    TEXT_HEIGHT,
    TIMESTEP_WIDTH,
    project_to_gray,
    round_crop_width,
)
from textloc.recognition.scripts import LATIN, SCRIPTS_BY_CODE, Script, TimestepClass, classify_text
from textloc.training.datasets import TrainingDataset
from textloc.training.line_formats import decode_rgb
from textloc.training.synthesis.distractors import add_distractors, add_logo
from textloc.training.synthesis.image_degradation import simulate_camera, simulate_print, simulate_thermal_print
from textloc.training.synthesis.text_effects import blend_color, paint_text, sample_color
from textloc.training.synthesis.text_rendering import (
    BORDER,
    RenderedText,
    TextStyle,
    compute_word_boxes,
    render_column,
    render_line,
    render_monospaced_line,
    sample_text_style,
)
from textloc.training.text.fonts import EM
from textloc.training.text.text_sampling import UNKNOWN_SCRIPTS
from textloc.training.text.token_generators import generate_code

MAX_WIDTH = 440
MAX_CHARACTERS = 26
NO_BOXES = np.empty((0, 4))
PRINT_PROBABILITY = 0.33  # of rendered lines; the rest are signs


class LineSample(NamedTuple):
    gray: Pixels  # (CROP_HEIGHT, width)
    classes: Array | TimestepClass  # of each timestep, or of all
    text: str | None  # its words from left to right; None if the sample has no text loss
    boxes: Array  # (words, 4) in the crop; empty if they are not known precisely


class SamplingConfig(NamedTuple):
    """The distribution of one network's training samples."""

    source_weights: Mapping[str, float]  # by the keys of `sample_sources.SOURCES`
    word_counts: tuple[int, ...]  # the number of words of a sample is one of these
    width_scale: float  # see `RecognizerSpec.width_scale`
    script_class: TimestepClass | None = None  # None for the first-pass model, which sees all classes
    flip_probability: float = 0.0  # that a sample is upside down


def _sample_crop_transform(
    random: Random, quad: Array, margins: tuple[float, float], jitter: float, width_scale: float
) -> tuple[Array, int]:
    """Return a homography from the image to a crop of `quad`, with detection errors, and the crop's width.

    `margins` are the maximum margins at each end, in text heights. `jitter` scales the errors.
    """
    length, height = (max(float(size), 1.0) for size in compute_quad_sizes(quad))
    scale = TEXT_HEIGHT / height * min(math.exp(random.gauss(-0.02, 0.11 * jitter)), 1.3)
    scale_x = min(scale * width_scale * math.exp(random.gauss(0, 0.16 * jitter)), (MAX_WIDTH - 60) / length)
    left, right = (random.uniform(0.2, 1) * margin * height * scale_x for margin in margins)
    width = min(round_crop_width(left + length * scale_x + right), MAX_WIDTH)
    top = (CROP_HEIGHT - height * scale) / 2 + random.gauss(0, 1.3 * jitter)
    target = boxes_to_quads(np.array([left, top, left + length * scale_x, top + height * scale]))
    tilt = random.gauss(0, jitter * min(0.03 * length * scale_x, 1.5))
    slant = random.gauss(0, 1.1 * jitter) * (2.8 if random.random() < 0.2 else 1)
    target += np.array([(slant, -tilt), (slant, tilt), (-slant, tilt), (-slant, -tilt)], np.float32)
    return cv2.getPerspectiveTransform(quad.astype(np.float32), target.astype(np.float32)), width


def _to_affine(matrix: Array) -> Array:
    """Drop the perspective terms, which `LabeledImage.warp_image` does not support."""
    return np.vstack([matrix[:2] / matrix[2, 2], (0, 0, 1)])


def _sample_background(random: Random, dataset: TrainingDataset, width: int) -> Pixels:
    """Return a patch (CROP_HEIGHT, width, 1) of an image without text."""
    if not dataset.backgrounds:
        return np.full((CROP_HEIGHT, width, 1), random.randrange(256), np.uint8)
    image, scale = random.choice(dataset.backgrounds), math.exp(random.uniform(-1, 1))
    x, y = image.size * (random.random(), random.random()) * scale
    matrix = np.array([[scale, 0, -x], [0, scale, -y], [0, 0, 1]])
    return image.warp_image(matrix, (width, CROP_HEIGHT), cv2.BORDER_REFLECT)[..., 1:2].copy()


def assign_timesteps_to_words(boxes: Array, width: int) -> Array:
    """Return, for each timestep of a crop, the index of the nearest of `boxes`, which run from left to right."""
    return np.searchsorted((boxes[1:, 0] + boxes[:-1, 2]) / 2, np.arange(TIMESTEP_WIDTH / 2, width, TIMESTEP_WIDTH))


def assign_timestep_classes(words: list[str], boxes: Array, width: int) -> Array:
    return np.array([classify_text(word) for word in words])[assign_timesteps_to_words(boxes, width)]


def _draw_underline(random: Random, glyph_mask: Pixels, boxes: Array) -> None:
    """Draw a solid or dashed rule below or touching the glyphs. `boxes` are at half the scale of `glyph_mask`."""
    top = round(2 * np.median(boxes[:, 3]) + random.uniform(-1, 7))
    start = 0 if random.random() < 0.6 else round(2 * random.choice(boxes[:, 2].tolist()))
    x, period = np.arange(glyph_mask.shape[1]), random.randint(8, 36)
    glyph_mask[top : top + random.randint(2, 5), (x >= start) & (x % period < random.choice((0.7, 1, 1)) * period)] = (
        255
    )


def composite_line(
    random: Random,
    dataset: TrainingDataset,
    line: RenderedText,
    width_scale: float,
    has_fine_detail: bool,
    print_probability: float = PRINT_PROBABILITY,
) -> tuple[Pixels, Array]:
    """Return a gray crop of `line`, on a sign or in print, and its glyph boxes. `has_fine_detail` reduces blur."""
    is_print = random.random() < print_probability
    has_logo = not is_print and random.random() < 0.06
    line = add_logo(random, line) if has_logo else line
    line_box = compute_word_boxes(line.boxes, [0])[0]
    if (on_line := line.boxes[:, 1] < np.median(line.boxes[:, 3])).any() and random.random() < 0.7:
        line_box[3] = compute_word_boxes(line.boxes[on_line], [0])[0, 3]  # the detector omits underscores
    if (missing_height := 0.45 * EM - (line_box[3] - line_box[1])) > 0:  # a single dash is lower than a line
        line_box[1::2] += -missing_height / 2, missing_height / 2
    if has_logo:  # the detector may include it
        line_box[::2] = BORDER, line.mask.shape[1] - BORDER
    matrix, width = _sample_crop_transform(
        random, boxes_to_quads(line_box), (0.8, 0.8), 0.7 if is_print else 1.0, width_scale
    )
    # Supersample by 2, so that thin strokes survive.
    doubled = np.array([[2, 0, -0.5], [0, 2, -0.5], [0, 0, 1]]) @ matrix @ [[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]]
    glyph_mask = cv2.warpPerspective(line.mask, doubled, (2 * width, 2 * CROP_HEIGHT))
    for side in (-1, 1):
        if random.random() < 0.2:  # the line above or below shows
            step = side * ((line_box[3] - line_box[1]) * random.uniform(1.0, 1.3))
            moved = doubled @ np.array([[-1, 0, line.mask.shape[1] + random.gauss(0, 40)], [0, 1, step], [0, 0, 1]])
            glyph_mask |= cv2.warpPerspective(line.mask, moved, (2 * width, 2 * CROP_HEIGHT))
    outline = None
    if random.random() < 0.28:  # the edge of the sign, a border around the text, or the rules of a table
        padding = np.array([random.uniform(1, 4 * BORDER) for _ in range(4)]) * (-1, -0.5, 1, 0.4)
        outline = transform_points(boxes_to_quads(line_box + padding), matrix)
    boxes = compute_bounding_boxes(transform_points(boxes_to_quads(line.boxes), matrix))
    if is_print:
        if outline is not None:
            sides = (2 * outline).round().astype(np.int32)[random.choice((0, 0, 2)) :]
            cv2.polylines(glyph_mask, [sides], True, random.randint(110, 255), random.randint(1, 4))
        elif random.random() < 0.15:
            _draw_underline(random, glyph_mask, boxes)
        return simulate_print(random, glyph_mask, 13 if has_fine_detail else 8), boxes

    surface = np.full((CROP_HEIGHT, width, 1), sample_color(random, 1), np.uint8)
    if random.random() < 0.6:
        background, opacity = _sample_background(random, dataset, width), random.random() ** 2 * 0.8
        surface = cv2.addWeighted(surface, 1 - opacity, background, opacity, 0).reshape(surface.shape)
    if outline is not None:
        outside, corners = np.zeros((CROP_HEIGHT, width), np.uint8), [outline.round().astype(np.int32)]
        if random.random() < 0.5:
            cv2.polylines(outside, corners, True, 255, 1, cv2.LINE_AA)
        else:
            outside = ~cv2.fillPoly(outside, corners, 255, cv2.LINE_AA)
        blend_color(surface, outside, sample_color(random, 1))
    glyph_mask = cv2.resize(glyph_mask, (width, CROP_HEIGHT), interpolation=cv2.INTER_AREA)
    paint_text(random, surface, np.asarray(glyph_mask), TEXT_HEIGHT)
    return simulate_camera(random, surface, random.choice((0.4, 0.65) if has_fine_detail else (0.6, 1.05)))[
        ..., 0
    ], boxes


def render_script_sample(
    random: Random, dataset: TrainingDataset, config: SamplingConfig, script: Script = LATIN
) -> LineSample:
    text, font, fallback = dataset.text_sampler.sample_phrase(random, random.choice(config.word_counts), script)
    if script.script_class == TimestepClass.EUROPEAN:
        text = text[0] if random.random() < 0.05 and text[0].isalnum() else text[:MAX_CHARACTERS].strip()
    style = sample_text_style(random)
    line = render_line(
        text, font, style._replace(weight=0) if script.script_class == TimestepClass.CJK else style, fallback
    )
    gray, glyphs = composite_line(
        random, dataset, line, config.width_scale, script.script_class != TimestepClass.EUROPEAN
    )
    boxes = compute_word_boxes(glyphs, line.word_starts)
    return LineSample(gray, assign_timestep_classes(text.split(), boxes, gray.shape[1]), text, boxes)


def render_unknown_script(random: Random, dataset: TrainingDataset, config: SamplingConfig) -> LineSample:
    return render_script_sample(random, dataset, config, random.choice(UNKNOWN_SCRIPTS))


def render_monospaced_sample(random: Random, dataset: TrainingDataset, config: SamplingConfig) -> LineSample | None:
    """Render a receipt line, whose wide gaps next to `I` and `.` are not spaces."""
    if not (phrase := dataset.text_sampler.sample_receipt_text(random, random.choice(config.word_counts))):
        return None
    text = phrase.text[:MAX_CHARACTERS].strip()
    line = render_monospaced_line(random, text, phrase.font)
    if random.random() < 0.4:
        line = line._replace(mask=simulate_thermal_print(random, line.mask))
    pitch = 1.25 * phrase.font.get_glyph("0").mask.shape[1] / max(-phrase.font.get_glyph("H").top, 1)
    # As a fraction of a capital's height.
    target_pitch = random.uniform(0.45, 1.05) if random.random() < 0.95 else random.uniform(1, 1.6)
    gray, glyphs = composite_line(
        random, dataset, line, config.width_scale * target_pitch / pitch, has_fine_detail=True, print_probability=1
    )
    return LineSample(gray, TimestepClass.EUROPEAN, text, compute_word_boxes(glyphs, line.word_starts))


def render_code_sample(random: Random, dataset: TrainingDataset, config: SamplingConfig) -> LineSample | None:
    text = generate_code(random)
    if not (font := dataset.fonts.select_font(random, text + "hx")):
        return None
    line = render_line(text, font, TextStyle(random.gauss(0, 0.015) * EM, 0.0, 0.0, 0))
    gray, glyphs = composite_line(random, dataset, line, config.width_scale, has_fine_detail=True)
    return LineSample(gray, TimestepClass.EUROPEAN, text, compute_word_boxes(glyphs, line.word_starts))


def render_column_sample(random: Random, dataset: TrainingDataset, config: SamplingConfig) -> LineSample:
    script = SCRIPTS_BY_CODE[random.choice(("Latn", "Latn", "Latn", "Hani", "Hani", "Hani", "Jpan", "Hang"))]
    text, font, _ = dataset.text_sampler.sample_phrase(random, 2, script)
    letters = "".join(letter for letter in text.upper() if letter in font.characters and letter not in " .,:'-")
    if len(letters := letters[: random.choice((2, 3, 8, 8))]) < 2:
        return generate_non_text_sample(random, dataset, config)
    line = render_column(letters, font, 1.05 + 0.6 * random.random() ** 2)
    # On a building, a column is seen from below and from the side.
    shear, (rows, columns) = random.gauss(0, 0.15), line.mask.shape
    mask = cv2.warpAffine(line.mask, np.array([(1, shear, -shear * rows / 2), (0, 1, 0)]), (columns, rows))
    width_scale = config.width_scale * random.choice((1, 1, random.uniform(0.4, 1.2)))
    gray, glyphs = composite_line(
        random,
        dataset,
        line._replace(mask=mask),
        width_scale,
        has_fine_detail=random.random() < 0.6,
        print_probability=0.15,
    )
    return label_column(gray, glyphs)


def label_column(gray: Pixels, glyph_boxes: Array) -> LineSample:
    """Return a crop of vertical text as a sample that trains the classes of its glyphs and of their boundaries."""
    centers, step_centers = (
        glyph_boxes[:, ::2].mean(axis=1),
        np.arange(TIMESTEP_WIDTH / 2, gray.shape[1], TIMESTEP_WIDTH),
    )
    distances = np.abs(step_centers[:, None] - (centers[1:] + centers[:-1]) / 2).min(axis=1)
    classes = np.where(distances < 0.75 * TIMESTEP_WIDTH, TimestepClass.STACK_GAP, TimestepClass.STACKED)
    return LineSample(gray, classes, None, compute_word_boxes(glyph_boxes, [0]))


def _augment_crop(random: Random, crop: Pixels) -> Pixels:
    gray = project_to_gray(crop) if random.random() < 0.85 else crop[..., 1].copy()
    if random.random() < 0.15:
        gray = np.asarray((cv2.dilate if random.random() < 0.5 else cv2.erode)(gray, np.ones((1, 2), np.uint8)))
    gray = gray if random.random() < 0.6 else ~gray
    return gray if random.random() < 0.15 else simulate_camera(random, gray[..., None], 0.6)[..., 0]


def crop_labeled_line(random: Random, dataset: TrainingDataset, config: SamplingConfig) -> LineSample | None:
    """Crop a few adjacent words from a labeled image."""
    is_document = config.script_class == TimestepClass.DOCUMENT
    if not (image_sets := dataset.get_word_samples(TimestepClass.EUROPEAN if is_document else config.script_class)):
        return None
    image, line, start = random.choice(random.choice(image_sets))
    stop = min(start + random.choice(config.word_counts), len(line))
    words = line[start:stop]
    texts = image.text[words].tolist()
    quad = compute_enclosing_quad(image.quad[words])
    if np.divide(*compute_quad_sizes(quad)) * TEXT_HEIGHT * config.width_scale > MAX_WIDTH:
        return None
    # The next word of the line must not show, since the text leaves it out.
    ends = (0.15 if start else 0.8, 0.15 if stop < len(line) else 0.8)
    matrix, width = _sample_crop_transform(
        random, quad, ends, 0.85 if image.has_tight_boxes else 0.7, config.width_scale
    )
    matrix = _to_affine(matrix)
    gray = _augment_crop(random, image.warp_image(matrix, (width, CROP_HEIGHT), cv2.BORDER_REPLICATE))
    boxes = compute_bounding_boxes(transform_points(image.quad[words], matrix))
    has_exact_boxes = image.has_tight_boxes and all(" " not in text for text in texts)
    return LineSample(
        gray, assign_timestep_classes(texts, boxes, width), " ".join(texts), boxes if has_exact_boxes else NO_BOXES
    )


def warp_word_crop(random: Random, dataset: TrainingDataset, config: SamplingConfig) -> LineSample | None:
    if not dataset.word_crops:
        return None
    text, jpeg = random.choice(dataset.word_crops)
    pixels = decode_rgb(jpeg)
    if pixels.shape[0] > 1.5 * CROP_HEIGHT:
        pixels = np.asarray(
            cv2.resize(
                pixels, None, fx=(scale := CROP_HEIGHT / pixels.shape[0]), fy=scale, interpolation=cv2.INTER_AREA
            )
        )
    rows, columns = pixels.shape[:2]
    quad = boxes_to_quads(np.array([0, 0.08 * rows, columns, 0.92 * rows]))  # such crops have margins of their own
    matrix, width = _sample_crop_transform(random, quad, (0.4, 0.4), 0.8, config.width_scale)
    crop = cv2.warpPerspective(pixels, matrix, (width, CROP_HEIGHT), borderMode=cv2.BORDER_REPLICATE)
    return LineSample(_augment_crop(random, np.asarray(crop)), classify_text(text), text, NO_BOXES)


def generate_non_text_sample(random: Random, dataset: TrainingDataset, config: SamplingConfig) -> LineSample:
    width = round_crop_width(random.uniform(24, 110))
    if dataset.image_sets and random.random() < 0.4:
        image, scale = dataset.sample_image(random), math.exp(random.uniform(-1.6, 0.6))
        corner = np.maximum(image.size * scale - (width, CROP_HEIGHT), 0) * (random.random(), random.random())
        boxes = compute_bounding_boxes(image.quad) * scale - np.tile(corner, 2)
        if not ((boxes[:, :2] < (width, CROP_HEIGHT)) & (boxes[:, 2:] > 0)).all(axis=1).any():
            matrix = np.array([[scale, 0, -corner[0]], [0, scale, -corner[1]], [0, 0, 1]])
            crop = image.warp_image(matrix, (width, CROP_HEIGHT), cv2.BORDER_REPLICATE)
            return LineSample(_augment_crop(random, crop), TimestepClass.NON_TEXT, "", NO_BOXES)
    # Prefer the patch with more texture.
    surface = max((_sample_background(random, dataset, width) for _ in range(2)), key=lambda patch: patch[8:24].std())
    if random.random() < 0.4:
        add_distractors(random, surface)
    return LineSample(simulate_camera(random, surface, 0.7)[..., 0], TimestepClass.NON_TEXT, "", NO_BOXES)


def crop_hard_negative(random: Random, dataset: TrainingDataset, config: SamplingConfig) -> LineSample:
    if not (hard_negative := dataset.sample_hard_negative(random)):
        return generate_non_text_sample(random, dataset, config)
    image, quad = hard_negative
    matrix, width = _sample_crop_transform(
        random, np.roll(quad, random.choice((0, 2)), axis=0), (0.8, 0.8), 1.3, config.width_scale
    )
    crop = image.warp_image(_to_affine(matrix), (width, CROP_HEIGHT), cv2.BORDER_REPLICATE)
    return LineSample(
        _augment_crop(random, crop[:, :: random.choice((1, -1))].copy()), TimestepClass.NON_TEXT, "", NO_BOXES
    )
