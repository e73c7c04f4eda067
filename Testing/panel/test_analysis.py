"""Panel, worker and MRML together: running an analysis, and all that can interrupt one."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import slicer

from LungCADLib.findings.findings import Status
from LungCADLib.imaging.geometry import Volume
from LungCADLib.reports.key_images import LUNG_WINDOW
from LungCADLib.scans.phantom import DEMO_NODULES, chest_phantom
from support.dicom_database import DicomDatabase
from support.reader import coordinates, views


@pytest.fixture(scope="module")
def phantom():
    return chest_phantom().hu


def worker_pids():
    children = Path(f"/proc/{os.getpid()}/task/{os.getpid()}/children").read_text().split()
    return [
        int(pid) for pid in children if b"\0worker\0" in Path(f"/proc/{pid}/cmdline").read_bytes()
    ]


def wait_until_searching(reader):
    case = reader.session.reading.case
    reader.wait(lambda: case.progress.stage == "Searching for nodules")


def test_analyze_puts_a_markup_on_each_nodule_of_a_real_scan(
    reader, scan, dicom_folder, true_nodules, findings, monkeypatch
):
    DicomDatabase(monkeypatch, [dicom_folder]).load(scan.source.acquisition.series_uid)
    reader.settle()
    assert "Not analysed" in reader.text("result")

    reader.click("analyze")
    assert reader.widget("progress").isVisible()
    reader.wait()

    points = slicer.util.arrayFromMarkupsControlPoints(reader.nodes.points.node)
    assert len(true_nodules) == 3
    for x, y, z, diameter in true_nodules:
        assert np.linalg.norm(points - (-x, -y, z), axis=1).min() < diameter / 2
    for kind in ("MarkupsFiducial", "Segmentation", "Table"):
        assert reader.scene.GetNumberOfNodesByClass(f"vtkMRML{kind}Node") == 1
    reader.assert_all_agree()
    assert "found" in reader.text("result")
    assert "contrast" in reader.text("warnings")
    # The panel and the command line give the same answer.
    assert reader.findings.is_of(scan)
    assert reader.findings.source.image_numbers == scan.source.image_numbers
    assert [one.whole for one in reader.findings.nodules] == [one.whole for one in findings.nodules]


def test_the_self_test_passes(reader):
    import LungCAD

    LungCAD.LungCADTest().runTest()
    assert len(reader.rows()) == len(DEMO_NODULES)


def test_the_three_empty_results_look_different(reader, phantom):
    def banner():
        return reader.text("result"), reader.widget("verdict").styleSheet()

    reader.load(Volume(phantom.values + 1024, phantom.grid), "No intercept")
    not_analysed = banner()
    reader.click("analyze")
    reader.wait()
    failed = banner()
    reader.load(chest_phantom(nodules=()).hu, "Clear")
    reader.click("analyze")
    reader.wait()
    clear = banner()

    assert "Not analysed" in not_analysed[0]
    assert "failed" in failed[0]
    assert "Hounsfield" in failed[0]
    assert "No nodules found" in clear[0]
    assert views.window_of(reader.session.volume) == LUNG_WINDOW
    assert len({style for _, style in (not_analysed, failed, clear)}) == 3
    assert len({text[0] for text, _ in (not_analysed, failed, clear)}) == 3


def test_cancel_leaves_no_result_and_the_worker_usable(reader, phantom):
    reader.load(phantom)
    reader.click("thorough")
    reader.click("analyze")
    wait_until_searching(reader)
    reader.click("cancel")
    assert not reader.widget("progress").isVisible()

    reader.add_nodule_at(DEMO_NODULES[0].center_lps_mm)
    reader.wait()
    assert reader.findings.status is Status.NOT_ANALYSED
    assert reader.text("result").endswith("Not analysed. 1 nodule marked.")


def test_a_click_overtakes_the_analysis_and_survives_it(reader, phantom):
    reader.load(phantom)
    reader.click("analyze")
    wait_until_searching(reader)
    reader.add_nodule_at(DEMO_NODULES[2].center_lps_mm)
    reader.wait(lambda: reader.findings.nodules)
    assert reader.findings.status is Status.NOT_ANALYSED

    reader.wait()
    assert len(reader.findings.nodules) == len(DEMO_NODULES)
    assert reader.row(1)["Origin"] == "reader-added"
    assert float(reader.row(1)["Mean (mm)"]) == pytest.approx(6, abs=0.5)
    reader.assert_all_agree()


def test_a_dead_worker_fails_the_analysis_but_loses_no_click(reader, phantom):
    reader.load(phantom)
    reader.click("analyze")
    wait_until_searching(reader)
    (pid,) = worker_pids()
    os.kill(pid, signal.SIGSTOP)
    reader.add_nodule_at(DEMO_NODULES[1].center_lps_mm)
    os.kill(pid, signal.SIGKILL)
    reader.wait()

    assert "failed" in reader.text("result")
    assert not reader.widget("progress").isVisible()
    assert reader.findings.nodule(1).assessment is not None


def test_a_python_that_cannot_start_is_named(reader, phantom):
    reader.load(phantom)
    reader.type_in("python", "/no/such/python")
    try:
        reader.click("analyze")
        reader.wait()
        assert "/no/such/python" in reader.text("result")
    finally:
        reader.type_in("python", sys.executable)


def test_results_reach_their_own_volume_under_its_transform(reader, phantom):
    first = reader.load(phantom, "First")
    transform = reader.scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    moved = np.array([[0, -1, 0, 40], [1, 0, 0, -25], [0, 0, 1, 300], [0, 0, 0, 1]], float)
    slicer.util.updateTransformMatrixFromArray(transform, moved)
    first.SetAndObserveTransformNodeID(transform.GetID())
    reader.click("analyze")
    reader.load(chest_phantom(nodules=()).hu, "Second")
    reader.wait()
    assert reader.rows() == []
    assert "Not analysed" in reader.text("result")
    assert not reader.session.readings[first].nodes.points.node.GetDisplayVisibility()

    reader.choose("volume", "First")
    reader.assert_all_agree()
    expected = moved @ [*coordinates.to_ras(DEMO_NODULES[0].center_lps_mm), 1]
    np.testing.assert_allclose(
        reader.nodes.points.node.GetNthControlPointPositionWorld(0), expected[:3], atol=1
    )

    first.SetAndObserveTransformNodeID(None)
    reader.settle()
    reader.assert_all_agree()


@pytest.mark.parametrize("interruption", ["close the scene", "delete the volume"])
def test_an_interrupted_run_leaves_nothing_behind(reader, phantom, interruption):
    volume = reader.load(phantom)
    reader.click("analyze")
    wait_until_searching(reader)
    shared = Path(reader.session.reading.case.handle).parent
    if interruption == "close the scene":
        reader.scene.Clear()
    else:
        reader.scene.RemoveNode(volume)
    reader.settle()
    reader.load(chest_phantom(nodules=()).hu, "Next patient")
    reader.wait()

    assert reader.session.readings == {}
    assert reader.scene.GetNumberOfNodesByClass("vtkMRMLMarkupsNode") == 0
    assert list(shared.iterdir()) == []


def test_quitting_mid_run_leaves_no_process_and_no_file(reader, phantom):
    reader.load(phantom)
    reader.click("analyze")
    wait_until_searching(reader)
    shared = Path(reader.session.reading.case.handle).parent
    assert shared.stat().st_mode & 0o077 == 0
    assert worker_pids()

    reader.module.cleanup()
    assert worker_pids() == []
    assert not shared.exists()
