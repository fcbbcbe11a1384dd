"""The stages of layout: words into segments, segments into lines, lines into blocks, and their reading order."""

import re
from dataclasses import replace
from itertools import chain
from operator import add

import numpy as np
from bidi import get_display

from textloc.core.array_types import Array
from textloc.core.geometry_kernels import measure_quads
from textloc.core.line_grouping import BoxSequences
from textloc.core.spatial_index import RotatedBoxes
from textloc.core.unspaced_scripts import UNSPACED_PATTERN
from textloc.core.words import Words
from textloc.layout.blocks import find_blocks
from textloc.layout.lines import WordFeatures, find_lines
from textloc.layout.neighbors import merge_sequence_boxes
from textloc.layout.segments import find_segments

RIGHT_TO_LEFT_SCRIPTS = frozenset({"Arab", "Hebr", "Syrc", "Thaa", "Nkoo", "Adlm"})
RIGHT_TO_LEFT_LETTER, LEFT_TO_RIGHT_LETTER = "\N{HEBREW LETTER ALEF}", "a"
DIRECTION_SIGNS = {RIGHT_TO_LEFT_LETTER: 1, LEFT_TO_RIGHT_LETTER: -1}
INDEX_MARKS = range(0xE0100, 0xE01F0)  # variation selectors, whose bidirectional class is that of combining marks
NUMBER_PATTERN = re.compile(r"\D{0,3}\d[\d\W]*\D{0,2}")  # with its currency or unit
KEY_PATTERN = re.compile(r".*[:\uff1a]|[-*\u2013\u2022\u00b7]|\(?(\d{1,2}|[a-z])[.)]")
LETTER_PATTERN = re.compile(r"[^\W\d_]")


def sort_words(words: Words) -> Words:
    """Group the words of one page and sort them into reading order.

    Args:
        words: Words whose quads have a positive area. `words.line` is ignored, since a method's lines may cross a
            gutter.

    Returns:
        The words by block and line, with `block` and `line` each numbered from 0 through the page.
    """
    if len(words) < 2:
        return replace(words, line=np.zeros(len(words), np.int32), block=np.zeros(len(words), np.int32))
    boxes, direction_characters = RotatedBoxes(*measure_quads(words.quad)), _get_direction_characters(words)
    np.maximum(boxes.length, boxes.height / 2, out=boxes.length)  # or the next word's box could contain it
    if any(is_punctuation := [bool(text) and not any(map(str.isalnum, text)) for text in words.text.tolist()]):
        # A dash is as high as its line.
        boxes.height[is_punctuation] = boxes.height[is_punctuation].clip(np.median(boxes.height))
    right_to_left_votes = boxes.length * [DIRECTION_SIGNS.get(character, 0) for character in direction_characters]
    if is_mirrored := right_to_left_votes.sum() > 0:  # a right-to-left page is laid out as its mirror image
        boxes = boxes._replace(center=-boxes.center.conj(), direction=boxes.direction.conj())

    segments = find_segments(boxes)
    segment_boxes = merge_sequence_boxes(boxes, segments)
    lines = find_lines(segment_boxes, segments, _extract_word_features(words))
    blocks, block_order = find_blocks(merge_sequence_boxes(segment_boxes, lines.sequences), lines)
    order, line, block = _flatten_hierarchy(block_order, blocks, lines.sequences, segments)

    if RIGHT_TO_LEFT_LETTER in direction_characters:
        block_votes = np.bincount(block, right_to_left_votes[order])
        for positions in np.split(np.arange(len(order)), np.flatnonzero(np.diff(line)) + 1):
            votes = block_votes[block[positions[0]]]
            visual_order = order[positions[::-1] if is_mirrored else positions]
            characters = [direction_characters[word] for word in visual_order]
            order[positions] = visual_order[_compute_logical_order(characters, votes > 0 if votes else is_mirrored)]
    return replace(words[order], line=line, block=block)


def _extract_word_features(words: Words) -> WordFeatures:
    texts = [text or "" for text in words.text.tolist()]
    return WordFeatures(
        np.array([max(len(text) / 2, 1.0) if UNSPACED_PATTERN.match(text) else 1.0 for text in texts]),
        np.array([NUMBER_PATTERN.fullmatch(text) is not None for text in texts]),
        np.array([KEY_PATTERN.fullmatch(text) is not None for text in texts]),
    )


def _flatten_hierarchy(
    block_order: list[int], blocks: BoxSequences, lines: BoxSequences, segments: BoxSequences
) -> tuple[Array, Array, Array]:
    """Return the word indices in reading order, and the line and block index at each position of that order."""
    line = lines.sequence_index[segment := segments.sequence_index]
    block_rank = np.argsort(block_order).astype(np.int32)[blocks.sequence_index[line]]
    keys = segments.members.argsort(), lines.members.argsort()[segment], blocks.members.argsort()[line], block_rank
    line = line[order := np.lexsort(keys)]
    return order, np.cumsum(np.append(False, line[1:] != line[:-1]), dtype=np.int32), block_rank[order]


def _get_direction_characters(words: Words) -> list[str]:
    """Return a character of each word's bidirectional class: a letter of either direction, a digit or a neutral."""
    scripts = words.script.tolist()
    if RIGHT_TO_LEFT_SCRIPTS.isdisjoint(scripts):
        return [LEFT_TO_RIGHT_LETTER] * len(words)
    characters = []
    for text, script in zip(words.text.tolist(), scripts, strict=True):
        if LETTER_PATTERN.search(text) if text else script:
            characters.append(RIGHT_TO_LEFT_LETTER if script in RIGHT_TO_LEFT_SCRIPTS else LEFT_TO_RIGHT_LETTER)
        else:
            characters.append(next(filter(str.isdecimal, text or ""), "!"))
    return characters


def _compute_logical_order(characters: list[str], is_right_to_left: bool) -> list[int]:
    """Return the logical order of the words of a line, given one of `characters` for each from left to right.

    The reordering of UAX #9 serves as its own inverse. The library returns only text, so each character is tagged with
    a combining mark that encodes its index, and that takes its direction. A longer line is reordered in chunks.
    """
    chunks = []
    for start in range(0, len(characters), len(INDEX_MARKS)):
        tagged = " ".join(map(add, characters[start:], map(chr, INDEX_MARKS)))
        codes = map(ord, get_display(tagged, base_dir="R" if is_right_to_left else "L"))
        chunks.append([start + INDEX_MARKS.index(code) for code in codes if code in INDEX_MARKS])
    return list(chain.from_iterable(reversed(chunks) if is_right_to_left else chunks))
