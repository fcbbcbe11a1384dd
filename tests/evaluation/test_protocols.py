import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from protocol_cases import make_protocol_case

from textloc import TextlocError
from textloc.core.geometry import boxes_to_quads
from textloc.evaluation.labels import Labels
from textloc.evaluation.overlaps import compute_box_overlaps, compute_quad_overlaps
from textloc.evaluation.protocols import PROTOCOLS, aggregate_metrics, score_image


def make_quads(*boxes):
    return boxes_to_quads(np.reshape(boxes, (-1, 4)))


def make_labels(*boxes, text=None, ignore=None):
    count = len(boxes)
    return Labels(
        make_quads(*boxes), np.array(text or ["a"] * count, object), np.array(ignore or [False] * count, bool)
    )


def test_icdar2003_divides_by_common_bounding_box():
    counts = score_image("icdar2003", make_labels([0, 0, 10, 10]), make_quads([5, 5, 15, 15], [50, 50, 60, 60]))
    assert counts.compute_metrics() == pytest.approx((1 / 18, 1 / 9, 2 / 27))


def test_icdar2003_averages_images_and_pooled_averages_words():
    boxes = [[20 * index, 0, 20 * index + 10, 10] for index in range(4)]
    image_counts = [
        score_image("pooled", make_labels(*boxes), make_quads(boxes[0])),
        score_image("pooled", make_labels(boxes[0]), make_quads(*boxes[:2])),
    ]
    assert aggregate_metrics("icdar2003", image_counts) == pytest.approx((0.75, 0.625, (0.4 + 2 / 3) / 2))
    assert aggregate_metrics("pooled", image_counts) == pytest.approx((2 / 3, 0.4, 0.5))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_empty_labels_or_detections(protocol):
    box = [0, 0, 10, 10]
    assert score_image(protocol, make_labels(), make_quads()).compute_metrics() == (1, 1, 1)
    assert score_image(protocol, make_labels(box), make_quads()).compute_metrics() == (0, 0, 0)
    assert score_image(protocol, make_labels(), make_quads(box), ["a"]).compute_metrics() == (0, 0, 0)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_ignored_words_and_their_detections_do_not_count(protocol):
    truth = make_labels([0, 0, 10, 10], [20, 0, 40, 10], [60, 0, 70, 10], ignore=[False, True, True])
    counts = score_image(protocol, truth, make_quads([0, 0, 10, 10], [22, 2, 26, 6]), np.array(["a", "b"]))
    assert counts == (1, 1, 1, 1)


@pytest.mark.parametrize("protocol", [protocol for protocol in PROTOCOLS if protocol != "found"])
def test_degenerate_box_matches_nothing(protocol):
    truth = make_labels([0, 0, 10, 10], [20, 0, 20, 10], [0, 0, 9, 9], ignore=[False, False, True])
    assert score_image(protocol, truth, make_quads([5, 5, 5, 5], [20, 0, 20, 10])) == (2, 2, 0, 0)


def test_deteval_credits_split_less_than_merge():
    line, halves = [[0, 0, 100, 10]], [[0, 0, 48, 10], [52, 0, 100, 10]]
    assert score_image("deteval", make_labels(*line), make_quads(*halves)).compute_metrics() == pytest.approx(
        (0.8, 0.8, 0.8)
    )
    assert score_image("deteval", make_labels(*halves), make_quads(*line)).compute_metrics() == (1, 1, 1)


def test_iou_is_one_to_one_and_strictly_above_a_half():
    truth = make_labels([0, 0, 10, 10])
    assert score_image("iou", truth, make_quads([0, 0, 10, 10], [0, 0, 10, 10])) == (1, 2, 1, 1)
    assert score_image("iou", truth, make_quads([0, 0, 20, 10])) == (1, 1, 0, 0)


@pytest.mark.parametrize(
    ("label", "recognized_text", "is_correct"),
    [
        ("Don't!", "DONT", True),
        ("Straße", "STRASSE", True),
        ("café", "cafe\u0301", True),
        ("café", "cafe", False),
        ("£5", "$5", False),
        ("exit", None, False),
    ],
)
def test_end_to_end_ignores_case_and_punctuation_only(label, recognized_text, is_correct):
    box = [0, 0, 10, 10]
    assert (
        score_image("end-to-end", make_labels(box, text=[label]), make_quads(box), np.array([recognized_text]))
        .compute_metrics()
        .f
        == is_correct
    )


def test_end_to_end_excludes_untranscribed_labels():
    boxes = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]
    truth = make_labels(*boxes, text=["a", None, None])
    assert score_image("end-to-end", truth, make_quads(*boxes[:2]), np.array(["a", "b"])) == (1, 1, 1, 1)


@pytest.mark.parametrize(
    ("protocol", "slant", "expected"),
    [("deteval", 0, (0.828125, 0.6707792208, 0.7411935126)), ("iou", 5, (0.4859550562, 0.5616883117, 0.5210843373))],
)
def test_metrics_equal_competition_scripts(protocol, slant, expected):
    """The expected values came from version 1.1 of the Robust Reading scripts, as pyxllib 4.53 carries them."""
    image_counts = [score_image(protocol, *make_protocol_case(seed, slant)) for seed in range(200)]
    assert aggregate_metrics(protocol, image_counts) == pytest.approx(expected, abs=1e-9)
    assert aggregate_metrics(protocol, image_counts[::-1]) == aggregate_metrics(protocol, image_counts)


def test_unknown_protocol():
    with pytest.raises(TextlocError, match="choose from icdar2003"):
        score_image("map", make_labels(), make_quads())


def make_simple_quad(rng):
    """Corners at growing angles around a point, often concave, in either direction."""
    angles = np.pi / 2 * (np.arange(4) + rng.uniform(0, 0.95, 4)) + rng.uniform(0, 7)
    corners = rng.uniform(40, 60, 2) + rng.uniform(3, 40, (4, 1)) * np.c_[np.cos(angles), np.sin(angles)]
    return corners[:: rng.choice([1, -1])].astype(np.float32)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_intersection_area_equals_pixel_count(seed):
    rng, zoom = np.random.default_rng(seed), 16
    first_quad, second_quad = make_simple_quad(rng), make_simple_quad(rng)
    masks = [
        cv2.fillPoly(np.zeros((1600, 1600), np.uint8), [np.int32(quad * zoom)], 1) for quad in (first_quad, second_quad)
    ]
    pixel_area = np.count_nonzero(masks[0] & masks[1]) / zoom**2
    assert compute_quad_overlaps(first_quad[None], second_quad[None]).intersection_area.sum() == pytest.approx(
        pixel_area, abs=10
    )
    self_overlap = compute_quad_overlaps(first_quad[None], first_quad[None])
    assert self_overlap.intersection_area == pytest.approx(self_overlap.label_area)


def test_self_intersecting_outline_matches_itself():
    outline = np.float32([[(0, 0), (50, 0), (90, 20), (90, 0), (50, 20), (0, 20)]])
    assert compute_quad_overlaps(outline, outline).iou == pytest.approx([1])


def test_box_overlaps_span_several_blocks():
    page = make_quads(*([x, y, x + 9, y + 9] for x in range(0, 300, 10) for y in range(0, 300, 10)))
    pairs = compute_box_overlaps(page, page[::-1])
    assert pairs.label_index.tolist() == pairs.detection_index[::-1].tolist() == list(range(900))
