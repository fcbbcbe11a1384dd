import numpy as np
import pytest

from textloc.core.geometry import (
    boxes_to_quads,
    compute_bounding_boxes,
    compute_enclosing_quad,
    compute_quad_angles,
    compute_quad_sizes,
)
from textloc.core.geometry_kernels import clip_quads, measure_quads
from textloc.core.line_grouping import group_words_into_lines
from textloc.core.words import Words
from textloc.layout.reading_order import sort_words


def rotate_quads(quads, degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return quads @ np.array([[cos, sin], [-sin, cos]], np.float32)


def create_page_quads(random, rows=5, words=4):
    """Return the quads of a page in reading order."""
    boxes = []
    for row in range(rows):
        x = random.uniform(0, 30)
        for length in random.uniform(15, 120, words):
            boxes.append((x, 40 * row, x + length, 40 * row + random.uniform(18, 24)))
            x += length + random.uniform(5, 15)
    return boxes_to_quads(np.array(boxes))


@pytest.mark.parametrize("seed", range(10))
def test_rotated_box_size_and_angle(seed):
    random = np.random.default_rng(seed)
    corner, size, degrees = random.uniform(-50, 50, 2), random.uniform(1, 90, 2), random.uniform(-179, 179)
    box = np.hstack([corner, corner + size])
    np.testing.assert_allclose(compute_bounding_boxes(boxes_to_quads(box)), box, atol=1e-4)
    quad = rotate_quads(boxes_to_quads(box), degrees)
    np.testing.assert_allclose(compute_quad_sizes(quad), size, rtol=1e-3)
    assert compute_quad_angles(quad) == pytest.approx(degrees, abs=0.01)
    np.testing.assert_allclose(compute_enclosing_quad(quad[None]), quad, atol=1e-2)
    expected = complex(*quad.mean(axis=0)), np.exp(1j * np.radians(degrees)), *size
    np.testing.assert_allclose(np.ravel(measure_quads(quad[None])), expected, atol=1e-2)


def test_clip_quads_flags_empty_quads():
    quads, has_area = clip_quads(
        boxes_to_quads(np.array([(-3, 2.4, 20.6, 70), (101, 5, 130, 20), (5, 5, 30, 5.4)])), 100, 50
    )
    assert compute_bounding_boxes(quads)[0].tolist() == [0, 2, 21, 50]
    assert has_area.tolist() == [True, False, False]


@pytest.mark.parametrize("seed", range(20))
def test_line_grouping_is_rotation_invariant(seed):
    random = np.random.default_rng(seed)
    quads, permutation = rotate_quads(create_page_quads(random), random.uniform(-180, 180)), random.permutation(20)
    lines = sorted(permutation[line].tolist() for line in group_words_into_lines(quads[permutation]))
    assert lines == np.arange(20).reshape(5, 4).tolist()


def test_wide_gap_or_height_change_ends_line():
    boxes = [(0, 0, 50, 20), (100, 0, 150, 20), (155, -20, 300, 40)]
    assert sorted(group_words_into_lines(boxes_to_quads(np.array(boxes)))) == [[0], [1], [2]]


def test_line_grouping_assigns_each_word_of_a_cycle_once():
    word = boxes_to_quads(np.array([-20, -310, 20, -290]))
    lines = group_words_into_lines(np.array([rotate_quads(word, degrees) for degrees in range(0, 360, 10)]))
    assert sorted(word for line in lines for word in line) == list(range(36))


@pytest.mark.parametrize("degrees", [0, 12, 90, 180, -90])
def test_sort_words_follows_page_rotation(degrees):
    random = np.random.default_rng(0)
    words = Words.from_detections(
        rotate_quads(create_page_quads(random), degrees), np.repeat(random.permutation(5) * 7, 4), np.arange(20)
    )
    ordered = sort_words(words[random.permutation(20)])
    assert ordered.score.tolist() == list(range(20))
    assert ordered.line.tolist() == np.repeat(range(5), 4).tolist()
