"""One scan's findings, their history, and the worker's part in keeping them complete."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from LungCADLib.findings import editing
from LungCADLib.findings.findings import Findings, PendingPoint, Status
from LungCADLib.findings.nodule import Nodule
from LungCADLib.imaging.geometry import AXIAL_AXES, Array, Point, Volume
from LungCADLib.worker import protocol
from LungCADPanel.presenter.history import History
from LungCADPanel.presenter.needs import Need, needs_of
from LungCADPanel.presenter.worker_client import WorkerClient

UNIDENTIFIED = ""  # the pixel hash until the worker has read the scan


class LoadedScan(Protocol):
    """The volume that a case is about."""

    def voxels(self) -> Volume: ...

    def for_sharing(self) -> tuple[Array, protocol.SharedScan]: ...


@dataclass(frozen=True)
class Progress:
    stage: str
    fraction: float


@dataclass(frozen=True)
class Listener:
    on_change: Callable[["Case"], None]
    on_progress: Callable[[], None]
    on_message: Callable[[str], None]
    on_pointed_at: Callable[["Case", int], None]
    case_of: Callable[[Findings], "Case | None"]  # for a prior whose scan is in the scene


class Case:
    """After every change the case works out what its findings lack and asks for that, and
    withdraws what they no longer lack. So a stale answer is never applied, and undo, a reopened
    scene and a dead worker need no care of their own."""

    def __init__(
        self, findings: Findings, scan: LoadedScan, worker: WorkerClient, listener: Listener
    ) -> None:
        self.findings = findings
        self.history = History()
        self.progress: Progress | None = None
        self._scan = scan
        self._worker = worker
        self.listener = listener
        self._shared: str | None = None
        self._analysis: int | None = None
        self._asked: dict[Hashable, int] = {}
        self._failed: set[Hashable] = set()
        self._wants_worker = False
        self._is_warm = False

    @property
    def hu(self) -> Volume:
        return Volume(self._scan.voxels().turned_towards(AXIAL_AXES).values, self.findings.grid)

    @property
    def shared_scan(self) -> str:
        self._shared = self._shared or self._worker.share(*self._scan.for_sharing())
        return self._shared

    def set(self, findings: Findings) -> None:
        """Take a change that is not the reader's to undo."""
        cored = [
            nodule.with_core_if_needed(self.hu)
            for nodule in findings.all_nodules
            if nodule.lacks_core
        ]
        self.findings = findings.with_nodules(cored) if cored else findings
        self.listener.on_change(self)
        self.ask_for_what_is_missing()

    def edit(self, findings: Findings) -> None:
        self.history.record(self.findings, findings)
        self._failed.clear()
        self.set(findings)

    def edit_nodules(self, nodules: Iterable[Nodule]) -> None:
        self.edit(self.findings.with_nodules(nodules))

    def undo(self) -> None:
        if pending := self.findings.pending_points:
            self.set(replace(self.findings, pending_points=pending[:-1]))
        else:
            self.set(self.history.undo(self.findings))

    def redo(self) -> None:
        self.set(self.history.redo(self.findings))

    def point_at(self, point_lps_mm: Point, moves: int | None = None) -> None:
        """Add the nodule at a point, or move one there."""
        if not self.findings.grid.contains(point_lps_mm):
            self.listener.on_message("That point lies outside the scan.")
            self.set(self.findings)
            return
        kept = (one for one in self.findings.pending_points if moves is None or one.moves != moves)
        self._failed.clear()
        self.set(replace(self.findings, pending_points=(*kept, PendingPoint(point_lps_mm, moves))))

    def warm_up(self) -> None:
        """Have the worker read the scan now, so that the first click is quick."""
        self._wants_worker = True
        self._failed.clear()
        self.ask_for_what_is_missing()

    def analyze(self, *, thorough: bool = False) -> None:
        self.cancel()
        self.warm_up()
        request = protocol.Analyze(self.shared_scan, thorough)
        self._analysis = self._worker.send(
            request, self._on_analysed, self._on_failed, self._on_progress
        )
        self._on_progress("Starting", 0.0)

    def cancel(self) -> None:
        if self._analysis is not None:
            self._worker.cancel(self._analysis)
            self._end_analysis()

    def close(self) -> None:
        self.cancel()
        for request_id in self._asked.values():
            self._worker.cancel(request_id)
        self._asked.clear()
        if self._shared:
            self._worker.unshare(self._shared)
            self._shared = None

    def ask_for_what_is_missing(self) -> None:
        needs = list(needs_of(self))
        if (needs or self._wants_worker) and not self._is_warm:
            describe = Need(
                "description", lambda: protocol.Describe(self.shared_scan), self._on_described, ""
            )
            needs.insert(0, describe)
        for key in self._asked.keys() - {need.key for need in needs}:
            self._worker.cancel(self._asked.pop(key))
        for need in needs:
            if need.key not in self._asked and need.key not in self._failed:
                on_result, on_error = partial(self._answered, need), partial(self._refused, need)
                self._asked[need.key] = self._worker.send(need.request(), on_result, on_error)

    def _answered(self, need: Need, result: Any) -> None:
        del self._asked[need.key]
        need.on_result(result)

    def _refused(self, need: Need, cause: str) -> None:
        del self._asked[need.key]
        self._failed.add(need.key)  # until the reader acts again
        self.listener.on_message(f"{need.failure} {cause}".strip())

    def _on_described(self, blank: Findings) -> None:
        self._is_warm = True
        findings = self.findings
        if findings.pixel_hash == UNIDENTIFIED:
            findings = replace(
                findings, source=blank.source, pixel_hash=blank.pixel_hash, models=blank.models
            )
        self.set(findings.for_scorer(blank.models["malignancy"], blank.score_basis))

    def _on_progress(self, stage: str, fraction: float) -> None:
        self.progress = Progress(stage, fraction)
        self.listener.on_progress()

    def _on_analysed(self, fresh: Findings) -> None:
        self._end_analysis()
        self.history.redoable.clear()
        self.set(editing.keeping_readers_work(self.findings, fresh))

    def _on_failed(self, cause: str) -> None:
        self._end_analysis()
        if self.findings.status is Status.COMPLETE:
            self.listener.on_message(
                f"Analysing again failed, so the earlier results stand. {cause}"
            )
        else:
            self.set(replace(self.findings, status=Status.FAILED, failure=cause))

    def _end_analysis(self) -> None:
        self._analysis = self.progress = None
        self.listener.on_progress()
