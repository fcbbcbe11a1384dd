from itertools import product

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from textloc.methods.crf.belief_propagation import propagate_beliefs
from textloc.methods.crf.line_grouping import find_spanning_forest, fit_line_slope
from textloc.methods.crf.neighbor_graph import (
    MAX_NEIGHBOR_DISTANCE,
    MAX_NEIGHBORS,
    compute_line_fitted_weights,
    find_neighbor_pairs,
)
from textloc.methods.crf.strokes import Strokes


def build_strokes(corners, sizes=(10, 20)):
    box = np.hstack([corners, np.add(corners, sizes)]).astype(np.float32)
    return Strokes(box, *[np.zeros(len(box))] * 5)


@pytest.mark.parametrize("seed", range(25))
def test_belief_propagation_equals_enumeration_on_trees(seed):
    random = np.random.default_rng(seed)
    count = random.integers(1, 9)
    pairs = np.array([(random.integers(node), node) for node in range(1, count)], np.int64).reshape(-1, 2)
    pairs = random.permutation(count)[random.permutation(pairs)]
    unary, binary = random.normal(0, 2, count), random.normal(0, 2, (len(pairs), 3))
    labelings = np.array(list(product((0, 1), repeat=count)))
    weight = np.exp(labelings @ unary + binary[np.arange(len(pairs)), labelings[:, pairs].sum(axis=2)].sum(axis=1))
    expected = np.log(weight @ labelings) - np.log(weight @ (1 - labelings))
    np.testing.assert_allclose(propagate_beliefs(unary, pairs, binary, count)[0], expected, atol=1e-9)


def test_belief_propagation_does_not_overflow():
    belief, _ = propagate_beliefs(np.array([900.0, -1.0]), np.array([[0, 1]]), np.array([[800.0, 0, 800]]), 2)
    assert belief[1] == pytest.approx(799)


@pytest.mark.parametrize("seed", range(10))
def test_neighbor_pairs_equal_brute_force(seed):
    random = np.random.default_rng(seed)
    cells = random.choice(100, MAX_NEIGHBORS + 1, replace=False)
    strokes = build_strokes(np.column_stack(np.divmod(cells, 10)) * 30, random.integers(12, 28, (len(cells), 2)))
    box, height = strokes.box, strokes.height
    gap = (np.maximum(box[:, None, :2], box[:, :2]) - np.minimum(box[:, None, 2:], box[:, 2:])).max(axis=2)
    expected = np.argwhere(np.triu(gap <= MAX_NEIGHBOR_DISTANCE * np.minimum(height[:, None], height), 1))
    pairs = find_neighbor_pairs(strokes)
    assert sorted(np.sort(pairs).tolist()) == expected.tolist()
    assert (np.diff(strokes.center[pairs, 0]) >= 0).all()


def test_edge_count_is_linear_in_dense_strokes():
    strokes = build_strokes(np.argwhere(np.ones((30, 30))) * (3, 21), (2, 20))
    assert 900 < len(find_neighbor_pairs(strokes)) <= 900 * MAX_NEIGHBORS


@pytest.mark.parametrize("slope", [0, 0.25])
def test_edge_weights_favor_same_line(slope):
    strokes = build_strokes([(x, 30 * line + slope * x) for line in range(3) for x in range(0, 120, 15)])
    pairs = find_neighbor_pairs(strokes)
    weight = compute_line_fitted_weights(strokes, np.ones(24), pairs)
    same_line = pairs[:, 0] // 8 == pairs[:, 1] // 8
    assert weight.sum() == pytest.approx(24, rel=0.01)  # equation 9
    assert same_line.mean() < 0.7 and weight[same_line].sum() > 0.9 * weight.sum()


def test_edge_weights_follow_slanted_line():
    strokes = build_strokes([(x, 0.4 * x) for x in range(0, 75, 15)] + [(58, 0)])
    pairs = find_neighbor_pairs(strokes)
    weight = dict(
        zip(map(tuple, pairs.tolist()), compute_line_fitted_weights(strokes, np.r_[np.ones(5), 0], pairs), strict=True)
    )
    assert weight[0, 4] > weight[0, 5]  # though 5 is level with 0, and 4 is more than a height lower


@pytest.mark.parametrize("seed", range(10))
def test_spanning_forest_equals_scipy(seed):
    random = np.random.default_rng(seed)
    pairs = random.permutation(np.argwhere(np.triu(random.random((25, 25)) < 0.1, 1)))
    graph = coo_array((np.arange(1, len(pairs) + 1), tuple(pairs.T.astype(np.int32))), (25, 25))
    root, in_tree = find_spanning_forest(25, np.ascontiguousarray(pairs))
    assert (np.flatnonzero(in_tree) + 1).tolist() == sorted(minimum_spanning_tree(graph).data)
    np.testing.assert_array_equal(np.unique(root, return_inverse=True)[1], connected_components(graph)[1])


@pytest.mark.parametrize("slope", [0, 0.15, -0.3])
def test_line_slope_ignores_ascenders_and_descenders(slope):
    x = np.arange(6) * 20
    tops, bottoms = np.array([-8, 0, 0, 0, 0, 0]), np.array([20, 20, 20, 28, 20, 28])
    strokes = build_strokes(np.column_stack([x, tops + slope * x]), np.column_stack([np.full(6, 16), bottoms - tops]))
    assert fit_line_slope(strokes, np.arange(6)) == pytest.approx(slope, abs=0.03)
