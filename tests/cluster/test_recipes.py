"""The recipes in cluster/, as far as they run on loopback."""

import json
import os
import shutil
import socket
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

RECIPES = Path(__file__).parents[2] / "cluster"

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster") / "the keys"
    subprocess.run([RECIPES / "make_certificates.sh", directory], check=True)
    return directory


def create_environment(keys=None):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("DASK_")}
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{variables['PATH']}"
    return variables | ({"DASK_CONFIG": str(keys / "dask.yaml")} if keys else {})


@contextmanager
def run_process(keys, *command):
    with subprocess.Popen(command, env=create_environment(keys)) as process:
        try:
            yield process
        finally:
            process.kill()


def test_keys_are_private_and_never_overwritten(keys):
    before = {file.name: file.read_bytes() for file in keys.iterdir()}
    assert sorted(before) == ["authority.pem", "dask.yaml", "member.key", "member.pem"]
    assert keys.stat().st_mode & 0o777 == 0o700
    assert subprocess.run([RECIPES / "make_certificates.sh", keys]).returncode != 0
    assert {file.name: file.read_bytes() for file in keys.iterdir()} == before


@pytest.mark.parametrize("script", ["scheduler.sh", "worker.sh", "ssh.sh"])
def test_scripts_require_keys(script):
    done = subprocess.run([RECIPES / script, "127.0.0.1"], env=create_environment(), capture_output=True, text=True)
    assert done.returncode != 0 and "make_certificates.sh" in done.stderr


def test_tls_cluster_rejects_client_without_keys(keys, tmp_path):
    boxes, scheduler_file = tmp_path / "boxes.csv", tmp_path / "scheduler.json"
    boxes.write_text("image,x,y,w,h\na.jpg,10,10,30,10\n")
    any_ports = [
        "--port",
        "0",
        "--dashboard-address",
        "127.0.0.1:0",
        "--no-dashboard",
        "--scheduler-file",
        scheduler_file,
    ]
    with ExitStack() as cluster:
        scheduler = cluster.enter_context(run_process(keys, RECIPES / "scheduler.sh", "127.0.0.1", *any_ports))
        while not (scheduler_file.exists() and scheduler_file.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        address = json.loads(scheduler_file.read_text())["address"]
        assert address.startswith("tls://127.0.0.1:")
        cluster.enter_context(run_process(keys, RECIPES / "worker.sh", address, "--no-nanny", "--host", "127.0.0.1"))

        command = [sys.executable, "-m", "textloc", "evaluate", boxes, "--truth", boxes, "--json"]
        printed = subprocess.check_output([*command, "--scheduler", address], env=create_environment(keys), timeout=120)
        assert json.loads(printed)["f"] == 1

        ssl_context = ssl.create_default_context(cafile=keys / "authority.pem")
        ssl_context.check_hostname = False
        connection = cluster.enter_context(socket.create_connection(("127.0.0.1", address.rpartition(":")[2]), 30))
        with pytest.raises((ssl.SSLError, ConnectionError)):
            cluster.enter_context(ssl_context.wrap_socket(connection)).recv(1)


def test_slurm_jobs_use_tls_and_retire_before_time_limit(keys, tmp_path):
    pytest.importorskip("dask_jobqueue")
    program = "import slurm; print(slurm.create_cluster(slurm.parse_arguments()).job_script())"
    options = ["--cores", "8", "--minutes", "100", "--interface", "lo", "--logs", tmp_path, "--", "annotate"]
    command = [sys.executable, "-B", "-c", program, *options]
    script = subprocess.check_output(command, env=create_environment(keys), cwd=RECIPES, text=True)
    for expected in "-t 100\n", "--cpus-per-task=8", " tls://127.0.0.1:", "--nthreads 8", "--lifetime 5100s":
        assert expected in script


FAKE_SLURM_COMMANDS = {
    "sbatch": "id=1; until mkdir job$id; do id=$((id + 1)); done; [ $id = 1 ] || echo $id >> queue; echo $id",
    "squeue": "touch queue; cat queue",
    "scancel": "true",
}
RESUBMISSION_PROGRAM = """
import slurm, time
with slurm.create_cluster(slurm.parse_arguments()) as cluster:
    for _ in range(3):
        slurm.replace_ended_jobs(cluster, 2)
        while len(cluster.workers) < 2:
            time.sleep(0.02)
    print(*sorted(job.job_id for job in cluster.workers.values()))
"""


def test_slurm_job_that_dies_before_connecting_is_resubmitted(keys, tmp_path):
    pytest.importorskip("dask_jobqueue")
    for name, script in FAKE_SLURM_COMMANDS.items():  # the first job leaves the queue at once
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    environment = create_environment(keys) | {"PYTHONPATH": str(RECIPES)}
    environment["PATH"] = f"{tmp_path}{os.pathsep}{environment['PATH']}"
    command = [sys.executable, "-B", "-c", RESUBMISSION_PROGRAM, "--interface", "lo", "--", "annotate"]
    assert subprocess.check_output(command, env=environment, cwd=tmp_path, text=True, timeout=120) == "2 3\n"
