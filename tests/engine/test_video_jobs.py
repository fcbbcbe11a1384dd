"""`annotate --video`, from the listing to search hits and back to the frames."""

import io

import numpy as np
import pytest
from job_helpers import write_directory, write_zip
from PIL import Image
from synthetic_images import render_text_image
from video_helpers import encode_video

import textloc
from textloc.io.decoding import open_document
from textloc.results import Result

COLUMNS = "image", "page", "text", "video_start", "video_end"


def encode_texts(text_ids, container="mp4"):
    """Return a video with one frame a second, in which the fake pipeline finds the word `w{text_id}`."""
    frames = [(second, np.full((16, 16, 3), (1, text_id, 0), np.uint8)) for second, text_id in enumerate(text_ids)]

    def use_rgb(stream):
        stream.codec_context.pix_fmt = "rgb24"

    return encode_video(frames, container, "libx264rgb", rate=1, options={"qp": "0", "g": "7"}, configure=use_rgb)


def read_pages(output_directory):
    return sorted(tuple(row[name] for name in COLUMNS) for row in Result(output_directory).images().to_pylist())


def list_skipped(output_directory):
    return sorted(Result(output_directory).skipped()["path"].to_pylist())


def test_videos_and_animations_are_skipped_until_requested(run_in_process, source, output_directory):
    first, second = (Image.new("RGB", (16, 16), (1, text_id, 0)) for text_id in (50, 100))
    first.save(gif := io.BytesIO(), "GIF", save_all=True, append_images=[second], duration=500)
    write_directory(source, {"a.gif": gif.getvalue(), "b.MOV": encode_texts([50, 50, 150], "mov")})
    write_zip(source / "c.zip", {"clip": encode_texts([200], "matroska")})
    run_in_process()
    assert read_pages(output_directory) == [("a.gif", 0, "w50", None, None)]
    assert list_skipped(output_directory) == ["a.gif", "b.MOV", "c.zip/clip"]
    run_in_process(video=True)
    assert read_pages(output_directory) == [
        ("a.gif", 0, "w50", 0, 0.5),
        ("a.gif", 1, "w100", 0.5, 1),
        ("b.MOV", 0, "w50", 0, 2),
        ("b.MOV", 1, "w150", 2, 3),
        ("c.zip/clip", 0, "w200", 0, 1),
    ]
    assert list_skipped(output_directory) == []


def test_long_video_merges_across_ranges(run_in_process, source, output_directory):
    write_directory(source, {"a.mp4": encode_texts([50] * 130 + [100] * 60 + [150] * 10)})
    run_in_process(video=True, frame_interval=0.5)
    assert read_pages(output_directory) == [
        ("a.mp4", 0, "w50", 0, 130),
        ("a.mp4", 1, "w100", 130, 190),
        ("a.mp4", 2, "w150", 190, 200),
    ]


@pytest.mark.parametrize("seconds", [40, 200])
def test_truncated_video_keeps_its_pages(run_in_process, source, output_directory, seconds):
    content = encode_texts([50] * 5 + [100] * (seconds - 5), "matroska")
    index_free_content = encode_texts([50] * 5)
    write_directory(source, {"a.mkv": content[: len(content) * 3 // 4], "b.mp4": index_free_content[:900]})
    run_in_process(video=True)
    rows = sorted(Result(output_directory).images().to_pylist(), key=lambda row: (row["image"], row["page"]))
    assert [(row["image"], row["text"], row["status"]) for row in rows] == [
        ("a.mkv", "w50", "ok"),
        ("a.mkv", "w100", "ok"),
        ("a.mkv", None, "error"),
        ("b.mp4", None, "error"),
    ]
    assert all("truncated" in row["error"] for row in rows[2:])


def test_hit_leads_back_to_its_upright_frame(source, output_directory, tmp_path):
    images = [render_text_image(text, size=(480, 160)).pixels for text in ("Harbour Road", "Ada Lovelace")]
    frames = [(tick / 10, np.rot90(images[tick >= 25])) for tick in range(50)]
    write_directory(source, {"a.mp4": encode_video(frames, configure=lambda stream: stream.set_display_rotation(-90))})
    textloc.annotate(source, output_directory, video=True, workers=1, progress=False)
    (hit,) = textloc.search(output_directory, "Ada Lovelace").itertuples()
    assert (hit.page, hit.video_start, hit.video_end) == (1, 3, 5)
    frame = Result(output_directory).read_page(hit.image, hit.page, hit.video_start)
    assert np.abs(frame.astype(int) - images[1]).mean() < 4
    textloc.export(output_directory, "pdf", tmp_path / "pdf")
    pdf = open_document(next((tmp_path / "pdf").rglob("*.pdf")).read_bytes())
    assert [" ".join(textloc.detect(page.get_pixels(1)).text) for page in pdf] == ["Harbour Road", "Ada Lovelace"]
