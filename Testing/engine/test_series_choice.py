"""Which of an exam's series is analysed."""

import shutil

import numpy as np
import pydicom
import pytest
from pydicom.uid import generate_uid

from LungCADLib.common.errors import ScanError
from LungCADLib.imaging.geometry import AXIAL_AXES, Grid, Volume
from LungCADLib.scans.reading import read_scan
from support.files import as_dicom, assert_same, small_chest, write_datasets, write_files

EXAM = {"StudyInstanceUID": "2.25.1234567", "Manufacturer": "GE MEDICAL SYSTEMS"}


@pytest.fixture(scope="module")
def chest():
    return small_chest(slice_mm=5, pixel_mm=5)


@pytest.fixture
def choose(chest, tmp_path):
    """Read series 2, a plain chest, beside series 1, which has the better kernel."""

    def read(values=None, damage=lambda datasets: None, **tags):
        rival = Volume(chest.values if values is None else values, chest.grid)
        datasets = as_dicom(rival, SeriesNumber=1, ConvolutionKernel="LUNG", **EXAM, **tags)
        damage(datasets)
        write_files(datasets, tmp_path, "a")
        write_files(as_dicom(chest, ConvolutionKernel="STANDARD", **EXAM), tmp_path, "b")
        return read_scan(tmp_path).source

    return read


@pytest.fixture
def study(tmp_path):
    """Reconstructions of one exam, in nested folders, with a scout, a dose report and stray files."""
    uid = generate_uid()
    small = small_chest(length_mm=2.5).values[:, ::3, ::3]

    def series(number, slice_mm, kernel, count=None, **more):
        count = count or round(200 / slice_mm)
        grid = Grid((count, 20, 27), AXIAL_AXES * [slice_mm, 1, 1], np.zeros(3))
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
    series(7, 1.0, "", count=1, Modality="SR", SOPClassUID=pydicom.uid.ComprehensiveSRStorage)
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


def test_the_better_kernel_wins_though_it_is_noisier(choose, chest):
    noise = np.random.default_rng(0).normal(0, 80, chest.grid.shape)
    assert choose(chest.values + noise).acquisition.series_number == 1


@pytest.mark.parametrize(
    "tags",
    [
        {"RescaleType": "MGML"},
        {"RescaleType": "HU_MOD"},
        {"ImageType": ["DERIVED", "SECONDARY", "AXIAL", "MAT_SPECIFIC"]},
        {"ImageType": ["DERIVED", "SECONDARY", "REFORMATTED"]},
        {"SeriesDescription": "Iodine (Water)"},
        {"SeriesDescription": "Chest VNC"},
        {"SeriesDescription": "Thorax_Exsp 5.0"},
    ],
    ids=str,
)
def test_the_original_inspiratory_hounsfield_series_is_preferred(choose, tags):
    assert choose(**tags).acquisition.series_number == 2


def test_an_expiration_or_an_abdomen_is_known_by_its_air(choose, chest):
    is_lung = (chest.values > -950) & (chest.values < -300)
    expiration = np.where(is_lung, chest.values * 0.78 - 66, chest.values)
    expiration[:8] = expiration[0]
    for values in (expiration, np.where(is_lung, 40, chest.values)):
        assert choose(values).acquisition.series_number == 2


def test_a_material_map_alone_is_refused(chest, tmp_path):
    with pytest.raises(ScanError, match=r"RescaleType \(0028,1054\) of image000.dcm is MGML"):
        read_scan(write_files(as_dicom(chest, RescaleType="MGML"), tmp_path))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda datasets: datasets.pop(20), "missing or unevenly spaced"),
        (lambda datasets: delattr(datasets[0], "PixelSpacing"), "PixelSpacing"),
        (lambda datasets: delattr(datasets[3], "PixelData"), "PixelData"),
        (lambda datasets: setattr(datasets[9], "RescaleIntercept", 0), "RescaleIntercept"),
        (lambda datasets: [delattr(one, "ImagePositionPatient") for one in datasets], "Position"),
    ],
)
def test_the_next_series_stands_in_for_one_that_fails_and_says_so(choose, damage, cause):
    source = choose(damage=damage)
    assert source.acquisition.series_number == 2
    assert any("could not be" in one and cause in one for one in source.warnings)


def test_a_projection_does_not_stand_in_for_a_damaged_chest(chest, tmp_path):
    datasets = as_dicom(chest, **EXAM)
    del datasets[20]
    datasets += as_dicom(chest, SeriesNumber=3, SeriesDescription="MIP", **EXAM)
    with pytest.raises(ScanError, match="Slices are missing"):
        read_scan(write_files(datasets, tmp_path))
