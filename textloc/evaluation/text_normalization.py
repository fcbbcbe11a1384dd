"""The normalization under which recognized text is compared with a transcription."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from textloc.core.unspaced_scripts import UNSPACED_CHARACTERS

_TOKEN = re.compile(rf"[{UNSPACED_CHARACTERS}]|[^\s{UNSPACED_CHARACTERS}]+")
# Matches within a text of several tokens. It is valid for both `re` and Arrow's RE2.
MULTIPLE_TOKENS_PATTERN = rf"\S\s+\S|[{UNSPACED_CHARACTERS}]{{2}}"


def normalize_transcription(text: str | None) -> str | None:
    """Return `text` in NFKC, case-folded, without punctuation and whitespace."""
    if text is None:
        return None
    folded = unicodedata.normalize("NFKC", text).casefold()
    if folded.isalnum():
        return folded
    return "".join(char for char in folded if not char.isspace() and unicodedata.category(char)[0] != "P")


def count_tokens(texts: Iterable[str | None]) -> Counter[str]:
    """Return the multiset of the normalized words of `texts`. In an unspaced script, each character is a word."""
    tokens = _TOKEN.findall(unicodedata.normalize("NFKC", " ".join(filter(None, texts))))
    return Counter(filter(None, map(normalize_transcription, tokens)))
