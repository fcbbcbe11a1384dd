"""The features from which a candidate's `score` and `text_score` are computed."""

import math
from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.core.geometry_kernels import measure_quad, measure_quads
from textloc.core.kernels import kernel
from textloc.core.words import Words
from textloc.recognition.recognition_model import TEXT_ODDS, sum_non_european
from textloc.recognition.recognition_results import RecognitionResults
from textloc.recognition.scripts import TimestepClass

CONFIDENT_PROBABILITY = 0.85  # per character, of a word that counts as context for the others
CLEAR_TEXT_ODDS = 3.0  # log odds of text against non-text, at which `clarity` is halved
SIMPLE_GLYPHS = "Iil1|!tTHLOo0nmu.,:-一二三十口日田川اוןเ"  # fences, windows and wheels resemble these
# Features are clipped to the range that the validation data covers.
MAX_LETTER_COUNT = 8
MIN_RELATIVE_HEIGHT, MAX_RELATIVE_HEIGHT = 0.02, 0.3
LETTERS_PER_HEIGHT = 1.5
PAGE_WORD_COUNT = 30  # confident words from which an image counts as a page


class ScoreFeatures(NamedTuple):
    """The features of one word. Odds are logarithmic. The field names are the keys of calibration.json.

    *Clarity* is the squared text probability times a logistic function of `text_odds`.
    """

    detection_odds: float
    text_odds: float  # of upright text against non-text and upside-down text
    cjk_probability: float
    complex_probability: float
    unknown_script_probability: float
    document_probability: float
    non_european_length: float  # P(non-European) times the log of the aspect ratio: false detections are short
    decoding_odds: float  # of the decoded text
    cjk_decoding_odds: float  # `decoding_odds` times the class probability, to calibrate each model separately
    complex_decoding_odds: float
    document_decoding_odds: float
    character_probability: float  # the geometric mean over the characters
    log_letter_count: float
    legible_length: float  # the product of the previous two
    is_single_letter: float
    short_text_clarity: float  # the clarity of a text of one or two letters
    number_clarity: float  # the clarity of a text of digits only, which false detections rarely give
    has_only_simple_glyphs: float
    has_no_letter: float
    is_empty: float
    in_vocabulary: float
    log_relative_height: float  # relative to the square root of the image's area
    corner_shift: float  # between the detected and the recognizer's quad, in heights
    confident_context: float  # in [0, 1], by the number of other confident words in the image
    page_context: float  # the same, on a logarithmic scale up to PAGE_WORD_COUNT
    page_clarity: float  # its square times the clarity: on a page, even a single digit or symbol is a word
    in_confident_line: float


FEATURE_COUNT = len(ScoreFeatures._fields)


@kernel
def _compute_log_odds(probability: float) -> float:
    probability = min(max(probability, 0.002), 0.998)
    return math.log(probability / (1 - probability))


@kernel
def _compute_log_height(height: float, image_area: float) -> float:
    return math.log(min(max(height / math.sqrt(image_area), MIN_RELATIVE_HEIGHT), MAX_RELATIVE_HEIGHT))


@kernel
def _compute_features(
    quads: Array, reference_quads: Array, line: Array, class_probs: Array, columns: Array, image_area: float
) -> Array:
    """Compute `ScoreFeatures` for each word. `columns`, shape (8, words), is assembled by `extract_features`."""
    detection_score, probability, in_vocabulary, matches_detection, length, letter_count, is_simple, is_number = columns
    character_prob, is_confident = np.zeros(len(line)), np.zeros(len(line))
    line_confident_counts, confident_count = np.zeros(line.max() + 1), 0.0
    for word in range(len(line)):
        character_prob[word] = probability[word] ** (1 / length[word]) if length[word] else 0.0
        is_long = letter_count[word] + 2 * class_probs[word, TimestepClass.CJK.value] > 3
        is_confident[word] = character_prob[word] > CONFIDENT_PROBABILITY and is_long
        line_confident_counts[line[word]] += is_confident[word]
        confident_count += is_confident[word]
    rows = np.empty((len(line), FEATURE_COUNT))
    for word in range(len(line)):
        _, _, width, height = measure_quad(quads[word])
        probs, letters, height, shift = class_probs[word], letter_count[word], max(height, 1.0), 0.0
        non_european_prob = min(sum_non_european(class_probs, word), 1.0)
        for corner in range(4):
            for axis in range(2):
                shift += abs(quads[word, corner, axis] - reference_quads[word, corner, axis]) / (4 * height)
        shift = min(shift, 1.0) if matches_detection[word] else 0.3
        # A word in an unknown script is not penalized for having no text.
        is_supported = 1.0 * (probs[TimestepClass.UNKNOWN_SCRIPT.value] < 1)
        decoding_odds = _compute_log_odds(probability[word]) * (length[word] > 0)
        clarity = probability[word] ** 2 * (length[word] > 0) / (1 + math.exp(2 * (CLEAR_TEXT_ODDS - probs[TEXT_ODDS])))
        character_probability = character_prob[word] if is_supported and letters else 0.5
        log_letter_count = math.log(min(max(letters, 1), MAX_LETTER_COUNT) if is_supported else 3)
        context_count = confident_count - is_confident[word]
        page_context = math.log1p(min(context_count, PAGE_WORD_COUNT)) / math.log1p(PAGE_WORD_COUNT)
        features = ScoreFeatures(
            detection_odds=_compute_log_odds(detection_score[word]),
            text_odds=probs[TEXT_ODDS],
            cjk_probability=probs[TimestepClass.CJK.value],
            complex_probability=probs[TimestepClass.COMPLEX.value],
            unknown_script_probability=probs[TimestepClass.UNKNOWN_SCRIPT.value],
            document_probability=probs[TimestepClass.DOCUMENT.value],
            non_european_length=non_european_prob * math.log(min(max(width / height, 1.0), MAX_LETTER_COUNT)),
            decoding_odds=decoding_odds,
            cjk_decoding_odds=decoding_odds * probs[TimestepClass.CJK.value],
            complex_decoding_odds=decoding_odds * probs[TimestepClass.COMPLEX.value],
            document_decoding_odds=decoding_odds * probs[TimestepClass.DOCUMENT.value],
            character_probability=character_probability,
            log_letter_count=log_letter_count,
            legible_length=character_probability * log_letter_count,
            is_single_letter=1.0 * (letters == 1),
            short_text_clarity=(letters > 0) * (letters < 3) * clarity,
            number_clarity=is_number[word] * clarity,
            has_only_simple_glyphs=is_simple[word] * (letters > 0),
            has_no_letter=is_supported * (letters == 0),
            is_empty=is_supported * (length[word] == 0),
            in_vocabulary=in_vocabulary[word] * (letters > 2),
            log_relative_height=_compute_log_height(height, image_area) * (1 - page_context),
            corner_shift=shift,
            confident_context=min(context_count, 3) / 3,
            page_context=page_context,
            page_clarity=page_context**2 * clarity,
            in_confident_line=1.0 * (line_confident_counts[line[word]] > is_confident[word]),
        )
        for field in range(FEATURE_COUNT):
            rows[word, field] = features[field]
    return rows


def extract_features(results: RecognitionResults, image_area: float) -> Array:
    """Return the features, shape (words, FEATURE_COUNT), of the recognized words of an image of `image_area` pixels."""
    if not (texts := results.text):
        return np.empty((0, FEATURE_COUNT))
    columns = (
        *(results.detection_score, results.probability, results.in_vocabulary, results.matches_detection),
        [len(text) for text in texts],
        [len(text) if text.isalnum() else sum(map(str.isalnum, text)) for text in texts],
        [not text.strip(SIMPLE_GLYPHS) for text in texts],
        [text.isdecimal() for text in texts],
    )
    quads, class_probs = (results.quad, results.reference_quad), results.class_probs
    return _compute_features(*quads, results.line, class_probs, np.array(columns, float), float(image_area))


def extract_detection_features(words: Words, image_area: float) -> Array:
    """Return the features, shape (words, FEATURE_COUNT), of unrecognized words. Those that need a text are 0."""
    features = np.zeros((len(words), FEATURE_COUNT))
    _, _, lengths, heights = measure_quads(words.quad)
    columns: dict[str, Array | list[float]] = {
        "detection_odds": [_compute_log_odds(score) for score in words.score.tolist()],
        "log_letter_count": np.log(np.clip(LETTERS_PER_HEIGHT * lengths / np.maximum(heights, 1), 1, MAX_LETTER_COUNT)),
        "log_relative_height": [_compute_log_height(height, float(image_area)) for height in heights.tolist()],
    }
    for name, values in columns.items():
        features[:, ScoreFeatures._fields.index(name)] = values
    return features
