"""Correcting the case of letters whose upper and lower case differ only in size."""

from collections import defaultdict

from textloc.core.geometry_kernels import measure_quads
from textloc.recognition.recognition_results import RecognitionResults

# Fractions of the height of the line's tallest word. Below the first, a word that the first pass recognized in lower
# case stays so; below the second, a one-letter word is lower case.
LOWERCASE_WORD_HEIGHT, LOWERCASE_LETTER_HEIGHT = 0.78, 0.72
CASE_AMBIGUOUS_WORDS = frozenset("BCKOИЯЗЖЙ")
MIN_MIXED_CASE_PROBABILITY = 0.8  # a text this probable may mix cases, as some names do
# Upper case needs this many times the votes of lower case: cropped alone, a word without ascenders resembles capitals.
UPPERCASE_VOTE_RATIO = 4


def correct_case(results: RecognitionResults, first_pass_texts: list[str]) -> None:
    """Correct `results.text` in place for words such as `вот` or `sow`, by line height and the first-pass text."""
    heights, lines = measure_quads(results.quad)[3].tolist(), results.line.tolist()
    line_heights = defaultdict[int, float](float)
    for line, height in zip(lines, heights, strict=True):
        line_heights[line] = max(line_heights[line], height)
    for index, (text, first_text) in enumerate(zip(results.text, first_pass_texts, strict=True)):
        is_ambiguous_letter = first_text in CASE_AMBIGUOUS_WORDS
        threshold = LOWERCASE_WORD_HEIGHT if first_text.islower() else LOWERCASE_LETTER_HEIGHT * is_ambiguous_letter
        if heights[index] < threshold * line_heights[lines[index]]:
            results.text[index] = text.lower()
        elif (
            results.script[index] == "Cyrl"
            and results.probability[index] < MIN_MIXED_CASE_PROBABILITY
            and text.strip(".,:;!?").isalpha()
        ):
            results.text[index] = unify_case(text, first_text)


def unify_case(text: str, first_pass_text: str) -> str:
    """Return `text` in one case, by a vote of both passes' letters, if either pass mixes cases after the initial."""
    suffixes = text[1:], first_pass_text[1:]
    if all(suffix.isupper() or suffix == suffix.lower() for suffix in suffixes):
        return text
    if sum(map(str.isupper, votes := "".join(suffixes))) > UPPERCASE_VOTE_RATIO * sum(map(str.islower, votes)):
        return text.upper()
    return text.capitalize() if text[:2].istitle() else text.lower()
