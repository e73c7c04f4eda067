"""What the reader sees, and how few keys a case takes. `Testing/desktop` measures the real window."""

import shutil

import numpy as np
import pytest
import slicer
import vtk
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import Qt

import LungCADLib
from LungCADLib.imaging.geometry import Volume
from LungCADPanel.presenter.chest_check import looks_like_a_chest
from LungCADPanel.scene import aligned_slices, layout, rings, segments
from support.chests import PLACES, at
from support.reader import coordinates, desktop, views, volumes

CONTROL = Qt.KeyboardModifier.ControlModifier


def pixels_of(view, points_lps_mm):
    ras = np.column_stack([coordinates.FLIP * points_lps_mm, np.ones(len(points_lps_mm))])
    return np.linalg.solve(slicer.util.arrayFromVTKMatrix(view.GetXYToRAS()), ras.T).T[:, :2]


def in_slices(reader):
    return {
        node.GetName()
        for node in reader.scene.GetNodesByClass("vtkMRMLDisplayableNode")
        if not node.IsA("vtkMRMLVolumeNode")
        and not node.GetHideFromEditors()
        and node.GetDisplayVisibility()
        and node.GetDisplayNode().GetVisibility2D()
    }


@pytest.fixture
def on_load(reader):
    yield lambda choice: reader.choose("on_load", choice)
    reader.choose("on_load", "Do nothing")


def test_six_keys_or_clicks_lead_from_a_loaded_ct_to_an_exported_final_report(
    reader, on_load, small_pair
):
    on_load("Offer to analyse it")
    desktop.show_as_loaded(volumes.add_volume(reader.scene, small_pair.hu[1], "CT"))
    reader.settle()
    assert reader.session.worker.is_running, "it warms up unasked"
    assert (reader.session.reading, reader.text("asking")) == (None, "Analyze as")

    reader.click("as_baseline")
    reader.wait()
    for key in "AAAF":
        reader.press(key)
    reader.press("E", CONTROL)
    reader.wait()
    (folder,) = reader.session.reading.stamps
    assert folder.parent.name == "LungCAD"
    text = (folder / "report.txt").read_text()
    assert text.startswith("FINAL")
    assert reader.text("category") in text
    assert len(LungCADLib.load(folder).nodules) == 3


def test_an_analysis_on_loading_leaves_the_views_of_a_reader_who_has_scrolled(
    reader, on_load, small_pair
):
    on_load("Analyse it at once")
    hu = small_pair.hu[1]
    volumes.add_volume(reader.scene, Volume(hu.values + 1024, hu.grid), "Not a CT")
    volume = reader.load(hu)
    reader.session.views.nodes[0].JumpSliceByCentering(0, 0, 50)
    before = reader.session.views.centers
    reader.wait()
    assert list(reader.session.readings) == [volume]
    assert (len(reader.findings.nodules), reader.session.reading.selection) == (3, [])
    assert reader.session.views.centers == before


def test_while_another_module_shows_the_offer_is_in_the_status_bar(reader, on_load, small_pair):
    on_load("Offer to analyse it")
    reader.module.exit()
    desktop.show_as_loaded(volumes.add_volume(reader.scene, small_pair.hu[1], "CT"))
    reader.settle()
    assert reader.widget("offer_to_analyze").isVisible()
    reader.module.enter()
    assert not reader.widget("offer_to_analyze").isVisible()


def test_only_a_chest_in_hounsfield_units_is_taken_for_one(chest):
    hu = chest.hu
    sideways = hu.turned_towards(np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]], float))
    assert looks_like_a_chest(hu)
    assert looks_like_a_chest(sideways)
    assert not looks_like_a_chest(hu.cropped((slice(0, 35), slice(0, 220), slice(0, 300))))
    assert not looks_like_a_chest(Volume(hu.values + 1024, hu.grid))
    assert not looks_like_a_chest(Volume(np.full_like(hu.values, -800), hu.grid))


def test_rings_and_labels_lie_off_each_nodule_in_every_plane(reading):
    for nodule in reading.findings.nodules:
        reading.select(nodule.id)
        mask = nodule.whole.outline.mask
        for view in reading.session.views.nodes:
            drawn = reading.drawn(view.GetLayoutName()).rings
            (ring,) = (one for one in drawn if one.mark.nodule_id == nodule.id)
            voxels = mask.grid.to_lps(np.argwhere(mask.values))
            normal = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 2]
            depths_mm = (coordinates.FLIP * voxels - views.center_of(view)) @ normal
            lesion = pixels_of(view, voxels[np.abs(depths_mm) < 2])
            assert np.linalg.norm(lesion - ring.center_xy, axis=1).max() < ring.radius - 5
            assert np.linalg.norm(ring.label_xy - ring.center_xy) > ring.radius
    reading.session.views.nodes[0].JumpSliceByOffsetting(0, 0, 500)
    assert reading.drawn().rings == []


@given(st.lists(st.tuples(*[st.floats(-30, 30)] * 2, st.floats(1.5, 25)), min_size=1, max_size=8))
def test_among_crowded_lesions_no_ring_or_label_covers_any(balls):
    view = slicer.vtkMRMLSliceNode()
    view.SetDimensions(600, 600, 1)
    view.SetFieldOfView(150, 150, 1)
    marks = [
        rings.Mark(1, np.array([(x, y, 0)]), radius, "12 accepted", (1, 1, 1))
        for x, y, radius in balls
    ]
    drawn = rings.rings_in(view, marks)
    assert len(drawn) == len(marks)
    half = rings.LABEL_PIXELS / 2 * np.array([rings.LETTER_WIDTH * len("12 accepted"), 1])
    for ring in drawn:
        for other in drawn:
            nearest = other.center_xy.clip(ring.label_xy - half, ring.label_xy + half)
            covering = np.vstack([ring.lines_xy.reshape(-1, 2), nearest])
            assert (
                np.linalg.norm(covering - other.center_xy, axis=1).min() > 4 * other.mark.margin_mm
            )


def test_handles_and_voxel_edges_show_only_while_editing(reading):
    outlines = {"Nodules", "Accepted nodules", "Solid cores"}
    points = reading.nodes.points.node
    reading.select(1)
    assert (in_slices(reading), points.GetNthControlPointLocked(0)) == (outlines, True)
    reading.press("R")
    assert in_slices(reading) == outlines | {"CT nodules", "Long", "Short"}
    assert not points.GetNthControlPointLocked(0)
    reading.press("E")
    assert in_slices(reading) == {"CT outlines"}
    reading.press("E")
    assert in_slices(reading) == outlines
    reading.module.exit()  # Slicer's own Segment Editor and Markups need them
    assert (in_slices(reading), reading.drawn().rings) == ({"CT outlines", "CT nodules"}, [])


def test_the_outlines_eye_shows_them_where_there_is_no_panel(reading):
    reading.nodes.segments.node.SetDisplayVisibility(True)
    assert "CT outlines" in in_slices(reading)


def test_a_crowded_segmentation_is_not_displayed_until_it_is_edited(reading, monkeypatch):
    monkeypatch.setattr(segments, "MOST_DISPLAYED_UNSEEN", 2)
    reading.scene.RemoveNode(reading.nodes.segments.node)
    reading.select(1)
    assert reading.nodes.segments.node.GetDisplayNode() is None
    reading.press("E")
    assert in_slices(reading) == {reading.nodes.segments.node.GetName()}
    reading.assert_all_agree()


def test_the_smooth_outline_encloses_the_measured_volume(reading):
    for nodule in reading.findings.nodules:
        reading.select(nodule.id)
        reading.press("A")
        mass = vtk.vtkMassProperties()
        mass.SetInputData(reading.scene.GetFirstNodeByName("Accepted nodules").GetPolyData())
        assert mass.GetVolume() == pytest.approx(nodule.whole.volume_mm3, rel=0.08)
        reading.click("undo")


def test_a_click_in_a_ring_selects_its_nodule_and_a_drag_does_not(reading):
    reading.select(2)
    reading.session.select([])
    (ring,) = (one for one in reading.drawn().rings if one.mark.nodule_id == 2)
    pointer = slicer.app.layoutManager().sliceWidget("Red").interactor()
    for moved, selection in ((5, []), (0, [2])):
        for event, shift in (("LeftButtonPressEvent", moved), ("LeftButtonReleaseEvent", 0)):
            pointer.SetEventPosition(*(ring.center_xy + shift).astype(int).tolist())
            pointer.InvokeEvent(event)
        reading.settle()
        assert reading.session.reading.selection == selection


def test_the_soft_tissue_window_lasts_until_the_next_nodule(reading):
    display = reading.session.volume.GetDisplayNode()
    for key, window in zip("NWWWN", (1500, 400, 1500, 400, 1500), strict=True):
        reading.press(key)
        assert (display.GetWindow(), reading.widget("soft_tissue").isChecked()) == (
            window,
            window == 400,
        )


def test_the_reading_layout_replaces_only_a_default_one_and_is_given_back(reader):
    node = layout.layout_of(reader.scene)
    reader.module.exit()
    built_in = node.GetLayoutDescription(layout.BORROWED)
    for own, while_reading in (
        (node.SlicerLayoutOneUpRedSliceView,) * 2,
        (node.SlicerLayoutFourUpView, layout.BORROWED),
    ):
        node.SetViewArrangement(own)
        reader.module.enter()
        assert node.GetViewArrangement() == while_reading
        reader.module.exit()
        assert (node.GetViewArrangement(), node.GetLayoutDescription(layout.BORROWED)) == (
            own,
            built_in,
        )


def test_opening_results_and_accepting_each_redraw_once(reader, chest, chest_results):
    reader.load(chest.hu)
    redraw, count = reader.session.on_change, []
    reader.session.on_change = lambda: (count.append(1), redraw())
    reader.click("open", chest_results)
    reader.press("N")
    reader.press("A")
    assert len(count) == 3


@pytest.mark.usefixtures("remembered_models")
def test_with_a_prior_the_table_has_growth_and_the_views_flicker_or_subtract(
    reader, small_pair, tmp_path
):
    def width():
        return reader.window.minimumSizeHint().width()

    a, b = (shutil.copytree(one, tmp_path / one.name) for one in small_pair.results)
    LungCADLib.compare([a, b], b, context=LungCADLib.Context("follow-up"))
    empty_width = width()
    reader.load(small_pair.hu[1], "A very long name " * 20)
    reader.click("open", b)
    assert "Test, Patient" in reader.text("patient")
    growing = at(reader.findings, "growing")
    reader.select(growing.id)
    brief, full = reader.rows_on_show()[0], reader.row(growing.id)
    shown = " ".join(brief.values())
    for title in ("Malignancy", "Long (mm)", "Short (mm)", "Mean (mm)", "Volume (mm³)", "Type"):
        assert full[title] in shown
    for title in ("Lobe", "Lung-RADS", "Change", "Growth (%)", "VDT (days)"):
        assert full[title] in shown
    assert brief["D'Arcy Thompson"].split()[0] == full["D'Arcy Thompson (research)"].split()[0]
    assert width() == empty_width

    reader.press("S")
    reader.wait()
    reader.drawn()
    view = reader.module.panel.overlays.views["Red"]

    def grey_at(picture, place):
        ((x, y),) = pixels_of(view.node, np.array([place])) / view.node.GetDimensions()[:2]
        return picture[int(y * picture.shape[0]), int(x * picture.shape[1])]

    centre, rim = PLACES["growing"], np.add(PLACES["growing"], (7.5, 0, 0))
    assert abs(int(grey_at(view.slices.difference, centre)) - 128) < 20
    assert (
        grey_at(view.slices.difference, rim) > 128 + 500 * 255 / aligned_slices.DIFFERENCE_WINDOW_HU
    )
    reader.press("K")
    reader.drawn()
    assert grey_at(view.slices.earlier, rim) + 50 < grey_at(view.slices.current, rim)
    reader.press("E")
    reader.drawn()
    assert view.slices is None, "no one should paint on the prior"
