"""A glyphless font. One empty glyph serves every script, because a ToUnicode CMap gives the text of each code."""

import io
import zlib
from collections.abc import Iterable
from functools import cache
from itertools import batched

from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from pikepdf import Dictionary, Name, Object, Pdf

# The glyph box that a viewer highlights, in fractions of the font size. It approximates a printed line's extent.
ADVANCE, ASCENT, DESCENT = 0.5, 0.72, 0.18
# PDF limits: a code has two bytes, and maps to at most 512 bytes of UTF-16.
MAX_CODES, MAX_GLYPH_CHARACTERS = 0xFFFF, 128

_NAME = "TextlocBlank"
_EM = 1000
_BOX = _LEFT, _BOTTOM, _RIGHT, _TOP = 0, round(-DESCENT * _EM), round(ADVANCE * _EM), round(ASCENT * _EM)
_MAX_SECTION_ENTRIES = 100


class GlyphlessFontFactory:
    """Creates the fonts of one document. They share one embedded font program."""

    def __init__(self, pdf: Pdf) -> None:
        self._pdf = pdf
        program, cid_to_gid_map = _build_font_program()
        descriptor = Dictionary(
            Type=Name.FontDescriptor,
            FontName=Name(f"/{_NAME}"),
            FontFile2=pdf.make_stream(program, Length1=len(program)),
            FontBBox=_BOX,
            Ascent=_TOP,
            CapHeight=_TOP,
            Descent=_BOTTOM,
            ItalicAngle=0,
            StemV=80,
            Flags=5,  # fixed pitch, symbolic
        )
        glyphs = Dictionary(
            Type=Name.Font,
            Subtype=Name.CIDFontType2,
            BaseFont=Name(f"/{_NAME}"),
            CIDSystemInfo=Dictionary(Registry="Adobe", Ordering="Identity", Supplement=0),
            CIDToGIDMap=pdf.make_stream(cid_to_gid_map, Filter=Name.FlateDecode),
            FontDescriptor=pdf.make_indirect(descriptor),
            DW=_RIGHT,
        )
        self._glyphs = pdf.make_indirect(glyphs)

    def create_font(self, texts: Iterable[str]) -> Object:
        """Return a font whose character codes, starting at 1, map to `texts`."""
        font = Dictionary(
            Type=Name.Font,
            Subtype=Name.Type0,
            BaseFont=Name(f"/{_NAME}"),
            Encoding=Name("/Identity-H"),
            DescendantFonts=[self._glyphs],
            ToUnicode=self._pdf.make_stream(_format_cmap(texts).encode()),
        )
        return self._pdf.make_indirect(font)


def _format_cmap(texts: Iterable[str]) -> str:
    """Return a ToUnicode CMap (ISO 32000-1, 9.10.3) that maps codes from 1 to `texts`."""
    entries = [f"<{code:04x}> <{text.encode('utf-16-be').hex()}>\n" for code, text in enumerate(texts, 1)]
    sections = batched(entries, _MAX_SECTION_ENTRIES, strict=False)
    return (
        "/CIDInit /ProcSet findresource begin 12 dict begin begincmap\n"
        "/CIDSystemInfo << /Registry (Adobe) /Ordering (UCS) /Supplement 0 >> def\n"
        "/CMapName /Adobe-Identity-UCS def /CMapType 2 def\n"
        "1 begincodespacerange <0000> <ffff> endcodespacerange\n"
        + "".join(f"{len(section)} beginbfchar\n{''.join(section)}endbfchar\n" for section in sections)
        + "endcmap CMapName currentdict /CMap defineresource pop end end\n"
    )


@cache
def _build_font_program() -> tuple[bytes, bytes]:
    """Return the TrueType font program, and a compressed CIDToGIDMap that maps every code to its glyph."""
    # PDFium measures a glyph by its outline. Two strokes without area span the box, and no viewer can paint them.
    pen = TTGlyphPen(None)
    for x, y, inwards in (_LEFT, _BOTTOM, 1), (_RIGHT, _TOP, -1):
        pen.moveTo((x, y))
        pen.lineTo((x + inwards, y))
        pen.closePath()
    glyphs = dict.fromkeys((".notdef", "blank"), pen.glyph())
    builder = FontBuilder(_EM)
    builder.updateHead(created=0, modified=0)
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap({})
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (_RIGHT, _LEFT)))
    builder.setupHorizontalHeader(ascent=_TOP, descent=_BOTTOM)
    builder.setupNameTable({"familyName": _NAME, "styleName": "Regular", "psName": _NAME})
    builder.setupPost()
    builder.save(file := io.BytesIO())
    return file.getvalue(), zlib.compress(b"\0\1" * (MAX_CODES + 1))
