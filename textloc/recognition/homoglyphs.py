"""Converting a model's output, which is glyphs in visual order, to each word's text and script.

`РЕСТОРАН` and `PECTOPAH` have the same glyphs. The vocabulary and the neighboring words decide such a word's script.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from textloc.core.array_types import Array
from textloc.recognition.ctc import encode_code_points
from textloc.recognition.language_model import UNKNOWN_SURPRISAL, LanguageModel, get_word_surprisal, has_ngram
from textloc.recognition.scripts import (
    EUROPEAN_SCRIPTS,
    LATIN,
    PERSIAN_DIGITS,
    SCRIPTS_BY_CODE,
    Script,
    TimestepClass,
    count_persian_votes,
    detect_script,
    to_logical_order,
    to_visual_form,
)

MIN_EVIDENCE_PROBABILITY = 0.5  # of a text that counts as evidence of a script in the image
# Nats that a script gains if all other words of the image, or of the line, are in it.
IMAGE_BONUS, LINE_BONUS = 3.5, 5.0
VOCABULARY_BONUS, SURPRISAL_COST = 16.4, 0.8  # a vocabulary word gains the first, minus the second for each nat
MIN_DISTINCTIVE_LENGTH = 5  # letters; a shorter word is in most vocabularies by coincidence
UNSEEN_SCRIPT_SURPRISAL = 9.0  # of a non-Latin script without evidence in the image

_SCRIPT_GLYPHS = [frozenset(to_visual_form(script.letters)) for script in EUROPEAN_SCRIPTS]
_ALL_GLYPHS = frozenset().union(*_SCRIPT_GLYPHS)
_LATIN_ONLY_GLYPH = re.compile(f"[{''.join(_SCRIPT_GLYPHS[0].difference(*_SCRIPT_GLYPHS[1:]))}]")
_LETTER_RUN = re.compile(r"[^\W\d_]+")


def resolve_texts(
    model: LanguageModel, glyph_texts: Sequence[str], lines: Sequence[int]
) -> tuple[list[str], list[str | None]]:
    """Return each word's text, in NFC and logical order, and its ISO 15924 code, which is None for an empty text.

    Args:
        model: The language model.
        glyph_texts: The decoded words of one image.
        lines: The line of each word.
    """
    script_indices = _select_european_scripts(model, glyph_texts, lines)
    texts = [
        text if text.isascii() and not script else _convert_glyphs(text, script)
        for text, script in zip(glyph_texts, script_indices, strict=True)
    ]
    scripts = [LATIN] * len(texts)
    if not all(map(str.isascii, texts)):
        texts = replace_checkboxes(model, texts)
        scripts = _assign_scripts(texts, lines)
        texts = _select_digit_forms(texts) if SCRIPTS_BY_CODE["Arab"] in scripts else texts
        _restore_company_prefix(texts, scripts)
        texts = [unicodedata.normalize("NFC", text) for text in map(to_logical_order, texts, scripts)]
    return texts, [script.code if text else None for text, script in zip(texts, scripts, strict=True)]


def _find_compatible_scripts(text: str) -> list[int]:
    """Return the indices of the European scripts that cover the most glyphs of `text`."""
    letters = _ALL_GLYPHS.intersection(text)
    counts = [len(letters & glyphs) for glyphs in _SCRIPT_GLYPHS]
    return [script for script, count in enumerate(counts) if count == max(counts)]


def estimate_script_costs(texts: Sequence[str], probabilities: Sequence[float]) -> Array:
    """Return the surprisal, in nats, of each of EUROPEAN_SCRIPTS in an image with these first-pass texts."""
    costs = np.array([0.0, *[UNSEEN_SCRIPT_SURPRISAL] * (len(EUROPEAN_SCRIPTS) - 1)])
    for text, probability in zip(texts, probabilities, strict=True):
        is_evidence = not text.isascii() and probability > MIN_EVIDENCE_PROBABILITY and len(text) > 2
        if is_evidence and len(scripts := _find_compatible_scripts(text)) == 1:
            costs[scripts] /= 4
    return costs


def _compute_vocabulary_bonus(model: LanguageModel, text: str, script: int) -> float:
    surprisal = get_word_surprisal(model, encode_code_points(text), script)
    length_weight = min(len(text) / MIN_DISTINCTIVE_LENGTH, 1) ** 2
    return (VOCABULARY_BONUS - SURPRISAL_COST * surprisal) * length_weight if surprisal < UNKNOWN_SURPRISAL else 0.0


def _select_european_scripts(model: LanguageModel, texts: Sequence[str], lines: Sequence[int]) -> list[int]:
    """Return, for each word, the index in EUROPEAN_SCRIPTS of the script of its letters."""
    options = [
        [0] if text.isascii() and _LATIN_ONLY_GLYPH.search(text) else _find_compatible_scripts(text) for text in texts
    ]
    ambiguous_rows = [row for row, scripts in enumerate(options) if len(scripts) > 1 and _LETTER_RUN.search(texts[row])]
    selection = [scripts[0] for scripts in options]
    if not ambiguous_rows:
        return selection
    image_counts, line_counts = Counter({0: 1}), defaultdict[int, Counter[int]](Counter)
    for scripts, line, text in zip(options, lines, texts, strict=True):
        if len(scripts) == 1 and len(text) > 1:
            image_counts[scripts[0]] += 1
            line_counts[line][scripts[0]] += 1
    # Long words first, since each then counts as evidence of its script.
    for row in sorted(ambiguous_rows, key=lambda row: -len(texts[row])):
        text, neighbor_counts = texts[row], line_counts[lines[row]]
        if len(image_counts) > 1 or len(text) > 3:
            script_scores = {
                script: _compute_vocabulary_bonus(model, text, script)
                + IMAGE_BONUS * image_counts[script] / image_counts.total()
                + LINE_BONUS * neighbor_counts[script] / max(neighbor_counts.total(), 1)
                for script in options[row]
            }
            selection[row] = max(script_scores, key=script_scores.__getitem__)
            image_counts.update([selection[row]] * (selection[row] > 0 and len(text) >= MIN_DISTINCTIVE_LENGTH))
    return selection


def replace_checkboxes(model: LanguageModel, texts: list[str]) -> list[str]:
    """Replace with the check box `□` each `口` that is in no known bigram, if an image has several such."""

    def select_character(match: re.Match[str]) -> str:
        bigrams = (match.string[max(start, 0) : start + 2] for start in (match.start() - 1, match.start()))
        is_word = any(len({*bigram}) == 2 and has_ngram(model, encode_code_points(bigram)) for bigram in bigrams)
        return "口" if is_word else "□"

    form_texts = [re.sub("口", select_character, text) for text in texts]
    return form_texts if "".join(form_texts).count("□") > 1 else texts


def _convert_glyphs(text: str, script: int) -> str:
    """Translate each letter run that a European script covers to that script's letters."""
    if script:
        table, glyphs = EUROPEAN_SCRIPTS[script].homoglyph_table, _SCRIPT_GLYPHS[script]
        text = _LETTER_RUN.sub(lambda run: run[0].translate(table) if glyphs.issuperset(run[0]) else run[0], text)
    return text


def _restore_company_prefix(texts: list[str], scripts: Sequence[Script]) -> None:
    """In a Cyrillic line, `000` is the company form `ООО` unless it continues a number."""
    for row, text in enumerate(texts):
        if text == "000" and scripts[row].code == "Cyrl" and not (row and texts[row - 1][-1:].isdecimal()):
            texts[row] = "ООО"


def _select_digit_forms(texts: Sequence[str]) -> list[str]:
    """Use Persian digits in each number whose other digits are Persian or, failing those, whose image's text is."""
    image_votes = count_persian_votes("".join(texts))
    return [
        text.translate(PERSIAN_DIGITS) if (count_persian_votes(text) or image_votes) > 0 else text for text in texts
    ]


def _assign_scripts(texts: Sequence[str], lines: Sequence[int]) -> list[Script]:
    """Return the script of each word. Numbers and symbols take the main script of their line."""
    scripts = [detect_script(text) for text in texts]
    # Words of Han characters only are Japanese if enough of the image's words have kana.
    counts = Counter(script.code for script in scripts if script and script.script_class == TimestepClass.CJK)
    if 4 * counts["Jpan"] > counts["Hani"]:
        scripts = [SCRIPTS_BY_CODE["Jpan"] if script and script.code == "Hani" else script for script in scripts]
    lengths = Counter[tuple[int, str]]()
    for text, script, line in zip(texts, scripts, lines, strict=True):
        if script:
            lengths[line, script.code] += len(text)
    line_scripts = {line: SCRIPTS_BY_CODE[code] for (line, code), _ in reversed(lengths.most_common())}
    return [script or line_scripts.get(line, LATIN) for script, line in zip(scripts, lines, strict=True)]
