"""The accuracy and cost of `recognize_text` on the validation tenth of word-crops.parquet.

    python jobs/benchmarks/word_crops.py [--data DIR] [--ppocr MODEL]

A crop is correct if its text equals the label apart from case and punctuation. Times include decoding. The baseline is
PP-OCRv6 small from the rapidocr wheel, given each whole crop with its own preprocessing and best-path decoding.
"""

import argparse
import math
import os
import time
from collections.abc import Callable
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
from job.resource_monitor import Measurement, print_table

import textloc
from textloc.core.onnx_session import create_session
from textloc.evaluation.text_normalization import normalize_transcription
from textloc.training.line_formats import decode_rgb, read_crops

MIN_ACCURACY = 0.76
PPOCR_HEIGHT, PPOCR_MIN_WIDTH = 48, 320


def find_ppocr_model() -> Path | None:
    spec = find_spec("rapidocr")
    return spec and next(Path(spec.origin).parent.rglob("*v6*rec*small*.onnx"), None)


def load_ppocr(path: Path) -> Callable[[bytes], str]:
    session = create_session(path)
    characters = ["", *session.get_modelmeta().custom_metadata_map["character"].rstrip("\n").split("\n"), " "]

    def recognize_crop(content: bytes) -> str:
        pixels = decode_rgb(content)
        width = math.ceil(PPOCR_HEIGHT * pixels.shape[1] / pixels.shape[0])
        line = np.zeros((1, 3, PPOCR_HEIGHT, max(width, PPOCR_MIN_WIDTH)), np.float32)
        line[0, :, :, :width] = cv2.resize(pixels, (width, PPOCR_HEIGHT)).transpose(2, 0, 1)[::-1] / 127.5 - 1
        class_ids = session.run(None, {session.get_inputs()[0].name: line})[0][0].argmax(axis=1)
        return "".join(characters[class_id] for class_id, _ in groupby(class_ids))

    return recognize_crop


def measure_recognizer(recognize_crop: Callable[[bytes], str], crops: list[tuple[str, bytes]]) -> tuple[float, float]:
    """Return the accuracy and the CPU milliseconds per crop."""
    for _, content in crops[:20]:  # the networks load on first use
        recognize_crop(content)
    start_time = time.process_time()
    matches = [
        normalize_transcription(recognize_crop(content)) == normalize_transcription(text) for text, content in crops
    ]
    return float(np.mean(matches)), 1000 * (time.process_time() - start_time) / len(crops)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=os.environ.get("TEXTLOC_DATA", "."), help="default: $TEXTLOC_DATA")
    parser.add_argument("--ppocr", type=Path, default=find_ppocr_model(), help="the baseline's ONNX file")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    crops = read_crops(options.data / "word-crops.parquet", validation=True)
    accuracy, cost = measure_recognizer(lambda content: textloc.recognize_text(content).text[0], crops)
    name = f"recognize_text, {len(crops)} crops"
    measurements = [Measurement(name, f"{accuracy:.1%} in {cost:.1f} ms", "76%", accuracy >= MIN_ACCURACY)]
    if options.ppocr:
        accuracy, cost = measure_recognizer(load_ppocr(options.ppocr), crops)
        measurements.append(Measurement("PP-OCRv6 small", f"{accuracy:.1%} in {cost:.1f} ms"))
    print_table(measurements)


if __name__ == "__main__":
    main()
