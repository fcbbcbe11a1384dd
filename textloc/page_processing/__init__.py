"""The stages around OCR that depend on a page's file: tiling, non-square pixels, and PDF text layers."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import cv2
import numpy as np

from textloc.core.words import Words
from textloc.io.decoding.documents import LazyImage
from textloc.page_processing.tiling import list_tiles, process_tiles
from textloc.page_processing.word_geometry import transform_words
from textloc.picture import ArrayPicture, Picture

if TYPE_CHECKING:
    from textloc.recognition.recognizer import TextRecognizer


# The pixels of a fax are about twice as high as wide. It is stretched to its true proportions for OCR.
MIN_FAX_ASPECT_RATIO, MAX_FAX_ASPECT_RATIO = 1.5, 2.5


def find_page_words(page: Picture, run_ocr: Callable[[Picture], Words], recognizer: "TextRecognizer | None") -> Words:
    """Return the words of `page`, in its pixels and in no particular order.

    Args:
        page: Any image. Only a page of a file can have tiles or a text layer.
        run_ocr: Detects, recognizes and scores the words of an image.
        recognizer: Verifies the fonts of a PDF text layer. If None, text layers are ignored.
    """
    if not isinstance(page, LazyImage):
        return run_ocr(page)
    find_words = partial(_find_tile_words, run_ocr, recognizer)
    return process_tiles(page, tiles, find_words) if (tiles := list_tiles(page)) else find_words(page)


def _find_tile_words(
    run_ocr: Callable[[Picture], Words], recognizer: "TextRecognizer | None", tile: LazyImage
) -> Words:
    region, (x_dpi, y_dpi) = tile.header.pdf_region, tile.header.dpi or (1, 1)
    if tile.format == "TIFF" and MIN_FAX_ASPECT_RATIO < max(x_dpi / y_dpi, y_dpi / x_dpi) < MAX_FAX_ASPECT_RATIO:
        pixels = tile.get_pixels(1)
        pixels = cv2.resize(pixels, None, fx=max(y_dpi / x_dpi, 1), fy=max(x_dpi / y_dpi, 1))
        scale = np.divide((tile.width, tile.height), pixels.shape[1::-1])
        return transform_words(run_ocr(ArrayPicture(pixels)), (0, 0), scale)
    if recognizer is None or region is None or not region.has_text:
        return run_ocr(tile)
    from textloc.page_processing.text_layer import read_text_layer  # imports PDFium

    return read_text_layer(region, run_ocr, recognizer)
