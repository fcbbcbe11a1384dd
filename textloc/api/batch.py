"""`textloc.detect_batch`: one row for each image of a list, a table or a Dask collection."""

import os
from collections.abc import Callable, Iterable, Mapping
from itertools import batched
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from textloc.api.batch_schema import BATCH_SCHEMA, build_batch_frame
from textloc.core.words import Words
from textloc.errors import TextlocError
from textloc.io.image_inputs import get_image_name, open_image
from textloc.io.sources.manifests import PATH_COLUMNS
from textloc.io.sources.parquet_shards import IMAGE_COLUMNS
from textloc.io.storage_path import describe_error
from textloc.io.tables import find_columns
from textloc.picture import Picture
from textloc.pipeline import Pipeline
from textloc.results.page_annotation import annotate_page
from textloc.results.table_conversion import PageWords, build_text_columns, build_words_table
from textloc.settings import document_options

# Inputs per Arrow chunk. It amortizes the cost of building a table, and bounds the Python objects in memory.
_CHUNK_SIZE = 512


@document_options
def detect_batch(images: Any, *, image_column: str | None = None, **options: Any) -> Any:
    """Detect and recognize the words of many images. An unreadable image gives an error row, not an exception.

    Args:
        images: Values of any type that `detect` accepts: in a list or another iterable, a pandas or Dask Series or an
            Arrow array; or in a column of a pandas or Dask DataFrame, an Arrow table or a dict of lists.
        image_column: The column that holds the images. By default it is the only column, or the one with a
            conventional name such as `image`, `jpg`, `path` or `url`.
        **options

    Returns:
        A pandas DataFrame with one row per input, in the order and with the index of `images`. Its Arrow-backed dtypes
        always convert to `BATCH_SCHEMA`. For a Dask input, a lazy Dask DataFrame with the same partitions.

    Raises:
        TextlocError: `images` is not a collection, the column cannot be determined, or an option is invalid.

    Example:
        >>> rows = textloc.detect_batch(frame, image_column="jpg")  # doctest: +SKIP
        >>> frame[rows.text_area < 0.05]  # doctest: +SKIP
    """
    pipeline, column = Pipeline(**options), _select_column(images, image_column)
    if hasattr(column, "map_partitions"):
        meta = build_batch_frame(BATCH_SCHEMA.empty_table(), column._meta.index)
        return column.map_partitions(_detect_column, pipeline, meta=meta)
    return _detect_column(column, pipeline)


def _select_column(images: Any, image_column: str | None) -> Any:
    if hasattr(images, "column_names"):  # an Arrow table or a Hugging Face data set
        names = images.column_names
    elif hasattr(images, "columns") and getattr(images, "ndim", 2) == 2:  # a Dask Series has `columns` too
        names = list(images.columns)
    elif isinstance(images, Mapping) and not _is_single_image(images):
        names = list(images)
    elif _is_single_image(images) or not hasattr(images, "__iter__"):
        raise TextlocError(f"images must be a collection, not one {type(images).__name__}: pass a list, or use detect")
    else:
        return images
    titles = [str(name) for name in names]
    aliases = [*IMAGE_COLUMNS, *PATH_COLUMNS, *titles[: len(titles) == 1]] if image_column is None else [image_column]
    if not (positions := find_columns(titles, {"image": aliases})):
        raise TextlocError(f"image_column must name the column that holds the images, one of: {', '.join(titles)}")
    return images[names[positions["image"]]]


def _is_single_image(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(isinstance(value.get(key), str | bytes) for key in ("bytes", "path"))
    if isinstance(value, np.ndarray) and value.dtype == np.uint8:
        return value.ndim < 3 or value.shape[2:] == (3,)
    return isinstance(value, str | bytes | bytearray | memoryview | os.PathLike) or hasattr(value, "read")


def _detect_column(column: Iterable[Any], pipeline: Pipeline) -> pd.DataFrame:
    detect_words = pipeline.load()
    values = (scalar.as_py() for scalar in column) if isinstance(column, pa.Array | pa.ChunkedArray) else column
    documents = (_annotate_image(image, detect_words) for image in values)
    chunks = list(map(_build_rows, batched(documents, _CHUNK_SIZE, strict=False)))
    table = pa.Table.from_batches(chunks, BATCH_SCHEMA) if chunks else BATCH_SCHEMA.empty_table()
    return build_batch_frame(table, column.index if isinstance(column, pd.Series) else None)


def _annotate_image(image: Any, detect_words: Callable[[Picture], Words]) -> list[PageWords] | str:
    """Return the pages of `image`, or the error message if it cannot be opened."""
    try:
        pages = open_image(image)
    except Exception as error:  # each file system raises different exception types
        return describe_error(error)
    return [annotate_page(get_image_name(image), pages, index, detect_words) for index in range(len(pages))]


def _build_rows(documents: tuple[list[PageWords] | str, ...]) -> pa.RecordBatch:
    rows: list[dict[str, Any]] = [
        {"status": "error", "error": pages, "n_words": 0} if isinstance(pages, str) else _summarize_pages(pages)
        for pages in documents
    ]
    words = build_words_table([page for pages in documents if not isinstance(pages, str) for page in pages])
    offsets = np.cumsum([0, *(row["n_words"] for row in rows)], dtype=np.int32)
    structs = pa.StructArray.from_arrays([column.combine_chunks() for column in words.columns], fields=words.schema)
    columns = {name: [row.get(name) for row in rows] for name in BATCH_SCHEMA.names}
    return pa.record_batch(columns | {"words": pa.ListArray.from_arrays(offsets, structs)}, schema=BATCH_SCHEMA)


def _summarize_pages(pages: list[PageWords]) -> dict[str, Any]:
    """Return the row of one input. The readable pages keep their words even if another page failed."""
    error = next((page.error for page in pages if page.error), None)
    text_columns = [{} if page.error else build_text_columns(page) for page in pages]
    texts = [columns.get("text") for columns in text_columns]
    areas = [columns["text_area"] for columns in text_columns if columns]
    return {
        "status": "error" if error else "ok",
        "error": error,
        "width": pages[0].width or None,
        "height": pages[0].height or None,
        "page_count": len(pages),
        "n_words": sum(len(page.words) for page in pages),
        "text": "\f".join(text or "" for text in texts) if any(texts) or None not in texts else None,
        "text_area": fmean(areas) if areas else None,
    }
