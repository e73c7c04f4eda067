"""The offer to install the worker's packages, and its progress. It shows when work waits for them."""

import qt

from LungCADPanel.installation import Installation
from LungCADPanel.presenter.session import Session
from LungCADPanel.widgets import parts
from LungCADPanel.widgets.files_bar import ask_for_folder
from LungCADPanel.worker_environment import TORCH_INDEX, Source
from LungCADPanel.worker_process import own_environment

PROGRESS_EVERY_MS = 500
PYPI = Source(torch_from_pypi=True)


class InstallationBox:
    def __init__(self, session: Session, installation: Installation, guard: parts.Guard) -> None:
        self._session, self._installation = session, installation
        self._offer, self._failure = parts.label("offer"), parts.label("installation_failure")
        for label in (self._offer, self._failure):
            label.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
        self._install = parts.button(
            "install", "Install", "", guard(lambda: installation.start(Source()))
        )
        self._from_pypi = parts.button(
            "install_from_pypi", "From PyPI", "", guard(lambda: installation.start(PYPI))
        )
        self._choices = parts.row(
            self._install,
            self._from_pypi,
            parts.button(
                "install_from_folder",
                "From a folder…",
                "Without a network, from a folder of wheels",
                guard(self._from_folder),
            ),
            parts.button("decline", "Not now", "", guard(self._give_up)),
        )
        self._progress = qt.QProgressBar()
        self._progress.setObjectName("installation_progress")
        cancel = parts.button("cancel_installation", "Cancel", "", guard(self._give_up))
        self._running = parts.row(self._progress, cancel, stretch=self._progress)
        self.widget = parts.column(self._failure, self._offer, self._choices, self._running)
        self._timer = qt.QTimer(self.widget)
        self._timer.setInterval(PROGRESS_EVERY_MS)
        self._timer.connect("timeout()", self._show_progress)
        installation.on_change = session.worker.on_held = self.refresh
        installation.on_done = guard(self._carry_on)

    def refresh(self) -> None:
        installation = self._installation
        is_offered = self._session.worker.is_held and not installation.is_running
        self.widget.setVisible(is_offered or installation.is_running)
        self._running.setVisible(installation.is_running)
        self._choices.setVisible(is_offered)
        self._from_pypi.setVisible(installation.lacks_torch_index)
        parts.show_text(self._offer, _offer(installation) if is_offered else "")
        parts.show_text(self._failure, installation.failure)
        parts.set_style(self._offer, parts.boxed(parts.BLUE))
        parts.set_style(self._failure, parts.boxed(parts.RED))
        first_time = "Update" if is_offered and installation.is_update else "Install"
        self._install.setText("Try again" if installation.failure else first_time)
        if installation.is_running:
            self._timer.start()
        self._show_progress()

    def close(self) -> None:
        self._timer.stop()
        self._installation.cancel()

    def _show_progress(self) -> None:
        if self._installation.is_running:
            self._progress.setFormat(f"{self._installation.title}…")
            self._progress.setValue(round(100 * self._installation.fraction))
        else:
            self._timer.stop()

    def _from_folder(self) -> None:
        if folder := ask_for_folder(self.widget, "A folder of wheels"):
            self._installation.start(Source(wheels=folder))

    def _give_up(self) -> None:
        self._installation.cancel()
        self._session.worker.give_up("LungCAD's packages are not installed.")
        self._session.refresh()

    def _carry_on(self) -> None:
        self._session.worker.restart()
        self._session.refresh()


def _offer(installation: Installation) -> str:
    environment = own_environment()
    build = environment.build_from(PYPI if installation.lacks_torch_index else Source())
    if installation.lacks_torch_index:
        opening = f"{TORCH_INDEX} gave no torch. From PyPI you can have {build.name} instead:"
    elif installation.is_update:
        opening = "LungCAD's Python packages need an update. Only what differs is fetched, at most"
    else:
        opening = f"LungCAD needs Python packages of its own, with {build.name} of torch:"
    return (
        f"{opening} about {build.download_gb} GB to download and {build.disk_gb} GB on disk, in "
        f"{environment.folder}. Slicer itself is not changed, and you can keep reading meanwhile."
    )
