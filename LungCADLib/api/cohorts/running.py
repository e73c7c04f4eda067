"""Run a cohort's tasks in this process, or on a Dask cluster."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from LungCADLib.api.cohorts.entries import Setback, Status
from LungCADLib.api.cohorts.tasks import Settings, attempt
from LungCADLib.common.errors import LungCADError, explain

CONNECT_SECONDS = 10
WORKER_SECONDS = 20  # enough for one that has died to be started again
POLL_SECONDS = 0.1

Task = Callable[[Any, Settings], Any]
# Runs a task on each named input, and yields (name, its answer or Setback) as they finish.
Runner = Callable[[Task, Mapping[str, Any]], Iterator[tuple[str, Any]]]


@contextmanager
def runner(scheduler: str | None, settings: Settings) -> Iterator[Runner]:
    if scheduler is None:
        yield lambda task, inputs: (
            (name, attempt(task, one, settings)) for name, one in inputs.items()
        )
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise LungCADError(
            "--scheduler needs Dask. Install LungCAD with its 'dask' extra."
        ) from error
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LungCADError(f"There is no Dask scheduler at {scheduler}.") from error
    with client:
        yield partial(_on_cluster, client, scheduler, settings)


def _on_cluster(
    client: Any, address: str, settings: Settings, task: Task, inputs: Mapping[str, Any]
) -> Iterator[tuple[str, Any]]:
    from distributed import as_completed

    # Wrapped, since Dask would take a dataclass or a list among the arguments apart.
    names = {
        client.submit(
            partial(_on_worker, task, one, settings), key=f"{task.__name__}-{uuid4()}"
        ): name
        for name, one in inputs.items()
    }
    finishing, last_seen = as_completed(names, loop=client.loop), time.monotonic()
    while not finishing.is_empty():
        for future in finishing.next_batch(block=False):
            try:
                yield names[future], future.result()
            except Exception as error:  # Dask gives up on a task that has killed several workers
                yield names[future], Setback(Status.FAILED, explain(error))
        if client.nthreads():
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > WORKER_SECONDS:
            raise LungCADError(
                f"The Dask scheduler has no workers. Start one with: dask worker {address} "
                "--nthreads 1. Then run this again, which resumes."
            )
        time.sleep(POLL_SECONDS)


def _on_worker(task: Task, given: Any, settings: Settings) -> Any:
    """Dask gives libraries one thread. A scan gets the worker's share of its computer instead."""
    import torch
    from dask.system import CPU_COUNT
    from distributed import get_client, get_worker

    worker = get_worker()
    hosts = [urlsplit(address).hostname for address in get_client().nthreads()]
    neighbours = max(hosts.count(urlsplit(worker.address).hostname), 1)
    torch.set_num_threads(max(CPU_COUNT // neighbours, min(worker.state.nthreads, CPU_COUNT)))
    return attempt(task, given, settings)
