"""The whole analysis, from a scan in memory to findings."""

from collections.abc import Sequence
from dataclasses import replace

from LungCADLib.common.errors import ScanError
from LungCADLib.common.progress import OnProgress, stage, unreported
from LungCADLib.findings.findings import Findings, Status
from LungCADLib.findings.nodule import Nodule, Origin
from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.imaging.geometry import Point
from LungCADLib.inference.detection.lungs import lungs_if_any
from LungCADLib.inference.malignancy.assessment import assess
from LungCADLib.inference.malignancy.whole_scan import scan_evidence
from LungCADLib.inference.models import Models
from LungCADLib.inference.networks.runtime import fallbacks, noting_fallbacks
from LungCADLib.inference.search import find_nodules, nodule_at
from LungCADLib.scans.scan import Scan


@noting_fallbacks()
def analyze_scan(
    scan: Scan,
    lungs: Lungs | None,
    models: Models,
    *,
    min_score: float | None = None,
    thorough: bool = False,
    on_progress: OnProgress = unreported,
) -> Findings:
    """Find, outline, measure and score the nodules in `lungs`, or anywhere if there are none."""
    nodules = find_nodules(scan.hu, lungs, models, thorough=thorough, on_progress=on_progress)
    on_scored = stage(on_progress, "Scoring", 0.93, 1.0)
    for index, nodule in enumerate(nodules):
        nodules[index] = _scored(nodule, scan, lungs, models)
        on_scored((index + 1) / len(nodules))

    for nodule in nodules:
        if lungs and nodule.is_mass and nodule.detection_score >= models.min_score:
            lungs = lungs.including(nodule.whole.outline.mask)
    evidence = scan_evidence(scan.hu, lungs, models.full_ct) if lungs and models.full_ct else None
    findings = replace(
        blank_findings(scan, lungs, models),
        status=Status.COMPLETE,
        weaker=tuple(nodules),
        scan_evidence=evidence,
    )
    return findings.with_min_score(models.min_score if min_score is None else min_score)


def measure_points(
    scan: Scan, lungs: Lungs | None, models: Models, points_lps_mm: Sequence[Point]
) -> Findings:
    """Outline, measure and score the nodule at each point, numbered in the points' order."""
    for number, point in enumerate(points_lps_mm, 1):
        if not scan.hu.grid.contains(point):
            raise ScanError(
                f"Point {number}, {point}, lies outside the scan. Points are LPS millimetres; for "
                "RAS ones, negate x and y."
            )
    nodules = [
        replace(nodule_at(scan, point, models), origin=Origin.LISTED) for point in points_lps_mm
    ]
    return with_missing_scores(
        blank_findings(scan, lungs, models).with_nodules(nodules), scan, models
    )


def with_missing_scores(findings: Findings, scan: Scan, models: Models) -> Findings:
    unscored = [nodule for nodule in findings.all_nodules if nodule.assessment is None]
    lungs = findings.lungs
    if unscored and lungs and not lungs.parts:  # release 0.1.0 stored no lobes
        lungs = lungs_if_any(scan.hu, models.chest)
    return findings.with_nodules(_scored(nodule, scan, lungs, models) for nodule in unscored)


def _scored(nodule: Nodule, scan: Scan, lungs: Lungs | None, models: Models) -> Nodule:
    assessment = assess(nodule.whole.outline, scan.hu, lungs, models)
    return replace(nodule, assessment=assessment).with_core_if_needed(scan.hu)


def blank_findings(scan: Scan, lungs: Lungs | None, models: Models) -> Findings:
    return Findings(
        scan.source,
        scan.pixel_hash,
        lungs=lungs,
        models=models.versions,
        score_basis=models.ensemble.basis,
        fallbacks=fallbacks(),
    )
