"""Helpers for the tests of `textloc serve` and the report."""

import html
import json
import re
from urllib.parse import parse_qsl

import pyarrow as pa
import pyarrow.parquet as pq
from result_builders import build_result

from textloc.results.schemas import SCHEMAS, SKIPPED_SCHEMA
from textloc.server.access_control import AccessPolicy
from textloc.server.app import create_app


def create_client(output_directory):
    """Return an authorized test client."""
    client = create_app(output_directory, AccessPolicy("localhost", 80, "token")).test_client()
    client.set_cookie("textloc-80", "token")
    return client


def request_results(client, **parameters):
    """Return the total number of matching images, and the image names on the cards."""
    text = client.get("/results", query_string=parameters).text
    urls = re.findall(r'<a class="card[^>]* href="\?([^"]*)"', text)
    counts = re.findall(r"(\d+) (?:images?</b>|more by file name)", text)
    assert counts, text
    return sum(map(int, counts)), [dict(parse_qsl(html.unescape(url)))["image"] for url in urls]


def build_large_result(tmp_path, **options):
    """Build a result of 130 images in two unsorted partitions."""
    partitions = [
        {f"{number:03}.jpg": f"sign{number % 3 or ''} x" for number in range(129 - odd, -1, -2)} for odd in (0, 1)
    ]
    return build_result(tmp_path / "out", *partitions, **options)


def commit_partition(output_directory, sequence_number, pages):
    """Add a partition atomically, in the order in which a job commits its files."""
    staging_directory = build_result(output_directory.parent / "staging", pages)
    for table in SCHEMAS:
        (file,) = (staging_directory / table).iterdir()
        (output_directory / table).mkdir(exist_ok=True)
        file.rename(output_directory / table / f"part-{sequence_number:08}-00000000.parquet")


def write_skipped_files(output_directory, reasons_by_path):
    """Add the table `skipped` to a result."""
    rows = [{"path": path, "reason": reason, "bytes": 1000} for path, reason in reasons_by_path.items()]
    (output_directory / "skipped").mkdir()
    pq.write_table(
        pa.Table.from_pylist(rows, SKIPPED_SCHEMA), output_directory / "skipped" / f"skipped-{0:016}.parquet"
    )
    run = json.loads((output_directory / "run.json").read_text())
    run["summary"]["passed_over"] = len(rows)
    (output_directory / "run.json").write_text(json.dumps(run))
