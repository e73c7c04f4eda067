"""Read LungCAD's own SEG and SR back as a record, so that a prior can come from the archive.

Those of release 0.1.0 have the exam in a measurement group, no cores in the SEG, and of the
reader's statements only the benign feature and the note.
"""

import datetime
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import highdicom
import pydicom
from highdicom import sr
from pydicom import valuerep

from LungCADLib.common.errors import ResultsError
from LungCADLib.findings import ranking
from LungCADLib.findings.clinical import BenignFeature, Context, NoduleType, ReaderInput, Sign
from LungCADLib.findings.decisions import Decisions
from LungCADLib.findings.findings import Findings, ScanEvidence, Signature, Status
from LungCADLib.findings.from_findings import record_of
from LungCADLib.findings.nodule import Assessment, Nodule, Origin, Review
from LungCADLib.findings.record import Record
from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.imaging.geometry import AXIAL_AXES, Volume
from LungCADLib.imaging.measurement import Measurement, measure, solid_core
from LungCADLib.imaging.outline import FULL, Outline
from LungCADLib.reports import dicom_codes as codes
from LungCADLib.reports.dicom_exact import attached_to, exact_measurement, with_exact_scores
from LungCADLib.reports.dicom_fields import values_in
from LungCADLib.reports.dicom_seg import frames_of
from LungCADLib.reports.dicom_sources import tracking_id
from LungCADLib.scans.dicom_files import tolerating_bad_values
from LungCADLib.scans.scan import Scan

Group = sr.VolumetricROIMeasurementsAndQualitativeEvaluations
Items = Sequence[Any]
Numbers = dict[str, float]  # by the code of their concept


def import_record(sr_path: Path, seg_path: Path | None, scan: Scan, lungs: Lungs | None) -> Record:
    """Raises `ResultsError` unless the files are ours, belong together and were made on `scan`."""
    try:
        with tolerating_bad_values():
            document = _document(sr_path, scan)
            content = sr.MeasurementReport.from_sequence([document])
            groups: list[Any] = content.get_volumetric_roi_measurement_groups()
            segments = _Segments(_seg(sr_path, seg_path, groups), scan) if groups else None
            nodules = [_nodule(group, segments) for group in groups if segments]
        first_group = (groups or content.get_image_measurement_groups())[0][0].ContentSequence
        holders = [one for one in content[0].ContentSequence if one.name == codes.EVALUATIONS]
        exam = (holders or content.get_image_measurement_groups()[0])[0].ContentSequence
        evidence = values_in(exam, codes.ASSESSED, ScanEvidence)
        findings = Findings(
            scan.source,
            scan.pixel_hash,
            Status(_words(exam)[codes.ANALYSIS.value]),
            lungs=lungs,
            all_nodules=_without_repeated_signs(sorted(nodules, key=lambda one: one.id)),
            models=dict(
                one.split("=", 1) for one in _texts(first_group, codes.ALGORITHM_PARAMETERS)
            ),
            score_basis="".join(_texts(exam, codes.SCORE_BASIS)),
            scan_evidence=ScanEvidence(**evidence) if evidence else None,
            context=Context(**values_in(exam, codes.STATED, Context)),
            **values_in(exam, codes.SEARCHED, Findings),
        )
        record = record_of(findings).stating(**values_in(exam, codes.DATED, Decisions))
        return record.with_decisions(
            replace(record.decisions, signature=_signature(document, exam))
        )
    except (
        pydicom.errors.InvalidDicomError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        EOFError,
        RuntimeError,  # highdicom's, for another kind of object
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise ResultsError(
            f"The SEG or SR is damaged, or is not LungCAD's ({type(error).__name__})."
        ) from error


def _document(sr_path: Path, scan: Scan) -> pydicom.Dataset:
    document = sr.srread(sr_path)
    if document.Manufacturer != codes.MANUFACTURER:
        raise ResultsError(f"{sr_path.name} was not written by LungCAD.")
    evidence = [
        *document.get("CurrentRequestedProcedureEvidenceSequence", []),
        *document.get("PertinentOtherEvidenceSequence", []),
    ]
    series = {one.SeriesInstanceUID for study in evidence for one in study.ReferencedSeriesSequence}
    if scan.source.acquisition.series_uid not in series:
        raise ResultsError(f"{sr_path.name} was made on another series than this scan.")
    return document


def _signature(document: pydicom.Dataset, exam: Items) -> Signature | None:
    """It holds again only if the findings come back as they were signed."""
    signed, observers = (
        values_in(exam, codes.FINALISED, Signature),
        document.get("VerifyingObserverSequence"),
    )
    if not (signed and observers and (time := valuerep.DT(observers[0].VerificationDateTime))):
        return None
    plain_time = datetime.datetime.fromisoformat(time.isoformat())
    return Signature(str(observers[0].VerifyingObserverName), plain_time, **signed)


def _seg(sr_path: Path, seg_path: Path | None, groups: Items) -> pydicom.Dataset:
    if seg_path is None:
        raise ResultsError(
            f"{sr_path.name} refers to a SEG, which holds the outlines. Give that too."
        )
    seg = highdicom.seg.segread(seg_path)
    referenced = {group.referenced_segment.referenced_sop_instance_uid for group in groups}
    if referenced != {seg.SOPInstanceUID}:
        raise ResultsError("The SEG is not the one that the SR refers to.")
    return seg


class _Segments:
    """A SEG's segments, by tracking ID."""

    def __init__(self, seg: pydicom.Dataset, scan: Scan) -> None:
        self._hu = scan.hu
        self._descriptions = {one.TrackingID: one for one in seg.SegmentSequence}
        self._masks: dict[int, Outline] = {}
        planes = pydicom.pixels.iter_pixels(seg)
        for (number, grid), plane in zip(frames_of(seg, scan.source.grid), planes, strict=True):
            upright = Volume(FULL * plane[None], grid).turned_towards(AXIAL_AXES)
            if part := Outline.trimmed(upright.values, upright.grid):
                self._masks[number] = self._masks.get(number, part).union(part)

    def whole(self, number: int, measured: Numbers) -> Measurement:
        return self._restored(tracking_id(number), measured, codes.SIZES)

    def core(self, nodule: Nodule, measured: Numbers) -> Measurement:
        if (name := tracking_id(nodule.id, of_core=True)) in self._descriptions:
            return self._restored(name, measured, codes.SOLID_SIZES)
        by_threshold = solid_core(nodule.whole.outline, self._hu).outline
        return self._as_reported(by_threshold, measured, codes.CORE_SIZES)

    def with_exact_scores(self, nodule: Nodule) -> Nodule:
        return with_exact_scores(nodule, attached_to(self._descriptions[tracking_id(nodule.id)]))

    def _restored(self, name: str, measured: Numbers, concepts: codes.Concepts) -> Measurement:
        description = self._descriptions[name]
        if exact := attached_to(description):
            return exact_measurement(exact, self._hu)
        return self._as_reported(self._masks[description.SegmentNumber], measured, concepts)

    def _as_reported(
        self, mask: Outline, measured: Numbers, concepts: codes.Concepts
    ) -> Measurement:
        """A binary mask has lost the fractions that it was measured with, so the SR's sizes lead."""
        reported = {name: measured[concept.value] for name, (concept, _) in concepts.items()}
        found = measure(mask.with_volume(reported["volume_mm3"], self._hu.grid), self._hu)
        return replace(
            found,
            long_axis=found.long_axis.with_length(reported["long_axis_mm"]),
            short_axis=found.short_axis.with_length(reported["short_axis_mm"]),
            mean_hu=reported.get("mean_hu", found.mean_hu),
        )


def _nodule(group: Group, segments: _Segments) -> Nodule:
    items, words = group[0].ContentSequence, _words(group[0].ContentSequence)
    measured = {one.name.value: one.value for one in items if one.ValueType == "NUM"}
    number = int(str(group.tracking_identifier).split()[-1])
    benign = words.get(codes.BENIGN_FEATURE.value)
    reader = ReaderInput(
        benign_feature=BenignFeature(benign) if benign else None,
        note="".join(_texts(items, codes.COMMENT)),
    )
    nodule = Nodule(
        segments.whole(number, measured),
        measured[codes.DETECTION_SCORE.value],
        number,
        str(group.tracking_uid),
        _assessment(group, measured),
        review=Review(words[codes.REVIEW.value]),
        reader=replace(reader, **values_in(items, codes.STATED, ReaderInput)),
    )
    nodule = segments.with_exact_scores(replace(nodule, **values_in(items, codes.HISTORY, Nodule)))
    if nodule.origin is Origin.AUTOMATIC:
        nodule = replace(nodule, origin=Origin.IMPORTED)
    return replace(nodule, core=segments.core(nodule, measured)) if nodule.lacks_core else nodule


def _assessment(group: Group, measured: Numbers) -> Assessment:
    items, site = group[0].ContentSequence, group.finding_sites[0]
    lobes = (lobe for lobe, known in codes.SITES.items() if known == (site.value, site.laterality))
    malignancy, suspicion, spiculation = (
        measured[code.value] for code in (codes.MODEL_SCORE, codes.SUSPICION, codes.SPICULATION)
    )
    kind = NoduleType(_words(items)[codes.TYPE.value])
    as_reported = Assessment(malignancy, suspicion, spiculation, kind, next(lobes, None))
    assessed = values_in(items, codes.ASSESSED, Assessment)
    return replace(replace(as_reported, lobe=None), **assessed) if assessed else as_reported


def _without_repeated_signs(nodules: list[Nodule]) -> tuple[Nodule, ...]:
    """Infection is suggested anew wherever enough patches were exported to show the pattern."""
    if not ranking.suggests_infection(nodules):
        return tuple(nodules)

    def plain(assessment: Assessment) -> Assessment:
        signs = tuple(sign for sign in assessment.signs if sign is not Sign.INFECTION)
        return replace(assessment, signs=signs)

    return tuple(
        replace(one, assessment=one.assessment and plain(one.assessment)) for one in nodules
    )


def _texts(items: Items, name: sr.CodedConcept) -> list[str]:
    return [item.value for item in items if item.name == name]


def _words(items: Items) -> dict[str, str]:
    return {item.name.value: item.value.meaning for item in items if item.ValueType == "CODE"}
