"""Detecting coordinates that a spreadsheet may have written with a thousands separator."""

import re
from collections.abc import Iterable

AMBIGUOUS_NUMBER_MESSAGE = "the separator in {!r} may mark thousands or decimals: write 1448, or 1.4480"
_BELOW_THOUSAND = re.compile(r"-?\d{1,3}")
_GROUPED_DIGITS = re.compile(r"-?[1-9]\d?[.,]\d{3}")


def find_ambiguous_number(rows: Iterable[Iterable[str | None]]) -> tuple[int, str] | None:
    """Return the row index and the text of the first number like `1.448`.

    Return None if there is none, or if another number, like `1448` or `14.5`, shows that the separator is decimal.
    """
    first_match = None
    for row, numbers in enumerate(rows):
        for number in filter(None, numbers):
            if _GROUPED_DIGITS.fullmatch(number):
                first_match = first_match or (row, number)
            elif not _BELOW_THOUSAND.fullmatch(number):
                return None
    return first_match
