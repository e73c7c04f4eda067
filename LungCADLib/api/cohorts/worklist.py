"""worklist.csv: a cohort's scans, the most worrying first."""

import datetime
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from LungCADLib.common.rounding import rounded
from LungCADLib.findings.findings import Findings
from LungCADLib.reports import wording
from LungCADLib.reports.content import Report
from LungCADLib.reports.growth_wording import is_new_or_growing
from LungCADLib.reports.spreadsheet import csv_bytes
from LungCADLib.storage.atomic import write_atomically
from LungCADLib.storage.tables import read_table

WORKLIST_FILE = "worklist.csv"


@dataclass(frozen=True)
class Row:
    """`folder` is relative to the worklist. A scan that failed has an `error` and no numbers."""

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

    @classmethod
    def of(cls, folder: str, findings: Findings) -> "Row":
        report, nodules = Report(findings), findings.nodules
        scores = [findings.malignancy(one) or 0 for one in nodules if not one.is_mass]
        advice = report.advice
        return cls(
            folder,
            findings.source.path,
            findings.source.patient.id,
            findings.source.acquisition.date,
            wording.scan_result(findings),
            f"{advice.leading} {advice.exam[advice.leading].label}" if advice.exam else "",
            sum(nodule.is_mass for nodule in nodules),
            float(rounded(100 * max(scores), 3)) if scores else None,
            len(nodules),
            sum(is_new_or_growing(report.timeline, nodule) for nodule in nodules),
            " ".join(report.timeline.warnings),
        )

    @property
    def urgency(self) -> tuple[object, ...]:
        """Sorts masses first, then by the highest score. Failures stay above the clear scans."""
        return (
            not self.masses,
            -(self.highest_malignancy_percent or 0),
            not self.nodules,
            not self.error,
            self.folder,
        )


def write_worklist(rows: list[Row], output: Path) -> list[Row]:
    ranked = sorted(rows, key=lambda row: row.urgency)
    cells = ({"rank": rank} | asdict(row) for rank, row in enumerate(ranked, 1))
    write_atomically(
        output / WORKLIST_FILE, csv_bytes(cells, ["rank", *(field.name for field in fields(Row))])
    )
    return ranked


def read_worklist(output: Path) -> list[tuple[str, Path | None]]:
    """A line to show for each scan, and its results folder unless it failed."""
    table = read_table(output / WORKLIST_FILE, ["rank", "folder"])
    names = (
        "rank",
        "folder",
        "patient_id",
        "date",
        "result",
        "category",
        "highest_malignancy_percent",
        "error",
    )
    listed = []
    for rank, folder, patient, date, result, category, percent, error in zip(
        *map(table.text, names), strict=True
    ):
        parts = (
            f"{rank}.",
            patient or folder,
            date,
            result,
            category,
            percent and f"highest {percent}%",
            error,
        )
        listed.append(
            (
                " ".join(filter(None, parts)),
                None if result == Row.result else output / Path(folder).name,
            )
        )
    return listed
