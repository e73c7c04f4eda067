"""What a reader can do with the selected nodules."""

from dataclasses import replace
from typing import Any

import numpy as np

from LungCADLib.api.finalising import finalised
from LungCADLib.common.errors import LungCADError, NotReadyError
from LungCADLib.findings import editing, statements
from LungCADLib.findings.nodule import Review
from LungCADLib.reports.key_images import LUNG_WINDOW
from LungCADPanel.presenter.reading import Reading
from LungCADPanel.presenter.session import Session
from LungCADPanel.scene.coordinates import Node
from LungCADPanel.scene.display import Editing
from LungCADPanel.scene.views import start_placing

UNMOVED_MM = 0.5


class ReviewActions:
    def __init__(self, session: Session) -> None:
        self._session = session

    def analyze(self, volume: Node | None = None, *, thorough: bool = False) -> None:
        """The first finding comes up by itself, unless the reader has moved the views meanwhile."""
        session = self._session
        reading, centers = session.working_reading(volume), session.views.centers

        def go_to_first() -> None:
            is_waiting = session.editing is Editing.NOTHING and np.allclose(
                session.views.centers, centers, atol=UNMOVED_MM
            )
            if is_waiting and session.reading is reading and not reading.selected:
                nodules = reading.findings.nodules
                if unreviewed := [one.id for one in nodules if one.review is Review.UNREVIEWED]:
                    session.select(unreviewed[:1])
                else:
                    session.set_window(LUNG_WINDOW)

        reading.case.analyze(thorough=thorough, then=go_to_first)

    def state(self, **context: Any) -> None:
        """Set fields of the exam's `Context`."""
        case = self._session.working_reading().case
        case.edit(case.record.deciding(context=replace(case.findings.context, **context)))

    def step(self, order: list[int], by: int) -> None:
        """Go to the next or previous nodule of `order`, which is the table's."""
        if (reading := self._session.reading) and order:
            current = reading.current
            place = order.index(current.id) + by if current and current.id in order else min(by, 0)
            self._session.select([order[place % len(order)]])

    def mark(self, review: Review, order: list[int]) -> None:
        """Accept or reject the selection, then go to the next unreviewed nodule, if there is one."""
        reading = self._with_selection()
        last = order.index(reading.selected[-1].id)
        ids = [nodule.id for nodule in reading.selected]
        reading.case.edit(statements.reviewed(reading.record, ids, review))
        waiting = [
            key
            for key in order[last + 1 :] + order[:last]
            if reading.findings.nodule(key).review is Review.UNREVIEWED
        ]
        if waiting and review is not Review.UNREVIEWED:
            self._session.select(waiting[:1])

    def confirm_suggestions(self) -> None:
        reading = self._with_selection()
        reading.case.edit(
            statements.confirmed(reading.record, [one.id for one in reading.selected])
        )

    def finalise(self, reader: str | None) -> None:
        """Sign the exam, or else go to the first finding that is still unreviewed."""
        reading = self._session.working_reading()
        if reading.case.progress:
            raise NotReadyError("The analysis is still running.")
        try:
            reading.case.edit(
                finalised(reading.record, reader, self._session.site_options.guideline)
            )
        except NotReadyError as error:
            if error.unreviewed:
                self._session.select([error.unreviewed[0]])
            raise

    def start_adding(self) -> None:
        reading = self._session.working_reading()
        reading.case.warm_up()
        self._session.overlays_visible = True
        self._session.editing = Editing.NOTHING  # or the brush would take the click
        self._session.refresh()
        start_placing(reading.nodes.points.node)

    def merge(self) -> None:
        reading = self._with_selection()
        merged = editing.merge(reading.selected, reading.case.hu)
        reading.case.edit_nodules(merged)
        self._session.select([merged[0].id], jump=False)

    def split(self) -> None:
        reading = self._with_selection()
        reading.case.edit_nodules(editing.split(reading.selected[0], reading.case.hu))

    def set_min_score(self, min_score: float) -> None:
        if reading := self._session.reading:
            reading.case.set(reading.record.with_min_score(min_score))

    def undo(self) -> None:
        if reading := self._session.reading:
            reading.case.undo()

    def redo(self) -> None:
        if reading := self._session.reading:
            reading.case.redo()

    def _with_selection(self) -> Reading:
        reading = self._session.reading
        if not (reading and reading.selected):
            raise LungCADError("Select a nodule first.")
        return reading
