"""Tiled processing of pages that are too large to decode at a resolution at which small print is legible."""

import math
from collections.abc import Callable
from itertools import pairwise, product

import numpy as np
from PIL.ExifTags import IFD, Base

from textloc.core.geometry import compute_bounding_boxes, compute_quad_sizes
from textloc.core.words import Words
from textloc.io.decoding.documents import LazyImage, compute_min_reduction, configure_decoders
from textloc.io.decoding.headers import MIN_UNTILED_DPI, TILE_DPI, PixelBox
from textloc.page_processing.word_geometry import iter_overlaps, transform_words

# In pixels at the tile's resolution. Adjacent tiles share twice the margin, so a shorter word is whole in one of them.
MAX_TILE_SIDE, TILE_MARGIN = 3200, 192
MIN_OVERVIEW_HEIGHT = 24  # pixels of the reduced page; taller words are taken from it, since a tile may cut them


def list_tiles(page: LazyImage) -> list[PixelBox]:
    """Return the overlapping tiles of `page`; none if it has no physical size or needs no more resolution."""
    page_reduction, dpi = compute_min_reduction(page.width, page.height), max(page.header.dpi or [0])
    # The resolution in a JPEG file, or in any camera's file, is a print setting and not a measurement.
    if page_reduction == 1 or not 0 < dpi < MIN_UNTILED_DPI * page_reduction or page.format == "JPEG":
        return []
    with configure_decoders(page.format):
        if Base.ExposureTime in page.header.exif().get_ifd(IFD.Exif):
            return []
    reduction = max(int(dpi / TILE_DPI + 0.01), 1)
    margin = TILE_MARGIN * reduction

    def split_axis(length: int) -> list[tuple[int, int]]:
        edges = np.linspace(0, length, math.ceil(length / (MAX_TILE_SIDE * reduction - 2 * margin)) + 1).astype(int)
        return [(max(start - margin, 0), min(stop + margin, length)) for start, stop in pairwise(edges.tolist())]

    return [(x0, y0, x1, y1) for (y0, y1), (x0, x1) in product(split_axis(page.height), split_axis(page.width))]


def process_tiles(page: LazyImage, tiles: list[PixelBox], find_words: Callable[[LazyImage], Words]) -> Words:
    """Run `find_words` on the reduced page and on each of its `tiles`, and keep one word for each position.

    The order of preference is: words of a text layer, large words of the reduced page, words that are whole in a tile
    (the farthest from its edge first), other words of the reduced page, and words that a tile cuts.
    """
    overview = find_words(page)
    min_height = MIN_OVERVIEW_HEIGHT * compute_min_reduction(page.width, page.height)
    parts, priorities = [overview], [np.where(compute_quad_sizes(overview.quad)[1] >= min_height, 2.0, 0.0)]
    for tile in tiles:
        words = transform_words(find_words(page.crop_box(tile)), tile[:2])
        is_inner_edge = np.not_equal(tile, (0, 0, page.width, page.height))
        distances = (compute_bounding_boxes(words.quad) - tile) * (1, 1, -1, -1)
        clearance = np.where(is_inner_edge, distances, np.inf).min(axis=1) - compute_quad_sizes(words.quad)[1]
        parts.append(words)
        priorities.append(np.arctan(clearance))  # negative within one word height of an edge; always less than 2
    words, part_index = Words.concatenate(parts), np.repeat(range(len(parts)), list(map(len, parts)))
    order = np.argsort(-np.concatenate(priorities) - 4 * (words.text_source == "pdf"), kind="stable")
    words, part_index, keep_mask = words[order], part_index[order], np.ones(len(words), bool)
    for preferred, other in iter_overlaps(words.quad):
        if keep_mask[preferred] and part_index[preferred] != part_index[other]:
            keep_mask[other] = False
    return words[keep_mask]
