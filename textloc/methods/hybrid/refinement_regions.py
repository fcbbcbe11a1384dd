"""The regions of a detection pass that need a refinement pass, because their text is too small to resolve."""

import math
from enum import IntEnum

import numpy as np

from textloc.core.array_types import Array
from textloc.core.kernels import kernel
from textloc.methods.hybrid.connected_components import find_components, set_row
from textloc.methods.hybrid.output_channels import STRIDE, TYPICAL_HEIGHT, OutputChannel

MIN_CELL_COUNT = 2
CLEAR_LOGIT = 2.5  # of a word's most confident cell
UNCERTAIN_HEIGHT_FACTOR = 1.6  # on the required height, for a word below CLEAR_LOGIT
PASS_OVERHEAD_PIXELS = 1500  # the fixed cost of a pass; two regions are merged if that adds fewer pixels


class RegionColumn(IntEnum):
    """The columns of an array of regions. The first four are a box, in pixels of the pass."""

    LOG_HEIGHT = 4  # the mean over its text
    WEIGHT = 5  # the amount of text, in cells


@kernel
def find_unresolved_regions(maps: Array, min_height: float, weak_logit: float, confident_logit: float) -> Array:
    """Return the regions (n, 6) of activations above `weak_logit` whose text is under `min_height` pixels high.

    The result is empty unless some cells exceed `confident_logit`: weak activations are often text in an image that
    has other text, and seldom otherwise.
    """
    # A strided view, like that of `decode_words`, so that `find_components` compiles once.
    text_logit = np.empty((maps.shape[0], maps.shape[1], 1), np.float32)[:, :, 0]
    for y in range(maps.shape[0]):
        for x in range(maps.shape[1]):
            text_logit[y, x] = max(
                maps[y, x, OutputChannel.SMALL_TEXT.value], maps[y, x, OutputChannel.TEXT_KERNEL.value]
            )
    cells, ends = find_components(text_logit, weak_logit)
    output, count, confident_count = np.empty((len(ends) - 1, 6)), 0, 0
    for component in range(len(output)):
        (y0, x0), x1, y1 = text_logit.shape, 0, 0
        weight = log_height = 0.0
        peak_logit = -np.inf
        for cell in cells[ends[component] : ends[component + 1]]:
            y, x = divmod(cell, text_logit.shape[1])
            x0, y0, x1, y1 = min(x0, x), min(y0, y), max(x1, x + 1), max(y1, y + 1)
            probability = 1 / (1 + math.exp(-text_logit[y, x]))
            weight, log_height = (
                weight + probability,
                log_height + probability * maps[y, x, OutputChannel.LOG_HEIGHT.value],
            )
            peak_logit, confident_count = (
                max(peak_logit, maps[y, x, OutputChannel.TEXT_KERNEL.value]),
                confident_count + (text_logit[y, x] > confident_logit),
            )
        height = TYPICAL_HEIGHT * math.exp(log_height / weight)
        required_height = min_height if peak_logit > CLEAR_LOGIT else min_height * UNCERTAIN_HEIGHT_FACTOR
        if height < required_height and ends[component + 1] - ends[component] >= MIN_CELL_COUNT:
            box = float(x0 * STRIDE), float(y0 * STRIDE), float(x1 * STRIDE), float(y1 * STRIDE)
            set_row(output[count], (*box, math.log(height), weight))
            count += 1
    return output[: count if confident_count >= MIN_CELL_COUNT else 0]


@kernel
def merge_regions(regions: Array, margin: float) -> Array:
    """Return disjoint regions that cover `regions` (n, 6), padded by `margin` pixels in y and twice that in x."""
    output, count = np.empty_like(regions), 0
    for region in regions:
        x0, y0, x1, y1, log_height, weight = region
        x0, y0, x1, y1 = x0 - 2 * margin, y0 - margin, x1 + 2 * margin, y1 + margin
        index = count - 1
        while index >= 0:
            left, top, right, bottom, other_log_height, other_weight = output[index]
            union_area = (max(x1, right) - min(x0, left)) * (max(y1, bottom) - min(y0, top))
            added_area = union_area - (x1 - x0) * (y1 - y0) - (right - left) * (bottom - top)
            if added_area < PASS_OVERHEAD_PIXELS or (x0 < right and left < x1 and y0 < bottom and top < y1):
                x0, y0, x1, y1 = min(x0, left), min(y0, top), max(x1, right), max(y1, bottom)
                weight += other_weight
                log_height += (other_log_height - log_height) * other_weight / weight
                count -= 1
                for column in range(output.shape[1]):
                    output[index, column] = output[count, column]
                index = count
            index -= 1
        set_row(output[count], (x0, y0, x1, y1, log_height, weight))
        count += 1
    return output[:count]
