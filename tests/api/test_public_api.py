"""The Python API: accepted inputs, exported names, and the absence of global side effects."""

import inspect
import io
import pickle
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image
from synthetic_images import render_text_image

import textloc
from textloc import Pipeline, TextlocError
from textloc.core.geometry import boxes_to_quads
from textloc.core.words import Words
from textloc.recognition import Scorer
from textloc.settings import OPTIONS, Settings

SIGN = render_text_image("Fresh Bread\nbaked today")


def save_to_buffer(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file


def run_python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout


def test_pillow_image_equals_its_file():
    palette = SIGN.image.quantize(32)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    transparent_image = Image.new("RGBA", SIGN.image.size)
    transparent_image.putalpha(SIGN.image.convert("L").point(lambda gray: 255 * (gray < 128)))
    for file in (
        save_to_buffer(palette.remap_palette(np.random.default_rng(0).permutation(32).tolist())),
        save_to_buffer(SIGN.image.rotate(90, expand=True), exif=exif),
        save_to_buffer(SIGN.image.convert("CMYK"), "TIFF"),
        save_to_buffer(transparent_image),
    ):
        words = textloc.detect(Image.open(file))
        assert words.text.tolist() == SIGN.texts
        pd.testing.assert_frame_equal(words, textloc.detect(file.getvalue()))


def test_detect_accepts_file_object_and_dict(tmp_path):
    buffer = save_to_buffer(SIGN.image)  # it is at its end
    (path := tmp_path / "sign.png").write_bytes(content := buffer.getvalue())
    with path.open("rb") as opened:
        for image in (buffer, opened, {"bytes": content, "path": "gone.png"}, {"bytes": None, "path": str(path)}):
            assert textloc.detect(image).text.tolist() == SIGN.texts
        assert (buffer.tell(), opened.tell()) == (len(content), 0)
    for image, cause in (
        (opened, "closed file"),
        (io.StringIO("x"), "open as text"),
        ({"url": "x"}, "'bytes' or 'path'"),
    ):
        with pytest.raises(TextlocError, match=cause):
            textloc.detect(image)


HOST = """
import logging, sys, warnings, cv2, numba, numpy, pandas, pillow_heif, PIL.AvifImagePlugin, PIL.Image, PIL.ImageFile

def get_settings():
    PIL.Image.init()
    return {
        "OpenCV": (cv2.getNumThreads(), cv2.useOptimized()),
        "warnings": list(warnings.filters),
        "Pillow": (PIL.Image.MAX_IMAGE_PIXELS, PIL.ImageFile.LOAD_TRUNCATED_IMAGES, sorted(PIL.Image.OPEN)),
        "decoders": (PIL.AvifImagePlugin.DEFAULT_MAX_THREADS, dict(vars(pillow_heif.options))),
        "NumPy": (numpy.geterr(), numpy.random.get_state()[1].tolist()),
        "logging": (list(logging.root.handlers), logging.root.level),
    }

cv2.setNumThreads(3)
before = get_settings()
import textloc
assert all(len(textloc.detect(path)) == 4 for path in sys.argv[1:])
after = get_settings()
print([(name, before[name], after[name]) for name in before if before[name] != after[name]])
"""


def test_detect_preserves_global_settings(tmp_path):
    paths = [tmp_path / f"sign.{suffix}" for suffix in ("jpg", "png", "tif", "avif", "webp")]
    for path in paths:
        SIGN.image.save(path)
    assert run_python("-c", HOST, *paths) == "[]\n"


def test_pipeline_constructor_imports_no_heavy_library():
    code = "import sys, textloc; textloc.Pipeline(min_score=0.3).compute_weight_hashes(); print(*sys.modules)"
    assert not {"cv2", "distributed", "numba", "onnxruntime", "pandas", "pyarrow"} & set(run_python("-c", code).split())


def test_public_names_are_listed_and_documented():
    assert [name for name in dir(textloc) if not name.startswith("_")] == sorted(textloc.__all__)
    assert all(getattr(textloc, name).__doc__ for name in textloc.__all__)


def test_every_option_is_in_python_and_command_line():
    usage = run_python("-m", "textloc", "annotate", "--help")
    for name in OPTIONS:
        assert f"--{name.replace('_', '-')} " in usage
        assert f"{name}: " in textloc.detect.__doc__
        assert name in inspect.signature(Pipeline).parameters


def test_pickled_pipeline_equals_detect():
    pipeline = Pipeline(min_score=0.3, lexicon=["Bread"])
    pipeline.warm_up()
    pickled = pickle.dumps(pipeline)
    assert len(pickled) < 2000
    expected = textloc.detect(SIGN.pixels, min_score=0.3, lexicon=["Bread"])
    pd.testing.assert_frame_equal(pickle.loads(pickled)(SIGN.pixels), expected)


@dataclass(frozen=True)
class FixedScoreDetector:
    scores: tuple[float, ...]

    def weights(self, settings):
        return {}

    def load(self, settings):
        quads = boxes_to_quads([(0, 20 * row, 50, 20 * row + 10) for row in range(len(self.scores))])
        return lambda image: Words.from_detections(quads, range(len(quads)), self.scores)


@dataclass(frozen=True)
class TruncatedBoxDetector(FixedScoreDetector):
    def load(self, settings):
        x0, y0, x1, y1 = render_text_image("Engineering").boxes[0]
        return lambda image: Words.from_detections(
            boxes_to_quads([(x0 + 0.3 * (x1 - x0), y0, x1, y1)]), [0], self.scores
        )


def test_recognizer_extends_truncated_box():
    assert Pipeline().with_parts(method=TruncatedBoxDetector((0.95,)))(
        render_text_image("Engineering").pixels
    ).text.tolist() == ["Engineering"]


def test_with_parts_replaces_and_records_components():
    pipeline = Pipeline(min_score=0.5).with_parts(method=FixedScoreDetector((0.25, 0.5, 1)), readers=None, scorer=None)
    assert pipeline(SIGN.pixels).score.tolist() == [0.5, 1]
    assert "method=FixedScoreDetector(scores=(0.25, 0.5, 1))" in pipeline.to_json()["parts"]
    assert (Pipeline().to_json()["parts"], repr(Pipeline(read=False))) == (None, "Pipeline(read=False)")


@pytest.mark.parametrize("seed", range(5))
def test_lower_min_score_only_adds_words(seed):
    scores = np.random.default_rng(seed).uniform(0, 0.6 + seed / 10, 20)
    keep_masks = {
        min_score: Scorer().compute_keep_mask(scores, scores * np.nan, Settings(min_score=min_score))
        for min_score in np.linspace(0, 1, 21)
    }
    assert all((scores[mask] >= min_score).all() for min_score, mask in keep_masks.items())
    assert (np.diff(np.array(list(keep_masks.values()), int), axis=0) <= 0).all()
    assert keep_masks[0].all()


def test_high_text_score_lowers_score_threshold():
    score, text_score = np.array([0.99, 0.45, 0.65, 0.85, 0.55, 0.45]), np.array([0.9, 0.95, 0.1, 0, np.nan, np.nan])
    assert Scorer().compute_keep_mask(score, text_score, Settings()).tolist() == [True, True, False, True, True, False]
    assert (Scorer().compute_keep_mask(score, text_score, Settings(min_score=0.5)) == (score >= 0.5)).all()


def test_min_score_filters_words():
    scores = np.sort(textloc.detect(SIGN.pixels).score.to_numpy(float))
    assert len(textloc.detect(SIGN.pixels, min_score=scores[-1])) == (scores == scores[-1]).sum() < len(scores)


@pytest.mark.parametrize("score", [-0.1, 30, float("nan"), "0.5", True])
def test_invalid_min_score_is_rejected(score):
    with pytest.raises(TextlocError, match="from 0 to 1"):
        Pipeline(min_score=score)
