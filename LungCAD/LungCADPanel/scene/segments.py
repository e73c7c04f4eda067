"""The segmentation: a segment for each reported nodule, and one for each solid core."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import slicer
from scipy import ndimage

from LungCADLib.findings.findings import Findings
from LungCADLib.findings.labels import nodule_color, nodule_name, segment_id
from LungCADLib.findings.nodule import Review
from LungCADLib.imaging.geometry import Grid, Region, Volume
from LungCADLib.imaging.outline import Outline
from LungCADPanel.scene import styles
from LungCADPanel.scene.coordinates import Node, from_oriented_image, to_oriented_image
from LungCADPanel.scene.edits import Edit, SegmentPainted, SegmentReturned
from LungCADPanel.scene.observers import Observers

LABELMAP = "Binary labelmap"
# After any change or scroll, a view goes through every pair of segments that have a display node,
# shown or not. So with more than this many, there is none until it is needed. It is never removed:
# Slicer's views would keep a pointer to it, and crash.
MOST_DISPLAYED_UNSEEN = 12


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
        self._regions: tuple[int, list[Region | None]] = (0, [])
        kind = slicer.vtkSegmentation
        # The Segment Editor's undo sends only the last two.
        changes = (kind.SourceRepresentationModified, kind.SegmentRemoved)
        observers.add(node, [*changes, kind.SegmentModified, kind.SegmentAdded], on_edit)

    def edits(self, shown: Findings) -> list[Edit]:
        """How the segments differ from the findings that they last showed."""
        returned: list[Edit] = [
            SegmentReturned(nodule.id)
            for nodule in shown.all_nodules
            if nodule.review is Review.REJECTED and self._labels(segment_id(nodule.id)) is not None
        ]
        return returned + [
            SegmentPainted(wanted.nodule_id, wanted.of_core, self._mask(key, shown.grid))
            for key, wanted in _segments(shown).items()
            if not self._holds(key, wanted.outline, shown.grid)
        ]

    def part_of(self, key: str, shown: Findings) -> tuple[int, bool] | None:
        """A segment's nodule, and whether it is the core; None for one that the reader added."""
        segment = _segments(shown).get(key)
        return (segment.nodule_id, segment.of_core) if segment else None

    def show(self, findings: Findings, volume_grid: Grid, *, is_seen: bool) -> None:
        segmentation, wanted = self.node.GetSegmentation(), _segments(findings)
        # An editor's undo can bring back a segment that we had removed.
        numbered = {
            segment_id(nodule.id, of_core=of_core)
            for nodule in findings.all_nodules
            for of_core in (False, True)
        }
        unwanted = (self._matched.keys() | numbered) - wanted.keys()
        removed = [key for key in unwanted if segmentation.GetSegment(key)]
        replaced = [
            key for key, one in wanted.items() if not self._holds(key, one.outline, findings.grid)
        ]
        relabelled = [
            key
            for key, one in wanted.items()
            if not _is_labelled(segmentation.GetSegment(key), one)
        ]
        with self._told_at_once(len({*removed, *replaced, *relabelled}) > 1):
            for key in removed:
                segmentation.RemoveSegment(key)
            for key in replaced:
                self._replace(key, wanted[key], volume_grid)
            for key in relabelled:
                _label(segmentation.GetSegment(key), wanted[key])
        for key in unwanted:
            self._matched.pop(key, None)
        is_displayed = wanted and (is_seen or len(wanted) <= MOST_DISPLAYED_UNSEEN)
        if is_displayed and not self.node.GetDisplayNode():
            styles.style_segmentation(self.node)

    @contextmanager
    def _told_at_once(self, is_held: bool) -> Iterator[None]:
        """Views point to each labelmap until they are told, and crash if it was freed meanwhile."""
        segmentation = self.node.GetSegmentation()
        segments = map(segmentation.GetSegment, segmentation.GetSegmentIDs() if is_held else ())
        kept_alive = [segment.GetRepresentation(LABELMAP) for segment in segments]
        with slicer.util.NodeModify(self.node) if is_held else nullcontext():
            yield
        kept_alive.clear()

    def _replace(self, key: str, wanted: _Segment, volume_grid: Grid) -> None:
        segmentation, outline = self.node.GetSegmentation(), wanted.outline
        labelmap = to_oriented_image(outline.mask, volume_grid)
        if self._time(key):  # in place, since an editor drops its brush when its segment goes
            segmentation.SeparateSegmentLabelmap(key)
            segment = segmentation.GetSegment(key)
            segment.SetLabelValue(1)
            segment.GetRepresentation(LABELMAP).DeepCopy(labelmap)
            segment.GetRepresentation(LABELMAP).Modified()
        else:
            if segmentation.GetSegment(key):
                segmentation.RemoveSegment(key)
            segment = slicer.vtkSegment()
            _label(segment, wanted)
            segment.AddRepresentation(LABELMAP, labelmap)
            segmentation.AddSegment(segment, key)
        self._matched[key] = (self._time(key), outline)

    def _holds(self, key: str, outline: Outline, scan_grid: Grid) -> bool:
        time, matched = self._matched.get(key, (0, None))
        if not self._time(key):
            return False
        if matched is outline and time == self._time(key):
            return True
        holds = outline.has_mask(self._mask(key, scan_grid))
        self._matched[key] = (self._time(key) if holds else 0, outline)
        return holds

    def _mask(self, key: str, scan_grid: Grid) -> Volume:
        """A segment on a crop of the scan's grid; one empty voxel if it is empty or gone."""
        labels = self._labels(key)
        if labels is None:
            return Volume(np.zeros((1, 1, 1), bool), scan_grid.cropped((slice(0, 1),) * 3))
        grid = scan_grid.cropped(scan_grid.region_around(labels.grid.padded(1)))
        # The reader may have given the segmentation another geometry than the volume's.
        return Volume(labels.fading_onto(grid) >= 0.5, grid)

    def _labels(self, key: str) -> Volume | None:
        segment = self.node.GetSegmentation().GetSegment(key)
        layer = from_oriented_image(segment.GetRepresentation(LABELMAP)) if segment else None
        if layer is None:
            return None
        # Saving packs the segments into one large labelmap, which is searched once for all of them.
        time, value = self._time(key), segment.GetLabelValue()
        if self._regions[0] != time:
            self._regions = (time, ndimage.find_objects(layer.values))
        if value > len(self._regions[1]) or (region := self._regions[1][value - 1]) is None:
            return None
        return Volume(layer.values[region] == value, layer.grid.cropped(region))

    def _time(self, key: str) -> int:
        segment = self.node.GetSegmentation().GetSegment(key)
        labelmap = segment and segment.GetRepresentation(LABELMAP)
        return labelmap.GetMTime() if labelmap else 0


def _is_labelled(segment: Node | None, wanted: _Segment) -> bool:
    return bool(segment and (segment.GetName(), segment.GetColor()) == (wanted.name, wanted.color))


def _label(segment: Node, wanted: _Segment) -> None:
    segment.SetName(wanted.name)
    segment.SetColor(*wanted.color)


def _segments(findings: Findings) -> dict[str, _Segment]:
    segments = {}
    for nodule in findings.nodules:
        name = nodule_name(nodule)
        segments[segment_id(nodule.id)] = _Segment(
            nodule.id, False, nodule.whole.outline, name, nodule_color(nodule)
        )
        if core := nodule.solid_core:
            segments[segment_id(nodule.id, of_core=True)] = _Segment(
                nodule.id, True, core.outline, f"{name} core", styles.SOLID_CORE_COLOR
            )
    return segments
