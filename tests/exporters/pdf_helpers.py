"""Export of one page to PDF, and inspection of the file with Poppler and PDFium."""

import re
import shutil
import subprocess

import numpy as np
import pikepdf
import pypdfium2 as pdfium
import pytest
from exporters.export_helpers import build_annotated_source, make_page
from PIL import Image
from result_builders import IMAGE_SIZE

import textloc


def extract_with_pdfium(path):
    with pdfium.PdfDocument(path) as pdf:
        return [page.get_textpage().get_text_range() for page in pdf]


def extract_with_poppler(path):
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext")
    run = subprocess.run(["pdftotext", path, "-"], capture_output=True, encoding="utf-8", check=True)
    assert not run.stderr
    return re.sub("[\u202a-\u202e]", "", run.stdout).split("\f")[:-1]


def export_page(tmp_path, words, data=None, size=IMAGE_SIZE):
    output_directory = build_annotated_source(
        tmp_path, make_page("a.png", words, size=size), files=data and {"a.png": data}
    )
    textloc.export(output_directory, "pdf")
    return output_directory / "pdf/a.pdf"


def render_page(path, size, index=0):
    with pdfium.PdfDocument(path) as pdf:
        page = pdf[index]
        image = page.render(size[0] / page.get_width() * (1 - 1e-6)).to_pil().convert("RGB")
    assert image.size == size
    return np.asarray(image, int)


def find_highlight_box(path, text, size):
    """Return the box, in pixels of the displayed page, that a search for `text` highlights."""
    with pdfium.PdfDocument(path) as pdf:
        page = pdf[0]
        characters = page.get_textpage()
        first, count = characters.search(text).get_next()
        corners = np.reshape([characters.get_charbox(index) for index in range(first, first + count)], (-1, 2))
        pixels = np.array([pdfium.PdfPosConv(page, (0, 0, *size, 0)).to_bitmap(x, y) for x, y in corners])
    return [*pixels.min(axis=0), *pixels.max(axis=0)]


def make_patches(size=IMAGE_SIZE):
    """Return an image of flat color patches, which is sensitive to rotation and insensitive to resampling."""
    colours = np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8)
    return Image.fromarray(colours).resize(size, Image.Resampling.NEAREST)


def read_image_streams(path):
    with pikepdf.open(path) as pdf:
        return [item.read_raw_bytes() for page in pdf.pages for item in page.Resources.XObject.as_dict().values()]
