import numpy as np
import pandas as pd
import pytest
from synthetic_images import render_text_image

import textloc
from textloc import TextlocError, mask_text

BACKGROUND = (200, 220, 240)
SIGN = render_text_image("Fresh Bread\nToday", size=(400, 240), background=BACKGROUND)
NOISE = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
STYLES = ["fill", "blur", "inpaint"]


@pytest.mark.parametrize("style", STYLES)
def test_masked_image_has_no_text(style):
    masked = mask_text(SIGN.to_bytes(), style=style)
    assert (masked.shape, masked.dtype) == (SIGN.pixels.shape, np.uint8)
    assert textloc.detect(masked).empty
    assert (masked[:20] == BACKGROUND).all()
    if style != "blur":
        assert np.abs(masked.astype(int) - BACKGROUND).max() <= 8


@pytest.mark.parametrize("style", STYLES)
def test_only_given_boxes_change(style):
    original = NOISE.copy()
    expected = np.zeros(NOISE.shape[:2], bool)
    expected[10:30, 20:50] = expected[50:, 70:] = True
    boxes = [(20, 10, 50, 30), (70, 50, 500, 500), (200, 200, 300, 300), (5, 5, 5, 50)]
    assert ((mask_text(original, boxes, style) != NOISE).any(axis=2) == expected).all()
    assert (original == NOISE).all()
    assert mask_text(NOISE, [(0, 0, 80, 60)], style).std(axis=(0, 1)).max() < 5


def test_box_forms_are_equivalent():
    quad = [(20, 10), (50, 10), (50, 30), (20, 30)]
    frame = pd.DataFrame({"x0": [20, 0], "y0": 10, "x1": 50, "y1": 30, "page": [0, 1]})
    expected = mask_text(NOISE, [(25, 15, 45, 25)], padding=0.5)
    for words in (20, 10, 50, 30), quad, [quad], [np.ravel(quad)], frame, frame.iloc[0], frame.to_dict("records"):
        assert (mask_text(NOISE, words) == expected).all()
    assert (mask_text(NOISE, []) == NOISE).all()


def test_rotated_quad_leaves_its_bounding_box_corners():
    changed = (mask_text(NOISE, [[(10, 40), (40, 10), (50, 20), (20, 50)]]) != NOISE).any(axis=2)
    assert changed[30, 30] and not changed[12, 12] and not changed[48, 48]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"style": "erase"}, "fill, blur, inpaint"),
        ({"padding": -1}, "padding"),
        ({"page": 1}, "no page 1"),
        ({"words": "exit"}, "words must be boxes"),
        ({"words": [(1, 2, 3)]}, "words must be boxes"),
        ({"words": [(30, 30, 10, 10)]}, "not a width"),
        ({"words": [(0, 0, np.nan, 1)]}, "missing"),
        ({"words": pd.DataFrame({"text": ["a"]})}, "needs a column quad"),
        ({"words": pd.DataFrame({"image": ["a", "b"]})}, "several images"),
    ],
)
def test_invalid_argument_error_names_cause(options, message):
    with pytest.raises(TextlocError, match=message):
        mask_text(NOISE, **options)
