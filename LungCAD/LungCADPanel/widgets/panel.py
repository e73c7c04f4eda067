"""The whole panel."""

import logging
import traceback
from collections.abc import Callable

import qt

from LungCADLib.common.errors import LungCADError, explain
from LungCADLib.reports.wording import RESEARCH_USE
from LungCADPanel.installation import Installation
from LungCADPanel.presenter.review import ReviewActions
from LungCADPanel.presenter.session import Session
from LungCADPanel.widgets import parts
from LungCADPanel.widgets.analysis_bar import AnalysisBar
from LungCADPanel.widgets.detail_card import DetailCard
from LungCADPanel.widgets.export_page import ExportPage
from LungCADPanel.widgets.files_bar import FilesBar
from LungCADPanel.widgets.guidelines_page import GuidelinesPage
from LungCADPanel.widgets.installation_box import InstallationBox
from LungCADPanel.widgets.nodule_table import NoduleTable
from LungCADPanel.widgets.priors_page import PriorsPage
from LungCADPanel.widgets.review_bar import ReviewBar
from LungCADPanel.widgets.settings_page import SettingsPage
from LungCADPanel.widgets.worklist_page import WorklistPage


class Panel:
    def __init__(self, session: Session, installation: Installation, window: parts.Widget) -> None:
        self.session = session
        guard, actions = self._guard, ReviewActions(session)
        self._analysis = AnalysisBar(session, guard, self._analyze)
        self._installation = InstallationBox(session, installation, guard)
        self._table = NoduleTable(session, actions, guard)
        self._review = ReviewBar(session, actions, guard, window, lambda: self._table.order)
        self._detail = DetailCard(session, guard)
        self._priors = PriorsPage(session, guard)
        self._guidelines = GuidelinesPage(session, guard)
        self._export = ExportPage(session, guard)
        self._files = FilesBar(session, guard)
        self._settings = SettingsPage(session, installation, guard)
        self._worklist = WorklistPage(session, guard)
        self._sections = [
            self._analysis,
            self._installation,
            self._table,
            self._review,
            self._detail,
            self._priors,
            self._guidelines,
            self._export,
            self._files,
        ]

        tabs = qt.QTabWidget()
        tabs.setObjectName("pages")
        for title, page in (
            ("Nodule", self._detail.widget),
            ("Priors", self._priors.widget),
            ("Guidelines", self._guidelines.widget),
            ("Report", self._export.widget),
            ("Worklist", self._worklist.widget),
            ("Settings", self._settings.widget),
        ):
            tabs.addTab(_scrolling(page), title)
        notice = parts.label("notice")
        notice.setText(RESEARCH_USE)
        self.widget = parts.column(
            self._analysis.widget,
            self._installation.widget,
            self._table.widget,
            self._review.widget,
            tabs,
            parts.row(self._files.widget, *self._export.buttons),
            notice,
        )
        self.widget.layout().setStretchFactor(tabs, 1)
        session.on_change, session.on_progress = self._refresh, self._analysis.refresh_progress
        self._refresh()

    def set_active(self, active: bool) -> None:
        self._detail.keep_note()
        self._review.set_active(active)
        self._priors.picker.forget_database()
        self.session.look_again()

    def close(self) -> None:
        self._detail.keep_note()
        self._review.close()
        self._installation.close()
        self.session.close()

    def _refresh(self) -> None:
        for section in self._sections:
            section.refresh()  # type: ignore[attr-defined]

    def _analyze(self) -> None:
        self.session.working_reading().case.analyze(thorough=self._settings.thorough)

    def _guard(self, action: parts.Action) -> Callable[..., None]:
        def run(*_: object) -> None:
            try:
                self.session.act(action)
            except Exception as error:
                if not isinstance(error, LungCADError):
                    # Only where it happened: the message itself could quote the patient's data.
                    logging.error(
                        "%s in\n%s",
                        type(error).__name__,
                        "".join(traceback.format_tb(error.__traceback__)),
                    )
                self.session.say(explain(error))

        return run


def _scrolling(page: parts.Widget) -> parts.Widget:
    """Pages scroll by themselves, so the result and the warnings above them stay in view."""
    holder = parts.column(page)
    holder.layout().addStretch(1)
    holder.layout().setContentsMargins(4, 4, 4, 4)
    area = qt.QScrollArea()
    area.setWidgetResizable(True)
    area.setWidget(holder)
    area.setMinimumHeight(220)
    return area
