"""Measure the overhead of sources: URLs on a slow server, --keep, nested archives, and hard links.

    python jobs/benchmarks/sources.py PHOTOS [--images 1000] [--rows 200000] [--only urls|keep|memory|nested|linear]

PHOTOS is a directory of images, which are repeated as needed. The duration of a one-image job is subtracted from each
duration. Compared jobs alternate, and the best run of each counts. The loopback server shares the workers' cores.
"""

import argparse
import asyncio
import io
import json
import tarfile
import threading
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq
from job.resource_monitor import Measurement, ProcessUsage, print_table, run_textloc

from textloc.io.formats import IMAGE_SUFFIXES
from textloc.io.sources.archive_base import ArchiveMember
from textloc.io.sources.archives import open_archive
from textloc.io.storage_path import StoragePath

REPLY_SECONDS = 0.1
MIN_URL_RATE, MAX_KEEP_COST = 0.8, 0.05
KEEP_OPTIONS = "--keep", "id,caption,year"
CAPTION_BYTES = 1000
MIN_NESTED_RATE = 0.8
MEMBER_COUNTS = 5_000, 20_000
MAX_MEMBER_COST_RATIO = 1.5  # between the larger count and the smaller; quadratic time gives 4
# Memory counts as flat if the driver's peak rises by less than this fraction of the additional passthrough text.
MAX_RETAINED_FRACTION = 0.2


class BenchmarkRunner:
    """Runs jobs in one temporary directory."""

    def __init__(self, temporary_directory: Path, photos: Path, images: int, workers: int, repeats: int) -> None:
        self.temporary_directory, self._workers, self._repeats, self._numbers = (
            temporary_directory,
            workers,
            repeats,
            count(),
        )
        (temporary_directory / "photos").mkdir()
        self.files = [temporary_directory / f"photos/{number:06d}.jpg" for number in range(images)]
        if not (originals := sorted(file for file in photos.rglob("*") if file.suffix.lower() in IMAGE_SUFFIXES)):
            raise SystemExit(f"no images in {photos}")
        for file, photo in zip(self.files, cycle(originals), strict=False):
            file.write_bytes(photo.read_bytes() + file.name.encode())  # no two files are the same

    @cached_property
    def start_seconds(self) -> float:
        return min(self.run_job(self.files[0]).seconds for _ in range(3))  # the first compiles the kernels

    def run_job(self, source: Path, *options: str) -> ProcessUsage:
        self.output_directory = self.temporary_directory / f"result-{next(self._numbers)}"
        return run_textloc("annotate", source, "-o", self.output_directory, "--workers", self._workers, *options)

    def measure_rates(self, *jobs: tuple) -> list[float]:
        """Return the images per second of each job, given as (source, *options)."""
        rounds = [[self._measure_rate(*job) for job in jobs] for _ in range(self._repeats)]
        return [max(rates) for rates in zip(*rounds, strict=True)]

    def _measure_rate(self, source: Path, *options: str) -> float:
        start_seconds = self.start_seconds
        seconds = self.run_job(source, *options).seconds - start_seconds
        statuses = pq.read_table(self.output_directory / "images", columns=["status"])["status"].to_pylist()
        if statuses != ["ok"] * len(self.files):
            raise SystemExit(f"only {statuses.count('ok')} images of {source.name} were read")
        return len(self.files) / seconds

    def write_lines(self, name: str, lines: list[str]) -> Path:
        (self.temporary_directory / name).write_text("\n".join(lines))
        return self.temporary_directory / name


@contextmanager
def run_slow_server(directory: Path) -> Iterator[str]:
    async def handle_connection(requests: asyncio.StreamReader, replies: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while target := (await requests.readuntil(b"\r\n\r\n")).split()[1].decode():
                await asyncio.sleep(REPLY_SECONDS)
                body = (directory / Path(target).name).read_bytes()
                replies.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        replies.close()

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(handle_connection, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    loop.call_soon_threadsafe(server.close)


def measure_urls(runner: BenchmarkRunner) -> list[Measurement]:
    directory = runner.files[0].parent
    with run_slow_server(directory) as address:
        manifest = runner.write_lines("urls.txt", [f"{address}/{file.name}" for file in runner.files])
        local, remote = runner.measure_rates((directory,), (manifest,))
    name, rate_ratio = f"{len(runner.files):,} images a second: from a directory, from URLs", remote / local
    return [
        Measurement(
            name, f"{local:.1f}, {remote:.1f} ({rate_ratio:.0%})", f"{MIN_URL_RATE:.0%}", rate_ratio >= MIN_URL_RATE
        )
    ]


def write_manifest(runner: BenchmarkRunner, paths: list[str]) -> Path:
    lines = (f"{path},{row:07d},{f'{row:010d}' * (CAPTION_BYTES // 10)},1950" for row, path in enumerate(paths))
    return runner.write_lines("list.csv", ["image,id,caption,year", *lines])


def measure_keep(runner: BenchmarkRunner) -> list[Measurement]:
    with tarfile.open(shard := runner.temporary_directory / "shard.tar", "w") as tar:
        for file in runner.files:
            record = json.dumps({"id": file.stem, "caption": "x" * CAPTION_BYTES, "year": 1950}).encode()
            tar.add(file, file.name)
            info = tarfile.TarInfo(f"{file.stem}.json")
            info.size = len(record)
            tar.addfile(info, io.BytesIO(record))
    measurements = []
    for name, source in (
        ("a manifest", write_manifest(runner, list(map(str, runner.files)))),
        ("a WebDataset shard", shard),
    ):
        base_rate, keep_rate = runner.measure_rates((source,), (source, *KEEP_OPTIONS))
        cost = base_rate / keep_rate - 1
        measurements.append(
            Measurement(f"--keep on {name}", f"{cost:+.1%}", f"{MAX_KEEP_COST:.0%}", cost < MAX_KEEP_COST)
        )
    return measurements


def measure_memory(runner: BenchmarkRunner, rows: int) -> list[Measurement]:
    """A missing file goes through the driver like any other, and costs the workers little."""
    paths = [str(runner.files[0]), *(f"photos/missing-{row}.jpg" for row in range(1, rows))]
    small_peak, large_peak = (
        runner.run_job(write_manifest(runner, paths[:size]), *KEEP_OPTIONS).driver_peak for size in (rows // 2, rows)
    )
    added = rows // 2 * CAPTION_BYTES / 1e6
    name = f"Driver's peak with --keep: {rows // 2:,} rows, {rows:,} rows ({added:.0f} MB more to keep)"
    return [
        Measurement(
            name,
            f"{small_peak:.0f} MB, {large_peak:.0f} MB",
            "flat",
            large_peak - small_peak < MAX_RETAINED_FRACTION * added,
        )
    ]


def encode_zip(files: Iterable[tuple[str, bytes]]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files:
            archive.writestr(name, data)
    return buffer.getvalue()


def measure_nested(runner: BenchmarkRunner) -> list[Measurement]:
    flat_zip, nested_zip = runner.temporary_directory / "flat.zip", runner.temporary_directory / "nested.zip"
    flat_zip.write_bytes(encode_zip((file.name, file.read_bytes()) for file in runner.files))
    nested_zip.write_bytes(encode_zip([("inner.zip", flat_zip.read_bytes())]))
    flat_rate, nested_rate = runner.measure_rates((flat_zip,), (nested_zip,))
    name, ratio = f"{len(runner.files):,} images a second: from a zip, from a zip in a zip", nested_rate / flat_rate
    value = f"{flat_rate:.1f}, {nested_rate:.1f} ({ratio:.0%})"
    return [Measurement(name, value, f"{MIN_NESTED_RATE:.0%}", ratio >= MIN_NESTED_RATE)]


def write_archive(path: Path, member_count: int) -> None:
    """Write a zip in a zip, or a tar in which every second member is a hard link."""
    files = [(f"{index}.jpg", b"%d" % index * 100) for index in range(member_count)]
    if path.suffix == ".zip":
        path.write_bytes(encode_zip([("inner.zip", encode_zip(files))]))
        return
    with tarfile.open(path, "w:gz" if path.suffix == ".tgz" else "w") as tar:
        for name, data in files[::2]:
            info, link = tarfile.TarInfo(name), tarfile.TarInfo(f"links/{name}")
            info.size, link.type, link.linkname = len(data), tarfile.LNKTYPE, name
            tar.addfile(info, io.BytesIO(data))
            tar.addfile(link)


def measure_member_cost(path: Path, member_count: int) -> float:
    """Return the CPU time to list and read one member, in microseconds."""
    write_archive(path, member_count)
    start_time = time.process_time()
    with closing(open_archive(StoragePath.from_location(path))) as archive:
        for member in [item for item in archive.list_members() if isinstance(item, ArchiveMember)]:
            archive.read_member(member.position)
    return (time.process_time() - start_time) / member_count * 1e6


def measure_linearity(runner: BenchmarkRunner) -> list[Measurement]:
    measurements = []
    for name in "nested.zip", "links.tar", "links.tgz":
        small, large = (measure_member_cost(runner.temporary_directory / name, size) for size in MEMBER_COUNTS)
        label = f"Microseconds to list and read a member of {name}: {MEMBER_COUNTS[0]:,} members, {MEMBER_COUNTS[1]:,}"
        measurements.append(
            Measurement(label, f"{small:.0f}, {large:.0f}", "linear", large < MAX_MEMBER_COST_RATIO * small)
        )
    return measurements


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=200_000, help="of the manifest on which memory is measured")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--only", choices=["urls", "keep", "memory", "nested", "linear"])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with TemporaryDirectory() as temporary_directory:
        runner = BenchmarkRunner(
            Path(temporary_directory), options.photos, options.images, options.workers, options.repeats
        )
        measures: dict[str, Callable[[BenchmarkRunner], list[Measurement]]] = {
            "urls": measure_urls,
            "keep": measure_keep,
            "nested": measure_nested,
            "linear": measure_linearity,
            "memory": partial(measure_memory, rows=options.rows),
        }
        measurements = [
            row for name, measure in measures.items() if options.only in (None, name) for row in measure(runner)
        ]
    print_table(measurements)


if __name__ == "__main__":
    main()
