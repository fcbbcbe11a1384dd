"""What videos and animations have in common: frames with times, sampled at an interval."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from textloc.core.array_types import Array
from textloc.io.decoding.exif import CaptureMetadata
from textloc.io.decoding.headers import DecodeError
from textloc.picture import Picture

TIME_TOLERANCE = 1e-6  # seconds; absorbs the rounding of timestamps
MAX_FRAME_PIXELS = 8192 * 8192
THUMBNAIL_PIXELS = 960 * 540  # at most; one character of the smallest legible text still changes several pixels


class Frame(NamedTuple):
    """A sampled frame. Its pixels are converted on demand, and only before the next frame is requested."""

    start: float  # seconds; when it is first shown
    end: float  # when the next sample is due, or the video ends
    get_thumbnail: Callable[[], Array]  # uint8 samples in any layout, for comparing frames
    get_image: Callable[[], Picture]  # upright, as a player shows it


class Video(Protocol):
    """A video or an animation. Every method may raise `DecodeError`."""

    @property
    def capture_metadata(self) -> CaptureMetadata: ...

    def count_samples(self, interval: float) -> int:
        """Return the number of samples at `interval` seconds. It may read the whole file, but decodes nothing."""

    def sample_frames(self, interval: float, samples: range) -> Iterator[Frame]:
        """Yield the frames that are shown at `index * interval` for each index in `samples`, each frame once.

        A damaged or truncated file raises `DecodeError` after the frames that could be decoded.
        """

    def get_frame(self, seconds: float) -> Picture:
        """Return the frame that is shown at `seconds`."""


def find_next_sample(seconds: float, interval: float) -> int:
    """Return the index of the first sample at or after `seconds`."""
    return max(-int((TIME_TOLERANCE - seconds) // interval), 0)


def check_frame_size(width: int, height: int) -> None:
    if width * height > MAX_FRAME_PIXELS:
        raise DecodeError(f"too many pixels: a frame of {width} x {height} is over the limit of {MAX_FRAME_PIXELS:,}")


def compute_thumbnail_size(width: int, height: int) -> tuple[int, int]:
    scale = min((THUMBNAIL_PIXELS / (width * height)) ** 0.5, 1)
    return max(round(width * scale), 1), max(round(height * scale), 1)
