"""The same anatomy gives the same scan however it was stored; anything else is refused by cause."""

import copy
import datetime
import gzip
import io
import shutil
import subprocess
import zipfile
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image
from pydicom.uid import generate_uid

import LungCADLib
from LungCADLib.common.errors import ScanError
from LungCADLib.imaging.geometry import AXIAL_AXES, Grid, Volume
from LungCADLib.scans.reading import adopt_scan, read_scan
from support.files import (
    as_dicom,
    as_enhanced,
    assert_same,
    relabelled,
    set_raw,
    small_chest,
    write_datasets,
    write_files,
    write_image,
)


@pytest.fixture(scope="module")
def originals():
    chest = small_chest(length_mm=60)
    chest.values[:, :3, :3] = -3024  # outside the scan circle
    return as_dicom(chest)


@pytest.fixture
def slices(originals):
    return copy.deepcopy(originals)


@pytest.fixture(scope="module")
def expected(originals, tmp_path_factory):
    return read_scan(write_datasets(originals, tmp_path_factory.mktemp("plain")))


@pytest.fixture
def read(tmp_path):
    return lambda datasets, **options: read_scan(
        write_datasets(datasets, tmp_path / "series"), **options
    )


def test_the_reader_agrees_with_itk(dicom_folder, scan):
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(dicom_folder)))
    assert np.array_equal(sitk.GetArrayFromImage(image).clip(-1024, 3071), scan.hu.values)
    np.testing.assert_allclose(
        image.TransformIndexToPhysicalPoint((5, 7, 11)), scan.hu.grid.to_lps((11, 7, 5)), atol=1e-3
    )


def test_image_numbers_may_run_against_position(slices, read, expected):
    for number, dataset in enumerate(reversed(slices), 501):
        dataset.InstanceNumber = number
    scan = read(slices)
    assert_same(scan, expected)
    assert scan.source.image_number_at(tuple(map(float, slices[3].ImagePositionPatient))) == 521


def test_repeated_slices_are_dropped_and_counted(slices, read, expected):
    scan = read(slices + slices[4:7])
    assert_same(scan, expected)
    assert any("3 image(s)" in warning for warning in scan.source.warnings)


def test_two_acquisitions_in_one_series_are_refused(slices, read):
    other = copy.deepcopy(slices[5])
    other.PixelData = np.roll(other.pixel_array, 9, 1).tobytes()
    with pytest.raises(ScanError, match="more than one acquisition"):
        read([*slices, other])


def test_a_gap_is_named_with_its_position(slices, read):
    missing = slices.pop(10)
    z_before = float(missing.ImagePositionPatient[2]) - 2.5
    with pytest.raises(ScanError, match=f"missing.*z = {z_before:g}.*5 mm apart"):
        read(slices)


def test_a_scout_in_the_series_is_left_out_with_a_note(slices, read, expected):
    scout = copy.deepcopy(slices[0])
    scout.ImageOrientationPatient = [1, 0, 0, 0, 0, -1]
    scan = read([scout, *slices])
    assert_same(scan, expected)
    assert any("scouts" in warning for warning in scan.source.warnings)


def test_enhanced_multi_frame_with_shuffled_frames(slices, read, expected):
    order = np.random.default_rng(0).permutation(len(slices))
    scan = read([as_enhanced(slices, order)])
    assert_same(scan, expected)
    assert scan.source.image_numbers[order[0]] == 1


@pytest.mark.parametrize(
    "command",
    [["dcmcjpeg", "+e1"], ["dcmcjpls"], ["dcmcrle"], ["dcmconv", "+td"], ["dcmconv", "+tb"]],
)
def test_compressed_and_big_endian_series(slices, tmp_path, expected, command):
    if not shutil.which(command[0]):
        pytest.skip("needs DCMTK")
    folder = write_datasets(slices[:5], tmp_path)
    for file in folder.iterdir():
        subprocess.run([*command, file, file], check=True, capture_output=True)
    assert np.array_equal(read_scan(folder).hu.values, expected.hu.values[:5])


def test_jpeg_2000(slices, read, expected):
    for dataset in slices[:5]:
        stream = io.BytesIO()
        Image.fromarray(dataset.pixel_array.clip(0).astype(np.uint16)).save(
            stream, "JPEG2000", no_jp2=True
        )
        dataset.PixelData, dataset.PixelRepresentation = (
            pydicom.encaps.encapsulate([stream.getvalue()]),
            0,
        )
        dataset["PixelData"].VR = "OB"
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEG2000Lossless
    assert np.array_equal(read(slices[:5]).hu.values, expected.hu.values[:5])


def test_an_unsupported_compression_is_named(slices, read):
    for dataset in slices:
        dataset.PixelData = pydicom.encaps.encapsulate([b"video!"])
        dataset["PixelData"].VR = "OB"
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.MPEG2MPML
    with pytest.raises(ScanError, match="MPEG2"):
        read(slices)


def test_each_slice_is_rescaled_by_its_own_tags(slices, read, expected):
    for dataset in slices[1::2]:
        dataset.PixelData = (2 * dataset.pixel_array).astype(np.int16).tobytes()
        dataset.RescaleSlope = 0.5
    assert_same(read(slices), expected)


@pytest.mark.parametrize("padding", [-2000, 32000])
def test_padding_becomes_air(slices, read, expected, padding):
    for dataset in slices:
        stored = dataset.pixel_array
        dataset.PixelData = (
            np.where(stored == stored[0, 0], padding, stored).astype(np.int16).tobytes()
        )
        dataset.add_new("PixelPaddingValue", "SS", padding)
    assert_same(read(slices), expected)
    assert expected.hu.values[0, 0, 0] == -1024


def test_a_sphere_under_a_tilted_gantry_is_measured_as_a_sphere(read, models):
    tilt = np.radians(15)
    steps = np.column_stack([[0, 0, 1.0], [0, 0.7 * np.cos(tilt), 0.7 * np.sin(tilt)], [0.7, 0, 0]])
    grid = Grid.centered((0, 0, 0), (50, 70, 70), steps)
    radius = np.linalg.norm(grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1)), axis=-1)
    scan = read(
        as_dicom(Volume(np.rint(-850 + 880 * np.clip(0.5 + (8 - radius) / 1.6, 0, 1)), grid))
    )
    whole = LungCADLib.measure(scan, [(0, 0, 0)], models=models).nodules[0].whole
    assert (whole.long_axis_mm, whole.short_axis_mm) == pytest.approx((16, 16), abs=0.6)
    assert whole.volume_mm3 == pytest.approx(np.pi / 6 * 16**3, rel=0.06)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha", ".mhd"])
def test_image_files_in_any_orientation(expected, tmp_path, suffix):
    rng = np.random.default_rng(len(suffix))
    for number in range(2):
        turned = expected.hu.turned_towards(
            AXIAL_AXES[:, rng.permutation(3)] * rng.choice([-1, 1], 3)
        )
        assert_same(read_scan(write_image(turned, tmp_path / f"{number} ü{suffix}")), expected)


def test_a_feet_first_prone_series_is_turned_upright_with_a_warning(expected, read):
    scan = read(
        as_dicom(expected.hu.turned_towards(AXIAL_AXES * [1, -1, 1]), PatientPosition="FFP")
    )
    assert_same(scan, expected)
    assert any("prone" in warning for warning in scan.source.warnings)


def sheared_nifti(expected, path, shear):
    content = bytearray(write_image(expected.hu, path).read_bytes())
    content[252:254] = (0).to_bytes(2, "little")  # no qform: only the matrix speaks
    np.frombuffer(content, "<f4", 4, 280)[1] += shear * expected.hu.grid.spacing_mm[1]
    path.write_bytes(content)
    return path


def test_slightly_skewed_nifti_axes_are_read_and_real_shear_is_kept(expected, tmp_path):
    scan = read_scan(sheared_nifti(expected, tmp_path / "a.nii", 0.0005))
    assert np.array_equal(scan.hu.values, expected.hu.values)
    assert scan.hu.grid.matches(expected.hu.grid, tolerance_mm=0.3)
    assert any("right angles" in warning for warning in scan.source.warnings)

    scan = read_scan(sheared_nifti(expected, tmp_path / "b.nii", 0.2))
    assert abs(scan.hu.grid.steps_mm[0, 1]) == pytest.approx(
        0.2 * expected.hu.grid.spacing_mm[1], rel=1e-3
    )


@pytest.mark.parametrize(
    ("convert", "quoted"),
    [
        (lambda hu: hu + 1024, "0 to"),
        (lambda hu: np.where(hu == -1024, -2000, hu + 1024), "-1024 to"),
        (lambda hu: (hu.clip(-1000, 400) + 1000) / 1400, "0 to 1"),
        (lambda hu: np.uint8((hu.clip(-1000, 400) + 1000) / 1400 * 255), "0 to 195"),
    ],
)
def test_values_that_are_not_hounsfield_units_are_refused(expected, tmp_path, convert, quoted):
    path = write_image(Volume(convert(expected.hu.values), expected.hu.grid), tmp_path / "ct.nii")
    with pytest.raises(ScanError, match=f"values \\({quoted}.*not the Hounsfield.*intercept"):
        read_scan(path)


@pytest.mark.parametrize("modality", ["MR", "PT"])
def test_other_modalities_are_refused(slices, read, modality):
    with pytest.raises(ScanError, match=f"these images are {modality}"):
        read(relabelled(slices, Modality=modality))


def test_one_slice_is_refused(slices, tmp_path):
    (file,) = write_datasets(slices[:1], tmp_path).iterdir()
    with pytest.raises(ScanError, match="one slice"):
        read_scan(file)


def test_thick_slices_warn_up_to_5_mm_and_are_refused_beyond(slices, tmp_path):
    assert any(
        "5 mm thick" in one
        for one in read_scan(write_datasets(slices[::2], tmp_path / "a")).source.warnings
    )
    with pytest.raises(ScanError, match=r"7\.5 mm are too thick"):
        read_scan(write_datasets(slices[::3], tmp_path / "b"))


def test_several_patients_are_never_mixed(slices, read, expected):
    other = relabelled(slices, PatientID="SOMEONE-ELSE", StudyInstanceUID=generate_uid())
    with pytest.raises(ScanError, match="2 patients"):
        read(slices + other)
    assert read([], series=other[0].SeriesInstanceUID).source.patient.id == "SOMEONE-ELSE"


@pytest.mark.parametrize("kept_bytes", [0, 100, 500, 700, 5000])
@pytest.mark.parametrize("which", [0, 12])
def test_a_truncated_dicom_file_is_refused_even_at_the_end_of_the_stack(
    slices, tmp_path, kept_bytes, which
):
    file = sorted(write_datasets(slices, tmp_path).iterdir())[which]
    file.write_bytes(file.read_bytes()[:kept_bytes])
    with pytest.raises(ScanError, match=f"{file.name}.*incomplete"):
        read_scan(tmp_path)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha", ".zip"])
def test_other_truncated_files_are_refused(expected, slices, tmp_path, suffix, capfd):
    if suffix == ".zip":
        shutil.make_archive(tmp_path / "ct", "zip", write_datasets(slices, tmp_path / "series"))
    else:
        write_image(expected.hu, tmp_path / f"ct{suffix}")
    path = tmp_path / f"ct{suffix}"
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ScanError, match="damaged or incomplete"):
        read_scan(path)
    assert capfd.readouterr().err == ""


def test_sizes_beyond_the_limits_are_refused_from_the_headers(slices, read, tmp_path):
    header = "NRRD0004\ntype: short\ndimension: 3\nsizes: 4000 4000 4000\nendian: little\nencoding: gzip\n\n"
    (tmp_path / "huge.nrrd").write_bytes(header.encode() + gzip.compress(b"\0" * 100))
    with pytest.raises(ScanError, match="limit is 2,500 slices"):
        read_scan(tmp_path / "huge.nrrd")
    with pytest.raises(ScanError, match="limit is 2,500 slices"):
        read(relabelled(slices, Rows=60000, Columns=60000))

    with zipfile.ZipFile(tmp_path / "bomb.zip", "w") as archive:
        archive.writestr("a.dcm", b"")
        archive.infolist()[0].file_size = 2**40
    with pytest.raises(ScanError, match="unzips to over"):
        read_scan(tmp_path / "bomb.zip")


def test_a_loaded_volume_is_checked_against_its_dicom_files(expected, slices, tmp_path):
    files = sorted(write_datasets(slices, tmp_path).iterdir())
    flipped = expected.hu.turned_towards(AXIAL_AXES * [-1, 1, 1])
    adopted = adopt_scan(flipped, "", files)
    assert_same(adopted, expected)
    assert adopted.source.image_numbers == expected.source.image_numbers

    stretched = replace(
        flipped, grid=replace(flipped.grid, steps_mm=flipped.grid.steps_mm * [1.2, 1, 1])
    )
    with pytest.raises(ScanError, match="spacing differs"):
        adopt_scan(stretched, "", files)
    with pytest.raises(ScanError, match="missing"):
        adopt_scan(flipped, "", files[:5] + files[6:])


def test_decimal_commas_are_read(slices, tmp_path, expected):
    for dataset in slices:
        for keyword in ("PixelSpacing", "ImagePositionPatient", "ImageOrientationPatient"):
            text = "\\".join(f"{value:.4f}" for value in dataset.get(keyword))
            set_raw(dataset, keyword, text.replace(".", ",").encode())
        set_raw(dataset, "SliceThickness", b"2,5")
        set_raw(dataset, "RescaleIntercept", b"-1024,0")
    scan = read_scan(write_files(slices, tmp_path))
    assert_same(scan, expected)
    assert scan.source.acquisition.slice_thickness_mm == 2.5


@pytest.mark.parametrize("has_file_meta", [True, False])
@pytest.mark.parametrize("suffix", [".dcm", ""])
def test_files_without_a_preamble_are_read(slices, tmp_path, expected, has_file_meta, suffix):
    for number, dataset in enumerate(slices):
        if not has_file_meta:
            del dataset.file_meta
        dataset.save_as(tmp_path / f"{number}{suffix}", implicit_vr=not has_file_meta)
    assert b"DICM" not in (tmp_path / f"0{suffix}").read_bytes()[:132]
    assert_same(read_scan(tmp_path), expected)


def test_a_changed_byte_in_a_zip_is_caught_by_its_checksum(slices, tmp_path):
    with zipfile.ZipFile(tmp_path / "ct.zip", "w") as archive:
        for file in write_files(slices, tmp_path / "series").iterdir():
            archive.write(file, file.name)
    content = bytearray((tmp_path / "ct.zip").read_bytes())
    content[5000] ^= 1
    (tmp_path / "ct.zip").write_bytes(content)
    with pytest.raises(ScanError, match=r"image\d+.dcm is damaged"):
        read_scan(tmp_path / "ct.zip")


def test_linked_folders_are_followed_once(slices, tmp_path, expected):
    write_files(slices[:9], tmp_path / "study")
    (tmp_path / "study" / "rest").symlink_to(write_files(slices[9:], tmp_path / "elsewhere"))
    (tmp_path / "study" / "loop").symlink_to(tmp_path / "study")
    (tmp_path / "study" / "up").symlink_to(tmp_path)
    assert read_scan(tmp_path / "study").source.warnings == expected.source.warnings


@pytest.mark.parametrize(
    ("tags", "age", "born"),
    [
        ({"PatientBirthDate": "19000101", "PatientAge": "062Y"}, 62, "None"),
        ({"PatientBirthDate": "19000101"}, None, "None"),
        ({"PatientBirthDate": "20240301"}, None, "None"),
        ({"PatientBirthDate": "19580702", "PatientAge": "000Y"}, 65, "1958-07-02"),
        ({"PatientBirthDate": "20000101", "PatientAge": "062Y"}, 62, "2000-01-01"),
        ({"PatientAge": "018M"}, 1, "None"),
        ({"PatientAge": "003W"}, 0, "None"),
        ({"PatientAge": "999Y"}, None, "None"),
    ],
)
def test_age(slices, read, tags, age, born):
    source = read(relabelled(slices[:4], **tags)).source
    assert (source.patient.age_years, str(source.patient.birth_date)) == (age, born)
    assert any("a child" in one for one in source.warnings) == (age in (0, 1))


@pytest.mark.parametrize("date", ["00010101", "19000101", "18991230", "19700101", "99991231"])
def test_a_dummy_date_is_no_date(slices, tmp_path, date):
    dummies = relabelled(slices[:4], AcquisitionDate=date)
    assert str(read_scan(write_files(dummies, tmp_path)).source.acquisition.date) == "2024-03-01"
    dummies = relabelled(dummies, StudyDate=date)
    assert read_scan(write_files(dummies, tmp_path)).source.acquisition.date is None


@pytest.mark.parametrize("recorded", ["00010101", "20240301"])
def test_a_stated_date_overrides_any_that_is_recorded(slices, read, models, recorded):
    scan, date = read(relabelled(slices, StudyDate=recorded)), datetime.date(2000, 1, 1)
    findings = LungCADLib.measure(scan, [(-66, 44, -24)], date=date, models=models)
    assert findings.source.acquisition.date == date
    assert any("2024-03-01" in one for one in findings.warnings) == (recorded == "20240301")


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"ContrastBolusRoute": "IV", "ContrastBolusVolume": 80}, True),
        ({"ContrastBolusVolume": 80}, True),
        ({"ContrastBolusRoute": "Oral & IV"}, True),
        ({"ContrastBolusAgent": "APPLIED", "ContrastBolusVolume": 0}, True),
        ({"ContrastBolusRoute": "Oral", "ContrastBolusVolume": 500}, False),
        ({"ContrastBolusAgent": "no contrast", "ContrastBolusRoute": "IV"}, False),
        ({"ContrastBolusVolume": 0, "ContrastBolusAgentSequence": []}, False),
    ],
)
def test_contrast(slices, read, tags, expected):
    assert read(relabelled(slices[:4], **tags)).source.acquisition.contrast == expected


def test_an_enhanced_files_technique_is_read_from_its_functional_groups(slices, read):
    def item(**attributes):
        dataset = pydicom.Dataset()
        dataset.update(attributes)
        return [dataset]

    enhanced = as_enhanced(slices, range(4))
    enhanced.ContrastBolusAgentSequence = item(CodeMeaning="Iohexol")
    (shared,) = enhanced.SharedFunctionalGroupsSequence
    shared.CTReconstructionSequence = item(ConvolutionKernel="FC51")
    shared.CTXRayDetailsSequence = item(KVP=120)
    for dose, groups in enumerate(enhanced.PerFrameFunctionalGroupsSequence, 1):
        groups.CTExposureSequence = item(CTDIvol=dose)
    found = read([enhanced]).source.acquisition
    assert (found.kernel, found.contrast, found.contrast_agent) == ("FC51", True, "Iohexol")
    assert (found.kvp, found.ctdi_vol_mgy) == (120, 2.5)
