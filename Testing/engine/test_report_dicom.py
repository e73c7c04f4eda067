"""The DICOM objects: in other programs, through an archive, and back as a prior."""

import datetime
import json
import shutil
from dataclasses import fields, replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

import LungCADLib
from LungCADLib.common.errors import OmissionWarning, ResultsError
from LungCADLib.findings.clinical import Context, ReaderInput
from LungCADLib.findings.nodule import Origin
from LungCADLib.findings.timeline import Timeline
from LungCADLib.reports import dicom_codes, dicom_fields
from LungCADLib.reports.content import Report
from LungCADLib.reports.text import report_text
from LungCADLib.scans.phantom import blurred_sphere, chest_phantom
from LungCADLib.scans.reading import read_scan
from support.archive import orthanc
from support.chests import PLACES, at, chest_with
from support.exports import assert_valid, csv_rows, pdf_text, seg_labels, sr_groups, tool
from support.files import as_dicom, as_enhanced, lungcad, set_raw, write_datasets, write_files
from support.records import RELEASED, finalised

pytestmark = pytest.mark.usefixtures("remembered_models")
SLICER_COLUMNS = {
    "Long axis": "long_axis_mm",
    "Short axis": "short_axis_mm",
    "Diameter": "mean_diameter_mm",
    "Volume": "volume_mm3",
    "Attenuation Coefficient": "mean_hu",
}


@pytest.fixture(scope="module")
def earlier(small_pair, tmp_path_factory):
    """A finalised exam in which the reader has said much, and has corrected the date."""
    folder = shutil.copytree(small_pair.results[0], tmp_path_factory.mktemp("earlier") / "results")
    findings = LungCADLib.load(folder)
    override = {
        at(findings, "growing").id: {
            "type": "part-solid",
            "spiculated": "yes",
            "note": "a; b\nc=d",
        },
        at(findings, "stable").id: {"lobe": "LUL", "juxtapleural": "yes", "spiculated": "no"},
    }
    context = Context("baseline", age_years=61, emphysema=False, significant_finding=True)
    LungCADLib.review(folder, override=override, context=context, date=datetime.date(2023, 2, 1))
    LungCADLib.report(finalised(folder))
    return folder


@pytest.fixture(scope="module")
def mixed(models, tmp_path_factory):
    """A mass, which has no probability, before a part-solid and a solid nodule, which have."""
    root, names = tmp_path_factory.mktemp("mixed"), ("growing", "stable", "new")
    chest = chest_with(growing=38, stable=14, new=9).hu.block_averaged(2)
    scan = write_datasets(as_dicom(chest, SliceThickness=4), root / "ct")  # they overlap
    LungCADLib.measure(scan, [PLACES[name] for name in names], root, models=models)
    findings = LungCADLib.review(root, override={2: {"type": "part-solid"}}, models=models)
    assert [findings.nodule(key).is_mass for key in (1, 2, 3)] == [True, False, False]
    LungCADLib.report(root)
    return root


def one_nodule(folder, change=lambda datasets: datasets, axes=(1, 1, 1)):
    hu = blurred_sphere(9, (2, 0.9, 0.8), 0.6, np.random.default_rng(0)).hu
    scan = write_files(change(as_dicom(hu.turned_towards(hu.grid.steps_mm * axes))), folder / "ct")
    LungCADLib.measure(scan, [(0, 0, 0)], folder / "out")
    return scan, folder / "out"


def test_dcmqi_finds_the_same_columns_in_every_group_and_the_segments_in_their_order(
    mixed, tmp_path
):
    """Slicer and QuantitativeReporting load both through dcmqi, and go by position alone."""
    tool(
        "tid1500reader", "--inputDICOM", mixed / "sr.dcm", "--outputMetadata", tmp_path / "sr.json"
    )
    groups = json.loads((tmp_path / "sr.json").read_text())["Measurements"]
    columns = [item["quantity"]["CodeMeaning"] for item in groups[0]["measurementItems"]]
    rows = {f"Nodule {row['id']}": row for row in csv_rows(mixed)}
    for group, solid in zip(groups, ("volume_mm3", "core_volume_mm3", "volume_mm3"), strict=True):
        items, row = group["measurementItems"], rows[group["TrackingIdentifier"]]
        assert [item["quantity"]["CodeMeaning"] for item in items] == columns
        cells = {name: float(item["value"]) for name, item in zip(columns, items, strict=True)}
        for name, key in (SLICER_COLUMNS | {"Solid component volume": solid}).items():
            assert cells[name] == float(row[key])
    probability = sr_groups(mixed)["Nodule 3"]["Probability of cancer"].MeasuredValueSequence[0]
    assert probability.NumericValue == float(rows["Nodule 3"]["malignancy_percent"])
    assert "Probability of cancer" not in sr_groups(mixed)["Nodule 1"]

    options = ("--inputDICOM", mixed / "seg.dcm", "--outputDirectory", tmp_path, "--mergeSegments")
    tool("segimage2itkimage", *options)
    layers = json.loads((tmp_path / "meta.json").read_text())["segmentAttributes"]
    assert [[one["SegmentLabel"] for one in layer] for layer in layers] == [
        ["Mass 1", "Nodule 2", "Nodule 3"],
        ["Nodule 2 solid core"],
    ]
    assert [group["ReferencedSegment"] for group in groups] == [1, 2, 3]
    ours = sitk.ReadImage(mixed / "nodules.seg.nrrd")
    theirs = sitk.ReadImage(tmp_path / "1.nrrd")
    assert theirs.GetSpacing() == pytest.approx(ours.GetSpacing())
    placed = sitk.Resample(theirs, ours, interpolator=sitk.sitkNearestNeighbor)
    assert np.array_equal(*map(sitk.GetArrayFromImage, (placed, ours)))


def test_the_seg_holds_the_masks_and_cores_voxel_for_voxel(mixed):
    scan, core = read_scan(mixed / "ct"), LungCADLib.load(mixed).nodule(2).solid_core
    expected = sitk.GetArrayFromImage(sitk.ReadImage(mixed / "nodules.seg.nrrd"))
    assert np.array_equal(seg_labels(mixed, scan), expected)
    cores = seg_labels(mixed, scan, of_cores=True)
    assert np.array_equal(cores, 2 * core.outline.mask.placed_on(scan.hu.grid))
    assert_valid(mixed)


def test_the_pdf_and_key_images_join_the_study(mixed):
    objects = {file.name: pydicom.dcmread(file) for file in mixed.glob("*.dcm")}
    study = read_scan(mixed / "ct").source.acquisition.study_uid
    assert {(one.StudyInstanceUID, one.PatientID) for one in objects.values()} == {(study, "P1")}
    document = objects["pdf.dcm"]
    pdf = document.EncapsulatedDocument[: document.EncapsulatedDocumentLength]
    assert pdf == (mixed / "report.pdf").read_bytes()
    keys = [objects[f"key-image-{number}.dcm"] for number in (1, 2, 3, 4)]
    assert len({(one.SeriesInstanceUID, one.Rows, one.Columns) for one in keys}) == 1
    assert len({one.PixelData for one in keys}) == len(objects) - 4 == 4


@pytest.mark.parametrize("enhanced", [False, True])
def test_marks_and_masks_lie_on_the_nodule_in_flipped_and_multi_frame_sources(tmp_path, enhanced):
    def stored(datasets):
        order = np.random.default_rng(0).permutation(len(datasets))
        return [as_enhanced(datasets, order)] if enhanced else datasets

    source, folder = one_nodule(tmp_path, stored, axes=(1, -1, 1))
    LungCADLib.report(folder)
    assert_valid(folder)
    scan, labels = (
        read_scan(source),
        sitk.GetArrayFromImage(sitk.ReadImage(folder / "nodules.seg.nrrd")),
    )
    assert np.array_equal(seg_labels(folder, scan), labels)
    (nodule,) = LungCADLib.import_dicom(source, folder / "sr.dcm", folder / "seg.dcm").nodules
    assert nodule.whole == LungCADLib.load(folder).nodule(1).whole

    slices = {(one.header.SOPInstanceUID, one.index + 1): k for k, one in enumerate(scan.frames)}
    marked, lengths_mm = [], []
    for mark in pydicom.dcmread(folder / "marks.dcm").GraphicAnnotationSequence:
        (image,) = mark.ReferencedImageSequence
        marked.append(slices[image.ReferencedSOPInstanceUID, image.get("ReferencedFrameNumber", 1)])
        ring, *axes = (np.reshape(one.GraphicData, (-1, 2)) for one in mark.GraphicObjectSequence)
        center = np.argwhere(labels).mean(axis=0)[:0:-1] + 0.5
        assert ring[:-1].mean(axis=0) == pytest.approx(center, abs=0.3)
        assert mark.TextObjectSequence[0].UnformattedTextValue.startswith("Nodule 1: ")
        lengths_mm += [np.linalg.norm((end - start) * (0.8, 0.9)) for start, end in axes]
    assert marked == np.flatnonzero(labels.any(axis=(1, 2))).tolist()
    assert lengths_mm == pytest.approx(
        [nodule.whole.long_axis_mm, nodule.whole.short_axis_mm], 1e-4
    )


def with_raw(**contents):
    def change(datasets):
        for dataset in datasets:
            for keyword, content in contents.items():
                set_raw(dataset, keyword, content)
        return datasets

    return change


def test_junk_in_the_headers_stays_out_of_our_objects(tmp_path):
    junk = {
        "PatientBirthDate": b"00/00/0000",
        "StudyTime": b"9:30",
        "AccessionNumber": b"f" * 64,
        "SliceThickness": b"",
    }
    _, folder = one_nodule(tmp_path, with_raw(**junk, PixelSpacing=b"0,9\\0,8", PatientSex=b"male"))
    assert len(LungCADLib.report(folder)) == 9
    assert_valid(folder)


@pytest.mark.parametrize(
    ("keyword", "reason", "left"),
    [
        ("FrameOfReferenceUID", "No SEG or SR .* Frame of Reference UID", ["marks", "pdf"]),
        ("SeriesInstanceUID", "No SEG or SR or presentation state .* Series Instance UID", ["pdf"]),
        ("StudyInstanceUID", "No DICOM files .* Study Instance UID", []),
    ],
)
def test_what_the_headers_rule_out_is_left_out_with_the_reason(tmp_path, keyword, reason, left):
    _, folder = one_nodule(tmp_path, with_raw(**{keyword: b""}))
    with pytest.warns(OmissionWarning, match=reason):
        files = LungCADLib.report(folder)
    assert [file.name for file in files[:3]] == ["report.pdf", "report.txt", "nodules.csv"]
    assert sorted(file.stem for file in files[3:] if "key" not in file.stem) == left
    if left:
        assert_valid(folder)
    else:
        run = lungcad("report", folder)
        assert (run.returncode, run.stderr.count("\n"), "Study Instance" in run.stderr) == (
            0,
            1,
            True,
        )


def test_a_study_comes_back_from_an_archive_as_a_prior_with_nothing_lost(
    earlier, small_pair, tmp_path
):
    before, ours = LungCADLib.load(earlier), sorted(earlier.glob("*.dcm"))
    with orthanc(tmp_path / "orthanc") as archive:
        archive.store([*small_pair.scans[0].iterdir(), *ours])
        study = archive.retrieve(before.source.acquisition.study_uid, tmp_path / "study")
    retrieved = {pydicom.dcmread(file).SOPInstanceUID: file for file in study.iterdir()}
    back = {file.name: retrieved[pydicom.dcmread(file).SOPInstanceUID] for file in ours}
    for name, keyword in (("pdf.dcm", "EncapsulatedDocument"), ("key-image-2.dcm", "PixelData")):
        assert pydicom.dcmread(back[name])[keyword] == pydicom.dcmread(earlier / name)[keyword]

    after = LungCADLib.import_dicom(study, back["sr.dcm"], back["seg.dcm"], tmp_path / "prior")
    assert after.nodules == [replace(one, origin=Origin.IMPORTED) for one in before.nodules]
    assert (after.context, after.signature) == (before.context, before.signature)
    assert report_text(Report(after)) == report_text(Report(before))
    assert "FINAL" in pdf_text(earlier)
    follow_ups = [
        LungCADLib.compare([prior, small_pair.results[1]], context=Context("follow-up"))
        for prior in (earlier, tmp_path / "prior")
    ]
    assert len({report_text(Report(one)) for one in follow_ups}) == 1
    assert "Growing: was" in report_text(Report(follow_ups[1]))
    grown = at(follow_ups[1], "growing")
    assert Timeline(follow_ups[1]).tracking_uid(grown) == at(before, "growing").tracking_uid


def test_without_its_private_element_a_seg_still_gives_masks_sizes_and_statements(
    earlier, tmp_path
):
    seg, before = pydicom.dcmread(earlier / "seg.dcm"), LungCADLib.load(earlier)
    seg.remove_private_tags()
    seg.save_as(tmp_path / "seg.dcm")
    after = LungCADLib.import_dicom(before.source.path, earlier / "sr.dcm", tmp_path / "seg.dcm")
    for was, now in zip(before.nodules, after.nodules, strict=True):
        assert (now.id, now.reader, now.type, now.lobe) == (was.id, was.reader, was.type, was.lobe)
        for old, new in filter(all, [(was.whole, now.whole), (was.solid_core, now.solid_core)]):
            assert new.outline.has_mask(old.outline.mask)
            assert new.reported_mean_mm == old.reported_mean_mm
            assert new.volume_mm3 == pytest.approx(old.volume_mm3, abs=0.6)
    assert Report(after).triage.category == Report(before).triage.category == "4XS"


def test_every_statement_that_a_reader_can_make_survives_the_sr():
    nodule = ReaderInput(
        "part-solid", "RML", False, "fat", "a; b", True, "subsegmental",
        "thick-walled or multilocular", True, True, False, "4A", "faint", True, True,
    )  # fmt: skip
    exam = Context("follow-up", "3", "infection", True, True, 0, "F", *[False] * 8)
    for stated in (nodule, exam):
        assert all(getattr(stated, one.name) is not one.default for one in fields(stated))
        items = dicom_fields.container(dicom_codes.STATED, vars(stated))
        assert dicom_fields.values_in(items, dicom_codes.STATED, type(stated)) == vars(stated)


def test_what_release_0_1_0_exported_still_imports(tmp_path):
    chest = as_dicom(chest_phantom().hu.block_averaged(2), SeriesInstanceUID="2.25.1")
    files = (RELEASED / "dicom" / name for name in ("sr.dcm", "seg.dcm"))
    findings = LungCADLib.import_dicom(write_datasets(chest, tmp_path), *files)
    first, second = findings.nodule(1), findings.nodule(2)
    assert (first.type, first.lobe, first.review) == ("part-solid", "RUL", "accepted")
    sizes_mm = [str(one.reported_mean_mm) for one in (first.whole, first.solid_core, second.whole)]
    assert sizes_mm == ["16.8", "16.4", "9.5"]
    assert (first.reader.note, second.reader.benign_feature) == ("Seen before.", "fat")
    assert first.whole.outline.mask.values.sum() == 180


def test_files_that_do_not_belong_together_are_refused(earlier, mixed, small_pair, tmp_path):
    sr, scan = earlier / "sr.dcm", small_pair.scans[0]
    (tmp_path / "cut.dcm").write_bytes((earlier / "seg.dcm").read_bytes()[:-999])
    for arguments, cause in (
        ((small_pair.scans[1], sr, earlier / "seg.dcm"), "another series"),
        ((scan, sr, mixed / "seg.dcm"), "not the one"),
        ((scan, sr), "Give that too"),
        ((scan, earlier / "pdf.dcm"), "damaged, or is not LungCAD's"),
        ((scan, sr, tmp_path / "cut.dcm"), "damaged"),
    ):
        with pytest.raises(ResultsError, match=cause):
            LungCADLib.import_dicom(*arguments)
