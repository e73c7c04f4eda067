"""Opening and saving results folders."""

from pathlib import Path

import qt

from LungCADPanel.presenter.reading import Reading
from LungCADPanel.presenter.session import Session
from LungCADPanel.settings import remember_results_folder
from LungCADPanel.widgets import parts


def ask_for_folder(parent: parts.Widget, title: str) -> Path | None:
    chosen = qt.QFileDialog.getExistingDirectory(parent, title)
    return Path(chosen) if chosen else None


def save_results(reading: Reading, folder: Path) -> None:
    reading.save(folder)
    remember_results_folder(reading.findings.source.acquisition.series_uid, folder)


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
            assert self._session.reading is not None
            remember_results_folder(
                self._session.reading.findings.source.acquisition.series_uid, folder
            )

    def _on_save(self) -> None:
        if (folder := ask_for_folder(self.widget, "Save the results in")) and self._session.reading:
            save_results(self._session.reading, folder)
            self._session.say(f"Saved in {folder}.")
