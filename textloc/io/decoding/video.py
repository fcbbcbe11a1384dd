"""Opening videos and animations. PyAV is imported only when a video is opened."""

from importlib.util import find_spec

from textloc.io.byte_buffers import Content
from textloc.io.decoding.animation import Animation, is_animated
from textloc.io.decoding.frames import Video
from textloc.io.decoding.headers import DecodeError

__all__ = ["Video", "is_animated", "open_video"]


def open_video(content: Content, format_name: str) -> Video:
    """Open a file whose format, as `formats.detect_format` names it, is "video" or that of an animation."""
    if format_name != "video":
        return Animation(content, format_name)
    if find_spec("av") is None:
        raise DecodeError('decoding a video needs PyAV: pip install "textloc[video]"')
    from textloc.io.decoding.video_decoder import EncodedVideo

    return EncodedVideo(content)
