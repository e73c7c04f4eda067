"""The table node."""

import slicer
import vtk

from LungCADLib.findings.findings import Findings
from LungCADLib.reports.columns import Column
from LungCADPanel.scene.coordinates import Node


def show_table(node: Node, findings: Findings, columns: list[Column]) -> None:
    with slicer.util.NodeModify(node):
        node.RemoveAllColumns()
        for column in columns:
            cells = vtk.vtkStringArray()
            cells.SetName(column.title)
            for nodule in findings.shown:
                cells.InsertNextValue(column.cell(nodule).text)
            node.GetTable().AddColumn(cells)
        node.SetLocked(True)
        node.Modified()
