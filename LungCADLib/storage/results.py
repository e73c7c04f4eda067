"""A results folder."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from LungCADLib.errors import ResultsError
from LungCADLib.findings import Findings
from LungCADLib.storage.atomic import staged
from LungCADLib.storage.findings_json import dump_findings, parse_findings
from LungCADLib.storage.segmentation import write_segmentation

FINDINGS_FILE = "findings.json"
SEGMENTATION_FILE = "nodules.seg.nrrd"
EXPORT_FILES = ("report.pdf", "report.txt", "nodules.csv", "seg.dcm", "sr.dcm")
PDF_FILE, TEXT_FILE, CSV_FILE, SEG_FILE, SR_FILE = EXPORT_FILES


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


def check_replaceable(
    folder: str | Path | None, pixel_hash: str, *, keeps: Callable[[Stored], bool]
) -> Stored | None:
    """What a folder holds now, provided that writing a scan's results there would lose nothing.

    Args:
        keeps: Whether the new results will carry over the reader's work in these, of the same scan.
    """
    if folder is None or not (Path(folder) / FINDINGS_FILE).exists():
        return None
    held = read_results(folder)
    same_scan = held.findings.pixel_hash == pixel_hash
    if held.findings.holds_readers_work and not (same_scan and keeps(held)):
        raise ResultsError(
            f"{folder} holds a reader's work, which would be lost. Choose another folder."
        )
    if not same_scan and any((Path(folder) / name).exists() for name in EXPORT_FILES):
        raise ResultsError(
            f"{folder} holds another scan's results and reports. Choose another folder."
        )
    return held


def write_results(
    findings: Findings,
    folder: str | Path,
    *,
    replacing: str | None = None,
) -> str:
    """Write a results folder whole or not at all, and return its stamp.

    Args:
        replacing: The stamp of the findings that the folder is expected to hold, if any.

    Raises:
        ResultsError: The folder holds other findings than those, or cannot be written.
    """
    folder = Path(folder)
    content = dump_findings(findings).encode()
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
