"""The table `skipped`, and the images that are found only when their file is opened."""

import io
import itertools
import shutil

import pandas as pd
import pypdfium2
import pytest
from job_helpers import (
    encode_image,
    encode_images,
    kill_after_steps,
    read_texts,
    write_directory,
    write_tar,
    write_zip,
)

from textloc import TextlocError
from textloc.engine import archive_indexing, driver, job, skipped_table
from textloc.io.sources import prefetching


def read_skipped_paths(output_directory):
    return sorted(pd.read_parquet(output_directory / "skipped").path)


def encode_pdf(attachments):
    """Return a PDF with one small blank page, on which the fake pipeline finds nothing."""
    document = pypdfium2.PdfDocument.new()
    document.new_page(320 * 72 / 300, 96 * 72 / 300)
    for name, data in attachments.items():
        document.new_attachment(name).set_data(data)
    document.save(stream := io.BytesIO())
    return stream.getvalue()


@pytest.fixture
def skipped_paths(source, monkeypatch):
    """Writes a source with skipped files in a directory, a small archive and a large one."""
    monkeypatch.setattr(skipped_table, "MAX_BUFFERED_ROWS", 4)
    monkeypatch.setattr(archive_indexing, "MAX_INLINE_SKIP_RECORDS", 1)
    monkeypatch.setattr(archive_indexing, "CHUNK_MEMBERS", 2)
    notes = {f"{index:03d}.txt": b"note" for index in range(5)}
    write_directory(source, notes | {"a.png": encode_image(1)})
    write_tar(source / "large.tar", dict(sorted((encode_images(5) | notes).items())))
    write_zip(source / "small.zip", {"a.png": encode_image(2), "a.txt": b"note"})
    return sorted([*notes, *(f"large.tar/{name}" for name in notes), "small.zip/a.txt"])


def test_skipped_table_follows_listing_without_reopening_archives(
    run_in_process, source, output_directory, skipped_paths, monkeypatch
):
    assert run_in_process().reasons == {".txt": 11}
    table = pd.read_parquet(output_directory / "skipped")
    assert (sorted(table.path), set(table.reason), set(table.bytes)) == (skipped_paths, {".txt"}, {4})

    monkeypatch.delattr(driver.Driver, "_submit_index_task")
    assert run_in_process().passed_over == 11
    assert read_skipped_paths(output_directory) == skipped_paths
    (source / "large.tar").unlink()
    (source / "000.txt").unlink()
    assert run_in_process().passed_over == 5
    assert read_skipped_paths(output_directory) == [path for path in skipped_paths[1:] if "large" not in path]


def test_skipped_table_is_complete_after_kill_or_deletion(run_in_process, skipped_paths, tmp_path):
    for steps in itertools.count(1, 3):
        with kill_after_steps(steps):
            run_in_process(output_directory=(output_directory := tmp_path / f"killed-{steps}"))
            break
        run_in_process(output_directory=output_directory)
        assert read_skipped_paths(output_directory) == skipped_paths
    shutil.rmtree(output_directory / "skipped")
    assert run_in_process(output_directory=output_directory).annotated == 0
    assert read_skipped_paths(output_directory) == skipped_paths


def test_listing_may_start_with_any_number_of_skipped_files(run_in_process, source, output_directory, monkeypatch):
    monkeypatch.setattr(job, "INITIAL_ITEM_COUNT", 2)
    write_directory(source, {f"{index}.txt": b"" for index in range(5)})
    with pytest.raises(TextlocError, match=r"no images in .*\(skipped: 5 \.txt\)"):
        run_in_process()
    assert not output_directory.exists()
    summary = run_in_process(write_directory(source, {"z.png": encode_image()}))
    assert (summary.annotated, summary.passed_over) == (1, 5)


@pytest.mark.parametrize("prefix", ["", "a.zip/"])
def test_pdf_attachments_survive_reruns_and_kills(run_in_process, source, tmp_path, monkeypatch, prefix):
    inner_pdf = encode_pdf({"deep.png": encode_image(2)})
    files = {"a.pdf": encode_pdf({"scan.png": encode_image(1), "note.txt": b"note", "inner.pdf": inner_pdf})}
    write_zip(source / "a.zip", files) if prefix else write_directory(source, files)
    expected = {f"{prefix}a.pdf/scan.png": ["w1"] * 2, f"{prefix}a.pdf/inner.pdf/deep.png": ["w2"] * 2}
    for steps in itertools.count(2, 3):
        output_directory, is_killed = tmp_path / f"killed-{steps}", True
        with kill_after_steps(steps):
            run_in_process(output_directory=output_directory)
            is_killed = False
            monkeypatch.delattr(prefetching.Prefetcher, "prefetch_entries")
        summary = run_in_process(output_directory=output_directory, prune=True)
        assert (summary.readable, summary.pruned) == (4, 0)
        assert read_texts(output_directory).items() >= expected.items()
        assert read_skipped_paths(output_directory) == [f"{prefix}a.pdf/note.txt"]
        if not is_killed:
            break
