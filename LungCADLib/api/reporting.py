"""Export a results folder, and import exported DICOM as one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from LungCADLib.common.errors import ResultsError
from LungCADLib.findings.clinical import Context
from LungCADLib.findings.findings import Findings
from LungCADLib.inference.detection.lungs import lungs_if_any
from LungCADLib.reports.content import Report
from LungCADLib.reports.export import export_reports
from LungCADLib.scans.reading import read_scan
from LungCADLib.storage.results import check_replaceable, read_results, write_results
from LungCADLib.storage.stored_scans import scan_of


def report(
    folder: str | Path,
    *,
    anonymous: bool = False,
    radiomics: bool = False,
    context: Context | None = None,
    scans: Sequence[str | Path] = (),
) -> list[Path]:
    """Write the PDF, text, CSV and, for DICOM input, SEG and SR into a results folder.

    Args:
        anonymous: Leave the patient's identity out of the PDF, the text and the CSV.
        radiomics: Add every radiomic feature to the CSV.
        context: Adds to the stored clinical context, for these reports only.
        scans: Where scans that have moved are now.
    """
    stored = read_results(folder)
    findings = replace(stored.findings, context=stored.findings.context.updated(context))
    scan = scan_of(findings, scans)
    if any(nodule.assessment is None for nodule in findings.nodules):  # saved just after an edit
        from LungCADLib.inference.models import Models
        from LungCADLib.inference.pipeline import with_missing_scores

        findings = with_missing_scores(findings, scan, Models.load())
    priors_hu = {prior.key: scan_of(prior.findings, scans).hu for prior in findings.priors}
    return export_reports(
        Report(findings, anonymous),
        Path(folder),
        scan,
        priors_hu,
        radiomics=radiomics,
        of_stamp=stored.stamp,
    )


def import_dicom(
    scan: str | Path,
    sr: str | Path,
    seg: str | Path | None = None,
    output: str | Path | None = None,
    *,
    series: str | None = None,
) -> Findings:
    """Turn an SR and its SEG, as LungCAD exported them, back into findings on their scan."""
    from LungCADLib.reports.dicom_import import import_findings

    for path in filter(None, (sr, seg)):
        if not Path(path).is_file():
            raise ResultsError(f"There is no file {path}.")
    pixels = read_scan(scan, series=series)
    held = check_replaceable(output, pixels.pixel_hash, keeps=lambda held: False)
    findings = import_findings(
        Path(sr), Path(seg) if seg else None, pixels, lungs_if_any(pixels.hu)
    )
    if output is not None:
        write_results(findings, output, replacing=held.stamp if held else None)
    return findings
