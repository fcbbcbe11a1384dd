import io

import numpy as np
import pytest
from synthetic_images import render_text_image

import textloc
from textloc import TextlocError, recognize_text

SIGN = render_text_image("Fresh Bread\nbaked today")


@pytest.mark.parametrize("index", range(4))
def test_tight_crop_is_one_row(index):
    (row,) = recognize_text(SIGN.image.crop(SIGN.boxes[index].tolist())).itertuples()
    assert (row.text, row.script) == (SIGN.texts[index], "Latn")
    assert row.text_score > 0.5


def test_each_box_gives_one_row_in_order():
    first_line = (*SIGN.boxes[:2, :2].min(axis=0), *SIGN.boxes[:2, 2:].max(axis=0))
    boxes = [SIGN.boxes[3], (0, 0, 60, 30), first_line, (5, 5, 5, 5), (900, 900, 990, 930), SIGN.boxes[3]]
    rows = recognize_text(SIGN.pixels, boxes)
    assert rows.text.tolist() == ["today", "", "Fresh Bread", "", "", "today"]
    assert (rows[["x0", "y0", "x1", "y1"]].to_numpy() == np.array(boxes)).all()
    assert recognize_text(SIGN.pixels, []).columns.equals(rows.columns)


def test_rows_of_detect_keep_index_page_and_rotation():
    rotated = render_text_image("Open Daily").image.rotate(25, fillcolor="white")
    SIGN.image.save(file := io.BytesIO(), "TIFF", save_all=True, append_images=[rotated])
    words = textloc.detect(file)[::-1]
    assert words.page.nunique() == 2
    assert recognize_text(file, words).text.to_dict() == words.text.to_dict()


def test_recognition_cannot_be_disabled():
    with pytest.raises(TextlocError, match="read=False"):
        recognize_text(SIGN.pixels, read=False)
