"""Recognizing the words that a method has detected."""

import copy
from collections import defaultdict
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np

from textloc.core.array_types import Array
from textloc.core.words import Words
from textloc.picture import Picture
from textloc.recognition import RecognitionConfig, homoglyphs
from textloc.recognition.case_correction import correct_case
from textloc.recognition.ctc import decode_code_points, encode_code_points
from textloc.recognition.language_model import LanguageModel, compute_vocabulary_mask
from textloc.recognition.orientation import LineCandidate, group_lines, run_first_pass
from textloc.recognition.recognition_model import RecognitionModel, TimestepOutputs, pool_timesteps
from textloc.recognition.recognition_results import RecognitionResults
from textloc.recognition.scoring import ScoreCalibrator
from textloc.recognition.script_routing import ScriptRun, split_script_runs, suppress_stray_scripts
from textloc.recognition.scripts import (
    FIRST_PASS_SPEC,
    SCRIPTS_BY_CODE,
    SECOND_PASS_SPECS,
    TimestepClass,
    classify_text,
)
from textloc.recognition.text_decoding import Lexicon, decode_texts
from textloc.recognition.word_splitting import split_lines
from textloc.settings import Settings

# Beam search skips words that are this likely to be non-text, or whose best path is this probable.
MAX_NON_TEXT_PROBABILITY = 0.9
CONFIDENT_PATH_PROBABILITY = 0.985
GIVEN_MARGIN = 0.15  # text heights at each end of a quad that the caller gives
# If no word of an image reaches RETRY_SCORE, its most confident lines are recognized again with each of the DISTORTIONS
# (width scale, shear), until one reaches RETRY_ACCEPTED_SCORE.
RETRY_SCORE, RETRY_ACCEPTED_SCORE, RETRY_DETECTION_SCORE, MAX_RETRIED_LINES = 0.7, 0.8, 0.8, 2
MIN_CJK_TEXT_SCORE = 0.3  # below it a word does not count: the halves of wide glyphs pass for other characters
DISTORTIONS = ((0.6, 0.0), (1.5, 0.0), (0.7, 0.35), (0.7, -0.35))


class TextRecognizer:
    """Orients each line, routes it to its script's model, splits it into words and decodes them.

    The second-pass models are loaded on first use. Threads may share an instance.

    Args:
        settings: Provides the model files, `lexicon` and `thorough`.
        config: Thresholds and stage switches.
        calibrator: Scores first-pass results, to select words for the second pass.
    """

    def __init__(self, settings: Settings, config: RecognitionConfig, calibrator: ScoreCalibrator) -> None:
        if settings.thorough:
            config = replace(config, second_pass_min_score=0.02, second_pass_max_text_score=1.0)
        self._config, self._calibrator = config, calibrator
        self._get_model = cache(
            lambda spec: RecognitionModel(settings.get_model_path(spec.file_name), spec.width_scale)
        )
        self._get_model(FIRST_PASS_SPEC)
        self._language_model = LanguageModel.from_file(settings.get_model_path("vocabulary.npz"))
        self._lexicon = Lexicon(settings.lexicon) if settings.lexicon else None

    def __call__(self, image: Picture, words: Words) -> RecognitionResults:
        """Recognize the detected `words` of `image`, of which there must be at least one."""
        lines = list(group_lines(words, self._config.straightening))
        results, max_score = self._recognize_lines(image, lines)
        if max_score < RETRY_SCORE and self._config.retries:
            lines = sorted(lines, key=lambda line: -line.scores.max())[:MAX_RETRIED_LINES]
            if lines := [line for line in lines if line.scores.max() > RETRY_DETECTION_SCORE]:
                variants = ([line.distort(*distortion) for line in lines] for distortion in DISTORTIONS)
                retries = (self._recognize_lines(image, variant) for variant in variants)
                results = next((retried for retried, score in retries if score > RETRY_ACCEPTED_SCORE), results)
        return results

    def replace_config(self, **changes: Any) -> "TextRecognizer":
        """Return a recognizer that shares this one's models, with `changes` applied to its `RecognitionConfig`."""
        recognizer = copy.copy(self)
        recognizer._config = replace(self._config, **changes)
        return recognizer

    def recognize_quads(self, image: Picture, quads: Array) -> Words:
        """Return one row for each of `quads` (n, 4, 2), with the words in it joined by spaces; n is at least 1."""
        indices, ones = np.arange(len(quads)), np.ones(len(quads), np.float32)
        words = Words.from_detections(quads, indices, ones)
        lines = [line.with_margins(GIVEN_MARGIN, GIVEN_MARGIN) for line in group_lines(words, straighten=False)]
        results, _ = self._recognize_lines(image, lines, is_given=True)
        _, text_scores, _ = self._calibrator.compute_scores(results, image.width * image.height)
        words.text[:], words.text_score[:] = "", 0
        for index, group in groupby((row for row, text in enumerate(results.text) if text), results.line.__getitem__):
            rows = list(group)
            words.script[index] = code = results.script[max(rows, key=lambda row: len(results.text[row]))]
            rows = rows[:: -1 if code and SCRIPTS_BY_CODE[code].right_to_left else 1]
            words.text[index] = " ".join(results.text[row] for row in rows)
            words.text_score[index] = text_scores[rows].prod()
        return words

    def _recognize_lines(
        self, image: Picture, lines: list[LineCandidate], *, is_given: bool = False
    ) -> tuple[RecognitionResults, float]:
        """Return the words of `lines` and their highest `score`. Lines that the caller gave are known to be text."""
        lines, outputs, spans = run_first_pass(self._get_model(FIRST_PASS_SPEC), image, lines, extend=not is_given)
        runs, outputs = self._recognize_runs(image, split_script_runs(lines, outputs, spans), outputs)
        results = self._split_words(runs, outputs)
        first_pass_texts = results.text.copy()
        script_costs = homoglyphs.estimate_script_costs(results.text, results.probability.tolist())
        may_be_text = results.class_probs[:, TimestepClass.NON_TEXT] < MAX_NON_TEXT_PROBABILITY
        needs_search = (results.probability < CONFIDENT_PATH_PROBABILITY) & may_be_text & ~results.in_unknown_script
        self._decode_words(outputs, results, np.flatnonzero(needs_search), script_costs)
        score, text_score, _ = self._calibrator.compute_scores(results, image.width * image.height)
        is_plausible = (score > self._config.second_pass_min_score) | is_given
        for script_class, rows in self._select_second_pass_rows(results, is_plausible, text_score).items():
            crop_specs = [results.create_crop_spec(row) for row in rows]
            outputs, spans = self._get_model(SECOND_PASS_SPECS[script_class])(image, crop_specs, outputs)
            results.add_second_pass(rows, crop_specs, outputs, spans)
            self._decode_words(outputs, results, np.array(rows), script_costs)
            if score.max() < RETRY_ACCEPTED_SCORE:
                score, text_score, _ = self._calibrator.compute_scores(results, image.width * image.height)
        if self._lexicon:
            self._lexicon.correct_results(outputs, results)
        results.text, results.script = homoglyphs.resolve_texts(
            self._language_model, results.text, results.line.tolist()
        )
        correct_case(results, first_pass_texts)
        is_split_cjk = (results.class_probs[:, TimestepClass.CJK] > 0.5) & (text_score < MIN_CJK_TEXT_SCORE)
        return results, score[~is_split_cjk].max(initial=0)

    def _recognize_runs(
        self, image: Picture, runs: list[ScriptRun], outputs: TimestepOutputs
    ) -> tuple[list[ScriptRun], TimestepOutputs]:
        """Recognize each run that the first-pass model cannot transcribe with the model of its class."""
        for script_class in sorted({run.script_class for run in runs} - {TimestepClass.EUROPEAN}):
            indices = [index for index, run in enumerate(runs) if run.script_class == script_class]
            crop_specs = [runs[index].line.crop_spec for index in indices]
            outputs, spans = self._get_model(SECOND_PASS_SPECS[script_class])(image, crop_specs, outputs)
            if script_class == TimestepClass.COMPLEX:
                suppress_stray_scripts(outputs, spans)
            unknown_probs = pool_timesteps(outputs.class_probs, spans)[:, TimestepClass.UNKNOWN_SCRIPT].tolist()
            for index, span, unknown_prob in zip(indices, spans.tolist(), unknown_probs, strict=True):
                mean_prob = 0.3 * runs[index].unknown_probability + 0.7 * unknown_prob
                runs[index] = runs[index]._replace(span=span, unknown_probability=mean_prob)
        return runs, outputs

    def _split_words(self, runs: list[ScriptRun], outputs: TimestepOutputs) -> RecognitionResults:
        rows, start = [], 0
        for run in runs:
            can_split = self._config.word_splitting and not (run.is_unknown or run.line.crop_spec.glyph_boundaries)
            rows.append((*run.span, start, start := start + len(run.line.quads), can_split))
        table, quads = np.array(rows, np.int64), np.concatenate([run.line.quads for run in runs])
        segments = split_lines(self._language_model, outputs.codes, outputs.probs, outputs.transforms, table, quads)
        return RecognitionResults.from_segments(outputs, runs, quads, segments)

    def _decode_words(
        self, outputs: TimestepOutputs, results: RecognitionResults, rows: Array, script_costs: Array
    ) -> None:
        model, weight = self._language_model, self._config.language_model_weight * self._config.language_model
        codes, results.probability[rows] = decode_texts(
            model, outputs.codes, outputs.probs, results.pass_spans[rows], script_costs, weight
        )
        for row, text in zip(rows.tolist(), decode_code_points(codes).split("\0"), strict=False):
            results.text[row] = text
        all_codes = encode_code_points("\0".join([*results.text, ""]))
        results.in_vocabulary = compute_vocabulary_mask(model, all_codes, len(results.text))

    def _select_second_pass_rows(
        self, results: RecognitionResults, is_plausible: Array, text_score: Array
    ) -> dict[TimestepClass, list[int]]:
        """Return the plausible European words that may be misrecognized, by the class of the model to use."""
        rows: dict[TimestepClass, list[int]] = defaultdict(list)
        for row in np.flatnonzero(is_plausible & self._config.second_pass).tolist():
            script_class, text = results.run[row].script_class, results.text[row]
            if script_class in (TimestepClass.EUROPEAN, TimestepClass.DOCUMENT):
                if text_score[row] < self._config.second_pass_max_text_score:
                    rows[script_class].append(row)
            elif text and classify_text(text) == TimestepClass.EUROPEAN:
                rows[TimestepClass.EUROPEAN].append(row)
        return rows
