import json
from random import Random

import cv2
import numpy as np
import pytest
from synthetic_images import render_text_image
from typer.testing import CliRunner

import textloc
from textloc.cli import app
from textloc.core.onnx_session import create_session
from textloc.recognition.crop_normalization import CROP_HEIGHT, TIMESTEP_WIDTH
from textloc.recognition.ctc import MIN_NONBLANK_LOGIT
from textloc.recognition.scripts import FIRST_PASS_SPEC, TimestepClass
from textloc.settings import SHIPPED_MODELS
from textloc.training.calibration import fit_logistic_regression
from textloc.training.datasets import DatasetPaths, TrainingDataset
from textloc.training.splits import VALIDATION_DIRECTORY, is_validation
from textloc.training.synthesis import scene_synthesis, text_effects
from textloc.training.synthesis.line_samples import SamplingConfig
from textloc.training.synthesis.sample_sources import generate_line_sample
from textloc.training.synthesis.text_rendering import render_line, sample_text_style
from textloc.training.text.fonts import Font


def write_labeled_signs(directory, image_count):
    """Write rendered signs, and return their label table. Some labels are wrong or missing, as calibration needs."""
    directory.mkdir(exist_ok=True)
    rows = ["image,x0,y0,x1,y1,text"]
    for index in range(image_count):
        rendered = render_text_image(f"Room {index} upstairs", size=(320, 160), font_size=30)
        rendered.image.save(directory / f"{index}.jpg")
        texts = ["Room", "wrong"]
        rows += [
            f"{index}.jpg,{','.join(map(str, box))},{text}" for box, text in zip(rendered.boxes, texts, strict=False)
        ]
    (directory / "labels.csv").write_text("\n".join(rows))
    return directory / "labels.csv"


@pytest.fixture(scope="module")
def labels_path(tmp_path_factory):
    return write_labeled_signs(tmp_path_factory.mktemp("labeled"), 20)


def run_train_command(*arguments):
    result = CliRunner().invoke(app, ["train", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("seed", range(10))
def test_glyph_boxes_enclose_mask(seed):
    line = render_line("Quay 7, left", Font(), sample_text_style(Random(seed)))
    rows, columns = np.nonzero(line.mask > 127)
    extent = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    np.testing.assert_allclose([*line.boxes[:, :2].min(axis=0), *line.boxes[:, 2:].max(axis=0)], extent, atol=1.5)
    assert line.word_starts == [0, 4, 6]


@pytest.mark.parametrize("channels", [1, 3])
def test_text_effects_are_visible_and_local(channels, monkeypatch):
    monkeypatch.setattr(text_effects, "NO_EFFECT_PROBABILITY", 0)
    mask, random = np.pad(render_line("Quay", Font(), sample_text_style(Random(0))).mask, 40), Random(0)
    for _ in range(60):
        text_effects.paint_text(random, surface := np.full((*mask.shape, channels), 120, np.uint8), mask, 40)
        assert np.abs(surface.astype(int) - 120).max() > 8
        assert (surface[[0, -1]] == 120).all()


def test_word_crop_label_matches_position():
    dataset, random = TrainingDataset(DatasetPaths()), Random(0)
    dataset.word_crops = [("word", cv2.imencode(".jpg", np.full((40, 120, 3), 200, np.uint8))[1].tobytes())]
    for _ in range(20):
        rendered = scene_synthesis.TrainingScene(
            np.zeros((scene_synthesis.SCENE_SIZE, scene_synthesis.SCENE_SIZE, 3), np.uint8)
        )
        scene_synthesis._add_word_crop(random, dataset, rendered, 20)
        rows, columns = np.nonzero(rendered.pixels.any(axis=2))
        np.testing.assert_allclose(rendered.quads.mean(axis=1), [(columns.mean(), rows.mean())], atol=12)


def test_replace_resize_nodes_preserves_output():
    torch = pytest.importorskip("torch")
    from textloc.training.detection_network import DetectionNetwork
    from textloc.training.onnx_export import quantize_model, replace_resize_nodes, to_onnx

    pixels = np.random.default_rng(0).normal(0, 60, (1, 3, 64, 96)).astype(np.float32)
    model = quantize_model(
        to_onnx(
            DetectionNetwork(), torch.tensor(pixels), {"pixels": {2: "rows", 3: "columns"}, "maps": {1: "y", 2: "x"}}
        ),
        iter([pixels]),
    )
    before = create_session(model.SerializeToString()).run(None, {"pixels": pixels})
    model = replace_resize_nodes(model)
    assert "Resize" not in [node.op_type for node in model.graph.node]
    after = create_session(model.SerializeToString())
    np.testing.assert_array_equal(after.run(None, {"pixels": pixels}), before)
    assert after.run(None, {"pixels": pixels[..., :40, :88]})[0].shape[1:3] == (10, 22)


def test_line_samples_are_valid_and_exclude_validation(labels_path):
    dataset, random = TrainingDataset(DatasetPaths(data=[labels_path])), Random(0)
    assert 0 < len(dataset.image_sets[0]) < 20
    assert not any(is_validation(image.path) for image in dataset.image_sets[0])
    config = SamplingConfig(
        {"labeled_image": 1, "non_text": 1, "column": 1, "Latn": 3, "Hani": 1}, (1, 2, 3), 0.9, flip_probability=0.1
    )
    for sample in (generate_line_sample(random, dataset, config) for _ in range(200)):
        assert sample.gray.shape[0] == CROP_HEIGHT
        assert sample.gray.shape[1] % TIMESTEP_WIDTH == 0
        classes = np.broadcast_to(sample.classes, sample.gray.shape[1] // TIMESTEP_WIDTH)
        assert bool(sample.text) == (classes == TimestepClass.EUROPEAN).all()
        assert sample.text is None or len(sample.boxes) in (0, len(sample.text.split()))


def test_recognition_loss_decreases(tmp_path):
    torch = pytest.importorskip("torch")
    from textloc.training import recognition_losses, recognition_training, trainer

    dataset = TrainingDataset(DatasetPaths())
    network = recognition_training.create_network(FIRST_PASS_SPEC, dataset)
    batch_factory = recognition_training.create_batch_factory(FIRST_PASS_SPEC, network.alphabet, dataset)
    unseen = {name: torch.tensor(values) for name, values in batch_factory(Random("unseen")).items()}
    before = recognition_losses.compute_losses(network, unseen)
    trainer.fit_network(
        network,
        batch_factory,
        recognition_losses.compute_losses,
        tmp_path / "checkpoint",
        trainer.TrainingSchedule(steps=45, rate=0.02),
    )
    after = recognition_losses.compute_losses(network, unseen)
    assert after["text"] < 0.6 * before["text"]
    assert after["class"] < before["class"]


def test_imported_recognition_network_matches_onnx():
    torch = pytest.importorskip("torch")
    from textloc.training import recognition_training

    dataset, path = TrainingDataset(DatasetPaths()), SHIPPED_MODELS / "reader.onnx"
    network = recognition_training.import_network(FIRST_PASS_SPEC, path, dataset).eval()
    strip = recognition_training.create_batch_factory(FIRST_PASS_SPEC, network.alphabet, dataset)(Random(1))["strip"][
        :1
    ]
    nonblank_logits, classes, _, characters = create_session(path).run(None, {"strip": strip})
    with torch.no_grad():
        features = network.extract_features(torch.tensor(strip))
        imported_nonblank, imported_classes, _ = network.predict_timesteps(features)
        imported_characters = (features @ network.head_own.T + network.head_bias).numpy()
    is_nonblank = (nonblank_logits > MIN_NONBLANK_LOGIT) | (np.arange(len(nonblank_logits)) == 0)
    for imported, shipped in (
        (imported_nonblank, nonblank_logits),
        (imported_classes[:, : classes.shape[1]], classes),
        (imported_characters[is_nonblank], characters),
    ):
        assert np.corrcoef(np.ravel(imported), shipped.ravel())[0, 1] > 0.99


def test_resumed_training_matches_uninterrupted(labels_path, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    from textloc.training import trainer

    monkeypatch.setattr(trainer, "CHECKPOINT_INTERVAL", 2)
    monkeypatch.setattr("textloc.training.detection_network.QUANTIZATION_BATCH_COUNT", 1)
    options = ["locator", "--from-scratch", "--data", labels_path, "--steps", 5, "-o"]
    run_train_command(*options, tmp_path / "whole")
    with monkeypatch.context() as interrupted, pytest.raises(InterruptedError):
        interrupted.setattr(
            trainer.log, "info", lambda *_: (_ for _ in ()).throw(InterruptedError)
        )  # just after a save
        run_train_command(*options, tmp_path / "resumed")
    assert not (tmp_path / "resumed" / "locator.onnx").exists()
    run_train_command(*options, tmp_path / "resumed")
    assert (tmp_path / "whole" / "locator.onnx").read_bytes() == (tmp_path / "resumed" / "locator.onnx").read_bytes()
    assert (
        textloc.detect(render_text_image().pixels, models=tmp_path / "whole").text.tolist() != render_text_image().texts
    )


@pytest.fixture
def fine_tuning(monkeypatch):
    pytest.importorskip("torch")
    from textloc.training import fine_tuning

    monkeypatch.setattr(fine_tuning, "SYSTEM_FONTS", ())
    monkeypatch.setattr("textloc.training.recognition_training.QUANTIZATION_BATCH_COUNT", 1)
    monkeypatch.setattr("textloc.training.detection_network.QUANTIZATION_BATCH_COUNT", 1)
    return fine_tuning


def test_fine_tuning_writes_weights_and_reports_unknown_characters(fine_tuning, labels_path, tmp_path, caplog):
    labels = labels_path.with_name("odd.csv")
    labels.write_text(labels_path.read_text().replace("wrong", "wr☃ng"), encoding="utf-8")
    run_train_command("reader", "--data", labels, "--steps", 3, "-o", tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {"reader.onnx", "reader-european.onnx", "calibration.json"}
    assert textloc.detect(render_text_image().pixels, models=tmp_path).text.tolist() == render_text_image().texts
    assert all(part in caplog.text for part in ("☃", "score before", "score after"))


def test_fine_tuning_discards_worse_model(fine_tuning, labels_path, tmp_path, monkeypatch):
    scores = iter((0.8, 0.7))
    monkeypatch.setattr(fine_tuning, "compute_validation_score", lambda *_: next(scores))
    with pytest.raises(textloc.TextlocError, match="validation score fell"):
        run_train_command("locator", "--data", labels_path, "--steps", 3, "-o", tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", range(3))
def test_logistic_regression_matches_scikit_learn(seed):
    from sklearn.linear_model import LogisticRegression

    random = np.random.default_rng(seed)
    features, weight = random.normal(size=(300, 4)), random.uniform(0.1, 1, 300)
    targets = features @ random.normal(size=4) + random.logistic(size=300) > 0.5
    inputs = np.column_stack([features, np.ones(300)])
    expected = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-8).fit(inputs, targets, weight).coef_[0]
    np.testing.assert_allclose(
        fit_logistic_regression(features, targets, weight, np.zeros(5), 2.0), expected, atol=1e-3
    )


def test_calibration_fits_labels(tmp_path):
    # In this directory every image counts, not a fifth, against the 60 synthetic signs that calibration adds.
    labels_path = write_labeled_signs(tmp_path / VALIDATION_DIRECTORY, 50)
    run_train_command("calibration", "--from-scratch", "--data", labels_path, "-o", tmp_path)
    assert set(json.loads((tmp_path / "calibration.json").read_text())) == {"hybrid", "mser", "crf"}
    pixels = render_text_image("Room 5 upstairs", size=(320, 160), font_size=30).pixels
    shipped, calibrated = textloc.detect(pixels), textloc.detect(pixels, models=tmp_path)
    # The labels contradict every number, so its `text_score` falls.
    assert shipped.text_score[1] > 0.8 > 0.2 > calibrated.text_score.fillna(0)[1]
    assert calibrated.text_score[0] > 0.8
    # They omit the third word, but a legible unlabeled word is not taken for a false detection.
    assert calibrated.score[2] > 0.9
