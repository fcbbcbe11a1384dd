"""Running one recognition model on all the crops of an image, and operations on its per-timestep outputs."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.core.onnx_session import create_session
from textloc.errors import TextlocError
from textloc.picture import Picture
from textloc.recognition.crop_extraction import Crop, CropSpec, extract_crop
from textloc.recognition.crop_normalization import (
    CROP_GAP,
    CROP_HEIGHT,
    EDGE_UNIT,
    TEXT_HEIGHT,
    TIMESTEP_WIDTH,
    standardize_crop,
)
from textloc.recognition.ctc import encode_code_points, select_top_characters
from textloc.recognition.scripts import TimestepClass

STRIP_WIDTH = 2048  # columns at which a strip is full
VOTE_RADIUS = 0.7  # character pitches beyond the outer characters, within which timesteps vote on a word's box
END_VOTE_DEPTH = 2  # timesteps inside an outer character, within which they vote on that end
TEXT_ODDS = len(TimestepClass)  # the last column of `TimestepOutputs.class_probs`
MAX_TEXT_ODDS = 6.0


class TimestepOutputs(NamedTuple):
    """Arrays with a row for each timestep. A *span* (first, stop) of rows is a crop, or a word within one."""

    codes: Array  # with `probs`, the top characters; see `ctc`
    probs: Array
    class_probs: Array  # the probability of each TimestepClass, then the log odds of upright text
    edge_votes: Array  # offsets of the left, top, right and bottom edges of the word, then the logits of their weights
    transforms: Array  # complex: the timestep's top left corner in the image, and the steps for a column and a row


class RecognitionModel:
    """An ONNX recognition model. Crops are concatenated into strips, so that one call serves many without padding.

    Args:
        path: The ONNX file.
        width_scale: The factor by which letter widths are multiplied in its crops.
    """

    def __init__(self, path: Path, width_scale: float) -> None:
        self._session, self._width_scale = create_session(path), width_scale
        alphabet = self._session.get_modelmeta().custom_metadata_map.get("alphabet")
        if not alphabet:
            raise TextlocError(
                f"invalid recognition model '{path}': ONNX metadata key 'alphabet' is missing; "
                "regenerate it with `textloc train reader`"
            )
        self._alphabet = encode_code_points(alphabet)

    def __call__(
        self, image: Picture, crop_specs: Sequence[CropSpec], previous: TimestepOutputs | None = None
    ) -> tuple[TimestepOutputs, Array]:
        """Return the `previous` outputs followed by those of one or more crops, and the crops' spans (crops, 2)."""
        chunks, first = ([previous], len(previous.codes)) if previous else ([], 0)
        crops, spans, strip_width = [], [], 0
        for crop_spec in crop_specs:
            crops.append(extract_crop(image, crop_spec, self._width_scale))
            width = crops[-1].gray.shape[1]
            spans.append((first, first + width // TIMESTEP_WIDTH))
            first, strip_width = first + (width + CROP_GAP) // TIMESTEP_WIDTH, strip_width + width + CROP_GAP
            if strip_width >= STRIP_WIDTH or len(spans) == len(crop_specs):
                chunks.append(self._run_strip(crops, strip_width))
                crops, strip_width = [], 0
        outputs = chunks[0] if len(chunks) == 1 else TimestepOutputs(*map(np.concatenate, zip(*chunks, strict=True)))
        return outputs, np.array(spans)

    def _run_strip(self, crops: list[Crop], width: int) -> TimestepOutputs:
        strip, transforms = np.zeros((CROP_HEIGHT, width), np.float32), np.empty((width // TIMESTEP_WIDTH, 3), complex)
        start = 0
        for crop in crops:
            _insert_crop(*crop, strip, transforms, start)
            start += crop.gray.shape[1] + CROP_GAP
        nonblank_logits, class_logits, edge_votes, logits = self._session.run(None, {"strip": strip[None, None]})
        codes, probs = select_top_characters(nonblank_logits, logits, logits.max(axis=1), self._alphabet)
        return TimestepOutputs(codes, probs, compute_class_probs(class_logits), edge_votes, transforms)


@kernel
def _insert_crop(
    gray: Array, origin: complex, column_step: complex, row_step: complex, strip: Array, transforms: Array, start: int
) -> None:
    """Write a crop into `strip` from the column `start`, and its position in the image into `transforms`."""
    standardize_crop(gray, strip, start)
    for step in range((gray.shape[1] + CROP_GAP) // TIMESTEP_WIDTH):
        transform = transforms[start // TIMESTEP_WIDTH + step]
        transform[0], transform[1], transform[2] = origin + step * TIMESTEP_WIDTH * column_step, column_step, row_step


@kernel
def compute_class_probs(logits: Array) -> Array:
    """Return the softmax of `logits` (timesteps, classes), with the log odds of upright text as an extra column.

    Classes beyond a model's outputs have the probability 0.
    """
    probs = np.zeros((len(logits), TEXT_ODDS + 1), np.float32)
    for step in range(len(logits)):
        total = 0.0
        for class_id in range(logits.shape[1]):
            probs[step, class_id] = math.exp(min(max(logits[step, class_id], -60.0), 60.0))
            total += probs[step, class_id]
        negative = probs[step, TimestepClass.UPSIDE_DOWN.value] + probs[step, TimestepClass.NON_TEXT.value]
        text_odds = math.log(max(total - negative, 1e-30) / negative)
        probs[step, TEXT_ODDS] = min(max(text_odds, -MAX_TEXT_ODDS), MAX_TEXT_ODDS)
        for class_id in range(TEXT_ODDS):
            probs[step, class_id] /= total
    return probs


@kernel
def sum_non_european(class_probs: Array, row: int) -> float:
    """Return the probability of text in a non-European script, in one row of `TimestepOutputs.class_probs`."""
    supported = class_probs[row, TimestepClass.CJK.value] + class_probs[row, TimestepClass.COMPLEX.value]
    return supported + class_probs[row, TimestepClass.UNKNOWN_SCRIPT.value]


@kernel
def pool_timesteps(values: Array, spans: Array) -> Array:
    """Return the mean of `values` (timesteps, columns) over each of `spans` (n, 2), shape (n, columns)."""
    means = np.zeros((len(spans), values.shape[1]))
    for index in range(len(spans)):
        for step in range(spans[index, 0], spans[index, 1]):
            for column in range(values.shape[1]):
                means[index, column] += values[step, column] / (spans[index, 1] - spans[index, 0])
    return means


@kernel
def project_quad(transforms: Array, first: int, quad: Array) -> tuple[float, float]:
    """Return the fractional timesteps at which an image quad starts and ends, in the crop that starts at `first`."""
    origin, step = transforms[first, 0], TIMESTEP_WIDTH * transforms[first, 1]
    start = complex(quad[0, 0] + quad[3, 0], quad[0, 1] + quad[3, 1]) / 2
    end = complex(quad[1, 0] + quad[2, 0], quad[1, 1] + quad[2, 1]) / 2
    return first + ((start - origin) / step).real, first + ((end - origin) / step).real


@kernel
def regress_quad(edge_votes: Array, transforms: Array, first: int, stop: int, peaks: Array, quad: Array) -> None:
    """Write into `quad` the image corners of a word's box, whose edges are the weighted means of its timesteps' votes.

    `peaks` are the timesteps of its characters, relative to `first`. Timesteps far beyond the outer characters do not
    vote, as they may show a logo. Only those near an outer character vote on that end, since a wide gap within the
    word resembles an end.
    """
    left_stop, right_first = stop, first
    if len(peaks) > 1:
        left_stop, right_first = first + peaks[0] + 1 + END_VOTE_DEPTH, first + peaks[-1] - END_VOTE_DEPTH
        radius = math.ceil(VOTE_RADIUS * (peaks[-1] - peaks[0]) / (len(peaks) - 1)) + 2
        first, stop = first + max(peaks[0] - radius, 0), min(first + peaks[-1] + 1 + radius, stop)
    edges = np.empty(4)
    for edge in range(4):
        total = total_weight = 0.0
        for step in range(max(first, right_first) if edge == 2 else first, min(left_stop, stop) if edge == 0 else stop):
            anchor_x, anchor_y = (step - first + 0.5) * TIMESTEP_WIDTH, (CROP_HEIGHT + (edge - 2) * TEXT_HEIGHT) / 2
            vote = (anchor_y if edge % 2 else anchor_x) + edge_votes[step, edge] * EDGE_UNIT
            weight = math.exp(min(max(edge_votes[step, 4 + edge], -15.0), 15.0))
            total, total_weight = total + weight * vote, total_weight + weight
        edges[edge] = total / total_weight
    for corner in range(4):
        x = max(edges[2], edges[0] + 2) if corner == 1 or corner == 2 else edges[0]
        y = max(edges[3], edges[1] + 2) if corner >= 2 else edges[1]
        point = transforms[first, 0] + x * transforms[first, 1] + y * transforms[first, 2]
        quad[corner, 0], quad[corner, 1] = point.real, point.imag
