"""Jobs of 1, 100 and many photos from a directory, tar and S3, and the first result with a cold and a warm cache.

S3 is moto's server on loopback, which shares the machine's cores with the job.
"""

import logging
import os
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import fsspec
from resource_monitor import Measurement, build_textloc_command
from scaling import create_linked_directory, list_images

ANNOTATE = "import sys, textloc; textloc.annotate(*sys.argv[1:])"
DETECT = "import sys, textloc; textloc.detect(sys.argv[1])"


def run_benchmark(temporary_directory: Path, images: int, data: Path) -> list[Measurement]:
    paths = list_images(data)
    measurements = list(_measure_first_results(temporary_directory, paths[0]))
    with _serve_bucket() as s3:
        for count in (1, 100, images):
            directory = create_linked_directory(
                temporary_directory / f"{count}", [paths[index % len(paths)] for index in range(count)]
            )
            with tarfile.open(shard := temporary_directory / f"{count}.tar", "w", dereference=True) as tar:
                tar.add(directory, "")
            s3.pipe({f"photos/{count}/{path.name}": path.read_bytes() for path in directory.iterdir()}, batch_size=8)
            commands = {
                "directory": build_textloc_command("annotate", directory, "-o"),
                "directory, from Python": [sys.executable, "-c", ANNOTATE, directory],
                "tar": build_textloc_command("annotate", shard, "-o"),
                "S3": build_textloc_command("annotate", f"s3://photos/{count}", "-o"),
            }
            for name, command in commands.items():
                seconds = _time_command([*command, temporary_directory / f"{count} {name}"])
                measurements.append(Measurement(f"Job of {count:,}, {name}", f"{seconds:.1f} s"))
    return measurements


def _measure_first_results(temporary_directory: Path, image_path: Path) -> Iterator[Measurement]:
    for name, command in (
        ("`textloc.detect`", [sys.executable, "-c", DETECT, image_path]),
        (
            "`textloc annotate`",
            build_textloc_command("annotate", image_path, "--overwrite", "-o", temporary_directory / "first"),
        ),
    ):
        with patch.dict(os.environ, NUMBA_CACHE_DIR=str(temporary_directory / f"kernels of {name}")):
            for cache, limit in (("cold", 20), ("warm", 2)):
                seconds = _time_command(command)
                yield Measurement(
                    f"First result of {name}, {cache} cache", f"{seconds:.2f} s", f"{limit} s", seconds < limit
                )
    seconds = _time_command(build_textloc_command("--help"))
    yield Measurement("`textloc --help`", f"{seconds:.2f} s", "0.3 s", seconds < 0.3)


def _time_command(command: list) -> float:
    start_time = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start_time


@contextmanager
def _serve_bucket() -> Iterator[fsspec.AbstractFileSystem]:
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "FSSPEC_S3"))} | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    try:
        with patch.dict(os.environ, environment, clear=True):
            (s3 := fsspec.filesystem("s3")).mkdir("photos")
            yield s3
    finally:
        server.stop()
