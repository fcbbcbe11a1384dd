"""Sign layouts as masks of size EM: in lines, letter-spaced, on an arc, or in columns."""

import math
from collections.abc import Callable
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.geometry import boxes_to_quads, compute_bounding_boxes
from textloc.recognition.scripts import LATIN, SCRIPTS, SCRIPTS_BY_CODE
from textloc.training.datasets import TrainingDataset
from textloc.training.synthesis.distractors import add_logo
from textloc.training.synthesis.text_rendering import (
    BORDER,
    RenderedText,
    TextStyle,
    compute_word_boxes,
    render_line,
    render_monospaced_line,
    sample_text_style,
)
from textloc.training.text.fonts import EM, Font
from textloc.training.text.text_sampling import UNKNOWN_SCRIPTS

NON_LATIN_PROBABILITY = 0.16
DOT_PITCH = 5  # pixels, which gives a capital seven rows of dots
MAX_SWEEP, MAX_WORD_SWEEP = 3.4, 2.0  # radians of an arc


class RenderedSign(NamedTuple):
    mask: Pixels
    quads: Array  # (n, 4, 2) of its words
    curve_offset: Array  # (n,) in heights; see `Words.bend`


def _sample_text(
    random: Random, dataset: TrainingDataset, word_count: int, non_latin_probability: float
) -> tuple[str, Font]:
    scripts = (*SCRIPTS, SCRIPTS_BY_CODE["Hani"], SCRIPTS_BY_CODE["Hani"], random.choice(UNKNOWN_SCRIPTS))
    script = random.choice(scripts) if random.random() < non_latin_probability else LATIN
    return dataset.text_sampler.sample_single_font_text(random, word_count, script)


def _to_uppercase(text: str, font: Font) -> str:
    return "".join(letter for letter in text.upper() if letter in font.characters).strip() or text


def _sample_straight_style(random: Random) -> TextStyle:
    return sample_text_style(random)._replace(curve_offset=0.0)


def _stack_lines(lines: list[RenderedText], leading: int, align: float) -> RenderedSign:
    width = max(line.mask.shape[1] for line in lines)
    tops = np.cumsum([0, *(line.mask.shape[0] + leading for line in lines)])
    mask, boxes = np.zeros((tops[-1] - leading, width), np.uint8), []
    for line, top in zip(lines, tops.tolist(), strict=False):
        left = int(align * (width - line.mask.shape[1]))
        mask[top : top + line.mask.shape[0], left : left + line.mask.shape[1]] |= line.mask
        boxes.append(compute_word_boxes(line.boxes, line.word_starts) + np.tile((left, top), 2))
    return RenderedSign(mask, quads := boxes_to_quads(np.vstack(boxes)), np.zeros(len(quads)))


def _render_lines(random: Random, dataset: TrainingDataset, scene_size: float) -> RenderedSign:
    is_short = random.random() < (0.3 if scene_size < 6 else 0.1)
    count = 1 if is_short else min(random.choice((1, 1, 2, 2, 3, 4, 7)), max(int(scene_size / 2), 1))
    style, font, lines = _sample_straight_style(random), None, []
    for _ in range(count):
        word_count = min(random.choice((1, 1, 2, 2, 3, 4)), max(int(scene_size / 3.5), 1))
        text, text_font = _sample_text(random, dataset, word_count, NON_LATIN_PROBABILITY)
        if font is None or not font.characters.issuperset(text) or random.random() < 0.2:
            font = text_font
        if is_short and (letters := list(filter(str.isalnum, _to_uppercase(text, font)))):
            text = "".join(letters[: random.choice((1, 1, 2))])
        line = render_line(text[: max(int(scene_size * 2), 3)].strip(), font, style)
        lines.append(add_logo(random, line) if random.random() < 0.06 else line)
    return _stack_lines(lines, random.choice((-14, -12, -8, -3, 5, 20)), random.choice((0, 0.5)))


def _render_monospaced(random: Random, dataset: TrainingDataset, scene_size: float) -> RenderedSign:
    """Render receipt lines, whose wide gaps next to `I` and `.` are not spaces."""
    phrases = filter(None, (dataset.text_sampler.sample_receipt_text(random, 3) for _ in range(random.randint(1, 3))))
    lines = [
        render_monospaced_line(random, text[: max(int(scene_size * 2), 3)].strip(), font) for text, font, _ in phrases
    ]
    return _stack_lines(lines, random.choice((-8, 0, 12)), 0) if lines else _render_lines(random, dataset, scene_size)


def _render_letter_spaced(random: Random, dataset: TrainingDataset, scene_size: float) -> RenderedSign:
    text, font = _sample_text(random, dataset, random.randint(1, 2), 0.2)
    tracking = random.triangular(0.25, 1.2, 0.95) * EM
    style = _sample_straight_style(random)._replace(
        tracking=tracking, space=0.25 * EM + tracking * random.uniform(0.8, 1.3)
    )
    text = _to_uppercase(text, font) if random.random() < 0.85 else text
    return _stack_lines([render_line(text[: max(int(scene_size), 5)].strip(), font, style)], 0, 0)


def _render_columns(random: Random, dataset: TrainingDataset, scene_size: float) -> RenderedSign:
    """Upright letters in columns. Each column is a word that runs downwards."""
    masks: list[Pixels] = []
    quads, leading = [], round(random.triangular(0.06, 1.3, 0.1) * EM) - 2 * BORDER
    text, font = _sample_text(random, dataset, 2, 0.33)
    letters, style = list(filter(str.isalnum, _to_uppercase(text, font))), _sample_straight_style(random)
    rule = 0 if text.isascii() else random.choice((0, 255))
    if len(letters) < 3:
        return _render_lines(random, dataset, scene_size)
    for _ in range(random.choice((1, 1, 1, 1, 2) if text.isascii() else (1, 2, 3, 4))):
        column_letters = letters[: random.randint(3, max(min(int(scene_size), 11), 5))]
        column = _stack_lines([render_line(letter, font, style) for letter in column_letters], leading, 0.5)
        left = sum(mask.shape[1] for mask in masks)
        quads.append(
            np.roll(boxes_to_quads(compute_bounding_boxes(column.quads.reshape(-1, 2))), -1, axis=0)
            + np.array([left, 0])
        )
        masks.append(np.pad(column.mask, ((0, 0), (0, max(leading + BORDER, 0) + BORDER))))
        masks[-1][:, -BORDER // 2 :] = rule
        random.shuffle(letters)
    rows = max(map(len, masks))
    mask = np.hstack([np.pad(mask, ((0, rows - len(mask)), (0, 0))) for mask in masks])
    return RenderedSign(mask, np.array(quads), np.zeros(len(quads)))


def _render_arc(random: Random, dataset: TrainingDataset, scene_size: float) -> RenderedSign:
    text, font = _sample_text(random, dataset, random.randint(1, 3), 0.05)
    line = render_line(text[: max(int(scene_size * 2), 5)].strip(), font, _sample_straight_style(random))
    boxes = compute_word_boxes(line.boxes, line.word_starts)
    rows, columns = line.mask.shape
    min_radius = max(columns / MAX_SWEEP, (boxes[:, 2] - boxes[:, 0]).max() / MAX_WORD_SWEEP, 2 * EM)
    radius = (
        min_radius * math.exp(random.uniform(0, 1.3)) * random.choice((1, 1, -1))
    )  # positive if the center is below

    def map_to_arc(x: Array, y: Array | float) -> Array:
        """Return complex coordinates relative to the center of the circle."""
        return -1j * (radius + rows / 2 - y) * np.exp(1j * (x - columns / 2) / radius)

    rim = np.concatenate([map_to_arc(np.linspace(0, columns, 17), y) for y in (0, rows)])
    left, top = rim.real.min(), rim.imag.min()
    x, y = np.meshgrid(
        *(np.arange(low + 0.5, high, dtype=np.float32) for low, high in ((left, rim.real.max()), (top, rim.imag.max())))
    )
    sign = math.copysign(1, radius)
    source = (
        columns / 2 - 0.5 + radius * np.arctan2(sign * x, -sign * y),
        rows / 2 - 0.5 + radius - sign * cv2.magnitude(x, y),
    )
    mask = cv2.remap(line.mask, source[0].astype(np.float32), source[1].astype(np.float32), cv2.INTER_LINEAR)

    x0, y0, x1, y1 = boxes.T
    start, middle, end = (map_to_arc(xs, (y0 + y1) / 2) - complex(left, top) for xs in (x0, (x0 + x1) / 2, x1))
    height_vector = 1j * (end - start) / np.abs(end - start) * (y1 - y0)
    corners = np.stack(
        [start - height_vector / 2, end - height_vector / 2, end + height_vector / 2, start + height_vector / 2], axis=1
    )
    return RenderedSign(
        mask, np.stack([corners.real, corners.imag], axis=2), ((middle - (start + end) / 2) / height_vector).real
    )


def _render_dot_matrix(random: Random, dataset: TrainingDataset, scene_size: float) -> RenderedSign:
    sign = _render_lines(random, dataset, scene_size)
    coverage = cv2.blur(sign.mask, (DOT_PITCH, DOT_PITCH))[DOT_PITCH // 2 :: DOT_PITCH, DOT_PITCH // 2 :: DOT_PITCH]
    distance = np.hypot(*(np.indices((DOT_PITCH, DOT_PITCH)) - DOT_PITCH // 2))
    dot = (255 * np.clip(random.uniform(1.6, 2.8) - distance, 0, 1)).astype(np.uint8)
    return sign._replace(mask=np.kron(coverage > 0.42 * coverage.max(), dot))


def _render_seven_segment(random: Random, dataset: TrainingDataset, scene_size: float) -> RenderedSign:
    if not (fonts := dataset.fonts.seven_segment):
        return _render_lines(random, dataset, scene_size)
    pattern = random.choice(("99:99", "99.99", "999.9", "9999999", "99 9 99", "9.999", "99", "9999"))
    text = "".join(random.choice("01123456789") if placeholder == "9" else placeholder for placeholder in pattern)
    style = TextStyle(tracking=random.uniform(0, 0.15) * EM, space=0.7 * EM, curve_offset=0.0, weight=0)
    return _stack_lines([render_line(text, random.choice(fonts), style)], 0, 0)


_LAYOUT_WEIGHTS: dict[Callable[[Random, TrainingDataset, float], RenderedSign], float] = {
    _render_lines: 56,
    _render_monospaced: 6,
    _render_letter_spaced: 12,
    _render_columns: 14,
    _render_arc: 7,
    _render_dot_matrix: 2.5,
    _render_seven_segment: 2.5,
}


def generate_sign(random: Random, dataset: TrainingDataset, scene_size: float) -> RenderedSign:
    """Render a sign in a random layout. `scene_size` is the side length of the scene, in text heights."""
    return random.choices(list(_LAYOUT_WEIGHTS), list(_LAYOUT_WEIGHTS.values()))[0](random, dataset, scene_size)
