"""The table node."""

import slicer
import vtk

from LungCADLib.findings import Findings
from LungCADLib.wording import review_columns
from LungCADPanel.scene.coordinates import Node


def show_table(node: Node, findings: Findings) -> None:
    with slicer.util.NodeModify(node):
        node.RemoveAllColumns()
        for column in review_columns(findings):
            cells = vtk.vtkStringArray()
            cells.SetName(column.title)
            for nodule in findings.shown:
                cells.InsertNextValue(column.cell(findings, nodule).text)
            node.GetTable().AddColumn(cells)
        node.SetLocked(True)
        node.Modified()
