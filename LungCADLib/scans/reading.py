"""The one way in for scans, from files or from Slicer's memory."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from LungCADLib.common.errors import ScanError
from LungCADLib.imaging.geometry import Grid, Volume
from LungCADLib.scans.dicom import assemble_scan, describe_series, stack_frames
from LungCADLib.scans.dicom_files import files_at, openers_for, read_frames, tolerating_bad_values
from LungCADLib.scans.image_files import is_image_file, read_image_file
from LungCADLib.scans.quality import check_size, checked
from LungCADLib.scans.scan import Scan, Source, to_stored_hu
from LungCADLib.scans.series import choose_series


def read_scan(path: str | Path, *, series: str | None = None, prior_kernel: str = "") -> Scan:
    """Read and check a DICOM folder, zip or file, or a NIfTI, NRRD or MetaImage file.

    Args:
        series: The number or UID of the DICOM series to take, in place of the best one.
        prior_kernel: Among thin series, prefer this kernel.

    Raises:
        ScanError: It cannot be read, or is not a CT that can be analysed.
    """
    path = Path(path).absolute()
    if not path.exists():
        raise ScanError(f"There is no file or folder {path}.")
    if is_image_file(path):
        return checked(read_image_file(path))
    with tolerating_bad_values(), files_at(path) as files:
        choice = choose_series(read_frames(files), series, prior_kernel)
        scan = assemble_scan(choice.frames, str(path))
    return checked(
        replace(scan, source=replace(scan.source, warnings=choice.notes + scan.source.warnings))
    )


def adopt_scan(loaded: Volume, path: str = "", dicom_files: Sequence[Path] = ()) -> Scan:
    """Check a volume that another program loaded, with the DICOM files that it came from."""
    check_size(loaded.grid.shape)
    source, stack = Source(loaded.grid, path), []
    if dicom_files:
        with tolerating_bad_values():
            frames = choose_series(read_frames(openers_for(dicom_files))).frames
            source = _loaded_as(describe_series(frames, path), loaded.grid, len(frames))
            stack = stack_frames(frames)[0] if source.image_numbers else []
    hu = Volume(to_stored_hu(loaded.values), loaded.grid).turned_towards(source.grid.steps_mm)
    scan = Scan.from_stored(hu.values, source)
    return checked(replace(scan, frames=tuple(stack)))


def _loaded_as(series: Source, grid: Grid, frame_count: int) -> Source:
    """What still holds of a series that may since have been moved, cropped or resampled."""
    turned = grid.turned_towards(series.grid.steps_mm)
    if turned.matches(series.grid, tolerance_mm=0.2):
        return series
    # The axes' lengths and angles, which no rotation changes.
    loaded, stored = (one.steps_mm.T @ one.steps_mm for one in (turned, series.grid))
    has_same_voxels = turned.shape == (frame_count, *series.grid.shape[1:])
    if has_same_voxels and not np.allclose(loaded, stored, rtol=0.01, atol=0.01):
        raise ScanError(
            "The volume's spacing differs from its DICOM files', as with a tilted gantry or repeated "
            "slices, so measurements would be wrong. Harden its acquisition transform (Data module), "
            "or analyse the folder on the command line."
        )
    note = "The volume differs from its DICOM series, so image numbers count its own slices."
    return replace(series, grid=grid, image_numbers=(), warnings=(*series.warnings, note))
