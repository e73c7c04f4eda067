"""A volume node as a scan."""

import os
from collections.abc import Callable
from pathlib import Path

import slicer
import vtk

from LungCADLib.common.errors import ScanError
from LungCADLib.findings.findings import Findings
from LungCADLib.imaging.geometry import Array, Volume
from LungCADLib.scans.scan import pixel_hash
from LungCADLib.worker.protocol import SharedScan
from LungCADPanel.scene.coordinates import Node, grid_of, ijk_to_ras, values_of

# Gives the file of a DICOM instance, or "" if the database lacks it.
FileForInstance = Callable[[str], str]


def scalar_volumes(scene: Node) -> list[Node]:
    return [
        node
        for node in scene.GetNodesByClass("vtkMRMLScalarVolumeNode")
        if node.GetClassName() == "vtkMRMLScalarVolumeNode" and not node.GetHideFromEditors()
    ]


def add_volume(scene: Node, volume: Volume, name: str) -> Node:
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    node.SetIJKToRASMatrix(ijk_to_ras(volume.grid))
    slicer.util.updateVolumeFromArray(node, volume.values)
    node.CreateDefaultDisplayNodes()
    return node


class SceneVolume:
    """Findings live in the volume's own coordinates, and their nodes share its parent transform.
    So they follow it, and a transform never changes a measurement."""

    def __init__(self, node: Node, file_for_instance: FileForInstance) -> None:
        self.node = node
        self._file_for_instance = file_for_instance

    def voxels(self) -> Volume:
        image = self.node.GetImageData()
        if (
            image is None
            or not image.GetNumberOfPoints()
            or image.GetNumberOfScalarComponents() != 1
        ):
            raise ScanError("This volume holds no CT image.")
        matrix = vtk.vtkMatrix4x4()
        self.node.GetIJKToRASMatrix(matrix)
        values = values_of(image)
        return Volume(values, grid_of(matrix, values.shape))

    def for_sharing(self) -> tuple[Array, SharedScan]:
        voxels, files = self.voxels(), self._dicom_files()
        storage = self.node.GetStorageNode()
        path = (storage and storage.GetFileName()) or ""
        if files:
            path = os.path.commonpath([Path(file).parent for file in files])
        return voxels.values, SharedScan(voxels.grid, path, files)

    def is_scan_of(self, findings: Findings) -> bool:
        """Whether the findings were made on these very voxels, in this place."""
        return self.lies_as(findings) and pixel_hash(self.voxels()) == findings.pixel_hash

    def lies_as(self, findings: Findings) -> bool:
        try:
            grid = self.voxels().grid
        except ScanError:
            return False
        return grid.turned_towards(findings.grid.steps_mm).matches(findings.grid, tolerance_mm=0.2)

    def pixels_time(self) -> int:
        """Changes whenever the voxels may have."""
        image = self.node.GetImageData()
        return image.GetMTime() if image else 0

    def instance_uids(self) -> list[str]:
        return list(dict.fromkeys((self.node.GetAttribute("DICOM.instanceUIDs") or "").split()))

    def _dicom_files(self) -> tuple[str, ...]:
        """All of them, or none: a scene can travel to a computer whose database lacks them."""
        files = tuple(self._file_for_instance(uid) for uid in self.instance_uids())
        return files if all(file and Path(file).is_file() for file in files) else ()
