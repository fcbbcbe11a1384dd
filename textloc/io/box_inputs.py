"""Parsing the forms in which the Python API accepts boxes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from textloc.core.array_types import Array
from textloc.core.geometry import boxes_to_quads
from textloc.errors import TextlocError

type BoxInput = pd.DataFrame | pd.Series | Sequence[Any] | Array

_BOX_COLUMNS = ["x0", "y0", "x1", "y1"]
# Larger coordinates are refused: float32 cannot resolve their pixels.
_MAX_COORDINATE = 2**24


def parse_boxes(boxes: BoxInput, parameter: str, page: int = 0) -> tuple[Array, Array]:
    """Return the quads, float32 of shape (n, 4, 2) in pixels, and the page index of each, shape (n,).

    Args:
        boxes: Rows with `quad`, or with `x0`, `y0`, `x1` and `y1`, as a DataFrame or a list of dicts; or coordinates
            of shape (n, 4), (n, 8) or (n, 4, 2); or one box or quad.
        parameter: The name of `boxes` in error messages.
        page: The page index of rows that have no `page`.

    Raises:
        TextlocError: `boxes` has another form, or has rows of several images.
    """
    if isinstance(boxes, pd.Series) and "x0" in boxes.index:  # one row of a DataFrame
        boxes = boxes.to_frame().T
    if not isinstance(boxes, pd.DataFrame) and len(boxes) and isinstance(next(iter(boxes)), Mapping):
        boxes = pd.DataFrame(list(boxes))
    if not isinstance(boxes, pd.DataFrame):
        quads = _parse_coordinates(boxes, parameter)
        return quads, np.full(len(quads), page)
    if "image" in boxes and boxes["image"].nunique() > 1:
        raise TextlocError(f"{parameter} has rows of several images: select the rows of one")
    if "quad" not in boxes and not set(_BOX_COLUMNS) <= set(boxes):
        raise TextlocError(f"{parameter} needs a column quad, or the columns x0, y0, x1 and y1")
    quads = _parse_coordinates(boxes["quad"] if "quad" in boxes else boxes[_BOX_COLUMNS].to_numpy(), parameter)
    return quads, boxes["page"].to_numpy(int) if "page" in boxes else np.full(len(quads), page)


def _parse_coordinates(coordinates: Any, parameter: str) -> Array:
    expected = f"{parameter} must be boxes (x0, y0, x1, y1) or quads of four (x, y) corners"
    try:
        values = np.array(list(coordinates), np.float32)
    except TypeError, ValueError:
        raise TextlocError(f"{expected}, all in the same form") from None
    if not len(values):
        return values.reshape(0, 4, 2)
    if values.shape in ((4,), (8,), (4, 2)):
        values = values[None]
    if values.shape[1:] not in ((4,), (8,), (4, 2)):
        raise TextlocError(f"{expected}, not of shape {values.shape}")
    if not (np.abs(values) < _MAX_COORDINATE).all():
        raise TextlocError(f"{parameter} has a coordinate that is missing or above {_MAX_COORDINATE:,}")
    if values.shape[1:] != (4,):
        return values.reshape(-1, 4, 2)
    if (values[:, 2:] < values[:, :2]).any():
        raise TextlocError(f"{parameter} has a box with x1 < x0 or y1 < y0: give corners, not a width and a height")
    return boxes_to_quads(values)
