import numpy as np
import pytest
from synthetic_images import render_text_image
from video_helpers import encode_video

import textloc
from textloc.core.geometry import boxes_to_quads
from textloc.core.words import Words
from textloc.io.decoding.video import open_video
from textloc.io.storage_path import StoragePath
from textloc.results.schemas import IMAGES_SCHEMA, SCHEMAS
from textloc.results.staging import stage_tables
from textloc.results.table_conversion import build_tables
from textloc.results.video_pages import _has_same_text, annotate_video, join_video_pages

# The text and the background of each second. The background changes under the first caption.
SCRIPT = [("Gate 41", 250), ("Gate 41", 250), ("Gate 41", 180), ("Gate 47", 180), ("", 180), *[("Gate 41", 250)] * 3]
EXPECTED_PAGES = [(0, "Gate 41", 0, 3), (1, "Gate 47", 3, 4), (2, "", 4, 5), (3, "Gate 41", 5, 8)]


@pytest.fixture(scope="module")
def video():
    images = [
        render_text_image(text, size=(320, 160), background=(level,) * 3).pixels
        if text
        else np.full((160, 320, 3), level, np.uint8)
        for text, level in SCRIPT
    ]
    frames = [(tick / 10, images[tick // 10]) for tick in range(80)]
    return open_video(encode_video(frames, "matroska", options={"qp": "12"}), "video")


def summarize_pages(tables):
    return list(
        zip(*tables["images"].select(["page", "text", "video_start", "video_end"]).to_pydict().values(), strict=True)
    )


def test_unchanged_frames_are_skipped_and_equal_texts_merge(video):
    process_image, images = textloc.Pipeline().load(), []
    pages = annotate_video("a.mkv", video, 1.0, range(8), lambda image: images.append(image) or process_image(image))
    assert summarize_pages(build_tables(list(pages))) == EXPECTED_PAGES
    assert len(images) == 5


@pytest.mark.parametrize("range_length", [1, 3, 6])
def test_joined_ranges_equal_one_pass(video, tmp_path, range_length):
    def build_range_tables(samples):
        return build_tables(list(annotate_video("a.mkv", video, 1.0, samples, textloc.Pipeline().load())))

    for name in SCHEMAS:
        (tmp_path / name).mkdir()
    ranges = [range(8)[start : start + range_length] for start in range(0, 8, range_length)]
    staged = [stage_tables(StoragePath.from_location(tmp_path), build_range_tables(samples)) for samples in ranges]
    tables = join_video_pages([item.partition for item in reversed(staged)], IMAGES_SCHEMA)
    assert tables == build_range_tables(range(8))


def create_words(text, shift=0):
    """A word that ends in `?` is unreliable, and `_` has no text."""
    texts = text.split()
    boxes = np.array([(50 * index + shift, 0, 50 * index + 40 + shift, 20) for index in range(len(texts))]).reshape(
        -1, 4
    )
    words = Words.from_detections(boxes_to_quads(boxes), np.zeros(len(texts)), np.ones(len(texts)))
    words.text[:] = [None if text == "_" else text for text in texts]
    words.text_score[:] = [np.nan if text == "_" else 0.1 if text.endswith("?") else 0.9 for text in texts]
    return words


@pytest.mark.parametrize(
    ("first", "second", "shift", "expected"),
    [
        ("New York, NY", "NEWYORK NY", 30, True),
        ("New York lll?", "New York?", 0, True),
        ("Slide 11", "Slide 12", 0, False),
        ("Ada beats Bob", "Bob beats Ada", 0, False),
        ("", "Halloran?", 0, False),
        ("_ _", "_ _", 2, True),
        ("_ _", "_ _", 30, False),
    ],
)
def test_text_comparison(first, second, shift, expected):
    assert _has_same_text(create_words(first), create_words(second, shift)) == expected
