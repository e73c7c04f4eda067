"""Keep every Segment Editor from erasing one of our segments as it paints another."""

import vtk

from LungCADPanel.scene.coordinates import Node
from LungCADPanel.scene.observers import Observers


class OverlapGuard:
    """A core lies within its nodule, but by default an editor takes what it paints away from all
    other segments. An editor gets its own setting back when it turns to another segmentation."""

    def __init__(self, scene: Node) -> None:
        self._scene = scene
        self._ours: list[Node] = []
        self._editors: list[Node] = []
        self._own_modes: dict[Node, int] = {}
        self._observers = Observers()

    def protect(self, segmentations: list[Node]) -> None:
        self._ours = segmentations
        editors = list(self._scene.GetNodesByClass("vtkMRMLSegmentEditorNode"))
        if editors != self._editors:
            self._editors = editors
            self._observers.clear()
            for editor in editors:
                self._observers.add(editor, [vtk.vtkCommand.ModifiedEvent], self._apply)
        self._apply()

    def close(self) -> None:
        self._observers.clear()
        self._ours = []
        self._apply()

    def _apply(self) -> None:
        for editor in self._editors:
            if editor.GetSegmentationNode() in self._ours:
                self._own_modes.setdefault(editor, editor.GetOverwriteMode())
                editor.SetOverwriteMode(editor.OverwriteNone)
            elif editor in self._own_modes:
                editor.SetOverwriteMode(self._own_modes.pop(editor))
