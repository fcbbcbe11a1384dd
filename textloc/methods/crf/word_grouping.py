"""Stroke grouping (section VI), part 2: split lines into words and discard the words that score as noise."""

from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.geometry import compute_bounding_boxes
from textloc.core.words import Words
from textloc.methods.crf.line_grouping import fit_line_slope
from textloc.methods.crf.mlp import Mlp, apply_sigmoid
from textloc.methods.crf.strokes import Strokes
from textloc.methods.crf.verification import CrfGraph

GAP_FEATURES = 22
# Padding that matches labeled word boxes: a fraction of the height, plus pixels for edge blur.
PADDING_RATIO = 0.012
PADDING_PIXELS = 0.9
MIN_SLOPE = 0.1  # a line with a smaller slope gets axis-aligned boxes
MIN_SCORE = 0.25
MIN_RELATIVE_SCORE = 0.5  # fraction of the best score: near high-scoring text, a low-scoring word is usually noise
MAX_OVERLAP_RATIO = 0.5  # intersection divided by the smaller area


class WordProposals(NamedTuple):
    """Candidate words before scoring."""

    quad: Array  # (n, 4, 2)
    line: Array  # (n,)
    features: Array  # (n, features)


class GapCandidates(NamedTuple):
    """The possible word boundaries of a line: one before each stroke that does not mostly overlap its predecessors."""

    positions: Array  # (g,): position in the line of the stroke after each gap
    features: Array  # (g, features); the first is the logarithm of the paper's ratio


def find_gaps(strokes: Strokes, line: Array) -> GapCandidates:
    """Find the gaps of `line` (stroke indices from left to right) and compute their features."""
    box = strokes.box[line]
    width, height = (box[:, 2:] - box[:, :2]).T
    right_edge = np.maximum.accumulate(box[:, 2])
    gap = box[1:, 0] - right_edge[:-1]
    positions = 1 + np.flatnonzero(gap > -0.5 * np.minimum(width[1:], width[:-1]))
    if len(positions) == 0:
        return GapCandidates(positions, np.zeros((0, GAP_FEATURES), np.float32))
    median_height = np.sort(height)[len(height) // 2]
    gap, count = gap[positions - 1] / median_height, len(positions)
    # A small offset keeps the ratios stable where letters touch.
    padded = np.maximum(gap, -0.02) + 0.05 + 0.5 / median_height
    sorted_gaps = np.sort(padded)
    median_gap = sorted_gaps[(count - 1) // 2]
    mean_other_gaps = (padded.sum() - padded + median_gap) / count
    padded_sequence = np.concatenate([[median_gap, median_gap], padded, [median_gap, median_gap]])
    position = np.arange(count)
    # The stroke with the largest right edge is not necessarily the one with the largest left edge.
    left, right = (
        np.maximum.accumulate(np.where(box[:, 2] == right_edge, np.arange(len(box)), 0))[positions - 1],
        positions,
    )
    # Foreground distances per band: the boxes of italics, or of "TA", are closer than the glyphs.
    by_band = (strokes.sides[line[right], 0] - strokes.sides[line[left], 1]) / median_height
    narrowest, mean = (np.log(np.maximum(values, 0) + 0.05) for values in (by_band.min(axis=1), by_band.mean(axis=1)))
    columns = [
        *(np.log(padded / base) for base in (mean_other_gaps, median_gap, sorted_gaps[count // 4], sorted_gaps[-1])),
        np.log(padded / np.maximum(padded_sequence[1:-3], padded_sequence[3:-1])),
        np.log(padded / np.minimum(padded_sequence[1:-3], padded_sequence[3:-1])),
        np.log(
            4 * padded / (padded_sequence[:-4] + padded_sequence[1:-3] + padded_sequence[3:-1] + padded_sequence[4:])
        ),
        np.clip(gap, -0.2, 1.5),
        np.log(padded),
        narrowest,
        *(values - np.sort(values)[(count - 1) // 2] for values in (narrowest, mean)),
        np.log(padded * median_height / strokes.thickness[line].mean()),
        np.log(padded * median_height / np.sort(width)[len(width) // 2]),
        np.minimum(position, 3),
        np.minimum(position[::-1], 3),
        np.full(count, np.log(count)),
        np.full(count, np.log(median_height)),
        *(np.log(length[indices] / median_height) for length in (width, height) for indices in (left, right)),
    ]
    return GapCandidates(positions, np.column_stack(columns).astype(np.float32))


def propose_words(graph: CrfGraph, log_odds: Array, lines: list[Array], space_classifier: Mlp) -> WordProposals:
    """Split each of `lines` at the gaps that `space_classifier` accepts, and compute a quad and features per word."""
    strokes = graph.strokes
    quads, line_ids, features = [], [], []
    stroke_features = np.column_stack(
        [np.clip(log_odds, -8, 8), np.clip(graph.log_odds, -8, 8), strokes.word_level_features]
    )
    for line_id, line in enumerate(lines):
        gaps = find_gaps(strokes, line)
        slope = fit_line_slope(strokes, line)
        glyph_starts = np.concatenate([[0], gaps.positions])
        starts = glyph_starts[np.concatenate([[True], space_classifier.predict_log_odds(gaps.features) > 0])]
        line_features = [np.log(len(glyph_starts)), *stroke_features[line, :2].mean(axis=0), abs(slope)]
        for start, end in zip(starts, [*starts[1:], len(line)], strict=True):
            indices = line[start:end]
            glyph_count = int(np.count_nonzero((glyph_starts >= start) & (glyph_starts < end)))
            quads.append(_compute_enclosing_quad(strokes.box[indices], slope))
            line_ids.append(line_id)
            features.append(
                [*_compute_word_features(strokes.box[indices], stroke_features[indices], glyph_count), *line_features]
            )
    return WordProposals(np.array(quads, np.float32).reshape(-1, 4, 2), np.array(line_ids, int), np.array(features))


def select_words(proposals: WordProposals, scorer: Mlp) -> Words:
    """Score the proposals, apply the score thresholds and non-maximum suppression, and return the remaining words."""
    if len(proposals.quad) == 0:
        return Words.create_empty()
    score = apply_sigmoid(scorer.predict_log_odds(proposals.features))
    box = compute_bounding_boxes(proposals.quad)
    area = (box[:, 2:] - box[:, :2]).prod(axis=1)
    keep_mask, min_score = np.zeros(len(score), bool), max(MIN_SCORE, MIN_RELATIVE_SCORE * score.max())
    for index in np.argsort(-score * area**0.1, kind="stable"):
        if score[index] > min_score:
            intersection = (
                np.minimum(box[keep_mask, 2:], box[index, 2:]) - np.maximum(box[keep_mask, :2], box[index, :2])
            ).clip(0)
            keep_mask[index] = not (
                intersection.prod(axis=1) > MAX_OVERLAP_RATIO * np.minimum(area[keep_mask], area[index])
            ).any()
    return Words.from_detections(proposals.quad[keep_mask], proposals.line[keep_mask], score[keep_mask])


def _compute_enclosing_quad(box: Array, slope: float) -> Array:
    """Return the padded quad (4, 2) around `box` (n, 4), with vertical ends and top and bottom edges of `slope`."""
    slope = slope if abs(slope) > MIN_SLOPE else 0.0
    y_offset = slope * (box[:, 0] + box[:, 2]) / 2
    top, bottom = (box[:, 1] - y_offset).min(), (box[:, 3] - y_offset).max()
    margin = PADDING_RATIO * (bottom - top) + PADDING_PIXELS
    left, right = box[:, 0].min() - margin, box[:, 2].max() + margin
    x = np.array([left, right, right, left])
    return np.column_stack([x, slope * x + [top - margin, top - margin, bottom + margin, bottom + margin]])


def _compute_word_features(box: Array, stroke_features: Array, glyph_count: int) -> list[float]:
    width, height = (box[:, 2:] - box[:, :2]).T
    length, size = box[:, 2].max() - box[:, 0].min(), box[:, 3].max() - box[:, 1].min()
    return [
        np.log(glyph_count),
        glyph_count == 1,
        np.log(length / size),
        np.log(size),
        height.mean() / size,
        min(width.sum() / length, 1.5),
        *stroke_features[:, :2].max(axis=0),
        *(width @ stroke_features / width.sum()),
    ]
