"""Small images, on which the job's own costs show most."""

import io
import tarfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

WORDS = ("Exit", "Open", "Taxi", "Cafe", "Stop", "Bank", "Shop", "Hotel")
# One image in this many has a word; the others are blank.
TEXT_INTERVAL = 4
DATE = 1_700_000_000


class BenchmarkImage(NamedTuple):
    jpeg: bytes
    word: str | None
    box: tuple[float, float, float, float] | None


def get_sample(index: int) -> BenchmarkImage:
    return _render_sample(index % (TEXT_INTERVAL * len(WORDS)))


def get_file_name(index: int) -> str:
    return f"{index:07d}.jpg"


def write_directory(directory: Path, count: int) -> Path:
    directory.mkdir(parents=True)
    for index in range(count):
        (directory / get_file_name(index)).write_bytes(get_sample(index).jpeg)
    return directory


def write_shard(path: Path, count: int) -> Path:
    with tarfile.open(path, "w") as tar:
        for index in range(count):
            info, data = tarfile.TarInfo(get_file_name(index)), get_sample(index).jpeg
            info.size, info.mtime = len(data), DATE
            tar.addfile(info, io.BytesIO(data))
    return path


@cache
def _render_sample(index: int) -> BenchmarkImage:
    image, word, box = Image.new("RGB", (64, 32), (255 - index, 230, 200 + index)), None, None
    if index % TEXT_INTERVAL == 0:
        word, font, draw = WORDS[index // TEXT_INTERVAL], ImageFont.load_default(18), ImageDraw.Draw(image)
        draw.text((8, 4), word, "black", font)
        box = draw.textbbox((8, 4), word, font)
    file = io.BytesIO()
    image.save(file, "JPEG", quality=90)
    return BenchmarkImage(file.getvalue(), word, box)
