"""Resampling of image regions."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels

MAX_SIDE_LENGTH = 32_766  # of a source that OpenCV 4 can warp


def transform_points(points: Array, matrix: Array) -> Array:
    """Apply the homography `matrix` (3, 3) to `points` (..., 2)."""
    projected = points @ matrix[:, :2].T + matrix[:, 2]
    return projected[..., :2] / projected[..., 2:]


def sample_quad(pixels: Pixels, quad: Array | Sequence[Sequence[float]], rows: int, columns: int) -> Pixels:
    """Sample a parallelogram bilinearly, replicating the image's border.

    Args:
        pixels: The source image.
        quad: Shape (4, 2), in source pixels. The third corner is ignored.
        rows, columns: The size of the result.
    """
    (x0, y0), (x1, y1), _, (x3, y3) = quad
    steps = ((x1 - x0) / columns, (x3 - x0) / rows, x0), ((y1 - y0) / columns, (y3 - y0) / rows, y0)
    # OpenCV puts a pixel's center at integer coordinates; quads put its corner there.
    matrix = np.array([(du, dv, start + (du + dv - 1) / 2) for du, dv, start in steps], float)
    return _warp_affine(pixels, matrix, rows, columns)


def _warp_affine(pixels: Pixels, matrix: Array, rows: int, columns: int) -> Pixels:
    """Warp by `matrix` (2, 3), which maps output to source. A source above `MAX_SIDE_LENGTH` is split recursively."""
    if max(pixels.shape) > MAX_SIDE_LENGTH:
        corners = matrix @ [(0, columns - 1, 0, columns - 1), (0, 0, rows - 1, rows - 1), (1, 1, 1, 1)]
        (x0, x1), (y0, y1) = (
            np.floor([values.min(), values.max() + 1]).clip(0, side_length - 1).astype(int)
            for values, side_length in zip(corners, pixels.shape[1::-1], strict=True)
        )
        pixels, matrix = pixels[y0 : y1 + 1, x0 : x1 + 1], matrix - [(0, 0, x0), (0, 0, y0)]
    if max(pixels.shape) > MAX_SIDE_LENGTH:
        right, down = (columns // 2, 0) if columns >= rows else (0, rows // 2)
        first = _warp_affine(pixels, matrix, down or rows, right or columns)
        second = _warp_affine(pixels, matrix @ [(1, 0, right), (0, 1, down), (0, 0, 1)], rows - down, columns - right)
        return np.concatenate([first, second], axis=1 if right else 0)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, matrix, (columns, rows), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def rectify_quad(pixels: Pixels, quad: Array | Sequence[Sequence[float]], height: int, width: int) -> Pixels:
    """Resample the parallelogram `quad` (4, 2) to an array of `height` x `width` pixels, with antialiasing."""
    reduction = math.dist(quad[0], quad[3]) / height
    # A bilinear sample covers two pixels each way; where the text shrinks by more, several samples are averaged.
    factor = 1 if reduction < 2 else 2 if reduction < 6 else 4
    crop = sample_quad(pixels, quad, height * factor, width * factor)
    return crop if factor == 1 else cv2.resize(crop, (width, height), interpolation=cv2.INTER_AREA)
