"""Script the module from Slicer's Python console."""

import datetime
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from LungCADLib.common.errors import ComparisonError, LungCADError
from LungCADLib.findings import editing, statements
from LungCADLib.findings.clinical import Context
from LungCADLib.findings.findings import Findings, Status
from LungCADLib.findings.nodule import Review
from LungCADLib.findings.record import Record
from LungCADLib.reports.options import Exported
from LungCADPanel.presenter.exporting import export
from LungCADPanel.presenter.priors import PriorChooser
from LungCADPanel.presenter.reading import Reading
from LungCADPanel.presenter.review import ReviewActions
from LungCADPanel.presenter.session import Session
from LungCADPanel.scene.coordinates import Node, from_world
from LungCADPanel.settings import Settings


class LungCADLogic(ScriptedLoadableModuleLogic):
    """What a reader does in the panel, as calls. The panel and the scene follow, and undo works.

    Each call is about the chosen volume. It waits for the background process while Slicer stays
    responsive, returns the findings unless it says otherwise, and raises `LungCADError` if it cannot be done.

    Example:
        >>> logic = slicer.util.getModuleLogic("LungCAD")
        >>> findings = logic.analyze(slicer.util.getNode("CT"))
        >>> logic.accept(*(nodule.id for nodule in findings.nodules))
        >>> logic.finalise("A. Reader")
        >>> logic.export("results")
    """

    def __init__(self) -> None:
        ScriptedLoadableModuleLogic.__init__(self)
        self._chooser: PriorChooser | None = None

    @property
    def findings(self) -> Findings:
        """Those of the chosen volume, with any edits that were made in the scene."""
        self._session.catch_up()
        return self._reading.findings

    def choose(self, volume: Node) -> Findings:
        """Turn to a volume of the scene."""
        return self._do(lambda: self._session.choose_volume(volume))

    def analyze(self, volume: Node | None = None, *, thorough: bool = False) -> Findings:
        """Search a volume, by default the chosen one. The reader's work on it is kept."""
        if volume:
            self.choose(volume)
        findings = self._do(lambda: self._reading.case.analyze(thorough=thorough))
        if findings.status is Status.FAILED:
            raise LungCADError(findings.failure)
        return findings

    def add_nodule(self, point_ras: Sequence[float]) -> Findings:
        """Outline the nodule at a point, given in Slicer's world coordinates."""
        point = from_world(self._reading.volume.node, point_ras)
        return self._edit(lambda record: editing.with_point(record, point))

    def accept(self, *ids: int) -> Findings:
        """Accept the nodules with these numbers."""
        return self._edit(lambda record: statements.reviewed(record, ids, Review.ACCEPTED))

    def reject(self, *ids: int) -> Findings:
        """Reject the nodules with these numbers."""
        return self._edit(lambda record: statements.reviewed(record, ids, Review.REJECTED))

    def confirm(self, *ids: int) -> Findings:
        """Confirm what these nodules are suggested to look like."""
        return self._edit(lambda record: statements.confirmed(record, ids))

    def override(self, nodule_id: int, **said: object) -> Findings:
        """Say what a nodule is, as in `override(2, type="part-solid")`. None takes it back."""
        return self._edit(lambda record: statements.overridden(record, nodule_id, said))

    def state(self, *, date: datetime.date | None = None, **context: Any) -> Findings:
        """State the scan's date, or fields of its `Context`, as in `state(setting="baseline")`."""
        return self._edit(lambda record: record.stating(Context(**context), date))

    def compare(self, prior: Node | str | Path, *, same_patient: bool = False) -> Findings:
        """Compare with a volume of the scene, which is analysed if need be, or a results folder.

        Args:
            same_patient: Compare even though the scans name different patients.
        """
        chooser = self._chooser = self._chooser or PriorChooser(self._session)
        if isinstance(prior, str | Path):
            self._do(lambda: chooser.add_results(Path(prior)))
        else:
            self._do(lambda: chooser.add_volume(prior))
        while question := chooser.question:
            if question.undated or not same_patient:
                chooser.give_up()
                raise ComparisonError(f"The prior was not added. {question.text}")
            self._do(chooser.answer)
        return self.findings

    def finalise(self, reader: str | None = None) -> Findings:
        """Sign the exam, once every finding is reviewed. The default name is that of Settings."""
        name = reader or Settings.load().reader
        return self._do(lambda: ReviewActions(self._session).finalise(name))

    def undo(self) -> Findings:
        """Take back the last decision."""
        return self._do(lambda: self._reading.case.undo())

    def redo(self) -> Findings:
        """Make it again."""
        return self._do(lambda: self._reading.case.redo())

    def open(self, folder: str | Path) -> Findings:
        """Put a results folder's findings on the chosen volume."""
        return self._do(lambda: self._session.open_results(Path(folder)))

    def save(self, folder: str | Path) -> Findings:
        """Write a results folder."""
        return self._do(lambda: self._reading.save(Path(folder)))

    def export(self, folder: str | Path, **options: Any) -> Exported:
        """Write a results folder with its reports, and give their paths.

        Args:
            options: `anonymous`, `detailed` or `radiomics`. The rest come from Settings.
        """
        session, done = self._session, list[Exported]()
        wanted = replace(session.site_options, **options)
        self._do(lambda: export(session, Path(folder), wanted, done.append, session.fail))
        return done[0]

    @property
    def _session(self) -> Session:
        return slicer.util.getModuleWidget("LungCAD").panel.session

    @property
    def _reading(self) -> Reading:
        return self._session.working_reading()

    def _edit(self, change: Callable[[Record], Record]) -> Findings:
        return self._do(lambda: self._reading.case.edit(change(self._reading.record)))

    def _do(self, action: Callable[[], object]) -> Findings:
        session = self._session
        session.act(action)
        while not session.worker.is_idle:
            if session.worker.is_held:
                cause = "LungCAD's packages are not installed. Press Analyze once, and accept."
                session.worker.give_up(cause)
                raise LungCADError(cause)
            slicer.app.processEvents()
            time.sleep(0.005)
        if session.failure:
            raise LungCADError(session.failure)
        return self.findings
