"""The words of one image during recognition."""

from dataclasses import dataclass

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.recognition.crop_extraction import CropSpec
from textloc.recognition.crop_normalization import TEXT_HEIGHT, TIMESTEP_WIDTH
from textloc.recognition.ctc import compute_likelihood, decode_best_path, decode_code_points
from textloc.recognition.recognition_model import TimestepOutputs, pool_timesteps, regress_quad
from textloc.recognition.script_routing import ScriptRun
from textloc.recognition.scripts import TimestepClass

MIN_PITCH, MAX_PITCH = 3.2, 5.0  # timesteps per character; a second-pass crop is scaled towards this range
MIN_WIDTH_SCALE, MAX_WIDTH_SCALE = 0.55, 1.4
MIN_MARGIN, MAX_MARGIN = 0.08, 0.45  # text heights at each end of a single word's crop


@kernel
def _decode_spans(
    codes: Array, probs: Array, edge_votes: Array, transforms: Array, spans: Array
) -> tuple[Array, Array, Array]:
    """Return the spans' best paths as 0-terminated code points, their probabilities, and their quads (spans, 4, 2)."""
    texts, size = np.zeros(len(codes) + len(spans), np.int32), 0
    probability, quads = np.empty(len(spans)), np.empty((len(spans), 4, 2), np.float32)
    for index in range(len(spans)):
        first, stop = spans[index, 0], spans[index, 1]
        text, peaks = decode_best_path(codes[first:stop], probs[first:stop])
        probability[index] = compute_likelihood(codes[first:stop], probs[first:stop], text)
        regress_quad(edge_votes, transforms, first, stop, peaks, quads[index])
        for position in range(len(text)):
            texts[size + position] = text[position]
        size += len(text) + 1
    return texts[:size], probability, quads


@dataclass
class RecognitionResults:
    """The recognized words of one image, before scoring. Each field has a row for each word."""

    text: list[str]  # empty if nothing was recognized, or the script is unknown
    probability: Array  # of the text, by the recognition models
    quad: Array  # (words, 4, 2), as predicted by the recognition models
    class_probs: Array  # the mean of `TimestepOutputs.class_probs`
    run: list[ScriptRun]
    pass_spans: Array  # (words, 2, 2): the span of the earlier pass, empty if there was one pass, and of the latest
    detected_quad: Array  # of the detected word that it overlaps most
    detection_score: Array
    matches_detection: Array  # whether it coincides with that word
    line: Array
    in_vocabulary: Array
    script: list[str | None]

    @classmethod
    def from_segments(
        cls, outputs: TimestepOutputs, runs: list[ScriptRun], quads: Array, segments: Array
    ) -> "RecognitionResults":
        """Decode the best path of each of the `segments` from `split_lines`. `quads` are those of all `runs`."""
        spans, detection_indices = np.ascontiguousarray(segments[:, :2]), segments[:, 3]
        codes, probability, quad = _decode_spans(
            outputs.codes, outputs.probs, outputs.edge_votes, outputs.transforms, spans
        )
        word_runs = [runs[index] for index in segments[:, 2].tolist()]
        results = cls(
            text=decode_code_points(codes).split("\0")[:-1],
            probability=probability,
            quad=quad,
            class_probs=pool_timesteps(outputs.class_probs, spans),
            run=word_runs,
            pass_spans=np.zeros((len(segments), 2, 2), np.int64),
            detected_quad=quads[detection_indices],
            detection_score=np.concatenate([run.line.scores for run in runs])[detection_indices],
            matches_detection=segments[:, 4] > 0,
            line=np.array([run.line.line_id for run in word_runs], np.int32),
            in_vocabulary=np.zeros(len(segments), bool),
            script=[None] * len(segments),
        )
        results.pass_spans[:, 1] = spans
        for row, run in enumerate(word_runs):
            if run.is_unknown:
                results.text[row], results.class_probs[row, TimestepClass.UNKNOWN_SCRIPT] = "", 1.0
            crop_spec = run.line.crop_spec
            if crop_spec.glyph_boundaries or (crop_spec.curve_offset and results.matches_detection[row]):
                results.quad[row] = results.detected_quad[row]
        return results

    @property
    def reference_quad(self) -> Array:
        """The detected quad of each word that coincides with a detection; otherwise the recognizer's quad."""
        return np.where(self.matches_detection[:, None, None], self.detected_quad, self.quad)

    @property
    def in_unknown_script(self) -> Array:
        return self.class_probs[:, TimestepClass.UNKNOWN_SCRIPT] >= 1

    def create_crop_spec(self, row: int) -> CropSpec:
        """Return the second-pass crop of one word, whose margins exclude its neighbors."""
        if not (line_spec := self.run[row].line.crop_spec).is_rectangular:
            return line_spec
        corners = self.quad.view(np.complex64)[..., 0]
        top_left, top_right, _, bottom_left = corners[row].tolist()
        length, height = max(abs(top_right - top_left), 1e-3), max(abs(bottom_left - top_left), 1e-3)
        projection = (top_right - top_left).conjugate() / (length * height)  # onto the line, in heights
        left_gap = right_gap = MAX_MARGIN
        if row and self.line[row - 1] == self.line[row]:
            left_gap = ((top_left - corners.item(row - 1, 1)) * projection).real
        if row + 1 < len(self.line) and self.line[row + 1] == self.line[row]:
            right_gap = ((corners.item(row + 1, 0) - top_right) * projection).real
        before, after = (min(max(gap, MIN_MARGIN), MAX_MARGIN) for gap in (left_gap, right_gap))
        pitch = length * TEXT_HEIGHT / (max(len(self.text[row]), 1) * TIMESTEP_WIDTH * height)
        width_scale = min(max(pitch, MIN_PITCH), MAX_PITCH) / pitch if len(self.text[row]) > 2 else 1.0
        return CropSpec(self.quad[row].copy(), (before, after), min(max(width_scale, MIN_WIDTH_SCALE), MAX_WIDTH_SCALE))

    def add_second_pass(
        self, rows: list[int], crop_specs: list[CropSpec], outputs: TimestepOutputs, spans: Array
    ) -> None:
        """Average a second pass into the words `rows`. Their texts must then be decoded again."""
        _, _, quads = _decode_spans(outputs.codes, outputs.probs, outputs.edge_votes, outputs.transforms, spans)
        self.pass_spans[rows] = np.stack([self.pass_spans[rows, 1], spans], axis=1)
        self.class_probs[rows] = (self.class_probs[rows] + pool_timesteps(outputs.class_probs, spans)) / 2
        for row, crop_spec, quad in zip(rows, crop_specs, quads, strict=True):
            if crop_spec.is_rectangular:
                self.quad[row] = (self.quad[row] + quad) / 2
