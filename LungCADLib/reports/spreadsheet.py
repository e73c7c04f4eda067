"""nodules.csv: a row for each nodule at each time point."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, fields

from LungCADLib.common.rounding import rounded
from LungCADLib.findings.findings import Findings
from LungCADLib.findings.labels import outside_calibration, risk_band
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.timeline import Change
from LungCADLib.findings.updated_estimate import UpdatedEstimate
from LungCADLib.reports import growth_wording, wording
from LungCADLib.reports.content import Report
from LungCADLib.reports.quantities import Sizes, malignancy_percent

Row = dict[str, object]
# Gives further columns for a nodule of this scan or of a prior.
ExtraColumns = Callable[[Findings, Nodule], Row]

SIZES = [field.name for field in fields(Sizes)]
FIRST_COLUMNS = [
    "id",
    "time_point",
    "date",
    "id_in_that_scan",
    *SIZES,
    "malignancy_percent",
    "type",
]
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def csv_bytes(rows: Iterable[Row], first_columns: Iterable[str] = ()) -> bytes:
    """With the byte-order mark that tells Excel it is UTF-8. Text can never run as a formula."""
    rows = list(rows)
    text = io.StringIO()
    writer = csv.DictWriter(
        text, list(dict.fromkeys([*first_columns, *(key for row in rows for key in row)]))
    )
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in row.items()} for row in rows)
    return text.getvalue().encode("utf-8-sig")


def nodules_csv(report: Report, extra: ExtraColumns = lambda findings, nodule: {}) -> bytes:
    findings, patient = report.findings, report.findings.source.patient
    exam: Row = (
        {} if report.options.anonymous else {"patient_id": patient.id, "patient_name": patient.name}
    )
    exam |= {
        "report_status": report.status,
        "scan_result": wording.scan_result(findings),
        "exam_category": report.category_line(),
        "warnings": " ".join(report.timeline.warnings),
        "software": report.software,
        "recommendation": str(report.recommendation),
        "due_date": due_dates[1] if (due_dates := report.recommendation.due_dates) else None,
        "finalised_by": report.signature and report.signature.reader,
        "finalised_at": report.signature and report.signature.time.isoformat(timespec="seconds"),
    }
    rows = [row | exam | extra(owner, nodule) for row, owner, nodule in _rows(report)]
    if not rows and (exam["warnings"] or not findings.covers_the_lungs):
        rows = [exam]  # a bare header would read as a clean scan
    return csv_bytes(rows, FIRST_COLUMNS)


def _rows(report: Report) -> Iterator[tuple[Row, Findings, Nodule]]:
    findings, timeline = report.findings, report.timeline
    for nodule in findings.nodules:
        same = {"id": nodule.id, "tracking_uid": timeline.tracking_uid(nodule)}
        latest = timeline.latest_change(nodule)
        row = (
            _measured(findings, nodule, "current")
            | same
            | {"change": growth_wording.follow_up_text(timeline, nodule)}
        )
        row |= _updated(timeline.updated_estimate(nodule)) | (_growth(latest) if latest else {})
        yield row | _advice(report, nodule), findings, nodule
        for change in timeline.changes(nodule):
            yield (
                _measured(change.prior, change.earlier, "prior") | same,
                change.prior,
                change.earlier,
            )
    for nodule, follow_up in timeline.unpaired_in_latest_prior():
        assert timeline.latest_prior is not None
        prior = timeline.latest_prior.findings
        yield (
            _measured(prior, nodule, "prior")
            | {"tracking_uid": nodule.tracking_uid, "change": follow_up},
            prior,
            nodule,
        )


def _measured(findings: Findings, nodule: Nodule, time_point: str) -> Row:
    core = asdict(Sizes.of(nodule.solid_core)) if nodule.solid_core else dict.fromkeys(SIZES)
    return {
        "time_point": time_point,
        "date": findings.source.acquisition.date,
        "id_in_that_scan": nodule.id,
        **asdict(Sizes.of(nodule.whole)),
        "malignancy_percent": malignancy_percent(findings, nodule),
        "type": nodule.type,
        "risk_band": risk_band(findings, nodule),
        "outside_calibration": ", ".join(outside_calibration(findings, nodule)),
        "outside_model_range": nodule.is_mass,
        **{f"core_{name}": value for name, value in core.items()},
        **{
            f"center_lps_{axis}_mm": rounded(value, 2)
            for axis, value in zip("xyz", nodule.center_lps_mm, strict=True)
        },
        "lobe": nodule.lobe,
        "series_number": findings.source.acquisition.series_number,
        "image_number": findings.source.image_number_at(nodule.center_lps_mm),
        "detection_score": rounded(nodule.detection_score, 3),
        "may_hold_calcium": nodule.whole.may_hold_calcium,
        "benign_feature": nodule.reader.benign_feature,
        "spiculated": nodule.reader.spiculated,
        "review": nodule.review,
        "origin": nodule.origin,
        "note": nodule.reader.note,
        "rank": findings.ranks.get(nodule.id),
        "malignancy_estimate": wording.risk_word(findings, nodule),
        "suggestions": "; ".join(findings.suggestions(nodule)),
    }


def _updated(updated: UpdatedEstimate | None) -> Row:
    if updated is None:
        return {}
    return {
        "unvalidated_malignancy_with_follow_up_percent": rounded(100 * updated.probability, 3),
        "follow_up_likelihood_ratio": rounded(updated.course.likelihood_ratio, 2),
    }


def _growth(change: Change) -> Row:
    volume = change.volume
    numbers = {
        "volume_change_mm3": (volume.change_mm3, 0),
        "growth_percent_of_earlier_volume": (volume.percent, 0),
        "growth_percent_of_later_volume": (volume.percent_of_later, 0),
        "vdt_days": (change.vdt_days, 0),
        "mass_change_percent": (change.mass_percent, 0),
        "mass_doubling_days": (change.mass_doubling_days, 0),
        "reciprocal_doubling_time_per_year": (volume.doublings_per_year, 2),
        "malignancy_change_points": (change.malignancy and 100 * change.malignancy, 3),
        "darcy_thompson_research_index": (change.darcy_thompson if change.scores else None, 3),
    }
    if not change.outlines_agree:
        return {"interval_days": volume.days}
    return {
        "interval_days": volume.days,
        "diameter_change_mm": change.diameter_mm,
        **{
            name: None if value is None else rounded(value, places)
            for name, (value, places) in numbers.items()
        },
        "nelson_growcat": change.nelson_category,
        "within_measurement_error": change.within_error,
        "vdt_advisory_because": ", ".join(change.differences),
    }


def _advice(report: Report, nodule: Nodule) -> Row:
    if not (given := report.advice.nodules.get(nodule.id)):
        return {}
    labels: Row = {_column_name(name): one.label for name, one in given.verdicts.items()}
    return labels | {
        f"{_column_name(name)}_percent": risk.probability and rounded(100 * risk.probability, 3)
        for name, risk in given.risks.items()
    }


def _column_name(title: str) -> str:
    return re.sub("[ -]", "_", title.lower())


def _inert(value: object) -> object:
    is_formula = isinstance(value, str) and (
        value.startswith(FORMULA_STARTS) or value.lstrip().startswith("=")
    )
    return f"'{value}" if is_formula else value
