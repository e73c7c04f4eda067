"""Write every report of one scan's findings, all of them or none."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from LungCADLib.errors import ResultsError
from LungCADLib.findings import Findings, Nodule
from LungCADLib.malignancy.radiomics import radiomic_features
from LungCADLib.reports.content import Report
from LungCADLib.reports.pdf import report_pdf
from LungCADLib.reports.spreadsheet import Row, nodules_csv
from LungCADLib.reports.text import report_text
from LungCADLib.scans.dicom_files import Frame, tolerating_bad_values
from LungCADLib.scans.geometry import Volume
from LungCADLib.scans.scan import Scan
from LungCADLib.storage.atomic import staged
from LungCADLib.storage.results import (
    CSV_FILE,
    EXPORT_FILES,
    PDF_FILE,
    SEG_FILE,
    SR_FILE,
    TEXT_FILE,
)


def export_reports(
    report: Report,
    folder: Path,
    scan: Scan,
    priors_hu: Mapping[str, Volume],
    *,
    radiomics: bool = False,
) -> list[Path]:
    """Returns the files written. `priors_hu` holds each prior's scan, by the prior's key."""
    report.check_is_settled()

    def features(findings: Findings, nodule: Nodule) -> Row:
        hu = scan.hu if findings is report.findings else priors_hu[findings.key]
        return dict(radiomic_features(nodule.whole.outline, hu)) if radiomics else {}

    with staged(folder) as scratch:
        (scratch / PDF_FILE).write_bytes(report_pdf(report, scan.hu, priors_hu))
        (scratch / TEXT_FILE).write_text(report_text(report), encoding="utf-8")
        (scratch / CSV_FILE).write_bytes(nodules_csv(report, features))
        if scan.frames:
            _write_dicom(report, scan.frames, scratch)
        written = [name for name in EXPORT_FILES if (scratch / name).exists()]
    for name in set(EXPORT_FILES) - set(written):
        (folder / name).unlink(missing_ok=True)  # an earlier SEG of nodules since rejected
    return [folder / name for name in written]


def _write_dicom(report: Report, frames: Sequence[Frame], folder: Path) -> None:
    from LungCADLib.reports.dicom_seg import build_seg
    from LungCADLib.reports.dicom_sources import save, usable_headers
    from LungCADLib.reports.dicom_sr import build_sr

    with tolerating_bad_values():
        headers = usable_headers(frames)
        if "FrameOfReferenceUID" not in headers[0]:
            raise ResultsError(
                "The images lack a Frame of Reference UID, without which no SEG can refer to them."
            )
        seg = build_seg(report, frames, headers) if report.findings.nodules else None
        if seg:
            save(seg, folder / SEG_FILE)
        save(build_sr(report, headers, seg), folder / SR_FILE)
