"""Find again the scan that stored results were made on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from LungCADLib.common.errors import ResultsError, ScanError
from LungCADLib.findings.findings import Findings
from LungCADLib.scans.reading import find_scan
from LungCADLib.scans.scan import Scan


def scan_of(findings: Findings, elsewhere: Sequence[str | Path] = ()) -> Scan:
    """Read the findings' scan from one of the paths in `elsewhere`, or from where it was.

    Raises:
        ResultsError: None of these holds the very pixels that were analysed.
    """
    recorded = findings.source.path
    for path in elsewhere:
        if not Path(path).exists():
            raise ScanError(f"There is no file or folder {path}.")
    for path in filter(None, (*elsewhere, recorded)):
        if scan := find_scan(path, findings.source, findings.is_of):
            # Exports that refer to the images need the results to be on those images' own grid.
            return (
                scan
                if scan.source.grid.matches(findings.source.grid, 0.2)
                else replace(scan, frames=())
            )
    if not recorded:
        raise ResultsError("These results record no scan file. Give the scan with --scan.")
    fault = "is not the one that was analysed" if Path(recorded).exists() else "is missing"
    others = (
        ", and --scan names no scan that matches"
        if elsewhere
        else ". If it has moved, give it with --scan"
    )
    raise ResultsError(f"The scan at {recorded} {fault}{others}.")
