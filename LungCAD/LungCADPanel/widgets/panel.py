"""The whole panel. It has one width, and whatever the case, its foot stays in sight."""

import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import qt
import slicer

from LungCADLib.common.errors import LungCADError, explain
from LungCADPanel.installation import Installation
from LungCADPanel.presenter.aligned_prior import AlignedPrior
from LungCADPanel.presenter.review import ReviewActions
from LungCADPanel.presenter.session import Session
from LungCADPanel.scene.coordinates import Node
from LungCADPanel.widgets import parts
from LungCADPanel.widgets.arrivals import Arrivals
from LungCADPanel.widgets.details_page import DetailsPage
from LungCADPanel.widgets.exam_bar import ExamBar
from LungCADPanel.widgets.export_page import ExportPage
from LungCADPanel.widgets.guidelines_page import GuidelinesPage
from LungCADPanel.widgets.installation_box import InstallationBox
from LungCADPanel.widgets.keys import Keys
from LungCADPanel.widgets.nodule_page import NodulePage
from LungCADPanel.widgets.nodule_table import NoduleTable
from LungCADPanel.widgets.pages import Pages
from LungCADPanel.widgets.priors_page import PriorsPage
from LungCADPanel.widgets.review_bar import ReviewBar
from LungCADPanel.widgets.settings_page import SettingsPage
from LungCADPanel.widgets.signing_bar import SigningBar
from LungCADPanel.widgets.slice_overlays import SliceOverlays
from LungCADPanel.widgets.verdict_card import VerdictCard
from LungCADPanel.widgets.view_bar import ViewBar
from LungCADPanel.widgets.worklist_page import WorklistPage

TABLE_SHARE, PAGES_SHARE = 5, 6  # of the height that the rest leaves
RESTYLED = "paletteChanged(QPalette)"


class Panel:
    def __init__(self, session: Session, installation: Installation, window: parts.Widget) -> None:
        self.session = session
        guard, aligned = self._guard, AlignedPrior(session)
        self._actions = actions = ReviewActions(session)
        self._keys = keys = Keys(window, guard)
        self._exam = ExamBar(session, actions, guard, self._analyze)
        self._verdict = VerdictCard(session)
        self._installation = InstallationBox(session, installation, guard)
        table = NoduleTable(session, actions, guard)
        self._review = ReviewBar(session, actions, guard, keys, lambda: table.order)
        self._nodule = NodulePage(session, actions, guard, keys)
        self._priors = PriorsPage(session, aligned, guard, keys)
        self._settings = SettingsPage(session, installation, guard)
        views = ViewBar(session, keys, *self._priors.toggles)
        export = ExportPage(session, guard, keys)
        signing = SigningBar(session, actions, keys, *export.buttons)
        pages = Pages(
            {
                "Nodule": self._nodule,
                "Details": DetailsPage(session),
                "Priors": self._priors,
                "Guidelines": GuidelinesPage(session, actions, guard),
                "Report": export,
                "Worklist": WorklistPage(session, guard),
                "Settings": self._settings,
            },
            self._review.editor,
        )
        session.after_jump.append(pages.turn_to_the_nodule)
        self.overlays = SliceOverlays(session, aligned, guard)
        self._arrivals = Arrivals(session, installation, guard, window, self._analyze)
        sections: list[parts.Section] = [
            self._exam,
            self._verdict,
            self._installation,
            table,
            self._review,
            views,
            pages,
            signing,
        ]
        self._refreshers = [
            self._nodule.follow_selection,
            self._priors.refresh_toggles,
            *(section.refresh for section in sections),
            export.refresh_buttons,
            self.overlays.refresh,
            self._arrivals.refresh,
        ]
        self.widget = parts.column(*(section.widget for section in sections))
        self.widget.layout().setStretchFactor(table.widget, TABLE_SHARE)
        self.widget.layout().setStretchFactor(pages.widget, PAGES_SHARE)
        self.widget.layout().setContentsMargins(parts.SPACING, 0, parts.SPACING, 0)
        self.widget.setMinimumWidth(parts.panel_width())
        self.widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Expanding)
        session.on_change, session.on_progress = self._refresh, self._refresh_progress
        session.pausing_views = self._pausing_views
        slicer.app.connect(RESTYLED, self._refresh)
        self._refresh()

    def set_active(self, active: bool) -> None:
        self._nodule.keep_note()
        self._keys.set_active(active)
        self._priors.picker.forget_database()
        self.session.set_active(active)

    def close(self) -> None:
        slicer.app.disconnect(RESTYLED, self._refresh)
        self._nodule.keep_note()
        self._review.editor.close()
        self._installation.close()
        self.session.close()
        for part in (self._keys, self._priors, self._arrivals, self.overlays):
            part.close()

    @contextmanager
    def _pausing_views(self) -> Iterator[None]:
        """Until the event loop has run: Slicer queues its own requests to draw, which would follow
        ours and draw each view again."""
        slicer.app.pauseRender()
        try:
            yield
        finally:
            self.session.defer(slicer.app.resumeRender)

    def _refresh(self, *_: object) -> None:
        for refresh in self._refreshers:
            refresh()

    def _refresh_progress(self) -> None:
        self._exam.refresh_progress()
        self._verdict.refresh_progress()

    def _analyze(self, volume: Node | None = None) -> None:
        self._actions.analyze(volume, thorough=self._settings.thorough)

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
                self.session.fail(explain(error))

        return run
