import json

import numpy as np
import pytest

from textloc import TextlocError
from textloc.recognition.score_features import ScoreFeatures
from textloc.recognition.scoring import SPARSE_FILE_KEYS, LogisticModel, ScoreCalibrator

ALL_TERMS = LogisticModel(np.arange(len(ScoreFeatures._fields), dtype=float), -1.0).to_json()


def load_calibrator(path, terms):
    path.write_text(json.dumps({"hybrid": dict.fromkeys(ScoreCalibrator._fields, terms)}))
    return ScoreCalibrator.from_file(path, "hybrid")


def test_calibration_round_trips(tmp_path):
    assert load_calibrator(tmp_path / "calibration.json", ALL_TERMS).text.to_json() == ALL_TERMS


def test_sparse_calibration_keys_map_to_features(tmp_path):
    assert set(SPARSE_FILE_KEYS.values()) <= set(ALL_TERMS)
    model = load_calibrator(tmp_path / "calibration.json", {"found_odds": 2.0, "moved": -1.5, "bias": 0.5}).word
    assert {key: weight for key, weight in model.to_json().items() if weight} == {
        "detection_odds": 2.0,
        "corner_shift": -1.5,
        "bias": 0.5,
    }


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (ALL_TERMS | {"sharpness": 1.0}, "unknown keys: sharpness"),
        ({key: weight for key, weight in ALL_TERMS.items() if key != "is_empty"}, "missing keys: is_empty"),
        ({"found_odds": 1.0, "other_script": 1.0, "bias": 0.0}, "unknown keys: other_script"),
        ({"found_odds": 1.0}, "missing keys: bias"),
    ],
)
def test_calibration_rejects_unknown_and_missing_keys(tmp_path, terms, message):
    with pytest.raises(TextlocError, match=message):
        load_calibrator(tmp_path / "calibration.json", terms)
