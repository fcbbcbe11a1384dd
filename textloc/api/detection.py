"""`textloc.detect`: the words of one image."""

from typing import Any

import pandas as pd

from textloc.io.image_inputs import ImageInput
from textloc.pipeline import Pipeline
from textloc.settings import document_options


@document_options
def detect(image: ImageInput, method: str = "hybrid", **options: Any) -> pd.DataFrame:
    """Detect and recognize the words of one image, or of every page of a PDF or TIFF.

    It runs in the calling thread and changes no global setting. The weights load on the first call. The first
    call after installation also compiles kernels, in up to two short-lived child processes.

    Args:
        image: A path or URL; a file's bytes; a binary file object; `{"bytes": ..., "path": ...}`, as Hugging Face
            stores images; a Pillow image; or a uint8 array, RGB (rows, columns, 3) or grayscale (rows, columns).
        **options

    Returns:
        One row per word in reading order, with the columns of a result's `words` table. `image` is the path as given,
        or empty.

    Raises:
        TextlocError: The image cannot be read, or an option is invalid.

    Example:
        >>> words = textloc.detect("sign.jpg", min_score=0.8)  # doctest: +SKIP
        >>> words[["text", "x0", "y0", "x1", "y1"]]  # doctest: +SKIP
    """
    return Pipeline(method, **options)(image)
