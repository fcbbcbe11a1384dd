"""The visibility test for the words of a PDF text layer.

The page is rendered with and without its text, and every character must change the pixels in its box. This rejects text
that is covered, clipped, transparent or in the background color, whatever PDF feature hides it.
"""

from typing import NamedTuple

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.geometry import compute_bounding_boxes
from textloc.io.decoding.documents import compute_min_reduction
from textloc.io.decoding.headers import PixelBox
from textloc.io.decoding.pdf.rendering import PageRenderer, PdfRegion
from textloc.io.decoding.pdf.text_extraction import PdfCharacters, PdfWords
from textloc.page_processing.word_geometry import iter_overlaps

MIN_CONTRAST = 12  # gray levels
# Each letter is divided into three horizontal bands, and this fraction of a word's bands must be visible. A redaction
# bar that leaves the tips of the letters uncovered therefore hides the word.
MIN_VISIBLE_BANDS = 0.8


class VisibilityProbe(NamedTuple):
    """A reduced, gray rendering of part of a page, and the outcome of the test."""

    pixels: Pixels  # (height, width)
    background: Pixels  # the same without text
    scale: float  # pixels of the probe per pixel of the page
    words: PdfWords  # in pixels of the probe
    is_visible: Array  # (words,)
    overlapping_pairs: list[Array]  # the rows of each two words that overlap

    def find_removable_words(self, is_trusted: Array) -> Array:
        """Return a mask of the trusted words whose removal from the page uncovers nothing.

        A redaction may itself be text, such as a row of black squares, over other text or over a scan.
        """
        gradient = cv2.morphologyEx(self.background, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
        boxes = compute_bounding_boxes(self.words.quad)
        is_removable = is_trusted & (_count_pixels(gradient, boxes[:, :2], boxes[:, 2:]) == 0)
        for pair in self.overlapping_pairs:
            is_removable[pair] &= is_trusted[pair].all()
        return is_removable


def probe_visibility(
    renderer: PageRenderer,
    region: PdfRegion,
    box: PixelBox,
    scale: float,
    characters: PdfCharacters,
    words: PdfWords,
    is_drawn: Array,
) -> VisibilityProbe:
    """Test which words are visible.

    Args:
        renderer: The loaded page.
        region: The part of the page to which all coordinates are relative.
        box: The part of `region` to render.
        scale: The scale of the rendering. It is limited to that at which `region` would be decoded.
        characters, words: The text of the page.
        is_drawn: Which words to test, shape (words,).
    """
    probe_region, scale = region.crop_box(box), min(scale, 1 / compute_min_reduction(*region.size))
    pixels = renderer.render_region(probe_region, scale, gray=True)
    axis_scales = np.divide(pixels.shape[::-1], probe_region.size)
    center = (characters.center[:, None].view(float) - box[:2]) * axis_scales
    half_size = characters.half_size[:, None].view(float) * axis_scales
    drawn_rows = np.flatnonzero(is_drawn)
    pairs = [drawn_rows[list(pair)] for pair in iter_overlaps(words.quad[drawn_rows])]
    layer_index, is_ambiguous = _assign_layers(characters, words, pairs)

    def render_without(text_objects: Array) -> Pixels:
        return renderer.render_region(probe_region, scale, characters.add_cluster_objects(text_objects), gray=True)

    background = render_without(characters.text_object)
    band_counts = np.zeros(len(center), int)
    for rows in (layer_index == layer for layer in np.unique(layer_index)):
        difference = cv2.absdiff(pixels, background if rows.all() else render_without(characters.text_object[rows]))
        band_counts[rows] = _count_changed_bands(difference, center[rows], half_size[rows], characters.direction[rows])

    def count_per_word(values: Array) -> Array:
        return np.add.reduceat(values.astype(int), words.start)

    has_extent = half_size.all(axis=1)  # a zero-width joiner, for example, has none
    is_letter = np.strings.isalnum(characters.code.astype(np.uint32).view("U1")) & has_extent
    is_visible = is_drawn & ~is_ambiguous & (count_per_word(has_extent) > 0)
    is_visible &= count_per_word(has_extent & (band_counts == 0)) == 0
    is_visible &= count_per_word(is_letter * band_counts) >= MIN_VISIBLE_BANDS * 3 * count_per_word(is_letter)
    probe_words = words._replace(quad=(words.quad - box[:2]) * axis_scales, line_height=words.line_height * scale)
    return VisibilityProbe(pixels, background, scale, probe_words, is_visible, pairs)


def _assign_layers(characters: PdfCharacters, words: PdfWords, pairs: list[Array]) -> tuple[Array, Array]:
    """Separate overlapping words into two layers, each of which is tested by removing only it from the page.

    Otherwise a label on a redaction bar, or a watermark, would be evidence for the hidden word at its position.

    Returns:
        The layer (0 or 1) of each character, and a mask of the words that cannot be separated or repeat another word.
    """
    is_moved, is_ambiguous = np.zeros((2, len(words.text)), bool)
    for first, second in pairs:
        is_moved[second if words.line_height[second] > 1.5 * words.line_height[first] else first] = True
    layer_index = np.isin(characters.text_object, characters.text_object[is_moved[words.word_index]]).astype(int)
    layer_bits = np.bitwise_or.reduceat(1 << layer_index, words.start)
    for first, second in pairs:
        is_ambiguous[[first, second]] |= bool(layer_bits[first] & layer_bits[second])
        is_ambiguous[first] |= words.text[first] == words.text[second]  # a shadow, or simulated bold
    return layer_index, is_ambiguous


def _count_changed_bands(difference: Pixels, center: Array, half_size: Array, direction: Array) -> Array:
    """Return how many of each character's three bands contain a changed pixel. `center` and `half_size` are (n, 2)."""
    is_steep = np.abs(direction.imag) > np.abs(direction.real)
    band_step = half_size * np.stack([is_steep, ~is_steep], axis=1) * 2 / 3
    band_centers = center + np.multiply.outer((-1, 0, 1), band_step)
    extent = np.where(half_size < 1, 1, half_size - band_step)  # PDFium snaps glyphs to whole pixels
    return np.count_nonzero(_count_pixels(difference, band_centers - extent, band_centers + extent), axis=1)


def _count_pixels(contrast: Pixels, top_left: Array, bottom_right: Array) -> Array:
    """Count the pixels of `contrast` above `MIN_CONTRAST` in boxes. Corners are (..., 2); the result is transposed."""
    sums = cv2.integral(cv2.threshold(contrast, MIN_CONTRAST, 1, cv2.THRESH_BINARY)[1])
    x0, y0 = np.floor(top_left).clip(0, contrast.shape[::-1]).astype(int).T
    x1, y1 = np.ceil(bottom_right).clip(0, contrast.shape[::-1]).astype(int).T
    return sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0]
