"""The validation split. It depends only on file names, so it is stable as data is added."""

import zlib
from pathlib import Path

# Images 1 to 200 of ICDAR 2015's test split, which are never trained on.
VALIDATION_DIRECTORY = "icdar2015-dev"


def is_held_out(name: str, modulus: int) -> bool:
    return zlib.crc32(name.encode()) % modulus == 0


def is_validation(path: str | Path) -> bool:
    """Return whether an image is for validation: all of `icdar2015-dev`, and a fixed fifth of any other set."""
    path = Path(path)
    return VALIDATION_DIRECTORY in path.parts or is_held_out(path.name, 5)
