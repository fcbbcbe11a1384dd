"""Tests of searching for a list of queries, and of the files that hold queries and hits."""

import csv
import json

import pandas as pd
import pytest
from result_builders import build_result
from typer.testing import CliRunner

import textloc
from textloc.cli import app
from textloc.retrieval.query_files import read_queries

NAMES = ["Ada Lovelace", "Smith, John", "Zoë"]


@pytest.fixture
def output_directory(tmp_path):
    first_partition = {"a.jpg": "Ada Lovelace and KX4105", "=cmd().jpg": "+ada lovelace"}
    return build_result(tmp_path / "out", first_partition, {"c.jpg": "KX4105", "d.jpg": OSError("truncated")})


def run_search(*arguments):
    return CliRunner().invoke(app, ["search", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize("limit", [None, 0, 1])
@pytest.mark.parametrize("container", [list, iter, pd.Series])
def test_list_equals_separate_searches(output_directory, container, limit):
    queries = ["KX4105", "absent", "Ada Lovelace"]
    hits = textloc.search(output_directory, container([*queries, "KX4105"]), limit=limit)
    expected = [textloc.search(output_directory, query, limit=limit).assign(query=query) for query in queries]
    assert hits.to_csv(index=False) == pd.concat(expected)[hits.columns].to_csv(index=False)


def test_empty_list_returns_all_columns(output_directory):
    assert list(textloc.search(output_directory, [])) == ["query", *textloc.search(output_directory, "ada")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("list.txt", "\ufeffAda Lovelace\r\n\r\n  Smith, John \r\nZoë"),
        ("list.txt", "Id\tName\n1\tAda Lovelace\n2\tSmith, John\n3\tZoë\n"),
        ("list.csv", 'Ada Lovelace\n"Smith, John"\nZoë\n'),
        ("list.csv", "People of interest\n\nNAME\nAda Lovelace\nSmith, John\nZoë\n"),
        ("list.CSV", "People;;\n;;\nId; Query ;Note\n1;Ada Lovelace;x\n;;\n2;Smith, John;\n3;;y\n4;Zoë;\n"),
        ("list.csv", '"Ada\nLovelace";\n"Smith, John";\nZoë;\n'),
        ("list.csv", ',name\n0,Ada Lovelace\n1,"Smith, John"\n2,Zoë\n'),
        ("list.csv", 'Surname,First name\nLovelace,Ada\n"Smith, John",\n,Zoë\n'),
    ],
)
def test_read_queries_accepts_saved_formats(tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8", newline="")
    assert read_queries(str(tmp_path / name)) == NAMES


def test_read_queries_selects_columns(tmp_path):
    pd.DataFrame({"tag": ["KX", "KY"], "serial": [4105, 7]}).to_parquet(file := tmp_path / "list.parquet")
    assert read_queries(str(file), ["Tag", "serial"]) == ["KX 4105", "KY 7"]
    with pytest.raises(textloc.TextlocError, match="tag, serial with --column"):
        read_queries(str(file))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"\n \n", "no query"),
        ("a.txt", b"Zo\xeb", "UTF-8"),
        ("a.csv", b'Ada\n"John\nEve\n', "double quote"),
        ("a.xlsx", b"PK", "as CSV"),
        ("b.txt", None, "no such file"),
    ],
)
def test_read_queries_rejects_invalid_file(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(textloc.TextlocError, match=message):
        read_queries(str(tmp_path / name))


def test_command_writes_hits_and_names_unmatched_queries(output_directory, tmp_path):
    (queries := tmp_path / "names.txt").write_text("Ada Lovelace\nGrace Hopper\nkx4105\n")
    for name in "hits.csv", "hits.csv", "hits.parquet", "hits.parquet":  # earlier hits are replaced
        outcome = run_search(output_directory, "--queries", queries, "-o", tmp_path / name)
        assert outcome.stdout == ""
        assert "4 hits in 3 images\nNo hit for 1 of 3 queries:\n  Grace Hopper\n" in outcome.stderr
        assert "0 skipped and 1 failed" in outcome.stderr
    with (tmp_path / "hits.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["query"], row["image"], row["text"]) for row in csv.DictReader(file)]
    assert rows[:2] == [("Ada Lovelace", "a.jpg", "Ada Lovelace"), ("Ada Lovelace", "'=cmd().jpg", "'+ada lovelace")]
    assert pd.read_parquet(tmp_path / "hits.parquet").equals(
        textloc.search(output_directory, ["Ada Lovelace", "kx4105"])
    )
    assert run_search(output_directory, "--queries", queries).stdout.startswith(
        "Ada Lovelace\ta.jpg\tAda Lovelace\texact"
    )
    assert json.loads(run_search(output_directory, "--queries", queries, "--json").stdout)[-1]["query"] == "kx4105"


def test_command_does_not_overwrite_other_files(output_directory, tmp_path):
    (queries := tmp_path / "names.csv").write_text("name\nAda\n")
    for target in queries, output_directory / "words" / "hits.parquet", tmp_path / "hits.txt":
        with pytest.raises(textloc.TextlocError):
            run_search(output_directory, "--queries", queries, "-o", target)
    assert queries.read_text() == "name\nAda\n"
