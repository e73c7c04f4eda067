"""The same anatomy gives the same scan however it was stored; anything else is refused by cause.

Each case rewrites 24 slices of a real series.
"""

import copy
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
from support.files import as_dicom, as_enhanced, write_datasets, write_image


@pytest.fixture(scope="module")
def originals(scan):
    return [pydicom.dcmread(frame.file.open()) for frame in scan.frames[60:84]]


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


def assert_same(scan, expected):
    assert np.array_equal(scan.hu.values, expected.hu.values)
    assert scan.hu.grid.matches(expected.hu.grid)
    assert scan.pixel_hash == expected.pixel_hash


def relabelled(datasets, **attributes):
    """Another series of the same study."""
    datasets, series_uid = copy.deepcopy(datasets), generate_uid()
    for dataset in datasets:
        dataset.update(
            {"SeriesInstanceUID": series_uid, "SOPInstanceUID": generate_uid(), **attributes}
        )
    return datasets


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
    other.PixelData = slices[9].PixelData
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
        del dataset.PixelPaddingValue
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
        (lambda hu: np.uint8((hu.clip(-1000, 400) + 1000) / 1400 * 255), "0 to 255"),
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


@pytest.fixture
def study(expected, tmp_path):
    """Reconstructions of one exam, in nested folders, with a scout, a dose report and stray files."""
    uid = generate_uid()
    small = expected.hu.values[:1, ::8, ::8]

    def series(number, slice_mm, kernel, count=None, **more):
        count = count or round(200 / slice_mm)
        grid = Grid((count, 64, 64), AXIAL_AXES * [slice_mm, 5, 5], np.zeros(3))
        tags = {
            "StudyInstanceUID": uid,
            "Manufacturer": "SIEMENS",
            "ConvolutionKernel": kernel,
            **more,
        }
        write_datasets(
            as_dicom(Volume(small.repeat(count, 0), grid), SeriesNumber=number, **tags),
            tmp_path / "study" / str(number),
        )

    series(1, 1.0, "T20f", count=1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    series(2, 3.0, "B50f")
    series(3, 1.5, "B31s")
    series(4, 1.5, ["Br49d", "3"])
    series(5, 1.0, "B50f", SeriesDescription="MIP ax")
    series(6, 1.0, "B50f", count=20)
    series(7, 1.0, "", count=1, Modality="SR")
    (tmp_path / "study" / "README.TXT").write_text("Viewer inside")
    return tmp_path / "study"


def test_the_best_series_of_a_study_is_chosen_and_named(study):
    source = read_scan(study).source
    assert source.acquisition.series_number == 4
    assert "series 4 (133 images of 1.5 mm, kernel Br49d)" in source.warnings[0]
    assert read_scan(study, prior_kernel="B31s").source.acquisition.series_number == 3
    assert read_scan(study, prior_kernel="B50f").source.acquisition.series_number == 4
    assert read_scan(study, series="2").source.acquisition.series_number == 2
    with pytest.raises(ScanError, match=r"no series 99, only.*series 2"):
        read_scan(study, series="99")


def test_a_zip_and_a_dicomdir_read_as_their_folder(study, tmp_path):
    archive = shutil.make_archive(tmp_path / "study", "zip", study)
    index = pydicom.Dataset()
    index.update(
        {"SOPClassUID": pydicom.uid.MediaStorageDirectoryStorage, "SOPInstanceUID": generate_uid()}
    )
    index.file_meta = pydicom.dataset.FileMetaDataset()
    index.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    index.save_as(study / "DICOMDIR", enforce_file_format=True)
    for path in (archive, study / "DICOMDIR"):
        assert_same(read_scan(path), read_scan(study))


def test_several_patients_are_never_mixed(slices, read, expected):
    other = relabelled(slices, PatientID="SOMEONE-ELSE", StudyInstanceUID=generate_uid())
    with pytest.raises(ScanError, match="2 patients"):
        read(slices + other)
    assert read([], series=other[0].SeriesInstanceUID).source.patient.id == "SOMEONE-ELSE"


@pytest.mark.parametrize("kept_bytes", [0, 100, 700, 100_000])
@pytest.mark.parametrize("which", [0, 12])
def test_a_truncated_dicom_file_is_refused_even_at_the_end_of_the_stack(
    slices, tmp_path, kept_bytes, which
):
    file = sorted(write_datasets(slices, tmp_path).iterdir())[which]
    file.write_bytes(file.read_bytes()[:kept_bytes])
    with pytest.raises(ScanError, match="incomplete"):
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
