"""The scoring stage of the pipeline: from candidates to the words that are reported."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from textloc.core.array_types import Array
from textloc.core.geometry_kernels import measure_quad
from textloc.core.kernels import kernel
from textloc.core.overlap import compute_overlap_ratio, find_overlapping_pairs
from textloc.core.words import Words
from textloc.picture import Picture
from textloc.recognition import RecognitionConfig, Scorer
from textloc.recognition.drop_caps import join_drop_caps
from textloc.recognition.ppocr import PpocrRecognizer
from textloc.recognition.recognition_results import RecognitionResults
from textloc.recognition.score_features import ScoreFeatures, extract_detection_features
from textloc.recognition.scoring import ScoreCalibrator
from textloc.settings import Settings

# Ground-truth edges (left, top, right, bottom) lie beyond the predicted ones by EDGE_OFFSETS pixels, because of blur,
# minus EDGE_INSETS text heights, because large text is predicted downscaled. Fitted to ICDAR 2003's training set.
EDGE_OFFSETS, EDGE_INSETS = (1.0, 1.5, 0.7, 1.1), (0.03, 0.02, 0.04, 0.028)
# A text is withheld if it is below both thresholds. The second spares long texts, which are rarely right throughout.
MIN_TEXT_SCORE, MIN_CHARACTER_PROBABILITY = 0.02, 0.75
MAX_REPEAT_PITCH = 1.5  # text heights; one glyph repeated at a wider pitch is a row of windows or wheels
MAX_DUPLICATE_OVERLAP = 0.6  # the fraction of a word's area inside another word
CHARACTER_PROBABILITY = ScoreFeatures._fields.index("character_probability")


class WordScorer:
    """Scores and filters the candidates of an image. It is the only stage that applies `min_score`.

    Args:
        settings: Provides the calibration file, `min_score` and the fallback `reader`.
        scorer: The thresholds; None to keep the method's own scores.
        config: The recognition settings; None if recognition is disabled.
    """

    def __init__(self, settings: Settings, scorer: Scorer | None, config: RecognitionConfig | None) -> None:
        self._settings, self._scorer, self._box_refinement = settings, scorer, bool(config and config.box_refinement)
        self._fallback_recognizer = PpocrRecognizer(settings.reader) if config and settings.reader else None

    @cached_property
    def calibrator(self) -> ScoreCalibrator:
        """The method's calibration, which a pipeline without a scorer never loads."""
        return ScoreCalibrator.from_settings(self._settings)

    def __call__(self, image: Picture, candidates: Words | RecognitionResults) -> Words:
        """Return the words to report, from the detected or the recognized `candidates` of `image`."""
        image_area = image.width * image.height
        if isinstance(candidates, Words):
            if self._scorer:
                score = self.calibrator.unread(extract_detection_features(candidates, image_area))
                candidates = replace(candidates, score=score)
            return self._filter_words(candidates)
        words = suppress_duplicates(self._filter_words(self._score_results(candidates, image_area)))
        words.text_score[words.text_score == 0] = np.nan
        return self.revise_words(image, join_drop_caps(words))

    def revise_words(self, image: Picture, words: Words) -> Words:
        """Let the fallback `reader`, if there is one, revise the texts of `words` in place. Return them."""
        if self._fallback_recognizer:
            self._fallback_recognizer.revise_words(image, words)
        return words

    def _filter_words(self, words: Words) -> Words:
        if self._scorer is None:
            return words[words.score >= (self._settings.min_score or 0)]
        return words[self._scorer.compute_keep_mask(words.score, words.text_score, self._settings)]

    def _score_results(self, results: RecognitionResults, image_area: float) -> Words:
        """Convert `results` to words. One without a text has the `text_score` 0, or NaN if its script is unknown."""
        score, text_score, features = self.calibrator.compute_scores(results, image_area)
        for row, word in enumerate(results.text):
            if len(word) > 2 and len(set(word)) == 1:
                _, _, length, height = measure_quad(results.quad[row])
                score[row] *= length < MAX_REPEAT_PITCH * height * len(word) or not word.isalnum()
        text = np.array(results.text, object)
        is_illegible = (text_score < MIN_TEXT_SCORE) & (features[:, CHARACTER_PROBABILITY] < MIN_CHARACTER_PROBABILITY)
        is_withheld = (text == "") | is_illegible
        text[is_withheld], text_score[is_withheld] = None, 0
        text_score[results.in_unknown_script] = np.nan
        return replace(
            Words.from_detections(refine_quads(results, features, self._box_refinement), results.line, score),
            text=text,
            text_score=text_score,
            script=np.array(results.script, object),
            curve_offset=np.array([run.line.crop_spec.curve_offset for run in results.run], np.float32),
        )


def refine_quads(results: RecognitionResults, features: Array, box_refinement: bool = True) -> Array:
    """Return final quads (words, 4, 2): the recognizer's, interpolated towards the detector's for illegible text."""
    return _interpolate_quads(results.quad, results.reference_quad, box_refinement * features[:, CHARACTER_PROBABILITY])


@kernel
def _interpolate_quads(quads: Array, reference_quads: Array, weights: Array) -> Array:
    """Return `weights * quads + (1 - weights) * reference_quads`, with the edges moved to the labelling convention."""
    final_quads = np.empty(quads.shape, np.float32)
    for word in range(len(quads)):
        quad = final_quads[word]
        for index in np.ndindex(4, 2):
            quad[index] = weights[word] * quads[word][index] + (1 - weights[word]) * reference_quads[word][index]
        _, direction, length, height = measure_quad(quad)
        size = min(height, 3 * length)
        left, top = EDGE_OFFSETS[0] - EDGE_INSETS[0] * size, EDGE_OFFSETS[1] - EDGE_INSETS[1] * size
        right, bottom = EDGE_OFFSETS[2] - EDGE_INSETS[2] * size, EDGE_OFFSETS[3] - EDGE_INSETS[3] * size
        for corner, offset in enumerate(
            (complex(-left, -top), complex(right, -top), complex(right, bottom), complex(-left, bottom))
        ):
            quad[corner, 0] += (offset * direction).real
            quad[corner, 1] += (offset * direction).imag
    return final_quads


def suppress_duplicates(words: Words) -> Words:
    """Drop the duplicates of words that two overlapping lines both recognized."""
    if len(words) < 2 or words.line[0] == words.line[-1]:
        return words
    return words[
        _compute_unique_mask(words.quad, words.score, *find_overlapping_pairs(words.quad, np.zeros(len(words))))
    ]


@kernel
def _compute_unique_mask(quads: Array, score: Array, first_indices: Array, second_indices: Array) -> Array:
    """Mask out each word that lies inside another of similar height; the lower-scoring one if each does."""
    keep = np.ones(len(quads), np.bool_)
    for pair in range(len(first_indices)):
        first, second = first_indices[pair], second_indices[pair]
        worse, better = (first, second) if score[first] < score[second] else (second, first)
        if (
            keep[worse]
            and keep[better]
            and 0.5 < measure_quad(quads[worse])[3] / max(measure_quad(quads[better])[3], 1.0) < 2
        ):
            keep[worse] = compute_overlap_ratio(quads[worse], 0.0, quads[better], 0.0) < MAX_DUPLICATE_OVERLAP
            keep[better] = (
                not keep[worse] or compute_overlap_ratio(quads[better], 0.0, quads[worse], 0.0) < MAX_DUPLICATE_OVERLAP
            )
    return keep
