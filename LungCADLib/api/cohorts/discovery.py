"""The scans of a cohort, from a folder tree or a manifest."""

import datetime
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pydicom

from LungCADLib.common.errors import ScanError, TableError
from LungCADLib.scans.dicom_files import tolerating_bad_values
from LungCADLib.scans.image_files import is_image_file
from LungCADLib.storage.results import FINDINGS_FILE
from LungCADLib.storage.tables import PATIENT, read_table

PATH = ("path", "scan")
SAMPLED_FILES = 8
UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Entry:
    """One scan to analyse. `name` is its results folder's, and is the same on every run."""

    name: str
    path: Path
    series: str | None = None  # a series or study UID, or a series number
    patient: str = ""
    date: datetime.date | None = None


def discover(source: Path, output: Path) -> list[Entry]:
    if not source.exists():
        raise ScanError(f"There is no file or folder {source}.")
    entries = list(_in_tree(source, output) if source.is_dir() else _in_manifest(source))
    if not entries:
        raise ScanError(f"No scans were found in {source}.")
    return sorted({entry.name: entry for entry in entries}.values(), key=lambda entry: entry.name)


def _name(relative: str, series: str | None = None) -> str:
    readable = re.sub(r"[^A-Za-z0-9]+", "-", relative).strip("-")[-60:] or "scan"
    return f"{readable}-{hashlib.sha256(os.fsencode(f'{relative} {series}')).hexdigest()[:8]}"


def _in_manifest(manifest: Path) -> Iterator[Entry]:
    table = read_table(manifest, [PATH])
    patients, all_series = table.optional_text(PATIENT), table.optional_text("series")
    dates = table.dates("date") if table.has("date") else [None] * len(table.rows)
    if "" in (paths := table.text(PATH)):
        raise table.fault(paths.index(""), PATH, "is empty")
    entries: dict[str, Entry] = {}
    for path, patient, series, date in zip(paths, patients, all_series, dates, strict=True):
        entry = Entry(
            _name(path, series or None),
            manifest.parent / path.replace("\\", "/"),
            series or None,
            patient,
            date,
        )
        if entries.setdefault(entry.name, entry) != entry:
            raise TableError(f"{table.name} lists {path} twice, with another patient or date.")
        yield entry


def _in_tree(root: Path, output: Path) -> Iterator[Entry]:
    """Each image file and zip is a scan, and so is each DICOM study, however many folders it has."""
    folders_of = defaultdict(list)
    for parent, subfolders, names in os.walk(root):
        folder = Path(parent)
        subfolders[:] = [
            name for name in subfolders if (folder / name).resolve() != output.resolve()
        ]
        if FINDINGS_FILE in names:
            continue
        files = [folder / name for name in sorted(names) if not name.startswith(".")]
        whole = [file for file in files if is_image_file(file) or file.suffix.lower() == ".zip"]
        yield from (Entry(_name(file.relative_to(root).as_posix()), file) for file in whole)
        for study in _studies([file for file in files if file not in whole]):
            folders_of[study if study != UNREADABLE else f"{UNREADABLE} {folder}"].append(folder)
    holders = defaultdict(set)
    for study, folders in folders_of.items():
        for ancestor in {one for folder in folders for one in (folder, *folder.parents)}:
            holders[ancestor].add(study)
    for study, folders in folders_of.items():
        top = Path(os.path.commonpath(folders))
        # Named only where it must be: unnamed, a study that the sampling missed is refused aloud.
        series = study if len(holders[top]) > 1 and not study.startswith(UNREADABLE) else None
        yield Entry(_name(top.relative_to(root).as_posix(), series), top, series)


def _studies(files: list[Path]) -> set[str]:
    """A few files tell, unless they disagree or none is an image."""
    step = max(1, len(files) // SAMPLED_FILES)
    sampled = set(filter(None, map(_study_of, [*files[::step], *files[-1:]])))
    found = sampled if len(sampled) == 1 else set(filter(None, map(_study_of, files)))
    return found - {UNREADABLE} or found


def _study_of(file: Path) -> str | None:
    with tolerating_bad_values():
        try:
            header = pydicom.dcmread(
                file, stop_before_pixels=True, specific_tags=["StudyInstanceUID"]
            )
        except pydicom.errors.InvalidDicomError:
            return UNREADABLE if file.suffix.lower() == ".dcm" else None
        except Exception:  # pydicom fails in many ways; reading the scan will say how
            return UNREADABLE
        return str(header.get("StudyInstanceUID", "")) or None
