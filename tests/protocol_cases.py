"""Seeded images with the cases on which protocols differ: splits, merges, duplicates, misses and ignored words."""

import random

import numpy as np

from textloc.core.geometry import boxes_to_quads
from textloc.evaluation.labels import Labels


def make_protocol_case(seed, slant=0):
    """Labels and detections in whole pixels. `slant` moves each corner by up to that much."""
    random_value = random.Random(seed).random

    def draw_integer(low, high):
        return low + int(random_value() * (high - low + 1))

    labels, detections = [], []
    for row in range(draw_integer(0, 3)):
        left, top = draw_integer(20, 40), 20 + 34 * row + draw_integer(0, 6)
        for _ in range(draw_integer(1, 4)):
            right, bottom = left + draw_integer(40, 90), top + 30
            labels.append([left, top, right, bottom])
            split_x = draw_integer(left + 16, right - 16)
            alternatives = [
                [],
                [(left, right)],
                [(left, right)],
                [(left, split_x), (split_x, right)],
                [(left, right + 70)],
                [(left, right)] * 2,
            ]
            for start, stop in alternatives[draw_integer(0, 5)]:
                detections.append([edge + draw_integer(-3, 3) for edge in (start, top, stop, bottom)])
            left = right + draw_integer(0, 12)

    def make_quads(boxes):
        corners = boxes_to_quads(np.reshape(boxes, (-1, 4)))
        return corners + np.float32([draw_integer(-slant, slant) for _ in range(corners.size)]).reshape(corners.shape)

    ignore = np.array([random_value() < 0.15 for _ in labels], bool)
    return Labels(make_quads(labels), np.full(len(labels), "word", object), ignore), make_quads(detections)
