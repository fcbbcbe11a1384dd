"""Time and peak memory of search, report and export, on synthetic results of 100,000 and 1,000,000 words.

    python jobs/benchmarks/query.py [--scale 0.01]

Each figure is one run of the command, including start-up, with the files in the page cache.
"""

import argparse
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from job.resource_monitor import run_textloc
from synthetic_result import WORDS_PER_IMAGE, prepare_result

IMAGES = (10_000, 100_000)
WIDTH = 960
FORMATS = ("coco", "csv", "icdar2015", "alto", "text")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1.0, help="multiply every size by this")
    scale = parser.parse_args().scale

    commands = {"search: a common word": ["search", "people", "--json"], "report": ["report"]}
    commands |= {f"export --format {format}": ["export", "--format", format] for format in FORMATS}
    print("| Command | Words | Seconds | Peak MB |\n|---|--:|--:|--:|")
    for images in (round(count * scale) for count in IMAGES):
        with TemporaryDirectory() as temporary_directory:
            out = prepare_result(Path(temporary_directory), images, WIDTH)
            for label, (command, *options) in commands.items():
                run = run_textloc(command, out, *options, stdout=subprocess.DEVNULL)
                if command == "report":
                    label += f", whose page has {(out / 'report.html').stat().st_size / 1e6:.1f} MB"
                print(f"| {label} | {images * WORDS_PER_IMAGE:,} | {run.seconds:.2f} | {run.total_peak:.0f} |")


if __name__ == "__main__":
    main()
