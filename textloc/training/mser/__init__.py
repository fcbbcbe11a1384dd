"""Training of the `mser` method on images with character segmentations and on rendered text."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from textloc.core.array_types import Array
from textloc.errors import TextlocError
from textloc.methods.mser import Mser
from textloc.methods.mser.boosted_trees import BoostedTrees
from textloc.methods.mser.candidates import propose_words
from textloc.methods.mser.character_classifier import score_characters
from textloc.methods.mser.detector import search_two_passes
from textloc.methods.mser.model import MserModel
from textloc.methods.mser.shape_features import ZONES
from textloc.training.datasets import DatasetPaths, TrainingDataset
from textloc.training.mser import stage_datasets
from textloc.training.mser.boosting import BoostingConfig, fit_trees
from textloc.training.mser.datasets import MserSample, generate_training_samples

SCENE_COUNT = 500
# The prefilter is trained on every PREFILTER_STRIDE-th image, and accepts this fraction of their character regions.
PREFILTER_STRIDE, PREFILTER_RECALL = 4, 0.98
PREFILTER, FOLD_CHARACTERS, CHARACTERS = (
    BoostingConfig(24, 6, 0.35),
    BoostingConfig(80, 6, 0.25),
    BoostingConfig(200, 7, 0.12),
)
LINKS, BREAKS, WORDS = BoostingConfig(80, 5, 0.2), BoostingConfig(120, 5, 0.1), BoostingConfig(250, 6, 0.05)


def train(
    data: Sequence[Path],
    out: Path,
    seed: int = 0,
    *,
    backgrounds: Sequence[Path] = (),
    fonts: Sequence[Path] = (),
    words: Sequence[Path] = (),
    scenes: int = SCENE_COUNT,
) -> None:
    """Train the method and write `out`/mser.npz. Validation images are excluded.

    Args:
        data: ICDAR 2003 `segmentation.xml` files, or directories that contain one.
        out: The output directory.
        seed: The random seed.
        backgrounds, fonts, words: The inputs of the rendered scenes; see `DatasetPaths`.
        scenes: The number of scenes to render.
    """
    dataset = TrainingDataset(DatasetPaths(backgrounds=backgrounds, fonts=fonts, words=words))
    out.mkdir(parents=True, exist_ok=True)
    prefilter = fit_prefilter(generate_training_samples(data, dataset, scenes, seed, None, PREFILTER_STRIDE), seed)
    samples = list(generate_training_samples(data, dataset, scenes, seed, prefilter))
    if len({sample.fold for sample in samples if sample.matches.character_count.any()}) < 2:
        raise TextlocError("too few training images with character labels: both cross-validation folds need some")
    characters, scores = fit_characters(samples, seed)
    fit_grouping(samples, prefilter, characters, scores, seed).save(out / "mser.npz")


def fit_prefilter(samples: Iterable[MserSample], seed: int) -> BoostedTrees:
    """Fit the first stage of v1. It may reject some character regions, since most characters have several."""
    rng = np.random.default_rng(seed)
    rows = [stage_datasets.sample_character_rows(sample, rng) for sample in samples]
    rows = [sample_rows._replace(features=sample_rows.features[:, :ZONES]) for sample_rows in rows]
    prefilter = fit_trees(rows, PREFILTER, seed)
    totals = np.concatenate([prefilter.predict_raw(sample_rows.features[sample_rows.target]) for sample_rows in rows])
    prefilter.value[0] -= np.quantile(totals, 1 - PREFILTER_RECALL)
    return prefilter


def fit_characters(samples: list[MserSample], seed: int) -> tuple[BoostedTrees, list[Array]]:
    """Fit v1, and return it with each sample's out-of-fold scores.

    Later stages are trained on those scores, because in-sample scores would make them overconfident in v1.
    """
    rng = np.random.default_rng(seed)
    rows = [stage_datasets.sample_character_rows(sample, rng) for sample in samples]
    fold_classifiers = [
        fit_trees(
            [fold_rows for fold_rows, sample in zip(rows, samples, strict=True) if sample.fold != fold],
            FOLD_CHARACTERS,
            seed,
        )
        for fold in range(2)
    ]
    scores = [score_characters(sample.regions, fold_classifiers[sample.fold]) for sample in samples]
    rows = [
        stage_datasets.sample_character_rows(sample, rng, score) for sample, score in zip(samples, scores, strict=True)
    ]
    return fit_trees(rows, CHARACTERS, seed), scores


def fit_grouping(
    samples: list[MserSample], prefilter: BoostedTrees, characters: BoostedTrees, scores: list[Array], seed: int
) -> MserModel:
    """Fit all stages after v1, given the out-of-fold `scores` of each sample."""
    rng = np.random.default_rng(seed)
    scored = list(zip(samples, scores, strict=True))
    pair_intervals, triplet_intervals, theta = stage_datasets.learn_intervals(samples, scores)
    links = fit_trees([stage_datasets.sample_link_rows(*pair, pair_intervals, rng) for pair in scored], LINKS, seed)
    # The search uses neither `breaks` nor `words`, so `links` is their placeholder until they are fitted.
    model = MserModel(prefilter, characters, links, links, links, pair_intervals, triplet_intervals, theta, np.zeros(4))

    lines = [search_two_passes(sample.regions, score, model, Mser()) for sample, score in scored]
    model = model._replace(breaks=fit_trees(list(map(stage_datasets.build_break_rows, samples, lines)), BREAKS, seed))
    proposals = [
        propose_words(sample.regions, score, detections, model, sample.size)
        for (sample, score), detections in zip(scored, lines, strict=True)
    ]
    margins = stage_datasets.learn_margins(samples, proposals)
    rows = [
        stage_datasets.build_word_rows(sample, detections, margins)
        for sample, detections in zip(samples, proposals, strict=True)
    ]
    return model._replace(words=fit_trees(rows, WORDS, seed), margins=margins)
