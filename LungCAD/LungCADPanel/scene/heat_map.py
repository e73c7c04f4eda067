"""The selected nodule's Grad-CAM, as the slice views' foreground."""

import slicer

from LungCADLib.imaging.geometry import Volume
from LungCADPanel.scene.coordinates import Node, ijk_to_ras
from LungCADPanel.scene.views import SliceViews

COLORS = "vtkMRMLColorTableNodeIron"
MARK = "LungCAD.HeatMap"
OPACITY = 0.45
TRANSPARENT_BELOW = 40


class HeatMapOverlay:
    """It borrows the foreground, and gives back what was there. Slicer would fill a foreground
    whose volume is gone with another one, which may be another patient's. For the same reason the
    node is saved with the scene, and holds what it has borrowed."""

    def __init__(self, scene: Node, views: SliceViews) -> None:
        self._scene, self._views = scene, views
        self._node: Node | None = None
        self._shown: Volume | None = None

    def show(self, heat_map: Volume | None, over: Node | None) -> None:
        if heat_map is not self._shown or not self._scene.IsNodePresent(self._node):
            self._node = None
        self._shown = heat_map
        for node in list(self._scene.GetNodesByClass("vtkMRMLScalarVolumeNode")):
            if node.GetAttribute(MARK) and node is not self._node:
                self._give_back(node)
                self._scene.RemoveNode(node)
        if heat_map is None or over is None:
            return
        if self._node is None:
            self._node = self._add(heat_map)
            self._borrow(self._node)
        if self._node.GetTransformNodeID() != over.GetTransformNodeID():
            self._node.SetAndObserveTransformNodeID(over.GetTransformNodeID())

    def _borrow(self, node: Node) -> None:
        for view in self._views.composites:
            role = f"{MARK}.{view.GetLayoutName()}"
            node.SetNodeReferenceID(role, view.GetForegroundVolumeID())
            node.SetAttribute(role, str(view.GetForegroundOpacity()))
            view.SetForegroundVolumeID(node.GetID())
            view.SetForegroundOpacity(OPACITY)

    def _give_back(self, node: Node) -> None:
        """In every view, since Slicer copies the foreground to those that are linked or new."""
        for view in self._scene.GetNodesByClass("vtkMRMLSliceCompositeNode"):
            if view.GetForegroundVolumeID() == node.GetID():
                role = f"{MARK}.{view.GetLayoutName()}"
                view.SetForegroundOpacity(float(node.GetAttribute(role) or 0))
                view.SetForegroundVolumeID(node.GetNodeReferenceID(role))

    def _add(self, heat_map: Volume) -> Node:
        node = self._scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Grad-CAM")
        node.SetHideFromEditors(True)
        node.SetAttribute(MARK, "1")
        node.SetIJKToRASMatrix(ijk_to_ras(heat_map.grid))
        slicer.util.updateVolumeFromArray(node, heat_map.values)
        node.CreateDefaultDisplayNodes()
        display = node.GetDisplayNode()
        display.SetAndObserveColorNodeID(COLORS)
        display.AutoWindowLevelOff()
        display.SetWindowLevelMinMax(0, 255)
        display.SetThreshold(TRANSPARENT_BELOW, 255)
        display.ApplyThresholdOn()
        return node
