"""Extracting a line of text from an image as a straight, upright crop."""

import math
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.resampling import rectify_quad
from textloc.picture import Picture
from textloc.recognition.crop_normalization import (
    CROP_HEIGHT,
    TEXT_HEIGHT,
    TIMESTEP_WIDTH,
    project_to_gray,
    round_crop_width,
)

END_MARGIN = 0.7  # text heights included beyond each end of a line
LEGIBLE_HEIGHT = 12  # pixels; a line of this height in the decoded pixels needs no finer decoding
MAX_CROP_WIDTH = 16384


class CropSpec(NamedTuple):
    """A region of an image to recognize."""

    quad: Array  # a rectangle, shape (4, 2)
    margins: tuple[float, float] = (END_MARGIN, END_MARGIN)  # before and after, in text heights
    width_scale: float = 1.0  # multiplies the model's own `width_scale`
    curve_offset: float = 0.0  # pixels by which the middle of the text's center line lies below the quad's
    glyph_boundaries: tuple[float, ...] = ()  # of vertical text with upright glyphs, as fractions of its length

    @property
    def is_rectangular(self) -> bool:
        """Whether the crop is an affine image of the quad, so that boxes predicted in it map back to the image."""
        return not (self.glyph_boundaries or self.curve_offset)


class Crop(NamedTuple):
    """A gray crop and its position. Points and vectors in the image are complex numbers, x + iy."""

    gray: Pixels  # (CROP_HEIGHT, columns)
    origin: complex  # the top left corner, if the text were straight
    column_step: complex
    row_step: complex


def extract_crop(image: Picture, spec: CropSpec, width_scale: float) -> Crop:
    """Resample a region of `image` to CROP_HEIGHT rows, with letter widths multiplied by `width_scale`."""
    top_left, top_right, _, bottom_left = (complex(*corner) for corner in spec.quad.tolist())
    length_vector, height_vector = top_right - top_left, bottom_left - top_left
    length, height = max(abs(length_vector), 1e-3), max(abs(height_vector), 1e-3)
    before, after = (0.0, 0.0) if spec.glyph_boundaries else (margin * height / length for margin in spec.margins)
    total_scale = 1 if spec.glyph_boundaries else width_scale * spec.width_scale
    width = round_crop_width(min((1 + before + after) * length / height * TEXT_HEIGHT * total_scale, MAX_CROP_WIDTH))
    column_step, row_step = length_vector * (1 + before + after) / width, height_vector / TEXT_HEIGHT
    origin = top_left - before * length_vector - (CROP_HEIGHT - TEXT_HEIGHT) / 2 * row_step
    pixels = image.get_pixels(LEGIBLE_HEIGHT / height)
    scale_x, scale_y = pixels.shape[1] / image.width, pixels.shape[0] / image.height

    def resample_box(left: int, top: int, right: int, bottom: int) -> Pixels:
        corners = (left, top), (right, top), (right, bottom), (left, bottom)
        points = (origin + x * column_step + y * row_step for x, y in corners)
        quad = [(point.real * scale_x, point.imag * scale_y) for point in points]
        return rectify_quad(pixels, quad, bottom - top, right - left)

    if spec.curve_offset:
        sagitta = spec.curve_offset / height * TEXT_HEIGHT
        xs, ys = _build_arc_map(width, before, after, sagitta, abs(column_step) / abs(row_step))
        left, top, right, bottom = (*map(math.floor, (xs.min(), ys.min())), *map(math.ceil, (xs.max(), ys.max())))
        rgb = cv2.remap(resample_box(left, top, right + 1, bottom + 1), xs - left, ys - top, cv2.INTER_LINEAR)
    else:
        rgb = resample_box(0, 0, width, CROP_HEIGHT)
    gray = project_to_gray(rgb)
    if spec.glyph_boundaries:
        gray = unstack_glyphs(gray, spec.glyph_boundaries, width_scale)
        column_step *= width / gray.shape[1]
    return Crop(gray, origin, column_step, row_step)


def _build_arc_map(width: int, before: float, after: float, sagitta: float, aspect: float) -> tuple[Array, Array]:
    """Map each pixel of a straightened crop to its x and y in the crop of the chord, whose pixels are `aspect` wide.

    The center line is a circular arc, and each column of the straightened crop is a normal of it.
    """
    chord = width / (1 + before + after) * aspect
    radius = (chord**2 / 4 + sagitta**2) / (2 * sagitta)
    half_angle = 2 * math.atan(2 * sagitta / chord)
    angles = (np.linspace(-before, 1 + after, width) * 2 - 1) * half_angle
    distance = radius + np.arange(CROP_HEIGHT)[:, None] - (CROP_HEIGHT - 1) / 2
    xs = ((before + 0.5) * chord + distance * np.sin(angles)) / aspect
    ys = (CROP_HEIGHT - 1) / 2 + sagitta - radius + distance * np.cos(angles)
    return xs.astype(np.float32), ys.astype(np.float32)


def unstack_glyphs(gray: Pixels, glyph_boundaries: tuple[float, ...], width_scale: float) -> Pixels:
    """Convert a crop of vertical text, whose glyphs lie on their left side, to a line of upright glyphs."""
    positions = [round(boundary * gray.shape[1]) for boundary in glyph_boundaries]
    pitch = float(np.median(np.diff([0, *positions, gray.shape[1]])))
    # The outer glyphs have no gap beyond them, so pad them to the pitch.
    padding = [max(round(pitch - size), 0) for size in (positions[0], gray.shape[1] - positions[-1])]
    gray = np.pad(gray, ((0, 0), padding), constant_values=np.median(gray[[0, -1]]))
    edges = [0, *(position + padding[0] for position in positions), gray.shape[1]]
    rows, inset = CROP_HEIGHT - TIMESTEP_WIDTH, TIMESTEP_WIDTH // 2
    size = (max(round(rows * rows / max(pitch, 1) * width_scale), TIMESTEP_WIDTH), rows)
    cells = [gray[inset:-inset, left:right] for left, right in pairwise(edges) if right > left]
    line = np.hstack([cv2.resize(np.rot90(cell, -1), size) for cell in cells])
    margins = TIMESTEP_WIDTH, TIMESTEP_WIDTH + -line.shape[1] % TIMESTEP_WIDTH
    return np.pad(line, ((inset, inset), margins), mode="edge")
