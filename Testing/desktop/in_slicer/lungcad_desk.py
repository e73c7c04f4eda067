"""A scripted reader at desktop Slicer, who works with the pointer and the keys."""

import time
from pathlib import Path
from unittest import mock

import numpy as np
import qt
import slicer
import vtk

Qt = qt.Qt
FLIP = np.array([-1, -1, 1])
UPPER, LOWER = ("Red", "Green", "Yellow"), ("Red+", "Green+", "Yellow+")


class Desk:
    def __init__(self, job):
        self.job, self.folder, self.scene = job, Path(job["folder"]), slicer.mrmlScene
        self.window = slicer.util.mainWindow()
        self.window.resize(1600, 1000)
        self.window.activateWindow()
        if job["python"]:
            qt.QSettings().setValue("LungCAD/python", job["python"])
        slicer.util.selectModule("LungCAD")
        self.panel = slicer.util.getModuleWidget("LungCAD").panel
        self.session = self.panel.session
        self.settle()

    @property
    def findings(self):
        return self.session.reading.findings

    @property
    def segmentation(self):
        return self.session.reading.nodes.segments.node

    def settle(self):
        for _ in range(8):
            slicer.app.processEvents()
            time.sleep(0.01)

    def wait(self, until=None, seconds=300):
        deadline = time.monotonic() + seconds
        self.settle()
        while not (until() if until else self.session.worker.is_idle):
            assert time.monotonic() < deadline, "it did not finish"
            self.settle()
        self.settle()

    def import_dicom(self, *folders):
        """Gives the series' UIDs, in the folders' order."""
        from DICOMLib import DICOMUtils

        DICOMUtils.openTemporaryDatabase(str(self.folder / "database"))
        database, uids = slicer.dicomDatabase, []
        for folder in folders:
            DICOMUtils.importDicom(folder, database)
            uids.append(database.seriesForFile(str(next(Path(folder).iterdir()))))
        return uids

    def load_dicom(self, *folders):
        """Loads the first, and leaves the others in the database."""
        from DICOMLib import DICOMUtils

        (node_id,) = DICOMUtils.loadSeriesByUID(self.import_dicom(*folders)[:1])
        self.settle()
        return self.scene.GetNodeByID(node_id)

    def open_real_scan(self):
        volume = self.load_dicom(self.job["real_scan"])
        self.click("open", self.job["real_results"])
        return volume

    def widget(self, name):
        """Its page is turned to, as a reader would have to."""
        found = slicer.util.findChild(self.panel.widget, name)
        pages = slicer.util.findChild(self.panel.widget, "pages")
        for index in range(pages.count):
            if pages.widget(index).isAncestorOf(found):
                pages.setCurrentIndex(index)
        return found

    def click(self, name, folder=None):
        button = self.widget(name)
        assert button.isVisible(), f"{name} is hidden"
        assert button.enabled, f"{name} is disabled"
        dialog = mock.Mock(getExistingDirectory=lambda *_: str(folder))
        with mock.patch.object(qt, "QFileDialog", dialog):
            self.click_at(button, button.rect.center())

    def click_at(self, widget, point):
        none, left = Qt.NoButton, Qt.LeftButton
        for kind, button, held in (
            (qt.QEvent.MouseMove, none, none),
            (qt.QEvent.MouseButtonPress, left, left),
            (qt.QEvent.MouseButtonRelease, left, none),
        ):
            event = qt.QMouseEvent(kind, qt.QPointF(point), button, held, Qt.NoModifier)
            qt.QApplication.sendEvent(widget, event)
        self.settle()

    def choose(self, name, text):
        box = self.widget(name)
        assert box.findText(text) >= 0, [box.itemText(index) for index in range(box.count)]
        box.setCurrentIndex(box.findText(text))
        box.activated(box.currentIndex)
        self.settle()

    def press(self, key, modifier=Qt.NoModifier):
        """As Qt routes a key: to a shortcut, unless the widget with the focus claims it."""
        code, text = getattr(Qt, f"Key_{key}"), key.lower() if len(key) == 1 else ""
        target = qt.QApplication.focusWidget() or self.window
        claim = qt.QKeyEvent(qt.QEvent.ShortcutOverride, code, modifier, text)
        claim.ignore()
        qt.QApplication.sendEvent(target, claim)
        sequence = qt.QKeySequence(int(modifier) | code).toString()
        shortcuts = [
            one
            for one in self.window.findChildren(qt.QShortcut)
            if one.enabled and one.key.toString() == sequence
        ]
        if shortcuts and not claim.isAccepted():
            assert len(shortcuts) == 1, f"{sequence} is ambiguous"
            shortcuts[0].activated()
        else:
            for kind in (qt.QEvent.KeyPress, qt.QEvent.KeyRelease):
                qt.QApplication.sendEvent(target, qt.QKeyEvent(kind, code, modifier, text))
        self.settle()

    def select(self, nodule_id):
        table = self.widget("nodules")
        numbers = (table.item(row, 1) for row in range(table.rowCount))
        item = next(item for item in numbers if item.text() == str(nodule_id))
        table.scrollToItem(item)
        self.click_at(table.viewport(), table.visualItemRect(item).center())

    def view(self, name):
        return slicer.app.layoutManager().sliceWidget(name)

    def center_lps_mm(self, name):
        node = self.view(name).mrmlSliceNode()
        width, height, _ = node.GetDimensions()
        return FLIP * node.GetXYToRAS().MultiplyPoint((width / 2, height / 2, 0, 1))[:3]

    def center_ijk(self, name, volume):
        matrix = vtk.vtkMatrix4x4()
        volume.GetRASToIJKMatrix(matrix)
        return np.array(matrix.MultiplyPoint((*(FLIP * self.center_lps_mm(name)), 1))[:3])

    def dab(self, editor, point_lps_mm, diameter_mm):
        """One click of the editor's brush in the axial view."""
        effect = editor.activeEffect()
        assert effect is not None, "the editor has no brush"
        effect.setCommonParameter("BrushDiameterIsRelative", 0)
        effect.setCommonParameter("BrushAbsoluteDiameter", diameter_mm)
        view = self.view("Red").sliceView()
        x, y, _ = view.convertRASToXYZ((FLIP * point_lps_mm).tolist())
        ratio = view.devicePixelRatio()
        point = qt.QPoint(round(x / ratio), view.height - round(y / ratio))
        self.click_at(view.VTKWidget(), point)

    def own_editor(self):
        self.press("E")
        return self.panel.widget.findChild(slicer.qMRMLSegmentEditorWidget)

    def slicers_editor(self, segment_id):
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setSegmentationNode(self.segmentation)
        editor.setSourceVolumeNode(self.session.volume)
        editor.setCurrentSegmentID(segment_id)
        editor.setActiveEffectByName("Paint")
        self.settle()
        return editor

    def save_and_reopen_scene(self):
        path = str(self.folder / "scene.mrb")
        assert slicer.util.saveScene(path)
        self.scene.Clear()
        self.settle()
        slicer.util.loadScene(path)
        self.settle()
