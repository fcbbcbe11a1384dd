from random import Random

import cv2
import numpy as np
import pytest
from synthetic_images import render_text_image

from textloc.core.geometry import boxes_to_quads, compute_quad_angles, measure_corners
from textloc.methods.hybrid.detection_model import DetectionModel
from textloc.methods.hybrid.output_channels import OutputChannel
from textloc.settings import Settings
from textloc.training.datasets import DatasetPaths, LabeledImage, TrainingDataset
from textloc.training.synthesis import scene_synthesis, sign_layouts


@pytest.mark.parametrize("render_layout", sign_layouts._LAYOUT_WEIGHTS)
def test_sign_glyphs_follow_word_center_lines(render_layout, monkeypatch):
    monkeypatch.setattr(sign_layouts, "add_logo", lambda random, line: line)
    dataset, random, positions = TrainingDataset(DatasetPaths()), Random(0), np.linspace(-0.5, 0.5, 12)
    for mask, quads, curve_offsets in (render_layout(random, dataset, 8) for _ in range(12)):
        covered = np.zeros_like(mask)
        for quad, curve_offset in zip(quads, curve_offsets, strict=True):
            center, direction, length, height = measure_corners(*(quad @ (1, 1j)))
            line = center + direction * (positions * length + 1j * curve_offset * height * (1 - 4 * positions**2))
            points = np.column_stack([line.real, line.imag]).round().astype(np.int32)
            cv2.polylines(covered, [points], False, 1, round(1.2 * height) + 4)
        assert mask[covered == 1].sum() > 0.97 * mask.sum()


def test_labeled_image_words_handle_lines_dashes_and_columns():
    boxes = [(0, 0, 60, 20), (0, 30, 200, 50), (70, 9, 80, 11), (300, 0, 320, 100), (90, 0, 95, 20)]
    texts = np.array(["Total", "SUB TOTAL", "-", "HOTEL", "1"], object)
    quads, is_word = LabeledImage(None, boxes_to_quads(np.array(boxes)), texts, np.zeros(5, bool)).words
    assert is_word.tolist() == [True, False, True, True]
    assert compute_quad_angles(quads).tolist() == [0, 0, 90, 0]


def test_page_scene_labels_cover_the_text(tmp_path):
    rendered, dataset, random = (
        render_text_image("One small word\nand some more", font_size=16),
        TrainingDataset(DatasetPaths()),
        Random(0),
    )
    rendered.image.save(tmp_path / "page.png")
    labels = boxes_to_quads(rendered.boxes), np.array(rendered.texts, object), np.zeros(len(rendered.texts), bool)
    dataset.pages = [LabeledImage(tmp_path / "page.png", *labels)]
    contrasts = []
    for view in (scene_synthesis._generate_page_scene(random, dataset) for _ in range(30)):
        inside = cv2.fillPoly(np.zeros(view.pixels.shape[:2], np.uint8), list(view.quads.round().astype(np.int32)), 1)
        around = cv2.dilate(inside, np.ones((9, 9), np.uint8)) > inside
        contrasts.append(abs(view.pixels[inside == 1].mean() - view.pixels[around].mean()))
    assert np.median(contrasts) > 20


def test_imported_detection_network_matches_onnx():
    torch = pytest.importorskip("torch")
    from textloc.training.detection_network import import_network

    path, pixels = Settings().get_model_path("locator.onnx"), render_text_image(size=(480, 160)).pixels
    network = import_network(path, TrainingDataset(DatasetPaths())).eval()
    maps = network(torch.tensor(pixels).permute(2, 0, 1)[None] - 128.0)[0].detach().numpy()
    kernels, shipped = (output[..., OutputChannel.TEXT_KERNEL] > 0 for output in (maps, DetectionModel(path)(pixels)))
    assert (kernels & shipped).sum() > 0.9 * (kernels | shipped).sum()
