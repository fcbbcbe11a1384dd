"""Fonts for synthetic text, with glyphs cached as bitmaps."""

import re
import string
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import groupby
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from textloc.core.array_types import Pixels
from textloc.errors import TextlocError
from textloc.recognition.scripts import ASCII, LATIN

EM = 48  # pixels; glyphs are drawn once at this size and warped to any other
SUFFIXES = {".ttf", ".otf", ".ttc", ".woff"}
SEVEN_SEGMENT_FAMILY, SEVEN_SEGMENT_CHARACTERS = (
    "DSEG7",
    frozenset(string.digits + ".:- "),
)  # such fonts have no legible letters
FIRST_NON_EUROPEAN = "\u0530"
NEEDS_SHAPING = re.compile("[\u0590-\u109f\u1780-\u17ff]")  # from Hebrew to Myanmar, and Khmer

Face = ImageFont.FreeTypeFont | ImageFont.ImageFont


class Glyph(NamedTuple):
    """A tightly cropped bitmap, and its offset from the pen position on the baseline."""

    mask: Pixels
    left: int
    top: int
    advance: float


class Font:
    """A font, opened on first use. A web font has a file for each script; with no paths it is Pillow's default."""

    def __init__(self, *paths: Path) -> None:
        self.paths = paths
        self._get_character = cache(self._render_glyph)
        self._faces: dict[tuple[Path, bool], Face] = {}

    @cached_property
    def _files(self) -> dict[str, Path]:
        """The file that provides each character. Damaged files are skipped."""
        from fontTools.ttLib import TTFont, TTLibError

        files: dict[str, Path] = {}
        for path in self.paths:
            try:
                self._faces[path, False] = ImageFont.truetype(path, EM, layout_engine=ImageFont.Layout.BASIC)
                self._faces[path, False].getlength(ASCII)
                with TTFont(path, fontNumber=0, lazy=True) as font:
                    files |= dict.fromkeys(map(chr, font.getBestCmap() or ()), path)
            except OSError, TTLibError:
                continue
        return files

    @cached_property
    def characters(self) -> frozenset[str]:
        if self.has_seven_segments:
            return SEVEN_SEGMENT_CHARACTERS
        return frozenset(self._files if self.paths else ASCII) | {" "}

    @property
    def has_seven_segments(self) -> bool:
        return any(SEVEN_SEGMENT_FAMILY in path.name for path in self.paths)

    @property
    def is_handwriting(self) -> bool:
        return any("handwriting" in path.parts for path in self.paths)

    @cached_property
    def is_european(self) -> bool:
        return self.characters.isdisjoint("中あ가אبकก")

    @cached_property
    def has_fixed_pitch(self) -> bool:
        """Whether it is monospaced and upright, as on receipts."""
        if not self.characters.issuperset(ASCII) or re.search("(?i)ital|obl", str(self.paths)):
            return False
        return self.get_glyph("i").advance == self.get_glyph("M").advance

    @cached_property
    def has_lower_case(self) -> bool:
        """False for a font that draws its lower case as capitals, whose text must be labelled as capitals."""
        return self.characters.issuperset("hx") and self.get_glyph("x").top - self.get_glyph("h").top > 0.05 * EM

    def get_glyph(self, text: str) -> Glyph:
        """Return the bitmap of one character, or of a word shaped as a whole."""
        return self._get_character(text) if len(text) == 1 else self._render_glyph(text)

    def can_shape(self, word: str) -> bool:
        """Return whether one file has all the characters of `word`."""
        return self.characters.issuperset(word) and len({self._files.get(character) for character in word}) == 1

    def _get_face(self, text: str) -> Face:
        if not self.paths:
            return ImageFont.load_default(EM)
        path, is_shaped = key = self._files.get(text[0], self.paths[0]), len(text) > 1
        if key not in self._faces:
            self._faces[key] = ImageFont.truetype(path, EM, layout_engine=None if is_shaped else ImageFont.Layout.BASIC)
        return self._faces[key]

    def _render_glyph(self, text: str) -> Glyph:
        face = self._get_face(text)
        advance, pen = face.getlength(text), (EM // 2, 3 * EM // 2 - 4)
        canvas = Image.new("L", (round(advance) + 2 * EM, 2 * EM + 8))
        ImageDraw.Draw(canvas).text(pen, text, fill=255, font=face, anchor="ls")
        left, top, right, bottom = canvas.getbbox() or (*pen, pen[0] + 1, pen[1] + 1)
        return Glyph(np.array(canvas.crop((left, top, right, bottom))), left - pen[0], top - pen[1], advance)


class FontCollection:
    """The fonts in some directories. Directories are sampled uniformly, whatever their number of files.

    Fonts under a directory named `handwriting` are listed in `handwriting`, and are sampled only `with_handwriting`.
    """

    def __init__(self, directories: Sequence[Path] = (), *, with_handwriting: bool = False) -> None:
        fonts = {directory: _load_fonts(directory) for directory in set(directories)}
        groups = [fonts[directory] for directory in directories]
        self.handwriting = [font for group in groups for font in group if font.is_handwriting]
        groups = [[font for font in group if with_handwriting or not font.is_handwriting] for group in groups]
        self._groups = [group for group in groups if group] or [[Font()]]
        self.filter_by_letter = cache(self._filter_by_letter)
        self.seven_segment = [font for group in self._groups for font in group if font.has_seven_segments]

    @cached_property
    def fixed_pitch(self) -> list[list[Font]]:
        """The monospaced fonts, by directory."""
        return [fonts for group in self._groups if (fonts := [font for font in group if font.has_fixed_pitch])]

    def _filter_by_letter(self, letter: str) -> list[list[Font]]:
        """Return the fonts with `letter`, by directory. A European letter prefers directories of European fonts."""
        groups = [[font for font in group if letter in font.characters] for group in self._groups]
        if letter < FIRST_NON_EUROPEAN or LATIN.matches_text(letter):
            groups = [group for group in groups if sum(font.is_european for font in group) > len(group) / 2] or groups
        return [group for group in groups if group]

    def select_font(self, random: Random, text: str, max_attempts: int = 30) -> Font | None:
        """Return a random font with every character of `text`; None if `max_attempts` find none."""
        groups = self.filter_by_letter(max(filter(str.isalpha, text), default="a"))
        fonts = (random.choice(random.choice(groups)) for _ in range(max_attempts if groups else 0))
        return next((font for font in fonts if font.characters.issuperset(text)), None)


def list_font_files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.rglob("*") if path.suffix.lower() in SUFFIXES)


def _load_fonts(directory: Path) -> list[Font]:
    """Files whose names differ only after a `+` are subsets of one font."""
    if not (paths := list_font_files(directory)):
        raise TextlocError(f"no fonts in {directory}")
    return [
        Font(*subset_paths)
        for _, subset_paths in groupby(paths, lambda path: path.with_name(path.name.partition("+")[0]))
    ]
