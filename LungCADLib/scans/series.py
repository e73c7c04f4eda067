"""Choose the series to analyse among all that a folder holds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from LungCADLib.common.errors import ScanError
from LungCADLib.scans.dicom import acquisition_of, patient_of, stack_frames
from LungCADLib.scans.dicom_files import Frame

THIN_SLICE_MM = 1.5
MIN_CHEST_LENGTH_MM = 150.0

# Best first. The ensemble paper's order, with each maker's newer kernels beside their forerunners.
KERNEL_RANKING = {
    "SIEMENS": "B50 BR49 BR51 BR54 I50 B45 BR44 I44 B46 B40 BR40 I40 B41 I41 B60 BL56 BL57 BL60 BR56 "
    "BR59 BR60 B70 BL64 BR64 I70 B80 B36 BR36 B35 B30 BR32 I30 B31 I31",
    "GE": "LUNG BONE BONEPLUS CHST STANDARD SOFT EXPERIMENTAL7",
    "PHILIPS": "D YD YC YB YA L C B A",
    "TOSHIBA": "FC51 FC50 FC52 FC53 FC55 FC56 FC30 FC11 FC10 FC82 FL04 FC02 FC01 FL01",
}


@dataclass(frozen=True)
class Choice:
    frames: list[Frame]
    notes: tuple[str, ...]


def choose_series(
    frames: Sequence[Frame], wanted: str | None = None, prior_kernel: str = ""
) -> Choice:
    """Pick one patient's best CT stack, or the one whose series number or UID is `wanted`."""
    if not frames:
        raise ScanError("No DICOM images were found here.")
    by_series = defaultdict(list)
    for frame in frames:
        by_series[str(frame.header.get("SeriesInstanceUID", ""))].append(frame)
    series = list(by_series.values())
    if wanted is not None:
        series = _named(series, wanted)
    ct = [one for one in series if one[0].header.get("Modality", "CT") == "CT"]
    if not ct:
        found = sorted({str(one[0].header.Modality) for one in series})
        raise ScanError(f"LungCAD analyses CT, and these images are {', '.join(found)}.")
    _check_one_exam(ct)
    stacks = [_main_stack(one) for one in ct]
    best = min(range(len(ct)), key=lambda index: _preference(stacks[index], prior_kernel))
    notes = []
    if len(ct) > 1:
        notes.append(
            f"Of {len(ct)} CT series, {_describe(stacks[best])} was analysed, as the best by coverage, "
            "slice thickness and kernel. --series chooses another."
        )
    if strays := len(ct[best]) - len(stacks[best]):
        notes.append(f"{strays} image(s) of another plane or size, such as scouts, were left out.")
    return Choice(stacks[best], tuple(notes))


def _named(series: list[list[Frame]], wanted: str) -> list[list[Frame]]:
    acquisitions = [acquisition_of(one[0]) for one in series]
    named = [
        one
        for one, acquisition in zip(series, acquisitions, strict=True)
        if wanted in (acquisition.series_uid, acquisition.study_uid, str(acquisition.series_number))
    ]
    if not named:
        raise ScanError(f"There is no series {wanted}, only {'; '.join(map(_describe, series))}.")
    return named


def _check_one_exam(series: list[list[Frame]]) -> None:
    ends = [frame for one in series for frame in (one[0], one[-1])]
    patients = {(patient.id, patient.name) for patient in (patient_of(end.header) for end in ends)}
    studies = {acquisition_of(end).study_uid for end in ends}
    for kind, found in (("patients", patients), ("studies", studies)):
        if len(found) > 1:
            raise ScanError(
                f"These images belong to {len(found)} {kind}. Choose one study's folder, or name a "
                "series UID with --series."
            )


def _main_stack(frames: list[Frame]) -> list[Frame]:
    """The largest group of frames with one plane, size and spacing."""
    groups: list[tuple[list[float], list[Frame]]] = []
    for frame in frames:
        layout = [*frame.row_direction, *frame.column_direction, *frame.pixel_spacing_mm]
        layout += [frame.header.Rows, frame.header.Columns]
        for other, group in groups:
            if max(abs(a - b) for a, b in zip(layout, other, strict=True)) < 0.002:
                group.append(frame)
                break
        else:
            groups.append((layout, [frame]))
    return max((group for _, group in groups), key=len)


def _preference(frames: list[Frame], prior_kernel: str) -> tuple[object, ...]:
    """Sorts the better series first."""
    stack, _ = stack_frames(frames)
    first, acquisition = stack[0], acquisition_of(stack[0])
    length_mm = float(np.linalg.norm(stack[-1].position_lps_mm - first.position_lps_mm))
    slice_mm = round(max(first.thickness_mm or 0, length_mm / max(len(stack) - 1, 1)), 2)
    image_type = {str(value).upper() for value in first.header.get("ImageType") or ()}
    description = acquisition.series_description.upper()
    return (
        bool(image_type & {"LOCALIZER", "MIP", "MINIP"}) or "MIP" in description,
        length_mm < MIN_CHEST_LENGTH_MM,
        "ABD" in description
        and not any(word in description for word in ("CHEST", "THORA", "LUNG")),
        abs(np.cross(first.row_direction, first.column_direction)[2]) < 0.8,
        max(slice_mm, THIN_SLICE_MM),
        acquisition.kernel != prior_kernel if prior_kernel else False,
        _kernel_rank(acquisition.manufacturer, acquisition.kernel),
        slice_mm,
        -length_mm,
        acquisition.series_uid,
    )


def _kernel_rank(manufacturer: str, kernel: str) -> int:
    maker = manufacturer.upper().replace("CANON", "TOSHIBA")
    ranking = next(
        (names.split() for key, names in KERNEL_RANKING.items() if maker.startswith(key)), []
    )
    name = kernel.upper().removeprefix("BODY FILTER/")
    if maker.startswith("SIEMENS"):
        name = name.rstrip("FSDU")  # the scan mode
    return ranking.index(name) if name in ranking else len(ranking)


def _describe(frames: list[Frame]) -> str:
    acquisition = acquisition_of(frames[0])
    thickness = (
        f" of {acquisition.slice_thickness_mm:g} mm" if acquisition.slice_thickness_mm else ""
    )
    kernel = f", kernel {acquisition.kernel}" if acquisition.kernel else ""
    return f"series {acquisition.series_number} ({len(frames)} images{thickness}{kernel})"
