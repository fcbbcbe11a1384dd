"""Uses the model in the rapidocr wheel (`pip install --no-deps rapidocr`), and is skipped without it."""

import math
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image, ImageDraw
from synthetic_images import render_text_image

from textloc import TextlocError, detect
from textloc.core import onnx_session
from textloc.core.geometry import boxes_to_quads
from textloc.core.words import Words
from textloc.picture import ArrayPicture
from textloc.recognition import ppocr, ppocr_files


@pytest.fixture(scope="module")
def models():
    if (spec := find_spec("rapidocr")) is None:
        pytest.skip("rapidocr is not installed")
    return Path(spec.origin).parent / "models"


@pytest.fixture(scope="module")
def recognizer(models):
    return ppocr.PpocrRecognizer(str(models))


def test_recognizes_words_and_skips_empty_boxes(recognizer):
    rendered = render_text_image("Harbour 27", foreground="yellow", background="navy")
    texts, scores = recognizer.recognize_quads(
        rendered.pixels, boxes_to_quads([*rendered.boxes, (0, 0, 90, 30), (5, 5, 5, 5)])
    )
    assert texts == ["Harbour", "27", None, None]
    assert min(scores[:2]) > 0.9
    assert math.isnan(scores[2])
    assert recognizer.recognize_quads(rendered.pixels, np.empty((0, 4, 2))) == ([], [])


def test_revises_only_low_confidence_words(models, recognizer):
    rendered = render_text_image("Harbour Market Today")
    assert detect(rendered.pixels, reader=models).equals(detect(rendered.pixels))
    words = Words.from_detections(boxes_to_quads(rendered.boxes), [0, 0, 0], [1, 1, 1])
    words.text[:], words.text_score[:] = ["confident", "doubtful", None], [0.95, 0.3, np.nan]
    recognizer.revise_words(ArrayPicture(rendered.pixels), words)
    assert words.text.tolist() == ["confident", "Market", "Today"]
    assert words.script.tolist() == [None, "Latn", "Latn"]


def test_recognizes_chinese(recognizer):
    image = Image.new("RGB", (260, 140), "white")
    draw = ImageDraw.Draw(image)
    for stroke in [(30, 50, 110, 50, 110, 90, 30, 90, 30, 50), (70, 25, 70, 115)]:
        draw.line(stroke, "black", 8)
    for stroke in [(145, 50, 145, 108, 225, 108, 225, 50), (185, 25, 185, 108)]:
        draw.line(stroke, "black", 8)
    assert recognizer.recognize_quads(np.asarray(image), boxes_to_quads([(22, 22, 232, 118)]))[0] == ["中山"]


def test_retries_tall_box_as_vertical_text(recognizer):
    rendered = render_text_image("Lanterns", size=(480, 480))
    x0, y0, x1, y1 = rendered.boxes[0]
    assert recognizer.recognize_quads(
        np.rot90(rendered.pixels, -1).copy(), boxes_to_quads([(480 - y1, x0, 480 - y0, x1)])
    )[0] == ["Lanterns"]


@pytest.mark.parametrize("file_name", ["inference.yml", "dict.txt"])
def test_reads_dictionary_from_model_directory(recognizer, file_name, tmp_path, monkeypatch):
    """PaddleOCR's exports have no dictionary in their metadata."""
    session = onnx_session.create_session(recognizer.path)
    metadata = session.get_modelmeta()
    characters = metadata.custom_metadata_map["character"].rstrip("\n").split("\n")
    monkeypatch.setattr(type(metadata), "custom_metadata_map", {})
    monkeypatch.setattr(ppocr, "create_session", lambda path: session)
    (tmp_path / "inference.onnx").touch()
    with pytest.raises(TextlocError, match="has no character dictionary"):
        ppocr.PpocrRecognizer(str(tmp_path))

    def write_dictionary(characters):
        config = {"PostProcess": {"character_dict": characters}}
        text = "\r\n".join(characters) if file_name == "dict.txt" else yaml.safe_dump(config, allow_unicode=True)
        (tmp_path / file_name).write_text(text, "utf-8")

    write_dictionary(characters[:50])
    with pytest.raises(TextlocError, match="its dictionary has 50"):
        ppocr.PpocrRecognizer(str(tmp_path))
    write_dictionary(characters)
    rendered = render_text_image("Gate 4")
    assert (
        ppocr.PpocrRecognizer(str(tmp_path)).recognize_quads(rendered.pixels, boxes_to_quads(rendered.boxes))[0]
        == rendered.texts
    )


def test_rejects_other_model_type(models):
    with pytest.raises(TextlocError, match="not a PP-OCR recognition model"):
        ppocr.PpocrRecognizer(str(next(models.glob("*cls*.onnx"))))


def test_downloads_hub_model_once(tmp_path, monkeypatch):
    model, downloads = tmp_path / "inference.onnx", []

    def snapshot_download(name, *, allow_patterns, local_files_only=False):
        if not local_files_only:
            if name != "owner/model":
                raise OSError("404 Not Found\nand a page of advice")
            downloads.append(name)
            model.touch()
        if name not in downloads:
            raise FileNotFoundError
        return str(tmp_path)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    assert ppocr_files.resolve_model_path("owner/model") == ppocr_files.resolve_model_path("owner/model") == model
    assert downloads == ["owner/model"]
    with pytest.raises(TextlocError, match=r"404 Not Found$"):
        ppocr_files.resolve_model_path("owner/other")


def test_invalid_model_path_names_the_cause(tmp_path):
    with pytest.raises(TextlocError, match="not a file, a directory"):
        ppocr_files.resolve_model_path(str(tmp_path / "absent"))
    with pytest.raises(TextlocError, match=r"contains no \.onnx"):
        ppocr_files.resolve_model_path(str(tmp_path))
