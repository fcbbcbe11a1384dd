"""Small print on pages that are too large to decode whole."""

import io

import numpy as np
import pytest
from pdf_builders import build_pdf, show_text
from PIL import ExifTags, Image

import textloc
from textloc.io.decoding import documents, open_document
from textloc.page_processing import find_page_words, tiling

A0_POINTS = 2384, 3370
LINE = "Every valve must be inspected before the second pump station starts"


def make_line_across_tiles():
    """Return an A0 page with 5 pt print across the edge of the first tile, and a title that spans all columns."""
    first_tile = tiling.list_tiles(open_document(build_pdf("", A0_POINTS))[0])[0]
    edge = first_tile[2] * 72 / 200
    return build_pdf(show_text(LINE, edge - 110, 3000, 5) + show_text("OVERVIEW", 300, 1500, 330), A0_POINTS)


@pytest.mark.parametrize("pdf_text", ["auto", "ocr"])
def test_small_print_on_a0_page_is_read_once(pdf_text):
    assert " ".join(textloc.detect(make_line_across_tiles(), pdf_text=pdf_text).text) == f"{LINE} OVERVIEW"


def test_large_tiff_scan_is_read_in_tiles(monkeypatch):
    pixels = open_document(build_pdf(show_text(LINE, 20, 100, 5)))[0].get_pixels(1)
    Image.fromarray(pixels).convert("L").save(file := io.BytesIO(), "TIFF", dpi=(300, 300))
    monkeypatch.setattr(tiling, "MAX_TILE_SIDE", 700)
    monkeypatch.setattr(documents, "compute_min_reduction", lambda width, height: 1 if width <= 700 else 6)
    monkeypatch.setattr(tiling, "compute_min_reduction", documents.compute_min_reduction)
    assert " ".join(textloc.detect(file.getvalue()).text) == LINE


@pytest.mark.parametrize("orientation", range(1, 9))
def test_crop_equals_slice_of_upright_page(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    noise = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    Image.fromarray(noise).save(file := io.BytesIO(), "PNG", exif=exif)
    (page,) = open_document(file.getvalue())
    np.testing.assert_array_equal(page.crop_box((3, 5, 20, 31)).get_pixels(1), page.get_pixels(1)[5:31, 3:20])


@pytest.mark.parametrize(
    ("format", "dpi", "tags", "is_tiled"),
    [
        ("TIFF", 200, {}, True),
        ("TIFF", 300, {}, False),
        ("TIFF", 72, {}, False),
        ("JPEG", 200, {}, False),
        ("PNG", 200, {ExifTags.IFD.Exif: {ExifTags.Base.ExposureTime: 0.01}}, False),
    ],
)
def test_only_scans_below_min_resolution_are_tiled(format, dpi, tags, is_tiled, monkeypatch):
    monkeypatch.setattr(documents, "MAX_DECODED_PIXELS", 5_000)
    (exif := Image.Exif()).update(tags)
    Image.new("L", (100, 100)).save(file := io.BytesIO(), format, dpi=(dpi, dpi), exif=exif.tobytes())
    assert bool(tiling.list_tiles(open_document(file.getvalue())[0])) == is_tiled


def test_fax_is_stretched_for_ocr_and_keeps_its_coordinates():
    page = Image.fromarray(open_document(build_pdf(show_text("Quarterly", 20, 100)))[0].get_pixels(1))
    page.resize((850, 272)).convert("L").save(file := io.BytesIO(), "TIFF", dpi=(204, 98))
    image_shapes = []

    def run_ocr(image):
        image_shapes.append(image.get_pixels(1).shape)
        return textloc.Pipeline().load()(image)

    words = find_page_words(open_document(file.getvalue())[0], run_ocr, None)
    assert (image_shapes, words.text.tolist()) == ([(566, 850, 3)], ["Quarterly"])
    assert words.quad[0, :, 1].mean() == pytest.approx(131.5, abs=2)
