import cv2
import numpy as np
import pytest
from scipy import ndimage

from textloc.methods.crf.graph_segmentation import segment_graph
from textloc.methods.crf.region_features import measure_regions
from textloc.methods.crf.region_merging import merge_regions
from textloc.methods.crf.segmentation import segment_image, sharpen_edges


def segment_reference(weights, threshold, min_size):
    """The textbook algorithm on a label array. `threshold` gives tau for a region's mask."""
    rows, columns, _ = weights.shape
    edges = [
        (int(weights[y, x, below]), (y, x), (y + below, x + 1 - below))
        for y, x, below in np.ndindex(weights.shape)
        if y + below < rows and x + 1 - below < columns
    ]
    edges.sort(key=lambda edge: edge[0])
    labels, internal_difference = np.arange(rows * columns).reshape(rows, columns), np.zeros(rows * columns)
    for weight, p, q in edges:
        a, b = labels[p], labels[q]
        if a != b and weight < min(internal_difference[r] + threshold(labels == r) for r in (a, b)):
            labels[labels == b], internal_difference[a] = a, weight
    for _, p, q in edges:
        if min((labels == labels[p]).sum(), (labels == labels[q]).sum()) < min_size:
            labels[labels == labels[q]] = labels[p]
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels.ravel()))}
    return np.vectorize(numbers.get)(labels)


def generate_weights(seed):
    random = np.random.default_rng(seed)
    return random.integers(0, random.choice([12, 60, 256]), (*random.integers(1, 14, 2), 2), np.uint8)


@pytest.mark.parametrize("seed", range(20))
def test_constant_scale_equals_reference_felzenszwalb(seed):
    weights, k, min_size = generate_weights(seed), (16.25, 64.25, 200.25)[seed % 3], 4 * (seed % 2)
    labels, count = segment_graph(weights, np.full(weights.shape[:2], k, np.float32), min_size)
    np.testing.assert_array_equal(labels, segment_reference(weights, lambda region: k / region.sum(), min_size))
    assert count == labels.max() + 1


@pytest.mark.parametrize("seed", range(10))
def test_threshold_uses_mean_scale_of_region(seed):
    weights = generate_weights(seed)
    tolerance = np.random.default_rng(seed).uniform(5, 150, weights.shape[:2]).astype(np.float32)
    expected = segment_reference(weights, lambda region: tolerance[region].mean() / region.sum(), 0)
    np.testing.assert_array_equal(segment_graph(weights, tolerance, 0)[0], expected)


def test_sharpening_converts_ramp_to_step():
    ramp = np.tile(np.array([0, 0, 0, 60, 190, 250, 250, 250], np.uint8)[:, None], (4, 1, 3))
    assert sharpen_edges(ramp)[1, :, 0].tolist() == [0, 0, 0, 0, 250, 250, 250, 250]


def build_layers(pixels):
    return merge_regions(pixels, *segment_image(pixels, np.ones((1, 1), np.float32)))


@pytest.mark.parametrize("seed", range(5))
def test_layers_are_nested_and_connected_with_correct_statistics(seed):
    pixels = cv2.blur(np.random.default_rng(seed).integers(0, 256, (30, 41, 3), np.uint8), (3, 3))
    layers = build_layers(pixels)
    finer = layers.labels
    for owner, box, area in zip(layers.owner, layers.box, layers.area, strict=True):
        regions = owner[layers.labels]
        np.testing.assert_array_equal(area, np.bincount(regions.ravel(), minlength=len(area)))
        np.testing.assert_array_equal(owner[finer], regions)
        for region in np.unique(regions):
            ((rows, columns),) = ndimage.find_objects(ndimage.label(regions == region)[0])
            assert box[region].tolist() == [columns.start, rows.start, columns.stop, rows.stop]
        finer = regions
    assert np.count_nonzero(layers.area[-1]) < np.count_nonzero(layers.area[0])


def test_two_shade_bar_merges_without_background():
    pixels = np.full((60, 40, 3), 240, np.uint8)
    pixels[10:30, 15:25], pixels[30:50, 15:25] = 20, 60
    layers = build_layers(pixels)
    upper, lower = layers.labels[20, 20], layers.labels[40, 20]
    assert layers.owner[0, upper] != layers.owner[0, lower]
    assert layers.box[-1, layers.owner[-1, upper]].tolist() == [15, 10, 25, 50]


@pytest.mark.parametrize("zoom", [1, 5])
def test_region_features_are_scale_invariant(zoom):
    pixels = np.full((40, 40, 3), (250, 240, 230), np.uint8)
    pixels[6:34, 10:30] = (10, 20, 30)
    pixels[11:29, 15:25] = (250, 240, 230)
    pixels = pixels.repeat(zoom, axis=0).repeat(zoom, axis=1)
    layers = build_layers(pixels)
    region = layers.owner[0, layers.labels[7 * zoom, 11 * zoom]]
    features = measure_regions(pixels, layers, np.array([0]), np.array([region], np.int64))
    size, bit_quads, zones, runs, profiles, ridge, foreground, ring, _, ring_histogram = (
        column[0] for column in features
    )
    assert size.tolist() == [20, 28]
    assert zones.sum() == foreground[0] == 28 * 20 - 18 * 10 and zones[2, 2] == 0
    assert bit_quads[[1, 2, 4, 8]].sum() == bit_quads[[7, 11, 13, 14]].sum() == 4
    assert runs.sum() == 28 + 18 and (profiles == 20).all()
    assert ridge[1] / ridge[0] == pytest.approx(5, abs=0.7)
    assert (foreground[1:4] / foreground[0]).tolist() == [10, 20, 30] and (ring[1:4] / ring[0]).tolist() == [
        250,
        240,
        230,
    ]
    assert ring_histogram.tolist() == [0, ring[0], 0, 0]
