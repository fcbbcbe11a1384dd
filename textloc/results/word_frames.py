"""The `words` table as a pandas DataFrame, built without the per-call cost of an Arrow conversion."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from textloc.results.schemas import WORDS_SCHEMA
from textloc.results.table_conversion import PageWords, build_word_columns


def build_words_frame(pages: Sequence[PageWords]) -> pd.DataFrame:
    """Return the DataFrame that pandas would read from a result's `words` table for `pages`."""
    empty_frame, string_dtypes = _get_empty_frame()
    if not any(len(page.words) for page in pages):
        return empty_frame.copy(deep=False)
    columns: dict[str, Any] = build_word_columns(pages)
    columns["quad"] = np.fromiter(columns["quad"], object)
    columns |= {name: pd.array(columns[name], dtype) for name, dtype in string_dtypes.items()}
    return pd.DataFrame(columns, copy=False)


@cache
def _get_empty_frame() -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the empty table and the dtypes that pandas 3 gives its string columns. Most images have no words."""
    frame = WORDS_SCHEMA.empty_table().to_pandas()
    return frame, {name: dtype for name, dtype in frame.dtypes.items() if not isinstance(dtype, np.dtype)}
