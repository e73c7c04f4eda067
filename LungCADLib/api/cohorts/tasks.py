"""The work on one scan or one patient. It runs here, or on a Dask worker that sees the same files."""

import threading
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from LungCADLib.api.analysis import analyze
from LungCADLib.api.cohorts.discovery import Entry
from LungCADLib.api.comparison import compare
from LungCADLib.common.errors import explain
from LungCADLib.findings.clinical import Context
from LungCADLib.inference.models import Models
from LungCADLib.scans.reading import read_scan
from LungCADLib.storage.results import FINDINGS_FILE, load

ATTEMPTS_FILE = "attempts"
MAX_CRASHES = 3

_one_at_a_time = threading.Lock()  # a scan takes all of a worker's GPU or cores
_models = lru_cache(1)(Models.load)


@dataclass(frozen=True)
class Settings:
    output: Path
    models: Path | None
    context: Context | None
    thorough: bool


def analyse_entry(entry: Entry, settings: Settings) -> str:
    """Returns why it failed, or "". A scan that has its results is not analysed again."""
    folder = settings.output / entry.name
    results, attempts = folder / FINDINGS_FILE, folder / ATTEMPTS_FILE
    try:
        if results.exists() and not (
            entry.path.exists() and entry.path.stat().st_mtime > results.stat().st_mtime
        ):
            return ""
        with _one_at_a_time:
            folder.mkdir(parents=True, exist_ok=True)
            # Only the death of the process leaves this file, so that one scan cannot block the rest.
            crashes = attempts.stat().st_size if attempts.exists() else 0
            if crashes >= MAX_CRASHES:
                return f"The process died {crashes} times on this scan. Delete {attempts} to try again."
            attempts.write_bytes(b"x" * (crashes + 1))
            try:
                _analyse(entry, folder, settings)
            finally:
                attempts.unlink()
    except Exception as error:
        return explain(error)
    return ""


def compare_folders(folders: list[Path], settings: Settings) -> str:
    """Write the comparison into the last of `folders`, which are in date order."""
    try:
        *earlier, latest = map(load, folders)
        if {one.key for one in earlier} - {prior.key for prior in latest.priors}:
            with _one_at_a_time:
                compare(folders, folders[-1], models=_models(settings.models))
    except Exception as error:
        return f"Not compared with its priors. {explain(error)}"
    return ""


def _analyse(entry: Entry, folder: Path, settings: Settings) -> None:
    scan = read_scan(entry.path, series=entry.series)
    if entry.patient and not scan.source.patient.id:
        scan = replace(
            scan,
            source=replace(scan.source, patient=replace(scan.source.patient, id=entry.patient)),
        )
    analyze(
        scan,
        folder,
        date=entry.date,
        thorough=settings.thorough,
        context=settings.context,
        models=_models(settings.models),
    )
