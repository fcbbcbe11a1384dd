"""Regression of a word's center line and height from the predictions of the cells of its text kernel."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.methods.hybrid.output_channels import STRIDE, TYPICAL_HEIGHT, OutputChannel

END_SOFTNESS = 0.08  # heights; the temperature of the soft maximum that estimates a word's end
# In heights. Ascenders and descenders curve a straight word's points slightly, and short words are unreliable.
MIN_CURVE_OFFSET, MIN_CURVED_LENGTH = 0.25, 1.2
MIN_LOG_SIZE = -4.0  # of a size; badly trained weights could otherwise predict zero


class CenterLine(NamedTuple):
    """A word, in pixels of the model's input. Points are complex numbers."""

    start: complex  # of its center line
    stop: complex
    height: float
    curve_offset: float  # in heights
    score: float


@kernel
def _predict_points(maps: Array, cells: Array) -> tuple[Array, Array, Array]:
    """Return each cell's predicted center line point (complex), its weight, and the weighted mean of the channels."""
    points, weights, mean = np.empty(len(cells), np.complex128), np.empty(len(cells)), np.zeros(maps.shape[2])
    total = 0.0
    for index in range(len(cells)):
        row, column = divmod(cells[index], maps.shape[1])
        cell = maps[row, column]
        probability = 1 / (1 + math.exp(-cell[OutputChannel.TEXT_KERNEL.value]))
        offset = complex(cell[OutputChannel.CENTER_OFFSET_X.value], cell[OutputChannel.CENTER_OFFSET_Y.value])
        points[index] = complex(column + 0.5, row + 0.5) * STRIDE + offset * TYPICAL_HEIGHT * math.exp(
            cell[OutputChannel.LOG_HEIGHT.value]
        )
        weights[index] = probability * probability
        total += weights[index]
        for channel in range(len(mean)):
            mean[channel] += weights[index] * (
                probability if channel == OutputChannel.TEXT_KERNEL.value else cell[channel]
            )
    for index in range(len(cells)):
        weights[index] /= total
    for channel in range(len(mean)):
        mean[channel] /= total
    return points, weights, mean


@kernel
def _estimate_end(points: Array, weights: Array, sign: float) -> float:
    """Return the soft maximum (`sign` 1) or soft minimum (`sign` -1) of the real parts of `points`."""
    max_position, position_sum, total = -np.inf, 0.0, 0.0
    for point in points:
        max_position = max(max_position, sign * point.real)
    for index in range(len(points)):
        weight = weights[index] * math.exp((sign * points[index].real - max_position) / END_SOFTNESS)
        position_sum, total = position_sum + weight * points[index].real, total + weight
    return position_sum / total


@kernel
def _fit_parabola(points: Array, weights: Array) -> tuple[float, float, float]:
    """Return the weighted least-squares (a, b, c) of y = a + b x + c x^2, for `points` whose mean is 0."""
    x2 = x3 = x4 = xy = x2y = 0.0
    for index in range(len(points)):
        x, y, weight = points[index].real, points[index].imag, weights[index]
        x2, x3, x4 = x2 + weight * x**2, x3 + weight * x**3, x4 + weight * x**4
        xy, x2y = xy + weight * x * y, x2y + weight * x**2 * y
    c = (x2y - xy * x3 / x2) / (x4 - x2**2 - x3**2 / x2 + 1e-3)
    return -c * x2, (xy - c * x3) / x2, c


@kernel
def regress_center_line(maps: Array, cells: Array) -> CenterLine:
    """Fit a word's center line to the text kernel `cells`, given as flat indices into `maps`."""
    points, weights, mean = _predict_points(maps, cells)
    height = TYPICAL_HEIGHT * math.exp(max(mean[OutputChannel.LOG_HEIGHT.value], MIN_LOG_SIZE))
    center = spread = 0j
    for index in range(len(points)):
        center += weights[index] * points[index]
    for index in range(len(points)):
        points[index] = (points[index] - center) / height
        spread += weights[index] * points[index] * points[index]
    # The points' principal axis outweighs the predicted direction as the word gets longer. Both are doubled angles.
    direction = cmath.rect(
        1.0, cmath.phase(complex(mean[OutputChannel.COS.value], mean[OutputChannel.SIN.value]) + 2 * spread) / 2
    )
    for index in range(len(points)):
        points[index] *= direction.conjugate()
    first, last = _estimate_end(points, weights, -1.0), _estimate_end(points, weights, 1.0)
    overhang = math.exp(min(max(mean[OutputChannel.LOG_NARROWNESS.value], MIN_LOG_SIZE), 0.0)) / 2
    a, b, c = _fit_parabola(points, weights) if last - first >= MIN_CURVED_LENGTH else (0.0, 0.0, 0.0)
    first, last = first - overhang, last + overhang
    curve_offset = -c * ((last - first) / 2) ** 2
    if abs(curve_offset) < MIN_CURVE_OFFSET:
        a = b = c = curve_offset = 0.0
    start, stop = complex(first, a + b * first + c * first**2), complex(last, a + b * last + c * last**2)
    unit = direction * height
    return CenterLine(
        center + start * unit, center + stop * unit, height, curve_offset, mean[OutputChannel.TEXT_KERNEL.value]
    )
