"""The time and peak memory of decoding one image, by format and size. Each decode runs in a fresh process.

    python jobs/benchmarks/decoding.py [--cases JPEG:12 HEIF:48 ...]

Memory is what the decode adds to the process's peak, the file's own bytes included. Linux only.
"""

import argparse
import math
import multiprocessing
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image

from textloc.io.decoding import open_pages

CASES = [
    *("JPEG:12", "JPEG:48", "JPEG:200", "PNG:12", "PNG:48", "TIFF:12"),
    *("WEBP:12", "HEIF:12", "HEIF:48", "AVIF:12", "JPEG2000:12"),
]
# The encoders' quickest settings. Phones write HEIC as a grid of tiles.
OPTIONS = {
    "PNG": {"compress_level": 1},
    "TIFF": {"compression": "tiff_lzw"},
    "WEBP": {"method": 0},
    "HEIF": {"tile_size": 512, "enc_params": {"preset": "ultrafast"}},
    "AVIF": {"speed": 10, "max_threads": 1},
    "JPEG2000": {"quality_layers": [20], "tile_size": (1024, 1024)},
}


def write_image(path: Path, format_name: str, megapixels: float) -> None:
    pillow_heif.register_heif_opener()
    width = round(math.sqrt(megapixels * 1e6 * 4 / 3))
    blotches = np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)
    image = Image.fromarray(blotches).resize((width, width * 3 // 4), Image.Resampling.BILINEAR)
    image.save(path, format_name, **OPTIONS.get(format_name, {}))


def read_status_megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def measure_decode(path: Path) -> tuple[float, float, tuple[int, ...]]:
    before, start = read_status_megabytes("VmRSS"), time.process_time()
    shape = next(open_pages(path.read_bytes())).get_pixels(1).shape
    return time.process_time() - start, read_status_megabytes("VmHWM") - before, shape


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", default=CASES, metavar="FORMAT:MEGAPIXELS")
    print("| Format | Megapixels | Decoded size | CPU ms | MB added |\n|---|---|---|---|---|")
    fresh_processes = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with tempfile.TemporaryDirectory() as directory, fresh_processes as pool:
        for case in parser.parse_args().cases:
            format_name, megapixels = case.split(":")
            path = Path(directory, "picture")
            pool.apply(write_image, (path, format_name, float(megapixels)))
            seconds, megabytes, (height, width, _) = pool.apply(measure_decode, (path,))
            print(f"| {format_name} | {megapixels} | {width} x {height} | {seconds * 1000:.0f} | {megabytes:.0f} |")


if __name__ == "__main__":
    main()
