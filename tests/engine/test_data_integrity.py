"""Common user mistakes under default settings: none loses, duplicates or leaks a row."""

import os
import shutil

import fake_pipeline
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from job_helpers import (
    encode_image,
    encode_images,
    get_expected_texts,
    kill_after_steps,
    list_partitions,
    read_images,
    read_texts,
    read_visible_files,
    write_directory,
    write_tar,
)

from textloc import TextlocError, pipeline
from textloc.engine import batch_sizing
from textloc.io.sources import prefetching
from textloc.results import Result, run_metadata


def encode_other_images(count, first=100):
    """Return files with the names of `encode_images` and other words."""
    return {name: encode_image(first + number, 1 + number % 2) for number, name in enumerate(encode_images(count))}


def write_shard(path, images, **columns):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table({"image": images, **columns}), path)


@pytest.fixture
def processed_images(monkeypatch):
    """A list that gains an item for each annotated image."""
    processed_images, find_words = [], fake_pipeline.find_words

    def count_and_find_words(image):
        processed_images.extend([image.width] * (image.width == 16))
        return find_words(image)

    monkeypatch.setattr(fake_pipeline.FakeDetector, "load", lambda self, settings: count_and_find_words)
    monkeypatch.setattr("textloc.pipeline._load_pipeline", pipeline._load_pipeline.__wrapped__)
    return processed_images


def test_overwrite_changes_nothing_while_source_is_unmounted(run_in_process, source, output_directory, tmp_path):
    write_directory(source, encode_images(3) | {"bad.png": b""})
    manifest = tmp_path / "list.txt"
    manifest.write_text("".join(f"photos/{path.name}\n" for path in source.iterdir()))
    run_in_process(manifest)
    before = read_visible_files(output_directory)
    shutil.rmtree(source)
    with pytest.raises(TextlocError, match=r"could be read.*the result is unchanged"):
        run_in_process(manifest, overwrite=True, method="mser")
    assert read_visible_files(output_directory) == before


def test_url_queries_are_masked_and_failing_server_loses_no_rows(run_in_process, output_directory, server, tmp_path):
    manifest = tmp_path / "urls.txt"
    manifest.write_text("\n".join(f"{server.url}/get?{key}=hunter{n}" for n, key in enumerate(["key", "key", "x"])))
    run_in_process(manifest)
    texts, before = read_texts(output_directory), read_visible_files(output_directory)
    assert sorted(texts.values()) == [["w0"] * 2, ["w1"] * 2, ["w2"] * 2]
    assert "hunter" not in read_images(output_directory).to_csv() + (output_directory / "run.json").read_text()
    assert {Result(output_directory).read_image(name) for name in texts} == {
        encode_image(0),
        encode_image(1),
        encode_image(2),
    }

    server.failure = 403
    assert run_in_process(manifest, prune=True).unchanged == 3
    before = read_visible_files(output_directory)
    with pytest.raises(TextlocError, match=r"^(?!.*hunter).*403.*unchanged"):
        run_in_process(manifest, overwrite=True)
    assert read_visible_files(output_directory) == before

    server.failure = None
    manifest.write_text(manifest.read_text().replace("hunter", "signed-anew"))
    assert run_in_process(manifest).moved == 3
    assert sorted(read_texts(output_directory).values()) == sorted(texts.values())


def test_overwrite_resumes_and_prunes_only_at_end(run_in_process, source, output_directory, monkeypatch):
    monkeypatch.setattr(batch_sizing, "MAX_BATCH_SIZE", 4)
    write_directory(source, encode_images(40))
    run_in_process()
    (source / "000.png").unlink()
    with kill_after_steps(20):
        run_in_process(overwrite=True)
    runs = Result(output_directory).images(["run"])["run"].to_pylist()
    assert len(runs) == 40
    assert 0 < runs.count(1) < 39

    summary = run_in_process(overwrite=True)
    assert (summary.annotated, summary.pruned) == (39 - runs.count(1), 1)
    assert set(read_images(output_directory).run) == {1}
    assert run_in_process(overwrite=True).annotated == 39


@pytest.mark.parametrize("format", ["PNG", "BMP"])  # every BMP has the same size
def test_annotate_rejects_other_collection_and_accepts_copy_with_new_mtime(
    run_in_process, source, output_directory, processed_images, monkeypatch, format
):
    card, other = ({f"{n}.png": encode_image(first + n, format=format) for n in range(8)} for first in (0, 100))
    write_directory(source, card)
    run_in_process()
    before = read_visible_files(output_directory)
    write_directory(source, other | {"0.png": card["0.png"], "new.png": encode_image(50)})
    with pytest.raises(TextlocError, match="another collection: 7 of the 8 names"):
        run_in_process(prune=True)
    assert read_visible_files(output_directory) == before

    copy = write_directory(source.with_name("copy"), card)
    assert run_in_process(copy).unchanged == len(processed_images) == 8
    monkeypatch.delattr(prefetching, "read_file")  # the new dates have been recorded
    assert run_in_process(copy).unchanged == 8


def test_annotate_rejects_different_source(run_in_process, source, output_directory, tmp_path):
    run_in_process(write_directory(source, encode_images(4)))
    other = write_directory(tmp_path / "other", {f"x{name}": data for name, data in encode_other_images(3).items()})
    shutil.copy2(source / "001.png", other)
    with pytest.raises(TextlocError, match=f"was {source} and is now {other}, which has 1 of its 4"):
        run_in_process(other, prune=True)
    assert read_texts(output_directory) == get_expected_texts(encode_images(4))

    run_in_process(write_tar(source / "a.tar", encode_images(4)), tmp_path / "tar")
    with pytest.raises(TextlocError, match="another source"):
        run_in_process(write_tar(source / "b.tar", encode_other_images(4)), tmp_path / "tar", prune=True)
    assert run_in_process(source / "00[12].png").gone == 2  # a part of the same collection


def test_unreachable_images_are_not_marked_gone(run_in_process, source, output_directory, tmp_path):
    files = {
        "a.png": encode_image(1),
        "card/b.png": encode_image(2),
        "linked/c.png": encode_image(3),
        "d.png": encode_image(4),
        "e.png": encode_image(5),
    }
    disk = write_directory(tmp_path / "disk", {"folder/c.png": encode_image(3), "d.png": encode_image(4)})
    write_directory(source, {name: files[name] for name in ("a.png", "card/b.png", "e.png")})
    (source / "linked").symlink_to(disk / "folder")
    (source / "d.png").symlink_to(disk / "d.png")
    run_in_process()
    shutil.rmtree(disk)
    (source / "card/b.png").unlink()
    (source / "e.png").unlink()

    assert run_in_process().gone == 1
    assert read_images(output_directory).query("gone").image.tolist() == ["e.png"]
    summary = run_in_process(prune=True)
    assert (summary.out_of_reach, summary.pruned) == (3, 1)
    assert "3 out of reach" in str(summary)
    del files["e.png"]
    assert read_texts(output_directory) == get_expected_texts(files)


def test_changed_file_retains_rows_until_readable(run_in_process, source, output_directory):
    run_in_process(write_directory(source, encode_images(3)))
    (source / "001.png").write_bytes(encode_image(9)[:30])
    summary = run_in_process(overwrite=True)
    assert (summary.out_of_reach, summary.failed) == (1, 0)
    assert "001.png" in str(summary)
    assert read_texts(output_directory) == get_expected_texts(encode_images(3))
    write_directory(source, {"001.png": encode_image(9)})
    assert run_in_process().annotated == 1
    assert read_texts(output_directory)["001.png"] == ["w9", "w9"]


def test_moved_images_are_copied_not_annotated(run_in_process, source, output_directory, processed_images):
    for date, file in enumerate(write_directory(source / "old", encode_images(6)).iterdir()):
        os.utime(file, (0, date))
    images = [image + bytes(1 + padding) for padding, image in enumerate(encode_other_images(7).values())]
    write_shard(source / "s.parquet", images[1:])
    run_in_process()
    (source / "old").rename(source / "new")
    write_shard(source / "s.parquet", images)

    summary = run_in_process()
    assert (summary.annotated, summary.unchanged, summary.moved, summary.gone) == (1, 12, 6, 0)
    assert len(processed_images) == 13
    assert read_texts(output_directory) == get_expected_texts(encode_images(6), "new/") | get_expected_texts(
        {str(n): p for n, p in enumerate(images)}, "s.parquet/"
    )


def test_equivalent_paths_are_one_image(run_in_process, source, output_directory):
    write_directory(source, encode_images(2) | {"list.txt": b"./001.png\n000.png"})
    run_in_process(source / "list.txt")
    write_directory(source, {"list.txt": b"001.png\n./001.png\n000.png"})
    assert run_in_process(source / "list.txt").reasons == {"listed twice": 1}
    assert read_texts(output_directory) == get_expected_texts(encode_images(2))


def test_rebuilt_tar_with_fixed_mtimes_is_compared_by_content(
    run_in_process, source, output_directory, processed_images
):
    files = {f"{n}.bmp": encode_image(n, format="BMP") for n in range(3)}
    os.utime(write_tar(source / "a.tar", files), (0, 1))
    run_in_process()
    files["1.bmp"] = encode_image(9, format="BMP")
    write_tar(source / "a.tar", files)
    with kill_after_steps(3):
        run_in_process()
    summary = run_in_process()
    assert (summary.annotated, summary.unchanged) == (1, 2)
    assert read_texts(output_directory) == get_expected_texts(files, "a.tar/")


@pytest.mark.parametrize("change", ["weights", "release"])
def test_new_release_extends_result_and_refresh_updates_older_rows(
    run_in_process, source, output_directory, monkeypatch, change
):
    monkeypatch.setattr(batch_sizing, "MAX_BATCH_SIZE", 2)
    run_in_process(write_directory(source, encode_images(20)))
    if change == "weights":
        monkeypatch.setenv("FAKE_WEIGHTS", __file__)
    else:
        monkeypatch.setattr(run_metadata, "__version__", "99")
    summary = run_in_process(write_directory(source, {"new.png": encode_image(99)}))
    assert (summary.annotated, summary.older) == (1, 20)
    assert "--refresh" in str(summary)
    assert read_images(output_directory).run.tolist() == [0] * 20 + [1]

    with kill_after_steps(12):
        run_in_process(refresh=True)
    remaining_count = Result(output_directory).images(["run"])["run"].to_pylist().count(0)
    summary = run_in_process(refresh=True)
    assert 0 < summary.annotated == remaining_count < 20
    assert (summary.older, set(read_images(output_directory).run), len(Result(output_directory).run["runs"])) == (
        0,
        {1},
        2,
    )


@pytest.mark.parametrize("table", ["words", "lines", "images"])
@pytest.mark.parametrize("corruption", ["deleted", "emptied", "without rows"])
def test_corrupt_partition_is_rebuilt(run_in_process, source, output_directory, table, corruption):
    write_tar(source / "a.tar", encode_images(3))
    run_in_process(write_directory(source, encode_other_images(3)))
    file = output_directory / table / list_partitions(output_directory)[0].name
    if corruption == "without rows":
        pq.write_table(pq.read_table(file)[:0], file)
    else:
        file.unlink() if corruption == "deleted" else file.write_bytes(b"")
    assert run_in_process().annotated == (0 if table == "lines" else 6)
    assert read_texts(output_directory) == get_expected_texts(encode_images(3), "a.tar/") | get_expected_texts(
        encode_other_images(3)
    )


def test_result_without_metadata_requires_overwrite(run_in_process, source, output_directory):
    run_in_process(write_directory(source, encode_images(3)))
    (output_directory / "run.json").unlink()
    with pytest.raises(TextlocError, match=r"run\.json is missing"):
        run_in_process()
    assert run_in_process(overwrite=True).annotated == 3


def test_source_is_rejected_as_output_directory(run_in_process, source, tmp_path):
    before = read_visible_files(write_directory(source, {"images/a.png": encode_image(), "b.png": encode_image()}))
    (link := tmp_path / "link").symlink_to(source)
    for location, out in (source, source), (source / "*.png", link):
        with pytest.raises(TextlocError, match="is the source"):
            run_in_process(location, out)
    assert read_visible_files(source) == before


def test_every_listed_file_has_row_or_skip_reason(run_in_process, source):
    write_tar(source / "a.tar", {"a.png": encode_image(1), "a.json": b"{}"})
    write_directory(source, {"b.png": encode_image(2), "c.mp4": b"", "d.mp4": b""})
    for _ in range(2):
        summary = run_in_process()
        assert (summary.readable, summary.passed_over) == (2, 3)
        assert "3 skipped (see the table `skipped`): 2 .mp4 video (see --video), 1 .json" in str(summary)
