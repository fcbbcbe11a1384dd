"""Text recognition and word scoring, shared by all detection methods.

This module defines the two pipeline components and imports no model code. `recognizer.TextRecognizer` and
`postprocessing.WordScorer` load the weights and run them.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from textloc.core.array_types import Array
from textloc.recognition.ppocr_files import resolve_model_path
from textloc.recognition.scripts import FIRST_PASS_SPEC, SECOND_PASS_SPECS
from textloc.settings import Settings


@dataclass(frozen=True, kw_only=True)
class RecognitionConfig:
    """The pipeline component `readers`. Each boolean field disables one stage, for ablation studies."""

    # The second pass takes words whose first-pass `score` and `text_score` are within these bounds.
    second_pass_min_score: float = 0.2
    second_pass_max_text_score: float = 0.85
    language_model_weight: float = 0.5  # of a text's surprisal, relative to the recognizers' log probability
    straightening: bool = True
    word_splitting: bool = True
    second_pass: bool = True
    retries: bool = True
    language_model: bool = True
    box_refinement: bool = True

    def weights(self, settings: Settings) -> dict[str, Path]:
        """Return the path of every model file that recognition may open, by name."""
        file_names = (spec.file_name for spec in (FIRST_PASS_SPEC, *SECOND_PASS_SPECS.values()))
        fallback_paths = {} if settings.reader is None else {"ppocr": resolve_model_path(settings.reader)}
        return settings.get_model_paths(*file_names, "vocabulary.npz") | fallback_paths


@dataclass(frozen=True, kw_only=True)
class Scorer:
    """The pipeline component `scorer`: thresholds that select the reported words by their calibrated scores."""

    # A candidate's weighted odds are the odds of its `score` times `1 + text_score_weight * text_score ** 2`. A legible
    # word thus needs a lower `score` than an illegible one, which is of little use even if it is a true word.
    text_score_weight: float = 3.5
    min_weighted_odds: float = 2.6
    min_score: float = 0.5  # of a word without a `text_score`
    min_thorough_score: float = 0.1
    # Unlike the validation sets, most images of an archive have no text. So an image yields words only if the weighted
    # odds of its candidates with at least `min_supporting_score` sum to `min_weighted_odds`.
    min_supporting_score: float = 0.25
    min_detection_only_odds: float = 4.2  # the required sum when no recognizer rejects false detections

    def weights(self, settings: Settings) -> dict[str, Path]:
        """Return the path of the calibration file, by name."""
        return settings.get_model_paths("calibration.json")

    def compute_keep_mask(self, score: Array, text_score: Array, settings: Settings) -> Array:
        """Return a boolean mask of the candidates of one image that pass the score thresholds.

        Args:
            score: Detection probabilities, shape (n,), in [0, 1].
            text_score: Recognition probabilities, shape (n,); NaN if recognition is off or the script is unsupported.
            settings: Provides `min_score`, `thorough` and `read`.
        """
        min_score = self.min_thorough_score if settings.thorough and settings.min_score is None else settings.min_score
        if min_score is not None and min_score < self.min_score:
            return score >= min_score
        odds = score / np.maximum(1 - score, 1e-6) * (1 + self.text_score_weight * np.nan_to_num(text_score) ** 2)
        default_mask = np.where(np.isnan(text_score), score >= self.min_score, odds >= self.min_weighted_odds)
        keep_mask = default_mask if min_score is None else score >= min_score
        min_total_odds = self.min_weighted_odds if settings.read else self.min_detection_only_odds
        return keep_mask & (odds[score >= self.min_supporting_score].sum() >= min_total_odds)
