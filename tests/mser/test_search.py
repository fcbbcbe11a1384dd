"""Tests of the search against exhaustive enumeration, and of its complexity bounds."""

import functools
import itertools

import cv2
import numpy as np
import pytest
from synthetic_images import render_text_image

from textloc.methods.mser import Mser
from textloc.methods.mser.candidates import propose_words
from textloc.methods.mser.character_classifier import compute_distinct_mask, score_characters
from textloc.methods.mser.detector import search_two_passes
from textloc.methods.mser.model import MserModel
from textloc.methods.mser.pairs import MAX_LINKS, RegionPairs, find_neighbors, find_pairs, is_within_intervals
from textloc.methods.mser.regions import Regions, find_regions
from textloc.methods.mser.search import BASE_LENGTH, find_longest_sequences, find_triplets, verify_sequences
from textloc.methods.mser.sequences import RegionSequences
from textloc.methods.mser.text_lines import compute_max_distance, fit_text_lines, measure_text_lines
from textloc.picture import ArrayPicture
from textloc.settings import Settings

MODEL = MserModel.load(Settings().get_model_path("mser.npz"))
THETA = float(MODEL.theta)


def create_regions(box, end=None):
    count = len(box)
    box, ones = np.array(box, np.float32), np.ones(count, np.float32)
    end = np.arange(count) + 1 if end is None else np.array(end)
    return Regions(np.zeros(count, int), end, box, (box[:, :2] + box[:, 2:]) / 2, ones, ones, ones, ones[:, None])


def run_search(regions, score, theta=THETA):
    left, right = find_neighbors(regions, np.arange(len(score)), MODEL.pair_intervals)
    pairs = RegionPairs(left, right, np.ones(len(left), np.float32))
    triplets = find_triplets(regions, pairs, MODEL.triplet_intervals)
    lines = verify_sequences(
        regions, find_longest_sequences(regions, score, pairs, triplets, theta)[0], theta, Mser.longest_verified
    )
    return pairs, [lines.members[lines.sequence_index == line].tolist() for line in range(len(lines))]


class ReferenceSearch:
    """A literal implementation of sections II-C and II-D. Only the fit of a triplet's text lines is shared."""

    def __init__(self, box, theta):
        self.box, self.theta = box, theta
        self.tau = functools.cache(lambda triplet: fit_text_lines(box, RegionSequences.from_rows(np.array([triplet]))))
        self.compute_distance = functools.cache(self.compute_distance)

    def compute_distance(self, first, second):
        """Equations 5 and 6."""
        first_item, second_item = self.tau(first), self.tau(second)
        ends, h = (
            (min(*first_item.x0, *second_item.x0), max(*first_item.x1, *second_item.x1)),
            max(*first_item.height, *second_item.height),
        )

        def compute_delta(a, b):
            return max(abs((first_item.slope[0] * x + a) - (second_item.slope[0] * x + b)) for x in ends) / h

        tops = min(compute_delta(a, b) for a in first_item.top[0] for b in second_item.top[0])
        return max(tops, min(compute_delta(a, b) for a in first_item.bottom[0] for b in second_item.bottom[0]))

    def compute_max_distance(self, sequence):
        """The triplets of "Bear" are "Bea", "Ber", "Bar" and "ear"."""
        return max(
            itertools.starmap(self.compute_distance, itertools.combinations(itertools.combinations(sequence, 3), 2)),
            default=0,
        )

    def is_valid(self, sequence):
        if len(sequence) == 2:
            first_item, second_item = self.box[list(sequence)]
            (dx, dy), size = (
                (second_item[:2] + second_item[2:] - first_item[:2] - first_item[2:]) / 2,
                np.array([first_item, second_item]),
            )
            widths, heights = (size[:, 2:] - size[:, :2]).T
            measures = (
                np.log(heights[1] / heights[0]),
                np.arctan2(dy, dx),
                (second_item[0] - first_item[2]) / widths.max(),
            )
            return is_within_intervals(np.array([measures]), MODEL.pair_intervals)[0]
        if len(sequence) == 3:
            return is_within_intervals(measure_text_lines(self.tau(sequence)), MODEL.triplet_intervals)[0]
        return self.compute_max_distance(sequence) < self.theta

    def enumerate_sequences(self):
        """Equation 3, level by level."""
        level = [(region,) for region in range(len(self.box))]
        while level:
            yield from level
            joined = ((*a, b[-1]) for a, b in itertools.product(level, level) if a[1:] == b[:-1] and b[-1] not in a)
            level = list(filter(self.is_valid, joined))


def create_letter_row(rng, count, jitter):
    corner = np.stack([rng.permutation(count) * 14 + rng.uniform(0, 8, count), rng.normal(50, jitter, count)], axis=1)
    return create_regions(np.hstack([corner, corner + rng.uniform((10, 16), (14, 26), (count, 2))]))


@pytest.mark.parametrize("seed", range(10))
def test_v2_matches_reference(seed):
    regions = create_letter_row(np.random.default_rng(seed), 9, 2)
    expected = set(filter(ReferenceSearch(regions.box, 0).is_valid, itertools.permutations(range(9), 2)))
    assert set(zip(*find_neighbors(regions, np.arange(9), MODEL.pair_intervals), strict=True)) == expected


@pytest.mark.parametrize("seed", range(10))
def test_max_distance_matches_reference(seed):
    box = create_letter_row(np.random.default_rng(seed), 14, 4).box
    segments = np.split(np.arange(14), [1, 4, 8])
    expected = np.array([ReferenceSearch(box, 0).compute_max_distance(tuple(segment)) for segment in segments])
    for floor in 0.0, 0.9 * expected.max():
        lines = compute_max_distance(box, RegionSequences(np.arange(14), np.array([1, 3, 4, 6])), floor)
        np.testing.assert_allclose(lines, np.maximum(expected, floor), rtol=1e-5)


@pytest.mark.parametrize("theta", [0.5, THETA])
@pytest.mark.parametrize("seed", range(10))
def test_search_returns_valid_and_longest_sequences(seed, theta):
    rng = np.random.default_rng(seed)
    regions, score = create_letter_row(rng, 8, 3), rng.random(8)
    lines = list(map(tuple, run_search(regions, score, theta)[1]))
    reference = ReferenceSearch(regions.box, theta)
    sequences = set(reference.enumerate_sequences())
    assert lines and set(lines) <= sequences
    assert len(set().union(*lines)) == sum(map(len, lines))

    def compute_length(sequence):
        return (BASE_LENGTH + score[list(sequence)]).sum() * (len(sequence) > 2)

    reference.compute_max_distance = lambda path: reference.compute_distance(path[-4:-1], path[-3:])
    if (longest_path := max(reference.enumerate_sequences(), key=compute_length)) in sequences:
        assert max(lines, key=compute_length) == longest_path == max(sequences, key=compute_length)


def test_arc_is_split_although_adjacent_triplets_agree():
    regions = create_regions([(x, y, x + 12, y + 20) for x in range(-90, 91, 15) for y in [x * x / 400]])
    reference = ReferenceSearch(regions.box, theta := THETA)
    assert all(
        reference.compute_distance((start, start + 1, start + 2), (start + 1, start + 2, start + 3)) < theta
        for start in range(10)
    )
    _, lines = run_search(regions, np.ones(13))
    assert len(lines) > 1 and sum(map(len, lines)) == 13
    assert all(reference.compute_max_distance(tuple(segment)) < theta for segment in lines)


def test_path_with_nested_regions_is_split_at_widest_gap():
    regions = create_regions([(x, 0, x + 10, 20) for x in (0, 40, 12, 28)], [2, 2, 3, 4])
    segments = verify_sequences(regions, RegionSequences.from_rows(np.array([[0, 2, 3, 1]])), THETA, 3)
    assert (segments.members.tolist(), segments.lengths.tolist()) == ([0, 2, 3, 1], [2, 2])


def test_nested_regions_are_never_both_accepted():
    # Each letter holds a smaller region in its right half, which would pass for its neighbor.
    box = [segment for x in range(0, 120, 24) for segment in ((x, 0, x + 20, 24), (x + 16, 2, x + 20, 24))]
    regions = create_regions(box, np.repeat(np.arange(2, 11, 2), 2))
    pairs, lines = run_search(regions, np.tile([0.9, 0.5], 5))
    assert not (pairs.left // 2 == pairs.right // 2).any()
    assert lines == [[0, 2, 4, 6, 8]]


def test_second_pass_recovers_rejected_letter():
    rendered = render_text_image("NUMBER")
    regions = find_regions(ArrayPicture(rendered.pixels), MODEL.prefilter)
    score = score_characters(regions, MODEL.characters)
    last = regions.box[:, 2] > rendered.boxes[0, 2] - 5
    score[last] *= 0.01
    assert {5, 6} <= set(search_two_passes(regions, score, MODEL, Mser()).lengths.tolist())


def render_noise(side_length):
    return np.random.default_rng(0).integers(0, 256, (side_length, side_length, 3), np.uint8)


def render_foliage(side_length):
    return cv2.resize(render_noise(side_length // 5), (side_length, side_length), interpolation=cv2.INTER_CUBIC)


def render_fence(side_length):
    bars = (np.arange(side_length) % 4 < 2) & (np.arange(side_length)[:, None] % 14 < 10)
    return np.repeat(bars[..., None] * np.uint8(255), 3, axis=2)


def render_dense_page(side_length):
    tile = render_text_image("noon menu sum\n" * 4, size=(100, 80), font_size=12, origin=(2, 2)).pixels
    return np.tile(tile, (side_length // 80 + 1, side_length // 100 + 1, 1))[:side_length, :side_length].copy()


def count_table_rows(pixels):
    """Return the size of each intermediate table. v2 and v3 receive every region, as if v1 rejected none."""
    regions = find_regions(ArrayPicture(pixels), MODEL.prefilter)
    score = score_characters(regions, MODEL.characters)
    rows = np.flatnonzero(compute_distinct_mask(regions, score))
    pairs = find_pairs(regions, score, rows, MODEL.pair_intervals, MODEL.links)
    triplets = find_triplets(regions, pairs, MODEL.triplet_intervals)
    assert len(triplets.first) <= MAX_LINKS * len(pairs.left) <= MAX_LINKS**2 * len(rows)
    lines = search_two_passes(regions, score, MODEL, Mser())
    neighbor_pairs = propose_words(regions, score, lines, MODEL, pixels.shape[1::-1]).neighbor_pairs
    return np.array([len(score), len(pairs.left), len(triplets.first), len(lines.members), len(neighbor_pairs.source)])


@pytest.mark.parametrize("render_image", [render_noise, render_foliage, render_fence, render_dense_page])
def test_table_sizes_are_linear_in_pixel_count(render_image):
    pixels = render_image(330)  # no channel is reduced at this size
    small, large = (
        count_table_rows(pixels[:82]),
        count_table_rows(pixels),
    )  # equally wide, since the image border truncates lines
    assert large[0] > 1000
    # Four times the pixels. A cost that grew with the square would be 16 times.
    assert (large < 7 * small + 500).all()
