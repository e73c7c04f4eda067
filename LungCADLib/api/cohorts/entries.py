"""One input of a cohort."""

import datetime
import hashlib
import os
import re
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from LungCADLib.scans.identity import identifier
from LungCADLib.scans.scan import Scan


class Status(StrEnum):
    DONE = "done"
    FAILED = "failed"
    DUPLICATE = "duplicate"
    NOT_A_CT = "not a CT"


@dataclass(frozen=True)
class Setback:
    """Why an input has no results of its own, or not all of them."""

    status: Status
    reason: str


@dataclass(frozen=True)
class Entry:
    """Attributes:
    name: Its results folder's. It is the same on every run, and in every release.
    series: A series or study UID, or a series number.
    files: For DICOM that was found by search, the exam's files within `path`.
    shares_path: Whether other scans lie under `path` too.
    setback: What is known against it before it is read.
    """

    name: str
    path: Path
    series: str | None = None
    patient: str = ""
    date: datetime.date | None = None
    files: tuple[str, ...] = ()
    shares_path: bool = False
    setback: Setback | None = None

    def read(self) -> Scan:
        from LungCADLib.scans.reading import read_scan

        scan = read_scan(self.path, series=self.series, only=self.files)
        source = scan.source
        if self.patient and not identifier(source.patient.id):
            source = replace(source, patient=replace(source.patient, id=self.patient))
        if self.shares_path and self.path.is_dir():
            folders = {(self.path / frame.file.name).parent for frame in scan.frames}
            source = replace(source, path=os.path.commonpath(folders))
        return replace(scan, source=source)


def folder_name(relative: str, label: str | None = None) -> str:
    readable = re.sub(r"[^A-Za-z0-9]+", "-", relative).strip("-")[-60:] or "scan"
    return f"{readable}-{hashlib.sha256(os.fsencode(f'{relative} {label}')).hexdigest()[:8]}"
