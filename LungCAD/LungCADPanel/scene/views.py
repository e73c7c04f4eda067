"""The slice and 3D views, driven through their MRML nodes."""

import slicer
import vtk

from LungCADLib.reports.key_images import LUNG_LEVEL_HU, LUNG_WINDOW_HU
from LungCADLib.scans.geometry import Point, as_point
from LungCADPanel.scene.coordinates import Node, to_world

MAIN_VIEWS = ("Red", "Green", "Yellow")
PRIOR_VIEWS = ("Red+", "Green+", "Yellow+")  # the lower row of the three-over-three layout
SLAB_MM = 10.0


class SliceViews:
    def __init__(self, scene: Node, names: tuple[str, ...] = MAIN_VIEWS) -> None:
        self._scene = scene
        self._names = names

    @property
    def nodes(self) -> list[Node]:
        return self._singletons("vtkMRMLSliceNode")

    @property
    def shows_mip(self) -> bool:
        return any(node.GetSlabReconstructionEnabled() for node in self.nodes)

    @property
    def leading_composite(self) -> Node | None:
        """Says which volume the first view shows."""
        return next(iter(self._singletons("vtkMRMLSliceCompositeNode")), None)

    def show(self, volume: Node) -> None:
        for composite in self._singletons("vtkMRMLSliceCompositeNode"):
            composite.SetBackgroundVolumeID(volume.GetID())

    def show_at_lung_window(self, volume: Node) -> None:
        self.show(volume)
        volume.CreateDefaultDisplayNodes()
        volume.GetDisplayNode().AutoWindowLevelOff()
        volume.GetDisplayNode().SetWindowLevel(LUNG_WINDOW_HU, LUNG_LEVEL_HU)

    def focus(self, volume: Node, point_lps_mm: Point, width_mm: float) -> None:
        """Show `volume` centred on a point and `width_mm` across."""
        self.show_at_lung_window(volume)
        for node in self.nodes:
            center_on(node, to_world(volume, point_lps_mm), width_mm)

    def set_foreground(self, volume: Node, opacity: float) -> None:
        for composite in self._singletons("vtkMRMLSliceCompositeNode"):
            composite.SetForegroundVolumeID(volume.GetID())
            composite.SetForegroundOpacity(opacity)

    def set_mip(self, enabled: bool) -> None:
        for node in self.nodes:
            with slicer.util.NodeModify(node):
                node.SetSlabReconstructionType(vtk.VTK_IMAGE_SLAB_MAX)
                node.SetSlabReconstructionThickness(SLAB_MM)
                node.SetSlabReconstructionEnabled(enabled)

    def _singletons(self, class_name: str) -> list[Node]:
        return list(
            filter(None, (self._scene.GetSingletonNode(name, class_name) for name in self._names))
        )


def center_of(view: Node) -> Point:
    """The world point in the middle of a slice view, panning included."""
    width, height, _ = view.GetDimensions()
    return as_point(view.GetXYToRAS().MultiplyPoint((width / 2, height / 2, 0, 1))[:3])


def center_on(view: Node, world_ras: Point, width_mm: float) -> None:
    with slicer.util.NodeModify(view):
        across, down, depth = view.GetFieldOfView()
        zoom = width_mm / min(across, down)
        view.SetFieldOfView(across * zoom, down * zoom, depth)
        view.SetXYZOrigin(0, 0, 0)
        view.JumpSliceByCentering(*world_ras)


def set_layout(scene: Node, layout: int) -> int:
    """Returns the layout that was in use."""
    node = scene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    before = node.GetViewArrangement()
    node.SetViewArrangement(layout)
    return before


def aim_cameras(volume: Node, point_lps_mm: Point) -> None:
    """Slide each 3D camera until it looks at a point, keeping its direction and distance."""
    target = to_world(volume, point_lps_mm)
    for camera in volume.GetScene().GetNodesByClass("vtkMRMLCameraNode"):
        places = zip(camera.GetPosition(), camera.GetFocalPoint(), target, strict=True)
        camera.SetPosition([position - focus + aim for position, focus, aim in places])
        camera.SetFocalPoint(target)
        camera.ResetClippingRange()


def start_placing(points: Node) -> None:
    """The next click in a view adds one point to this list."""
    logic = slicer.modules.markups.logic()
    logic.SetActiveListID(points)
    logic.StartPlaceMode(False)
