"""Tell the duplicates of a cohort, and give each other scan its results folder."""

import datetime
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from LungCADLib.api.cohorts.entries import Entry
from LungCADLib.api.cohorts.ledger import LEDGER_FILE, Ledger
from LungCADLib.common.errors import ResultsError
from LungCADLib.findings.record import Record
from LungCADLib.scans.files import is_zip
from LungCADLib.scans.identity import patient_differences
from LungCADLib.scans.scan import Patient, Source
from LungCADLib.storage.ownership import MANIFEST_FILE, SEGMENTATION_FILE
from LungCADLib.storage.results import FINDINGS_FILE, read_results, write_results


@dataclass(frozen=True)
class Identified:
    """An input that has been read."""

    entry: Entry
    source: Source
    pixel_hash: str

    @property
    def patient(self) -> Patient:
        """As the manifest names them, if it does."""
        return replace(self.source.patient, id=self.entry.patient or self.source.patient.id)

    @property
    def date(self) -> datetime.date | None:
        return self.entry.date or self.source.acquisition.date


@dataclass(frozen=True)
class _Held:
    source: Source
    pixel_hash: str
    has_work: bool

    def is_from(self, entry: Entry) -> bool:
        return Path(self.source.path).is_relative_to(entry.path)

    def is_of(self, scan: Identified) -> bool:
        is_same_patient = self.source.path == scan.source.path or not patient_differences(
            self.source.patient, scan.source.patient
        )
        return (
            self.pixel_hash == scan.pixel_hash
            and is_same_patient
            and self.source.grid.upright().matches(scan.source.grid.upright(), 0.2)
        )


def originals_of(scans: Collection[Identified]) -> dict[str, Identified]:
    """By each scan's name, the copy that is analysed for it, which is most often itself."""

    def preference(scan: Identified) -> tuple[object, ...]:
        entry, source = scan.entry, scan.source
        return (
            not scan.date,
            not scan.patient.id,
            not source.image_numbers,
            is_zip(entry.path),
            entry.path.resolve() != entry.path,
            entry.path,
            entry.name,
        )

    by_pixels: dict[str, list[Identified]] = defaultdict(list)
    originals = {}
    for scan in sorted(scans, key=preference):
        alike = by_pixels[scan.pixel_hash]
        same = (one for one in alike if not patient_differences(one.patient, scan.patient))
        originals[scan.entry.name] = next(same, scan)
        if originals[scan.entry.name] is scan:
            alike.append(scan)
    return originals


def place(
    scans: Mapping[str, Identified], others: Collection[Entry], output: Path
) -> dict[str, str]:
    """Each scan's folder, which holds nothing, or results of that very scan.

    Results that no longer match their input are removed. Those that a reader has worked on, or that
    are of another source, are left as they are.
    """
    held = _results_in(output)
    by_pixels = defaultdict(list)
    for name, one in held.items():
        by_pixels[one.pixel_hash].append(name)

    folders: dict[str, str] = {}
    free = set(held)
    # A scan that is at home in its folder keeps it from another of the same pixels.
    for name in sorted(scans, key=lambda one: not (one in held and held[one].is_of(scans[one]))):
        scan = scans[name]
        fitting = (
            one for one in by_pixels[scan.pixel_hash] if one in free and held[one].is_of(scan)
        )
        found = min(fitting, key=lambda one: (not held[one].has_work, one != name), default=None)
        if found:
            folders[name] = found
            free.remove(found)
    for entry in (*(scan.entry for scan in scans.values()), *others):
        old = held[entry.name] if entry.name in free else None
        if old and old.is_from(entry) and not old.has_work and entry.path.exists():
            _remove_results(output / entry.name)
    for name, found in folders.items():
        if not (held[found].has_work or (output / name).exists()):
            folders[name] = (output / found).rename(output / name).name
    return {
        name: folders.get(name) or _vacant(output, name, scan.pixel_hash)
        for name, scan in scans.items()
    }


def _results_in(output: Path) -> dict[str, _Held]:
    folders = [file.parent for file in sorted(output.glob(f"*/{FINDINGS_FILE}"))]
    if released := [one for one in folders if not (one / LEDGER_FILE).exists()]:
        # Release 0.1.0 kept no ledger. The priors that it added are those of its other folders.
        analysed = {record.pixel_hash for _, record in _records(folders)}
        for folder, record in _records(released):
            priors = {prior.record.pixel_hash for prior in record.priors}
            Ledger(priors=tuple(sorted(priors & analysed))).write(folder)
    return {
        folder.name: _Held(
            record.source, record.pixel_hash, Ledger.of(folder).finds_work_in(record)
        )
        for folder, record in _records(folders)
    }


def _records(folders: list[Path]) -> Iterator[tuple[Path, Record]]:
    for folder in folders:
        with suppress(ResultsError, OSError):  # it may hold work, so it is left alone
            yield folder, read_results(folder).record


def _vacant(output: Path, name: str, pixel_hash: str) -> str:
    while (output / name / FINDINGS_FILE).exists():
        name = f"{name}-{pixel_hash[:8]}"
    return name


def _remove_results(folder: Path) -> None:
    with suppress(ResultsError, OSError):  # the scan then gets another folder
        stored = read_results(folder)
        # Writing takes the reports away first, and keeps any that was final.
        blank = Record(stored.record.source, stored.record.pixel_hash)
        write_results(blank, folder, replacing=stored.stamp)
        for name in (FINDINGS_FILE, SEGMENTATION_FILE, MANIFEST_FILE, LEDGER_FILE):
            (folder / name).unlink(missing_ok=True)
        folder.rmdir()
