"""What one exam is: the stacks of one patient's one visit to the scanner."""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from LungCADLib.common.errors import ScanError
from LungCADLib.imaging.geometry import Array
from LungCADLib.scans.attributes import named
from LungCADLib.scans.dicom_files import Frame
from LungCADLib.scans.dicom_pixels import read_hu
from LungCADLib.scans.dicom_source import date_in, patient_of, series_number
from LungCADLib.scans.identity import (
    identifier,
    needs_matching_anatomy,
    patient_differences,
    patient_key,
)
from LungCADLib.scans.scan import Patient
from LungCADLib.scans.stacks import Stack

KEYWORDS = {
    "ID": "PatientID",
    "name": "PatientName",
    "birth date": "PatientBirthDate",
    "sex": "PatientSex",
}
MIN_UID_DIGITS = 6  # a shorter one is a placeholder
SAME_BODY_CORRELATION = 0.85  # real pairs of different patients reached 0.78
PARALLEL = 0.99
MAX_LEVEL_OFFSET_MM = 5.0
MIN_SHARED_POINTS = 30


@dataclass(frozen=True)
class Labels:
    """What a stack's headers say of its exam.

    Attributes:
        dates: Of the study and of the acquisition.
        marks: Its UIDs. One that another stack shares ties the two together.
    """

    patient: Patient
    dates: tuple[datetime.date | None, ...]
    marks: frozenset[str]
    series_number: int | None
    series_uid: str

    @classmethod
    def of(cls, stack: Stack) -> "Labels":
        uids = (stack.text(one) for one in ("StudyInstanceUID", "FrameOfReferenceUID"))
        return cls(
            patient_of(stack),
            (date_in(stack, "StudyDate"), date_in(stack, "AcquisitionDate")),
            frozenset(uid for uid in uids if len(re.findall("[^0.]", uid)) >= MIN_UID_DIGITS),
            series_number(stack),
            stack.text("SeriesInstanceUID"),
        )

    def patient_differences(self, other: "Labels") -> list[str]:
        """A name may be corrected between the series of one study."""
        differences = patient_differences(self.patient, other.patient)
        is_renamed = differences == ["name"] and self.marks & other.marks
        return [] if is_renamed and identifier(self.patient.id) else differences

    def is_one_exam_with(self, other: "Labels") -> bool | None:
        """None if only the images can tell."""
        pairs = zip(self.dates, other.dates, strict=True)
        if self.patient_differences(other) or any(
            a and b and abs((a - b).days) > 1 for a, b in pairs
        ):
            return False
        # An anonymiser may give everybody one ID and UID, but an exam uses a series number only once.
        is_reused = (
            self.series_number == other.series_number and self.series_uid != other.series_uid
        )
        is_doubtful = is_reused and needs_matching_anatomy(self.patient, other.patient)
        is_tied = self.marks & other.marks and patient_key(self.patient)
        return True if is_tied and not is_doubtful else None


def find_exams(stacks: Sequence[Stack]) -> list[list[Stack]]:
    """The longest stack of each exam comes first."""
    labels = {stack: Labels.of(stack) for stack in stacks}
    exams: list[list[Stack]] = []

    def belongs(stack: Stack, exam: list[Stack]) -> bool:
        verdicts = [labels[one].is_one_exam_with(labels[stack]) for one in exam]
        if False in verdicts:
            return False
        if True in verdicts or not stack.is_volume:  # a scout is of no account
            return True
        return any(_shows_one_exam(one, stack, labels[one], labels[stack]) for one in exam)

    for stack in sorted(stacks, key=lambda one: (not one.is_volume, -one.length_mm)):
        exam = next((exam for exam in exams if belongs(stack, exam)), None)
        if exam is None:
            exams.append(exam := [])
        exam.append(stack)
    return exams


def check_one_exam(stacks: Sequence[Stack]) -> None:
    """A few images of the same patient's other exam, such as key images, do no harm."""
    main, *others = find_exams(stacks)
    own = Labels.of(main[0])
    others = [
        one for one in others if one[0].is_volume or own.patient_differences(Labels.of(one[0]))
    ]
    if not others:
        return
    exams = [main, *others]
    patients: list[tuple[Stack, Labels]] = []
    for stack, labels in ((exam[0], Labels.of(exam[0])) for exam in exams):
        if all(labels.patient_differences(known) for _, known in patients):
            patients.append((stack, labels))
    if len(patients) > 1:
        (first, one), (second, other) = patients[:2]
        found, keyword = f"{len(patients)} patients", KEYWORDS[one.patient_differences(other)[0]]
    else:
        first, second = exams[0][0], exams[1][0]
        has_dates = Labels.of(first).dates != Labels.of(second).dates
        found, keyword = f"{len(exams)} studies", "StudyDate" if has_dates else "StudyInstanceUID"
    raise ScanError(
        f"These images belong to {found}: {first.images[0].name} and {second.images[0].name} share "
        f"no {named(keyword)}. Choose one study's folder, name a series UID with --series, or run "
        "lungcad batch."
    )


def _shows_one_exam(first: Stack, second: Stack, one: Labels, other: Labels) -> bool:
    """Whether one is a copy of the other, or another series of the same body in the same place."""
    is_tied, is_same = bool(one.marks & other.marks), None
    is_again = one.series_uid != other.series_uid and abs(first.normal @ second.normal) > PARALLEL
    with suppress(ScanError):  # a stack that cannot be decoded shows nothing
        if one.series_number == other.series_number is not None and (is_again or not is_tied):
            return _is_copy(first, second)
        if first.text("PatientPosition") == second.text("PatientPosition"):
            is_same = _shows_same_body(first, second)
    return is_tied and one.series_number != other.series_number if is_same is None else is_same


def _is_copy(first: Stack, second: Stack) -> bool:
    return len(first.frames) == len(second.frames) and all(
        np.array_equal(read_hu([one]), read_hu([other]))
        for one, other in zip(first.frames, second.frames, strict=True)
    )


def _shows_same_body(first: Stack, second: Stack) -> bool | None:
    """Compares one's middle slice with the other at those points. None if they do not meet."""
    if abs(first.normal @ second.normal) < PARALLEL:
        return _crosses_same_body(first, second)
    middle = second.frames[len(second.frames) // 2]
    offsets_mm = np.abs((first.positions_lps_mm - middle.position_lps_mm) @ first.normal)
    if offsets_mm.min() > MAX_LEVEL_OFFSET_MM:
        return None
    rows, columns = (np.linspace(0, side - 1, 64) for side in middle.shape)
    points = _points(middle, *np.meshgrid(rows, columns))
    return _agree(points, middle, first.frames[int(offsets_mm.argmin())])


def _crosses_same_body(first: Stack, second: Stack) -> bool | None:
    """For a reformat in another plane: compares the line in which their middle slices cross."""
    one, other = (stack.frames[len(stack.frames) // 2] for stack in (first, second))
    along = np.cross(first.normal, second.normal)
    center = _points(one, *(np.array(one.shape)[:, None] / 2))[0]
    on_line = np.linalg.solve(
        [first.normal, second.normal, along],
        [first.normal @ center, second.normal @ other.position_lps_mm, along @ center],
    )
    steps_mm = np.arange(-250, 250, 2)[:, None] * along / np.linalg.norm(along)
    return _agree(on_line + steps_mm, one, other)


def _points(frame: Frame, rows: Array, columns: Array) -> Array:
    return frame.position_lps_mm + np.column_stack([rows.ravel(), columns.ravel()]) @ _steps(frame)


def _steps(frame: Frame) -> Array:
    return np.array([frame.column_direction, frame.row_direction]) * frame.pixel_spacing_mm[:, None]


def _agree(points_lps_mm: Array, *frames: Frame) -> bool | None:
    values = []
    for frame in frames:
        indices = (points_lps_mm - frame.position_lps_mm) @ np.linalg.pinv(_steps(frame))
        smooth = ndimage.gaussian_filter(
            read_hu([frame])[0].astype(float), 3 / frame.pixel_spacing_mm
        )
        values.append(ndimage.map_coordinates(smooth, indices.T, order=1, cval=np.nan))
    both = np.array(values)[:, np.isfinite(values).all(axis=0)]
    if both.shape[1] < MIN_SHARED_POINTS or not both.std(axis=1).all():
        return None
    return bool(np.corrcoef(both)[0, 1] > SAME_BODY_CORRELATION)
