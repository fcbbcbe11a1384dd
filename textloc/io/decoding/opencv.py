"""Decoding with OpenCV, for the cases in which Pillow is unsuitable.

Pillow keeps only the top 8 bits of 16-bit color, which may all be zero, and holds four copies of a still WebP image.
"""

import cv2
import numpy as np

from textloc.io.decoding.headers import Raster

_BAND_ROWS = 64


def decode_with_opencv(data: bytes) -> Raster:
    """Decode the image file `data` to gray, RGB or RGBA samples at their stored bit depth."""
    samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise ValueError("the pixels cannot be decoded")
    if samples.ndim == 3:
        for top in range(0, len(samples), _BAND_ROWS):  # in bands, to avoid a second full-size copy
            band = samples[top : top + _BAND_ROWS]
            band[:] = cv2.cvtColor(band, cv2.COLOR_BGR2RGB if band.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)
    return Raster.from_array(samples)
