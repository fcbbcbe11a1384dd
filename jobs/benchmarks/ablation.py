"""The accuracy and cost of each stage of the default method, and the calibration of its scores, on validation images.

    TEXTLOC_DATA=... python jobs/benchmarks/ablation.py

Calibration is not refitted when a stage is disabled.
"""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from textloc import Pipeline
from textloc.core.words import Words
from textloc.evaluation.labels import Labels, load_labeled_images
from textloc.evaluation.protocols import aggregate_metrics, score_image
from textloc.io.decoding import open_pages
from textloc.picture import Picture
from textloc.training.calibration import label_candidates
from textloc.training.splits import is_validation

Predictor = Callable[[Picture], Words]
LabeledImages = list[tuple[bytes, Labels]]


def generate_ablations(pipeline: Pipeline) -> Iterator[tuple[str, Pipeline]]:
    """Yield the pipeline with each stage disabled in turn. A stage is a field of a component that defaults to True."""
    for role, component in pipeline.components._asdict().items():
        for stage in (name for name, value in vars(component).items() if value is True):
            yield (
                f"`{type(component).__name__}({stage}=False)`",
                pipeline.with_parts(**{role: replace(component, **{stage: False})}),
            )


def print_accuracy_row(name: str, predict: Predictor, focused: LabeledImages, street: LabeledImages) -> None:
    cells = []
    for images, protocols in ((focused, ("icdar2003", "end-to-end")), (street, ("iou", "end-to-end"))):
        predict(next(open_pages(images[0][0])))
        start_time = time.process_time()
        predictions = [(labels, predict(next(open_pages(data)))) for data, labels in images]
        milliseconds = 1000 * (time.process_time() - start_time) / len(predictions)
        for protocol in protocols:
            match_counts = [score_image(protocol, labels, words.quad, words.text) for labels, words in predictions]
            cells.append(f"{aggregate_metrics(protocol, match_counts).f:.3f}")
        cells.append(f"{milliseconds:.1f}")
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def print_calibration_table(predict: Predictor, images: LabeledImages) -> None:
    parts = []
    for data, labels in images:
        words = predict(next(open_pages(data)))
        parts.append([words.score, words.text_score, *label_candidates(words.quad, words.text.tolist(), labels)])
    score, text_score, is_word, is_right = np.hstack(parts)
    print("\n| Score | Words | That are words | Readings | That are right |\n|---|---|---|---|---|")
    for low, high in pairwise((0, 0.6, 0.8, 0.95, 1.0)):
        cells = []
        for values, outcomes in ((score, is_word), (text_score, is_right)):
            inside = outcomes[(values > low) & (values <= high) & ~np.isnan(outcomes)]
            cells.append(f"{len(inside)} | {inside.mean():.0%}")
        print(f"| {low} to {high} | {' | '.join(cells)} |")


def main() -> None:
    cv2.setNumThreads(1)
    focused, street = (
        [
            (path.read_bytes(), labels)
            for path, labels in load_labeled_images(Path(os.environ["TEXTLOC_DATA"], name))
            if is_validation(path)
        ]
        for name in ("icdar2003/train", "icdar2015-dev")
    )
    default, detect_only = Pipeline().load(), Pipeline(read=False).load()
    print("| | ICDAR 2003 f | end-to-end F | CPU ms | Street IoU F | end-to-end F | CPU ms |\n" + "|---" * 7 + "|")
    print_accuracy_row("Default", default, focused, street)
    for name, pipeline in generate_ablations(Pipeline()):
        print_accuracy_row(name, pipeline.load(), focused, street)
    print_accuracy_row("`--no-read`", detect_only, focused, street)
    print_calibration_table(default, focused + street)


if __name__ == "__main__":
    main()
