"""Lobes from a lobe segmentation in the scene, such as TotalSegmentator's."""

import re

import numpy as np

from LungCADLib.findings.nodule import Nodule
from LungCADLib.imaging.anatomy import Lobe
from LungCADLib.imaging.geometry import Grid
from LungCADPanel.scene.coordinates import Node, from_oriented_image, from_world, to_world
from LungCADPanel.scene.segments import LABELMAP
from LungCADPanel.scene.volumes import scalar_volumes

REACH_MM = 6.0  # a lobe's segment may leave the nodule out, so its surroundings vote too
LEVELS = {
    "upper": "upper",
    "superior": "upper",
    "middle": "middle",
    "lower": "lower",
    "inferior": "lower",
}


def lobe_named(name: str) -> Lobe | None:
    words = set(re.findall(r"[a-z]+", name.lower()))
    levels = {LEVELS[word] for word in words if word in LEVELS}
    for lobe in Lobe:
        if lobe.lower() in words or ({"lobe", lobe.side} <= words and levels == {lobe.level}):
            return lobe
    return None


class SceneLobes:
    """The first segmentation of a volume that names two lobes or more."""

    def __init__(self, volume: Node) -> None:
        self._volume = volume
        self._node = None
        self._segments: dict[Lobe, Node] = {}
        scene = volume.GetScene()
        for node in scene.GetNodesByClass("vtkMRMLSegmentationNode"):
            reference = node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())
            if reference is volume or (reference is None and len(scalar_volumes(scene)) == 1):
                segmentation = node.GetSegmentation()
                segments = map(segmentation.GetSegment, segmentation.GetSegmentIDs())
                named = {lobe: one for one in segments if (lobe := lobe_named(one.GetName() or ""))}
                if len(named) >= 2:
                    self._node, self._segments = node, named
                    break

    @property
    def state(self) -> tuple[object, ...]:
        """Changes when the lobes do; empty without any."""
        labelmaps = {lobe: one.GetRepresentation(LABELMAP) for lobe, one in self._segments.items()}
        return tuple(
            (lobe, labelmap.GetMTime()) for lobe, labelmap in labelmaps.items() if labelmap
        )

    def lobe_of(self, nodule: Nodule) -> Lobe | None:
        center = from_world(self._node, to_world(self._volume, nodule.center_lps_mm))
        around = Grid.centered(center, 2, np.eye(3) * (nodule.whole.long_axis_mm + 2 * REACH_MM))
        votes = {}
        for lobe, segment in self._segments.items():
            if layer := from_oriented_image(segment.GetRepresentation(LABELMAP)):
                near = layer.cropped(layer.grid.region_around(around))
                if np.any(near.grid.contains(center) | around.contains(near.grid.corners_lps_mm())):
                    votes[lobe] = np.count_nonzero(near.values == segment.GetLabelValue())
        return max(votes, key=lambda lobe: votes[lobe]) if any(votes.values()) else None
