"""Training scenes for the detection network: random views of images, with synthetic signs added."""

import math
from dataclasses import dataclass, field
from random import Random

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.geometry import boxes_to_quads, compute_bounding_boxes, compute_quad_sizes
from textloc.core.resampling import transform_points
from textloc.methods.hybrid.output_channels import MAX_HEIGHT, MIN_HEIGHT
from textloc.training.datasets import LabeledImage, TrainingDataset
from textloc.training.detection_targets import LOOSE_BOX_WEIGHT
from textloc.training.line_formats import decode_rgb
from textloc.training.synthesis.distractors import add_distractors
from textloc.training.synthesis.document_pages import compose_page
from textloc.training.synthesis.image_degradation import jitter_colors, simulate_camera
from textloc.training.synthesis.page_synthesis import generate_page, simulate_scanner
from textloc.training.synthesis.sign_layouts import generate_sign
from textloc.training.synthesis.text_effects import blend_color, paint_text, sample_color
from textloc.training.text.fonts import EM

SCENE_SIZE = 256
CENTER = np.full(2, SCENE_SIZE / 2)
PAGE_PROBABILITY, LABELED_IMAGE_PROBABILITY = 0.17, 0.63  # the second applies to scenes that are not pages
CROP_PROBABILITY, CROP_LABEL_WEIGHT = 0.2, 0.03  # for each sign, if the dataset has word crops
DOCUMENT_PROBABILITY, ALIGNED_LABEL_WEIGHT = 0.09, 0.5  # if the dataset has transcribed lines
HARD_NEGATIVE_PROBABILITY = 0.25  # for each background
CROP_MARGIN = 0.13  # the typical fraction of a word crop's height above its word


@dataclass
class TrainingScene:
    pixels: Pixels
    quads: Array = field(default_factory=lambda: np.empty((0, 4, 2)))
    label_weight: Array = field(default_factory=lambda: np.empty(0))  # of each box's shape; 0 ignores it
    curve_offset: Array = field(default_factory=lambda: np.empty(0))  # in heights

    def add_words(self, quads: Array, label_weight: Array | float = 1.0, curve_offset: Array | float = 0.0) -> None:
        self.quads = np.vstack([self.quads, quads])
        self.label_weight = np.append(self.label_weight, np.broadcast_to(label_weight, len(quads)))
        self.curve_offset = np.append(self.curve_offset, np.broadcast_to(curve_offset, len(quads)))


def _sample_log_uniform(random: Random, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def _build_transform(
    source: Array, target: Array, scale: float, degrees: float, width_scale: float, shear: float
) -> Array:
    """Return the 3x3 matrix that maps the point `source` to `target`, with the given linear distortion."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    matrix = np.eye(3)
    matrix[:2, :2] = scale * np.array([[cos, -sin], [sin, cos]]) @ np.array([[width_scale, shear], [0, 1]])
    matrix[:2, 2] = target - matrix[:2, :2] @ source
    return matrix


def _sample_angle(random: Random, deviation: float) -> float:
    random_value = random.random()
    if random_value < 0.75:
        return random.gauss(0, deviation)
    if random_value < 0.85:
        return random.gauss(0, 22)
    return random.choice((90, 180, 270)) + random.gauss(0, 3) if random_value < 0.9 else random.uniform(0, 360)


def _warp_labeled_image(image: LabeledImage, matrix: Array, border: int = cv2.BORDER_CONSTANT) -> TrainingScene:
    quads, is_word = image.words
    quads = transform_points(quads, matrix)
    is_visible = ((quads.max(axis=1) > 0) & (quads.min(axis=1) < SCENE_SIZE)).all(axis=1)
    scene = TrainingScene(image.warp_image(matrix, (SCENE_SIZE, SCENE_SIZE), border))
    scene.add_words(quads[is_visible], is_word[is_visible] * (1 if image.has_tight_boxes else LOOSE_BOX_WEIGHT))
    return scene


def _sample_view(random: Random, image: LabeledImage, word: Array | None = None) -> TrainingScene:
    """Return a view near the quad `word` or, mostly, near a random word, scaled into the network's range."""
    quads, is_word = image.words
    if is_word.any() and random.random() < 0.75:
        word = quads[random.choice(np.flatnonzero(is_word).tolist())]
    if word is not None:
        height = max(float(compute_quad_sizes(word)[1]), 1)
        max_height = min(MAX_HEIGHT * 1.1, max(height * 1.7, 16))
        scale = _sample_log_uniform(random, max(MIN_HEIGHT, min(height / 5, 30)), max_height) / height
        scale = max(scale, 0.7 * SCENE_SIZE / image.size.max())
        source = word.mean(axis=0) + np.array([random.uniform(-90, 90) for _ in "xy"]) / scale
    else:
        scale = _sample_log_uniform(random, SCENE_SIZE / image.size.min(), max(1.6, 4 * SCENE_SIZE / image.size.min()))
        scale = min(scale, 2.0) if not len(quads) else scale * 0.6
        source = image.size * (random.random(), random.random())
    half = np.minimum(CENTER / scale * (0.8 if random.random() < 0.25 else 1), image.size / 2)
    source = np.clip(source, half, image.size - half)
    angle = _sample_angle(random, 3) if random.random() < 0.7 else 0.0
    matrix = _build_transform(
        source, CENTER, scale, angle, _sample_log_uniform(random, 0.8, 1.25), random.gauss(0, 0.04)
    )
    if not len(quads):
        matrix[0] = matrix[0] if random.random() < 0.5 else (0, 0, SCENE_SIZE) - matrix[0]
    return _warp_labeled_image(image, matrix, cv2.BORDER_CONSTANT if len(quads) else cv2.BORDER_REFLECT)


def _find_free_position(random: Random, scene: TrainingScene, panel: Array) -> Array | None:
    """Return an offset at which the quad `panel` covers none of the scene's words; None if sampling finds none."""
    extent, word_boxes = compute_bounding_boxes(panel), compute_bounding_boxes(scene.quads)
    for _ in range(8):
        position = np.array(
            [random.uniform(-0.8 * extent[axis], SCENE_SIZE - 0.8 * extent[axis + 2]) for axis in (0, 1)]
        )
        box = extent + np.tile(position, 2)
        if not ((word_boxes[:, :2] < box[2:]) & (word_boxes[:, 2:] > box[:2])).all(axis=1).any():
            return position
    return None


def _add_word_crop(random: Random, dataset: TrainingDataset, scene: TrainingScene, height: float) -> None:
    """Blend in a word crop, which adds real lettering but has only an approximate box."""
    crop = jitter_colors(random, decode_rgb(random.choice(dataset.word_crops)[1]))
    size = np.array(crop.shape[1::-1])
    word = boxes_to_quads(np.hstack([inset := CROP_MARGIN * size[1] * np.array([0.7, 1]), size - inset]))
    scale = min(max(height / (size[1] - 2 * inset[1]), 0.45), 1.8)
    transform = _build_transform(size / 2, np.zeros(2), scale, _sample_angle(random, 2), 1, 0)
    position = _find_free_position(
        random, scene, transform_points(boxes_to_quads(np.hstack([-size / 4, 1.25 * size])), transform)
    )
    if position is None or size[0] < 1.5 * size[1]:  # a squarer crop is often of a slanted word, with parts of others
        return
    transform[:2, 2] += position
    border_color = np.median(np.vstack([crop[0], crop[-1], crop[:, 0], crop[:, -1]]), axis=0).tolist()
    pasted = cv2.warpAffine(crop, transform[:2], (SCENE_SIZE, SCENE_SIZE), borderValue=border_color)
    coverage = cv2.warpAffine(np.full(crop.shape[:2], 255, np.uint8), transform[:2], (SCENE_SIZE, SCENE_SIZE))
    fade = random.randint(2, 2 + round(size[1] * scale))
    weight = np.maximum(cv2.blur(coverage, (fade, fade)) * np.float32(3 / 255), coverage / np.float32(255)).clip(0, 1)
    scene.pixels = np.asarray(cv2.blendLinear(pasted, scene.pixels, weight, 1 - weight))
    scene.add_words(transform_points(word, transform)[None], CROP_LABEL_WEIGHT)


def _add_sign(random: Random, dataset: TrainingDataset, scene: TrainingScene, height: float) -> None:
    """Paint a sign where the scene has no words yet."""
    mask, quads, curve_offset = generate_sign(random, dataset, SCENE_SIZE / height)
    size = np.array(mask.shape[::-1])
    scale = height / (0.8 * EM)
    if scale < 0.6:
        mask = np.asarray(cv2.resize(mask, None, fx=scale * 1.3, fy=scale * 1.3, interpolation=cv2.INTER_AREA))
    width_scale = _sample_log_uniform(random, 0.62, 1.25 if random.random() < 0.8 else 2.0)
    transform = _build_transform(
        size / 2, np.zeros(2), scale, _sample_angle(random, 3.5), width_scale, random.gauss(0, 0.09)
    )
    if random.random() < 0.3:  # seen from the side
        transform = transform @ np.array([[1, 0, size[0] / 2], [0, 1, size[1] / 2], [0, 0, 1]])
        transform = transform @ np.array(
            [[1, 0, 0], [random.gauss(0, 0.16), 1, 0], [random.uniform(-0.4, 0.4) / size.max(), 0, 1]]
        )
        transform = transform @ np.array([[1, 0, -size[0] / 2], [0, 1, -size[1] / 2], [0, 0, 1]])
    pad = np.maximum([random.uniform(-4, 30), random.uniform(-4, 20)], 0)
    panel = transform_points(boxes_to_quads(np.hstack([-pad, size + pad])), transform)
    if (position := _find_free_position(random, scene, panel)) is None:
        return
    x0, y0, x1, y1 = np.clip(compute_bounding_boxes(panel + position), 0, SCENE_SIZE).astype(int)
    if min(x1 - x0, y1 - y0) < 4:
        return
    surface = scene.pixels[y0:y1, x0:x1].copy()
    corner = position - (x0, y0)
    is_textured = cv2.meanStdDev(surface)[1].mean() > 30
    if random.random() < (0.85 if is_textured else 0.25):
        board = np.zeros(surface.shape[:2], np.uint8)
        cv2.fillPoly(board, [(panel + corner).astype(np.int32)], random.choice((255, 255, 225, 190)), cv2.LINE_AA)
        blend_color(surface, board, sample_color(random))
    step = size / mask.shape[::-1]
    from_mask = np.array([[step[0], 0, step[0] / 2], [0, step[1], step[1] / 2], [0, 0, 1]])
    to_surface = np.array([[1, 0, corner[0] - 0.5], [0, 1, corner[1] - 0.5], [0, 0, 1]])
    glyph_mask = cv2.warpPerspective(mask, to_surface @ transform @ from_mask, surface.shape[1::-1])
    if scale > 1.3:  # enlarging blurred the edges
        glyph_mask = cv2.addWeighted(glyph_mask, scale, glyph_mask, 0, 110 * (1 - scale))
    paint_text(random, surface, np.asarray(glyph_mask), height)
    scene.pixels[y0:y1, x0:x1] = surface
    scene.add_words(transform_points(quads, transform) + position, curve_offset=curve_offset)


def _generate_background(random: Random, dataset: TrainingDataset) -> TrainingScene:
    if random.random() < HARD_NEGATIVE_PROBABILITY and (hard_negative := dataset.sample_hard_negative(random)):
        scene = _sample_view(random, *hard_negative)
    elif dataset.backgrounds and random.random() < 0.75:
        scene = _sample_view(random, random.choice(dataset.backgrounds))
    else:
        scene = TrainingScene(np.full((SCENE_SIZE, SCENE_SIZE, 3), sample_color(random), np.uint8))
    if random.random() < 0.35:
        add_distractors(random, scene.pixels)
    return scene


def _render_page(random: Random, dataset: TrainingDataset) -> TrainingScene:
    pixels, boxes = generate_page(random, dataset, SCENE_SIZE)
    matrix = _build_transform(CENTER, CENTER, 1, _sample_angle(random, 3) if random.random() < 0.4 else 0, 1, 0)
    scene = TrainingScene(
        cv2.warpAffine(pixels, matrix[:2], (SCENE_SIZE, SCENE_SIZE), borderValue=sample_color(random).tolist())
    )
    boxes = boxes[((boxes[:, 2:] > 0) & (boxes[:, :2] < SCENE_SIZE)).all(axis=1)].clip(0, SCENE_SIZE)
    scene.add_words(transform_points(boxes_to_quads(boxes), matrix))
    return scene


def _generate_page_scene(random: Random, dataset: TrainingDataset) -> TrainingScene:
    """Return a part of a screenshot or a page: unchanged, scanned or photographed."""
    page = random.choice(dataset.pages) if dataset.pages else None
    if page is None or not len(page.words[0]):
        return _render_page(random, dataset)
    word = random.choice(page.words[0])
    height = _sample_log_uniform(random, *random.choices(((0.6, 1.8), (1.8, 7), (7, 18), (18, 45)), (8, 30, 53, 9))[0])
    scale = min(height / max(float(compute_quad_sizes(word)[1]), 6), 2.2)
    half = np.minimum(0.9 * CENTER / scale, page.size / 2)
    source = np.clip(
        word.mean(axis=0) + np.array([random.uniform(-90, 90) for _ in "xy"]) / scale, half, page.size - half
    )
    if (random_value := random.random()) < 0.4:
        return _warp_labeled_image(
            page, _build_transform(source.round(), CENTER, 1 if 0.8 < scale < 1.2 else scale, 0, 1, 0)
        )
    angle = random.gauss(0, 0.7) if random_value < 0.7 else _sample_angle(random, 3)
    scene = _warp_labeled_image(
        page,
        _build_transform(source, CENTER, scale, angle, _sample_log_uniform(random, 0.8, 1.2), random.gauss(0, 0.02)),
    )
    if random_value < 0.7:
        scene.pixels = simulate_scanner(random, scene.pixels, height)
    else:
        scene.pixels = simulate_camera(random, jitter_colors(random, scene.pixels), 0.5)
    return scene


def _generate_document_scene(random: Random, dataset: TrainingDataset) -> TrainingScene:
    pixels, boxes, is_word = compose_page(random, dataset.lines, SCENE_SIZE)
    matrix = _build_transform(CENTER, CENTER, 1, random.gauss(0, 2), 1, 0)
    paper_color = np.median(pixels[::8, ::8], axis=(0, 1)).tolist()
    scene = TrainingScene(cv2.warpAffine(pixels, matrix[:2], (SCENE_SIZE, SCENE_SIZE), borderValue=paper_color))
    is_visible = ((boxes[:, 2:] > 0) & (boxes[:, :2] < SCENE_SIZE)).all(axis=1)
    quads = transform_points(boxes_to_quads(boxes[is_visible]), matrix)
    scene.add_words(quads, is_word[is_visible] * ALIGNED_LABEL_WEIGHT)
    if random.random() < 0.4:
        scene.pixels = simulate_camera(random, scene.pixels, 0.3)
    return scene


def _generate_street_scene(random: Random, dataset: TrainingDataset) -> TrainingScene:
    """Return a view of a labeled image or a background, with signs added."""
    if dataset.image_sets and random.random() < LABELED_IMAGE_PROBABILITY:
        scene = _sample_view(
            random, random.choice(random.choices(dataset.image_sets, list(map(len, dataset.image_sets)))[0])
        )
        sign_count = random.choice((0, 0, 0, 1, 1, 2))
    else:
        scene = _generate_background(random, dataset)
        sign_count = random.choice((0, 1, 2, 3, 3, 4))
    scene.pixels = jitter_colors(random, scene.pixels)
    heights = [
        _sample_log_uniform(random, *random.choices(((2.5, 8), (8, 45), (35, 135), (135, 230)), (10, 66, 22, 2))[0])
        for _ in range(sign_count)
    ]
    for height in sorted(heights, reverse=True):
        is_crop = dataset.word_crops and random.random() < CROP_PROBABILITY
        (_add_word_crop if is_crop else _add_sign)(random, dataset, scene, height)
    if sign_count or random.random() < 0.6:  # a photograph has been through a camera already
        scene.pixels = simulate_camera(random, scene.pixels, 0.5)
    return scene


def generate_scene(random: Random, dataset: TrainingDataset) -> TrainingScene:
    """Return a random RGB scene of SCENE_SIZE pixels square, with its words."""
    if dataset.lines and random.random() < DOCUMENT_PROBABILITY:
        scene = _generate_document_scene(random, dataset)
    elif random.random() < PAGE_PROBABILITY:
        scene = _generate_page_scene(random, dataset)
    else:
        scene = _generate_street_scene(random, dataset)
    # Ignore words that the border truncates so much that their label no longer gives their shape.
    boxes = compute_bounding_boxes(scene.quads)
    inside = np.clip(boxes, 0, SCENE_SIZE)
    full_size, visible_size = boxes[:, 2:] - boxes[:, :2], inside[:, 2:] - inside[:, :2]
    short_side = full_size.min(axis=1, keepdims=True)
    scene.label_weight = np.where((visible_size < 0.65 * short_side).any(axis=1), 0, scene.label_weight)
    return scene
