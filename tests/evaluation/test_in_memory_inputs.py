"""`evaluate` on DataFrames and COCO lists."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from synthetic_images import render_text_image

import textloc
from textloc import TextlocError

LABELS = pd.DataFrame({"image": ["a.jpg", "b.jpg"], "x": 10, "y": 20, "width": 30, "height": 10, "text": "exit"})
DATASET = {
    "images": [{"id": 7, "file_name": "a.jpg"}, {"id": 8, "file_name": "b.jpg"}],
    "annotations": [{"image_id": image_id, "bbox": [10, 20, 30, 10], "text": "exit"} for image_id in (7, 8)],
}
RESULT = {"image_id": np.int64(8), "category_id": 1, "bbox": np.array([10, 20, 30, 10]), "score": np.float32(0.5)}


def test_tables_score_like_files(tmp_path):
    LABELS.to_csv(path := tmp_path / "labels.csv")
    expected = dict(textloc.evaluate(LABELS[:1], path, "end-to-end"))
    assert (expected["precision"], expected["recall"]) == (1, 0.5)
    for labels in LABELS, LABELS.set_index("image"), pa.table(LABELS), DATASET:
        assert dict(textloc.evaluate(LABELS[:1], labels, "end-to-end")) == expected
    assert textloc.evaluate(LABELS[:0], LABELS).recall == 0


def test_coco_result_list_takes_names_from_labels(tmp_path):
    (tmp_path / "truth.json").write_text(json.dumps(DATASET))
    (tmp_path / "results.json").write_text(json.dumps([{"image_id": 8, "bbox": [10, 20, 30, 10]}]))
    for results in [RESULT], tmp_path / "results.json":
        for labels in DATASET, tmp_path / "truth.json":
            metrics = textloc.evaluate(results, labels, "iou", per_image=True)
            assert (metrics.per_image.f.tolist(), metrics.notes) == ([0, 1], ())
    assert textloc.evaluate([], DATASET).f == 0
    assert textloc.evaluate([RESULT], LABELS[:1].assign(image="000000000008.jpg")).f == 1


def test_frames_of_detect_and_detect_batch(tmp_path):
    sign = render_text_image("Fresh Bread")
    sign.image.save(path := tmp_path / "sign.png")
    labels = pd.DataFrame(sign.boxes, columns=["x0", "y0", "x1", "y1"]).assign(image=path, text=sign.texts)
    frames = textloc.detect(path), textloc.detect_batch([path]), textloc.detect_batch([sign.image]).assign(image="sign")
    assert [textloc.evaluate(frame, labels, "end-to-end").f for frame in frames] == [1, 1, 1]


@pytest.mark.parametrize(
    ("detections", "message"),
    [
        (LABELS.drop(columns="image"), "out needs a column named image"),
        (LABELS.assign(x=[10, None]), "out, row 1: a coordinate is missing"),
        (LABELS.assign(text=["a", 5]), "out has a column of mixed"),
        ([{"bbox": [1, 2, 3, 4]}], "out: an annotation needs the image_id"),
        (LABELS.image, "out must be"),
    ],
)
def test_invalid_input_error_names_parameter(detections, message):
    with pytest.raises(TextlocError, match=message):
        textloc.evaluate(detections, LABELS)
