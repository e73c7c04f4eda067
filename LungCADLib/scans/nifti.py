"""NIfTI files. ITK is not used: it may open another file of the same stem, and hides conflicts."""

import gzip
import logging
import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from LungCADLib.common.errors import ScanError
from LungCADLib.imaging.geometry import Array, Grid
from LungCADLib.scans.files import readable
from LungCADLib.scans.payloads import GZIP_START, check_holds, check_shape, inflated_size
from LungCADLib.scans.scan import Source

RAS_TO_LPS = np.array([[-1], [-1], [1]])
UNITS_MM = {1: 1000.0, 3: 0.001}  # metres and microns, by their codes
SCANNER_CODE = 1
SIZE_TOLERANCE = 0.01
MAX_SHIFT_MM = 0.5

_quiet = logging.Logger(__name__, logging.CRITICAL + 1)


def read_nifti(path: Path) -> tuple[Array, Source]:
    with path.open("rb") as file:
        is_compressed = file.read(2) == GZIP_START
    with gzip.open(path) if is_compressed else path.open("rb") as file:
        header = _header(file.read(nibabel.Nifti2Header.sizeof_hdr))
        size, dtype = header.get_data_shape(), header.get_data_dtype()
        check_shape(size, path, channels=1 if dtype.kind in "iuf" else 3)
        start = max(header.get_data_offset(), header.single_vox_offset)
        declared = math.prod(size) * dtype.itemsize
        held = inflated_size(path, 0, start + declared) if is_compressed else path.stat().st_size
        check_holds(declared, max(held - start, 0))
        try:
            source = _source(header, size[2::-1], readable(path.name))
            slope, intercept = header.get_slope_inter()
        except HeaderDataError as error:
            raise ValueError(error) from error
        file.seek(start)
        values = np.frombuffer(file.read(declared), dtype).reshape(source.grid.shape)
    if (slope, intercept) not in ((None, None), (1, 0)):
        values = values * np.float32(slope)
        values += np.float32(intercept)
    return values, source


def _header(start: bytes) -> Any:
    for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
        if kind.may_contain_header(start):
            try:
                header = kind(start[: kind.sizeof_hdr], check=False)
                stated = header["pixdim"][1:4].copy()
                header.check_fix(_quiet)
            except (HeaderDataError, WrapStructError) as error:
                raise ValueError(error) from error
            header["pixdim"][1:4] = np.abs(stated)  # NiBabel turns a missing size into 1 mm
            return header
    raise ValueError("it has no NIfTI header")


def _source(header: Any, shape: tuple[int, ...], name: str) -> Source:
    """The header states its geometry up to three times: as sform, qform and pixdim."""
    unit_mm = UNITS_MM.get(int(header["xyzt_units"]) & 7, 1.0)
    sizes_mm = header["pixdim"][3:0:-1].astype(float) * unit_mm

    def grid_of(affine: Array | None) -> Grid | None:
        if affine is None or not (np.isfinite(affine).all() and np.linalg.det(affine)):
            return None
        lps = affine[:3] * RAS_TO_LPS * unit_mm
        return Grid(shape, lps[:, 2::-1], lps[:, 3])

    stated = header.get_sform(coded=True)[0]
    is_placeholder = np.array_equal(stated, np.eye(4)) and not np.allclose(sizes_mm, 1)
    sform = None if is_placeholder else grid_of(stated)
    qform = grid_of(header.get_qform(coded=True)[0])
    if sform and qform:
        return _reconciled(sform, qform, name, is_scanners=header["sform_code"] == SCANNER_CODE)
    if grid := sform or qform:
        is_unset = np.isin(sizes_mm, (0, 1)).all()
        # Of sheared axes, pixdim may give the lengths or the heights.
        pairs = ((grid.spacing_mm, sizes_mm), (grid.voxel_volume_mm3, sizes_mm.prod()))
        if not (is_unset or any(np.allclose(a, b, SIZE_TOLERANCE) for a, b in pairs)):
            raise _conflict(name, "sform and pixdim give different voxel sizes")
        return Source(grid)
    if not np.all(sizes_mm > 0):
        raise ScanError(f"{name} states no voxel size (pixdim), so nothing can be measured.")
    return Source(Grid(shape, np.eye(3)[::-1] * sizes_mm, np.zeros(3)), has_axes=False)


def _reconciled(sform: Grid, qform: Grid, name: str, *, is_scanners: bool) -> Source:
    first, second = (grid.steps_mm / grid.spacing_mm for grid in (sform, qform))
    if np.any((first * second).sum(axis=0) < math.sqrt(0.5)):
        raise _conflict(name, "sform and qform disagree on the patient's sides or axes")
    if not np.allclose(sform.spacing_mm, qform.spacing_mm, SIZE_TOLERANCE):
        raise _conflict(name, "sform and qform give different voxel sizes")
    is_sheared = not np.allclose(first.T @ first, np.eye(3), atol=1e-4)  # which no qform can be
    if is_sheared or sform.matches(qform, MAX_SHIFT_MM):
        return Source(sform)
    used = "sform" if is_scanners else "qform"  # as in Slicer
    note = (
        f"The file's sform and qform put the scan in different places. Positions follow the {used}."
    )
    return Source(sform if is_scanners else qform, warnings=(note,))


def _conflict(name: str, what: str) -> ScanError:
    return ScanError(
        f"The header of {name} is in conflict: its {what}. Convert the scan again from DICOM, or "
        "correct the one that is wrong."
    )
