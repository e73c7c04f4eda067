"""A program that Slicer runs in the background."""

from collections.abc import Callable, Mapping, Sequence

import qt


def defer(function: Callable[[], None]) -> None:
    qt.QTimer.singleShot(0, function)


class ChildProcess:
    """Its callbacks come on the main thread, and never after `stop`."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        on_output: Callable[[bytes], None],
        on_errors: Callable[[bytes], None],
        on_end: Callable[[int | None], None],
    ) -> None:
        """`on_end` gets the exit status, or None if the program could not be started."""
        self._on_output, self._on_errors, self._on_end = on_output, on_errors, on_end
        self._is_stopped = False
        variables = qt.QProcessEnvironment()
        for name, value in environment.items():
            variables.insert(name, value)
        self._process = qt.QProcess()
        self._process.setProcessEnvironment(variables)
        self._slots = {
            "readyReadStandardOutput()": self._read_output,
            "readyReadStandardError()": self._read_errors,
            "finished(int,QProcess::ExitStatus)": self._finished,
            "errorOccurred(QProcess::ProcessError)": self._failed,
        }
        for signal, slot in self._slots.items():
            self._process.connect(signal, slot)
        self._process.start(command[0], list(command[1:]))

    def write(self, data: bytes) -> None:
        self._process.write(qt.QByteArray(data))
        # Qt would hold it until the views are drawn, and the program could be working meanwhile.
        self._process.waitForBytesWritten(0)

    def stop(self) -> None:
        self._is_stopped = True
        for signal, slot in self._slots.items():
            self._process.disconnect(signal, slot)
        self._process.kill()
        self._process.waitForFinished(3000)

    def _read_output(self) -> None:
        def read() -> None:
            if not self._is_stopped and (data := self._process.readAllStandardOutput().data()):
                self._on_output(data)

        defer(read)  # since this may be within `write`

    def _read_errors(self) -> None:
        self._on_errors(self._process.readAllStandardError().data())

    def _finished(self, status: int, *_: object) -> None:
        self._read_errors()
        has_crashed = self._process.exitStatus() == qt.QProcess.CrashExit
        self._end(status or int(has_crashed))

    def _failed(self, error: int) -> None:
        if error == qt.QProcess.FailedToStart:  # any other error is followed by `finished`
            self._end(None)

    def _end(self, status: int | None) -> None:
        # Later, since this may be within `start`, and the owner will drop this very process.
        defer(lambda: None if self._is_stopped else self._on_end(status))
