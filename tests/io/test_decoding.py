import io
import pickle
import struct
import subprocess
import sys
import zlib
from contextlib import suppress

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin
from synthetic_images import render_text_image

from textloc.io.decoding import DecodeError, color_conversion, documents, from_pillow, open_document, open_pages, tiff

pillow_heif.register_heif_opener()

BASE_IMAGE = render_text_image(
    "Fresh Bread\nToday", size=(320, 160), font_size=40, origin=(20, 15), foreground="black", background="white"
).image
GREY = np.asarray(BASE_IMAGE.convert("L"))
COLOURED = Image.fromarray(np.dstack([GREY, GREY // 2 + 100, np.full_like(GREY, 40)]))
# How a camera must store the pixels for each orientation to show them upright.
STORAGE_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
FAST_ENCODER_OPTIONS = {"AVIF": {"speed": 10}, "HEIF": {"quality": 70, "enc_params": {"preset": "ultrafast"}}}
FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "JPEG2000", "PPM"]


def encode_image(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **FAST_ENCODER_OPTIONS.get(format, {}), **options)
    return file.getvalue()


def decode_pixels(data, scale=1):
    (page,) = open_pages(data)
    return page.get_pixels(scale)


def assert_decodes_to(data, expected, tolerance=0):
    (page,) = open_pages(data)
    actual, expected = page.get_pixels(1), np.asarray(expected)
    assert (page.height, page.width, 3) == actual.shape == (*expected.shape[:2], 3)
    assert actual.dtype == np.uint8 and actual.flags.c_contiguous
    assert np.abs(actual.astype(int) - np.atleast_3d(expected)).mean() <= tolerance


def make_orientation_exif(code):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = code
    return exif.tobytes()


def make_png_chunk(chunk_type, body):
    return struct.pack(">I", len(body)) + chunk_type + body + struct.pack(">I", zlib.crc32(chunk_type + body))


def make_noisy_jpeg(width=320, height=480, **options):
    noise = np.random.default_rng(0).integers(0, 256, (height // 4, width // 4, 3), np.uint8)
    return encode_image(Image.fromarray(noise).resize((width, height)), "JPEG", **options)


@pytest.mark.parametrize("format", FORMATS)
def test_decode_supports_every_format(format):
    assert_decodes_to(encode_image(COLOURED, format), COLOURED, tolerance=3)


@pytest.mark.parametrize("code", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_orientation_is_applied_once(format, code):
    stored = BASE_IMAGE.transpose(STORAGE_TRANSPOSES[code]) if code > 1 else BASE_IMAGE
    assert_decodes_to(encode_image(stored, format, exif=make_orientation_exif(code)), BASE_IMAGE, tolerance=2)


@pytest.mark.parametrize("code", range(2, 9))
def test_orientation_of_compressed_and_16bit_tiff(code):
    stored = BASE_IMAGE.transpose(STORAGE_TRANSPOSES[code])
    assert_decodes_to(
        encode_image(stored, "TIFF", exif=make_orientation_exif(code), compression="tiff_lzw"), BASE_IMAGE
    )
    assert_decodes_to(make_16bit_tiff(np.asarray(stored).astype("<u2") * 257, code), BASE_IMAGE)


@pytest.mark.parametrize(("mode", "format"), [("RGB", "JPEG"), ("P", "PNG"), ("I;16", "PNG"), ("RGBA", "TIFF")])
def test_from_pillow_matches_file_decoding(mode, format):
    data = encode_image(
        BASE_IMAGE.convert("L").convert(mode).transpose(STORAGE_TRANSPOSES[6]), format, exif=make_orientation_exif(6)
    )
    np.testing.assert_array_equal(from_pillow(Image.open(io.BytesIO(data))).get_pixels(1), decode_pixels(data))


def make_16bit_tiff(samples, code):
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    height, width, _ = samples.shape
    tags.update({256: width, 257: height, 258: (16,) * 3, 259: 1, 262: 2, 273: 0, 274: code, 277: 3, 278: height})
    tags[279] = samples.nbytes
    return b"II*\0\x08\0\0\0" + tags.tobytes(8) + samples.tobytes()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_xmp_orientation_is_ignored(format):
    xmp = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    (png_info := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", xmp.decode())
    data = encode_image(BASE_IMAGE, format, xmp=xmp, pnginfo=png_info, tiffinfo={TiffImagePlugin.XMP: xmp})
    assert Image.open(io.BytesIO(data)).getexif()[ExifTags.Base.Orientation] == 6
    assert_decodes_to(data, BASE_IMAGE, tolerance=2)


@pytest.mark.parametrize(("mode", "compression"), [("RGB", "tiff_lzw"), ("L", "tiff_adobe_deflate"), ("1", "group4")])
def test_corrupt_tiff_raises_without_writing_to_stderr(mode, compression, capfd):
    data = encode_image(BASE_IMAGE.convert(mode), "TIFF", compression=compression)
    corrupt_data = data[:60] + bytes([0x02, 0x00, 0xFF, 0xFF] * 10) + data[100:]
    with pytest.raises(DecodeError, match="damaged"):
        decode_pixels(corrupt_data)
    assert capfd.readouterr() == ("", "")
    with suppress(OSError):
        Image.open(io.BytesIO(corrupt_data)).load()
    assert capfd.readouterr().err  # the host program's handler is restored


def test_png_exif_chunk_after_pixel_data():
    data = encode_image(BASE_IMAGE.transpose(STORAGE_TRANSPOSES[6]), "PNG")
    assert_decodes_to(data[:-12] + make_png_chunk(b"eXIf", make_orientation_exif(6)[6:]) + data[-12:], BASE_IMAGE)


@pytest.mark.parametrize(
    "exif", [make_orientation_exif(0), make_orientation_exif(9), b"Exif\0\0nonsense", make_orientation_exif(6)[:16]]
)
def test_invalid_exif_is_ignored(exif):
    assert_decodes_to(encode_image(BASE_IMAGE, "JPEG", exif=exif), BASE_IMAGE, tolerance=2)


@pytest.mark.parametrize(
    ("mode", "format"),
    [
        *[(mode, "JPEG") for mode in ("CMYK", "L")],
        *[(mode, "PNG") for mode in ("L", "LA", "P", "RGBA")],
        *[(mode, "TIFF") for mode in ("CMYK", "L", "P", "LAB")],
        pytest.param("YCbCr", "TIFF", marks=pytest.mark.skipif(Image.__version__ < "13", reason="Pillow refuses it")),
        *[("L", format) for format in ("HEIF", "AVIF", "JPEG2000", "BMP")],
    ],
)
def test_decode_color_modes(mode, format):
    assert_decodes_to(encode_image(BASE_IMAGE.convert(mode), format), BASE_IMAGE, tolerance=2)


@pytest.mark.parametrize(("format", "options"), [("PNG", {}), ("BMP", {}), ("TIFF", {"compression": "group4"})])
def test_decode_1bit_images(format, options):
    assert_decodes_to(encode_image(Image.fromarray(GREY > 127), format, **options), (GREY > 127) * 255)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("suffix", "dtype", "black", "white"),
    [
        *[(suffix, np.uint16, 0, white) for suffix in (".png", ".tif") for white in (65535, 4095, 255)],
        (".png", np.uint16, 30000, 31020),
        (".tif", np.float32, 0, 1),
        (".tif", np.float32, -3, 900),
        (".tif", np.float64, 0, 0.01),
    ],
)
def test_high_bit_depth_samples_are_normalized(channels, suffix, dtype, black, white):
    expected = GREY if channels == 1 else np.asarray(COLOURED)
    samples = (black + (expected if channels == 1 else expected[..., ::-1]) / 255 * (white - black)).astype(dtype)
    options = [cv2.IMWRITE_TIFF_COMPRESSION, 1] if suffix == ".tif" else []
    assert_decodes_to(cv2.imencode(suffix, samples, options)[1].tobytes(), expected, tolerance=1)


def test_decode_big_endian_and_nan_samples():
    assert_decodes_to(encode_image(Image.fromarray((GREY.astype(np.uint16) * 16).astype(">u2")), "TIFF"), GREY)
    samples = GREY / np.float32(255)
    samples[0, :2] = np.nan, np.inf
    assert_decodes_to(encode_image(Image.fromarray(samples), "TIFF"), GREY, tolerance=0.01)


def make_transparent_image(foreground, alpha=255 - GREY):
    return Image.fromarray(np.dstack([np.broadcast_to(np.uint8(foreground), GREY.shape)] * 3 + [alpha]))


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_black_or_white_text_on_transparency(format):
    assert_decodes_to(encode_image(make_transparent_image(0), format), GREY, tolerance=2)
    assert_decodes_to(encode_image(make_transparent_image(255), format), 255 - GREY, tolerance=2)


def test_decode_cutouts_palettes_and_unset_alpha():
    assert_decodes_to(encode_image(make_transparent_image(255, GREY), "PNG"), GREY)  # letters cut out of a white sheet
    assert_decodes_to(encode_image(make_transparent_image(0).convert("LA"), "PNG"), GREY)
    assert_decodes_to(
        cv2.imencode(".png", np.asarray(make_transparent_image(0)).astype(np.uint16) * 257)[1].tobytes(), GREY
    )
    assert_decodes_to(encode_image(make_transparent_image(GREY, np.zeros_like(GREY)), "PNG"), GREY)  # alpha left unset
    palette = Image.fromarray((GREY > 127).astype(np.uint8))
    palette.putpalette([0] * 6)
    assert_decodes_to(encode_image(palette, "PNG", transparency=1), (GREY > 127) * 255)


def test_mixed_text_on_transparency_has_contrast():
    foreground = np.where(np.arange(GREY.shape[1]) < 120, 0, 255)
    actual = decode_pixels(encode_image(make_transparent_image(foreground), "PNG"))[..., 0].astype(int)
    assert np.abs(actual[GREY == 0] - actual[0, 0]).min() > 100


def test_tiff_pages_exclude_thumbnails():
    thumbnail, second = BASE_IMAGE.resize((32, 16)), BASE_IMAGE.convert("L").transpose(STORAGE_TRANSPOSES[6])
    thumbnail.encoderinfo = {"tiffinfo": {ExifTags.Base.NewSubfileType: 1}}
    first, last = open_pages(encode_image(BASE_IMAGE, "TIFF", save_all=True, append_images=[thumbnail, second]))
    assert np.array_equal(last.get_pixels(1)[..., 0], second)
    assert np.array_equal(first.get_pixels(1), BASE_IMAGE)


def test_truncated_tiff_keeps_first_page():
    data = encode_image(BASE_IMAGE, "TIFF", save_all=True, append_images=[BASE_IMAGE])
    document = open_document(data[: len(data) // 2])
    assert np.array_equal(document[0].get_pixels(1), BASE_IMAGE)
    with pytest.raises(DecodeError, match="truncated"):
        document[1]  # a method does not ask for the pixels of a page without a size


@pytest.mark.parametrize("compression", ["none", "lzw", "zstd", "lzma"])
@pytest.mark.parametrize("planar", [False, True])
def test_decode_16bit_tiff_layouts(planar, compression):
    samples = np.asarray(COLOURED).astype(np.uint16) * 257
    samples, layout = (np.moveaxis(samples, 2, 0).copy(), "separate") if planar else (samples, "contig")
    data = imagecodecs.tiff_encode(samples, photometric="rgb", planarconfig=layout, compression=compression)
    assert_decodes_to(data, COLOURED)


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "AVIF", "MPO", "HEIF"])
def test_multi_image_file_yields_primary_image(format):
    others = [Image.new("RGB", BASE_IMAGE.size, colour) for colour in ("red", "blue")]
    assert_decodes_to(encode_image(BASE_IMAGE, format, save_all=True, append_images=others), BASE_IMAGE, tolerance=2)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("missing", [1, 2, 3, 20, 200])
def test_slightly_truncated_jpeg_is_decoded(options, missing):
    data = make_noisy_jpeg(**options)
    assert np.array_equal(decode_pixels(data[:-missing])[:-34], decode_pixels(data)[:-34])


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("share", [0.005, 0.3, 0.5, 0.9])
@pytest.mark.parametrize("zero_filled", [False, True])
def test_truncated_jpeg_is_rejected(options, share, zero_filled):
    # The thumbnail brings an end marker of its own.
    data = make_noisy_jpeg(comment=make_noisy_jpeg(8, 8), **options)
    part = data[: int(len(data) * share)]
    with pytest.raises(DecodeError, match="truncated"):
        decode_pixels(part.ljust(len(data), b"\0") if zero_filled else part)


@pytest.mark.parametrize("format", FORMATS)
def test_truncated_file_is_rejected(format):
    data = encode_image(COLOURED, format)
    with pytest.raises(DecodeError, match="truncated"):
        decode_pixels(data[: len(data) // 2])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty file"),
        (b"\n<!DOCTYPE html><html>Not found</html>", "HTML"),
        (b"%PDF-1.7", "PDF"),
        (bytes(4096), "zeros"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
    ],
)
def test_non_image_error_names_file_type(data, cause):
    with pytest.raises(DecodeError, match=cause):
        open_pages(data)


SMALL_FILES = [
    encode_image(COLOURED.resize((40, 20)), format) for format in ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF")
]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from(SMALL_FILES), st.integers(0, 200), st.integers(0, 255))
def test_corrupt_byte_yields_pixels_or_decode_error(data, offset, value):
    try:
        for page in open_pages(data[:offset] + bytes([value]) + data[offset + 1 :]):
            if page.width * page.height < 10**6:
                assert page.get_pixels(1).shape == (page.height, page.width, 3)
    except DecodeError as error:
        assert str(error) and "\n" not in str(error)


@pytest.mark.parametrize("size", [(1, 1), (3, 4000), (4000, 3)])
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_decode_extreme_aspect_ratios(size, format):
    data = encode_image(Image.new("RGB", size, "white"), format)
    assert_decodes_to(data, np.full(size[::-1], 255))
    assert (decode_pixels(data, 0.1) == 255).all()


def test_pixel_limit_is_checked_before_decoding():
    jpeg, png = encode_image(BASE_IMAGE, "JPEG"), encode_image(BASE_IMAGE, "PNG")
    sizes = jpeg.index(b"\xff\xc0") + 5
    for data in (
        jpeg[:sizes] + struct.pack(">HH", 60_000, 60_000) + jpeg[sizes + 4 : -2],
        png[:8] + make_png_chunk(b"IHDR", struct.pack(">II", 60_000, 60_000) + png[24:29]) + png[33:],
        b"P5 60000 60000 255 ",
    ):
        with pytest.raises(DecodeError, match=r"too many pixels: .* over the limit of 500 megapixels"):
            open_pages(data)


def test_tiff_page_limit_is_enforced(monkeypatch):
    monkeypatch.setattr(tiff, "MAX_TIFF_PAGES", 2)
    assert len(list(open_pages(encode_image(BASE_IMAGE, "TIFF", save_all=True, append_images=[BASE_IMAGE])))) == 2
    with pytest.raises(DecodeError, match="too many pages"):
        open_pages(encode_image(BASE_IMAGE, "TIFF", save_all=True, append_images=[BASE_IMAGE] * 2))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_pillow_pixel_limit_is_ignored_and_restored(format, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert_decodes_to(encode_image(BASE_IMAGE, format), BASE_IMAGE, tolerance=2)
    assert Image.MAX_IMAGE_PIXELS == 100


def test_decoding_restores_global_settings():
    program = """if True:
        import pickle, sys, warnings, cv2, imagecodecs, pillow_heif, pyarrow
        from PIL import AvifImagePlugin, Image
        def settings():
            threads = cv2.getNumThreads(), AvifImagePlugin.DEFAULT_MAX_THREADS, pillow_heif.options.DECODE_THREADS
            return threads, Image.MAX_IMAGE_PIXELS, list(warnings.filters)
        before = settings()
        from textloc.io.decoding import open_pages
        for data in pickle.load(sys.stdin.buffer):
            next(open_pages(data)).get_pixels(1)
        assert settings() == before
    """
    files = [encode_image(BASE_IMAGE, format) for format in (*FORMATS, "PDF")] + [
        encode_image(BASE_IMAGE, "JPEG", exif=make_orientation_exif(6)[:16])
    ]
    done = subprocess.run([sys.executable, "-c", program], input=pickle.dumps(files), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(("scale", "width"), [(3, 321), (0.51, 321), (0.5, 161), (0.3, 161), (0.25, 81), (0.01, 41)])
def test_jpeg_uses_largest_sufficient_reduction(scale, width):
    assert decode_pixels(make_noisy_jpeg(321, 483), scale).shape[1] == width


def test_decoded_pixels_are_cached():
    (page,) = open_pages(make_noisy_jpeg())
    half = page.get_pixels(0.5)
    assert page.get_pixels(0.2) is half
    assert page.get_pixels(1).shape[1] == 320
    assert page.get_pixels(0.5) is half


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "I;16"])
def test_oversized_image_is_reduced_in_bands(mode, monkeypatch):
    monkeypatch.setattr(documents, "MAX_DECODED_PIXELS", 20_000)
    monkeypatch.setattr(color_conversion, "_MAX_SINGLE_BAND_PIXELS", 0)
    monkeypatch.setattr(color_conversion, "_BAND_PIXELS", 5_000)
    image = make_transparent_image(0) if mode == "RGBA" else BASE_IMAGE.convert("L").convert(mode)
    assert np.abs(decode_pixels(encode_image(image, "PNG")) - np.asarray(BASE_IMAGE.reduce(2), int)).max() <= 1


def test_200_megapixel_jpeg_is_reduced_by_four():
    """The file repeats one coded row of blocks, which spares the test 600 MB of pixels."""
    strip = Image.new("L", (16_320, 8), 255)
    strip.paste(0, (8_000, 0, 8_400, 8))
    data = encode_image(strip, "JPEG", restart_marker_rows=1)
    sizes, scan = data.index(b"\xff\xc0") + 5, data.index(b"\xff\xda") + 10
    rows = b"".join(data[scan:-2] + bytes([0xFF, 0xD0 + row % 8]) for row in range(12_240 // 8))
    (page,) = open_pages(data[:sizes] + struct.pack(">H", 12_240) + data[sizes + 2 : scan] + rows[:-2] + data[-2:])
    actual = page.get_pixels(1)
    assert (page.width, page.height, actual.shape) == (16_320, 12_240, (3_060, 4_080, 3))
    assert actual[-1, [1_999, 2_000, 2_099, 2_100], 0].tolist() == [255, 0, 0, 255]


def test_jpeg_does_not_import_other_decoders():
    program = (
        "import sys; from textloc.io.decoding import open_pages;"
        "next(open_pages(sys.stdin.buffer.read())).get_pixels(1);"
        "print([name for name in ('pillow_heif', 'PIL.AvifImagePlugin', 'pandas') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], input=make_noisy_jpeg()).strip() == b"[]"


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("scale", [1, 0.5, 0.25, 0.125])
def test_jpeg_with_stray_bytes_decodes_identically(mode, scale):
    data = encode_image(COLOURED.crop((0, 0, 317, 155)).convert(mode), "JPEG")
    flawed = data.replace(b"\xff\xda", b"stray\xff\xda", 1)
    np.testing.assert_array_equal(decode_pixels(flawed, scale), decode_pixels(data, scale))


@pytest.mark.parametrize("progressive", [False, True])
def test_corrupt_jpeg_matches_pillow_or_raises(progressive):
    data, random, refused = make_noisy_jpeg(64, 48, progressive=progressive), np.random.default_rng(0), 0
    for offset in random.integers(data.index(b"\xff\xda") + 14, len(data) - 4, 60):
        damaged = data[:offset] + bytes([255, random.integers(0xC0, 0xD9)]) + data[offset:]
        try:
            actual = decode_pixels(damaged)
        except DecodeError:
            refused += 1
        else:
            np.testing.assert_array_equal(actual, Image.open(io.BytesIO(damaged)))
    assert 0 < refused < 60


@pytest.mark.parametrize("end", [b"", b"0000" + make_png_chunk(b"IEND", b"")])
def test_png_without_checksum_or_end_chunk_is_decoded(end):
    assert_decodes_to(encode_image(COLOURED, "PNG")[:-16] + end, COLOURED)
