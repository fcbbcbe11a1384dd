"""Recognition samples of text that running prose lacks: native digits, vowel marks, form fields, plates and columns."""

# ruff: noqa: SIM905

import math
import string
import unicodedata
from random import Random

import cv2
import numpy as np

from textloc.recognition.crop_extraction import unstack_glyphs
from textloc.recognition.scripts import LATIN, SCRIPTS_BY_CODE, TimestepClass, arrange_words
from textloc.training.datasets import TrainingDataset
from textloc.training.synthesis.line_samples import (
    NO_BOXES,
    LineSample,
    SamplingConfig,
    assign_timestep_classes,
    composite_line,
    label_column,
)
from textloc.training.synthesis.text_rendering import (
    RenderedText,
    TextStyle,
    compose_glyphs,
    compute_word_boxes,
    render_line,
    sample_text_style,
)
from textloc.training.text.fonts import EM, Font
from textloc.training.text.token_generators import expand_pattern

NATIVE_DIGITS = (("Arab", "٠١٢٣٤٥٦٧٨٩"), ("Arab", "۰۱۲۳۴۵۶۷۸۹"), ("Thai", "๐๑๒๓๔๕๖๗๘๙"), ("Deva", "०१२३४५६७८९"))
NUMBER_PATTERNS = (
    "9 99 99 99 999 999 9999 9999 9999 99999 999999 9999999999 9999/99/99 99/9/9999 99.99 99:99 9,999".split()
)
VOWEL_MARKS = {
    "Arab": "\u064e\u064e\u064f\u0650\u0651\u0652\u064b",
    "Hebr": "\u05b0\u05b4\u05b5\u05b6\u05b7\u05b8\u05b9\u05bc",
}
MAQAF = "\u05be"
PLATE_PATTERNS = "AA 999AA|A99 9999|AAA AA99|A AA999|999 AAA|AAA 9999|9AA 9999|AA 99999|AA99 AAA|99 A9999".split("|")
ROTATED_IN_COLUMN = "ー（）「」『』《》【】—…～()-:："
SMALL_KANA = "ぁぃぅぇぉっゃゅょァィゥェォッャュョ"


def _create_sample(
    random: Random,
    dataset: TrainingDataset,
    config: SamplingConfig,
    line: RenderedText,
    text: str,
    print_fraction: float = 0.7,
) -> LineSample:
    gray, glyph_boxes = composite_line(random, dataset, line, config.width_scale, print_fraction > 0.5, print_fraction)
    boxes = compute_word_boxes(glyph_boxes, line.word_starts)
    return LineSample(gray, assign_timestep_classes(text.split(), boxes, gray.shape[1]), text, boxes)


def _render_shaped(
    random: Random, dataset: TrainingDataset, config: SamplingConfig, rendered_text: str, text: str
) -> LineSample | None:
    """Both texts are in logical order; `text` is the label."""
    font = dataset.fonts.select_font(random, rendered_text)
    if not font or not all(map(font.can_shape, rendered_text.split())):
        return None
    line = render_line(" ".join(arrange_words(rendered_text)), font, sample_text_style(random))
    return _create_sample(random, dataset, config, line, " ".join(arrange_words(text)))


def render_native_number(random: Random, dataset: TrainingDataset, config: SamplingConfig) -> LineSample | None:
    """Numbers in a script's digits, alone or beside its words."""
    code, digits = random.choice((NATIVE_DIGITS[0], *NATIVE_DIGITS))
    words = [
        dataset.text_sampler.sample_word(random, SCRIPTS_BY_CODE[code]) for _ in range(random.choice((0, 1, 1, 2)))
    ]
    for pattern in random.choices(NUMBER_PATTERNS, k=random.choice((1, 1, 2))):
        number = "".join(random.choice(digits) if symbol == "9" else symbol for symbol in pattern)
        words.insert(random.randint(0, len(words)), number)
    return _render_shaped(random, dataset, config, " ".join(words), " ".join(words))


def render_marked_words(random: Random, dataset: TrainingDataset, config: SamplingConfig) -> LineSample | None:
    """Vowel marks, which the label omits; the maqaf, labelled as a hyphen; prefixed numbers; Thai's repetition sign."""
    script = SCRIPTS_BY_CODE[random.choice(("Arab", "Hebr", "Hebr", "Thai"))]
    words = [dataset.text_sampler.sample_word(random, script) for _ in range(random.randint(1, 3))]
    random_value = random.random()
    if script.code == "Thai":
        text = rendered_text = random.choice(("ๆ", " ๆ ", "ๆ ", "ฯ")).join([*words, ""][: max(len(words), 2)]).strip()
    elif random_value < 0.2:
        number = expand_pattern(random, random.choice(("99%", "9999", "9999-9999", "99")), str)
        text = rendered_text = f"{words[0]} {random.choice('בלמהכ') + '-' if script.code == 'Hebr' else 'و'}{number}"
    elif script.code == "Hebr" and random_value < 0.4:
        text, rendered_text = "-".join(words), MAQAF.join(words)
    else:
        text, fraction, marks = " ".join(words), random.uniform(0.2, 0.95), VOWEL_MARKS[script.code]
        rendered_text = "".join(
            character + random.choice(marks) * (character != " " and random.random() < fraction) for character in text
        )
    return _render_shaped(random, dataset, config, rendered_text, text)


def render_struck_out(random: Random, dataset: TrainingDataset, config: SamplingConfig) -> LineSample:
    text, font, fallback = dataset.text_sampler.sample_phrase(random, random.choice(config.word_counts), LATIN)
    line = render_line(text := text[:24].strip(), font, sample_text_style(random), fallback)
    top, bottom = np.median(line.boxes[:, 1::2], axis=0)
    row, rise = top + (bottom - top) * random.uniform(0.3, 0.6), random.choice((0, 0, 0, random.gauss(0, 8)))
    cv2.line(line.mask, (0, int(row + rise)), (line.mask.shape[1], int(row - rise)), 255, random.randint(2, 4))
    return _create_sample(random, dataset, config, line, text)


def render_comb_field(random: Random, dataset: TrainingDataset, config: SamplingConfig) -> LineSample | None:
    """One character in each cell of a form."""
    text = expand_pattern(random, random.choice("99AX") * random.randint(3, 9), str)
    text = dataset.text_sampler.sample_word(random).upper()[:9] if random.random() < 0.3 else text
    if not (font := dataset.fonts.select_font(random, text)):
        return None
    masks = [font.get_glyph(character).mask for character in text]
    pitch, margin = max(mask.shape[1] for mask in masks) + random.randint(8, 30), random.randint(5, 18)
    corners = np.array([(index * pitch - mask.shape[1] // 2, -len(mask)) for index, mask in enumerate(masks)])
    line = compose_glyphs(masks, corners, 0, [0])
    line = RenderedText(np.pad(line.mask, EM), line.boxes + EM, [0])
    first_center, level, thickness = line.boxes[0, ::2].mean(), random.randint(130, 255), random.randint(1, 3)
    top, bottom = int(line.boxes[:, 1].min() - margin), int(line.boxes[:, 3].max() + margin)
    for index in range(len(text) + random.randint(0, 1)):
        left = int(first_center + (index - 0.5) * pitch)
        cv2.rectangle(line.mask, (left, top), (left + pitch, bottom), level, thickness)
    return _create_sample(random, dataset, config, line, text, 0.9)


def render_machine_readable_zone(random: Random, dataset: TrainingDataset, config: SamplingConfig) -> LineSample | None:
    """A part of a passport's line, whose fields are padded with `<`."""
    if not dataset.fonts.fixed_pitch:
        return None
    fields = [
        dataset.text_sampler.sample_word(random).upper(),
        expand_pattern(random, random.choice("9X") * random.randint(1, 9), str),
    ]
    fields = ["".join(filter((string.ascii_uppercase + string.digits).__contains__, field)) for field in fields]
    text = "".join(random.choice(fields) + "<" * random.choice((1, 2, 2, 5, 12)) for _ in range(3))[:22]
    font = random.choice(random.choice(dataset.fonts.fixed_pitch))
    return _create_sample(random, dataset, config, render_line(text, font, TextStyle(0, 0, 0, 0)), text)


def render_number_plate(random: Random, dataset: TrainingDataset, config: SamplingConfig) -> LineSample | None:
    """Two groups of a code, with a crest or seals between them that the label omits."""
    text = expand_pattern(random, random.choice(PLATE_PATTERNS), str)
    if not (font := dataset.fonts.select_font(random, text)):
        return None
    line = render_line(text, font, TextStyle(random.uniform(0, 0.08) * EM, random.uniform(0.45, 0.9) * EM, 0.0, 0))
    before, after = line.boxes[line.word_starts[1] - 1], line.boxes[line.word_starts[1]]
    x, height = (before[2] + after[0]) / 2, after[3] - after[1]
    radius = (after[0] - before[2]) * random.uniform(0.25, 0.44)
    for position in random.choice(((0.5,), (0.5,), (0.22, 0.78), (0.22, 0.78), (0.3,))):
        y = after[1] + position * height
        half_height = min(radius * random.uniform(1, 1.7), 0.4 * height) if position == 0.5 else min(radius, height / 4)
        cv2.ellipse(
            line.mask, (int(x), int(y)), (int(radius), int(half_height)), 0, 0, 360, random.randint(80, 255), -1
        )
        for _ in range(random.randint(0, 5)):
            ends = [(int(random.gauss(x, radius / 2)), int(random.gauss(y, half_height / 2))) for _ in range(2)]
            cv2.line(line.mask, *ends, random.randint(0, 120), 2)
    return _create_sample(
        random, dataset, config._replace(width_scale=config.width_scale * random.uniform(0.7, 1.1)), line, text, 0.1
    )


def render_distorted_sign(random: Random, dataset: TrainingDataset, config: SamplingConfig) -> LineSample:
    """A short sign with very wide, very narrow or sheared glyphs."""
    is_cjk = config.script_class == TimestepClass.CJK or (config.script_class is None and random.random() < 0.4)
    text, font, fallback = dataset.text_sampler.sample_phrase(random, 1, SCRIPTS_BY_CODE["Hani"] if is_cjk else LATIN)
    line = render_line(text := text[: 4 if is_cjk else 9].strip(), font, sample_text_style(random), fallback)
    (height, width), shear = line.mask.shape, random.uniform(-0.55, 0.55)
    mask = cv2.warpAffine(
        line.mask, np.array([(1, shear, EM - shear * height / 2), (0, 1, 0)]), (width + 2 * EM, height)
    )
    line = line._replace(mask=mask, boxes=line.boxes + np.array([EM, 0, EM, 0]))
    width_scale = config.width_scale * math.exp(random.uniform(-0.35, 0.85))
    return _create_sample(random, dataset, config._replace(width_scale=width_scale), line, text, 0.0)


def _render_cjk_glyphs(random: Random, text: str, font: Font) -> RenderedText:
    """Set a column in its vertical forms, rotated to run rightwards."""
    pitch, masks, corners = EM * (1 + 0.55 * random.random() ** 3), [], []
    for index, character in enumerate(text):
        mask = font.get_glyph(character).mask
        masks.append(mask := mask if character in ROTATED_IN_COLUMN else np.rot90(mask))
        category = unicodedata.category(character)
        offset = EM * (0.3 if character in "、。，" else 0.1 if character in SMALL_KANA else 0)
        bracket_offset = EM / 4 * ((category == "Ps") - (category == "Pe"))
        corners.append((index * pitch - mask.shape[1] / 2 - offset + bracket_offset, -len(mask) / 2 - offset))
    line = compose_glyphs(masks, np.round(corners).astype(int), 0, [0])
    origin = line.boxes[0, :2] - corners[0] + EM  # of the first cell's center, after padding
    centers = origin + np.array([(index * pitch, 0) for index in range(len(text))])
    return RenderedText(np.pad(line.mask, EM), np.hstack([centers - 0.45 * EM, centers + 0.45 * EM]), [0])


def render_cjk_column(random: Random, dataset: TrainingDataset, config: SamplingConfig) -> LineSample | None:
    """Vertical Chinese or Japanese: as detected for the first recognizer, and unstacked for the CJK one."""
    script = SCRIPTS_BY_CODE[random.choice(("Jpan", "Jpan", "Hani"))]
    text, font, _ = dataset.text_sampler.sample_phrase(random, random.choice((1, 2, 3, 4)), script)
    characters = [
        character
        for character in text
        if character in font.characters and (not character.isascii() or (character.isdigit() and random.random() < 0.3))
    ]
    if script.code == "Jpan" and font.characters.issuperset(marks := "、、。。ーー「」っ"):
        characters.insert(random.randint(0, len(characters)), random.choice(marks))
    if len(text := "".join(characters[: random.choice((2, 3, 6, 12, 12))])) < 2:
        return None
    line = _render_cjk_glyphs(random, text, font)
    gray, cells = composite_line(
        random, dataset, line, config.width_scale if config.script_class is None else 1.0, True, 0.6
    )
    if config.script_class is None:
        return label_column(gray, cells)
    centers = cells[:, ::2].mean(axis=1)
    left, right = max(round(cells[0, 0]), 0), min(round(cells[-1, 2]), gray.shape[1])
    glyph_boundaries = [(x + random.gauss(0, 1.0) - left) / (right - left) for x in (centers[1:] + centers[:-1]) / 2]
    if not 0 < min(glyph_boundaries) <= max(glyph_boundaries) < 1:
        return None
    return LineSample(
        unstack_glyphs(gray[:, left:right], tuple(sorted(glyph_boundaries)), config.width_scale),
        TimestepClass.CJK,
        text,
        NO_BOXES,
    )
