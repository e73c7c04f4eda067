"""worklist.csv: every input of a cohort, the most worrying first."""

import datetime
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from LungCADLib.api.cohorts.entries import Setback, Status
from LungCADLib.common.rounding import rounded
from LungCADLib.findings import ranking
from LungCADLib.findings.findings import Findings
from LungCADLib.reports import wording
from LungCADLib.reports.content import Report
from LungCADLib.reports.growth_wording import is_new_or_growing
from LungCADLib.reports.spreadsheet import csv_bytes
from LungCADLib.scans.files import readable
from LungCADLib.storage.atomic import write_atomically
from LungCADLib.storage.tables import read_table

WORKLIST_FILE = "worklist.csv"
# The worklist's parts, from the top.
WITH_FINDINGS, UNSETTLED, CLEAR, PASSED_OVER = range(4)


@dataclass(frozen=True)
class Row:
    """Only an input that is done has numbers.

    Attributes:
        folder: Relative to the worklist. A duplicate has its original's.
        error: Why it failed or is not a CT; or, if it is done, what could not be done for it.
        place: Sorts the more worrying first. It is no column.
    """

    folder: str
    scan: str
    patient_id: str = ""
    date: datetime.date | None = None
    result: str = "Failed."
    category: str = ""
    masses: int | None = None
    highest_malignancy_percent: float | None = None
    nodules: int | None = None
    new_or_growing: int | None = None
    warnings: str = ""
    error: str = ""
    status: Status = Status.FAILED
    place: tuple[float, ...] = field(default=(UNSETTLED,), repr=False)

    @classmethod
    def of(cls, folder: str, findings: Findings) -> "Row":
        report, nodules = Report(findings), findings.nodules
        scores = [findings.malignancy(one) or 0 for one in nodules if not one.is_mass]
        verdict = report.advice.exam.get(report.advice.leading)
        place: tuple[float, ...] = (CLEAR if findings.covers_the_lungs else UNSETTLED,)
        if nodules:
            concern = ranking.concern(nodules[0], amid_infection=findings.suggests_infection)
            place = (
                WITH_FINDINGS,
                -verdict.urgency if verdict else 0,
                -concern,
                -max(scores, default=1),
            )
        return cls(
            folder,
            findings.source.path,
            findings.source.patient.id,
            findings.source.acquisition.date,
            wording.scan_result(findings),
            f"{report.advice.leading} {verdict.label}" if verdict else "",
            sum(nodule.is_mass for nodule in nodules),
            float(rounded(100 * max(scores), 3)) if scores else None,
            len(nodules),
            sum(is_new_or_growing(report.timeline, nodule) for nodule in nodules),
            " ".join(report.timeline.warnings),
            status=Status.DONE,
            place=place,
        )

    def set_back(self, setback: Setback) -> "Row":
        if setback.status is Status.FAILED:
            return replace(self, error=setback.reason)
        row = replace(self, folder="", status=setback.status, place=(PASSED_OVER,))
        if setback.status is Status.DUPLICATE:
            return replace(row, result=f"Duplicate. {setback.reason}")
        return replace(row, result="Not a CT.", error=setback.reason)

    @property
    def needs_attention(self) -> bool:
        return bool(self.error) and self.status is not Status.NOT_A_CT


def write_worklist(rows: list[Row], output: Path) -> list[Row]:
    ranked = sorted(rows, key=lambda row: (row.place, not row.error, row.scan, row.folder))
    columns = [field.name for field in fields(Row) if field.name != "place"]
    cells = (
        {"rank": rank} | {name: _cell(getattr(row, name)) for name in columns}
        for rank, row in enumerate(ranked, 1)
    )
    write_atomically(output / WORKLIST_FILE, csv_bytes(cells, ["rank", *columns]))
    return ranked


def read_worklist(output: Path) -> list[tuple[str, Path | None]]:
    """A line to show for each input, and its results folder if it has one."""
    table = read_table(output / WORKLIST_FILE, ["rank", "folder"])
    names = ("rank", "folder", "scan", "patient_id", "date", "result", "category")
    columns = map(table.text, (*names, "highest_malignancy_percent", "error"))
    listed = []
    for rank, folder, scan, patient, date, result, category, percent, error in zip(
        *columns, strict=True
    ):
        highest = percent and f"highest {percent}%"
        parts = (f"{rank}.", patient or folder or scan, date, result, category, highest, error)
        has_results = folder and result != Row.result
        listed.append(
            (" ".join(filter(None, parts)), output / Path(folder).name if has_results else None)
        )
    return listed


def _cell(value: Any) -> Any:
    return readable(value) if isinstance(value, str) else value
