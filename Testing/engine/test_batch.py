"""`lungcad batch`, in one process and on a real Dask cluster on loopback."""

import csv
import datetime
import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from distributed import LocalCluster

import LungCADLib
from LungCADLib.api.cohorts.discovery import discover
from LungCADLib.common.errors import TableError
from LungCADLib.scans.phantom import Sphere, chest_phantom
from support.files import REPOSITORY, as_dicom, lungcad, write_datasets, write_image


def phantom(*diameters_mm):
    return chest_phantom(
        tuple(Sphere((-78, -8, 38), diameter) for diameter in diameters_mm)
    ).hu.block_averaged(2)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """A patient seen twice; two patients dumped in one folder; a NIfTI; and a corrupt file."""
    root = tmp_path_factory.mktemp("cohort")
    write_datasets(
        as_dicom(phantom(8), datetime.date(2023, 1, 5), PatientID="twice"), root / "a" / "2023"
    )
    write_datasets(
        as_dicom(phantom(12), datetime.date(2024, 1, 5), PatientID="twice"), root / "a" / "2024"
    )
    write_datasets(
        as_dicom(phantom(20), PatientID="=large") + as_dicom(phantom(), PatientID="clear"),
        root / "dump",
    )
    whole = write_image(phantom(10), root / "one.nii.gz").read_bytes()
    (root / "corrupt.nii.gz").write_bytes(whole[:5000])
    return root


@pytest.fixture(scope="module")
def serial(cohort, tmp_path_factory):
    output = tmp_path_factory.mktemp("serial")
    return output, lungcad("batch", cohort, "-o", output)


def worklist(output):
    with (output / "worklist.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def sizes(output):
    return {
        file.parent.name: [
            (one["volume_mm3"], one["malignancy"])
            for one in json.loads(file.read_text())["nodules"]
        ]
        for file in output.glob("*/findings.json")
    }


def assert_same_results(output, expected):
    assert [(row["folder"], row["result"], row["error"]) for row in worklist(output)] == [
        (row["folder"], row["result"], row["error"]) for row in worklist(expected)
    ]
    for name, nodules in sizes(expected).items():
        assert sum(sizes(output)[name], ()) == pytest.approx(sum(nodules, ()), rel=1e-3)


def wait_for(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_scans_are_ranked_compared_and_failures_listed(serial):
    output, run = serial
    assert (run.returncode, len(run.stderr.splitlines())) == (1, 1)
    rows = worklist(output)
    assert [row["patient_id"] for row in rows] == ["'=large", "twice", "", "twice", "", "clear"]
    assert "damaged" in rows[4]["error"]
    assert (rows[4]["result"], rows[5]["result"]) == ("Failed.", "No nodules found.")
    assert rows[1]["new_or_growing"] == "1"


def test_a_killed_batch_resumes_without_redoing_or_losing_work(cohort, serial, tmp_path):
    with subprocess.Popen(
        [sys.executable, "-m", "LungCADLib", "batch", cohort, "-o", tmp_path], cwd=REPOSITORY
    ) as process:
        wait_for(
            lambda: (
                list(tmp_path.glob("*/findings.json")) and list(tmp_path.glob("a-2024*/attempts"))
            )
        )
        process.kill()
    (done,) = tmp_path.glob("a-2023*/findings.json")
    written = done.stat().st_mtime_ns
    LungCADLib.batch(cohort, tmp_path)
    assert done.stat().st_mtime_ns == written
    assert_same_results(tmp_path, serial[0])
    assert list(tmp_path.glob("*/attempts")) == []


def test_a_dask_cluster_survives_a_killed_worker(cohort, serial, tmp_path):
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        victim = cluster.workers[0].pid

        def kill_at_work():
            wait_for(lambda: len(list(tmp_path.glob("*/attempts"))) == 2)
            os.kill(victim, signal.SIGKILL)

        killer = threading.Thread(target=kill_at_work)
        killer.start()
        LungCADLib.batch(cohort, tmp_path, scheduler=cluster.scheduler_address)
        killer.join()
        assert cluster.workers[0].pid != victim
    assert_same_results(tmp_path, serial[0])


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


def test_the_panel_opens_the_worklist_and_its_scans(serial, reader):
    reader.click("open_worklist", serial[0])
    listing = reader.widget("worklist")
    assert listing.count() == 6
    listing.setCurrentRow(1)
    reader.click("open_scan")
    reader.wait()
    assert reader.rows()[0]["Change"] == "growing"
    reader.assert_all_agree()
    listing.setCurrentRow(4)
    reader.click("open_scan")
    assert "was analysed" in reader.text("message")
