"""The density of thin strokes on a uniform background: an indicator of small text that needs no network."""

import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.kernels import kernel

STROKE_RADIUS = 6  # bytes to either side of a stroke: two pixels
STROKE_CONTRAST, UNIFORM_CONTRAST = 32, 6  # intensity levels
SAMPLED_ROWS_PER_CELL = 12
UNIFORM_SAMPLES_PER_STROKE = 4  # foliage and gravel also have strokes, but little uniform background


@kernel
def _count_samples(row: Array, stroke_count: Array, uniform_count: Array) -> None:
    """Add the stroke and uniform samples of `row` to the counts. All arithmetic is 8-bit, so that it vectorizes."""
    before, middle, after = row[: -2 * STROKE_RADIUS], row[STROKE_RADIUS:-STROKE_RADIUS], row[2 * STROKE_RADIUS :]
    for index in range(len(middle)):
        low, high = min(before[index], after[index]), max(before[index], after[index])
        lowest, highest = min(low, middle[index]), max(high, middle[index])
        stroke_count[index] += np.uint8(
            max(np.uint8(highest - high), np.uint8(low - lowest)) > np.uint8(STROKE_CONTRAST)
        )
        uniform_count[index] += np.uint8(np.uint8(highest - lowest) < np.uint8(UNIFORM_CONTRAST))


@kernel
def _compute_density(rows: Array, cell_size: int) -> Array:
    """Return the stroke density of each cell of `rows`, an RGB image reshaped to (rows, 3 * columns)."""
    step, span = max(cell_size // SAMPLED_ROWS_PER_CELL, 1), 3 * cell_size
    density = np.zeros((-(-len(rows) // cell_size), -(-rows.shape[1] // span)))
    stroke_count, uniform_count = (
        np.empty(density.shape[1] * span, np.uint8),
        np.empty(density.shape[1] * span, np.uint8),
    )
    for y in range(len(density)):
        stroke_count[:] = uniform_count[:] = 0
        for row in range(y * cell_size, min((y + 1) * cell_size, len(rows)), step):
            _count_samples(rows[row], stroke_count[STROKE_RADIUS:], uniform_count[STROKE_RADIUS:])
        for x in range(density.shape[1]):
            cell = slice(x * span, (x + 1) * span)
            density[y, x] = min(stroke_count[cell].sum(), uniform_count[cell].sum() / UNIFORM_SAMPLES_PER_STROKE) / (
                span * cell_size / step
            )
    return density


def compute_stroke_density(pixels: Pixels, cell_size: int) -> Array:
    """Return the fraction of stroke samples in each cell, limited by the cell's fraction of uniform samples.

    Args:
        pixels: An RGB image.
        cell_size: The side of a square cell, in pixels.

    Returns:
        Shape (ceil(rows / cell_size), ceil(columns / cell_size)).
    """
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1)
    rows.flags.writeable = False  # or Numba would compile twice
    return _compute_density(rows, cell_size)
