"""Export a results folder, and import exported DICOM as one."""

from collections.abc import Sequence
from pathlib import Path

from LungCADLib.api.completing import Completer, ModelsLike
from LungCADLib.common.errors import ResultsError
from LungCADLib.findings.clinical import Context
from LungCADLib.findings.findings import Findings
from LungCADLib.findings.from_findings import record_of
from LungCADLib.reports.content import Report
from LungCADLib.reports.export import export_reports
from LungCADLib.scans.reading import read_scan
from LungCADLib.storage.results import held_in, in_place_of, read_results, saved, write_results


def report(
    folder: str | Path,
    *,
    anonymous: bool = False,
    radiomics: bool = False,
    context: Context | None = None,
    scans: Sequence[str | Path] = (),
    models: ModelsLike = None,
) -> list[Path]:
    """Write the PDF, text, CSV and, for DICOM input, SEG and SR into a results folder.

    Args:
        anonymous: Leave the patient's identity out of the PDF, the text and the CSV.
        radiomics: Add every radiomic feature to the CSV.
        context: Adds to the stored clinical context.
        scans: Where scans that have moved are now.
        models: The site's model folder, for results that were saved before they were all scored.
    """
    stored, completer = read_results(folder), Completer(models, scans)
    record = completer.completed(stored.record.stating(context))
    scan = completer.file_of(record).scan
    priors_hu = {prior.key: completer.file_of(prior.record).hu for prior in record.priors}
    stamp = stored.stamp
    if record != stored.record:  # the reports are always those of the findings beside them
        stamp = write_results(record, folder, replacing=stamp)
    return export_reports(
        Report(record.findings, anonymous),
        Path(folder),
        scan,
        priors_hu,
        radiomics=radiomics,
        of_stamp=stamp,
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
    from LungCADLib.inference.detection.lungs import lungs_if_any
    from LungCADLib.reports.dicom_import import import_findings

    for path in filter(None, (sr, seg)):
        if not Path(path).is_file():
            raise ResultsError(f"There is no file {path}.")
    pixels = read_scan(scan, series=series)
    held = held_in(output)
    findings = import_findings(
        Path(sr), Path(seg) if seg else None, pixels, lungs_if_any(pixels.hu)
    )
    return saved(in_place_of(held, record_of(findings)), output, held)
