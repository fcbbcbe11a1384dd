"""Fitting `score` and `text_score` to validation data."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from textloc.core.array_types import Array, Pixels
from textloc.core.geometry import boxes_to_quads
from textloc.errors import TextlocError
from textloc.evaluation.labels import Labels, load_labeled_images
from textloc.evaluation.overlaps import compute_quad_overlaps
from textloc.evaluation.text_normalization import MULTIPLE_TOKENS_PATTERN, normalize_transcription
from textloc.io.decoding import open_pages
from textloc.picture import ArrayPicture, Picture
from textloc.pipeline import Pipeline
from textloc.recognition import RecognitionConfig
from textloc.recognition.crop_normalization import CROP_HEIGHT
from textloc.recognition.postprocessing import refine_quads
from textloc.recognition.recognition_results import RecognitionResults
from textloc.recognition.recognizer import TextRecognizer
from textloc.recognition.score_features import (
    FEATURE_COUNT,
    extract_detection_features,
    extract_features,
)
from textloc.recognition.scoring import LogisticModel, ScoreCalibrator
from textloc.recognition.scripts import LATIN, SCRIPTS
from textloc.settings import SHIPPED_MODELS
from textloc.training.datasets import DatasetPaths, TrainingDataset, list_background_files, load_lines
from textloc.training.line_formats import is_crop_table
from textloc.training.splits import is_validation
from textloc.training.synthesis.synthetic_samples import generate_labeled_image
from textloc.training.text.text_sampling import UNKNOWN_SCRIPTS
from textloc.training.text_lines import TextLine

log = logging.getLogger(__name__)

MIN_IOU = 0.5  # intersection over union
RENDERED_WEIGHT = 0.3  # of a synthetic image, relative to a labeled one
MAX_IMAGE_WEIGHT = 15  # of all the candidates of one image; a page has hundreds
MIN_RENDERED_COUNT = 60  # above it, there is one synthetic image for each labeled one
CONFIDENT_PROBABILITY = 0.8
LINES_PER_PAGE, PAGE_STRIDE = 10, 3  # every third page of the validation lines is used
NO_VALIDATION_IMAGES = "the validation split (a fifth of the images, by file name) is empty; add more labeled images"


class LabeledCandidates(NamedTuple):
    """Candidates with their ground truth. NaN marks what the labels do not determine."""

    features: Array
    is_word: Array
    is_right: Array
    weight: Array


def label_candidates(quads: Array, texts: Sequence[str | None], labels: Labels) -> tuple[Array, Array]:
    """Match candidates to the ground truth of one image.

    Args:
        quads: The candidates, shape (n, 4, 2).
        texts: Their texts; empty if they were not recognized.
        labels: The ground truth.

    Returns:
        Whether each candidate is a word, and whether its text is right: 1, 0 or NaN.
    """
    is_word, is_right = np.zeros(len(quads)), np.full(len(quads), np.nan)
    pairs = compute_quad_overlaps(labels.quad, quads)
    iou = pairs.intersection_area / (pairs.label_area + pairs.detection_area - pairs.intersection_area)
    is_inside = pairs.intersection_area > 0.5 * pairs.detection_area
    is_word[pairs.detection_index[is_inside & labels.ignore[pairs.label_index]]] = np.nan
    # A part of a multi-word label, or of a run without spaces, counts as a word.
    is_multiword = np.array([not text or bool(re.search(MULTIPLE_TOKENS_PATTERN, text)) for text in labels.text], bool)
    matched = ((iou > MIN_IOU) | (is_inside & is_multiword[pairs.label_index])) & ~labels.ignore[pairs.label_index]
    for label, word in zip(pairs.label_index[matched], pairs.detection_index[matched], strict=True):
        is_word[word] = 1
        if (
            texts
            and (text := normalize_transcription(texts[word]))
            and (expected := normalize_transcription(labels.text[label]))
        ):
            is_right[word] = text in expected if is_multiword[label] else text == expected
    return is_word, is_right


def _find_unlabeled_text(results: RecognitionResults, quads: Array, labels: Labels) -> Array:
    """Mask the candidates that overlap no label but share a line with a vocabulary word: labels often omit those."""
    is_long = np.array([len(text) > 3 for text in results.text], bool)
    is_unlabeled = np.isin(
        results.line, results.line[results.in_vocabulary & (results.probability > CONFIDENT_PROBABILITY) & is_long]
    )
    pairs = compute_quad_overlaps(labels.quad, quads)
    is_unlabeled[pairs.detection_index[pairs.intersection_area > 0.1 * pairs.detection_area]] = False
    return is_unlabeled


def iter_validation_images(paths: DatasetPaths) -> Iterator[tuple[Path, Labels]]:
    """Yield the path and labels of each image of the validation split."""
    for path in (*paths.data, *paths.rough_data, *paths.pages):
        if not is_crop_table(path):
            yield from ((file, labels) for file, labels in load_labeled_images(path) if is_validation(file))


def stack_lines(lines: Sequence[TextLine]) -> tuple[Pixels, Labels]:
    """Return an RGB page of transcribed `lines`, with one label for each line."""
    pitch = 5 * CROP_HEIGHT // 4
    page = np.zeros((pitch * (len(lines) + 2), max(line.foreground.shape[1] for line in lines) + 2 * pitch), np.uint8)
    boxes = [
        (pitch, pitch * row, pitch + line.foreground.shape[1], pitch * row + CROP_HEIGHT)
        for row, line in enumerate(lines, 1)
    ]
    for line, (left, top, right, bottom) in zip(lines, boxes, strict=True):
        page[top:bottom, left:right] = line.foreground
    texts = np.array([line.text for line in lines], object)
    return np.dstack([~page] * 3), Labels(boxes_to_quads(np.array(boxes)), texts, np.zeros(len(lines), bool))


def _iter_calibration_images(paths: DatasetPaths) -> Iterator[tuple[Picture, Labels, float]]:
    images = list(iter_validation_images(paths))
    if not images:
        raise TextlocError(NO_VALIDATION_IMAGES)
    no_labels = Labels(np.empty((0, 4, 2), np.float32), np.empty(0, object), np.empty(0, bool))
    images += [
        (file, no_labels)
        for directory in paths.backgrounds
        for file in list_background_files(directory, validation=True)
    ]
    yield from ((next(open_pages(file.read_bytes())), labels, 1.0) for file, labels in images)
    lines = list(load_lines(paths.lines, validation=True))
    for first in range(0, len(lines), LINES_PER_PAGE * PAGE_STRIDE):
        pixels, labels = stack_lines(lines[first : first + LINES_PER_PAGE])
        yield ArrayPicture(pixels), labels, 1.0
    # Photographs have too few single characters, and too little text in most scripts.
    dataset = TrainingDataset(replace(paths, data=(), rough_data=(), pages=(), lines=()), validation=True)
    random = Random("calibration")
    for _ in range(max(len(images), MIN_RENDERED_COUNT)):
        script = random.choice((*SCRIPTS, LATIN, LATIN, LATIN, random.choice(UNKNOWN_SCRIPTS)))
        pixels, labels = generate_labeled_image(random, dataset, script)
        yield ArrayPicture(pixels), labels, RENDERED_WEIGHT


def fit_logistic_regression(features: Array, targets: Array, weight: Array, prior: Array, penalty: float) -> Array:
    """Fit with an L2 `penalty` towards `prior`, which scikit-learn does not offer.

    Returns:
        The weights for the columns of `features`, then the bias.
    """
    inputs = np.column_stack([features, np.ones(len(features))])

    def compute_loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        odds, offset = inputs @ parameters, parameters - prior
        loss = weight @ (np.logaddexp(0, odds) - targets * odds) + penalty / 2 * offset @ offset
        return loss, inputs.T @ (weight * (expit(odds) - targets)) + penalty * offset

    return minimize(compute_loss_and_gradient, prior, jac=True, method="BFGS").x


def create_pipeline(directory: Path, method: str = "hybrid") -> Pipeline:
    """Create a pipeline with the weights in `directory`, or the shipped ones if it has none yet."""
    has_weights = any((directory / file.name).is_file() for file in SHIPPED_MODELS.iterdir())
    return Pipeline(method, models=directory if has_weights else None)


def collect_candidates(paths: DatasetPaths, pipeline: Pipeline) -> tuple[LabeledCandidates, LabeledCandidates]:
    """Return the labeled candidates of the validation images: after recognition, and as detected."""
    settings = pipeline.settings
    detect_words = pipeline.components.method.load(settings)
    recognize_text = TextRecognizer(settings, RecognitionConfig(), ScoreCalibrator.from_settings(settings))
    recognized, detected = ([LabeledCandidates(np.empty((0, FEATURE_COUNT)), *np.empty((3, 0)))] for _ in range(2))
    for image, labels, weight in _iter_calibration_images(paths):
        if not len(words := detect_words(image)):
            continue
        weight *= min(MAX_IMAGE_WEIGHT / len(words), 1)
        features, weights = extract_detection_features(words, image.width * image.height), np.full(len(words), weight)
        detected.append(LabeledCandidates(features, *label_candidates(words.quad, (), labels), weights))
        results = recognize_text(image, words)
        features = extract_features(results, image.width * image.height)
        is_word, is_right = label_candidates(quads := refine_quads(results, features), results.text, labels)
        is_word[_find_unlabeled_text(results, quads, labels)] = np.nan
        recognized.append(LabeledCandidates(features, is_word, is_right, np.full(len(features), weight)))
    after, before = (
        LabeledCandidates(*map(np.concatenate, zip(*batches, strict=True))) for batches in (recognized, detected)
    )
    return after, before


def train_calibration(
    paths: DatasetPaths, output_directory: Path, method: str, *, from_scratch: bool = False, only_text: bool = False
) -> None:
    """Fit the calibration of `method` and write it to calibration.json, keeping the other methods' models.

    Args:
        paths: Labeled images, of which the validation split is used.
        output_directory: Its weights, if any, replace the shipped ones while candidates are collected.
        method: The detection method.
        from_scratch: Regularize weakly towards 0, instead of towards the shipped calibration.
        only_text: Fit only `text_score`. A few images that all have text would teach that every candidate is a word.
    """
    recognized, detected = collect_candidates(paths, create_pipeline(output_directory, method))
    shipped_path, output_path = SHIPPED_MODELS / "calibration.json", output_directory / "calibration.json"
    priors = ScoreCalibrator.from_file(shipped_path, method)._asdict()
    stored_models = json.loads((output_path if output_path.exists() else shipped_path).read_text(encoding="utf-8"))
    tasks = {"text": (recognized, recognized.is_right)}
    if not only_text:
        tasks |= {"word": (recognized, recognized.is_word), "unread": (detected, detected.is_word)}
    for name, (candidates, targets) in tasks.items():
        is_labeled = ~np.isnan(targets)
        log.info("%s: %d samples, %d positive", name, is_labeled.sum(), targets[is_labeled].sum())
        prior, penalty = (np.zeros(FEATURE_COUNT + 1), 0.5) if from_scratch else (np.append(*priors[name]), 10.0)
        samples = candidates.features[is_labeled], targets[is_labeled], candidates.weight[is_labeled]
        parameters = fit_logistic_regression(*samples, prior, penalty).round(3)
        stored_models[method][name] = LogisticModel(parameters[:-1], float(parameters[-1])).to_json()
    output_directory.mkdir(parents=True, exist_ok=True)
    output_path.write_text(json.dumps(stored_models, indent=2) + "\n", encoding="utf-8")
