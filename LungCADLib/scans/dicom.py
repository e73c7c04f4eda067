"""Assemble one stack of DICOM frames into a scan."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from LungCADLib.common.errors import ScanError
from LungCADLib.imaging.geometry import Array, Grid
from LungCADLib.scans.attributes import named
from LungCADLib.scans.dicom_files import Frame
from LungCADLib.scans.dicom_pixels import read_hu, rescale_of
from LungCADLib.scans.dicom_source import acquisition_of, date_in, patient_of
from LungCADLib.scans.scan import Scan, Source
from LungCADLib.scans.stacks import MAX_MISPLACEMENT, Stack, acquisition_number, layout_differences

MAX_NOISE_HU = 40  # the mean difference between two images of the same slice
MAX_STEP_HU = 60  # between the means of neighbouring slices


def assemble_scan(frames: Stack | Sequence[Frame], path: str = "") -> Scan:
    """Stack parallel frames by position, whatever their numbers say.

    Raises:
        ScanError: Slices are missing, unevenly spaced, in conflict or undecodable.
    """
    stack = frames if isinstance(frames, Stack) else Stack(list(frames))
    source = describe_stack(stack, path)
    hu = read_hu(stack.frames)
    _check_rescaling(stack.frames, hu)
    _check_repeats(stack, hu)
    return replace(Scan.from_stored(hu, source), frames=tuple(stack.frames))


def describe_stack(stack: Stack, path: str = "") -> Source:
    """All that the headers alone can tell, with the checks that they allow."""
    if stack.faults:
        raise ScanError(stack.faults[0].message)
    if len(stack.levels) < 2:
        first, *others = stack.images
        raise ScanError(
            f"{first.name} and {len(others)} more images have the same {named('ImagePositionPatient')}."
            if others
            else f"{first.name} is only one slice, which does not cover the lungs. Choose the "
            "series' folder."
        )
    _check_strays(stack)
    _check_even(stack)
    acquisition, notes = acquisition_of(stack), []
    if stack.strays:
        notes.append(
            f"{len(stack.strays)} image(s) of another plane or size, such as scouts, were left out."
        )
    if repeats := len(stack.images) - len(stack.levels):
        notes.append(f"{repeats} image(s) that repeat a slice were left out.")
    study_date = date_in(stack, "StudyDate")
    if acquisition.date and study_date and abs((acquisition.date - study_date).days) > 1:
        notes.append(f"The images are dated {acquisition.date}, but their study {study_date}.")
    return Source(
        grid_of(stack), path, patient_of(stack), acquisition, _numbers(stack.frames), tuple(notes)
    )


def grid_of(stack: Stack) -> Grid:
    first, positions = stack.frames[0], stack.positions_lps_mm
    # Taking the step from the positions, not the normal, keeps a tilted gantry's shear.
    steps = [
        (positions[-1] - positions[0]) / (len(positions) - 1),
        first.column_direction * first.pixel_spacing_mm[0],
        first.row_direction * first.pixel_spacing_mm[1],
    ]
    return Grid((len(positions), *first.shape), np.column_stack(steps), positions[0])


def _numbers(frames: Sequence[Frame]) -> tuple[int, ...]:
    """The images' own numbers. Lost ones are filled in if the rest run in step."""
    known = {k: number for k, frame in enumerate(frames) if (number := frame.number) is not None}
    if len(set(known.values())) > 1:
        if len(known) == len(frames):
            return tuple(known.values())
        for step in (1, -1):
            if len(starts := {number - step * k for k, number in known.items()}) == 1:
                return tuple(min(starts) + step * k for k in range(len(frames)))
    return tuple(range(1, len(frames) + 1))


def _check_strays(stack: Stack) -> None:
    """A stray that lies where the stack lacks a slice is that slice, with a damaged header."""
    usual_mm, positions = np.median(stack.intervals_mm), stack.positions_lps_mm
    for stray in stack.strays:
        distance_mm = np.linalg.norm(positions - stray.position_lps_mm, axis=1).min()
        keywords = layout_differences(stack.images[0], stray)
        if keywords and abs(distance_mm / usual_mm - 1) < MAX_MISPLACEMENT:
            raise ScanError(
                f"{stray.name} differs from the other slices in its {named(keywords[0])}. "
                "Export the series again."
            )


def _check_even(stack: Stack) -> None:
    if stack.is_even:
        return
    intervals, z_mm = stack.intervals_mm, stack.positions_lps_mm[:, 2]
    usual_mm = np.median(intervals)
    k = int(np.abs(intervals - usual_mm).argmax())
    raise ScanError(
        f"Slices are missing or unevenly spaced: by their {named('ImagePositionPatient')}, "
        f"{stack.frames[k].name} and {stack.frames[k + 1].name} (LPS z = {z_mm[k]:g} and "
        f"{z_mm[k + 1]:g} mm) lie {intervals[k]:.3g} mm apart, against {usual_mm:.3g} mm elsewhere. "
        "Export the whole series again."
    )


def _check_rescaling(frames: Sequence[Frame], hu: Array) -> None:
    """Slices may each have their own slope and intercept, but those must make them agree."""
    rescales = np.array([rescale_of(frame) for frame in frames])
    for k, which in np.argwhere(np.diff(rescales, axis=0)).tolist():
        keyword = ("RescaleSlope", "RescaleIntercept")[which]
        if abs(hu[k].mean() - hu[k + 1].mean()) > MAX_STEP_HU:
            raise ScanError(
                f"{frames[k].name} and {frames[k + 1].name} differ in their {named(keyword)}, and "
                "their Hounsfield units do not agree. Export the series again."
            )


def _check_repeats(stack: Stack, hu: Array) -> None:
    """Acquisitions may overlap. Within one, a position has one image, give or take its noise."""
    is_all_repeated = sum(len(level) > 1 for level in stack.levels) > len(hu) / 2
    tolerance_hu = 0 if is_all_repeated else MAX_NOISE_HU  # or else it would be two scans
    for plane, kept, level in zip(hu, stack.frames, stack.levels, strict=True):
        for other in (one for one in level if one is not kept):
            is_rival = is_all_repeated or acquisition_number(other) == acquisition_number(kept)
            if is_rival and np.abs(plane - read_hu([other])[0]).mean() > tolerance_hu:
                raise ScanError(
                    f"{kept.name} and {other.name} differ but have the same "
                    f"{named('ImagePositionPatient')}: the series holds more than one acquisition, "
                    "and nothing tells them apart. Export one of them."
                )
