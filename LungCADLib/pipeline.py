"""The whole analysis, from a scan in memory to findings."""

from collections.abc import Sequence
from dataclasses import replace

from LungCADLib.anatomy import Lungs
from LungCADLib.detection.candidates import (
    ALL_FLIPS,
    NO_FLIPS,
    candidate_at,
    detect,
    search_volume,
)
from LungCADLib.detection.lungs import lungs_if_any
from LungCADLib.detection.masses import find_masses, mass_logits, without_padding
from LungCADLib.detection.merging import distinct_findings
from LungCADLib.detection.pointing import outline_at
from LungCADLib.detection.verification import verified
from LungCADLib.errors import ScanError
from LungCADLib.findings import Findings, Nodule, Origin, Status
from LungCADLib.malignancy.assessment import assess
from LungCADLib.malignancy.whole_scan import scan_evidence
from LungCADLib.models import Models
from LungCADLib.networks.runtime import fallbacks, noting_fallbacks
from LungCADLib.progress import OnProgress, stage, unreported
from LungCADLib.scans.geometry import Point
from LungCADLib.scans.scan import Scan

MIN_SEEN_SCORE = 0.15  # the outliner draws anywhere, and empty lung gets faint detection scores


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
    on_window = stage(on_progress, "Searching for nodules", 0.2, 0.7)
    searched = search_volume(scan.hu, lungs)
    detectors = models.detector.members if thorough else models.detector.members[:1]
    candidates = detect(
        searched, detectors, flips=ALL_FLIPS if thorough else NO_FLIPS, on_window=on_window
    )
    candidates = verified(candidates, searched, lungs, models.verifier.members)

    on_progress("Searching for masses", 0.7)
    searched = without_padding(searched)
    logits = mass_logits(searched, models.masses.members)
    masses = find_masses(logits, searched, lungs, models.masses.members)

    on_outlined = stage(on_progress, "Outlining", 0.8, 0.93)
    nodules = distinct_findings(candidates, masses, logits, scan.hu, lungs, models, on_outlined)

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


def nodule_at(scan: Scan, point_lps_mm: Point, models: Models) -> Nodule:
    """Outline and measure what a reader points at."""
    candidate = candidate_at(scan.hu, point_lps_mm, models.detector.members[:1])
    nodule = outline_at(candidate, scan.hu, models)
    is_uncertain = nodule.outline_uncertain or nodule.detection_score < MIN_SEEN_SCORE
    return replace(nodule, origin=Origin.READER_ADDED, outline_uncertain=is_uncertain)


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
