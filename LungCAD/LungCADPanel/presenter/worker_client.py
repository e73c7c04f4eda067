"""The panel's side of the worker: requests, replies, and what happens when it dies."""

import contextlib
import itertools
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from LungCADLib.api.tasks import Task
from LungCADLib.common.errors import ResultsError
from LungCADLib.common.progress import OnProgress, unreported
from LungCADLib.imaging.geometry import Array
from LungCADLib.storage.codec import decode
from LungCADLib.worker import protocol


class Process(Protocol):
    """A child process. Its callbacks come on the main thread, and never after `stop`."""

    def write(self, data: bytes) -> None: ...

    def stop(self) -> None: ...


# Takes the worker's further arguments, a callback for its output, and one for why it ended.
Launch = Callable[[list[str], Callable[[bytes], None], Callable[[str], None]], Process]


@dataclass
class _Open:
    request: Task
    on_result: Callable[[Any], None]
    on_error: Callable[[str], None]
    on_progress: OnProgress
    was_resent: bool = False


class WorkerClient:
    """Starts the worker on the first request, and again after it has died. Until it is
    installed, requests are held: `restart` sends them on, and `give_up` fails them."""

    def __init__(self, launch: Launch, is_installed: Callable[[], bool]) -> None:
        self.on_held: Callable[[], None] = lambda: None
        # Lets edits that are still only in the scene withdraw a request before it is answered.
        self.around_reply: Callable[[], AbstractContextManager[None]] = contextlib.nullcontext
        self._launch, self._is_installed = launch, is_installed
        self._process: Process | None = None
        self._output = b""
        self._open: dict[int, _Open] = {}
        self._ids = itertools.count(1)
        self._scratch: Path | None = None

    @property
    def is_idle(self) -> bool:
        return not self._open

    @property
    def is_running(self) -> bool:
        return self._process is not None

    @property
    def is_held(self) -> bool:
        return bool(self._open) and self._process is None

    def new_stem(self) -> str:
        """A name for a volume that the panel and the worker share."""
        return str(self._scratch_folder() / f"{protocol.SHARED_PREFIX}{next(self._ids)}")

    def share(self, values: Array, scan: protocol.SharedScan) -> str:
        """Put a volume where the worker can read it; the result names it in requests."""
        stem = Path(self.new_stem())
        try:
            scan.write(values, stem)
        except OSError as error:
            self.unshare(str(stem))
            raise ResultsError(f"The scan cannot be copied to {stem.parent}: {error}.") from error
        return str(stem)

    def unshare(self, stem: str) -> None:
        protocol.sweep(Path(stem).parent, Path(stem).name)

    def send(
        self,
        request: Task,
        on_result: Callable[[Any], None],
        on_error: Callable[[str], None],
        on_progress: OnProgress = unreported,
    ) -> int:
        """Exactly one of `on_result` and `on_error` is called later, unless this is cancelled."""
        request_id = next(self._ids)
        self._open[request_id] = _Open(request, on_result, on_error, on_progress)
        self._write(request_id)
        return request_id

    def cancel(self, request_id: int) -> None:
        if self._open.pop(request_id, None) and self._process:
            self._process.write(protocol.request_line(request_id, None))

    def restart(self) -> None:
        """Hand the open requests to a new worker, as after a change of settings."""
        self._stop()
        if not self._open:
            return
        if not self._is_installed():
            self.on_held()
            return
        self._output = b""
        arguments = ["--scratch", str(self._scratch_folder())]
        self._process = self._launch(arguments, self._on_output, self._on_end)
        for request_id in self._open:
            self._write(request_id)

    def give_up(self, cause: str) -> None:
        while self.is_held:
            self._open.pop(next(iter(self._open))).on_error(cause)

    def close(self) -> None:
        self._open.clear()
        self._stop()
        if self._scratch:
            protocol.sweep(self._scratch)
            self._scratch = None

    def _scratch_folder(self) -> Path:
        self._scratch = self._scratch or Path(tempfile.mkdtemp(prefix="lungcad-"))
        return self._scratch

    def _write(self, request_id: int) -> None:
        if self._process:
            self._process.write(protocol.request_line(request_id, self._open[request_id].request))
        else:
            self.restart()

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.stop()

    def _on_output(self, data: bytes) -> None:
        *lines, self._output = (self._output + data).split(b"\n")
        if not (messages := list(filter(None, map(protocol.from_line, lines)))):
            return
        with self.around_reply():  # so replies that come together are drawn once
            for message in messages:
                if message["id"] in self._open:
                    self._deliver(message)

    def _deliver(self, message: dict[str, Any]) -> None:
        waiting = self._open[message["id"]]
        if "progress" in message:
            with contextlib.suppress(ValueError):
                waiting.on_progress(*decode(tuple[str, float], message["progress"]))
            return
        del self._open[message["id"]]
        if "error" in message:
            waiting.on_error(str(message["error"]))
            return
        try:
            result = decode(waiting.request.result, message.get("result"))
        except ValueError as error:
            waiting.on_error(f"The worker's answer cannot be read ({error}).")
        else:
            waiting.on_result(result)

    def _on_end(self, cause: str) -> None:
        """A long job may well be what killed the worker, so only quick ones are tried again."""
        self._stop()
        orphans, self._open = self._open, {}
        failed = []
        for request_id, waiting in orphans.items():
            if waiting.request.is_long or waiting.was_resent:
                failed.append(waiting)
            else:
                waiting.was_resent = True
                self._open[request_id] = waiting
                self._write(request_id)
        for waiting in failed:
            waiting.on_error(cause)
