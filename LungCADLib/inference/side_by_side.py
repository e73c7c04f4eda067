"""Share work among the cores as whole jobs: a window, a candidate, a nodule.

Left to itself, torch splits each small operation over every core and waits for the slowest, so one
busy core slows all of them. Jobs that each keep to a core wait for nothing, and their NumPy and ITK
parts run side by side too.
"""

import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import torch

from LungCADLib.imaging.geometry import Grid, Volume, region_at

MAX_WORKERS = 4  # each holds a window's features. Further cores are shared out among them.
SLAB_PLANES = 16
WORKER_NAME = "lungcad-job"


def started[Result](job: Callable[[], Result]) -> Future[Result]:
    """Begin a job, which sees the caller's context. On one core, or within a job, it is run at once."""
    cores = torch.get_num_threads()
    if cores > 1 and not threading.current_thread().name.startswith(WORKER_NAME):
        return _workers(cores, os.getpid()).submit(contextvars.copy_context().run, job)
    return _finished(job)


def side_by_side[Item, Result](
    work: Callable[[Item], Result],
    items: Sequence[Item],
    on_done: Callable[[float], None] = lambda fraction: None,
) -> list[Result]:
    """Each item's result, in order.

    Only a few are begun ahead of `on_done`, so that it can pause or stop the rest.
    """
    ahead = 2 * min(torch.get_num_threads(), MAX_WORKERS) - 1
    start = started if len(items) > 1 else _finished  # so a click need not wait for a worker
    running: deque[Future[Result]] = deque()
    results: list[Result] = []
    try:
        while len(results) < len(items):
            begun = len(results) + len(running)
            running.extend(
                start(partial(work, item)) for item in items[begun : len(results) + ahead]
            )
            results.append(running.popleft().result())
            on_done(len(results) / len(items))
    finally:
        for job in running:
            job.cancel()
    return results


def resampled_in_slabs(volume: Volume, grid: Grid) -> Volume:
    """`Volume.resampled`, for a whole chest."""
    values = np.empty(grid.shape, np.float32)

    def fill(start: int) -> None:
        planes = min(SLAB_PLANES, grid.shape[0] - start)
        region = region_at((start, 0, 0), (planes, *grid.shape[1:]))
        values[region] = volume.resampled(grid.cropped(region)).values

    side_by_side(fill, range(0, grid.shape[0], SLAB_PLANES))
    return Volume(values, grid)


def _finished[Result](job: Callable[[], Result]) -> Future[Result]:
    done: Future[Result] = Future()
    done.set_result(job())
    return done


@cache
def _workers(cores: int, process_id: int) -> ThreadPoolExecutor:
    """Kept by process, since a forked one inherits no threads."""
    count = min(cores, MAX_WORKERS)
    pool, all_are_set = ThreadPoolExecutor(count, WORKER_NAME), threading.Barrier(count)

    def take_share(_: int) -> None:
        torch.get_num_threads()  # or else torch would later reset this thread to the default
        torch.set_num_threads(cores // count)
        all_are_set.wait()

    list(pool.map(take_share, range(count)))
    torch.set_num_threads(cores)  # the last setting is also the default for new threads
    return pool
