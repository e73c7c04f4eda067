"""The Slicer module. Slicer imports this at every start, so everything heavy waits until use."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt
import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

_CHECKOUT = Path(__file__).resolve().parents[1]
if (_CHECKOUT / "LungCADLib").is_dir() and str(_CHECKOUT) not in sys.path:
    sys.path.append(str(_CHECKOUT))

import LungCADLib

if TYPE_CHECKING:
    from LungCADPanel.widgets.panel import Panel

ICON = Path(LungCADLib.__file__).parents[1] / "Resources" / "Icons" / "LungCAD.png"


def __getattr__(name: str) -> Any:
    if name != "LungCADLogic":
        raise AttributeError(f"module 'LungCAD' has no attribute '{name}'")
    from LungCADPanel.logic import LungCADLogic

    return LungCADLogic


class LungCAD(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = "LungCAD"
        parent.categories = ["Chest Imaging Platform"]
        parent.contributors = ["The LungCAD maintainers"]
        parent.icon = qt.QIcon(str(ICON))
        parent.helpText = (
            "Finds, outlines, measures and scores lung nodules in a chest CT. Choose a volume and "
            "press Analyze. Research software, not a medical device."
        )
        parent.acknowledgementText = (
            "Trained on LIDC-IDRI and other collections of The Cancer Imaging Archive, and on LUNA16. "
            "Each model's card names its data and their licences."
        )
        slicer.app.connect("startupCompleted()", _await_work)


def _await_work() -> None:
    """Start the panel unasked only if the reader wants each CT analysed, or a scene holds findings."""

    def start_if_wanted(*_: object) -> None:
        texts = slicer.mrmlScene.GetNodesByClass("vtkMRMLTextNode")
        has_findings = any(node.GetAttribute("LungCAD.Findings") for node in texts)
        if has_findings or qt.QSettings().value("LungCAD/on_load") == "analyze":
            qt.QTimer.singleShot(0, lambda: slicer.util.getModuleWidget("LungCAD"))

    if slicer.util.mainWindow():
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndImportEvent, start_if_wanted)
        start_if_wanted()


class LungCADWidget(ScriptedLoadableModuleWidget):
    panel: "Panel | None" = None

    def setup(self) -> None:
        from LungCADPanel.application import open_session
        from LungCADPanel.installation import Installation
        from LungCADPanel.logic import LungCADLogic
        from LungCADPanel.widgets.panel import Panel

        ScriptedLoadableModuleWidget.setup(self)
        installation, window = Installation(), slicer.util.mainWindow() or self.parent
        self.panel = Panel(open_session(installation), installation, window)
        self.logic = LungCADLogic()
        self.layout.addWidget(self.panel.widget)

    def enter(self) -> None:
        _show_slicers_headings(False)
        if self.panel:
            self.panel.set_active(True)

    def exit(self) -> None:
        _show_slicers_headings(True)
        if self.panel:
            self.panel.set_active(False)

    def cleanup(self) -> None:
        if self.panel:
            self.panel.close()
            self.panel = None


def _show_slicers_headings(visible: bool) -> None:
    """Above the panel they would take the room of three nodules."""
    slicer.util.setApplicationLogoVisible(visible)
    slicer.util.setModuleHelpSectionVisible(visible)


class LungCADTest(ScriptedLoadableModuleTest):
    """Analyses a generated chest through the module's logic. It clears the scene."""

    def runTest(self) -> None:
        self.test_marks_the_nodules_of_a_phantom()

    def test_marks_the_nodules_of_a_phantom(self) -> None:
        from LungCADLib.scans.phantom import DEMO_NODULES, chest_phantom
        from LungCADPanel.installation import Installation
        from LungCADPanel.scene.volumes import add_volume

        slicer.mrmlScene.Clear()
        widget = slicer.util.getModuleWidget("LungCAD")
        if not Installation().is_done():
            self.skipTest("LungCAD's packages are not installed. Press Analyze once, and accept.")
        findings = widget.logic.analyze(add_volume(slicer.mrmlScene, chest_phantom().hu, "Phantom"))

        points = widget.panel.session.reading.nodes.points.node
        assert points.GetNumberOfControlPoints() == len(findings.nodules)
        for sphere in DEMO_NODULES:
            outlines = (nodule.whole.outline for nodule in findings.nodules)
            assert any(outline.contains(sphere.center_lps_mm) for outline in outlines)
        self.delayDisplay("Test passed")
