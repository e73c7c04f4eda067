"""Installing the worker's environment in the background, with the reader's consent."""

import os
import shutil
import sys
from collections.abc import Callable

from LungCADLib.common.errors import LungCADError
from LungCADPanel.child_process import ChildProcess
from LungCADPanel.settings import Settings
from LungCADPanel.worker_environment import TORCH_INDEX, Source, Step
from LungCADPanel.worker_process import outside_variables, own_environment

CAUSE_LINES = 6


class Installation:
    """Attributes:
    on_change, on_done: Set by the widget.
    failure: Why the last attempt ended early; empty if it did not.
    lacks_torch_index: The last attempt failed at PyTorch's index. Many networks admit PyPI alone.
    """

    def __init__(self) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self.on_done: Callable[[], None] = lambda: None
        self.failure = ""
        self.lacks_torch_index = False
        self.is_repair = False
        self._environment = own_environment()
        self._steps: list[Step] = []
        self._process: ChildProcess | None = None
        self._output = b""
        self._free_bytes = 0
        self._needed_gb = 0.0

    def is_done(self) -> bool:
        """Whether a worker can be started. A Python that the user has named is theirs to keep up."""
        if Settings.load().python:
            return True
        return not (self.is_repair or self.is_running) and own_environment().is_current

    @property
    def is_running(self) -> bool:
        return bool(self._steps)

    @property
    def is_update(self) -> bool:
        return own_environment().can_be_updated and not self.is_repair

    @property
    def title(self) -> str:
        return self._steps[0].title

    @property
    def fraction(self) -> float:
        """Judged by the disk, since uv tells no progress to a pipe."""
        used_gb = (self._free_bytes - shutil.disk_usage(self._environment.folder).free) / 1e9
        return min(max(used_gb / self._needed_gb, 0), 0.95)

    def start(self, source: Source) -> None:
        environment = self._environment = own_environment()
        anew = not self.is_update or source.wheels is not None  # they may be for another Python
        steps = environment.steps(
            source,
            anew=anew,
            # `sys.executable` is Slicer's launcher, whose child would outlive a kill.
            slicer_python=shutil.which("python-real") or sys.executable,
            slicer_variables=dict(os.environ),
            outside_variables=outside_variables(isolated=True),
        )
        environment.folder.mkdir(parents=True, exist_ok=True)
        self._free_bytes = shutil.disk_usage(environment.folder).free
        needed_gb = self._needed_gb = environment.build_from(source).disk_gb
        if anew and not environment.python.exists() and self._free_bytes < needed_gb * 1e9:
            raise LungCADError(
                f"The installation needs about {needed_gb} GB, but the disk of {environment.folder} "
                f"has {self._free_bytes / 1e9:.1f} GB free."
            )
        environment.mark_unfinished(anew=anew)
        self._steps, self.failure, self.lacks_torch_index = steps, "", False
        self._run_next()

    def cancel(self) -> None:
        """What has been downloaded is kept for the next attempt."""
        self._stop_process()
        self._steps, self.failure = [], ""
        self.is_repair = self.lacks_torch_index = False

    def _run_next(self) -> None:
        step, self._output = self._steps[0], b""
        self._process = ChildProcess(
            step.command, step.variables, self._read, self._read, self._end
        )
        self.on_change()

    def _read(self, data: bytes) -> None:
        self._output += data

    def _stop_process(self) -> None:
        process, self._process = self._process, None
        if process:
            process.stop()

    def _end(self, status: int | None) -> None:
        self._stop_process()
        step = self._steps.pop(0)
        if status != 0:
            self._fail(step, status)
        elif self._steps:
            self._run_next()
        else:
            self._environment.mark_current()
            self.cancel()
            self.on_done()

    def _fail(self, step: Step, status: int | None) -> None:
        lines = [line.strip() for line in self._output.decode(errors="replace").splitlines()]
        said = [line for line in lines if line and not line.startswith(("Download", "Using "))]
        cause = "\n".join(said[-CAUSE_LINES:]) or f"It stopped with status {status}."
        if status is None:
            cause = f"{step.command[0]} cannot be started."
        self._steps = []
        self.failure = f"{step.title} failed.\n{cause}\n{step.advice}".strip()
        self.lacks_torch_index = any(TORCH_INDEX in line for line in said)
        self.on_change()
