"""NIfTI, NRRD and MetaImage files."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from LungCADLib.common.errors import ScanError
from LungCADLib.imaging.geometry import Array, Grid, Volume
from LungCADLib.scans.files import readable
from LungCADLib.scans.itk_files import read_with_itk
from LungCADLib.scans.quality import NotCtError
from LungCADLib.scans.scan import Scan, Source, to_stored_hu

NIFTI_SUFFIXES = (".nii", ".nii.gz")
SUFFIXES = (*NIFTI_SUFFIXES, ".nrrd", ".nhdr", ".mha", ".mhd")
MIN_SKEW = 1e-4
MAX_LABEL = 200
MAX_LABELS = 32
SKEW_NOTE = "The file's axes are not at right angles. It was measured along them as they are."
NO_AXES_NOTE = (
    "The file does not say how the patient lay, so no side or lobe is named, and positions are in "
    "its own axes."
)


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def is_image_file(path: Path) -> bool:
    return is_image_name(path.name) and not path.is_dir()


def read_image_file(path: Path) -> Scan:
    """Whatever the file holds, a mask as well as a CT."""
    values, source = _read(path)
    return Scan.from_stored(to_stored_hu(values), source)


def read_ct_file(path: Path) -> Scan:
    values, source = _read(path)
    is_small = values.dtype.kind in "iu" and values.min() >= 0 and 0 < values.max() <= MAX_LABEL
    if is_small and len(np.unique(values[::2, ::4, ::4])) <= MAX_LABELS:
        raise NotCtError(
            f"{readable(path.name)} is a label map: its values (0 to {values.max()}) are not the "
            "Hounsfield units of a CT."
        )
    return Scan.from_stored(to_stored_hu(values), source)


def to_image(volume: Volume) -> sitk.Image:
    image = sitk.GetImageFromArray(volume.values)
    image.SetOrigin(volume.grid.origin_lps_mm.tolist())
    image.SetSpacing(volume.grid.spacing_mm[::-1].tolist())
    image.SetDirection((volume.grid.steps_mm / volume.grid.spacing_mm)[:, ::-1].ravel().tolist())
    return image


def _read(path: Path) -> tuple[Array, Source]:
    try:
        if path.name.lower().endswith(NIFTI_SUFFIXES):
            from LungCADLib.scans.nifti import read_nifti  # Slicer lacks NiBabel

            values, source = read_nifti(path)
        else:
            values, source = read_with_itk(path)
        source.grid.check()
        np.asarray_chkfinite(source.grid.origin_lps_mm)
    except (OSError, EOFError, ValueError, OverflowError, zlib.error) as error:
        raise ScanError(f"{readable(path.name)} is damaged or incomplete: {error}.") from error
    notes = [SKEW_NOTE] * (_skew(source.grid) > MIN_SKEW) + [NO_AXES_NOTE] * (not source.has_axes)
    return values, replace(source, path=str(path), warnings=(*source.warnings, *notes))


def _skew(grid: Grid) -> float:
    directions = grid.steps_mm / grid.spacing_mm
    return float(np.abs(directions.T @ directions - np.eye(3)).max())
