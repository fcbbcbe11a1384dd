"""Tests of the kernels after the component tree, each against a reference implementation."""

import itertools

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from textloc.errors import TextlocError
from textloc.methods.mser import shape_features
from textloc.methods.mser.component_tree import build_tree
from textloc.methods.mser.sequences import RegionSequences
from textloc.methods.mser.stability import compute_growth, find_stable_nodes
from textloc.methods.mser.text_lines import compute_line_distance, fit_text_lines
from textloc.training.mser.boosting import export_trees


@pytest.mark.parametrize("estimator_class", [HistGradientBoostingClassifier, HistGradientBoostingRegressor])
def test_boosted_trees_equal_scikit_learn(estimator_class):
    features = np.random.default_rng(0).normal(size=(700, 5)).round(1).astype(np.float32)
    target = features[:, 0] * features[:, 1] + features[:, 3] > 0
    boosted = estimator_class(max_iter=12, max_depth=5).fit(features[:400], target[:400])
    expected = getattr(boosted, "decision_function", boosted.predict)(features)
    np.testing.assert_allclose(export_trees(boosted).predict_raw(features), expected, atol=1e-5)
    with pytest.raises(TextlocError, match="another version"):
        export_trees(boosted).predict_raw(features[:, :4])


def create_word_boxes(text, slope=0.0):
    """Capitals are 28 px high and lowercase letters 20 px; a descender adds 8 px."""
    return np.array(
        [
            (x, 100 + slope * (x + 8) - (28 if c.isupper() else 20), x + 16, 100 + slope * (x + 8) + 8 * (c in "gpy"))
            for x, c in zip(itertools.count(0, 20), text)
        ]
    )


def fit_single_line(boxes):
    return fit_text_lines(boxes, RegionSequences.from_rows(np.arange(len(boxes))[None]))


@pytest.mark.parametrize(
    ("text", "top", "bottom"),
    [
        ("ear", [80, 80], [100, 100]),
        ("Bea", [72, 80], [100, 100]),
        ("spa", [80, 80], [100, 108]),
        ("Gray", [72, 80], [100, 108]),
        ("Sappygreenspaceuponacreage", [72, 80], [100, 108]),
    ],
)
@pytest.mark.parametrize("slope", [0, 0.1, -0.15])
def test_text_lines_ignore_capitals_and_descenders(text, top, bottom, slope):
    lines = fit_single_line(create_word_boxes(text, slope))
    np.testing.assert_allclose([*lines.slope, *lines.top[0], *lines.bottom[0]], [slope, *top, *bottom], atol=1e-6)
    assert lines.residual[0] < 1e-6


def test_line_distance_matches_equations_5_and_6():
    rng = np.random.default_rng(0)
    boxes = create_word_boxes("x" * 30) + rng.uniform(-6, 6, (30, 4))
    lines = fit_text_lines(boxes, RegionSequences.from_rows(np.arange(30).reshape(10, 3)))
    first_rows, second_rows = rng.integers(0, 10, (2, 50))
    for a, b, distance in zip(
        first_rows, second_rows, compute_line_distance(lines, first_rows, second_rows), strict=True
    ):
        x = np.array([lines.x0[[a, b]].min(), lines.x1[[a, b]].max()])
        nearest = [
            min(np.abs(lines.slope[a] * x + i - lines.slope[b] * x - j).max() for i in offsets[a] for j in offsets[b])
            for offsets in (lines.top, lines.bottom)
        ]
        assert distance == pytest.approx(max(nearest) / lines.height[[a, b]].max())


def test_sequence_reductions_match_numpy():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 6, 20)
    values = rng.random(lengths.sum())
    sequences, segments = RegionSequences(np.arange(len(values)), lengths), np.split(values, lengths.cumsum()[:-1])
    np.testing.assert_allclose(sequences.reduce_mean(values), [segment.mean() for segment in segments])
    np.testing.assert_allclose(sequences.reduce_std(values), [segment.std() for segment in segments])
    np.testing.assert_allclose(
        sequences.reduce_quantile(values, 0.8), [np.quantile(p, 0.8, method="lower") for p in segments]
    )


def test_growth_matches_thresholding():
    tree = build_tree(np.random.default_rng(0).integers(0, 12, (9, 9), np.uint8))
    for node, growth in enumerate(compute_growth(tree, 3)):
        ancestors = (np.arange(len(tree.end)) <= node) & (tree.end > node) & (tree.level <= tree.level[node] + 3)
        assert growth == pytest.approx(tree.area[ancestors].max() / tree.area[node] - 1)


def test_nested_regions_are_both_stable():
    channel = np.full((60, 60), 230, np.uint8)
    channel[10:50, 10:50] = 120
    channel[20:40, 28:32] = 20
    tree = build_tree(channel, 5)
    assert tree.box[find_stable_nodes(tree)].tolist() == [[10, 10, 50, 50], [28, 20, 32, 40]]


def measure_letter_e(scale):
    letter = np.full((48, 48), 200, np.uint8)
    letter[16:32, 16:32] = 40
    letter[20:22, 20:32] = letter[26:28, 20:32] = 200
    channel = letter.repeat(scale, axis=0).repeat(scale, axis=1)
    tree, nodes = build_tree(channel, 5), np.array([1])
    return shape_features.compute_shape_features(
        tree, channel, 5, nodes, shape_features.compute_incremental_features(tree, 5, nodes)
    )[0]


def test_shape_features_are_scale_invariant():
    row = measure_letter_e(1)
    assert row[[shape_features.ASPECT, shape_features.FILL, shape_features.HOLES]].tolist() == [1, 208 / 256, 0]
    assert row[[shape_features.ROW_CROSSINGS, shape_features.COLUMN_CROSSINGS]].tolist() == [1, 2.5]
    assert row[shape_features.ZONES : shape_features.OUTLINE].tolist() == [16] * 4 + [16, 8, 8, 8] * 2 + [16] * 4
    assert row[shape_features.CONTRAST] == pytest.approx(160, abs=4)
    np.testing.assert_allclose(measure_letter_e(5), row, rtol=1e-5)
