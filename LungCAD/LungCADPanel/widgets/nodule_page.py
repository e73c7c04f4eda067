"""The selected nodule: how it was measured, its main facts, and what the reader says of it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import qt

from LungCADLib.findings.clinical import BenignFeature, NoduleType
from LungCADLib.findings.labels import nodule_name
from LungCADLib.findings.nodule import Nodule
from LungCADLib.imaging.anatomy import Lobe
from LungCADLib.reports import growth_wording, wording
from LungCADLib.reports.key_images import field_of_view_mm, focus_lps_mm, key_image, planes_of
from LungCADPanel.presenter.reading import Reading
from LungCADPanel.presenter.review import ReviewActions
from LungCADPanel.presenter.session import Session
from LungCADPanel.widgets import parts
from LungCADPanel.widgets.keys import Keys

PICTURE_PIXELS = 128
# Each field's name, its title, and its options.
Fields = list[tuple[str, str, Sequence[tuple[str, Any]]]]
OVERRIDES: Fields = [
    ("type", "Type", [("Type: automatic", None), *((kind, kind) for kind in NoduleType)]),
    ("lobe", "Lobe", [("Lobe: automatic", None), *((lobe.words, lobe) for lobe in Lobe)]),
    ("spiculated", "Margin", [("Margin?", None), ("spiculated", True), ("not spiculated", False)]),
    (
        "benign_feature",
        "Benign feature",
        [("Benign feature?", None), *((kind, kind) for kind in BenignFeature)],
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


class NodulePage:
    def __init__(
        self, session: Session, actions: ReviewActions, guard: parts.Guard, keys: Keys
    ) -> None:
        self._session = session
        self._pictured: object = None
        self._noting: tuple[Reading, int] | None = None
        self._hint, self._title = parts.label("hint"), parts.line("title", bold=True)
        self._picture, self._facts = (parts.label(one, rich=True) for one in ("picture", "facts"))
        self._picture.setFixedWidth(PICTURE_PIXELS)
        for label in (self._picture, self._facts):
            label.setAlignment(qt.Qt.AlignTop)
        self._confirm = keys.toggle(
            "confirm_looks",
            "Confirm appearance",
            "C",
            "Agree with what it is suggested to look like",
            actions.confirm_suggestions,
        )
        self._confirm.setCheckable(False)
        self._overrides = ReaderChoices(session, guard, OVERRIDES)
        self._note = parts.line_edit("note")
        self._note.setPlaceholderText("Note for the report")
        self._note.connect("editingFinished()", self.keep_note)
        self._card = parts.column(
            parts.row(self._title, self._confirm, self._note, stretch=self._note),
            parts.row(self._picture, self._facts, stretch=self._facts),
            parts.row(*(choice for _, choice in self._overrides.rows)),
        )
        self.widget = parts.column(self._hint, self._card)

    def keep_note(self) -> None:
        """Store what has been typed, on the nodule that it was typed for."""
        if self._noting and self._note.isModified():
            self._note.setModified(False)
            reading, nodule_id = self._noting
            if reading in self._session.readings.values():
                reading.tell(nodule_id, note=self._note.text)

    def follow_selection(self) -> None:
        """Whichever page shows: the note must not go to another nodule, and C is to work."""
        reading = self._session.reading
        noting = (reading, reading.current.id) if reading and reading.current else None
        if noting != self._noting:
            self.keep_note()
            self._noting = noting
        can_confirm = reading is not None and any(
            one.reader.confirming(reading.findings.suggestions(one)) != one.reader
            for one in reading.selected
        )
        self._confirm.setEnabled(can_confirm)
        self._confirm.setVisible(can_confirm)

    def refresh(self) -> None:
        reading = self._session.reading
        nodule = reading.current if reading else None
        self._card.setVisible(nodule is not None)
        parts.show_text(self._hint, "" if nodule else _hint(reading))
        if not (reading and nodule):
            return
        self._title.setText(f"{nodule_name(nodule)}, {nodule.review}")
        self._facts.setText(
            parts.facts_html(reading.unless_moving(nodule, _facts(reading, nodule)))
        )
        if self._pictured != (reading, nodule.whole, nodule.solid_core):
            self._pictured = (reading, nodule.whole, nodule.solid_core)
            center, width_mm = focus_lps_mm(nodule), field_of_view_mm(nodule)
            axial = planes_of(reading.findings.source)[0]
            picture = key_image(reading.case.hu, center, width_mm, PICTURE_PIXELS, nodule, axial)
            self._picture.setText(parts.inline_images([picture]))
        self._overrides.show(nodule)
        if not self._note.isModified():
            self._note.setText(nodule.reader.note)


def _facts(reading: Reading, nodule: Nodule) -> list[tuple[str, str]]:
    """With the latest prior alone, and the leading guideline's rule. *Details* has the rest."""
    timeline = reading.timeline
    verdict = reading.advice.category_of(nodule.id)
    rule = [(reading.advice.leading, f"{verdict.label}: {verdict.rule}")] if verdict else []
    return [
        *wording.nodule_facts(reading.findings, nodule),
        *wording.reason_facts(nodule),
        *growth_wording.updated_facts(timeline, nodule),
        *growth_wording.change_facts(timeline, nodule)[:1],
        *rule,
    ]


def _hint(reading: Reading | None) -> str:
    if reading and reading.findings.shown:
        return "Press N, or click a row, to go to a finding."
    return "To mark a nodule yourself, press D and click on it." if reading else ""
