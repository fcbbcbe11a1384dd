"""Model-label photographs whose own labels are partial, or are lines without transcriptions.

    python jobs/training/label_with_rapidocr.py OUT DIRECTORY...

Run it in an environment that has rapidocr. OUT gets a copy of each photograph and its words in the ICDAR 2015 format.
A line with a score below MIN_SCORE becomes an ignored region.
"""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from label_files import write_labels
from rapidocr import RapidOCR

MIN_SCORE = 0.9
# RapidOCR's boxes extend about this fraction of their height above and below the glyphs.
BOX_MARGIN = 0.13
LAST_LATIN = "\u20bf"


def shrink_quad(quad: np.ndarray) -> np.ndarray:
    return quad + BOX_MARGIN * (quad[::-1] - quad)


def predict_labels(engine: RapidOCR, path: Path) -> Iterator[tuple[np.ndarray, str]]:
    result = engine(str(path), return_word_box=True)
    if result.boxes is None:
        return
    for quad, text, score, words in zip(result.boxes, result.txts, result.scores, result.word_results, strict=False):
        upright = abs(quad[1, 0] - quad[0, 0]) > 0.6 * abs(quad[3, 1] - quad[0, 1])
        if score < MIN_SCORE or len(text) < 2 or not upright:
            yield quad, "###"
        elif max(text) > LAST_LATIN or " " not in text:
            yield shrink_quad(quad), text
        elif [word for word, _, _ in words] == text.split():
            yield from ((shrink_quad(np.array(box, float)), word) for word, _, box in words)
        else:
            yield quad, "###"


def main(output_directory: Path, directories: list[Path]) -> None:
    engine = RapidOCR(
        params={
            "Global.text_score": 0.3,
            "Global.log_level": "error",
            "Det.limit_type": "max",
            "Det.limit_side_len": 1024,
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
        }
    )
    output_directory.mkdir(parents=True, exist_ok=True)
    for path in sorted(
        path for directory in directories for path in directory.rglob("*") if path.suffix.lower() == ".jpg"
    ):
        shutil.copyfile(path, output_directory / f"{path.stem}.jpg")
        write_labels(output_directory, path, predict_labels(engine, path))


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(directory) for directory in sys.argv[2:]])
