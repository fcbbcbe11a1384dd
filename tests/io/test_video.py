"""Sampling frames, checked against decoding every frame."""

import io
from contextlib import suppress
from datetime import datetime
from random import Random

import numpy as np
import pytest
from PIL import Image
from video_helpers import av, encode_video

from textloc.io.decoding import DecodeError
from textloc.io.decoding.video import is_animated, open_video
from textloc.io.decoding.video_decoder import _parse_capture_metadata

B_FRAMES = {"g": "25", "bf": "3", "x264-params": "b-adapt=0:scenecut=0"}
ENCODINGS = [
    ("mp4", "libx264", B_FRAMES),
    ("mp4", "libx264", {"g": "22", "x264-params": "open-gop=1:b-adapt=0:scenecut=0"}),
    ("mov", "libx265", {"x265-params": "keyint=22:scenecut=0:log-level=none:pools=none", "preset": "ultrafast"}),
    ("matroska", "libx264", B_FRAMES),
    ("webm", "libvpx-vp9", {"g": "25", "deadline": "realtime"}),
    ("mpegts", "libx264", B_FRAMES),
    ("mpegts", "mpeg2video", {"g": "12", "bf": "2"}),
    ("avi", "mpeg4", {"g": "25"}),
    ("flv", "libx264", B_FRAMES),
]


def render_counter(index):
    """Return an image that shows `index` as eight black or white bars."""
    bits = np.unpackbits(np.array([index], np.uint8))
    return np.broadcast_to((255 * bits).repeat(16)[None, :, None], (32, 128, 3))


def read_counter(image):
    return int(np.packbits(image.get_pixels(1)[16, 8::16, 0] > 127)[0])


def encode_counters(times, *arguments, **options):
    return encode_video(
        [(seconds, render_counter(index)) for index, seconds in enumerate(times)], *arguments, **options
    )


def sample_counters(content, interval=1.0, format_name="video", samples=None):
    video = open_video(content, format_name)
    frames = video.sample_frames(interval, samples or range(video.count_samples(interval)))
    return [read_counter(frame.get_image()) for frame in frames]


@pytest.mark.parametrize(("container", "codec", "options"), ENCODINGS)
def test_samples_and_ranges_give_the_frames_shown(container, codec, options):
    content = encode_counters(np.arange(200) / 25, container, codec, rate=25, options=options)
    video = open_video(content, "video")
    assert sample_counters(content) == list(range(0, 200, 25))
    assert sample_counters(content, 0.52) == list(range(0, 200, 13))
    assert sample_counters(content, 3.0) == [0, 75, 150]
    assert sample_counters(content, 0.52, samples=range(5, 9)) == [65, 78, 91, 104]
    assert [read_counter(video.get_frame(index / 25)) for index in range(0, 200, 7)] == list(range(0, 200, 7))
    with pytest.raises(DecodeError, match="no frame at 9 s"):
        video.get_frame(9)


@pytest.mark.parametrize("container", ["mp4", "matroska"])
@pytest.mark.parametrize("seed", range(4))
def test_variable_frame_rate(container, seed):
    ticks = np.cumsum([0, *Random(seed).choices((1, 1, 2, 7, 33), k=80)])
    content = encode_counters(ticks / 10, container, options=B_FRAMES)
    video = open_video(content, "video")
    sample_count = video.count_samples(1.0)
    assert sample_count >= ticks[-1] // 10 + 1
    expected = np.unique(np.searchsorted(ticks, 10 * np.arange(sample_count), "right") - 1)
    frames = [(frame.start, read_counter(frame.get_image())) for frame in video.sample_frames(1.0, range(sample_count))]
    assert frames == [(pytest.approx(ticks[index] / 10), index) for index in expected]
    assert all(read_counter(video.get_frame(start)) == index for start, index in frames)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_display_matrix_is_applied(degrees, is_mirrored):
    pixels = np.zeros((32, 64, 3), np.uint8)
    pixels[:16, :16] = 255
    content = encode_video(
        [(0, pixels)], configure=lambda stream: stream.set_display_rotation(degrees, hflip=is_mirrored)
    )
    expected = np.rot90(pixels, degrees // 90)[:, :: -1 if is_mirrored else 1]
    np.testing.assert_array_equal(open_video(content, "video").get_frame(0).get_pixels(1) > 127, expected > 127)


def test_anamorphic_frames_get_square_pixels():
    content = encode_counters([0], options={"aspect": "2/1"})
    assert open_video(content, "video").get_frame(0).width == 256


def test_recording_without_duration_or_index():
    content = encode_counters(np.arange(50) / 10, "matroska", muxer={"live": "1"}, options=B_FRAMES)
    assert sample_counters(content) == [0, 10, 20, 30, 40]
    assert sample_counters(content, samples=range(3, 5)) == [30, 40]


def test_spliced_broadcast_stream_is_sampled_throughout():
    content = encode_counters(np.arange(30) / 10, "mpegts", options={"bf": "0"})
    assert sample_counters(content * 2) == [0, 10, 20] * 2


@pytest.mark.parametrize(
    ("container", "codec"), [("mp4", "libx264"), ("matroska", "libx264"), ("avi", "mpeg4"), ("flv", "libx264")]
)
def test_truncated_file_yields_its_frames_and_then_raises(container, codec, tmp_path):
    content = encode_counters(np.arange(200) / 10, container, codec, options={"g": "10"})
    if container == "mp4":  # move the index to the start, as for streaming
        path = tmp_path / "video.mp4"
        with av.open(io.BytesIO(content)) as source, av.open(path, "w", options={"movflags": "faststart"}) as output:
            stream = output.add_stream_from_template(source.streams.video[0])
            for packet in filter(lambda packet: packet.size, source.demux()):
                packet.stream = stream
                output.mux(packet)
        content = path.read_bytes()
    video, counters = open_video(content[: len(content) * 2 // 3], "video"), []
    with pytest.raises(DecodeError, match="truncated video"):
        for frame in video.sample_frames(1.0, range(video.count_samples(1.0))):
            counters.append(read_counter(frame.get_image()))
    assert len(counters) >= 5
    assert counters[:-1] == list(range(0, 10 * len(counters) - 10, 10))


def test_playlist_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.mp4").write_bytes(encode_counters([0]))
    with pytest.raises(DecodeError, match="unsupported video"):
        open_video(b"ffconcat version 1.0\nfile other.mp4\n", "video")


def test_sample_limit_is_checked_before_decoding():
    with pytest.raises(DecodeError, match="limit of 1,000,000 samples"):
        open_video(encode_counters([0, 2e6], "matroska"), "video").count_samples(1.0)


def test_frame_size_limit(monkeypatch):
    monkeypatch.setattr("textloc.io.decoding.frames.MAX_FRAME_PIXELS", 4000)
    for content, format_name in (encode_counters([0]), "video"), (encode_animation("GIF", 2, 100), "GIF"):
        with pytest.raises(DecodeError, match="128 x 32 is over the limit"):
            open_video(content, format_name).get_frame(0)


def test_phone_tags_give_local_time_and_location():
    tags = {"com.apple.quicktime.creationdate": "2024-05-01T18:30:00-0700", "location": "+34.0522-118.2437/"}
    assert _parse_capture_metadata(tags) == (datetime(2024, 5, 1, 18, 30), 34.0522, -118.2437)
    assert _parse_capture_metadata({"location": "Paris"}) == (None, None, None)


@pytest.mark.parametrize("seed", range(12))
def test_corrupt_video_raises_only_decode_error(seed):
    random, (container, codec, options) = Random(seed), ENCODINGS[seed % len(ENCODINGS)]
    content = bytearray(encode_counters(np.arange(60) / 25, container, codec, rate=25, options=options))
    for _ in range(12):
        content[random.randrange(len(content))] = random.randrange(256)
    with suppress(DecodeError):
        video = open_video(bytes(content), "video")
        starts = [frame.start for frame in video.sample_frames(1.0, range(video.count_samples(1.0)))]
        assert starts == sorted(starts)


def encode_animation(format_name, frame_count, duration):
    first, *rest = (Image.fromarray(render_counter(index).copy()) for index in range(frame_count))
    first.save(file := io.BytesIO(), format_name, save_all=bool(rest), append_images=rest, duration=duration)
    return file.getvalue()


@pytest.mark.parametrize("format_name", ["GIF", "WebP", "PNG", "AVIF"])
def test_every_frame_of_a_short_animation_is_sampled(format_name):
    content = encode_animation(format_name, 3, 200)
    assert is_animated(content, format_name)
    assert not is_animated(encode_animation(format_name, 1, 200), format_name)
    assert sample_counters(content, format_name=format_name) == [0, 1, 2]
    assert read_counter(open_video(content, format_name).get_frame(0.2)) == 1


def test_long_animation_is_sampled_by_time():
    counters = sample_counters(encode_animation("GIF", 200, 100), format_name="GIF")
    assert set(range(0, 200, 10)) <= set(counters)
    assert len(counters) < 40


def test_truncated_animation_yields_its_frames_and_then_raises():
    content = encode_animation("GIF", 9, 200)
    frames = open_video(content[: len(content) // 2], "GIF").sample_frames(1.0, range(1))
    assert next(frames).start == 0
    with pytest.raises(DecodeError, match="truncated"):
        list(frames)
