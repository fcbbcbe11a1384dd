"""Encoding of a page of an image file as a PDF image XObject, with the same pixels and bit depth."""

import io
import re
import zlib

import numpy as np
import simplejpeg
from pikepdf import Dictionary, Name, Pdf, Stream
from PIL import ExifTags, Image
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TiffImageFile

from textloc.core.array_types import Array, Pixels
from textloc.io.decoding.color_conversion import to_opaque_samples, to_rgb
from textloc.io.decoding.documents import LazyImage, configure_decoders

JPEG_QUALITY = 95

_COLOR_SPACES = {1: Name.DeviceGray, 3: Name.DeviceRGB, 4: Name.DeviceCMYK}
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # starts a segment or ends the image (ITU T.81, B.1)
_END_OF_IMAGE = 0xD9
_HUFFMAN_FRAMES = {0xC0, 0xC1, 0xC2}  # viewers decode neither arithmetic nor lossless JPEG
# Comments, and all application segments except JFIF's and Adobe's, which define the color model.
_METADATA_SEGMENTS = {*range(0xE1, 0xEE), 0xEF, 0xFE}
_JP2_IMAGE_BOXES = (b"jP  ", b"ftyp", b"jp2h", b"jp2c")


def embed_image(pdf: Pdf, page: LazyImage, data: bytes) -> Stream:
    """Embed `page` of the image file `data` at full size, before `page.header.orientation` is applied.

    Metadata is dropped, because it may contain a GPS location.
    """
    with configure_decoders(page.format):
        if page.format == "JPEG" and (stripped := _strip_jpeg_metadata(data)):
            return _embed_jpeg(pdf, stripped, JpegImageFile(io.BytesIO(data)))
        if page.format == "JPEG 2000" and (header := Jpeg2KImageFile(io.BytesIO(data))).mode in ("L", "RGB"):
            return _create_stream(pdf, _strip_jp2_metadata(data), Name.JPXDecode, *header.size, len(header.mode), 8)
        # PDF lacks these codecs, and a lossless copy of a lossy image would be ten times larger.
        if page.format in ("HEIC", "AVIF") or (page.format == "WebP" and b"VP8L" not in data[:4096]):
            return embed_as_jpeg(pdf, to_rgb(page.full_raster, 1))
        return _embed_lossless(pdf, to_opaque_samples(page.full_raster))


def embed_as_jpeg(pdf: Pdf, pixels: Pixels) -> Stream:
    """Embed RGB `pixels` (height, width, 3) as a JPEG of `JPEG_QUALITY`."""
    data = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), JPEG_QUALITY)
    return _embed_jpeg(pdf, data, JpegImageFile(io.BytesIO(data)))


def _strip_jpeg_metadata(data: bytes) -> bytes | None:
    """Return the first image of a JPEG file without metadata; None if viewers cannot decode it."""
    segments, marker_codes, segment_start, offset = [], set(), 0, 0
    while (marker := _JPEG_MARKER.search(data, offset)) and (marker_code := marker[0][1]) != _END_OF_IMAGE:
        offset = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        marker_codes.add(marker_code)
        if marker_code in _METADATA_SEGMENTS:
            segments.append(data[segment_start : marker.start()])
            segment_start = offset
    segments.append(data[segment_start : marker.start() if marker else None])
    return b"".join([*segments, b"\xff\xd9"]) if marker_codes & _HUFFMAN_FRAMES else None


def _strip_jp2_metadata(data: bytes) -> bytes:
    """Keep only the top-level boxes that define the image. A bare codestream has no boxes."""
    if data[4:8] != _JP2_IMAGE_BOXES[0]:
        return data
    boxes, offset = [], 0
    while offset < len(data):
        length = int.from_bytes(data[offset : offset + 4])
        length = int.from_bytes(data[offset + 8 : offset + 16]) if length == 1 else length
        box, offset = data[offset : offset + (length or len(data))], offset + (length or len(data))
        boxes += [box] * (box[4:8] in _JP2_IMAGE_BOXES)
    return b"".join(boxes)


def _embed_jpeg(pdf: Pdf, data: bytes, header: JpegImageFile) -> Stream:
    channel_count = len(header.getbands())
    stream = _create_stream(pdf, data, Name.DCTDecode, *header.size, channel_count, 8)
    if header.mode == "CMYK":  # such files store inverted values
        stream.Decode = [1, 0] * channel_count
    profile = header.info.get("icc_profile") or b""
    if profile[16:20] == {1: b"GRAY", 3: b"RGB ", 4: b"CMYK"}[channel_count]:
        profile_stream = pdf.make_stream(profile, N=channel_count, Alternate=_COLOR_SPACES[channel_count])
        stream.ColorSpace = [Name.ICCBased, profile_stream]
    return stream


def _embed_lossless(pdf: Pdf, samples: Array) -> Stream:
    """Embed uint8 or uint16 `samples` (height, width, 1 or 3) with the fewest bits per pixel that are exact."""
    if samples.shape[2] == 3 and (samples[..., :1] == samples[..., 1:]).all():
        samples = samples[..., :1]
    height, width, channel_count = samples.shape
    if samples.dtype == np.uint8:
        image = Image.fromarray(samples[..., 0] if channel_count == 1 else samples)
        if color_counts := image.getcolors(16 if channel_count == 1 else 256):
            if {color for _, color in color_counts} <= {0, 255}:
                return _embed_group4(pdf, image, background=max(color_counts)[1])
            return _embed_indexed(pdf, samples, np.array([color for _, color in color_counts], np.uint8))
    # PNG's "Up" filter works on bytes, so it suits both bit depths.
    rows = samples.astype(samples.dtype.newbyteorder(">")).reshape(height, -1).view(np.uint8)
    filtered = np.insert(rows, 0, 2, axis=1)
    filtered[1:, 1:] -= rows[:-1]
    bit_depth = 8 * samples.itemsize
    stream = _create_stream(
        pdf, zlib.compress(filtered.data, 3), Name.FlateDecode, width, height, channel_count, bit_depth
    )
    stream.DecodeParms = Dictionary(Predictor=12, Colors=channel_count, Columns=width, BitsPerComponent=bit_depth)
    return stream


def _embed_group4(pdf: Pdf, image: Image.Image, background: object) -> Stream:
    """Embed a black and white image. Group 4 has its shortest codes for runs of 0 bits, so those are the background."""
    file = io.BytesIO()
    bits = image.point([255 * (level != background) for level in range(256)], "1")
    bits.save(file, "TIFF", compression="group4", strip_size=image.width * image.height)
    tags = TiffImageFile(io.BytesIO(file.getvalue())).tag_v2
    (offset,), (length,) = tags[ExifTags.Base.StripOffsets], tags[ExifTags.Base.StripByteCounts]
    stream = _create_stream(pdf, file.getvalue()[offset : offset + length], Name.CCITTFaxDecode, *image.size, 1, 1)
    stream.DecodeParms = Dictionary(K=-1, Columns=image.width, Rows=image.height, BlackIs1=background == 0)
    return stream


def _embed_indexed(pdf: Pdf, samples: Array, colors: Array) -> Stream:
    """Embed `samples` as indices into `colors`, which has each of their at most 256 distinct values."""
    height, width, channel_count = samples.shape
    colors, weights = colors.reshape(-1, channel_count), 256 ** np.arange(channel_count)
    color_indices = np.zeros(256**channel_count, np.uint8)
    color_indices[colors @ weights] = range(len(colors))
    bit_depth = next(bit_depth for bit_depth in (1, 2, 4, 8) if len(colors) <= 1 << bit_depth)
    rows = (np.unpackbits(color_indices[row @ weights, None], axis=1)[:, -bit_depth:] for row in samples)
    data = zlib.compress(b"".join(np.packbits(row).tobytes() for row in rows))
    stream = _create_stream(pdf, data, Name.FlateDecode, width, height, channel_count, bit_depth)
    stream.ColorSpace = [Name.Indexed, stream.ColorSpace, len(colors) - 1, colors.tobytes()]
    return stream


def _create_stream(
    pdf: Pdf, data: bytes, codec: Name, width: int, height: int, channel_count: int, bit_depth: int
) -> Stream:
    return pdf.make_stream(
        data,
        Type=Name.XObject,
        Subtype=Name.Image,
        Filter=codec,
        Width=width,
        Height=height,
        ColorSpace=_COLOR_SPACES[channel_count],
        BitsPerComponent=bit_depth,
    )
