"""Every input of a cohort, from a folder tree or a manifest."""

import os
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from LungCADLib.api.cohorts.dicom_survey import Found, Survey
from LungCADLib.api.cohorts.entries import Entry, Setback, Status, folder_name
from LungCADLib.common.errors import ScanError, TableError, explain
from LungCADLib.common.progress import OnProgress, unreported
from LungCADLib.scans.files import files_at, is_zip, openers_for, readable
from LungCADLib.scans.image_files import is_image_file, is_image_name
from LungCADLib.storage.atomic import PARTIAL_PREFIX
from LungCADLib.storage.ownership import own_files
from LungCADLib.storage.results import FINDINGS_FILE
from LungCADLib.storage.tables import PATIENT, read_table

PATH = ("path", "scan")
# These may well hold scans, so they are listed rather than passed over like a text or a picture.
UNREAD_SUFFIXES = (
    ".7z",
    ".rar",
    ".tar",
    ".tgz",
    ".tar.gz",
    ".dcm.gz",
    ".iso",
    ".hdr",
    ".mgz",
    ".mnc",
)


def discover(source: Path, output: Path, on_progress: OnProgress = unreported) -> list[Entry]:
    if not source.exists():
        raise ScanError(f"There is no file or folder {readable(source)}.")
    if source.is_dir():
        entries = list(_in_tree(source, output, on_progress))
    else:
        entries = list(_in_zip(source, source.parent) if is_zip(source) else _in_manifest(source))
    if not entries:
        raise ScanError(f"No scans were found in {readable(source)}.")
    return sorted(entries, key=lambda entry: entry.name)


def _in_manifest(manifest: Path) -> Iterator[Entry]:
    table = read_table(manifest, [PATH])
    patients, all_series = table.optional_text(PATIENT), table.optional_text("series")
    dates = table.dates("date") if table.has("date") else [None] * len(table.rows)
    if "" in (paths := table.text(PATH)):
        raise table.fault(paths.index(""), PATH, "is empty")
    entries: dict[str, Entry] = {}
    for line, path, patient, cell, date in zip(
        table.lines, paths, patients, all_series, dates, strict=True
    ):
        series = cell or None
        located = manifest.parent / path.replace("\\", "/")
        entry = Entry(folder_name(path, series), located, series, patient, date)
        if (first := entries.setdefault(entry.name, entry)) != entry:
            raise TableError(f"{table.name} lists {path} twice, with another patient or date.")
        if first is not entry:
            again = Setback(Status.DUPLICATE, f"Line {line} lists it again.")
            entry = replace(entry, name=f"{entry.name}-{line}", setback=again)
        yield entry


def _in_tree(root: Path, output: Path, on_progress: OnProgress) -> Iterator[Entry]:
    """Each image file is a scan, and so is each DICOM exam, however many folders it has."""
    survey = Survey()
    for folder, listed in _walk(root, output):
        on_progress(f"Looking for scans in {readable(folder.name)}", 0)
        if isinstance(listed, Setback):
            yield _entry(folder, root, listed)
            continue
        loose = []
        for file in listed:
            if is_zip(file):
                yield from _in_zip(file, root)
            elif (setback := _known_by_name(file)) or is_image_file(file):
                yield _entry(file, root, setback)
            else:
                loose.append(file)
        try:
            survey.add(openers_for(loose, root))
        except Exception as error:  # one folder stops no other
            yield _entry(folder, root, Setback(Status.FAILED, explain(error)))
    yield from _dicom_entries(survey.found(), root, root)


def _walk(root: Path, output: Path) -> Iterator[tuple[Path, list[Path] | Setback]]:
    """Each folder with its files, once. Links come last, so that a folder keeps its own name."""
    waiting, seen = deque([root]), dict.fromkeys(root.resolve().parents, root)
    while waiting:
        folder = waiting.popleft()
        if (real := folder.resolve()) in seen:
            again = f"It is a link to {readable(seen[real])}, whose scans are listed."
            yield folder, Setback(Status.DUPLICATE, again)
            continue
        seen[real] = folder
        try:
            paths = sorted(folder.iterdir())
            subfolders = [path for path in paths if path.is_dir()]
            ours = own_files(folder) if folder / FINDINGS_FILE in paths else {}
        except OSError as error:
            yield folder, Setback(Status.FAILED, f"The folder cannot be read ({error.strerror}).")
            continue
        for path in reversed(subfolders):
            if path.resolve() != output.resolve() and not path.name.startswith(PARTIAL_PREFIX):
                (waiting.append if path.is_symlink() else waiting.appendleft)(path)
        files = (path for path in paths if path.is_file() or not path.exists())
        yield folder, [one for one in files if not (one.name.startswith(".") or one.name in ours)]


def _known_by_name(file: Path) -> Setback | None:
    name = file.name.lower()
    if not file.exists() and not name.endswith(".dcm"):  # that one is a fault of its series
        return Setback(Status.FAILED, "It is a link to a file or folder that is missing.")
    if name.endswith(".seg.nrrd"):
        return Setback(Status.NOT_A_CT, "It is a segmentation.")
    if name.endswith(UNREAD_SUFFIXES):
        return Setback(Status.FAILED, "LungCAD does not read this format. Unpack or convert it.")
    return None


def _in_zip(path: Path, root: Path) -> Iterator[Entry]:
    survey, packed = Survey(), []
    try:
        with files_at(path) as files:
            survey.add(files)
            names = (file.name for file in files if not file.is_hidden)
            packed = [one for one in names if is_image_name(one) or one.lower().endswith(".zip")]
    except Exception as error:  # one zip stops no other
        yield _entry(path, root, Setback(Status.FAILED, explain(error)))
        return
    if not (found := survey.found()) and not packed:
        yield _entry(path, root)
    yield from _dicom_entries(found, path, root)
    for name in packed:
        setback = Setback(Status.FAILED, f"Unzip {readable(name)} to analyse it.")
        yield _entry(path / name.lstrip("/"), root, setback)


def _entry(path: Path, root: Path, setback: Setback | None = None) -> Entry:
    return Entry(folder_name(path.relative_to(root).as_posix()), path, setback=setback)


def _dicom_entries(found: list[Found], container: Path, root: Path) -> Iterator[Entry]:
    """Each is named by the folder that holds it, and by its study too if it is not alone there."""

    def top(one: Found) -> Path:
        if is_zip(container):
            return container
        return Path(os.path.commonpath({(container / name).parent for name in one.files}))

    tops = list(map(top, found))
    holders = Counter(folder for path in tops for folder in (path, *path.parents))
    studies = Counter(zip(tops, (one.study_uid for one in found), strict=True))
    for one, path in zip(found, tops, strict=True):
        is_shared = holders[path] > 1
        label = (
            one.study_uid if one.study_uid and studies[path, one.study_uid] == 1 else one.files[0]
        )
        files = (
            name if path == container else (container / name).relative_to(path).as_posix()
            for name in one.files
        )
        yield Entry(
            folder_name(path.relative_to(root).as_posix(), label if is_shared else None),
            path,
            files=tuple(files),
            shares_path=is_shared,
            setback=one.setback,
        )
