"""What one stack of slices is.

Geometry decides. UIDs and other labels only help, since exporters blank them, give one to several
series, or make a new one for each file.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath

import numpy as np

from LungCADLib.imaging.geometry import Array
from LungCADLib.scans.attributes import Attributes
from LungCADLib.scans.dicom_files import Contents, Fault, Frame
from LungCADLib.scans.identity import identifier, patient_differences
from LungCADLib.scans.quality import MIN_SLICES
from LungCADLib.scans.scan import Patient

SAME_POSITION_MM = 0.01
# How far a slice may lie from its place in an even stack, as a share of the slice interval.
MAX_MISPLACEMENT = 0.2
LAYOUT_TOLERANCE = 0.002
SAMPLED_FRAMES = 9
TECHNIQUE = ("SeriesNumber", "ConvolutionKernel", "SliceThickness", "SeriesDescription")
# Frames that are no even stack are parted by these...
SERIES_LABELS = (
    "PatientName", "StudyInstanceUID", "StudyDate", *TECHNIQUE, "ImageType", "FrameOfReferenceUID",
)  # fmt: skip
# ...and by these only if the parts show the same stretch: one stack can hold many acquisitions.
PHASE_LABELS = (
    "AcquisitionNumber", "FrameAcquisitionNumber", "StackID", "TemporalPositionIndex",
    "TemporalPositionIdentifier", "NominalPercentageOfCardiacPhase", "FrameType", "KVP",
)  # fmt: skip

Frames = list[Frame]


@dataclass(frozen=True, eq=False)
class Stack:
    """Parallel frames of one size and series. They may still be uneven or in conflict.

    Attributes:
        strays: Frames of the series in another plane or size.
        faults: Damaged files that may be its slices.
    """

    images: Frames
    strays: Sequence[Frame] = ()
    faults: Sequence[Fault] = ()

    @cached_property
    def normal(self) -> Array:
        return np.cross(self.images[0].row_direction, self.images[0].column_direction)

    @cached_property
    def levels(self) -> list[Frames]:
        """The frames at each position, in order."""
        heights = np.array([frame.position_lps_mm for frame in self.images]) @ self.normal
        order = np.argsort(heights, kind="stable")
        starts = np.flatnonzero(np.diff(heights[order]) >= SAME_POSITION_MM) + 1
        return [[self.images[k] for k in level] for level in np.split(order, starts)]

    @cached_property
    def frames(self) -> Frames:
        """One for each position. Where acquisitions overlap, the longer is kept."""
        if len(self.levels) == len(self.images):
            return [level[0] for level in self.levels]
        lengths = Counter(map(acquisition_number, self.images))
        return [
            min(level, key=lambda one: (-lengths[acquisition_number(one)], one.number or 0))
            for level in self.levels
        ]

    @cached_property
    def positions_lps_mm(self) -> Array:
        return np.array([level[0].position_lps_mm for level in self.levels])

    @property
    def length_mm(self) -> float:
        return float(np.linalg.norm(self.positions_lps_mm[-1] - self.positions_lps_mm[0]))

    @property
    def intervals_mm(self) -> Array:
        return np.linalg.norm(np.diff(self.positions_lps_mm, axis=0), axis=1)

    @property
    def is_even(self) -> bool:
        positions = self.positions_lps_mm
        offsets = positions - np.linspace(positions[0], positions[-1], len(positions))
        return len(positions) < 3 or bool(
            np.linalg.norm(offsets, axis=1).max() <= MAX_MISPLACEMENT * np.median(self.intervals_mm)
        )

    @property
    def is_volume(self) -> bool:
        return len(self.levels) >= MIN_SLICES

    def usual[Value](self, read: Callable[[Attributes], Value]) -> Value | None:
        """What most frames say. What each says differently was made anew, and says nothing."""
        places = np.linspace(0, len(self.images) - 1, SAMPLED_FRAMES).astype(int)
        values = (read(self.images[k].attributes) for k in np.unique(places))
        counts = Counter(value for value in values if value not in (None, ""))
        if len(counts) > 2 and max(counts.values()) == 1:
            return None
        return max(counts, key=counts.__getitem__, default=None)

    def text(self, keyword: str) -> str:
        return self.usual(lambda one: one.text(keyword)) or ""

    def words(self, keyword: str) -> set[str]:
        """Every value of an attribute, in capitals."""
        return set((self.usual(lambda one: "|".join(one.texts(keyword))) or "").upper().split("|"))


def find_stacks(contents: Contents) -> list[Stack]:
    pieces = [
        Stack(part)
        for series in _by_label(contents.frames, _series_uid)
        for patient in _by_patient(series)
        for parallel in _by_layout(patient)
        for part in _untangled(parallel)
    ]
    stacks = _with_strays(_joined(pieces))
    return [
        replace(stack, faults=[one for one in contents.faults if _may_be_of(one, stack)])
        for stack in stacks
    ]


def unclaimed_faults(contents: Contents, stacks: Iterable[Stack]) -> list[Fault]:
    """The damaged files that can be no slice of any of these stacks."""
    claimed = {fault for stack in stacks for fault in stack.faults}
    return [fault for fault in contents.faults if fault not in claimed]


def acquisition_number(frame: Frame) -> str:
    return frame.attributes.text("FrameAcquisitionNumber") or frame.attributes.text(
        "AcquisitionNumber"
    )


def layout_differences(first: Frame, second: Frame) -> list[str]:
    """The attributes that keep two frames out of one stack."""
    differences = {
        "Rows": first.shape[0] - second.shape[0],
        "Columns": first.shape[1] - second.shape[1],
        "PixelSpacing": np.abs(first.pixel_spacing_mm - second.pixel_spacing_mm).max(),
        "ImageOrientationPatient": max(
            np.abs(first.row_direction - second.row_direction).max(),
            np.abs(first.column_direction - second.column_direction).max(),
        ),
    }
    return [keyword for keyword, size in differences.items() if abs(size) >= LAYOUT_TOLERANCE]


def _series_uid(frame: Frame) -> str:
    return frame.attributes.text("SeriesInstanceUID")


def _grouped[Value, Key: Hashable](
    items: Iterable[Value], key: Callable[[Value], Key]
) -> dict[Key, list[Value]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _by_label(frames: Frames, label: Callable[[Frame], Hashable]) -> list[Frames]:
    """The frames whose label is blank, or is that of one position alone, go together."""
    groups = _grouped(frames, label)
    lone = [key for key in groups if not key or len(Stack(groups[key]).levels) == 1]
    pooled = [frame for key in lone for frame in groups.pop(key)]
    return [*groups.values(), *filter(None, [pooled])]


def _by_patient(frames: Frames) -> list[Frames]:
    """Two people's slices are never one stack, unless each file was given a patient of its own."""
    people: list[tuple[list[Patient], Frames]] = []
    for patient, own in _grouped(frames, lambda one: _patient(one.attributes)).items():
        same = next((one for one in people if not any(_differ(patient, a) for a in one[0])), None)
        if same is None:
            people.append(same := ([], []))
        same[0].append(patient)
        same[1].extend(own)
        if len(people) >= MIN_SLICES and all(len(one[1]) == 1 for one in people):
            return [frames]
    return [own for _, own in people]


def _patient(attributes: Attributes) -> Patient:
    name, patient_id = attributes.text("PatientName"), attributes.text("PatientID")
    return Patient(name, patient_id, attributes.date("PatientBirthDate"))


def _differ(first: Patient, second: Patient) -> bool:
    """Under one ID, a name that changes within a series has been corrected or damaged."""
    differences = patient_differences(first, second)
    return bool(differences) and not (differences == ["name"] and identifier(first.id))


def _by_layout(frames: Frames) -> list[Frames]:
    groups: list[Frames] = []
    for frame in frames:
        group = next((one for one in groups if not layout_differences(one[0], frame)), None)
        if group is None:
            groups.append(group := [])
        group.append(frame)
    return groups


def _is_one_stack(frames: Frames) -> bool:
    """Even, and with nothing at one position but copies of one image."""
    stack = Stack(frames)
    if len(stack.levels) == len(frames) or not stack.is_even:
        return stack.is_even
    images = {(frame.attributes.text("SOPInstanceUID"), frame.index) for frame in frames}
    return len(images) == len(stack.levels)


def _untangled(frames: Frames) -> list[Frames]:
    """Part the series and the phases that share a UID, or have none."""
    if _is_one_stack(frames) and not _alternates(Stack(frames).frames):
        return [frames]

    def by(keyword: str) -> Callable[[Frame], Hashable]:
        return lambda frame: tuple(frame.attributes.texts(keyword))

    def folder(frame: Frame) -> Hashable:
        return PurePath(frame.file.name).parent

    labels: list[Callable[[Frame], Hashable]] = [
        *map(by, (*SERIES_LABELS, *PHASE_LABELS)),
        folder,
        _turns(frames).get,
    ]
    for place, label in enumerate(labels):
        parts = _by_label(frames, label)
        volumes = [stack for stack in map(Stack, parts) if stack.is_volume]
        if len(volumes) > 1 and (place < len(SERIES_LABELS) or _overlap(volumes)):
            return [piece for part in parts for piece in _untangled(part)]
    return [frames]


def _alternates(frames: Frames) -> bool:
    """Two series whose slices lie between each other's look like one of thin slices."""
    columns = ([one.attributes.text(key) for one in frames[:MIN_SLICES]] for key in SERIES_LABELS)
    return any(len(set(one)) == 2 and one[:2] == one[2:] for one in columns)


def _turns(frames: Frames) -> dict[Frame, int]:
    """Which time each frame's position was imaged, if image numbers tell that for all."""
    levels = Stack(frames).levels
    if any(len({one.number for one in level}) != len(levels[0]) for level in levels):
        return {}
    in_turn = (sorted(level, key=lambda one: one.number or 0) for level in levels)
    return {frame: turn for level in in_turn for turn, frame in enumerate(level, 1)}


def _overlap(stacks: list[Stack]) -> bool:
    """Whether the two longest share most of the longer one's stretch."""
    first, second = sorted(stacks, key=lambda one: -one.length_mm)[:2]
    ends = np.array([one.positions_lps_mm[[0, -1]] @ first.normal for one in (first, second)])
    return bool(ends[:, 1].min() - ends[:, 0].max() > 0.5 * first.length_mm)


def _joined(pieces: list[Stack]) -> list[Stack]:
    """Join the pieces of one technique and patient that together are one stack."""
    stacks: list[Stack] = []
    while pieces:
        host = max(pieces, key=lambda one: len(one.images))
        alike = [one for one in pieces if one is host or _is_alike(host, one)]
        joined = next(
            (
                list(group)
                for group in (alike, *((host, one) for one in alike if one is not host))
                if len(group) > 1 and _is_one_stack(_images_of(group))
            ),
            None,
        )
        pieces = [one for one in pieces if one not in (joined or [host])]
        (pieces if joined else stacks).append(Stack(_images_of(joined)) if joined else host)
    return stacks


def _images_of(stacks: Iterable[Stack]) -> Frames:
    return list(itertools.chain.from_iterable(stack.images for stack in stacks))


def _is_alike(first: Stack, second: Stack) -> bool:
    if layout_differences(first.images[0], second.images[0]):
        return False
    if _differ(*(one.usual(_patient) or Patient() for one in (first, second))):
        return False
    if first.is_volume and second.is_volume and _overlap([first, second]):
        return False
    labels = (
        {identifier(one.text(keyword)) for one in (first, second)} - {""}
        for keyword in ("StudyDate", *TECHNIQUE)
    )
    return all(len(values) < 2 for values in labels)


def _with_strays(stacks: list[Stack]) -> list[Stack]:
    """A few frames in another plane or size go with the longest stack of their series."""
    series = _grouped(stacks, lambda one: (one.text("SeriesInstanceUID"), one.usual(_patient)))
    kept = []
    for main, *others in (sorted(one, key=lambda one: -len(one.images)) for one in series.values()):
        strays = [one for one in others if not one.is_volume]
        kept += [replace(main, strays=_images_of(strays))]
        kept += [one for one in others if one not in strays]
    return kept


def _may_be_of(fault: Fault, stack: Stack) -> bool:
    uid = stack.text("SeriesInstanceUID")
    return not uid or uid.startswith(fault.series_uid)  # the file may end within the UID
