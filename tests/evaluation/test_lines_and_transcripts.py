"""Labels that are not boxes of single words."""

import json

import numpy as np
import pytest
from PIL import Image

import textloc
from textloc import TextlocError
from textloc.core.geometry import boxes_to_quads
from textloc.evaluation.labels import Labels, load_labeled_images
from textloc.evaluation.protocols import PROTOCOLS, score_image

HEADER = "image,x0,y0,x1,y1,text\n"
WORDS = HEADER + "a.jpg,10,10,40,20,Fish\na.jpg,45,10,55,20,&\na.jpg,60,10,99,20,Chips\na.jpg,10,30,50,40,Open\n"
LINES = HEADER + "a.jpg,10,10,99,20,FISH & CHIPS\na.jpg,10,30,50,40,OPEN\n"


@pytest.fixture
def score(tmp_path):
    def score_files(detections_csv, truth, *protocol, **options):
        (tmp_path / "found.csv").write_text(detections_csv, "utf-8")
        (tmp_path / "truth").mkdir(exist_ok=True)
        for name, content in truth.items():
            (tmp_path / "truth" / name).write_text(content, "utf-8")
        return textloc.evaluate(tmp_path / "found.csv", tmp_path / "truth", *protocol, **options)

    return score_files


@pytest.mark.parametrize(
    ("label_values", "read", "counts"),
    [
        (["Fish & Chips,\nfish"], ["chips", "FISH", "dish"], (3, 3, 2)),
        (["24小时营业。"], ["24", "小时", "营亚"], (5, 5, 4)),
        (["ガス", "ไทย"], ["ｶﾞｽ", "ไ", "ทย"], (5, 5, 5)),
        (["서울 역"], ["서울", "역사", None], (2, 2, 1)),
    ],
)
def test_found_protocol_counts_words_or_unspaced_characters(label_values, read, counts):
    truth = Labels(
        np.full((len(label_values), 4, 2), np.nan), np.array(label_values, object), np.zeros(len(label_values), bool)
    )
    assert score_image("found", truth, boxes_to_quads([[0, 0, 9, 9]] * len(read)), read)[:3] == counts


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_exact_words_score_1_against_line_labels(score, protocol):
    assert score(WORDS, {"lines.csv": LINES}, protocol).f == 1


def test_line_level_requires_all_words_and_counts_false_positives(score):
    metrics = score(WORDS.replace("Chips", "Ships") + "a.jpg,0,60,9,70,x", {"lines.csv": LINES}, "end-to-end")
    assert (metrics.level, metrics.precision, metrics.recall) == ("line", 1 / 3, 1 / 2)
    assert score(WORDS, {"lines.csv": LINES}, "end-to-end", level="word").precision == 1 / 4


def test_word_level_does_not_merge_detections(score):
    metrics = score(WORDS, {"words.csv": LINES.replace(" & ", "&")}, "iou")
    assert (metrics.level, metrics.detections) == ("word", 4)


def test_msra_labels_are_lines(score):
    assert score(WORDS, {"a.gt": "0 0 10 10 89 10 0\n1 0 10 30 40 10 0"}, "iou").f == 1


@pytest.mark.parametrize("seed", range(10))
def test_words_merge_at_any_angle_and_in_any_order(seed):
    rng = np.random.default_rng(seed)
    angle, order = rng.uniform(0, 7), rng.permutation(4)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    line = np.roll(boxes_to_quads([[0, 0, 190, 20]]) @ rotation, seed, axis=1)
    words = boxes_to_quads([[50 * index, 0, 50 * index + 40, 20] for index in order]) @ rotation
    truth = Labels(line, np.array(["a b c d"], object), np.zeros(1, bool))
    assert score_image("end-to-end", truth, words, np.array(list("abcd"))[order], lines=True) == (1, 1, 1, 1)


@pytest.mark.parametrize(
    "truth",
    [
        {"a.txt": "Fish & chips\n\nOpen daily\n"},
        {"a.gt.txt": "\ufeffFish & chips\r\nOpen daily\r\n\f", "notes.txt": "x"},
        {"t.csv": 'File;Width;Height;Text\na.jpg;640;480;"Fish & chips\nOpen daily"'},
        {"t.csv": HEADER + "a.jpg,,,,,Fish & chips\na.jpg,,,,,Open daily"},
        {"a.xml": '<alto><Page><String CONTENT="Fish chips"/><String CONTENT="open daily"/></Page></alto>'},
        {
            "t.json": '{"images": [{"id": 1, "file_name": "a.jpg"}], '
            '"annotations": [{"image_id": 1, "text": "Fish chips open daily"}]}'
        },
    ],
)
def test_transcript_defaults_to_found_protocol(score, truth, tmp_path):
    metrics = score(WORDS, truth, curve=True)
    assert (metrics.protocol, metrics.precision, metrics.recall) == ("found", 1, 0.75)
    with pytest.raises(TextlocError, match="have none: use the protocol found"):
        score(WORDS, truth, "iou")
    with pytest.raises(TextlocError, match="text but no boxes"):
        load_labeled_images(tmp_path / "truth")


def test_form_feed_separates_transcript_pages(score):
    assert score("image,page,text\nb.pdf,0,one\nb.pdf,2,three", {"b.txt": "one\n\f\fthree\n\f"}).f == 1


def build_alto(image, *numbers):
    word = '<String CONTENT="x" HPOS="10" VPOS="20" WIDTH="30" HEIGHT="10"/>'
    pages = "".join(f'<Page PHYSICAL_IMG_NR="{number}">{word}</Page>' for number in numbers)
    return f"<alto><sourceImageInformation><fileName>{image}</fileName></sourceImageInformation>{pages}</alto>"


@pytest.mark.parametrize(
    ("files", "pages", "label_values"),
    [
        ([("p1.tif", 1), ("p2.tif", 2), ("p3.tif", 7)], ["p1.tif,0", "p2.tif,0", "p3.tif,0"], [0, 0, 0]),
        ([("book.tif", 2)], ["book.tif,0", "book.tif,1"], [1]),
        ([("book.pdf", 0, 1)], ["book.pdf,0", "book.pdf,1"], [0, 1]),
    ],
)
def test_alto_page_numbers_may_span_files(score, files, pages, label_values):
    detections_csv = "image,page,x0,y0,x1,y1\n" + "".join(f"scans/{page},10,20,40,30\n" for page in pages)
    metrics = score(
        detections_csv, {f"{index}.xml": build_alto(*file) for index, file in enumerate(files)}, per_image=True
    )
    assert (metrics.f, metrics.per_image.page.tolist()) == (1, label_values)


def test_later_page_labels_do_not_match_first_page(tmp_path):
    (tmp_path / "2.xml").write_text(build_alto("p2.tif", 2))
    page = Image.new("L", (50, 50))
    page.save(tmp_path / "p2.tif")
    assert [file.name for file, _ in load_labeled_images(tmp_path)] == ["p2.tif"]
    page.save(tmp_path / "p2.tif", save_all=True, append_images=[page])
    with pytest.raises(TextlocError, match=r"p2\.tif#1"):
        load_labeled_images(tmp_path)


def test_read_coco_text(score):
    anns = [
        {"bbox": [10, 10, 30, 10], "utf8_string": "fish", "mask": [10, 10, 40, 10, 40, 15, 40, 20, 10, 20]},
        {"bbox": [0, 0, 1, 1], "utf8_string": "chips", "polygon": [60, 10, 99, 10, 99, 20, 60, 20]},
        {"bbox": [45, 10, 10, 10], "utf8_string": "", "legibility": "illegible"},
        {"bbox": [10, 30, 40, 10], "utf8_string": ".", "points": [10, 30, 50, 30, 50, 40, 10, 40]},
    ]
    labels = {
        "anns": {index: ann | {"image_id": 5} for index, ann in enumerate(anns)},
        "imgs": {5: {"file_name": "a.jpg"}},
    }
    metrics = score(WORDS, {"cocotext.json": json.dumps(labels)}, "end-to-end")
    assert (metrics.f, metrics.labels, metrics.detections) == (1, 2, 2)
