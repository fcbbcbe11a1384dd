"""Benchmarks of the job. Each prints a Markdown table, and exits with 1 if it misses a required figure.

    python jobs/benchmarks/job scaling          # needs images: --data, or TEXTLOC_DATA
    python jobs/benchmarks/job startup_latency  # the same, and the `test` extra
    python jobs/benchmarks/job large_collection
    python jobs/benchmarks/job fault_injection
    python jobs/benchmarks/job overhead
    python jobs/benchmarks/job rerun --baseline CHECKOUT

All but `fault_injection` need a machine with nothing else running.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import fault_injection
import large_collection
import overhead
import rerun
import scaling
import startup_latency
from resource_monitor import print_table, run_textloc
from samples import write_directory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)

    def add_command(module, **defaults):
        options = commands.add_parser(module.__name__, help=module.__doc__.splitlines()[0])
        options.set_defaults(measure=module.run_benchmark)
        for name, default in defaults.items():
            options.add_argument(
                f"--{name.replace('_', '-')}", type=type(default), default=default, help="default: %(default)s"
            )

    data = Path(os.environ.get("TEXTLOC_DATA", "."), "icdar2003", "train")
    add_command(scaling, images=8_000, workers=2, data=data)
    add_command(startup_latency, images=10_000, data=data)
    add_command(large_collection, images=1_000_000, workers=2)
    add_command(fault_injection, runs=50, images=300, seed=0, format_1="", format_2="")
    add_command(overhead, images=50_000)
    add_command(rerun, images=100_000, baseline="")
    options = vars(parser.parse_args())

    with tempfile.TemporaryDirectory() as directory_name:
        temporary_directory = Path(directory_name)
        # Compiling the kernels happens once for each install, and is not what is measured here.
        run_textloc(
            "annotate", write_directory(temporary_directory / "warm", 1), "-o", temporary_directory / "warm-out"
        )
        measurements = options.pop("measure")(temporary_directory, **options)
    print_table(measurements)
    sys.exit(any(measurement.is_met is False for measurement in measurements))


if __name__ == "__main__":
    main()
