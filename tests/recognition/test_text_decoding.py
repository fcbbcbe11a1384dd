import numpy as np
import pytest

from textloc import TextlocError
from textloc.recognition import homoglyphs
from textloc.recognition.case_correction import unify_case
from textloc.recognition.ctc import BEST, BLANK, SLOT_COUNT, SPACE, decode_code_points
from textloc.recognition.language_model import LanguageModel
from textloc.recognition.recognition_model import TimestepOutputs
from textloc.recognition.scripts import to_visual_form
from textloc.recognition.text_decoding import Lexicon, decode_text
from textloc.recognition.word_splitting import find_word_breaks
from textloc.settings import SHIPPED_MODELS, Settings
from textloc.training.language_model import write_language_model

LANGUAGE_MODEL = LanguageModel.from_file(SHIPPED_MODELS / "vocabulary.npz")


def create_timesteps(*steps):
    """Return `codes` and `probs` with a blank after each step: a character, or characters by descending probability."""
    codes, probs = np.zeros((2 * len(steps), SLOT_COUNT), np.int32), np.zeros((2 * len(steps), SLOT_COUNT), np.float32)
    for step, spec in zip(range(0, len(codes), 2), steps, strict=True):
        spec = {spec: 1} if isinstance(spec, str) else dict(spec)
        probs[step, SPACE] = spec.pop(" ", 0)
        for slot, (character, probability) in enumerate(spec.items(), BEST):
            codes[step, slot], probs[step, slot] = ord(character), probability
    probs[:, BLANK] = np.maximum(1 - probs.sum(axis=1), 0)
    return codes, probs


def decode_passes(*passes, lexicon=None, language_model=LANGUAGE_MODEL):
    codes, probs = map(np.concatenate, zip(*passes, strict=True))
    middle = len(codes) - len(passes[-1][0])
    spans = np.array([(0, middle), (middle, len(codes))])
    text, probability = decode_text(language_model, codes, probs, spans, homoglyphs.estimate_script_costs([], []), 0.35)
    if lexicon:
        return Lexicon(lexicon).correct_text(
            TimestepOutputs(codes, probs, None, None, None), spans, decode_code_points(text), probability
        )
    return decode_code_points(text), probability


def test_ambiguous_letter_prefers_vocabulary_word():
    assert decode_passes(create_timesteps("H", {"0": 0.6, "O": 0.4}, *"USE")) == ("HOUSE", pytest.approx(0.4, abs=0.01))


def test_confident_letter_overrides_vocabulary():
    assert decode_passes(create_timesteps("h", {"a": 0.98, "o": 0.02}, *"use"))[0] == "hause"


def test_code_ignores_vocabulary():
    zero = {"0": 0.55, "O": 0.45}
    assert decode_passes(create_timesteps("B", zero, zero, "K", {"5": 0.6, "S": 0.4}, "7"))[0].endswith("57")
    assert (
        decode_passes(create_timesteps("B", {"0": 0.7, "O": 0.3}, {"0": 0.7, "O": 0.3}, "K", {"5": 0.7, "S": 0.3}))[0]
        == "B00K5"
    )


def test_mixed_script_word_is_penalized():
    assert decode_passes(create_timesteps(*"STREE", {"Г": 0.7, "T": 0.3}))[0] == "STREET"


def test_two_passes_are_combined():
    assert (
        decode_passes(
            create_timesteps("K", {"T": 0.95, "I": 0.05}, *"41"), create_timesteps("K", {"I": 0.6, "T": 0.4}, *"41")
        )[0]
        == "KT41"
    )


def test_guided_search_finds_word_outside_beam():
    wrong, right = "lnfcrnatiqm", "information"
    timesteps = create_timesteps(
        *({a: 0.6, b: 0.3, "x": 0.1} if a != b else a for a, b in zip(wrong, right, strict=True))
    )
    assert (decode_passes(timesteps)[0] == right, decode_passes(timesteps, timesteps)[0]) == (False, right)


def test_custom_language_model(tmp_path):
    (tmp_path / "words.txt").write_text("zorblat\t90\nbread bread")
    write_language_model([tmp_path / "words.txt"], tmp_path / "vocabulary.npz")
    timesteps = create_timesteps(*"zorb", {"i": 0.7, "l": 0.3}, *"at")
    assert decode_passes(timesteps, language_model=LanguageModel.from_file(tmp_path / "vocabulary.npz"))[0] == "zorblat"


def test_lexicon_word_keeps_recognized_case():
    timesteps = create_timesteps(*"ZUBR", {"D": 0.997, "O": 0.003}, *"WKA")
    assert decode_passes(timesteps)[0] == "ZUBRDWKA"
    assert decode_passes(timesteps, lexicon=["Zubrowka"])[0] == "ZUBROWKA"


def test_lexicon_keeps_dissimilar_word():
    assert decode_passes(create_timesteps(*"VODKA"), lexicon=["Zubrowka"])[0] == "VODKA"


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([*"old", " ", *"town"], 2),
        ([*"harbour", {" ": 0.2}, *"office"], 2),
        ([*"pass", {" ": 0.2}, *"word"], 1),
        (list("H O T E L"), 1),
        ([step for letter in "HARBOUR" for step in (letter, {}, {}, {}, {" ": 0.9 * (letter in "RB")})], 1),
        (list("H 0 T E L"), 1),
        (list("4 4 5 1 1"), 5),
        ([*"file_", {" ": 0.8}, *"name", {" ": 0.8}, *"@host"], 1),
        ([*"see", {" ": 0.99}, *"[1]"], 2),
        ([*"red", {" ": 0.8}, ",", {" ": 0.1}, *"blue"], 2),
        ([*"םולש", {" ": 0.1}, ",", {" ": 0.8}, *"ןכ"], 2),
        ([*"םולש", {" ": 0.8}, *".ןכ"], 2),
    ],
)
def test_find_word_breaks(steps, words):
    assert find_word_breaks(LANGUAGE_MODEL, *create_timesteps(*steps), np.empty(0), True).sum() == words + 1


@pytest.mark.parametrize(
    ("text", "scripts"),
    [
        ("РЕСТОРАН", "Cyrl"),
        ("ΤΑΜΕΙΟ", "Grek"),
        ("TAXI\nBOT\nCA 1234 XP", "Latn Latn Latn Latn Latn"),
        ("Кот и сор\nExit 12", "Cyrl Cyrl Cyrl Latn Latn"),
        ("Новый Garden рядом", "Cyrl Latn Cyrl"),
        ("שלום (2024)\nمرحبا،", "Hebr Hebr Arab"),
        ("東京 まで 5", "Jpan Jpan Jpan"),
        ("24小时\n서울", "Hani Hang"),
        ("Phở bò", "Latn Latn"),
    ],
)
def test_homoglyphs_resolve_to_script(text, scripts):
    lines = [line_id for line_id, line in enumerate(text.splitlines()) for _ in line.split()]
    glyphs = to_visual_form(text).split()
    assert homoglyphs.resolve_texts(LANGUAGE_MODEL, glyphs, lines) == (text.split(), scripts.split())


@pytest.mark.parametrize(
    "saved", ["Café\nBread\n", "\ufeffCafé\r\n\r\nBread\r\n", "Café,Bread", '"Café";"Bread"', "Cafe\u0301 Bread"]
)
def test_lexicon_file_variants(tmp_path, saved):
    (tmp_path / "words.txt").write_bytes(saved.encode())
    assert Settings(lexicon=tmp_path / "words.txt").lexicon == ("Bread", "Café")


@pytest.mark.parametrize(("content", "cause"), [(None, "cannot read"), (b"\n", "no words"), (b"Caf\xe9", "UTF-8")])
def test_invalid_lexicon_names_the_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "words.txt").write_bytes(content)
    with pytest.raises(TextlocError, match=cause):
        Settings(lexicon=tmp_path / "words.txt")


@pytest.mark.parametrize(("glyphs", "text"), [("口 口 出口", "□ □ 出口"), ("口", "口"), ("口男口女", "□男□女")])
def test_replace_checkboxes(glyphs, text):
    assert homoglyphs.replace_checkboxes(LANGUAGE_MODEL, glyphs.split()) == text.split()


@pytest.mark.parametrize(
    ("text", "first", "expected"),
    [
        ("ЭТИХ", "эТих", "этих"),
        ("ПовышениЯ", "Повышения", "Повышения"),
        ("ВСПОмогательные", "вспомогательные", "вспомогательные"),
        ("РЕСТОРАН", "РЕСТоРАН", "РЕСТОРАН"),
        ("МОСКВА", "москва", "МОСКВА"),
    ],
)
def test_unify_case_votes_on_mixed_case(text, first, expected):
    assert unify_case(text, first) == expected
