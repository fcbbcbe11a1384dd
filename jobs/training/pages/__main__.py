"""Make a set of screens and pages with exact labels, in the ICDAR 2015 format.

    python jobs/training/pages OUT [--root DIRECTORY]

Screens are laid out in Chromium, and pages are rasterised from the PDFs of Debian's documentation. The packages of
debian_packages.txt are installed, or else unpacked under `--root`. Boxes are tight around the glyphs.
"""

import argparse
import json
from itertools import chain
from pathlib import Path
from random import Random

from browser import render_screens
from pdfs import Word, render_pages
from texts import PageTextSampler


def _format_label(word: Word) -> str:
    x0, y0, x1, y1, text, downwards = word
    corners = (x1, y0, x1, y1, x0, y1, x0, y0) if downwards else (x0, y0, x1, y0, x1, y1, x0, y1)
    return ",".join([*(f"{edge:.1f}" for edge in corners), json.dumps(text, ensure_ascii=False) if text else "###"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--root", type=Path, default=Path("/"))
    parser.add_argument("--screens", type=int, default=300)
    parser.add_argument("--pages", type=int, default=80)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    samples = chain(
        render_screens(Random(0), PageTextSampler(options.root), options.screens),
        render_pages(Random(0), options.root, options.pages),
    )
    for name, png, words in samples:
        (options.out / f"{name}.png").write_bytes(png)
        (options.out / f"gt_{name}.txt").write_text("\n".join(map(_format_label, words)), encoding="utf-8")


if __name__ == "__main__":
    main()
