"""Text normalization for search: case, accent and digit folding, and the per-character tables of the kernels."""

import unicodedata
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textloc.core.array_types import Array
from textloc.core.unspaced_scripts import UNSPACED_RANGES

# The accents of Latin, Greek and Cyrillic, and the vowel points of Hebrew and Arabic. Other combining marks, such as
# Japanese voicing marks or Indic vowel signs, change the letter and are retained.
ACCENTS = (range(0x0300, 0x0370), range(0x05B0, 0x05BE), range(0x064B, 0x0653))
# Letters that Unicode does not decompose, and typographic punctuation, mapped to what a keyboard produces.
ASCII_FORMS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "æ": "ae", "œ": "oe", "\N{LATIN SMALL LETTER DOTLESS I}": "i"}
    | dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | dict.fromkeys("\u2010\u2013\u2014", "-")
    | {"\N{ARABIC DECIMAL SEPARATOR}": ".", "\N{ARABIC THOUSANDS SEPARATOR}": ","}
)
_PLANE_SIZE = 0x10000
DIGITS = {ord(digit): str(int(digit)) for digit in filter(str.isdecimal, map(chr, range(128, _PLANE_SIZE)))}
REPLACEMENTS = ASCII_FORMS | DIGITS | {code_point: "" for block in ACCENTS for code_point in block}

# Groups of folded characters that are confusable in upper or lower case: Latin, digits, Cyrillic and Greek, followed by
# the variants of Arabic letters that are typed interchangeably. The first character represents its group.
HOMOGLYPHS = "o0оο l1iіι aаα b8вβ cс eеε hнη jј kкκ mмμ nν pрρ s5ѕ tтτ xхχ yуυ z2ζ гγ пπ фφ اأإآ يىی كک هة"

# Character classes. A BARRIER separates two words that no phrase may span. Each UNSPACED_LETTER is a token by itself.
BARRIER, SPACE, PUNCTUATION, LETTER, UNSPACED_LETTER = range(5)
# Korean attaches particles to words, and most surrogate pairs encode Chinese characters.
_HANGUL_SYLLABLES, _SURROGATES = (0xAC00, 0xD7AF), (0xD800, 0xDFFF)


def fold_text(text: str) -> str:
    """Remove case and accents and convert digits to ASCII: `Café ١` becomes `cafe 1`."""
    return "".join(map(_fold_character, unicodedata.normalize("NFKC", text)))


def fold_texts(texts: pa.Array) -> tuple[Array, Array]:
    """Fold an array of strings, calling Python once per distinct character.

    Args:
        texts: n strings of type `pa.string()`, without nulls.

    Returns:
        The concatenated UTF-16 code units, as uint16, and the n + 1 offsets of the strings.
    """
    _, offset_buffer, data_buffer = (lowercase := pc.ascii_lower(texts)).buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[lowercase.offset : lowercase.offset + len(texts) + 1]
    encoded = np.frombuffer(data_buffer, np.uint8)[offsets[0] : offsets[-1]]
    if encoded.max(initial=0) < 128:
        return encoded.astype(np.uint16), (offsets - offsets[0]).astype(np.int64)
    code_points = np.frombuffer(encoded.tobytes().decode().encode("utf-32-le"), "<u4")
    offsets = np.concatenate([[0], pc.utf8_length(texts).to_numpy().cumsum()])
    positions = np.flatnonzero(code_points >= 128)
    non_ascii = code_points[positions]

    alphabet = np.flatnonzero(np.bincount(non_ascii))
    forms = [_fold_character(chr(code_point)) for code_point in alphabet.tolist()]
    first_units, lengths = np.zeros((2, alphabet[-1] + 1), np.int32)
    first_units[alphabet] = [ord(form[:1] or " ") for form in forms]
    lengths[alphabet] = [len(form.encode("utf-16-le")) // 2 for form in forms]
    units = code_points.astype(np.uint16)
    units[positions] = first_units[non_ascii]

    # A few characters fold to no code unit, or to several.
    is_resized = lengths[non_ascii] != 1
    positions, resized = positions[is_resized], non_ascii[is_resized]
    if not len(positions):
        return units, offsets
    inserted = resized.tobytes().decode("utf-32-le").translate(dict(zip(alphabet.tolist(), forms, strict=True)))
    insert_positions = np.repeat(positions - np.arange(len(positions)), lengths[resized])
    shifts = np.concatenate([[0], (lengths[resized] - 1).cumsum()])
    units = np.insert(np.delete(units, positions), insert_positions, encode_utf16(inserted))
    return units, offsets + shifts[positions.searchsorted(offsets)]


def fold_strings(texts: pa.Array) -> pa.Array:
    """Return the folded form of each string in `texts`, such as file names, for substring comparison."""
    if pc.all(pc.string_is_ascii(texts)).as_py():
        return pc.ascii_lower(texts)
    return pa.array([text.lower() if text.isascii() else fold_text(text) for text in texts.to_pylist()], pa.string())


def encode_utf16(text: str) -> Array:
    """Return the UTF-16 code units of `text`. A character outside the basic plane counts as two letters."""
    return np.frombuffer(text.encode("utf-16-le", "surrogatepass"), "<u2").copy()


@cache
def get_character_classes() -> Array:
    """Return the class of each UTF-16 code unit: uint8, shape (65536,). Digits and combining marks are letters."""
    is_letter = np.array([unicodedata.category(chr(unit))[0] in "LMN" for unit in range(_PLANE_SIZE)])
    is_letter[_SURROGATES[0] : _SURROGATES[1] + 1] = True
    classes = np.full(_PLANE_SIZE, LETTER, np.uint8)
    for first, last in (*UNSPACED_RANGES, _HANGUL_SYLLABLES, _SURROGATES):
        classes[first : last + 1] = UNSPACED_LETTER
    classes[~is_letter] = PUNCTUATION
    classes[[0, ord(" ")]] = BARRIER, SPACE
    return classes


@cache
def get_skeletons() -> Array:
    """Return the representative of each UTF-16 code unit's homoglyph group: uint16, shape (65536,)."""
    skeletons = np.arange(_PLANE_SIZE).astype(np.uint16)
    for group in HOMOGLYPHS.split():
        skeletons[encode_utf16(group)] = ord(group[0])
    return skeletons


@cache
def _fold_character(character: str) -> str:
    return unicodedata.normalize("NFC", unicodedata.normalize("NFKD", character).casefold().translate(REPLACEMENTS))
