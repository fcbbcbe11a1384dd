"""`textloc train`."""

import logging
import math
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from textloc.errors import TextlocError

DEFAULT_STEPS = {"locator": 84_000, "reader": 36_000}  # of each network, with --from-scratch


class ModelName(StrEnum):
    LOCATOR = "locator"
    READER = "reader"
    MSER = "mser"
    CRF = "crf"
    CALIBRATION = "calibration"


def _create_option(text: str, metavar: str = "PATH") -> Any:
    return typer.Option(metavar=metavar, exists=True, help=f"{text} Repeatable.")


def train(
    model: Annotated[ModelName, typer.Argument(metavar="MODEL", help="locator, reader, mser, crf or calibration.")],
    output_directory: Annotated[
        Path, typer.Option("--out", "-o", metavar="DIRECTORY", file_okay=False, help="Where to write the weights.")
    ],
    data: Annotated[list[Path] | None, _create_option("Labeled images, or Parquet of word crops.")] = None,
    rough_data: Annotated[list[Path] | None, _create_option("Labeled images with loose boxes.")] = None,
    pages: Annotated[list[Path] | None, _create_option("Labeled screenshots and printed pages.")] = None,
    lines: Annotated[list[Path] | None, _create_option("Transcribed lines: ALTO, PAGE, .gt.txt or Parquet.")] = None,
    backgrounds: Annotated[list[Path] | None, _create_option("Images without text.", "DIRECTORY")] = None,
    fonts: Annotated[list[Path] | None, _create_option("Fonts for synthetic text.", "DIRECTORY")] = None,
    words: Annotated[list[Path] | None, _create_option("A UTF-8 word list for synthetic text.", "FILE")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Training steps for each network.")] = None,
    minutes: Annotated[float | None, typer.Option(min=0.01, help="Training time; 8 when fine-tuning.")] = None,
    from_scratch: Annotated[bool, typer.Option("--from-scratch", help="Start from random weights.")] = False,
    seed: Annotated[int, typer.Option(help="The random seed.")] = 0,
    workers: Annotated[int, typer.Option(min=0, help="Processes that generate a network's samples.")] = 0,
    method: Annotated[str, typer.Option(help="The method to calibrate.")] = "hybrid",
) -> None:
    """Fine-tune or train a model, for `annotate --models`. Repeating the command resumes a network's training."""
    from textloc.training.datasets import DatasetPaths

    logging.basicConfig(format="%(message)s")
    logging.getLogger("textloc").setLevel(logging.INFO)
    logging.getLogger("fontTools").setLevel(logging.ERROR)
    synthesis_paths: dict[str, Any] = {"backgrounds": backgrounds or (), "fonts": fonts or (), "words": words or ()}
    paths = DatasetPaths(
        data=data or (), rough_data=rough_data or (), pages=pages or (), lines=lines or (), **synthesis_paths
    )
    if model in DEFAULT_STEPS:
        if missing := [name for name in ("torch", "onnx", "fontTools") if not find_spec(name)]:
            raise TextlocError(f"training the {model} needs {', '.join(missing)}: install textloc's `train` extra")
        from textloc.training import datasets, detection_network, fine_tuning, language_model, recognition_training
        from textloc.training.trainer import TrainingSchedule

        steps = steps or (DEFAULT_STEPS[model] if from_scratch and not minutes else None)
        schedule = TrainingSchedule(steps=steps or math.inf, minutes=minutes or math.inf, seed=seed, workers=workers)
        if not from_scratch:
            fine_tuning.fine_tune(model, paths, output_directory, schedule)
        elif model == ModelName.LOCATOR:
            detection_network.train_detection_network(datasets.TrainingDataset(paths), output_directory, schedule)
        else:
            recognition_training.train_recognition_networks(datasets.TrainingDataset(paths), output_directory, schedule)
            if words:
                language_model.write_language_model(words, output_directory / "vocabulary.npz")
    elif lines:
        raise TextlocError(f"{model} does not accept --lines, which trains the locator and the reader")
    elif not data:
        raise TextlocError(f"training {model} needs --data with labeled images")
    elif model == ModelName.CALIBRATION:
        from textloc.training.calibration import train_calibration

        train_calibration(paths, output_directory, method, from_scratch=from_scratch)
    elif model == ModelName.CRF:
        from textloc.training import crf

        crf.train(data, output_directory, seed, rough_data=paths.rough_data, **synthesis_paths)
    elif rough_data:
        raise TextlocError("mser does not accept --rough-data: it needs tight boxes to segment characters")
    else:
        from textloc.training import mser

        mser.train(data, output_directory, seed, **synthesis_paths)
    typer.echo(f"Wrote {output_directory}. Use it with --models {output_directory}", err=True)
