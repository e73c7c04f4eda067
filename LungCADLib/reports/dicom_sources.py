"""The source images that SEG and SR refer to, and what those two have in common."""

import copy
import io
from collections.abc import Sequence
from typing import Any

import pydicom
from pydicom.uid import generate_uid

from LungCADLib import __version__
from LungCADLib.reports import dicom_codes
from LungCADLib.reports.content import Report
from LungCADLib.scans.dicom_files import Frame

# Required, if only empty, in what we write; anonymisers often remove them.
MAY_BE_EMPTY = (
    "PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime", "StudyID",
    "AccessionNumber", "ReferringPhysicianName", "SliceThickness", "PositionReferenceIndicator",
)  # fmt: skip
TEXT_VRS = ("PN", "LO", "SH", "ST", "LT")


def usable_headers(frames: Sequence[Frame]) -> list[pydicom.Dataset]:
    """One header for each file. The first, whose text is copied, is freed of its own encoding."""
    headers = list({id(frame.header): frame.header for frame in frames}.values())
    first = headers[0] = copy.deepcopy(headers[0])
    for element in first.iterall():
        if element.VR in TEXT_VRS and element.VM == 1 and not element.is_private:
            element.value = str(element.value)
    for keyword in MAY_BE_EMPTY:
        if keyword not in first:
            setattr(first, keyword, None)
    if first.PatientSex not in ("F", "M", "O"):
        first.PatientSex = None
    return headers


def new_series(report: Report, kind: str, number: int) -> dict[str, Any]:
    return {
        "series_instance_uid": generate_uid(None),
        "sop_instance_uid": generate_uid(None),
        "series_number": number,
        "instance_number": 1,
        "series_description": f"LungCAD {kind}, {report.status}",
        "manufacturer": dicom_codes.MANUFACTURER,
        "manufacturer_model_name": "LungCAD (research use only)",
        "software_versions": __version__,
        "device_serial_number": "1",
    }


def encoded(dataset: pydicom.Dataset) -> bytes:
    dataset.SpecificCharacterSet = "ISO_IR 192"  # UTF-8
    content = io.BytesIO()
    dataset.save_as(content)
    return content.getvalue()


def tracking_id(nodule_id: int) -> str:
    return f"Nodule {nodule_id}"
