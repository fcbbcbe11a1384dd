import numpy as np
import pytest

from textloc.core.geometry import boxes_to_quads
from textloc.picture import ArrayPicture
from textloc.recognition.crop_extraction import CropSpec, extract_crop
from textloc.recognition.crop_normalization import CROP_HEIGHT, EDGE_UNIT, NOISE_FLOOR, TIMESTEP_WIDTH, standardize_crop
from textloc.recognition.recognition_model import (
    TEXT_ODDS,
    compute_class_probs,
    pool_timesteps,
    project_quad,
    regress_quad,
)
from textloc.recognition.scripts import TimestepClass


def create_transforms(timestep_count):
    """Return the transforms of a horizontal crop at (10, 20), with 2 image pixels per crop pixel."""
    return np.array([(10 + 20j + 2 * TIMESTEP_WIDTH * step, 2, 2j) for step in range(timestep_count)])


@pytest.mark.parametrize("seed", range(5))
def test_class_probs_match_softmax_and_pool_by_mean(seed):
    logits = np.random.default_rng(seed).normal(0, 1, (20, len(TimestepClass))).astype(np.float32)
    class_probs, expected = compute_class_probs(logits), np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    negative = expected[:, [TimestepClass.UPSIDE_DOWN, TimestepClass.NON_TEXT]].sum(axis=1)
    np.testing.assert_allclose(class_probs[:, :TEXT_ODDS], expected, atol=1e-5)
    np.testing.assert_allclose(class_probs[:, TEXT_ODDS], np.log((1 - negative) / negative), atol=1e-4)
    np.testing.assert_allclose(
        pool_timesteps(class_probs, np.array([(3, 11)]))[0], class_probs[3:11].mean(axis=0), atol=1e-5
    )


def test_project_quad_returns_timesteps():
    assert project_quad(
        create_transforms(9), 2, boxes_to_quads(np.array((10 + 6 * TIMESTEP_WIDTH, 0, 10 + 14 * TIMESTEP_WIDTH, 9)))
    ) == (3, 7)


def test_regress_quad_with_unanimous_votes():
    edge_votes, quad = np.zeros((12, 8), np.float32), np.empty((4, 2), np.float32)
    edge_votes[:, [0, 2]] = ((8, 40) - (np.arange(12)[:, None] + 0.5) * TIMESTEP_WIDTH) / EDGE_UNIT
    regress_quad(edge_votes, create_transforms(12), 0, 12, np.array([3, 8]), quad)
    np.testing.assert_allclose(quad, boxes_to_quads(np.array([26, 28, 90, 76])), atol=1e-3)


def test_regress_quad_ignores_interior_end_votes():
    edge_votes, quad = np.zeros((24, 8), np.float32), np.empty((4, 2), np.float32)
    edge_votes[:, [0, 2]] = ((8, 88) - (np.arange(24)[:, None] + 0.5) * TIMESTEP_WIDTH) / EDGE_UNIT
    edge_votes[12, [0, 2]], edge_votes[12, [4, 6]] = 0, 9
    regress_quad(edge_votes, create_transforms(24), 0, 24, np.array([3, 8, 15, 20]), quad)
    np.testing.assert_allclose(quad, boxes_to_quads(np.array([26, 28, 186, 76])), atol=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_standardize_crop_writes_only_its_columns(seed):
    gray = np.random.default_rng(seed).integers(0, 50 * seed + 1, (CROP_HEIGHT, 20), np.uint8)
    standardize_crop(gray, strip := np.zeros((CROP_HEIGHT, 40), np.float32), 8)
    expected = np.pad((gray - gray.mean()) / (gray.std() + NOISE_FLOOR), ((0, 0), (8, 12)))
    np.testing.assert_allclose(strip, expected, atol=1e-5)


@pytest.mark.parametrize("curve_offset", [-60, -15, 15, 60])
def test_extract_crop_straightens_arc(curve_offset):
    half_chord, ys, xs = 100, *np.indices((400, 400)) + 0.5
    radius = (half_chord**2 + curve_offset**2) / (2 * curve_offset)
    ring = np.abs(np.hypot(xs - 200, ys - (200 + curve_offset - radius)) - abs(radius)) < 4
    image = ArrayPicture(np.dstack([ring.astype(np.uint8) * 255] * 3))
    gray = extract_crop(
        image, CropSpec(boxes_to_quads(np.array([100, 188, 300, 212])), curve_offset=curve_offset), 1.0
    ).gray
    np.testing.assert_allclose(np.arange(CROP_HEIGHT) @ gray / gray.sum(axis=0), (CROP_HEIGHT - 1) / 2, atol=1)


def test_extract_crop_unstacks_vertical_glyphs():
    pixels = np.zeros((130, 60, 3), np.uint8)
    for index, level in enumerate((80, 160, 240)):
        pixels[20 + 30 * index : 30 + 30 * index, 18:42] = level  # a bar along the top of each glyph
    downwards = np.array([(42, 20), (42, 110), (18, 110), (18, 20)], np.float32)
    gray = extract_crop(ArrayPicture(pixels), CropSpec(downwards, glyph_boundaries=(1 / 3, 2 / 3)), 1.0).gray
    np.testing.assert_allclose(gray[6, np.array([1, 3, 5]) * gray.shape[1] // 6], (80, 160, 240), atol=2)
    assert not gray[20:-4].any()
