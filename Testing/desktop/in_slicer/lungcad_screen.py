"""What the reader sees in Slicer's real window. Each public function is a test."""

import json
import math

import numpy as np
import qt
import slicer
from lungcad_desk import FLIP, UPPER
from lungcad_scenarios import _side_by_side, _with_analysed_chest

IN_SIGHT = (
    *("patient", "exam_date", "category", "recommendation", "nodules"),
    *("accept", "reject", "status", "finalise", "export_now"),
)


def all_that_matters_is_in_sight_at_1080p_and_at_820_pixels(desk):
    desk.open_real_scan()
    desk.click("as_baseline")
    desk.select(1)
    _assert_fits_both_heights(desk)


def growth_is_in_sight_too_and_the_panel_keeps_its_width(desk):
    dock = desk.dock
    width = dock.width
    _with_analysed_chest(desk)
    desk.session.volume.SetName("A long name " * 5)
    desk.click("as_follow_up")
    desk.click("add_prior")
    desk.wait()
    desk.select(1)
    table = desk.widget("nodules")
    titles = [table.horizontalHeaderItem(column).text() for column in range(table.columnCount)]
    assert "D'Arcy\nThompson" in titles
    _assert_fits_both_heights(desk)

    for key in "EERRGLWMKSBBF":
        desk.press(key)
        assert dock.width == width, key
    pages = desk.widget("pages")
    for index in range(pages.count):
        pages.setCurrentIndex(index)
        desk.settle()
        assert not pages.widget(index).horizontalScrollBar().maximum, pages.tabText(index)
    desk.click("all_columns")
    assert dock.width == width


def the_verdict_stays_legible_when_the_style_changes(desk):
    desk.open_real_scan()
    for style in ("Light Slicer", "Dark Slicer", "Light Slicer"):
        desk.set_style(style)
        ink = desk.widget("recommendation").palette.color(qt.QPalette.WindowText)
        assert (ink.lightness() > 128) == (style == "Dark Slicer"), style


def six_keys_or_clicks_give_an_exported_final_report(desk):
    qt.QSettings().setValue("LungCAD/on_load", "")
    qt.QSettings().setValue("LungCAD/export_folder", str(desk.folder / "exports"))
    desk.load_dicom(desk.job["current"])
    assert desk.session.worker.is_running, "it warms up unasked"

    desk.click("as_baseline")
    desk.wait()
    for key in "AAAF":
        desk.press(key)
    desk.press("E", qt.Qt.ControlModifier)
    desk.wait()
    (folder,) = (desk.folder / "exports").iterdir()
    assert (folder / "report.txt").read_text().startswith("FINAL")
    assert (folder / "sr.dcm").exists()
    assert len(json.loads((folder / "findings.json").read_text())["nodules"]) == 3


def no_overlay_covers_a_nodule(desk):
    """On the drawn pixels: a 5 mm nodule is among them."""
    desk.open_real_scan()
    for nodule in desk.findings.nodules:
        desk.select(nodule.id)
        marked = {name: desk.pixels(name) for name in UPPER}
        desk.press("H")
        for name in UPPER:
            changed = np.argwhere((marked[name] != desk.pixels(name)).any(axis=-1))
            assert len(changed), "it is marked"
            node = desk.view(name).mrmlSliceNode()
            xy_to_lps = FLIP[:, None] * slicer.util.arrayFromVTKMatrix(node.GetXYToRAS())[:3]
            places = changed[:, ::-1] @ xy_to_lps[:, :2].T + xy_to_lps[:, 3]
            outline = nodule.whole.outline
            within = places[outline.grid.contains(places)]
            filled = [outline.values[outline.grid.nearest_index(one)] for one in within]
            # The thin outline runs through voxels of the edge, which few are full.
            assert filled.count(255) <= 0.15 * len(filled), (nodule.id, name)
            assert not _changed_around(nodule, places), (nodule.id, name)
        desk.press("H")


def the_axial_view_is_large_and_the_lungs_are_framed(desk):
    desk.open_real_scan()
    desk.select(2)
    areas = [desk.view(name).width * desk.view(name).height for name in UPPER]
    assert areas[0] > 5 * max(areas[1:])
    lit = desk.pixels("Lungs").any(axis=-1)
    assert 0.25 < lit.mean() < 0.8
    assert not np.concatenate([lit[:, 0], lit[:, -1], lit[0]]).any(), "nothing is cut off"


def clicks_in_the_view_select_and_add(desk):
    _with_analysed_chest(desk)
    first = desk.findings.nodule(1)
    desk.session.select([])
    desk.click_in_view(first.center_lps_mm)
    assert desk.session.reading.selection == [1]

    desk.press("D")
    place = np.add(first.center_lps_mm, (25, 25, 0))
    desk.click_in_view(place)
    desk.wait()
    added = desk.session.reading.current
    assert added.origin == "reader-added"
    assert math.dist(added.center_lps_mm, place) < 10


def many_candidates_come_and_go_with_the_sensitivity(desk):
    """Slicer crashes if its views lose track of a segment."""
    desk.open_real_scan()
    count, slider = len(desk.findings.nodules), desk.widget("sensitivity")
    for value in (slider.maximum, slider.value) * 2:
        slider.setValue(value)
        desk.press("N")
    assert len(desk.findings.nodules) == count < len(desk.findings.all_nodules)


def the_aligned_prior_flickers_and_subtracts_in_the_views(desk):
    _side_by_side(desk)
    desk.press("B")
    desk.press("H")
    plain = desk.pixels("Red")
    middle = (slice(200, -200),) * 2
    desk.press("K")  # the prior is the same chest, 900 mm further along the table
    assert np.abs(desk.pixels("Red")[middle] - plain[middle].astype(int)).mean() < 8
    desk.press("S")
    assert np.abs(desk.pixels("Red")[middle] - 127.5).mean() < 8
    desk.press("S")
    assert np.array_equal(desk.pixels("Red"), plain)


def _changed_around(nodule, places_lps_mm):
    """Whether anything is drawn on the nodule's middle."""
    distances = np.linalg.norm(places_lps_mm - nodule.center_lps_mm, axis=1)
    return distances.min() < min(1.0, nodule.whole.short_axis_mm / 5)


def _assert_fits_both_heights(desk):
    probe = slicer.util.findChild(desk.window, "DataProbeCollapsibleWidget")
    around = slicer.util.findChild(slicer.util.findChild(desk.window, "ModulePanel"), "ScrollArea")
    table, page = desk.widget("nodules"), desk.widget("pages").widget(0)
    for height in (1080, 820):
        desk.resize(height)
        assert probe.visible
        assert not probe.collapsed
        assert not around.verticalScrollBar().maximum, height
        assert not table.horizontalScrollBar().maximum, height
        for name in IN_SIGHT + ("picture", "facts", "note", "type") * (height == 1080):
            widget = desk.widget(name)
            assert widget.visibleRegion().boundingRect() == widget.rect, (height, name)
        if height == 1080:
            assert not table.verticalScrollBar().maximum
            assert not page.verticalScrollBar().maximum
        assert table.viewport().height >= 2 * table.rowHeight(0), height
        assert desk.widget("title").visibleRegion().boundingRect().height() > 0, height
    desk.resize(1080)
