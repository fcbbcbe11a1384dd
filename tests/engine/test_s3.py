"""Source and result on a real S3 server, on loopback."""

import os
import re

import pandas as pd
import pytest
from job_helpers import (
    encode_image,
    encode_images,
    get_expected_texts,
    read_texts,
    write_directory,
    write_tar,
    write_zip,
)
from listing_helpers import make_named_files, read_contents

from textloc import TextlocError
from textloc.io.sources import directory_walker
from textloc.io.sources.listing import Source
from textloc.io.storage_path import StoragePath
from textloc.results import Result, lock


def upload_directory(s3, directory, prefix):
    for path in directory.rglob("*"):
        if path.is_file():
            s3.pipe_file(f"{prefix}/{path.relative_to(directory)}", path.read_bytes())


def test_job_reads_writes_and_resumes_on_s3(run_job, s3, bucket, source, tmp_path):
    files = encode_images(6) | {"sub/a [1]*.png": encode_image(9)}
    write_directory(source, files | {".hidden/x.png": encode_image(), "notes.txt": b""})
    write_tar(source / "a.tar", encode_images(5))
    write_zip(source / "b.zip", encode_images(4))
    upload_directory(s3, source, bucket)
    out = f"s3://{bucket}/result"

    assert run_job(f"s3://{bucket}", out).annotated == 16
    s3.pipe_file(f"{bucket}/001.png", encode_image(8, word_count=5) + b"longer")
    summary = run_job(f"s3://{bucket}", out)
    assert (summary.annotated, summary.unchanged) == (1, 15)

    s3.get(out, str(copy := tmp_path / "copy"), recursive=True)
    archived = get_expected_texts(encode_images(5), "a.tar/") | get_expected_texts(encode_images(4), "b.zip/")
    assert read_texts(copy) == get_expected_texts(files) | archived | {"001.png": ["w8"] * 5}
    assert len(pd.read_parquet(f"{bucket}/result/images", filesystem=s3)) == 16
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in (copy / "run.json").read_text()
    assert [path.name for path in (copy / ".textloc").iterdir()] == ["archives.json"]
    assert dict(Result(out).read_images(["a.tar/002.png", "sub/a [1]*.png"])) == {
        "a.tar/002.png": encode_images(5)["002.png"],
        "sub/a [1]*.png": encode_image(9),
    }


def test_globs_and_manifests_on_s3(s3, bucket, source, monkeypatch):
    monkeypatch.setattr(directory_walker, "REMOTE_BATCH_SIZE", 2)
    listed = f"./001.png\n../lists.png\ns3://{bucket}/a/002.png\nmissing.png"
    upload_directory(s3, write_directory(source / "a", encode_images(5) | {"list.txt": listed.encode()}).parent, bucket)
    s3.pipe_file(f"{bucket}/lists.png", encode_image())

    assert [entry.name for entry in Source.from_location(f"s3://{bucket}/*/00[0-3].png").list_entries()] == [
        f"a/{n}" for n in encode_images(4)
    ]
    entries = list(Source.from_location(f"s3://{bucket}/a/list.txt").list_entries())
    assert [entry.name for entry in entries] == listed.splitlines()
    assert [entry.error for entry in entries] == [None, None, None, "no such file"]
    with pytest.raises(TextlocError, match=f"^s3://{bucket}/nothing does not exist"):
        Source.from_location(f"s3://{bucket}/nothing")


def test_keys_with_doubled_slashes(s3, bucket):
    files = make_named_files("p/a.jpg", "p//a.jpg", "p///deep/b.jpg", "/a.jpg", "a.jpg")
    for key, data in (files | {"p/": b""}).items():
        s3.call_s3("put_object", Bucket=bucket, Key=key, Body=data)
    assert read_contents(f"s3://{bucket}") == files
    assert read_contents(f"s3://{bucket}/p") == {key[2:]: data for key, data in files.items() if key[0] == "p"}


@pytest.fixture
def work_directory(bucket, monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.1)
    return StoragePath.from_location(f"s3://{bucket}/out/.textloc")


def test_live_lease_rejects_second_job(work_directory):
    first = lock.Lease(work_directory, "first")
    with pytest.raises(TextlocError, match="in use by another job"):
        lock.Lease(work_directory, "second")
    first.check_ownership()
    first.release()
    lock.Lease(work_directory, "third").release()
    assert work_directory.list_children() == []


def test_expired_lease_blocks_further_commits(work_directory, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.5)
    with monkeypatch.context() as patch:
        patch.setattr(lock.Lease, "_run_heartbeat", lambda self: None)
        asleep = lock.Lease(work_directory, "asleep")
    successor = lock.Lease(work_directory, "successor")
    with pytest.raises(TextlocError, match="taken over"):
        asleep.check_ownership()
    successor.release()


def test_reading_image_takes_one_request(s3, bucket, caplog):
    with caplog.at_level("INFO", "werkzeug"):
        s3.pipe_file(f"{bucket}/a.png", encode_image())
        assert StoragePath.from_location(f"s3://{bucket}/a.png").read_bytes() == encode_image()
    assert re.findall(r"([A-Z]+) /\S+a\.png", caplog.text) == ["PUT", "GET"]
