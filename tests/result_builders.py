"""Builders of result directories with known content."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from textloc.core.geometry import boxes_to_quads
from textloc.core.words import Words
from textloc.results.schemas import FORMAT
from textloc.results.table_conversion import PageWords, build_tables

IMAGE_SIZE = 640, 480
MARKUP = "</script><img/src=x/onerror=document.title='run'>"
MARKUP_NAME = '"><svg onload=document.title=1>{{7*7}}.png'


def build_words(text, quads=None):
    """Return a row of boxes for each line of `text`, unless `quads` are given. `_` is an unrecognized word."""
    entries = [
        (word, column, line) for line, row in enumerate(text.split("\n")) for column, word in enumerate(row.split(" "))
    ]
    entries = [entry for entry in entries if entry[0]]
    if quads is None:
        boxes = [(10 + 100 * column, 10 + 40 * line, 100 + 100 * column, 40 + 40 * line) for _, column, line in entries]
        quads = boxes_to_quads(np.reshape(boxes, (-1, 4)))
    words = Words.from_detections(quads, [line for *_, line in entries], np.linspace(0.9, 0.6, len(entries)))
    for row, (word, *_) in enumerate(entries):
        if word != "_":
            words.text[row], words.text_score[row] = word, 0.8
    return words


def build_result(
    output_directory, *partitions, source=None, finished=True, read=True, extra_columns=None, row_group_size=3
):
    """Write a result. Each partition maps a name, or (name, page), to a string, `Words`, or an exception for an error
    row.

    `extra_columns` maps such a key to other columns of `images`. A file that exists in `source` gets its size and hash.
    """
    for sequence_number, pages in enumerate(partitions):
        rows = []
        for key, content in pages.items():
            image, page = key if isinstance(key, tuple) else (key, 0)
            columns = {"seconds": 0.02}
            if isinstance(source, Path) and (file := source / image).is_file():
                columns |= {"bytes": file.stat().st_size, "sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
            columns |= (extra_columns or {}).get(key, (extra_columns or {}).get(image, {}))
            if isinstance(content, Exception):
                rows.append(PageWords(image, page, Words.create_empty(), 0, 0, str(content), columns))
            else:
                words = build_words(content) if isinstance(content, str) else content
                rows.append(PageWords(image, page, words, *IMAGE_SIZE, extra_columns=columns))
        for name, table in build_tables(rows).items():
            (output_directory / name).mkdir(parents=True, exist_ok=True)
            pq.write_table(
                table, output_directory / name / f"part-{sequence_number:08}-00000000.parquet", row_group_size
            )
    source = str(source or output_directory / "no-such-source")
    run = {
        "textloc": "0.1.0",
        "format": FORMAT,
        "source": source,
        "root": source,
        "method": "hybrid",
        "settings": {"read": read},
        "finished": "2027-01-01T12:00:00+00:00" if finished else None,
        "summary": {"annotated": 9, "failed": 1, "seconds": 4.0, "workers": 2},
    }
    output_directory.mkdir(exist_ok=True)
    (output_directory / "run.json").write_text(json.dumps(run))
    return output_directory


def convert_to_format_1(output_directory):
    """Remove the table and the columns that format 1 lacks."""
    run = json.loads((output_directory / "run.json").read_text())
    (output_directory / "run.json").write_text(json.dumps(run | {"format": 1}))
    shutil.rmtree(output_directory / "lines")
    for table, count in ("words", 13), ("images", 10):
        for file in (output_directory / table).iterdir():
            pq.write_table(pq.read_table(file).select(range(count)), file)
    return output_directory
