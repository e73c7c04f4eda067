"""Draw batches ahead of the steps that need them."""

import os
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor

import torch

from LungCADLib.inference.networks.runtime import best_device

MAX_LOADERS = 8  # more only queue for the interpreter's lock


def loader_count() -> int:
    """The cores that the network leaves free."""
    busy = 1 if best_device().type == "cuda" else torch.get_num_threads()
    return min(max((os.cpu_count() or 1) - busy, 0), MAX_LOADERS)


def drawn_ahead[Batch](draw: Callable[[int], Batch], steps: range) -> Generator[Batch]:
    """Each step's batch, in order. Nothing is still being drawn once this ends or is closed.

    Loaders are threads, since ITK, SciPy and NumPy release the interpreter's lock. Processes would
    each need a copy of gigabytes of scans on Windows and macOS, which cannot fork.
    """
    if not (loaders := loader_count()):
        yield from map(draw, steps)
        return
    with ThreadPoolExecutor(loaders, "loader") as pool:
        ahead: deque[Future[Batch]] = deque()
        for step in steps:
            ahead.append(pool.submit(draw, step))
            if len(ahead) > 2 * loaders:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
