"""Random texts in any script, each with a font that can render it."""

import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from random import Random
from typing import NamedTuple

from textloc.errors import TextlocError
from textloc.recognition.scripts import ASCII, LATIN, SCRIPTS, Script, TimestepClass, expand_range, to_visual_form
from textloc.training.text.fonts import NEEDS_SHAPING, Font, FontCollection
from textloc.training.text.token_generators import (
    ENTRIES,
    NUMBERS,
    QUANTITIES,
    WRAPPERS,
    expand_pattern,
    generate_token,
)
from textloc.training.text.word_lists import WordList, load_word_list

PROSE_PROBABILITY, TOKEN_PROBABILITY, SEVEN_SEGMENT_PROBABILITY = 0.25, 0.36, 0.025
# Words with these letters are oversampled. Those with `ğ` supply the Turkish capital `İ`.
RARE_LETTERS, RARE_LETTER_PROBABILITY = "ßßæøðþłđœığğ", 0.05
ONE_LETTER_WORDS = "aaaaaaIIIAeoyà&123456789"
# Unsupported scripts are rendered too, so that the models learn to distinguish them from supported ones.
UNKNOWN_SCRIPTS = tuple(
    Script(code, TimestepClass.UNKNOWN_SCRIPT, expand_range(first, last))
    for code, first, last in (
        *[("Beng", "অ", "ৌ")] * 7,
        ("Guru", "ਅ", "ੌ"),
        ("Gujr", "અ", "ૌ"),
        ("Orya", "ଅ", "ୌ"),
        ("Taml", "அ", "்"),
        ("Telu", "అ", "్"),
        ("Knda", "ಅ", "್"),
        ("Mlym", "അ", "്"),
        ("Sinh", "අ", "ෞ"),
        ("Laoo", "ກ", "ູ"),
        ("Tibt", "ཀ", "ོ"),
        ("Mymr", "က", "်"),
        ("Khmr", "ក", "ំ"),
        ("Geor", "ა", "ჰ"),
        ("Armn", "ա", "ֆ"),
        ("Ethi", "ሀ", "ፖ"),
    )
)


class TextSample(NamedTuple):
    text: str  # its words from left to right, each in logical order
    font: Font
    fallback: Font | None = None  # for digits and Latin, where `font` has none


@cache
def _split_bases_and_marks(letters: str) -> list[str]:
    return [
        "".join(letter for letter in letters if unicodedata.category(letter) in categories)
        for categories in (("Ll", "Lo"), ("Mn", "Mc"))
    ]


class TextSampler:
    """Samples texts. The word lists of a script are sampled uniformly."""

    def __init__(self, word_lists: Sequence[Path], fonts: FontCollection) -> None:
        self._lists = [words for words in map(load_word_list, word_lists) if words.counts]
        self._fonts = fonts
        self._get_letters = cache(self._select_letters)
        self._get_word_lists = cache(self._select_word_lists)

    def build_alphabet(self, script_class: TimestepClass) -> str:
        """Return the alphabet of a new model for `script_class`; its first character is the space."""
        characters = "".join(
            self._get_letters(script) + script.symbols for script in SCRIPTS if script.script_class == script_class
        )
        return ASCII + "".join(sorted({to_visual_form(character) for character in characters} - set(ASCII)))

    def can_render(self, script: Script) -> bool:
        return bool(self._fonts.filter_by_letter(_split_bases_and_marks(self._get_letters(script))[0][0]))

    def sample_phrase(self, random: Random, word_count: int, script: Script = LATIN) -> TextSample:
        """Return about `word_count` words, or the numbers of a display. The text is Latin if no font has `script`."""
        if script is LATIN and self._fonts.seven_segment and random.random() < SEVEN_SEGMENT_PROBABILITY:
            numbers = (expand_pattern(random, random.choice(NUMBERS), str) for _ in range(word_count))
            return TextSample(" ".join(numbers), random.choice(self._fonts.seven_segment))
        return self._sample_in_script(random, word_count, script)

    def sample_receipt_text(self, random: Random, word_count: int) -> TextSample | None:
        """Return `word_count` words of a receipt or a form, mostly in a monospaced font; None if no font has ASCII."""
        groups = self._fonts.fixed_pitch
        font = random.choice(random.choice(groups)) if groups and random.random() < 0.6 else None
        if not (font := font or self._fonts.select_font(random, ASCII)):
            return None
        tokens = [
            expand_pattern(random, random.choice(ENTRIES), lambda: self._sample_short_word(random).upper())
            if random.random() < 0.2
            else token
            for token in self.sample_text(random, word_count).split()
        ]
        text = " ".join("".join(filter(font.characters.__contains__, " ".join(tokens))).split()) or "0"
        return TextSample(text if font.has_lower_case else text.upper(), font)

    def sample_single_font_text(self, random: Random, word_count: int, script: Script = LATIN) -> tuple[str, Font]:
        """Return a text and its font, without the characters that would need a fallback font."""
        text, font, _ = self._sample_in_script(random, word_count, script)
        return " ".join("".join(filter(font.characters.__contains__, text)).split()), font

    def _sample_in_script(self, random: Random, word_count: int, script: Script) -> TextSample:
        for _ in range(200 if self.can_render(script) else 0):
            if phrase := (
                self._sample_european if script.script_class == TimestepClass.EUROPEAN else self._sample_non_european
            )(random, word_count, script):
                return phrase
        if script is LATIN:
            raise TextlocError("no font in --fonts has the Latin letters")
        return self._sample_in_script(random, word_count, LATIN)

    def sample_word(self, random: Random, script: Script = LATIN) -> str:
        """Return a word from a list, or sometimes random letters."""
        lists = self._get_word_lists(script)
        if script is LATIN and random.random() < RARE_LETTER_PROBABILITY:
            letter = random.choice(RARE_LETTERS)
            if words := max((words.filter_by_letter(letter) for words in lists), key=len, default=None):
                return random.choice(words)
        if lists and random.random() > (0.2 if script.script_class == TimestepClass.CJK else 0.06):
            return random.choice(lists).sample_word(random)
        bases, marks = _split_bases_and_marks(self._get_letters(script))
        if script is LATIN and random.random() < 0.7:
            bases = string.ascii_lowercase
        syllables = random.choices(
            bases, k=random.randint(2, 3 if script.script_class == TimestepClass.CJK else 5 if marks else 8)
        )
        return "".join(base + (random.choice(marks) if marks and random.random() < 0.5 else "") for base in syllables)

    def sample_text(self, random: Random, word_count: int, script: Script = LATIN) -> str:
        """Return `word_count` European words in one letter case, or sometimes a fragment of prose."""
        case = random.choices((str.upper, str.capitalize, str.lower), (42, 30, 28))[0]
        if word_count > 1 and random.random() < PROSE_PROBABILITY:
            text = " ".join(self._sample_short_word(random, script) for _ in range(word_count + 2))
            return text if random.random() < 0.7 else case(text)
        tokens = []
        for _ in range(word_count):
            if random.random() < (TOKEN_PROBABILITY if script is LATIN else 0.08):
                tokens.append(
                    generate_token(random, lambda: self._sample_short_word(random)[:8].strip(string.punctuation))
                )
            else:
                word = self._sample_punctuated_word(random, script if random.random() < 0.93 else LATIN)
                is_turkish = case is str.upper and not set(word).isdisjoint("ığ")
                tokens.append(case(word.replace("i", "İ") if is_turkish else word))
        return " ".join(tokens).strip() or "0"

    def _select_letters(self, script: Script) -> str:
        if len(script.letters) <= script.max_letter_count:
            return script.letters
        frequencies: Counter[str] = Counter()
        for words in set(self._lists):
            if words.script and words.script.script_class == script.script_class:
                frequencies += words.compute_letter_frequencies()
        return "".join(sorted(script.letters, key=lambda letter: -frequencies[letter])[: script.max_letter_count])

    def _select_word_lists(self, script: Script) -> list[WordList]:
        if script.script_class == TimestepClass.UNKNOWN_SCRIPT:
            return [words for words in self._lists if not words.script and script.matches_text(max(words.counts))]
        return [words for words in self._lists if words.script is script]

    def _sample_punctuated_word(self, random: Random, script: Script) -> str:
        word = self.sample_word(random, script)
        return random.choice(WRAPPERS).format(word) if random.random() < 0.12 else word

    def _sample_short_word(self, random: Random, script: Script = LATIN) -> str:
        """Short words are oversampled, or the networks would take `to a` for one letter-spaced word."""
        if script is LATIN and random.random() < 0.15:
            return random.choice(ONE_LETTER_WORDS)
        return min((self.sample_word(random, script) for _ in range(random.choice((1, 1, 3, 8)))), key=len)

    def _sample_european(self, random: Random, word_count: int, script: Script) -> TextSample | None:
        text = unicodedata.normalize("NFC", self.sample_text(random, word_count, script))
        capitals = "".join(letter if letter == "µ" else letter.upper() for letter in text)
        if script.code == "Grek" and text == capitals:  # Greek in capitals drops its accents
            text = capitals = unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).replace("\u0301", ""))
        font = self._fonts.select_font(random, text + capitals)
        return TextSample(text if font.has_lower_case else capitals, font) if font else None

    def _sample_non_european(self, random: Random, word_count: int, script: Script) -> TextSample | None:
        """Return words of `script`, interspersed with numbers, Latin words and punctuation."""
        script_words = [
            self.sample_word(random, script)
            for _ in range(word_count if script.spaced else word_count + random.randint(0, 2))
        ]
        if (font := self._fonts.select_font(random, "".join(script_words))) is None:
            return None
        needs_shaping = bool(NEEDS_SHAPING.search(script_words[0]))
        symbols = script.symbols + (
            script.symbols[:12] * 3 + "():/-" if script.script_class == TimestepClass.CJK else '.,.,:!?-()"'
        )
        if script.code == "Jpan":
            symbols += "、。、。「」（）！" * 2
        tokens = []
        for word in script_words:
            if random.random() < 0.2:
                punctuated = word + random.choice(symbols) if random.random() < 0.85 else random.choice(symbols) + word
                word = punctuated if font.can_shape(punctuated) else word
            tokens.append(word + (" " if script.spaced or random.random() < 0.1 else ""))
            if random.random() < 0.16:
                insertion = self._sample_insertion(random, script, font)
                tokens.insert(
                    random.randint(0, len(tokens)),
                    f" {insertion} " if needs_shaping or random.random() < 0.3 else insertion,
                )
        text = "".join(tokens).split()
        if needs_shaping and not all(font.can_shape(word) for word in text if NEEDS_SHAPING.search(word)):
            return None
        fallback = self._fonts.select_font(random, "".join(set("".join(text)) - font.characters))
        return TextSample(" ".join(text[:: -1 if script.right_to_left else 1]), font, fallback) if fallback else None

    def _sample_insertion(self, random: Random, script: Script, font: Font) -> str:
        """Return a number, in native or ASCII digits, or a Latin word or code."""
        digits = [symbol for symbol in script.symbols if symbol.isdecimal() and symbol in font.characters]
        random_value = random.random()
        if digits and random_value < 0.3:
            return "".join(random.choices(digits, k=random.randint(1, 4)))
        text = (
            expand_pattern(random, random.choice(NUMBERS + QUANTITIES), str)
            if random_value < 0.6
            else self.sample_text(random, 1)
        )
        return text.encode("ascii", "ignore").decode()[:14] or "0"
