from itertools import pairwise

import cv2
import numpy as np
import pytest
from synthetic_images import render_text_image

from textloc.core.geometry import boxes_to_quads, compute_quad_angles, compute_quad_sizes
from textloc.methods.hybrid import detection_model, stroke_density
from textloc.methods.hybrid.candidates import WordCandidates, decode_words
from textloc.methods.hybrid.connected_components import find_components
from textloc.methods.hybrid.detector import compute_flip_mask
from textloc.methods.hybrid.nms import merge_candidates
from textloc.methods.hybrid.output_channels import OutputChannel
from textloc.methods.hybrid.refinement_regions import RegionColumn, find_unresolved_regions, merge_regions
from textloc.settings import Settings
from textloc.training.detection_targets import build_target_maps


def create_ideal_maps(quads, curve_offset=0.0):
    quads, count = quads.astype(float), len(quads)
    maps = build_target_maps(quads, np.full(count, curve_offset), np.ones(count), 512, 512)[
        ..., : len(OutputChannel)
    ].copy()
    maps[..., [OutputChannel.TEXT_KERNEL, OutputChannel.SMALL_TEXT]] = 12 * (
        maps[..., [OutputChannel.TEXT_KERNEL, OutputChannel.SMALL_TEXT]] - 0.5
    )
    return maps


def decode_maps(maps):
    return decode_words(maps, (0.0, 0.0, 1.0, 1.0), 0.5)


def create_rotated_quad(length, height, angle, center):
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return boxes_to_quads(np.array([-length, -height, length, height]) / 2) @ rotation + center


def create_candidates(quads, score, height=30.0, curve_offset=0.0):
    quads = np.asarray(quads if np.ndim(quads) == 3 else boxes_to_quads(np.array(quads)), float)
    columns = score, height, np.divide(*compute_quad_sizes(quads)), curve_offset
    return WordCandidates(quads, *(np.broadcast_to(column, len(quads)).astype(float) for column in columns))


@pytest.mark.parametrize("seed", range(30))
def test_decode_words_recovers_quad_from_target_maps(seed):
    random = np.random.default_rng(seed)
    height = random.uniform(10, 70)
    quad = create_rotated_quad(
        height * random.uniform(0.4, 6), height, random.uniform(-1.5, 1.5), random.uniform(240, 270, 2)
    )
    actual = decode_maps(create_ideal_maps(quad[None]))
    assert actual.curve_offset.tolist() == [0]
    np.testing.assert_allclose(actual.quad[0], quad, atol=0.06 * height)
    assert actual.height[0] == pytest.approx(height, rel=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_decode_words_recovers_chord_and_curve_offset(seed):
    random = np.random.default_rng(seed)
    height, aspect_ratio = random.uniform(14, 40), random.uniform(4, 9)
    curve_offset = random.choice([-1, 1]) * random.uniform(0.05, 0.2) * aspect_ratio
    quad = create_rotated_quad(height * aspect_ratio, height, random.uniform(-1.3, 1.3), (256, 256))
    actual = decode_maps(create_ideal_maps(quad[None], curve_offset))
    assert actual.curve_offset.tolist() == [pytest.approx(curve_offset, abs=0.1)]
    np.testing.assert_allclose(actual.quad[0], quad, atol=0.2 * height)


def test_adjacent_words_stay_separate_and_small_text_yields_region():
    maps = create_ideal_maps(boxes_to_quads(np.array([(20, 20, 120, 44), (127, 20, 200, 44), (300, 300, 360, 304)])))
    assert len(decode_maps(maps).quad) == 2
    (region,) = find_unresolved_regions(maps, 10.0, -1.6, 0.6)
    np.testing.assert_allclose(region[:4], (300, 300, 360, 304), atol=4)
    assert np.exp(region[RegionColumn.LOG_HEIGHT]) == pytest.approx(4)
    assert not len(find_unresolved_regions(maps, 2.0, -1.6, 0.6))


@pytest.mark.parametrize("seed", range(20))
def test_merged_regions_cover_inputs_without_overlap(seed):
    random = np.random.default_rng(seed)
    corner = random.uniform(0, 900, (random.integers(1, 80), 2))
    regions = np.hstack([corner, corner + random.uniform(4, 50, corner.shape), random.uniform(1, 2, corner.shape)])
    actual = merge_regions(regions, 10.0)
    low, high = actual[:, None, :2], actual[:, None, 2:4]
    assert ((low <= regions[:, :2] - (20, 10)) & (high >= regions[:, 2:4] + (20, 10))).all(axis=2).any(axis=0).all()
    assert ((low < actual[:, 2:4]) & (high > actual[:, :2])).all(axis=2).sum() == len(actual)
    mean_heights = (
        np.average(table[:, RegionColumn.LOG_HEIGHT], weights=table[:, RegionColumn.WEIGHT])
        for table in (regions, actual)
    )
    assert np.isclose(*mean_heights)


@pytest.mark.parametrize("seed", range(10))
def test_stroke_density_matches_numpy_reference(seed):
    random = np.random.default_rng(seed)
    cell_size, (rows, columns) = stroke_density.SAMPLED_ROWS_PER_CELL, random.integers(1, 6, 2)
    pixels = random.choice(
        np.uint8([0, 200, 203, 255]), (rows * cell_size, columns * cell_size, 3), p=(0.1, 0.4, 0.4, 0.1)
    )
    before, middle, after = (pixels[:, start:][:, : columns * cell_size - 4].astype(int) for start in (0, 2, 4))
    beyond = np.maximum(middle - np.maximum(before, after), np.minimum(before, after) - middle)
    strokes, uniform = (
        np.pad(mask, ((0, 0), (2, 2), (0, 0))).reshape(rows, cell_size, columns, -1).mean(axis=(1, 3))
        for mask in (
            beyond > stroke_density.STROKE_CONTRAST,
            np.ptp([before, middle, after], axis=0) < stroke_density.UNIFORM_CONTRAST,
        )
    )
    expected = np.minimum(strokes, uniform / stroke_density.UNIFORM_SAMPLES_PER_STROKE)
    np.testing.assert_allclose(stroke_density.compute_stroke_density(pixels, cell_size), expected)


def test_nms_prefers_word_to_fragments():
    fragments = create_candidates([(0, 0, 90, 125), (200, 0, 290, 125), (0, 200, 400, 325)], 0.8, 125)
    merged = merge_candidates([fragments, create_candidates([(0, 0, 400, 125)], 0.9)])
    assert merged.quad[:, 2].tolist() == [[400, 125], [400, 325]]


def test_nms_measures_overlap_along_curve():
    merged = merge_candidates(
        [
            create_candidates([(0, 100, 300, 130)], 0.9, curve_offset=-2),
            create_candidates([(120, 40, 180, 70), (120, 100, 180, 130)], 0.8),
        ]
    )
    assert merged.quad[:, 0].tolist() == [[0, 100], [120, 100]]


@pytest.mark.parametrize("seed", range(10))
def test_nms_suppresses_only_covered_candidates(seed):
    random = np.random.default_rng(seed)
    quads = np.array(
        [create_rotated_quad(90, 20, random.uniform(-1.5, 1.5), random.uniform(0, 300, 2)) for _ in range(90)]
    )
    scores = random.uniform(0.5, 1, len(quads))
    merged = merge_candidates([create_candidates(quads, scores)])
    for quad, score in zip(np.float32(quads), scores, strict=True):
        better = np.float32(merged.quad[merged.score > score])
        covered = sum(cv2.intersectConvexConvex(quad, other)[0] for other in better) / (90 * 20)
        assert covered < 0.46 if score in merged.score else covered > 0.34


def test_tiled_inference_matches_untiled(monkeypatch):
    pixels = render_text_image("Tiles meet here\nand leave no seam", size=(610, 333), font_size=30).pixels
    model = detection_model.DetectionModel(Settings().get_model_path("locator.onnx"))
    untiled = model(pixels)
    monkeypatch.setattr(detection_model, "TILE_SIZE", 256)
    tiled = model(pixels)
    assert tiled.shape == untiled.shape
    np.testing.assert_allclose(decode_maps(tiled).quad, decode_maps(untiled).quad, atol=2)


@pytest.mark.parametrize("degrees", [(89, -89, 88, 0), (59, 61, -90, 90), (-61, -59, -63), (75, 77, -76, -74)])
def test_flip_mask_aligns_nearly_parallel_words(degrees):
    corners = np.exp(1j * np.radians(degrees))[:, None] * np.array([0, 30, 30 + 10j, 10j])
    angles = compute_quad_angles(quads := np.stack([corners.real, corners.imag], axis=-1)) + 180 * compute_flip_mask(
        quads
    )
    agreement = np.cos(np.radians(angles[:, None] - angles))
    assert (agreement[np.abs(agreement) > 0.99] > 0).all()


@pytest.mark.parametrize("seed", range(20))
def test_find_components_matches_opencv(seed):
    random = np.random.default_rng(seed)
    values, threshold = random.normal(size=random.integers(1, 30, 2)).astype(np.float32), random.uniform(-1, 2)
    count, labels = cv2.connectedComponents((values > threshold).astype(np.uint8), connectivity=4)
    cells, ends = find_components(values, threshold)
    groups = [sorted(cells[start:stop].tolist()) for start, stop in pairwise(ends)]
    assert sorted(groups) == sorted(np.flatnonzero(labels == label).tolist() for label in range(1, count))


def test_nms_suppresses_candidate_containing_smaller_words():
    boxes = np.array([(50, 50, 200, 80), (50, 120, 200, 150), (0, 0, 260, 240)])
    merged = merge_candidates([create_candidates(boxes, [0.9, 0.9, 0.75])])
    np.testing.assert_array_equal(merged.quad, boxes_to_quads(boxes[:2]))
