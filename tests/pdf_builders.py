"""Builders of small PDF files for tests."""

import io

import pikepdf
from pikepdf import Dictionary, Name


def show_text(text, x, y, size=12, font="Good", prefix=""):
    """Return the content operators that draw `text` with its baseline starting at (`x`, `y`)."""
    return f"q {prefix} BT /{font} {size} Tf {x} {y} Td ({text}) Tj ET Q\n"


def make_font(pdf, base_font="Helvetica", unicode_map=None):
    """Return a standard font. `unicode_map` gives the extracted text of each ASCII character."""
    font = Dictionary(Type=Name.Font, Subtype=Name.Type1, BaseFont=Name(f"/{base_font}"), Encoding=Name.WinAnsiEncoding)
    if unicode_map:
        entries = (f"<{code:02x}> <{unicode_map(chr(code)).encode('utf-16-be').hex()}>" for code in range(33, 127))
        cmap = f"begincmap 1 begincodespacerange <00> <ff> endcodespacerange 94 beginbfchar {' '.join(entries)}"
        font.ToUnicode = pdf.make_stream(f"{cmap} endbfchar endcmap".encode())
    return pdf.make_indirect(font)


def shift_character(character):
    return chr(ord(character) + 3)


def build_pdf(content, size=(300, 200), unicode_map=shift_character, image=None, customize=None, **page_entries):
    """Return a one-page PDF with the fonts /Good and /Broken (mapped by `unicode_map`) and the Pillow `image` /Scan.

    `customize(pdf, page)` may change it before it is saved.
    """
    with pikepdf.new() as pdf:
        page = pdf.add_blank_page(page_size=size)
        fonts = Dictionary(Good=make_font(pdf), Broken=make_font(pdf, "Times-Roman", unicode_map))
        page.Resources = Dictionary(Font=fonts, XObject={}, ExtGState={"/Clear": {"/ca": 0}})
        if image:
            image.convert("L").save(jpeg := io.BytesIO(), "JPEG", quality=90)
            page.Resources.XObject.Scan = pdf.make_stream(
                jpeg.getvalue(),
                Subtype=Name.Image,
                Width=image.width,
                Height=image.height,
                BitsPerComponent=8,
                ColorSpace=Name.DeviceGray,
                Filter=Name.DCTDecode,
            )
        page.Contents = pdf.make_stream(content.encode("latin-1"))
        for key, value in page_entries.items():
            page.obj[f"/{key}"] = value
        if customize:
            customize(pdf, page)
        pdf.save(file := io.BytesIO(), object_stream_mode=pikepdf.ObjectStreamMode.generate)
    return file.getvalue()


def add_annotation(pdf, page, subtype, text, *, has_appearance=True, has_form=True):
    """Add a FreeText annotation or a text field that shows `text` in the rectangle (20, 20, 220, 50)."""
    annotation = Dictionary(
        Type=Name.Annot, Subtype=Name(f"/{subtype}"), Rect=[20, 20, 220, 50], F=4, DA="/Good 14 Tf 0 g"
    )
    if has_appearance:
        content = show_text(text, 4, 10, 14).encode()
        appearance = pdf.make_stream(content, Subtype=Name.Form, BBox=[0, 0, 200, 30], Resources=page.Resources)
        annotation.AP = Dictionary(N=appearance)
    page.Annots = [annotation := pdf.make_indirect(annotation)]
    if subtype == "FreeText":
        annotation.Contents = text
        return
    annotation.FT, annotation.T, annotation.V = Name.Tx, "name", text
    if has_form:
        pdf.Root.AcroForm = Dictionary(Fields=[annotation], DR=Dictionary(Font=page.Resources.Font))
