"""Buttons and keys for going through the nodules and correcting them."""

from collections.abc import Callable

import qt

from LungCADLib.findings.labels import segment_id
from LungCADLib.findings.nodule import Review
from LungCADPanel.presenter.review import ReviewActions
from LungCADPanel.presenter.session import Session
from LungCADPanel.settings import Settings
from LungCADPanel.widgets import parts
from LungCADPanel.widgets.segment_editor import SegmentEditor

TOGGLES = ("whole", "core", "hide", "mip", "heat", "lobes")


class ReviewBar:
    def __init__(
        self,
        session: Session,
        actions: ReviewActions,
        guard: parts.Guard,
        window: parts.Widget,
        order: Callable[[], list[int]],
    ) -> None:
        """Keys work anywhere in `window`, so the pointer can stay on the images."""
        self._session, self._guard, self._window = session, guard, window
        self._editor = SegmentEditor(session.scene, lambda key: guard(lambda: self._turn_to(key))())
        self._editing: str | None = None  # "whole" or "core"
        self._shortcuts: list[parts.Widget] = []
        self._buttons: dict[str, parts.Widget] = {}
        add = self._add
        rows = [
            parts.row(
                add(
                    "previous",
                    "Previous",
                    "P",
                    "Previous nodule",
                    lambda: actions.step(order(), -1),
                ),
                add("next", "Next", "N", "Next nodule", lambda: actions.step(order(), 1)),
                add(
                    "accept",
                    "Accept",
                    "A",
                    "Accept the selection",
                    lambda: actions.mark(Review.ACCEPTED, order()),
                ),
                add(
                    "reject",
                    "Reject",
                    "X",
                    "Reject the selection",
                    lambda: actions.mark(Review.REJECTED, order()),
                ),
                add(
                    "reset",
                    "Unreview",
                    "U",
                    "Mark as unreviewed",
                    lambda: actions.mark(Review.UNREVIEWED, order()),
                ),
                add(
                    "confirm_looks",
                    "Confirm",
                    "C",
                    "Confirm what the selection looks like",
                    actions.confirm_suggestions,
                ),
            ),
            parts.row(
                add("add", "Add nodule", "D", "Then click on the nodule", actions.start_adding),
                add(
                    "whole",
                    "Edit outline",
                    "E",
                    "Paint or erase the outline",
                    lambda: self._edit("whole"),
                ),
                add(
                    "core",
                    "Edit core",
                    "",
                    "Paint or erase the solid core",
                    lambda: self._edit("core"),
                ),
                add("merge", "Merge", "", "Join the selected findings", actions.merge),
                add("split", "Split", "", "Part the finding at its gap or waist", actions.split),
                add(
                    "finalise",
                    "Finalise",
                    "F",
                    "Sign the exam, once every finding is reviewed",
                    lambda: actions.finalise(Settings.load().reader),
                ),
            ),
            parts.row(
                add("undo", "Undo", "Ctrl+Z", "Undo", actions.undo),
                add("redo", "Redo", "Ctrl+Y", "Redo", actions.redo),
                add(
                    "hide",
                    "Hide overlays",
                    "H",
                    "Hide every mark and outline",
                    self._toggle_overlays,
                ),
                add("mip", "MIP", "M", "Thin-slab maximum intensity projection", self._toggle_mip),
                add(
                    "heat",
                    "Heat map",
                    "G",
                    "Grad-CAM: where the score comes from",
                    self._toggle_heat_map,
                ),
                add("lobes", "Lobes", "L", "The lobes and the central airways", self._toggle_lobes),
            ),
        ]
        for name in TOGGLES:
            self._buttons[name].setCheckable(True)
        self.widget = parts.column(*rows, self._editor.widget)

    def set_active(self, active: bool) -> None:
        """Keys and the editor's effects belong to LungCAD only while its panel shows."""
        for shortcut in self._shortcuts:
            shortcut.setEnabled(active)
        if not active:
            self._editing = None
            self.refresh()

    def close(self) -> None:
        self._editor.stop()
        for shortcut in self._shortcuts:
            shortcut.setEnabled(False)
            shortcut.deleteLater()

    def refresh(self) -> None:
        session, reading = self._session, self._session.reading
        selected = reading.selected if reading else []
        nodule = selected[0] if selected and selected[0].review is not Review.REJECTED else None
        has_rows = bool(reading and reading.findings.shown)
        enabled = {
            **dict.fromkeys(("previous", "next"), has_rows),
            **dict.fromkeys(("accept", "reject", "reset"), bool(selected)),
            **dict.fromkeys(("whole", "split"), nodule is not None),
            "add": session.volume is not None,
            "core": bool(nodule and nodule.solid_core),
            "merge": len(selected) > 1,
            "confirm_looks": bool(
                reading
                and any(
                    one.reader.confirming(reading.findings.suggestions(one)) != one.reader
                    for one in selected
                )
            ),
            "finalise": bool(reading and not reading.report().signature),
            "lobes": bool(reading and reading.findings.lungs and reading.findings.lungs.parts),
            "undo": bool(reading and reading.case.history.undoable),
            "redo": bool(reading and reading.case.history.redoable),
        }
        for name, is_enabled in enabled.items():
            self._buttons[name].setEnabled(is_enabled)
        if reading and nodule and self._editing and enabled[self._editing]:
            key = segment_id(nodule.id, of_core=self._editing == "core")
            self._editor.edit(reading.nodes.segments.node, reading.volume.node, key)
        else:
            self._editing = None
            self._editor.stop()
        checked = {
            "hide": not session.overlays_visible,
            "mip": session.views.shows_mip,
            "heat": session.heat_map_visible,
            "lobes": session.lobes_visible,
        }
        for name in TOGGLES:
            self._buttons[name].setChecked(checked.get(name, name == self._editing))

    def _add(self, name: str, text: str, key: str, tip: str, action: parts.Action) -> parts.Widget:
        button = parts.button(name, text, f"{tip} ({key})" if key else tip, self._guard(action))
        self._buttons[name] = button
        if key:
            shortcut = qt.QShortcut(self._window)
            shortcut.setKey(qt.QKeySequence(key))
            shortcut.connect("activated()", lambda: button.click())
            self._shortcuts.append(shortcut)
        return button

    def _edit(self, part: str) -> None:
        self._editing = None if part == self._editing else part
        self._session.overlays_visible = True
        self._session.refresh()

    def _turn_to(self, key: str) -> None:
        reading = self._session.reading
        if reading and (part := reading.nodes.segments.part_of(key, reading.findings)):
            nodule_id, of_core = part
            self._editing = "core" if of_core else "whole"
            self._session.select([nodule_id], jump=[nodule_id] != reading.selection[:1])

    def _toggle_overlays(self) -> None:
        self._session.overlays_visible = not self._session.overlays_visible
        self._session.refresh()

    def _toggle_heat_map(self) -> None:
        self._session.heat_map_visible = not self._session.heat_map_visible
        self._session.refresh()

    def _toggle_lobes(self) -> None:
        self._session.lobes_visible = not self._session.lobes_visible
        self._session.refresh()

    def _toggle_mip(self) -> None:
        self._session.views.set_mip(not self._session.views.shows_mip)
        self.refresh()
