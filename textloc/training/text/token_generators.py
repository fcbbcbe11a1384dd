"""Random tokens other than words: numbers, prices, codes, plates, addresses, paths, source code and symbols."""

# ruff: noqa: SIM905

import re
import string
from collections.abc import Callable
from random import Random

from textloc.recognition.scripts import ASCII, LATIN

# `9` stands for a digit, `A` for a capital, `X` for either, `F` for a hexadecimal digit, `$` for a currency sign and
# `~` for a word.
NUMBERS = """
    9 9 9 9 99 99 99 999 999 9999 9999 99999 999999 9999999999 9.9 9.99 9.99 99.99 999.9 -9.99 99:99 99:99:99
    99.99.99 99-99-9999 9999-99-99 999-9999 9-99 999.999.9.99
""".split()
QUANTITIES = """
    $9.99 $99.99 $99 $999 $9,999 9,99$ 99$ 9,999.99 99p 99% 9.9% 99° 99°C #99 (99) (999) 9.99am 9pm 99/99/9999
    9/99/99 99/9999 9/9 +99 9–99 99mm 9kg 999g 9x99 99×99 ±9 ±9.9 9½ 9¼ 9¾ m² cm³ 9² §9 №9 No.9 99th '99 [9] [99] 9)
    9. 9÷9 99µm <9 >99 *999* A A A I AA AAA AAAA A.A. A. A&A A/A & & - – — = + / | • © § $ % : # @ * ©9999
""".split()
CODES = """
    A9 A99 A999 AA99 9AA 9A AAA999 AAA9999 AA-999 A-AA AA99AAA 9AAA999 AA-999-AA 9A.999 A9A9A A99A99A99 AAA99999999
    XXXX XXXXXX XXXXXXXX XXXX-XXXX XXX-XXXXX-XX 999-99999-99 FF:FF:FF:FF 0xFFFF #FFFFFF A/A: v9.9.9
""".split()
ENTRIES = """
    9 9 9 9 A 9.99 9.99 9.99 0.00 0.99 99.99 99.90 99.00 999.99 9,999 999,999 9,999,999 -0.99 AA9.99 AA99.99 9x 9X @9 @
    9% (9%) 999A 9.9A 99/99/2099 99-99-99 99:99:99 99:99AA 99-9999 99999999 000999999999 (999999-A) (9) (A) ~: ~: ~.
    A.A. A.~ ~/~ ~(AA) (~) #99 X x : :
""".split()
SOURCE = r"""
    www.~.com www.~.co.uk ~.org ~.de ~@~.com ~.~@~.net http://~.net https://~.com/~ /~/~ /~/~_99 ~/~.txt ~-~ ~/~ ~_~
    ~_~_9 ~_v9.pdf ~.html?~=9 &~=999 C:\~\~ \~\~.exe ~=999 ~=~ ~(~) ~(~, ~=9): ~() ~(); ~[9] ~[~]: [~] {~} {~: ${~}
    <~> </~> "~": '~_~' `~` --~ -~ @~_~ #~ ~::~ ~->~ ~.~ __~__ ~|~ ~^9 ~*9 ~+~ != == += <= => && || { } }; // /* ~;
    ~%9
""".split()
ADDRESSES = "~_~ ~_~ ~_~_~ ~_99 ~_A9 ~_~.~ ~@~.com ~@~.~ ~/~ www.~.~ www.~-~ ~[9] ~=9&~".split()
WRAPPERS = """
    {}. {}. {}. {}, {}, {}, {}: {}: {}! {}? {}'s {}’s ({}) ({} {}) "{}" “{}” “{} {}” ‘{}’ «{}» „{}“ {}; {}... *{}
    {}- {}® {}™ ¿{}? ¡{}! {}— [{}]
""".split()
CAPITALS_AND_DIGITS = string.ascii_uppercase + string.digits
# Oversampled, since the models confuse them with each other.
CONFUSABLE_CHARACTERS = "0000OOO111III5S8B2ZQD6G"


def expand_pattern(random: Random, pattern: str, sample_word: Callable[[], str]) -> str:
    """Replace each placeholder of `pattern` with a random character, or with `sample_word()`."""
    choices = {
        "9": "000112234556789",
        "A": string.ascii_uppercase,
        "X": CAPITALS_AND_DIGITS + CONFUSABLE_CHARACTERS,
        "F": "0123456789ABCDEF",
        "$": "$$$$$$££££€€€€€¥¢₹₽₺₩₫",
    }
    return re.sub(
        "[9AXF$~]",
        lambda placeholder: sample_word() if placeholder[0] == "~" else random.choice(choices[placeholder[0]]),
        pattern,
    )


def generate_code(random: Random) -> str:
    """Return a serial number with many zeros and Os, which differ only in width."""
    return expand_pattern(random, "".join(random.choices("XXXXXXXX0O", k=random.randint(6, 12))), str)


def generate_token(random: Random, sample_word: Callable[[], str]) -> str:
    """Return a random token. `sample_word` must return a short word in lower case."""
    random_value = random.random()
    if random_value < 0.2:
        return expand_pattern(random, "X" * random.randint(5, 12), sample_word)
    if random_value < 0.24:
        return "".join(random.choices(string.ascii_letters + string.digits, k=random.randint(4, 10)))
    if random_value < 0.28:
        return "".join(random.choices(ASCII[1:] + LATIN.symbols, k=random.randint(2, 5))) + sample_word()[:1]
    patterns = random.choices((NUMBERS, QUANTITIES, CODES, SOURCE, ADDRESSES), (4, 5, 3, 4, 2.5))[0]
    return expand_pattern(random, random.choice(patterns), sample_word)
