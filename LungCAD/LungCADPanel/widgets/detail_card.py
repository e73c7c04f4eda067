"""The selected nodule: its pictures, its facts, and what the reader says of it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from LungCADLib.findings.clinical import BenignFeature, NoduleType
from LungCADLib.findings.labels import nodule_name
from LungCADLib.findings.nodule import Nodule
from LungCADLib.imaging.anatomy import Lobe
from LungCADLib.reports import wording
from LungCADLib.reports.growth_wording import history_facts
from LungCADLib.reports.key_images import heat_map_planes, planes_of, three_planes
from LungCADPanel.presenter.reading import Reading
from LungCADPanel.presenter.session import Session
from LungCADPanel.widgets import parts

THUMBNAIL_PIXELS = 140
YES_OR_NO = [("not assessed", None), ("yes", True), ("no", False)]
# Each field's name, its title, and its options.
Fields = list[tuple[str, str, Sequence[tuple[str, Any]]]]
OVERRIDES: Fields = [
    ("type", "Type", [("automatic", None), *((kind, kind) for kind in NoduleType)]),
    ("lobe", "Lobe", [("automatic", None), *((lobe.words, lobe) for lobe in Lobe)]),
    ("spiculated", "Spiculated", YES_OR_NO),
    (
        "benign_feature",
        "Benign",
        [("not confirmed", None), *((kind, kind) for kind in BenignFeature)],
    ),
]


class ReaderChoices:
    """Combo boxes for fields of the selected nodule's `ReaderInput`."""

    def __init__(
        self,
        session: Session,
        guard: parts.Guard,
        fields: Fields,
    ) -> None:
        self._session, self._guard = session, guard
        self._choices = {
            field: parts.Choice(field, options, partial(self._picked, field))
            for field, _, options in fields
        }
        self.rows = [(title, self._choices[field].widget) for field, title, _ in fields]

    def show(self, nodule: Nodule) -> None:
        for field, choice in self._choices.items():
            choice.show(getattr(nodule.reader, field))

    def _picked(self, field: str, *_: object) -> None:
        reading, value = self._session.reading, self._choices[field].value
        if reading and reading.current:
            self._guard(partial(reading.tell, reading.current.id, **{field: value}))()


class DetailCard:
    def __init__(self, session: Session, guard: parts.Guard) -> None:
        self._session = session
        self._pictured: object = None
        self._noting: tuple[Reading, int] | None = None
        self._pictures, self._facts = (
            parts.label("pictures", rich=True),
            parts.label("facts", rich=True),
        )
        self._pictures.setWordWrap(False)
        self._heat = parts.label("heat_map", rich=True)
        self._overrides = ReaderChoices(session, guard, OVERRIDES)
        self._note = parts.line_edit("note")
        self._note.connect("editingFinished()", self.keep_note)
        rows = [*self._overrides.rows, ("Note", self._note)]
        self.widget = parts.column(
            self._pictures, self._facts, parts.form(rows), parts.form([("Grad-CAM", self._heat)])
        )

    def keep_note(self) -> None:
        """Store what has been typed, on the nodule that it was typed for."""
        if self._noting and self._note.isModified():
            self._note.setModified(False)
            reading, nodule_id = self._noting
            if reading in self._session.readings.values():
                reading.tell(nodule_id, note=self._note.text)

    def refresh(self) -> None:
        reading = self._session.reading
        noting = (reading, reading.current.id) if reading and reading.current else None
        if noting != self._noting:
            self.keep_note()
            self._noting = noting
        nodule = reading.current if reading else None
        self.widget.setVisible(nodule is not None)
        if not (reading and nodule):
            return
        if self._pictured != (reading, nodule.whole, nodule.solid_core, nodule.assessment):
            self._pictured = (reading, nodule.whole, nodule.solid_core, nodule.assessment)
            self._pictures.setText(
                parts.inline_images(
                    three_planes(
                        reading.case.hu,
                        nodule,
                        THUMBNAIL_PIXELS,
                        planes_of(reading.findings.source),
                    )
                )
            )
            self._heat.setText(
                parts.inline_images(
                    heat_map_planes(
                        reading.case.hu,
                        nodule,
                        THUMBNAIL_PIXELS,
                        planes_of(reading.findings.source),
                    )
                )
            )
        heading = (nodule_name(nodule), f"{nodule.review}, {nodule.origin}")
        facts = [
            heading,
            *wording.nodule_facts(reading.findings, nodule),
            *history_facts(reading.timeline, nodule),
            *reading.advice.facts(nodule.id),
            *wording.explanation_facts(nodule),
            ("Basis", reading.findings.score_basis),
        ]
        if any(pending.moves == nodule.id for pending in reading.findings.pending_points):
            facts = [heading, ("Size", "being measured at its new place")]
        self._facts.setText(parts.facts_html(facts))
        self._overrides.show(nodule)
        if not self._note.isModified():
            self._note.setText(nodule.reader.note)
