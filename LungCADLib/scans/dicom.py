"""Assemble the frames of one DICOM series into a scan."""

import datetime
import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pydicom
import pydicom.pixels
from pydicom.multival import MultiValue

from LungCADLib.common.errors import ScanError
from LungCADLib.imaging.geometry import Array, Grid
from LungCADLib.scans.dicom_files import Frame
from LungCADLib.scans.quality import check_size
from LungCADLib.scans.scan import AIR_HU, Acquisition, Patient, Scan, Source, to_stored_hu

SAME_POSITION_MM = 0.01
# How far a slice may lie from its place in an even stack, as a share of the slice interval.
MAX_MISPLACEMENT = 0.2


def assemble_scan(frames: Sequence[Frame], path: str = "") -> Scan:
    """Stack parallel frames by position, whatever their numbers say.

    Raises:
        ScanError: Slices are missing, unevenly spaced, in conflict or undecodable.
    """
    source = describe_series(frames, path)
    stack, copies = stack_frames(frames)
    hu = _pixels(stack, source.grid)
    for k, copy in copies:
        if not np.array_equal(hu[k], _pixels([copy], source.grid)[0]):
            raise ScanError(
                f"Images {stack[k].number} and {copy.number} differ but lie at the same position: "
                "the series holds more than one acquisition. Export one of them."
            )
    return replace(Scan.from_stored(hu, source), frames=tuple(stack))


def describe_series(frames: Sequence[Frame], path: str = "") -> Source:
    """All that the headers alone can tell, with the checks that they allow."""
    stack, copies = stack_frames(frames)
    grid = _grid(stack)
    check_size(grid.shape)
    numbers = tuple(frame.number for frame in stack)
    return Source(
        grid,
        path,
        patient_of(stack[0].header),
        acquisition_of(stack[0]),
        numbers if len(set(numbers)) > 1 else tuple(range(1, len(stack) + 1)),
        (f"Repeated copies of {len(copies)} image(s) were left out.",) if copies else (),
    )


def stack_frames(frames: Sequence[Frame]) -> tuple[list[Frame], list[tuple[int, Frame]]]:
    """One frame for each position, in order; and the others, with the k that they repeat."""
    normal = np.cross(frames[0].row_direction, frames[0].column_direction)
    stack: list[Frame] = []
    copies = []
    for frame in sorted(frames, key=lambda frame: (frame.position_lps_mm @ normal, frame.number)):
        if (
            stack
            and (frame.position_lps_mm - stack[-1].position_lps_mm) @ normal < SAME_POSITION_MM
        ):
            copies.append((len(stack) - 1, frame))
        else:
            stack.append(frame)
    return stack, copies


def patient_of(header: pydicom.Dataset) -> Patient:
    birth_date, date = _date(header, "PatientBirthDate"), _acquisition_date(header)
    age = _text(header, "PatientAge")
    age_years = int(age[:-1]) if age.endswith("Y") and age[:-1].isdigit() else None
    if birth_date and date:
        before_birthday = (date.month, date.day) < (birth_date.month, birth_date.day)
        age_years = date.year - birth_date.year - before_birthday
    sex = _text(header, "PatientSex").upper()
    return Patient(
        name=_text(header, "PatientName"),
        id=_text(header, "PatientID"),
        birth_date=birth_date,
        sex=sex if sex in ("F", "M") else "",
        age_years=age_years or None,  # anonymisers write 000Y
    )


def acquisition_of(frame: Frame) -> Acquisition:
    header = frame.header
    agent = _text(header, "ContrastBolusAgent").upper()
    number = _text(header, "SeriesNumber")
    return Acquisition(
        date=_acquisition_date(header),
        study_uid=_text(header, "StudyInstanceUID"),
        series_uid=_text(header, "SeriesInstanceUID"),
        series_number=int(number) if number.isdigit() else None,
        series_description=_text(header, "SeriesDescription"),
        accession_number=_text(header, "AccessionNumber"),
        manufacturer=_text(header, "Manufacturer"),
        model=_text(header, "ManufacturerModelName"),
        kernel=_text(header, "ConvolutionKernel"),
        slice_thickness_mm=frame.thickness_mm,
        patient_position=_text(header, "PatientPosition"),
        contrast=agent not in ("", "NONE", "NO", "N") or "ContrastBolusAgentSequence" in header,
    )


def _grid(stack: Sequence[Frame]) -> Grid:
    if len(stack) < 2:
        raise ScanError(
            "There is only one slice, which does not cover the lungs. Choose the series' folder."
        )
    first = stack[0]
    positions = np.array([frame.position_lps_mm for frame in stack])
    _check_even(stack, positions)
    # Taking the step from the positions, not the normal, keeps a tilted gantry's shear.
    steps = [
        (positions[-1] - positions[0]) / (len(stack) - 1),
        first.column_direction * first.pixel_spacing_mm[0],
        first.row_direction * first.pixel_spacing_mm[1],
    ]
    shape = (len(stack), int(first.header.Rows), int(first.header.Columns))
    return Grid(shape, np.column_stack(steps), positions[0])


def _check_even(stack: Sequence[Frame], positions: Array) -> None:
    intervals = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    usual_mm = np.median(intervals)
    misplacement = np.linalg.norm(
        positions - np.linspace(positions[0], positions[-1], len(stack)), axis=1
    )
    if misplacement.max() > MAX_MISPLACEMENT * usual_mm:
        k = int(np.abs(intervals - usual_mm).argmax())
        raise ScanError(
            f"Slices are missing or unevenly spaced: images {stack[k].number} and "
            f"{stack[k + 1].number} (LPS z = {positions[k, 2]:g} and {positions[k + 1, 2]:g} mm) lie "
            f"{intervals[k]:.3g} mm apart, against {usual_mm:.3g} mm elsewhere. "
            "Export the whole series again."
        )


def _pixels(stack: Sequence[Frame], grid: Grid) -> Array:
    hu = np.empty((len(stack), *grid.shape[1:]), np.int16)
    by_file = sorted(enumerate(stack), key=lambda item: (id(item[1].header), item[1].index))
    for _, group in itertools.groupby(by_file, key=lambda item: id(item[1].header)):
        places, frames = zip(*group, strict=True)
        try:
            with frames[0].file.open() as stream:
                is_deflated = frames[0].header.file_meta.TransferSyntaxUID.is_deflated
                planes = pydicom.pixels.iter_pixels(
                    pydicom.dcmread(stream) if is_deflated else stream,
                    indices=[frame.index for frame in frames],
                )
                for k, frame, stored in zip(places, frames, planes, strict=True):
                    hu[k] = _to_hu(stored, frame)
        except MemoryError:
            raise
        except Exception as error:  # each decoder fails in its own way
            raise ScanError(
                f"Image {frames[0].number} cannot be decoded: it is incomplete, or its encoding "
                f"({frames[0].header.file_meta.TransferSyntaxUID.name}) is not supported."
            ) from error
    return hu


def _to_hu(stored: Array, frame: Frame) -> Array:
    hu = to_stored_hu(stored[None] * np.float32(frame.slope) + np.float32(frame.intercept))[0]
    padding = frame.header.get("PixelPaddingValue")
    # Padding below air is air already; unsigned series can have it far above bone instead.
    if isinstance(padding, int) and padding * frame.slope + frame.intercept > 3000:
        hu[stored == padding] = AIR_HU
    return hu


def _text(header: pydicom.Dataset, keyword: str) -> str:
    value = header.get(keyword)
    if isinstance(value, MultiValue):
        value = value[0] if value else None
    return "" if value is None else str(value).strip()


def _acquisition_date(header: pydicom.Dataset) -> datetime.date | None:
    keywords = ("AcquisitionDate", "AcquisitionDateTime", "SeriesDate", "StudyDate")
    return next(filter(None, (_date(header, keyword) for keyword in keywords)), None)


def _date(header: pydicom.Dataset, keyword: str) -> datetime.date | None:
    digits = "".join(filter(str.isdigit, _text(header, keyword)))[:8]
    try:
        return datetime.date.fromisoformat(digits)
    except ValueError:
        return None
