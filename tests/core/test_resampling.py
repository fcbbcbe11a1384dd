import numpy as np
import pytest

from textloc.core.resampling import MAX_SIDE_LENGTH, sample_quad


@pytest.mark.parametrize("is_tall", [False, True])
@pytest.mark.parametrize(("start", "end"), [(0, 70_000), (40_000, 40_100), (69_990, 70_000)])
def test_sample_quad_supports_images_beyond_opencv_size_limit(start, end, is_tall):
    pixels = np.random.default_rng(0).integers(0, 256, (4, 70_000, 3), np.uint8)
    assert pixels.shape[1] > 2 * MAX_SIDE_LENGTH
    halved = pixels[:, start:end].reshape(2, 2, -1, 2, 3).mean(axis=(1, 3))
    quad = np.array([(start, 0), (end, 0), (end, 4), (start, 4)])
    if is_tall:
        pixels, halved, quad = pixels.swapaxes(0, 1).copy(), halved.swapaxes(0, 1), quad[[0, 3, 2, 1], ::-1]
    np.testing.assert_allclose(sample_quad(pixels, quad, *halved.shape[:2]), halved, atol=1)
