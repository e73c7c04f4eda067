"""From the two networks' overlapping candidates to distinct findings."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from LungCADLib.findings.nodule import MIN_NODULE_MM, Nodule
from LungCADLib.findings.ranking import chance_of_being_real
from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.imaging.geometry import Volume
from LungCADLib.imaging.measurement import measure, shell
from LungCADLib.imaging.outline import Outline
from LungCADLib.inference.detection.boxes import Candidate
from LungCADLib.inference.detection.masses import Mass
from LungCADLib.inference.detection.outlines import outline_candidate, outline_mass
from LungCADLib.inference.models import Models
from LungCADLib.inference.side_by_side import side_by_side

MAX_WEAKER_CANDIDATES = 20
MIN_OUTLINED_SCORE = 0.1  # outlining and scoring take long, and no validation nodule is fainter
MIN_SHARE_IN_MASS = 0.3  # of the nodule
MAX_PART_SHARE = 0.2  # of the mass
MAX_APART_MM = 20.0
SATELLITE_SHELL_MM = (2.0, 4.0)
MAX_SATELLITE_CONTACT = (
    0.06  # of that shell. A lobule at the tip of a tumour can have just a tenth.
)
# Over these diameters the mass network's doubt of a nodule comes to count, up to this weight.
DOUBT_RANGE_MM = (9.0, 20.0)
DOUBT_WEIGHT = 0.5
DOUBTED_FROM_HU = -350  # ground glass is no rib or vessel, and the mass network may overlook it


def distinct_findings(
    candidates: Sequence[Candidate],
    masses: Sequence[Mass],
    mass_logits: Volume,
    hu: Volume,
    lungs: Lungs | None,
    models: Models,
    on_done: Callable[[float], None],
) -> list[Nodule]:
    """Outline the masses and then the nodules, each strongest first, so that a lesion is one finding."""
    strong_count = sum(candidate.score >= models.min_score for candidate in candidates)
    seen_count = sum(candidate.score >= MIN_OUTLINED_SCORE for candidate in candidates)
    candidates = candidates[
        : np.clip(seen_count, strong_count, strong_count + MAX_WEAKER_CANDIDATES)
    ]

    def is_of_the_lungs(nodule: Nodule) -> bool:
        return lungs is None or lungs.adjoins(nodule.whole.outline.mask)

    outliners = models.outliner.members
    seen_masses = [one for one in masses if one.candidate.score >= MIN_OUTLINED_SCORE]
    large: list[Nodule] = []
    for lesion in side_by_side(lambda mass: outline_mass(mass, hu, outliners), seen_masses):
        if is_of_the_lungs(lesion) and not any(lesion.overlaps(other) for other in large):
            large.append(lesion)
    shown = [one for one in large if one.detection_score >= models.min_score]
    doubtful = [one for one in large if one.detection_score < models.min_score]

    outlined = side_by_side(lambda one: outline_candidate(one, hu, outliners), candidates, on_done)
    nodules: list[Nodule] = []
    for candidate, drawn in zip(candidates, outlined, strict=True):
        if any(_accounts_for(other, candidate) for other in nodules):
            continue
        nodule = _doubted(drawn, mass_logits)
        if not is_of_the_lungs(nodule):
            continue
        index = next((at for at, mass in enumerate(shown) if belongs_to(nodule, mass)), None)
        if index is not None:
            shown[index] = _with_best_score(shown[index], [nodule])
            continue
        beside = [other for other in nodules if _stands_apart(other, nodule)]
        if nodule.detection_score >= models.min_score:
            nodule = _without(beside, nodule, hu)
        same = [other for other in nodules if other.overlaps(nodule) and other not in beside]
        if nodule.detection_score >= models.min_score:
            # A weak one never joins another: it would only pull a vessel into it.
            nodules = [other for other in nodules if other not in same]
            strong = [other for other in same if other.detection_score >= models.min_score]
            nodules.append(_joined([*strong, nodule], hu))
        elif not any(other.overlaps(nodule) for other in (*nodules, *shown)):
            nodules.append(nodule)

    found = [*(_without(nodules, mass, hu) for mass in shown), *nodules]
    found += [one for one in doubtful if not any(one.overlaps(other) for other in found)]
    return [one for one in found if round(one.whole.long_axis_mm, 1) >= MIN_NODULE_MM]


def _accounts_for(nodule: Nodule, candidate: Candidate) -> bool:
    is_alike = 0.5 < max(candidate.size_mm) / nodule.whole.long_axis_mm < 1.3
    return is_alike and nodule.whole.outline.contains(candidate.center_lps_mm)


def _doubted(nodule: Nodule, mass_logits: Volume) -> Nodule:
    """The detector sees little around a large nodule, and so may take a rib or a vessel for one."""
    if nodule.whole.mean_hu < DOUBTED_FROM_HU:
        return nodule
    diameter_mm = np.cbrt(6 / np.pi * nodule.whole.volume_mm3)
    weight = np.interp(diameter_mm, DOUBT_RANGE_MM, (0, DOUBT_WEIGHT))
    mask, own = nodule.whole.outline.mask, logit(min(nodule.detection_score, 0.9999))
    opinion = np.percentile(mass_logits.resampled(mask.grid).values[mask.values], 90)
    return replace(nodule, detection_score=float(expit(own + weight * min(opinion, 0))))


def belongs_to(nodule: Nodule, mass: Nodule) -> bool:
    """Whether it is that mass, or a part of it. A doubtful mass never swallows a surer nodule."""
    own, other = nodule.whole.outline, mass.whole.outline
    smaller = min(np.count_nonzero(one.mask.values) for one in (own, other))
    if own.shared_voxels(other) < MIN_SHARE_IN_MASS * smaller:
        return False
    if not _is_small_beside(nodule, mass):
        return True
    return nodule.detection_score <= mass.detection_score and not _is_satellite(own, other)


def _is_satellite(nodule: Outline, mass: Outline) -> bool:
    """Whether the mass's outline only reaches it along a vessel or a strand."""
    around = shell(nodule, *SATELLITE_SHELL_MM)
    return bool(mass.mask.placed_on(around.grid)[around.values].mean() < MAX_SATELLITE_CONTACT)


def _stands_apart(surer: Nodule, nodule: Nodule) -> bool:
    """A doubtful patch never swallows a small, sure nodule. A likely one is its halo."""
    is_surer = chance_of_being_real(nodule) < 0.5 < chance_of_being_real(surer)
    return is_surer and _is_small_beside(surer, nodule)


def _is_small_beside(nodule: Nodule, other: Nodule) -> bool:
    is_minor = nodule.whole.volume_mm3 <= MAX_PART_SHARE * other.whole.volume_mm3
    return is_minor and nodule.whole.long_axis_mm <= MAX_APART_MM


def _with_best_score(nodule: Nodule, others: Sequence[Nodule]) -> Nodule:
    return replace(nodule, detection_score=max(one.detection_score for one in (nodule, *others)))


def _without(neighbours: Sequence[Nodule], mass: Nodule, hu: Volume) -> Nodule:
    """Where two findings touch, the finer outline keeps the voxels."""
    outline = mass.whole.outline
    for other in filter(mass.overlaps, neighbours):
        outline = outline.without(other.whole.outline) or outline
    return mass if outline is mass.whole.outline else replace(mass, whole=measure(outline, hu))


def _joined(nodules: list[Nodule], hu: Volume) -> Nodule:
    largest = max(nodules, key=lambda nodule: nodule.whole.volume_mm3)
    union = largest.whole.outline
    for nodule in nodules:
        union = union.union(nodule.whole.outline)
    # The union of two outlines of the very same lesion would only inflate it.
    whole = (
        largest.whole if union.volume_mm3 < 1.2 * largest.whole.volume_mm3 else measure(union, hu)
    )
    return _with_best_score(replace(largest, whole=whole), nodules)
