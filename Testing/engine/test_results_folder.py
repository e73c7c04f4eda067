"""A results folder never loses a file, and never holds a report that its findings contradict."""

import itertools
import os
import shutil
from pathlib import Path

import pytest

import LungCADLib
from LungCADLib.common.errors import ResultsError, TableError
from LungCADLib.findings import statements
from LungCADLib.findings.nodule import Review
from LungCADLib.reports import export
from LungCADLib.scans.phantom import DEMO_NODULES, chest_phantom
from LungCADLib.storage.atomic import recover
from LungCADLib.storage.ownership import EXPORT_FILES, MANIFEST_FILE, SEGMENTATION_FILE
from LungCADLib.storage.results import read_results, write_reports, write_results
from support.files import as_dicom, write_datasets
from support.records import edited, finalised


@pytest.fixture(scope="module")
def reported(models, tmp_path_factory):
    """A generated chest's results, with one nodule accepted, and their final reports."""
    root = tmp_path_factory.mktemp("reported")
    scan = write_datasets(as_dicom(chest_phantom().hu.block_averaged(2)), root / "ct")
    LungCADLib.measure(scan, [DEMO_NODULES[0].center_lps_mm], root / "results", models=models)
    finalised(root / "results")
    LungCADLib.report(root / "results")
    assert (root / "results" / "report.txt").read_text().startswith("FINAL")
    return root / "results"


@pytest.fixture
def folder(reported, tmp_path):
    return shutil.copytree(reported, tmp_path / "results")


def review(folder, verdict):
    edited(folder, lambda record: statements.reviewed(record, [1], verdict))


def contents(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def reports_in(folder):
    return [name for name in EXPORT_FILES if (folder / name).exists()]


@pytest.mark.parametrize("has_manifest", [True, False], ids=["now", "as release 0.1.0 left it"])
def test_a_change_supersedes_the_final_report_and_keeps_it(folder, has_manifest):
    before = contents(folder)
    if not has_manifest:
        (folder / MANIFEST_FILE).unlink()
    review(folder, Review.ACCEPTED)
    assert contents(folder) == before, "saving the same findings changes nothing"

    review(folder, Review.UNREVIEWED)
    assert reports_in(folder) == []
    (kept,) = folder.glob("superseded-*")
    assert (kept / "superseded-report.txt").read_text().startswith("SUPERSEDED on ")
    for name in before.keys() & EXPORT_FILES:
        assert (kept / f"superseded-{name}").read_bytes().endswith(before[name])


def test_a_change_removes_a_preliminary_report(folder):
    review(folder, Review.UNREVIEWED)
    LungCADLib.report(folder)
    review(folder, Review.REJECTED)
    assert (reports_in(folder), len(list(folder.glob("superseded-*")))) == ([], 1)


def test_a_report_that_an_edit_has_overtaken_is_not_written(folder, monkeypatch):
    monkeypatch.setattr(export, "report_pdf", lambda *_: review(folder, Review.REJECTED) or b"")
    with pytest.raises(ResultsError, match="changed meanwhile"):
        LungCADLib.report(folder)
    assert reports_in(folder) == []


@pytest.mark.parametrize("has_manifest", [True, False])
@pytest.mark.parametrize("name", [*EXPORT_FILES[:8], SEGMENTATION_FILE])
def test_someones_file_is_never_replaced(folder, name, has_manifest):
    (folder / name).write_text("Someone's own")
    if not has_manifest:
        (folder / MANIFEST_FILE).unlink()
    before, stored = contents(folder), read_results(folder)

    def write_all():
        write_reports(dict.fromkeys(EXPORT_FILES, b""), folder, of_stamp=stored.stamp)
        review(folder, Review.REJECTED)

    with pytest.raises(ResultsError, match=name):
        write_all()
    assert (folder / name).read_text() == "Someone's own"
    assert (folder / "findings.json").read_bytes() == before["findings.json"]


def test_someones_files_stay_where_we_write_none(reported, tmp_path):
    (tmp_path / "seg.dcm").write_text("Someone's own")
    write_results(read_results(reported).record, tmp_path)
    review(tmp_path, Review.REJECTED)
    assert tmp_path / "seg.dcm" not in LungCADLib.report(tmp_path)
    assert (tmp_path / "seg.dcm").read_text() == "Someone's own"


def test_a_locked_pdf_leaves_every_old_report(folder, monkeypatch):
    before, real_replace = contents(folder), Path.replace

    def replace_unless_locked(source, target):
        if folder / "report.pdf" in (source, target):
            raise PermissionError(13, "The file is in use")
        return real_replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    with pytest.raises(ResultsError, match="in use"):
        LungCADLib.report(folder, anonymous=True)
    with pytest.raises(ResultsError, match="in use"):
        review(folder, Review.REJECTED)
    assert contents(folder) == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("writing", ["findings", "reports"])
def test_a_kill_at_any_move_is_rolled_back(folder, writing):
    before, stamp = contents(folder), read_results(folder).stamp

    def write_until_killed(moves):
        counter, real_replace = itertools.count(), Path.replace
        Path.replace = lambda *paths: (
            os._exit(9) if next(counter) == moves else real_replace(*paths)
        )
        if writing == "findings":
            review(folder, Review.REJECTED)
        else:
            write_reports(dict.fromkeys(EXPORT_FILES[:3], b"new"), folder, of_stamp=stamp)

    for moves in range(20):
        if not (child := os.fork()):
            try:
                write_until_killed(moves)
            finally:
                os._exit(0)
        if os.waitpid(child, 0)[1] == 0:
            break
        assert read_results(folder).stamp == stamp
        recover(folder)
        assert contents(folder) == before, f"killed at move {moves}"
    assert 5 < moves < 19
    assert contents(folder) != before


def test_nothing_is_on_disk_while_the_reports_are_made(folder, monkeypatch):
    before, seen = contents(folder), []
    last_step = "LungCADLib.reports.dicom_export.dicom_files"
    monkeypatch.setattr(last_step, lambda *_: (seen.append(contents(folder)) or {}, []))
    LungCADLib.report(folder)
    assert seen == [before]


def test_leftovers_are_no_results_and_go_with_the_next_write(folder):
    shutil.copytree(folder, folder / ".partial-left")
    assert LungCADLib.storage.results.results_folders_in(folder) == [folder]
    review(folder, Review.ACCEPTED)
    assert not (folder / ".partial-left").exists()


def test_a_private_file_stays_private(folder):
    names = ("findings.json", "report.txt")
    for name in names:
        (folder / name).chmod(0o600)
    LungCADLib.report(folder)
    review(folder, Review.ACCEPTED)
    assert [(folder / name).stat().st_mode & 0o777 for name in names] == [0o600] * 2


def test_a_page_never_replaces_its_table(tmp_path):
    table, rows = tmp_path / "cases.csv", "y,s\n" + "0,1\n1,3\n0,4\n1,5\n" * 3
    table.write_text(rows)
    with pytest.raises(TableError, match="not a web page"):
        LungCADLib.evaluate_roc(table, "y", "s", html=table)
    assert table.read_text() == rows
