"""Writing small videos for tests."""

import io
from fractions import Fraction

import numpy as np
import pytest

av = pytest.importorskip("av")


def encode_video(frames, container="mp4", codec="libx264", *, rate=10, options=None, configure=None, muxer=None):
    """Return a video file of (seconds, RGB array) pairs. Times are multiples of 1 / `rate`."""
    with av.open(file := io.BytesIO(), "w", format=container, container_options=muxer or {}) as output:
        stream = output.add_stream(codec, rate, options=options or {})
        stream.codec_context.height, stream.codec_context.width = frames[0][1].shape[:2]
        stream.codec_context.thread_count = 1
        if configure:
            configure(stream)
        for seconds, pixels in frames:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = round(seconds * rate), Fraction(1, rate)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return file.getvalue()
