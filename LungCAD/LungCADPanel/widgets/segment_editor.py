"""Slicer's Segment Editor, inside the panel and reduced to what an outline needs."""

from collections.abc import Callable
from typing import Any

import slicer

from LungCADPanel.scene.coordinates import Node
from LungCADPanel.scene.observers import Observers
from LungCADPanel.widgets import parts

EFFECTS = ["Paint", "Erase", "Draw", "Scissors", "Smoothing", "Margin", "Islands"]
SINGLETON_TAG = "LungCAD"


class _WithoutVolume:
    """An effect's link to its editor, by which it cannot read the volume."""

    def __init__(self, effect: Any) -> None:
        self._effect = effect

    def __getattr__(self, name: str) -> Any:
        return (lambda: None) if name == "sourceVolumeImageData" else getattr(self._effect, name)


class SegmentEditor:
    def __init__(self, scene: Node, on_pick: Callable[[str], None]) -> None:
        """`on_pick` gets the segment that the reader picks in the editor's own list."""
        self._on_pick = on_pick
        self.widget = parts.column()
        self._scene = scene
        self._editor = self._make()  # now, or the first edit would wait for it
        self._target: tuple[Node, str] | None = None
        self._observers = Observers()
        # Slicer crashes if a scene is closed under an active brush.
        self._observers.add(scene, [scene.StartCloseEvent], self.stop, priority=1.0)

    @property
    def is_editing(self) -> bool:
        return self._target is not None

    def edit(self, segmentation: Node, volume: Node, segment_id: str) -> None:
        editor = self._editor
        before, self._target = self._target, None  # what the editor does now is no reader's pick
        if before is None or before[0] is not segmentation:
            editor.setMRMLSegmentEditorNode(self._settings())
            editor.setSegmentationNode(segmentation)
            editor.setSourceVolumeNode(volume)
        if before != (segmentation, segment_id):
            editor.setCurrentSegmentID(segment_id)
        if before is None:
            editor.setActiveEffectByName("Paint")
            if brush := editor.activeEffect():
                brush.defaultModifierLabelmap()  # allocated now, or the first stroke would wait
        self._target = (segmentation, segment_id)

    def stop(self) -> None:
        if self._target:
            self._target = None
            self._editor.setActiveEffect(None)
            self._editor.removeViewObservations()
            self._editor.setSegmentationNode(None)  # or it would keep up with every change

    def close(self) -> None:
        self.stop()
        self._observers.clear()

    def _picked(self, segment_id: str) -> None:
        if not self._target or not segment_id:
            return
        segmentation, current = self._target
        # When its segment is removed, the editor moves to another by itself.
        if segment_id != current and segmentation.GetSegmentation().GetSegment(current):
            self._on_pick(segment_id)

    def _make(self) -> parts.Widget:
        editor = slicer.qMRMLSegmentEditorWidget()
        editor.setMRMLSegmentEditorNode(self._settings())
        editor.setMRMLScene(self._scene)
        editor.setEffectNameOrder(EFFECTS)
        editor.unorderedEffectsVisible = False
        # Though hidden, it would copy the whole volume and search it for its range.
        threshold = editor.effectByName("Threshold").self()
        threshold.scriptedEffect = _WithoutVolume(threshold.scriptedEffect)
        editor.setEffectColumnCount(2)
        editor.setSegmentationNodeSelectorVisible(False)
        editor.setSourceVolumeNodeSelectorVisible(False)
        editor.setSpecifyGeometryButtonVisible(False)
        editor.setAddRemoveSegmentButtonsVisible(False)
        editor.setShow3DButtonVisible(False)
        editor.setSwitchToSegmentationsButtonVisible(False)
        editor.setMaskingSectionVisible(False)
        editor.setUndoEnabled(False)  # the panel's own undo covers every kind of edit
        # The table of nodules is above it already.
        slicer.util.findChild(editor, "SegmentsTableResizableFrame").hide()
        editor.connect("currentSegmentIDChanged(QString)", self._picked)
        self.widget.layout().addWidget(editor)
        return editor

    def _settings(self) -> Node:
        node = self._scene.GetSingletonNode(SINGLETON_TAG, "vtkMRMLSegmentEditorNode")
        if node is None:
            node = slicer.vtkMRMLSegmentEditorNode()
            node.SetSingletonTag(SINGLETON_TAG)
            node = self._scene.AddNode(node)
        return node
