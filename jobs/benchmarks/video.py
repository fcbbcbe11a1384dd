"""Caption recall, CPU time and memory of `annotate --video` on a 1080p H.264 video of slides and subtitles.

    python jobs/benchmarks/video.py [--minutes 10] [--cache DIRECTORY]

Slides last 15 to 40 seconds. Captions last 2 to 5 seconds, at times independent of the slides and of the samples. A
caption counts if an exact search gives one hit, whose start and end are within a second of the caption's. Encoding the
video takes longer than the measurement, so `--cache` keeps it between runs.
"""

import argparse
import tempfile
import time
from bisect import bisect_right
from fractions import Fraction
from pathlib import Path
from random import Random
from typing import NamedTuple

import av
import numpy as np
from job.resource_monitor import Measurement, print_table, run_textloc
from PIL import Image, ImageDraw, ImageFont

import textloc

FRAME_RATE, WIDTH, HEIGHT = 30, 1920, 1080
WORDS = """
    harbour council railway budget window garden letter museum winter bridge market archive signal report island
    north early second public local total annual simple recent common opens shows brings covers follows returns
""".split()  # noqa: SIM905


class Caption(NamedTuple):
    start: float
    end: float
    text: str


def generate_captions(seconds: float) -> list[Caption]:
    random, captions, start = Random(0), [], 0.4
    while (end := start + random.uniform(2, 5)) < seconds:
        captions.append(Caption(start, end, " ".join(random.sample(WORDS, random.randint(4, 7))).capitalize()))
        start = end + random.choice((0, 0, random.uniform(0.2, 2)))
    return captions


def render_frame(slide_index: int, caption: str) -> av.VideoFrame:
    random = Random(slide_index)
    image = Image.new("RGB", (WIDTH, HEIGHT), random.choice(("white", "#f3efe4", "#e4ecf5")))
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, WIDTH, 190), "#24446e")
    draw.text((120, 55), " ".join(random.sample(WORDS, 3)).title(), "white", ImageFont.load_default(76))
    for row in range(random.randint(3, 6)):
        draw.text((150, 270 + 95 * row), " ".join(random.sample(WORDS, 3)), "#222", ImageFont.load_default(48))
    for column in range(5):
        draw.rectangle((1150 + 120 * column, random.randint(300, 700), 1230 + 120 * column, 820), "#d9822b")
    font = ImageFont.load_default(52)
    draw.text((WIDTH / 2, 1000), caption, "white", font, anchor="ms", stroke_width=4, stroke_fill="black")
    return av.VideoFrame.from_image(image).reformat(format="yuv420p")


def write_video(path: Path, seconds: float, captions: list[Caption]) -> None:
    random, starts, shown_content = Random(1), [caption.start for caption in captions], None
    slide_ends = np.cumsum([random.uniform(15, 40) for _ in range(int(seconds / 15) + 1)])
    with av.open(partial_path := path.with_suffix(".partial"), "w", format="mp4") as output:
        stream = output.add_stream("libx264", FRAME_RATE, options={"preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
        for index in range(round(seconds * FRAME_RATE)):
            now = index / FRAME_RATE
            caption = captions[bisect_right(starts, now) - 1]
            content = bisect_right(slide_ends, now), caption.text * (caption.start <= now < caption.end)
            if content != shown_content:
                shown_content, frame = content, render_frame(*content)
            frame.pts, frame.time_base = index, Fraction(1, FRAME_RATE)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    partial_path.replace(path)


def measure_decoding(path: Path) -> float:
    """Return the CPU seconds of decoding every frame with PyAV's defaults, without converting any."""
    start_time = time.process_time()
    with av.open(path) as container:
        for _ in container.decode(video=0):
            pass
    return time.process_time() - start_time


def is_found_once(output_directory: Path, caption: Caption) -> bool:
    hits = textloc.search(output_directory, caption.text, exact=True)
    return len(hits) == 1 and max(abs(hits.video_start[0] - caption.start), abs(hits.video_end[0] - caption.end)) <= 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--cache", type=Path, help="a directory that keeps the encoded video")
    options = parser.parse_args()
    captions = generate_captions(60 * options.minutes)
    with tempfile.TemporaryDirectory() as temporary_directory:
        path = Path(options.cache or temporary_directory, f"slides-{options.minutes:g}.mp4")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_video(path, 60 * options.minutes, captions)
        textloc.Pipeline().warm_up()  # compiles the kernels, as only the first run after an installation does
        decoding_seconds, output_directory = measure_decoding(path), Path(temporary_directory, "out")
        usage = run_textloc("annotate", path, "-o", output_directory, "--video", "--workers", 1)
        recall = np.mean([is_found_once(output_directory, caption) for caption in captions])
    ratio, peak_memory = usage.cpu_seconds / decoding_seconds, usage.worker_peak or usage.driver_peak
    print_table(
        [
            Measurement(f"Captions found once, of {len(captions)}", f"{recall:.1%}", "95%", bool(recall >= 0.95)),
            Measurement("CPU time of decoding every frame", f"{decoding_seconds:.1f} s"),
            Measurement("CPU time of the job", f"{usage.cpu_seconds:.1f} s, x{ratio:.2f}", "x2", ratio <= 2),
            Measurement("Worker's peak memory", f"{peak_memory:.0f} MB", "600 MB", peak_memory < 600),
        ]
    )


if __name__ == "__main__":
    main()
