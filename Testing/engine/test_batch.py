"""`lungcad batch`, in one process and on a real Dask cluster on loopback."""

import datetime
import json
import os
import shutil
import signal
import threading
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from pydicom.uid import generate_uid

import LungCADLib
from LungCADLib.api.cohorts import running, tasks
from LungCADLib.api.cohorts.discovery import discover
from LungCADLib.common.errors import LungCADError, TableError
from LungCADLib.findings.nodule import Review
from LungCADLib.imaging.geometry import Volume
from LungCADLib.inference.models import SHIPPED
from LungCADLib.storage.results import read_results, write_results
from support.cohorts import (
    change_site,
    edit_headers,
    kill_when,
    outcome,
    tiny_scan,
    wait_for,
    worklist,
    write_exam,
    write_site,
    write_x_ray,
    zipped,
)
from support.files import REPOSITORY, as_dicom, lungcad, relabelled, write_files, write_image


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    work = tmp_path_factory.mktemp("site")
    write_site(work / "source", work / "elsewhere", 0)
    return work / "source", work / "out", lungcad("batch", work / "source", "-o", work / "out")


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


@pytest.fixture
def run(source, tmp_path, monkeypatch):
    """Gives the rows by their scans' names, and counts the searches that it took."""

    def batch(given=source, **options):
        batch.searches = 0
        rows = LungCADLib.batch(given, batch.output, **options)
        return {os.path.basename(row.scan): row for row in rows}  # noqa: PTH119

    def counted(*arguments, search=tasks.analysed, **options):
        batch.searches += 1
        return search(*arguments, **options)

    monkeypatch.setattr(tasks, "analysed", counted)
    batch.output = tmp_path / "out"
    return batch


def reject_first_nodule(folder):
    stored = read_results(folder)
    rejected = replace(stored.findings.nodules[0], review=Review.REJECTED)
    write_results(stored.record.with_nodules([rejected]), folder, replacing=stored.stamp)


def found_in(source):
    return {
        (
            entry.path.relative_to(source).as_posix(),
            len(entry.files),
            entry.setback and entry.setback.status,
        )
        for entry in discover(source, source / "out")
    }


def test_every_input_is_accounted_for(site):
    source, output, run = site
    assert (run.returncode, len(run.stderr.splitlines())) == (1, 1)
    assert "8 of 15 inputs are done" in run.stdout
    rows = worklist(output)
    assert Counter(row["status"] for row in rows) == {
        "done": 8, "failed": 2, "duplicate": 4, "not a CT": 1
    }  # fmt: skip
    by_scan = {os.path.relpath(row["scan"], source): row for row in rows}
    assert "cut.nii.gz is damaged" in by_scan["cut.nii.gz"]["error"]
    assert "image006.dcm and image008.dcm" in by_scan["gap"]["error"]
    assert "DX" in by_scan["x-ray"]["error"]
    assert by_scan["linked"]["patient_id"] == "E0"
    assert by_scan["copy"]["folder"] == by_scan["a/2023"]["folder"]


def test_a_duplicate_does_not_hide_a_new_nodule(site):
    (row,) = (row for row in worklist(site[1]) if row["scan"].endswith("2024"))
    assert row["new_or_growing"] == "2"
    priors = LungCADLib.load(site[1] / row["folder"]).priors
    assert [one.findings.source.acquisition.date.year for one in priors] == [2023, 2022]


def test_the_worklist_follows_concern_and_keeps_failures_above_the_passed_over(site):
    rows = worklist(site[1])
    assert rows[0]["patient_id"] == "C0"
    parts = [
        0 if int(row["nodules"] or 0) else 1 if row["status"] in ("done", "failed") else 2
        for row in rows
    ]
    assert parts == sorted(parts)


def test_a_batch_killed_twice_and_resumed_after_changes_equals_a_fresh_run(source, tmp_path):
    """`Testing/benchmarks/batch.py` does this with 200 scans."""
    write_site(source, tmp_path / "elsewhere", 0)
    resumed, fresh = tmp_path / "resumed", tmp_path / "fresh"
    kill_when(lambda: len(list(resumed.glob("*/findings.json"))) >= 3, source, resumed)
    kill_when(lambda: list(resumed.glob("a-2024*/attempts-comparing")), source, resumed)
    change_site(source, 0)
    for output in (resumed, fresh):
        LungCADLib.batch(source, output, context=LungCADLib.Context("follow-up"))
    assert outcome(resumed) == outcome(fresh)
    assert list(resumed.glob("*/attempts*")) == []


def test_a_result_is_reused_only_while_its_inputs_are_unchanged(source, run, tmp_path):
    file = write_image(tiny_scan(12), source / "ct.nii")
    assert run(context=LungCADLib.Context("baseline", age_years=60))["ct.nii"].category
    (results,) = run.output.glob("*/findings.json")
    written = results.stat().st_mtime_ns
    run(context=LungCADLib.Context("baseline", age_years=60))
    assert (run.searches, results.stat().st_mtime_ns) == (0, written)

    run(context=LungCADLib.Context("incidental"))
    assert (run.searches, LungCADLib.load(results.parent).context) == (
        0,
        LungCADLib.Context("incidental"),
    )

    times = file.stat()
    os.utime(write_image(tiny_scan(), file), ns=(times.st_atime_ns, times.st_mtime_ns))
    assert run()["ct.nii"].nodules == 0

    models = shutil.copytree(SHIPPED, tmp_path / "models")
    run(models=models)
    card = json.loads((models / "detector.json").read_text())
    card["settings"]["min_score"] = 0.123
    (models / "detector.json").write_text(json.dumps(card))
    run(models=models)
    assert LungCADLib.load(results.parent).min_score == 0.123
    run(models=models, thorough=True)
    assert run.searches == 1


def test_corrected_dates_in_a_manifest_reorder_the_scans(source, run):
    write_image(tiny_scan(10), source / "a.nii")
    write_image(tiny_scan(15), source / "b.nii")
    for dates, growing in ((("2023", "2024"), 1), (("2024", "2023"), 0)):
        manifest = "path,patient_id,date\na.nii,P1,{}-01-05\nb.nii,p-01,{}-01-05\n"
        (source / "list.csv").write_text(manifest.format(*dates))
        rows = run(source / "list.csv")
        assert [row.error for row in rows.values()] == ["", ""]
        assert rows["b.nii"].new_or_growing == growing
        assert len(LungCADLib.load(run.output / rows["a.nii"].folder).priors) == 1 - growing
    assert run.searches == 0


def test_another_source_with_the_same_names_gets_its_own_results(source, run, tmp_path):
    write_exam(source / "ct", tiny_scan(), "first")
    first = run()["ct"]
    write_exam(tmp_path / "other" / "ct", tiny_scan(15), "second")
    second = run(tmp_path / "other")["ct"]
    assert (second.patient_id, second.nodules) == ("second", 1)
    assert LungCADLib.load(run.output / first.folder).source.patient.id == "first"
    assert (run()["ct"], run.searches) == (first, 0)


def test_a_readers_work_outlives_every_change(source, run):
    write_exam(source / "ct", tiny_scan(15), "P1")
    folder = run.output / run(context=LungCADLib.Context("baseline"))["ct"].folder
    reject_first_nodule(folder)
    stored = read_results(folder)
    stated = stored.record.stating(LungCADLib.Context("incidental"))
    write_results(stated, folder, replacing=stored.stamp)

    (source / "ct").rename(source / "renamed")
    row = run(thorough=True, context=LungCADLib.Context("follow-up", age_years=70))["renamed"]
    assert (row.folder, row.nodules, run.searches) == (folder.name, 0, 1)
    assert LungCADLib.load(folder).context == LungCADLib.Context("incidental", age_years=70)

    (source / "renamed").rename(source / "ct")
    write_exam(source / "ct", tiny_scan(15, seed=1), "P1")
    kept = (folder / "findings.json").read_bytes()
    assert run()["ct"].nodules == 1
    assert (folder / "findings.json").read_bytes() == kept


def test_a_readers_correction_of_a_prior_reaches_the_later_scan(source, run):
    write_exam(source / "2023", tiny_scan(10), "P1", 2023)
    write_exam(source / "2024", tiny_scan(15), "P1")
    rows = run()
    reject_first_nodule(run.output / rows["2023"].folder)
    run()
    (prior,) = LungCADLib.load(run.output / rows["2024"].folder).priors
    assert prior.findings.all_nodules[0].review is Review.REJECTED


def test_a_folder_of_the_first_release_resumes_with_its_readers_work(source, run):
    """It had compared a copy with its own original, and a reader had then worked on that copy."""
    released = REPOSITORY / "Testing" / "released" / "batch"
    shutil.copytree(released / "scans", source, dirs_exist_ok=True)
    shutil.copy(source / "2024.nrrd", source / "copy.nrrd")
    for file in shutil.copytree(released / "results", run.output).glob("*/findings.json"):
        file.write_text(file.read_text().replace("SCANS", source.as_posix()))
    rows = run(source / "list.csv")
    assert {name: (row.status, row.folder, row.error) for name, row in rows.items()} == {
        "2023.nrrd": ("done", "2023-nrrd-4ae2785d", ""),
        "2024.nrrd": ("done", "copy-nrrd-8677c0fb", ""),
        "copy.nrrd": ("duplicate", "copy-nrrd-8677c0fb", ""),
    }
    findings = LungCADLib.load(run.output / "copy-nrrd-8677c0fb")
    assert [one.reader.note for one in findings.nodules if one.is_touched] == ["Seen before"]
    assert (len(findings.priors), rows["2024.nrrd"].new_or_growing) == (1, 1)
    assert findings.context.setting == "follow-up"
    assert (run(source / "list.csv"), run.searches) == (rows, 0)


def test_patients_who_share_an_id_are_not_compared(source, run):
    def marked(person, seed):
        """With lung markings of their own."""
        scan = tiny_scan(12, seed=seed)
        bands = 130 * np.sin(1.2 * np.indices(scan.grid.shape)[person])
        return Volume(scan.values + np.where(scan.values < -300, bands, 0), scan.grid)

    write_exam(source / "mine", marked(0, seed=0), "ANON1")
    write_exam(source / "theirs", marked(2, seed=1), "ANON1", 2023)
    write_exam(source / "older", marked(0, seed=2), "ANON1", 2022)
    row = run()["mine"]
    assert (row.status, row.new_or_growing) == ("done", 0)
    assert "Not compared with theirs" in row.error
    (prior,) = LungCADLib.load(run.output / row.folder).priors
    assert prior.findings.source.acquisition.date == datetime.date(2022, 1, 5)


def test_the_same_images_under_two_patients_are_both_analysed_and_flagged(source, run):
    for patient in ("P1", "P2"):
        write_exam(source / patient, tiny_scan(12), patient)
    for row in run().values():
        assert (row.status, "as another patient's" in row.warnings) == ("done", True)


def test_reports_are_written_once_and_again_after_a_change(source, run):
    write_exam(source / "ct", tiny_scan(12), "P1")
    report = run.output / run(reports=True)["ct"].folder / "report.txt"
    assert {"report.pdf", "seg.dcm", "sr.dcm"} < {file.name for file in report.parent.iterdir()}
    written = report.stat().st_mtime_ns
    run(reports=True)
    assert report.stat().st_mtime_ns == written
    write_exam(source / "ct", tiny_scan(12, seed=1), "P2", FrameOfReferenceUID="")
    row = run(reports=True)["ct"]
    assert (row.folder, row.error, "UID" in row.warnings) == (report.parent.name, "", True)
    assert "P2" in report.read_text()


def test_a_scan_that_turns_bad_keeps_no_results(source, run):
    write_exam(source / "ct", tiny_scan(), "P1")
    run()
    edit_headers(source / "ct", PixelSpacing=None)
    assert "PixelSpacing" in run()["ct"].error
    assert list(run.output.glob("*/findings.json")) == []


def test_an_exam_is_one_input_however_its_files_are_laid_out(source):
    series = as_dicom(tiny_scan(), PatientID="P1")
    for copy in ("twice/a", "twice/b"):
        write_files(series, source / copy / "2")
        write_files(relabelled(series, SeriesNumber=3), source / copy / "3")
    parted = as_dicom(tiny_scan(), PatientID="")
    write_files(parted[:9], source / "parted" / "1")
    write_files(parted[9:], source / "parted" / "2")
    for number in (2, 3):
        uids = dict.fromkeys(("StudyInstanceUID", "FrameOfReferenceUID"), generate_uid)
        write_files(
            relabelled(parted, SeriesNumber=number, **uids), source / "renewed" / str(number)
        )
    assert found_in(source) == {
        ("twice/a", 32, None), ("twice/b", 32, None), ("parted", 16, None), ("renewed", 32, None)
    }  # fmt: skip


def test_nothing_that_may_hold_a_scan_is_passed_over(source, tmp_path):
    (write_exam(source / "analysed", tiny_scan(), "P1") / "findings.json").write_text("{}")
    write_x_ray(source / "analysed" / "x-ray")
    for patient in ("P2", "P3"):
        write_exam(tmp_path / "packed" / patient, tiny_scan(), patient)
    write_image(tiny_scan(), tmp_path / "packed" / "ct.nii")
    zipped(tmp_path / "packed", source / "all")
    write_exam(source / "analysed" / "two slices", tiny_scan(slices=2), "P1", 2023)
    (source / "more.7z").touch()
    (source / "gone").symlink_to(tmp_path / "nowhere")
    (source / "loop").symlink_to(source)
    (source / "notes.txt").write_text("Not a scan")
    assert len(discover(source, source / "out")) == 9
    assert found_in(source) == {
        ("analysed", 16, None),
        ("analysed/x-ray", 1, "not a CT"),
        ("analysed/two slices", 2, None),
        ("all.zip", 16, None),
        ("all.zip/ct.nii", 0, "failed"),
        ("more.7z", 0, "failed"),
        ("gone", 0, "failed"),
        ("loop", 0, "duplicate"),
    }


def test_a_dask_cluster_survives_a_killed_worker(site, tmp_path):
    source = site[0] / "a"
    with LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        victim = cluster.workers[0].pid

        def kill_at_work():
            wait_for(lambda: list(tmp_path.glob("*/attempts")))
            os.kill(victim, signal.SIGKILL)

        killer = threading.Thread(target=kill_at_work, daemon=True)
        killer.start()
        LungCADLib.batch(source, tmp_path, scheduler=cluster.scheduler_address)
        assert cluster.workers[0].pid != victim
        with Client(cluster, set_as_default=False) as client:
            assert list(client.run(lambda: torch.get_num_threads()).values()) == [CPU_COUNT]
    columns = ("scan", "status", "result", "new_or_growing", "error")
    serial, spread = (
        {tuple(map(row.get, columns)) for row in worklist(one)} for one in (site[1], tmp_path)
    )
    assert len(spread) == 4
    assert spread < serial


def test_a_cluster_without_workers_says_so(site, tmp_path, monkeypatch):
    monkeypatch.setattr(running, "WORKER_SECONDS", 0.2)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster,
        pytest.raises(LungCADError, match=r"no workers.*dask worker tcp://127.0.0.1"),
    ):
        LungCADLib.batch(site[0], tmp_path, scheduler=cluster.scheduler_address)


@pytest.mark.parametrize(
    "text",
    [
        "path,patient_id,date\na.nii,P,2024-03-25\nb.nii,P,2024-04-02\n",
        "Cohort 1\n\nDate;Patient ID;PATH\n25.03.2024;P;a.nii\n;;\n02.04.2024;P;b.nii\n",
        'path\tpatient\tdate\na.nii\tP\t3/25/2024\nb.nii\tP\t"4/2/2024"\n',
        "path,patient_id,date\na.nii,P,25 Mar 2024\nb.nii,P,20240402\n",
    ],
)
def test_a_manifest_reads_the_same_however_it_is_typed(tmp_path, text):
    (tmp_path / "cohort.csv").write_text(text)
    entries = discover(tmp_path / "cohort.csv", tmp_path / "out")
    assert [(one.path, one.patient, str(one.date)) for one in entries] == [
        (tmp_path / "a.nii", "P", "2024-03-25"),
        (tmp_path / "b.nii", "P", "2024-04-02"),
    ]


@pytest.mark.parametrize("date", ["01/02/2024", "March 2024", "soon", "45352"])
def test_an_unclear_date_is_never_guessed(tmp_path, date):
    (tmp_path / "cohort.csv").write_text(f"path,date\na.nii,{date}\n")
    with pytest.raises(TableError, match=f"line 2.*{date}.*YYYY-MM-DD"):
        discover(tmp_path / "cohort.csv", tmp_path / "out")


@pytest.mark.panel
def test_the_panel_opens_the_worklist_and_its_scans(site, reader):
    rows = worklist(site[1])
    reader.click("open_worklist", site[1])
    listing = reader.widget("worklist")
    assert listing.count() == len(rows)
    listing.setCurrentRow(next(k for k, row in enumerate(rows) if row["new_or_growing"] == "2"))
    reader.click("open_scan")
    reader.wait()
    assert reader.rows()[0]["Change"] == "growing"
    reader.assert_all_agree()
    listing.setCurrentRow(next(k for k, row in enumerate(rows) if row["status"] == "failed"))
    reader.click("open_scan")
    assert "was analysed" in reader.text("message")
