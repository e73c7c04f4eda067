"""Compare each scan of a patient with those before it."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from LungCADLib.api.cohorts.ledger import Ledger
from LungCADLib.api.cohorts.tasks import Placed, Settings, counting_crashes
from LungCADLib.api.completing import Completer
from LungCADLib.common.errors import DifferentPatientError, explain
from LungCADLib.findings import comparing
from LungCADLib.findings.pairing import may_be_another_patient
from LungCADLib.findings.record import Record
from LungCADLib.scans.identity import identifier, patient_key, real_date
from LungCADLib.storage.ownership import digest_of
from LungCADLib.storage.results import Stored, read_results, write_results

# An ID that an anonymiser gave to everybody must not cost a registration for every pair of scans.
MAX_MISMATCHES = 3


def by_patient(scans: Collection[Placed]) -> dict[str, list[Path]]:
    """The folders of the scans that claim to be one patient's, by the name of the first."""
    groups = defaultdict(list)
    for placed in sorted(scans, key=lambda one: one.scan.entry.name):
        patient = placed.scan.patient
        key = patient_key(patient) or placed.scan.entry.patient
        name, born = identifier(patient.name), real_date(patient.birth_date)
        groups[key or (name and (name, born)) or placed.folder].append(placed.folder)
    return {folders[0].name: folders for folders in groups.values()}


def compare_patient(folders: list[Path], settings: Settings) -> dict[str, str]:
    """Returns what could not be compared and why, by folder name."""
    earlier: list[Stored] = []
    notes = {}
    for stored in sorted(map(read_results, folders), key=lambda one: str(one.record.date)):
        date = stored.record.date
        priors = [one for one in earlier if date and one.record.date and one.record.date < date]
        try:
            note = _bring_up_to_date(stored, priors, settings)
        except Exception as error:
            note = f"Not compared with its priors. {explain(error)}"
        if not date and len(folders) > 1:
            note = "Not compared with the patient's other scans: it has no date."
        notes[stored.folder.name] = note
        earlier.append(read_results(stored.folder))
    return notes


def _bring_up_to_date(stored: Stored, priors: list[Stored], settings: Settings) -> str:
    folder, ledger = stored.folder, Ledger.of(stored.folder)
    key = digest_of(" ".join(prior.stamp for prior in priors).encode())
    if ledger.comparison == key:
        return ledger.not_compared
    with counting_crashes(folder, "-comparing"):
        record, completer = ledger.uncompared(stored.record), Completer(settings.models)
        notes: list[str] = []
        added = {}
        for prior in _in_turn(priors):
            if prior.record.date in added or len(notes) >= MAX_MISMATCHES:
                continue
            try:
                record = _compared(record, prior.record, completer)
                added[prior.record.date] = prior.record.pixel_hash
            except DifferentPatientError as error:
                notes.append(f"Not compared with {prior.folder.name}. {error}")
        if len(notes) >= MAX_MISMATCHES:
            notes.append("No earlier scan was tried, since several patients seem to share this ID.")
        record = completer.completed(record, where_possible=True)
        if record != stored.record:
            replace(ledger, comparison="", priors=(*ledger.priors, *added.values())).write(folder)
            write_results(record, folder, replacing=stored.stamp)
        note = " ".join(notes)
        replace(ledger, comparison=key, priors=tuple(added.values()), not_compared=note).write(
            folder
        )
    return note


def _in_turn(priors: list[Stored]) -> Iterator[Stored]:
    """The latest first. Of one day's scans, which are one time point, the best first."""

    def merit(prior: Stored) -> tuple[object, ...]:
        findings = prior.findings
        return str(prior.record.date), findings.covers_the_lungs, -findings.source.slice_mm

    return iter(sorted(priors, key=merit, reverse=True))


def _compared(record: Record, earlier: Record, completer: Completer) -> Record:
    record = completer.rescored(comparing.with_prior(record, earlier.as_copy()))
    record = completer.completed(record, where_possible=True)
    prior = comparing.held_prior(record, earlier)
    if prior and may_be_another_patient(record.findings, prior.shown):
        raise DifferentPatientError("Their lungs do not match, so the ID may be shared.")
    return record
