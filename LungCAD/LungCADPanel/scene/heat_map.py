"""The selected nodule's Grad-CAM, as the slice views' foreground."""

import slicer

from LungCADLib.scans.geometry import Volume
from LungCADPanel.scene.coordinates import Node, ijk_to_ras
from LungCADPanel.scene.views import SliceViews

COLORS = "vtkMRMLColorTableNodeIron"
OPACITY = 0.45
TRANSPARENT_BELOW = 40


class HeatMapOverlay:
    def __init__(self, scene: Node, views: SliceViews) -> None:
        self._scene, self._views = scene, views
        self._node: Node | None = None
        self._shown: Volume | None = None

    def show(self, heat_map: Volume | None, over: Node | None) -> None:
        if self._node and (
            heat_map is not self._shown or not self._scene.IsNodePresent(self._node)
        ):
            self._scene.RemoveNode(self._node)  # which also takes it out of the views
            self._node = None
        self._shown = heat_map
        if heat_map is None or over is None:
            return
        if self._node is None:
            self._node = self._add(heat_map)
            self._views.set_foreground(self._node, OPACITY)
        if self._node.GetTransformNodeID() != over.GetTransformNodeID():
            self._node.SetAndObserveTransformNodeID(over.GetTransformNodeID())

    def _add(self, heat_map: Volume) -> Node:
        node = self._scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Grad-CAM")
        node.SetHideFromEditors(True)
        node.SetIJKToRASMatrix(ijk_to_ras(heat_map.grid))
        slicer.util.updateVolumeFromArray(node, heat_map.values)
        node.CreateDefaultDisplayNodes()
        display = node.GetDisplayNode()
        display.SetAndObserveColorNodeID(COLORS)
        display.AutoWindowLevelOff()
        display.SetWindowLevelMinMax(0, 255)
        display.SetThreshold(TRANSPARENT_BELOW, 255)
        display.ApplyThresholdOn()
        for part in (node, display):
            part.SetSaveWithScene(False)
        return node
