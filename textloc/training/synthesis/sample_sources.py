"""The sources of recognition samples, and each network's mixture of them."""

from collections.abc import Callable
from functools import partial
from random import Random

import cv2
import numpy as np

from textloc.recognition.crop_normalization import CROP_HEIGHT, round_crop_width
from textloc.recognition.scripts import (
    FIRST_PASS_SPEC,
    SCRIPTS,
    SECOND_PASS_SPECS,
    RecognizerSpec,
    TimestepClass,
    classify_text,
)
from textloc.training.datasets import TrainingDataset
from textloc.training.synthesis import document_samples, line_samples, special_samples
from textloc.training.synthesis.line_samples import NO_BOXES, LineSample, SamplingConfig

# A source returns None if the dataset lacks what it needs.
SOURCES: dict[str, Callable[[Random, TrainingDataset, SamplingConfig], LineSample | None]] = {
    **{script.code: partial(line_samples.render_script_sample, script=script) for script in SCRIPTS},
    "unknown": line_samples.render_unknown_script,
    "crop": line_samples.warp_word_crop,
    "labeled_image": line_samples.crop_labeled_line,
    "monospaced": line_samples.render_monospaced_sample,
    "code": line_samples.render_code_sample,
    "column": line_samples.render_column_sample,
    "non_text": line_samples.generate_non_text_sample,
    "hard_negative": line_samples.crop_hard_negative,
    "text_line": document_samples.sample_text_line,
    "handwriting": document_samples.render_handwriting,
    "native_number": special_samples.render_native_number,
    "marked_words": special_samples.render_marked_words,
    "struck_out": special_samples.render_struck_out,
    "comb_field": special_samples.render_comb_field,
    "passport": special_samples.render_machine_readable_zone,
    "number_plate": special_samples.render_number_plate,
    "distorted_sign": special_samples.render_distorted_sign,
    "cjk_column": special_samples.render_cjk_column,
}


def _configure_second_pass(
    script_class: TimestepClass, word_counts: tuple[int, ...], **source_weights: float
) -> tuple[RecognizerSpec, SamplingConfig]:
    spec = SECOND_PASS_SPECS[script_class]
    return spec, SamplingConfig(source_weights, word_counts, spec.width_scale, script_class)


_FIRST_PASS_WEIGHTS = dict(  # noqa: C408
    crop=16, labeled_image=15, monospaced=13, code=2, non_text=4, hard_negative=7, column=3, unknown=3,
    Latn=27, Cyrl=4, Grek=2.2, Hani=2, Jpan=1.5, Hang=1, Arab=1.3, Hebr=1.3, Deva=1.6, Thai=1.3,
    number_plate=1.5, struck_out=1, comb_field=1, passport=0.6, distorted_sign=2.5,
    text_line=14, native_number=2.5, marked_words=1, cjk_column=2.5,
)  # fmt: skip
SAMPLING_CONFIGS = dict([
    (FIRST_PASS_SPEC, SamplingConfig(_FIRST_PASS_WEIGHTS, (1, 1, 1, 2, 2, 3), FIRST_PASS_SPEC.width_scale, None, 0.04)),
    _configure_second_pass(
        TimestepClass.EUROPEAN, (1, 1, 1, 1, 1, 1, 1, 2),
        crop=25, labeled_image=16, monospaced=14, code=18, non_text=1.5, hard_negative=3, unknown=0.5,
        Latn=29, Cyrl=8, Grek=2, number_plate=2.5, struck_out=1, comb_field=1, passport=0.6, distorted_sign=2.5,
    ),
    _configure_second_pass(
        TimestepClass.CJK, (1, 2, 2, 3),
        labeled_image=8, non_text=2, hard_negative=5, Latn=3, Hani=50, Jpan=17, Hang=19,
        cjk_column=24, distorted_sign=9,
    ),
    _configure_second_pass(
        TimestepClass.COMPLEX, (1, 1, 2, 2, 3),
        labeled_image=6, non_text=2, hard_negative=5, unknown=7, Latn=2, Arab=14, Hebr=14, Deva=24, Thai=22,
        text_line=13, native_number=22, marked_words=11,
    ),
    _configure_second_pass(
        TimestepClass.DOCUMENT, (1, 2, 2, 3, 4),
        text_line=62, handwriting=14, labeled_image=7, monospaced=3, Latn=6, Cyrl=2, Grek=1, non_text=1.5,
    ),
])  # fmt: skip


def generate_line_sample(random: Random, dataset: TrainingDataset, config: SamplingConfig) -> LineSample:
    """Return a random training crop, distributed as `config` specifies."""
    source = random.choices(list(config.source_weights), list(config.source_weights.values()))[0]
    sample = SOURCES[source](random, dataset, config) or line_samples.render_script_sample(random, dataset, config)
    text = sample.text or ""
    if len(text) == 1 and text.isascii() and text not in "0OoXx" and random.random() < 3 * config.flip_probability:
        rotated = np.rot90(sample.gray, random.choice((1, 3))).copy()
        size = (round_crop_width(random.uniform(36, 70)), CROP_HEIGHT)
        return LineSample(np.asarray(cv2.resize(rotated, size)), TimestepClass.NON_TEXT, "", NO_BOXES)
    if sample.text != "" and random.random() < config.flip_probability * (
        1 if text and classify_text(text) == TimestepClass.EUROPEAN else 4
    ):
        return LineSample(sample.gray[::-1, ::-1].copy(), TimestepClass.UPSIDE_DOWN, None, NO_BOXES)
    return sample
