"""Real MRML from slicer-core, with stand-ins for the parts of desktop Slicer that it lacks."""

import os
import sys
import tempfile
import types
import unittest
from unittest import mock

os.environ["QT_QPA_PLATFORM"] = "offscreen"

import slicer
import vtk
from PySide6 import QtCore, QtWidgets

from support import pythonqt

LOGICS = ("Color", "Volumes", "Markups", "SegmentationsModule", "Tables", "Texts")
# As declared in Slicer's qMRMLSegmentEditorWidget.h.
EDITOR_SLOTS = """setMRMLSegmentEditorNode setMRMLScene setSegmentationNode setSourceVolumeNode
setCurrentSegmentID setActiveEffect setActiveEffectByName setEffectNameOrder removeViewObservations
setSegmentationNodeSelectorVisible setSourceVolumeNodeSelectorVisible
setSpecifyGeometryButtonVisible setAddRemoveSegmentButtonsVisible setShow3DButtonVisible
setSwitchToSegmentationsButtonVisible setMaskingSectionVisible setUndoEnabled
setEffectColumnCount effectByName activeEffect""".split()  # noqa: SIM905

application = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
_settings_folder = tempfile.TemporaryDirectory()
_kept, _slice_widgets = [], {}


class EditorLabel(QtWidgets.QLabel):
    currentSegmentIDChanged = QtCore.Signal(str)


class SegmentEditorWidget(pythonqt.Wrapper):
    """Records what it is told. Tests paint through the MRML calls that the real effects make."""

    calls = mock.Mock(spec=EDITOR_SLOTS)

    def __init__(self):
        super().__init__(label := EditorLabel("Slicer's Segment Editor"))
        QtWidgets.QWidget(label).setObjectName("SegmentsTableResizableFrame")

    def __getattr__(self, name):
        return getattr(self.calls, name)

    def __setattr__(self, name, value):
        assert name == "unorderedEffectsVisible"  # a property whose setter is not a slot


class SliceWidget:
    """A slice view that is never rendered. It stands for its `sliceView()` too."""

    def __init__(self, logic):
        self.mrmlSliceNode = logic.GetSliceNode
        self.mrmlSliceCompositeNode = logic.GetSliceCompositeNode
        self._renderers, self._pointer = (
            vtk.vtkRendererCollection(),
            vtk.vtkRenderWindowInteractor(),
        )
        self._renderers.AddItem(vtk.vtkRenderer())

    def sliceView(self):
        return self

    def renderWindow(self):
        return types.SimpleNamespace(GetRenderers=lambda: self._renderers)

    def interactor(self):
        return self._pointer

    def scheduleRender(self):
        pass


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleLogic:
    pass


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent = parent
        self.layout = parent.layout()

    def setup(self):
        pass


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        pass


def install():
    """Make `import qt` and the missing parts of `slicer` work. Safe to call again."""
    if "qt" in sys.modules:
        return
    sys.modules["qt"] = pythonqt.make_module()
    application.setOrganizationName("LungCAD tests")
    QtCore.QSettings.setDefaultFormat(QtCore.QSettings.Format.IniFormat)
    QtCore.QSettings.setPath(
        QtCore.QSettings.Format.IniFormat, QtCore.QSettings.Scope.UserScope, _settings_folder.name
    )
    QtCore.QSettings().setValue("LungCAD/python", sys.executable)
    QtCore.QSettings().setValue("LungCAD/on_load", "nothing")  # or every test would start a worker
    os.environ["LUNGCAD_WORKER_FOLDER"] = f"{_settings_folder.name}/worker"
    sys.modules["slicer.ScriptedLoadableModule"] = sys.modules[__name__]
    slicer.qMRMLSegmentEditorWidget = SegmentEditorWidget
    slicer.app = types.SimpleNamespace(
        processEvents=application.processEvents,
        clipboard=lambda: pythonqt.wrap(application.clipboard()),
        layoutManager=lambda: types.SimpleNamespace(
            sliceViewNames=lambda: tuple(_slice_widgets), sliceWidget=_slice_widgets.get
        ),
        applicationLogic=lambda: slicer.modules.markups.logic().GetMRMLApplicationLogic(),
        pauseRender=lambda: None,
        resumeRender=lambda: None,
        defaultScenePath=_settings_folder.name,
        connect=lambda signal, slot: None,
        disconnect=lambda signal, slot: None,
    )
    slicer.util.findChild = lambda parent, name: pythonqt.wrap(
        pythonqt.unwrap(parent).findChild(QtWidgets.QWidget, name)
    )
    slicer.util.setApplicationLogoVisible = slicer.util.setModuleHelpSectionVisible = mock.Mock()
    slicer.util.startupEnvironment = lambda: dict(os.environ)
    slicer.mrmlScene = _scene()


def _scene():
    scene = slicer.vtkMRMLScene()
    logic = slicer.vtkSlicerApplicationLogic()
    logic.SetMRMLScene(scene)
    cache, io = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    io.SetCacheManager(cache)
    scene.SetCacheManager(cache)
    scene.SetDataIOManager(io)
    slicer.modules = types.SimpleNamespace()
    for name in LOGICS:
        module_logic = getattr(slicer, f"vtkSlicer{name}Logic")()
        module_logic.SetMRMLApplicationLogic(logic)
        module_logic.SetMRMLScene(scene)
        module = {"Color": "Colors", "SegmentationsModule": "Segmentations"}.get(name, name)
        logic.SetModuleLogic(module, module_logic)
        setattr(
            slicer.modules,
            module.lower(),
            types.SimpleNamespace(logic=lambda kept=module_logic: kept),
        )
    views = vtk.vtkCollection()
    logic.SetSliceLogics(views)
    for name, orientation in (("Red", "Axial"), ("Green", "Coronal"), ("Yellow", "Sagittal")):
        for tag in (name, f"{name}+"):
            view = slicer.vtkMRMLSliceLogic()
            view.SetMRMLApplicationLogic(logic)
            view.SetMRMLScene(scene)
            slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
            view.AddSliceNode(tag).SetOrientation(orientation)
            views.AddItem(view)
            _slice_widgets[tag] = SliceWidget(view)
    layouts = slicer.vtkMRMLLayoutLogic()
    layouts.SetMRMLScene(scene)
    _kept.extend([logic, layouts, layouts.GetLayoutNode(), views])
    _imitate_slice_controllers(scene, list(views), layouts.GetLayoutNode())
    return scene


def _imitate_slice_controllers(scene, views, layout):
    """What the bar above each slice view does to its nodes."""

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def refill_foreground(scene, event, removed):
        for composite in (view.GetSliceCompositeNode() for view in views):
            if composite and composite.GetForegroundVolumeID() == removed.GetID() is not None:
                others = set(scene.GetNodesByClass("vtkMRMLScalarVolumeNode")) - {removed}
                composite.SetForegroundVolumeID(max((one.GetID() for one in others), default=None))

    def queue_move_of_new_views(*_):
        is_shown = layout.GetViewArrangement() == layout.SlicerLayoutThreeOverThreeView
        for view in views:
            if is_shown and view.GetSliceNode().GetLayoutName().endswith("+"):
                QtCore.QTimer.singleShot(0, lambda view=view: view.SetSliceOffset(0))

    scene.AddObserver(scene.NodeAboutToBeRemovedEvent, refill_foreground)
    layout.AddObserver(vtk.vtkCommand.ModifiedEvent, queue_move_of_new_views)


def show_as_loaded(volume):
    """Slicer puts a volume that it has loaded in every view, and fits them to it."""
    for view in slicer.modules.markups.logic().GetMRMLApplicationLogic().GetSliceLogics():
        view.GetSliceCompositeNode().SetBackgroundVolumeID(volume.GetID())
        view.FitSliceToBackground()
