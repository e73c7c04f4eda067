"""What the panel and the worker say to each other: one JSON object a line.

A request is `{"id", "kind", "body"}`, and `{"id", "kind": "Cancel"}` withdraws it. Replies are
`{"id"}` with one of `"progress"`, `"result"` or `"error"`. A request is one of the engine's tasks, with
a shared scan's stem as its handle, or one of those below. It holds all that it needs, so that a new
worker can take over from a dead one.
"""

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from LungCADLib.api.tasks import Task
from LungCADLib.findings.record import Record
from LungCADLib.imaging.geometry import Grid, Volume
from LungCADLib.reports.options import Exported, ReportOptions
from LungCADLib.scans.scan import Source
from LungCADLib.storage.codec import decode, encode

CANCEL = "Cancel"
SHARED_PREFIX = "lungcad-scan-"


@dataclass(frozen=True)
class SharedScan:
    """A volume in the panel's private folder: `<stem>.npy` and this, as `<stem>.json`."""

    grid: Grid
    path: str
    dicom_files: tuple[str, ...]

    def write(self, values: np.ndarray, stem: Path) -> None:
        np.save(stem.with_suffix(".npy"), values)
        stem.with_suffix(".json").write_text(json.dumps(encode(self)))

    @classmethod
    def read(cls, stem: Path) -> tuple["SharedScan", Volume]:
        shared = decode(cls, json.loads(stem.with_suffix(".json").read_text()))
        return shared, Volume(np.load(stem.with_suffix(".npy"), mmap_mode="r"), shared.grid)


def sweep(folder: Path, stem: str = f"{SHARED_PREFIX}*") -> None:
    """Remove one shared scan, or all of them and their folder. Nothing else is ever removed."""
    for file in (*folder.glob(f"{stem}.npy"), *folder.glob(f"{stem}.json")):
        with contextlib.suppress(OSError):  # Windows keeps a file that is being read
            file.unlink()
    if stem.endswith("*"):
        with contextlib.suppress(OSError):
            folder.rmdir()


@dataclass(frozen=True)
class Load(Task):
    """Read the scan that a record was made on, and share it as `scan`, which is also the result.
    Slicer's own Python cannot decode every DICOM compression."""

    result = str
    scan: str
    source: Source
    pixel_hash: str


@dataclass(frozen=True)
class Export(Task):
    """Write the reports. `prior_scans` are by key; others are read from disk."""

    result = Exported
    is_long = True
    scan: str
    prior_scans: dict[str, str]
    record: Record
    folder: str
    stamp: str
    options: ReportOptions


@dataclass(frozen=True)
class Diagnose(Task):
    result = tuple[str, ...]


def request_line(request_id: int, request: Task | None) -> bytes:
    """A request, or with None its withdrawal."""
    kind = type(request).__name__ if request else CANCEL
    return to_line({"id": request_id, "kind": kind, "body": encode(request)})


def parse_request(kind: Any, body: Any) -> Task:
    for known in Task.__subclasses__():
        if known.__name__ == kind:
            return decode(known, body)
    raise ValueError("unknown request")


def to_line(message: dict[str, Any]) -> bytes:
    return json.dumps(message).encode() + b"\n"


def from_line(line: bytes) -> dict[str, Any] | None:
    """None for a line that is not a message, such as a library's chatter."""
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) and isinstance(message.get("id"), int) else None
