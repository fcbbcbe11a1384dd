"""The wall time of the first result with an empty kernel cache, relative to another checkout of textloc.

git worktree add ../baseline REVISION
python jobs/benchmarks/first_run.py IMAGE ../baseline
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMANDS = {
    "`textloc.detect`": ["-c", "import sys, textloc; textloc.detect(sys.argv[1])"],
    "`textloc annotate`": ["-m", "textloc", "annotate", "-o", "result"],
}


def time_first_run(checkout: Path, arguments: list[str]) -> float:
    with tempfile.TemporaryDirectory() as directory:
        environment = os.environ | {"PYTHONPATH": str(checkout.resolve()), "NUMBA_CACHE_DIR": f"{directory}/kernels"}
        start_time = time.perf_counter()
        subprocess.run([sys.executable, *arguments], cwd=directory, env=environment, capture_output=True, check=True)
        return time.perf_counter() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("image", type=Path, help="an image with text")
    parser.add_argument("baseline", type=Path, help="the checkout to compare with")
    options = parser.parse_args()
    print(f"| {os.process_cpu_count()} cores | Seconds | Baseline | Ratio |\n|---|--:|--:|--:|")
    for name, arguments in COMMANDS.items():
        current, baseline = (
            time_first_run(checkout, [*arguments, str(options.image.resolve())])
            for checkout in (Path(__file__).parents[2], options.baseline)
        )
        print(f"| {name} | {current:.1f} | {baseline:.1f} | {current / baseline:.2f} |", flush=True)


if __name__ == "__main__":
    main()
