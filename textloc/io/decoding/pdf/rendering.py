"""Rendering of a rectangular region of a PDF page, with its annotations and form fields."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as api

from textloc.core.array_types import Array, Pixels
from textloc.io.decoding.headers import PageHeader, PixelBox, Raster
from textloc.io.decoding.pdf.page_content import list_annotations
from textloc.io.formats import MAX_DECODED_PIXELS


def bind_function(function: Any, result_type: Any, *argument_types: Any) -> Callable[..., Any]:
    """Redeclare a PDFium function with plain integer addresses, which avoids creating a pointer object per call."""
    return ctypes.PYFUNCTYPE(result_type, *argument_types)(ctypes.cast(function, ctypes.c_void_p).value or 0)


_set_is_active = bind_function(api.FPDFPageObj_SetIsActive, ctypes.c_int, ctypes.c_void_p, ctypes.c_int)


@dataclass(frozen=True)
class PdfRegion:
    """A rectangle of a PDF page that can be rendered at any scale."""

    open_page: Callable[[], AbstractContextManager[pdfium.PdfPage]]
    page_size: tuple[int, int]  # (width, height) of the whole page in pixels, at scale 1
    box: PixelBox  # the region, in those pixels
    has_text: bool  # the page has text objects whose render mode is not "invisible"
    is_scan: bool

    @property
    def size(self) -> tuple[int, int]:
        return self.box[2] - self.box[0], self.box[3] - self.box[1]

    def crop_box(self, box: PixelBox) -> "PdfRegion":
        """Return the part `box` of this region. `box` is relative to the region's top left corner."""
        x, y = self.box[:2]
        return replace(self, box=(x + box[0], y + box[1], x + box[2], y + box[3]))

    def create_header(self) -> PageHeader:
        """Return a header whose `decode` renders this region."""
        width, height = self.size

        def decode_region(reduction: int) -> Raster:
            with self.open_renderer() as renderer:
                return Raster.from_array(renderer.render_region(self, 1 / reduction))

        reductions = (1,) if width * height <= MAX_DECODED_PIXELS else (2, 3, 4, 6)
        return PageHeader(width, height, decode_region, reductions=reductions, pdf_region=self)

    @contextmanager
    def open_renderer(self) -> Iterator["PageRenderer"]:
        """Load the page. Form fields need a form environment, which also generates their missing appearances."""
        with self.open_page() as page:
            if api.FPDF_ANNOT_WIDGET not in list_annotations(page):
                yield PageRenderer(page, None)
                return
            config = api.FPDF_FORMFILLINFO(version=2)
            form = api.FPDFDOC_InitFormFillEnvironment(page.pdf, config)
            try:
                api.FORM_OnAfterLoadPage(page, form)
                yield PageRenderer(page, form)
            finally:
                api.FORM_OnBeforeClosePage(page, form)
                api.FPDFDOC_ExitFormFillEnvironment(form)


@dataclass(frozen=True)
class PageRenderer:
    """A loaded page and its form environment (None without form fields)."""

    page: pdfium.PdfPage
    form: Any

    def render_region(
        self, region: PdfRegion, scale: float, hidden_objects: Sequence[int] = (), *, gray: bool = False
    ) -> Pixels:
        """Render `region` on white.

        Args:
            region: A region of this page.
            scale: Output pixels per pixel of the region. The output size is rounded up.
            hidden_objects: Addresses of page objects to omit.
            gray: Render luminance only, which is about twice as fast.

        Returns:
            A uint8 array of shape (height, width, 3) in RGB order, or (height, width) if `gray`.
        """
        size = np.ceil(np.multiply(region.size, scale) - 1e-6).astype(int).clip(1)
        viewport = np.array([np.negative(region.box[:2]), region.page_size]) * size / region.size
        width, height = size.tolist()
        pixels = np.full((height, width) if gray else (height, width, 3), 255, np.uint8)
        bitmap_format = api.FPDFBitmap_Gray if gray else api.FPDFBitmap_BGR
        bitmap = api.FPDFBitmap_CreateEx(width, height, bitmap_format, pixels.ctypes.data, pixels.strides[0])
        flags = api.FPDF_ANNOT | (0 if gray else api.FPDF_REVERSE_BYTE_ORDER)
        arguments = bitmap, self.page, *np.rint(viewport).astype(int).ravel().tolist(), 0, flags
        for address in hidden_objects:
            _set_is_active(address, False)
        api.FPDF_RenderPageBitmap(*arguments)
        if self.form:
            api.FPDF_FFLDraw(self.form, *arguments)
        for address in hidden_objects:
            _set_is_active(address, True)
        api.FPDFBitmap_Destroy(bitmap)
        return pixels


def compute_page_transform(page: pdfium.PdfPage, width: int, height: int) -> Array:
    """Return the affine matrix (3, 2) for which `[x, y, 1] @ matrix` maps a pixel to PDF user space.

    `width` and `height` are the size in pixels of the displayed page.
    """
    to_page = pdfium.PdfPosConv(page, (0, 0, width, height, 0)).to_page
    origin, right, bottom = np.array([to_page(0, 0), to_page(width, 0), to_page(0, height)])
    return np.array([(right - origin) / width, (bottom - origin) / height, origin])
