"""Analyse a cohort."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from LungCADLib.api.cohorts import tasks
from LungCADLib.api.cohorts.discovery import discover
from LungCADLib.api.cohorts.worklist import Row, write_worklist
from LungCADLib.common.errors import LungCADError, explain
from LungCADLib.common.progress import OnProgress, unreported
from LungCADLib.findings.clinical import Context
from LungCADLib.inference.models import Models
from LungCADLib.storage.results import load

CONNECT_SECONDS = 10

Task = Callable[[Any, tasks.Settings], str]
# Runs a task on each named input, and yields (name, error) as they finish.
Runner = Callable[[Task, Mapping[str, Any], tasks.Settings], Iterator[tuple[str, str]]]


def batch(
    source: str | Path,
    output: str | Path,
    *,
    scheduler: str | None = None,
    thorough: bool = False,
    context: Context | None = None,
    models: str | Path | None = None,
    on_progress: OnProgress = unreported,
) -> list[Row]:
    """Analyse every scan, compare each patient's time points, and write `worklist.csv`.

    A failure is listed and stops nothing. Run it again to resume, and to retry the failures.

    Args:
        source: A folder tree, or a manifest with a `path` column and optionally `patient_id`,
            `date` and `series`.
        scheduler: The address of a Dask scheduler whose workers see the same files.
    """
    settings = tasks.Settings(
        Path(output).absolute(), Path(models).absolute() if models else None, context, thorough
    )
    on_progress("Looking for scans", 0)
    entries = {entry.name: entry for entry in discover(Path(source).absolute(), settings.output)}
    Models.load(models)  # a damaged folder is one error, not one for every scan
    rows: dict[str, Row] = {}

    def summarise(name: str) -> None:
        rows[name] = Row.of(name, load(settings.output / name))

    with _runner(scheduler) as run:
        for name, error in run(tasks.analyse_entry, entries, settings):
            rows[name] = Row(
                name,
                str(entries[name].path),
                entries[name].patient,
                entries[name].date,
                error=error,
            )
            if not error:
                try:
                    summarise(name)
                except LungCADError as damage:
                    rows[name] = replace(rows[name], error=str(damage))
            on_progress(f"Analysed {len(rows)} of {len(entries)} scans", len(rows) / len(entries))
        timelines = _timelines(
            rows, {name: entry.patient for name, entry in entries.items()}, settings.output
        )
        for done, (name, error) in enumerate(run(tasks.compare_folders, timelines, settings), 1):
            summarise(name)
            rows[name] = replace(rows[name], error=error)
            on_progress(f"Compared {done} of {len(timelines)} patients", done / len(timelines))
    return write_worklist(list(rows.values()), settings.output)


def _timelines(
    rows: dict[str, Row], listed_patients: dict[str, str], output: Path
) -> dict[str, list[Path]]:
    """Each patient's folders in date order, by the name of the latest. The undated are marked."""
    by_patient = defaultdict(list)
    for name, row in sorted(rows.items()):
        if not row.error and (patient := listed_patients[name] or row.patient_id):
            by_patient[patient].append(row)
    timelines = {}
    for scans in (scans for scans in by_patient.values() if len(scans) > 1):
        dated = sorted((row for row in scans if row.date), key=lambda row: str(row.date))
        for row in (row for row in scans if not row.date):
            rows[row.folder] = replace(
                row, error="Not compared with the patient's other scans: it has no date."
            )
        if len(dated) > 1:
            timelines[dated[-1].folder] = [output / row.folder for row in dated]
    return timelines


@contextmanager
def _runner(scheduler: str | None) -> Iterator[Runner]:
    if scheduler is None:
        yield lambda task, inputs, settings: (
            (name, task(one, settings)) for name, one in inputs.items()
        )
        return
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise LungCADError(
            "--scheduler needs Dask. Install LungCAD with its 'dask' extra."
        ) from error

    def run(
        task: Task, inputs: Mapping[str, Any], settings: tasks.Settings
    ) -> Iterator[tuple[str, str]]:
        names = {
            client.submit(task, one, settings, pure=False): name for name, one in inputs.items()
        }
        for future in as_completed(names, loop=client.loop):
            try:
                yield names[future], future.result()
            except Exception as error:  # Dask gives up on a task that has killed several workers
                yield names[future], explain(error)

    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LungCADError(f"There is no Dask scheduler at {scheduler}.") from error
    with client:
        yield run
