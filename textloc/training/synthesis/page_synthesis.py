"""Synthetic printed pages for the detection network, and simulated scanning.

Without pages, the network takes dense small print for a texture.
"""

import math
from random import Random

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.training.datasets import TrainingDataset
from textloc.training.synthesis.text_effects import blend_color, sample_color, sample_contrasting_color
from textloc.training.synthesis.text_rendering import compute_word_boxes, render_line, sample_text_style
from textloc.training.text.fonts import EM

HEIGHTS = (2.4, 16.0)  # pixels
PHRASE_COUNT = 5  # a page repeats these in random order, since rendering every word is slow


def _render_phrases(random: Random, dataset: TrainingDataset, height: float) -> list[tuple[Pixels, Array]]:
    """Return masks of text `height` pixels high in one font, each with its word boxes."""
    _, font = dataset.text_sampler.sample_single_font_text(random, 1)
    style = sample_text_style(random)._replace(tracking=0.0, space=random.uniform(0.22, 0.4) * EM, curve_offset=0.0)
    case, scale, phrases = random.choices((str.lower, str), (3, 1))[0], height / (0.8 * EM), []
    for _ in range(PHRASE_COUNT):
        text = case(" ".join(dataset.text_sampler.sample_text(random, 3) for _ in range(2)))
        line = render_line("".join(filter(font.characters.__contains__, text)).strip() or "0", font, style)
        mask = cv2.resize(line.mask, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        phrases.append((mask, compute_word_boxes(line.boxes, line.word_starts) * scale))
    return phrases


def generate_page(random: Random, dataset: TrainingDataset, side_length: int) -> tuple[Pixels, Array]:
    """Return a square RGB crop of a page and its word boxes (n, 4), some of which extend beyond it."""
    height = HEIGHTS[0] * math.exp(random.random() ** 1.5 * math.log(HEIGHTS[1] / HEIGHTS[0]))
    phrases = _render_phrases(random, dataset, height)
    pitch = height * random.choice((1.35, 1.5, 1.7, 2, 2.5, 4, 7, 20))
    padding = max(max(mask.shape) for mask, _ in phrases)
    foreground, boxes = np.zeros((side_length + 2 * padding,) * 2, np.uint8), [np.empty((0, 4))]
    left, top = (random.choice((None, random.randrange(side_length // 2))) for _ in "xy")
    for y in np.arange(top or -random.uniform(0, height), side_length, pitch).astype(int).tolist():
        x = -random.randrange(padding) if left is None else left
        while x < side_length:
            mask, words = random.choice(phrases)
            foreground[padding + y : padding + y + len(mask), padding + x : padding + x + mask.shape[1]] |= mask
            boxes.append(words + np.array([x, y, x, y]))
            x += mask.shape[1]
    paper = np.full(3, random.choice((255, 255, 245, 225, 25))) if random.random() < 0.75 else sample_color(random)
    pixels = np.full((side_length, side_length, 3), paper, np.uint8)
    color = np.full(3, 255 * (paper.mean() < 128)) if random.random() < 0.6 else sample_contrasting_color(random, paper)
    blend_color(pixels, foreground[padding:-padding, padding:-padding].copy(), color)
    return pixels, np.vstack(boxes)


def simulate_scanner(random: Random, pixels: Pixels, height: float) -> Pixels:
    """Simulate a copier or fax on text `height` pixels high: swollen or broken strokes, specks and streaks."""
    gray, noise = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.random.default_rng(random.getrandbits(32))
    gray = 255 - gray if gray.mean() < 128 else gray
    paper = float(np.median(gray[::8, ::8]))
    foreground = cv2.GaussianBlur(paper - gray.astype(np.float32), (0, 0), 0.3 + random.uniform(0, 0.04) * height)
    foreground /= max(float(foreground.max()), 40)
    foreground += (
        (noise.random(gray.shape, np.float32) - 0.5) * random.uniform(0, 0.45) * np.minimum(4 * foreground + 0.15, 1)
    )
    # Print that is too small to resolve was thresholded at a finer scale, and is gray here.
    foreground = np.clip((foreground - random.uniform(0.08, 0.3)) * random.uniform(1.5, 1.5 + height / 3), 0, 1)
    for _ in range(random.choice((0, 5, 40, 200))):
        x, y = random.randrange(len(foreground)), random.randrange(len(foreground))
        is_streak = random.random() < 0.02
        extent = (
            random.choice(((0, len(foreground)), (len(foreground), 0)))
            if is_streak
            else (random.randint(0, 2), random.randint(0, 2))
        )
        cv2.line(foreground, (x, y), (x + extent[0], y + extent[1]), random.uniform(0.3, 1))
    return cv2.cvtColor(
        (random.uniform(225, 255) - random.uniform(150, 225) * foreground).astype(np.uint8), cv2.COLOR_GRAY2RGB
    )
