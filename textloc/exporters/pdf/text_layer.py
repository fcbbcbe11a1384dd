"""Insertion of an invisible text layer into PDF pages, without changing their appearance."""

from collections.abc import Iterable

from pikepdf import Dictionary, Matrix, Name, Object, Page, Pdf

from textloc.exporters.pdf.font import ADVANCE, ASCENT, DESCENT, MAX_CODES, GlyphlessFontFactory
from textloc.exporters.pdf.typesetting import GlyphRun

# Each run is scaled from this size. At a size of 1, PDFium would join lines that are set closely.
_FONT_SIZE = 10
_INVISIBLE = "3 Tr"


class TextLayerWriter:
    def __init__(self, pdf: Pdf) -> None:
        self._pdf, self._fonts = pdf, GlyphlessFontFactory(pdf)

    def add_layer(self, page: Page, runs: Iterable[GlyphRun], to_page: Matrix, *, is_annotation: bool = False) -> None:
        """Add invisible text to `page`.

        Args:
            page: A page of the document.
            runs: The text, in pixels.
            to_page: The matrix from pixels to PDF user space.
            is_annotation: The text repeats that of an annotation. Poppler searches annotations and PDFium does not, so
                it gets an empty `/ActualText`, which only Poppler honors.
        """
        if not (groups := _group_by_font(runs)):
            return
        # Pages may share their resources, so this one gets a copy.
        resources = page.Resources = copy_dictionary(page.get("/Resources"))
        resources.Font, resources.XObject = (
            copy_dictionary(resources.get("/Font")),
            copy_dictionary(resources.get("/XObject")),
        )
        content = [f"q {to_page.encode().decode()} cm"]
        for glyphs, group in groups:
            codes = {glyph: f"{code:04x}" for code, glyph in enumerate(glyphs, 1)}
            name = _add_resource(resources.Font, font := self._fonts.create_font(glyphs))
            form_resources = self._pdf.make_indirect(Dictionary(Font=Dictionary({name: font})))
            for run in group:
                begin = f"BT {_INVISIBLE} {name} {_FONT_SIZE} Tf {_format_text_matrix(run)} Tm"
                operators = f"{begin} [{_encode_glyphs(run, codes)}] TJ ET"
                if is_annotation:
                    operators = f"/Span <</ActualText ()>> BDC {operators} EMC"
                elif run.back_shifts:  # Poppler takes the line's size and direction from outside the form
                    form = self._pdf.make_stream(
                        operators.encode(), Subtype=Name.Form, BBox=_compute_bounding_box(run), Resources=form_resources
                    )
                    operators = f"{begin} ET {_wrap_in_actual_text(_add_resource(resources.XObject, form), run)}"
                content.append(operators)
        # Prepend, because the existing content may leave any clip path or matrix in the graphics state.
        page.contents_add("\n".join([*content, "Q\n"]).encode(), prepend=True)


def _wrap_in_actual_text(form: str, run: GlyphRun) -> str:
    """Draw `form` with ActualText for Poppler. Outside a form, PDFium would use it too and lose glyph positions."""
    text = "".join(run.glyphs).rstrip().encode("utf-16-be").hex()
    return f"/Span <</ActualText <feff{text}>>> BDC {form} Do EMC"


def _compute_bounding_box(run: GlyphRun) -> list[int]:
    end = run.corner + run.advance * (len(run.glyphs) - sum(run.back_shifts))
    padding = abs(run.height_vector) + abs(run.advance) + 1
    xs, ys = (run.corner.real, end.real), (run.corner.imag, end.imag)
    return [round(side) for side in (min(xs) - padding, min(ys) - padding, max(xs) + padding, max(ys) + padding)]


def copy_dictionary(dictionary: Object | None) -> Dictionary:
    """Return a shallow copy of `dictionary`; an empty one if it is missing or has another type."""
    return Dictionary(dict(dictionary.items()) if isinstance(dictionary, Dictionary) else {})


def _add_resource(resources: Object, resource: Object) -> str:
    name = f"/Textloc{resource.objgen[0]}"
    while name in resources:
        name += "_"
    resources[name] = resource
    return name


def _group_by_font(runs: Iterable[GlyphRun]) -> list[tuple[dict[str, None], list[GlyphRun]]]:
    """Split `runs` into groups whose distinct glyphs fit in one font. Returns (glyphs, runs) for each group."""
    groups: list[tuple[dict[str, None], list[GlyphRun]]] = []
    for run in runs:
        if not groups or len(groups[-1][0]) + len(run.glyphs) > MAX_CODES:
            groups.append(({}, []))
        groups[-1][0].update(dict.fromkeys(run.glyphs))
        groups[-1][1].append(run)
    return groups


def _encode_glyphs(run: GlyphRun, codes: dict[str, str]) -> str:
    if not run.back_shifts:
        return f"<{''.join([codes[glyph] for glyph in run.glyphs])}>"
    pairs = zip(run.glyphs, run.back_shifts, strict=True)
    return "".join([f"<{codes[glyph]}>{round(1000 * ADVANCE * back_shift)}" for glyph, back_shift in pairs])


def _format_text_matrix(run: GlyphRun) -> str:
    height_vector = run.height_vector / (ASCENT + DESCENT)
    right, up, origin = (
        run.advance / ADVANCE / _FONT_SIZE,
        -height_vector / _FONT_SIZE,
        run.corner + ASCENT * height_vector,
    )
    return f"{right.real:.4f} {right.imag:.4f} {up.real:.4f} {up.imag:.4f} {origin.real:.2f} {origin.imag:.2f}"
