"""Run commands in processes of their own, and time them."""

import subprocess
import sys
from pathlib import Path

# A child's peak memory starts at its parent's, so the parent must be a small process of its own.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9)
"""


def timed(*arguments):
    """Seconds, start-up included, and peak memory in GB, of `python ARGUMENTS`."""
    command = [sys.executable, "-c", MEASURE, sys.executable, *map(str, arguments)]
    return tuple(
        map(float, subprocess.check_output(command, cwd=Path(__file__).parents[2]).split())
    )


def report(name, *arguments, runs=3):
    """Print and return the median run of `lungcad ARGUMENTS`."""
    seconds, gigabytes = sorted(timed("-m", "LungCADLib", *arguments) for _ in range(runs))[
        runs // 2
    ]
    print(f"{name}: {seconds:.2f} s, {gigabytes:.2f} GB", flush=True)
    return seconds
