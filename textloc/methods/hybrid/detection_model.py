"""Inference of the detection network on an image of any size, in bounded memory."""

import math
from pathlib import Path

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.onnx_session import create_session
from textloc.core.resampling import sample_quad
from textloc.methods.hybrid.output_channels import ALIGNMENT, PIXEL_GROUP_SIZE, STRIDE, OutputChannel

TILE_SIZE = 768  # pixels per side; it bounds the network's memory
PADDING_COLOR = (128, 128, 128)  # the network is trained with this outside the image
HALO = 64  # pixels of context around a tile


def resize_image(pixels: Pixels, width: int, height: int) -> Pixels:
    """Resize by repeated halving, then bilinearly: nearly as smooth as area averaging, and several times faster."""
    while (size := pixels.shape[:2]) != (height, width):
        rows, columns = size
        step = (rows // 2, columns // 2) if rows >= 2 * height and columns >= 2 * width else (height, width)
        if size == (2 * step[0], 2 * step[1]):
            pixels = cv2.resize(pixels, step[::-1])
        else:  # the same samples as `cv2.resize` takes, from a loop that is quicker for all but exact halves
            pixels = sample_quad(pixels, ((0, 0), (columns, 0), (columns, rows), (0, rows)), *step)
    return pixels


class DetectionModel:
    """The ONNX detection network at `path`. Threads may share it."""

    def __init__(self, path: Path) -> None:
        self._session = create_session(path)
        self._alignment = int(self._session.get_modelmeta().custom_metadata_map.get("alignment", ALIGNMENT))

    def __call__(self, pixels: Pixels) -> Array:
        """Return the maps (rows / STRIDE, columns / STRIDE, channels) of RGB `pixels`, padded below and right."""
        rows, columns = (length + -length % self._alignment for length in pixels.shape[:2])
        if rows * columns <= 1.5 * TILE_SIZE**2:
            return self._run_network(pixels)
        maps = np.empty((rows // STRIDE, columns // STRIDE, len(OutputChannel)), np.float32)
        for top, bottom in _split_into_tiles(rows):
            for left, right in _split_into_tiles(columns):
                y, x = max(top - HALO, 0), max(left - HALO, 0)
                tile = self._run_network(pixels[y : bottom + HALO, x : right + HALO])
                inner = maps[top // STRIDE : bottom // STRIDE, left // STRIDE : right // STRIDE]
                inner[:] = tile[(top - y) // STRIDE :, (left - x) // STRIDE :][: inner.shape[0], : inner.shape[1]]
        return maps

    def _run_network(self, pixels: Pixels) -> Array:
        rows, columns = pixels.shape[:2]
        below, right = -rows % self._alignment, -columns % self._alignment
        if below or right:
            pixels = cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_CONSTANT, value=PADDING_COLOR)
        return self._session.run(None, {"pixels": pixels.reshape(1, len(pixels), -1, 3 * PIXEL_GROUP_SIZE)})[0][0]


def _split_into_tiles(size: int) -> list[tuple[int, int]]:
    step = math.ceil(size / math.ceil(size / TILE_SIZE) / ALIGNMENT) * ALIGNMENT
    return [(start, start + step) for start in range(0, size, step)]
