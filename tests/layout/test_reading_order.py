"""Pages are typed as text, with each character in a cell of its own."""

import re
import textwrap
from dataclasses import replace

import numpy as np
import pytest

from textloc.core.geometry import boxes_to_quads
from textloc.core.words import Words
from textloc.layout.page_text import build_page_text
from textloc.layout.reading_order import sort_words

CHARACTER_WIDTH, HEIGHT, PITCH = 10, 20, 28


def create_words(quads, texts):
    words = Words.from_detections(quads, np.zeros(len(texts)), np.ones(len(texts)))
    scripts = ["Hebr" if re.search("[א-ת]", text) else "Latn" for text in texts]
    return replace(words, text=np.array(texts, object), text_score=words.score, script=np.array(scripts, object))


def typeset_words(page, pitch=PITCH):
    lines = textwrap.dedent(page).strip("\n").split("\n")
    matches = [(y * pitch, word) for y, line in enumerate(lines) for word in re.finditer(r"\S+", line)]
    boxes = [(word.start() * CHARACTER_WIDTH, y, word.end() * CHARACTER_WIDTH, y + HEIGHT) for y, word in matches]
    return create_words(boxes_to_quads(boxes), [word[0] for _, word in matches])


def distort_words(words, degrees, seed=0, tilt=0.0):
    """Apply jitter, perspective and rotation to the quads, and shuffle the words."""
    random = np.random.default_rng(seed)
    points = (words.quad + random.normal(0, 0.8, (len(words), 1, 2))) @ (1, 1j)
    points = points / (1 + tilt * points.real / points.real.max()) * np.exp(1j * np.radians(degrees))
    quad = np.stack([points.real, points.imag], axis=-1).astype(np.float32)
    return replace(words, quad=quad)[random.permutation(len(words))]


def get_ordered_text(words):
    return build_page_text(sort_words(words))


PAGES = {
    "columns under a title": (
        """
        All that you need to know about the island ferry

        The ferry leaves the north   Tickets are sold at the
        landing twice a day and      kiosk beside the fish
        calls at the old light-      market, where visitors
        house before it turns.       may hire a bicycle.
        """,
        "All that you need to know about the island ferry\n\nThe ferry leaves the north\nlanding twice a day and\n"
        "calls at the old lighthouse\nbefore it turns.\n\nTickets are sold at the\nkiosk beside the fish\n"
        "market, where visitors\nmay hire a bicycle.",
    ),
    "a narrow gutter, and paragraphs that end together": (
        """
        one two three four  nine ten eleven
        five and then some  twelve and so on
        more of these here  to the very end

        six seven or eight  thirteen is next
        are the last words  and that is all
        """,
        "one two three four\nfive and then some\nmore of these here\n\nsix seven or eight\nare the last words\n\n"
        "nine ten eleven\ntwelve and so on\nto the very end\n\nthirteen is next\nand that is all",
    ),
    "labels side by side": ("Visitor      Picnic\nCentre       Area", "Visitor\nCentre\n\nPicnic\nArea"),
    "a table with empty cells": (
        """
        Team       Won      Drawn     Lost
        Otters      4         4        5
        Herons      9                  7
        Badgers     3         3
        Foxes       6         0        8
        """,
        "Team Won Drawn Lost\nOtters 4 4 5\nHerons 9 7\nBadgers 3 3\nFoxes 6 0 8",
    ),
    "a table that is mostly empty": (
        """
        Team             Won             Drawn            Lost
        Otters            4                4               5
        Herons
        Badgers                                            2
        """,
        "Team Won Drawn Lost\nOtters 4 4 5\nHerons\nBadgers 2",
    ),
    "a table of words": (
        "ash     oak     elm\nfir     yew     box\nbay     fig     may",
        "ash oak elm\nfir yew box\nbay fig may",
    ),
    "a receipt": (
        """
        HILL STORES
        2  OAT MILK ONE LITRE        3.78
        1  RYE BREAD                12.45
           TOTAL                    16.23
        """,
        "HILL STORES\n2 OAT MILK ONE LITRE 3.78\n1 RYE BREAD 12.45\nTOTAL 16.23",
    ),
    "a short form": ("Name:         Ada\nTown:         Bath", "Name: Ada\nTown: Bath"),
    "terms beside their meanings": (
        """
        keel     the spine of a boat, which runs
                 from the bow to the stern
        sheet    a rope that is used to set a sail
        """,
        "keel the spine of a boat, which runs\nfrom the bow to the stern\nsheet a rope that is used to set a sail",
    ),
    "contents beside prose": (
        """
        How the boats were built      3    It was in the spring of that
        Who sailed in them           17    year that the first of all
        What they carried home       29    the boats left for the north
        Where they lie today         41    with a crew of seven men.
        """,
        "How the boats were built 3\nWho sailed in them 17\nWhat they carried home 29\nWhere they lie today 41\n\n"
        "It was in the spring of that\nyear that the first of all\nthe boats left for the north\n"
        "with a crew of seven men.",
    ),
    "a missed word": (
        "the tide comes in twice\nin each         and it\nleaves the weed behind",
        "the tide comes in twice\nin each and it\nleaves the weed behind",
    ),
}


@pytest.mark.parametrize("degrees", [0, 3, -14, 45, 90, 180, 250])
@pytest.mark.parametrize("name", PAGES)
def test_reading_order_is_rotation_invariant(name, degrees):
    page, text = PAGES[name]
    assert get_ordered_text(distort_words(typeset_words(page), degrees, seed=degrees % 7)) == text


@pytest.mark.parametrize("name", PAGES)
def test_reading_order_tolerates_perspective(name):
    page, text = PAGES[name]
    assert get_ordered_text(distort_words(typeset_words(page), 5, tilt=0.2)) == text


def test_columns_with_large_line_pitch_stay_separate():
    page = "\n".join(f"the left one goes on at line {n}     and the right one is at {n} by now" for n in "abcd")
    assert [line[:8] for line in get_ordered_text(typeset_words(page, pitch=55)).split("\n") if line] == [
        "the left"
    ] * 4 + ["and the "] * 4


@pytest.mark.parametrize("step", [15, 40, -40])
def test_words_on_arc_form_one_line(step):
    rotations = np.exp(1j * np.radians(step * np.arange(-2, 2)))[:, None]
    radius = np.sign(step) * 115 / np.radians(abs(step))
    corners = (np.array([-50 - 10j, 50 - 10j, 50 + 10j, -50 + 10j]) - 1j * radius) * rotations
    words = create_words(np.stack([corners.real, corners.imag], axis=-1), ["Old", "Town", "Rowing", "Club"])
    assert get_ordered_text(words[np.array([2, 0, 3, 1])]) == "Old Town Rowing Club"


def test_bidirectional_text_is_in_logical_order():
    page = """
        חחח זזזז וווו הההה     דדדד New York גג בב אאאא
        עעעע סססס ננננ מממ     לללל 1948 12 ככככ ייי טט
    """
    assert get_ordered_text(typeset_words(page)).split("\n") == [
        "אאאא בב גג New York דדדד",
        "טט ייי ככככ 12 1948 לללל",
        "",
        "הההה וווו זזזז חחח",
        "מממ ננננ סססס עעעע",
    ]
    assert get_ordered_text(typeset_words("They say בב אא when they meet")) == "They say אא בב when they meet"


def test_number_after_latin_word_stays_with_it_in_right_to_left_line():
    assert get_ordered_text(typeset_words("גגגגגג Windows 11 בבבב אאאא")) == "אאאא בבבב Windows 11 גגגגגג"


def test_right_to_left_line_of_many_words():
    words = [f"א{index}" for index in range(500)]
    assert get_ordered_text(typeset_words(" ".join(reversed(words)))) == " ".join(words)


def test_vertical_columns_are_ordered_right_to_left():
    quads = np.roll(
        boxes_to_quads([(0, 0, 30, 300), (40, 0, 70, 140), (40, 150, 70, 300), (80, 0, 110, 300)]), -1, axis=1
    )
    assert get_ordered_text(create_words(quads, ["三", "二上", "二下", "一"])) == "一\n二上二下\n三"


def test_diagonal_stamp_does_not_merge_columns():
    page, text = PAGES["a narrow gutter, and paragraphs that end together"]
    words = typeset_words(page)
    stamp = [(60, 130), (280, 0), (300, 35), (80, 165)]
    actual = get_ordered_text(create_words(np.vstack([words.quad, [stamp]]), [*words.text, "DRAFT"]))
    assert [word for word in actual.split() if word != "DRAFT"] == text.split()


@pytest.mark.parametrize("seed", range(40))
def test_sort_words_returns_permutation_with_consecutive_indices(seed):
    random = np.random.default_rng(seed)
    count = random.choice([0, 1, 2, 5, 300])
    size = np.exp(random.uniform(0, 5, (count, 1, 2)))
    corners = (boxes_to_quads([0, 0, 1, 1]) * size) @ (1, 1j) * np.exp(1j * random.normal(0, seed % 3, (count, 1)))
    corners += random.uniform(0, random.choice([0, 300, 30_000]), (count, 1, 2)) @ (1, 1j)
    words = create_words(
        np.stack([corners.real, corners.imag], axis=-1), random.choice(["a", "7", "-", "א"], count).tolist()
    )
    ordered = sort_words(replace(words, score=np.arange(count)))
    assert sorted(ordered.score) == list(range(count))
    line_steps, block_steps = np.diff(ordered.line, prepend=-1), np.diff(ordered.block, prepend=-1)
    assert set(zip(line_steps, block_steps, strict=True)) <= {(0, 0), (1, 0), (1, 1)}


def test_noise_in_gutter_merges_only_one_line():
    lines = [f"left words {n} and more {'x' if n == 'c' else ' '} right words {n} to end" for n in "abcde"]
    assert [line[0] for line in get_ordered_text(typeset_words("\n".join(lines))).split("\n") if line] == list(
        "lllllrrrr"
    )


def test_narrow_box_overlapping_next_word_stays_in_line():
    words = create_words(boxes_to_quads([(0, 0, 40, 20), (70, 0, 72, 20), (70, 0, 110, 20)]), ["most", "of", "them"])
    assert get_ordered_text(words) == "most of them"


def test_isolated_word_beside_gutter_stays_in_column():
    lines = [f"left words {n} and more            right words {n} to end" for n in "abcde"]
    lines[2] = "left c          more             right words c to end"
    actual = get_ordered_text(typeset_words("\n".join(lines))).split()
    assert actual == [word for half in (slice(25), slice(25, None)) for line in lines for word in line[half].split()]


def test_title_below_columns_follows_them():
    page, text = PAGES["a narrow gutter, and paragraphs that end together"]
    words = typeset_words(page)
    extra_quads = boxes_to_quads([(0, 180, 360, 270), (0, 285, 90, 305), (0, 315, 90, 335)])
    actual = get_ordered_text(
        create_words(np.vstack([words.quad, extra_quads]), [*words.text, "TITLE", "author", "town"])
    )
    assert actual == f"{text}\n\nTITLE\n\nauthor\ntown"
