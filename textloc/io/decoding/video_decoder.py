"""Sampling the frames of a video with PyAV, decoding only the packets that those frames depend on."""

import math
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain, repeat

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from textloc.core.array_types import Array
from textloc.io.byte_buffers import Content
from textloc.io.decoding.exif import CaptureMetadata
from textloc.io.decoding.frames import (
    MAX_FRAME_PIXELS,
    TIME_TOLERANCE,
    Frame,
    check_frame_size,
    compute_thumbnail_size,
    find_next_sample,
)
from textloc.io.decoding.headers import DecodeError
from textloc.io.decoding.video_demuxer import Demuxer
from textloc.picture import ArrayPicture, Picture

MAX_SAMPLE_COUNT = 1_000_000  # eleven days at one sample a second
PROGRESSIVE_FIELD_ORDERS = (0, 1)  # FFmpeg's "unknown" and "progressive"
REORDER_WINDOW = 16  # packets; H.264 and HEVC reorder frames by at most this many
MAX_DEFERRED_BYTES = 32 << 20  # of packets that are held until a sample turns out to depend on them


class EncodedVideo:
    """A `Video` in any container and codec of FFmpeg. Each call reads the file independently."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self._image_reformatter, self._thumbnail_reformatter = VideoReformatter(), VideoReformatter()
        with Demuxer(content) as demuxer:
            check_frame_size(demuxer.stream.codec_context.width, demuxer.stream.codec_context.height)
            self.capture_metadata = _parse_capture_metadata(demuxer.container.metadata)

    def count_samples(self, interval: float) -> int:
        # Headers cannot be trusted: browser recordings declare no duration, and truncated files declare too much.
        with Demuxer(self._content) as demuxer:
            deque(demuxer.iter_packets(), maxlen=0)
        if (sample_count := find_next_sample(demuxer.end_time, interval)) > MAX_SAMPLE_COUNT:
            raise DecodeError(
                f"too many frames: {demuxer.end_time:,.0f} s at a frame interval of {interval:g} s "
                f"is over the limit of {MAX_SAMPLE_COUNT:,} samples"
            )
        return max(sample_count, 1)

    def sample_frames(self, interval: float, samples: range) -> Iterator[Frame]:
        def get_next_time(seconds: float) -> float:
            index = max(find_next_sample(seconds, interval), samples.start)
            return index * interval if index < samples.stop else math.inf

        stop_time, frame = samples.stop * interval, None
        with self._open_demuxer(samples.start * interval) as demuxer:
            for start, frame in _select_frames(demuxer, get_next_time, stop_time):
                end = min(stop_time, demuxer.end_time) if demuxer.is_finished else stop_time
                yield Frame(
                    start, end, partial(self._create_thumbnail, frame), partial(self._convert_frame, frame, demuxer)
                )
            has_last_sample = demuxer.is_finished and demuxer.end_time <= stop_time + TIME_TOLERANCE
            if has_last_sample and demuxer.is_truncated():
                raise DecodeError(f"truncated video: the file ends at {demuxer.end_time:.1f} s")
            if demuxer.error or frame is None:
                raise DecodeError(demuxer.error or "damaged or unsupported video: no frame could be decoded")

    def get_frame(self, seconds: float) -> Picture:
        def get_next_time(start: float) -> float:
            return seconds if start <= seconds + TIME_TOLERANCE else math.inf

        with self._open_demuxer(seconds) as demuxer:
            for _, frame in _select_frames(demuxer, get_next_time, seconds):
                if not demuxer.is_finished or seconds < demuxer.end_time:
                    return self._convert_frame(frame, demuxer)
        raise DecodeError(f"the video has no frame at {seconds:g} s")

    def _open_demuxer(self, seconds: float) -> Demuxer:
        demuxer = Demuxer(self._content)
        if demuxer.seek_before(seconds):
            return demuxer
        demuxer.container.close()
        return Demuxer(self._content)

    def _create_thumbnail(self, frame: av.VideoFrame) -> Array:
        return self._thumbnail_reformatter.reformat(
            frame, *compute_thumbnail_size(frame.width, frame.height), "yuv444p", interpolation="AREA", threads=1
        ).to_ndarray()

    def _convert_frame(self, frame: av.VideoFrame, demuxer: Demuxer) -> Picture:
        """Convert to RGB with square pixels, and apply the display matrix."""
        aspect = min(max(float(demuxer.stream.sample_aspect_ratio or 1), 0.25), 4)
        width = max(round(frame.width * aspect), 1)
        pixels = self._image_reformatter.reformat(frame, width, frame.height, "rgb24", threads=1).to_ndarray()
        if (side_data := frame.side_data.get("DISPLAYMATRIX")) is not None:
            # Its upper left block maps (x, y) to (x * xx + y * yx, x * xy + y * yy).
            xx, xy, _, yx, yy = np.frombuffer(bytes(side_data), np.int32)[:5].tolist()
            if abs(xy) > abs(xx):
                pixels, xx, yy = pixels.transpose(1, 0, 2), yx, xy
            pixels = pixels[:: -1 if yy < 0 else 1, :: -1 if xx < 0 else 1]
        return ArrayPicture(np.ascontiguousarray(pixels))


def _select_frames(
    demuxer: Demuxer, get_next_time: Callable[[float], float], stop_time: float
) -> Iterator[tuple[float, av.VideoFrame]]:
    """Yield each frame that is shown at a sample time, with its own time in seconds.

    Args:
        demuxer: Positioned at or before the first sample.
        get_next_time: Returns the first sample time at or after its argument, or infinity.
        stop_time: No sample is later than this.
    """
    sample_time, start, shown_frame = get_next_time(0), 0.0, None
    for frame in _decode_packets(demuxer, _mark_packets(demuxer, get_next_time, stop_time)):
        seconds = start if frame.pts is None else max(demuxer.to_seconds(frame.pts), start)
        if shown_frame is not None and sample_time < seconds - TIME_TOLERANCE:
            yield start, shown_frame
            sample_time = get_next_time(seconds)
        start, shown_frame = seconds, frame
    if shown_frame is not None and sample_time < demuxer.end_time - TIME_TOLERANCE:
        yield start, shown_frame


def _mark_packets(
    demuxer: Demuxer, get_next_time: Callable[[float], float], stop_time: float
) -> Iterator[tuple[av.Packet, bool, bool]]:
    """Yield each packet, whether its frame is sampled, and whether no later sample depends on an earlier packet.

    With a variable frame rate, a frame lasts until the next presentation time, which a window of packets reveals.
    """
    nearby_times: deque[float] = deque(maxlen=2 * REORDER_WINDOW + 1)
    lookahead: deque[tuple[float, av.Packet]] = deque()
    is_first = True
    for item in chain(demuxer.iter_packets(), repeat(None, REORDER_WINDOW)):
        if item:
            lookahead.append(item)
            nearby_times.append(item[0])
        if not lookahead or (item and len(lookahead) <= REORDER_WINDOW):
            continue
        seconds, packet = lookahead.popleft()
        if not is_first and min([seconds, *(time for time, _ in lookahead)]) > stop_time + TIME_TOLERANCE:
            return
        end = min((time for time in nearby_times if time > seconds), default=math.inf)
        is_sampled = not packet.is_discard and (is_first or get_next_time(seconds) < end - TIME_TOLERANCE)
        is_first = is_first and packet.is_discard
        # In an open GOP, frames that follow the keyframe but are shown before it depend on the previous GOP.
        starts_gop = packet.is_keyframe and all(
            time > seconds or get_next_time(time) >= seconds - TIME_TOLERANCE for time, _ in lookahead
        )
        yield packet, is_sampled, starts_gop


def _decode_packets(demuxer: Demuxer, packets: Iterator[tuple[av.Packet, bool, bool]]) -> Iterator[av.VideoFrame]:
    """Decode the sampled packets and the reference frames before them, and yield frames in presentation order."""
    decoder = demuxer.stream.codec_context
    decoder.thread_count = 1  # a job has a worker on each core
    decoder.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
    # HEVC's higher temporal layers may depend on "non-reference" frames, and interlaced fields come in pairs.
    can_skip = decoder.name == "h264" and decoder.field_order in PROGRESSIVE_FIELD_ORDERS

    def decode_packet(packet: av.Packet | None, is_sampled: bool = True) -> list[av.VideoFrame]:
        decoder.skip_frame = "NONREF" if can_skip and not is_sampled else "DEFAULT"
        try:
            return decoder.decode(packet)
        except av.FFmpegError as error:
            seconds = demuxer.end_time if packet is None else demuxer.to_seconds(packet.pts or 0)
            demuxer.error = demuxer.error or f"damaged video at {seconds:.1f} s: {error.strerror}"
            return []

    deferred_packets: list[av.Packet] = []
    deferred_bytes = 0
    for packet, is_sampled, starts_gop in packets:
        if starts_gop and deferred_packets:
            yield from decode_packet(None)
            decoder.flush_buffers()
            deferred_packets, deferred_bytes = [], 0
        deferred_packets.append(packet)
        deferred_bytes += packet.size
        if is_sampled or deferred_bytes > MAX_DEFERRED_BYTES:
            for deferred in deferred_packets:
                yield from decode_packet(deferred, deferred is packet)
            deferred_packets, deferred_bytes = [], 0
    yield from decode_packet(None)


def _parse_capture_metadata(tags: dict[str, str]) -> CaptureMetadata:
    """Read the tags that phones write. `creation_time` is not used, since it is in UTC and `taken` is local time."""
    taken = None
    with suppress(ValueError):
        taken = datetime.fromisoformat(tags.get("com.apple.quicktime.creationdate", "")).replace(tzinfo=None)
    location = tags.get("com.apple.quicktime.location.ISO6709") or tags.get("location", "")
    if match := re.match(r"([+-]\d{1,2}(?:\.\d+)?)([+-]\d{1,3}(?:\.\d+)?)", location):
        return CaptureMetadata(taken, float(match[1]), float(match[2]))
    return CaptureMetadata(taken)
