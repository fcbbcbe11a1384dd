"""`textloc.recognize_text`: recognition of given regions, without detection."""

from typing import Any

import numpy as np
import pandas as pd

from textloc.core.geometry import boxes_to_quads, compute_bounding_boxes, compute_quad_sizes
from textloc.errors import TextlocError
from textloc.io.box_inputs import BoxInput, parse_boxes
from textloc.io.image_inputs import ImageInput, get_page, open_image
from textloc.pipeline import Pipeline
from textloc.settings import document_options

# The margin that a word crop usually has around its text, relative to the crop's shorter side.
_CROP_MARGIN = 0.08


@document_options
def recognize_text(image: ImageInput, boxes: BoxInput | None = None, **options: Any) -> pd.DataFrame:
    """Recognize the text in given regions of an image. No region is split or dropped.

    Args:
        image: Any input that `detect` accepts.
        boxes: Rows of `detect`, `search` or `words`; boxes (x0, y0, x1, y1) of shape (n, 4); or quads of shape
            (n, 4, 2) or (n, 8), clockwise from the text's top left. They refer to the first page unless they have a
            column `page`. By default the whole image is one region, and so is each page of a document.
        **options

    Returns:
        One row per region, in order, with the index of `boxes` if that is a DataFrame. The columns are `page`, `x0`,
        `y0`, `x1`, `y1`, `quad`, `text`, `text_score` and `script`. Where nothing is legible, `text` is empty.

    Raises:
        TextlocError: The image cannot be read, or an argument is invalid.

    Example:
        >>> textloc.recognize_text("crop.png").text[0]  # doctest: +SKIP
        >>> textloc.recognize_text("form.png", [(40, 60, 300, 90)], lexicon="names.txt")  # doctest: +SKIP
    """
    pipeline, pages = Pipeline(**options), open_image(image)
    if not pipeline.settings.read:
        raise TextlocError("read=False leaves recognize_text nothing to do")
    if boxes is None:
        quads = boxes_to_quads(np.array([(0, 0, page.width, page.height) for page in pages]))
        page_indices = np.arange(len(quads))
    else:
        quads, page_indices = parse_boxes(boxes, "boxes")
    bounds = compute_bounding_boxes(quads)
    margins = _CROP_MARGIN * bounds[:, 2:].min(axis=1, keepdims=True) * (1, 1, -1, -1)
    text_quads = boxes_to_quads(bounds + margins) if boxes is None else quads
    text, text_score = np.full(len(quads), "", object), np.zeros(len(quads), np.float32)
    script = np.full(len(quads), None, object)
    for page_index in np.unique(page_indices).tolist():
        page = get_page(pages, page_index)
        is_on_page = (bounds[:, 2:] > 0).all(axis=1) & (bounds[:, :2] < (page.width, page.height)).all(axis=1)
        rows = (page_indices == page_index) & is_on_page & (np.minimum(*compute_quad_sizes(quads)) >= 1)
        if rows.any():
            words = pipeline.load_recognizer()(page, text_quads[rows])
            text[rows], text_score[rows], script[rows] = words.text, words.text_score, words.script
    columns = {
        "page": page_indices.astype(np.int32),
        **dict(zip(("x0", "y0", "x1", "y1"), np.rint(bounds).astype(np.int32).T, strict=True)),
        "quad": np.fromiter(quads.reshape(-1, 8), object),
        "text": text,
        "text_score": text_score,
        "script": script,
    }
    return pd.DataFrame(columns, index=boxes.index if isinstance(boxes, pd.DataFrame) else None)
