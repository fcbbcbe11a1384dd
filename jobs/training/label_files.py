"""Writing ICDAR 2015 labels without textloc, which RapidOCR's environment lacks."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np


def write_labels(output_directory: Path, image_path: Path, words: Iterable[tuple[np.ndarray, str]]) -> None:
    """Write the label file of `image_path`. Each of `words` is a quad and its text."""
    rows = (",".join([*(f"{value:.0f}" for value in quad.ravel()), text]) for quad, text in words)
    (output_directory / f"gt_{image_path.stem}.txt").write_text("\n".join(rows), encoding="utf-8")
