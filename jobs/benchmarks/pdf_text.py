"""Born-digital PDFs with `--pdf-text auto` and `--pdf-text ocr`: agreement with `pdftotext`, and CPU time per page.

    python jobs/benchmarks/pdf_text.py BOOK.pdf [BOOK.pdf.gz ...] [--pages 12] [--scan-pages 8] [--job-pages 0]

Pages are drawn at random. The time covers decoding, the text layer or OCR, and the layout, in one warm process. Words
are compared exactly, with case and punctuation, after NFKC. Scans of the first book measure the cost of `auto` where it
cannot help, and the size of a 1-bit export. `--job-pages` also times whole jobs on the first pages of that book.
"""

import argparse
import gzip
import random
import re
import subprocess
import time
import unicodedata
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import pikepdf
from job.resource_monitor import Measurement, print_table, run_textloc
from pdf import DPI, simulate_scans, write_scanned_pdf
from PIL import Image

import textloc
from textloc.io.decoding import open_document

MODES = ("auto", "ocr")
MIN_RECALL, MIN_SPEED_UP, MAX_SCAN_SLOWDOWN, MAX_EXPORT_RATIO = 0.995, 4, 1.05, 1.3


def count_words(texts: list[str | None]) -> Counter[str]:
    """Count the words, ignoring control characters: Poppler emits those for glyphs without a Unicode mapping."""
    text = unicodedata.normalize("NFKC", " ".join(filter(None, texts)))
    return Counter(re.sub("[\x00-\x1f\x7f-\x9f\u202a-\u202e]", " ", text).split())


def extract_reference_words(path: Path, page_index: int) -> Counter[str]:
    """Return the words of a page according to Poppler. With `-layout`, it does not join hyphenated words."""
    options = "-q", "-layout", "-f", str(page_index + 1), "-l", str(page_index + 1)
    return count_words([subprocess.check_output(["pdftotext", *options, path, "-"], encoding="utf-8")])


def measure_book(path: Path, page_count: int, *, has_text: bool = True) -> Counter[str]:
    """Return sums over the sampled pages: `pages`, `expected`, and per mode `seconds`, `words` and `matched`."""
    documents, totals = {mode: open_document(path.read_bytes()) for mode in MODES}, Counter[str]()
    page_indices = range(len(documents["auto"]))
    for page_index in random.Random(0).sample(page_indices, min(page_count, len(page_indices))):
        expected = extract_reference_words(path, page_index) if has_text else Counter[str]()
        totals.update(pages=1, expected=expected.total())
        for mode in MODES[:: 1 if totals["pages"] % 2 else -1]:
            find_words, start_time = textloc.Pipeline(pdf_text=mode).load(), time.process_time()
            words = find_words(documents[mode][page_index])
            totals[f"{mode} seconds"] += time.process_time() - start_time
            totals[f"{mode} words"] += (actual := count_words(words.text.tolist())).total()
            totals[f"{mode} matched"] += (actual & expected).total()
    return totals


def format_row(name: str, totals: Counter[str]) -> str:
    cells = [name, totals["pages"], totals["expected"]]
    for mode in MODES:
        cells += [f"{totals[f'{mode} matched'] / max(totals[key], 1):.2%}" for key in ("expected", f"{mode} words")]
        cells.append(f"{1000 * totals[f'{mode} seconds'] / totals['pages']:.0f}")
    return f"| {' | '.join(map(str, cells))} |"


def measure_scans(book: Path, page_count: int, directory: Path) -> list[Measurement]:
    scans = simulate_scans(book, page_count, directory / "scans")
    totals = measure_book(write_scanned_pdf(scans, directory / "scanned"), page_count, has_text=False)
    slowdown = totals["auto seconds"] / totals["ocr seconds"]
    first, *others = (Image.open(scan.file).point(lambda level: 255 * (level > 160), "1") for scan in scans)
    first.save(tiff := directory / "fax.tif", save_all=True, append_images=others, compression="group4", dpi=(DPI, DPI))
    run_textloc("annotate", tiff, "-o", directory / "result", "--workers", 1)
    exported = Path(textloc.export(directory / "result", "pdf"), "fax.pdf")
    with pikepdf.open(exported) as pdf:
        image_bytes = sum(len(page.Resources.XObject.Picture.read_raw_bytes()) for page in pdf.pages)
    ratio, total_ratio = image_bytes / tiff.stat().st_size, exported.stat().st_size / tiff.stat().st_size
    return [
        Measurement("Scans: auto / ocr", f"x{slowdown:.3f}", f"x{MAX_SCAN_SLOWDOWN}", slowdown <= MAX_SCAN_SLOWDOWN),
        Measurement("1-bit export / Group 4 TIFF", f"x{ratio:.2f}", f"x{MAX_EXPORT_RATIO}", ratio <= MAX_EXPORT_RATIO),
        Measurement("The same, with the text layer", f"x{total_ratio:.2f}"),
    ]


def measure_jobs(book: Path, page_count: int, directory: Path) -> Measurement:
    with pikepdf.open(book) as pdf:
        del pdf.pages[page_count:]
        pdf.save(source := directory / "job.pdf")
    auto, ocr = (
        run_textloc("annotate", source, "-o", directory / mode, "--workers", 2, "--pdf-text", mode).seconds
        for mode in MODES
    )
    return Measurement("Whole job on two workers: auto, ocr", f"{auto:.1f} s, {ocr:.1f} s (x{ocr / auto:.1f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("books", type=Path, nargs="+")
    parser.add_argument("--pages", type=int, default=12, help="of each book")
    parser.add_argument("--scan-pages", type=int, default=8)
    parser.add_argument("--job-pages", type=int, default=0)
    options, totals = parser.parse_args(), Counter[str]()
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        books = [directory / path.stem if path.suffix == ".gz" else path for path in options.books]
        for path, book in zip(options.books, books, strict=True):
            if book != path:
                book.write_bytes(gzip.decompress(path.read_bytes()))
        for mode in MODES:
            textloc.Pipeline(pdf_text=mode).warm_up()
        measure_book(books[0], 1)
        print(
            "| PDF | Pages | Words | auto: recall | precision | ms | ocr: recall | precision | ms |\n"
            + "|---" * 9
            + "|"
        )
        for book in books:
            totals.update(book_totals := measure_book(book, options.pages))
            print(format_row(book.name, book_totals), flush=True)
        print(format_row("All", totals), end="\n\n")
        recall, speed_up = totals["auto matched"] / totals["expected"], totals["ocr seconds"] / totals["auto seconds"]
        measurements = [
            Measurement("Recall of pdftotext's words", f"{recall:.2%}", f"{MIN_RECALL:.1%}", recall >= MIN_RECALL),
            Measurement("auto is faster by", f"x{speed_up:.1f}", f"x{MIN_SPEED_UP}", speed_up >= MIN_SPEED_UP),
        ]
        if options.scan_pages:
            measurements += measure_scans(books[0], options.scan_pages, directory)
        if options.job_pages:
            measurements.append(measure_jobs(books[0], options.job_pages, directory))
    print_table(measurements)


if __name__ == "__main__":
    main()
