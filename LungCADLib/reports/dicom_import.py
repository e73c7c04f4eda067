"""Read LungCAD's own SEG and SR back as findings, so that a prior can come from the archive."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import highdicom
import numpy as np
import pydicom
from highdicom import sr

from LungCADLib.common.errors import ResultsError
from LungCADLib.findings.clinical import BenignFeature, NoduleType, ReaderInput
from LungCADLib.findings.findings import Findings, Status
from LungCADLib.findings.nodule import Assessment, Nodule, Origin, Review
from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.imaging.geometry import AXIAL_AXES, Volume, region_at
from LungCADLib.imaging.measurement import Measurement, measure, solid_core
from LungCADLib.imaging.outline import FULL, Outline
from LungCADLib.reports import dicom_codes as codes
from LungCADLib.scans.scan import Scan

Group = sr.VolumetricROIMeasurementsAndQualitativeEvaluations


def import_findings(
    sr_path: Path, seg_path: Path | None, scan: Scan, lungs: Lungs | None
) -> Findings:
    """Raises `ResultsError` unless the files are ours, belong together and were made on `scan`."""
    try:
        document = sr.srread(sr_path)
        if document.Manufacturer != codes.MANUFACTURER:
            raise ResultsError(f"{sr_path.name} was not written by LungCAD.")
        evidence = [
            *document.get("CurrentRequestedProcedureEvidenceSequence", []),
            *document.get("PertinentOtherEvidenceSequence", []),
        ]
        series = {
            one.SeriesInstanceUID for study in evidence for one in study.ReferencedSeriesSequence
        }
        if scan.source.acquisition.series_uid not in series:
            raise ResultsError(f"{sr_path.name} was made on another series than this scan.")
        content = sr.MeasurementReport.from_sequence([document])
        groups: list[Any] = content.get_volumetric_roi_measurement_groups()
        if groups and seg_path is None:
            raise ResultsError(
                f"{sr_path.name} refers to a SEG, which holds the outlines. Give that too."
            )
        seg = highdicom.seg.segread(seg_path) if groups and seg_path else None
        if seg and {group.referenced_segment.referenced_sop_instance_uid for group in groups} != {
            seg.SOPInstanceUID
        }:
            raise ResultsError("The SEG is not the one that the SR refers to.")
        masks = _masks(seg, scan) if seg else {}
        nodules = [
            _nodule(group, masks[group.referenced_segment.referenced_segment_numbers[0]], scan)
            for group in groups
        ]
        (exam,) = content.get_image_measurement_groups()
        versions, basis = _texts(exam, codes.ALGORITHM_PARAMETERS), _texts(exam, codes.SCORE_BASIS)
        status = Status(_words(exam)[codes.ANALYSIS.value])
    except (
        pydicom.errors.InvalidDicomError,
        ValueError,
        KeyError,
        AttributeError,
        EOFError,
    ) as error:
        raise ResultsError(
            f"The SEG or SR is damaged, or is not LungCAD's ({type(error).__name__})."
        ) from error
    models = dict(version.split("=", 1) for version in versions)
    return Findings(
        scan.source,
        scan.pixel_hash,
        status,
        lungs=lungs,
        all_nodules=tuple(nodules),
        models=models,
        score_basis="".join(basis),
    )


def _masks(seg: highdicom.seg.Segmentation, scan: Scan) -> dict[int, Outline]:
    stored = scan.source.grid
    outlines: dict[int, Outline] = {}
    planes = pydicom.pixels.iter_pixels(seg)
    for own, plane in zip(seg.PerFrameFunctionalGroupsSequence, planes, strict=True):
        # What all frames have in common, such as a lone segment, may stand only once.
        groups = pydicom.Dataset({**seg.SharedFunctionalGroupsSequence[0], **own})
        number = groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        k = stored.nearest_index(
            np.array(groups.PlanePositionSequence[0].ImagePositionPatient, float)
        )[0]
        upright = Volume(
            FULL * plane[None], stored.cropped(region_at((k, 0, 0), (1, *plane.shape)))
        ).turned_towards(AXIAL_AXES)
        if part := Outline.trimmed(upright.values, upright.grid):
            outlines[number] = outlines[number].union(part) if number in outlines else part
    return outlines


def _nodule(group: Group, outline: Outline, scan: Scan) -> Nodule:
    measured = {one.name.value: one for one in group.get_measurements()}
    words = _words(group)
    site = group.finding_sites[0]
    lobe = next(
        (lobe for lobe, known in codes.SITES.items() if known == (site.value, site.laterality)),
        None,
    )
    malignancy, suspicion, spiculation = (
        measured[code.value].value
        for code in (codes.MODEL_SCORE, codes.SUSPICION, codes.SPICULATION)
    )
    kind = NoduleType(words[codes.TYPE.value])
    benign = words.get(codes.BENIGN_FEATURE.value)
    notes = _texts(group, codes.COMMENT)
    nodule = Nodule(
        _as_reported(outline, measured, scan, of_core=False),
        measured[codes.DETECTION_SCORE.value].value,
        int(str(group.tracking_identifier).split()[-1]),
        str(group.tracking_uid),
        Assessment(malignancy, suspicion, spiculation, kind, lobe),
        review=Review(words[codes.REVIEW.value]),
        origin=Origin.IMPORTED,
        reader=ReaderInput(
            benign_feature=BenignFeature(benign) if benign else None, note="".join(notes)
        ),
    )
    if kind is not NoduleType.PART_SOLID:
        return nodule
    # The SEG holds no cores, so only their reported sizes come back exactly.
    core = solid_core(outline, scan.hu).outline
    return replace(nodule, core=_as_reported(core, measured, scan, of_core=True))


def _as_reported(
    outline: Outline, measured: dict[str, sr.Measurement], scan: Scan, *, of_core: bool
) -> Measurement:
    """A binary mask has lost the fractions that it was measured with, so the SR's sizes lead."""
    reported = {
        name: measured[concepts[of_core].value].value for name, concepts in codes.SIZES.items()
    }
    found = measure(outline.with_volume(reported["volume_mm3"], scan.hu.grid), scan.hu)
    return replace(
        found,
        long_axis=found.long_axis.with_length(reported["long_axis_mm"]),
        short_axis=found.short_axis.with_length(reported["short_axis_mm"]),
        mean_hu=reported["mean_hu"],
    )


def _texts(group: sr.ContentSequence, name: sr.CodedConcept) -> list[str]:
    return [item.value for item in group[0].ContentSequence if item.name == name]


def _words(group: Group | sr.MeasurementsAndQualitativeEvaluations) -> dict[str, str]:
    return {one.name.value: one[0].value.meaning for one in group.get_qualitative_evaluations()}
