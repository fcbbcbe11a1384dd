"""Layout time by word count, on synthetic pages.

python jobs/benchmarks/layout_cost.py
"""

import math
import timeit
from dataclasses import replace
from functools import partial

import numpy as np

from textloc.core.geometry import boxes_to_quads
from textloc.core.words import Words
from textloc.layout.reading_order import sort_words

HEIGHT, PITCH = 20, 30


def create_page(count: int, page_type: str) -> Words:
    """Return a roughly square page: prose columns, a table of one word per cell, or randomly placed labels."""
    random = np.random.default_rng(0)
    row, column = np.divmod(np.arange(count), max(round(math.sqrt(count / 3)), 2))
    x, y = column * 70 + column // 8 * 30, row * PITCH
    if page_type == "Table":
        x = column * 130
    corners = (boxes_to_quads([0, 0, 60, HEIGHT]) @ (1, 1j))[None]
    if page_type == "Scattered":
        x, y = random.uniform(0, 150 * math.sqrt(count), (2, count))
        corners = corners * np.exp(1j * random.normal(0, 0.5, (count, 1)))
    corners = corners + (x + 1j * y)[:, None]
    words = Words.from_detections(np.stack([corners.real, corners.imag], axis=-1), np.zeros(count), np.ones(count))
    return replace(words, text=np.full(count, "word", object))


def main() -> None:
    page_types = ("Prose", "Table", "Scattered")
    print(f"| Words | {' | '.join(f'{page_type}, ms' for page_type in page_types)} |\n" + "|---" * 4 + "|")
    for count in (1, 4, 100, 1000, 10_000, 100_000):
        runs = [partial(sort_words, create_page(count, page_type)) for page_type in page_types]
        times = [min(timeit.repeat(run, number=1, repeat=2 + 2000 // (count + 10))) for run in runs]
        print(f"| {count:,} | {' | '.join(f'{1000 * seconds:.3g}' for seconds in times)} |")


if __name__ == "__main__":
    main()
