"""Extraction of the characters and words of a PDF page, in pixels of the displayed page.

Nothing here checks that the text is visible or correctly encoded; `textloc.page_processing.text_layer` does.
"""

import ctypes
import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import closing
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as api

from textloc.core.array_types import Array
from textloc.io.decoding.pdf.page_content import iter_objects
from textloc.io.decoding.pdf.rendering import bind_function, compute_page_transform

_ADDRESS, _INT = ctypes.c_void_p, ctypes.c_int
_get_unicode = bind_function(api.FPDFText_GetUnicode, ctypes.c_uint, _ADDRESS, _INT)
_get_box = bind_function(api.FPDFText_GetCharBox, _INT, _ADDRESS, _INT, *[_ADDRESS] * 4)
_get_loose_box = bind_function(api.FPDFText_GetLooseCharBox, _INT, _ADDRESS, _INT, _ADDRESS)
_get_matrix = bind_function(api.FPDFText_GetMatrix, _INT, _ADDRESS, _INT, _ADDRESS)
_get_object = bind_function(api.FPDFText_GetTextObject, ctypes.c_size_t, _ADDRESS, _INT)
_get_font = bind_function(api.FPDFTextObj_GetFont, ctypes.c_size_t, _ADDRESS)
_get_render_mode = bind_function(api.FPDFTextObj_GetTextRenderMode, _INT, _ADDRESS)
_get_font_name = bind_function(api.FPDFFont_GetBaseFontName, ctypes.c_size_t, _ADDRESS, _ADDRESS, ctypes.c_size_t)
_get_font_size = bind_function(api.FPDFText_GetFontSize, ctypes.c_double, _ADDRESS, _INT)
_is_hyphen = bind_function(api.FPDFText_IsHyphen, _INT, _ADDRESS, _INT)

# Control, private-use and replacement characters, which stand for glyphs without a Unicode mapping.
UNMAPPED_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd-\uffff\U000f0000-\U0010ffff]")
# Scripts in which a syllable is a cluster of reordered or stacked glyphs: Devanagari to Myanmar, and Khmer.
BRAHMIC_PATTERN = re.compile("[\u0900-\u109f\u1780-\u17ff]")
MAX_CLUSTER_LENGTH, MAX_CLUSTER_GAP = 12, 0.2  # characters; ems between the clusters of one word
# Two text objects belong to one word if the gap between their advance boxes is in this range, in ems.
MIN_OBJECT_GAP, MAX_OBJECT_GAP = -0.3, 0.1
_LINE_END_HYPHEN = 2  # the code that PDFium reports for a hyphen at the end of a line
_WHITESPACE = [0x09, 0x0A, 0x0D, 0x20, 0xA0, *range(0x2000, 0x200C), 0x202F, 0x205F, 0x3000, 0xFEFF]
_PRESENTATION_FORMS = re.compile("[\ufb00-\ufdf9\ufe70-\ufefc\u2f00-\u2fd5]+")  # with Kangxi radicals
# TeX's 7-bit fonts draw an accent as a separate glyph over the letter.
_COMBINING_ACCENTS = {
    0x60: 0x300, 0xB4: 0x301, 0x2C6: 0x302, 0x2DC: 0x303, 0xAF: 0x304, 0x2D8: 0x306, 0x2D9: 0x307, 0xA8: 0x308,
    0x2DA: 0x30A, 0x2DD: 0x30B, 0x2C7: 0x30C, 0xB8: 0x327,
}  # fmt: skip
_ACCENTED_DOTLESS_I = re.compile("\u0131(?=[\u0300-\u030c])")


class PdfCharacters(NamedTuple):
    """The non-whitespace characters of a page in PDFium's order. Points and vectors are complex, x + iy, in pixels."""

    code: Array  # (n,) Unicode code point or UTF-16 surrogate
    center: Array  # (n,) complex: the center of the glyph's bounding box
    half_size: Array  # (n,) complex: half its width, and half its height
    direction: Array  # (n,) complex: unit vector along the baseline
    follows_space: Array  # (n,) bool
    text_object: Array  # (n,) address of the page object; valid while the page is loaded
    font_index: Array  # (n,) index into `font_names`
    style_index: Array  # (n,) equal for characters of one font and size
    is_invisible: Array  # (n,) bool: the render mode is "invisible"
    font_names: list[str]  # each font's /BaseFont; empty for a Type 3 font
    cluster_objects: dict[int, list[int]]  # by text object, the further objects that draw parts of its glyph cluster

    def add_cluster_objects(self, text_objects: Array) -> list[int]:
        """Return the distinct addresses of `text_objects` and of their cluster objects."""
        addresses = np.unique(text_objects).tolist()
        return addresses + [other for address in addresses for other in self.cluster_objects.get(address, ())]


class PdfWords(NamedTuple):
    """Characters grouped into words."""

    text: list[str]
    quad: Array  # (words, 4, 2) float32: the rotated bounding box of the glyphs
    start: Array  # (words,) index of the first character; a word ends where the next starts
    word_index: Array  # (characters,) the word of each character
    line_height: Array  # (words,) the height of tall glyphs in the word's font and size


def extract_characters(page: pdfium.PdfPage, width: int, height: int) -> PdfCharacters:
    """Extract the characters of `page`, which is displayed at `width` x `height` pixels."""
    transform = compute_page_transform(page, width, height)
    to_pixels = np.linalg.inv(transform[:2])

    def measure_boxes(corners: Array) -> tuple[Array, Array]:
        """Convert opposite corners (n, 2, 2) in user space to centers and half sizes."""
        first, second = ((corners - transform[2]) @ to_pixels).transpose(1, 0, 2)
        return (first + second) @ [0.5, 0.5j], np.abs(second - first) @ [0.5, 0.5j]

    with closing(page.get_textpage()) as text_page:
        address = ctypes.cast(text_page.raw, _ADDRESS).value or 0
        codes = np.fromiter(map(_get_unicode, repeat(address), range(text_page.count_chars())), np.int64)
        is_separator = np.isin(codes, _WHITESPACE)
        indices = np.flatnonzero(~is_separator)
        for index in np.flatnonzero(codes == _LINE_END_HYPHEN).tolist():
            if _is_hyphen(address, index) == 1:
                codes[index], is_separator[index] = ord("-"), True
        codes, follows_space = codes[indices].clip(0, 0x10FFFF), np.append(True, is_separator)[indices]
        boxes = _read_values(_get_box, address, indices, 4, np.float64, 4)  # left, right, bottom, top
        objects = np.fromiter(map(_get_object, repeat(address), indices.tolist()), np.uint64)
        # The matrix, font and render mode are the same for all characters of a text object.
        unique_objects, first_rows, object_index = np.unique(objects, return_index=True, return_inverse=True)
        font_sizes = np.fromiter(map(_get_font_size, repeat(address), indices[first_rows].tolist()), float)
        matrices = _read_values(_get_matrix, address, indices[first_rows], 6, np.float32)
        baseline = (matrices[:, :2] * font_sizes[:, None] @ to_pixels @ [1, 1j])[object_index]  # one em long
        # PDFium often misses the space between two text objects.
        is_accent = np.isin(codes, list(_COMBINING_ACCENTS)) | ((codes >= 0x300) & (codes < 0x370))
        rows = 1 + np.flatnonzero((np.diff(object_index) != 0) & ~(follows_space[1:] | is_accent[1:] | is_accent[:-1]))
        (left_center, left_size), (right_center, right_size) = (
            measure_boxes(_read_values(_get_loose_box, address, indices[side], 4, np.float32).reshape(-1, 2, 2))
            for side in (rows - 1, rows)
        )
    direction, font_size = np.exp(1j * np.angle(baseline)), np.abs(baseline) + 1e-9
    half_lengths = _project_half_sizes(left_size + right_size, direction[rows])[0]
    step = (right_center - left_center) / direction[rows]
    is_ascii = np.maximum(codes[rows - 1], codes[rows]) < 0x80  # other scripts may run leftwards, or stack their glyphs
    gap = (np.where(is_ascii, step.real, np.abs(step.real)) - half_lengths) / font_size[rows]
    is_superscript = (font_size[rows] < 0.85 * font_size[rows - 1]) & (step.imag < -0.1 * font_size[rows])
    is_footnote_mark = is_superscript & (codes[rows] >= ord("0")) & (codes[rows] <= ord("9"))
    follows_space[rows] = (gap > MAX_OBJECT_GAP) | (is_ascii & (gap < MIN_OBJECT_GAP)) | is_footnote_mark

    cluster_objects = {}
    if any(map(BRAHMIC_PATTERN.match, map(chr, np.unique(codes).tolist()))):
        is_brahmic = np.array([bool(BRAHMIC_PATTERN.match(chr(code))) for code in codes.tolist()])
        cluster_objects = _merge_clusters(page, objects, boxes, is_brahmic)
        center, half_size = measure_boxes(boxes[:, [[0, 2], [1, 3]]])
        half_lengths = _project_half_sizes(half_size[1:] + half_size[:-1], direction[1:])[0]
        step = np.diff(center) / direction[1:] / font_size[1:]
        is_close = (np.abs(step.real) - half_lengths / font_size[1:] < MAX_CLUSTER_GAP) & (np.abs(step.imag) < 0.7)
        follows_space[1:] &= ~(is_close & is_brahmic[1:] & is_brahmic[:-1])

    fonts = list(map(_get_font, unique_objects.tolist()))
    font_indices = {font: index for index, font in enumerate(dict.fromkeys(fonts[row] for row in first_rows.argsort()))}
    font_index = np.array([font_indices[font] for font in fonts], np.int64)[object_index]
    render_modes = np.fromiter(map(_get_render_mode, unique_objects.tolist()), int)
    return PdfCharacters(
        codes,
        *measure_boxes(boxes[:, [[0, 2], [1, 3]]]),
        direction,
        follows_space,
        objects,
        font_index,
        np.unique(1000 * font_index + np.round(8 * np.log(font_size)), return_inverse=True)[1],
        render_modes[object_index] == api.FPDF_TEXTRENDERMODE_INVISIBLE,
        list(map(_read_font_name, font_indices)),
        cluster_objects,
    )


def _merge_clusters(page: pdfium.PdfPage, objects: Array, boxes: Array, is_brahmic: Array) -> dict[int, list[int]]:
    """Extend `boxes` in place to whole glyph clusters, and return `PdfCharacters.cluster_objects`.

    A cluster is drawn by several text objects under one `/ActualText`. PDFium gives all its characters to the first.
    """
    rows_by_object, cluster_objects, first_object = defaultdict(list), defaultdict(list), 0
    for row, address in enumerate(objects.tolist()):
        rows_by_object[address].append(row)
    for handle, object_type, transform, _ in iter_objects(page, pdfium.PdfMatrix()):
        if (address := ctypes.cast(handle, _ADDRESS).value or 0) in rows_by_object:
            rows = rows_by_object[address]
            first_object = address if len(rows) <= MAX_CLUSTER_LENGTH and is_brahmic[rows].all() else 0
        elif first_object and object_type == api.FPDF_PAGEOBJ_TEXT and api.FPDFPageObj_CountMarks(handle) > 0:
            left, bottom, right, top = transform.on_rect(*pdfium.PdfObject(handle, page=page).get_bounds())
            if right > left and top > bottom:  # a space has no area
                cluster = np.vstack([boxes[rows], (left, right, bottom, top)])
                boxes[rows] = np.where((True, False, True, False), cluster.min(axis=0), cluster.max(axis=0))
                cluster_objects[first_object].append(address)
    return dict(cluster_objects)


def _read_values(
    function: Callable[..., int], text_page: int, indices: Array, count: int, dtype: type, pointer_count: int = 1
) -> Array:
    """Call a getter for each character of `indices`, with `pointer_count` output pointers. Returns (n, `count`)."""
    values: Array = np.zeros((len(indices), count), dtype)
    start, row_bytes = values.ctypes.data, count * values.itemsize
    pointers = (
        range(start + column * values.itemsize, start + values.nbytes, row_bytes) for column in range(pointer_count)
    )
    deque(map(function, repeat(text_page), indices.tolist(), *pointers), maxlen=0)
    return values


def group_words(characters: PdfCharacters) -> PdfWords:
    """Split at least one character into words: at whitespace, at wide gaps, and where the direction changes."""
    center, direction = characters.center, characters.direction
    half_length, half_height = _project_half_sizes(characters.half_size, direction)
    line_height = np.empty(len(center))
    for style_index in range(characters.style_index.max() + 1):
        rows = characters.style_index == style_index
        heights = np.sort(half_height[rows])
        line_height[rows] = 2 * heights[len(heights) * 9 // 10]
    steps, max_gap = np.diff(center) / direction[1:], np.maximum(line_height[1:], line_height[:-1])
    tangent_gap = np.abs(steps.real) - half_length[1:] - half_length[:-1]
    normal_gap = np.abs(steps.imag) - half_height[1:] - half_height[:-1]
    is_start = characters.follows_space | np.append(
        True,
        (np.maximum(tangent_gap, normal_gap) > max_gap)
        | (np.abs(np.diff(direction)) > 0.7)
        | np.diff(characters.is_invisible),
    )
    start, word_index = np.flatnonzero(is_start), np.cumsum(is_start) - 1
    last = np.append(start[1:], len(center)) - 1
    # In vertical writing, the glyphs are upright and the word runs downwards.
    chord = (center[last] - center[start]) / direction[start]
    is_vertical = (chord.imag > 2 * np.abs(chord.real)) & (chord.imag > line_height[start])
    word_direction = direction[(start + last) // 2] * np.where(is_vertical, 1j, 1)

    rotated_centers = center / word_direction[word_index]
    half_length, half_height = _project_half_sizes(characters.half_size, word_direction[word_index])
    left = np.minimum.reduceat(rotated_centers.real - half_length, start)
    right = np.maximum.reduceat(rotated_centers.real + half_length, start)
    top = np.minimum.reduceat(rotated_centers.imag - half_height, start)
    bottom = np.maximum.reduceat(rotated_centers.imag + half_height, start)
    right, bottom = np.maximum(right, left + 2), np.maximum(bottom, top + 2)  # a quad must have an area when rounded
    corners = np.stack([left + 1j * top, right + 1j * top, right + 1j * bottom, left + 1j * bottom], axis=1)
    corners *= word_direction[:, None]
    text = "".join(map(chr, _attach_accents(characters, is_start).tolist()))
    return PdfWords(
        [_normalize_word(text[first:stop]) for first, stop in pairwise([*start.tolist(), len(text)])],
        np.stack([corners.real, corners.imag], axis=-1).astype(np.float32),
        start,
        word_index,
        np.maximum.reduceat(line_height, start),
    )


def _project_half_sizes(half_size: Array, direction: Array) -> tuple[Array, Array]:
    """Estimate half the extents of glyphs along and across `direction` from their axis-aligned boxes."""
    cosine, sine = np.abs(direction.real), np.abs(direction.imag)
    half_width, half_height = half_size.real / (cosine + sine) ** 2, half_size.imag / (cosine + sine) ** 2
    return cosine * half_width + sine * half_height, sine * half_width + cosine * half_height


def _attach_accents(characters: PdfCharacters, is_start: Array) -> Array:
    """Return the codes, with each spacing accent that is drawn over a letter turned into a combining mark after it."""
    codes = characters.code.copy()
    for index in np.flatnonzero(np.isin(codes, list(_COMBINING_ACCENTS))).tolist():
        for neighbor in index + 1, index - 1:
            if not 0 <= neighbor < len(codes) or is_start[max(index, neighbor)] or not chr(codes[neighbor]).isalpha():
                continue
            offset = (characters.center[neighbor] - characters.center[index]) / characters.direction[index]
            if abs(offset.real) < abs(characters.half_size[neighbor]) / 2:
                codes[sorted((index, neighbor))] = codes[neighbor], _COMBINING_ACCENTS[codes[index]]
                break
    return codes


def _normalize_word(text: str) -> str:
    """Join surrogate pairs, expand ligatures and other presentation forms, and compose accents."""
    if text.isascii():
        return text
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\N{SOFT HYPHEN}", "-")
    text = _PRESENTATION_FORMS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return unicodedata.normalize("NFC", _ACCENTED_DOTLESS_I.sub("i", text))


def _read_font_name(font: int) -> str:
    buffer = ctypes.create_string_buffer(_get_font_name(font, None, 0) + 1)
    _get_font_name(font, buffer, len(buffer))
    return buffer.value.decode("latin-1")
