"""Train one of the shipped models, on its original training data, into WORK/models.

    TEXTLOC_DATA=... python jobs/training/train_models.py WORK MODEL [--minutes M] [--from-scratch]

prepare.sh fills WORK first. A network continues from its shipped weights, so training can run in stages: copy
WORK/models into textloc/models after each, and delete the checkpoints. Calibrate last.
"""

import argparse
import logging
import os
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from textloc.recognition.scripts import FIRST_PASS_SPEC, SECOND_PASS_SPECS
from textloc.settings import METHODS, SHIPPED_MODELS
from textloc.training import calibration, detection_network, recognition_training
from textloc.training.datasets import DatasetPaths, TrainingDataset
from textloc.training.language_model import write_language_model
from textloc.training.trainer import TrainingSchedule

RECOGNIZER_SPECS = {spec.name: spec for spec in (FIRST_PASS_SPEC, *SECOND_PASS_SPECS.values())}
# How often each list is drawn from, among those of its script.
WORD_LISTS = {"english": 6, "european": 3, "vietnamese": 1, "chinese": 2} | dict.fromkeys(
    ("traditional", "cyrillic", "greek", "japanese", "korean", "arabic", "hebrew", "hindi", "thai", "bengali"), 1
)
# The vocabulary has these too. The modern Greek and Arabic lists count twice against the transcribed ones.
VOCABULARY_LISTS = ("french-german", "transcribed-Latn", "transcribed-Grek", "transcribed-Arab", "greek", "arabic")


def get_dataset_paths(model: str, work_directory: Path, data: Path) -> DatasetPaths:
    """icdar2015-dev, forms and chinese-forms are in none of them."""
    common = DatasetPaths(
        data=[data / "icdar2003/train", data / "born-digital", data / "word-crops.parquet"],
        rough_data=[data / "icdar2015-train", work_directory / "model-labelled"],
        pages=[work_directory / "pages"],
        lines=[data / "text-lines.parquet"],
        backgrounds=[work_directory / "without-text", data / "everyday"],
        fonts=[work_directory / "fonts" / name for name in ("plain", "varied", "scripts-plain", "scripts-varied")],
        words=[
            work_directory / "words" / f"{name}.txt"
            for name, repeat_count in WORD_LISTS.items()
            for _ in range(repeat_count)
        ],
    )
    if model in ("locator", "calibration"):
        return replace(common, rough_data=[*common.rough_data, data / "indic-scenes", data / "receipts"])
    if model in RECOGNIZER_SPECS:  # the crops that people labelled count twice
        crops = [data / "word-crops.parquet", data / "model-labelled-crops.parquet", data / "wordart-crops.parquet"]
        return replace(
            common,
            fonts=[*common.fonts, work_directory / "fonts/handwriting"],
            data=[*common.data, *crops],
            rough_data=[*common.rough_data, work_directory / "receipts"],
        )
    latin = {"fonts": common.fonts[:2], "words": common.words[:1]}
    return DatasetPaths(data=common.data[:1], backgrounds=[data / "backgrounds"], **latin)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("model", choices=["locator", *RECOGNIZER_SPECS, "vocabulary", "mser", "crf", "calibration"])
    parser.add_argument("--minutes", type=float, default=60, help="of a network, by the clock")
    parser.add_argument("--rate", type=float, default=TrainingSchedule.rate, help="the highest learning rate")
    parser.add_argument("--seed", type=int, default=0, help="give each stage its own")
    parser.add_argument("--workers", type=int, default=0, help="processes that make samples, for a GPU")
    parser.add_argument("--batch", type=int, default=1, help="times the usual size, for a GPU")
    parser.add_argument("--echoes", type=int, default=0, help="steps on earlier batches for each new one, for a GPU")
    parser.add_argument("--from-scratch", action="store_true")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("textloc").setLevel(logging.INFO)
    logging.getLogger("fontTools").setLevel(logging.ERROR)

    model, data, output_directory = options.model, Path(os.environ["TEXTLOC_DATA"]), options.work / "models"
    paths, initial_directory = (
        get_dataset_paths(model, options.work, data),
        None if options.from_scratch else SHIPPED_MODELS,
    )
    schedule = TrainingSchedule(
        **{name: value for name, value in vars(options).items() if hasattr(TrainingSchedule, name)}
    )
    output_directory.mkdir(exist_ok=True)
    if model == "locator":
        detection_network.train_detection_network(TrainingDataset(paths), output_directory, schedule, initial_directory)
    elif model in RECOGNIZER_SPECS:
        recognition_training.train_recognition_network(
            RECOGNIZER_SPECS[model],
            TrainingDataset(paths),
            output_directory,
            schedule,
            initial_directory and initial_directory / f"{model}.onnx",
        )
    elif model == "vocabulary":
        extra_lists = [options.work / "words" / f"{name}.txt" for name in VOCABULARY_LISTS]
        word_lists = [*get_dataset_paths("reader", options.work, data).words, *extra_lists]
        write_language_model(word_lists, output_directory / "vocabulary.npz")
    elif model == "calibration":
        for method in METHODS:
            # The papers' methods are slow on pages, and are not meant for them.
            method_paths = (
                paths if method == "hybrid" else replace(paths, pages=(), rough_data=[options.work / "model-labelled"])
            )
            calibration.train_calibration(method_paths, output_directory, method, from_scratch=True)
    else:
        extra = {"rough_data": [data / "msra-td500-train"]} if model == "crf" else {}
        rendered = {"backgrounds": paths.backgrounds, "fonts": paths.fonts, "words": paths.words}
        import_module(f"textloc.training.{model}").train(
            paths.data, output_directory, options.seed, **rendered, **extra
        )


if __name__ == "__main__":
    main()
