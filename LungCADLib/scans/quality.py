"""Refuse what would make a result wrong, and warn of what weakens it."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from LungCADLib.common.errors import ScanError
from LungCADLib.scans.attributes import named
from LungCADLib.scans.files import readable
from LungCADLib.scans.scan import Scan, Source

MAX_SIDE_VOXELS = 4096
MAX_VOXELS = 2500 * 1024 * 1024
MAX_EXTENT_MM = 2500.0
MAX_WIDTH_MM = 1000.0
MIN_SPACING_MM = 0.05
MIN_SLICES = 4
THICK_SLICE_MM = 3.0
MAX_SLICE_MM = 5.0
ADULT_YEARS = 18


class NotCtError(ScanError):
    """The input is whole, but is something other than a CT."""


def check_size(shape: tuple[int, ...], subject: str = "The scan") -> None:
    """Called with the header's numbers, before any pixel is read."""
    if max(shape) > MAX_SIDE_VOXELS or math.prod(shape) > MAX_VOXELS:
        raise ScanError(
            f"{subject} has {' x '.join(map(str, shape[::-1]))} voxels. The limit is 2,500 slices "
            f"of 1024 x 1024, and {MAX_SIDE_VOXELS} along any axis."
        )


def checked(scan: Scan) -> Scan:
    """The scan with its protocol's warnings added.

    Raises:
        ScanError: Its geometry or its values are not those of a usable CT.
    """
    _check_geometry(scan)
    _check_hounsfield_units(scan)
    warnings = scan.source.warnings + _protocol_warnings(scan.source)
    return replace(scan, source=replace(scan.source, warnings=warnings))


def _header(scan: Scan, *keywords: str) -> str:
    """Where to look for the cause of a refusal."""
    if scan.frames:
        return f"the {' and '.join(map(named, keywords))} of {scan.frames[0].name}"
    return f"the header of {readable(Path(scan.source.path).name) or 'the volume'}"


def _check_geometry(scan: Scan) -> None:
    grid, source = scan.hu.grid, scan.source
    if min(grid.shape) < MIN_SLICES:
        raise ScanError(
            f"The scan has only {min(grid.shape)} slice(s), which do not cover the lungs."
        )
    extent_mm = grid.spacing_mm * grid.shape
    is_flat = not grid.voxel_volume_mm3 > 0.5 * grid.spacing_mm.prod()
    too_large = extent_mm[0] > MAX_EXTENT_MM or extent_mm[1:].max() > MAX_WIDTH_MM
    if is_flat or too_large or grid.spacing_mm.min() < MIN_SPACING_MM:
        spacing = " x ".join(f"{step:.3g}" for step in grid.spacing_mm[::-1])
        raise ScanError(
            f"The scan's geometry is not that of a CT: voxels of {spacing} mm, "
            f"{extent_mm.max():.3g} mm across. Check "
            f"{_header(scan, 'PixelSpacing', 'ImagePositionPatient')}."
        )
    if source.slice_mm > MAX_SLICE_MM:
        raise ScanError(
            f"Slices of {source.slice_mm:g} mm are too thick to find and measure nodules; the limit "
            f"is {MAX_SLICE_MM:g} mm. Use a thinner reconstruction, or check "
            f"{_header(scan, 'SliceThickness')}."
        )


def _check_hounsfield_units(scan: Scan) -> None:
    hu = scan.hu.values
    step = max(1, round((hu.size / 500_000) ** (1 / 3)))
    sample = hu[::step, ::step, ::step]
    has_air = np.mean(sample < -500) > 0.001
    # No body is this much dense bone: it is soft tissue whose intercept of -1024 was not applied.
    is_shifted = np.mean((sample > 800) & (sample < 1200)) > 0.15
    if not has_air or is_shifted:
        raise ScanError(
            f"The values ({sample.min()} to {sample.max()}) are not the Hounsfield units of a chest "
            "CT, where air is near -1000. Convert the scan again with its rescale slope and "
            "intercept, and without normalising. Check "
            f"{_header(scan, 'RescaleSlope', 'RescaleIntercept', 'BitsStored')}."
        )


def _protocol_warnings(source: Source) -> tuple[str, ...]:
    warnings = []
    if source.slice_mm >= THICK_SLICE_MM:
        warnings.append(
            f"Slices are {source.slice_mm:g} mm thick: small nodules may be missed, and volume and "
            "type are less certain."
        )
    if source.acquisition.contrast:
        warnings.append("The series records contrast, which raises density and can mimic calcium.")
    if source.acquisition.patient_position.upper() in ("HFP", "FFP"):
        warnings.append("The patient lay prone; the models were trained on supine scans.")
    if source.patient.age_years is not None and source.patient.age_years < ADULT_YEARS:
        warnings.append("The patient is a child; the models and the guidelines are for adults.")
    return tuple(warnings)
