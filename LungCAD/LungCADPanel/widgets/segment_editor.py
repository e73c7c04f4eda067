"""Slicer's Segment Editor, inside the panel and reduced to what an outline needs."""

import slicer

from LungCADPanel.scene.coordinates import Node
from LungCADPanel.widgets import parts

EFFECTS = ["Paint", "Erase", "Draw", "Scissors", "Smoothing", "Margin", "Islands"]
SINGLETON_TAG = "LungCAD"


class SegmentEditor:
    def __init__(self, scene: Node) -> None:
        self.widget = parts.column()
        self.widget.setVisible(False)
        self._scene = scene
        self._editor: parts.Widget | None = None  # made on first use: it takes a while
        self._target: tuple[Node, str] | None = None

    def edit(self, segmentation: Node, volume: Node, segment_id: str) -> None:
        editor = self._editor = self._editor or self._make()
        if self._target is None or self._target[0] is not segmentation:
            editor.setMRMLSegmentEditorNode(self._settings())
            editor.setSegmentationNode(segmentation)
            editor.setSourceVolumeNode(volume)
        # Undo makes the segment anew, which can move the editor to another one.
        editor.setCurrentSegmentID(segment_id)
        if self._target is None:
            editor.setActiveEffectByName("Paint")
        self._target = (segmentation, segment_id)
        self.widget.setVisible(True)

    def stop(self) -> None:
        if self._editor and self._target:
            self._target = None
            self._editor.setActiveEffect(None)
            self._editor.removeViewObservations()
            self.widget.setVisible(False)

    def _make(self) -> parts.Widget:
        editor = slicer.qMRMLSegmentEditorWidget()
        editor.setMRMLSegmentEditorNode(self._settings())
        editor.setMRMLScene(self._scene)
        editor.setEffectNameOrder(EFFECTS)
        editor.unorderedEffectsVisible = False
        editor.setSegmentationNodeSelectorVisible(False)
        editor.setSourceVolumeNodeSelectorVisible(False)
        editor.setSpecifyGeometryButtonVisible(False)
        editor.setAddRemoveSegmentButtonsVisible(False)
        editor.setShow3DButtonVisible(False)
        editor.setSwitchToSegmentationsButtonVisible(False)
        editor.setMaskingSectionVisible(False)
        editor.setUndoEnabled(False)  # the panel's own undo covers every kind of edit
        self.widget.layout().addWidget(editor)
        return editor

    def _settings(self) -> Node:
        node = self._scene.GetSingletonNode(SINGLETON_TAG, "vtkMRMLSegmentEditorNode")
        if node is None:
            node = slicer.vtkMRMLSegmentEditorNode()
            node.SetSingletonTag(SINGLETON_TAG)
            node = self._scene.AddNode(node)
        node.SetOverwriteMode(node.OverwriteNone)  # a core lies within its nodule
        return node
