"""Polygons, extra columns, and the formats of curved-text and multilingual data sets."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import textloc
from textloc import TextlocError
from textloc.evaluation.labels import read_labels
from textloc.evaluation.protocols import PROTOCOLS

QUAD = "100,200,300,200,300,240,100,240"
OTHER_QUAD = "100,400,300,400,300,440,100,440"
HEXAGON = "100,200,200,200,300,200,300,240,200,240,100,240"
DETECTIONS = pd.DataFrame({"image": ["img1.jpg"], "x0": 100, "y0": 200, "x1": 300, "y1": 240, "text": "word"})


def make_arch(point_count, radius=200, thickness=30):
    """Return the integer vertices (2 * point_count, 2) of a curved word, clockwise from its top left."""
    angles = np.linspace(-1.2, 1.2, point_count)
    directions = np.c_[np.sin(angles), -np.cos(angles)]
    return np.rint(np.vstack([directions * radius, directions[::-1] * (radius - thickness)]) + 500).astype(int)


def join_numbers(values, separator=","):
    return separator.join(map(str, np.ravel(values)))


def write_file(directory, name, content):
    (directory / name).write_text(content, "utf-8")
    return directory / name


def read_rows(directory, content, name="gt_img1.txt"):
    (labels,) = read_labels(write_file(directory, name, content)).values()
    return [(len(np.unique(outline, axis=0)), text) for outline, text in zip(labels.outline, labels.text, strict=True)]


CTW_POLYGON = np.vstack([np.linspace((100, 200), (300, 200), 7), np.linspace((300, 240), (100, 240), 7)]).astype(int)
PPOCR_REGION = {"transcription": "word", "points": [[100, 200], [300, 200], [300, 240], [100, 240]], "difficult": False}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("gt_img1.txt", f"{HEXAGON},word"),
        ("gt_img1.txt", "100,200,200,200,300,200,300,240,100,240,word"),
        ("gt_img1.txt", f"{QUAD},0.93,word"),
        ("img1.txt", f"{QUAD},word,0.93"),
        ("res_img1.txt", f"{HEXAGON},0.93,word"),
        ("gt_img1.txt", "100, 200, 299, 239, 0.93, word"),
        ("gt_img1.txt", f"{QUAD},Latin,word\n{OTHER_QUAD},None,###"),
        ("gt_img1.txt", f"{QUAD};0,93;Latin;word".replace(",", ";", 7)),
        ("img1.txt", f'{QUAD},0,"word"\n{OTHER_QUAD},1,"###"'),
        ("img1.txt", f"{join_numbers(CTW_POLYGON)},####word\n{join_numbers(CTW_POLYGON + 300)},#######"),
        (
            "poly_gt_img1.txt",
            "x: [[100 200 300\n  300 200 100]], y: [[200 200 200 240 240 240]], ornt: [u'c'], transcriptions: [u'word']"
            "\nx: [[5 9]], y: [[5 9]], ornt: [u'#'], transcriptions: [u'#']",
        ),
        ("Label.txt", f"photos/img1.jpg\t{json.dumps([PPOCR_REGION])}\n"),
        (
            "1.xml",
            '<Annotations><image file="img1.jpg"><box left="0" top="0" width="9" height="9"><label>word</label>'
            f"<segs>{join_numbers(CTW_POLYGON)}</segs></box></image></Annotations>",
        ),
        ("labels.csv", f'image,polygon,text\nimg1.jpg,"{HEXAGON}",word'),
    ],
)
def test_exact_detection_scores_1(tmp_path, name, content):
    write_file(tmp_path, name, content)
    for protocol in PROTOCOLS:
        assert textloc.evaluate(DETECTIONS, tmp_path, protocol).f == 1


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (f"{QUAD},1,500\n{OTHER_QUAD},2,000 km", [(4, "1,500"), (4, "2,000 km")]),
        (f"{QUAD},27,HIGH STREET\n{OTHER_QUAD},TOTAL", [(4, "27,HIGH STREET"), (4, "TOTAL")]),
        (f"{QUAD},53,55,HIGH STREET", [(4, "53,55,HIGH STREET")]),
        (f"{QUAD},1,2,3,4", [(4, "1,2,3,4")]),
        (f"{QUAD},0.50", [(4, "0.50")]),
        (f"{QUAD},Latin\n{OTHER_QUAD},Chinese, Thai", [(4, "Latin"), (4, "Chinese, Thai")]),
        (f"{QUAD},Latin,a,b\n{OTHER_QUAD},Symbols,12", [(4, "a,b"), (4, "12")]),
        (f"{QUAD},0.9,2019\n{HEXAGON},1,7\n{QUAD},0.5,", [(4, "2019"), (6, "7"), (4, None)]),
        (f"{QUAD},Thai,a\n{OTHER_QUAD},None,###", [(4, "a"), (4, None)]),
        (f"{QUAD},a,,,,\n{QUAD},,,,,\n{HEXAGON},b,", [(4, "a"), (4, None), (6, "b,")]),
        (f"{QUAD},93,one\n{OTHER_QUAD},100,2", [(4, "one"), (4, "2")]),
        (f"{QUAD},a\n{HEXAGON},2019\n{HEXAGON}", [(4, "a"), (6, "2019"), (6, None)]),
    ],
)
def test_column_layout_is_inferred_from_whole_file(tmp_path, content, expected):
    assert read_rows(tmp_path, content) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("gt_a.txt", f"{QUAD},a\n\n1,2,30,40,b", "gt_a.txt, line 3: expected a polygon"),
        ("gt_a.txt", f"{QUAD},0.9,a\n{QUAD},b", "gt_a.txt, line 2: expected a confidence"),
        ("gt_a.txt", f"{QUAD},Latin,a\n{QUAD},b\n{QUAD},Latin,c", "gt_a.txt, line 2: expected a script"),
        ("gt_a.txt", '"1,100",4,"1,200",4,"1,200",9,"1,100",9,a', "gt_a.txt, line 1: expected the 4 coordinates"),
        ("a.txt", "x: [[1 2 3]], y: [[1 2]], ornt: [u'c'], transcriptions: [u'a']", "a.txt, line 1: expected Total"),
        ("Label.txt", 'a.jpg\t[]\nb.jpg\t[{"points": [[1, 2]', "Label.txt, line 2: expected an image path"),
        ("a.csv", "image,x1,y1,x2,y2,x3,y3,x4,y4,x5,y5\na" + ",1" * 10, "more than four points"),
        ("a.csv", "image,polygon\na,1 2 3 4 5 6 7 8 9", "line 2: polygon must hold four corners or more"),
    ],
)
def test_inconsistent_line_is_rejected_by_file_and_line(tmp_path, name, content, message):
    with pytest.raises(TextlocError, match=message):
        read_labels(write_file(tmp_path, name, content))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    point_counts=st.lists(st.integers(2, 12), min_size=1, max_size=4),
    text=st.sampled_from(["word", "2019", "1,500", "a,b", "12 Main St"]),
    confidence=st.sampled_from(["", "0.93,"]),
    script=st.sampled_from(["", "Latin,"]),
)
def test_polygon_lines_round_trip(tmp_path_factory, point_counts, text, confidence, script):
    text = text.replace("1,500", "1,5000")  # (1, 500) would be a plausible vertex of these arches
    content = "\n".join(f"{join_numbers(make_arch(count))},{confidence}{script}{text}" for count in point_counts)
    assert read_rows(tmp_path_factory.mktemp("labels"), content) == [(2 * count, text) for count in point_counts]


def test_iou_uses_polygon_not_its_rectangle(tmp_path):
    labels = write_file(tmp_path, "gt_img1.txt", f"{join_numbers(make_arch(7))},word")
    (quad,) = read_labels(labels)["img1"].quad
    assert quad[0, 0] < quad[1, 0] and quad[0, 1] < quad[3, 1]
    assert textloc.evaluate(labels, labels, "iou").f == 1
    rectangle = pd.DataFrame({"image": ["img1"], "quad": [quad.ravel()]})
    assert textloc.evaluate(rectangle, labels, "iou").f == 0
    assert textloc.evaluate(rectangle, labels, "icdar2003").f == pytest.approx(1, abs=0.01)


def test_confidence_column_sets_curve(tmp_path):
    labels = write_file(tmp_path, "gt_img1.txt", f"{QUAD},word")
    curve = textloc.evaluate(write_file(tmp_path, "res_img1.txt", f"{QUAD},0.42"), labels, "iou", curve=True).curve
    assert (curve.f == (curve.threshold <= 0.42)).all()


def test_ctw1500_offsets_and_zero_padded_names(tmp_path):
    write_file(tmp_path, "0001001.txt", f"100,200,300,240,{join_numbers(CTW_POLYGON - (100, 200))}")
    metrics = textloc.evaluate(DETECTIONS.assign(image="test/1001.jpg"), tmp_path, "iou")
    assert (metrics.f, metrics.level) == (1, "line")


def test_ppocrlabel_directory(tmp_path):
    regions = [PPOCR_REGION, PPOCR_REGION | {"difficult": True}, PPOCR_REGION | {"transcription": "TEMPORARY"}]
    write_file(tmp_path, "Label.txt", f"set/a.jpg\t{json.dumps(regions)}\nset/b.jpg\t[]\n")
    write_file(tmp_path, "fileState.txt", "C:\\set\\a.jpg\t1\n")
    labels = read_labels(tmp_path)
    assert {name: list(zip(rows.text, rows.ignore, strict=True)) for name, rows in labels.items()} == {
        "set/a.jpg": [("word", False), ("word", True), (None, False)],
        "set/b.jpg": [],
    }


def test_icdar2003_as_published(tmp_path):
    (directory := tmp_path / "scene/SceneTrialTest").mkdir(parents=True)
    tagset = (
        '<?xml version="1.0" encoding="ISO-8859-1"?>\r\n<tagset><image><imageName>day_05.08.2002/img1.JPG</imageName>'
        '<resolution x="640" y="480" /><taggedRectangles><taggedRectangle x="100.0" y="200.0" width="200.0" '
        'height="40.0" offset="0.0" rotation="0.0" userName="admin">{}</taggedRectangle></taggedRectangles></image>'
        "</tagset>"
    )
    for name, content in ("locations", ""), ("words", "<tag>word</tag>"), ("segmentation", "<tag>word</tag>"):
        write_file(directory, f"{name}.xml", tagset.format(content))
    for path in directory, shutil.make_archive(tmp_path / "scene", "zip", directory.parent):
        metrics = textloc.evaluate(DETECTIONS, path, "end-to-end")
        assert (metrics.f, metrics.labels) == (1, 1)
