"""Going through the findings of a generated chest."""

import numpy as np
import pytest
import slicer
from PySide6.QtCore import Qt

from LungCADLib.findings.decisions import Decisions
from LungCADLib.findings.nodule import Review
from LungCADLib.imaging.anatomy import Lobe
from LungCADLib.scans.phantom import chest_phantom
from support.chests import at
from support.reader import coordinates, volumes


def current(reader):
    return reader.session.reading.current


def test_next_and_previous_centre_and_zoom_the_views_at_a_lung_window(reading):
    first, second, *_, last = reading.findings.nodules
    reading.press("N")
    assert current(reading) == first
    reading.click("next")
    assert current(reading) == second

    for view in reading.session.views.nodes:
        center = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 3]
        assert second.whole.outline.contains(coordinates.to_lps(center))
        assert min(view.GetFieldOfView()[:2]) == pytest.approx(110)
    assert len(reading.session.views.nodes) == 3
    display = reading.session.volume.GetDisplayNode()
    assert (display.GetWindow(), display.GetLevel()) == (1500, -600)
    reading.press("R")
    long_line, short_line = (line.node for line in reading.nodes.axes[0].lines)
    assert long_line.GetLineLengthWorld() == pytest.approx(second.whole.long_axis_mm)
    assert short_line.GetLineLengthWorld() == pytest.approx(second.whole.short_axis_mm)

    reading.press("P")
    reading.press("P")
    assert current(reading) == last


def test_the_lobes_show_in_3d_and_on_one_key_in_the_slices_with_each_nodule_in_its_own(reading):
    nodes = {lobe: reading.scene.GetFirstNodeByName(lobe.words.capitalize()) for lobe in Lobe}
    assert all(node.GetDisplayVisibility() for node in nodes.values())
    assert not any(node.GetDisplayNode().GetVisibility2D() for node in nodes.values())
    reading.press("L")
    assert all(node.GetDisplayNode().GetVisibility2D() for node in nodes.values())
    for nodule in reading.findings.nodules[:3]:
        low, high = np.reshape(nodes[nodule.lobe].GetPolyData().GetBounds(), (3, 2)).T
        center = coordinates.to_ras(nodule.center_lps_mm)
        assert np.all((low < center) & (center < high))
    reading.press("H")
    assert not any(node.GetDisplayVisibility() for node in nodes.values())


def test_one_key_confirms_a_suggestion_and_undo_takes_it_back(reading):
    granuloma = at(reading.findings, "resolved")
    reading.select(granuloma.id)
    assert reading.row(granuloma.id)["Looks"] == "calcified?"
    reading.press("C")
    assert (reading.row(granuloma.id)["Looks"], current(reading).reader.benign_feature) == (
        "calcified",
        "benign calcification",
    )
    reading.click("undo")
    assert current(reading).reader.benign_feature is None


def test_accept_and_reject_move_on_and_the_rejected_can_come_back(reading):
    ids = [nodule.id for nodule in reading.findings.nodules]
    reading.select(ids[0])
    reading.press("A")
    reading.press("X")
    assert current(reading).id == ids[2]
    assert [reading.row(key)["Review"] for key in ids[:3]] == ["accepted", "rejected", "unreviewed"]
    assert reading.rows()[-1]["No."] == str(ids[1])
    reading.assert_all_agree()

    reading.select(ids[1])
    reading.click("accept")
    assert [nodule.id for nodule in reading.findings.nodules] == ids
    reading.assert_all_agree()


def test_several_are_rejected_at_once_and_undone_at_once(reading):
    before = reading.findings
    reading.select(1, 3)
    reading.click("reject")
    assert [nodule.id for nodule in reading.findings.shown if nodule.review is Review.REJECTED] == [
        1,
        3,
    ]
    reading.press("Z", Qt.KeyboardModifier.ControlModifier)
    assert reading.findings == before
    reading.assert_all_agree()


def test_sensitivity_reveals_at_once_and_never_hides_what_was_touched(reading):
    numbered = {nodule.id: nodule.center_lps_mm for nodule in reading.findings.nodules}
    slider = reading.widget("sensitivity")
    slider.setValue(slider.maximum())
    assert reading.session.worker.is_idle
    revealed = [nodule for nodule in reading.findings.nodules if nodule.id not in numbered]
    assert len(revealed) > 1
    assert all(nodule.assessment for nodule in revealed)
    reading.assert_all_agree()

    reading.select(revealed[0].id)
    reading.type_in("note", "watch this")
    slider.setValue(slider.minimum())
    shown = {nodule.id for nodule in reading.findings.nodules}
    assert shown - set(numbered) == {revealed[0].id}
    reading.assert_all_agree()

    slider.setValue(slider.maximum())
    numbered |= {nodule.id: nodule.center_lps_mm for nodule in revealed}
    assert {nodule.id: nodule.center_lps_mm for nodule in reading.findings.nodules} == numbered


def test_sorting_is_numeric_and_keeps_the_selection(reading):
    reading.select(1)
    column = list(reading.rows_on_show()[0]).index("Volume (mm³)")
    for descending in (False, True):
        reading.widget("nodules").horizontalHeader().sectionClicked.emit(column)
        volumes = [int(row["Volume (mm³)"]) for row in reading.rows_on_show()]
        assert volumes == sorted(volumes, reverse=descending)
        (picked,) = reading.widget("nodules").selectionModel().selectedRows()
        assert reading.rows_on_show()[picked.row()]["No."] == "○ 1"


def test_one_key_hides_every_overlay_and_one_shows_a_mip(reading):
    def visible():
        nodes = reading.scene.GetNodesByClass("vtkMRMLDisplayableNode")
        return {
            node.GetName()
            for node in nodes
            if not node.IsA("vtkMRMLVolumeNode")
            and not node.GetHideFromEditors()
            and node.GetDisplayVisibility()
        }

    reading.select(1)
    for outlines in ("Nodules", "CT outlines"):  # as they are read, and as they are painted
        before = visible()
        assert {"CT nodules", outlines, "Left upper lobe"} <= before
        reading.press("H")
        assert (visible(), reading.drawn().rings) == (set(), [])
        reading.press("H")
        assert visible() == before
        reading.press("E")

    for expected in (True, False):
        reading.press("M")
        assert [view.GetSlabReconstructionEnabled() for view in reading.session.views.nodes] == [
            expected
        ] * 3


def test_keys_do_nothing_while_another_module_shows(reading):
    reading.select(1)
    reading.module.exit()
    reading.press("X")
    assert reading.session.reading.record.decisions == Decisions()


def test_the_card_has_a_picture_and_the_details_say_what_the_score_rests_on(reading):
    reading.select(2)
    assert [reading.text(name).count("<img") for name in ("picture", "planes")] == [1, 3]
    facts = reading.text("facts")
    assert reading.row(2)["Long (mm)"] in facts
    assert f"image {reading.row(2)['Image']}" in facts
    assert "not from biopsies" in reading.text("details")


def test_clicking_a_point_selects_its_row(reading):
    display = reading.nodes.points.node.GetDisplayNode()
    display.SetActiveControlPoint(reading.point_index(3))
    display.InvokeEvent(display.JumpToPointEvent)
    assert current(reading).id == 3


def test_marks_never_lie_over_another_volume(reading):
    points = reading.nodes.points.node
    other = volumes.add_volume(reading.scene, chest_phantom().hu, "Other")
    reading.session.views.show(other)  # as Slicer does when it loads one
    reading.settle()
    assert reading.widget("volume").currentText() == "Other"
    assert not points.GetDisplayVisibility()


def test_findings_that_arrive_during_a_drag_are_not_taken_for_deleted(reading):
    points = reading.nodes.points.node
    points.InvokeEvent(points.PointStartInteractionEvent)
    reading.widget("sensitivity").setValue(95)
    points.InvokeEvent(points.PointEndInteractionEvent)
    reading.settle()
    assert reading.session.reading.record.decisions == Decisions()
    reading.assert_all_agree()
