"""A results folder."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from LungCADLib.errors import ResultsError
from LungCADLib.findings import Findings
from LungCADLib.storage.atomic import staged
from LungCADLib.storage.findings_json import dump_findings, parse_findings
from LungCADLib.storage.segmentation import write_segmentation

FINDINGS_FILE = "findings.json"
SEGMENTATION_FILE = "nodules.seg.nrrd"
EXPORT_FILES = ("report.pdf", "report.txt", "nodules.csv", "seg.dcm", "sr.dcm")


@dataclass(frozen=True)
class Stored:
    """Findings as read from a folder. `stamp` changes whenever the folder's findings do."""

    findings: Findings
    stamp: str


def read_results(folder: str | Path) -> Stored:
    path = Path(folder) / FINDINGS_FILE
    if not path.is_file():
        raise ResultsError(f"{folder} is not a results folder: it has no {FINDINGS_FILE}.")
    content = path.read_bytes()
    return Stored(parse_findings(content, str(path)), _stamp(content))


def load(folder: str | Path) -> Findings:
    """The findings of a results folder."""
    return read_results(folder).findings


def has_exports(folder: str | Path) -> bool:
    return any((Path(folder) / name).exists() for name in EXPORT_FILES)


def read_results_if_any(folder: str | Path) -> Stored | None:
    return read_results(folder) if (Path(folder) / FINDINGS_FILE).exists() else None


def write_results(
    findings: Findings,
    folder: str | Path,
    *,
    replacing: str | None = None,
    additions: dict[int, dict[str, Any]] | None = None,
) -> str:
    """Write a results folder whole or not at all, and return its stamp.

    Args:
        replacing: The stamp of the findings that the folder is expected to hold, if any.

    Raises:
        ResultsError: The folder holds other findings than those, or cannot be written.
    """
    folder = Path(folder)
    content = dump_findings(findings, additions).encode()
    with staged(folder, last=FINDINGS_FILE) as scratch:
        write_segmentation(findings, scratch / SEGMENTATION_FILE)
        (scratch / FINDINGS_FILE).write_bytes(content)
        present = folder / FINDINGS_FILE
        if present.exists() and _stamp(present.read_bytes()) != replacing:
            cause = (
                "has changed since it was opened" if replacing else "already holds other results"
            )
            raise ResultsError(f"{folder} {cause}. Nothing was written; choose another folder.")
    return _stamp(content)


def _stamp(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
