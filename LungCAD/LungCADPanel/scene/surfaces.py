"""Models for the 3D view: the lungs, their lobes, and the nodules within them."""

from typing import Any

import numpy as np
import vtk
from scipy import ndimage
from vtk.util import numpy_support

from LungCADLib.findings.findings import Findings
from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.imaging.geometry import Volume
from LungCADPanel.scene import styles
from LungCADPanel.scene.coordinates import Node, ijk_to_ras


class Surfaces:
    """Made from the findings, not the segments, so that painting never waits for a surface."""

    def __init__(self, lungs_node: Node, nodules_node: Node) -> None:
        self._lungs_node, self._nodules_node = lungs_node, nodules_node
        styles.style_surfaces(lungs_node, nodules_node)
        self._lungs: Lungs | None = None
        self._meshes: dict[str, Any] = {}

    def show(self, findings: Findings) -> None:
        if findings.lungs and findings.lungs is not self._lungs:
            self._lungs = findings.lungs
            self._lungs_node.SetAndObservePolyData(_smooth_mesh(findings.lungs.mask))
        outlines = {
            nodule.whole.outline.digest: nodule.whole.outline for nodule in findings.nodules
        }
        if outlines.keys() != self._meshes.keys():
            self._meshes = {
                key: self._meshes.get(key) or _mesh(outline.field())
                for key, outline in outlines.items()
            }
            together = vtk.vtkAppendPolyData()
            for mesh in (vtk.vtkPolyData(), *self._meshes.values()):
                together.AddInputData(mesh)
            together.Update()
            self._nodules_node.SetAndObservePolyData(together.GetOutput())


class LobeSurfaces:
    """A model for each of `styles.ANATOMY`, which the slice views show as a line."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        for node, (_, color) in zip(nodes, styles.ANATOMY.values(), strict=True):
            styles.style_anatomy(node, color)
        self._parts: Volume | None = None

    def show(self, parts: Volume) -> None:
        if parts is not self._parts:
            self._parts = parts
            for node, (values, _) in zip(self.nodes, styles.ANATOMY.values(), strict=True):
                mask = Volume(np.isin(parts.values, values), parts.grid)
                node.SetAndObservePolyData(_smooth_mesh(mask))


def _smooth_mesh(mask: Volume) -> Any:
    grid = mask.grid.padded(2)
    smooth = ndimage.gaussian_filter(mask.placed_on(grid).astype(np.float32), 1.0)
    return _mesh(Volume(smooth - 0.5, grid))


def _mesh(field: Volume) -> Any:
    image = vtk.vtkImageData()
    image.SetDimensions(field.grid.shape[::-1])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(field.values.ravel(), deep=True))
    contour = vtk.vtkFlyingEdges3D()
    contour.SetInputData(image)
    contour.SetValue(0, 0)
    contour.ComputeScalarsOff()
    transform = vtk.vtkTransform()
    transform.SetMatrix(ijk_to_ras(field.grid))
    placed = vtk.vtkTransformPolyDataFilter()
    placed.SetTransform(transform)
    placed.SetInputConnection(contour.GetOutputPort())
    placed.Update()
    return placed.GetOutput()
