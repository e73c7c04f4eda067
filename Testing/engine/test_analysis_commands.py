"""`analyze`, `measure` and `demo`, with the shipped models."""

import json
import os
import resource
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy import ndimage

import LungCADLib
from LungCADLib.common.errors import ResultsError, ScanError, TableError
from LungCADLib.findings.clinical import NoduleType
from LungCADLib.findings.labels import risk_band
from LungCADLib.findings.nodule import Review
from LungCADLib.imaging.geometry import AXIAL_AXES, Grid, Volume
from LungCADLib.inference.models import SHIPPED, Models
from LungCADLib.reports.wording import scan_result
from LungCADLib.scans.phantom import DEMO_NODULES, Sphere, blurred_sphere, chest_phantom
from support.files import assert_refused, lungcad, scan_from, write_image


@pytest.fixture
def crop(scan, true_nodules, tmp_path):
    around = scan.hu.grid.region_around(Grid.centered(true_nodules[0, :3], 60, AXIAL_AXES))
    return write_image(scan.hu.cropped(around), tmp_path / "crop.nii.gz")


def test_demo_prints_the_phantoms_nodules_by_rank():
    run = lungcad("demo")
    assert run.returncode == 0, run.stderr
    assert "3 nodules found" in run.stdout
    rows = [line.split() for line in run.stdout.splitlines() if " solid " in line]
    assert [float(row[-5]) for row in rows] == pytest.approx(
        [one.diameter_mm for one in DEMO_NODULES], abs=0.55
    )


def test_a_real_zip_gives_its_three_nodules_in_the_fixed_format(
    shared, scan, true_nodules, findings, tmp_path
):
    run = lungcad("analyze", shared / "scans" / "lidc-0003.zip", "-o", tmp_path)
    assert (run.returncode, run.stderr) == (0, "")
    document = json.loads((tmp_path / "findings.json").read_text())
    nodules = document["nodules"]
    assert document["format_version"] == 2
    assert [one["malignancy"] for one in nodules] == sorted(
        (one["malignancy"] for one in nodules), reverse=True
    )
    by_rank = sorted(nodules, key=lambda one: one["rank"])
    assert [one["volume_mm3"] for one in by_rank] == pytest.approx(
        [one.whole.volume_mm3 for one in findings.nodules], abs=0.001
    )

    labels = sitk.ReadImage(tmp_path / "nodules.seg.nrrd")
    assert (labels.GetPixelID(), labels.GetSize()) == (sitk.sitkUInt16, (512, 512, 140))
    for *center, diameter_mm in true_nodules:
        label = labels[labels.TransformPhysicalPointToIndex(center)]
        (hit,) = (one for one in nodules if one["id"] == label)
        assert np.cbrt(6 / np.pi * hit["volume_mm3"]) == pytest.approx(diameter_mm, rel=0.2)
        assert hit["side"] == ("left" if center[0] > scan.hu.grid.center_lps_mm[0] else "right")
        assert hit["growth"] is None
        image = scan.frames[scan.source.image_numbers.index(hit["image_number"])]
        assert abs(image.position_lps_mm[2] - hit["center_lps_mm"][2]) <= 1.25
        assert np.linalg.norm(np.subtract(*hit["long_axis_ends_lps_mm"])) == pytest.approx(
            hit["long_axis_mm"], abs=0.01
        )


def test_a_flipped_permuted_and_re_encoded_copy_gives_the_same_nodules(
    scan, findings, models, tmp_path
):
    turned = scan.hu.turned_towards(
        np.array([[0, -1, 0], [1, 0, 0], [0, 0, -1]], float)[:, [1, 2, 0]]
    )
    path = write_image(Volume(turned.values.astype(np.float32), turned.grid), tmp_path / "copy.nii")
    again = LungCADLib.analyze(path, tmp_path / "out", models=models)
    assert [(one.lobe, one.type) for one in again.nodules] == [
        (one.lobe, one.type) for one in findings.nodules
    ]
    for first, second in zip(again.nodules, findings.nodules, strict=True):
        assert first.whole.volume_mm3 == pytest.approx(second.whole.volume_mm3, rel=0.02)
        assert first.assessment.malignancy == pytest.approx(second.assessment.malignancy, rel=0.05)
    labels = sitk.ReadImage(tmp_path / "out" / "nodules.seg.nrrd")
    assert labels.GetSize() == sitk.ReadImage(path).GetSize()
    assert (
        labels[labels.TransformPhysicalPointToIndex(again.nodules[0].center_lps_mm)]
        == again.nodules[0].id
    )


@pytest.mark.parametrize("diameter_mm", [5, 7, 10])
def test_blurred_spheres_are_measured_without_bias(models, diameter_mm):
    rng = np.random.default_rng(1)
    spheres = [
        blurred_sphere(diameter_mm, spacing, blur, rng)
        for spacing in ((1, 0.7, 0.7), (2, 0.8, 0.8))
        for blur in (0.5, 0.8)
    ]
    measured = [
        LungCADLib.measure(sphere, [(0, 0, 0)], models=models).nodules[0].whole
        for sphere in spheres
    ]
    assert np.mean([one.mean_diameter_mm for one in measured]) == pytest.approx(
        diameter_mm, abs=0.3
    )
    assert np.mean([one.volume_mm3 for one in measured]) == pytest.approx(
        np.pi / 6 * diameter_mm**3, rel=0.1
    )


def test_types_a_solid_core_and_calcium(models):
    grid = Grid.centered((0, 0, 0), 60, AXIAL_AXES * 0.8)
    radius = np.linalg.norm(grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1)), axis=-1)

    def measured(*shells):
        hu = np.full(grid.shape, -860.0)
        for radius_mm, shell_hu in shells:
            hu[radius < radius_mm] = shell_hu
        hu = ndimage.gaussian_filter(hu, 0.9) + np.random.default_rng(0).normal(0, 25, hu.shape)
        return LungCADLib.measure(
            scan_from(Volume(hu.astype(np.int16), grid)), [(0, 0, 0)], models=models
        )

    solid, hazy, mixed, dense = (
        measured((7, 30)),
        measured((8, -640)),
        measured((9, -560), (4, 20)),
        measured((7, 30), (3, 700)),
    )
    assert [one.nodules[0].type for one in (solid, mixed, hazy)] == list(NoduleType)
    assert mixed.nodules[0].solid_core.mean_diameter_mm == pytest.approx(8, abs=1.2)
    assert [one.nodules[0].whole.may_hold_calcium for one in (solid, dense)] == [False, True]
    assert dense.nodules[0].reader.benign_feature is None
    assert risk_band(hazy, hazy.nodules[0]) != "low"


def test_lungs_that_are_cut_off_never_give_a_negative_exam(models):
    clear = chest_phantom(nodules=()).hu
    cut = LungCADLib.analyze(
        scan_from(clear.cropped(np.s_[50:144, 0:220, 0:300])),
        context=LungCADLib.Context("baseline"),
        models=models,
    )
    assert cut.nodules == []
    assert scan_result(cut).startswith("Incomplete")
    assert any("bases are cut off" in warning for warning in cut.warnings)


def test_a_scan_without_lungs_is_refused(scan, models):
    with pytest.raises(ScanError, match="No lungs"):
        LungCADLib.analyze(scan_from(scan.hu.cropped(np.s_[0:8, 0:512, 0:512])), models=models)


def test_a_crop_needs_the_lung_filter_off_and_failure_leaves_nothing(crop, true_nodules, tmp_path):
    assert_refused(
        lungcad("analyze", tmp_path / "absent", "-o", tmp_path / "out"), "no file or folder"
    )
    assert not (tmp_path / "out").exists()

    environment = os.environ | {"LC_ALL": "ar_SA.UTF-8", "TMPDIR": str(tmp_path)}
    output = tmp_path / "نتائج ü"
    run = lungcad(
        "analyze",
        crop,
        "-o",
        output,
        "--no-lung-filter",
        "--min-score",
        0,
        "--date",
        "2024-05-06",
        env=environment,
    )
    assert run.returncode == 0, run.stderr
    stored = LungCADLib.load(output)
    assert stored.nodules[0].whole.outline.contains(tuple(true_nodules[0, :3]))
    assert (stored.unnumbered, str(stored.source.acquisition.date)) == ((), "2024-05-06")


def test_a_thorough_search_finds_the_same_nodule(crop, models):
    plain, thorough = (
        LungCADLib.analyze(
            crop, lung_filter=False, thorough=flag, min_score=0, models=models
        ).nodules
        for flag in (False, True)
    )
    assert [one.detection_score for one in thorough] != [one.detection_score for one in plain]
    assert thorough[0].whole.volume_mm3 == pytest.approx(plain[0].whole.volume_mm3, rel=0.05)


@pytest.mark.parametrize(
    "layout",
    [
        "x,y,z\n{0},{1},{2}\n{3},{4},{5}\n",
        "\ufeffPoints of 3 May\r\n\r\nName;Z;Y;X\r\na;{2};{1};{0}\r\n;;;\r\nb;{5};{4};{3}\r\n",
        "X\tY\tZ\n {0} \t{1}\t{2}\n\n{3}\t{4}\t{5}",
    ],
)
def test_measure_numbers_nodules_by_row_however_the_table_was_saved(
    scan, true_nodules, models, tmp_path, layout
):
    text = layout.format(*true_nodules[[2, 0], :3].ravel().round(2))
    (tmp_path / "points.csv").write_text(
        text.replace(".", ",") if ";" in layout else text, newline=""
    )
    measured = LungCADLib.measure(scan, tmp_path / "points.csv", models=models)
    for key, row in ((1, 2), (2, 0)):
        assert measured.nodule(key).whole.outline.contains(tuple(true_nodules[row, :3]))
    assert scan_result(measured).startswith("Not analysed")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n1,2\n", "no column 'z'"),
        ("x,y,z\n1,two,3\n", "line 2: column 'y'.*'two'"),
        ("x;y;z\n1,234;2;3\n", "1,234"),
        ("x,y,z\n", "0 points"),
    ],
)
def test_a_bad_table_of_points_is_refused_by_cause(tmp_path, text, cause):
    (tmp_path / "points.csv").write_text(text)
    with pytest.raises(TableError, match=cause):
        LungCADLib.measure("unread.nii", tmp_path / "points.csv")


def test_points_outside_the_scan_or_in_empty_lung(crop, tmp_path, models):
    (tmp_path / "points.csv").write_text("x,y,z\n900,0,0\n")
    assert_refused(
        lungcad("measure", crop, "--points", tmp_path / "points.csv", "-o", tmp_path / "out"),
        "Point 1",
    )
    empty = LungCADLib.measure(
        chest_phantom((Sphere((70, 0, 60), 8),)), [(70, 0, 60), (-70, 55, -50)], models=models
    )
    assert [warning[:8] for warning in empty.warnings] == ["Nodule 2"]


def test_a_readers_work_in_the_output_folder_is_never_overwritten(crop, tmp_path, models):
    LungCADLib.analyze(crop, tmp_path / "out", lung_filter=False, models=models)
    LungCADLib.review(tmp_path / "out", reject=[1])

    again = LungCADLib.analyze(crop, tmp_path / "out", lung_filter=False, models=models)
    assert again.nodule(1).review is Review.REJECTED
    with pytest.raises(ResultsError, match="reader's work"):
        LungCADLib.demo(tmp_path / "out", models=models)


def test_a_full_disk_or_an_unwritable_folder_loses_nothing(crop, tmp_path, models):
    folder = tmp_path / "out"
    LungCADLib.analyze(crop, folder, lung_filter=False, models=models)
    before = {file.name: file.read_bytes() for file in folder.iterdir()}

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600))

    assert_refused(
        lungcad("analyze", crop, "-o", folder, "--no-lung-filter", preexec_fn=no_room),
        "Cannot write",
    )
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before
    with pytest.raises(ResultsError, match="Cannot write"):
        LungCADLib.analyze(crop, crop / "inside a file", lung_filter=False, models=models)


@pytest.mark.parametrize(
    "damage", ["detector-1.safetensors", "outliner.json", "ensemble.json", "mismatch"]
)
def test_a_damaged_or_mismatched_model_folder_is_refused_by_name(tmp_path, damage):
    folder = shutil.copytree(SHIPPED, tmp_path / "models")
    if damage == "mismatch":
        card, damage = json.loads((folder / "rater.json").read_text()), "rater.json"
        card["weights"].popitem()
        (folder / damage).write_text(json.dumps(card))
    else:
        (folder / damage).write_bytes((folder / damage).read_bytes()[:200])
    with pytest.raises(LungCADLib.LungCADError, match=damage):
        Models.load(folder)
    assert any(check.is_fatal and damage in check.state for check in LungCADLib.doctor(folder))


def test_doctor_shows_device_versions_and_models():
    run = lungcad("doctor")
    assert run.returncode == 0, run.stderr
    assert all(
        word in run.stdout
        for word in ("Device: ", f"torch: {torch.__version__}", "Models: detector")
    )
