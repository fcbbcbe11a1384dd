"""Word candidates from all trees and both passes, and their features."""

from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.spatial_index import find_points_in_windows
from textloc.methods.mser.boosted_trees import stack_columns
from textloc.methods.mser.model import MserModel
from textloc.methods.mser.pairs import compute_link_features
from textloc.methods.mser.regions import Regions
from textloc.methods.mser.sequences import RegionSequences
from textloc.methods.mser.shape_features import (
    ASPECT,
    COLUMN_CROSSINGS,
    CONTRAST,
    FILL,
    HOLES,
    OUTLINE,
    ROW_CROSSINGS,
    STEEPNESS,
    ZONES,
)
from textloc.methods.mser.text_lines import fit_text_lines, measure_text_lines
from textloc.methods.mser.word_outlines import WordOutlines, compute_word_outlines
from textloc.methods.mser.word_splitting import split_lines

# Two candidates above this intersection over union are duplicates.
DUPLICATE_IOU = 0.7
# The maximum distance between neighboring candidates, in heights.
MAX_NEIGHBOR_DISTANCE = 1.5
# The height feature is clipped here, in pixels: large objects are mostly text in benchmarks, but not elsewhere.
MAX_HEIGHT_FEATURE = 32


class NeighborPairs(NamedTuple):
    """Pairs of candidates that overlap or are close. Each pair appears in both orders."""

    source: Array
    neighbor: Array
    covered: Array  # the fraction of `source` that `neighbor` covers
    covering: Array  # the fraction of `neighbor` that `source` covers

    @property
    def iou(self) -> Array:
        product = self.covered * self.covering
        return product / np.maximum(self.covered + self.covering - product, 1e-9)


class MserCandidates(NamedTuple):
    outlines: WordOutlines
    neighbor_pairs: NeighborPairs
    features: Array


def propose_words(
    regions: Regions, score: Array, lines: RegionSequences, model: MserModel, size: tuple[int, int]
) -> MserCandidates:
    """Split lines into words, and compute each word's features: alone, within its line, and relative to its neighbors.

    Args:
        regions: All regions of one image.
        score: The v1 probability of each region, shape (regions,).
        lines: The output of the search.
        model: The trained weights.
        size: The image's width and height in pixels.
    """
    words, space = split_lines(regions, lines, model.breaks)
    line, members = lines.sequence_index[words.first], lines.members
    text_lines = fit_text_lines(regions.box, lines)
    outlines = compute_word_outlines(regions, words, text_lines.slope[line])
    neighbor_pairs = _find_neighbor_pairs(outlines)

    # The features of two adjacent members are stored at the left one. They are 0 for a word's last member.
    left, right = members[words.inner], members[words.inner + 1]
    pair_features, zones = np.zeros((len(members), 3), np.float32), regions.shape[:, ZONES:OUTLINE]
    pair_features[words.inner] = stack_columns(
        1 - model.links.predict_probability(compute_link_features(regions, left, right)),
        space[words.inner],
        np.abs(zones[left] - zones[right]).mean(axis=1),  # low for repetitive patterns, such as fences
    )
    member_score, tree = score[members], regions.tree[members[words.first]]
    shape = regions.shape[members[:, None], [CONTRAST, ASPECT, FILL, ROW_CROSSINGS, COLUMN_CROSSINGS, HOLES, STEEPNESS]]
    sizes = np.log(
        stack_columns(*(size_column[members] for size_column in (regions.height, regions.width, regions.stroke)))
    )
    center, half_size = outlines.center, np.stack([outlines.width, outlines.height], axis=1) / 2
    features = stack_columns(
        words.lengths,
        words.reduce_mean(member_score),
        words.reduce_min(member_score),
        words.reduce_max(member_score),
        words.reduce_sum(member_score),
        np.minimum(member_score[words.first], member_score[words.last]),
        words.reduce_max(pair_features),
        words.reduce_sum(pair_features) / np.maximum(words.lengths - 1, 1)[:, None],
        np.minimum(space[words.last], np.roll(space, 1)[words.first]),
        words.reduce_mean(shape),
        words.reduce_std(sizes),
        words.reduce_std(regions.intensity[members]) / words.reduce_mean(shape[:, 0]),
        words.reduce_mean(regions.stroke[members]) / outlines.height,
        words.reduce_sum(regions.width[members]) / outlines.width,
        words.reduce_max(regions.height[members]) / outlines.height,
        outlines.width / outlines.height,
        np.minimum(outlines.height / regions.pixel[members[words.first]], MAX_HEIGHT_FEATURE),
        np.minimum(center - half_size, size - center - half_size).min(axis=1) / outlines.height,
        tree < 2,
        lines.lengths[line],
        lines.reduce_mean(member_score)[line],
        lines.reduce_sum(member_score)[line],
        np.abs(measure_text_lines(text_lines))[line],
        _compute_context_features(
            outlines, neighbor_pairs, words.reduce_sum(member_score), words.reduce_mean(member_score), tree, line
        ),
    )
    return MserCandidates(outlines, neighbor_pairs, features)


def _find_neighbor_pairs(outlines: WordOutlines) -> NeighborPairs:
    """Query each outline for the centers of those that are no wider, so that its own size bounds the window."""
    center, groups = outlines.center, np.zeros(len(outlines.slope), np.int64)
    radius = np.stack([outlines.width, outlines.height / 2 + np.abs(outlines.slope) * outlines.width], axis=1)
    radius += MAX_NEIGHBOR_DISTANCE * outlines.height[:, None]
    low, high = stack_columns(center - radius, groups), stack_columns(center + radius, outlines.width)
    wide, narrow = find_points_in_windows(stack_columns(center, outlines.width), groups, low, high, groups)
    is_unique = (outlines.width[narrow] < outlines.width[wide]) | (
        (outlines.width[narrow] == outlines.width[wide]) & (narrow < wide)
    )
    wide, narrow = wide[is_unique], narrow[is_unique]
    overlap_x, overlap_y = outlines.select_rows(wide).compute_overlap(outlines.select_rows(narrow))
    is_near = np.minimum(overlap_x, overlap_y) > -MAX_NEIGHBOR_DISTANCE * np.minimum(
        outlines.height[wide], outlines.height[narrow]
    )
    source, neighbor = np.append(wide[is_near], narrow[is_near]), np.append(narrow[is_near], wide[is_near])
    shared, area = (
        np.tile((np.maximum(overlap_x, 0) * np.maximum(overlap_y, 0))[is_near], 2),
        outlines.width * outlines.height,
    )
    return NeighborPairs(source, neighbor, shared / area[source], shared / area[neighbor])


def _compute_context_features(
    outlines: WordOutlines, neighbor_pairs: NeighborPairs, total_score: Array, mean: Array, tree: Array, line: Array
) -> Array:
    """Return features of agreement between trees, of competing candidates, and of nearby text."""
    source, neighbor, covered, covering = neighbor_pairs

    def sum_over_neighbors(mask: Array, values: Array) -> Array:
        return np.bincount(source[mask], values[mask], len(tree))

    def max_over_neighbors(mask: Array, values: Array) -> Array:
        result = np.zeros(len(tree))
        np.maximum.at(result, source[mask], values[mask].astype(np.float64))
        return result

    neighbor_score, neighbor_mean, iou = total_score[neighbor], mean[neighbor], neighbor_pairs.iou
    is_duplicate, is_similar = (
        iou > DUPLICATE_IOU,
        np.abs(np.log2(outlines.height[neighbor] / outlines.height[source])) < 0.7,
    )
    inside, around, apart = (covered > 0.6) & ~is_duplicate, (covering > 0.6) & ~is_duplicate, covered < 0.1
    opposite = (tree[source] ^ tree[neighbor]) & 1 == 1
    agreement = sum_over_neighbors(is_duplicate, neighbor_mean)
    return stack_columns(
        agreement,
        sum_over_neighbors(iou > 0.88, neighbor_mean),
        sum_over_neighbors(is_duplicate, neighbor_score) / total_score,
        max_over_neighbors(is_duplicate, neighbor_mean),
        max_over_neighbors(is_duplicate, neighbor_score) / total_score,
        max_over_neighbors(inside & is_similar, neighbor_score) / total_score,
        sum_over_neighbors(inside & is_similar, neighbor_mean) / (agreement + mean),
        max_over_neighbors(inside & ~is_similar, neighbor_mean),
        max_over_neighbors(inside & opposite, neighbor_score) / total_score,
        max_over_neighbors(around & is_similar, neighbor_score) / total_score,
        max_over_neighbors(around & is_similar, neighbor_mean) - mean,
        sum_over_neighbors(around & is_similar, neighbor_score)
        / (sum_over_neighbors(is_duplicate, neighbor_score) + total_score),
        max_over_neighbors(around & ~is_similar, neighbor_score),
        max_over_neighbors(apart & is_similar & ~opposite, neighbor_score * neighbor_mean),
        max_over_neighbors(apart & is_similar & ~opposite & (line[source] != line[neighbor]), neighbor_mean),
        np.full(len(tree), (total_score * mean).max(initial=0)),
    )
