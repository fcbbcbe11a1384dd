"""`textloc serve` and `textloc search` on ten million words: a synthetic result of a million 12-megapixel images.

    python jobs/benchmarks/serve.py [--scale 0.01] [--directory DIR] [--only serve|search]

The server caches no search results; each time is the median of three requests. Thumbnails are fetched six
at a time, as a browser does. A command's time includes start-up. All files are in the page cache.
"""

import argparse
import html
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile
from urllib.parse import parse_qs, urlencode, urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import psutil
from job.resource_monitor import Measurement, build_textloc_command, get_peak_memory, print_table, run_textloc
from synthetic_result import link_images, prepare_result

IMAGES, WIDTH = 1_000_000, 4000
CARDS_PER_SCREEN, CONNECTIONS = 20, 6  # the cards that show at 1920 x 1080
MAX_READY, MAX_PAGE, MAX_MB, MAX_SCREEN, MAX_COMMAND = 10, 0.2, 1000, 2, 2

REQUESTS = {
    "no query": {},
    "a rare word": {"q": "pharmacy"},
    "a common word": {"q": "people"},
    "the commonest word": {"q": "the"},
    "one letter": {"q": "t"},
    "a phrase": {"q": "high street"},
    "a phrase of the commonest words": {"q": "of the"},
    "four common words": {"q": "this is not the"},
    "a number": {"q": "20210"},
    "Russian": {"q": "москва"},
    "Chinese": {"q": "中国"},
    "a common word, with filters": {"q": "people", "since": "2015-01-01", "script": "Latn", "order": "newest"},
    "a typing error": {"q": "univeristy"},
    "a person's name": {"q": "john smith"},
    "a file name": {"q": "IMG_0001234.jpg"},
    "part of a file's name": {"name": "_00123"},
}
SEARCHES = {
    "a rare word": ["pharmacy"],
    "a common word": ["people"],
    "a phrase": ["high street"],
    "the commonest word, best 40": ["the", "--limit", "40"],
    "a regular expression": ["^ph.r+m", "--regex"],
}


def measure_seconds(function: Callable[..., object], *arguments: object) -> float:
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def build_measurement(name: str, seconds: float, limit: float) -> Measurement:
    return Measurement(
        name, f"{seconds:.3f} s" if seconds < 1 else f"{seconds:.2f} s", f"under {limit} s", seconds < limit
    )


@contextmanager
def run_server(output_directory: Path) -> Iterator[tuple[psutil.Popen, Callable[[str], bytes]]]:
    """Start `textloc serve`; yield its process and a function that fetches a relative URL with the token."""
    server = psutil.Popen(build_textloc_command("serve", output_directory, "--port", 0), stdout=subprocess.PIPE)
    try:
        url = server.stdout.readline().decode().strip()
        opener = build_opener(ProxyHandler({}), HTTPCookieProcessor())

        def fetch_url(relative_url: str) -> bytes:
            with opener.open(urljoin(url, relative_url)) as response:
                return response.read()

        fetch_url(url)
        yield server, fetch_url
    finally:
        server.terminate()


def measure_pages(output_directory: Path, fetch_url: Callable[[str], bytes]) -> list[Measurement]:
    def fetch_text(relative_url: str) -> str:
        return fetch_url(relative_url).decode()

    def fetch_thumbnails(previews: list[str]) -> None:
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            assert all("<image" in text and "<span" not in text for text in pool.map(fetch_text, previews))

    measurements = []
    for label, parameters in REQUESTS.items():
        path = f"results?{urlencode(parameters)}"
        seconds, total = (
            median(measure_seconds(fetch_text, path) for _ in range(3)),
            re.search("<b>(.*)</b>", fetch_text(path)),
        )
        measurements.append(build_measurement(f"First page: {label} ({total and total[1]})", seconds, MAX_PAGE))
    for label, path in ("whole images", "results"), ("close to a word", "results?q=people"):
        previews = [*map(html.unescape, re.findall('data-preview="(.*?)"', fetch_text(path)))][:CARDS_PER_SCREEN]
        link_images(output_directory, [parse_qs(preview.partition("?")[2])["image"][0] for preview in previews])
        measurements.append(
            build_measurement(
                f"{len(previews)} thumbnails, {label}", measure_seconds(fetch_thumbnails, previews), MAX_SCREEN
            )
        )
        measurements.append(build_measurement("The same again", measure_seconds(fetch_thumbnails, previews), MAX_PAGE))
    opened = previews[0].partition("?")[2]
    seconds = measure_seconds(fetch_text, f"viewer?{opened}") + measure_seconds(fetch_url, f"picture?{opened}")
    return [*measurements, Measurement("Opening one at full size", f"{seconds:.3f} s")]


def measure_server(output_directory: Path) -> list[Measurement]:
    start_time = time.perf_counter()
    with run_server(output_directory) as (server, fetch_url):
        measurements = [build_measurement("Server ready", time.perf_counter() - start_time, MAX_READY)]
        measurements += measure_pages(output_directory, fetch_url)
        megabytes = get_peak_memory(server)
    return [
        *measurements,
        Measurement("Server's peak memory", f"{megabytes:.0f} MB", f"under {MAX_MB} MB", megabytes < MAX_MB),
    ]


def measure_commands(output_directory: Path) -> list[Measurement]:
    measurements = []
    for label, arguments in SEARCHES.items():
        with TemporaryFile("w+") as messages:
            run = run_textloc(
                "search", output_directory, *arguments, "--json", stdout=subprocess.DEVNULL, stderr=messages
            )
            messages.seek(0)
            hits = messages.read().strip().partition(";")[0]
        measurements.append(
            build_measurement(f"`textloc search`: {label} ({hits}, {run.total_peak:.0f} MB)", run.seconds, MAX_COMMAND)
        )
    return measurements


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1.0, help="multiply the number of images by this")
    parser.add_argument("--directory", type=Path, help="keep the result here (0.6 GB), and use it again")
    parser.add_argument("--only", choices=("serve", "search"))
    options = parser.parse_args()

    with TemporaryDirectory() as temporary_directory:
        output_directory = prepare_result(
            options.directory or Path(temporary_directory), round(IMAGES * options.scale), WIDTH
        )
        measurements = measure_server(output_directory) if options.only != "search" else []
        print_table(measurements + (measure_commands(output_directory) if options.only != "serve" else []))


if __name__ == "__main__":
    main()
