"""Run commands in processes of their own, and time them."""

import os
import subprocess
import sys
import time
from pathlib import Path


def timed(*arguments):
    """Seconds, start-up included, and peak memory in GB, of `python ARGUMENTS`."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        cwd=Path(__file__).parents[2],
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def report(name, *arguments, runs=3):
    """Print and return the median run of `lungcad ARGUMENTS`."""
    seconds, gigabytes = sorted(timed("-m", "LungCADLib", *arguments) for _ in range(runs))[
        runs // 2
    ]
    print(f"{name}: {seconds:.2f} s, {gigabytes:.2f} GB", flush=True)
    return seconds
