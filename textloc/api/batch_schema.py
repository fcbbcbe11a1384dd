"""The schema of `detect_batch`, and its conversion to pandas."""

from typing import override

import pandas as pd
import pyarrow as pa
from dask.dataframe.extensions import make_array_nonempty

from textloc.results.schemas import IMAGES_SCHEMA, WORDS_SCHEMA

BATCH_SCHEMA = pa.schema(
    [
        *map(IMAGES_SCHEMA.field, ("status", "error", "width", "height")),
        ("page_count", pa.int32()),
        *map(IMAGES_SCHEMA.field, ("n_words", "text", "text_area")),
        ("words", pa.list_(pa.struct(WORDS_SCHEMA))),
    ]
)


class _NestedDtype(pd.ArrowDtype):
    """The `ArrowDtype` of a nested column that `pandas.read_parquet` can read back.

    `to_parquet` records `str(dtype)` in the file's metadata, and pandas cannot parse that string for a nested type.
    """

    @override
    def __str__(self) -> str:
        return "object"

    @classmethod
    @override
    def construct_array_type(cls) -> type["_NestedArray"]:
        return _NestedArray


class _NestedArray(pd.arrays.ArrowExtensionArray):
    @property
    @override
    def dtype(self) -> pd.ArrowDtype:
        dtype = super().dtype
        return _NestedDtype(dtype.pyarrow_dtype) if pa.types.is_nested(dtype.pyarrow_dtype) else dtype


@make_array_nonempty.register(_NestedDtype)
def _create_sample_array(dtype: _NestedDtype) -> _NestedArray:
    """Return the two-row sample from which Dask infers the dtypes of derived collections."""
    return _NestedArray(pa.array([[], None], dtype.pyarrow_dtype))


def build_batch_frame(table: pa.Table, index: pd.Index | None) -> pd.DataFrame:
    """Return a table of `BATCH_SCHEMA` as a DataFrame whose dtypes keep that schema, whatever its values."""
    columns = {
        field.name: (_NestedArray if pa.types.is_nested(field.type) else pd.arrays.ArrowExtensionArray)(column)
        for field, column in zip(table.schema, table.columns, strict=True)
    }
    return pd.DataFrame(columns, index=index, copy=False)
