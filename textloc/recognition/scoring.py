"""Calibrated scores: the probability that a candidate is a word (`score`), and that its text is right (`text_score`).

Both are logistic models of `ScoreFeatures`, fitted to validation data by `textloc train calibration`.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.errors import TextlocError
from textloc.recognition.recognition_results import RecognitionResults
from textloc.recognition.score_features import ScoreFeatures, extract_features
from textloc.settings import Settings

# The keys that releases up to 0.3 store in calibration.json, and their features. Such a file omits weights of 0.
SPARSE_FILE_KEYS = {
    "found_odds": "detection_odds",
    "text_odds": "text_odds",
    "cjk": "cjk_probability",
    "complex": "complex_probability",
    "unknown_script": "unknown_script_probability",
    "other_length": "non_european_length",
    "spelling_odds": "decoding_odds",
    "cjk_spelling": "cjk_decoding_odds",
    "complex_spelling": "complex_decoding_odds",
    "character_chance": "character_probability",
    "log_characters": "log_letter_count",
    "legible_length": "legible_length",
    "lone_character": "is_single_letter",
    "clear_symbol": "short_text_clarity",
    "clear_number": "number_clarity",
    "plain_strokes": "has_only_simple_glyphs",
    "no_letter": "has_no_letter",
    "no_character": "is_empty",
    "known": "in_vocabulary",
    "log_relative_height": "log_relative_height",
    "moved": "corner_shift",
    "company": "confident_context",
    "on_page": "page_context",
    "clear_on_page": "page_clarity",
    "in_sure_line": "in_confident_line",
    "bias": "bias",
}


class LogisticModel(NamedTuple):
    """A logistic regression over `ScoreFeatures`."""

    weights: Array
    bias: float

    @classmethod
    def from_json(cls, terms: dict[str, float]) -> "LogisticModel":
        """Build the model from the `bias` and a weight for every feature, or from the keys of SPARSE_FILE_KEYS.

        Raises:
            ValueError: A key is missing or unknown.
        """
        if "found_odds" in terms:
            zero_weights = dict.fromkeys(ScoreFeatures._fields, 0.0)
            terms = zero_weights | {SPARSE_FILE_KEYS.get(key, key): weight for key, weight in terms.items()}
        expected_keys = {*ScoreFeatures._fields, "bias"}
        for problem, keys in ("unknown", terms.keys() - expected_keys), ("missing", expected_keys - terms.keys()):
            if keys:
                raise ValueError(f"{problem} keys: {', '.join(sorted(keys))}")
        return cls(np.array([terms[name] for name in ScoreFeatures._fields], float), float(terms["bias"]))

    def to_json(self) -> dict[str, float]:
        return dict(zip(ScoreFeatures._fields, self.weights.tolist(), strict=True)) | {"bias": self.bias}

    def __call__(self, features: Array) -> Array:
        """Return the float32 probability for each row of `features` (n, FEATURE_COUNT)."""
        return (1 / (1 + np.exp(-(features @ self.weights + self.bias)))).astype(np.float32)


class ScoreCalibrator(NamedTuple):
    """The models of one detection method. The field names are keys of calibration.json."""

    word: LogisticModel  # gives `score`
    text: LogisticModel  # gives `text_score`
    unread: LogisticModel  # gives `score` without recognition

    @classmethod
    def from_file(cls, path: Path, method: str) -> "ScoreCalibrator":
        """Load the models of `method`.

        Raises:
            TextlocError: The file lacks a model, or a model has a missing or unknown key.
        """
        try:
            models = json.loads(path.read_text(encoding="utf-8"))[method]
            return cls(*(LogisticModel.from_json(models[name]) for name in cls._fields))
        except (KeyError, TypeError, ValueError) as error:
            cause = f"missing key {error}" if isinstance(error, KeyError) else error
            raise TextlocError(
                f"invalid calibration file '{path}' for method '{method}': {cause}; "
                "regenerate it with `textloc train calibration`"
            ) from error

    @classmethod
    def from_settings(cls, settings: Settings) -> "ScoreCalibrator":
        return cls.from_file(settings.get_model_path("calibration.json"), settings.method)

    def compute_scores(self, results: RecognitionResults, image_area: float) -> tuple[Array, Array, Array]:
        """Return each word's `score`, `text_score` and features, for an image of `image_area` pixels."""
        features = extract_features(results, image_area)
        return self.word(features), self.text(features), features
