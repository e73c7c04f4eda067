"""`lungcad report`, read back by other programs than those that wrote it."""

import csv
import json
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

import LungCADLib
from LungCADLib.common.errors import ResultsError
from LungCADLib.findings.findings import Status
from LungCADLib.findings.from_findings import record_of
from LungCADLib.findings.timeline import Timeline
from LungCADLib.imaging.geometry import Volume
from LungCADLib.scans.phantom import chest_phantom
from LungCADLib.scans.reading import read_scan
from LungCADLib.storage.atomic import staged
from LungCADLib.storage.ownership import EXPORT_FILES
from LungCADLib.storage.results import write_results
from support.files import (
    as_dicom,
    as_enhanced,
    assert_refused,
    lungcad,
    write_datasets,
    write_image,
)
from support.records import finalised

NOTE = "=cmd|' /C calc'!A0 <b>**bold**</b> {nb} 结节\nIMPRESSION"


def tool(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    return run.stdout + run.stderr


def pdf_text(folder):
    return " ".join(
        tool("pdftotext", "-raw", folder / "report.pdf", "-").replace("\u200b", "").split()
    )


def csv_rows(folder):
    with (folder / "nodules.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def every_format(folder):
    sr, seg = (
        str(pydicom.dcmread(folder / name)) + sr_texts(folder / name)
        for name in ("sr.dcm", "seg.dcm")
    )
    return [pdf_text(folder), (folder / "report.txt").read_text(), str(csv_rows(folder)), sr, seg]


def sr_texts(path):
    return " ".join(
        str(element.value)
        for element in pydicom.dcmread(path).iterall()
        if element.VR in ("UT", "LT")
    )


def sr_groups(folder):
    """Each nodule's items by their meaning, read with pydicom alone."""
    groups = {}
    for group in pydicom.dcmread(folder / "sr.dcm").ContentSequence[-1].ContentSequence:
        items = {
            item.ConceptNameCodeSequence[0].CodeMeaning: item for item in group.ContentSequence
        }
        groups[items["Tracking Identifier"].TextValue] = items
    return groups


def seg_labels(folder, scan):
    """The SEG as nodule ids on the source grid, read with pydicom alone."""
    seg, labels = pydicom.dcmread(folder / "seg.dcm"), np.zeros(scan.source.grid.shape, np.uint16)
    ids = {
        segment.SegmentNumber: int(segment.TrackingID.split()[1]) for segment in seg.SegmentSequence
    }
    for groups, plane in zip(
        seg.PerFrameFunctionalGroupsSequence,
        seg.pixel_array.reshape(-1, seg.Rows, seg.Columns),
        strict=True,
    ):
        source = groups.DerivationImageSequence[0].SourceImageSequence[0]
        (k,) = (
            k
            for k, frame in enumerate(scan.frames)
            if (frame.header.SOPInstanceUID, frame.index + 1)
            == (source.ReferencedSOPInstanceUID, source.get("ReferencedFrameNumber", 1))
        )
        np.testing.assert_allclose(
            groups.PlanePositionSequence[0].ImagePositionPatient,
            scan.frames[k].position_lps_mm,
            atol=1e-3,
        )
        (segment,) = groups.get("SegmentIdentificationSequence") or (
            seg.SharedFunctionalGroupsSequence[0].SegmentIdentificationSequence
        )
        labels[k][plane > 0] = ids[segment.ReferencedSegmentNumber]
    return labels


def exported(findings, folder, **options):
    write_results(record_of(findings), folder)
    LungCADLib.report(folder, **options)
    return folder


def assert_valid(folder):
    for name in ("seg.dcm", "sr.dcm"):
        assert [
            line for line in tool("dciodvfy", folder / name).splitlines() if "Error" in line
        ] == []
    dump = tool("dsrdump", folder / "sr.dcm")
    assert '"Long axis"' in dump
    assert not re.search(r"^[EF]: ", dump, re.MULTILINE)


@pytest.fixture(scope="module")
def preliminary(results, tmp_path_factory):
    folder = shutil.copytree(results, tmp_path_factory.mktemp("reports") / "real")
    run = lungcad("report", folder, "--context", "baseline")
    assert (run.returncode, run.stderr) == (0, "")
    return folder


@pytest.fixture(scope="module")
def final(compared, exams, tmp_path_factory):
    """Three time points, all reviewed: one nodule is rejected, and one is part-solid with a note."""
    folder = shutil.copytree(compared, tmp_path_factory.mktemp("final") / "results")
    noted = exams.nodule(LungCADLib.load(compared), "stable").id
    LungCADLib.review(folder, reject=[2], override={noted: {"type": "part-solid", "note": NOTE}})
    LungCADLib.report(finalised(folder))
    return folder


def test_seg_and_sr_of_real_scans_are_valid(preliminary, final):
    assert_valid(preliminary)
    assert_valid(final)


def test_the_seg_is_the_mask_voxel_for_voxel_in_the_source_study(preliminary, scan):
    assert np.array_equal(
        seg_labels(preliminary, scan),
        sitk.GetArrayFromImage(sitk.ReadImage(preliminary / "nodules.seg.nrrd")),
    )
    for name in ("seg.dcm", "sr.dcm"):
        assert (
            pydicom.dcmread(preliminary / name).StudyInstanceUID
            == scan.source.acquisition.study_uid
        )


@pytest.mark.parametrize("enhanced", [False, True])
def test_odd_frame_sizes_and_flipped_or_multi_frame_sources(
    scan, true_nodules, models, tmp_path, enhanced
):
    k, j, i = scan.hu.grid.nearest_index(true_nodules[2, :3])
    crop = scan.hu.cropped(np.s_[k - 8 : k + 8, j - 11 : j + 12, i - 15 : i + 23])
    datasets = as_dicom(crop.turned_towards(scan.hu.grid.steps_mm * [1, -1, 1]))
    source = write_datasets(
        [as_enhanced(datasets, np.random.default_rng(0).permutation(16))] if enhanced else datasets,
        tmp_path / "scan",
    )
    LungCADLib.measure(source, [true_nodules[2, :3]], tmp_path / "out", models=models)
    LungCADLib.report(tmp_path / "out")
    expected = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "out" / "nodules.seg.nrrd"))
    assert expected.shape == (16, 23, 38)
    assert np.array_equal(seg_labels(tmp_path / "out", read_scan(source)), expected)
    imported = LungCADLib.import_dicom(
        source, *(tmp_path / "out" / n for n in ("sr.dcm", "seg.dcm"))
    )
    assert imported.nodules[0].whole.outline.mask.values.sum() == np.count_nonzero(expected)


def test_all_formats_agree_on_every_number(final):
    pdf, text, groups = pdf_text(final), (final / "report.txt").read_text(), sr_groups(final)
    nodules = json.loads((final / "findings.json").read_text())["nodules"]
    rows = {int(row["id"]): row for row in csv_rows(final) if row["time_point"] == "current"}
    assert list(rows) == [one["id"] for one in sorted(nodules, key=lambda one: one["rank"])]
    for nodule in nodules:
        row, items = rows[nodule["id"]], groups[f"Nodule {nodule['id']}"]
        names = {
            "long_axis_mm": "Long axis",
            "short_axis_mm": "Short axis",
            "mean_diameter_mm": "Diameter",
            "volume_mm3": "Volume",
            "malignancy_percent": "Probability of cancer",
            "vdt_days": "Volume doubling time",
        }
        for column, meaning in names.items():
            value = items[meaning].MeasuredValueSequence[0].NumericValue if meaning in items else ""
            assert value == (row.get(column) and float(row[column])) or (
                value,
                row.get(column, ""),
            ) == ("", "")
            assert len(str(value)) <= 16
        for column, step in (
            ("long_axis_mm", 0.051),
            ("short_axis_mm", 0.051),
            ("mean_diameter_mm", 0.101),
            ("volume_mm3", 0.501),
        ):
            assert float(row[column]) == pytest.approx(nodule[column], abs=step)
        assert [float(row[f"center_lps_{axis}_mm"]) for axis in "xyz"] == pytest.approx(
            nodule["center_lps_mm"], abs=0.006
        )
        size = "{long_axis_mm} x {short_axis_mm} mm, mean {mean_diameter_mm} mm, {volume_mm3} mm3".format(
            **row
        )
        assert size in text
        assert size.replace("x", "\N{MULTIPLICATION SIGN}").replace("mm3", "mm³") in pdf
        assert f"series 2, image {row['image_number']}" in text
        assert (
            items["Tracking Unique Identifier"].UID == row["tracking_uid"] == nodule["tracking_uid"]
        )
        if row.get("vdt_days"):
            assert all(f"doubling time {row['vdt_days']} days" in one for one in (text, pdf))


def test_unreviewed_findings_make_every_export_preliminary_and_warnings_reach_all(preliminary):
    for content in every_format(preliminary):
        assert "PRELIMINARY" in content
        assert "Worst that review could leave: Lung-RADS 4B" in content
        assert "The series records contrast" in content
    assert pydicom.dcmread(preliminary / "sr.dcm").PreliminaryFlag == "PRELIMINARY"


def test_a_final_report_leaves_out_the_rejected_and_leads_with_what_changed(final, exams):
    findings = LungCADLib.load(final)
    for content in every_format(final):
        assert "PRELIMINARY" not in content
        assert not re.search(r"(Nodule|Mass) 2\b", content)
    impression = (final / "report.txt").read_text().split("\nIMPRESSION\n")[1].split("\n\n")[0]
    assert impression.startswith("1. Lung-RADS 4B")
    assert re.search(
        rf"Nodule {exams.nodule(findings, 'new').id}: new", impression.split("found.")[0]
    )
    assert "Thompson" not in impression
    stable = exams.nodule(findings, "stable")
    assert [row["date"] for row in csv_rows(final) if row["id"] == str(stable.id)] == [
        "2023-09-17",
        "2023-03-01",
        "2022-03-01",
    ]
    assert {"growth_percent_of_earlier_volume", "growth_percent_of_later_volume"} <= csv_rows(
        final
    )[0].keys()


def test_names_survive_and_notes_stay_text(final, exams):
    pdf, text, rows, _, _ = every_format(final)
    assert all("Zoë, Müller 王, 小东" in one for one in (pdf, text))
    assert "Zoë^Müller=王^小东" in rows
    for name in ("seg.dcm", "sr.dcm"):
        dataset = pydicom.dcmread(final / name)
        assert (dataset.SpecificCharacterSet, dataset.PatientName) == (
            "ISO_IR 192",
            "Zoë^Müller=王^小东",
        )
    assert " ".join(NOTE.split()) in pdf
    assert text.count("\nIMPRESSION\n") == 1
    assert f"'{NOTE}" in [row["note"] for row in csv_rows(final)]
    assert NOTE in sr_texts(final / "sr.dcm")


def test_a_script_with_no_font_on_the_computer_is_still_text(final, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", list)
    assert "王, 小东" in pdf_text(exported(LungCADLib.load(final), tmp_path))


def test_files_are_not_made_in_a_private_folder(tmp_path):
    """On Windows they would keep its owner-only access list."""
    (tmp_path / "ordinary").mkdir()
    with staged(tmp_path, last="file") as scratch:
        (scratch / "file").touch()
        for folder in (scratch, scratch.parent):
            assert folder.stat().st_mode == (tmp_path / "ordinary").stat().st_mode
    assert not scratch.exists()


def test_identity_can_be_left_out_and_radiomics_added(final, tmp_path):
    folder = exported(LungCADLib.load(final), tmp_path, anonymous=True, radiomics=True)
    for content in every_format(folder)[:3]:
        assert not re.search("Zoë|Müller|小东|PAT-7741|1958-07|ACC-9902", content)
    for row in csv_rows(folder):
        assert float(row["original_shape_VoxelVolume"]) == pytest.approx(
            float(row["volume_mm3"]), rel=0.35
        )
        assert sum(name.startswith("original_") for name in row) == 107


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (Status.COMPLETE, "No nodules found"),
        (Status.NOT_ANALYSED, "Not analysed"),
        (Status.FAILED, "failed"),
    ],
)
def test_no_nodules_is_said_only_after_a_completed_analysis(
    findings, preliminary, tmp_path, status, words
):
    shutil.copy(preliminary / "seg.dcm", tmp_path)
    folder = exported(replace(findings, all_nodules=(), status=status), tmp_path)
    assert not (folder / "seg.dcm").exists(), "a SEG of nodules that are no longer reported must go"
    for content in (
        pdf_text(folder),
        (folder / "report.txt").read_text(),
        str(csv_rows(folder)),
        sr_texts(folder / "sr.dcm"),
    ):
        assert words in content
        assert ("no nodules" in content.lower()) == (status is Status.COMPLETE)
    assert [
        line for line in tool("dciodvfy", folder / "sr.dcm").splitlines() if "Error" in line
    ] == []


def test_a_failed_export_leaves_earlier_files_whole(preliminary, tmp_path, monkeypatch):
    folder = shutil.copytree(preliminary, tmp_path / "copy")
    before = {file.name: file.read_bytes() for file in folder.iterdir()}

    def disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(ResultsError, match="No space left"):
        LungCADLib.report(folder, anonymous=True)
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before


def test_a_changed_scan_is_refused_and_a_moved_one_can_be_named(models, tmp_path):
    hu = chest_phantom().hu
    path = write_image(hu, tmp_path / "ct.nrrd")
    LungCADLib.measure(path, [(-78, -8, 38)], tmp_path / "out", models=models)
    moved = path.rename(tmp_path / "moved.nrrd")
    assert_refused(lungcad("report", tmp_path / "out"), "is missing")
    write_image(Volume(hu.values + 1, hu.grid), path)
    with pytest.raises(ResultsError, match="not the one"):
        LungCADLib.report(tmp_path / "out")
    assert [file.name for file in LungCADLib.report(tmp_path / "out", scans=[moved])] == list(
        EXPORT_FILES[:3]
    )


def test_our_seg_and_sr_import_as_the_same_findings(final, exams, preliminary, tmp_path):
    run = lungcad(
        "import",
        exams.scans[2],
        "--sr",
        final / "sr.dcm",
        "--seg",
        final / "seg.dcm",
        "-o",
        tmp_path,
    )
    assert run.returncode == 0, run.stderr
    original, imported = Timeline(LungCADLib.load(final)), LungCADLib.load(tmp_path)
    assert imported.covers_the_lungs
    for before, after in zip(original.findings.nodules, imported.nodules, strict=True):
        assert (after.id, after.type, after.lobe, after.review, after.reader.note) == (
            before.id,
            before.type,
            before.lobe,
            before.review,
            before.reader.note,
        )
        assert after.tracking_uid == original.tracking_uid(before)
        assert after.whole.reported_mean_mm == before.whole.reported_mean_mm
        assert after.whole.volume_mm3 == pytest.approx(before.whole.volume_mm3, abs=0.6)
        assert (
            after.whole.outline.shared_voxels(before.whole.outline)
            == before.whole.outline.mask.values.sum()
        )
        assert after.assessment.malignancy == pytest.approx(before.assessment.malignancy, abs=1e-7)

    with pytest.raises(ResultsError, match="another series"):
        LungCADLib.import_dicom(exams.scans[1], final / "sr.dcm", final / "seg.dcm")
    with pytest.raises(ResultsError, match="not the one"):
        LungCADLib.import_dicom(exams.scans[2], final / "sr.dcm", preliminary / "seg.dcm")
