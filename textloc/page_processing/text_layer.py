"""Words from the text layer of a PDF page, where the rendered page confirms them, and OCR of everything else.

A word is trusted if three tests pass:

1. Visibility. Every character must change the pixels of the rendered page (`visibility`).
2. Encoding. A sample of the words of each font must agree with the recognizer (`font_verification`).
3. Structure. Its character order and boundaries must be unambiguous (`word_structure`).

The trusted text is then removed from the page, and OCR runs on what remains, if that can contain text.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.geometry import compute_bounding_boxes, compute_quad_sizes
from textloc.core.words import Words
from textloc.io.decoding.documents import compute_min_reduction, configure_decoders
from textloc.io.decoding.headers import PixelBox
from textloc.io.decoding.pdf.rendering import PageRenderer, PdfRegion
from textloc.io.decoding.pdf.text_extraction import (
    UNMAPPED_CHARACTER,
    PdfWords,
    extract_characters,
)
from textloc.page_processing.font_verification import verify_fonts
from textloc.page_processing.visibility import MIN_CONTRAST, probe_visibility
from textloc.page_processing.word_geometry import iter_overlaps, transform_words
from textloc.page_processing.word_structure import build_words
from textloc.picture import ArrayPicture, Picture
from textloc.recognition.scripts import detect_script

if TYPE_CHECKING:
    from textloc.recognition.recognizer import TextRecognizer

# The tests use a reduced rendering, the probe, in which nearly all lines are at least this many pixels high.
PROBE_LINE_HEIGHT, MIN_PROBE_SCALE = 11, 1 / 3
# Straight edges of this length are rules and boxes. Text needs so many other edge pixels in one window. Probe pixels.
MIN_RULE_LENGTH, EDGE_WINDOW, MIN_WINDOW_EDGES = 9, 32, 36
REMAINDER_MARGIN = 96
# The neighbors of a word with an ambiguous structure stay in the remainder, to show the recognizer its script.
CONTEXT_HEIGHTS = 6
MAX_DUPLICATE_HEIGHT_RATIO = 2.5  # an OCR word over a trusted word is a duplicate unless their heights differ more


class _Remainder(NamedTuple):
    """The part of a region that needs OCR, rendered without the trusted text."""

    box: PixelBox
    pixels: Pixels


def read_text_layer(region: PdfRegion, run_ocr: Callable[[Picture], Words], recognizer: "TextRecognizer") -> Words:
    """Return the trusted words of the text layer in `region`, and the words that `run_ocr` finds in the remainder."""
    with configure_decoders("PDF"), region.open_renderer() as renderer:
        trusted_words, remainder = _split_region(renderer, region, recognizer)
    if remainder is None:
        return trusted_words
    scale = np.subtract(remainder.box[2:], remainder.box[:2]) / remainder.pixels.shape[1::-1]
    ocr_words = transform_words(run_ocr(ArrayPicture(remainder.pixels)), remainder.box[:2], scale)
    # Some trusted words stay in the remainder, for example those that share a text object with a rejected word.
    words = Words.concatenate([trusted_words, ocr_words])
    heights, keep_mask = compute_quad_sizes(words.quad)[1], np.ones(len(words), bool)
    for first, second in iter_overlaps(words.quad):
        if first < len(trusted_words) <= second:
            max_height = MAX_DUPLICATE_HEIGHT_RATIO * max(heights[first], np.median(heights[: len(trusted_words)]))
            keep_mask[second] &= not heights[first] / MAX_DUPLICATE_HEIGHT_RATIO <= heights[second] <= max_height
    return words[keep_mask]


def _split_region(
    renderer: PageRenderer, region: PdfRegion, recognizer: "TextRecognizer"
) -> tuple[Words, _Remainder | None]:
    """Return the trusted words of `region`, and the remainder (None if it cannot contain text)."""
    characters, full_box = extract_characters(renderer.page, *region.page_size), (0, 0, *region.size)
    if characters.is_invisible.all():
        return Words.create_empty(), _render_remainder(renderer, region, full_box, [])
    characters = characters._replace(center=characters.center - complex(*region.box[:2]))
    characters, words, is_reliable = build_words(characters)
    boxes = compute_bounding_boxes(words.quad)
    is_drawn = ~characters.is_invisible[words.start] & ((boxes[:, 2:] > 0) & (boxes[:, :2] < region.size)).all(axis=1)

    # A scan needs OCR in any case and is slow to render, so only the area of its text is probed.
    is_scan = region.is_scan and is_drawn.any()
    probe_box = _enclose_boxes(boxes[is_drawn], REMAINDER_MARGIN, region) if is_scan else full_box
    small_line_height = np.sort(words.line_height)[len(boxes) // 20]
    scale = max(PROBE_LINE_HEIGHT / max(small_line_height, 1), MIN_PROBE_SCALE)
    probe = probe_visibility(renderer, region, probe_box, scale, characters, words, is_drawn)
    is_trusted = probe.is_visible & is_reliable & [not UNMAPPED_CHARACTER.search(text) for text in words.text]
    is_trusted &= verify_fonts(probe.pixels, probe.words, characters, is_trusted, recognizer)

    # The boxes of rejected words are added because the probe is gray, so a difference of hue alone does not show in it.
    remainder_boxes = np.concatenate([_find_text_edges(probe.background) / probe.scale, boxes[is_drawn & ~is_trusted]])
    if not (is_scan or len(remainder_boxes)):
        return _to_words(words, is_trusted), None
    box = full_box if is_scan else _enclose_boxes(remainder_boxes, REMAINDER_MARGIN / probe.scale, region)
    is_hidden = probe.find_removable_words(is_trusted)
    for x0, y0, x1, y1 in boxes[probe.is_visible & ~is_reliable].tolist():
        margin = CONTEXT_HEIGHTS * (y1 - y0)
        is_hidden &= ~((boxes[:, :2] < (x1 + margin, y1)) & (boxes[:, 2:] > (x0 - margin, y0))).all(axis=1)
    hidden_objects = np.setdiff1d(characters.text_object, characters.text_object[~is_hidden[words.word_index]])
    return _to_words(words, is_trusted), _render_remainder(
        renderer, region, box, characters.add_cluster_objects(hidden_objects)
    )


def _render_remainder(
    renderer: PageRenderer, region: PdfRegion, box: PixelBox, hidden_objects: list[int]
) -> _Remainder:
    remainder = region.crop_box(box)
    return _Remainder(
        box, renderer.render_region(remainder, 1 / compute_min_reduction(*remainder.size), hidden_objects)
    )


def _enclose_boxes(boxes: Array, margin: float, region: PdfRegion) -> PixelBox:
    """Return the bounding box of `boxes` (n, 4) with `margin` on each side, clipped to `region`."""
    x0, y0 = (boxes[:, :2].min(axis=0) - margin).clip(0, region.size).astype(int).tolist()
    x1, y1 = (boxes[:, 2:].max(axis=0) + margin).clip(0, region.size).astype(int).tolist()
    return x0, y0, x1, y1


def _find_text_edges(background: Pixels) -> Array:
    """Return the box (1, 4) around the edges in `background` that may be text; shape (0, 4) if there are none."""
    left, top, width, height = cv2.boundingRect(cv2.compare(background, int(background[0, 0]), cv2.CMP_NE))
    left, top = max(left - 1, 0), max(top - 1, 0)
    pixels = background[top : top + height + 2, left : left + width + 2]
    if min(width, height, *pixels.shape) < 3:
        return np.empty((0, 4))
    edges, rules = np.zeros((2, len(pixels) - 1, pixels.shape[1] - 1), np.uint8)
    for neighbors, rule_shape in (pixels[1:, :-1], (1, MIN_RULE_LENGTH)), (pixels[:-1, 1:], (MIN_RULE_LENGTH, 1)):
        axis_edges = cv2.threshold(cv2.absdiff(pixels[:-1, :-1], neighbors), MIN_CONTRAST, 1, cv2.THRESH_BINARY)[1]
        edges |= axis_edges
        rules |= cv2.morphologyEx(axis_edges, cv2.MORPH_OPEN, np.ones(rule_shape, np.uint8))
    edges = cv2.subtract(edges, cv2.dilate(rules, np.ones((3, 3), np.uint8)))
    if cv2.countNonZero(edges) < MIN_WINDOW_EDGES:
        return np.empty((0, 4))
    edge_counts = cv2.boxFilter(edges, -1, (EDGE_WINDOW, EDGE_WINDOW), normalize=False)  # saturates at 255
    x, y, width, height = cv2.boundingRect(cv2.compare(edge_counts, MIN_WINDOW_EDGES, cv2.CMP_GE))
    return np.array([(left + x, top + y, left + x + width, top + y + height)] * (width > 0)).reshape(-1, 4)


def _to_words(words: PdfWords, is_trusted: Array) -> Words:
    """Convert the trusted words. Their scores are 1."""
    count, texts = np.count_nonzero(is_trusted), np.array(words.text, object)[is_trusted]
    return replace(
        Words.from_detections(words.quad[is_trusted], np.zeros(count), np.ones(count)),
        text=texts,
        text_score=np.ones(count, np.float32),
        script=np.array([script.code if (script := detect_script(text)) else None for text in texts], object),
        text_source=np.full(count, "pdf", object),
    )
