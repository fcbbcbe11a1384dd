"""Assigning each part of a line to a recognition model, by its first-pass class probabilities and the other lines'."""

from collections.abc import Iterator
from functools import cache
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from textloc.core.array_types import Array
from textloc.recognition.ctc import BEST, decode_code_points, encode_code_points
from textloc.recognition.orientation import LineCandidate
from textloc.recognition.recognition_model import TimestepOutputs, pool_timesteps, project_quad
from textloc.recognition.scripts import SCRIPTS, TimestepClass, count_persian_votes

# A word is non-European if either this fraction or this number of its timesteps is.
MIN_WORD_FRACTION, MIN_WORD_TIMESTEPS = 0.4, 4.0
MIN_NEIGHBOR_FRACTION = 0.05  # replaces the fraction in a line that has such a word
MIN_LINE_TIMESTEPS = 0.8  # a line with fewer non-European timesteps is not examined word by word
GLYPH_TIMESTEPS = 8.0  # more than one glyph has. Less evidence does not overrule the line or the image.
MAX_GLYPH_FRACTION = 0.2  # of a line's timesteps; a shorter line is routed by less evidence
# The fraction of non-European timesteps in training, and the pseudo-count with which it enters an image's estimate.
PRIOR_FRACTION, PRIOR_TIMESTEPS = 0.12, 40.0
MIN_PRIOR_ODDS, MAX_PRIOR_ODDS = 0.1, 4.0  # bounds on the factor by which the other lines change the odds
MIN_DOCUMENT_ODDS = 0.07  # of DOCUMENT against all other classes: the line's odds times those of the other lines
RUN_MARGIN = 0.15  # text heights, towards a neighboring run
MIN_SCRIPT_LETTERS = 2.5  # of a second script in one run
MIN_REMAINDER = 0.002  # a timestep with less probability left after the removal becomes doubtful
PERSIAN_DIGIT_PRIOR = 0.001  # in an image of Arabic text


class ScriptRun(NamedTuple):
    """Adjacent words of one script class."""

    line: LineCandidate
    script_class: TimestepClass
    span: tuple[int, int]  # in the outputs of the model that recognized it last
    unknown_probability: float = 0.0  # that no model supports its script

    @property
    def is_unknown(self) -> bool:
        return self.unknown_probability > 0.5


def _sharpen_probabilities(probabilities: Array, prior_odds: Array | float) -> Array:
    """Square the odds, so that many weak votes sum to little, and multiply them by `prior_odds`."""
    weights = prior_odds * probabilities**2
    return weights / (weights + (1 - probabilities) ** 2)


def _estimate_context_fractions(counts: Array, lengths: Array) -> Array:
    """Return for each line the smoothed fraction of a class in all other lines, given its `counts` of timesteps."""
    return (counts.sum() - counts + PRIOR_TIMESTEPS * PRIOR_FRACTION) / (lengths.sum() - lengths + PRIOR_TIMESTEPS)


def split_script_runs(lines: list[LineCandidate], outputs: TimestepOutputs, spans: Array) -> list[ScriptRun]:
    """Split `lines` into runs of one script class. `spans` (lines, 2) locate them in the first pass's `outputs`."""
    lengths = spans[:, 1] - spans[:, 0]
    probabilities = outputs.class_probs[:, TimestepClass.CJK : TimestepClass.UNKNOWN_SCRIPT + 1].sum(1, keepdims=True)
    counts = pool_timesteps(_sharpen_probabilities(probabilities, 1.0), spans)[:, 0] * lengths
    prior_odds = (_estimate_context_fractions(counts, lengths) / PRIOR_FRACTION).clip(MIN_PRIOR_ODDS, MAX_PRIOR_ODDS)
    mean_probs = pool_timesteps(outputs.class_probs, spans)
    document_probs = mean_probs[:, TimestepClass.DOCUMENT]
    context = _estimate_context_fractions(document_probs * lengths, lengths)
    is_document = document_probs * context > MIN_DOCUMENT_ODDS * (1 - document_probs) * (1 - context)
    runs, cjk_votes = [], _count_cjk_votes(mean_probs) @ lengths
    for index, (line, (first, stop)) in enumerate(zip(lines, spans.tolist(), strict=True)):
        if is_document[index]:
            runs.append(ScriptRun(line, TimestepClass.DOCUMENT, (first, stop)))
            continue
        if counts[index] * MAX_PRIOR_ODDS >= MIN_LINE_TIMESTEPS:
            posteriors = _sharpen_probabilities(probabilities[first:stop], float(prior_odds[index]))
            is_single_glyph = posteriors.sum() < min(GLYPH_TIMESTEPS, MAX_GLYPH_FRACTION * (stop - first))
            if prior_odds[index] > 1 or not is_single_glyph:
                runs += _route_words(line, outputs, posteriors, first, cjk_votes)
                continue
        runs.append(ScriptRun(line, TimestepClass.EUROPEAN, (first, stop)))
    return runs


def _count_cjk_votes(class_probs: Array) -> Array:
    """Return each row's preference for the CJK model over that of complex scripts, which also gets unknown scripts."""
    complex_probs = class_probs[:, TimestepClass.COMPLEX] + class_probs[:, TimestepClass.UNKNOWN_SCRIPT]
    return class_probs[:, TimestepClass.CJK] - complex_probs


def _route_words(
    line: LineCandidate, outputs: TimestepOutputs, posteriors: Array, first: int, image_cjk_votes: float
) -> Iterator[ScriptRun]:
    """Route a line whose timesteps from `first` have the non-European probabilities `posteriors` (timesteps, 1)."""
    stop = first + len(posteriors)
    extents = [project_quad(outputs.transforms, first, quad) for quad in line.quads]
    midpoints = (round((end + start) / 2) for (_, end), (start, _) in pairwise(extents))
    edges = np.maximum.accumulate(np.clip([first, *midpoints, stop], first, stop))
    spans = np.column_stack([edges[:-1], edges[1:]])
    class_probs, fractions = pool_timesteps(outputs.class_probs, spans), pool_timesteps(posteriors, spans - first)[:, 0]
    unknown_probs, step_counts = class_probs[:, TimestepClass.UNKNOWN_SCRIPT], fractions * np.diff(edges)
    cjk_votes = _count_cjk_votes(class_probs) * np.diff(edges)
    line_votes = cjk_votes.sum() + np.clip(image_cjk_votes / 10, -GLYPH_TIMESTEPS, GLYPH_TIMESTEPS)
    is_cjk = np.where(np.abs(cjk_votes) > GLYPH_TIMESTEPS, cjk_votes, line_votes) > 0
    classes = np.where(is_cjk, TimestepClass.CJK, TimestepClass.COMPLEX)
    is_confident = (fractions > MIN_WORD_FRACTION) | (step_counts > MIN_WORD_TIMESTEPS)
    if not is_confident.any():
        yield ScriptRun(line, TimestepClass.EUROPEAN, (first, stop))
        return
    default_classes = np.where(fractions > MIN_NEIGHBOR_FRACTION, classes[step_counts.argmax()], TimestepClass.EUROPEAN)
    start = 0
    for class_id, group in groupby(np.where(is_confident, classes, default_classes).tolist()):
        end, run_line = start + len(list(group)), line
        if end - start < len(classes):
            run_line = LineCandidate.from_quads(line.line_id, line.quads[start:end], line.scores[start:end])
            before, after = run_line.crop_spec.margins
            run_line = run_line.with_margins(
                RUN_MARGIN if start else before, RUN_MARGIN if end < len(classes) else after
            )
        if edges[end] > edges[start]:
            span = int(edges[start]), int(edges[end])
            yield ScriptRun(run_line, TimestepClass(class_id), span, float(unknown_probs[start:end].mean()))
        start = end


@cache
def _build_script_table() -> Array:
    """Return each code point's index among the complex scripts, counted from 1; 0 for all other code points."""
    table = np.zeros(1 << 16, np.uint8)
    for index, script in enumerate((script for script in SCRIPTS if script.script_class == TimestepClass.COMPLEX), 1):
        table[encode_code_points("".join([script.letters, *script.digits]))] = index
    return table


def suppress_stray_scripts(outputs: TimestepOutputs, spans: Array) -> None:
    """Remove from each of the complex model's `spans`, in place, the characters of scripts that it hardly has.

    A span keeps its main script, for which the other spans vote too, and any with MIN_SCRIPT_LETTERS.
    """
    table = _build_script_table()
    slices = [np.s_[first:stop, BEST:] for first, stop in spans.tolist()]
    scripts = [table[outputs.codes[steps]] for steps in slices]
    counts = np.array(
        [
            np.bincount(indices.ravel(), outputs.probs[steps].ravel(), table.max() + 1)
            for indices, steps in zip(scripts, slices, strict=True)
        ]
    )
    counts[:, 0] = 0
    is_allowed = counts > MIN_SCRIPT_LETTERS
    main_scripts = (counts + MIN_SCRIPT_LETTERS * counts.sum(axis=0) / (counts.sum() + 1)).argmax(axis=1)
    is_allowed[:, 0] = is_allowed[np.arange(len(spans)), main_scripts] = True
    glyphs = "".join(decode_code_points(outputs.codes[steps][outputs.probs[steps] > 0.5]) for steps in slices)
    is_arabic = count_persian_votes(glyphs) < -MIN_SCRIPT_LETTERS
    for allowed, indices, steps in zip(is_allowed, scripts, slices, strict=True):
        probs = outputs.probs[steps] * allowed[indices]
        if is_arabic:  # in some fonts, the Arabic 2 resembles the Persian 4
            probs[outputs.codes[steps] == ord("۴")] *= PERSIAN_DIGIT_PRIOR
        probs *= outputs.probs[steps].sum(axis=1, keepdims=True) / (probs.sum(axis=1, keepdims=True) + MIN_REMAINDER)
        order = (-probs).argsort(axis=1, kind="stable")
        outputs.probs[steps] = np.take_along_axis(probs, order, axis=1)
        outputs.codes[steps] = np.take_along_axis(outputs.codes[steps], order, axis=1)
