"""Time and peak memory of `textloc search --queries` with 500 names, on a synthetic result of ten million words.

    python jobs/benchmarks/query_list.py [--scale 0.01] [--directory DIR]

The time includes start-up, with the kernels compiled and the files in the page cache.
"""

import argparse
import subprocess
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from job.resource_monitor import Measurement, print_table, run_textloc
from synthetic_result import WORDS_PER_IMAGE, prepare_result

IMAGE_COUNT, WIDTH = 1_000_000, 4000
MAX_SECONDS, MAX_MEGABYTES = 10, 1000
# Queries share no work, so repeated words cost as much as distinct ones. Some of these are also frequent words.
FIRST_NAMES = [
    "Ada",
    "Ahmed",
    "Alexandra",
    "Anne",
    "Carlos",
    "Chloé",
    "Christopher",
    "David",
    "Elizabeth",
    "Fatima",
    "Grace",
    "Hannah",
    "Ivan",
    "John",
    "June",
    "Li",
    "Maria",
    "Mark",
    "Mohammed",
    "Olga",
    "Peter",
    "Priya",
    "Thomas",
    "Viktor",
    "Will",
]
LAST_NAMES = [
    "Anderson",
    "Brown",
    "Chen",
    "Dubois",
    "Fernandez",
    "Garcia",
    "Halloran",
    "Ivanova",
    "Johnson",
    "Khan",
    "King",
    "Kowalski",
    "Lovelace",
    "Müller",
    "Nakamura",
    "O'Brien",
    "Okafor",
    "Smith",
    "Williams",
    "Young",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1.0, help="multiply the number of images by this")
    parser.add_argument("--directory", type=Path, help="store the result here (0.6 GB), and reuse it")
    options = parser.parse_args()

    image_count, names = round(IMAGE_COUNT * options.scale), [*map(" ".join, product(FIRST_NAMES, LAST_NAMES))]
    with TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        result = prepare_result(options.directory or directory, image_count, WIDTH)
        (directory / "names.txt").write_text("\n".join(names), encoding="utf-8")
        run_textloc("search", result, "of the", "--limit", 1, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        with (directory / "summary.txt").open("w") as summary:
            arguments = "--queries", directory / "names.txt", "-o", directory / "hits.csv"
            usage = run_textloc("search", result, *arguments, stderr=summary)
        totals = (directory / "summary.txt").read_text().partition("\n")[0]
    label = f"{len(names)} names in {image_count * WORDS_PER_IMAGE:,} words ({totals})"
    print_table(
        [
            Measurement(label, f"{usage.seconds:.1f} s", f"under {MAX_SECONDS} s", usage.seconds < MAX_SECONDS),
            Measurement("CPU time", f"{usage.cpu_seconds:.1f} s"),
            Measurement(
                "Peak memory",
                f"{usage.total_peak:.0f} MB",
                f"under {MAX_MEGABYTES} MB",
                usage.total_peak < MAX_MEGABYTES,
            ),
        ]
    )


if __name__ == "__main__":
    main()
