"""Recognition of every script and of symbols, under default settings. The tests need Debian's fonts."""

import unicodedata
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont, features

import textloc
from textloc.picture import ArrayPicture
from textloc.recognition import RecognitionConfig
from textloc.recognition.recognizer import TextRecognizer
from textloc.recognition.scoring import ScoreCalibrator
from textloc.recognition.scripts import SCRIPTS_BY_CODE, detect_script, to_logical_order, to_visual_order

SANS, MONO, CJK = "DejaVuSans.ttf", "DejaVuSansMono.ttf", "wqy-microhei.ttc"


@cache
def find_font(name):
    return next(Path("/usr/share/fonts").rglob(name), None)


def render_text(text, font=SANS, size=44):
    if not (find_font(font) and features.check("raqm")):
        pytest.skip(f"needs {font} and libfribidi")
    image = Image.new("RGB", (900, 420), (245, 243, 235))
    ImageDraw.Draw(image).text(
        (60, 60), text, (25, 25, 60), ImageFont.truetype(find_font(font), size), spacing=size // 2
    )
    return image


@pytest.mark.parametrize(
    ("text", "font", "script"),
    [
        ("Chợ Bến Thành", SANS, "Latn"),
        ("Вход в магазин", SANS, "Cyrl"),
        ("КАРТА", SANS, "Cyrl"),
        ("Κέντρο πόλης", SANS, "Grek"),
        ("欢迎光临北京", CJK, "Hani"),
        ("國際機場", CJK, "Hani"),
        ("24小时营业", CJK, "Hani"),
        ("駅の出口はこちらです", CJK, "Jpan"),
        ("서울 시청", CJK, "Hang"),
        ("مطار القاهرة", SANS, "Arab"),
        ("תחנה מרכזית", SANS, "Hebr"),
        ("भारत सरकार", "Gargi.ttf", "Deva"),
        ("ทางออก", "Loma.ttf", "Thai"),
    ],
)
def test_recognizes_script_by_default(text, font, script):
    words = textloc.detect(render_text(text, font))
    assert " ".join(words.text) == unicodedata.normalize("NFC", text)
    assert set(words.script) == {script}


def test_recognizes_mixed_script_line():
    words = textloc.detect(render_text("Airport 国际机场 Аэропорт", CJK))
    assert words.text.tolist() == ["Airport", "国际机场", "Аэропорт"]
    assert words.script.tolist() == ["Latn", "Hani", "Cyrl"]


@pytest.mark.parametrize(("text", "font"), [("বাংলাদেশ রেলওয়ে", "Lohit-Bengali.ttf"), ("საქართველო", SANS)])
def test_unknown_script_has_box_without_text(text, font):
    words = textloc.detect(render_text(text, font))
    assert len(words)
    assert words[["text", "text_score", "script"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("text", "font"),
    [
        ("K07W40N08X3\nH90T05R60", SANS),
        ("K07W40N08X3\nH90T05R60", MONO),
        ("size=12 rows[3] {key}\n/usr/share/my_file.txt", MONO),
        ("Acme® © 2031 ±5 40×60", SANS),
        ("38.75", "DSEG7Classic-Bold.ttf"),
    ],
)
def test_recognizes_codes_and_symbols(text, font):
    assert textloc.detect(render_text(text, font)).text.tolist() == text.split()


@pytest.mark.parametrize(("text", "font"), [("MOTEL", "DejaVuSans-Bold.ttf"), ("北京大学", CJK)])
def test_vertical_text_is_one_word(text, font):
    image, face = render_text("", font), ImageFont.truetype(find_font(font), 56)
    for index, glyph in enumerate(text):
        ImageDraw.Draw(image).text((400, 80 + 62 * index), glyph, "black", face, anchor="mm")
    assert textloc.detect(image).text.tolist() == [text]


def test_second_pass_models_load_lazily():
    pipeline = textloc.Pipeline()
    detect_words = pipeline.components.method.load(pipeline.settings)
    calibrator = ScoreCalibrator.from_settings(pipeline.settings)
    recognizer = TextRecognizer(pipeline.settings, RecognitionConfig(second_pass=False), calibrator)
    for text, model_count in ("Garden Centre", 1), ("中国银行", 2):
        image = ArrayPicture(np.asarray(render_text(text, CJK)))
        recognizer(image, detect_words(image))
        assert recognizer._get_model.cache_info().currsize == model_count


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(["Arab", "Hebr"]), st.data())
def test_logical_order_inverts_visual_order(code, data):
    script = SCRIPTS_BY_CODE[code]
    word = data.draw(st.sampled_from(script.letters)) + data.draw(st.text(script.letters + "0123().,-", max_size=12))
    assert to_visual_order(to_logical_order(to_visual_order(word), script)) == to_visual_order(word)


@pytest.mark.parametrize(
    ("logical", "visual", "code"),
    [
        ("אב New York 12.5 גד", "דג New York 12.5 בא", "Hebr"),
        ("ב-50%", "50%-ב", "Hebr"),
        ("(אב)", "(בא)", "Hebr"),
        ("و2020-2021", "2021-2020و", "Arab"),
        ("و٢٠٢٣/١١/٠٥", "٢٠٢٣/١١/٠٥و", "Arab"),
    ],
)
def test_bidirectional_order_follows_uax_9(logical, visual, code):
    assert to_visual_order(logical) == visual
    assert to_logical_order(visual, SCRIPTS_BY_CODE[code]) == logical


@pytest.mark.parametrize(("text", "code"), [("٢٠٢٣", "Arab"), ("۱۳۹۸", "Arab"), ("๒๕๖๐", "Thai"), ("२०१९", "Deva")])
def test_native_digits_belong_to_their_script(text, code):
    assert detect_script(text).code == code
