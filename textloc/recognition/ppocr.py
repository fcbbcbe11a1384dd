"""Fallback recognition with a PP-OCR model in ONNX format, for `--reader`.

Such a model takes a BGR line of fixed height, scaled to [-1, 1], and returns CTC probabilities over a blank, its
dictionary and a space.
"""

import math
import unicodedata
from itertools import groupby
from operator import itemgetter
from statistics import fmean

import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.geometry import (
    boxes_to_quads,
    compute_bounding_boxes,
    compute_quad_angles,
    compute_quad_axes,
    compute_quad_sizes,
)
from textloc.core.onnx_session import create_session
from textloc.core.resampling import rectify_quad
from textloc.core.words import Words
from textloc.errors import TextlocError
from textloc.picture import Picture
from textloc.recognition.ppocr_files import parse_dictionary, read_dictionary, resolve_model_path
from textloc.recognition.scripts import detect_script, to_logical_order

DEFAULT_HEIGHT = 48  # of a line, if the model's input height is dynamic
STRIDE = 8  # columns for each timestep
MIN_WIDTH = 160  # the models are trained on padded lines, and recognize short words better with padding
MAX_WIDTH = 3200
MARGINS = (0.3, 0.15)  # in heights, at each end and above and below: the models are trained on loose boxes
MIN_SCORE = 0.5  # PaddleOCR's default threshold
CONFIDENT_SCORE = 0.9  # no other orientation is tried above it
MIN_VERTICAL_ASPECT = 1.5  # the ratio of height to width from which a box may be vertical text
MAX_RETRY_TEXT_SCORE = 0.7  # words below this `text_score`, or without a text, are recognized again
MIN_REPLACEMENT_SCORE = 0.85  # the confidence at which the new text replaces an existing one


class PpocrRecognizer:
    """A thread-safe PP-OCR recognition model.

    Args:
        reader: An ONNX file, a directory or a Hugging Face name.

    Attributes:
        path: The ONNX file.
    """

    def __init__(self, reader: str) -> None:
        self.path = path = resolve_model_path(reader)
        self._session = create_session(path)
        (line, *extra_inputs), output = self._session.get_inputs(), self._session.get_outputs()[0]
        if extra_inputs or len(line.shape) != 4 or line.shape[1] != 3 or len(output.shape) != 3:
            raise TextlocError(f"{path} is not a PP-OCR recognition model: it maps {line.shape} to {output.shape}")
        height, self._fixed_width = (size if isinstance(size, int) and size > 0 else None for size in line.shape[2:])
        self._input_name, self._height = line.name, height or DEFAULT_HEIGHT

        metadata = self._session.get_modelmeta().custom_metadata_map.get("character")
        dictionary = parse_dictionary(metadata) if metadata else read_dictionary(path)
        self._characters = ["", *dictionary, " "]
        class_count = self._run_model(np.zeros((self._height, MIN_WIDTH, 3), np.uint8)).shape[1]
        if len(self._characters) - class_count not in (0, 1):  # a model may lack the space
            raise TextlocError(f"{path} has {class_count - 2} characters, but its dictionary has {len(dictionary)}")

    def revise_words(self, image: Picture, words: Words) -> None:
        """Recognize the words without a confident text again, and update `words` in place."""
        rows = np.flatnonzero(~(words.text_score >= MAX_RETRY_TEXT_SCORE))
        if not len(rows):
            return
        pixels = image.get_pixels(DEFAULT_HEIGHT / 2 / max(float(compute_quad_sizes(words.quad[rows])[1].min()), 1))
        scale = (pixels.shape[1] / image.width, pixels.shape[0] / image.height)
        for row, text, score in zip(rows, *self.recognize_quads(pixels, words.quad[rows] * scale), strict=True):
            if text and (words.text[row] is None or score >= MIN_REPLACEMENT_SCORE):
                words.text[row], words.text_score[row] = text, score
                if (script := detect_script(text)) or any(map(str.isalpha, text)):
                    words.script[row] = script.code if script else None

    def recognize_quads(self, pixels: Pixels, quads: Array) -> tuple[list[str | None], list[float]]:
        """Return the text and confidence for each of `quads` (n, 4, 2) in an RGB array; None and NaN if illegible."""
        results = [self._recognize_best_orientation(pixels, quad) for quad in np.asarray(quads, np.float32)]
        return (
            [text if score >= MIN_SCORE else None for score, text in results],
            [score if score >= MIN_SCORE else math.nan for score, _ in results],
        )

    def _recognize_best_orientation(self, pixels: Pixels, quad: Array) -> tuple[float, str]:
        result = self._recognize_quad(pixels, quad)
        x0, y0, x1, y1 = compute_bounding_boxes(quad)
        if result[0] >= CONFIDENT_SCORE or y1 - y0 < MIN_VERTICAL_ASPECT * (x1 - x0):
            return result
        # The models are trained on vertical Chinese and Japanese as a line that runs downwards.
        turns = round((90 - float(compute_quad_angles(quad))) / 90) % 4
        return max(result, self._recognize_quad(pixels, np.roll(quad, -turns, axis=0))) if turns else result

    def _recognize_quad(self, pixels: Pixels, quad: Array) -> tuple[float, str]:
        length, height = map(float, compute_quad_sizes(quad))
        if min(length, height) < 1:
            return 0.0, ""
        length_vector, height_vector = compute_quad_axes(quad)
        axes = np.stack([length_vector * height / length, height_vector])
        padded_quad = quad + boxes_to_quads(np.array([-1, -1, 1, 1])) * MARGINS @ axes
        aspect = (length / height + 2 * MARGINS[0]) / (1 + 2 * MARGINS[1])
        width = min(math.ceil(self._height * aspect), self._fixed_width or MAX_WIDTH)
        probs = self._run_model(rectify_quad(pixels, padded_quad, self._height, width))
        runs = groupby(zip(probs.argmax(axis=1), probs.max(axis=1), strict=True), itemgetter(0))
        path = [max(run) for code, run in runs if code]
        text = "".join(self._characters[code] for code, _ in path).strip()
        text = unicodedata.normalize("NFC", to_logical_order(text, detect_script(text)))
        return (fmean(probability for _, probability in path) if text else 0.0), text

    def _run_model(self, crop: Pixels) -> Array:
        """Return the probabilities, shape (timesteps, classes), for one upright RGB line."""
        width = self._fixed_width or max(math.ceil(crop.shape[1] / STRIDE) * STRIDE, MIN_WIDTH)
        line = np.zeros((1, 3, self._height, width), np.float32)
        line[0, :, :, : crop.shape[1]] = crop.transpose(2, 0, 1)[::-1] / np.float32(127.5) - 1
        return self._session.run(None, {self._input_name: line})[0][0]
