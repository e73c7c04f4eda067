"""What point lists and lines have in common."""

from collections.abc import Callable

from LungCADLib.imaging.geometry import Point
from LungCADPanel.scene.coordinates import Node, to_lps
from LungCADPanel.scene.observers import Observers

MOVED_MM = 0.01


class WatchedMarkups:
    """Reports edits of a markups node, but not while a point is being dragged."""

    def __init__(self, node: Node, observers: Observers, on_edit: Callable[[], None]) -> None:
        self.node = node
        self.is_dragging = False
        self._on_edit = on_edit
        observers.add(node, [node.PointStartInteractionEvent], self._start_drag)
        observers.add(node, [node.PointEndInteractionEvent], self._end_drag)
        changes = [node.PointPositionDefinedEvent, node.PointModifiedEvent, node.PointRemovedEvent]
        observers.add(node, changes, on_edit)

    def placed(self) -> list[int]:
        """Indices of the points, less the preview that follows the pointer in place mode."""
        return [
            index
            for index in range(self.node.GetNumberOfControlPoints())
            if self.node.GetNthControlPointPositionStatus(index) == self.node.PositionDefined
        ]

    def position_lps_mm(self, index: int) -> Point:
        return to_lps(self.node.GetNthControlPointPosition(index))

    def _start_drag(self) -> None:
        self.is_dragging = True

    def _end_drag(self) -> None:
        self.is_dragging = False
        self._on_edit()
