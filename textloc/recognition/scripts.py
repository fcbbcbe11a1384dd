"""The supported writing systems. `SCRIPTS` is all that recognition, decoding and training know of them."""

import re
import string
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from bidi import get_display


class TimestepClass(IntEnum):
    """What a timestep of a crop shows. Those that have a second-pass model are *script classes*."""

    EUROPEAN = 0  # also digits and symbols
    CJK = 1
    COMPLEX = 2  # scripts that need complex text layout: shaping, reordering or stacked marks
    UNKNOWN_SCRIPT = 3
    UPSIDE_DOWN = 4
    NON_TEXT = 5
    STACKED = 6  # a glyph of vertical text, which lies on its left side in the crop
    STACK_GAP = 7  # the gap between two such glyphs
    DOCUMENT = 8  # European handwriting or historical print


class RecognizerSpec(NamedTuple):
    """The identity of one recognition model."""

    name: str
    script_class: TimestepClass
    width_scale: float  # multiplies letter widths in its crops; narrower crops cost less at the same accuracy

    @property
    def file_name(self) -> str:
        return f"{self.name}.onnx"


# The small first-pass model sees every line, and selects the second-pass model.
FIRST_PASS_SPEC = RecognizerSpec("reader", TimestepClass.EUROPEAN, 0.85)
SECOND_PASS_SPECS = {
    spec.script_class: spec
    for spec in (
        RecognizerSpec("reader-european", TimestepClass.EUROPEAN, 0.95),
        RecognizerSpec("reader-cjk", TimestepClass.CJK, 0.95),
        RecognizerSpec("reader-complex", TimestepClass.COMPLEX, 1.15),
        RecognizerSpec("reader-document", TimestepClass.DOCUMENT, 0.82),
    )
}


def expand_range(first: str, last: str) -> str:
    """Return the characters from `first` to `last`, inclusive."""
    return "".join(map(chr, range(ord(first), ord(last) + 1)))


def _add_uppercase(letters: str) -> str:
    return letters + letters.upper()


@dataclass(frozen=True)
class Script:
    """A writing system.

    Attributes:
        code: Its ISO 15924 code.
        script_class: Selects its recognition model.
        letters: Its letters. Training renders it with the fonts and word lists that have these.
        symbols: The punctuation and digits that it adds to ASCII.
        max_letter_count: A model's alphabet has at most this many of the letters, the most frequent.
        homoglyphs: Space-separated pairs of a letter and the identical glyph that a model outputs for it.
        spaced: Whether spaces separate its words.
    """

    code: str
    script_class: TimestepClass
    letters: str
    symbols: str = ""
    max_letter_count: int = 1000
    homoglyphs: str = ""
    spaced: bool = True
    right_to_left: bool = False

    @cached_property
    def _letter_set(self) -> frozenset[str]:
        return frozenset(self.letters)

    def matches_text(self, text: str) -> bool:
        """Return whether `text` has one of this script's letters."""
        return not self._letter_set.isdisjoint(text)

    @cached_property
    def digits(self) -> frozenset[str]:
        return frozenset(filter(str.isdecimal, self.symbols))

    @cached_property
    def homoglyph_table(self) -> dict[int, str]:
        """A table for `str.translate`, from a model's output to this script's letters."""
        return {ord(pair[1]): pair[0] for pair in self.homoglyphs.split()}


ASCII = expand_range(" ", "~")
_ACCENTED = "àáâãäåæçèéêëìíîïðñòóôõöøùúûüýþÿāăąćčďđēėęěğģīįķĺļľłńņňőœŕřśşšťūůűųźżžșț"
_VIETNAMESE = _add_uppercase("ĩũơư") + expand_range("Ạ", "ỹ")
_CJK_SYMBOLS = "，。、：；？！（）《》「」『』【】“”‘’·—…～￥×℃□■●○★※①②③④"
_KANA = expand_range("ぁ", "ん") + expand_range("ァ", "ヶ") + "ー"
_ARABIC = expand_range("ء", "غ") + expand_range("ف", "ي") + "پچژکگیٹڈڑںھہے"
_DEVANAGARI = "ँंःअआइईउऊऋएऐऑओऔकखगघङचछजझञटठडढणतथदधनपफबभमयरलळवशषसह़ािीुूृॅेैॉोौ्"
_THAI = expand_range("ก", "ู") + expand_range("เ", "์")

LATIN = Script(
    "Latn",
    TimestepClass.EUROPEAN,
    string.ascii_letters + _add_uppercase(_ACCENTED) + "ßıİ" + _VIETNAMESE,
    symbols="£€¥¢₹₽₺₩₫°¿¡®©™½¼¾±×÷²³«»–—‘’“”„•§µ№",
)
# A text with letters of several scripts is assigned to the earliest.
SCRIPTS = (
    Script("Hang", TimestepClass.CJK, expand_range("가", "힣"), max_letter_count=1700),
    Script("Jpan", TimestepClass.CJK, _KANA, "々・〒", spaced=False),
    Script("Hani", TimestepClass.CJK, expand_range("一", "鿿"), _CJK_SYMBOLS, max_letter_count=6500, spaced=False),
    Script("Arab", TimestepClass.COMPLEX, _ARABIC, "،؛؟«»" + expand_range("٠", "٩") + "۴۵۶", right_to_left=True),
    Script("Hebr", TimestepClass.COMPLEX, expand_range("א", "ת"), "₪", right_to_left=True),
    Script("Deva", TimestepClass.COMPLEX, _DEVANAGARI, "।₹" + expand_range("०", "९")),
    Script("Thai", TimestepClass.COMPLEX, _THAI, "฿" + expand_range("๐", "๙"), spaced=False),
    Script(
        "Cyrl",
        TimestepClass.EUROPEAN,
        _add_uppercase(expand_range("а", "я") + "ёіїєґўђјљњћџѓќѕ"),
        homoglyphs="АA ВB ЕE КK МM НH ОO РP СC ТT ХX ІI ЈJ ЅS ЁË ЇÏ аa еe оo рp сc уy хx іi јj ѕs ёë їï",
    ),
    Script(
        "Grek",
        TimestepClass.EUROPEAN,
        _add_uppercase(expand_range("α", "ω") + "άέήίόύώϊϋ"),
        homoglyphs="ΑA ΒB ΕE ΖZ ΗH ΙI ΚK ΜM ΝN ΟO ΡP ΤT ΥY ΧX ΪÏ ΫŸ οo όó ΓГ ΠП ΦФ κк μµ",
    ),
    LATIN,
)
EUROPEAN_SCRIPTS = (LATIN, *(script for script in SCRIPTS if script.homoglyphs))  # one alphabet covers all of these
SCRIPTS_BY_CODE = {script.code: script for script in SCRIPTS}

_GLYPH_TABLE = {ord(letter): chr(glyph) for script in SCRIPTS for glyph, letter in script.homoglyph_table.items()}
PERSIAN_DIGITS = str.maketrans("٠١٢٣٧٨٩", "۰۱۲۳۷۸۹")  # those whose glyphs equal the Arabic ones
_GLYPH_TABLE |= {persian: chr(arabic) for arabic, persian in PERSIAN_DIGITS.items()}
_RIGHT_TO_LEFT = re.compile(f"[{''.join(script.letters for script in SCRIPTS if script.right_to_left)}]")
_ARABIC_LETTER_MARK = "\u061c"


def detect_script(text: str) -> Script | None:
    """Return the first of `SCRIPTS` that has a letter of `text`, or else one of its native digits, or else None."""
    if text.isascii():
        return LATIN if LATIN.matches_text(text) else None
    by_letter = (script for script in SCRIPTS if script.matches_text(text))
    by_digit = (script for script in SCRIPTS if not script.digits.isdisjoint(text.translate(_GLYPH_TABLE)))
    return next(chain(by_letter, by_digit), None)


def classify_text(text: str) -> TimestepClass:
    """Return the script class of `text`. A text without letters or native digits is European."""
    if script := detect_script(text):
        return script.script_class
    return TimestepClass.UNKNOWN_SCRIPT if any(map(str.isalpha, text)) else TimestepClass.EUROPEAN


def count_persian_votes(text: str) -> int:
    """Return the number of characters of `text` that only Persian has, minus those that only Arabic has."""
    return sum(map(text.count, "۴۵۶پچژگکی")) - sum(map(text.count, "٤٥٦ةأإكي"))


def to_visual_order(word: str) -> str:
    """Order the characters of a right-to-left word as UAX #9 displays them. Any other word is unchanged."""
    return get_display(word, base_dir="R") if _RIGHT_TO_LEFT.search(word) else word


def to_logical_order(word: str, script: Script | None) -> str:
    """Invert `to_visual_order` for a word, number or symbol in text of the given `script`."""
    if not (script and script.right_to_left):
        return word
    # UAX #9 orders `2020-2021` differently after an Arabic letter, which in visual order follows the number.
    context = _ARABIC_LETTER_MARK * (script.code == "Arab")
    return get_display(context + word, base_dir="R").replace(_ARABIC_LETTER_MARK, "")


def arrange_words(text: str) -> list[str]:
    """Return the words of a line in one direction from left to right, each in logical order."""
    if not _RIGHT_TO_LEFT.search(text):
        return text.split()
    return [word if _RIGHT_TO_LEFT.search(word) else get_display(word, base_dir="R") for word in reversed(text.split())]


def to_visual_form(text: str) -> str:
    """Return a model's target for `text`: each word in visual order, with homoglyphs replaced by one glyph."""
    return " ".join(map(to_visual_order, text.split())).translate(_GLYPH_TABLE)
