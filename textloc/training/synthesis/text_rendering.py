"""Rendering a line of text as a mask, with the box of every glyph."""

import math
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.training.text.fonts import EM, NEEDS_SHAPING, Font, Glyph

# Ground-truth boxes extend this fraction of their height beyond the glyphs, on every side.
LABEL_MARGIN = 0.04
BORDER = 8  # empty pixels around a line, for bolder strokes and outlines


class TextStyle(NamedTuple):
    """The typography of a line. Lengths are in pixels at the size EM."""

    tracking: float  # added between letters
    space: float  # added between words, beyond the tracking
    curve_offset: float  # how far the ends of the baseline rise above its middle, for each pixel of length
    weight: int  # added to the width of strokes


class RenderedText(NamedTuple):
    mask: Pixels  # (rows, columns); 255 is full coverage
    boxes: Array  # (glyphs, 4), spaces left out
    word_starts: list[int]  # the first glyph of each word


def sample_text_style(random: Random) -> TextStyle:
    random_value = random.random()
    tracking = (
        random.gauss(0.005, 0.022) if random_value < 0.8 else random.uniform(0.04, 0.2 if random_value < 0.95 else 0.6)
    )
    if random_value > 0.985:
        tracking = random.uniform(0.6, 1.1)
    return TextStyle(
        tracking=tracking * EM,
        space=(random.uniform(0.17, 0.36) if random.random() < 0.7 else random.uniform(0.3, 0.8)) * EM
        + max(tracking, 0) * EM * random.uniform(0.8, 1.6),
        curve_offset=random.gauss(0, 0.04) if random.random() < 0.07 else 0.0,
        weight=random.choices((0, 2), (85, 15))[0],
    )


def render_line(text: str, font: Font, style: TextStyle, fallback: Font | None = None) -> RenderedText:
    """Render one or more words from left to right. `fallback` provides the glyphs that `font` lacks."""
    glyphs: list[Glyph] = []
    lefts, word_starts = [], []
    pen = 0.0
    for word in text.split():
        word_starts.append(len(glyphs))
        for unit in [word] if NEEDS_SHAPING.search(word) else word:
            glyphs.append(glyph := (font if not fallback or unit[0] in font.characters else fallback).get_glyph(unit))
            lefts.append(round(pen) + glyph.left)
            pen += glyph.advance + style.tracking + style.weight * 0.7
        # A fixed-width font's own space is wider than any that the style would choose.
        pen += max(style.space, 0.8 * font.get_glyph(" ").advance)
    corners = np.array([(left, glyph.top) for left, glyph in zip(lefts, glyphs, strict=True)])
    if style.curve_offset:
        corners[:, 1] -= np.round(style.curve_offset * min(pen, 8 * EM) * np.linspace(-1, 1, len(glyphs)) ** 2).astype(
            int
        )
    return compose_glyphs([glyph.mask for glyph in glyphs], corners, style.weight, word_starts)


def render_monospaced_line(random: Random, text: str, font: Font) -> RenderedText:
    """Render any font in cells of equal width, as a receipt printer does. Wide glyphs are narrowed."""
    cell_width = font.get_glyph("0").mask.shape[1] * random.uniform(1, 1.2)
    pitch, has_slashed_zero, left_aligns_periods = (
        cell_width * random.uniform(1.05, 1.4),
        random.random() < 0.15,
        random.random() < 0.35,
    )
    masks: list[Pixels] = []
    corners, word_starts = [], []
    for index, character in enumerate(text):
        if character == " ":
            continue
        if not index or text[index - 1] == " ":
            word_starts.append(len(masks))
        glyph = font.get_glyph(character)
        rows, columns = len(glyph.mask), min(glyph.mask.shape[1], math.ceil(cell_width))
        masks.append(cv2.resize(glyph.mask, (columns, rows), interpolation=cv2.INTER_AREA))
        if has_slashed_zero and character == "0":
            cv2.line(masks[-1], (2, rows * 3 // 4), (columns - 3, rows // 4), 255, 3)
        indent = 0.1 if left_aligns_periods and character in ".," else 0.5
        corners.append((round(index * pitch + indent * (cell_width - columns)), glyph.top))
    return compose_glyphs(masks, np.array(corners), random.choice((0, 0, 0, 2)), word_starts)


def render_column(word: str, font: Font, pitch: float) -> RenderedText:
    """Stack upright glyphs at `pitch` times the tallest, and rotate the column so that it runs rightwards."""
    masks = [np.rot90(font.get_glyph(character).mask) for character in word]
    step = pitch * max(0.6 * EM, *(mask.shape[1] for mask in masks))
    corners = np.array([(index * step - mask.shape[1] / 2, -mask.shape[0] / 2) for index, mask in enumerate(masks)])
    return compose_glyphs(masks, corners.round().astype(int), 0, [0])


def compose_glyphs(masks: list[Pixels], corners: Array, weight: int, word_starts: list[int]) -> RenderedText:
    corners = corners + BORDER - corners.min(axis=0)
    boxes = np.hstack([corners, corners + [mask.shape[::-1] for mask in masks]])
    width, height = boxes[:, 2:].max(axis=0) + BORDER
    line_mask = np.zeros((height, width), np.uint8)
    for mask, (x0, y0, x1, y1) in zip(masks, boxes.tolist(), strict=True):
        line_mask[y0:y1, x0:x1] |= mask
    if weight:
        line_mask = cv2.dilate(line_mask, np.ones((weight + 1,) * 2, np.uint8))
    dilation = weight / 2 - 0.3  # the outermost pixels of a bitmap are only partly covered
    return RenderedText(line_mask, boxes + np.array([-dilation, -dilation, dilation, dilation]), word_starts)


def compute_word_boxes(glyph_boxes: Array, word_starts: list[int]) -> Array:
    """Return the ground-truth boxes (words, 4) of `glyph_boxes` (glyphs, 4), grouped by `word_starts`."""
    low = np.minimum.reduceat(glyph_boxes[:, :2], word_starts)
    high = np.maximum.reduceat(glyph_boxes[:, 2:], word_starts)
    margin = LABEL_MARGIN * (high - low)[:, 1:]
    return np.hstack([low - margin, high + margin])
