"""The learned parameters of the `mser` method, and their file `mser.npz`."""

from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from textloc.core.array_types import Array
from textloc.errors import TextlocError
from textloc.methods.mser.boosted_trees import BoostedTrees

ENSEMBLES = ("prefilter", "characters", "links", "breaks", "words")
# The key suffixes in mser.npz of the fields of `BoostedTrees`, in field order.
TREE_KEYS = ("feature", "threshold", "value", "width")


class MserModel(NamedTuple):
    """The field names are the keys of `mser.npz`."""

    prefilter: BoostedTrees  # v1's first stage, on the incremental features only
    characters: BoostedTrees  # v1: whether a region is a character
    links: BoostedTrees  # whether a pair within `pair_intervals` is adjacent on a line
    breaks: BoostedTrees  # whether a gap in a line is a space
    words: BoostedTrees  # the predicted overlap of a candidate with a ground-truth word, 0 to 1
    pair_intervals: Array  # v2: (2, 3), the minimum and maximum of each column of `measure_pairs`
    triplet_intervals: Array  # v3: (2, 5), the same for `measure_text_lines`
    theta: Array  # (): the bound on the distance between any two triplets of a sequence (equation 4)
    margins: Array  # (4,): the margins of a labeled box at left, top, right and bottom, in word heights

    def save(self, path: Path) -> None:
        arrays = self._asdict()
        for name in ENSEMBLES:
            arrays |= {f"{name}.{key}": array for key, array in zip(TREE_KEYS, arrays.pop(name), strict=True)}
        np.savez_compressed(path, **arrays)

    @classmethod
    def load(cls, path: Path) -> "MserModel":
        try:
            with np.load(path) as file:
                ensembles = [BoostedTrees(*(file[f"{name}.{key}"] for key in TREE_KEYS)) for name in ENSEMBLES]
                return cls._make([*ensembles, *(file[name] for name in cls._fields[len(ENSEMBLES) :])])
        except KeyError:
            raise TextlocError(
                f"{path} is for another version of mser: regenerate it with `textloc train mser`"
            ) from None
        except (OSError, EOFError, ValueError, BadZipFile) as error:
            raise TextlocError(f"cannot read the weights in {path}: {error}") from error
