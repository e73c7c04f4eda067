"""Remove, blank and garble DICOM attributes, as exporters and anonymisers do."""

import csv
from unittest import mock

import numpy as np
import pydicom
from pydicom.datadict import dictionary_VR

import LungCADLib
from LungCADLib.imaging.geometry import AXIAL_AXES, Grid, Volume
from LungCADLib.scans.attributes import Attributes
from LungCADLib.scans.phantom import blurred_sphere
from LungCADLib.scans.reading import read_scan
from support.files import as_dicom, relabelled, set_raw, write_files

WAYS = ("removed", "blank", "garbled")
# Only without these are the geometry, the Hounsfield units or the patients' separation lost.
VITAL = {
    "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "Rows", "Columns",
    "PixelData", "RescaleSlope", "RescaleIntercept", "PatientID",
}  # fmt: skip
# The SEG and the SR must cite these, and none is made up.
UIDS = {"StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID"}
JUNK = (
    b"?",
    b"00/00/0000",
    b"NaN",
    b"1e999",
    b"-",
    b"\\\\",
    b"\xff\xfe\x80",
    b"\0\0\0\0",
    b"A" * 300,
)
FULL_HEADER = {
    "SpecificCharacterSet": "ISO_IR 100", "PatientBirthDate": "19580702", "PatientSex": "F",
    "PatientAge": "065Y", "StudyTime": "0930", "StudyID": "1", "AccessionNumber": "A1",
    "ReferringPhysicianName": "Doctor^A", "StudyDescription": "CT chest", "SeriesDate": "20240301",
    "AcquisitionDate": "20240301", "AcquisitionNumber": 1, "SeriesDescription": "Lung",
    "Manufacturer": "GE", "ManufacturerModelName": "Scanner", "ConvolutionKernel": "LUNG",
    "PatientPosition": "FFS", "RescaleType": "HU", "KVP": 120, "CTDIvol": 1.5,
    "PositionReferenceIndicator": "SN",
}  # fmt: skip


def nodule_series():
    """A few slices through a 7 mm nodule at the origin, with a full header."""
    sphere = blurred_sphere(7, (2, 1, 1), 0.6, np.random.default_rng(0)).hu
    grid = Grid.centered((0, 0, 0), (6, 24, 24), AXIAL_AXES * [2, 1, 1])
    return as_dicom(Volume(np.rint(sphere.resampled(grid).values), grid), **FULL_HEADER)


def attributes_read(datasets, folder):
    """Those that the reader asks for, and all that the header holds, which the reports copy."""
    rivals = relabelled(datasets, SeriesInstanceUID=datasets[0].SeriesInstanceUID, InstanceNumber=1)
    with mock.patch.object(
        Attributes, "_values", autospec=True, side_effect=Attributes._values
    ) as spy:
        read_scan(write_files([*datasets, *rivals, *relabelled(datasets)], folder))
    asked = {call.args[1] for call in spy.call_args_list}
    return sorted(asked | {*datasets[0].dir(), *datasets[0].file_meta.dir()})


def damaged(datasets, keywords, way, rng, *, everywhere):
    """With the attributes damaged in every file, or in one at an end or in the middle."""
    datasets = list(map(_copy_of, datasets))
    chosen = datasets if everywhere else [datasets[rng.choice([0, len(datasets) // 2, -1])]]
    for keyword in keywords:
        junk = b"" if way == "blank" else _junk(keyword, rng)
        for dataset in chosen:
            holder = dataset.file_meta if pydicom.tag.Tag(keyword).group == 2 else dataset
            if way == "removed":
                holder.pop(keyword, None)
            else:
                set_raw(holder, keyword, junk)
    return datasets


def reported(datasets, folder, models):
    """The nodule's measurements, its SEG's voxels and its SR's numbers, by file name."""
    LungCADLib.measure(write_files(datasets, folder / "ct"), [(0, 0, 0)], folder, models=models)
    files = {path.name: path for path in LungCADLib.report(folder)}
    assert {"report.pdf", "report.txt"} < files.keys()
    (row,) = csv.DictReader(files["nodules.csv"].read_text("utf-8-sig").splitlines())
    found = {"nodules.csv": [row[name] for name in row if name.endswith(("_mm", "_mm3", "_hu"))]}
    if "seg.dcm" in files:
        found["seg.dcm"] = pydicom.dcmread(files["seg.dcm"]).pixel_array.tolist()
    if "sr.dcm" in files:
        elements = pydicom.dcmread(files["sr.dcm"]).iterall()
        found["sr.dcm"] = [one.value for one in elements if one.keyword == "NumericValue"]
    return found


def _copy_of(dataset):
    """Quick, since it shares the elements."""
    copy = pydicom.Dataset(dict(dataset.items()))
    copy.file_meta = pydicom.dataset.FileMetaDataset(dict(dataset.file_meta.items()))
    return copy


def _junk(keyword, rng):
    if dictionary_VR(keyword) == "US" and rng.random() < 0.5:
        return int(rng.choice([0, 3, 7, 999, 65535])).to_bytes(2, "little")
    choice = rng.integers(len(JUNK) + 2)
    return JUNK[choice] if choice < len(JUNK) else rng.bytes(rng.integers(3, 20))
