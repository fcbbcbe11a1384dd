import shutil

import numpy as np
import pandas as pd
import pytest
from synthetic_images import render_text_image

import textloc
from textloc import Pipeline
from textloc.picture import ArrayPicture
from textloc.results import WORDS_SCHEMA
from textloc.results.table_conversion import PageWords, build_words_table
from textloc.settings import METHODS, SHIPPED_MODELS

SIGN = render_text_image("Fresh Bread\nbaked today")


def test_detect_accepts_path_bytes_and_arrays(tmp_path):
    SIGN.image.save(path := tmp_path / "sign [1].png")
    words = textloc.detect(path)
    assert words.columns.tolist() == WORDS_SCHEMA.names
    assert words.image.tolist() == [str(path)] * 4
    assert words.line.tolist() == [0, 0, 1, 1]
    for image in (path.read_bytes(), SIGN.pixels, SIGN.pixels[..., 0], SIGN.pixels[..., ::-1], SIGN.image):
        pd.testing.assert_frame_equal(textloc.detect(image), words.assign(image=""))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_recognizes_text(method):
    assert textloc.detect(SIGN.pixels, method).text.tolist() == SIGN.texts


def test_text_is_null_without_recognition():
    words = textloc.detect(SIGN.pixels, read=False)
    assert words[["text", "text_score"]].isna().all(axis=None)
    np.testing.assert_allclose(words[["x0", "y0", "x1", "y1"]], SIGN.boxes, atol=10)


@pytest.mark.parametrize("shape", [(1, 1), (4000, 3), (8, 8), (9, 3000), (0, 0)])
def test_degenerate_sizes_give_no_words(shape):
    assert textloc.detect(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)).empty


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        ("no such file.jpg", {}, "no such file.jpg"),
        (b"<html></html>", {}, "HTML"),
        (np.zeros((9, 9, 3)), {}, "uint8"),
        (SIGN.pixels, {"method": "swt"}, "hybrid, mser, crf"),
        (SIGN.pixels, {"models": "nowhere"}, "no weights in nowhere"),
        (SIGN.pixels, {"read": False, "lexicon": ["Bread"]}, "no effect with read=False"),
    ],
)
def test_invalid_input_error_names_cause(image, options, cause):
    with pytest.raises(textloc.TextlocError, match=cause):
        textloc.detect(image, **options)


def test_custom_weights_override_shipped_by_name(tmp_path):
    shutil.copy(SHIPPED_MODELS / "reader.onnx", tmp_path)
    (tmp_path / "locator.onnx").write_bytes(b"not a network")
    custom, shipped = Pipeline(models=tmp_path).compute_weight_hashes(), Pipeline().compute_weight_hashes()
    assert [name for name in custom if custom[name] != shipped[name]] == ["locator.onnx"]
    with pytest.raises(textloc.TextlocError, match="not a usable ONNX model"):
        textloc.detect(SIGN.pixels, models=tmp_path)


@pytest.mark.parametrize("read", [True, False])
def test_detect_frame_equals_stored_table(read):
    sign = render_text_image("Fresh Bread\nToday")
    words = Pipeline(read=read).load()(ArrayPicture(sign.pixels))
    stored = build_words_table([PageWords("", 0, words, 640, 480)]).to_pandas()
    pd.testing.assert_frame_equal(textloc.detect(sign.pixels, read=read), stored, check_exact=True)


def test_mutating_frame_does_not_affect_later_calls():
    for pixels in (render_text_image("Fresh Bread").pixels, render_text_image("").pixels):
        words, before = textloc.detect(pixels), textloc.detect(pixels)
        words["width"] = words.x1 - words.x0
        words.loc[:, "x0"] = 0
        words.columns.name = "changed"
        assert (words.x0 == 0).all()
        pd.testing.assert_frame_equal(textloc.detect(pixels), before)
        assert before.columns.name is None
