"""The time of a rerun on a directory of unchanged files, optionally against a checkout of another commit.

Both use a stub pipeline, so loading the models, which would take equally long in both, does not dilute the ratio.
"""

import sys
from pathlib import Path

import samples
from resource_monitor import Measurement, create_environment, run_command

REPEAT_COUNT = 3
MAX_SLOWDOWN = 1.2


def run_benchmark(temporary_directory: Path, images: int, baseline: str) -> list[Measurement]:
    source = samples.write_directory(temporary_directory / "source", images)
    command = [sys.executable, "-P", "-c", "import stub_pipeline; stub_pipeline.main()", source]
    checkouts = {"this commit": ""} | ({"baseline": baseline} if baseline else {})
    usages = {name: [] for name in checkouts}
    for _ in range(1 + REPEAT_COUNT):
        for name, checkout in checkouts.items():
            usages[name].append(run_command([*command, temporary_directory / name], env=create_environment(checkout)))
    best = {name: min(usage_list[1:]) for name, usage_list in usages.items()}
    measurements = [
        Measurement(f"Rerun of {images:,} files, {name}", f"{usage.seconds:.2f} s, {usage.driver_peak:.0f} MB")
        for name, usage in best.items()
    ]
    if baseline:
        ratio = best["this commit"].seconds / best["baseline"].seconds
        measurements.append(
            Measurement("Against the baseline", f"x{ratio:.2f}", f"x{MAX_SLOWDOWN}", ratio <= MAX_SLOWDOWN)
        )
    return measurements
