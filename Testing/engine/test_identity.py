"""One patient, one exam and one stack stay so through an anonymiser, and two are never mixed."""

import copy
import datetime
import secrets

import numpy as np
import pytest
from pydicom.uid import generate_uid

from LungCADLib.common.errors import ScanError
from LungCADLib.imaging.geometry import AXIAL_AXES, Volume
from LungCADLib.scans.identity import needs_matching_anatomy, patient_differences
from LungCADLib.scans.reading import find_scan, read_scan
from LungCADLib.scans.scan import Patient
from support.files import as_dicom, relabelled, small_chest, write_files

BORN = datetime.date(1958, 7, 2)
ZOE = Patient("Müller^Zoë^Anne", "PAT-007741", BORN, "F")
UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID", "SOPInstanceUID")
NO_UIDS = dict.fromkeys(UIDS, "")
NOBODY = {"PatientID": "", "PatientName": "Anonymous"}


@pytest.mark.parametrize(
    "other",
    [
        Patient("MUELLER^ZOE^A^^", "pat 7741"),
        Patient("Zoe Muller", "PAT007741 ", datetime.date(1958, 1, 1)),
        Patient("Müller^Zoë^Anne^Dr=王^小东", "", datetime.date(1958, 7, 1)),
        Patient("M?ller^Zo?"),
        Patient("MÃ¼ller^ZoÃ«"),
        Patient("9f86d081884c", "PAT-007741", datetime.date(1900, 1, 1)),
        Patient("Anonymized^^", "UNKNOWN", datetime.date(1, 1, 1)),
        Patient("XXXX", "000000"),
    ],
    ids=str,
)
def test_a_respelt_hashed_or_blanked_identifier_is_no_difference(other):
    assert patient_differences(ZOE, other) == patient_differences(other, ZOE) == []


@pytest.mark.parametrize(
    ("first", "second", "differences"),
    [
        (ZOE, Patient("Müller^Zoë", "PAT-7742"), ["ID"]),
        (ZOE, Patient("Müller^Hans", "PAT-7741", sex="M"), ["name", "sex"]),
        (ZOE, Patient(birth_date=datetime.date(1958, 7, 3)), ["birth date"]),
        (Patient("Smith^John", "ANON"), Patient("Jones^John", "ANON"), ["name"]),
        (Patient("王^小东"), Patient("李^小东"), ["name"]),
        (Patient("Case 1"), Patient("Case 2"), ["ID"]),
        (Patient(id="ANON1"), Patient(id="ANON2"), ["ID"]),
    ],
)
def test_two_people_differ(first, second, differences):
    assert patient_differences(first, second) == differences


def test_only_an_id_with_a_name_and_a_birthday_spares_the_anatomy():
    assert not needs_matching_anatomy(ZOE, Patient("MULLER^ZOE", "pat7741", BORN))
    for other in (Patient(), Patient(id=ZOE.id), Patient(ZOE.name, "ANON", BORN)):
        assert needs_matching_anatomy(ZOE, other)
        assert needs_matching_anatomy(other, other)


@pytest.fixture(scope="module")
def chest():
    return small_chest(slice_mm=5, pixel_mm=5, length_mm=160)


@pytest.fixture(scope="module")
def exam(chest):
    """Two reconstructions on one grid. The second has the better kernel."""
    soft = as_dicom(
        Volume(chest.values + 1, chest.grid), Manufacturer="GE", ConvolutionKernel="SOFT"
    )
    sharp = relabelled(soft, SeriesNumber=3, ConvolutionKernel="LUNG")
    for dataset, plane in zip(sharp, chest.values, strict=True):
        dataset.PixelData = (plane + 1024).astype(np.int16).tobytes()
    return soft, sharp


@pytest.fixture
def read(tmp_path):
    return lambda datasets, **options: read_scan(write_files(datasets, tmp_path), **options)


def another_body(chest):
    return Volume(np.roll(chest.values, (8, 14), (1, 2)), chest.grid)


EXPORTERS = {
    "blank UIDs": lambda: NO_UIDS,
    "one UID for everything": lambda: dict.fromkeys(UIDS, "1.2.3"),
    "new UIDs for each series": lambda: {uid: generate_uid() for uid in UIDS[:3]},
    "new UIDs for each file": lambda: dict.fromkeys(UIDS, generate_uid),
    "a hashed name for each series": lambda: {"PatientName": f"7{secrets.token_hex(8)}"},
    "a hashed ID for each file": lambda: {"PatientID": lambda: secrets.token_hex(8)},
    "nothing left": lambda: NO_UIDS | NOBODY | {"StudyDate": "", "SeriesNumber": None},
}


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_an_exam_reads_as_its_clean_export(exam, chest, read, exporter, tmp_path):
    scan = read([one for series in exam for one in relabelled(series, **EXPORTERS[exporter]())])
    assert np.array_equal(scan.hu.values, chest.values)
    assert scan.source.warnings[0].startswith("Of 2 CT series")
    write_files([one for series in exam for one in relabelled(series)], tmp_path)
    assert find_scan(tmp_path, scan.source, lambda one: one.pixel_hash == scan.pixel_hash)


def test_a_series_exported_in_parts_is_one_stack(exam, chest, read):
    slices = exam[1]
    parts = [
        *relabelled(slices[:10], PatientName="TEST PATIENT", PatientID="p-01"),
        *relabelled(slices[10:20], StudyInstanceUID=generate_uid()),
        *relabelled(slices[20:], PatientName="", PatientID=""),
    ]
    assert np.array_equal(read(parts).hu.values, chest.values)


def test_a_copy_with_new_uids_is_the_same_exam(exam, chest, read):
    again = relabelled(exam[1], **{uid: generate_uid() for uid in UIDS[:3]})
    assert np.array_equal(read(exam[1] + again).hu.values, chest.values)


def test_a_reformat_with_its_own_study_uid_is_the_same_exam(exam, chest, read):
    coronal = as_dicom(chest.turned_towards(AXIAL_AXES[:, [1, 0, 2]]), SeriesNumber=9)
    assert np.array_equal(read(exam[1] + coronal).hu.values, chest.values)


@pytest.mark.parametrize("shared", [1, 4])
@pytest.mark.parametrize("numbers", [(1, 2), (None, None)])
def test_acquisitions_that_overlap_are_one_stack(exam, chest, read, shared, numbers):
    uid = {"SeriesInstanceUID": generate_uid()}
    upper = relabelled(exam[1][8:], AcquisitionNumber=numbers[0], **uid)
    lower = relabelled(exam[1][: 8 + shared], AcquisitionNumber=numbers[1], **uid)
    for dataset in lower[8:]:
        dataset.PixelData = (dataset.pixel_array + 8).tobytes()
        dataset.InstanceNumber += 100
    scan = read(lower + upper)
    assert np.array_equal(scan.hu.values, chest.values)
    assert f"{shared} image(s) that repeat" in scan.source.warnings[0]


@pytest.mark.parametrize("label", ["AcquisitionNumber", "InstanceNumber"])
def test_two_phases_in_one_series_are_never_interleaved(exam, chest, read, label):
    first = relabelled(exam[1], AcquisitionNumber=1)
    second = copy.deepcopy(first)
    for dataset in second:
        dataset.PixelData = (dataset.pixel_array + 5).tobytes()
        dataset.SOPInstanceUID = generate_uid()
        dataset[label].value += 100
    assert len(np.unique(read(first + second).hu.values - chest.values)) == 1


@pytest.mark.parametrize(
    ("mine", "theirs", "cause"),
    [
        ({}, {"PatientID": "P2"}, "2 patients.*PatientID"),
        (NO_UIDS, NO_UIDS | {"PatientID": "P2"}, "2 patients.*PatientID"),
        ({"PatientID": "ANON"}, {"PatientID": "ANON", "PatientName": "Else^Some"}, "PatientName"),
        ({}, {"StudyDate": "20250301"}, "2 studies.*StudyDate"),
        (NOBODY, NOBODY, "2 studies"),
        (NOBODY, NOBODY | {"SeriesNumber": 7}, "2 studies"),
        (NOBODY | {UIDS[0]: "2.25.1234567"}, NOBODY | {UIDS[0]: "2.25.1234567"}, "2 studies"),
        (NOBODY | NO_UIDS, NOBODY | NO_UIDS, "nothing tells them apart"),
    ],
)
def test_two_bodies_are_never_one_exam(chest, read, mine, theirs, cause):
    with pytest.raises(ScanError, match=cause):
        read(as_dicom(chest, **mine) + as_dicom(another_body(chest), **theirs))


@pytest.mark.parametrize(
    ("shared", "keyword", "value"),
    [
        ({}, "PatientID", "P2"),
        ({"PatientID": ""}, "PatientName", "Else^Some"),
        ({"PatientID": "ANON1", "PatientBirthDate": "19580702"}, "PatientBirthDate", "19610314"),
    ],
)
def test_two_patients_slices_are_never_one_stack(exam, read, shared, keyword, value):
    slices = relabelled(exam[1], **shared)
    for dataset in slices[10:14]:
        setattr(dataset, keyword, value)
    with pytest.raises(ScanError, match=f"2 patients: image000.dcm and image010.dcm.*{keyword}"):
        read(slices)


def test_two_series_whose_slices_alternate_are_not_one_stack(exam, chest, read):
    soft, sharp = (relabelled(series, **NO_UIDS) for series in exam)
    for dataset in soft:
        dataset.ImagePositionPatient[2] += 2.5
    assert np.array_equal(read(soft + sharp).hu.values, chest.values)


def test_two_visits_under_one_dummy_date_and_study_uid_are_two_exams(exam, read):
    with pytest.raises(ScanError, match="2 studies"):
        read(exam[0] + relabelled(exam[1], SeriesNumber=2))
