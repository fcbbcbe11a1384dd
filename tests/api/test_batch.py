import io
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from synthetic_images import render_text_image

import textloc
from textloc import BATCH_SCHEMA, TextlocError, detect_batch

SIGN, BLANK = render_text_image("Fresh Bread", size=(400, 120)), render_text_image("", size=(64, 48))
CONTENTS = [BLANK.to_bytes(), SIGN.to_bytes(), b"<html>", None]
TEXTS = ["", "Fresh Bread", None, None]


def to_table(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def encode_tiff(*pages):
    pages[0].save(file := io.BytesIO(), "TIFF", save_all=True, append_images=[page.copy() for page in pages[1:]])
    return file.getvalue()


@pytest.mark.parametrize(
    "images",
    [
        CONTENTS,
        iter(CONTENTS),
        [BLANK.pixels, SIGN.image, 5, "missing.jpg"],
        pd.Series(CONTENTS),
        pd.DataFrame({"caption": "x", "JPG": CONTENTS}),
        pd.DataFrame({"scan": pd.array(CONTENTS, pd.ArrowDtype(pa.binary()))}),
        pa.chunked_array([CONTENTS[:1], CONTENTS[1:]]),
        pa.table({"key": range(4), "image": [content and {"bytes": content, "path": "x"} for content in CONTENTS]}),
        {"key": [1, 2, 3, 4], "image": CONTENTS},
    ],
    ids=lambda images: type(images).__name__,
)
def test_each_input_gives_one_row_in_order(images):
    table = to_table(detect_batch(images))
    assert table.schema == BATCH_SCHEMA
    assert table["text"].to_pylist() == TEXTS
    assert table["status"].to_pylist() == ["ok", "ok", "error", "error"]
    assert [bool(error) for error in table["error"].to_pylist()] == [False, False, True, True]
    assert table["n_words"].to_pylist() == [len(words) for words in table["words"].to_pylist()] == [0, 2, 0, 0]


@pytest.mark.parametrize("images", [[], CONTENTS[:1], CONTENTS[2:], CONTENTS])
def test_schema_survives_pandas_and_parquet(tmp_path, images):
    rows = pickle.loads(pickle.dumps(detect_batch(images)))
    pd.concat([rows, rows[rows.status == "ok"]], ignore_index=True).to_parquet(path := tmp_path / "rows.parquet")
    assert pq.read_schema(path).equals(BATCH_SCHEMA)
    assert pd.read_parquet(path).words.map(len).sum() == 2 * rows.n_words.sum()


def test_index_and_image_column():
    frame = pd.DataFrame({"image": "missing.jpg", "scan": CONTENTS[:2]}, index=["b", "a"])
    rows = detect_batch(frame, image_column="scan")
    assert frame[rows.text_area > 0].index.tolist() == ["a"]
    assert detect_batch(np.stack([BLANK.pixels] * 2)).width.tolist() == [64, 64]


def test_rows_equal_those_of_annotate(tmp_path):
    (source := tmp_path / "source").mkdir()
    SIGN.image.save(source / "a.png")
    (source / "b.tif").write_bytes(encode_tiff(SIGN.image, BLANK.image, SIGN.image))
    textloc.annotate(source, tmp_path / "out", workers=1)
    words, pages = (pq.read_table(tmp_path / "out" / name).sort_by("image") for name in ("words", "images"))
    rows = detect_batch(sorted(source.iterdir()))
    batch_words = pa.Table.from_struct_array(to_table(rows)["words"].combine_chunks().flatten())
    assert batch_words.drop_columns("image").to_pylist() == words.drop_columns("image").to_pylist()
    assert rows.text.tolist() == ["Fresh Bread", "Fresh Bread\f\fFresh Bread"]
    assert rows.page_count.tolist() == [1, 3]
    areas = pages["text_area"].to_numpy()
    assert rows.text_area.tolist() == pytest.approx([areas[0], areas[1:].mean()])


def test_text_is_null_without_recognition():
    assert to_table(detect_batch(CONTENTS[:2], read=False))["text"].to_pylist() == ["", None]


def test_dask_result_is_lazy_and_writes_parquet(tmp_path):
    def load_partition(row):
        loaded_rows.append(row)
        return pd.DataFrame({"image": pd.array([CONTENTS[row]], pd.ArrowDtype(pa.binary()))}, index=[row])

    loaded_rows = []
    frame = dd.from_map(load_partition, range(4), meta=load_partition(0)[:0])
    loaded_rows.clear()
    results = detect_batch(frame), detect_batch(frame.image), frame.map_partitions(detect_batch)
    results += (dd.from_pandas(detect_batch(CONTENTS), npartitions=2),)
    assert not loaded_rows
    for index, rows in enumerate(results):
        assert to_table(rows._meta).schema == BATCH_SCHEMA
        with dask.config.set(scheduler="synchronous"):
            rows.to_parquet(tmp_path / str(index), write_index=False)
            assert to_table(dd.read_parquet(tmp_path / str(index)).compute())["text"].to_pylist() == TEXTS


def test_stringified_image_error_names_dask_option():
    assert "convert-string" in detect_batch([str({"bytes": CONTENTS[0]})]).error[0]


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        ("sign.jpg", {}, "images must be a collection"),
        (5, {}, "images must be a collection"),
        (SIGN.pixels, {}, "images must be a collection"),
        (SIGN.image, {}, "images must be a collection"),
        ({"bytes": CONTENTS[0], "path": None}, {}, "images must be a collection"),
        (pd.DataFrame(columns=["a", "b"]), {}, "image_column .* a, b"),
        (pd.DataFrame(columns=["image"]), {"image_column": "scan"}, "image_column .* image"),
        ([], {"min_score": 2}, "min_score"),
    ],
)
def test_invalid_argument_error_names_parameter(images, options, message):
    with pytest.raises(TextlocError, match=message):
        detect_batch(images, **options)
