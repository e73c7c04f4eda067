"""What is done and checked inside Slicer. Each public function is a test, in a Slicer of its own."""

import csv
import importlib.metadata
import json
import math
import shutil
from pathlib import Path

import numpy as np
import qt
import slicer
import vtk
from lungcad_desk import FLIP, LOWER, UPPER


def a_real_ct_gives_points_segments_and_a_ranked_table(desk):
    desk.load_dicom(desk.job["real_scan"])
    desk.click("analyze")
    desk.wait()
    _assert_shows_the_real_nodules(desk)


def the_first_analyze_installs_outside_slicer(desk):
    def slicers_packages():
        return sorted((one.name, one.version) for one in importlib.metadata.distributions())

    before = slicers_packages()
    desk.load_dicom(desk.job["real_scan"])
    desk.click("analyze")
    assert "GB" in desk.widget("offer").text
    assert str(desk.folder) in desk.widget("offer").text
    desk.click("install_from_folder", desk.job["wheels"])
    failure = desk.widget("installation_failure")
    desk.wait(lambda: failure.text or desk.session.worker.is_idle, seconds=1200)

    assert not failure.text, failure.text
    _assert_shows_the_real_nodules(desk)
    assert slicers_packages() == before


def the_heat_map_leaves_no_other_ct_over_this_one(desk):
    slicer.util.loadVolume(desk.job["other_scan"])
    desk.open_real_scan()
    desk.select(1)
    composite = desk.view("Red").mrmlSliceCompositeNode()
    for key in "GNG":
        desk.press(key)
    assert (composite.GetForegroundVolumeID(), composite.GetForegroundOpacity()) == (None, 0)

    desk.press("G")
    desk.wait()
    assert composite.GetForegroundVolumeID()
    desk.save_and_reopen_scene()
    assert (composite.GetForegroundVolumeID(), composite.GetForegroundOpacity()) == (None, 0)


def one_key_shows_the_lobes_in_the_slices(desk):
    desk.open_real_scan()
    desk.select(1)
    desk.press("L")
    lobe = slicer.util.getNode("Left lower lobe")
    assert lobe.GetPolyData().GetNumberOfPoints()
    assert lobe.GetDisplayVisibility()
    assert lobe.GetDisplayNode().GetVisibility2D()


def a_database_prior_leaves_the_views_alone(desk):
    _with_analysed_chest(desk)
    before = [desk.center_lps_mm(name) for name in UPPER]
    desk.click("add_prior")
    np.testing.assert_allclose([desk.center_lps_mm(name) for name in UPPER], before, atol=0.1)


def the_first_side_by_side_stays_on_the_nodule(desk):
    _side_by_side(desk)
    current, prior = desk.findings, desk.findings.priors[0].findings
    for names, findings in ((UPPER, current), (LOWER, prior)):
        for name in names:
            assert math.dist(desk.center_lps_mm(name), findings.nodule(1).center_lps_mm) < 3, name


def a_scene_saved_side_by_side_still_follows(desk):
    _side_by_side(desk)
    desk.save_and_reopen_scene()
    before = desk.center_lps_mm("Red+")
    logic = desk.view("Red").sliceLogic()
    logic.SetSliceOffset(logic.GetSliceOffset() - 40)
    desk.settle()
    assert abs(desk.center_lps_mm("Red+")[2] - (before[2] - 40)) < 3


def choosing_another_volume_shows_it(desk):
    other = slicer.util.loadVolume(desk.job["other_scan"])
    desk.open_real_scan()
    desk.choose("volume", other.GetName())
    _assert_centred_on(desk, other)


def the_worklist_opens_a_jpeg_lossless_series(desk):
    desk.click("open_worklist", desk.job["batch"])
    desk.click("open_scan")
    desk.wait()
    assert desk.session.reading, desk.session.message
    assert len(desk.findings.nodules) == 3
    _assert_centred_on(desk, desk.session.volume)


def painting_stays_on_the_segment_picked_in_the_editor(desk):
    desk.open_real_scan()
    desk.select(1)
    first, second = (desk.findings.nodule(key).whole for key in (1, 2))
    editor = desk.own_editor()
    editor.setCurrentSegmentID("Nodule2")
    desk.view("Red").mrmlSliceNode().JumpSliceByCentering(*(FLIP * second.long_axis.end_lps_mm))
    volumes_mm3 = [second.volume_mm3]
    for end in (second.long_axis.start_lps_mm, second.long_axis.end_lps_mm):
        desk.dab(editor, end, 6)
        volumes_mm3.append(desk.findings.nodule(2).whole.volume_mm3)
    assert desk.findings.nodule(1).whole == first
    assert volumes_mm3[0] < volumes_mm3[1] < volumes_mm3[2]


def a_scene_can_be_closed_while_painting(desk):
    for _ in range(2):
        desk.open_real_scan()
        desk.select(1)
        before = desk.findings.nodule(1).whole
        desk.dab(desk.own_editor(), before.long_axis.end_lps_mm, 6)
        assert desk.findings.nodule(1).whole.volume_mm3 > before.volume_mm3
        desk.scene.Clear()
        desk.settle()
        assert desk.editor.activeEffect() is None


def many_segments_come_and_go_at_once_while_they_are_displayed(desk):
    desk.open_real_scan()
    desk.select(1)
    editor, usual = desk.own_editor(), len(desk.findings.nodules)
    slider = desk.widget("sensitivity")
    for value in (slider.maximum, slider.value) * 2:
        slider.setValue(value)
        desk.wait()
        segments = desk.segmentation.GetSegmentation().GetNumberOfSegments()
        cores = sum(one.solid_core is not None for one in desk.findings.nodules)
        assert segments == len(desk.findings.nodules) + cores
        assert (len(desk.findings.nodules) > usual + 1) == (value == slider.maximum)
        desk.pixels("Red")
    before = desk.findings.nodule(1).whole
    desk.dab(editor, before.long_axis.end_lps_mm, 6)
    assert desk.findings.nodule(1).whole.volume_mm3 > before.volume_mm3


def undo_while_painting_keeps_the_brush(desk):
    desk.open_real_scan()
    desk.select(1)
    before = desk.findings.nodule(1).whole
    editor = desk.own_editor()
    desk.dab(editor, before.long_axis.end_lps_mm, 6)
    painted_mm3 = desk.findings.nodule(1).whole.volume_mm3
    desk.press("Z", qt.Qt.ControlModifier)
    assert desk.findings.nodule(1).whole == before

    desk.dab(editor, before.long_axis.end_lps_mm, 6)
    assert desk.findings.nodule(1).whole.volume_mm3 == painted_mm3 > before.volume_mm3


def undo_in_slicers_editor_reaches_the_findings(desk):
    desk.open_real_scan()
    desk.select(1)
    before = desk.findings.nodule(1).whole
    editor = desk.slicers_editor("Nodule1")
    desk.dab(editor, before.long_axis.end_lps_mm, 6)
    painted = desk.findings.nodule(1).whole
    assert painted.volume_mm3 > before.volume_mm3
    desk.wait()

    editor.undo()
    desk.wait()
    assert desk.findings.nodule(1).whole == before
    editor.redo()
    desk.settle()
    assert desk.findings.nodule(1).whole == painted


def a_dab_on_a_core_in_slicers_editor_keeps_the_nodule(desk):
    desk.open_real_scan()
    key = min(desk.findings.nodules, key=lambda nodule: nodule.whole.volume_mm3).id
    desk.select(key)
    desk.choose("type", "part-solid")
    before = desk.findings.nodule(key)
    editor = desk.slicers_editor(f"Nodule{key}Core")
    editor.activeEffect().setCommonParameter("BrushSphere", 1)
    for diameter_mm in (3, 14):
        desk.dab(editor, before.solid_core.outline.center_lps_mm, diameter_mm)
        after, outline = desk.findings.nodule(key), before.whole.outline
        assert after in desk.findings.nodules, f"a dab of {diameter_mm} mm rejected it"
        assert after.whole.outline.shared_voxels(outline) == outline.mask.values.sum()
    assert after.solid_core.volume_mm3 > before.solid_core.volume_mm3


def one_painted_voxel_hardly_moves_a_diameter(desk):
    volume = desk.open_real_scan()
    for nodule in desk.findings.nodules:
        key = f"Nodule{nodule.id}"
        mask = slicer.util.arrayFromSegmentBinaryLabelmap(desk.segmentation, key, volume)
        widest = mask.sum(axis=(1, 2)).argmax()
        mask[(widest, *np.argwhere(mask[widest])[0])] = 0
        slicer.util.updateSegmentBinaryLabelmapFromArray(mask, desk.segmentation, key, volume)
        desk.settle()
        before, after = nodule.whole, desk.findings.nodule(nodule.id).whole
        assert after.volume_mm3 < before.volume_mm3
        assert abs(after.long_axis_mm - before.long_axis_mm) <= 0.2
        assert abs(after.short_axis_mm - before.short_axis_mm) <= 0.2


def keys_work_after_enter_in_the_note(desk):
    desk.open_real_scan()
    desk.select(1)
    desk.widget("note").setFocus()
    for key in ("O", "K", "Return", "A"):
        desk.press(key)
    nodule = desk.findings.nodule(1)
    assert (nodule.reader.note, desk.widget("note").text, nodule.review) == ("ok", "", "accepted")


def clicking_the_selected_row_recentres(desk):
    desk.open_real_scan()
    desk.select(1)
    on_nodule = desk.center_lps_mm("Red")
    desk.view("Red").sliceLogic().SetSliceOffset(on_nodule[2] - 50)
    desk.select(1)
    np.testing.assert_allclose(desk.center_lps_mm("Red"), on_nodule, atol=0.01)


def a_jump_lands_on_an_acquired_slice(desk):
    volume = desk.open_real_scan()
    for nodule in desk.findings.nodules:
        desk.select(nodule.id)
        for name, axis in zip(UPPER, (2, 1, 0), strict=True):
            index = desk.center_ijk(name, volume)[axis]
            assert abs(index - round(index)) < 0.01, (nodule.id, name, index)


def the_reports_reach_an_archive_and_slicer_reads_the_sr_rightly(desk):
    from DICOMLib import DICOMUtils

    _with_analysed_chest(desk)
    desk.session.act(lambda: desk.session.reading.tell(2, type="part-solid"))
    desk.wait()
    desk.click("to_database")
    desk.click("send", folder := desk.folder / "exported")
    desk.wait()
    (dialog,) = (one for one in desk.window.findChildren(qt.QDialog) if hasattr(one, "studyLabel"))
    dialog.serverAddressLineEdit.text = desk.job["archive"]
    dialog.grab().save(str(desk.folder / "sending.png"))
    dialog.bbox.button(dialog.bbox.Ok).click()
    assert not dialog.visible, "the sending failed"

    database = slicer.dicomDatabase
    series = database.fileValue(str(folder / "sr.dcm"), "0020,000E")
    DICOMUtils.loadSeriesByUID([series])
    table = slicer.util.getNode("LungCAD measurements*")
    with (folder / "nodules.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: int(row["id"]))
    segments = desk.scene.GetNodeByID(table.GetAttribute("ReferencedSegmentationNodeID"))
    names = [table.GetColumnName(index) for index in range(table.GetNumberOfColumns())]
    assert table.GetNumberOfRows() == len(rows)
    for index, row in enumerate(rows):
        cells = {name: table.GetCellText(index, column) for column, name in enumerate(names)}
        assert cells.pop("Tracking Identifier") == f"Nodule {row['id']}"
        expected = _sr_columns(row, desk.findings.nodule(int(row["id"])).assessment)
        if not all(one["malignancy_percent"] for one in rows):
            del expected["Probability of cancer [%]"]
        assert cells.keys() == expected.keys(), names
        for name, value in expected.items():
            assert math.isclose(float(cells[name]), float(value), abs_tol=6e-4), (
                name,
                cells,
                value,
            )
        segment, uid = segments.GetSegmentation().GetNthSegment(index), vtk.reference("")
        segment.GetTag("TrackingUniqueIdentifier", uid)
        assert (segment.GetName().split()[1], str(uid)) == (row["id"], row["tracking_uid"])
    assert segments.GetSegmentation().GetSegmentIdBySegmentName("Nodule 2 solid core")


def _sr_columns(row, assessment):
    def solid(key):
        return {"solid": row[key], "part-solid": row[f"core_{key}"], "non-solid": 0}[row["type"]]

    return {
        "Long axis [mm]": row["long_axis_mm"],
        "Short axis [mm]": row["short_axis_mm"],
        "Mean [mm]": row["mean_diameter_mm"],
        "Volume [mm3]": row["volume_mm3"],
        "Mean [hnsf'U]": row["mean_hu"],
        "Solid component long axis [mm]": solid("long_axis_mm"),
        "Solid component short axis [mm]": solid("short_axis_mm"),
        "Solid component diameter [mm]": solid("mean_diameter_mm"),
        "Solid component volume [mm3]": solid("volume_mm3"),
        "Probability of cancer [%]": row["malignancy_percent"],
        "Malignancy model output [1]": assessment.malignancy,
        "Predicted suspicion rating [1]": assessment.suspicion,
        "Predicted spiculation rating [1]": assessment.spiculation,
        "Detection score [1]": row["detection_score"],
    }


def one_key_finalises_and_a_reopened_scene_saves_back(desk):
    folder = shutil.copytree(desk.job["current_results"], desk.folder / "Zoë; 50% results")
    desk.load_dicom(desk.job["current"])
    desk.click("open", folder)
    desk.press("F")
    assert desk.session.reading.selection == [1]
    for key in "A" * len(desk.findings.nodules) + "F":
        desk.press(key)
    desk.save_and_reopen_scene()
    assert "FINAL" in desk.widget("status").text
    desk.click("save", folder)
    assert json.loads((folder / "findings.json").read_text())["final"]


def the_console_scripts_a_case(desk):
    logic = slicer.util.getModuleLogic("LungCAD")
    findings = logic.analyze(desk.load_dicom(desk.job["current"]))
    logic.accept(*(nodule.id for nodule in findings.nodules))
    logic.finalise("A. Reader")
    assert logic.save(desk.folder / "results").signature.reader == "A. Reader"
    assert desk.widget("nodules").rowCount == len(findings.nodules) == 3


def _assert_shows_the_real_nodules(desk):
    nodes, count = desk.session.reading.nodes, len(desk.findings.nodules)
    assert desk.findings.status == "complete", desk.findings.failure
    points = FLIP * slicer.util.arrayFromMarkupsControlPoints(nodes.points.node)
    for *center, diameter_mm in desk.job["true_nodules"]:
        assert np.linalg.norm(points - center, axis=1).min() < diameter_mm / 2
    assert desk.segmentation.GetSegmentation().GetNumberOfSegments() >= count == len(points)
    table = desk.widget("nodules")
    assert [int(table.item(row, 0).text().split()[1]) for row in range(table.rowCount)] == [
        nodule.id for nodule in desk.findings.nodules
    ]
    # The panel and the command line give the same answer.
    stored = json.loads(Path(desk.job["real_results"], "findings.json").read_text())["nodules"]
    np.testing.assert_allclose(
        [nodule.whole.long_axis_mm for nodule in desk.findings.nodules],
        [nodule["long_axis_mm"] for nodule in sorted(stored, key=lambda one: one["rank"])],
        atol=0.1,
    )


def _assert_centred_on(desk, volume):
    middle = np.array(volume.GetImageData().GetDimensions()) / 2
    for name in UPPER:
        assert desk.view(name).mrmlSliceCompositeNode().GetBackgroundVolumeID() == volume.GetID()
        np.testing.assert_allclose(desk.center_ijk(name, volume), middle, atol=2)


def _with_analysed_chest(desk):
    desk.load_dicom(desk.job["current"], desk.job["prior"])
    desk.click("open", desk.job["current_results"])
    desk.select(1)


def _side_by_side(desk):
    _with_analysed_chest(desk)
    desk.click("add_prior")
    desk.wait()
    desk.press("N")
    desk.select(1)
    desk.click("side_by_side")
