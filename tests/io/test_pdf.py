"""PDF page decoding. The files are written object by object; PDFium's rendering is the oracle."""

import io
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pikepdf
import pypdfium2 as pdfium
import pytest
from PIL import Image
from synthetic_images import render_text_image

from textloc.io.byte_buffers import DiskBytes
from textloc.io.decoding import DecodeError, open_document, pdf

SCAN = render_text_image(
    "Fresh Bread\nToday", size=(400, 200), font_size=40, origin=(20, 15), foreground="navy", background="wheat"
).image
FILL = "q 200 0 0 100 0 0 cm /Scan Do Q "
TEXT = "BT /Font 9 Tf 9 9 Td (Stamp) Tj ET "


def encode_image(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def make_stream(entries, data):
    return f"<< {entries} /Length {len(data)} >>\nstream\n".encode() + data + b"\nendstream"


def make_pdf(content=FILL, page="", image="", data=None, coding="DCTDecode", colours="DeviceRGB", trailer=""):
    """One page of 200 x 100 points. It may draw /Scan, /Font, and /Form, which holds /Scan at half the page's size."""
    size = "/Subtype /Image /Width 400 /Height 200 /BitsPerComponent 8"
    font = "/Font << /Font << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >>"
    resources = f"/Resources << /XObject << /Scan 5 0 R /Form 7 0 R >> {font} >>"
    page += "" if "MediaBox" in page else " /MediaBox [0 0 200 100]"
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        f"<< /Type /Page /Parent 2 0 R /Contents 4 0 R {resources} {page} >>".encode(),
        make_stream("", content.encode()),
        make_stream(f"{size} /ColorSpace /{colours} /Filter /{coding} {image}", data or encode_image(SCAN)),
        make_stream(f"{size} /ColorSpace /DeviceGray", np.tile(np.uint8([0, 255]).repeat(200), 200).tobytes()),
        make_stream("/Subtype /Form /BBox [0 0 100 50]", b"100 0 0 50 0 0 cm /Scan Do"),
    ]
    body, table = b"%PDF-1.7\n", "0000000000 65535 f \n"
    for number, text in enumerate(objects, 1):
        table += f"{len(body):010d} 00000 n \n"
        body += b"%d 0 obj\n%s\nendobj\n" % (number, text)
    end = f"xref\n0 8\n{table}trailer << /Size 8 /Root 1 0 R {trailer} >>\nstartxref\n{len(body)}\n%%EOF\n"
    return body + end.encode()


def assert_matches_pdfium(data, size):
    (page,) = open_document(data)
    with pdfium.PdfDocument(data) as oracle:
        expected = oracle[0].render(size[0] / oracle[0].get_width(), rev_byteorder=True).to_numpy()
        assert (page.width, page.height) == size
        assert np.abs(page.get_pixels(1).astype(int) - cv2.resize(expected[..., :3], size)).mean() < 2
    return page


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
@pytest.mark.parametrize(
    ("box", "matrix"),
    [
        ("0 0 200 100", "200 0 0 100 0 0"),
        ("10 20 210 120", "200 0 0 -100 10 120"),
        ("0 0 100 200", "0 200 -100 0 100 0"),
        ("0 0 100.4 200", "0 200 100 0 0 0"),
    ],
)
def test_scanned_page_uses_embedded_jpeg_at_any_rotation(box, matrix, turn):
    data = make_pdf(f"{matrix} cm /Scan Do", f"/MediaBox [{box}] /Rotate {turn}")
    is_upright = matrix.startswith("200") == (turn % 180 == 0)
    page = assert_matches_pdfium(data, (400, 200) if is_upright else (200, 400))
    assert open_document(data)[0].get_pixels(0.5).shape[1] == page.width // 2  # PDFium draws at full size only


@pytest.mark.parametrize("content", [FILL, FILL + "3 Tr " + TEXT, TEXT + FILL, "2 0 0 2 0 0 cm /Form Do"])
def test_scanned_page_ignores_embedded_exif(content):
    exif = Image.Exif()
    exif[0x112] = 6
    (page,), (reference,) = (
        open_document(make_pdf(content, data=encode_image(SCAN, exif=exif))),
        open_document(encode_image(SCAN)),
    )
    np.testing.assert_array_equal(page.get_pixels(0.5), reference.get_pixels(0.5))


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"image": "/SMask 6 0 R"}, (400, 200)),
        ({"image": "/Decode [1 0 1 0 1 0]"}, (400, 200)),
        ({"content": "0 0 90 100 re W n " + FILL}, (400, 200)),
        ({"data": encode_image(SCAN.convert("CMYK")), "colours": "DeviceCMYK"}, (400, 200)),
        ({"data": zlib.compress(SCAN.tobytes()), "coding": "FlateDecode"}, (400, 200)),
        ({"page": "/CropBox [10 10 150 100]"}, (280, 180)),
        ({"page": "/MediaBox [-10 -10 210 110]"}, (440, 240)),
        ({"content": "200 0 0 200 0 0 cm /Scan Do", "page": "/MediaBox [0 0 200 200]"}, (400, 400)),
        ({"content": FILL + TEXT}, (833, 417)),
        ({"content": TEXT + FILL, "image": "/SMask 6 0 R"}, (833, 417)),
        ({"page": "/Annots [<< /Subtype /Link /Rect [0 0 9 9] /Border [0 0 0] >>]"}, (400, 200)),
        ({"page": "/Annots [<< /Subtype /Square /Rect [0 0 90 90] /IC [1 0 0] >>]"}, (833, 417)),
        ({"content": TEXT}, (833, 417)),
        ({"content": "20 0 0 10 0 0 cm /Scan Do"}, (833, 417)),
        ({"content": "q 50 0 0 25 0 0 cm /Scan Do Q " + TEXT, "page": "/MediaBox [0 0 50 25]"}, (400, 200)),
    ],
)
def test_other_pages_are_rendered_at_required_resolution(options, size):
    assert_matches_pdfium(make_pdf(**options), size)


def test_gray_jpeg_ignores_color_transform():
    options = {
        "data": encode_image(SCAN.convert("L")),
        "colours": "DeviceGray",
        "image": "/DecodeParms <</ColorTransform 0>>",
    }
    assert open_document(make_pdf(**options))[0].get_pixels(0.5).shape == (100, 200, 3)


@pytest.mark.parametrize("mode", ["1", "P", "RGB"])
def test_lossless_scan_keeps_exact_pixels(mode):
    scan = SCAN.convert(mode)
    lossless = make_pdf(data=zlib.compress(SCAN.tobytes()), coding="FlateDecode")
    (page,) = open_document(lossless if mode == "RGB" else encode_image(scan, "PDF", resolution=301))
    np.testing.assert_array_equal(page.get_pixels(1), scan.convert("RGB"))


def test_huge_page_is_rendered_within_pixel_limits():
    (page,) = open_document(make_pdf(TEXT, "/MediaBox [0 0 14400 14400]"))
    assert 490e6 < page.width * page.height <= 500e6
    assert page.get_pixels(1).size <= 3 * 17e6


@pytest.mark.parametrize(("user_unit", "width"), [("4", 3333), ("0.5", 417), ("0", 833), ("/Invalid", 833)])
def test_user_unit_scales_resolution(user_unit, width):
    (page,) = open_document(make_pdf(TEXT, f"/UserUnit {user_unit}"))
    assert page.width == width


def test_user_unit_is_read_per_page_in_nested_page_tree():
    with pikepdf.new() as source:
        for user_unit in range(1, 6):
            source.add_blank_page(page_size=(72, 72)).UserUnit = user_unit
        root, kids = source.Root.Pages, list(source.Root.Pages.Kids)
        branch = source.make_indirect(pikepdf.Dictionary(Type=root.Type, Kids=kids[1:4], Count=3, Parent=root))
        root.Kids = [kids[0], branch, kids[4]]
        source.save(file := io.BytesIO())
    assert [page.width for page in open_document(file.getvalue())] == [300, 600, 900, 1200, 1500]


def test_random_page_access_is_thread_safe(tmp_path, monkeypatch):
    monkeypatch.setattr(pdf, "REOPEN_BYTES", 5_000)
    first, *others = (Image.new("1" if page % 2 else "L", (40 + page, 30), page % 4 // 2 * 255) for page in range(24))
    first.save(tmp_path / "book.pdf", save_all=True, append_images=others, resolution=200)
    with (tmp_path / "book.pdf").open("rb") as file:
        book = open_document(DiskBytes(file))
    order = np.random.default_rng(0).permutation(len(book)).tolist()
    with ThreadPoolExecutor(4) as threads:
        pages = list(threads.map(lambda page: book[page].get_pixels(1), order))
    assert [(page.shape[1], page[9, 9, 0]) for page in pages] == [(40 + index, index % 4 // 2 * 255) for index in order]


LOCKED = f"/ID [<00> <00>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'11' * 32}> /U <{'22' * 32}> >>"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (make_pdf(trailer=LOCKED), "encrypted PDF"),
        (make_pdf()[:5000], "truncated"),
        (make_pdf(data=encode_image(SCAN)[:3000]), "truncated JPEG"),
        (make_pdf(data=b"not a picture" * 99), "damaged"),
        (make_pdf().replace(b"/Kids [3", b"/Kids [9"), "damaged"),
    ],
    ids=["encrypted", "cut", "cut image", "no image", "no page"],
)
def test_encrypted_or_corrupt_file_is_rejected(data, cause):
    with pytest.raises(DecodeError, match=cause):
        open_document(data)[0].get_pixels(1)


@pytest.mark.parametrize("content", [FILL, FILL + TEXT], ids=["scan", "stamped scan"])
@pytest.mark.parametrize(
    ("coding", "data"),
    [
        ("DCTDecode", encode_image(SCAN)),
        ("FlateDecode", zlib.compress(SCAN.tobytes())),
        ("JPXDecode", encode_image(SCAN, "JPEG2000")),
    ],
    ids=["JPEG", "Flate", "JPEG 2000"],
)
def test_corrupt_scan_is_rejected(content, coding, data):
    assert open_document(make_pdf(content, data=data, coding=coding))[0].get_pixels(1).std() > 10
    for corrupt_data in data[: len(data) // 2], b"not an image" * 99:
        with pytest.raises(DecodeError, match=r"damaged|truncated"):
            open_document(make_pdf(content, data=corrupt_data, coding=coding))[0].get_pixels(1)


def test_truncation_during_read_raises(tmp_path):
    with (tmp_path / "a.pdf").open("w+b") as file:
        file.write(make_pdf())
        pages = open_document(DiskBytes(file))
        file.truncate(1000)
    with pytest.raises(DecodeError):
        pages[0].get_pixels(1)
