"""`textloc.mask_text`: an image with its text filled, blurred or inpainted."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.geometry import compute_bounding_boxes, compute_quad_axes, compute_quad_sizes
from textloc.errors import TextlocError
from textloc.io.box_inputs import BoxInput, parse_boxes
from textloc.io.image_inputs import ImageInput, get_page, open_image
from textloc.pipeline import Pipeline
from textloc.settings import document_options

# The defaults for detected words, chosen on icdar2015-dev. A missed word costs more here than a false detection.
_DETECTED_PADDING = 0.3  # in text heights
_MIN_SCORE = 0.05
# The width of the surrounding band from which a word's replacement is computed, in text heights.
_CONTEXT_MARGIN = 0.5
# The text height in pixels to which a word is downscaled: `blur` so that no glyph survives, `inpaint` for speed.
_BLUR_HEIGHT = 1.5
_INPAINT_HEIGHT = 16
_INPAINT_RADIUS = 3
_SUBPIXEL_BITS = 4
_CORNER_SIGNS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)], np.float32)


@document_options
def mask_text(
    image: ImageInput,
    words: BoxInput | None = None,
    style: str = "fill",
    *,
    padding: float | None = None,
    page: int = 0,
    **options: Any,
) -> Pixels:
    """Return a copy of an image with its text hidden. Undetected text stays visible: this does not anonymize.

    Args:
        image: Any input that `detect` accepts.
        words: The regions to hide: rows of `detect`, `search` or `words`; boxes (x0, y0, x1, y1) of shape (n, 4); or
            quads of shape (n, 4, 2) or (n, 8). By default it detects them, with `thorough=True, min_score=0.05`.
        style: `fill` with the median color of the surroundings, `blur`, or `inpaint` from the surroundings.
        padding: The margin around each quad, in text heights. The default is 0.3 for detected words, 0 for given ones.
        page: The page index, for a document.
        **options

    Returns:
        A uint8 RGB array of shape (height, width, 3). An image above the decoder's pixel limit is downscaled.

    Raises:
        TextlocError: The image cannot be read, or an argument is invalid.

    Example:
        >>> PIL.Image.fromarray(textloc.mask_text("sign.jpg", style="inpaint")).save("clean.jpg")  # doctest: +SKIP
    """
    if style not in _STYLES:
        raise TextlocError(f"unknown style {style!r}: choose from {', '.join(_STYLES)}")
    if padding is None:
        padding = _DETECTED_PADDING if words is None else 0
    if not 0 <= padding <= 10:
        raise TextlocError(f"padding must be from 0 to 10 text heights, not {padding!r}")
    if options.setdefault("thorough", True):
        options.setdefault("min_score", _MIN_SCORE)
    pipeline, source = Pipeline(**options), get_page(open_image(image), page)
    if words is None:
        quads = pipeline.load()(source).quad
    else:
        quads, page_indices = parse_boxes(words, "words", page)
        quads = quads[page_indices == page]
    pixels = source.get_pixels(1).copy()
    scale = np.divide(pixels.shape[1::-1], (max(source.width, 1), max(source.height, 1)))
    _replace_quads(pixels, _pad_quads(quads * scale, padding), _STYLES[style])
    return pixels


def _compute_text_heights(quads: Array) -> Array:
    """Return the shorter side of each quad (n, 4, 2), which is also the glyph size of vertical text."""
    return np.maximum(np.minimum(*compute_quad_sizes(quads)), 1)


def _pad_quads(quads: Array, padding: float) -> Array:
    axes = np.stack(compute_quad_axes(quads), axis=1)
    unit_axes = axes / np.maximum(np.linalg.norm(axes, axis=2, keepdims=True), 1e-6)
    return quads + padding * _compute_text_heights(quads)[:, None, None] * (_CORNER_SIGNS @ unit_axes)


def _draw_quad(mask: Array, quad: Array) -> Array:
    """Set the pixels of `mask` inside `quad`. OpenCV includes the boundary, so the quad is inset to pixel centers."""
    inset = quad - 0.5 - 0.49 * np.sign(quad - quad.mean(axis=0))
    return cv2.fillPoly(mask, [np.rint(inset * 2**_SUBPIXEL_BITS).astype(np.int32)], 1, shift=_SUBPIXEL_BITS)


def _replace_quads(pixels: Pixels, quads: Array, render: Callable[[Pixels, Array, float], Array]) -> None:
    """Replace the pixels inside `quads` in place, with `render(region, region's text mask, text height)`."""
    heights = _compute_text_heights(quads)
    margins = (_CONTEXT_MARGIN * heights + 1)[:, None] * (-1, -1, 1, 1)
    regions = np.rint(compute_bounding_boxes(quads) + margins).clip(0, pixels.shape[1::-1] * 2).astype(int)
    text_mask = np.zeros(pixels.shape[:2], np.uint8)
    visible = np.flatnonzero(
        (regions[:, 2:] > regions[:, :2]).all(axis=1) & (np.minimum(*compute_quad_sizes(quads)) > 0)
    )
    for quad in quads[visible]:
        _draw_quad(text_mask, quad)
    for index in visible:
        x0, y0, x1, y1 = regions[index]
        region = pixels[y0:y1, x0:x1]
        quad_mask = _draw_quad(np.zeros(region.shape[:2], np.uint8), quads[index] - (x0, y0))
        replacement = render(region, text_mask[y0:y1, x0:x1], heights[index])
        np.copyto(region, replacement, where=quad_mask[..., None] > 0)


def _resize_region(region: Array, scale: float) -> Array:
    size = [max(1, round(side * min(scale, 1))) for side in region.shape[1::-1]]
    return cv2.resize(region, size, interpolation=cv2.INTER_AREA)


def _render_fill(region: Pixels, text_mask: Array, text_height: float) -> Array:
    background = region.reshape(-1, 3) if text_mask.all() else region[text_mask == 0]
    return np.median(background, axis=0).astype(np.uint8)


def _render_blur(region: Pixels, text_mask: Array, text_height: float) -> Array:
    downscaled = cv2.blur(_resize_region(region, _BLUR_HEIGHT / text_height), (3, 3))
    return cv2.resize(downscaled, region.shape[1::-1], interpolation=cv2.INTER_LINEAR)


def _render_inpainting(region: Pixels, text_mask: Array, text_height: float) -> Array:
    scale = _INPAINT_HEIGHT / text_height
    unknown_mask = _resize_region(255 * text_mask, scale)  # nonzero wherever a pixel mixes in any text
    if unknown_mask.all():
        return _render_fill(region, text_mask, text_height)
    inpainted = cv2.inpaint(_resize_region(region, scale), unknown_mask, _INPAINT_RADIUS, cv2.INPAINT_TELEA)
    return cv2.resize(inpainted, region.shape[1::-1], interpolation=cv2.INTER_LINEAR)


_STYLES = {"fill": _render_fill, "blur": _render_blur, "inpaint": _render_inpainting}
