"""Animated GIF, WebP, PNG and AVIF, decoded with Pillow."""

import io
import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from PIL import Image

from textloc.core.array_types import Array
from textloc.io.byte_buffers import Content
from textloc.io.decoding.color_conversion import to_rgb
from textloc.io.decoding.exif import CaptureMetadata
from textloc.io.decoding.frames import TIME_TOLERANCE, Frame, check_frame_size, compute_thumbnail_size, find_next_sample
from textloc.io.decoding.headers import DecodeError, Raster
from textloc.picture import ArrayPicture, Picture

# An animation loops, so a viewer sees each of its frames even if it is shorter than the sampling interval.
MIN_SAMPLE_COUNT = 16
MIN_DURATION, DEFAULT_DURATION = 10, 100  # milliseconds; browsers replace a duration up to the first with the second
MAX_TOTAL_PIXELS = 20_000_000_000  # of all frames: five minutes of 1080p at 30 frames a second
_HEADER_BYTES = 4096


def is_animated(content: Content, format_name: str) -> bool:
    """Return whether a file of a format in `formats.FORMATS` declares more than one frame. Never raises."""
    if format_name == "GIF":
        with suppress(Exception):  # the decoder reports the damage when the first frame is read
            return bool(getattr(Image.open(io.BytesIO(content[:]), formats=["GIF"]), "is_animated", False))
    header = content[:_HEADER_BYTES]
    if format_name == "WebP":
        return header[12:16] == b"VP8X" and any(flags & 2 for flags in header[20:21])
    if format_name == "PNG":
        return b"\0\0\0\x08acTL" in header.partition(b"IDAT")[0]
    return format_name == "AVIF" and header[8:12] == b"avis"


class Animation:
    """A `Video` that counts as one sample, since each frame depends on all earlier ones and ranges cannot be split."""

    capture_metadata = CaptureMetadata()

    def __init__(self, content: Content, format_name: str) -> None:
        self._content, self._format_name = content, format_name

    def count_samples(self, interval: float) -> int:
        return 1

    def sample_frames(self, interval: float, samples: range) -> Iterator[Frame]:
        for frame, is_required in self._iter_frames():
            if is_required or find_next_sample(frame.start, interval) < find_next_sample(frame.end, interval):
                yield frame

    def get_frame(self, seconds: float) -> Picture:
        for frame, _ in self._iter_frames():
            if frame.end > seconds + TIME_TOLERANCE:
                return frame.get_image()
        raise DecodeError(f"the animation has no frame at {seconds:g} s")

    def _iter_frames(self) -> Iterator[tuple[Frame, bool]]:
        """Yield each frame, and whether it is the last or one of MIN_SAMPLE_COUNT evenly spaced ones."""
        try:
            image = Image.open(io.BytesIO(self._content[:]), formats=[self._format_name.upper()])
            frame_count = getattr(image, "n_frames", 1)
            if frame_count * image.width * image.height > MAX_TOTAL_PIXELS:
                raise DecodeError(f"too many pixels: the frames exceed the limit of {MAX_TOTAL_PIXELS:,} in total")
            stride, start = math.ceil(frame_count / MIN_SAMPLE_COUNT), 0.0
            for index in range(frame_count):
                image.seek(index)
                check_frame_size(*image.size)
                image.load()  # which also sets a WebP frame's duration
                duration = image.info.get("duration") or 0
                end = start + (duration if duration > MIN_DURATION else DEFAULT_DURATION)
                frame = Frame(start / 1000, end / 1000, lambda: _create_thumbnail(image), lambda: _convert_image(image))
                yield frame, index % stride == 0 or index == frame_count - 1
                start = end
        except DecodeError:
            raise
        except Exception as error:  # Pillow raises nearly every built-in type on a damaged file
            raise DecodeError(f"damaged or truncated {self._format_name} animation: {error}") from error


def _create_thumbnail(image: Image.Image) -> Array:
    return np.asarray(image.convert("RGBA").resize(compute_thumbnail_size(*image.size), Image.Resampling.BOX))


def _convert_image(image: Image.Image) -> Picture:
    return ArrayPicture(to_rgb(Raster.from_image(image.copy()), 1))
