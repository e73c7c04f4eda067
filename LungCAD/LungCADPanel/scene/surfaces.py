"""Models of the lungs, their lobes and the nodules. A slice view shows a model as a smooth line."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import vtk
from scipy import ndimage
from vtk.util import numpy_support

from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.imaging.geometry import Volume, bounding_region
from LungCADLib.imaging.outline import Outline
from LungCADPanel.scene import styles
from LungCADPanel.scene.coordinates import Node, ijk_to_ras

FACETS_ACROSS = 16  # fewer, and a small nodule's outline shows corners
MOST_FACETS_PER_VOXEL = 3


class OutlineSurfaces:
    """A model for each of `styles.OUTLINES`. They are made from the findings, not the segments, so
    that painting never waits for a surface."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        for node, color in zip(nodes, styles.OUTLINES.values(), strict=True):
            styles.style_outlines(node, color)
        self._meshes: dict[str, Any] = {}
        self._shown: dict[Node, set[str]] = {node: set() for node in nodes}

    def show(self, *groups: Iterable[Outline]) -> None:
        """The outlines of each model."""
        known, self._meshes = self._meshes, {}
        for node, outlines in zip(self.nodes, groups, strict=True):
            meshes = {one.digest: known.get(one.digest) or _outline_mesh(one) for one in outlines}
            self._meshes |= meshes
            if meshes.keys() != self._shown[node]:  # in any order, since each score changes that
                self._shown[node] = set(meshes)
                together = vtk.vtkAppendPolyData()
                for mesh in (vtk.vtkPolyData(), *meshes.values()):
                    together.AddInputData(mesh)
                together.Update()
                node.SetAndObservePolyData(together.GetOutput())


class AnatomySurfaces:
    """A model for each of `styles.ANATOMY`, or one of both lungs where the lobes are not known."""

    def __init__(self, lungs_node: Node, part_nodes: list[Node]) -> None:
        self.lungs_node, self.part_nodes = lungs_node, part_nodes
        styles.style_anatomy(lungs_node, styles.LUNGS_COLOR)
        for node, (_, color) in zip(part_nodes, styles.ANATOMY.values(), strict=True):
            styles.style_anatomy(node, color)
        self._lungs: Lungs | None = None

    @property
    def unused(self) -> list[Node]:
        if self._lungs is None:
            return [self.lungs_node, *self.part_nodes]
        return [self.lungs_node] if self._lungs.parts else self.part_nodes

    def show(self, lungs: Lungs | None) -> None:
        if lungs is self._lungs:
            return
        self._lungs = lungs
        if lungs and (parts := lungs.parts):
            for node, (values, _) in zip(self.part_nodes, styles.ANATOMY.values(), strict=True):
                mask = Volume(np.isin(parts.values, values), parts.grid)
                node.SetAndObservePolyData(_smooth_mesh(mask))
        elif lungs:
            self.lungs_node.SetAndObservePolyData(_smooth_mesh(lungs.mask))


def _outline_mesh(outline: Outline) -> Any:
    field = outline.field()
    factors = np.ceil(FACETS_ACROSS / np.array(field.grid.shape)).clip(1, MOST_FACETS_PER_VOXEL)
    finer = vtk.vtkImageResize()
    finer.SetInputData(_image(field))
    cubic = vtk.vtkImageInterpolator()
    cubic.SetInterpolationModeToCubic()
    finer.SetInterpolator(cubic)
    finer.SetResizeMethodToMagnificationFactors()
    finer.SetMagnificationFactors(*factors[::-1])
    finer.Update()
    return _mesh(finer.GetOutput(), field)


def _smooth_mesh(mask: Volume) -> Any:
    if not mask.values.any():
        return vtk.vtkPolyData()
    grid = mask.grid.cropped(bounding_region(mask.values)).padded(2)
    smooth = ndimage.gaussian_filter(mask.placed_on(grid).astype(np.float32), 1.0, truncate=2)
    field = Volume(smooth - 0.5, grid)
    return _mesh(_image(field), field)


def _image(field: Volume) -> Any:
    """In the field's own indices."""
    image = vtk.vtkImageData()
    image.SetDimensions(field.grid.shape[::-1])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(field.values.ravel(), deep=True))
    return image


def _mesh(image: Any, field: Volume) -> Any:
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
