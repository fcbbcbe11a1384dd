"""Training samples: labeled images at the working resolution, augmented copies, rendered scenes and noise."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.geometry import compute_bounding_boxes, compute_quad_angles, compute_quad_sizes
from textloc.evaluation.labels import load_labeled_images
from textloc.io.decoding import open_pages
from textloc.methods.crf.detector import get_working_pixels
from textloc.training.datasets import TrainingDataset
from textloc.training.splits import is_validation
from textloc.training.synthesis.image_degradation import jitter_colors
from textloc.training.synthesis.scene_synthesis import generate_scene

# Steeper or smaller words are ignored: they count as neither text nor background.
MAX_DEGREES = 20
MIN_HEIGHT = 8
NOISE_IMAGE_SIDE = 160


class CrfSample(NamedTuple):
    pixels: Pixels
    quad: Array  # (n, 4, 2), of the words
    ignore: Array  # (n,) bool
    is_real: bool = True

    @classmethod
    def from_labels(cls, pixels: Pixels, quad: Array, ignore: Array, *, real: bool = True) -> "CrfSample":
        ignore = ignore | (np.abs(compute_quad_angles(quad)) > MAX_DEGREES) | (compute_quad_sizes(quad)[1] < MIN_HEIGHT)
        return cls(np.ascontiguousarray(pixels), quad, ignore, real)

    @property
    def boxes(self) -> Array:
        """The axis-aligned boxes (n, 4) of the words, clipped to the image."""
        return compute_bounding_boxes(self.quad).clip(0, self.pixels.shape[1::-1] * 2)


def load_labeled_samples(data: Sequence[Path], *, validation: bool = False) -> list[CrfSample]:
    """Load the training split of the datasets in `data`, or the validation split if `validation` is true."""
    return [
        load_sample(file, labels.quad, labels.ignore)
        for path in data
        for file, labels in load_labeled_images(path)
        if is_validation(file) == validation
    ]


def load_sample(path: Path, quad: Array, ignore: Array) -> CrfSample:
    """Decode the image at `path` at the working resolution and scale its word quads (n, 4, 2) to match."""
    image = next(open_pages(path.read_bytes()))
    pixels = get_working_pixels(image)
    return CrfSample.from_labels(pixels, quad * (pixels.shape[1] / image.width, pixels.shape[0] / image.height), ignore)


def augment_sample(sample: CrfSample, random: Random) -> CrfSample:
    """Return a downscaled, stretched and recolored copy, which segments differently."""
    scale_y = random.uniform(0.4, 0.85)
    scale_x = scale_y * random.uniform(0.8, 1.17)
    pixels: Array = cv2.resize(sample.pixels, None, fx=scale_x, fy=scale_y, interpolation=cv2.INTER_AREA)
    return CrfSample.from_labels(jitter_colors(random, pixels), sample.quad * (scale_x, scale_y), sample.ignore)


def render_samples(dataset: TrainingDataset, count: int, random: Random) -> Iterator[CrfSample]:
    """Render `count` scenes of signs and distractors. `dataset` must contain no labeled images."""
    for _ in range(count):
        scene = generate_scene(random, dataset)
        yield CrfSample.from_labels(scene.pixels, scene.quads, scene.label_weight == 0, real=False)


def generate_noise_sample(random: np.random.Generator) -> CrfSample:
    """Generate a sharp, high-contrast pattern of random dots or blobs: a negative that photos do not provide."""
    cell_size = int(random.choice([1, 1, 2, 3, 4, 6, 9]))
    values = random.random(
        (NOISE_IMAGE_SIDE // cell_size, NOISE_IMAGE_SIDE // cell_size, random.choice([1, 1, 3])), np.float32
    )
    interpolation = cv2.INTER_NEAREST if random.random() < 0.6 else cv2.INTER_CUBIC
    pattern: Array = np.atleast_3d(
        cv2.resize(values, (NOISE_IMAGE_SIDE, NOISE_IMAGE_SIDE), interpolation=interpolation)
    )
    if random.random() < 0.75:
        pattern = pattern > random.uniform(0.2, 0.8)
    low, high = (0, 255) if random.random() < 0.5 else random.uniform(0, 255, (2, 3))
    pixels = (low + pattern.clip(0, 1) * np.full(3, high - low)).astype(np.uint8)
    return CrfSample.from_labels(pixels, np.empty((0, 4, 2)), np.empty(0, bool), real=False)
