"""The worker as a QProcess."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import qt
import slicer

import LungCADLib
from LungCADPanel.settings import Settings

# Loads the engine from this extension, without putting the extension's neighbours on the path.
BOOTSTRAP = (
    "import sys; sys.path.insert(0, sys.argv.pop(1)); import LungCADLib; del sys.path[0]; "
    "from LungCADLib.cli.main import main; main()"
)
KEPT_ERROR_BYTES = 2000


def defer(function: Callable[[], None]) -> None:
    qt.QTimer.singleShot(0, function)


class WorkerProcess:
    def __init__(
        self,
        arguments: list[str],
        on_output: Callable[[bytes], None],
        on_end: Callable[[str], None],
    ) -> None:
        self._on_output, self._on_end = on_output, on_end
        self._errors = b""
        self._is_stopped = False
        settings = Settings.load()
        # `sys.executable` is Slicer's launcher, whose child would outlive a kill.
        self._python = settings.python or shutil.which("python-real") or sys.executable
        if settings.models:
            arguments = [*arguments, "--models", settings.models]
        self._process = qt.QProcess()
        self._process.setProcessEnvironment(_environment(foreign=bool(settings.python)))
        self._slots = {
            "readyReadStandardOutput()": self._read_output,
            "readyReadStandardError()": self._read_errors,
            "finished(int,QProcess::ExitStatus)": self._finished,
            "errorOccurred(QProcess::ProcessError)": self._failed,
        }
        for signal, slot in self._slots.items():
            self._process.connect(signal, slot)
        engine_parent = str(Path(LungCADLib.__file__).parents[1])
        self._process.start(
            self._python, ["-P", "-u", "-c", BOOTSTRAP, engine_parent, "worker", *arguments]
        )

    def write(self, data: bytes) -> None:
        self._process.write(qt.QByteArray(data))

    def stop(self) -> None:
        self._is_stopped = True
        for signal, slot in self._slots.items():
            self._process.disconnect(signal, slot)
        self._process.kill()
        self._process.waitForFinished(3000)

    def _read_output(self) -> None:
        self._on_output(self._process.readAllStandardOutput().data())

    def _read_errors(self) -> None:
        self._errors = (self._errors + self._process.readAllStandardError().data())[
            -KEPT_ERROR_BYTES:
        ]

    def _finished(self, status: int, *_: object) -> None:
        self._read_errors()
        last_words = self._errors.decode(errors="replace").strip().rpartition("\n")[2]
        self._end(
            f"The background process stopped (status {status}), perhaps for lack of memory. {last_words}"
        )

    def _failed(self, error: int) -> None:
        if error == qt.QProcess.FailedToStart:  # any other error is followed by `finished`
            self._end(
                f"The worker's Python, {self._python}, cannot be started. Check it under Settings."
            )

    def _end(self, cause: str) -> None:
        # Later, since this may be within `start`, and the client will drop this very process.
        defer(lambda: None if self._is_stopped else self._on_end(cause.strip()))


def _environment(*, foreign: bool) -> qt.QProcessEnvironment:
    """Slicer's own Python needs Slicer's library paths; any other would be broken by them."""
    environment = qt.QProcessEnvironment()
    for name, value in (slicer.util.startupEnvironment() if foreign else os.environ).items():
        if name != "ITK_AUTOLOAD_PATH":  # Slicer's ITK plug-ins clash with SimpleITK's own ITK
            environment.insert(name, value)
    environment.insert("PYTHONUTF8", "1")
    return environment
