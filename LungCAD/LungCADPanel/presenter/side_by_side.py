"""The current scan above a prior, with views that follow each other through the registration."""

from functools import partial

import slicer
import vtk

from LungCADLib.findings.findings import Prior
from LungCADLib.reports.key_images import focus_lps_mm
from LungCADPanel.presenter.reading import Reading
from LungCADPanel.presenter.session import Session
from LungCADPanel.scene.coordinates import Node, from_world, to_world
from LungCADPanel.scene.layout import BORROWED, layout_of
from LungCADPanel.scene.observers import Observers
from LungCADPanel.scene.views import PRIOR_VIEWS, SliceViews, center_of, center_on

THREE_OVER_THREE = slicer.vtkMRMLLayoutNode.SlicerLayoutThreeOverThreeView
MODIFIED = [vtk.vtkCommand.ModifiedEvent]


class SideBySide:
    """It is on whenever the lower row of views shows a prior, so a reopened scene needs no care."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._views = SliceViews(session.scene, PRIOR_VIEWS)
        self._observers = Observers()
        self._shown: tuple[Reading, Reading] | None = None
        self._layout_before = BORROWED
        self._is_moving = False
        session.after_change.append(self._check)
        session.after_jump.append(self._jump_to_partner)

    @property
    def prior_key(self) -> str | None:
        return self._shown[1].findings.key if self._shown else None

    def show(self, earlier: Reading) -> None:
        layout = layout_of(self._session.scene)
        if layout.GetViewArrangement() != THREE_OVER_THREE:
            self._layout_before = layout.GetViewArrangement()
            layout.SetViewArrangement(THREE_OVER_THREE)
        self._views.show_at_lung_window(earlier.volume.node)
        self._session.refresh()

    def hide(self) -> None:
        if self._shown:
            self._observers.clear()  # or the prior's views would move these as they go
            layout_of(self._session.scene).SetViewArrangement(self._layout_before)
            self._session.refresh()

    def close(self) -> None:
        self._shown = None
        self._observers.clear()

    def _prior(self) -> Prior | None:
        return self._shown[0].findings.prior(self._shown[1].findings.key) if self._shown else None

    def _check(self) -> None:
        session, layout = self._session, layout_of(self._session.scene)
        is_laid_out = layout.GetViewArrangement() == THREE_OVER_THREE
        if is_laid_out and self._shown and not self._is_pair(*self._shown):
            layout.SetViewArrangement(self._layout_before)  # or it would lie under another scan
            is_laid_out = False
        pair = (session.reading, session.readings.get(self._views.volume))
        shown = pair if is_laid_out and self._is_pair(*pair) else None
        if shown != self._shown:
            self._observers.clear()
            self._shown = shown  # type: ignore[assignment]
            session.beside = (self._shown[1], self._views) if self._shown else None
            # A view that Slicer has just made has a move to offset 0 waiting in the event queue.
            session.defer(self._link)

    def _is_pair(self, current: Reading | None, earlier: Reading | None) -> bool:
        return bool(
            current
            and earlier
            and current is self._session.reading
            and earlier in self._session.readings.values()
            and current.findings.prior(earlier.findings.key)
        )

    def _link(self) -> None:
        self._observers.clear()
        if not self._shown:
            return
        with self._session.pausing_views():
            for upper, lower in zip(self._session.views.nodes, self._views.nodes, strict=False):
                self._observers.add(upper, MODIFIED, partial(self._follow, upper, lower, False))
                self._observers.add(lower, MODIFIED, partial(self._follow, lower, upper, True))
                self._follow(upper, lower, False)
            self._jump_to_partner()
            self._session.refresh()

    def _follow(self, leader: Node, follower: Node, from_prior: bool) -> None:
        prior = self._prior()
        if self._is_moving or not (self._shown and prior and prior.alignment):
            return
        source, target = (
            reading.volume.node for reading in (self._shown[::-1] if from_prior else self._shown)
        )
        carry = prior.alignment.carrying(from_prior=from_prior)
        self._is_moving = True
        try:
            place = to_world(target, carry(from_world(source, center_of(leader))))
            center_on(follower, place, min(leader.GetFieldOfView()[:2]))
        finally:
            self._is_moving = False

    def _jump_to_partner(self) -> None:
        """A paired nodule is shown at its own centre, which is better than any registration."""
        if not (self._shown and (prior := self._prior())):
            return
        current, earlier = self._shown
        partner = current.current and current.timeline.pairing_with(prior).partners.get(
            current.current.id
        )
        earlier.selection = [partner.id] if partner else []
        if partner:
            self._is_moving = True
            for view in self._views.nodes:
                center_on(
                    view,
                    to_world(earlier.volume.node, focus_lps_mm(partner)),
                    min(view.GetFieldOfView()[:2]),
                )
            self._is_moving = False
