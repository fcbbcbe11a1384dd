"""The detection network's target maps for labeled words."""

import math

import numpy as np

from textloc.core.array_types import Array
from textloc.core.geometry_kernels import measure_quad
from textloc.core.kernels import kernel
from textloc.methods.hybrid.output_channels import (
    MAX_HEIGHT,
    MIN_HEIGHT,
    SMALL_HEIGHT,
    STRIDE,
    TYPICAL_HEIGHT,
    OutputChannel,
)

# The output channels are followed by each cell's loss weights.
KERNEL_WEIGHT, SMALL_WEIGHT, SHAPE_WEIGHT = range(len(OutputChannel), len(OutputChannel) + 3)
KERNEL_HALF_HEIGHT = 0.24  # of the word's height
KERNEL_END_INSET = 0.16  # heights between the text kernel and each end of the word
TINY_HEIGHT = 1.5  # pixels; smaller text has no target
# Text within this factor outside the network's range of heights is ignored by the loss.
HEIGHT_TOLERANCE = 1.35
LOOSE_BOX_WEIGHT = 0.3  # of the shape loss, for a loose box
# In a scene with more words, each has a lower weight, so that a page does not dominate its batch.
MAX_FULL_WEIGHT_WORDS, MIN_WORD_WEIGHT = 12, 0.2


@kernel
def _evaluate_center_line(position: float, length: float, depth: float) -> tuple[complex, complex]:
    """Return a point and the unit tangent of a parabola `depth` below its chord, in the chord's coordinates."""
    tangent = complex(1, -8 * depth * position / length**2)
    return complex(position, depth * (1 - (2 * position / length) ** 2)), tangent / abs(tangent)


@kernel
def _draw_word(maps: Array, quad: Array, curve_offset: float, label_weight: float, word_weight: float) -> None:
    """Write one word's targets. `label_weight` scales its shape loss (0 ignores it), and `word_weight` every loss."""
    center, direction, length, height = measure_quad(quad)
    if min(length, height) <= 0:
        return
    depth, half_line_length = curve_offset * height, max(length - height, 0.0) / 2
    total_height = height + 2 * abs(depth)
    radius_x = (abs(direction.real) * length + abs(direction.imag) * total_height) / 2 + STRIDE
    radius_y = (abs(direction.imag) * length + abs(direction.real) * total_height) / 2 + STRIDE
    kernel_u = max(length / 2 - KERNEL_END_INSET * height, length / 4, STRIDE * 0.6)
    kernel_v = max(KERNEL_HALF_HEIGHT * height, STRIDE * 0.6)
    is_target = label_weight > 0 and MIN_HEIGHT <= height <= MAX_HEIGHT
    # Normalize, so that words count about equally whatever their area.
    weight = word_weight * max(min(TYPICAL_HEIGHT / height, 2.0) * math.sqrt(3 * height / max(length, height / 2)), 0.3)
    top, bottom = int((center.imag - radius_y) / STRIDE), int((center.imag + radius_y) / STRIDE) + 1
    left, right = int((center.real - radius_x) / STRIDE), int((center.real + radius_x) / STRIDE) + 1
    for row in range(max(top, 0), min(bottom, maps.shape[0])):
        for column in range(max(left, 0), min(right, maps.shape[1])):
            point = (complex(column + 0.5, row + 0.5) * STRIDE - center) / direction
            # u: along the chord to the nearest point of the center line; v: normal to that line.
            on_line, tangent = _evaluate_center_line(point.real, length, depth)
            offset = (point - on_line) / tangent
            u, v = point.real + offset.real * tangent.real, offset.imag
            if abs(u) > length / 2 + STRIDE / 2 or abs(v) > height / 2 + STRIDE / 2:
                continue
            cell = maps[row, column]
            if height < TINY_HEIGHT or SMALL_HEIGHT <= height < SMALL_HEIGHT * HEIGHT_TOLERANCE:
                cell[SMALL_WEIGHT] = 0
            elif height < SMALL_HEIGHT:
                cell[OutputChannel.SMALL_TEXT], cell[SMALL_WEIGHT] = 1, word_weight
            if not is_target:
                if cell[OutputChannel.TEXT_KERNEL] == 0 and (
                    label_weight == 0 or MIN_HEIGHT / HEIGHT_TOLERANCE < height < MAX_HEIGHT * HEIGHT_TOLERANCE
                ):
                    cell[KERNEL_WEIGHT] = 0
                if TINY_HEIGHT <= height < SMALL_HEIGHT and cell[SHAPE_WEIGHT] == 0:
                    cell[OutputChannel.LOG_HEIGHT] = math.log(height / TYPICAL_HEIGHT)
                continue
            kernel_value = min(max(min(kernel_u - abs(u), kernel_v - abs(v)) / max(0.12 * height, 1.4) + 0.5, 0.0), 1.0)
            if kernel_value < cell[OutputChannel.TEXT_KERNEL]:
                continue
            line_point, tangent = _evaluate_center_line(min(max(u, -half_line_length), half_line_length), length, depth)
            to_line, doubled = (line_point - point) * direction / height, (tangent * direction) ** 2
            cell[OutputChannel.TEXT_KERNEL] = kernel_value
            cell[OutputChannel.LOG_HEIGHT] = math.log(height / TYPICAL_HEIGHT)
            cell[OutputChannel.LOG_NARROWNESS] = math.log(min(length / height, 1.0))
            cell[OutputChannel.CENTER_OFFSET_X], cell[OutputChannel.CENTER_OFFSET_Y] = to_line.real, to_line.imag
            cell[OutputChannel.COS], cell[OutputChannel.SIN] = doubled.real, doubled.imag
            cell[KERNEL_WEIGHT] = weight
            cell[SHAPE_WEIGHT] = weight * label_weight * (0.1 + kernel_value)


@kernel
def build_target_maps(quads: Array, curve_offset: Array, label_weight: Array, rows: int, columns: int) -> Array:
    """Return targets and loss weights, shape (rows / STRIDE, columns / STRIDE, channels), for the words of a scene."""
    maps = np.zeros((rows // STRIDE, columns // STRIDE, SHAPE_WEIGHT + 1), np.float32)
    maps[:, :, KERNEL_WEIGHT] = maps[:, :, SMALL_WEIGHT] = 1
    word_weight = max(min(MAX_FULL_WEIGHT_WORDS / max(len(quads), 1), 1.0) ** 0.6, MIN_WORD_WEIGHT)
    for word in range(len(quads)):
        _draw_word(maps, quads[word], curve_offset[word], label_weight[word], word_weight)
    return maps
