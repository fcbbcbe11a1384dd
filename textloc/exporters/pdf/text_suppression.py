"""Suppression of a page's existing text, so that viewers no longer find it. The page's appearance does not change.

A text object that draws nothing is deleted. Other suppressed text gets a space as its `/ActualText`.
"""

import re
from typing import Any, NamedTuple

from pikepdf import Dictionary, Name, Object, Operator, Page, Pdf, parse_content_stream, unparse_content_stream

from textloc.exporters.pdf.text_layer import copy_dictionary

_SHOW_OPERATORS = ("Tj", "TJ", "'", '"')
_INVISIBLE_MODE = 3
_MAX_FORM_DEPTH = 15


def strip_subset_tag(font_name: str) -> str:
    """Remove the prefix that marks a font subset, such as `ABCDEF+`. PDFium omits it from some names."""
    return re.sub(r"^[A-Z]{6}\+", "", font_name)


class SuppressionRule(NamedTuple):
    """Invisible text is always suppressed; visible text only if it uses one of these fonts."""

    font_names: set[str] | None  # without subset tags; None for all fonts

    def matches_font(self, font: Any) -> bool:
        if self.font_names is None or not isinstance(font, Dictionary):
            return self.font_names is None
        names = (bytes(item.get("/BaseFont", b"/"))[1:] for item in (font, *font.get("/DescendantFonts", ())))
        return any(strip_subset_tag(name.decode("latin-1")) in self.font_names for name in names)


class _TextState(NamedTuple):
    is_invisible: bool = False
    has_suppressed_font: bool = False


def suppress_text(pdf: Pdf, page: Page, rule: SuppressionRule) -> None:
    """Rewrite the content of `page`. Content and resources that other pages share are copied, not modified."""
    resources = copy_dictionary(page.get("/Resources"))
    if (content := _rewrite_content(pdf, page.obj, resources, rule, _TextState(), 0)) is not None:
        page.Contents, page.Resources = pdf.make_stream(content), resources


def _rewrite_content(
    pdf: Pdf, owner: Object, resources: Dictionary, rule: SuppressionRule, state: _TextState, depth: int
) -> bytes | None:
    """Return the new content of the page or form XObject `owner`, or None if unchanged. Updates `resources`."""
    fonts, forms = copy_dictionary(resources.get("/Font")), copy_dictionary(resources.get("/XObject"))
    output: list[Any] = []
    state_stack, invisible_indices, has_visible_text, is_changed = [], list[int](), False, False
    for instruction in parse_content_stream(owner):
        operator = str(instruction.operator)
        match operator, list(instruction.operands):
            case "q", _:
                state_stack.append(state)
            case "Q", _ if state_stack:
                state = state_stack.pop()
            case "Tr", [mode]:
                state = state._replace(is_invisible=mode == _INVISIBLE_MODE)
            case "Tf", [Name() as name, _]:
                state = state._replace(has_suppressed_font=rule.matches_font(fonts.get(name)))
            case "ET", _:
                # Invisible glyphs advance the text position, so they stay if the text object also has visible ones.
                for index in () if has_visible_text else invisible_indices:
                    output[index : index + 3] = [None] * 3
                invisible_indices, has_visible_text = [], False
            case "Do", [Name() as name] if depth < _MAX_FORM_DEPTH and name in forms:
                if (form := _rewrite_form(pdf, forms[name], resources, rule, state, depth + 1)) is not None:
                    forms[name], resources.XObject, is_changed = form, forms, True
        if operator in _SHOW_OPERATORS:
            has_visible_text |= not state.is_invisible
            invisible_indices += [len(output)] * state.is_invisible
        if operator in _SHOW_OPERATORS and any(state):
            output += [([Name.Span, Dictionary(ActualText=" ")], Operator("BDC")), instruction, ([], Operator("EMC"))]
            is_changed = True
        else:
            output.append(instruction)
    return unparse_content_stream([item for item in output if item is not None]) if is_changed else None


def _rewrite_form(
    pdf: Pdf, form: Object, page_resources: Dictionary, rule: SuppressionRule, state: _TextState, depth: int
) -> Object | None:
    """Return a rewritten copy of the XObject `form`, or None if it has no text to suppress."""
    if form.get("/Subtype") != "/Form":
        return None
    resources = copy_dictionary(form.get("/Resources", page_resources))
    if (content := _rewrite_content(pdf, form, resources, rule, state, depth)) is None:
        return None
    entries = {key: value for key, value in form.items() if key not in ("/Filter", "/DecodeParms", "/Length")}
    return pdf.make_stream(content, entries | {"/Resources": resources})
