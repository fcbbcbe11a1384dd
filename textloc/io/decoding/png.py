"""PNG decoding. The decoder is selected by bit depth and color type."""

import io
from contextlib import suppress

from PIL.PngImagePlugin import PngImageFile

from textloc.io.decoding.headers import PageHeader, Raster, check_size
from textloc.io.decoding.opencv import decode_with_opencv

# Keyed by PNG color type. kornia-rs decodes these more than twice as fast as Pillow.
_KORNIA_MODES = {0: "mono", 2: "rgb", 6: "rgba"}


def read_png_headers(data: bytes) -> list[PageHeader]:
    image = PngImageFile(io.BytesIO(data))
    check_size(*image.size)
    if "exif" not in image.info and b"eXIf" in data:  # The EXIF chunk follows the pixel data.
        image.load()
    bits, color_type = data[24:26]

    def decode_samples(reduction: int) -> Raster:
        if bits == 16 and color_type:
            return decode_with_opencv(data)
        if bits == 8 and color_type in _KORNIA_MODES and "transparency" not in image.info:
            import kornia_rs

            # kornia-rs raises `Exception` for a wrong checksum or missing IEND chunk, which viewers accept.
            with suppress(Exception):
                return Raster.from_array(
                    kornia_rs.io.decode_image_png_u8(data, image.size[::-1], _KORNIA_MODES[color_type])
                )
        return Raster.from_image(PngImageFile(io.BytesIO(data)))

    return [PageHeader.from_image(image, decode_samples)]
