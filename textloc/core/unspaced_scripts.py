"""The Unicode ranges of the scripts that are written without spaces between words."""

import re

# Inclusive ranges of code points.
UNSPACED_RANGES = (
    (0x0E00, 0x109F),  # Thai, Lao, Tibetan, Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x2E80, 0x312F),  # CJK radicals and punctuation, kana, bopomofo
    (0x3190, 0x9FFF),  # kana extensions, Han
    (0xF900, 0xFAFF),  # Han compatibility ideographs
    (0xFF00, 0xFF9F),  # full-width forms, half-width katakana
    (0x20000, 0x3FFFF),  # Han extensions
)
# The contents of a character class, valid for both `re` and RE2.
UNSPACED_CHARACTERS = "".join(f"{chr(first)}-{chr(last)}" for first, last in UNSPACED_RANGES)
UNSPACED_PATTERN = re.compile(f"[{UNSPACED_CHARACTERS}]")
