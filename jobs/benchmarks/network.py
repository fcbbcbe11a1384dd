"""A job on a cluster that spans three network namespaces, from and to a real S3 server, with network outages.

One namespace has SeaweedFS, the scheduler and the driver, and each of the others a worker. They have no route to
anywhere else. Once rows are committed, both workers' links go down. One comes back after a few seconds; its worker
works on, and is killed. The other comes back when the scheduler has given its worker up. Dask ends such a worker, so it
is started again, and has to finish the job. The tables must equal those of a local job.

Needs Linux, root, iproute2, the `s3` extra, and SeaweedFS's `weed` on PATH (conda-forge has it).
"""

import argparse
import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from job import samples
from job.resource_monitor import Measurement, build_textloc_command, print_table, read_tables, run_textloc

ADDRESSES = {"head": "10.77.0.1", "one": "10.77.0.2", "two": "10.77.0.3"}
HEAD = ADDRESSES["head"]
SCHEDULER = f"tcp://{HEAD}:8786"
SHORT_OUTAGE_SECONDS = 5
TIMEOUT_SECONDS = 180


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, default=4_000, help="default: %(default)s")
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    with ExitStack() as stack:
        if options.inside:
            measurements = run_trial(stack, options.inside, options.images)
            print_table(measurements)
            sys.exit(any(measurement.is_met is False for measurement in measurements))
        prefix = create_network(stack)
        command = [sys.executable, *sys.argv, "--inside", prefix]
        sys.exit(subprocess.run(["ip", "netns", "exec", f"{prefix}-head", *command], check=False).returncode)


def create_network(stack: ExitStack) -> str:
    """Create namespaces joined by a bridge in the head's, leaving the host's network unchanged. Return their prefix."""
    prefix = f"textloc-{secrets.token_hex(3)}"
    for host, address in ADDRESSES.items():
        run_ip_command(f"netns add {prefix}-{host}")
        stack.callback(run_ip_command, f"netns delete {prefix}-{host}")
        if host == "head":
            run_ip_command(f"-n {prefix}-head link add eth0 type bridge")
        else:
            run_ip_command(f"-n {prefix}-head link add {host} type veth peer name eth0 netns {prefix}-{host}")
            run_ip_command(f"-n {prefix}-head link set {host} master eth0 up")
        for command in f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up":
            run_ip_command(f"-n {prefix}-{host} {command}")
    return prefix


def run_trial(stack: ExitStack, prefix: str, images: int) -> list[Measurement]:
    from distributed import Client

    temporary_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))

    def start_process(host: str, *command: object) -> subprocess.Popen:
        log = stack.enter_context((temporary_directory / f"{host}.log").open("a"))
        inside = ["ip", "netns", "exec", f"{prefix}-{host}", *map(str, command)]
        process = subprocess.Popen(inside, stdout=log, stderr=log, cwd=temporary_directory, start_new_session=True)
        stack.callback(kill_process_group, process)
        return process

    source = samples.write_directory(temporary_directory / "photos", images // 4)
    for shard in "abc":
        samples.write_shard(source / f"{shard}.tar", images // 4)
    (source / "broken.jpg").write_bytes(b"not an image")
    run_textloc("annotate", source, "-o", temporary_directory / "local")
    s3 = start_s3(start_process, temporary_directory)
    s3.pipe({f"trial/photos/{path.name}": path.read_bytes() for path in source.iterdir()}, batch_size=8)

    os.environ["DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL"] = "30s"  # five minutes by default
    start_process("head", sys.executable, "-m", "dask", "scheduler", "--host", HEAD, "--no-dashboard")

    def start_worker(host: str) -> subprocess.Popen:
        options = "--host", ADDRESSES[host], "--nthreads", 1, "--no-dashboard", "--no-nanny"
        return start_process(host, sys.executable, "-m", "dask", "worker", SCHEDULER, *options)

    first_worker, second_worker = start_worker("one"), start_worker("two")
    client = stack.enter_context(Client(SCHEDULER, timeout=TIMEOUT_SECONDS))
    client.wait_for_workers(2, TIMEOUT_SECONDS)
    client.get_task_stream()  # starts the record

    def has_worker_one() -> bool:
        return any(f"{ADDRESSES['one']}:" in worker for worker in client.nthreads())

    command = build_textloc_command("annotate", "s3://trial/photos", "-o", "s3://trial/out", "--scheduler", SCHEDULER)
    job = subprocess.Popen(command, start_new_session=True)
    stack.callback(kill_process_group, job)
    wait_until(lambda: s3.exists("trial/out/images"))
    for host in "one", "two":
        run_ip_command(f"-n {prefix}-head link set {host} down")
    outage_start = time.time()
    time.sleep(SHORT_OUTAGE_SECONDS)
    committed = len(s3.ls("trial/out/images"))
    run_ip_command(f"-n {prefix}-head link set two up")
    wait_until(lambda: len(s3.ls("trial/out/images")) > committed + 1)
    kill_process_group(second_worker)
    wait_until(lambda: not has_worker_one())
    run_ip_command(f"-n {prefix}-head link set one up")
    outage_end = time.time()
    first_worker.wait(TIMEOUT_SECONDS)
    start_worker("one")
    status = job.wait(TIMEOUT_SECONDS)

    tasks = [task for task in client.get_task_stream() if f"{ADDRESSES['one']}:" in task["worker"]]
    resumed_task_count = sum(task["startstops"][-1]["start"] > outage_end for task in tasks)
    s3.get("trial/out", str(temporary_directory / "remote"), recursive=True)
    # An object's date is that of its upload.
    remote, local = (
        read_tables(temporary_directory / name, excluded_columns=("seconds", "modified", "file_version"))
        for name in ("remote", "local")
    )
    return [
        Measurement("Images; words", f"{len(remote[2]):,}; {len(remote[0]):,}"),
        Measurement("Workers cut off for", f"{SHORT_OUTAGE_SECONDS} s; {outage_end - outage_start:.0f} s"),
        Measurement("Tasks of the second once it was back", f"{resumed_task_count}", "some", resumed_task_count > 0),
        Measurement("Exit status", f"{status}", "0", status == 0),
        Measurement("Tables equal a local job's", f"{remote == local}", "True", remote == local),
    ]


def start_s3(start_process: Callable[..., object], temporary_directory: Path):
    """Start SeaweedFS with a bucket `trial`, and point this process and its children at it."""
    import fsspec

    keys = {"accessKey": "trial", "secretKey": secrets.token_hex(16)}
    identity = {"name": "trial", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (temporary_directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    options = "-s3 -s3.config=s3.json -s3.localSocket=s3.sock -filer.localSocket=filer.sock -master.telemetry=false"
    start_process("head", "weed", "server", "-dir=.", f"-ip={HEAD}", "-master.volumeSizeLimitMB=64", *options.split())
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://{HEAD}:8333",
        AWS_ACCESS_KEY_ID=keys["accessKey"],
        AWS_SECRET_ACCESS_KEY=keys["secretKey"],
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        no_proxy=HEAD,
    )
    s3 = fsspec.filesystem("s3", use_listings_cache=False)

    def has_bucket() -> bool:
        with suppress(Exception):  # it is still starting
            s3.mkdir("trial")
            return True
        return False

    wait_until(has_bucket)
    return s3


def run_ip_command(command: str) -> None:
    subprocess.run(["ip", *command.split()], check=True)


def kill_process_group(process: subprocess.Popen) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"condition not met within {TIMEOUT_SECONDS} s")
        time.sleep(0.25)


if __name__ == "__main__":
    main()
