"""The files of a folder tree or a zip."""

import os
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO

from LungCADLib.common.errors import ScanError

MAX_FILES = 50_000
MAX_UNZIPPED_BYTES = 20 * 2**30


@dataclass(frozen=True)
class Opener:
    """A file on disk or in a zip. `name` is its path within the folder or zip."""

    name: str
    open: Callable[[], IO[bytes]]

    @property
    def is_hidden(self) -> bool:
        """Such as the companion that macOS adds for each file."""
        return PurePath(self.name).name.startswith(".")


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and not path.is_dir()


def readable(name: str | Path) -> str:
    """A file's name as text that can be written anywhere, even if its bytes are not UTF-8."""
    return str(name).encode(errors="surrogateescape").decode(errors="backslashreplace")


@contextmanager
def files_at(path: Path, only: Collection[str] = ()) -> Iterator[list[Opener]]:
    """The files of a folder tree or a zip, or the file itself. A zip is never unpacked to disk.

    Args:
        only: The names of the files that are wanted, if not all are.
    """
    if path.name.upper() == "DICOMDIR" and not path.is_dir():  # its folder holds all that it lists
        path = path.parent
    if path.is_dir():
        yield openers_for((path / name for name in only) if only else _files_under(path), path)
    elif is_zip(path):
        try:
            archive = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise ScanError(f"{readable(path.name)} is damaged or incomplete ({error}).") from error
        with archive:
            members, wanted = _zip_openers(archive, readable(path.name)), set(only)
            yield [one for one in members if not wanted or one.name in wanted]
    else:
        yield openers_for([path])


def openers_for(paths: Iterable[Path], folder: Path | None = None) -> list[Opener]:
    found = []
    for path in paths:
        found.append(path)
        _check_file_count(len(found))
    return [
        Opener(path.relative_to(folder).as_posix() if folder else path.name, partial(_open, path))
        for path in sorted(found)
    ]


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _files_under(root: Path) -> Iterator[Path]:
    """Through links, but each folder once. A link to nothing is kept, since it may be a slice."""

    def fail(error: OSError) -> None:
        raise ScanError(f"The folder {readable(error.filename)} cannot be read ({error.strerror}).")

    seen = set(root.resolve().parents)
    for parent, subfolders, names in os.walk(root, onerror=fail, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders.sort()
        paths = (Path(parent, name) for name in names)
        yield from (path for path in paths if path.is_file() or not path.exists())


def _zip_openers(archive: zipfile.ZipFile, name: str) -> list[Opener]:
    members = [member for member in archive.infolist() if not member.is_dir()]
    _check_file_count(len(members))
    if any(member.flag_bits & 1 for member in members):
        raise ScanError(f"{name} needs a password. Unzip it first.")
    if sum(member.file_size for member in members) > MAX_UNZIPPED_BYTES:
        raise ScanError(f"{name} unzips to over the limit of {MAX_UNZIPPED_BYTES >> 30} GB.")
    return [Opener(member.filename, partial(archive.open, member)) for member in members]


def _check_file_count(count: int) -> None:
    if count > MAX_FILES:
        raise ScanError(f"There are over {MAX_FILES:,} files here. Choose one study's folder.")
