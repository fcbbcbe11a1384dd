"""PDF pages as a viewer shows them, through PDFium: a scan at its native resolution, other pages at 300 dpi.

The pixels of a page cover exactly its crop box, rotated by `/Rotate`, with annotations and form fields.
"""

import io
import math
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, override

import pypdfium2 as pdfium
import pypdfium2.raw as api

from textloc.io.byte_buffers import Content, ContentStream
from textloc.io.decoding.headers import MIN_UNTILED_DPI, TILE_DPI, DecodeError, PageHeader, Raster
from textloc.io.decoding.pdf.page_content import ImagePlacement, PageContent, inspect_content
from textloc.io.decoding.pdf.rendering import PdfRegion
from textloc.io.decoding.pdf.scanned_images import (
    check_image,
    extract_image,
    is_altered,
    match_orientation,
    read_embedded_jpeg,
)
from textloc.io.formats import MAX_DECODED_PIXELS, MAX_PDF_PAGES, MAX_PIXELS

# PDFium is not thread-safe, even across documents. Hold this lock for every call, including those that close handles.
PDFIUM = threading.RLock()

VECTOR_DPI = 300
POINTS_PER_INCH = 72
# PDFium caches every stream that it reads, so the document is reopened after this many bytes.
REOPEN_BYTES = 16 << 20
_DICTIONARY_BYTES = 4096
_MAX_PAGE_TREE_DEPTH = 64


class _MonitoredStream(ContentStream):
    """The input stream of PDFium. Records the offsets of reads, and read failures."""

    def __init__(self, content: Content) -> None:
        super().__init__(content)
        self.total = 0
        self.starts: dict[int, set[int]] = {}  # read length -> start offsets
        self.failed = False  # PDFium would silently render the page without the missing data

    @override
    def readinto(self, buffer: Any) -> int:
        self.total += len(buffer)
        self.starts.setdefault(len(buffer), set()).add(self.tell())
        count = 0
        with suppress(OSError):
            count = super().readinto(buffer)
        self.failed |= count < len(buffer)
        return count


class PdfPages(Sequence[PageHeader]):
    """The page headers of a PDF file. Pages are loaded on access and are not cached."""

    def __init__(self, content: Content) -> None:
        self._content = content
        with PDFIUM:
            self._open_document()
            self._count = len(self._pdf)
            is_repaired = not api.FPDF_DocumentHasValidCrossReferenceTable(self._pdf)
        if is_repaired and b"%%EOF" not in content[-1024:]:
            raise DecodeError("truncated PDF: the file has no end")
        if self._count > MAX_PDF_PAGES:
            raise DecodeError(f"too many pages: the limit is {MAX_PDF_PAGES:,}")

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, page_index: Any) -> Any:
        with self.open_page(range(self._count)[page_index]) as page:
            size, content = page.get_size(), inspect_content(page)
            if content.top is not None and (header := self._read_scan_header(page_index, content.top, size)):
                if header.width * header.height <= MAX_DECODED_PIXELS:  # the resolution matters only for tiling
                    return header
                dpi = content.top.scale * POINTS_PER_INCH / self._read_user_unit(page_index)
                return replace(header, dpi=(dpi, dpi))
            for placement in content.images if content.scan_scale else ():
                check_image(placement.image)
        units_per_inch = POINTS_PER_INCH / self._read_user_unit(page_index)
        scale = _choose_scale(size[0] * size[1], units_per_inch, content)
        width, height = (max(round(side * scale), 1) for side in size)
        open_page, is_scan = partial(self.open_page, page_index), content.scan_scale is not None
        region = PdfRegion(open_page, (width, height), (0, 0, width, height), content.has_text, is_scan)
        return replace(region.create_header(), dpi=(scale * units_per_inch,) * 2)

    def _open_document(self) -> None:
        self._file = _MonitoredStream(self._content)
        try:
            self._pdf = pdfium.PdfDocument(self._file)
        except pdfium.PdfiumError as error:
            if error.err_code in (api.FPDF_ERR_PASSWORD, api.FPDF_ERR_SECURITY):
                raise DecodeError("encrypted PDF: it cannot be opened without a password or key") from None
            raise
        self._close = weakref.finalize(self, _close_document, self._pdf)

    @contextmanager
    def open_page(self, page_index: int) -> Iterator[pdfium.PdfPage]:
        """Load a page and hold the `PDFIUM` lock until it is closed."""
        with PDFIUM:
            if self._file.total > REOPEN_BYTES or self._file.failed:
                self._close()
                self._open_document()
            with closing(self._pdf[page_index]) as page:
                yield page
            if self._file.failed:
                raise DecodeError("part of the PDF cannot be read: it has changed, or its disk has failed")

    def _read_scan_header(
        self, page_index: int, placement: ImagePlacement, size: tuple[float, float]
    ) -> PageHeader | None:
        """Return the header of the image that fills the page, to avoid resampling; None if the PDF alters it."""
        image, orientation = placement.image, match_orientation(placement.matrix, size)
        width, height = image.get_px_size()
        upright_width, upright_height = (height, width) if (orientation or 0) >= 5 else (width, height)
        if not orientation or not math.isclose(upright_width / size[0], upright_height / size[1], rel_tol=0.02):
            return None
        if (dictionary := self._find_image_dictionary(image)) is None or is_altered(image, dictionary):
            return None
        if (jpeg := read_embedded_jpeg(image, dictionary)) is None:
            return PageHeader(width, height, lambda _: self._extract_image(page_index), orientation)
        return PageHeader(jpeg.width, jpeg.height, jpeg.decode, orientation, jpeg.reductions)

    def _find_image_dictionary(self, image: pdfium.PdfImage) -> bytes | None:
        """Return the bytes before an image stream, located by read length. PDFium has no API that reports a mask."""
        starts = self._file.starts.get(api.FPDFImageObj_GetImageDataRaw(image, None, 0), ())
        texts = [
            self._content[max(offset - _DICTIONARY_BYTES, 0) : offset].rpartition(b"endobj")[2] for offset in starts
        ]
        return b" ".join(texts) or None

    def _extract_image(self, page_index: int) -> Raster:
        with self.open_page(page_index) as page:
            return extract_image(inspect_content(page).images[-1].image)

    @cached_property
    def _objects(self) -> Any:
        """The file as a `pikepdf.Pdf`, or None if only PDFium can parse it."""
        import pikepdf

        with suppress(pikepdf.PdfError, pikepdf.PasswordError):
            return pikepdf.open(io.BufferedReader(ContentStream(self._content)), inherit_page_attributes=False)
        return None

    def _read_user_unit(self, page_index: int) -> float:
        """Return the page's `/UserUnit` in points, which PDFium ignores. `Pdf.pages` would load every page."""
        with PDFIUM, suppress(Exception):  # the page tree may be invalid in any way
            node = self._objects.Root.Pages
            for _ in range(_MAX_PAGE_TREE_DEPTH):
                if "/Kids" not in node:
                    return unit if (unit := float(node.get("/UserUnit", 1))) > 0 else 1
                if len(node.Kids) == node.Count:
                    node, page_index = node.Kids[page_index], 0
                    continue
                for node in node.Kids:  # noqa: B020 (descends into the child that has the page)
                    if page_index < (page_count := node.Count if "/Kids" in node else 1):
                        break
                    page_index -= page_count
        return 1


def _close_document(pdf: pdfium.PdfDocument) -> None:
    with PDFIUM:
        pdf.close()


def _choose_scale(area: float, units_per_inch: float, content: PageContent) -> float:
    """Return the rendering scale, in pixels per unit, for a page of `area` square units."""
    untiled_dpi = math.sqrt(0.99 * MAX_DECODED_PIXELS / area) * units_per_inch
    scale = min(VECTOR_DPI, untiled_dpi if untiled_dpi >= MIN_UNTILED_DPI else TILE_DPI) / units_per_inch
    if content.scan_scale:
        scale = content.scan_scale if content.is_one_image else max(scale, content.scan_scale)
    return min(scale, math.sqrt(0.99 * MAX_PIXELS / area))
