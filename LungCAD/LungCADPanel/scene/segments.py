"""The segmentation: a segment for each reported nodule, and one for each solid core."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import slicer

from LungCADLib.findings import Findings
from LungCADLib.measuring.outline import Outline
from LungCADLib.reports.key_images import CORE_COLOR
from LungCADLib.scans.geometry import AXIAL_AXES, Grid, Volume, bounding_region
from LungCADLib.wording import nodule_color, nodule_name, segment_id
from LungCADPanel.scene.coordinates import Node, from_oriented_image, to_oriented_image
from LungCADPanel.scene.edits import Edit, SegmentPainted
from LungCADPanel.scene.observers import Observers

LABELMAP = "Binary labelmap"


@dataclass(frozen=True)
class _Segment:
    nodule_id: int
    of_core: bool
    outline: Outline
    name: str
    color: tuple[float, ...]


class NoduleSegments:
    def __init__(self, node: Node, observers: Observers, on_edit: Callable[[], None]) -> None:
        self.node = node
        # For each segment: the labelmap's time when it was last seen to match this outline.
        self._matched: dict[str, tuple[int, Outline]] = {}
        kind = slicer.vtkSegmentation
        observers.add(node, [kind.SourceRepresentationModified, kind.SegmentRemoved], on_edit)

    def edits(self, shown: Findings) -> list[Edit]:
        """How the segments differ from the findings that they last showed."""
        return [
            SegmentPainted(
                wanted.nodule_id, wanted.of_core, segment_mask(self.node, key, shown.grid)
            )
            for key, wanted in _segments(shown).items()
            if not self._holds(key, wanted.outline, shown.grid)
        ]

    def show(self, findings: Findings, volume_grid: Grid) -> None:
        segmentation, wanted = self.node.GetSegmentation(), _segments(findings)
        for key in self._matched.keys() - wanted.keys():
            del self._matched[key]
            if segmentation.GetSegment(key):
                segmentation.RemoveSegment(key)
        for key, one in wanted.items():
            if not self._holds(key, one.outline, findings.grid):
                self._replace(key, one.outline, volume_grid)
            segmentation.GetSegment(key).SetName(one.name)
            segmentation.GetSegment(key).SetColor(*one.color)

    def _replace(self, key: str, outline: Outline, volume_grid: Grid) -> None:
        segmentation = self.node.GetSegmentation()
        if segmentation.GetSegment(key):
            segmentation.RemoveSegment(key)
        segment = slicer.vtkSegment()
        segment.AddRepresentation(LABELMAP, to_oriented_image(outline.mask, volume_grid))
        segmentation.AddSegment(segment, key)
        self._matched[key] = (self._time(key), outline)

    def _holds(self, key: str, outline: Outline, scan_grid: Grid) -> bool:
        time, matched = self._matched.get(key, (0, None))
        if matched is outline and time and time == self._time(key):
            return True
        mask = segment_mask(self.node, key, scan_grid)
        grid = mask.grid.spanning(outline.grid)
        holds = np.array_equal(mask.placed_on(grid), outline.mask.placed_on(grid))
        self._matched[key] = (self._time(key) if holds else 0, outline)
        return holds

    def _time(self, key: str) -> int:
        segment = self.node.GetSegmentation().GetSegment(key)
        labelmap = segment and segment.GetRepresentation(LABELMAP)
        return labelmap.GetMTime() if labelmap else 0


def segment_mask(node: Node, key: str, scan_grid: Grid) -> Volume:
    """A segment on a crop of the scan's grid; one empty voxel if it is empty or gone."""
    labels = segment_labels(node, key)
    if labels is None:
        return Volume(np.zeros((1, 1, 1), bool), scan_grid.cropped((slice(0, 1),) * 3))
    upright = labels.turned_towards(AXIAL_AXES)
    padded = upright.grid.padded(1)
    grid = scan_grid.cropped(scan_grid.region_around(padded))
    # The reader may have given the segmentation another geometry than the volume's.
    return Volume(
        Volume(upright.placed_on(padded), padded).resampled(grid, outside=0).values >= 0.5, grid
    )


def segment_labels(node: Node, key: str) -> Volume | None:
    """A segment's voxels on its own grid, cropped; None if it has none."""
    segment = node.GetSegmentation().GetSegment(key)
    layer = from_oriented_image(segment.GetRepresentation(LABELMAP)) if segment else None
    if layer is None:
        return None
    inside = layer.values == segment.GetLabelValue()
    return Volume(inside, layer.grid).cropped(bounding_region(inside)) if inside.any() else None


def _segments(findings: Findings) -> dict[str, _Segment]:
    segments = {}
    for nodule in findings.nodules:
        name = nodule_name(nodule)
        segments[segment_id(nodule.id)] = _Segment(
            nodule.id, False, nodule.whole.outline, name, nodule_color(nodule)
        )
        if core := nodule.solid_core:
            color = tuple(part / 255 for part in CORE_COLOR)
            segments[segment_id(nodule.id, of_core=True)] = _Segment(
                nodule.id, True, core.outline, f"{name} core", color
            )
    return segments
