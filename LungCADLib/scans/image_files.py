"""NIfTI, NRRD and MetaImage files."""

import gzip
import math
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from LungCADLib.errors import ScanError
from LungCADLib.scans.geometry import Grid, Volume
from LungCADLib.scans.quality import check_size
from LungCADLib.scans.scan import Scan, Source, to_stored_hu

SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")


def is_image_file(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and not path.is_dir()


def read_image_file(path: Path) -> Scan:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        reader.ReadImageInformation()
        _check_header(reader, path)
        image = reader.Execute()
    except (RuntimeError, EOFError, gzip.BadGzipFile) as error:
        if "orthonormal" in str(error):
            raise ScanError(
                "The file's axes are sheared. Resample it to an orthogonal grid."
            ) from error
        raise ScanError("The image file is damaged or incomplete.") from error
    if image.GetDimension() > 3:
        image = image[(slice(None),) * 3 + (0,) * (image.GetDimension() - 3)]
    steps = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    grid = Grid(image.GetSize()[::-1], steps[:, ::-1], np.array(image.GetOrigin()))
    return Scan.from_stored(
        to_stored_hu(sitk.GetArrayViewFromImage(image)), Source(grid, str(path))
    )


def to_image(volume: Volume) -> sitk.Image:
    image = sitk.GetImageFromArray(volume.values)
    image.SetOrigin(volume.grid.origin_lps_mm.tolist())
    image.SetSpacing(volume.grid.spacing_mm[::-1].tolist())
    image.SetDirection((volume.grid.steps_mm / volume.grid.spacing_mm)[:, ::-1].ravel().tolist())
    return image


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
