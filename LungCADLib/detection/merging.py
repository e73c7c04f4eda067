"""From overlapping candidates to distinct nodules."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from LungCADLib.anatomy import Lungs
from LungCADLib.detection.boxes import Candidate
from LungCADLib.detection.lungs import AERATED_BELOW_HU
from LungCADLib.detection.outlines import outline_candidate
from LungCADLib.findings import MIN_NODULE_MM, Nodule
from LungCADLib.measuring.measurement import CALCIUM_FROM_HU, measure, shell_hu
from LungCADLib.models import Models
from LungCADLib.scans.geometry import Volume

MAX_WEAKER_CANDIDATES = 20
MAX_SATELLITE_SHARE = 0.15  # of the mass's volume
MIN_BONE_MM = 12.0


def distinct_nodules(
    candidates: Sequence[Candidate],
    hu: Volume,
    lungs: Lungs | None,
    models: Models,
    on_done: Callable[[float], None],
) -> list[Nodule]:
    """Outline candidates, strongest first, joining those whose outlines intersect.

    One below the default threshold never joins another: it would only pull a vessel into it.
    """
    strong_count = sum(candidate.score >= models.min_score for candidate in candidates)
    candidates = candidates[: strong_count + MAX_WEAKER_CANDIDATES]
    nodules: list[Nodule] = []
    for done, candidate in enumerate(candidates):
        on_done(done / len(candidates))
        if any(_accounts_for(nodule, candidate) for nodule in nodules):
            continue
        nodule = outline_candidate(candidate, hu, models.outliner.members)
        if lungs and not lungs.adjoins(nodule.whole.outline.mask):
            continue
        if _is_bone(nodule, hu):  # left among the weaker candidates
            nodule = replace(nodule, detection_score=candidate.score * models.min_score)
        overlapping = [other for other in nodules if other.overlaps(nodule)]
        if overlapping and nodule.detection_score < models.min_score:
            continue
        same = [
            other
            for other in overlapping
            if not (_is_satellite(other, nodule, hu) or _is_satellite(nodule, other, hu))
        ]
        nodules = [other for other in nodules if other not in same]
        nodules.append(_joined([*same, nodule], hu))
    return [
        _without_satellites(nodule, nodules, hu)
        for nodule in nodules
        if round(nodule.whole.long_axis_mm, 1) >= MIN_NODULE_MM
    ]


def _accounts_for(nodule: Nodule, candidate: Candidate) -> bool:
    is_alike = 0.5 < max(candidate.size_mm) / nodule.whole.long_axis_mm < 1.3
    return is_alike and nodule.whole.outline.contains(candidate.center_lps_mm)


def _is_satellite(small: Nodule, large: Nodule, hu: Volume) -> bool:
    """A mass is outlined coarsely, and must not swallow a nodule that has lung around it."""
    is_small = small.whole.volume_mm3 <= MAX_SATELLITE_SHARE * large.whole.volume_mm3
    return large.is_mass and is_small and _has_lung_around(small, hu)


def _is_bone(nodule: Nodule, hu: Volume) -> bool:
    """The end of a rib, or an osteophyte. A calcified nodule is smaller, or has lung around it."""
    is_dense = nodule.whole.mean_hu >= CALCIUM_FROM_HU and nodule.whole.long_axis_mm >= MIN_BONE_MM
    return is_dense and not _has_lung_around(nodule, hu)


def _has_lung_around(nodule: Nodule, hu: Volume) -> bool:
    rim = shell_hu(nodule.whole.outline, hu, 1, 3)
    return bool(np.count_nonzero(rim < AERATED_BELOW_HU) > rim.size / 2)


def _without_satellites(nodule: Nodule, nodules: list[Nodule], hu: Volume) -> Nodule:
    outline = nodule.whole.outline
    for other in nodules if nodule.is_mass else ():
        if other.whole.volume_mm3 < nodule.whole.volume_mm3 and other.overlaps(nodule):
            outline = outline.without(other.whole.outline) or outline
    return (
        nodule if outline is nodule.whole.outline else replace(nodule, whole=measure(outline, hu))
    )


def _joined(nodules: list[Nodule], hu: Volume) -> Nodule:
    largest = max(nodules, key=lambda nodule: nodule.whole.volume_mm3)
    union = largest.whole.outline
    for nodule in nodules:
        union = union.union(nodule.whole.outline)
    # The union of two outlines of the very same lesion would only inflate it.
    whole = (
        largest.whole if union.volume_mm3 < 1.2 * largest.whole.volume_mm3 else measure(union, hu)
    )
    return replace(
        largest, whole=whole, detection_score=max(one.detection_score for one in nodules)
    )
