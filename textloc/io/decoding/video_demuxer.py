"""Reading the packets of a video file with PyAV, on one continuous timeline that starts at 0."""

from collections.abc import Iterator
from fractions import Fraction

import av
from av.stream import Disposition

from textloc.io.byte_buffers import Content, ContentStream
from textloc.io.decoding.headers import DecodeError

# FFmpeg's playlist formats would open other files and URLs.
_OPEN_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpeg,mpegts,asf,flv,ogg,mxf",
    "protocol_whitelist": "none",
}
# Broadcast and DVD streams have no index and no declared length, and their timestamps restart or jump at splices.
_UNINDEXED_FORMATS = ("mpeg", "mpegts")
MAX_TIMESTAMP_GAP = 10.0  # seconds; a larger step in such a stream, or a step backwards, is a splice
SEEK_MARGIN = 1.0  # seconds; indexes hold decoding times, which precede presentation times
DURATION_TOLERANCE = 1.0  # seconds by which a complete file may be shorter than its header declares
MIN_FRAME_DURATION = 0.001  # seconds


class Demuxer:
    """One pass over the main video stream of a file. Use it as a context manager.

    Attributes:
        end_time: The end of the latest frame read so far, in seconds.
        is_finished: Whether the pass has reached the end of the file.
        error: The first damage that the pass found, or None.
    """

    def __init__(self, content: Content) -> None:
        self._size = len(content)
        try:
            self.container = av.open(ContentStream(content), "r", container_options=_OPEN_OPTIONS)
        except (av.FFmpegError, OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise DecodeError(f"damaged, truncated or unsupported video: {cause}") from error
        streams = [
            stream for stream in self.container.streams.video if Disposition.attached_pic not in stream.disposition
        ]
        if not streams or streams[0].codec_context is None:
            self.container.close()
            raise DecodeError(
                "unsupported video codec" if streams else "no video stream: the file is audio or truncated"
            )
        self.stream = streams[0]
        self._time_base = self.stream.time_base or Fraction(1)
        self._origin = (self.container.start_time or 0) / av.time_base
        self._is_indexed = self.container.format.name not in _UNINDEXED_FORMATS
        self.end_time = self._file_end_time = 0.0
        self.is_finished = False
        self.error: str | None = None

    def __enter__(self) -> "Demuxer":
        return self

    def __exit__(self, *_: object) -> None:
        self.container.close()

    def to_seconds(self, timestamp: int) -> float:
        return timestamp * self._time_base.numerator / self._time_base.denominator - self._origin

    def seek_before(self, seconds: float) -> bool:
        """Move to a keyframe before `seconds` if the file is indexed. After False, the demuxer must be discarded."""
        if not self._is_indexed or seconds <= SEEK_MARGIN:
            return True
        timestamp = int((seconds - SEEK_MARGIN + self._origin) / self._time_base)
        try:
            self.container.seek(timestamp, stream=self.stream)
            packet = next(self.container.demux(self.stream))
            self.container.seek(timestamp, stream=self.stream)
        except av.FFmpegError, StopIteration:
            return False
        return packet.is_keyframe and packet.pts is not None and self.to_seconds(packet.pts) <= seconds

    def iter_packets(self) -> Iterator[tuple[float, av.Packet]]:
        """Yield each video packet with its presentation time, in decoding order, from the first keyframe."""
        offset, next_dts, has_keyframe = 0, None, False
        for packet in self._demux_video():
            dts = next(stamp for stamp in (packet.dts, packet.pts, (next_dts or 0) - offset) if stamp is not None)
            step = 0 if next_dts is None else dts + offset - next_dts
            if not self._is_indexed and not -0.5 < step * self._time_base < MAX_TIMESTAMP_GAP:
                offset -= step
            packet.pts = (dts if packet.pts is None else packet.pts) + offset
            packet.dts, next_dts = dts + offset, dts + offset + (packet.duration or 0)
            if has_keyframe := has_keyframe or packet.is_keyframe:
                seconds = self.to_seconds(packet.pts)
                if not packet.is_discard:
                    duration = max(float((packet.duration or 0) * self._time_base), MIN_FRAME_DURATION)
                    self.end_time = max(self.end_time, seconds + duration)
                yield seconds, packet
        self.is_finished = True

    def _demux_video(self) -> Iterator[av.Packet]:
        try:
            for packet in self.container.demux():
                if (timestamp := packet.dts if packet.pts is None else packet.pts) is not None and packet.time_base:
                    end_time = float((timestamp + (packet.duration or 0)) * packet.time_base)
                    self._file_end_time = max(self._file_end_time, end_time, end_time - self._origin)
                if packet.stream_index == self.stream.index and packet.size:
                    yield packet
        except av.FFmpegError as error:
            self.error = self.error or f"damaged video at {self.end_time:.1f} s: {error.strerror}"

    def is_truncated(self) -> bool:
        """Return whether a finished pass found less than the file's index or header declares."""
        if "mov" in self.container.format.name:
            entries = self.stream.index_entries
            return len(entries) > 0 and entries[-1].pos + entries[-1].size > self._size
        duration = (self.container.duration or 0) / av.time_base if self._is_indexed else 0
        if self.container.format.name == "avi":  # whose duration FFmpeg scales to the size of the file
            duration = float(self.stream.frames * self._time_base)
        return self._file_end_time < duration - DURATION_TOLERANCE
