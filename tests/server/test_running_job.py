"""The server beside a job that starts, commits and compacts."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import pytest
from result_builders import build_result
from server_helpers import commit_partition, create_client, request_results

import textloc
from textloc import server
from textloc.results import Partition
from textloc.results.schemas import SCHEMAS
from textloc.results.writer import WORK_DIRECTORY


def remove_partition(output_directory, sequence_number):
    for table in reversed(SCHEMAS):
        (output_directory / table / f"part-{sequence_number:08}-00000000.parquet").unlink()


@pytest.mark.parametrize("is_cached", [True, False], ids=["small partitions", "large partitions"])
def test_requests_succeed_during_commits_and_compaction(tmp_path, monkeypatch, is_cached):
    if not is_cached:
        monkeypatch.setattr(Partition, "cache_files", lambda partition: partition)
    pages = {"first.jpg": "sign"}
    output_directory = build_result(tmp_path / "out", pages, finished=False)
    client, is_finished = create_client(output_directory), threading.Event()

    def send_requests():
        totals = []
        for url in cycle(["/viewer?image=first.jpg&q=sign", "/preview?image=first.jpg&word=0", "/filters"]):
            assert (response := client.get(url)).status_code == 200, response.text
            total, names = request_results(client, q="sign")
            assert len(set(names)) == len(names) == total
            totals.append(total)
            if is_finished.is_set():
                return totals

    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(send_requests) for _ in range(2)]
        try:
            for number in range(1, 30, 2):
                commit_partition(output_directory, number, new_pages := {f"{number}.jpg": "sign"})
                commit_partition(output_directory, number + 1, pages := pages | new_pages)
                remove_partition(output_directory, number - 1)
                remove_partition(output_directory, number)
        finally:
            is_finished.set()
    assert all(reader.result() == sorted(reader.result()) for reader in readers)
    assert request_results(client, q="sign")[0] == len(pages)


def test_partition_deleted_during_request_is_read_from_its_replacement(tmp_path, monkeypatch):
    client, read_rows = create_client(build_result(tmp_path / "out", {"a.jpg": "sign"})), Partition.read_rows

    def compact_then_read(*arguments):
        monkeypatch.setattr(Partition, "read_rows", read_rows)
        commit_partition(tmp_path / "out", 1, {"a.jpg": "sign"})
        remove_partition(tmp_path / "out", 0)
        return read_rows(*arguments)

    monkeypatch.setattr(Partition, "read_rows", compact_then_read)
    assert "sign</mark>" in client.get("/viewer?image=a.jpg&q=sign").text


def test_corrupt_partition_is_reported(tmp_path):
    client = create_client(build_result(tmp_path, {"a.jpg": "sign"}))
    shutil.rmtree(tmp_path / "words")
    response = client.get("/viewer?image=a.jpg")
    assert response.status_code == 503 and "annotate" in response.text


def test_server_waits_for_starting_job(tmp_path, monkeypatch):
    output_directory = tmp_path / "out"
    job_steps = [
        lambda: None,
        lambda: (output_directory / WORK_DIRECTORY).mkdir(parents=True),
        lambda: build_result(output_directory, finished=False),
    ]
    monkeypatch.setattr(server.time, "sleep", lambda seconds: job_steps.pop(0)())
    server.open_server(output_directory, "127.0.0.1", 0).waitress.close()
    assert job_steps == []


def test_server_rejects_path_without_job(tmp_path, monkeypatch):
    (tmp_path / "photo.jpg").touch()
    with pytest.raises(textloc.TextlocError, match=r"run\.json"):
        server.open_server(tmp_path, "127.0.0.1", 0)
    monkeypatch.setattr(server, "JOB_START_TIMEOUT_SECONDS", 0)
    with pytest.raises(textloc.TextlocError, match=r"run\.json"):
        server.open_server(tmp_path / "mistyped", "127.0.0.1", 0)
