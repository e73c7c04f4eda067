"""Where a slice view gets a ring around each nodule, and its label: never on any lesion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import slicer
from scipy import ndimage

from LungCADLib.findings.findings import Findings
from LungCADLib.findings.labels import PENDING, REVIEW_COLORS, nodule_color
from LungCADLib.findings.nodule import Nodule, Review
from LungCADLib.imaging.geometry import Array
from LungCADLib.imaging.outline import Outline
from LungCADPanel.scene.coordinates import Node, all_to_world

GAP_MM, LEAST_GAP_PIXELS = 3.0, 7.0  # which leaves a nodule's margin and spicules in sight
PENDING_RADIUS_MM = 3.0
LEAD_MM = 3.0  # a ring shows this far before its lesion, and takes in what lies so near its slice
LABEL_PIXELS = 17
LETTER_WIDTH = 0.65  # of a letter's height
RING_POINTS = 96
# Where a label may go, as (right, up), the preferred first.
SIDES = np.array([(1, 1), (-1, 1), (1, -1), (-1, -1), (1, 0), (-1, 0), (0, 1), (0, -1)], float)
SIDES /= np.linalg.norm(SIDES, axis=1, keepdims=True)


@dataclass(frozen=True)
class Mark:
    """A lesion, as points on its surface.

    Attributes:
        margin_mm: How far it may reach beyond them.
    """

    nodule_id: int | None
    surface_ras: Array = field(compare=False)
    margin_mm: float
    label: str
    color: tuple[float, float, float]
    is_selected: bool = False
    key: object = None  # changes with the surface


@dataclass(frozen=True)
class Ring:
    """A mark in one view's pixels, from its lower left corner.

    Attributes:
        lines_xy: The pieces of the ring as (piece, end, xy), less those over other lesions.
        label_xy: The middle of the label.
    """

    mark: Mark
    center_xy: Array
    radius: float
    lines_xy: Array
    label_xy: Array


class Marks:
    """It keeps each outline's surface, which is slow to find, for as long as that is marked."""

    def __init__(self) -> None:
        self._surfaces: dict[str, dict[str, Array]] = {}  # by volume and outline

    def of(self, findings: Findings, volume: Node, selection: Sequence[int]) -> list[Mark]:
        """The reported nodules, clicks still being outlined, and a rejected one while selected."""
        known = self._surfaces.get(volume.GetID(), {})
        surfaces = self._surfaces[volume.GetID()] = {}
        marks = []
        # Not by rank, or each score that arrives would have the views drawn again.
        for nodule in sorted(findings.shown, key=lambda one: one.id):
            if nodule.review is not Review.REJECTED or nodule.id in selection:
                outline = nodule.whole.outline
                surface = known[outline.digest] if outline.digest in known else _surface(outline)
                surfaces[outline.digest] = surface
                marks.append(_mark(nodule, all_to_world(volume, surface), nodule.id in selection))
        color = REVIEW_COLORS[Review.UNREVIEWED]
        for point in findings.pending_points:
            place = all_to_world(volume, np.array([point.lps_mm]))
            marks.append(Mark(None, place, PENDING_RADIUS_MM, PENDING, color, key=point))
        return marks


def rings_in(view: Node, marks: Sequence[Mark]) -> list[Ring]:
    """Each goes around the part of its lesion that lies in or near the slice."""
    xy_to_ras = slicer.util.arrayFromVTKMatrix(view.GetXYToRAS())
    ras_to_xy = np.linalg.inv(xy_to_ras)[:3]
    pixel_mm, _, depth_mm = np.linalg.norm(xy_to_ras[:3, :3], axis=0)
    slab_mm = view.GetSlabReconstructionThickness() * view.GetSlabReconstructionEnabled()
    near, circles = [], []
    for mark in marks:
        places = mark.surface_ras @ ras_to_xy[:, :3].T + ras_to_xy[:, 3]
        reach_mm = slab_mm / 2 + max(LEAD_MM, mark.margin_mm)
        if len(seen := places[np.abs(places[:, 2]) * depth_mm <= reach_mm, :2]):
            center = (seen.min(axis=0) + seen.max(axis=0)) / 2
            radius = np.linalg.norm(seen - center, axis=1).max() + mark.margin_mm / pixel_mm
            near.append(mark)
            circles.append((*center, radius))
    centers, radii = np.reshape(circles, (-1, 3))[:, :2], np.reshape(circles, (-1, 3))[:, 2]
    gap, size = max(GAP_MM / pixel_mm, LEAST_GAP_PIXELS), np.array(view.GetDimensions()[:2])
    rings = []
    for mark, center, radius in zip(near, centers, radii + gap, strict=True):
        angles = np.linspace(0, 2 * np.pi, RING_POINTS + 1)
        points = center + radius * np.column_stack([np.cos(angles), np.sin(angles)])
        is_clear = _clearance(points, centers, radii) > LEAST_GAP_PIXELS / 2
        lines = np.stack([points[:-1], points[1:]], axis=1)[is_clear[:-1] & is_clear[1:]]
        label_xy = _label_place(mark.label, center, radius, centers, radii, size)
        rings.append(Ring(mark, center, radius, lines, label_xy))
    return rings


def nodule_at(rings: Sequence[Ring], point_xy: Sequence[float]) -> int | None:
    """That of the smallest ring around a point."""
    around = (one for one in rings if math.dist(one.center_xy, point_xy) <= one.radius)
    ring = min(around, key=lambda one: one.radius, default=None)
    return ring.mark.nodule_id if ring else None


def _mark(nodule: Nodule, surface_ras: Array, is_selected: bool) -> Mark:
    outline = nodule.whole.outline
    is_named = is_selected and nodule.review is not Review.UNREVIEWED
    return Mark(
        nodule.id,
        surface_ras,
        float(outline.grid.spacing_mm.max()) / 2,
        f"{nodule.id} {nodule.review}" if is_named else str(nodule.id),
        nodule_color(nodule),
        is_selected,
        key=(outline.digest, *surface_ras[0]),
    )


def _surface(outline: Outline) -> Array:
    mask = outline.mask.values
    return outline.grid.to_lps(np.argwhere(mask & ~ndimage.binary_erosion(mask)))


def _clearance(points_xy: Array, centers_xy: Array, radii: Array) -> Array:
    """How far each point is from the nearest lesion."""
    return (np.linalg.norm(points_xy[:, None] - centers_xy, axis=-1) - radii).min(axis=1)


def _label_place(
    label: str, center_xy: Array, radius: float, centers_xy: Array, radii: Array, size: Array
) -> Array:
    """The nearest place outside the ring that is clear of lesions, and in the view if one is."""
    half = LABEL_PIXELS / 2 * np.array([LETTER_WIDTH * len(label), 1])
    while True:
        places = center_xy + SIDES * (radius + 2) + np.sign(SIDES) * half
        beyond_box = (np.abs(places[:, None] - centers_xy) - half).clip(0)
        is_clear = (np.linalg.norm(beyond_box, axis=-1) > radii).all(axis=1)
        if is_clear.any():
            is_in_view = ((places >= half) & (places <= size - half)).all(axis=1)
            return places[np.argmax(2 * is_clear + is_in_view)]
        radius += LABEL_PIXELS
