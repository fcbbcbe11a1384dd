"""The image column and the passthrough columns of each source type."""

import json
from contextlib import closing
from datetime import date

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from job_helpers import encode_image, write_directory, write_tar, write_zip
from listing_helpers import list_source, make_named_files, read_contents

from textloc import TextlocError
from textloc.io.sources.archive_base import ArchiveMember
from textloc.io.sources.archives import open_archive
from textloc.io.sources.listing import Source


def list_passthrough_values(location, *keep, **options):
    """Return the passthrough values by image, and assert that they match the source's schema."""
    source = Source.from_location(location, keep, **options)
    entries, _ = list_source(source)
    for index, field in enumerate(source.selection.passthrough_schema):
        values = [entry.passthrough_values[index] for entry in entries]
        assert pa.array(values, field.type).to_pylist() == values
    return {entry.name: entry.error or entry.passthrough_values for entry in entries}


def write_shard(path, **columns):
    pq.write_table(pa.table(columns), path, row_group_size=2)
    return path


def encode_records(**records):
    return {f"{key}.json": json.dumps(record).encode() for key, record in records.items()}


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_directory(tmp_path, make_named_files("a.jpg", "b.jpg"))


@pytest.mark.parametrize(
    "text",
    [
        "id,_id,scan,image,box no\n007,x,a.jpg,no,\n1e3,y,b.jpg,no,2\n",
        "\ufeffScans of May;;\r\n;;\r\nBox No;SCAN;ID\r\n;a.jpg;007\r\n;;\r\n2;b.jpg;1e3\r\n",
    ],
)
def test_csv_cells_remain_text(photos, text):
    write_directory(photos, {"list.csv": text.encode()})
    assert list_passthrough_values("list.csv", "id", "box no", image_column="scan") == {
        "a.jpg": ("007", None),
        "b.jpg": ("1e3", "2"),
    }


@pytest.mark.parametrize("form", ["parquet", "pandas", "dask"])
def test_table_columns_preserve_types(photos, form):
    columns = {"scan": ["a.jpg", None, "b.jpg"], "shelf": pd.Categorical(["x", "y", None]), "big": [2**62 + 1, 0, 5]}
    frame = pd.DataFrame(columns, pd.Index([7, 8, 9], name="id"))
    frame.to_parquet("list.parquet")
    source = {"parquet": "list.parquet", "pandas": frame, "dask": dd.from_pandas(frame, 3)}[form]
    values = list_passthrough_values(source, "id", "shelf", "big", image_column="scan")
    assert values == {"a.jpg": (7, "x", 2**62 + 1), "b.jpg": (9, None, 5)}
    assert list_source(Source.from_location(source, image_column="scan"))[1] == {"rows without a path": 1}


def test_paths_in_memory(photos):
    assert list(read_contents(["a.jpg", photos / "b.jpg"])) == ["a.jpg", str(photos / "b.jpg")]
    assert (
        len(read_contents(photos.glob("*.jpg")))
        == len(read_contents(pd.DataFrame({"path": photos.glob("*.jpg")})))
        == 2
    )
    with pytest.raises(TextlocError, match="must hold paths or URLs, not bytes"):
        read_contents([b"\xff\xd8"])
    with pytest.raises(TextlocError, match="cannot keep id: give it one type"):
        Source.from_location(pd.DataFrame({"image": ["a.jpg", "b.jpg"], "id": [1, "x"]}), ["id"])


@pytest.mark.parametrize("option", [{"keep": ["key"]}, {"image_column": "key"}])
@pytest.mark.parametrize("source", ["list.csv", "s.parquet", "s.tar", "s.*", "shards.txt", "frame"])
def test_missing_column_error_lists_columns(photos, source, option):
    write_directory(photos, {"list.csv": b"image,year\na.jpg,1\n", "shards.txt": b"s.tar"})
    write_shard("s.parquet", image=[b"a"], year=[1])
    write_tar(photos / "s.tar", make_named_files("0.jpg") | encode_records(**{"0": {"image": "", "year": 1}}))
    with pytest.raises(TextlocError, match=r"no column named 'key'; its columns are: image, year$"):
        Source.from_location(pd.read_csv("list.csv") if source == "frame" else source, **option)


def test_image_files_have_no_columns(photos):
    with pytest.raises(TextlocError, match="only tables and WebDataset shards have columns"):
        Source.from_location(photos, ["id"])


def test_manifest_and_shard_columns_are_combined(tmp_path):
    write_shard(tmp_path / "0.parquet", jpg=[b"a", b"b", b"c"], day=[date(2020, 1, day) for day in (1, 2, 3)])
    write_shard(tmp_path / "1.parquet", jpg=[b"d"])
    write_directory(tmp_path, {"list.csv": b"path,split\n0.parquet,train\n1.parquet,test\n"})
    expected = {f"0.parquet/{row}": (date(2020, 1, row + 1), "train") for row in range(3)}
    assert list_passthrough_values(tmp_path / "list.csv", "day", "split") == expected | {"1.parquet/0": (None, "test")}


def test_image_column_is_detected_or_named(tmp_path):
    path = write_shard(
        tmp_path / "s.parquet",
        digest=[b"1", b"2"],
        front=[encode_image(1), encode_image(2)],
        back=[encode_image(3), encode_image(4)],
    )
    assert list(read_contents(path).values()) == [encode_image(1), encode_image(2)]
    assert list_source(Source.from_location(path))[1] == {"in the column back (see --image-column)": 2}
    assert list(read_contents(tmp_path, image_column="back").values()) == [encode_image(3), encode_image(4)]


def test_list_of_images_per_row(tmp_path):
    cells = [[{"bytes": b"a", "path": "a.jpg"}, {"bytes": b"b", "path": None}], [], [{"bytes": b"c", "path": None}]]
    path = write_shard(tmp_path / "s.parquet", pages=cells, id=[1, 2, 3])
    assert read_contents(path) == {"s.parquet/0/0/a.jpg": b"a", "s.parquet/0/1": b"b", "s.parquet/2/0": b"c"}
    assert list(list_passthrough_values(path, "id").values()) == [(1,), (1,), (3,)]
    (entry,) = Source.from_location(path).list_entries()
    with closing(open_archive(entry.file)) as archive:
        members = list(archive.list_members())
        assert members[2] == ("1", "rows with an empty list of images", None)
        assert list(archive.list_members(members[1].position)) == members[1:]


@pytest.mark.parametrize("last", [None, b"own"])
def test_rows_with_external_paths(photos, server, last):
    server.files = {"/c.jpg?key=se/cret": b"c"}
    paths = ["a.jpg", f"{server.url}/c.jpg?key=se/cret", str(photos / "b.jpg")]
    path = write_shard(
        "s.parquet", image=[{"bytes": last if "b.jpg" in path else None, "path": path} for path in paths]
    )
    expected = {"s.parquet/0/a.jpg": b"a.jpg", "s.parquet/1/c.jpg": b"c", "s.parquet/2/b.jpg": last or b"b.jpg"}
    assert read_contents(path) == expected


SAMPLES = make_named_files("1.jpg", "2.png", "2.depth.png", "v.1.jpg", "v.2.jpg", "4.jpg", "bare.jpg") | encode_records(
    **{
        "1": {"id": "007", "score": 1, "size": 3, "tags": ["é"]},
        "2": {"id": 8, "score": 0.5, "size": None},
        "v.1": {"id": "v1"},
        "v.2": {"id": "v2"},
        "4.meta": {"ID": "4"},
    }
)
EXPECTED_VALUES = {"1.jpg": ("007", 1.0, 3, '["é"]'), "bare.jpg": (None,) * 4}
EXPECTED_VALUES |= dict.fromkeys(["2.png", "2.depth.png"], ("8", 0.5, None, None))
EXPECTED_VALUES |= {
    name: (key, None, None, None) for name, key in [("v.1.jpg", "v1"), ("v.2.jpg", "v2"), ("4.jpg", "4")]
}


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.permutations(list(SAMPLES)), st.sampled_from(["s.tar", "s.tar.gz", "s.zip"]))
def test_sidecars_in_any_order_from_any_position(tmp_path_factory, order, name):
    path, files = tmp_path_factory.mktemp("shard") / name, {file: SAMPLES[file] for file in order}
    write_zip(path, files) if name == "s.zip" else write_tar(path, files, "w:gz" if "gz" in name else "w")
    source = Source.from_location(path, ["id", "score", "size", "tags"])
    assert source.selection.passthrough_schema.types == [pa.string(), pa.float64(), pa.int64(), pa.string()]
    with closing(open_archive(source.location, selection=source.selection)) as archive:
        items = list(archive.list_members())
        members = [item for item in items if isinstance(item, ArchiveMember)]
        assert {member.path: member.passthrough_values for member in members} == EXPECTED_VALUES
        assert list(archive.list_members(members[3].position)) == items[items.index(members[3]) :]


def test_type_mismatch_is_image_error(tmp_path):
    write_tar(tmp_path / "0.tar", make_named_files("a.jpg") | encode_records(a={"id": 1}))
    write_tar(
        tmp_path / "1.tar",
        make_named_files("b.jpg", "c.jpg", "c.json", "d.jpg") | encode_records(b={"id": "x"}, d={"id": 4.0}),
    )
    first, mismatch, damaged, last = list_passthrough_values(tmp_path, "id").values()
    assert (first, last) == ((1,), (4,))
    assert "cannot keep id" in mismatch and "JSON is damaged" in damaged
