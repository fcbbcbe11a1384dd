"""PDF export of each type of source file: its pixels, its physical size and its existing text."""

import io
import zipfile
from pathlib import Path

import fsspec
import numpy as np
import pikepdf
import pillow_heif
import pypdfium2 as pdfium
import pytest
from exporters.export_helpers import build_annotated_source, encode_image, make_page
from exporters.pdf_helpers import (
    export_page,
    extract_with_pdfium,
    find_highlight_box,
    make_patches,
    read_image_streams,
    render_page,
)
from pdf_builders import add_annotation, build_pdf, show_text
from PIL import ExifTags, Image, ImageCms, ImageOps
from result_builders import build_result, build_words
from synthetic_images import render_text_image

import textloc
from textloc.core.geometry import boxes_to_quads
from textloc.io.decoding import open_document


@pytest.mark.parametrize("orientation", range(1, 9))
def test_jpeg_is_rotated_without_reencoding_or_metadata(tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: "secret"}
    jpeg = encode_image(make_patches(), "JPEG", exif=exif, comment="secret", progressive=orientation % 2)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(jpeg)))
    path = export_page(tmp_path, build_words("sign"), jpeg + b"a secret video", upright.size)
    assert read_image_streams(path) == [encode_image(make_patches(), "JPEG", progressive=orientation % 2)]
    assert np.abs(render_page(path, upright.size) - upright).mean() < 1
    assert find_highlight_box(path, "sign", upright.size) == pytest.approx([10, 10, 100, 40], abs=1)


@pytest.mark.parametrize(
    ("format", "mode", "tolerance"),
    [
        *[("PNG", mode, 0) for mode in ("RGB", "L", "1", "P", "RGBA")],
        *[("TIFF", "1", 0), ("JPEG", "L", 1), ("JPEG", "CMYK", 30), ("WEBP", "RGB", 2), ("HEIF", "RGB", 2)],
    ],
)
def test_rendered_page_matches_source_image(tmp_path, format, mode, tolerance):
    """PDFium prints CMYK through a press profile, so its colours differ."""
    pillow_heif.register_heif_opener()
    size = 125, 50
    data = encode_image(make_patches(size).convert(mode), format)
    path = export_page(tmp_path, build_words("sign"), data, size)
    assert np.abs(render_page(path, size) - open_document(data)[0].get_pixels(1)).mean() <= tolerance


def test_jpeg_keeps_color_profile_and_physical_size(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    path = export_page(
        tmp_path, build_words(""), encode_image(make_patches(), "JPEG", icc_profile=profile, dpi=(320, 320))
    )
    with pikepdf.open(path) as pdf:
        assert list(pdf.pages[0].MediaBox) == [0, 0, 144, 108]
        assert pdf.pages[0].Resources.XObject.Picture.ColorSpace[1].read_bytes() == profile


def test_multi_page_tiff_becomes_one_pdf(tmp_path, texts):
    tiff = encode_image(make_patches(), "TIFF", save_all=True, append_images=[make_patches()] * 2)
    pages = (make_page("a.tif", build_words(text), page) for page, text in enumerate(["one _", "", "three"]))
    textloc.export(build_annotated_source(tmp_path, *pages, files={"a.tif": tiff}), "pdf")
    assert texts(tmp_path / "out/pdf/a.pdf") == ["one", "", "three"]


def make_scanned_pdf(pages=1, extra_content=b"", encryption=None, **attributes):
    """A PDF of scanned pages that share their content, and inherit their resources and `attributes`."""
    with pikepdf.open(io.BytesIO(encode_image(make_patches(), "PDF"))) as pdf:
        first = pdf.pages[0]
        font = pikepdf.Dictionary(Type=pikepdf.Name.Font, Subtype=pikepdf.Name.Type1, BaseFont=pikepdf.Name.Helvetica)
        first.Resources = pdf.make_indirect(first.Resources)
        first.Resources.Font = pikepdf.Dictionary(Own=font)
        first.contents_add(extra_content)
        attributes["Resources"] = first.Resources
        del first.obj["/Resources"]
        for _ in range(pages - 1):
            pdf.pages.append(first)
        for name, value in attributes.items():
            pdf.Root.Pages[f"/{name}"] = value
        with pdf.open_outline() as outline:
            outline.root.append(pikepdf.OutlineItem("Chapter", 0))
        pdf.save(file := io.BytesIO(), encryption=encryption)
    return file.getvalue()


@pytest.mark.parametrize("crop", [[0, 0, 640, 480], [700, 450, 100, 50]])
@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_text_is_aligned_on_rotated_and_cropped_page(tmp_path, texts, rotation, crop):
    data = make_scanned_pdf(extra_content=b"q 2 0 0 2 50 50 cm q", Rotate=rotation, CropBox=crop)
    image = open_document(data)[0]
    size = image.width, image.height
    path = export_page(tmp_path, build_words("open daily"), data, size)
    assert texts(path) == ["open daily"]
    assert find_highlight_box(path, "daily", size) == pytest.approx([110, 10, 200, 40], abs=1)
    assert np.array_equal(render_page(path, size), render_page(data, size))


def test_pdf_keeps_pages_images_outline_and_permissions(tmp_path, texts):
    data = make_scanned_pdf(pages=20, encryption=pikepdf.Encryption(owner="owner", user=""))
    pages = [make_page("a.pdf", build_words(f"page {page}"), page) for page in range(20)]
    pages[1] = pages[1]._replace(error="damaged", words=build_words(""))
    textloc.export(build_annotated_source(tmp_path, *pages, files={"a.pdf": data}), "pdf")
    path = tmp_path / "out/pdf/a.pdf"
    assert texts(path) == [f"page {page}" if page != 1 else "" for page in range(20)]
    assert read_image_streams(path) == read_image_streams(io.BytesIO(data))
    with pikepdf.open(path) as pdf:
        assert pdf.is_encrypted and pdf.open_outline().root[0].title == "Chapter"


def test_existing_text_is_not_duplicated(tmp_path, texts):
    stamp, watermark = b"BT /Own 30 Tf 12 445 Td (stamp) Tj ET", b"BT /Own 400 Tf 0 100 Td (W) Tj ET"
    quads = boxes_to_quads([[10, 10, 100, 40], [10, 10, 18, 40], [100, 220, 300, 250]])
    path = export_page(
        tmp_path, build_words("starnp sliver\nscanned", quads), make_scanned_pdf(extra_content=stamp + b" " + watermark)
    )
    assert sorted(texts(path)[0].split()) == ["W", "scanned", "stamp"]


WORD_QUADS = boxes_to_quads([[20, 25, 70, 41], [75, 25, 125, 41]])
DRAW_SCAN = "q 300 0 0 200 0 0 cm /Scan Do Q "


def export_confident_words(tmp_path, data, text="Fresh Bread", quads=WORD_QUADS):
    """Export a page of 300 x 200 points with the given words, and check that its appearance is unchanged."""
    words = build_words(text, quads)
    words.text_score[~np.isnan(words.text_score)] = 0.99
    path = export_page(tmp_path, words, data, (300, 200))
    assert np.array_equal(render_page(path, (300, 200)), render_page(data, (300, 200)))
    return path


def move_content_to_form(pdf, page):
    form = pdf.make_stream(page.Contents.read_bytes(), Subtype=pikepdf.Name.Form, BBox=page.MediaBox)
    form.Resources, page.Contents = page.Resources, pdf.make_stream(b"/Form Do")
    page.Resources = pikepdf.Dictionary(XObject=pikepdf.Dictionary(Form=form))


def add_subset_tag(pdf, page):
    page.Resources.Font.Broken.BaseFont = pikepdf.Name("/ABCDEF+Times-Roman")


@pytest.mark.parametrize("customize", [None, move_content_to_form, add_subset_tag])
@pytest.mark.parametrize(
    "content",
    [
        pytest.param(DRAW_SCAN + show_text("Frcsh 8read", 20, 160, 20, prefix="3 Tr"), id="invisible layer"),
        pytest.param(show_text("Fresh Bread", 20, 160, 21, font="Broken"), id="broken ToUnicode"),
    ],
)
def test_wrong_text_is_replaced(tmp_path, texts, content, customize):
    data = build_pdf(content + show_text("stamp", 20, 20), image=make_patches(), customize=customize)
    assert texts(export_confident_words(tmp_path, data)) == ["Fresh Bread stamp"]


def test_ocr_layer_under_scan_is_replaced(tmp_path, texts):
    data = build_pdf(show_text("Frcsh 8read", 20, 160, 20) + DRAW_SCAN, image=make_patches((600, 400)))
    assert texts(export_confident_words(tmp_path, data)) == ["Fresh Bread"]


def test_ocr_layer_remains_if_words_were_not_recognized(tmp_path, texts):
    data = build_pdf(DRAW_SCAN + show_text("Frcsh 8read", 20, 160, 20, prefix="3 Tr"), image=make_patches())
    assert texts(export_confident_words(tmp_path, data, "_ _")) == ["Frcsh 8read"]


@pytest.mark.parametrize("subtype", ["FreeText", "Widget"])
def test_annotation_text_is_found_once(tmp_path, texts, subtype):
    data = build_pdf("", customize=lambda pdf, page: add_annotation(pdf, page, subtype, "Ada Lovelace"))
    quads = boxes_to_quads([[24, 159, 49, 171], [53, 159, 110, 171]])
    assert texts(export_confident_words(tmp_path, data, "Ada Lovelace", quads)) == ["Ada Lovelace"]


@pytest.mark.parametrize("is_inverted", [False, True])
def test_1bit_scan_keeps_pixels_size_and_compression(tmp_path, is_inverted):
    """At 600 dpi, the page has more pixels than a method is given."""
    text = "\n".join(["The quick brown fox jumps over the lazy dog"] * 9)
    tile = (
        np.asarray(render_text_image(text, size=(1700, 1100), font_size=70, origin=(20, 20)).image.convert("L")) > 128
    )
    scan = Image.fromarray(np.tile(tile, (4, 3)) != is_inverted)
    data = encode_image(scan, "TIFF", compression="group4", dpi=(600, 600))
    path = export_page(tmp_path, build_words("quick"), data, scan.size)
    assert path.stat().st_size <= 1.3 * len(data)
    with pikepdf.open(path) as pdf:
        assert (list(pdf.pages[0].MediaBox), pdf.pages[0].Resources.XObject.Picture.BitsPerComponent) == (
            [0, 0, 612, 528],
            1,
        )
    assert np.array_equal(open_document(path.read_bytes())[0].full_raster.get_rows(0, scan.height)[..., 0] > 0, scan)


def test_each_page_has_its_physical_size(tmp_path):
    images = [make_patches((1728, 1078)).convert("1") for _ in range(4)]
    for image, dpi in zip(images, [(204, 98), (300, 300), (75, 75), (72, 72)], strict=True):
        image.encoderinfo = {"dpi": dpi}
    data = encode_image(images[0], "TIFF", save_all=True, append_images=images[1:], dpi=(204, 98))
    pages = [make_page("a.tif", build_words("fax"), index, (1728, 1078)) for index in range(4)]
    textloc.export(build_annotated_source(tmp_path, *pages, files={"a.tif": data}), "pdf")
    with pdfium.PdfDocument(path := tmp_path / "out/pdf/a.pdf") as pdf:
        inches = np.divide([page.get_size() for page in pdf], 72)
    np.testing.assert_allclose((1728, 1078) / inches, [(204, 98), (300, 300), (75, 75), (150, 150)], rtol=1e-4)
    assert find_highlight_box(path, "fax", (1728, 1078)) == pytest.approx([10, 10, 100, 40], abs=1)


NOISE = np.random.default_rng(0).integers(0, 1 << 16, (50, 125, 3), np.uint16)


@pytest.mark.parametrize(
    ("image", "format", "bit_depth"),
    [
        (Image.fromarray(NOISE[..., 0]), "TIFF", 16),
        (Image.fromarray(NOISE.astype(np.uint8)), "PNG", 8),
        (Image.fromarray(NOISE.astype(np.uint8)), "WEBP", 8),
        (Image.fromarray(NOISE.astype(np.uint8)), "JPEG2000", 8),
        (Image.fromarray(NOISE.astype(np.uint8)).quantize(16), "GIF", 4),
    ],
)
def test_lossless_image_keeps_samples_and_bit_depth(tmp_path, image, format, bit_depth):
    data = encode_image(image, format, lossless=True)
    path = export_page(tmp_path, build_words("sign"), data, image.size)
    with pikepdf.open(path) as pdf:
        stream = pdf.pages[0].Resources.XObject.Picture
        assert stream.BitsPerComponent == bit_depth
        assert bit_depth < 16 or stream.read_bytes() == NOISE[..., 0].astype(">u2").tobytes()
    assert np.abs(render_page(path, image.size) - open_document(data)[0].get_pixels(1)).max() <= (bit_depth == 16)


def test_failed_tiff_page_keeps_page_numbers(tmp_path):
    tiff = encode_image(make_patches(), "TIFF", save_all=True, append_images=[make_patches()] * 2)
    pages = [make_page("a.tif", build_words(text), index) for index, text in enumerate(["one", "", "three"])]
    pages[1] = pages[1]._replace(error="timeout")
    textloc.export(build_annotated_source(tmp_path, *pages, files={"a.tif": tiff}), "pdf")
    assert [text.strip() for text in extract_with_pdfium(tmp_path / "out/pdf/a.pdf")] == ["one", "", "three"]


def test_changed_or_deleted_sources_are_skipped_with_warning(tmp_path, caplog):
    output_directory = build_annotated_source(
        tmp_path, *(make_page(f"{name}.png", build_words(name)) for name in ("changed", "gone", "same"))
    )
    make_patches().save(tmp_path / "source/changed.png")
    (tmp_path / "source/gone.png").unlink()
    textloc.export(output_directory, "pdf")
    assert [path.name for path in (output_directory / "pdf").iterdir()] == ["same.pdf"]
    assert "changed.png: The file has changed" in caplog.text and "gone.png: The file has gone" in caplog.text
    (tmp_path / "source/same.png").unlink()
    with pytest.raises(textloc.TextlocError, match="none of the 3 originals"):
        textloc.export(output_directory, "pdf", tmp_path / "again")
    assert not (tmp_path / "again").exists()


@pytest.mark.parametrize("failed", [False, True])
def test_source_file_is_never_overwritten(tmp_path, failed):
    """A failed PDF has no export, so the export of `b.png` would take its name."""
    book = make_page("b.pdf", build_words(""))._replace(error="damaged" if failed else None)
    images = [make_page(name, build_words("x")) for name in (["a.png", "b.png"] if failed else ["a.png"])]
    output_directory = build_annotated_source(tmp_path, *images, book, files={"b.pdf": make_scanned_pdf()})
    (tmp_path / "link").symlink_to(tmp_path / "source")
    before = {path: path.read_bytes() for path in (tmp_path / "source").iterdir()}
    with pytest.raises(textloc.TextlocError, match="one of the originals"):
        textloc.export(output_directory, "pdf", tmp_path / "link", overwrite=True)
    assert {path: path.read_bytes() for path in (tmp_path / "source").iterdir()} == before


@pytest.mark.parametrize("name", ["scans\\a.pdf", "./scans/../scans/a.pdf", "file://{}/scans/a.pdf", "link.jpg"])
def test_source_is_protected_under_any_manifest_name(tmp_path, name):
    (source := tmp_path / "scans/a.pdf").parent.mkdir()
    source.write_bytes(data := make_scanned_pdf())
    (tmp_path / "link.jpg").symlink_to(source)
    result = build_result(tmp_path / "out", {name.format(tmp_path): "x"}, source=tmp_path)
    with pytest.raises(textloc.TextlocError, match="one of the originals"):
        textloc.export(result, "csv", source, overwrite=True)
    if "\\" in name:
        with pytest.raises(textloc.TextlocError, match="one of the originals"):
            textloc.export(result, "pdf", tmp_path, overwrite=True)
    assert source.read_bytes() == data


def make_zip(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def test_nested_images_and_attachments_are_exported(tmp_path):
    image = encode_image(make_patches(), "PNG")
    (source := tmp_path / "source").mkdir()
    (source / "a.zip").write_bytes(make_zip({"b.zip": make_zip({"c.png": image})}))
    (source / "d.pdf").write_bytes(build_pdf("", customize=lambda pdf, _: pdf.attachments.update({"e.png": image})))
    pages = {"a.zip/b.zip/c.png": "nested", "d.pdf/e.png": "attached", "d.pdf": "cover"}
    result = build_result(tmp_path / "out", pages, source=source)
    textloc.export(result, "pdf", target := tmp_path / "pdf")
    assert {str(path.relative_to(target)): extract_with_pdfium(path)[0].strip() for path in target.rglob("*.pdf")} == {
        "a.zip/b.zip/c.pdf": "nested",
        "d.pdf_files/e.pdf": "attached",
        "d.pdf": "cover",
    }


def test_video_pages_show_their_frames(tmp_path):
    from video_helpers import encode_video

    data = encode_video(
        [(index / 10, np.full((48, 64, 3), 40 if index < 10 else 200, np.uint8)) for index in range(20)]
    )
    pages = [make_page("a.mp4", build_words(f"frame{index}"), index, video_start=index + 0.5) for index in range(2)]
    textloc.export(build_annotated_source(tmp_path, *pages, files={"a.mp4": data}), "pdf")
    path = tmp_path / "out/pdf/a.pdf"
    assert [text.strip() for text in extract_with_pdfium(path)] == ["frame0", "frame1"]
    assert [render_page(path, (64, 48), index).mean() for index in range(2)] == pytest.approx([40, 200], abs=4)


def test_export_to_remote_store(tmp_path):
    output_directory = build_annotated_source(
        tmp_path,
        make_page("a.png", build_words("one")),
        make_page("b.pdf", build_words("two")),
        files={"b.pdf": make_scanned_pdf()},
    )
    textloc.export(output_directory, "pdf", f"memory://{tmp_path.name}")
    files = fsspec.filesystem("memory").cat(f"/{tmp_path.name}", recursive=True, on_error="omit")
    assert {Path(name).name: extract_with_pdfium(data)[0].strip() for name, data in files.items()} == {
        "a.pdf": "one",
        "b.pdf": "two",
    }
