"""A scanned book: as one PDF against the same pages as files, and made searchable beside OCRmyPDF.

    python jobs/benchmarks/pdf.py BOOK.pdf [--pages 300] [--peer-pages 300] [--only source|searchable]

BOOK is any PDF with real text, such as Debian's developers-reference. Its pages are "scanned": drawn at 300 dpi, a
little askew, blurred and grainy, and saved as grey JPEG. Its text is the ground truth, and `pdftotext` reads all three
files. OCRmyPDF is installed on first use, needs Tesseract, and is spared its slow PDF/A and optimising steps.
"""

import argparse
import io
import subprocess
import sys
import time
import unicodedata
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import cv2
import numpy as np
import pypdfium2 as pdfium
from baselines.environments import ENVIRONMENTS_DIRECTORY, get_interpreter
from job.resource_monitor import Measurement, measure_memory_growth, print_table, run_textloc
from rapidfuzz.distance import Levenshtein

from textloc.evaluation.text_normalization import normalize_transcription

DPI, MAX_SKEW_DEGREES, JPEG_QUALITY = 300, 0.5, 75
MAX_SLOWDOWN, MAX_WORKER_MB, MIN_SPEED_UP = 1.3, 600, 3


class ScannedPage(NamedTuple):
    file: Path
    size: tuple[float, float]  # in points
    text: str


def extract_page_texts(pdf: Path) -> list[str]:
    run = subprocess.run(["pdftotext", pdf, "-"], capture_output=True, encoding="utf-8", check=True)
    return unicodedata.normalize("NFKC", run.stdout).split("\f")[:-1]


def simulate_scans(book: Path, count: int, directory: Path) -> list[ScannedPage]:
    """Simulate scans of `count` evenly spaced pages. Pages of a short book repeat, with new noise."""
    directory.mkdir()
    texts, random, scans = extract_page_texts(book), np.random.default_rng(0), []
    grain = random.integers(0, 12, (512, 512), np.uint8)
    with pdfium.PdfDocument(book) as pdf:
        for index in range(count):
            page = pdf[page_index := int((index + 0.5) * len(pdf) / count)]
            pixels = page.render(DPI / 72, grayscale=True).to_numpy()
            height, width = pixels.shape
            rotation = cv2.getRotationMatrix2D((width / 2, height / 2), random.uniform(-1, 1) * MAX_SKEW_DEGREES, 1)
            pixels = cv2.GaussianBlur(cv2.warpAffine(pixels, rotation, (width, height), borderValue=255), (3, 3), 0)
            pixels = cv2.subtract(pixels, np.tile(grain, (height // 512 + 1, width // 512 + 1))[:height, :width])
            cv2.imwrite(file := directory / f"{index:04}.jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
            scans.append(ScannedPage(file, page.get_size(), texts[page_index]))
            page.close()
    return scans


def write_scanned_pdf(scans: list[ScannedPage], directory: Path) -> Path:
    directory.mkdir()
    with pdfium.PdfDocument.new() as pdf:
        for file, (width, height), _ in scans:
            image, page = pdfium.PdfImage.new(pdf), pdf.new_page(width, height)
            image.load_jpeg(io.BytesIO(file.read_bytes()), inline=True)
            image.set_matrix(pdfium.PdfMatrix().scale(width, height))
            page.insert_obj(image)
            page.gen_content()
        pdf.save(directory / "book.pdf")
    return directory / "book.pdf"


def measure_pdf_source(scans: list[ScannedPage], temporary_directory: Path, workers: int) -> list[Measurement]:
    book = write_scanned_pdf(scans, temporary_directory / "bound")
    files = run_textloc("annotate", scans[0].file.parent, "-o", temporary_directory / "of-files", "--workers", workers)
    pdf = run_textloc("annotate", book.parent, "-o", temporary_directory / "of-pdf", "--workers", workers)
    export = run_textloc("export", temporary_directory / "of-pdf", "--format", "pdf")
    ratio, peak = pdf.seconds / files.seconds, pdf.worker_peak
    return [
        Measurement(f"{len(scans)} pages: as files, as one PDF", f"{files.seconds:.1f} s, {pdf.seconds:.1f} s"),
        Measurement("The PDF against the files", f"x{ratio:.2f}", f"x{MAX_SLOWDOWN}", ratio <= MAX_SLOWDOWN),
        Measurement("Worker's peak, on the files", f"{files.worker_peak:.0f} MB"),
        Measurement("Worker's peak, on the PDF", f"{peak:.0f} MB", f"{MAX_WORKER_MB} MB", peak <= MAX_WORKER_MB),
        measure_memory_growth(pdf),
        Measurement(f"Export of its {format_file_size(book)}", f"{export.seconds:.1f} s, {export.driver_peak:.0f} MB"),
    ]


def compare_with_ocrmypdf(
    scans: list[ScannedPage], temporary_directory: Path, workers: int, python: Path
) -> list[Measurement]:
    book, output_directory, ocrmypdf_output = (
        write_scanned_pdf(scans, temporary_directory / "unsearchable"),
        temporary_directory / "searchable",
        temporary_directory / "ocrmypdf.pdf",
    )
    seconds = run_textloc("annotate", book.parent, "-o", output_directory, "--workers", workers).seconds
    seconds += run_textloc("export", output_directory, "--format", "pdf").seconds
    options = "--quiet", "--output-type", "pdf", "--optimize", "0", "--jobs", str(workers)
    start_time = time.perf_counter()
    subprocess.run([python, "-m", "ocrmypdf", *options, book, ocrmypdf_output], check=True, stdout=sys.stderr)
    ocrmypdf_seconds = time.perf_counter() - start_time
    ratio, files = ocrmypdf_seconds / seconds, (output_directory / "pdf/book.pdf", ocrmypdf_output)
    measurements = [
        Measurement(
            f"{len(scans)} pages to searchable PDF: textloc, OCRmyPDF", f"{seconds:.1f} s, {ocrmypdf_seconds:.1f} s"
        ),
        Measurement("textloc is faster by", f"x{ratio:.2f}", f"x{MIN_SPEED_UP}", ratio >= MIN_SPEED_UP),
        Measurement(f"Size, from {format_file_size(book)}: textloc, OCRmyPDF", ", ".join(map(format_file_size, files))),
    ]
    for name, normalize in (
        ("Word error rate", str),
        ("The same, apart from case and punctuation", normalize_transcription),
    ):
        rates = (
            compute_word_error_rate([scan.text for scan in scans], extract_page_texts(file), normalize)
            for file in files
        )
        measurements.append(Measurement(f"{name}: textloc, OCRmyPDF", ", ".join(f"{rate:.1%}" for rate in rates)))
    return measurements


def compute_word_error_rate(
    ground_truth: list[str], extracted: list[str], normalize: Callable[[str], str | None]
) -> float:
    """Return the per-page word edit distance, as a fraction of the ground-truth word count."""
    expected, actual = (
        [list(filter(None, map(normalize, page.split()))) for page in pages] for pages in (ground_truth, extracted)
    )
    return sum(Levenshtein.distance(*pair) for pair in zip(expected, actual, strict=True)) / sum(map(len, expected))


def format_file_size(file: Path) -> str:
    return f"{file.stat().st_size / 1e6:.1f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("book", type=Path)
    parser.add_argument("--pages", type=int, default=300, help="for the PDF against the files")
    parser.add_argument("--peer-pages", type=int, default=300, help="for both tools, beside OCRmyPDF")
    parser.add_argument("--only", choices=["source", "searchable"])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--environments", type=Path, default=ENVIRONMENTS_DIRECTORY)
    options = parser.parse_args()
    measurements = []
    with TemporaryDirectory() as directory:
        temporary_directory = Path(directory)
        simulate_scans(options.book, 1, temporary_directory / "warm-up")
        run_textloc(
            "annotate", temporary_directory / "warm-up", "-o", temporary_directory / "warm", "--workers", 1
        )  # compiles the kernels
        if options.only != "searchable":
            measurements += measure_pdf_source(
                simulate_scans(options.book, options.pages, temporary_directory / "pages"),
                temporary_directory,
                options.workers,
            )
        if options.only != "source":
            scans = simulate_scans(options.book, options.peer_pages, temporary_directory / "peer-pages")
            measurements += compare_with_ocrmypdf(
                scans, temporary_directory, options.workers, get_interpreter("ocrmypdf", options.environments)
            )
    print_table(measurements)


if __name__ == "__main__":
    main()
