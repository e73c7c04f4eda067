"""Write every report of one scan's findings, all of them or none."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from LungCADLib.common.errors import ResultsError
from LungCADLib.findings.findings import Findings
from LungCADLib.findings.nodule import Nodule
from LungCADLib.imaging.geometry import Volume
from LungCADLib.inference.malignancy.radiomics import radiomic_features
from LungCADLib.reports.content import Report
from LungCADLib.reports.pdf import report_pdf
from LungCADLib.reports.spreadsheet import Row, nodules_csv
from LungCADLib.reports.text import report_text
from LungCADLib.scans.dicom_files import Frame, tolerating_bad_values
from LungCADLib.scans.scan import Scan
from LungCADLib.storage.ownership import CSV_FILE, PDF_FILE, SEG_FILE, SR_FILE, TEXT_FILE
from LungCADLib.storage.results import write_reports


def export_reports(
    report: Report,
    folder: Path,
    scan: Scan,
    priors_hu: Mapping[str, Volume],
    *,
    radiomics: bool = False,
    of_stamp: str,
) -> list[Path]:
    """Returns the files written.

    Args:
        priors_hu: Each prior's scan, by the prior's key.
        of_stamp: The stamp of the folder that holds the report's findings.
    """
    report.check_is_settled()

    def features(findings: Findings, nodule: Nodule) -> Row:
        hu = scan.hu if findings is report.findings else priors_hu[findings.key]
        return dict(radiomic_features(nodule.whole.outline, hu)) if radiomics else {}

    # In memory, so that a kill during this slow part leaves nothing that names the patient.
    reports = {
        PDF_FILE: report_pdf(report, scan.hu, priors_hu),
        TEXT_FILE: report_text(report).replace("\n", os.linesep).encode(),
        CSV_FILE: nodules_csv(report, features),
    }
    if scan.frames:
        reports |= _dicom_files(report, scan.frames)
    return write_reports(reports, folder, of_stamp=of_stamp)


def _dicom_files(report: Report, frames: Sequence[Frame]) -> dict[str, bytes]:
    from LungCADLib.reports.dicom_seg import build_seg
    from LungCADLib.reports.dicom_sources import encoded, usable_headers
    from LungCADLib.reports.dicom_sr import build_sr

    with tolerating_bad_values():
        headers = usable_headers(frames)
        if "FrameOfReferenceUID" not in headers[0]:
            raise ResultsError(
                "The images lack a Frame of Reference UID, without which no SEG can refer to them."
            )
        seg = build_seg(report, frames, headers) if report.findings.nodules else None
        files = {SEG_FILE: encoded(seg)} if seg else {}
        return files | {SR_FILE: encoded(build_sr(report, headers, seg))}
