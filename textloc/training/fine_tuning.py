"""Fine-tuning the shipped networks on a user's labels. The result is written only if it validates no worse."""

import logging
import math
import shutil
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
from rapidfuzz.distance import Levenshtein

from textloc.core.geometry import boxes_to_quads
from textloc.errors import TextlocError
from textloc.evaluation.protocols import aggregate_metrics, score_image
from textloc.io.decoding import open_pages
from textloc.picture import ArrayPicture
from textloc.pipeline import Pipeline
from textloc.recognition import RecognitionConfig
from textloc.recognition.recognizer import TextRecognizer
from textloc.recognition.scoring import ScoreCalibrator
from textloc.settings import SHIPPED_MODELS
from textloc.training import calibration
from textloc.training.datasets import DatasetPaths, TrainingDataset, load_lines
from textloc.training.detection_network import train_detection_network
from textloc.training.line_formats import decode_rgb
from textloc.training.recognition_training import count_unknown_characters, train_recognition_networks
from textloc.training.text.fonts import list_font_files
from textloc.training.trainer import TrainingSchedule

log = logging.getLogger(__name__)

DEFAULT_MINUTES = 8.0  # unless steps or minutes are given
LEARNING_RATE = 4e-4
SYSTEM_FONTS = ("/usr/share/fonts", "/System/Library/Fonts")
WORK_DIRECTORY = "fine-tuning"  # in the output directory; holds checkpoints and unvalidated weights


def compute_validation_score(model: str, paths: DatasetPaths, pipeline: Pipeline) -> float:
    """Return the mean of the scores on the validation images and, for the `reader`, on the validation lines."""
    scores = [_score_lines(paths, pipeline)] if model == "reader" and paths.lines else []
    if not scores or _has_validation_images(paths):
        scores.append(_score_images(model, paths, pipeline))
    return fmean(scores)


def _has_validation_images(paths: DatasetPaths) -> bool:
    return any(calibration.iter_validation_images(paths))


def _score_lines(paths: DatasetPaths, pipeline: Pipeline) -> float:
    """Return 1 minus the character error rate, ignoring spaces."""
    settings = pipeline.settings
    recognizer = TextRecognizer(settings, RecognitionConfig(), ScoreCalibrator.from_settings(settings))
    error_count = character_count = 0
    for line in load_lines(paths.lines, validation=True):
        image = ArrayPicture(decode_rgb(line.encoded_image))
        words = recognizer.recognize_quads(image, boxes_to_quads(np.array([(0, 0, image.width, image.height)])))
        expected = line.text.replace(" ", "")
        error_count += Levenshtein.distance(words.text[0].replace(" ", ""), expected)
        character_count += len(expected)
    if not character_count:
        raise TextlocError("the validation split (a tenth of --lines) is empty; add more transcribed lines")
    return 1 - error_count / character_count


def _score_images(model: str, paths: DatasetPaths, pipeline: Pipeline) -> float:
    """Return the recall of recognized words; for the `locator`, the F-measure of its boxes at an IoU of 0.5."""
    process_image, protocol = pipeline.load(), "iou" if model == "locator" else "found"
    counts = []
    for file, labels in calibration.iter_validation_images(paths):
        words = process_image(next(open_pages(file.read_bytes())))
        counts.append(score_image(protocol, labels, words.quad, words.text))
    if not counts:
        raise TextlocError(calibration.NO_VALIDATION_IMAGES)
    metrics = aggregate_metrics(protocol, counts)
    return metrics.f if model == "locator" else metrics.recall


def fine_tune(model: str, paths: DatasetPaths, output_directory: Path, schedule: TrainingSchedule) -> None:
    """Fine-tune the networks of `model`, "locator" or "reader", and write them. Labeled images also recalibrate.

    Raises:
        TextlocError: The validation score fell; `output_directory` keeps the weights that it had.
    """
    if not paths.fonts:
        paths = replace(
            paths, fonts=[Path(directory) for directory in SYSTEM_FONTS if list_font_files(Path(directory))]
        )
    if math.isinf(schedule.steps) and math.isinf(schedule.minutes):
        schedule = replace(schedule, minutes=DEFAULT_MINUTES)
    dataset, work_directory = TrainingDataset(paths), output_directory / WORK_DIRECTORY
    if model == "reader":
        if not (texts := [*dataset.iter_word_texts(), *(word for line in dataset.lines for word in line.words)]):
            raise TextlocError(
                "training the reader needs word transcriptions, but --data has none; pass transcribed lines as --lines"
            )
        if unknown := count_unknown_characters(texts, SHIPPED_MODELS):
            log.warning(
                "Labels with these characters are excluded from the text loss, as no model's alphabet has them: %s",
                ", ".join(f"{character} ({count})" for character, count in unknown.most_common(40)),
            )
    initial_score = compute_validation_score(model, paths, calibration.create_pipeline(output_directory))
    log.info("Validation score before: %.3f", initial_score)

    work_directory.mkdir(parents=True, exist_ok=True)
    for file in _list_weight_files(output_directory):
        shutil.copy(file, work_directory)
    train_networks = train_detection_network if model == "locator" else train_recognition_networks
    train_networks(dataset, work_directory, replace(schedule, rate=LEARNING_RATE, fine_tuning=True), SHIPPED_MODELS)
    if _has_validation_images(paths):
        calibration.train_calibration(paths, work_directory, "hybrid", only_text=True)
    final_score = compute_validation_score(model, paths, calibration.create_pipeline(work_directory))
    log.info("Validation score after: %.3f", final_score)

    if final_score >= initial_score:
        for file in _list_weight_files(work_directory):
            file.replace(output_directory / file.name)
    shutil.rmtree(work_directory)
    if final_score < initial_score:
        raise TextlocError(
            f"the validation score fell from {initial_score:.3f} to {final_score:.3f}, so no weights were written: "
            "check the labels, add more of them, or raise --minutes"
        )


def _list_weight_files(directory: Path) -> list[Path]:
    return [
        file
        for shipped in SHIPPED_MODELS.iterdir()
        if shipped.suffix != ".md" and (file := directory / shipped.name).is_file()
    ]
