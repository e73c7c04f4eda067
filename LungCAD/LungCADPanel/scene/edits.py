"""What a reader did to the nodes, to be carried into the findings."""

from dataclasses import dataclass

from LungCADLib.imaging.axes import Axis
from LungCADLib.imaging.geometry import Point, Volume


@dataclass(frozen=True)
class PointPlaced:
    lps_mm: Point
    moves: int | None = None


@dataclass(frozen=True)
class PointDeleted:
    nodule_id: int


@dataclass(frozen=True)
class SegmentPainted:
    nodule_id: int
    of_core: bool
    mask: Volume


@dataclass(frozen=True)
class SegmentReturned:
    """The Segment Editor's undo has brought back a rejected nodule's segment."""

    nodule_id: int


@dataclass(frozen=True)
class AxesDragged:
    nodule_id: int
    of_core: bool
    axes: tuple[Axis, Axis]


Edit = PointPlaced | PointDeleted | SegmentPainted | SegmentReturned | AxesDragged
