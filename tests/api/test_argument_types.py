from pathlib import Path

import numpy as np
import pytest

import textloc
from textloc import TextlocError

PIXELS = np.zeros((8, 8, 3), np.uint8)
# For each public callable: valid values of its required parameters, and values of the wrong type.
CASES = {
    "Pipeline": (
        {},
        {"method": 5, "read": "no", "thorough": [], "min_score": [], "lexicon": [5], "models": 5, "reader": 5},
    ),
    "detect": ({"image": PIXELS}, {"image": 5, "lexicon": 5, "pdf_text": 5}),
    "detect_batch": ({"images": []}, {"images": None, "image_column": 5}),
    "recognize_text": ({"image": PIXELS}, {"image": None, "boxes": 5}),
    "mask_text": ({"image": PIXELS}, {"image": [PIXELS], "words": 5, "style": 5, "padding": "1", "page": 0.5}),
    "annotate": (
        {"source": "photos", "out": "out"},
        {"source": 5, "out": 5, "workers": "2", "timeout": "9", "keep": 5, "client": "tcp", "pipeline": "crf"},
    ),
    "search": ({"out": "out", "query": "exit"}, {"out": None, "query": 5, "limit": "9", "exact": "no"}),
    "report": ({"out": "out"}, {"out": 5, "truth": 5, "to": 5, "images": "9"}),
    "draw": ({"source": PIXELS}, {"source": 5, "words": 5, "page": "1"}),
    "export": ({"out": "out", "format": "csv"}, {"out": 5, "format": 5, "to": 5, "overwrite": "no"}),
    "evaluate": ({"out": "out", "truth": "gt"}, {"out": 5, "truth": None, "protocol": 5, "workers": 1.5, "client": 5}),
}


def test_every_public_function_is_covered():
    assert CASES.keys() == set(textloc.__all__) - {"BATCH_SCHEMA", "TextlocError"}


@pytest.mark.parametrize("function", CASES)
def test_wrong_type_error_names_parameter(function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    valid_arguments, invalid_arguments = CASES[function]
    for name, value in (invalid_arguments | {"no_such_option": 1}).items():
        with pytest.raises(TextlocError, match=rf"^(unknown (parameter ')?)?{name}\b"):
            getattr(textloc, function)(**valid_arguments | {name: value})
    assert not list(Path().iterdir())


def test_numpy_scalars_and_none_are_accepted():
    pipeline = textloc.Pipeline(None, thorough=np.True_, min_score=np.float32(0.5), read=None)
    assert pipeline.settings == textloc.Pipeline(thorough=True, min_score=0.5).settings
    assert textloc.mask_text(PIXELS, [], None, page=np.int64(0)).shape == PIXELS.shape
