"""The trained models of the method, and their file format."""

from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from textloc.errors import TextlocError
from textloc.methods.crf.mlp import Mlp
from textloc.methods.crf.waldboost import WaldBoost

# The key prefix in crf.npz of each field whose name differs from it.
_STORED_NAMES = {"window_classifier": "windows", "space_classifier": "spaces", "word_scorer": "judge"}


class CrfModel(NamedTuple):
    """crf.npz stores each array of each field under the key `FIELD.ARRAY`."""

    window_classifier: WaldBoost  # whether a window covers text of its size
    prefilter: Mlp  # whether a single stroke is text
    unary: Mlp  # the CRF potential of one stroke
    binary: Mlp  # the CRF potentials of a pair of strokes
    link: Mlp  # whether two strokes are in the same line
    space_classifier: Mlp  # whether a gap in a line is a word boundary
    word_scorer: Mlp  # how well a word proposal matches a real word

    def save(self, path: Path) -> None:
        arrays = {
            _get_stored_key(name, field): array
            for name, component in self._asdict().items()
            for field, array in component._asdict().items()
        }
        np.savez_compressed(path, **arrays)

    @classmethod
    def load(cls, path: Path) -> "CrfModel":
        try:
            with np.load(path) as file:
                return cls._make(
                    component_class._make(file[_get_stored_key(name, field)] for field in component_class._fields)
                    for name, component_class in cls.__annotations__.items()
                )
        except (OSError, EOFError, ValueError, KeyError, BadZipFile) as error:
            raise TextlocError(f"cannot read the weights in {path}: {error}") from error


def _get_stored_key(component_name: str, array_name: str) -> str:
    return f"{_STORED_NAMES.get(component_name, component_name)}.{array_name}"
