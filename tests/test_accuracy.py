"""Lower bounds on each method's accuracy on validation images, each slightly below the shipped weights' result."""

import os
from functools import cache
from pathlib import Path

import pytest

from textloc import Pipeline
from textloc.evaluation.labels import load_labeled_images
from textloc.evaluation.protocols import aggregate_metrics, score_image
from textloc.evaluation.text_normalization import count_tokens
from textloc.io.decoding import open_pages
from textloc.training.datasets import list_background_files
from textloc.training.splits import is_validation

pytestmark = pytest.mark.skipif("TEXTLOC_DATA" not in os.environ, reason="needs the photographs in TEXTLOC_DATA")

COUNTS = {"icdar2003/train": 40, "icdar2015-dev": 200}


def list_validation_images(name):
    pairs = load_labeled_images(Path(os.environ["TEXTLOC_DATA"], name))
    return [(path, labels) for path, labels in pairs if is_validation(path)][: COUNTS[name]]


def detect_words(path, **options):
    return Pipeline(**options).load()(next(open_pages(path.read_bytes())))


@cache
def detect_validation_words(name, method, read):
    return [(labels, detect_words(path, method=method, read=read)) for path, labels in list_validation_images(name)]


@pytest.mark.parametrize(
    ("name", "method", "read", "protocol", "floor"),
    [
        ("icdar2003/train", "hybrid", True, "icdar2003", 0.75),
        ("icdar2003/train", "hybrid", True, "end-to-end", 0.78),
        ("icdar2003/train", "hybrid", False, "icdar2003", 0.70),
        ("icdar2015-dev", "hybrid", True, "iou", 0.81),
        ("icdar2015-dev", "hybrid", True, "end-to-end", 0.67),
        ("icdar2003/train", "mser", False, "icdar2003", 0.68),
        ("icdar2003/train", "crf", False, "icdar2003", 0.67),
    ],
)
def test_f_measure_exceeds_floor(name, method, read, protocol, floor):
    counts = [
        score_image(protocol, labels, words.quad, words.text)
        for labels, words in detect_validation_words(name, method, read)
    ]
    assert len(counts) == COUNTS[name]
    assert aggregate_metrics(protocol, counts).f >= floor


def test_images_without_text_have_few_false_positives():
    paths = list_background_files(Path(os.environ["TEXTLOC_DATA"], "everyday"), validation=True)
    assert len(paths) >= 60
    assert sum(len(detect_words(path)) > 0 for path in paths[:60]) <= 3


@pytest.mark.parametrize(
    ("name", "scripts", "floor"),
    [
        ("handwriting", {"Latn"}, 0.69),
        ("fraktur", {"Latn"}, 0.90),
        ("arabic", {"Arab"}, 0.92),
        ("greek", {"Grek", "Latn"}, 0.85),
    ],
)
def test_document_recall_exceeds_floor(name, scripts, floor):
    paths = sorted(Path(os.environ["TEXTLOC_DATA"], "document-pages", name).glob("*.webp"))
    pages = [(count_tokens([path.with_suffix(".txt").read_text()]), detect_words(path)) for path in paths]
    match_count = sum((expected & count_tokens(words.text)).total() for expected, words in pages)
    assert match_count >= floor * sum(expected.total() for expected, _ in pages) > 0
    is_stray = [script not in scripts for _, words in pages for script in words.script if script]
    assert sum(is_stray) < 0.01 * len(is_stray)
