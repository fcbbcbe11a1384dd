import numpy as np
import pytest
from synthetic_images import render_text_image

from textloc.core.geometry import boxes_to_quads, compute_bounding_boxes
from textloc.errors import TextlocError
from textloc.methods import crf
from textloc.methods.crf.belief_propagation import propagate_beliefs
from textloc.methods.crf.mlp import Mlp
from textloc.picture import ArrayPicture
from textloc.settings import Settings
from textloc.training import crf as trainer
from textloc.training.crf import grouping, waldboost
from textloc.training.crf.datasets import CrfSample
from textloc.training.crf.ground_truth import AMBIGUOUS, NOISE, TEXT, label_strokes
from textloc.training.crf.optimizer import compute_gradients, fit_classifier, initialize_mlp
from textloc.training.crf.potentials import compute_margin_gradients


def compute_finite_differences(loss, array, step=1e-6):
    gradient = np.zeros(array.shape)
    for index in np.ndindex(array.shape):
        before = loss()
        array[index] += step
        gradient[index] = (loss() - before) / step
        array[index] -= step
    return gradient


def test_backpropagation_equals_finite_differences():
    random = np.random.default_rng(0)
    features, output_gradient = random.normal(size=(7, 3)), random.normal(size=(7, 2))
    mlp = Mlp(*(array + random.random(array.shape) for array in initialize_mlp(features, 4, 2, random)))
    for array, actual in zip(
        mlp[2:], compute_gradients(mlp, mlp.compute_activations(features), output_gradient), strict=True
    ):
        np.testing.assert_allclose(
            actual, compute_finite_differences(lambda: (mlp(features) * output_gradient).sum(), array), atol=1e-3
        )


def test_margin_gradients_equal_finite_differences():
    random = np.random.default_rng(0)
    unary, binary, pairs = random.normal(size=7), random.normal(size=(3, 3)), np.array([(0, 1), (3, 2), (4, 5)])
    label = np.array([TEXT, TEXT, NOISE, TEXT, AMBIGUOUS, NOISE, TEXT])

    def compute_logm_loss():
        margin = propagate_beliefs(unary, pairs, binary, 2)[0] * np.where(label == TEXT, 1, -1)
        return np.logaddexp(0, -margin[label != AMBIGUOUS]).sum()

    for actual, array in zip(compute_margin_gradients(unary, pairs, binary, label), (unary, binary), strict=True):
        np.testing.assert_allclose(actual, compute_finite_differences(compute_logm_loss, array), atol=1e-5)


def test_perceptron_learns_xor():
    random = np.random.default_rng(0)
    points = random.normal(size=(500, 2))
    target = points.prod(axis=1) > 0
    assert (
        (fit_classifier(points, target, random, hidden=16, steps=400).predict_log_odds(points) > 0) == target
    ).mean() > 0.95


@pytest.mark.parametrize("colors", [{}, {"foreground": "white", "background": "black"}])
def test_label_strokes_separates_letters_from_holes(colors):
    rendered = render_text_image("DOOR", font_size=120, **colors)
    strokes = crf.trace(ArrayPicture(rendered.pixels)).candidates
    labels = label_strokes(
        strokes, CrfSample.from_labels(rendered.pixels, boxes_to_quads(rendered.boxes), np.array([False]))
    )
    is_foreground = np.abs(strokes.foreground - rendered.pixels[0, 0]).min(axis=1) > 200
    is_hole = np.abs(strokes.foreground - rendered.pixels[0, 0]).max(axis=1) < 50
    assert (labels.label[is_foreground] == TEXT).sum() >= 4 and (labels.word[is_foreground] == 0).all()
    assert is_hole.sum() >= 4 and (labels.label[is_hole] == NOISE).all()


def write_dataset(directory, count):
    rows = ["image,x0,y0,x1,y1"]
    for number in range(count):
        text = ("Fresh Bread\nOPEN today", "Harbour Road\nno PARKING", "Town Hall\nWay out")[number % 3]
        rendered = render_text_image(text, size=(256, 160), font_size=20 + number)
        rendered.image.save(directory / f"{number}.png")
        rows += [f"{number}.png,{x0},{y0},{x1},{y1}" for x0, y0, x1, y1 in rendered.boxes]
    (directory / "labels.csv").write_text("\n".join(rows))
    return directory / "labels.csv"


def test_small_training_run_detects_unseen_words(tmp_path, monkeypatch):
    monkeypatch.setattr(waldboost, "ROUNDS", (4, 16))
    monkeypatch.setattr(waldboost, "NEGATIVE_COUNT", 3000)
    monkeypatch.setattr(grouping, "STEPS", dict.fromkeys(grouping.STEPS, 300))
    trainer.train([write_dataset(tmp_path, 15)], tmp_path / "out", scenes=24)
    rendered = render_text_image("Garden Centre", size=(320, 160), font_size=32)
    words = crf.Crf().load(Settings(method="crf", models=str(tmp_path / "out")))(ArrayPicture(rendered.pixels))
    np.testing.assert_allclose(sorted(compute_bounding_boxes(words.quad).tolist()), rendered.boxes, atol=3)


def test_training_without_words_raises_error(tmp_path):
    render_text_image("").image.save(tmp_path / "0.png")
    (tmp_path / "labels.csv").write_text("image,x0,y0,x1,y1\n0.png,,,,")
    with pytest.raises(TextlocError, match="no horizontal words"):
        trainer.train([tmp_path / "labels.csv"], tmp_path / "out")
