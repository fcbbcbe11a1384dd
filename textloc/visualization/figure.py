"""Layout of an image with word overlays, for templates/figure.svg. Lengths are pixels of the full-size image."""

import base64
import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.geometry import compute_bounding_boxes, compute_quad_angles, compute_quad_sizes
from textloc.core.words import Words
from textloc.errors import TextlocError
from textloc.io.storage_path import describe_error
from textloc.picture import Picture
from textloc.retrieval.atomic_output import measure_text_width
from textloc.retrieval.page_records import PageRecord
from textloc.visualization.highlighting import Highlight
from textloc.visualization.source_images import SourcePage

# The default display size of a figure's longer side, and the range of label font sizes at that size.
DISPLAY_SIDE = 640
MIN_FONT, MAX_FONT = 8.0, 15.0
SMALL_FONT = 0.5  # in word heights: the fallback font size where words are dense
# Label geometry in font sizes, as in figure.svg: monospaced character width, horizontal padding, and height.
CHARACTER_WIDTH, LABEL_PADDING, LABEL_HEIGHT = 0.6, 0.4, 1.2
WORD_MARGIN = 0.15  # in word heights: the border of a box, which a label may cover
# A word is legible in a thumbnail that is at most this many word heights wide.
LEGIBLE_WIDTH = 12
THUMBNAIL_SHAPE = np.array([1, 3 / 4])
# WebP's limit is 16,383.
MAX_THUMBNAIL_SIDE = 16_000


class Outline(NamedTuple):
    """A quad to draw."""

    quad: Array  # (4, 2)
    text: str | None
    category: str = "word"  # or "hit", "label", "ignored"
    tooltip: str = ""  # shown on hover


class Viewport(NamedTuple):
    """The rectangle of an image that a figure shows."""

    x: int
    y: int
    width: int
    height: int


class BackgroundImage(NamedTuple):
    """The pixels of a viewport."""

    url: str
    scale: float = 1.0  # background pixels per image pixel


class TextLabel(NamedTuple):
    """An outline's text on a rectangle whose top-left corner is (x, y), rotated by `angle` degrees."""

    x: float
    y: float
    angle: float
    font_size: float
    column_count: int
    fits: bool  # if false, it would overlap a word or another label and is shown only on hover


class Overlay(NamedTuple):
    outline: Outline
    points: str
    text_label: TextLabel | None


class Figure(NamedTuple):
    viewport: Viewport
    scale: float  # default display scale
    background: BackgroundImage | None
    overlays: list[Overlay]


def get_page_viewport(record: PageRecord) -> Viewport:
    """Return the viewport of a whole page. A failed page has no size, and gets a default one."""
    return Viewport(0, 0, record.width or 640, record.height or 480)


def build_word_outlines(words: Words, highlights: Sequence[Highlight] = ()) -> list[Outline]:
    """Return an outline for every word, starting with those of `highlights`, which get the category "hit"."""
    hit_indices = {highlight.word_index for highlight in highlights}

    def build_outline(highlight: Highlight) -> Outline:
        index, start, end = highlight
        quad, text = highlight.crop_quad(words.quad[index], words.text[index]), words.text[index]
        category = "hit" if index in hit_indices else "word"
        return Outline(quad, text and text[start:end], category, f"score {words.score[index]:.2f}")

    other_words = [Highlight(index) for index in range(len(words)) if index not in hit_indices]
    return list(map(build_outline, [*highlights, *other_words]))


def build_figure(viewport: Viewport, background: BackgroundImage | None, outlines: Sequence[Outline]) -> Figure:
    """Lay out `outlines` over `background`. Earlier outlines have priority for label positions and are drawn on top."""
    scale = DISPLAY_SIDE / max(viewport.width, viewport.height)
    quads = np.array([outline.quad for outline in outlines], np.float64).reshape(-1, 4, 2)
    points = [" ".join(f"{x:.1f},{y:.1f}" for x, y in quad) for quad in quads.tolist()]
    text_labels = _lay_out_labels(viewport, scale, outlines, quads) if outlines else []
    return Figure(viewport, scale, background, list(map(Overlay, outlines, points, text_labels))[::-1])


def build_source_figure(
    source_page: SourcePage, viewport: Viewport, outlines: Sequence[Outline], max_pixels: float, format: str = "WEBP"
) -> tuple[Figure, str]:
    """Return the figure of `source_page` with an embedded background, and a warning for the user or "".

    A changed image is shown in full without outlines. A missing image has only its outlines.
    """
    image, note = source_page.image, source_page.note
    if image is not None and source_page.is_changed:
        viewport, outlines = Viewport(0, 0, image.width, image.height), []
    try:
        background = None if image is None else encode_background(image, viewport, max_pixels, format)
    except TextlocError as error:
        background, note = None, note or describe_error(error)
    return build_figure(viewport, background, outlines), note


def _lay_out_labels(
    viewport: Viewport, scale: float, outlines: Sequence[Outline], quads: Array
) -> list[TextLabel | None]:
    """Greedily assign each label the first of four positions and sizes at which it overlaps nothing."""
    angles, (lengths, heights) = compute_quad_angles(quads), compute_quad_sizes(quads)
    corners, directions = quads @ [1, 1j], np.exp(1j * np.radians(angles))
    deskew = directions[len(directions) // 2].conjugate()  # rotates the page so that axis-aligned boxes are tight

    def compute_deskewed_box(points: Array) -> Array:
        rotated = points * deskew
        return compute_bounding_boxes(np.stack([rotated.real, rotated.imag], axis=-1))

    occupied = np.full((2 * len(quads), 4), np.nan)  # word boxes, then label boxes
    occupied[: len(quads)] = compute_deskewed_box(corners) + WORD_MARGIN * heights[:, None] * [1, 1, -1, -1]

    def lay_out_label(index: int) -> TextLabel | None:
        if not (column_count := measure_text_width(outlines[index].text or "")):
            return None
        font_size = np.clip(lengths[index] / (CHARACTER_WIDTH * column_count), MIN_FONT / scale, MAX_FONT / scale)
        font_sizes = np.repeat([font_size, min(font_size, SMALL_FONT * heights[index])], 2)
        # Ground truth text prefers the position below its box, to avoid the recognized text above.
        is_below = np.array([False, True] * 2) ^ (outlines[index].category in ("label", "ignored"))
        width_vector, height_vector = (
            directions[index] * font_sizes * (CHARACTER_WIDTH * column_count + LABEL_PADDING),
            1j * directions[index] * font_sizes * LABEL_HEIGHT,
        )
        origins = np.where(is_below, corners[index, 3], corners[index, 0] - height_vector)
        label_quads = origins[:, None] + np.stack(
            [0 * width_vector, width_vector, width_vector + height_vector, height_vector], axis=1
        )
        boxes = compute_deskewed_box(label_quads)[:, None]
        overlaps = (boxes[..., 0] < occupied[:, 2]) & (boxes[..., 2] > occupied[:, 0])
        overlaps &= (boxes[..., 1] < occupied[:, 3]) & (boxes[..., 3] > occupied[:, 1])
        overlaps[:, index] = False
        is_free = (
            ~overlaps.any(axis=1)
            & (origins.imag >= viewport.y)
            & ((origins + height_vector).imag <= viewport.y + viewport.height)
        )
        choice = is_free.argmax()
        if is_free[choice]:
            occupied[len(quads) + index] = boxes[choice, 0]
        size = float(font_sizes[choice])
        return TextLabel(origins[choice].real, origins[choice].imag, angles[index], size, column_count, is_free[choice])

    return [lay_out_label(index) for index in range(len(quads))]


def compute_hit_viewport(width: int, height: int, quads: Array) -> Viewport:
    """Return the largest 4:3 viewport in which the first of `quads` (n, 4, 2) is legible, with the next that fit."""
    size = np.array([width, height])
    if not len(quads):
        return Viewport(0, 0, width, height)
    boxes = compute_bounding_boxes(quads)
    low, high = np.minimum.accumulate(boxes[:, :2]), np.maximum.accumulate(boxes[:, 2:])
    required_width = 1.2 * ((high - low) / THUMBNAIL_SHAPE).max(axis=1)
    legible_width = LEGIBLE_WIDTH * max(float(compute_quad_sizes(quads[0])[1]), 1)
    last = max(int((required_width <= 1.3 * legible_width).sum()) - 1, 0)
    viewport_size = np.minimum(max(legible_width, required_width[last]) * THUMBNAIL_SHAPE, size).round()
    if (viewport_size > 0.8 * size).all():
        return Viewport(0, 0, width, height)
    corner = np.clip((low[last] + high[last] - viewport_size) / 2, 0, size - viewport_size)
    return Viewport(*map(int, (*corner, *viewport_size)))


def encode_background(image: Picture, viewport: Viewport, max_pixels: float, format: str = "WEBP") -> BackgroundImage:
    """Encode `viewport` of `image`, downscaled to `max_pixels`, as a data URL without the file's metadata."""
    import cv2
    from PIL import Image

    size = viewport.width, viewport.height
    scale = min(1.0, math.sqrt(max_pixels / math.prod(size)), MAX_THUMBNAIL_SIDE / max(size))
    pixels = image.get_pixels(scale)
    scale_x, scale_y = pixels.shape[1] / image.width, pixels.shape[0] / image.height
    left, top = int(viewport.x * scale_x), int(viewport.y * scale_y)
    crop = pixels[
        top : top + max(round(viewport.height * scale_y), 1), left : left + max(round(viewport.width * scale_x), 1)
    ]
    width, height = (max(round(length * scale), 1) for length in size)
    thumbnail = Image.fromarray(cv2.resize(crop, (width, height), interpolation=cv2.INTER_AREA))
    file = io.BytesIO()
    thumbnail.save(file, format, quality=65 if format == "WEBP" else 85, method=1)
    return BackgroundImage(f"data:image/{format.lower()};base64,{base64.b64encode(file.getvalue()).decode()}", scale)
