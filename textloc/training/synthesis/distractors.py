"""Non-text patterns that resemble text: fences, bricks, windows, rings, arrows and leaves."""

import math
from random import Random

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.training.synthesis.text_effects import blend_color, sample_color
from textloc.training.synthesis.text_rendering import BORDER, RenderedText

ARROW = np.array([(-1, -0.2), (0.2, -0.2), (0.2, -0.6), (1, 0), (0.2, 0.6), (0.2, 0.2), (-1, 0.2)])


def _draw_grid(random: Random, mask: Pixels) -> None:
    """Draw rows of bars, bricks, windows or dots."""
    side_length = len(mask)
    step_x = random.randint(6, side_length // 5)
    step_y = random.choice(
        (side_length, random.randint(8, side_length // 3), max(round(step_x * random.uniform(0.3, 2)), 6))
    )
    fill_x, fill_y = random.uniform(0.12, 0.93), random.uniform(0.4, 0.95)
    stagger, jitter = random.choice((0, 0, step_x // 2)), random.choice((0, 0, 0.06, 0.15))
    thickness, dots = random.choice((-1, -1, -1, 1, 2, 3)), random.random() < 0.2
    rows = random.choice((side_length, side_length, 1, 2))
    for row, y in enumerate(range(side_length // 3 if rows < side_length else 0, side_length, step_y)[:rows]):
        for x in range(-(row % 2) * stagger, side_length, step_x):
            left, level = round(x + random.gauss(0, jitter * step_x)), random.randint(170, 255)
            if dots:
                cv2.circle(mask, (left, y), round(step_x * fill_x / 2), level, thickness, cv2.LINE_AA)
            else:
                corner = (left + round(step_x * fill_x), y + round(step_y * fill_y))
                cv2.rectangle(mask, (left, y), corner, level, thickness)


def _draw_strokes(random: Random, mask: Pixels) -> None:
    """Draw twigs, wires, grass or a mesh."""
    side_length = len(mask)
    angles = [random.uniform(0, math.pi) for _ in range(random.randint(1, 3))]
    spread, width, length = random.choice((0, 0.1, 1)), random.randint(1, 4), random.uniform(0.05, 1) * side_length
    for _ in range(random.randint(4, 70)):
        x, y, angle = (
            random.randrange(side_length),
            random.randrange(side_length),
            random.gauss(random.choice(angles), spread),
        )
        end = (round(x + length * math.cos(angle)), round(y + length * math.sin(angle)))
        cv2.line(mask, (x, y), end, random.randint(150, 255), width, cv2.LINE_AA)


def _sample_outline(random: Random, radius: float) -> Array:
    """Return the integer vertices, around the origin, of an arrow, a star, a blob or a polygon."""
    angles = np.linspace(0, 2 * math.pi, random.choice((3, 4, 5, 10, 16)), endpoint=False)
    radii = np.array([random.uniform(0.4, 1) for _ in angles]) if random.random() < 0.5 else 1.0
    points = ARROW if random.random() < 0.3 else np.stack([np.cos(angles) * radii, np.sin(angles) * radii], axis=1)
    return (points @ cv2.getRotationMatrix2D((0, 0), random.randrange(8) * 45, radius)[:, :2]).astype(np.int32)


def _draw_shapes(random: Random, mask: Pixels) -> None:
    """Draw pictograms and borders, as on signs."""
    side_length = len(mask)
    for _ in range(random.randint(1, 9)):
        position = np.array([random.randrange(side_length), random.randrange(side_length)], np.int32)
        outline = _sample_outline(random, random.uniform(0.03, 0.2) * side_length) + position
        if len(outline) == 16 or random.random() < 0.7:  # an empty ring is the letter O
            cv2.fillPoly(mask, [outline], 255, cv2.LINE_AA)
        else:
            cv2.polylines(mask, [outline], True, 255, random.randint(1, 4), cv2.LINE_AA)


def add_logo(random: Random, line: RenderedText) -> RenderedText:
    """Return `line` with a logo or pictogram at one end, outside all word boxes."""
    side_length = len(line.mask)
    logo = np.zeros((side_length, side_length), np.uint8)
    for layer in range(random.randint(1, 3)):
        radius = (side_length - BORDER) / 2 * random.uniform(0.6, 1) * 0.65**layer
        outline = _sample_outline(random, radius) + side_length // 2
        cv2.fillPoly(logo, [outline], 255 * (layer % 2 == 0), cv2.LINE_AA)
    if random.random() < 0.3:
        return line._replace(mask=np.hstack([line.mask[:, : -BORDER // 2], logo]))
    mask = np.hstack([logo, line.mask[:, BORDER // 2 :]])
    return line._replace(mask=mask, boxes=line.boxes + np.tile((side_length - BORDER // 2, 0), 2))


def add_distractors(random: Random, surface: Pixels) -> None:
    """Paint one random pattern over a surface (rows, columns, channels), in place."""
    side_length = 192
    mask = np.zeros((side_length, side_length), np.uint8)
    random.choice((_draw_grid, _draw_grid, _draw_strokes, _draw_shapes))(random, mask)
    angle = random.gauss(0, 5) + random.choice((0, 0, 0, 90, random.uniform(0, 180)))
    matrix = cv2.getRotationMatrix2D((side_length / 2, side_length / 2), angle, random.uniform(0.7, 1.6))
    matrix[:, 1] += matrix[:, 0] * random.choice((0, 0, random.uniform(-0.7, 0.7)))
    matrix[:, 2] += (
        np.array(surface.shape[1::-1]) * (random.uniform(0.2, 0.8), random.uniform(0.2, 0.8)) - side_length / 2
    )
    border = random.choice((cv2.BORDER_CONSTANT, cv2.BORDER_REFLECT))
    mask = cv2.warpAffine(mask, matrix, surface.shape[1::-1], borderMode=border)
    blend_color(surface, mask, sample_color(random, surface.shape[2]))
