"""Changed, moved and swapped files under default settings, and what `--prune` refuses."""

import shutil

import pytest
from job_helpers import (
    encode_image,
    get_expected_texts,
    read_errors,
    read_images,
    read_texts,
    read_visible_files,
    take_snapshot,
    write_directory,
    write_tar,
    write_with_fixed_mtime,
)

from textloc import TextlocError
from textloc.io.sources import prefetching


def encode_scans(pattern, first_text, count):
    """Return `count` files of equal size and distinct content, named by formatting `pattern` with an index."""
    return {pattern.format(index): encode_image(first_text + index, format="BMP") for index in range(count)}


def replace_directory(source, name, files):
    shutil.rmtree(source / name)
    write_with_fixed_mtime(source, files)


@pytest.fixture
def media(run_in_process, source):
    """The files of an annotated source with a disk and a smaller card."""
    files = encode_scans("disk/{}.bmp", 0, 7) | encode_scans("card/DCIM/{}.bmp", 10, 6)
    run_in_process(write_with_fixed_mtime(source, files))
    return files


@pytest.mark.parametrize(
    ("pattern", "options", "message"),
    [
        ("card/DCIM/{}.bmp", {}, "6 of the 6 names that card/DCIM in"),
        ("card/DCIM/other{}.bmp", {"prune": True}, "card/DCIM in .* has none of its 6 images"),
        ("card/PHOTOS/{}.bmp", {"prune": True}, "card in .* has none of its 6 images"),
        ("card/photos.tar", {"prune": True}, "card in .* has none of its 6 images"),
    ],
)
def test_swapped_subdirectory_is_rejected_by_name(
    run_in_process, source, output_directory, media, pattern, options, message
):
    before = read_visible_files(output_directory)
    replace_directory(source, "card", {} if pattern.endswith(".tar") else encode_scans(pattern, 50, 6))
    if pattern.endswith(".tar"):
        write_tar(source / pattern, encode_scans("{}.bmp", 50, 6))
    with pytest.raises(TextlocError, match=f"another collection: {message}.*--overwrite"):
        run_in_process(**options)
    assert read_visible_files(output_directory) == before
    assert run_in_process(overwrite=True).annotated == 13


def test_prune_accepts_deleted_and_renamed_directories(run_in_process, source, output_directory, media):
    shutil.rmtree(source / "card")
    for index in range(7):
        (source / f"disk/{index}.bmp").rename(source / f"disk/scan{index}.bmp")
    summary = run_in_process(prune=True)
    assert (summary.annotated, summary.moved, summary.pruned) == (0, 7, 6)
    assert read_texts(output_directory) == get_expected_texts(encode_scans("disk/scan{}.bmp", 0, 7))


def test_prune_that_leaves_nothing_is_rejected(run_in_process, source, output_directory):
    run_in_process(write_directory(source, {"a.png": encode_image(1)}))
    replace_directory(source, "", {"b.png": encode_image(2)})
    with pytest.raises(TextlocError, match=r"--prune would drop them all.*--overwrite"):
        run_in_process(prune=True)
    assert list(read_texts(output_directory)) == ["a.png"]


def test_mount_point_with_only_hidden_file_is_unreachable(run_in_process, source, output_directory, media):
    replace_directory(source, "card", {"card/.keep": b""})
    summary = run_in_process(prune=True)
    assert (summary.out_of_reach, summary.pruned, summary.gone) == (6, 0, 0)
    assert read_texts(output_directory) == get_expected_texts(media)


def test_renumbered_files_of_equal_size_and_mtime_get_correct_text(
    run_in_process, source, output_directory, media, monkeypatch
):
    for index in range(1, 7):
        (source / f"disk/{index}.bmp").rename(source / f"disk/{index - 1}.bmp")
    summary = run_in_process()
    assert (summary.annotated, summary.unchanged, summary.moved) == (0, 12, 1)
    expected = encode_scans("disk/{}.bmp", 1, 6) | encode_scans("card/DCIM/{}.bmp", 10, 6)
    assert read_texts(output_directory) == get_expected_texts(expected)
    monkeypatch.delattr(prefetching, "read_file")
    assert run_in_process().unchanged == 12


def test_file_overwritten_with_same_size_and_mtime_is_annotated(run_in_process, source, output_directory, media):
    changed_files = encode_scans("disk/{}.bmp", 90, 1)
    assert run_in_process(write_with_fixed_mtime(source, changed_files)).annotated == 1
    assert read_texts(output_directory) == get_expected_texts(media | changed_files)


def test_renamed_archive_is_copied_not_annotated(run_in_process, source, output_directory):
    files = encode_scans("{}.bmp", 0, 3)
    run_in_process(write_tar(source / "a.tar", files).parent)
    (source / "a.tar").rename(source / "b.tar")
    summary = run_in_process()
    assert (summary.annotated, summary.unchanged, summary.moved) == (0, 3, 3)
    assert read_texts(output_directory) == get_expected_texts(files, "b.tar/")


def test_unrelated_list_is_rejected_and_overlapping_list_is_accepted(run_in_process, source, output_directory):
    paths = sorted(write_directory(source, encode_scans("{}.bmp", 0, 5)).iterdir())
    run_in_process(paths[:2])
    with pytest.raises(TextlocError, match="another source"):
        run_in_process(paths[2:])
    assert not read_images(output_directory).gone.any()
    assert run_in_process(paths[1:]).annotated == 3


@pytest.mark.parametrize("prune", [False, True])
def test_resigned_urls_that_fail_retain_their_rows(run_in_process, output_directory, server, tmp_path, prune):
    manifest = tmp_path / "urls.txt"
    manifest.write_text("\n".join(f"{server.url}/{index}.png?signature=old{index}" for index in range(4)))
    run_in_process(manifest)
    signatures = ["new0", "locked1", "locked2"]
    manifest.write_text("\n".join(f"{server.url}/{n}.png?signature={value}" for n, value in enumerate(signatures)))
    summary = run_in_process(manifest, prune=prune)

    assert (summary.moved, summary.out_of_reach, summary.pruned + summary.gone) == (1, 2, 1)
    assert read_images(output_directory).query("status == 'ok' and not gone").text.tolist() == [
        "w0 w0",
        "w1 w1",
        "w2 w2",
    ]
    assert ["403" in error for error in read_errors(output_directory).values()] == [True, True]


def test_url_with_etag_is_revalidated_with_one_request(run_in_process, output_directory, server, tmp_path):
    manifest = tmp_path / "urls.csv"
    manifest.write_text(f"url,id\n{server.url}/etag1,a\n{server.url}/etag2,b\n")
    run_in_process(manifest)
    before = take_snapshot(output_directory / "words")
    assert run_in_process(manifest).unchanged == 2
    assert take_snapshot(output_directory / "words") == before
    assert run_in_process(manifest, keep="id").unchanged == 2
    server.text_offset = 5
    assert run_in_process(manifest).annotated == 2
    assert read_images(output_directory)[["id", "text"]].to_numpy().tolist() == [["a", "w6 w6"], ["b", "w7 w7"]]
    assert run_in_process(manifest).unchanged == 2
    assert server.statuses == [200, 200, 304, 304, 304, 304, 200, 200, 304, 304]
