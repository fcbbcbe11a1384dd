import numpy as np
import pytest
from synthetic_images import render_text_image

from textloc.methods.crf import trace
from textloc.methods.crf.hog import CELL, CHANNELS, PYRAMID_STEP, WINDOW, build_hog_pyramid, compute_hog_integral
from textloc.methods.crf.regions import MAP_STEP, TEXT_HEIGHT
from textloc.methods.crf.waldboost import BINS, NOISE_FLOOR, STRIDE_CELLS, WINDOW_CELLS, WaldBoost, score_windows
from textloc.picture import ArrayPicture


def differentiate_integral(integral):
    return np.diff(np.diff(integral, axis=0), axis=1)


def compute_reference_hog(planes):
    """Equation 1, with each gradient solved for on the two directions that enclose it."""
    planes = planes.astype(float)
    dx, dy = planes[:, 1:-1, 2:] - planes[:, 1:-1, :-2], planes[:, 2:, 1:-1] - planes[:, :-2, 1:-1]
    components = np.zeros((*dx.shape, 4))
    for index in np.ndindex(dx.shape):
        sector = int(np.arctan2(dy[index], dx[index]) // (np.pi / 4))
        angles = np.array([sector, sector + 1]) * np.pi / 4
        components[index][[sector % 4, (sector + 1) % 4]] = np.linalg.solve(
            [np.cos(angles), np.sin(angles)], [dx[index], dy[index]]
        )
    values = np.sqrt(np.square(components).mean(axis=0))
    rows, columns = values.shape[0] // CELL, values.shape[1] // CELL
    return values[: rows * CELL, : columns * CELL].reshape(rows, CELL, columns, CELL, 4).sum(axis=(1, 3))


@pytest.mark.parametrize("shape", [(3, 12, 14), (3, 9, 21), (1, 11, 8)])
def test_hog_equals_equation_1(shape):
    planes = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    cells = differentiate_integral(compute_hog_integral(planes))
    np.testing.assert_allclose(cells[..., :4], compute_reference_hog(planes), atol=0.51)
    np.testing.assert_array_equal(cells[..., 4], cells[..., :4].sum(axis=2))


def test_hog_detects_isoluminant_edge():
    planes = np.zeros((3, 10, 10), np.uint8)
    planes[0, :, :5] = planes[1, :, 5:] = 200
    horizontal, *others, _ = compute_hog_integral(planes)[-1, -1]
    assert horizontal > 0 and others == [0, 0, 0]


def test_pyramid_ends_at_window_size():
    levels = list(build_hog_pyramid(np.zeros((60, 90, 3), np.uint8)))
    assert [level.scale for level in levels] == pytest.approx([PYRAMID_STEP**n for n in range(len(levels))])
    assert (levels[-1].integral.shape[0] - 1) * CELL == WINDOW


@pytest.mark.parametrize("seed", range(4))
def test_waldboost_equals_per_window_reference(seed):
    random, count = np.random.default_rng(seed), 12
    integral = compute_hog_integral(random.integers(0, 256, (3, 40, 51), np.uint8))
    start = random.integers(0, 4, (count, 2, 2))
    rectangle = np.dstack(
        [start, start + random.integers(1, 6, start.shape), random.integers(CHANNELS, size=(count, 2))]
    )
    low, gain = np.zeros((count, 2), np.float32), random.uniform(10, 200, (count, 2)).astype(np.float32)
    vote = random.normal(0, 1, (count, BINS, BINS)).astype(np.float32)
    vote -= vote.mean(axis=(1, 2), keepdims=True)
    cells = differentiate_integral(integral)
    shape = [(side - WINDOW_CELLS) // STRIDE_CELLS + 1 for side in cells.shape[:2]]
    sums = np.empty((*shape, count))
    for row, column in np.ndindex(*shape):
        window = cells[row * STRIDE_CELLS :, column * STRIDE_CELLS :][:WINDOW_CELLS, :WINDOW_CELLS]
        features = [[window[y0:y1, x0:x1, c].sum() for x0, y0, x1, y1, c in pair] for pair in rectangle]
        bins = ((features / (window[..., -1].sum() + NOISE_FLOOR) - low) * gain).clip(0, BINS - 1).astype(int)
        sums[row, column] = np.cumsum(vote[np.arange(count), *bins.T])
    reject_below = (np.quantile(sums, 0.1, axis=(0, 1)) - 0.01).astype(np.float32)
    survives = (sums >= reject_below).all(axis=2)
    assert 0 < survives.sum() < survives.size

    scores = score_windows(integral, WaldBoost(rectangle, low, gain, vote, reject_below))
    np.testing.assert_allclose(scores, np.where(survives, sums[..., -1], -np.inf), atol=1e-4)


@pytest.mark.parametrize("font_size", [24, 48, 96])
def test_text_maps_estimate_position_and_scale(font_size):
    rendered = render_text_image("Harbour", font_size=font_size)
    maps = trace(ArrayPicture(rendered.pixels)).maps
    x0, y0, x1, y1 = rendered.boxes[0]
    index = int((y0 + y1) / 2 / MAP_STEP), int((x0 + x1) / 2 / MAP_STEP)
    assert maps.confidence[index] > 0.8 and maps.confidence[5, 5] < 0.2
    assert maps.scale[index] * TEXT_HEIGHT == pytest.approx(y1 - y0, rel=0.4)
