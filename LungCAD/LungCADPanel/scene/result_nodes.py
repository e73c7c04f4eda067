"""All the nodes that show one volume's findings, and the text node that stores them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

import slicer

from LungCADLib.findings.findings import Findings
from LungCADLib.findings.nodule import Nodule, Review
from LungCADLib.findings.record import Record
from LungCADLib.reports.columns import Column
from LungCADLib.storage.findings_json import dump_record, parse_record
from LungCADPanel.scene import styles
from LungCADPanel.scene.axes import AxisLines
from LungCADPanel.scene.coordinates import Node
from LungCADPanel.scene.display import Display, Editing
from LungCADPanel.scene.edits import Edit
from LungCADPanel.scene.markups import WatchedMarkups
from LungCADPanel.scene.observers import Observers
from LungCADPanel.scene.points import NodulePoints
from LungCADPanel.scene.segments import NoduleSegments
from LungCADPanel.scene.surfaces import AnatomySurfaces, OutlineSurfaces
from LungCADPanel.scene.table import show_table
from LungCADPanel.scene.volumes import SceneVolume

STORE_ATTRIBUTE = "LungCAD.Findings"
STAMPS_ATTRIBUTE = "LungCAD.Stamps"
VOLUME_ROLE = "LungCAD.Volume"
# Saved with the scene, and referred to by the store under these roles.
POINTS, SEGMENTATION, TABLE = "LungCAD.Points", "LungCAD.Segmentation", "LungCAD.Table"
SAVED_NODES = {
    POINTS: ("vtkMRMLMarkupsFiducialNode", "nodules"),
    SEGMENTATION: ("vtkMRMLSegmentationNode", "outlines"),
    TABLE: ("vtkMRMLTableNode", "table"),
}
MOST_LABELLED = 20  # more would hide the lungs in 3D


def stores_in(scene: Node) -> list[Node]:
    return [
        node
        for node in scene.GetNodesByClass("vtkMRMLTextNode")
        if node.GetAttribute(STORE_ATTRIBUTE)
    ]


def stored_record(store: Node) -> Record:
    return parse_record(store.GetText() or "", f"The scene's node '{store.GetName()}'")


def remove_store(store: Node) -> None:
    scene = store.GetScene()
    for node in filter(None, [*map(store.GetNodeReference, SAVED_NODES), store]):
        scene.RemoveNode(node)


class ResultNodes:
    """The record is the truth: a node that the user deletes is made again."""

    def __init__(
        self,
        volume: SceneVolume,
        store: Node | None,
        shown: Findings,
        on_edit: Callable[[], None],
        on_point_clicked: Callable[[int], None],
    ) -> None:
        """`shown` is what an existing `store` and its nodes hold."""
        self._volume = volume
        self._scene = volume.node.GetScene()
        self._shown = shown
        self._on_edit = on_edit
        self._on_point_clicked = on_point_clicked
        self._observers = Observers()
        self._is_writing = False
        self._stored: Record | None = None
        self._drawn: list[Node] = []  # rebuilt from the findings, and so never saved
        self.store: Node = store
        self._saved: dict[str, Node] = {
            role: store and store.GetNodeReference(role) for role in SAVED_NODES
        }
        self._build()

    @property
    def is_whole(self) -> bool:
        nodes = (self.store, *self._saved.values(), *self._drawn)
        return all(map(self._scene.IsNodePresent, nodes))

    @property
    def stamps(self) -> dict[Path, str]:
        """For each results folder that was opened or saved, what it held then. The latest is last."""
        stored = parse_qsl(
            self.store.GetAttribute(STAMPS_ATTRIBUTE) or "", errors="surrogateescape"
        )
        return {Path(folder): stamp for folder, stamp in stored}

    def note_stamp(self, folder: Path, stamp: str) -> None:
        """In the scene, so that a reopened one can still be saved back to its folder."""
        others = {str(key): one for key, one in self.stamps.items() if key != folder}
        stamps = others | {str(folder): stamp}
        self.store.SetAttribute(STAMPS_ATTRIBUTE, urlencode(stamps, errors="surrogateescape"))

    def edits(self) -> list[Edit]:
        edits = [*self.points.edits(), *self.segments.edits(self._shown)]
        return edits + [edit for lines in self.axes for edit in lines.edits()]

    def show(
        self, record: Record, columns: list[Column], selected: Nodule | None, display: Display
    ) -> None:
        findings = record.findings
        with self._writing():
            if not self.is_whole:
                self._build()
            self._shown = findings
            if record is not self._stored:
                self._stored = record
                self.store.SetText(dump_record(record))
                show_table(self.table, findings, columns)
            self.points.show(findings, movable=display.editing.shows_points)
            is_seen = display.visible and display.editing.shows_segments
            self.segments.show(findings, self._volume.voxels().grid, is_seen=is_seen)
            self._show_axes(selected if display.editing is Editing.DIAMETERS else None)
            if display.visible:
                self._show_surfaces(findings)
            self._display(display)

    def _show_axes(self, nodule: Nodule | None) -> None:
        """Lines are slow to make, so each pair is made when it is first needed."""
        needed = (2 if nodule.solid_core else 1) if nodule else 0
        while len(self.axes) < needed:
            self.axes.append(self._axis_lines(of_core=bool(self.axes)))
        for lines in self.axes:
            lines.show(nodule)

    def _show_surfaces(self, findings: Findings) -> None:
        self._anatomy.show(findings.lungs)
        self._outlines.show(
            *(
                [one.whole.outline for one in findings.nodules if one.review is review]
                for review in (Review.UNREVIEWED, Review.ACCEPTED)
            ),
            [core.outline for one in findings.nodules if (core := one.solid_core)],
        )

    def _display(self, display: Display) -> None:
        """Put the overlays under the volume's transform, and show those that are wanted."""
        parent, editing = self._volume.node.GetTransformNodeID(), display.editing
        unused = [line.node for lines in self.axes if not lines.is_in_use for line in lines.lines]
        unused += self._anatomy.unused
        # By its eye, which whoever opens the scene without LungCAD can click.
        unused += [] if editing.shows_segments else [self.segments.node]
        in_slices = {
            self.points.node: editing.shows_points,
            self.segments.node: True,
            **dict.fromkeys(self._outlines.nodes, not editing.shows_segments),
            **dict.fromkeys(self._anatomy.part_nodes, display.lobes_in_slices),
        }
        for node in (self.points.node, self.segments.node, *self._drawn):
            if node.GetTransformNodeID() != parent:
                node.SetAndObserveTransformNodeID(parent)
            if shown := node.GetDisplayNode():
                with slicer.util.NodeModify(shown):
                    shown.SetVisibility(display.visible and node not in unused)
                    shown.SetVisibility2D(in_slices.get(node, shown.GetVisibility2D()))
                    if list(shown.GetViewNodeIDs()) != display.view_ids:
                        shown.SetViewNodeIDs(display.view_ids)
        # In a slice a point's label would lie on its nodule, whose ring has one already.
        has_labels = editing is not Editing.DIAMETERS and len(self._shown.nodules) <= MOST_LABELLED
        self.points.node.GetDisplayNode().SetPointLabelsVisibility(has_labels)

    def release(self) -> None:
        """Stop watching. The store and the saved nodes stay in the scene."""
        self._observers.clear()
        for node in self._drawn:
            if self._scene.IsNodePresent(node) and not self._scene.IsClosing():
                self._scene.RemoveNode(node)
        self._drawn = []

    def set_aside(self) -> None:
        """After `release`: tie the store to no volume, and hide what it refers to."""
        self.store.SetNodeReferenceID(VOLUME_ROLE, None)
        for node in (self.points.node, self.segments.node):
            node.SetDisplayVisibility(False)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        was_writing, self._is_writing = self._is_writing, True
        try:
            yield
        finally:
            self._is_writing = was_writing

    def _edited(self) -> None:
        if not self._is_writing:
            self._on_edit()

    def _build(self) -> None:
        self.release()
        if not (self.store and self._scene.IsNodePresent(self.store)):
            stamps = self.store and self.store.GetAttribute(STAMPS_ATTRIBUTE)
            self.store = self._add("vtkMRMLTextNode", "findings")
            self.store.SetAttribute(STAMPS_ATTRIBUTE, stamps)
            self.store.SetAttribute(STORE_ATTRIBUTE, "1")
            self.store.SetForceCreateStorageNode(self.store.CreateStorageNodeAlways)
        self.store.SetNodeReferenceID(VOLUME_ROLE, self._volume.node.GetID())
        missing = [
            role for role, node in self._saved.items() if not self._scene.IsNodePresent(node)
        ]
        for role in missing:
            self._saved[role] = self._add(*SAVED_NODES[role])
        for role, node in self._saved.items():
            self.store.SetNodeReferenceID(role, node.GetID())
        self.points = NodulePoints(self._saved[POINTS], self._shown, self._observers, self._edited)
        self.segments = NoduleSegments(self._saved[SEGMENTATION], self._observers, self._edited)
        self.table = self._saved[TABLE]
        self.axes: list[AxisLines] = []
        model = partial(self._draw, "vtkMRMLModelNode")
        self._outlines = OutlineSurfaces(list(map(model, styles.OUTLINES)))
        self._anatomy = AnatomySurfaces(model("Lungs"), list(map(model, styles.ANATOMY)))
        with self._writing():
            # Only a node that was just made is filled: the others may hold a reader's edits.
            if POINTS in missing:
                styles.style_points(self.points.node)
                self.points.show(self._shown)
            if SEGMENTATION in missing:
                self.segments.node.SetReferenceImageGeometryParameterFromVolumeNode(
                    self._volume.node
                )
                self.segments.show(self._shown, self._volume.voxels().grid, is_seen=False)
        self._stored = None
        display = self.points.node.GetDisplayNode()
        self._observers.add(display, [display.JumpToPointEvent], self._point_clicked)

    def _add(self, class_name: str, purpose: str) -> Node:
        name = self._scene.GenerateUniqueName(f"{self._volume.node.GetName()} {purpose}")
        return self._scene.AddNewNodeByClass(class_name, name)

    def _draw(self, class_name: str, name: str) -> Node:
        node = self._scene.AddNewNodeByClass(class_name, name)
        node.CreateDefaultDisplayNodes()
        for part in (node, node.GetDisplayNode()):
            part.SetSaveWithScene(False)
        self._drawn.append(node)
        return node

    def _axis_lines(self, *, of_core: bool) -> AxisLines:
        def line(name: str) -> WatchedMarkups:
            node = self._draw("vtkMRMLMarkupsLineNode", f"Core {name.lower()}" if of_core else name)
            styles.style_axis(node, of_core=of_core)
            return WatchedMarkups(node, self._observers, self._edited)

        return AxisLines((line("Long"), line("Short")), of_core=of_core)

    def _point_clicked(self) -> None:
        index = self.points.node.GetDisplayNode().GetActiveControlPoint()
        if index >= 0 and (nodule_id := self.points.nodule_id_at(index)):
            self._on_point_clicked(nodule_id)
