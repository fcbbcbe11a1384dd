"""Text files: one per image (ICDAR, CTW1500, Total-Text, MSRA-TD500 or a transcript), or PPOCRLabel's list."""

import cmath
import json
import posixpath
import re
from collections.abc import Iterator
from typing import IO

import numpy as np

from textloc.errors import TextlocError
from textloc.evaluation.box_table import DO_NOT_CARE, BoxRecord
from textloc.evaluation.formats.coordinate_lines import NUMBER, CoordinateLine, parse_coordinate_lines
from textloc.evaluation.name_matching import format_page_name
from textloc.io.tables import open_text_lines

_FOUR_NUMBERS = re.compile(rf"""(?<![\w.])(?:{NUMBER}(?:[\s,;|"'()\[\]]+|$)){{4}}""")
_GROUND_TRUTH_NAME = re.compile(r"(^|[_.])gt[_.]", re.IGNORECASE)
_TOTAL_TEXT_START = re.compile(r"x:\s*\[\[")
_TOTAL_TEXT_RECORD = re.compile(
    r"""x:\s*\[\[([-\d.\s]+)\]\],\s*y:\s*\[\[([-\d.\s]+)\]\],\s*ornt:\s*\[[^\]]*\],"""
    r"""\s*transcriptions:\s*\[(?:u?(['"])(.*)\3)?\],?"""
)
_PPOCR_LINE = re.compile(r"([^\t]+)\t\s*(\[\s*[{\]].*)")
# PaddleOCR's transcriptions for an ignored region, and PPOCRLabel's placeholders for a missing transcription.
_PPOCR_TRANSCRIPTIONS = {"*": DO_NOT_CARE, "TEMPORARY": "", "待识别": ""}

NumberedLines = list[tuple[int, str]]


def read_text_boxes(file: IO[bytes], path: str, image: str) -> Iterator[BoxRecord]:
    """Yield the records of a `.txt` or `.gt` file, whose format is determined from its suffix and content.

    Args:
        file: The open file.
        path: Its path.
        image: The name of the image that it labels, unless the file names its images itself.
    """
    with open_text_lines(file, path) as line_iterator:
        raw_lines = list(line_iterator)
    lines = [(number, line.strip()) for number, line in enumerate(raw_lines, 1) if line.strip(",; \t\r\n\f")]
    if any(_PPOCR_LINE.fullmatch(line) for _, line in lines):
        yield from _parse_ppocr_lines(lines, path)
        return
    yield BoxRecord(image)
    if path.lower().endswith(".gt"):
        yield from (_parse_msra_line(CoordinateLine.from_text(path, *line), image) for line in lines)
    elif any(_TOTAL_TEXT_START.match(line) for _, line in lines):
        yield from _parse_total_text(lines, path, image)
    elif 2 * sum(bool(_FOUR_NUMBERS.search(line)) for _, line in lines) >= len(lines):
        is_ground_truth = bool(_GROUND_TRUTH_NAME.search(posixpath.basename(path)))
        yield from parse_coordinate_lines(
            [CoordinateLine.from_text(path, *line) for line in lines], image, is_ground_truth
        )
    else:
        pages = "".join(raw_lines).rstrip().split("\f")
        yield from (BoxRecord(format_page_name(image, page), text=text.strip()) for page, text in enumerate(pages))


def _parse_msra_line(line: CoordinateLine, image: str) -> BoxRecord:
    """Parse `index difficult x y width height radians`: a box rotated about its center. Difficult boxes are ignored."""
    if len(line.values) != 7 or line.get_remainder(7):
        raise line.create_error("index, difficult, x, y, width, height and angle")
    _, difficult, x, y, width, height, radians = line.values
    offsets = np.array([-1, 1, 1, -1]) * width / 2 + 1j * np.array([-1, -1, 1, 1]) * height / 2
    corners = complex(x + width / 2, y + height / 2) + cmath.rect(1, radians) * offsets
    return BoxRecord(image, corners.view(float).tolist(), ignore=bool(difficult), is_line=True)


def _parse_total_text(lines: NumberedLines, path: str, image: str) -> Iterator[BoxRecord]:
    """Parse `x: [[...]], y: [[...]], ornt: [...], transcriptions: [u'...']`. A long record wraps over several lines."""
    starts = [row for row, (_, line) in enumerate(lines) if not row or _TOTAL_TEXT_START.match(line)]
    for start, stop in zip(starts, [*starts[1:], len(lines)], strict=True):
        match = _TOTAL_TEXT_RECORD.fullmatch(" ".join(line for _, line in lines[start:stop]))
        if match is None or len(match[1].split()) != len(match[2].split()):
            expected = "Total-Text's x: [[...]], y: [[...]] of equal length, then ornt and transcriptions"
            raise CoordinateLine.from_text(path, *lines[start]).create_error(expected)
        points = np.array([match[1].split(), match[2].split()], float).T
        # The text is a Python 2 literal.
        text = (match[4] or "").encode("latin-1", "backslashreplace").decode("unicode_escape", "replace")
        yield BoxRecord(image, points.ravel().tolist(), DO_NOT_CARE if text == "#" else text)


def _parse_ppocr_lines(lines: NumberedLines, path: str) -> Iterator[BoxRecord]:
    """Parse PPOCRLabel's `Label.txt`: an image path, a tab, and a JSON list of regions on each line."""
    for line_number, line in lines:
        try:
            name, regions = line.split("\t", 1)
            yield BoxRecord(image := format_page_name(name.strip(), 0))
            for region in json.loads(regions):
                coordinates = [float(value) for x, y in region["points"] for value in (x, y)]
                if len(coordinates) < 6 or not np.isfinite(coordinates).all():
                    raise ValueError
                text = str(region.get("transcription", ""))
                text, score = _PPOCR_TRANSCRIPTIONS.get(text, text), float(region.get("score", 1))
                yield BoxRecord(image, coordinates, text, bool(region.get("difficult")), score)
        except KeyError, TypeError, ValueError:
            expected = "an image path, a tab, and a JSON list of objects with three or more `points`"
            raise TextlocError(f"{path}, line {line_number}: expected {expected}") from None
