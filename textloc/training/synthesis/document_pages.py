"""Pages for the detector, composed of transcribed lines."""

import math
from random import Random

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.recognition.crop_normalization import CROP_HEIGHT
from textloc.training.synthesis.text_effects import blend_color
from textloc.training.text_lines import TextLine

LINE_HEIGHTS = (7.0, 52.0)  # pixels
PEN_COLORS = ((20, 20, 20), (20, 20, 20), (40, 40, 150), (80, 70, 190), (90, 60, 30), (100, 100, 100))


def compose_page(random: Random, lines: list[TextLine], side_length: int) -> tuple[Pixels, Array, Array]:
    """Stack consecutive lines, which are mostly in one hand or typeface, on a square of paper.

    Returns:
        RGB pixels; boxes of shape (n, 4); and whether each box is a word, as opposed to an unaligned line or a sign.
    """
    scale = math.exp(random.uniform(*map(math.log, LINE_HEIGHTS))) / CROP_HEIGHT
    size = round(side_length / scale)
    foreground, boxes, is_word = np.zeros((size + 2 * CROP_HEIGHT, size), np.uint8), [], []
    index, pitch = random.randrange(len(lines)), round(CROP_HEIGHT * random.choice((0.85, 1, 1.1, 1.25, 1.5, 2.2)))
    margin, rule_level = random.randint(-300, size // 3), random.choice((0, 0, random.randint(30, 130)))
    for top in range(random.randrange(pitch), size + CROP_HEIGHT, pitch):
        left = margin + random.randint(0, 25)
        np.maximum(foreground[top + 3 * CROP_HEIGHT // 4], rule_level, out=foreground[top + 3 * CROP_HEIGHT // 4])
        while left < size:
            line = lines[(index := index + 1) % len(lines)]
            visible = line.foreground[:, max(-left, 0) : size - left]
            region = foreground[top : top + CROP_HEIGHT, max(left, 0) :][:, : visible.shape[1]]
            np.maximum(region, visible, out=region)
            is_aligned = len(line.word_boxes) > 0
            boxes.append((line.word_boxes if is_aligned else line.box[None]) + (left, top - CROP_HEIGHT) * 2)
            is_word += [any(map(str.isalnum, word)) for word in line.words] if is_aligned else [False]
            left += line.foreground.shape[1] + random.choice((14, 20, 60, size))
    foreground = cv2.resize(foreground[CROP_HEIGHT:-CROP_HEIGHT], (side_length,) * 2, interpolation=cv2.INTER_AREA)
    paper = random.uniform(200, 255) - np.array([0, 8, 35]) * random.choice((0, 0, random.random()))
    pixels = np.full((side_length, side_length, 3), paper, np.uint8)
    blend_color(
        pixels, cv2.convertScaleAbs(foreground, alpha=random.uniform(0.6, 1.3)), np.array(random.choice(PEN_COLORS))
    )
    return pixels, (np.vstack(boxes) + np.array([-1, -1, 1, 1])) * side_length / size, np.array(is_word)
