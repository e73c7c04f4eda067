"""The worker's Python, the model folder and the thorough search."""

import qt

from LungCADLib.worker.protocol import Diagnose
from LungCADPanel.presenter.session import Session
from LungCADPanel.settings import Settings
from LungCADPanel.widgets import parts


class SettingsPage:
    def __init__(self, session: Session, guard: parts.Guard) -> None:
        self._session = session
        settings = Settings.load()
        self._python = self._line("python", settings.python, "Slicer's own")
        self._models = self._line("models", settings.models, "the shipped models")
        self._thorough = parts.check_box(
            "thorough", "Search all eight mirror images (slower)", lambda: None
        )
        self._diagnosis = parts.label("diagnosis")
        check = parts.button(
            "diagnose",
            "Check installation",
            "Show the device, versions and models",
            guard(self._diagnose),
        )
        self.widget = parts.form(
            [
                ("Worker's Python", self._python),
                ("Model folder", self._models),
                ("Thorough", self._thorough),
                ("", check),
                ("", self._diagnosis),
            ]
        )

    @property
    def thorough(self) -> bool:
        return bool(self._thorough.isChecked())

    def _line(self, name: str, text: str, default: str) -> parts.Widget:
        line = qt.QLineEdit(text)
        line.setObjectName(name)
        line.setPlaceholderText(default)
        line.connect("editingFinished()", self._save)
        return line

    def _diagnose(self) -> None:
        def show(text: str) -> None:
            self._diagnosis.setText(text)

        self._session.ensure_packages()
        show("Checking…")
        self._session.worker.send(Diagnose(), lambda lines: show("\n".join(lines)), show)

    def _save(self) -> None:
        settings = Settings(self._python.text.strip(), self._models.text.strip())
        if settings != Settings.load():
            settings.save()
            self._session.worker.restart()
