"""NRRD and MetaImage files. ITK reads them, but checks neither their length nor their checksum."""

import math
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath

import numpy as np
import SimpleITK as sitk

from LungCADLib.common.errors import ScanError
from LungCADLib.imaging.geometry import Array, Grid
from LungCADLib.scans.files import readable
from LungCADLib.scans.payloads import check_holds, check_shape, inflated_size
from LungCADLib.scans.scan import Source

MAX_HEADER_BYTES = 2**22
FIELD = re.compile(rb"([^:=]+)[:=]=?(.*)")
SPACING_FIELDS = {"spacedirections", "spacings", "elementspacing", "elementsize"}
AXES_FIELDS = {"space", "transformmatrix", "orientation", "rotation"}


@dataclass(frozen=True)
class _Header:
    """`data_files` is empty if the voxels follow the header, from byte `end`."""

    fields: dict[str, str]
    data_files: list[str]
    end: int

    @property
    def is_compressed(self) -> bool:
        return self.fields.get("encoding", "").lower() in ("gzip", "gz") or self._says(
            "compresseddata"
        )

    @property
    def is_text(self) -> bool:
        return self.fields.get("encoding", "").lower() in ("ascii", "text", "txt") or (
            "binarydata" in self.fields and not self._says("binarydata")
        )

    def _says(self, field: str) -> bool:
        return self.fields.get(field, "").lower().startswith(("t", "1"))


def read_with_itk(path: Path) -> tuple[Array, Source]:
    header = _read_header(path)
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO")
    try:
        with _itk_silenced(), _name_for_itk(path, header) as name:
            reader.SetFileName(name)
            reader.ReadImageInformation()
            size = reader.GetSize()
            check_shape(size, path, reader.GetNumberOfComponents())
            voxel_bytes = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
            _check_voxels(path, header, math.prod(size) * (1 if header.is_text else voxel_bytes))
            image = reader.Execute()
    except RuntimeError as error:
        raise ValueError("its header or its voxels cannot be read") from error
    if not SPACING_FIELDS & header.fields.keys():
        raise ScanError(f"{readable(path.name)} states no voxel size, so nothing can be measured.")
    if image.GetDimension() > 3:
        image = image[(slice(None),) * 3 + (0,) * (image.GetDimension() - 3)]
    steps = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    grid = Grid(image.GetSize()[::-1], steps[:, ::-1], np.array(image.GetOrigin()))
    has_axes = bool(AXES_FIELDS & header.fields.keys()) and "handed" not in header.fields.get(
        "space", ""
    )
    return sitk.GetArrayFromImage(image), Source(grid, has_axes=has_axes)


def _read_header(path: Path) -> _Header:
    """Both formats start with lines of keys and values."""
    with path.open("rb") as file:
        lines = iter(file.read(MAX_HEADER_BYTES).splitlines(keepends=True))
    fields, end = {}, 0
    for line in lines:
        end += len(line)
        if field := FIELD.match(line):
            fields[os.fsdecode(field[1]).replace(" ", "").lower()] = os.fsdecode(field[2]).strip()
        is_last = "elementdatafile" in fields or fields.get("datafile", "").startswith("LIST")
        if is_last or (not line.strip() and path.suffix.lower() in (".nrrd", ".nhdr")):
            break
    named = fields.get("elementdatafile") or fields.get("datafile") or "LOCAL"
    if named.startswith("LIST"):
        files = [os.fsdecode(line).strip() for line in lines if line.strip()]
    elif numbered := re.fullmatch(r"(\S*%\d*d\S*) (\d{1,6}) (\d{1,6}) (-?[1-9]\d*)( \d)?", named):
        first, last, step = map(int, numbered.groups()[1:4])
        files = [numbered[1] % k for k in range(first, last + (1 if step > 0 else -1), step)]
    else:
        files = [] if named.upper() == "LOCAL" else [named]
    return _Header(fields, files, end)


def _check_voxels(path: Path, header: _Header, declared_bytes: int) -> None:
    held_bytes = 0
    for file, start in [(path.parent / name, 0) for name in header.data_files] or [
        (path, header.end)
    ]:
        if not file.is_file():
            raise EOFError(f"its data file {readable(file.name)} is missing")
        held_bytes += (
            inflated_size(file, start, declared_bytes)
            if header.is_compressed
            else file.stat().st_size - start
        )
    skipped = header.fields.get("headersize") or header.fields.get("byteskip") or "0"
    check_holds(declared_bytes, held_bytes - max(int(skipped), 0))


@contextmanager
def _name_for_itk(path: Path, header: _Header) -> Iterator[str]:
    """SimpleITK aborts on a name that is not UTF-8, so such a file is reached through links."""
    if readable(path) == str(path):
        yield str(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        for name in {PurePath(name).parts[0] for name in header.data_files} - {"/", ".."}:
            Path(folder, name).symlink_to(path.absolute().parent / name)
        link = Path(folder, f".header{path.suffix}")
        link.symlink_to(path.absolute())
        yield str(link)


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
