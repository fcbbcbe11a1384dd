"""Jobs on a real `dask scheduler` with separate `dask worker` processes, and on a caller's client."""

import operator
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import distributed
import pytest
from distributed import Client
from job_helpers import (
    TIMEOUT,
    encode_images,
    finish_command,
    get_expected_texts,
    list_partitions,
    read_texts,
    start_command,
    wait_until,
    write_directory,
)

from textloc import TextlocError
from textloc.engine import process_pool, worker_context
from textloc.engine.cluster import open_client
from textloc.engine.executor import map_bounded
from textloc.io.storage_path import StoragePath
from textloc.results import Result

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, directory):
        self.file = str(directory / "scheduler.json")
        self.processes = []
        self.scheduler = self._start_dask("scheduler", "--port", "0", DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES="0")
        self.client = Client(scheduler_file=self.file, timeout=TIMEOUT, set_as_default=False)

    def add_worker(self, **environment):
        before = set(self.client.nthreads())
        process = self._start_dask("worker", "--nthreads", "1", "--no-nanny", **environment)
        wait_until(lambda: set(self.client.nthreads()) - before)
        (process.address,) = set(self.client.nthreads()) - before
        return process

    def close(self):
        self.client.close()
        for process in self.processes:
            process.kill()
            process.wait()

    def _start_dask(self, *arguments, **environment):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK, "--scheduler-file", self.file]
        self.processes.append(subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.DEVNULL))
        return self.processes[-1]


@pytest.fixture
def cluster(importable_pipeline, tmp_path):
    cluster = Cluster(tmp_path)
    yield cluster
    cluster.close()


def test_job_survives_joining_dying_and_incompatible_workers(run_job, cluster, source, output_directory, tmp_path):
    files = encode_images(250, fault_mode=25)
    write_directory(source, files)
    with ThreadPoolExecutor(1) as thread:
        job = thread.submit(run_job, scheduler=cluster.client.scheduler.address)  # it waits for the first worker
        first = cluster.add_worker()
        wait_until(lambda: list_partitions(output_directory))
        incompatible_worker = cluster.add_worker(FAKE_WEIGHTS=__file__)
        cluster.add_worker()
        first.kill()
        assert job.result(TIMEOUT).annotated == 250
    assert read_texts(output_directory) == get_expected_texts(files)

    with pytest.raises(
        TextlocError, match=rf"^worker {incompatible_worker.address} has other weights than the job \(fake.npz\)$"
    ):
        run_job(output_directory=tmp_path / "refused", client=cluster.client)
    assert not (tmp_path / "refused" / "run.json").exists()


def test_job_resumes_after_driver_and_scheduler_are_killed(run_job, cluster, source, output_directory):
    files = encode_images(160, fault_mode=25)
    write_directory(source, files)
    cluster.add_worker()
    job = start_command(source, "-o", output_directory, "--scheduler", cluster.file)
    wait_until(lambda: list_partitions(output_directory))
    job.kill()
    finish_command(job)

    before = list_partitions(output_directory)
    job = start_command(source, "-o", output_directory, "--scheduler", cluster.file)
    wait_until(lambda: list_partitions(output_directory) != before)
    cluster.client.close()
    cluster.scheduler.kill()
    status, stderr = finish_command(job)
    assert status == 1
    assert stderr.splitlines()[-1].startswith("textloc: lost the Dask scheduler")

    committed_count = len(Result(output_directory).images())
    assert run_job(workers=2).annotated == 160 - committed_count
    assert read_texts(output_directory) == get_expected_texts(files)


def test_scheduler_of_another_dask_version_is_reported(cluster, monkeypatch):
    scheduler_version = distributed.__version__
    monkeypatch.setattr(distributed, "__version__", "2099.1.0")
    with pytest.raises(TextlocError, match=f"has distributed {scheduler_version}, and this machine has 2099.1.0"):
        open_client(scheduler=cluster.file).__enter__()


def test_batch_that_runs_twice_adds_no_duplicate_rows(run_job, source, output_directory, monkeypatch):
    call = process_pool.run_task
    monkeypatch.setattr(process_pool, "run_task", lambda job, task: (call(job, task), call(job, task))[0])
    write_directory(source, encode_images(30))
    with open_client(workers=1) as client:
        run_job(client=client)
        assert client.status == "running"
        assert not client.futures
    assert read_texts(output_directory) == get_expected_texts(encode_images(30))


def test_prepare_worker_reports_each_incompatibility(importable_pipeline, source, output_directory):
    staging = output_directory / ".textloc" / "run"
    write_directory(staging, {"config.pickle": b"{}"})
    valid_context = worker_context.TaskContext(
        StoragePath.from_location(staging), 1, (), worker_context.compute_code_version()
    )
    for context, message in (
        (valid_context._replace(code_version="0.0.1"), "has textloc .* and the job has 0.0.1"),
        (
            valid_context._replace(staging_directory=StoragePath.from_location(source / ".textloc" / "run")),
            f"cannot read and write {source}",
        ),
        (
            valid_context._replace(sentinel_files=(StoragePath.from_location(source / "a.jpg"),)),
            "cannot see the source",
        ),
        (valid_context, "modified job configuration"),
    ):
        with pytest.raises(process_pool.IncompatibleWorkerError, match=message):
            worker_context.prepare_worker(context)


def test_map_bounded_preserves_order_limits_prefetch_and_raises_errors():
    items = iter(range(-40, 0))
    with open_client(workers=2) as client:
        results = map_bounded(client, abs, items)
        assert next(results) == 40
        assert operator.length_hint(items) > 30
        assert list(results) == list(range(39, 0, -1))
        with pytest.raises(TextlocError, match="ValueError"):
            list(map_bounded(client, int, ["1", "x"]))
        with pytest.raises(TextlocError, match="exit status 3"):
            list(map_bounded(client, os._exit, [3]))
