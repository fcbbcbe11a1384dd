"""Tests of character labels, and a small end-to-end training run."""

import numpy as np
import pytest
from synthetic_images import render_text_image

from textloc.core.geometry import compute_bounding_boxes
from textloc.errors import TextlocError
from textloc.methods.mser import Mser
from textloc.picture import ArrayPicture
from textloc.settings import Settings
from textloc.training import mser
from textloc.training.mser.ground_truth import (
    NOT_TEXT,
    SegmentedWord,
    build_character_labels,
    match_regions,
    read_segmentation,
)


def write_labels(directory, words):
    """`words` are (box, text, cuts from the box's left)."""
    rectangles = "".join(
        f'<taggedRectangle x="{x0}" y="{y0}" width="{x1 - x0}" height="{y1 - y0}"><tag>{text}</tag>'
        f"<segmentation>{''.join(f'<xOff>{cut}</xOff>' for cut in cuts)}</segmentation></taggedRectangle>"
        for (x0, y0, x1, y1), text, cuts in words
    )
    path = directory / "segmentation.xml"
    path.write_text(
        "<?xml version='1.0' encoding='ISO-8859-1'?><tagset><image><imageName>a.png</imageName>"
        f"<taggedRectangles>{rectangles}</taggedRectangles></image></tagset>",
        "latin-1",
    )
    return path


def test_read_segmentation_returns_absolute_cuts(tmp_path):
    path = write_labels(tmp_path, [((10, 20, 70, 50), "£15", (18, 33))])
    assert read_segmentation(path) == [(tmp_path / "a.png", [SegmentedWord((10, 20, 70, 50), "£15", (10, 28, 43, 70))])]


def test_read_segmentation_rejects_missing_cuts(tmp_path):
    with pytest.raises(TextlocError, match="one <xOff> between"):
        read_segmentation(write_labels(tmp_path, [((10, 20, 70, 50), "EXIT", ())]))
    with pytest.raises(TextlocError, match=r"segmentation\.xml"):
        mser.train([tmp_path / "elsewhere" / "segmentation.xml"], tmp_path)


def test_match_regions_assigns_covered_characters():
    ground_truth = build_character_labels([SegmentedWord((0, 0, 90, 40), "LOG", (0, 30, 60, 90))])
    regions = {
        "L": ((2, 2, 27, 38), 0, (0, 1)),
        "O": ((31, 2, 59, 38), 0, (1, 1)),
        "OG, touching": ((31, 2, 88, 38), 0, (1, 2)),
        "the hole in the O": ((35, 6, 55, 34), 1, (NOT_TEXT, 0)),
        "a speck": ((10, 10, 16, 18), 0, (NOT_TEXT, 0)),
        "something else": ((200, 2, 230, 38), 0, (NOT_TEXT, 0)),
    }
    box, tree, expected = map(np.array, zip(*regions.values(), strict=True))
    assert np.array_equal(np.stack(match_regions(box, tree, ground_truth), axis=1), expected)


def test_trained_model_detects_word(tmp_path, monkeypatch):
    for name in ("PREFILTER", "FOLD_CHARACTERS", "CHARACTERS", "LINKS", "BREAKS", "WORDS"):
        monkeypatch.setattr(mser, name, mser.BoostingConfig(12, 4, 0.4))
    labelled = render_text_image("HHHH")
    labelled.image.save(tmp_path / "a.png")
    x0, _, x1, _ = box = labelled.boxes[0]
    write_labels(tmp_path, [(box, "HHHH", np.arange(1, 4) * (x1 - x0) / 4)])
    mser.train([tmp_path], tmp_path / "models", scenes=16)

    rendered = render_text_image("Garden")
    words = Mser().load(Settings(method="mser", models=str(tmp_path / "models")))(ArrayPicture(rendered.pixels))
    np.testing.assert_allclose(compute_bounding_boxes(words.quad), rendered.boxes, atol=5)
