"""Training samples: the regions of an image, matched with its ground truth."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from random import Random

import numpy as np

from textloc.core.array_types import Array
from textloc.errors import TextlocError
from textloc.io.decoding import open_pages
from textloc.methods.mser.boosted_trees import BoostedTrees
from textloc.methods.mser.regions import Regions, find_regions
from textloc.picture import ArrayPicture, Picture
from textloc.training.datasets import TrainingDataset
from textloc.training.mser.ground_truth import (
    CharacterLabels,
    RegionMatches,
    build_character_labels,
    match_regions,
    read_segmentation,
)
from textloc.training.mser.scene_synthesis import augment_image, render_scene
from textloc.training.splits import is_validation

# The sample weights of a rendered scene and an augmented image, relative to an original image.
RENDERED_WEIGHT, AUGMENTED_WEIGHT = 0.35, 0.6
# Consecutive images often show the same sign, so runs of this length are assigned to the same fold.
FOLD_RUN_LENGTH = 10


@dataclass
class MserSample:
    regions: Regions
    ground_truth: CharacterLabels
    matches: RegionMatches
    size: tuple[int, int]
    weight: float
    fold: int  # 0 or 1

    @classmethod
    def from_image(
        cls,
        image: Picture,
        ground_truth: CharacterLabels,
        prefilter: BoostedTrees | None,
        weight: float = 1.0,
        fold: int = 0,
    ) -> "MserSample":
        regions = find_regions(image, prefilter)
        matches = match_regions(regions.box, regions.tree, ground_truth)
        return cls(regions, ground_truth, matches, (image.width, image.height), weight, fold)

    @property
    def word(self) -> Array:
        """The word of which each region is a character, or -1."""
        return np.append(self.ground_truth.cell_word, [-1, -1])[self.matches.first]

    @property
    def line(self) -> Array:
        return np.append(self.ground_truth.word_line, -1)[self.word]


def load_labeled_images(data: Sequence[Path], *, validation: bool) -> Iterator[tuple[Picture, CharacterLabels]]:
    """Yield the validation or training images that `segmentation.xml` files, or directories with one, list."""
    for path in data:
        for image, words in read_segmentation(path / "segmentation.xml" if path.is_dir() else path):
            if is_validation(image) == validation:
                try:
                    yield next(open_pages(image.read_bytes())), build_character_labels(words)
                except (OSError, TextlocError) as error:
                    raise TextlocError(f"cannot read {image}: {error}") from error


def generate_training_samples(
    data: Sequence[Path],
    dataset: TrainingDataset,
    scenes: int,
    seed: int,
    prefilter: BoostedTrees | None,
    stride: int = 1,
) -> Iterator[MserSample]:
    """Yield every `stride`-th training image with an augmented copy, and every `stride`-th of `scenes` scenes."""
    random = Random(seed)
    for index, (image, ground_truth) in islice(enumerate(load_labeled_images(data, validation=False)), 0, None, stride):
        fold = index // FOLD_RUN_LENGTH % 2
        yield MserSample.from_image(image, ground_truth, prefilter, 1.0, fold)
        pixels, ground_truth = augment_image(random, image.get_pixels(1), ground_truth)
        yield MserSample.from_image(ArrayPicture(pixels), ground_truth, prefilter, AUGMENTED_WEIGHT, fold)
    for index in range(0, scenes, stride):
        pixels, ground_truth = render_scene(random, dataset)
        yield MserSample.from_image(ArrayPicture(pixels), ground_truth, prefilter, RENDERED_WEIGHT, index % 2)
