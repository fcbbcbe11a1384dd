"""Inspection of the objects of a PDF page: its images, its visible text and its annotations."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as api

MIN_SCAN_COVERAGE = 0.25  # a page is a scan if images cover at least this fraction of it
_MAX_FORM_DEPTH = 15


class ImagePlacement(NamedTuple):
    """An image object and its position on the page."""

    image: pdfium.PdfImage
    matrix: pdfium.PdfMatrix  # from the unit square to the displayed page, in points from its bottom left

    @property
    def area(self) -> float:
        return abs(self.matrix.a * self.matrix.d - self.matrix.b * self.matrix.c)

    @property
    def scale(self) -> float:
        """Pixels per point: the larger of the horizontal and vertical resolutions, which differ in a fax."""
        (width, height), (a, b, c, d, _, _) = self.image.get_px_size(), self.matrix.get()
        return max(width / math.hypot(a, b), height / math.hypot(c, d))


class PageContent(NamedTuple):
    """The visible content of a page. Invisible text (an earlier OCR layer) and links are excluded."""

    images: list[ImagePlacement]
    is_one_image: bool
    top: ImagePlacement | None  # the topmost object, if it is an image; some OCR programs put text under it
    has_text: bool
    # Pixels per point of the finest images that cover `MIN_SCAN_COVERAGE` of the page; None if the page is not a scan.
    scan_scale: float | None


def inspect_content(page: pdfium.PdfPage) -> PageContent:
    """List the visible objects of `page`, including those in form XObjects."""
    left, bottom, right, top = page.get_bbox()
    width, height, rotation = right - left, top - bottom, page.get_rotation()
    shift = {0: (0, 0), 90: (0, width), 180: (width, height), 270: (height, 0)}[rotation]
    to_display = pdfium.PdfMatrix().translate(-left, -bottom).rotate(rotation).translate(*shift)
    images: list[ImagePlacement] = []
    object_count, has_text, topmost = 0, False, None
    for handle, object_type, transform, level in iter_objects(page, to_display):
        is_text = object_type == api.FPDF_PAGEOBJ_TEXT
        if is_text and api.FPDFTextObj_GetTextRenderMode(handle) == api.FPDF_TEXTRENDERMODE_INVISIBLE:
            continue
        object_count, has_text, topmost = object_count + 1, has_text or is_text, None
        if object_type == api.FPDF_PAGEOBJ_IMAGE:
            image = pdfium.PdfObject(handle, page=page, pdf=page.pdf, level=level)
            placement = ImagePlacement(image, image.get_matrix().multiply(transform))
            if placement.area > 0 and min(image.get_px_size()) > 0:
                images.append(topmost := placement)
    # An image in a form XObject or an optional layer may be a faint watermark, or hidden.
    may_be_translucent = topmost and (topmost.image.level or api.FPDFPageObj_CountMarks(topmost.image))
    if topmost and ((may_be_translucent and object_count > 1) or list_annotations(page).keys() - {api.FPDF_ANNOT_LINK}):
        topmost = None
    is_one_image = topmost is not None and object_count == 1
    return PageContent(images, is_one_image, topmost, has_text, _compute_scan_scale(images, width * height))


def list_annotations(page: pdfium.PdfPage) -> dict[int, list[tuple[float, float, float, float]]]:
    """Return the rectangles (left, bottom, right, top) of the annotations of `page` in user space, by subtype."""
    rectangles: dict[int, list[tuple[float, float, float, float]]] = {}
    for index in range(api.FPDFPage_GetAnnotCount(page)):
        annotation = api.FPDFPage_GetAnnot(page, index)
        api.FPDFAnnot_GetRect(annotation, box := api.FS_RECTF())
        subtype = api.FPDFAnnot_GetSubtype(annotation)
        rectangles.setdefault(subtype, []).append((box.left, box.bottom, box.right, box.top))
        api.FPDFPage_CloseAnnot(annotation)
    return rectangles


def iter_objects(
    container: Any, transform: pdfium.PdfMatrix, level: int = 0
) -> Iterator[tuple[Any, int, pdfium.PdfMatrix, int]]:
    """Yield (raw handle, type, transform of its container, nesting level) for each object of a page, in content order.

    Form XObjects are replaced by their objects. `PdfPage.get_objects` does the same, but is much slower.
    """
    count_objects, get_object = (
        (api.FPDFFormObj_CountObjects, api.FPDFFormObj_GetObject)
        if level
        else (api.FPDFPage_CountObjects, api.FPDFPage_GetObject)
    )
    for index in range(count_objects(container)):
        handle = get_object(container, index)
        if (object_type := api.FPDFPageObj_GetType(handle)) != api.FPDF_PAGEOBJ_FORM:
            yield handle, object_type, transform, level
        elif level < _MAX_FORM_DEPTH:
            api.FPDFPageObj_GetMatrix(handle, matrix := api.FS_MATRIX())
            yield from iter_objects(handle, pdfium.PdfMatrix.from_raw(matrix).multiply(transform), level + 1)


def _compute_scan_scale(images: list[ImagePlacement], page_area: float) -> float | None:
    covered_area = 0.0
    for placement in sorted(images, key=lambda placement: placement.scale, reverse=True):
        if (covered_area := covered_area + placement.area) >= MIN_SCAN_COVERAGE * page_area:
            return placement.scale
    return None
