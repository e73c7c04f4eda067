"""What the panel and the worker say to each other: one JSON object a line.

A request is `{"id", "kind", "body"}`, and `{"id", "kind": "Cancel"}` withdraws it. Replies are
`{"id"}` with one of `"progress"`, `"result"` or `"error"`. Each request holds all that it needs,
so that a new worker can take over from a dead one.
"""

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from LungCADLib.findings.findings import Findings
from LungCADLib.findings.nodule import Assessment, Nodule
from LungCADLib.imaging.alignment import Alignment
from LungCADLib.imaging.geometry import Grid, Point, Volume
from LungCADLib.imaging.outline import Outline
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
class Request:
    """Long requests run one at a time, and give way to the others. `scan` is a shared scan's stem."""

    result: ClassVar[Any]
    is_long: ClassVar[bool] = False


@dataclass(frozen=True)
class Load(Request):
    """Read the scan that findings were made on, and share it as `scan`, which is also the result.
    Slicer's own Python cannot decode every DICOM compression."""

    result = str
    scan: str
    findings: Findings


@dataclass(frozen=True)
class Describe(Request):
    """Check a scan, and give findings that hold nothing yet but its identity."""

    result = Findings
    scan: str


@dataclass(frozen=True)
class Analyze(Request):
    result = Findings
    is_long = True
    scan: str
    thorough: bool = False


@dataclass(frozen=True)
class OutlineAt(Request):
    result = Nodule
    scan: str
    point_lps_mm: Point


@dataclass(frozen=True)
class Assess(Request):
    result = Assessment
    scan: str
    outline: Outline


@dataclass(frozen=True)
class Register(Request):
    result = Alignment
    is_long = True
    scan: str
    prior_scan: str


@dataclass(frozen=True)
class LookFor(Request):
    """Look for a lesion of `scan` at its place in `other_scan`."""

    result = Nodule | None
    is_long = True
    scan: str
    other_scan: str
    outline: Outline
    at_lps_mm: Point
    doubtful: bool


@dataclass(frozen=True)
class Export(Request):
    """Write the reports, and give their paths. `prior_scans` are by key; others are read from disk."""

    result = tuple[str, ...]
    is_long = True
    scan: str
    prior_scans: dict[str, str]
    findings: Findings
    folder: str
    anonymous: bool
    radiomics: bool


@dataclass(frozen=True)
class Diagnose(Request):
    result = tuple[str, ...]


def request_line(request_id: int, request: Request | None) -> bytes:
    """A request, or with None its withdrawal."""
    kind = type(request).__name__ if request else CANCEL
    return to_line({"id": request_id, "kind": kind, "body": encode(request)})


def parse_request(kind: Any, body: Any) -> Request:
    for known in Request.__subclasses__():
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
