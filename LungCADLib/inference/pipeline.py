"""The whole analysis, from a scan in memory to the models' output."""

from collections.abc import Sequence
from dataclasses import replace

from LungCADLib.common.errors import ScanError
from LungCADLib.common.progress import OnProgress, stage, unreported
from LungCADLib.findings import ranking
from LungCADLib.findings.findings import Findings, Status
from LungCADLib.findings.model_output import Detection, ModelOutput, uid_from
from LungCADLib.findings.nodule import Nodule, Origin
from LungCADLib.findings.record import Record
from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.imaging.geometry import Point
from LungCADLib.imaging.measurement import solid_core
from LungCADLib.inference.detection.lungs import lungs_if_any
from LungCADLib.inference.malignancy.assessment import assess
from LungCADLib.inference.malignancy.whole_scan import scan_evidence
from LungCADLib.inference.models import Models
from LungCADLib.inference.networks.runtime import CPU, fallbacks, inference_device, noting_fallbacks
from LungCADLib.inference.search import find_nodules, nodule_at
from LungCADLib.inference.side_by_side import side_by_side
from LungCADLib.scans.phantom import chest_phantom
from LungCADLib.scans.scan import Scan


@noting_fallbacks()
def search_scan(
    scan: Scan,
    lungs: Lungs | None,
    models: Models,
    *,
    min_score: float | None = None,
    thorough: bool = False,
    on_progress: OnProgress = unreported,
) -> ModelOutput:
    """Find, outline and measure the nodules in `lungs`, or anywhere if there are none.

    Only those that `min_score` shows, or that bear on the rest, are scored. The planner scores
    any other once it is shown.
    """
    nodules = [
        replace(one, tracking_uid=uid_from(scan.pixel_hash, one.whole.outline.digest))
        for one in find_nodules(scan.hu, lungs, models, thorough=thorough, on_progress=on_progress)
    ]
    shown_from = models.min_score if min_score is None else min_score
    patches = ranking.possible_patches(nodules)
    scored = side_by_side(
        lambda nodule: _scored(nodule, scan, lungs, models),
        [one for one in nodules if one.detection_score >= shown_from or one in patches],
        stage(on_progress, "Scoring", 0.93, 1.0),
    )

    for nodule in nodules:
        if lungs and nodule.is_mass and nodule.detection_score >= models.min_score:
            lungs = lungs.including(nodule.whole.outline.mask)
    evidence = scan_evidence(scan.hu, lungs, models.full_ct) if lungs and models.full_ct else None
    return replace(
        blank_output(lungs, models).with_results_of(scored),
        status=Status.COMPLETE,
        detections=tuple(map(Detection.of, nodules)),
        scan_evidence=evidence,
    )


def analyze_scan(
    scan: Scan, lungs: Lungs | None, models: Models, *, min_score: float | None = None
) -> Findings:
    """What a search shows before a reader has touched it, for measuring the models."""
    output = search_scan(scan, lungs, models, min_score=min_score)
    return Record(scan.source, scan.pixel_hash).with_search(output, min_score).findings


def measure_points(
    scan: Scan, lungs: Lungs | None, models: Models, points_lps_mm: Sequence[Point]
) -> Record:
    """Outline, measure and score the nodule at each point, numbered in the points' order."""
    for number, point in enumerate(points_lps_mm, 1):
        if not scan.hu.grid.contains(point):
            raise ScanError(
                f"Point {number}, {point}, lies outside the scan. Points are LPS millimetres; for "
                "RAS ones, negate x and y."
            )
    scored = side_by_side(
        lambda point: _scored(nodule_at(scan, point, models), scan, lungs, models), points_lps_mm
    )
    nodules = [
        replace(nodule, tracking_uid=uid_from(scan.pixel_hash, number, point), origin=Origin.LISTED)
        for number, (point, nodule) in enumerate(zip(points_lps_mm, scored, strict=True), 1)
    ]
    output = blank_output(lungs, models).with_results_of(nodules)
    return Record(
        scan.source,
        scan.pixel_hash,
        replace(output, pointed=tuple(map(Detection.of, nodules))),
        numbers={one.tracking_uid: number for number, one in enumerate(nodules, 1)},
        next_number=len(nodules) + 1,
    )


def warm_up_gpu(models: Models) -> None:
    """A GPU loads each network and kernel at its first use, which takes far longer than a scan."""
    if inference_device() != CPU:
        scan = chest_phantom()
        search_scan(scan, lungs_if_any(scan.hu, models.chest), models)


def blank_output(lungs: Lungs | None, models: Models) -> ModelOutput:
    return ModelOutput(
        lungs=lungs,
        default_min_score=models.min_score,
        versions=models.versions,
        score_basis=models.ensemble.basis,
        fallbacks=fallbacks(),
    )


def _scored(nodule: Nodule, scan: Scan, lungs: Lungs | None, models: Models) -> Nodule:
    outline = nodule.whole.outline
    nodule = replace(nodule, assessment=assess(outline, scan.hu, lungs, models))
    return replace(nodule, core=solid_core(outline, scan.hu)) if nodule.lacks_core else nodule
