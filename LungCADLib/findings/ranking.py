"""The order of findings, and what each looks like among the others."""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from scipy.special import expit, logit

from LungCADLib.findings.clinical import NoduleType, Sign
from LungCADLib.findings.nodule import Nodule, Origin, Review
from LungCADLib.imaging.masks import depth_mm, filled_in_slices

# What a sign does to a finding's place in the ranking. The score itself is left as it is.
RANK_FACTORS = {
    Sign.CALCIFIED: 0.02,
    Sign.FAT: 0.1,
    Sign.JUXTAPLEURAL: 0.2,
    Sign.SCAR: 0.3,
    Sign.INFECTION: 0.3,
    Sign.SPICULATED: 2.0,
}
# A detection score flatters: a finding is as likely real as not only from this one.
EVEN_DETECTION_SCORE = 0.8
# For ranking alone. A sure mass leads any nodule, even a spiculated one.
MASS_MALIGNANCY = 0.85
MAX_NODULE_MALIGNANCY = 0.6
MIN_PATCH_MM = 8.0
MIN_PATCH_SCORE = 0.3  # an ill-defined patch looks little like a nodule
MIN_PATCHES = 5
MIN_HAZY_PATCHES = 3  # of those, since metastases are many too
PARTLY_AERATED_HU = -200
# No solid training cancer of this length is partly aerated, or as ragged as this.
MIN_CONSOLIDATION_MM = 20.0
MAX_RAGGED_THICKNESS = 0.55


def chance_of_being_real(nodule: Nodule) -> float:
    if nodule.review is Review.ACCEPTED or nodule.origin in (Origin.READER_ADDED, Origin.LISTED):
        return 1.0
    log_odds = logit(np.clip(nodule.detection_score, 1e-4, 1 - 1e-4))
    return float(expit(3 * (log_odds - logit(EVEN_DETECTION_SCORE))))


def suggests_infection(candidates: Iterable[Nodule]) -> bool:
    possible = possible_patches(candidates)
    if sum(map(_is_hazy, possible)) < MIN_HAZY_PATCHES:  # which spares measuring the solid ones
        return False
    lobes = [one.lobe for one in possible if _is_patch(one)]
    return len(lobes) >= MIN_PATCHES and len(set(lobes)) > 1


def possible_patches(candidates: Iterable[Nodule]) -> list[Nodule]:
    """Those whose assessments can decide `suggests_infection`, and so are needed even if hidden."""
    possible = [
        one
        for one in candidates
        if one.detection_score >= MIN_PATCH_SCORE and one.whole.long_axis_mm >= MIN_PATCH_MM
    ]
    return possible if len(possible) >= MIN_PATCHES else []


def signs_of(nodule: Nodule, *, amid_infection: bool) -> tuple[Sign, ...]:
    """What a finding looks like, less what the reader has denied."""
    signs = nodule.assessment.signs if nodule.assessment else ()
    if amid_infection and _is_patch(nodule):
        # Its ragged edge is no spiculation.
        signs = (*(sign for sign in signs if sign is not Sign.SPICULATED), Sign.INFECTION)
    return tuple(sign for sign in signs if not nodule.reader.denies(sign))


def concern(nodule: Nodule, *, amid_infection: bool) -> float:
    """The chance of being both real and malignant; infinite until it is scored."""
    if nodule.assessment is None:
        return math.inf
    own = min(nodule.assessment.malignancy, MAX_NODULE_MALIGNANCY)
    malignancy = MASS_MALIGNANCY if nodule.is_mass else own
    signs = signs_of(nodule, amid_infection=amid_infection)
    odds = math.prod(RANK_FACTORS.get(sign, 1) for sign in signs) * malignancy / (1 - malignancy)
    return chance_of_being_real(nodule) * odds / (1 + odds)


def ranked(nodules: Iterable[Nodule], *, amid_infection: bool) -> list[Nodule]:
    """By `concern`, with the rejected last."""

    def place(one: Nodule) -> tuple[bool, float, int]:
        return one.review is Review.REJECTED, -concern(one, amid_infection=amid_infection), one.id

    return sorted(nodules, key=place)


def _is_patch(nodule: Nodule) -> bool:
    return _is_hazy(nodule) or _is_consolidation(nodule)


def _is_hazy(nodule: Nodule) -> bool:
    is_subsolid = nodule.assessment is not None and nodule.assessment.type is not NoduleType.SOLID
    is_aerated = nodule.is_mass and nodule.whole.mean_hu < PARTLY_AERATED_HU
    return (is_subsolid or is_aerated) and nodule.whole.long_axis_mm >= MIN_PATCH_MM


def _is_consolidation(nodule: Nodule) -> bool:
    """Solid, but not the compact lump that a tumour among the patches would be."""
    whole = nodule.whole
    if whole.long_axis_mm < MIN_CONSOLIDATION_MM:
        return False
    signs = nodule.assessment.signs if nodule.assessment else ()
    is_aerated = whole.mean_hu < PARTLY_AERATED_HU and Sign.CAVITATING not in signs
    mask, grid = whole.outline.mask.values, whole.outline.grid
    thickness = _thickness(mask.tobytes(), grid.shape, tuple(grid.spacing_mm))
    return is_aerated or thickness < MAX_RAGGED_THICKNESS


@lru_cache(maxsize=16)  # every click ranks anew
def _thickness(mask: bytes, shape: tuple[int, ...], spacing_mm: tuple[float, ...]) -> float:
    """The radius of the largest ball that fits inside, over that of a ball of the same volume."""
    inside = filled_in_slices(np.frombuffer(mask, bool).reshape(shape))
    radius_mm = np.cbrt(3 / (4 * np.pi) * np.count_nonzero(inside) * math.prod(spacing_mm))
    return float(depth_mm(inside, spacing_mm).max() / radius_mm)
