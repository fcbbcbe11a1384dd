import json
import math
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textloc import TextlocError
from textloc.evaluation.labels import load_labeled_images, read_labels
from textloc.evaluation.name_matching import UNMATCHED, match_names

BOX = [[10, 20], [40, 20], [40, 30], [10, 30]]
SLANTED = [[10, 20], [40, 22], [39, 32], [9, 30]]
TAGSET = """<?xml version="1.0" encoding="ISO-8859-1"?><tagset>
<image><imageName>day/a.JPG</imageName><taggedRectangles>
<taggedRectangle x="10.0" y="20" width="30" height="10"><tag>Café</tag></taggedRectangle></taggedRectangles></image>
<image><imageName>day/b.JPG</imageName><taggedRectangles/></image></tagset>""".encode("latin-1")


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory


def to_lists(labels):
    return {
        name: list(
            zip(image_labels.quad.tolist(), image_labels.text.tolist(), image_labels.ignore.tolist(), strict=True)
        )
        for name, image_labels in labels.items()
    }


def write_and_read(directory, name, content):
    return to_lists(read_labels(write_files(directory, {name: content}) / name))


def test_read_icdar2003_directory(tmp_path):
    write_files(tmp_path, {"words.xml": TAGSET, "segmentation.xml": TAGSET, "README.txt": "", "._words.xml": "\0"})
    assert to_lists(read_labels(tmp_path)) == {"day/a.JPG": [(BOX, "Café", False)], "day/b.JPG": []}
    assert list(read_labels(tmp_path, only={"day/b.JPG"})) == ["day/b.JPG"]


@pytest.mark.parametrize(
    ("line", "quad", "text"),
    [
        ('10, 20, 39, 29, "Tired, \\"so\\""', BOX, 'Tired, "so"'),
        ('10 20 39 29 "1 2 3 4"', BOX, "1 2 3 4"),
        ("10,20,39,29", BOX, None),
        ("\ufeff10,20,40,22,39,32,9,30,a,b\r\n\r\n", SLANTED, "a,b"),
        ("10,20,40,22,39,32,9,30,1,000", SLANTED, "1,000"),
        ("10;20;40;22;39;32;9;30;Café\r;;;;", SLANTED, "Café"),
        ("10\t20\t40\t22\t39\t32\t9\t30.0\tEXIT", SLANTED, "EXIT"),
        ("10,0;20;40;22,00;39;32;9;30;1.448", SLANTED, "1.448"),
        ("1.0E+01,20,40,22,39,32,9,30,x", SLANTED, "x"),
        ("10.000;20.0;40;22;39;32;9;30;x", SLANTED, "x"),
        ("10,20,40,22,39,32,9,30,", SLANTED, None),
        ('"10","20","40","22","39","32","9","30","EXIT"', SLANTED, "EXIT"),
        ("10,20,40,22,9,30,39,32,row by row", SLANTED, "row by row"),
        ("10,20,39,32,40,22,9,30,crossed", SLANTED, "crossed"),
    ],
)
def test_read_icdar_line(tmp_path, line, quad, text):
    assert write_and_read(tmp_path, "gt_img_1.txt", line) == {"img_1": [(quad, text, False)]}


def test_read_icdar2015_directory_and_zip(tmp_path):
    directory = tmp_path / "set"
    write_files(
        directory, {"gt/gt_img_1.txt": "10,20,40,22,39,32,9,30,###,,", "gt/GT_img_10.TXT": "", "gt/notes.txt": "x"}
    )
    write_files(directory, {"images/img_1.jpg": "", "images/img_10.PNG": "", "images/img_2.jpg": ""})
    expected = {"img_1": [(SLANTED, None, True)], "img_10": []}
    assert to_lists(read_labels(directory)) == expected
    assert to_lists(read_labels(shutil.make_archive(tmp_path / "gt", "zip", directory))) == expected
    for path in directory, directory / "gt":
        assert {file.name: len(image_labels) for file, image_labels in load_labeled_images(path)} == {
            "img_1.jpg": 1,
            "img_10.PNG": 0,
        }
    (directory / "images/img_1.jpg").unlink()
    with pytest.raises(TextlocError, match=r"1 of the 2 images .* 'img_1'"):
        load_labeled_images(directory)


def test_msra_boxes_rotate_about_center(tmp_path):
    ((quad, text, ignore),) = write_and_read(tmp_path, "IMG_1.gt", f"0 1 10 20 30 10 {math.pi / 2}\n")["IMG_1"]
    assert np.allclose(quad, [[30, 10], [30, 40], [20, 40], [20, 10]])
    assert (text, ignore) == (None, True)


def test_read_coco(tmp_path):
    annotations = [
        {"image_id": 7, "bbox": [10, 20, 30, 10], "segmentation": [], "attributes": {"text": 42}},
        {"image_id": 7, "bbox": [9, 20, 31, 12], "segmentation": [np.ravel(SLANTED).tolist()], "utf8_string": "é"},
        {"image_id": "7", "bbox": [10, 20, 30, 10], "segmentation": {"counts": "x"}, "iscrowd": 1},
    ]
    images = [{"id": 7, "file_name": "a.jpg"}, {"id": 8, "file_name": "b.tif", "page": 1}]
    assert write_and_read(
        tmp_path, "coco.json", "\ufeff" + json.dumps({"annotations": annotations, "images": images})
    ) == {
        "a.jpg": [(BOX, "42", False), (SLANTED, "é", False), (BOX, None, True)],
        "b.tif#1": [],
    }


def test_read_alto_pages(tmp_path):
    page = """<alto xmlns="http://www.loc.gov/standards/alto/ns-v4#"><Description>
    <MeasurementUnit>pixel</MeasurementUnit><sourceImageInformation><fileName>{}</fileName></sourceImageInformation>
    </Description><Layout><Page PHYSICAL_IMG_NR="2"><String CONTENT="x" HPOS="10" VPOS="20" WIDTH="30" HEIGHT="10"/>
    </Page></Layout></alto>"""
    write_files(tmp_path, {"1.xml": page.format("a.jpg"), "2.xml": page.format("b.tif")})
    assert to_lists(read_labels(tmp_path)) == {name: [(BOX, "x", False)] for name in ("a.jpg", "b.tif#1")}


@pytest.mark.parametrize(
    "content",
    [
        "image,x0,y0,x1,y1,text\na.jpg,10,20,40,30,007\nb.jpg,,,,,\n",
        "\ufeffLabels, 2024\r\n\r\nText;File Name;XMIN;YMIN;XMAX;YMAX\r\n;;;;;\r\n007;a.jpg;10,0;20;40;30\r\n;b.jpg",
        "sep=\t\nfilename\twidth\theight\txmin\tymin\txmax\tymax\ttext\na.jpg\t640\t480\t10\t20\t40\t30\t007\nb.jpg",
        ' image , x , y , w , h , text ,\r a.jpg , 10 , 20 , 30 , 1e1 , "007",\r b.jpg',
        "path,left,top,width,height,text,ignore\na.jpg,10,20,30,10,007,FALSE\nb.jpg",
        "image,x1,y1,x2,y2,text\na.jpg,10,20,40,30,007\nb.jpg",
        "image,x1,y1,x2,y2,x3,y3,x4,y4,text\na.jpg,10,20,40,20,40,30,10,30,007\nb.jpg",
        "image,x0,y0,x1,y1,x2,y2,x3,y3,text\na.jpg,10,20,40,20,40,30,10,30,007\nb.jpg",
        ",image,quad,text\n0,a.jpg,[10. 20. 40. 20. 40. 30. 10. 30.],007\n1,b.jpg,,",
    ],
)
def test_read_csv_dialects(tmp_path, content):
    assert write_and_read(tmp_path, "labels.CSV", content) == {"a.jpg": [(BOX, "007", False)], "b.jpg": []}


@pytest.mark.parametrize("quad", [SLANTED, np.ravel(SLANTED).tolist()])
def test_read_parquet(tmp_path, quad):
    table = pd.DataFrame({"Image": pd.Categorical(["a.tif", "b.jpg"]), "page": [1, 0], "quad": [quad, None]})
    table.assign(ignore=True).to_parquet(tmp_path / "labels.parquet")
    assert to_lists(read_labels(tmp_path)) == {"a.tif#1": [(SLANTED, None, True)], "b.jpg": []}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("gt_a.txt", "1,2,3,4\n10,20,40,22,39,32,text", "line 2: expected the 4 coordinates"),
        ("gt_a.txt", "1;2;1 400;2;1 400;9;1;9;x", "the 4 coordinates"),
        ("gt_a.txt", "1;2;9;2;9;9;1;9;x\n900;2;1.448;2;1.448;9;900;9;x", "line 2: .* '1.448' .* thousands or decimals"),
        ("gt_a.txt", "1,448\t2\t1,500\t9\tx", "thousands or decimals"),
        ("gt_a.txt", "EXIT [(10, 20), (40, 30)]", "line 1: expected the 4 coordinates"),
        ("gt_a.txt", "x1,y1,x2,y2\n1,2,3,4", "line 1: expected the 4 coordinates"),
        ("a.csv", "image;x;y;w;h\na;1.448;2;3;4", "line 2: .* thousands or decimals"),
        ("a.csv", "image,bbox,text\na,1 2 3 4,x", "needs columns for the boxes"),
        ("gt_a.txt", "100,100,30,10,x", "not a width"),
        ("gt_a.txt", "1,2,3,4,é".encode("cp1252"), "not UTF-8"),
        ("a.gt", "0 0 1 2 3", "line 1: expected index"),
        ("a.xml", "<tagset><image>", "not well-formed"),
        ("a.xml", "<annotation/>", "unsupported XML root"),
        ("a.xml", TAGSET.replace(b'y="20"', b'y="nan"'), "day/a.JPG: <taggedRectangle> needs numbers"),
        ("a.xml", "<alto><MeasurementUnit>mm10</MeasurementUnit></alto>", "measures in mm10"),
        ("a.json", '{"images": [', "not valid JSON"),
        ("a.json", "{}", "not COCO"),
        ("a.json", '{"images": [{"id": 1, "file_name": "a"}], "annotations": [{"image_id": 2}]}', "listed image"),
        ("a.csv", "", "is empty"),
        ("a.csv", "picture,x,y,w,h\na,1,2,3,4", "needs a column named image .* picture, x"),
        ("a.csv", "image,bbox\na,1", "needs columns for the boxes"),
        ("a.csv", "image,x,x,y,w,h\na,1,1,2,3,4", "more than one column named 'x'"),
        ("a.csv", "title\nimage,x,y,w,h\n\na,1,2,3,4\nb,1,two,3,4", "line 5: y must be a number, not 'two'"),
        ("a.csv", "image,x,y,w,h\na,1,,3,4", "line 2: a coordinate is missing"),
        ("a.csv", "image,x,y,w,h\n,1,2,3,4", "line 2: the image has no name"),
        ("a.csv", "image,x0,y0,x1,y1\na,10,10,3,4", "negative size"),
        ("a.csv", 'image,x,y,w,h\na,"1,234",2,3,4', "thousands or decimals"),
        ("a.csv", "image,x,y,w,h\na,1,5,2,3,4", "6 cells under a header of 5"),
        ("a.csv", 'image,x,y,w,h,text\na,1,2,3,4,"open\nb,1,2,3,4,shut', "line 2: .* quotes"),
        ("a.csv", "image,x,y,w,h,ignore\na,1,2,3,4,perhaps", "true or false"),
        ("a.csv", "image,x,y,w,h\na.jpg,1,2,3,4\nTotal,1,2,3,4", "line 3: 'Total' is not a file name"),
        ("a.csv", "image,quad\na,1 2 3", "four corners"),
        ("a.csv", "image,x,y,w,h".encode("utf-16"), "not UTF-8"),
        ("a.parquet", "PAR1", "not a readable Parquet"),
        ("a.zip", "PK", "not a zip file"),
        ("a.xlsx", "PK", "not in a supported format"),
    ],
)
def test_invalid_file_error_names_cause(tmp_path, name, content, message):
    with pytest.raises(TextlocError, match=message):
        write_and_read(tmp_path, name, content)


def test_directory_must_contain_one_label_set(tmp_path):
    with pytest.raises(TextlocError, match="does not exist"):
        read_labels(tmp_path / "absent")
    with pytest.raises(TextlocError, match="contains no labels"):
        read_labels(tmp_path)
    with pytest.raises(TextlocError, match="name one"):
        read_labels(write_files(tmp_path, {"train/words.xml": TAGSET, "test/words.xml": TAGSET}))


@pytest.mark.parametrize(
    ("label_names", "images", "expected"),
    [
        (["a.jpg", "A.jpg"], ["A.jpg", "a.jpg"], [1, 0]),
        (["Day\\Cafe\u0301.JPG", "./b.jpg"], ["b.jpg", "day/café.jpg"], [1, 0]),
        (["img_1", "img_1.5"], ["images/img_1.5.jpg", "images/img_1.jpg"], [1, 0]),
        (["1.jpg", "a/1.jpg"], ["set/a/1.jpg", "set/1.jpg"], [1, 0]),
        (["C:\\set\\a.jpg", "b.jpg"], ["a.jpg", "shard.tar/b.jpg"], [0, 1]),
        (["scan", "scan#1"], ["scan.tif#1", "scan.tif"], [1, 0]),
        (["a.png", "a"], ["a.jpg", "a.png"], [1, 0]),
        (["train/1.jpg", "1.jpg"], ["test/1.jpg"], [UNMATCHED, 0]),
    ],
)
def test_match_names_normalizes_paths(label_names, images, expected):
    assert match_names(label_names, images).tolist() == expected


@pytest.mark.parametrize(
    ("first_names", "second_names"),
    [(["1"], ["a/1.jpg", "b/1.jpg"]), (["1"], ["1.jpg", "1.png"]), (["aa"], ["Aa", "aA"])],
)
def test_match_names_rejects_ambiguous_name(first_names, second_names):
    for name_lists in (first_names, second_names), (second_names, first_names):
        with pytest.raises(TextlocError, match="could be"):
            match_names(*name_lists)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.lists(st.text("aA/.\\#1", max_size=6), unique=True).flatmap(
        lambda names: st.tuples(st.just(names), st.permutations(names))
    )
)
def test_match_names_matches_equal_names(sides):
    label_names, images = sides
    assert [images[index] for index in match_names(label_names, images)] == label_names


def test_labels_and_protocols_do_not_import_dask():
    program = "import sys, textloc.evaluation.labels, textloc.evaluation.protocols; sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
