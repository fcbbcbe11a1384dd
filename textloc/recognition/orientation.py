"""The first pass: determines each line's orientation and extent, and whether it is vertical text."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.geometry import compute_enclosing_quad
from textloc.core.geometry_kernels import measure_quad, measure_quads
from textloc.core.words import Words
from textloc.picture import Picture
from textloc.recognition.crop_extraction import CropSpec
from textloc.recognition.ctc import BEST
from textloc.recognition.recognition_model import (
    TEXT_ODDS,
    RecognitionModel,
    TimestepOutputs,
    pool_timesteps,
    project_quad,
)
from textloc.recognition.scripts import TimestepClass

MIN_FLIP_PROBABILITY = 0.2  # a line this likely to be upside down is recognized in both orientations
RIGHTWARD_BONUS = 3.0  # prior log odds of rightward against leftward text
CONSENSUS_BONUS = 2.5  # log odds of the direction of the image's other lines against the opposite one
MAX_LEVEL_RISE, MAX_LEVEL_SLOPE = 0.15, 0.08  # a line that rises less, in heights and in lengths, is horizontal
STEEP_COSINE = 0.6  # below it, the prior does not determine a line's direction
MAX_GLYPH_ASPECT = 6.0  # a steep line with a lower ratio of length to height may be one narrow upright glyph
MIN_BOUNDARY_PROBABILITY = 0.25  # of a gap between the glyphs of vertical text
MIN_PITCH_SAMPLES, MIN_CELL_PITCHES = 3, 0.7  # boundaries from which a column's pitch is estimated; a cell's size
EXTENDED_MARGIN = 2.2  # text heights


class LineCandidate(NamedTuple):
    """Adjacent detected words, in one orientation."""

    line_id: int
    quads: Array  # (words, 4, 2), from left to right in that orientation
    scores: Array
    crop_spec: CropSpec

    @classmethod
    def from_quads(cls, line_id: int, quads: Array, scores: Array, curve_offset: float = 0.0) -> "LineCandidate":
        quad = quads[0] if curve_offset else _snap_to_horizontal(compute_enclosing_quad(quads))
        return cls(line_id, quads, scores, CropSpec(quad, curve_offset=curve_offset))

    def with_margins(self, before: float, after: float) -> "LineCandidate":
        return self._replace(crop_spec=self.crop_spec._replace(margins=(before, after)))

    def distort(self, width_scale: float, shear: float) -> "LineCandidate":
        """Return the line with a crop whose glyphs are widened, and whose top is shifted by `shear` text heights."""
        quad = self.crop_spec.quad
        length_vector, height_vector = quad[1] - quad[0], quad[3] - quad[0]
        shift = length_vector * (shear / 2 * np.linalg.norm(height_vector) / max(np.linalg.norm(length_vector), 1e-3))
        quad = quad + np.array([shift, shift, -shift, -shift])
        return self._replace(crop_spec=self.crop_spec._replace(quad=quad, width_scale=width_scale))


def group_lines(words: Words, straighten: bool) -> Iterator[LineCandidate]:
    """Group detected words by `words.line`. If `straighten`, each curved word is a line of its own."""
    line_rows = defaultdict(list)
    curve_offsets = words.curve_offset.tolist() if straighten else [0.0] * len(words)
    for row, (line_id, curve_offset) in enumerate(zip(words.line.tolist(), curve_offsets, strict=True)):
        line_rows[line_id, row if curve_offset else -1].append(row)
    for (line_id, _), rows in sorted(line_rows.items()):
        quads, scores = words.quad.take(rows, axis=0), words.score.take(rows)
        if len(rows) > 1:
            center, direction, length, _ = measure_quads(quads)
            order = (center * np.vdot(direction, length)).real.argsort()
            quads, scores = quads[order], scores[order]
        yield LineCandidate.from_quads(line_id, quads, scores, curve_offsets[rows[0]])


def _rotate_line(line: LineCandidate, quarter_turns: int) -> LineCandidate:
    quads = line.quads[::-1].take(range(quarter_turns, quarter_turns + 4), axis=1, mode="wrap")
    curve_offset = -line.crop_spec.curve_offset if quarter_turns == 2 else 0.0
    return LineCandidate.from_quads(line.line_id, quads, line.scores[::-1], curve_offset)


def _snap_to_horizontal(quad: Array) -> Array:
    """Return the axis-aligned box of a quad that is horizontal within the estimation error; otherwise the quad."""
    (x0, y0), (x1, y1), _, (x3, y3) = quad.tolist()
    if x1 > x0 and abs(y1 - y0) < min(MAX_LEVEL_RISE * (y3 - y0), MAX_LEVEL_SLOPE * (x1 - x0)):
        left, top, right = (x0 + x3) / 2, (y0 + y1) / 2, x1 + (x3 - x0) / 2
        return np.array([(left, top), (right, top), (right, top + y3 - y0), (left, top + y3 - y0)], np.float32)
    return quad


class _OrientationHypothesis(NamedTuple):
    """A line as recognized in one orientation."""

    line: LineCandidate
    span: list[int]
    class_probs: list[float]  # the mean of `TimestepOutputs.class_probs`
    direction: complex  # the unit vector along the tops of its glyphs
    is_vertical: bool


def _build_hypotheses(
    lines: list[LineCandidate], outputs: TimestepOutputs, spans: Array
) -> Iterator[_OrientationHypothesis]:
    mean_probs, steps = pool_timesteps(outputs.class_probs, spans).tolist(), outputs.transforms[spans[:, 0], 1].tolist()
    for line, span, probs, step in zip(lines, spans.tolist(), mean_probs, steps, strict=True):
        is_vertical = probs[TimestepClass.STACKED] + probs[TimestepClass.STACK_GAP] > 0.5
        yield _OrientationHypothesis(line, span, probs, step / abs(step) * (-1j if is_vertical else 1), is_vertical)


def _estimate_direction_prior(hypotheses: list[_OrientationHypothesis]) -> complex:
    """Return the preferred direction, with a magnitude in log odds. Each line votes in proportion to its length."""
    votes = [
        (1 - probs[TimestepClass.NON_TEXT] - 2 * probs[TimestepClass.UPSIDE_DOWN]) * (span[1] - span[0]) * direction
        for _, span, probs, direction, _ in hypotheses
    ]
    consensus = sum(votes) / (sum(map(abs, votes)) + 20)
    return CONSENSUS_BONUS * consensus + RIGHTWARD_BONUS / 2 * (1 - abs(consensus))


def regularize_boundaries(positions: Array, strengths: Array) -> list[float]:
    """Make the glyph boundaries of a column evenly pitched: drop weak ones inside a cell, and add missing ones.

    Args:
        positions: Increasing fractions of the column's length, shape (n,).
        strengths: Their gap probabilities, shape (n,).
    """
    if len(positions) < MIN_PITCH_SAMPLES:
        return positions.tolist()
    pitch, accepted = float(np.percentile(np.diff(positions), 60)), list[float]()
    for position in positions[(-strengths).argsort()].tolist():
        if all(abs(position - neighbor) > MIN_CELL_PITCHES * pitch for neighbor in accepted):
            accepted.append(position)
    cells = pairwise([0.0, *sorted(accepted), 1.0])
    splits = (np.linspace(left, right, max(round((right - left) / pitch - 0.1), 1), False) for left, right in cells)
    return np.concatenate(list(splits))[1:].tolist()


def _segment_vertical_line(hypothesis: _OrientationHypothesis, outputs: TimestepOutputs) -> LineCandidate:
    """Return the line as one word, with a glyph boundary at each local maximum of the gap probability."""
    (first, stop), line, quad = hypothesis.span, hypothesis.line, hypothesis.line.crop_spec.quad
    gap = np.convolve(outputs.class_probs[first:stop, TimestepClass.STACK_GAP], (0.3, 0.7, 0.3))[1:-1]
    is_peak = (gap[1:-1] > MIN_BOUNDARY_PROBABILITY) & (gap[1:-1] >= gap[:-2]) & (gap[1:-1] > gap[2:])
    peaks = 1 + np.flatnonzero(is_peak)
    centers = peaks + 0.5 + (gap[peaks + 1] - gap[peaks - 1]) / (gap[peaks - 1] + gap[peaks] + gap[peaks + 1])
    start, end = project_quad(outputs.transforms, first, quad)
    is_inside = (start + 1.5 < first + centers) & (first + centers < end - 1.5)
    positions = (first + centers[is_inside] - start) / (end - start)
    boundaries = tuple(regularize_boundaries(positions, gap[peaks[is_inside]]))
    crop_quad = quad
    if len(boundaries) > MIN_PITCH_SAMPLES:  # add a cell for a final mark, which the detector tends to omit
        growth = (boundaries[-1] - boundaries[0]) / (len(boundaries) - 1)
        crop_quad = quad + np.outer((0, growth, growth, 0), quad[1] - quad[0]).astype(np.float32)
        last_boundary = min(boundaries[-1] + growth, 1 + growth / 2)
        boundaries = tuple(boundary / (1 + growth) for boundary in (*boundaries, last_boundary))
    crop_spec = CropSpec(crop_quad, glyph_boundaries=boundaries)
    return LineCandidate(line.line_id, quad[None], line.scores.max(keepdims=True), crop_spec)


def _extend_line(hypothesis: _OrientationHypothesis, outputs: TimestepOutputs) -> LineCandidate | None:
    """Return the line with a longer margin at each end whose margin holds a character; None if neither does."""
    (first, stop), crop_spec = hypothesis.span, hypothesis.line.crop_spec
    if hypothesis.is_vertical or crop_spec.curve_offset or hypothesis.class_probs[TEXT_ODDS] < 0:
        return None
    start, end = project_quad(outputs.transforms, first, crop_spec.quad)
    margin_slices = slice(first, max(round(start) - 1, 0)), slice(round(end) + 1, stop)
    has_text = [outputs.probs[steps, BEST].max(initial=0) > 0.5 for steps in margin_slices]
    margins = (EXTENDED_MARGIN if has_text[side] else crop_spec.margins[side] for side in range(2))
    return hypothesis.line.with_margins(*margins) if any(has_text) else None


def run_first_pass(
    model: RecognitionModel, image: Picture, lines: list[LineCandidate], *, extend: bool
) -> tuple[list[LineCandidate], TimestepOutputs, Array]:
    """Recognize lines, retrying those that may be rotated, vertical or, if `extend`, truncated.

    Returns:
        The lines in their best orientation, the model's outputs, and each line's span in those, shape (lines, 2).
    """
    outputs, spans = model(image, [line.crop_spec for line in lines])
    hypotheses = list(_build_hypotheses(lines, outputs, spans))
    direction_prior = _estimate_direction_prior(hypotheses)

    def compute_prior_odds(hypothesis: _OrientationHypothesis) -> float:
        return (hypothesis.direction * direction_prior.conjugate()).real

    def compute_ranking_score(hypothesis: _OrientationHypothesis) -> float:
        return min(hypothesis.class_probs[TEXT_ODDS], 4.0) + compute_prior_odds(hypothesis)

    def retry_lines(retries: list[tuple[int, LineCandidate]]) -> Iterator[tuple[int, _OrientationHypothesis]]:
        nonlocal outputs
        if retries:
            indices, new_lines = [index for index, _ in retries], [line for _, line in retries]
            outputs, spans = model(image, [line.crop_spec for line in new_lines], outputs)
            yield from zip(indices, _build_hypotheses(new_lines, outputs, spans), strict=True)

    rotated_lines = []
    for index, hypothesis in enumerate(hypotheses):
        line, is_steep = hypothesis.line, abs(hypothesis.direction.real) < STEEP_COSINE
        may_be_flipped = hypothesis.class_probs[TimestepClass.UPSIDE_DOWN] > MIN_FLIP_PROBABILITY
        if is_steep or may_be_flipped or compute_prior_odds(hypothesis) < 0:
            rotated_lines.append((index, _rotate_line(line, 2)))
        if is_steep and len(line.quads) == 1:
            _, _, length, height = measure_quad(line.quads[0])
            if length < MAX_GLYPH_ASPECT * height:
                rotated_lines.append((index, _rotate_line(line, 3 if hypothesis.direction.imag > 0 else 1)))
    for index, hypothesis in retry_lines(rotated_lines):
        hypotheses[index] = max(hypotheses[index], hypothesis, key=compute_ranking_score)

    extended_lines = enumerate([_extend_line(hypothesis, outputs) for hypothesis in hypotheses if extend])
    for index, hypothesis in retry_lines([(index, line) for index, line in extended_lines if line]):
        hypotheses[index] = hypothesis

    vertical_lines = [
        (index, _segment_vertical_line(hypothesis, outputs))
        for index, hypothesis in enumerate(hypotheses)
        if hypothesis.is_vertical
    ]
    for index, hypothesis in retry_lines([pair for pair in vertical_lines if pair[1].crop_spec.glyph_boundaries]):
        hypotheses[index] = hypothesis
    spans = np.array([hypothesis.span for hypothesis in hypotheses])
    return [hypothesis.line for hypothesis in hypotheses], outputs, spans
