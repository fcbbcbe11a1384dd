import cv2
import numpy as np
import pytest
from synthetic_images import render_text_image

from textloc.core.geometry import compute_bounding_boxes, compute_quad_angles
from textloc.errors import TextlocError
from textloc.methods import crf
from textloc.methods.crf.detector import MAX_PIXELS, get_working_pixels
from textloc.picture import ArrayPicture
from textloc.settings import Settings


def detect_words(pixels):
    return crf.Crf().load(Settings(method="crf"))(ArrayPicture(pixels))


def assert_detects_all(rendered):
    """Assert that each rendered word is detected once with an accurate box; return the words in rendering order."""
    words = detect_words(rendered.pixels)
    assert len(words) == len(rendered.boxes)
    errors = np.abs(compute_bounding_boxes(words.quad) - rendered.boxes[:, None]).max(axis=2)
    assert (errors.min(axis=1) < 2 + 0.1 * (rendered.boxes[:, 3] - rendered.boxes[:, 1])).all()
    return words[errors.argmin(axis=1)]


def test_words_of_one_line_share_line_id():
    words = assert_detects_all(render_text_image("Fresh Bread Today\nHarbour Road"))
    first, second = words.line[0], words.line[-1]
    assert first != second and words.line.tolist() == [first] * 3 + [second] * 2
    assert ((words.score > 0.5) & (words.score <= 1)).all()


@pytest.mark.parametrize(
    "options",
    [
        {"foreground": "yellow", "background": "navy"},
        {"foreground": (200, 60, 60), "background": (40, 140, 60)},  # the same grey
        {"font_size": 22},
        {"text": "EXIT", "font_size": 280},
        {"text": "7", "font_size": 200},
        {"origin": (-3, -11)},
        {"size": (2000, 100)},
        {"size": (2400, 1800), "font_size": 150},
    ],
    ids=str,
)
def test_detects_text_styles(options):
    assert_detects_all(render_text_image(**options))


def test_quad_follows_slanted_word():
    rotated = render_text_image("HARBOUR").image.rotate(-12, resample=3, fillcolor="white")
    assert compute_quad_angles(detect_words(np.asarray(rotated)).quad).tolist() == pytest.approx([12], abs=2)


@pytest.mark.parametrize("shape", [(1, 1), (3, 4000), (4000, 3), (9, 9), (480, 640)])
@pytest.mark.parametrize("value_range", [1, 256])
def test_blank_tiny_and_noisy_images_have_no_words(shape, value_range):
    assert len(detect_words(np.random.default_rng(0).integers(0, value_range, (*shape, 3), np.uint8))) == 0


@pytest.mark.parametrize("cell_size", [1, 4])
def test_binary_noise_has_no_words(cell_size):
    dots = 255 * np.random.default_rng(0).integers(0, 2, (240 // cell_size, 320 // cell_size), np.uint8)
    assert (
        len(detect_words(cv2.cvtColor(dots.repeat(cell_size, axis=0).repeat(cell_size, axis=1), cv2.COLOR_GRAY2RGB)))
        == 0
    )


def test_working_resolution_is_bounded():
    class Huge:
        width, height = 20_000, 10_000

        def get_pixels(self, scale):
            return np.zeros((round(self.height * scale), round(self.width * scale), 3), np.uint8)

    assert get_working_pixels(Huge())[..., 0].size == pytest.approx(MAX_PIXELS, rel=0.01)


def test_trace_returns_every_stage():
    rendered = render_text_image("HOTEL")
    stages = crf.trace(ArrayPicture(rendered.pixels))
    assert stages.layers.labels.shape == stages.pixels.shape[:2]
    np.testing.assert_array_equal(stages.candidates.box[stages.field.candidate_indices], stages.field.strokes.box)
    (line,) = stages.lines
    assert len(line) == 5 and (stages.log_odds[line] > 0).all()
    np.testing.assert_array_equal(stages.words.quad, detect_words(rendered.pixels).quad)


def test_corrupt_weights_error_names_file(tmp_path):
    (tmp_path / "crf.npz").write_text("not weights")
    with pytest.raises(TextlocError, match=r"crf\.npz"):
        crf.Crf().load(Settings(method="crf", models=str(tmp_path)))
