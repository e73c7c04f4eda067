"""Opening and saving results folders."""

from pathlib import Path

import qt

from LungCADPanel.presenter.session import Session
from LungCADPanel.settings import remember_results_folder
from LungCADPanel.widgets import parts


def ask_for_folder(parent: parts.Widget, title: str) -> Path | None:
    chosen = qt.QFileDialog.getExistingDirectory(parent, title)
    return Path(chosen) if chosen else None


class FilesBar:
    def __init__(self, session: Session, guard: parts.Guard) -> None:
        self._session = session
        self._open = parts.button(
            "open", "Open results…", "Open a results folder on this volume", guard(self._on_open)
        )
        self._save = parts.button(
            "save", "Save results…", "Write a results folder", guard(self._on_save)
        )
        self.widget = parts.row(self._open, self._save)

    def refresh(self) -> None:
        self._open.setEnabled(self._session.volume is not None)
        self._save.setEnabled(self._session.reading is not None)

    def _on_open(self) -> None:
        if folder := ask_for_folder(self.widget, "Open a results folder"):
            self._session.open_results(folder)
            self._remember(folder)

    def _on_save(self) -> None:
        if (folder := ask_for_folder(self.widget, "Save the results in")) and self._session.reading:
            self._session.reading.save(folder)
            self._remember(folder)
            self._session.say(f"Saved in {folder}.")

    def _remember(self, folder: Path) -> None:
        if reading := self._session.reading:
            remember_results_folder(reading.findings.source.acquisition.series_uid, folder)
