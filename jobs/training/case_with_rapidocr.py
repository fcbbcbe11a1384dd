"""Give the transcriptions of receipts, which are all in capitals, the letter case that is printed.

    python jobs/training/case_with_rapidocr.py OUT RECEIPTS

Run it in an environment that has rapidocr. OUT gets a copy of each scan and its lines in the ICDAR 2015 format. The
characters are those that people transcribed; only their case is model-labelled.
"""

import shutil
import sys
from difflib import SequenceMatcher
from pathlib import Path

import cv2
import numpy as np
from label_files import write_labels
from rapidocr import RapidOCR


def transfer_case(capitals: str, recognized_text: str) -> str:
    """Give `capitals` the case of `recognized_text`. An unmatched letter takes the case of its predecessor."""
    aligned_letters = {}
    for match in SequenceMatcher(
        None, capitals, [letter.upper() for letter in recognized_text], False
    ).get_matching_blocks():
        aligned_letters |= {match.a + index: recognized_text[match.b + index] for index in range(match.size)}
    letters, is_lower = [], False
    for index, letter in enumerate(capitals):
        if aligned_letters.get(index, "").isalpha():
            is_lower = aligned_letters[index].islower()
        letters.append(letter.lower() if is_lower else letter)
    return "".join(letters)


def main(output_directory: Path, receipts: Path) -> None:
    engine = RapidOCR(params={"Global.log_level": "error", "EngineConfig.onnxruntime.intra_op_num_threads": 1})
    output_directory.mkdir(parents=True, exist_ok=True)
    for path in sorted((receipts / "images").iterdir()):
        scan, rows = cv2.imread(str(path)), []
        for row in filter(None, next((receipts / "gt").glob(f"*{path.stem}.txt")).read_text("utf-8-sig").splitlines()):
            *corners, text = row.split(",", 8)
            quad = np.array(corners, np.float32).reshape(4, 2)
            x, y, width, height = cv2.boundingRect(quad.clip(0))
            recognized_text = engine(scan[y : y + height, x : x + width], use_det=False, use_cls=False).txts
            rows.append((quad, transfer_case(text, "".join(recognized_text or ()))))
        shutil.copyfile(path, output_directory / path.name)
        write_labels(output_directory, path, rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
