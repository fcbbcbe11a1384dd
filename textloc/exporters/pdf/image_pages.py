"""PDF pages that show one image at its physical size."""

import math
from typing import NamedTuple

from pikepdf import Dictionary, Matrix, Page, Pdf, Stream

DEFAULT_DPI = 150  # for an image whose file states no resolution
MAX_PAGE_UNITS = 14_400  # Acrobat's limit; a larger page needs `/UserUnit`

# For each EXIF orientation, the matrix that rotates or flips an image within its unit square.
_TO_UPRIGHT = {
    1: (1, 0, 0, 1, 0, 0),
    2: (-1, 0, 0, 1, 1, 0),
    3: (-1, 0, 0, -1, 1, 1),
    4: (1, 0, 0, -1, 0, 1),
    5: (0, -1, -1, 0, 1, 1),
    6: (0, -1, 1, 0, 0, 1),
    7: (0, 1, 1, 0, 0, 0),
    8: (0, 1, -1, 0, 1, 0),
}


class EmbeddedImage(NamedTuple):
    """An image XObject, with the EXIF orientation and the (x, y) resolution of its stored raster."""

    stream: Stream
    orientation: int = 1
    dpi: tuple[float, float] | None = None


def add_image_page(pdf: Pdf, image: EmbeddedImage) -> Page:
    """Append a page to `pdf` that `image` fills, upright."""
    x_dpi, y_dpi = image.dpi or (DEFAULT_DPI, DEFAULT_DPI)
    size = int(image.stream.Width) * 72 / x_dpi, int(image.stream.Height) * 72 / y_dpi
    user_unit = math.ceil(max(size) / MAX_PAGE_UNITS)
    width, height = (side / user_unit for side in (size[::-1] if image.orientation >= 5 else size))
    page = pdf.add_blank_page()
    page.MediaBox = [0, 0, width, height]
    if user_unit > 1:
        page.UserUnit = user_unit
    page.Resources = Dictionary(XObject=Dictionary(Picture=image.stream))
    placement = Matrix(*_TO_UPRIGHT[image.orientation]) @ Matrix(width, 0, 0, height, 0, 0)
    page.Contents = pdf.make_stream(b"q %s cm /Picture Do Q" % placement.encode())
    return page


def compute_pixel_transform(page: Page, width: int, height: int) -> Matrix:
    """Return the matrix from the upright pixels of an image of `width` x `height` to the user space of its `page`."""
    _, _, page_width, page_height = map(float, page.MediaBox.as_list())
    return Matrix(page_width / width, 0, 0, -page_height / height, 0, page_height)
