"""What a stack's headers say of the patient and the acquisition."""

import datetime
import re
from statistics import fmean

from LungCADLib.scans.attributes import Attributes
from LungCADLib.scans.scan import Acquisition, Patient
from LungCADLib.scans.stacks import Stack

DATES = (
    "AcquisitionDate",
    "AcquisitionDateTime",
    "FrameAcquisitionDateTime",
    "SeriesDate",
    "StudyDate",
)
MAX_AGE_YEARS = 120
PER_YEAR = {"": 1, "Y": 1, "M": 12, "W": 52, "D": 365}
NO_CONTRAST = re.compile(r"(NONE|NO|N|NA|0|NON|WITHOUT|WO|OHNE|SANS|NATIVE?)(IV)?(CONTRAST|KM)?")
BY_MOUTH = re.compile(r"ORAL( ROUTE)?|PO|RECTAL")


def patient_of(stack: Stack) -> Patient:
    birth_date, date = date_in(stack, "PatientBirthDate"), _scan_date(stack)
    # Anonymisers move dates and keep the age, so that comes first.
    age_years = stack.usual(_stated_age)
    if age_years is None and birth_date and date and birth_date < date:
        before_birthday = (date.month, date.day) < (birth_date.month, birth_date.day)
        age_years = date.year - birth_date.year - before_birthday
    sex = stack.text("PatientSex").upper()
    return Patient(
        name=stack.text("PatientName"),
        id=stack.text("PatientID"),
        birth_date=None if birth_date == date else birth_date,
        sex=sex[0] if sex in ("F", "M", "FEMALE", "MALE") else "",
        age_years=None if (age_years or 0) > MAX_AGE_YEARS else age_years,
    )


def acquisition_of(stack: Stack) -> Acquisition:
    agent = stack.usual(_agent) or ""
    has_contrast = bool(stack.usual(_has_contrast))
    doses = (frame.attributes.number("CTDIvol") or 0 for frame in stack.frames)
    doses_mgy = [dose for dose in doses if 0 < dose < 1000]
    kvp = stack.usual(lambda one: one.number("KVP")) or 0
    return Acquisition(
        date=_scan_date(stack),
        study_uid=stack.text("StudyInstanceUID"),
        series_uid=stack.text("SeriesInstanceUID"),
        series_number=series_number(stack),
        series_description=stack.text("SeriesDescription"),
        accession_number=stack.text("AccessionNumber"),
        manufacturer=stack.text("Manufacturer"),
        model=stack.text("ManufacturerModelName"),
        kernel=stack.text("ConvolutionKernel"),
        slice_thickness_mm=stack.frames[len(stack.frames) // 2].thickness_mm
        or stack.frames[0].thickness_mm,
        patient_position=stack.text("PatientPosition"),
        contrast=has_contrast,
        contrast_agent=agent if has_contrast else "",
        kvp=kvp if 0 < kvp < 1000 else None,
        ctdi_vol_mgy=round(fmean(doses_mgy), 3) if doses_mgy else None,
    )


def series_number(stack: Stack) -> int | None:
    return stack.usual(lambda one: one.integer("SeriesNumber"))


def date_in(stack: Stack, keyword: str) -> datetime.date | None:
    return stack.usual(lambda one: one.date(keyword))


def _scan_date(stack: Stack) -> datetime.date | None:
    return next(filter(None, (date_in(stack, keyword) for keyword in DATES)), None)


def _stated_age(attributes: Attributes) -> int | None:
    stated = re.fullmatch(r"(\d{1,3}) ?([YMWD]?)", attributes.text("PatientAge").upper())
    if not (stated and int(stated[1])):  # anonymisers write 000Y
        return None
    years = int(stated[1]) // PER_YEAR[stated[2]]
    return years if years <= MAX_AGE_YEARS else None


def _agent(attributes: Attributes) -> str:
    coded = Attributes(*attributes.items("ContrastBolusAgentSequence"))
    return attributes.text("ContrastBolusAgent") or coded.text("CodeMeaning")


def _has_contrast(attributes: Attributes) -> bool:
    def states_some(text: str) -> bool:
        letters = re.sub(r"[\W_]", "", text.upper())
        return bool(letters) and not NO_CONTRAST.fullmatch(letters)

    if attributes.text("ContrastBolusAgentAdministered") == "NO":
        return False
    if agent := _agent(attributes):
        return states_some(agent)
    route = attributes.text("ContrastBolusRoute").upper()
    amounts = ("ContrastBolusVolume", "ContrastBolusTotalDose", "ContrastFlowRate")
    is_given = states_some(route) or any((attributes.number(one) or 0) > 0 for one in amounts)
    return is_given and not BY_MOUTH.fullmatch(route)
