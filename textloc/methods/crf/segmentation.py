"""Stroke segmentation (section IV): group pixels into regions of uniform color with a scale-adaptive threshold."""

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.methods.crf.graph_segmentation import segment_graph

K = 30.0  # equation 4, for weights in grey levels
MIN_REGION_AREA = 5  # pixels
# Each channel is normalized to this standard deviation; the floor avoids amplifying the noise of a blank image.
REFERENCE_DEVIATION = 50.0
DEVIATION_FLOOR = 10.0


def sharpen_edges(pixels: Pixels) -> Array:
    """Replace each value by the nearer of the minimum and maximum of its 3x3 neighborhood.

    A blurred edge is a ramp of small steps, through which a stroke would merge with its background.
    """
    footprint = np.ones((3, 3), np.uint8)
    low, high = cv2.erode(pixels, footprint), cv2.dilate(pixels, footprint)
    return cv2.copyTo(low, cv2.compare(cv2.subtract(pixels, low), cv2.subtract(high, pixels), cv2.CMP_LT), high)


def compute_edge_weights(pixels: Pixels) -> Array:
    """Return the normalized color differences (rows, columns, 2) to each pixel's right and lower neighbor."""
    gains = REFERENCE_DEVIATION / 3 / (cv2.meanStdDev(pixels)[1].T + DEVIATION_FLOOR)
    padded = cv2.copyMakeBorder(pixels, 0, 1, 0, 1, cv2.BORDER_REPLICATE)
    return cv2.merge(
        [cv2.transform(cv2.absdiff(pixels, shifted), gains) for shifted in (padded[:-1, 1:], padded[1:, :-1])]
    )


def segment_image(pixels: Pixels, scale_map: Array) -> tuple[Array, int]:
    """Return the region labels (rows, columns) and the region count. `scale_map` is resized to the size of `pixels`."""
    tolerance = cv2.resize(K * scale_map, pixels.shape[1::-1])
    return segment_graph(compute_edge_weights(pixels), tolerance, MIN_REGION_AREA)
