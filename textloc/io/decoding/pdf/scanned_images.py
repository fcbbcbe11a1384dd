"""Direct decoding of the image of a scanned PDF page, and integrity checks of embedded images."""

import io
import re
import zlib
from contextlib import suppress

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as api
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile
from PIL.JpegImagePlugin import JpegImageFile

from textloc.io.decoding.headers import DecodeError, PageHeader, Raster
from textloc.io.decoding.jpeg import read_jpeg_headers

EDGE_POINTS = 1.0  # tolerance between the edges of a page and its image, since sizes are often rounded
_INFLATE_CHUNK_BYTES = 1 << 16
_JPEG_COLOR_SPACES = (
    *(api.FPDF_COLORSPACE_DEVICEGRAY, api.FPDF_COLORSPACE_DEVICERGB),
    *(api.FPDF_COLORSPACE_CALGRAY, api.FPDF_COLORSPACE_CALRGB, api.FPDF_COLORSPACE_ICCBASED),
)
# EXIF orientation, by the corners of the displayed page (x right, y up) at which the first image row starts and ends.
_ORIENTATIONS = {
    **{((0, 1), (1, 1)): 1, ((1, 1), (0, 1)): 2, ((1, 0), (0, 0)): 3, ((0, 0), (1, 0)): 4},
    **{((0, 1), (0, 0)): 5, ((1, 1), (1, 0)): 6, ((1, 0), (1, 1)): 7, ((0, 0), (0, 1)): 8},
}


def is_altered(image: pdfium.PdfImage, dictionary: bytes) -> bool:
    """Return whether an image is masked, optional, clipped or blended."""
    return bool(
        re.search(rb"/S?Mask|/ImageMask\s*true|/OC\b", dictionary)
        or api.FPDFClipPath_CountPaths(api.FPDFPageObj_GetClipPath(image)) > 0
        or api.FPDFPageObj_HasTransparency(image)
    )


def read_embedded_jpeg(image: pdfium.PdfImage, dictionary: bytes) -> PageHeader | None:
    """Return the header of the image stream as a JPEG file; None if the PDF changes its colors."""
    if (
        image.get_filters(skip_simple=True) != ["DCTDecode"]
        or re.search(rb"/Decode\s*\[\s*1", dictionary)
        or image.get_metadata().colorspace not in _JPEG_COLOR_SPACES
    ):
        return None
    data = bytes(image.get_data(decode_simple=True))
    mode = JpegImageFile(io.BytesIO(data)).mode
    has_default_colors = mode == "L" or (mode == "RGB" and not re.search(rb"/ColorTransform\s+0", dictionary))
    return read_jpeg_headers(data)[0] if has_default_colors else None


def match_orientation(matrix: pdfium.PdfMatrix, size: tuple[float, float]) -> int | None:
    """Return the EXIF orientation of an image that fills the page; otherwise None."""
    corners = np.array([matrix.on_point(x, y) for x, y in ((0, 1), (1, 1), (0, 0))])
    nearest = corners > np.divide(size, 2)
    if np.abs(corners - nearest * size).max() > EDGE_POINTS:
        return None
    return _ORIENTATIONS.get(tuple(map(tuple, nearest[:2].tolist())))  # type: ignore[arg-type]


def extract_image(image: pdfium.PdfImage) -> Raster:
    """Decode `image` at its native resolution with PDFium."""
    samples = image.get_bitmap().to_numpy()
    # From BGR. The copy releases PDFium's bitmap while the caller still holds the lock.
    samples = (samples[..., 2::-1] if samples.ndim == 3 else samples).copy()
    if samples[-1].min() == samples[-1].max():  # PDFium fills missing rows with a constant
        _check_flate_stream(image)
    return Raster.from_array(samples)


def check_image(image: pdfium.PdfImage) -> None:
    """Raise an exception if the data of `image` is corrupt or truncated. PDFium would silently omit it from a page."""
    filters = image.get_filters(skip_simple=True)
    if filters == ["DCTDecode"]:
        (header,) = read_jpeg_headers(bytes(image.get_data(decode_simple=True)))
        header.decode(header.reductions[-1])
    elif filters == ["JPXDecode"]:  # decoding would double the cost of the page
        data = bytes(image.get_data(decode_simple=True))
        Jpeg2KImageFile(io.BytesIO(data))
        if data.rfind(b"\xff\xd9") < data.rfind(b"\xff\x90"):  # end of codestream, start of tile
            raise DecodeError("truncated JPEG 2000 image in the PDF")
    elif filters:
        image.get_bitmap()
    else:
        _check_flate_stream(image)


def _check_flate_stream(image: pdfium.PdfImage) -> None:
    """Accept a stream that has its final block or a whole number of rows. Like viewers, ignore the checksum."""
    if image.get_filters() != ["FlateDecode"]:
        return
    data, inflater, byte_count = memoryview(image.get_data()), zlib.decompressobj(-zlib.MAX_WBITS), 0
    with suppress(zlib.error):
        for offset in range(2, len(data), _INFLATE_CHUNK_BYTES):
            byte_count += len(inflater.decompress(data[offset : offset + _INFLATE_CHUNK_BYTES]))
    if not inflater.eof and (not byte_count or byte_count % image.get_px_size()[1]):
        raise DecodeError("damaged or truncated image data in the PDF")
