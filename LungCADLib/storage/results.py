"""A results folder. Its reports are always those of its findings."""

import datetime
import shutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from LungCADLib.common.errors import ResultsError
from LungCADLib.findings.findings import Findings
from LungCADLib.storage.atomic import PARTIAL_PREFIX, recover, staged
from LungCADLib.storage.findings_json import dump_findings, parse_findings
from LungCADLib.storage.ownership import (
    EXPORT_FILES,
    MANIFEST_FILE,
    SEGMENTATION_FILE,
    TEXT_FILE,
    check_writable,
    digest_of,
    own_files,
    write_manifest,
)
from LungCADLib.storage.segmentation import write_segmentation

FINDINGS_FILE = "findings.json"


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
    return Stored(parse_findings(content, str(path)), digest_of(content))


def load(folder: str | Path) -> Findings:
    """The findings of a results folder."""
    return read_results(folder).findings


def results_folders_in(root: Path) -> list[Path]:
    """At any depth, less what a killed write has left."""
    found = (file.parent for file in sorted(root.rglob(FINDINGS_FILE)))
    return [one for one in found if PARTIAL_PREFIX not in str(one.relative_to(root))]


def stamp_of(findings: Findings) -> str:
    """The stamp of a folder to which these findings were written."""
    return digest_of(dump_findings(findings).encode())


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
    if not same_scan and own_files(Path(folder)).keys() & EXPORT_FILES:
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

    Reports of other findings leave it: a final one for a subfolder, and a preliminary one for good.

    Args:
        replacing: The stamp of the findings that the folder is expected to hold, if any.

    Raises:
        ResultsError: The folder holds other findings than those or someone's file of the same
            name, or cannot be written.
    """
    folder = Path(folder)
    content = dump_findings(findings).encode()
    recover(folder)
    own = own_files(folder)
    check_writable(folder, [SEGMENTATION_FILE], own)
    outdated = own.keys() & EXPORT_FILES if digest_of(content) != replacing else set()
    with staged(folder, last=FINDINGS_FILE, removing=outdated) as scratch:
        write_segmentation(findings, scratch / SEGMENTATION_FILE)
        if _stamp_in(folder) not in (None, replacing):
            cause = (
                "has changed since it was opened" if replacing else "already holds other results"
            )
            raise ResultsError(f"{folder} {cause}. Nothing was written; choose another folder.")
        _keep_if_final(folder, outdated, scratch)
        write_manifest(scratch, {name: own[name] for name in own.keys() - outdated})
        (scratch / FINDINGS_FILE).write_bytes(content)
    return digest_of(content)


def write_reports(reports: Mapping[str, bytes], folder: Path, *, of_stamp: str) -> list[Path]:
    """Replace a folder's reports by these, which are by file name, all of them or none.

    Args:
        of_stamp: The stamp of the findings that they report.
    """
    recover(folder)
    own = own_files(folder)
    check_writable(folder, reports, own)
    before = own.keys() & EXPORT_FILES  # with any SEG that is not written again
    with staged(folder, last=MANIFEST_FILE, removing=before) as scratch:
        if _stamp_in(folder) != of_stamp:
            raise ResultsError(f"The findings in {folder} have changed meanwhile. Report again.")
        for name, content in reports.items():
            (scratch / name).write_bytes(content)
        write_manifest(scratch, {name: own[name] for name in own.keys() - before})
    return [folder / name for name in reports]


def _keep_if_final(folder: Path, reports: Collection[str], scratch: Path) -> None:
    """Someone may have acted on it. One whose text is gone counts as final."""
    if not reports or (
        TEXT_FILE in reports and (folder / TEXT_FILE).read_bytes().startswith(b"PRELIMINARY")
    ):
        return
    now = datetime.datetime.now()
    kept = scratch / f"superseded-{now:%Y-%m-%d-%H%M%S-%f}"
    kept.mkdir()
    for name in reports:
        copy = shutil.copy2(folder / name, kept / f"superseded-{name}")
        if name == TEXT_FILE:
            notice = f"SUPERSEDED on {now:%Y-%m-%d at %H:%M}: the findings have changed.\n\n"
            Path(copy).write_bytes(notice.encode() + (folder / name).read_bytes())


def _stamp_in(folder: Path) -> str | None:
    path = folder / FINDINGS_FILE
    return digest_of(path.read_bytes()) if path.exists() else None
