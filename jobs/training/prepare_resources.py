"""Sort installed fonts into directories, and write word lists, for rendered text.

    TEXTLOC_DATA=... python jobs/training/prepare_resources.py WORK

WORK/node_modules holds the Fontsource packages. WORK/fonts gets the European fonts as `plain` and `varied`, those of
other scripts as `scripts-plain` and `scripts-varied`, and the families that are never trained on as `unseen`.
WORK/words gets a list for each language, from wordfreq. See prepare.sh.
"""

import gzip
import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random

import msgpack
import wordfreq

from textloc.recognition.scripts import ASCII, SCRIPTS_BY_CODE, detect_script
from textloc.training.datasets import load_lines

UNSEEN = re.compile(
    r"(?i)carlito|^pt[-_]?(sans|serif)|^PT[A-Z]\d|open-?sans|^hack|microhei|gbsn|^MTL|Un(Jamo)?(Dotum|Batang)|Loma|Kinnari"
    r"|Nachlieli|David|KacstOne|Lateef|Gargi|Sahadeva|^dkg|^breip|^Delphine|^SteveHand"
)
# These families are also linked into `handwriting`, which trains the document model.
HANDWRITING = re.compile(
    r"(alex-brush|allura|annie-use-your-telescope|architects-daughter|bad-script|birthstone|caveat-brush|chilanka"
    r"|cedarville-cursive|corinthia|covered-by-your-grace|damion|dancing-script|delicious-handrawn|gaegu|gochi-hand"
    r"|gloria-hallelujah|great-vibes|handlee|homemade-apple|indie-flower|italianno|kalam|marck-script|montecarlo|neucha"
    r"|nanum-pen-script|oooh-baby|parisienne|patrick-hand|pinyon-script|reenie-beanie|rochester|rock-salt|sacramento"
    r"|satisfy|schoolbell|shadows-into-light|sue-ellen-francisco|swanky-and-moo-moo|vibur|yellowtail)-\d00-normal"
)
# Signs, pages and screens mostly use faces like these, so they get half of the rendered text.
COMMON_FAMILIES = re.compile(
    r"Liberation|Nimbus|texgyre|Gillius|OSP|DejaVu(Sans(Cond.*|-Bold|Mono)?|Serif)\.|FreeS|URWG|tiresias|cmun(rm|tt|bx|ti)"
    r"|Noto(Sans|Serif)-|(cabin|jost|libre-franklin|oswald|anton|archivo-black|montserrat|libre-baskerville|eb-garamond"
    r"|source-sans-3|overpass|barlow-condensed|bebas-neue|inter|fira-sans|roboto|roboto-mono|lato|arimo|tinos|cousine"
    r"|courier-prime|ubuntu)-(400|700)-normal"
    r"|Noto(Sans|Serif|Naskh|Looped)(CJK|Arabic|Hebrew|Devanagari|Thai|Bengali)|wqy|uming|gkai|ipaex|Nanum(Gothic|Myeongjo)"
    r"|Amiri-|Garuda|Norasi|Laksaman|FrankRuehl|MiriamCLM|Lohit"
)
ITALIC_STYLES = re.compile(r"Ital|Obl|ital|cursor|chorus")
SCRIPTS = (
    "Arabic|Hebrew|Devanagari|Thai|Bengali|Gurmukhi|Gujarati|Oriya|Tamil|Telugu|Kannada|Malayalam|Sinhala|Lao|Tibetan"
    "|Myanmar|Khmer|Georgian|Armenian|Ethiopic"
)
OTHER_SCRIPTS = re.compile(
    rf"Noto(Sans|Serif|Naskh|Kufi|Looped|Rashi)(CJK|{SCRIPTS})-|/(wqy|nanum|ipaexfont.*|arphic.*|lxgw.*|smiley.*|vlgothic"
    r"|motoya.*|sawarabi.*|seto|unfonts.*|woowa.*|baekmuk|tlwg|culmus|kacst.*|.*arabeyes|.*amiri|lateef|harmattan"
    r"|lohit.*|.*deva.*|annapurna|Gargi|Nakula|Sahadeva|Sarai|samyak)/"
)
EXCLUDED = re.compile(
    r"Noto(?!(Sans|Serif)-)|Symbol|D050|[Mm]ath|Icon|Arrow|Weather|Thin|Hair|japanese|DSEG14|Mini|Keyf|Signs|[Dd]roid"
    r"|SEGG|GFS|cmun(vi|ci|u|sl|bl)"
)
ORNAMENTAL = re.compile(r"Quran|Stam|Keter|Ktav|KacstQ|Kacst(Art|Decor)|Eco|Jamo")
WEB_FONT = re.compile(
    r"(.*?)-(latin|latin-ext|vietnamese|cyrillic|greek|arabic|hebrew|devanagari|thai|bengali|chinese-simplified|japanese"
    r"|korean)-((300|400|700|900)-normal|(400|700)-italic)\.woff"
)
EUROPEAN_SUBSETS = ("latin", "latin-ext", "vietnamese", "cyrillic", "greek")
# Dot-matrix, bitmap and typewriter faces are few, so each counts several times.
SCARCE = re.compile(
    r"doto|dotgothic|special-elite|[Tt]ypewriter|OCR|vt323|courier|^Px_|Terminus|Glass_TTY|^3270|iosevka"
)
# How many of each language's commonest words are taken.
ENGLISH = {"en": 120_000}
EUROPEAN = dict.fromkeys(("de", "fr", "es", "it", "pt"), 25_000) | dict.fromkeys(
    ("pl", "nl", "sv", "da", "nb", "fi", "cs", "sk", "hu", "ro", "tr", "sh", "sl", "lt", "lv", "is", "id", "ms"), 6_000
)
LISTS = {
    "english": ENGLISH,
    "european": EUROPEAN,
    "french-german": {"fr": 70_000, "de": 70_000},
    "vietnamese": {"vi": 8_000},
    "cyrillic": {"ru": 60_000, "uk": 15_000, "bg": 8_000, "mk": 3_000},
    "greek": {"el": 30_000},
    "chinese": {"zh": 100_000},
    "japanese": {"ja": 50_000},
    "korean": {"ko": 28_000},
    "arabic": {"ar": 40_000, "fa": 10_000, "ur": 4_000},
    "hebrew": {"he": 30_000},
    "hindi": {"hi": 25_000},
    "bengali": {"bn": 10_000},
}
CORPUS_WORD_COUNT = 10**8  # counts are for a text of this length
THAI_WORDS = Path("/usr/share/hunspell/th_TH.dic")
GERMAN_WORDS = Path("/usr/share/dict/ngerman")


def find_fonts(work_directory: Path) -> Iterator[tuple[Path, str, bool]]:
    """Yield each font file, the name of its link, and whether it is for a non-European script."""
    for path in sorted(work_directory.glob("node_modules/@fontsource/*/files/*.woff")):
        if (match := WEB_FONT.fullmatch(path.name)) and not path.name.startswith("dseg"):
            family, subset, style = match.group(1, 2, 3)
            if subset in EUROPEAN_SUBSETS or "italic" not in style:
                yield path, f"{family}-{style}+{subset}.woff", subset not in EUROPEAN_SUBSETS
    for path in sorted(Path("/usr/share/fonts").rglob("*.[ot]t[fc]")):
        is_non_european = bool(OTHER_SCRIPTS.search(str(path)))
        if not (ORNAMENTAL if is_non_european else EXCLUDED).search(path.name):
            yield path, path.name, is_non_european


def link_fonts(work_directory: Path) -> None:
    for path, name, is_non_european in find_fonts(work_directory):
        is_common = COMMON_FAMILIES.match(name) and (not ITALIC_STYLES.search(name) or Random(name).random() < 0.3)
        group = "unseen" if UNSEEN.search(name) else "scripts-" * is_non_european + ("plain" if is_common else "varied")
        directories = [f"{group}/{copy}" for copy in range(4 if group == "varied" and SCARCE.search(name) else 1)]
        if HANDWRITING.match(name) and not is_non_european:
            directories.append("handwriting")
        for directory in directories:
            link = work_directory / "fonts" / directory / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(path.resolve())


def count_words(languages: dict[str, int]) -> dict[str, int]:
    """Return word counts, weighting each language by the number of words taken from it."""
    counts: dict[str, int] = defaultdict(int)
    script = detect_script("".join(wordfreq.top_n_list(next(iter(languages)), 30)))
    letters = set(script.letters + "'" + SCRIPTS_BY_CODE["Hani"].letters * (script.code == "Jpan")) if script else None
    for language, word_count in languages.items():
        for word, frequency in list(wordfreq.get_frequency_dict(language).items())[:word_count]:
            if len(word) < 16 and (letters.issuperset(word) if letters else not set(word) & set(ASCII)):
                word = re.sub("σ$", "ς", word)
                counts[word] += max(round(frequency * CORPUS_WORD_COUNT * word_count / max(languages.values())), 1)
    return counts


def count_transcribed_words(path: Path) -> dict[str, Counter[str]]:
    """Return a list for each script of the training split of transcribed lines, which has historical spellings."""
    lists: dict[str, Counter[str]] = defaultdict(Counter)
    for line in load_lines([path], validation=False):
        for word in re.findall(r"[^\W\d_]+(?:'[^\W\d_]+)?", re.sub(r"\S+-$", "", line.text.lower())):
            if (script := detect_script(word)) and set(word) <= {*script.letters, "'"}:
                lists[f"transcribed-{script.code}"][word] += 1
    return lists


def add_sharp_s_spellings(counts: dict[str, int]) -> dict[str, int]:
    """wordfreq folds `ß` into `ss`. Both spellings are kept, as Swiss German and capitals have the second."""
    sharp = (word for word in GERMAN_WORDS.read_text(encoding="utf-8").lower().split() if "ß" in word)
    return counts | {word: counts[word.casefold()] for word in sharp if word.casefold() in counts}


def to_traditional(simplified: dict[str, int]) -> dict[str, int]:
    """The same words in the common characters of Big5. Where several fit, the choice is random."""
    mapping = Path(wordfreq.__file__).parent / "data/_chinese_mapping.msgpack.gz"
    forms = defaultdict(list)
    for code, simple in msgpack.unpackb(gzip.decompress(mapping.read_bytes()), strict_map_key=False).items():
        for form in (chr(code), simple):
            if b"\xa4\x40" <= form.encode("big5", "ignore") <= b"\xc6\x7e" and form not in forms[simple]:
                forms[simple].append(form)
    random = Random(0)
    return {
        "".join(random.choice(forms[character] or character) for character in word): count
        for word, count in simplified.items()
    }


def main(work_directory: Path) -> None:
    link_fonts(work_directory)
    lists = {name: count_words(languages) for name, languages in LISTS.items()}
    lists |= {name: add_sharp_s_spellings(lists[name]) for name in ("european", "french-german")}
    lists |= count_transcribed_words(Path(os.environ["TEXTLOC_DATA"], "text-lines.parquet"))
    lists["traditional"] = to_traditional(lists["chinese"])
    thai = (
        word
        for word in THAI_WORDS.read_text(encoding="utf-8").split()
        if set(word) <= set(SCRIPTS_BY_CODE["Thai"].letters)
    )
    lists["thai"] = {word: 10**5 // len(word) ** 3 for word in thai if 1 < len(word) < 13}  # short words are commoner
    (work_directory / "words").mkdir(exist_ok=True)
    for name, counts in lists.items():
        rows = (f"{word}\t{count}\n" for word, count in counts.items())
        (work_directory / "words" / f"{name}.txt").write_text("".join(rows), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
