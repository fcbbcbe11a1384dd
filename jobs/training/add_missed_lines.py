"""Add to model-labelled images the lines of their original ground truth that the model did not recognize.

    python jobs/training/add_missed_lines.py OUTPUT_DIRECTORY SOURCE_DIRECTORY

Most are vertical or steep. Without them, the detection network would learn that such text is background.
"""

import sys
from pathlib import Path

import numpy as np
from label_files import write_labels

from textloc.evaluation.labels import load_labeled_images
from textloc.evaluation.overlaps import compute_quad_overlaps

MIN_RECOGNIZED_FRACTION = 0.2  # of a line's area


def main(output_directory: Path, source_directory: Path) -> None:
    line_labels = {path.stem: lines for path, lines in load_labeled_images(source_directory)}
    for path, words in load_labeled_images(output_directory):
        if (lines := line_labels.get(path.stem)) is None:
            continue
        pairs = compute_quad_overlaps(lines.quad, words.quad)
        recognized_fraction = np.bincount(
            pairs.label_index,
            pairs.intersection_area / pairs.label_area * ~words.ignore[pairs.detection_index],
            len(lines),
        )
        missed = recognized_fraction < MIN_RECOGNIZED_FRACTION
        ignored_rows = pairs.detection_index[
            (missed & ~lines.ignore)[pairs.label_index] & words.ignore[pairs.detection_index]
        ]
        selections = (words, np.setdiff1d(range(len(words)), ignored_rows).astype(int)), (lines, np.flatnonzero(missed))
        rows = (
            (labels.quad[row], "###" if labels.ignore[row] else labels.text[row] or "")
            for labels, indices in selections
            for row in indices
        )
        write_labels(output_directory, path, rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
