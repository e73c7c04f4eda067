"""The work on one scan or one patient. It runs here, or on a Dask worker that sees the same files."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from LungCADLib import __version__
from LungCADLib.api.analysis import analysed
from LungCADLib.api.cohorts.entries import Entry, Setback, Status
from LungCADLib.api.cohorts.ledger import Ledger, statement_of
from LungCADLib.api.cohorts.placing import Identified
from LungCADLib.api.cohorts.worklist import Row
from LungCADLib.api.reporting import report
from LungCADLib.common.errors import (
    LungCADError,
    ModelError,
    ScanError,
    explain,
    gathering_omissions,
)
from LungCADLib.findings.clinical import Context
from LungCADLib.findings.record import Record
from LungCADLib.inference.models import SHIPPED, Models
from LungCADLib.scans.quality import NotCtError
from LungCADLib.storage.atomic import recover
from LungCADLib.storage.ownership import CSV_FILE, PDF_FILE, TEXT_FILE, digest_of, own_files
from LungCADLib.storage.results import held_in, load, write_results

ATTEMPTS_FILE = "attempts"
MAX_CRASHES = 3


_one_at_a_time = threading.Lock()  # a scan takes all of a worker's GPU or cores


@dataclass(frozen=True)
class Settings:
    """`cards` is the digest of the models' cards, which hold those of their weights."""

    output: Path
    models_folder: Path | None
    cards: str
    context: Context
    thorough: bool

    @property
    def models(self) -> Models:
        return _models(self.models_folder, self.cards)

    @property
    def analysis_key(self) -> str:
        return f"{__version__} {self.cards}{' thorough' * self.thorough}"


@dataclass(frozen=True)
class Placed:
    scan: Identified
    folder: Path


def cards_digest(folder: Path | None) -> str:
    files = (file for one in filter(None, (folder, SHIPPED)) for file in sorted(one.glob("*.json")))
    return digest_of(b"".join(file.read_bytes() for file in files))[:16]


def attempt[Input, Answer](
    task: Callable[[Input, Settings], Answer], given: Input, settings: Settings
) -> Answer | Setback:
    """Run a task. Its failure stops nothing else."""
    try:
        with _one_at_a_time:
            return task(given, settings)
    except Exception as error:
        status = Status.NOT_A_CT if isinstance(error, NotCtError) else Status.FAILED
        return Setback(status, explain(error))


def identify(entry: Entry, settings: Settings) -> Identified:
    with counting_crashes(settings.output / entry.name, "-reading"):
        scan = entry.read()
        return Identified(entry, scan.source, scan.pixel_hash)


def analyse(placed: Placed, settings: Settings) -> None:
    """Bring a folder up to date with its scan and the options, redoing no more than that takes."""
    folder, scan = placed.folder, placed.scan
    recover(folder)
    held = held_in(folder)
    ledger = Ledger.of(folder) if held else Ledger()
    date = None if scan.entry.date == scan.source.acquisition.date else scan.entry.date
    statement = statement_of(settings.context, date)

    is_analysed = (
        held is not None
        and ledger.analysis == settings.analysis_key
        and held.record.output.versions == settings.models.versions
    )
    if (
        held
        and is_analysed
        and (held.record.source, ledger.statements) == (scan.source, (statement,))
    ):
        return
    with counting_crashes(folder):
        record, context = Record(scan.source, scan.pixel_hash), settings.context
        if held:
            # Release 0.1.0 stored a stated date as if the scan recorded it.
            known = held.record if ledger.statements else held.record.with_source(scan.source)
            context, date = ledger.restated(known, context, date)
            if is_analysed or ledger.finds_work_in(held.record):
                record = ledger.uncompared(held.record)
        decisions = record.deciding(context=context, date=date).decisions
        record = replace(record, source=scan.source, decisions=decisions)
        if not is_analysed:
            record = _searched(record, scan, settings)
        changing = replace(ledger, analysis="", comparison="", not_compared="")
        replace(changing, statements=(*ledger.statements, statement)).write(folder)
        write_results(record, folder, replacing=held.stamp if held else None)
        replace(changing, analysis=settings.analysis_key, statements=(statement,)).write(folder)


def write_reports(folder: Path, settings: Settings) -> None:
    """A folder's reports are always those of its findings, so any that it has are kept."""
    recover(folder)
    if not own_files(folder).keys() >= {PDF_FILE, TEXT_FILE, CSV_FILE}:
        with counting_crashes(folder, "-reporting"), gathering_omissions() as omissions:
            report(folder, models=settings.models)
        replace(Ledger.of(folder), not_reported=" ".join(omissions)).write(folder)


def summarise(folder: Path, settings: Settings) -> Row:
    findings = load(folder)
    row = Row.of(folder.name, findings)
    notes = [row.warnings]
    if findings.context.updated(settings.context) != findings.context:
        notes.append("A reader's context is used, not the batch's.")
    if (folder / PDF_FILE).exists():
        notes.append(Ledger.of(folder).not_reported)
    return replace(row, warnings=" ".join(filter(None, notes)))


@contextmanager
def counting_crashes(folder: Path, stage: str = "") -> Iterator[None]:
    """Only the death of the process leaves this file, so that one scan cannot block the rest."""
    attempts = folder / f"{ATTEMPTS_FILE}{stage}"
    crashes = attempts.stat().st_size if attempts.exists() else 0
    if crashes >= MAX_CRASHES:
        raise LungCADError(
            f"The process died {crashes} times on this scan. Delete {attempts} to try again."
        )
    folder.mkdir(parents=True, exist_ok=True)
    attempts.write_bytes(b"x" * (crashes + 1))
    try:
        yield
    finally:
        attempts.unlink(missing_ok=True)
        with suppress(OSError):
            folder.rmdir()


def _searched(record: Record, identified: Identified, settings: Settings) -> Record:
    scan = identified.entry.read()
    if scan.pixel_hash != identified.pixel_hash:
        raise ScanError("The scan's files changed while the batch ran. Run it again.")
    return analysed(
        record, scan, settings.models, min_score=record.min_score, thorough=settings.thorough
    )


@lru_cache(1)
def _models(folder: Path | None, cards: str) -> Models:
    models = Models.load(folder)
    if cards_digest(folder) != cards:
        raise ModelError("The models here are not those that the batch began with. Run it again.")
    return models
