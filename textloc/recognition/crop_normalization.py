"""The geometry of a recognition model's input, and the conversion of crops to it."""

import math

import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.kernels import kernel

CROP_HEIGHT = 32  # pixels
TEXT_HEIGHT = 24  # of the line inside a crop
TIMESTEP_WIDTH = 4  # crop columns for each timestep of the output
CROP_GAP = 8  # empty columns between the crops of a strip
EDGE_UNIT = 8  # pixels; the unit in which a model predicts the edges of a word
NOISE_FLOOR = 3.0  # gray levels added to the standard deviation, so that a flat crop is not amplified into noise


@kernel
def project_to_gray(crop: Pixels) -> Pixels:
    """Project an RGB crop (rows, columns, 3) on its principal color axis, so that red on green keeps its contrast."""
    rows, columns = crop.shape[0], crop.shape[1]
    r = g = b = rr = gg = bb = rg = rb = gb = count = 0.0
    for y in range(rows // 8, rows - rows // 8, 2):
        for x in range(columns):
            red, green, blue = float(crop[y, x, 0]), float(crop[y, x, 1]), float(crop[y, x, 2])
            r, g, b, count = r + red, g + green, b + blue, count + 1
            rr, gg, bb = rr + red * red, gg + green * green, bb + blue * blue
            rg, rb, gb = rg + red * green, rb + red * blue, gb + green * blue
    r, g, b = r / count, g / count, b / count
    rr, gg, bb = rr / count - r * r + 1, gg / count - g * g + 1, bb / count - b * b + 1
    rg, rb, gb = rg / count - r * g, rb / count - r * b, gb / count - g * b
    u, v, w = 0.3, 0.6, 0.1  # two steps of power iteration on the covariance, starting from luminance
    for _ in range(2):
        u, v, w = rr * u + rg * v + rb * w, rg * u + gg * v + gb * w, rb * u + gb * v + bb * w
        total = abs(u) + abs(v) + abs(w)
        u, v, w = u / total, v / total, w / total
    offset = 0.5 - 255 * (min(u, 0.0) + min(v, 0.0) + min(w, 0.0))
    gray = np.empty((rows, columns), np.uint8)
    for y in range(rows):
        for x in range(columns):
            gray[y, x] = int(u * crop[y, x, 0] + v * crop[y, x, 1] + w * crop[y, x, 2] + offset)
    return gray


@kernel
def standardize_crop(gray: Pixels, strip: Array, start: int) -> None:
    """Write a gray crop into `strip` from the column `start`, with mean 0 and a standard deviation near 1."""
    total = squares = 0.0
    for y in range(gray.shape[0]):
        row_total = row_squares = 0  # integers, so that the compiler may vectorize the sums
        for x in range(gray.shape[1]):
            row_total += gray[y, x]
            row_squares += np.int64(gray[y, x]) * gray[y, x]
        total, squares = total + row_total, squares + row_squares
    mean = total / gray.size
    gain = 1 / (math.sqrt(max(squares / gray.size - mean * mean, 0.0)) + NOISE_FLOOR)
    for y in range(gray.shape[0]):
        for x in range(gray.shape[1]):
            strip[y, start + x] = (gray[y, x] - mean) * gain


def round_crop_width(width: float) -> int:
    """Round a width in pixels to a whole number of timesteps, at least two."""
    return max(round(width / TIMESTEP_WIDTH), 2) * TIMESTEP_WIDTH
