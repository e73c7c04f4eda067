"""NIfTI, NRRD and MetaImage files."""

import gzip
import math
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from LungCADLib.common.errors import ScanError
from LungCADLib.imaging.geometry import Grid, Volume
from LungCADLib.scans.quality import check_size
from LungCADLib.scans.scan import Scan, Source, to_stored_hu

SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
MIN_SKEW = 1e-4
SKEW_NOTE = "The file's axes are not at right angles. It was measured along them as they are."

# Without this, ITK refuses a NIfTI whose axes are even slightly skewed.
os.environ.setdefault("ITK_NIFTI_SFORM_PERMISSIVE", "TRUE")


def is_image_file(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and not path.is_dir()


def read_image_file(path: Path) -> Scan:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        with _itk_silenced():
            reader.ReadImageInformation()
            _check_header(reader, path)
            image = reader.Execute()
    except (RuntimeError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ScanError("The image file is damaged or incomplete.") from error
    if image.GetDimension() > 3:
        image = image[(slice(None),) * 3 + (0,) * (image.GetDimension() - 3)]
    steps = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    source = Source(
        Grid(image.GetSize()[::-1], steps[:, ::-1], np.array(image.GetOrigin())), str(path)
    )
    if (stated := _nifti_grid(reader, source.grid.shape)) and _skew(stated) > MIN_SKEW:
        source = Source(stated, str(path), warnings=(SKEW_NOTE,))
    return Scan.from_stored(to_stored_hu(sitk.GetArrayViewFromImage(image)), source)


def to_image(volume: Volume) -> sitk.Image:
    image = sitk.GetImageFromArray(volume.values)
    image.SetOrigin(volume.grid.origin_lps_mm.tolist())
    image.SetSpacing(volume.grid.spacing_mm[::-1].tolist())
    image.SetDirection((volume.grid.steps_mm / volume.grid.spacing_mm)[:, ::-1].ravel().tolist())
    return image


@contextmanager
def _itk_silenced() -> Iterator[None]:
    """Its readers print their complaints, straight to the process's standard error."""
    with tempfile.TemporaryFile() as sink:
        kept = os.dup(2)
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept, 2)
            os.close(kept)


def _nifti_grid(reader: sitk.ImageFileReader, shape: tuple[int, ...]) -> Grid | None:
    """The file's own matrix, since ITK straightens the axes and so would lose a shear."""
    if not (reader.HasMetaDataKey("sform_code") and int(reader.GetMetaData("sform_code"))):
        return None
    ras = np.array([reader.GetMetaData(f"srow_{axis}").split() for axis in "xyz"], float)
    lps = ras * [[-1], [-1], [1]]
    return Grid(shape, lps[:, 2::-1], lps[:, 3]) if np.linalg.det(lps[:, :3]) else None


def _skew(grid: Grid) -> float:
    directions = grid.steps_mm / grid.spacing_mm
    return float(np.abs(directions.T @ directions - np.eye(3)).max())


def _check_header(reader: sitk.ImageFileReader, path: Path) -> None:
    size = reader.GetSize()
    if len(size) < 3:
        raise ScanError("The file holds one slice, which does not cover the lungs.")
    if math.prod(size[3:]) * reader.GetNumberOfComponents() > 1:
        raise ScanError("The file holds several volumes or colour channels, not one CT.")
    check_size(size[2::-1])
    if reader.HasMetaDataKey("vox_offset"):
        _check_nifti(reader, path)


def _check_nifti(reader: sitk.ImageFileReader, path: Path) -> None:
    # ITK fills a truncated NIfTI with zeros, which would pass for a chest full of water.
    pixel_bytes = math.prod(reader.GetSize()) * int(reader.GetMetaData("bitpix")) // 8
    end = int(float(reader.GetMetaData("vox_offset"))) + pixel_bytes
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        file.seek(end - 1)
        if not file.read(1):
            raise EOFError
