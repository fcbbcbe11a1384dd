"""Builders of results with given words, together with their source files."""

import hashlib
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from result_builders import IMAGE_SIZE, build_result

from textloc.results.schemas import build_images_schema
from textloc.results.table_conversion import PageWords, build_tables

EMPTY_SCHEMA = pa.schema([])


def make_page(image, words, page=0, size=IMAGE_SIZE, **extra_columns):
    return PageWords(image, page, words, *size, extra_columns=extra_columns)


def encode_image(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def build_annotated_source(directory, *pages, files=None, passthrough_schema=EMPTY_SCHEMA):
    """Write `files` (and a blank PNG for each other image) to `directory/source`, and its result to `directory/out`."""
    (source := directory / "source").mkdir()
    blank = encode_image(Image.fromarray(np.full(IMAGE_SIZE[::-1], 255, np.uint8)), "PNG")
    files = {page.image: blank for page in pages} | (files or {})
    for name, data in files.items():
        (source / name).write_bytes(data)
    pages = [
        page._replace(extra_columns={"sha256": hashlib.sha256(files[page.image]).hexdigest(), **page.extra_columns})
        for page in pages
    ]
    output_directory = build_result(directory / "out", source=source)
    for name, table in build_tables(pages, build_images_schema(passthrough_schema)).items():
        (output_directory / name).mkdir()
        pq.write_table(table, output_directory / name / "part-00000000-00000000.parquet")
    return output_directory
