"""The coverage of `mask_text` on the 200 street scenes of icdar2015-dev.

    python jobs/benchmarks/masking.py [--data DIR] [--every N]

A legible word is covered if at least half of its pixels have changed.
"""

import argparse
import os
import time
from pathlib import Path

import cv2
import numpy as np
from job.resource_monitor import Measurement, print_table

import textloc
from textloc.evaluation.labels import load_labeled_images
from textloc.io.decoding import open_pages

MIN_COVERED_WORDS, MAX_CHANGED_PIXELS = 0.95, 0.10


def compute_covered_fraction(changed_mask: np.ndarray, quad: np.ndarray) -> float:
    word_mask = cv2.fillPoly(np.zeros(changed_mask.shape, np.uint8), [np.rint(quad).astype(np.int32)], 1)
    return float(changed_mask[word_mask > 0].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=os.environ.get("TEXTLOC_DATA", "."), help="default: $TEXTLOC_DATA")
    parser.add_argument("--every", type=int, default=1, help="use every Nth image")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    textloc.Pipeline(thorough=True).warm_up()
    covered_fractions, changed_fractions, seconds = [], [], 0.0
    for path, labels in load_labeled_images(options.data / "icdar2015-dev")[:: options.every]:
        start_time = time.process_time()
        masked = textloc.mask_text(path)
        seconds += time.process_time() - start_time
        changed_mask = (masked != next(open_pages(path.read_bytes())).get_pixels(1)).any(axis=2)
        changed_fractions.append(changed_mask.mean())
        covered_fractions += [compute_covered_fraction(changed_mask, quad) for quad in labels.quad[~labels.ignore]]
    covered, changed = np.mean(np.array(covered_fractions) >= 0.5), np.mean(changed_fractions)
    print_table(
        [
            Measurement(
                f"Of {len(covered_fractions)} legible words, half covered",
                f"{covered:.1%}",
                "95%",
                covered >= MIN_COVERED_WORDS,
            ),
            Measurement("The same, 90% covered", f"{np.mean(np.array(covered_fractions) >= 0.9):.1%}"),
            Measurement("Pixels changed", f"{changed:.1%}", "10%", changed <= MAX_CHANGED_PIXELS),
            Measurement("CPU ms per image", f"{1000 * seconds / len(changed_fractions):.0f}"),
        ]
    )


if __name__ == "__main__":
    main()
