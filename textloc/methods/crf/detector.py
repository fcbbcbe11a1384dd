"""The stages of the method, in the order of the paper's figure 1."""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.core.words import Words
from textloc.methods.crf.hog import BORDER, WINDOW
from textloc.methods.crf.line_grouping import group_lines
from textloc.methods.crf.model import CrfModel
from textloc.methods.crf.region_merging import SegmentationLayers
from textloc.methods.crf.regions import TextMaps, estimate_text_maps
from textloc.methods.crf.strokes import Strokes, find_strokes, segment_layers
from textloc.methods.crf.verification import CrfGraph, build_crf_graph, infer_log_odds
from textloc.methods.crf.word_grouping import propose_words, select_words
from textloc.picture import Picture

# An image is downscaled to TARGET_PIXELS, but by at most a factor of 2 per axis unless it would exceed MAX_PIXELS.
TARGET_PIXELS = 640 * 480
MAX_PIXELS = 1280 * 960
MIN_SIDE = WINDOW - 2 * BORDER


class StageOutputs(NamedTuple):
    """The output of each stage. Coordinates refer to `pixels`, except those of `words`."""

    pixels: Pixels  # the image at the working resolution
    maps: TextMaps
    layers: SegmentationLayers
    candidates: Strokes
    field: CrfGraph
    log_odds: Array  # each stroke of `field`: log odds of being text
    lines: list[Array]  # indices into the strokes of `field`
    words: Words  # in the coordinates of the input image


def run_stages(image: Picture, model: CrfModel) -> StageOutputs:
    """Detect the words of `image` and return every intermediate result."""
    pixels = get_working_pixels(image)
    maps = estimate_text_maps(pixels, model.window_classifier)
    layers = segment_layers(pixels, maps)
    candidates = find_strokes(pixels, maps, layers)
    graph = build_crf_graph(candidates, model.prefilter)
    log_odds = infer_log_odds(graph, model.unary, model.binary)
    lines = group_lines(graph, log_odds, model.link)
    words = select_words(propose_words(graph, log_odds, lines, model.space_classifier), model.word_scorer)
    scale = np.array([image.width / pixels.shape[1], image.height / pixels.shape[0]], np.float32)
    return StageOutputs(
        pixels, maps, layers, candidates, graph, log_odds, lines, replace(words, quad=words.quad * scale)
    )


def get_working_pixels(image: Picture) -> Pixels:
    """Return `image` at the working resolution. A side shorter than MIN_SIDE is stretched to it."""
    area = image.width * image.height
    scale = min(1.0, max(0.5, math.sqrt(TARGET_PIXELS / area)), math.sqrt(MAX_PIXELS / area))
    size = max(round(image.width * scale), MIN_SIDE), max(round(image.height * scale), MIN_SIDE)
    return np.asarray(cv2.resize(image.get_pixels(scale), size, interpolation=cv2.INTER_AREA))
