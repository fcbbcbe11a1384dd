"""Runs one system on some files, on one core, in that system's own environment.

    python systems.py NAME

It answers each line of input, a JSON list of paths, with a line of JSON.

Peers are adapted in their favour. Their lines are split into words, whose boxes are shrunk by the margins that score
best on ICDAR 2003. The lines are kept as well, so that a split in the wrong place costs a peer no word found.
"""

import io
import json
import os
import re
import resource
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

Word = tuple[list[float], str | None]  # eight corner coordinates, and the text


class Prediction(NamedTuple):
    """A system's output for one file. Both fields may be lazy: conversion is excluded from the system's time."""

    words: Iterable[Word]
    lines: Iterable[str] = ()


System = Callable[[str], Prediction]


def _box_to_quad(x0: float, y0: float, x1: float, y1: float) -> list[float]:
    return [float(value) for value in (x0, y0, x1, y0, x1, y1, x0, y1)]


def load_textloc(**options: object) -> System:
    import cv2

    from textloc import Pipeline

    cv2.setNumThreads(1)
    pipeline = Pipeline(**options)
    pipeline.warm_up()

    def iterate_words(words: Any) -> Iterator[Word]:
        for quad, text in zip(words["quad"], words["text"], strict=True):
            yield quad.tolist(), text if isinstance(text, str) else None

    return lambda path: Prediction(iterate_words(pipeline(path)))


def _read_image_bytes(path: str) -> bytes:
    """No peer opens HEIC, so it is handed over decoded, in the cheapest format."""
    if not path.endswith(".heic"):
        return Path(path).read_bytes()
    import pillow_heif

    pillow_heif.options.DECODE_THREADS = 1
    file = io.BytesIO()
    pillow_heif.open_heif(path).to_pillow().save(file, "BMP")
    return file.getvalue()


def load_faster_paddle(max_side_length: int | None) -> System:
    from faster_paddle import OcrEngine

    engine = OcrEngine(model_size="tiny", threads=1, det_max_side=max_side_length)

    def split_line(line: dict) -> Iterator[Word]:
        (x0, y0), (x1, y1), text = line["topLeftCoord"], line["bottomRightCoord"], line["text"]
        margin = 0.1 * (y1 - y0)
        step = (x1 - x0 - 2 * margin) / max(len(text), 1)
        for word in re.finditer(r"\S+", text):
            yield (
                _box_to_quad(
                    x0 + margin + word.start() * step, y0 + margin, x0 + margin + word.end() * step, y1 - margin
                ),
                word[0],
            )

    def predict_words(path: str) -> Prediction:
        lines = engine.ocr(_read_image_bytes(path))["bounds"].values()
        return Prediction((word for line in lines for word in split_line(line)), (line["text"] for line in lines))

    return predict_words


def load_rapidocr(max_side_length: int | None) -> System:
    import numpy as np
    from rapidocr import RapidOCR

    params = {"Global.log_level": "critical", "EngineConfig.onnxruntime.intra_op_num_threads": 1}
    if max_side_length:
        params |= {
            "Global.max_side_len": max_side_length,
            "Det.limit_type": "max",
            "Det.limit_side_len": max_side_length,
        }
    engine = RapidOCR(params=params)

    def shrink_quad(corners: list) -> list[float]:
        quad = np.array(corners, float)
        return (quad + 0.15 * (quad[::-1] - quad)).ravel().tolist()

    def predict_words(path: str) -> Prediction:
        """Its own words also break at wide gaps, and at every letter of a line that holds any Chinese."""
        result = engine(_read_image_bytes(path), return_word_box=True)
        words = (word for line in getattr(result, "word_results", ()) for word in line if isinstance(word, tuple))
        return Prediction(
            ((shrink_quad(box), text) for text, _, box in words if box), getattr(result, "txts", None) or ()
        )

    return predict_words


def load_tesseract() -> System:
    # A page is segmented as a page, and keeps every word. In a photograph, text is sparse and weak words are noise.
    language = os.environ.get("TESSERACT_PAGE_LANGUAGE")
    options, min_confidence = (["-l", language, "--psm", "3"], 0) if language else (["--psm", "11"], 50)

    def predict_words(path: str) -> Prediction:
        command = ["tesseract", "-", "-", *options, "tsv"]
        table = subprocess.run(command, input=_read_image_bytes(path), capture_output=True, check=True).stdout.decode()
        rows = [row.split("\t")[6:] for row in table.splitlines()[1:]]
        confident_rows = [
            (*map(int, row[:4]), row[5]) for row in rows if float(row[4]) >= min_confidence and row[5].strip()
        ]
        return Prediction(
            (_box_to_quad(x, y, x + width, y + height), text) for x, y, width, height, text in confident_rows
        )

    return predict_words


def load_erfilter() -> System:
    import cv2

    cv2.setNumThreads(1)
    directory = Path(os.environ["TEXTLOC_DATA"], "opencv-erfilter")
    classifier = cv2.text.loadClassifierNM1(str(directory / "trained_classifierNM1.xml"))
    first = cv2.text.createERFilterNM1(classifier, 16, 0.00015, 0.13, 0.2, True, 0.1)
    second = cv2.text.createERFilterNM2(cv2.text.loadClassifierNM2(str(directory / "trained_classifierNM2.xml")), 0.5)

    def predict_words(path: str) -> Prediction:
        pixels, boxes = cv2.imread(path), set()
        channels = list(cv2.text.computeNMChannels(pixels))
        for channel in channels + [255 - channel for channel in channels[:-1]]:  # the last is the gradient
            if regions := cv2.text.detectRegions(channel, first, second):
                boxes |= set(map(tuple, cv2.text.erGrouping(pixels, channel, [region.tolist() for region in regions])))
        return Prediction((_box_to_quad(x, y, x + width, y + height), None) for x, y, width, height in sorted(boxes))

    return predict_words


# Each name's tool, and how to start it.
SYSTEMS: dict[str, tuple[str, Callable[[], System]]] = {
    "hybrid": ("textloc", load_textloc),
    "hybrid-thorough": ("textloc", partial(load_textloc, thorough=True)),
    "hybrid-no-read": ("textloc", partial(load_textloc, read=False)),
    "hybrid-ppocr": ("textloc", lambda: load_textloc(reader=os.environ["TEXTLOC_PPOCR"])),
    "mser": ("textloc", partial(load_textloc, method="mser")),
    "mser-no-read": ("textloc", partial(load_textloc, method="mser", read=False)),
    "crf": ("textloc", partial(load_textloc, method="crf")),
    "crf-no-read": ("textloc", partial(load_textloc, method="crf", read=False)),
    "ppocr-tiny-320": ("faster-paddle", partial(load_faster_paddle, 320)),
    "ppocr-tiny-640": ("faster-paddle", partial(load_faster_paddle, 640)),
    "ppocr-tiny": ("faster-paddle", partial(load_faster_paddle, None)),
    "ppocr-tiny-4096": ("faster-paddle", partial(load_faster_paddle, 4096)),
    "rapidocr-640": ("rapidocr", partial(load_rapidocr, 640)),
    "rapidocr": ("rapidocr", partial(load_rapidocr, None)),
    "tesseract": ("tesseract", load_tesseract),
    "erfilter": ("erfilter", load_erfilter),
}


def _get_cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def main(name: str) -> None:
    # Libraries print, so their output is redirected to stderr.
    output = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    predict_words = SYSTEMS[name][1]()
    for line in sys.stdin:
        start_time = _get_cpu_seconds()
        results = [predict_words(path) for path in json.loads(line)]
        seconds = _get_cpu_seconds() - start_time
        files = [{"words": list(result.words), "lines": list(result.lines)} for result in results]
        # ru_maxrss of this process would include the memory of the one that started it.
        process_peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss if name == "tesseract" else process_peak
        print(json.dumps({"files": files, "seconds": seconds, "megabytes": peak / 1024}), file=output, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
