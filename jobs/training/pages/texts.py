"""The texts of synthetic screens, and their font families."""

import html
import re
import sysconfig
import unicodedata
from functools import cache
from pathlib import Path
from random import Random
from typing import NamedTuple

import wordfreq


class ScriptSpec(NamedTuple):
    weight: float  # of the panels
    languages: str  # of the Debian Administrator's Handbook, or else of a word list
    letters: str  # a pattern for one of its letters
    families: str


COMMON = "DejaVu Sans,DejaVu Serif,Liberation Sans,Liberation Serif,Noto Sans,Noto Serif,Roboto,Roboto Condensed"
LATIN = (
    f"{COMMON},Liberation Sans,Liberation Sans,Liberation Serif,Liberation Sans Narrow,Lato,Nimbus Sans,Nimbus Roman,"
    "C059,P052,URW Bookman,URW Gothic,TeX Gyre Heros Cn,CMU Serif,CMU Sans Serif,CMU Concrete,Gillius ADF,Comic Neue,"
    "Switzera ADF,Universalis ADF Std,FreeSans,FreeSerif,Tiresias PCfont,GNUTypewriter,Nimbus Mono PS"
)
FIXED_WIDTH = (
    "DejaVu Sans Mono,DejaVu Sans Mono,Liberation Mono,Liberation Mono,Nimbus Mono PS,FreeMono,PT Mono,"
    "CMU Typewriter Text,NanumGothicCoding,OCR B"
)
EUROPEAN = "ca-ES cs-CZ de-DE de-DE es-ES fr-FR fr-FR it-IT nb-NO pl-PL pt-BR sv-SE tr-TR"
SCRIPTS = {
    "Latn": ScriptSpec(52, "en-US " * 24 + EUROPEAN, "[a-z]", LATIN),
    "Viet": ScriptSpec(3, "vi-VN", "[a-zÀ-ỹ]", COMMON),
    "Cyrl": ScriptSpec(5, "ru-RU ru-RU uk bg", "[Ѐ-ӿ]", f"{COMMON},CMU Serif,Lato,FreeSerif"),
    "Grek": ScriptSpec(3, "el", "[Ͱ-Ͽ]", f"{COMMON},FreeSerif"),
    "Hani": ScriptSpec(
        11,
        "zh-CN zh-CN zh-TW zh zh",
        "[一-鿿]",
        "Noto Sans CJK SC,Noto Serif CJK SC,AR PL UMing CN,AR PL UKai CN,LXGW WenKai,WenQuanYi Zen Hei",
    ),
    "Jpan": ScriptSpec(
        6, "ja-JP ja", "[ぁ-ヿ一-鿿]", "Noto Sans CJK JP,Noto Serif CJK JP,IPAexGothic,IPAexMincho,VL PGothic,SetoFont"
    ),
    "Hang": ScriptSpec(4, "ko", "[가-힣]", "Noto Sans CJK KR,Noto Serif CJK KR,NanumGothic,NanumMyeongjo,BM JUA_TTF"),
    "Arab": ScriptSpec(
        4.5, "ar-MA ar fa", "[؀-ۿ]", "Noto Sans Arabic,Noto Naskh Arabic,Noto Kufi Arabic,Amiri,DejaVu Sans,FreeSerif"
    ),
    "Hebr": ScriptSpec(
        3.5, "he", "[א-ת]", "Noto Sans Hebrew,Noto Serif Hebrew,Frank Ruehl CLM,Miriam CLM,Liberation Sans,Hadasim CLM"
    ),
    "Thai": ScriptSpec(
        3.5, "th", "[ก-๛]", "Noto Sans Thai,Noto Serif Thai,Noto Looped Thai,Garuda,Norasi,Waree,Laksaman"
    ),
    "Deva": ScriptSpec(
        3.5, "hi", "[ऀ-ॿ]", "Noto Sans Devanagari,Noto Serif Devanagari,Lohit Devanagari,Kalimati,Annapurna SIL"
    ),
    "Beng": ScriptSpec(1, "bn", "[ঀ-৿]", "Noto Sans Bengali,Noto Serif Bengali,Lohit Bengali"),
}
UNSPACED = {"Hani", "Jpan", "Thai"}
RIGHT_TO_LEFT = {"Arab", "Hebr"}
# `9` stands for a digit and `A` for a capital.
NUMBERS = (
    *("9", "9", "9", "9", "9", "99", "99", "99", "999", "9999", "9.99", "99.99", "9,99", "9,999.99", "-9.9", "0.999"),
    *("99%", "$9.99", "€99", "£999.99", "+99", "(99)", "9999-99-99", "99/99/9999", "99:99", "99:99:99", "A", "A9"),
    *("AA-9999", "A09A90A99A9", "#99999", "999.999.9.99", "9.9.9", "9x", "99°C", "±9.9", "9×9", "99kg", "0xA0", "N/A"),
)


def generate_number(random: Random, pattern: str) -> str:
    pools = {"9": "00112345678923456789", "A": "ABCDEFGHIJKLMNOPQRSTUVWXYZ"}
    return "".join(random.choice(pools.get(placeholder, placeholder)) for placeholder in pattern)


def _extract_elements(directory: Path, pattern: str) -> list[str]:
    texts = (text for path in sorted(directory.glob("*.html")) for text in re.findall(pattern, path.read_text(), re.S))
    return [unicodedata.normalize("NFC", html.unescape(re.sub("<[^>]*>", "", text))).strip() for text in texts]


class PageTextSampler:
    def __init__(self, root: Path) -> None:
        self._share = root / "usr/share"
        self._handbook = self._share / "doc/debian-handbook/html"
        self._paragraphs, self._vocabulary = cache(self._read_paragraphs), cache(self._read_vocabulary)
        self._sessions = "\n".join(_extract_elements(self._handbook / "en-US", "<pre [^>]*>(.*?)</pre>")).splitlines()
        self._sources = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-s]*.py"))

    def _read_paragraphs(self, language: str, letters: str) -> list[str]:
        """Return the handbook's paragraphs that are translated into `language`."""
        english = set() if language == "en-US" else set(self._paragraphs("en-US", "[a-z]"))
        texts = (" ".join(text.split()) for text in _extract_elements(self._handbook / language, '"para">(.*?)</div>'))
        texts = ("".join(filter(str.isprintable, text)) for text in texts if text not in english)
        return [text for text in texts if len(re.findall(letters, text)) > 20 + 0.45 * len(text)]

    def _read_vocabulary(self, language: str, letters: str) -> list[str]:
        if language == "th":
            words = (self._share / "hunspell/th_TH.dic").read_text().split()
        else:
            words = wordfreq.top_n_list(language, 20_000, "small")
        # wordfreq folds case, and with it the final sigma.
        return [re.sub("σ$", "ς", word) for word in words if re.fullmatch(f"{letters}+", word)]

    def sample_prose(self, random: Random, script: str) -> str:
        """A paragraph."""
        language, letters = random.choice(SCRIPTS[script].languages.split()), SCRIPTS[script].letters
        if "-" in language:
            text = random.choice(self._paragraphs(language, letters))
            # A word that runs both ways has no one order for its label.
            return re.sub(r"[!-~]+", "", text) if script in RIGHT_TO_LEFT else text
        words, stops = (
            self._vocabulary(language, letters),
            {"Thai": " ", "Hani": "，，。、", "Jpan": "、。", "Arab": "،."},
        )
        clauses = (
            ("" if script in UNSPACED else " ").join(
                words[int(len(words) * random.random() ** (1 if script == "Thai" else 3))]
                for _ in range(random.randint(2, 9))
            )
            for _ in range(random.randint(2, 8))
        )
        ended = (clause.capitalize() + random.choice(stops.get(script, ",.")) for clause in clauses)
        return ("" if script in UNSPACED else " ").join(ended)

    def sample_label(self, random: Random, script: str, max_word_count: int) -> str:
        """Return up to `max_word_count` words, as in a heading, a menu or a table cell."""
        text, count = self.sample_prose(random, script), random.randint(1, max_word_count)
        if script in ("Hani", "Jpan"):
            return random.choice(re.findall(f"{SCRIPTS[script].letters}{{1,{2 * count + 1}}}", text))
        words = [word for word in (word.strip('.,;:()"“”،') for word in text.split()) if word] or ["0"]
        start = random.randrange(len(words))
        label = " ".join(words[start : start + (1 if script == "Thai" else count)])
        return label[0].upper() + label[1:]

    def sample_code(self, random: Random, count: int) -> list[str]:
        """Return `count` lines of a program or a terminal session."""
        lines = self._sessions if random.random() < 0.55 else random.choice(self._sources).read_text().splitlines()
        start = random.randrange(max(len(lines) - count, 1))
        return [line.expandtabs() for line in lines[start : start + count]]
