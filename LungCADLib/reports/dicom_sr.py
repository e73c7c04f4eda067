"""sr.dcm: a TID 1500 measurement report, with a group for each nodule and one for the exam."""

from collections.abc import Iterator
from dataclasses import asdict

import highdicom
import pydicom
from highdicom import sr

from LungCADLib import __version__
from LungCADLib.common.rounding import rounded
from LungCADLib.findings.labels import outside_calibration
from LungCADLib.findings.nodule import Nodule, new_uid
from LungCADLib.imaging.measurement import Measurement
from LungCADLib.reports import dicom_codes as codes
from LungCADLib.reports.content import Report
from LungCADLib.reports.dicom_seg import segment_numbers
from LungCADLib.reports.dicom_sources import new_series, tracking_id
from LungCADLib.reports.quantities import Sizes, malignancy_percent
from LungCADLib.reports.wording import RESEARCH_USE

SERIES_NUMBER = 9002
DEVICE_UID = "2.25.190541375802640271863319458027713504967"
EXAM = "Exam"


def build_sr(
    report: Report, headers: list[pydicom.Dataset], seg: highdicom.seg.Segmentation | None
) -> sr.Comprehensive3DSR:
    groups = (
        [_nodule_group(report, nodule, seg, headers[0]) for nodule in report.findings.nodules]
        if seg
        else []
    )
    device = sr.DeviceObserverIdentifyingAttributes(DEVICE_UID, "LungCAD", codes.MANUFACTURER)
    content = sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DEVICE, device)),
        codes.CT,
        [*groups, _exam_group(report)],
    )
    document = sr.Comprehensive3DSR(
        [*headers, *([seg] if seg else [])],
        content[0],
        is_complete=not report.unreviewed,
        is_final=not report.unreviewed,
        **new_series(report, "measurements", SERIES_NUMBER),
    )
    scheme = highdicom.coding_schemes.CodingSchemeIdentificationItem(
        codes.PRIVATE_SCHEME, "LungCAD's own codes"
    )
    document.CodingSchemeIdentificationSequence = [scheme]
    return document


def _algorithm(report: Report) -> sr.AlgorithmIdentification:
    return sr.AlgorithmIdentification(
        "LungCAD",
        __version__,
        [f"{name}={version}" for name, version in report.findings.models.items()],
    )


def _nodule_group(
    report: Report, nodule: Nodule, seg: highdicom.seg.Segmentation, source: pydicom.Dataset
) -> sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    words: list[tuple[sr.CodedConcept, str | None]] = [
        (codes.TYPE, nodule.type),
        (codes.REVIEW, nodule.review),
        (codes.BENIGN_FEATURE, nodule.reader.benign_feature),
    ]
    if verdict := report.advice.category_of(nodule.id):
        words.append((codes.private_value(report.advice.leading), verdict.label))
    measurements = list(_sizes(nodule.whole, of_core=False))
    measurements += _sizes(nodule.solid_core, of_core=True) if nodule.solid_core else []
    group = sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(report.timeline.tracking_uid(nodule), tracking_id(nodule.id)),
        referenced_segment=sr.ReferencedSegment(
            seg.SOPClassUID,
            seg.SOPInstanceUID,
            segment_numbers(report)[nodule.id],
            source_series=sr.SourceSeriesForSegmentation(source.SeriesInstanceUID),
        ),
        finding_type=codes.NODULE,
        finding_sites=[
            sr.FindingSite(*codes.SITES[nodule.lobe]) if nodule.lobe else sr.FindingSite(codes.LUNG)
        ],
        algorithm_id=_algorithm(report),
        measurements=[*measurements, *_scores(report, nodule)],
        qualitative_evaluations=[
            sr.QualitativeEvaluation(name, codes.private_value(word))
            for name, word in words
            if word
        ],
    )
    _add_text(group, codes.OUTSIDE_CALIBRATION, outside_calibration(report.findings, nodule))
    _add_text(group, codes.COMMENT, [nodule.reader.note])
    return group


def _sizes(measured: Measurement, *, of_core: bool) -> Iterator[sr.Measurement]:
    for name, value in asdict(Sizes.of(measured)).items():
        *concepts, unit = codes.SIZES[name]
        derivation = codes.MEAN if name.startswith("mean") else None
        yield sr.Measurement(concepts[of_core], float(value), unit, derivation=derivation)


def _scores(report: Report, nodule: Nodule) -> list[sr.Measurement]:
    assert nodule.assessment is not None
    change = report.timeline.latest_change(nodule)
    vdt_days = change.volume.vdt_days if change and change.volume.is_growth else None
    scores = [
        (codes.PROBABILITY_OF_CANCER, malignancy_percent(report.findings, nodule), codes.PERCENT),
        (codes.DOUBLING_TIME, vdt_days and rounded(vdt_days), codes.DAYS),
        (codes.MODEL_SCORE, rounded(nodule.assessment.malignancy, 8), codes.NO_UNITS),
        (codes.SUSPICION, rounded(nodule.assessment.suspicion, 3), codes.NO_UNITS),
        (codes.SPICULATION, rounded(nodule.assessment.spiculation, 3), codes.NO_UNITS),
        (codes.DETECTION_SCORE, rounded(nodule.detection_score, 3), codes.NO_UNITS),
    ]
    return [
        sr.Measurement(name, float(value), unit)
        for name, value, unit in scores
        if value is not None
    ]


def _exam_group(report: Report) -> sr.MeasurementsAndQualitativeEvaluations:
    advice = report.advice
    words = [(codes.REPORT_STATUS, report.status), (codes.ANALYSIS, report.findings.status)]
    words += [(codes.private_value(name), verdict.label) for name, verdict in advice.exam.items()]
    group = sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(new_uid(), EXAM),
        algorithm_id=_algorithm(report),
        finding_sites=[sr.FindingSite(codes.LUNG)],
        qualitative_evaluations=[
            sr.QualitativeEvaluation(name, codes.private_value(word)) for name, word in words
        ],
    )
    _add_text(group, codes.IMPRESSION, report.impression())
    _add_text(group, codes.WARNING, report.timeline.warnings)
    _add_text(group, codes.SCORE_BASIS, [report.findings.score_basis])
    _add_text(group, codes.COMMENT, [RESEARCH_USE])
    return group


def _add_text(group: sr.ContentSequence, name: sr.CodedConcept, texts: list[str]) -> None:
    for text in filter(str.strip, texts):
        group[0].ContentSequence.append(
            sr.TextContentItem(name, text.replace("\t", " "), "CONTAINS")
        )
