"""Run a textloc command on SLURM jobs, which are replaced as their time runs out. Needs dask-jobqueue.

    python cluster/slurm.py --jobs 8 --cores 32 --queue short -- annotate /archive/photos -o /scratch/words

The scheduler and the command run here, so start this where a long process may live: in tmux on a login node, or as a
one-core job of its own. Set DASK_CONFIG first (see make_certificates.sh). Whatever has no option here is taken from
`jobqueue.slurm` in Dask's configuration.
"""

import argparse
import subprocess
import sys
from contextlib import suppress

from dask_jobqueue import SLURMCluster
from distributed import Security

# Each core's process stays under 500 MB on photos; the rest is for the worker itself, and for large scans.
GIGABYTES_PER_CORE = 1
# Of a job's time limit, the fraction after which its worker retires, and by how much that varies between workers.
LIFETIME = 0.85
STAGGER = 0.05
POLL_SECONDS = 10


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=4, help="SLURM jobs to keep in the queue (default 4)")
    parser.add_argument("--cores", type=int, default=16, help="for each job (default 16)")
    parser.add_argument("--minutes", type=int, default=60, help="the time limit of each job (default 60)")
    parser.add_argument("--queue", help="the partition")
    parser.add_argument("--account")
    parser.add_argument("--interface", help="the network on which the nodes reach this machine, such as ib0")
    parser.add_argument("--logs", default="slurm-logs", help="a directory for the workers' output (default slurm-logs)")
    parser.add_argument("command", nargs="+", help="after --, the arguments for textloc")
    return parser.parse_args()


def create_cluster(options: argparse.Namespace) -> SLURMCluster:
    security = Security()
    if not security.require_encryption:
        sys.exit("Without TLS, anyone on the network could run code as you: run make_certificates.sh first.")
    seconds = 60 * options.minutes
    return SLURMCluster(
        job_name="textloc",
        queue=options.queue,
        account=options.account,
        interface=options.interface,
        cores=options.cores,
        processes=1,  # textloc gives each of a worker's threads a process
        memory=f"{GIGABYTES_PER_CORE * (options.cores + 1)}GB",
        walltime=str(options.minutes),
        log_directory=options.logs,
        security=security,
        scheduler_options={"dashboard_address": "127.0.0.1:8787"},
        worker_extra_args=[
            *("--lifetime", f"{LIFETIME * seconds:.0f}s", "--lifetime-stagger", f"{STAGGER * seconds:.0f}s"),
            *("--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
        ],
    )


def replace_ended_jobs(cluster: SLURMCluster, job_count: int) -> None:
    """Submit jobs until SLURM has `job_count` of them, pending or running.

    `scale` alone replaces only a job whose worker has connected. `adapt` would size the cluster by the queued tasks,
    of which textloc keeps only a few for each existing worker.
    """
    job_ids = {name: job.job_id for name, job in cluster.workers.copy().items() if job.job_id}
    squeue = subprocess.run(["squeue", "--me", "--noheader", "--format=%i"], capture_output=True, text=True)
    if squeue.returncode == 0:  # a controller that does not answer proves nothing
        ended_names = [name for name, job_id in job_ids.items() if job_id not in squeue.stdout.split()]
        for name in ended_names:
            print(f"SLURM job {job_ids[name]} has ended: submitting another", file=sys.stderr)
        cluster.sync(cluster.scale_down, ended_names)
    cluster.scale(jobs=job_count)


def main() -> int:
    options = parse_arguments()
    with create_cluster(options) as cluster:
        command = [sys.executable, "-m", "textloc", *options.command, "--scheduler", cluster.scheduler_address]
        with subprocess.Popen(command) as textloc:
            while textloc.returncode is None:
                replace_ended_jobs(cluster, options.jobs)
                with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):  # Ctrl-C reaches textloc too
                    textloc.wait(POLL_SECONDS)
    return textloc.returncode


if __name__ == "__main__":
    sys.exit(main())
