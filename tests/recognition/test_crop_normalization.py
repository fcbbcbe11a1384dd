import numpy as np
import pytest

from textloc.core.geometry import boxes_to_quads
from textloc.core.resampling import rectify_quad
from textloc.recognition.crop_normalization import project_to_gray


@pytest.mark.parametrize("turns", range(4))
def test_rectify_quad_matches_slicing(turns):
    pixels = np.random.default_rng(turns).integers(0, 256, (40, 60, 3), np.uint8)
    expected = np.rot90(pixels[5:25, 10:50], turns)
    quad = np.roll(boxes_to_quads(np.array([10, 5, 50, 25])), -turns, axis=0)
    np.testing.assert_array_equal(rectify_quad(pixels, quad, *expected.shape[:2]), expected)


def test_rectify_quad_averages_when_downscaling():
    pixels = np.zeros((128, 128, 3), np.uint8)
    pixels[::2] = 200
    assert np.abs(rectify_quad(pixels, boxes_to_quads(np.array([0, 0, 128, 128])), 32, 32).astype(int) - 100).max() <= 1


@pytest.mark.parametrize("seed", range(10))
def test_project_to_gray_matches_pca(seed):
    random = np.random.default_rng(seed)
    colors = random.integers(0, 256, (2, 3))
    crop = (colors[random.integers(0, 2, (32, 50))] + random.normal(0, 2, (32, 50, 3))).clip(0, 255).astype(np.uint8)
    points = crop.reshape(-1, 3).astype(float)
    axis = np.linalg.eigh(np.cov(points.T))[1][:, -1]
    assert abs(np.corrcoef(points @ axis, project_to_gray(crop).ravel())[0, 1]) > 0.99


def test_project_to_gray_keeps_isoluminant_contrast():
    crop = np.full((32, 32, 3), (200, 50, 40), np.uint8)
    crop[:, 16:] = (20, 142, 40)
    assert np.ptp(project_to_gray(crop)) > 100
