"""The hash that identifies words in `vocabulary.npz`, and a membership test that needs no Numba."""

from functools import cache, reduce
from typing import Any

import numpy as np

from textloc.core.array_types import Array
from textloc.settings import SHIPPED_MODELS

WORD_SEED = 0x811C9DC5


def update_hash(key: Any, code: int) -> Any:
    """Apply one step of FNV-1a to the 32-bit `key`, followed by an xorshift. The language model compiles this."""
    key = ((key ^ np.int64(code)) * 0x01000193) & 0xFFFFFFFF
    return key ^ (key >> 15)


def is_known_word(word: str) -> bool:
    """Return whether the shipped vocabulary contains the left-to-right `word`, ignoring case."""
    keys, key = _load_keys(), np.uint32(reduce(update_hash, map(ord, word.lower()), WORD_SEED))
    return bool(keys.take(keys.searchsorted(key), mode="clip") == key)


@cache
def _load_keys() -> Array:
    with np.load(SHIPPED_MODELS / "vocabulary.npz") as arrays:
        return np.cumsum(arrays["steps"], dtype=np.uint32)
