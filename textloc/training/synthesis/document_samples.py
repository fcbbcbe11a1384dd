"""Recognition samples from transcribed lines and from handwriting fonts."""

import math
from random import Random

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.recognition.crop_normalization import CROP_HEIGHT, TEXT_HEIGHT, TIMESTEP_WIDTH, round_crop_width
from textloc.recognition.scripts import TimestepClass
from textloc.training.datasets import TrainingDataset
from textloc.training.synthesis.image_degradation import simulate_camera
from textloc.training.synthesis.line_samples import NO_BOXES, LineSample, SamplingConfig
from textloc.training.synthesis.text_rendering import TextStyle, compute_word_boxes, render_line
from textloc.training.text.fonts import EM
from textloc.training.text_lines import TextLine

MAX_LINE_WIDTH = 720
MIN_TIMESTEPS_PER_CHARACTER = 1.45


def _generate_wave(random: Random, length: int, period: int, deviation: float) -> Array:
    """Smooth noise of shape (1, length)."""
    knots = np.array([[random.gauss(0, deviation) for _ in range(length // period + 2)]], np.float32)
    return cv2.resize(knots, (length, 1), interpolation=cv2.INTER_CUBIC)


def _add_adjacent_lines(random: Random, foreground: Pixels, box: Array, lines: list[TextLine]) -> Pixels:
    """Return the foreground with HEIGHT more rows above and below, where other lines and a rule may show."""
    canvas = np.pad(foreground, ((CROP_HEIGHT, CROP_HEIGHT), (0, 0)))
    for side in (-1, 1) if lines and random.random() < 0.4 else ():
        line = random.choice(lines)
        top = box[3] - line.box[1] if side > 0 else box[1] - line.box[3]
        top = int(np.clip(CROP_HEIGHT + top + side * random.uniform(-3, 6), 0, len(canvas) - CROP_HEIGHT))
        visible = line.foreground[:, : canvas.shape[1]]
        region = canvas[top : top + CROP_HEIGHT, : visible.shape[1]]
        np.maximum(region, visible, out=region)
    if random.random() < 0.15:
        row = CROP_HEIGHT + round(box[3] - random.uniform(0, 0.35) * (box[3] - box[1]))
        np.maximum(canvas[row], random.randint(40, 200), out=canvas[row])
    return canvas


def _create_sample(
    random: Random,
    config: SamplingConfig,
    canvas: Pixels,
    box: Array,
    boxes: Array,
    words: list[str],
    script_class: TimestepClass,
) -> LineSample | None:
    """Warp the `box` of a canvas from `_add_adjacent_lines` into a crop, as inexactly as the detector frames it."""
    left, top, right, bottom = box.tolist()
    text = " ".join(words)
    scale_y = min(TEXT_HEIGHT * math.exp(random.gauss(0.08, 0.1)), 1.1 * CROP_HEIGHT) / max(
        bottom - top, 0.4 * CROP_HEIGHT
    )
    scale_x = min(scale_y * config.width_scale * math.exp(random.gauss(-0.06, 0.11)), MAX_LINE_WIDTH / (right - left))
    scale_x = max(scale_x, MIN_TIMESTEPS_PER_CHARACTER * TIMESTEP_WIDTH * len(text) / (right - left))
    margin = random.uniform(3, 14)
    width = round_crop_width(scale_x * (right - left) + margin + random.uniform(3, 14))
    if width > 1.2 * MAX_LINE_WIDTH:
        return None
    x, y = np.arange(width, dtype=np.float32)[None], np.arange(CROP_HEIGHT, dtype=np.float32)[:, None] - CROP_HEIGHT / 2
    drift = _generate_wave(random, width, 150, 0.9) + random.gauss(0, 1.0)
    slant = _generate_wave(random, width, 60, 0.05) + random.gauss(0, 0.12)
    source_x = left + (x - margin + _generate_wave(random, width, 24, 0.5) + slant * y) / scale_x
    source_y = CROP_HEIGHT + (top + bottom) / 2 + (y * (1 + _generate_wave(random, width, 40, 0.04)) + drift) / scale_y
    foreground = cv2.remap(canvas, source_x.astype(np.float32), source_y.astype(np.float32), cv2.INTER_LINEAR)
    if (random_value := random.random()) < 0.3:  # another pen
        changed = (cv2.dilate if random_value < 0.17 else cv2.erode)(foreground, np.ones((2, 2), np.uint8))
        foreground = cv2.addWeighted(foreground, 0.45, changed, 0.55, 0)
    gray = cv2.addWeighted(foreground, -random.uniform(0.25, 1.0), foreground, 0, random.uniform(190, 255))
    gray = simulate_camera(random, gray[..., None], 0.25)[..., 0] if random.random() < 0.25 else gray
    boxes = (boxes - (left, (top + bottom) / 2) * 2) * ((scale_x, scale_y) * 2) + (margin, CROP_HEIGHT / 2) * 2
    boxes[:, 1::2] -= drift[0, boxes[:, ::2].mean(axis=1).astype(int).clip(0, width - 1), None]
    # The first recognizer only routes these lines: transcribing them would take its capacity from print.
    return LineSample(
        gray if random.random() < 0.97 else ~gray,
        script_class,
        text if config.script_class is not None else None,
        boxes + np.array([-0.7, -0.7, 0.7, 0.7]),
    )


def sample_text_line(random: Random, dataset: TrainingDataset, config: SamplingConfig) -> LineSample | None:
    """A transcribed line, or a few of its words if they are aligned."""
    if not (lines := dataset.get_lines(config.script_class)):
        return None
    line = random.choice(lines)
    words, boxes, box, foreground = line.words, line.word_boxes, line.box, line.foreground
    if len(boxes) > 1 and (config.script_class is None or random.random() < 0.4):
        count = min(random.choice(config.word_counts), len(words))
        first = random.randint(0, len(words) - count)
        gaps = np.r_[np.inf, boxes[1:, 0] - boxes[:-1, 2], np.inf]
        if min(gaps[first], gaps[first + count]) > max(3, 0.75 * np.median(gaps[1:-1])):
            words, boxes = words[first : first + count], boxes[first : first + count]
            box = np.r_[boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)]
            foreground = foreground.copy()
            foreground[:, : int(box[0])] = foreground[:, int(box[2]) :] = 0
    if config.script_class is None and box[2] - box[0] > 6 * CROP_HEIGHT:
        box, boxes, words = np.r_[box[:2], box[0] + 6 * CROP_HEIGHT, box[3]], NO_BOXES, words[:1]
    return _create_sample(
        random, config, _add_adjacent_lines(random, foreground, box, lines), box, boxes, words, line.script_class
    )


def render_handwriting(random: Random, dataset: TrainingDataset, config: SamplingConfig) -> LineSample | None:
    """Words of the word lists in a handwriting font, for the languages and symbols that the lines lack."""
    if not dataset.fonts.handwriting:
        return None
    font = random.choice(dataset.fonts.handwriting)
    words = [dataset.text_sampler.sample_word(random) for _ in range(random.choice(config.word_counts))]
    words = [word.capitalize() if random.random() < 0.25 else word for word in words]
    if random.random() < 0.4:
        words.insert(random.randint(0, len(words)), dataset.text_sampler.sample_text(random, 1))
    text = " ".join(words) if font.has_lower_case else " ".join(words).upper()
    if not font.characters.issuperset(text):
        return None
    line = render_line(text, font, TextStyle(random.gauss(0, 0.02) * EM, random.uniform(0.25, 0.6) * EM, 0.0, 0))
    scale = CROP_HEIGHT / len(line.mask) * 1.15
    foreground = cv2.resize(line.mask, None, None, scale, scale, cv2.INTER_AREA)
    boxes = compute_word_boxes(line.boxes, line.word_starts) * scale
    box = np.r_[boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)]
    canvas = _add_adjacent_lines(random, foreground, box, [])
    return _create_sample(random, config, canvas, box, boxes, text.split(), TimestepClass.DOCUMENT)
