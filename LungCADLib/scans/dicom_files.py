"""Find the DICOM images in a folder, zip or file, and describe each of their frames."""

import io
import logging
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import Any, BinaryIO

import numpy as np
import pydicom
from pydicom.errors import InvalidDicomError

from LungCADLib.common.errors import ScanError
from LungCADLib.imaging.geometry import Array

MAX_FILES = 50_000
MAX_UNZIPPED_BYTES = 20 * 2**30
CT_CLASSES = (pydicom.uid.CTImageStorage, pydicom.uid.EnhancedCTImageStorage)


@dataclass(frozen=True)
class Opener:
    """A file on disk or in a zip."""

    name: str
    open: Callable[[], BinaryIO]

    @property
    def is_hidden(self) -> bool:
        """Such as the companion that macOS adds for each file."""
        return PurePath(self.name).name.startswith(".")


@dataclass(frozen=True, eq=False)
class Frame:
    """One image plane: a whole single-frame file, or one frame of a multi-frame file."""

    file: Opener
    header: pydicom.Dataset
    index: int
    number: int
    position_lps_mm: Array
    row_direction: Array  # along which i grows
    column_direction: Array  # along which j grows
    pixel_spacing_mm: Array  # along j, then i
    thickness_mm: float | None
    slope: float
    intercept: float


@contextmanager
def tolerating_bad_values() -> Iterator[None]:
    """Silence pydicom's warnings about non-conformant values, which quote patient data."""
    logger = logging.getLogger("pydicom")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="(pydicom|highdicom)")
            yield
    finally:
        logger.setLevel(level)


@contextmanager
def files_at(path: Path) -> Iterator[list[Opener]]:
    """The files of a folder tree or a zip, or the file itself. A zip is never unpacked to disk."""
    if path.name.upper() == "DICOMDIR":  # its folder holds all that it lists
        path = path.parent
    if path.is_dir():
        yield openers_for(file for file in path.rglob("*") if file.is_file())
    elif path.suffix.lower() == ".zip":
        try:
            with zipfile.ZipFile(path) as archive:
                yield _zip_openers(archive)
        except zipfile.BadZipFile as error:
            raise ScanError(f"The zip file is damaged or incomplete ({error}).") from error
    else:
        yield openers_for([path])


def openers_for(paths: Iterable[Path]) -> list[Opener]:
    found = []
    for path in paths:
        found.append(path)
        _check_file_count(len(found))
    return [Opener(path.name, partial(_open_binary, path)) for path in sorted(found)]


def _open_binary(path: Path) -> BinaryIO:
    return path.open("rb")


def read_frames(files: Iterable[Opener]) -> list[Frame]:
    """Every frame that has a place in the patient. Other files, DICOM or not, are passed over,
    unless they should have been slices: one lost from the end of a stack would leave no gap."""
    frames = []
    for file in (file for file in files if not file.is_hidden):
        with file.open() as stream:
            try:
                header = pydicom.dcmread(stream, stop_before_pixels=True)
                found = list(_frames(file, header))
                is_damaged = not found and _should_be_a_slice(header)
            except InvalidDicomError:
                found, is_damaged = [], file.name.lower().endswith(".dcm")
            except Exception:  # pydicom fails in many ways on a damaged header
                found, is_damaged = [], True
        if is_damaged:
            raise ScanError("A DICOM file is damaged or incomplete. Export the series again.")
        frames += found
    return frames


def _should_be_a_slice(header: pydicom.Dataset) -> bool:
    is_picture = bool({"LOCALIZER", "SECONDARY"} & set(header.get("ImageType") or ()))
    kind = header.file_meta.get("MediaStorageSOPClassUID")
    return kind is None or (kind in CT_CLASSES and not is_picture)


def _zip_openers(archive: zipfile.ZipFile) -> list[Opener]:
    members = [member for member in archive.infolist() if not member.is_dir()]
    _check_file_count(len(members))
    if any(member.flag_bits & 1 for member in members):
        raise ScanError("The zip file needs a password. Unzip it first.")
    if sum(member.file_size for member in members) > MAX_UNZIPPED_BYTES:
        raise ScanError(f"The zip file unzips to over the limit of {MAX_UNZIPPED_BYTES >> 30} GB.")

    def open_member(member: zipfile.ZipInfo) -> BinaryIO:
        return io.BufferedReader(archive.open(member))  # type: ignore[type-var]

    return [Opener(member.filename, partial(open_member, member)) for member in members]


def _check_file_count(count: int) -> None:
    if count > MAX_FILES:
        raise ScanError(f"There are over {MAX_FILES:,} files here. Choose one study's folder.")


def _frames(file: Opener, header: pydicom.Dataset) -> Iterator[Frame]:
    per_frame = header.get("PerFrameFunctionalGroupsSequence") or [pydicom.Dataset()]
    shared = header.get("SharedFunctionalGroupsSequence") or []
    for index, groups in enumerate(per_frame):
        value = partial(_frame_value, header, [groups, *shared])
        position = value("PlanePositionSequence", "ImagePositionPatient")
        orientation = value("PlaneOrientationSequence", "ImageOrientationPatient")
        spacing = value("PixelMeasuresSequence", "PixelSpacing")
        if not (position and orientation and spacing and header.get("Rows")):
            continue
        thickness = value("PixelMeasuresSequence", "SliceThickness")
        row_direction, column_direction = np.array(orientation, float).reshape(2, 3)
        yield Frame(
            file,
            header,
            index,
            number=index + 1 if len(per_frame) > 1 else int(header.get("InstanceNumber") or 0),
            position_lps_mm=np.array(position, float).reshape(3),
            row_direction=row_direction,
            column_direction=column_direction,
            pixel_spacing_mm=np.array(spacing, float).reshape(2),
            thickness_mm=float(thickness) if thickness else None,
            slope=float(value("PixelValueTransformationSequence", "RescaleSlope") or 1),
            intercept=float(value("PixelValueTransformationSequence", "RescaleIntercept") or 0),
        )


def _frame_value(
    header: pydicom.Dataset, groups: list[pydicom.Dataset], sequence: str, keyword: str
) -> Any:
    """Enhanced CT keeps in functional groups what classic CT keeps at the top level."""
    for group in groups:
        if sequence in group:
            return group[sequence][0].get(keyword)
    return header.get(keyword)
