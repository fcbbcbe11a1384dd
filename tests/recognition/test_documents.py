"""Recognition of what real documents hold besides running prose, under default settings."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, features

import textloc
from textloc.core.vocabulary import is_known_word
from textloc.training.text.profanity import is_profanity

SANS, BOLD, MONO, SERIF = "DejaVuSans.ttf", "DejaVuSans-Bold.ttf", "DejaVuSansMono.ttf", "DejaVuSerif.ttf"
CJK, THAI, DEVANAGARI = "wqy-microhei.ttc", "Loma.ttf", "Gargi.ttf"
BLACK = (20, 20, 20)


def load_font(name, size=36):
    if not ((path := next(Path("/usr/share/fonts").rglob(name), None)) and features.check("raqm")):
        pytest.skip(f"needs {name} and libfribidi")
    return ImageFont.truetype(path, size)


def create_page(text="", font=SANS, size=36, **options):
    image = Image.new("RGB", (1000, 600), (248, 246, 240))
    draw = ImageDraw.Draw(image)
    draw.text((60, 60), text, BLACK, load_font(font, size), **options)
    return image, draw


def recognize_words(image):
    return textloc.detect(image).text.tolist()


@pytest.mark.parametrize(
    ("text", "font", "script"),
    [
        ("رقم الغرفة ٤٧٢ في عام ١٩٨٦", SANS, "Arab"),
        ("در سال ۱۳۵۴ به پایان رسید", SANS, "Arab"),
        ("ราคา ๒๕๐ บาท", THAI, "Thai"),
        ("เด็กๆ ไปโรงเรียน", THAI, "Thai"),
        ("कमरा ३८५ में", DEVANAGARI, "Deva"),
        ("המחיר עלה ב-50% השנה", SANS, "Hebr"),
        ("بين عامي و2020-2021 فقط", SANS, "Arab"),
    ],
)
def test_numbers_and_signs_keep_script_and_logical_order(text, font, script):
    words = textloc.detect(create_page(text, font)[0])
    assert words.text.tolist() == text.split()
    assert set(words.script) == {script}


def test_hebrew_points_are_omitted_and_maqaf_is_a_hyphen():
    assert recognize_words(create_page("שָׁלוֹם עֲלֵיכֶם בֵּית־סֵפֶר", size=44)[0]) == ["שלום", "עליכם", "בית-ספר"]


@pytest.mark.parametrize(("text", "size"), [("今日は、ケーキをゆっくり食べた。", 32), ("茶店", 110)])
def test_vertical_cjk_text(text, size):
    image, draw = create_page()
    draw.text((500, 20), text, BLACK, load_font("NotoSansCJK-Regular.ttc", size), anchor="mt", direction="ttb")
    assert "".join(recognize_words(image)) == text


def test_struck_out_text():
    image, draw = create_page("Balance 742.10 due today")
    draw.line((55, 83, 560, 83), BLACK, 2)
    assert recognize_words(image) == ["Balance", "742.10", "due", "today"]


@pytest.mark.parametrize("text", ["HARTMANN", "40721958"])
def test_comb_field_is_one_word(text):
    image, draw = create_page()
    for index, character in enumerate(text):
        draw.rectangle((100 + 40 * index, 100, 140 + 40 * index, 150), outline=(90, 90, 90))
        draw.text((120 + 40 * index, 125), character, BLACK, load_font(SANS, 30), anchor="mm")
    assert recognize_words(image) == [text]


def test_passport_line_is_latin():
    text = "P<SWEBERG<<ANNA<MARIA<<<<<<<<<<"
    assert recognize_words(create_page(text, MONO)[0]) == [text]


def test_drop_cap_joins_its_word():
    image, draw = create_page("M", SERIF, 120)
    draw.text((192, 78), "orning came late to the\nvalley and the river", BLACK, load_font(SERIF), spacing=14)
    assert recognize_words(image) == ["Morning", "came", "late", "to", "the", "valley", "and", "the", "river"]


def test_plate_crest_is_no_character():
    image, draw = create_page("KT", BOLD, 90)
    draw.text((265, 60), "482MN", BLACK, load_font(BOLD, 90))
    draw.ellipse((206, 84, 250, 140), (150, 40, 40), BLACK, 3)
    assert "".join(recognize_words(image)) == "KT482MN"


def test_wide_sheared_chinese_sign():
    image = create_page("图书馆", CJK, 70)[0]
    image = image.transform(image.size, Image.Transform.AFFINE, (0.5, 0.2, -20, 0, 1, 0), 2, fillcolor=(248, 246, 240))
    assert recognize_words(np.asarray(image)) == ["图书馆"]


@pytest.mark.parametrize(
    ("text", "font", "size"), [("ООО Северный ветер", SANS, 36), ("口", CJK, 60), ("the council of the city", SANS, 13)]
)
def test_ambiguous_glyphs_are_as_printed(text, font, size):
    assert recognize_words(create_page(text, font, size)[0]) == text.split()


def test_row_of_windows_is_no_word():
    image, draw = create_page("Platform 1000")
    for left in range(80, 900, 190):
        draw.rounded_rectangle((left, 300, left + 140, 385), 14, (250, 225, 150), BLACK, 4)
    assert recognize_words(image) == ["Platform", "1000"]


def test_vocabulary_has_no_profanity():
    assert not any(map(is_known_word, ("fuck", "fucker", "shit", "cunt", "bitch", "merde")))
    assert not any(map(is_profanity, ("class", "assess", "title", "cocktail", "shiitake", "scunthorpe", "computer")))
    assert all(map(is_known_word, ("class", "title", "computer")))
