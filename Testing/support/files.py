"""Write scans as files, and run the command line."""

import copy
import datetime
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.dataelem import RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.tag import Tag
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from LungCADLib.imaging.geometry import AXIAL_AXES, Grid, Volume
from LungCADLib.scans.image_files import to_image
from LungCADLib.scans.phantom import chest_phantom
from LungCADLib.scans.scan import Scan, Source, to_stored_hu

REPOSITORY = Path(__file__).parents[2]


def lungcad(*arguments, **options):
    command = [sys.executable, "-m", "LungCADLib", *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=REPOSITORY, timeout=600, check=False, **options
    )


def assert_refused(run, cause):
    assert run.returncode != 0
    assert len(run.stderr.splitlines()) == 1, run.stderr
    assert cause in run.stderr


@cache
def _demo_chest():
    return chest_phantom().hu


def small_chest(slice_mm=2.5, pixel_mm=4.0, length_mm=215):
    """The demo's chest in few voxels, with air around it."""
    shape = np.rint(np.divide((length_mm, 240, 320), (slice_mm, pixel_mm, pixel_mm)))
    grid = Grid.centered((0, 0, 0), shape, AXIAL_AXES * [slice_mm, pixel_mm, pixel_mm])
    return Volume(to_stored_hu(_demo_chest().resampled(grid, outside=-1000).values), grid)


def assert_same(scan, expected):
    assert np.array_equal(scan.hu.values, expected.hu.values)
    assert scan.hu.grid.matches(expected.hu.grid)


def relabelled(datasets, **attributes):
    """Another series of the same study. A callable gives each file its own value."""
    datasets = copy.deepcopy(datasets)
    attributes = {"SeriesInstanceUID": generate_uid(), "SOPInstanceUID": generate_uid} | attributes
    for dataset in datasets:
        dataset.update({key: one() if callable(one) else one for key, one in attributes.items()})
    return datasets


def set_raw(dataset, keyword, content):
    """Store bytes that pydicom would not accept."""
    tag, content = Tag(keyword), content + b" " * (len(content) % 2)
    vr = pydicom.datadict.dictionary_VR(tag)[-2:]
    dataset._dict[tag] = RawDataElement(tag, vr, len(content), content, 0, False, True)


def write_files(datasets, folder, prefix="image"):
    """Exactly as they are, however they break the standard."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, dataset in enumerate(datasets):
        content = DicomBytesIO()
        content.is_little_endian, content.is_implicit_VR = True, False
        for part in (dataset.file_meta, dataset):
            for tag in sorted(part.keys()):
                write_data_element(content, part._dict[tag])
        (folder / f"{prefix}{number:03}.dcm").write_bytes(bytes(128) + b"DICM" + content.getvalue())
    return folder


def write_image(volume, path):
    sitk.WriteImage(to_image(volume), path, compressionLevel=1)
    return path


def write_datasets(datasets, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for number, dataset in enumerate(datasets):
        dataset.save_as(
            folder / f"{dataset.SeriesInstanceUID[-8:]}-{number:04}.dcm", enforce_file_format=True
        )
    return folder


def as_dicom(volume, date=datetime.date(2024, 3, 1), **attributes):
    """A classic CT series of a volume whose slices are planes of constant k."""
    grid = volume.grid
    directions = grid.steps_mm / grid.spacing_mm
    common = {
        "SOPClassUID": CTImageStorage,
        "Modality": "CT",
        "PatientID": "P1",
        "PatientName": "Test^Patient",
        "StudyDate": date.strftime("%Y%m%d"),
        "SeriesNumber": 2,
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "ImageOrientationPatient": [
            round(value, 7) for value in (*directions[:, 2], *directions[:, 1])
        ],
        "PixelSpacing": grid.spacing_mm[1:].round(7).tolist(),
        "SliceThickness": round(grid.spacing_mm[0], 4),
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
        **{
            name: generate_uid()
            for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
        },
    }
    datasets = []
    for k, plane in enumerate(volume.values):
        dataset = pydicom.Dataset()
        dataset.update(common | attributes)
        dataset.set_pixel_data((plane + 1024).astype(np.int16), "MONOCHROME2", 16)
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.InstanceNumber = k + 1
        dataset.ImagePositionPatient = grid.to_lps([k, 0, 0]).round(4).tolist()
        datasets.append(dataset)
    return datasets


def as_enhanced(datasets, order):
    """One multi-frame file with the frames in `order`."""

    def groups(**sequences):
        holder = pydicom.Dataset()
        for name, (source, keywords) in sequences.items():
            item = pydicom.Dataset()
            item.update({keyword: source.get(keyword) for keyword in keywords})
            setattr(holder, name, [item])
        return holder

    first = datasets[0]
    enhanced = pydicom.Dataset()
    copied = (
        "Modality",
        "PatientID",
        "StudyDate",
        "StudyInstanceUID",
        "SeriesInstanceUID",
        "FrameOfReferenceUID",
    )
    enhanced.update({keyword: first.get(keyword) for keyword in copied})
    enhanced.SOPClassUID = pydicom.uid.EnhancedCTImageStorage
    enhanced.set_pixel_data(np.array([datasets[k].pixel_array for k in order]), "MONOCHROME2", 16)
    enhanced.SharedFunctionalGroupsSequence = [
        groups(
            PlaneOrientationSequence=(first, ["ImageOrientationPatient"]),
            PixelMeasuresSequence=(first, ["PixelSpacing", "SliceThickness"]),
            PixelValueTransformationSequence=(first, ["RescaleSlope", "RescaleIntercept"]),
        )
    ]
    enhanced.PerFrameFunctionalGroupsSequence = [
        groups(PlanePositionSequence=(datasets[k], ["ImagePositionPatient"])) for k in order
    ]
    return enhanced


def scan_from(volume):
    """As a file without a header would give it."""
    return Scan.from_stored(to_stored_hu(volume.values), Source(volume.grid))
