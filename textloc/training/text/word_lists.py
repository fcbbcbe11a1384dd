"""Word lists with frequencies."""

import unicodedata
from collections import Counter
from functools import cache
from itertools import accumulate
from pathlib import Path
from random import Random

from textloc.recognition.scripts import detect_script

SAMPLING_EXPONENT = 0.6  # words are sampled by their count to this power, so that rare letters occur


class WordList:
    """A UTF-8 file of words in one script. A word counts once per occurrence, or by the number after a tab."""

    def __init__(self, path: Path) -> None:
        self.counts: Counter[str] = Counter()
        for line in unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig")).splitlines():
            word, _, count = line.partition("\t")
            if count.isdecimal():
                self.counts[word] += int(count)
            else:
                self.counts.update(line.split())
        self._words = list(self.counts)
        self.filter_by_letter = cache(lambda letter: [word for word in self._words if letter in word])
        self._cumulative_weights = list(accumulate(count**SAMPLING_EXPONENT for count in self.counts.values()))
        self.script = detect_script("".join(self._words[:100]))

    def sample_word(self, random: Random) -> str:
        return random.choices(self._words, cum_weights=self._cumulative_weights)[0]

    def compute_letter_frequencies(self) -> Counter[str]:
        frequencies: Counter[str] = Counter()
        total = self.counts.total()
        for word, count in self.counts.items():
            for letter in word:
                frequencies[letter] += count / total  # type: ignore[assignment]
        return frequencies


load_word_list = cache(WordList)
