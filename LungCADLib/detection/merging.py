"""From overlapping candidates to distinct nodules."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from LungCADLib.anatomy import Lungs
from LungCADLib.detection.boxes import Candidate
from LungCADLib.detection.outlines import outline_candidate
from LungCADLib.findings import MIN_NODULE_MM, Nodule
from LungCADLib.measuring.measurement import measure
from LungCADLib.models import Models
from LungCADLib.scans.geometry import Volume

MAX_WEAKER_CANDIDATES = 20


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
        overlapping = [other for other in nodules if other.overlaps(nodule)]
        if overlapping and candidate.score < models.min_score:
            continue
        nodules = [other for other in nodules if other not in overlapping]
        nodules.append(_joined([*overlapping, nodule], hu))
    return [nodule for nodule in nodules if round(nodule.whole.long_axis_mm, 1) >= MIN_NODULE_MM]


def _accounts_for(nodule: Nodule, candidate: Candidate) -> bool:
    is_no_larger = max(candidate.size_mm) < 1.3 * nodule.whole.long_axis_mm
    return is_no_larger and nodule.whole.outline.contains(candidate.center_lps_mm)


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
