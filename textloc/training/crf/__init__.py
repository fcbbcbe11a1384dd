"""Stage-by-stage training of the crf method on images with word boxes and on rendered text."""

import logging
from collections.abc import Sequence
from pathlib import Path
from random import Random

import numpy as np

from textloc.errors import TextlocError
from textloc.methods.crf import MODEL_FILE
from textloc.methods.crf.model import CrfModel
from textloc.methods.crf.regions import estimate_text_maps
from textloc.methods.crf.strokes import Strokes, find_strokes, segment_layers
from textloc.methods.crf.verification import build_crf_graph, infer_log_odds
from textloc.methods.crf.waldboost import WaldBoost
from textloc.training.crf.datasets import (
    CrfSample,
    augment_sample,
    generate_noise_sample,
    load_labeled_samples,
    load_sample,
    render_samples,
)
from textloc.training.crf.ground_truth import label_strokes
from textloc.training.crf.grouping import VerifiedSample, train_grouping
from textloc.training.crf.potentials import train_potentials, train_prefilter
from textloc.training.crf.waldboost import train_windows
from textloc.training.datasets import DatasetPaths, TrainingDataset

SCENE_COUNT = 3600
SCENES_PER_WINDOW_SCENE = 6
SCENES_PER_NOISE_IMAGE = 20  # one random-noise image per this many scenes
AUGMENTED_COPIES = 3  # per labeled image
# Optimizer steps per sample.
PREFILTER_STEPS, POTENTIAL_STEPS = 4, 2

log = logging.getLogger(__name__)


def train(
    data: Sequence[Path],
    out: Path,
    seed: int = 0,
    *,
    rough_data: Sequence[Path] = (),
    backgrounds: Sequence[Path] = (),
    fonts: Sequence[Path] = (),
    words: Sequence[Path] = (),
    scenes: int = SCENE_COUNT,
) -> None:
    """Train the method and write crf.npz. Images of the validation split are excluded.

    Args:
        data: Datasets with a box around each word.
        out: Output directory.
        seed: Random seed.
        rough_data: Datasets with loose text boxes. Only the area outside the boxes is used, as negatives.
        backgrounds, fonts, words: Resources for the rendered scenes; see `DatasetPaths`.
        scenes: Number of scenes to render.
    """
    random, generator = Random(seed), np.random.default_rng(seed)
    labeled = load_labeled_samples(data)
    if all(sample.ignore.all() for sample in labeled):
        raise TextlocError("no horizontal words to train on: --data has none outside the validation split")
    out.mkdir(parents=True, exist_ok=True)
    dataset = TrainingDataset(DatasetPaths(backgrounds=backgrounds, fonts=fonts, words=words))
    negatives = [sample._replace(ignore=np.ones_like(sample.ignore)) for sample in load_labeled_samples(rough_data)]
    negatives += [
        load_sample(background.path, background.quad, background.ignore) for background in dataset.backgrounds
    ]
    negatives += [generate_noise_sample(generator) for _ in range(scenes // SCENES_PER_NOISE_IMAGE)]
    synthetic = list(render_samples(dataset, scenes, random))

    # The window classifier and the stroke classifiers train on mostly disjoint samples, so that the confidence
    # features of the strokes come from images that the window classifier has not seen.
    split_index = scenes // SCENES_PER_WINDOW_SCENE
    log.info("Training the window classifier")
    window_classifier = train_windows(labeled + negatives[::3] + synthetic[:split_index], generator)
    copies = [augment_sample(sample, random) for sample in labeled * AUGMENTED_COPIES]
    log.info("Training verification and grouping")
    model = train_on_strokes(
        labeled + copies + negatives[1::3] + negatives[2::3] + synthetic[split_index:], window_classifier, generator
    )
    model.save(out / MODEL_FILE)


def train_on_strokes(
    samples: Sequence[CrfSample], window_classifier: WaldBoost, random: np.random.Generator
) -> CrfModel:
    """Train the verification and grouping stages on the text maps that `window_classifier` produces."""
    candidates = [find_candidate_strokes(sample, window_classifier) for sample in samples]
    ground_truths = list(map(label_strokes, candidates, samples))
    prefilter = train_prefilter(
        candidates, [ground_truth.label for ground_truth in ground_truths], random, PREFILTER_STEPS * len(samples)
    )
    graphs = [build_crf_graph(strokes, prefilter) for strokes in candidates]
    ground_truths = [
        ground_truth.select_rows(graph.candidate_indices)
        for ground_truth, graph in zip(ground_truths, graphs, strict=True)
    ]
    labels = [ground_truth.label for ground_truth in ground_truths]
    unary, binary = train_potentials(graphs, labels, prefilter, random, POTENTIAL_STEPS * len(samples))
    log_odds = [infer_log_odds(graph, unary, binary) for graph in graphs]
    grouping = train_grouping(list(map(VerifiedSample, samples, graphs, ground_truths, log_odds)), random)
    return CrfModel(window_classifier, prefilter, unary, binary, *grouping)


def find_candidate_strokes(sample: CrfSample, window_classifier: WaldBoost) -> Strokes:
    """Run the stages before verification on one sample."""
    maps = estimate_text_maps(sample.pixels, window_classifier)
    return find_strokes(sample.pixels, maps, segment_layers(sample.pixels, maps))
