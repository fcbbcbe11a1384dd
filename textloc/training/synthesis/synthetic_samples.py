"""Synthetic signs with ground truth, for scripts and cases that the labeled images lack."""

import math
import string
from random import Random

import cv2
import numpy as np

from textloc.core.array_types import Pixels
from textloc.core.geometry import boxes_to_quads
from textloc.evaluation.labels import Labels
from textloc.recognition.scripts import Script
from textloc.training.datasets import TrainingDataset
from textloc.training.synthesis.image_degradation import simulate_camera
from textloc.training.synthesis.text_effects import blend_color, paint_text, sample_color
from textloc.training.synthesis.text_rendering import compute_word_boxes, render_line, sample_text_style
from textloc.training.text.fonts import EM

WIDTH, HEIGHT = 512, 320
SINGLE_CHARACTER_PROBABILITY = 0.35


def generate_labeled_image(random: Random, dataset: TrainingDataset, script: Script) -> tuple[Pixels, Labels]:
    """Return an RGB image of a few lines or a single character on boards over a background, and its labels."""
    pixels = np.full((HEIGHT, WIDTH, 3), sample_color(random), np.uint8)
    if dataset.backgrounds:
        image = random.choice(dataset.backgrounds)
        pixels = image.warp_image(np.diag([*(WIDTH, HEIGHT) / image.size, 1]), (WIDTH, HEIGHT))
    is_single_character = random.random() < SINGLE_CHARACTER_PROBABILITY
    boxes, texts, top = [np.empty((0, 4))], [], random.randrange(60)
    for _ in range(1 if is_single_character else random.randint(1, 5)):
        text, font, fallback = dataset.text_sampler.sample_phrase(random, random.randint(1, 3), script)
        if is_single_character and text.isascii():
            digits = sorted(font.characters.intersection(string.digits))
            letter = next(filter(str.isalnum, text.upper()), text)
            text = random.choice(digits) if digits and random.random() < 0.5 else letter
        line = render_line(text, font, sample_text_style(random), fallback)
        size = math.exp(
            random.uniform(math.log(30 if is_single_character else 12), math.log(130 if is_single_character else 48))
        )
        scale = min(size / EM, (WIDTH - 2) / line.mask.shape[1])
        mask = np.asarray(cv2.resize(line.mask, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
        rows, columns = mask.shape
        if top + rows > HEIGHT or scale * EM < 11:
            continue
        left = random.randrange(WIDTH - columns)
        board = pixels[top : top + rows, left : left + columns].copy()
        blend_color(board, np.full(mask.shape, random.choice((255, 255, 215)), np.uint8), sample_color(random))
        paint_text(random, board, mask, scale * EM)
        pixels[top : top + rows, left : left + columns] = board
        boxes.append(compute_word_boxes(line.boxes, line.word_starts) * scale + (left, top, left, top))
        texts += text.split()
        top += rows + random.randrange(30)
    labels = Labels(boxes_to_quads(np.vstack(boxes)), np.array(texts, object), np.zeros(len(texts), bool))
    return simulate_camera(random, pixels, 0.35), labels
