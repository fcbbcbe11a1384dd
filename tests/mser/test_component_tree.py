"""Tests of the component tree against thresholding at every level."""

import numpy as np
import pytest
from scipy import ndimage

from textloc.methods.mser.component_tree import build_tree


def extract_reference_regions(channel, step):
    """Every distinct component of every threshold, as {mask's bytes: (lowest level, mask)}."""
    regions = {}
    for level in np.unique(channel // step):
        labels, count = ndimage.label(channel // step <= level)
        for label in range(1, count + 1):
            regions.setdefault((labels == label).tobytes(), (level, labels == label))
    return regions


def measure_region(channel, mask):
    ys, xs = np.nonzero(mask)
    padded = np.pad(mask, 1).astype(int)
    gray = channel.astype(int)
    steps = (-np.diff(gray, axis=axis) * np.diff(mask.astype(int), axis=axis) for axis in (0, 1))
    return {
        "box": [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1],
        "area": mask.sum(),
        "x_sum": xs.sum(),
        "y_sum": ys.sum(),
        "gray_sum": gray[mask].sum(),
        "vertical_edges": np.abs(np.diff(padded, axis=1)).sum(),
        "horizontal_edges": np.abs(np.diff(padded, axis=0)).sum(),
        "euler": 2 - ndimage.label(1 - padded, np.ones((3, 3)))[1],
        "edge_sum": sum(step.sum() for step in steps),
    }


def create_random_channel(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 14, 2)
    palette = np.append(rng.integers(0, 256, rng.choice([0, 1, 3, 40])), rng.choice([0, 255]))
    channel = rng.choice(palette, shape).astype(np.uint8)
    return ndimage.uniform_filter(channel, 2) if seed % 3 == 0 else channel


@pytest.mark.parametrize("step", [1, 8, 50])
def test_tree_equals_thresholding(step):
    for seed in range(60):
        channel = create_random_channel(seed)
        tree = build_tree(channel, step)
        expected = extract_reference_regions(channel, step)
        masks = [(tree.pixel_node >= node) & (tree.pixel_node < end) for node, end in enumerate(tree.end)]
        assert sorted(mask.tobytes() for mask in masks) == sorted(expected)
        for node, mask in enumerate(masks):
            assert tree.level[node] == expected[mask.tobytes()][0]
            for name, value in measure_region(channel, mask).items():
                assert np.array_equal(getattr(tree, name)[node], value), (seed, name)
            if node:
                ancestors = [
                    candidate for candidate, outer in enumerate(masks) if candidate != node and outer[mask].all()
                ]
                assert tree.parent[node] == min(ancestors, key=lambda candidate: tree.area[candidate])


def test_build_tree_accepts_strided_read_only_channel():
    pixels = np.random.default_rng(0).integers(0, 256, (9, 11, 3), np.uint8)
    pixels.flags.writeable = False
    assert np.array_equal(build_tree(pixels[..., 1]).pixel_node, build_tree(pixels[..., 1].copy()).pixel_node)
