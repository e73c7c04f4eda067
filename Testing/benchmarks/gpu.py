"""The worker's analysis on a GPU, each scan at first sight, and how its findings differ from the CPU's.

    python -m benchmarks.gpu SCAN...        (from Testing/)

The scans are in memory beforehand, as the panel's are.
"""

import math
import sys
import time
from unittest import mock

import torch

from LungCADLib.api import tasks
from LungCADLib.api.runner import Runner
from LungCADLib.findings.record import Record
from LungCADLib.inference.models import Models
from LungCADLib.inference.networks import runtime, stored
from LungCADLib.scans.reading import read_scan


def timed(runner, task):
    start = time.perf_counter()
    return runner.run(task), time.perf_counter() - start


def nodules_of(scan, output):
    assert not output.fallbacks, output.fallbacks
    return Record(scan.source, scan.pixel_hash).with_search(output, None).findings.nodules


def differences(ours, theirs):
    pairs = [
        (one, other)
        for one in ours
        for other in theirs
        if math.dist(one.center_lps_mm, other.center_lps_mm) < 2
    ]
    score, volume, malignancy = (
        max((abs(difference(*pair)) for pair in pairs), default=0)
        for difference in (
            lambda one, other: one.detection_score - other.detection_score,
            lambda one, other: one.whole.volume_mm3 / other.whole.volume_mm3 - 1,
            lambda one, other: one.assessment.malignancy - other.assessment.malignancy,
        )
    )
    return (
        f"{len(ours)} findings, {len(theirs)} on the CPU, {len(pairs)} in common, which differ by up "
        f"to {score:.3f} in detection score, {volume:.1%} in volume and {malignancy:.2%} in malignancy"
    )


def main(*paths):
    if not torch.cuda.is_available():
        sys.exit("This needs an NVIDIA GPU.")
    scans = {path: read_scan(path) for path in paths}
    on_gpu, on_cpu = (Runner(Models.load, scans.get) for _ in range(2))
    print(f"{torch.cuda.get_device_name()}, {torch.get_num_threads()} threads")
    print(f"Warming up: {timed(on_gpu, tasks.WarmUp())[1]:.1f} s")
    found = {path: timed(on_gpu, tasks.Analyze(path)) for path in paths}
    print(f"Peak GPU memory: {torch.cuda.max_memory_reserved() / 1e9:.1f} GB")
    for path, (output, seconds) in found.items():
        with mock.patch.object(stored, "inference_device", return_value=runtime.CPU):
            other, cpu_seconds = timed(on_cpu, tasks.Analyze(path))
        print(f"{path}: {seconds:.2f} s, and {cpu_seconds:.1f} s on the CPU")
        print(" ", differences(*(nodules_of(scans[path], one) for one in (output, other))))


if __name__ == "__main__":
    main(*sys.argv[1:])
