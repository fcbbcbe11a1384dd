"""Hard negative mining: false detections of the shipped networks in images without text."""

import cv2
import numpy as np

from textloc.core.array_types import Array, Pixels
from textloc.methods.hybrid import Hybrid
from textloc.picture import ArrayPicture
from textloc.pipeline import Pipeline
from textloc.recognition import RecognitionConfig

PERMISSIVE_METHOD = Hybrid(min_kernel_score=0.3, min_peak_score=0)
SCALES = (0.45, 1.0, 1.8)
MAX_SCORE, MAX_TEXT_SCORE = 0.7, 0.4  # above either, a line may be true text


def mine_hard_negatives(pixels: Pixels) -> tuple[Array, Array]:
    """Return the quads (n, 4, 2) and scores (n,) of the false detections in an RGB image, at several scales."""
    process_image = (
        Pipeline(min_score=0).with_parts(method=PERMISSIVE_METHOD, readers=RecognitionConfig(second_pass=False)).load()
    )
    quads, scores = [], []
    for scale in SCALES:
        words = process_image(ArrayPicture(np.asarray(cv2.resize(pixels, None, None, scale, scale, cv2.INTER_AREA))))
        is_legible = np.array([len(text or "") > 1 for text in words.text], bool) & (words.text_score > MAX_TEXT_SCORE)
        words = words[~np.isin(words.line, words.line[is_legible | (words.score > MAX_SCORE)])]
        quads.append(words.quad / scale)
        scores.append(words.score)
    return np.concatenate(quads), np.concatenate(scores)
