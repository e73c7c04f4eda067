"""sr.dcm: a TID 1500 measurement report, with a group for each nodule.

Slicer and QuantitativeReporting name a table's columns after the first group's measurements, fill
them by position, and match groups to segments by order. So every group has the same measurements,
the groups follow the segments, and what concerns the whole exam stands outside them.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict
from decimal import Decimal
from typing import Any

import highdicom
from highdicom import sr

from LungCADLib import __version__
from LungCADLib.common.rounding import rounded
from LungCADLib.findings.clinical import NoduleType, stated_fields
from LungCADLib.findings.labels import outside_calibration
from LungCADLib.findings.nodule import Nodule, new_uid
from LungCADLib.imaging.measurement import Measurement
from LungCADLib.reports import dicom_codes as codes
from LungCADLib.reports import growth_wording, prose, wording
from LungCADLib.reports.content import Report
from LungCADLib.reports.dicom_fields import container, text_item
from LungCADLib.reports.dicom_seg import in_segment_order
from LungCADLib.reports.dicom_sources import Sources, long_string, new_series, tracking_id
from LungCADLib.reports.quantities import Sizes, malignancy_percent

DEVICE_UID = "2.25.190541375802640271863319458027713504967"
# What only some nodules have: its unit, and the measurement whose property it then becomes.
OPTIONAL = {
    codes.PROBABILITY_OF_CANCER: (codes.PERCENT, codes.MODEL_SCORE),
    codes.DOUBLING_TIME: (codes.DAYS, codes.SIZES["volume_mm3"][0]),
}
Group = sr.VolumetricROIMeasurementsAndQualitativeEvaluations


def build_sr(
    report: Report, sources: Sources, seg: highdicom.seg.Segmentation | None
) -> sr.ComprehensiveSR:
    nodules = in_segment_order(report)
    columns = [name for name in OPTIONAL if all(name in _optional(report, one) for one in nodules)]
    groups: list[Any] = [
        _nodule_group(report, nodule, _segment(seg, number, sources), columns)
        for number, nodule in enumerate(nodules, 1)
        if seg
    ]
    device = sr.DeviceObserverIdentifyingAttributes(DEVICE_UID, "LungCAD", codes.MANUFACTURER)
    content = sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DEVICE, device)),
        codes.CT,
        groups or [_empty_group(report)],
    )[0]
    content.ContentSequence.append(_exam(report))
    signature = report.signature
    # Not the 3D class: fewer archives take it, and Slicer's sender does not offer it.
    document = sr.ComprehensiveSR(
        [*sources.headers, *([seg] if seg else [])],
        content,
        is_complete=bool(signature),
        is_final=bool(signature),
        is_verified=bool(signature),
        verifying_observer_name=long_string(signature.reader) if signature else None,
        verifying_organization=long_string(report.options.site_name) or "Not stated",
        **new_series(report, "measurements"),
    )
    if signature:
        document.VerifyingObserverSequence[
            0
        ].VerificationDateTime = f"{signature.time:%Y%m%d%H%M%S%z}"
    scheme = highdicom.coding_schemes.CodingSchemeIdentificationItem(
        codes.PRIVATE_SCHEME, "LungCAD's own codes"
    )
    document.CodingSchemeIdentificationSequence = [scheme]
    return document


def _segment(
    seg: highdicom.seg.Segmentation, number: int, sources: Sources
) -> sr.ReferencedSegment:
    series = sr.SourceSeriesForSegmentation(sources.headers[0].SeriesInstanceUID)
    return sr.ReferencedSegment(seg.SOPClassUID, seg.SOPInstanceUID, number, source_series=series)


def _nodule_group(
    report: Report,
    nodule: Nodule,
    segment: sr.ReferencedSegment,
    columns: Collection[sr.CodedConcept],
) -> Group:
    assert nodule.assessment is not None
    findings, triage = report.findings, report.triage
    item = triage.item(nodule)
    words: list[tuple[sr.CodedConcept, str | None]] = [
        (codes.TYPE, nodule.type),
        (codes.REVIEW, nodule.review),
        (codes.BENIGN_FEATURE, nodule.reader.benign_feature),
        (codes.CHANGE, growth_wording.follow_up_text(report.timeline, nodule)),
    ]
    if triage.has_categories and not item.is_infection:
        words.append((codes.private_value(triage.guideline), item.verdict.label))
    group = Group(
        sr.TrackingIdentifier(report.timeline.tracking_uid(nodule), tracking_id(nodule.id)),
        referenced_segment=segment,
        finding_type=codes.NODULE,
        finding_sites=[
            sr.FindingSite(*codes.SITES[nodule.lobe]) if nodule.lobe else sr.FindingSite(codes.LUNG)
        ],
        algorithm_id=_algorithm(report),
        measurements=_measurements(report, nodule, columns),
        qualitative_evaluations=[
            sr.QualitativeEvaluation(name, codes.private_value(word))
            for name, word in words
            if word
        ],
    )
    signs = tuple(dict.fromkeys([*nodule.assessment.signs, *findings.signs(nodule)]))
    assessed = _picked(nodule.assessment, "type", "lobe", "in_lingula") | {"signs": signs}
    history = _picked(nodule, "origin", "core_edited", "outline_uncertain", "segmented_lobe")
    group[0].ContentSequence.extend(
        [
            *_texts(codes.OUTSIDE_CALIBRATION, outside_calibration(findings, nodule)),
            *_texts(codes.COMMENT, [nodule.reader.note]),
            *container(codes.STATED, stated_fields(nodule.reader) | {"note": None}),
            *container(codes.ASSESSED, assessed),
            *container(codes.HISTORY, history),
        ]
    )
    return group


def _measurements(
    report: Report, nodule: Nodule, columns: Collection[sr.CodedConcept]
) -> list[sr.Measurement]:
    assert nodule.assessment is not None
    solid = nodule.whole if nodule.type is NoduleType.SOLID else nodule.solid_core
    scores = {
        codes.MODEL_SCORE: rounded(nodule.assessment.malignancy, 8),
        codes.SUSPICION: rounded(nodule.assessment.suspicion, 3),
        codes.SPICULATION: rounded(nodule.assessment.spiculation, 3),
        codes.DETECTION_SCORE: rounded(nodule.detection_score, 3),
    }
    optional = _optional(report, nodule)
    measurements = [
        *_sizes(nodule.whole, codes.SIZES),
        *_sizes(solid, codes.SOLID_SIZES),
        *(sr.Measurement(name, float(optional.pop(name)), OPTIONAL[name][0]) for name in columns),
        *(sr.Measurement(name, float(value), codes.NO_UNITS) for name, value in scores.items()),
    ]
    for name, value in optional.items():
        unit, parent = OPTIONAL[name]
        item = next(one[0] for one in measurements if one.name == parent)
        item.ContentSequence = [sr.NumContentItem(name, float(value), unit, None, "HAS PROPERTIES")]
    return measurements


def _optional(report: Report, nodule: Nodule) -> dict[sr.CodedConcept, Decimal]:
    change = report.timeline.latest_change(nodule)
    values = {
        codes.PROBABILITY_OF_CANCER: malignancy_percent(report.findings, nodule),
        codes.DOUBLING_TIME: rounded(change.vdt_days) if change and change.vdt_days else None,
    }
    return {name: value for name, value in values.items() if value is not None}


def _sizes(measured: Measurement | None, concepts: codes.Concepts) -> Iterator[sr.Measurement]:
    """Zeros for the solid part of a nodule that has none."""
    sizes = asdict(Sizes.of(measured)) if measured else dict.fromkeys(concepts, 0)
    for name, (concept, unit) in concepts.items():
        # Slicer names a column after its derivation, so only the whole nodule's means have one.
        derivation = codes.MEAN if name.startswith("mean") and concepts is codes.SIZES else None
        yield sr.Measurement(concept, float(sizes[name]), unit, derivation=derivation)


def _empty_group(report: Report) -> sr.MeasurementsAndQualitativeEvaluations:
    """Slicer cannot load a report without a group, and shows this one's name as its only row."""
    return sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(new_uid(), " ".join(wording.scan_result(report.findings).split())),
        algorithm_id=_algorithm(report),
        finding_sites=[sr.FindingSite(codes.LUNG)],
    )


def _exam(report: Report) -> sr.ContainerContentItem:
    findings, triage = report.findings, report.triage
    words = [(codes.REPORT_STATUS, report.status), (codes.ANALYSIS, findings.status)]
    if triage.category:
        words.append((codes.private_value(triage.guideline), triage.category))
    due_dates, date = report.recommendation.due_dates, findings.source.acquisition.date
    searched = _picked(findings, "failure", "min_score", "default_min_score")
    signed = report.signature
    exam = sr.ContainerContentItem(codes.EVALUATIONS, False, relationship_type="CONTAINS")
    items = [
        *(sr.CodeContentItem(name, codes.private_value(word), "CONTAINS") for name, word in words),
        *_texts(codes.FINDING, prose.findings_paragraphs(triage, triage.described)),
        *_texts(codes.IMPRESSION, report.impression()[:-1]),
        *_texts(codes.RECOMMENDATION, [str(report.recommendation)]),
        *(sr.DateContentItem(codes.DUE_DATE, last, "CONTAINS") for last in (due_dates or ())[1:]),
        *_texts(codes.WARNING, report.timeline.warnings),
        *_texts(codes.SCORE_BASIS, [findings.score_basis]),
        *_texts(codes.COMMENT, [wording.RESEARCH_USE]),
        *container(codes.STATED, stated_fields(findings.context)),
        *container(codes.DATED, {"date": date if date != findings.recorded_date else None}),
        *container(codes.SEARCHED, searched),
        *container(codes.FINALISED, _picked(signed, "fingerprint", "guideline") if signed else {}),
        *container(
            codes.ASSESSED, asdict(findings.scan_evidence) if findings.scan_evidence else {}
        ),
    ]
    exam.ContentSequence = sr.ContentSequence(items)
    return exam


def _algorithm(report: Report) -> sr.AlgorithmIdentification:
    versions = [f"{name}={version}" for name, version in report.findings.models.items()]
    return sr.AlgorithmIdentification("LungCAD", __version__, versions)


def _picked(holder: object, *names: str) -> dict[str, object]:
    return {name: getattr(holder, name) for name in names}


def _texts(name: sr.CodedConcept, texts: Iterable[str]) -> list[sr.TextContentItem]:
    return [text_item(name, text) for text in texts if text.strip()]
