"""Label files with one region per line: coordinates, an optional confidence, an optional script, and the text.

The text may itself start with numbers or contain the separator, so one line can be ambiguous. The column layout is
therefore inferred from all the lines of a file, and a line that does not fit it is an error.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
import shapely

from textloc.errors import TextlocError
from textloc.evaluation.box_table import DO_NOT_CARE, BoxRecord, make_box_corners
from textloc.evaluation.formats.number_parsing import AMBIGUOUS_NUMBER_MESSAGE, find_ambiguous_number

NUMBER = r"[-+]?(?:\d{1,9}(?:[.]\d*)?|\.\d+)(?:[eE][-+]?\d{1,2})?"
# The separator of a line is the one after its first number; "" stands for whitespace.
_FIRST_SEPARATOR = re.compile(r"[^\s,;]*(?:,\d+(?=[;\t]))?\s*([,;]?)")
_NUMBER_CELLS = {
    (separator, quote): re.compile(rf"({quote})({number})\1(?:{gap}|$)")
    for separator, gap, number in [
        (",", r"\s*,\s*", NUMBER),
        (";", r"\s*;\s*", NUMBER.replace("[.]", "[.,]")),
        ("", r"\s+", NUMBER.replace("[.]", "[.,]")),
    ]
    for quote in ("", '"?')
}
_PROBABILITY = re.compile(r"0?[.,]\d+|1[.,]0+|\d(?:[.,]\d+)?[eE]-\d+")
# The values of ICDAR MLT's script column.
_SCRIPTS = frozenset(
    ["arabic", "bangla", "chinese", "hindi", "japanese", "korean", "latin", "mixed", "none", "null", "symbols"]
)
# More numbers than this between the coordinates and the text are columns of an unknown format.
_MAX_NUMBERS_IN_TEXT = 4
# From the bounding box of the first four vertices, relative to its longer side.
_MAX_FIFTH_VERTEX_DISTANCE = 0.6
_CTW_COORDINATES, _CTW_TEXT_PREFIX = 28, "####"


class CoordinateLine(NamedTuple):
    """One line of a label file, split into its leading numbers and the remainder."""

    origin: str  # "gt_1.txt, line 3"
    content: str
    separator: str
    cells: list[str]  # the leading numbers, as written
    values: list[float]
    offsets: list[int]  # in `content`: of each number, and of the remainder

    @classmethod
    def from_text(cls, path: str, line_number: int, content: str) -> "CoordinateLine":
        separator = cast(re.Match[str], _FIRST_SEPARATOR.match(content))[1]
        if separator and content.endswith(2 * separator):  # a spreadsheet pads short rows with empty cells
            content = content.rstrip(separator)
        pattern = _NUMBER_CELLS[separator, '"?' if content.startswith('"') else ""]
        cells, offsets = [], [0]
        while match := pattern.match(content, offsets[-1]):
            cells.append(match[2])
            offsets.append(match.end())
        values = [float(cell.replace(",", ".")) for cell in cells]
        return cls(f"{path}, line {line_number}", content, separator or "\t", cells, values, offsets)

    def get_remainder(self, cell_count: int) -> str:
        """Return the text after the first `cell_count` numbers."""
        return self.content[self.offsets[cell_count] :]

    def create_error(self, expected: str) -> TextlocError:
        return TextlocError(f"{self.origin}: expected {expected}, but found {self.content[:80]!r}")


def parse_coordinate_lines(lines: Sequence[CoordinateLine], image: str, is_ground_truth: bool) -> Iterator[BoxRecord]:
    """Yield a record for each of the `lines` of one file.

    Args:
        lines: Either all boxes (left, top, right, bottom; inclusive), or all polygons of four or more points.
        image: The name of the image that the file labels.
        is_ground_truth: Whether the file name marks it as labels, so that a final `0.5` is text, not a confidence.
    """
    counts = list(map(_count_coordinates, lines))
    for line, count in zip(lines, counts, strict=True):
        if (count == 4) != (counts[0] == 4):
            raise line.create_error(f"{'a box' if counts[0] == 4 else 'a polygon'}, as on the first line")
    if ambiguous := find_ambiguous_number(line.cells[:count] for line, count in zip(lines, counts, strict=True)):
        raise TextlocError(f"{lines[ambiguous[0]].origin}: {AMBIGUOUS_NUMBER_MESSAGE.format(ambiguous[1])}")
    scores, texts = _split_confidence_column(lines, counts, is_ground_truth)
    for line, count, score, text in zip(lines, counts, scores, _strip_script_column(lines, texts), strict=True):
        yield _build_record(image, line, line.values[:count], _unquote_text(text))._replace(score=score)


def _count_coordinates(line: CoordinateLine) -> int:
    """Return how many of the leading numbers are coordinates: 4 for a box, or twice the vertices of a polygon."""
    total = len(line.values)
    if total in (4, 5) or (total == 6 and _PROBABILITY.fullmatch(line.cells[4])):
        return 4
    for count in range(total - total % 2, max(total - _MAX_NUMBERS_IN_TEXT, 8) - 1, -2):
        if count == 8 or _is_polygon(np.reshape(line.values[:count], (-1, 2))):
            return count
    raise line.create_error("the 4 coordinates of a box, or 8 or more of a polygon, then the text")


def _is_polygon(points: np.ndarray) -> bool:
    """Return whether `points` (n > 4, 2) are all vertices, and do not end in a confidence or text like `1,500`."""
    low, high = points[:-1].min(axis=0), points[:-1].max(axis=0)
    if ((points[-1] < 2 * low - high) | (points[-1] > 2 * high - low)).any():
        return False
    if len(points) > 6:
        return True
    # A quad followed by a few numbers of text is common, so five or six points must pass a stricter test.
    low, high = points[:4].min(axis=0), points[:4].max(axis=0)
    distance = np.abs(points[4] - points[4].clip(low, high)).max()
    return distance <= _MAX_FIFTH_VERTEX_DISTANCE * (high - low).max() and shapely.LinearRing(points).is_simple


def _split_confidence_column(
    lines: Sequence[CoordinateLine], counts: Sequence[int], is_ground_truth: bool
) -> tuple[Sequence[float], Sequence[str]]:
    """Return the confidence of each line, or 1 if the file has no such column, and the text without it."""
    texts = [line.get_remainder(count) for line, count in zip(lines, counts, strict=True)]
    # For each line with a number from 0 to 100 after its coordinates: that number, its form, and the text after it.
    candidates = {
        row: (line.values[count], bool(_PROBABILITY.fullmatch(line.cells[count])), line.get_remainder(count + 1))
        for row, (line, count) in enumerate(zip(lines, counts, strict=True))
        if len(line.values) > count and 0 <= line.values[count] <= 100
    }
    certain_count = sum(is_probability and bool(text) for _, is_probability, text in candidates.values())
    if lines and len(candidates) == len(lines):
        scores, are_probabilities, remainders = zip(*candidates.values(), strict=True)
        # `1,000` on every line is text. `93,word` on every line is a percentage, or RCTW's flag.
        is_integer_column = len(lines) > 1 and all(remainders) and not all(text[0].isdigit() for text in remainders)
        is_last_column = not is_ground_truth and any(are_probabilities) and max(scores) <= 1
        if certain_count or is_integer_column or is_last_column:
            return scores, remainders
    elif certain_count and 2 * certain_count >= len(lines):
        row = min(set(range(len(lines))) - candidates.keys())
        raise lines[row].create_error("a confidence after the coordinates, as on the other lines")
    splits = [text.rpartition(line.separator) for line, text in zip(lines, texts, strict=True)]
    if all(text and _PROBABILITY.fullmatch(cell.strip()) for text, _, cell in splits):
        return [float(cell.replace(",", ".")) for *_, cell in splits], [text.strip() for text, *_ in splits]
    return [1.0] * len(lines), texts


def _strip_script_column(lines: Sequence[CoordinateLine], texts: Sequence[str]) -> Sequence[str]:
    splits = [text.partition(line.separator) for line, text in zip(lines, texts, strict=True)]
    scripts = [text for cell, separator, text in splits if separator and cell.strip(' "').lower() in _SCRIPTS]
    if 2 * len(scripts) <= len(lines) and DO_NOT_CARE not in scripts:
        return texts
    for line, (_, separator, _) in zip(lines, splits, strict=True):
        if not separator:
            raise line.create_error("a script such as Latin before the text, as on the other lines")
    return [text.strip() for *_, text in splits]


def _unquote_text(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] == '"':
        return re.sub(r'\\(["\\])', r"\1", text[1:-1])
    return DO_NOT_CARE if text.rstrip(',;" \t').lstrip('"') == DO_NOT_CARE else text


def _build_record(image: str, line: CoordinateLine, coordinates: list[float], text: str) -> BoxRecord:
    if len(coordinates) == 4:
        left, top, right, bottom = coordinates
        if right < left or bottom < top:
            raise line.create_error("left, top, right, bottom (not a width and a height)")
        return BoxRecord(image, make_box_corners(left, top, right + 1 - left, bottom + 1 - top), text)
    if len(coordinates) == _CTW_COORDINATES and text.startswith(_CTW_TEXT_PREFIX):
        return BoxRecord(image, coordinates, text.removeprefix(_CTW_TEXT_PREFIX), is_line=True)
    if len(line.values) == 4 + _CTW_COORDINATES and not line.get_remainder(len(line.values)):
        # The first release of CTW1500: a bounding box, then 14 points relative to its top left.
        top_left, bottom_right, *offsets = np.reshape(line.values, (-1, 2))
        if np.allclose([np.min(offsets, axis=0), np.max(offsets, axis=0)], [(0, 0), bottom_right - top_left], atol=3):
            return BoxRecord(image, (offsets + top_left).ravel().tolist(), is_line=True)
    return BoxRecord(image, coordinates, text)
