"""Outline a nodule in two scans together, so that the outlines differ only as the scans do.

The subtraction says between which limits the change lies, and the two outlines choose within them.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from LungCADLib.findings.joint_outlines import JointOutlines, JointResult
from LungCADLib.imaging.alignment import Alignment
from LungCADLib.imaging.geometry import Array, Grid, Volume
from LungCADLib.imaging.measurement import Measurement, measure
from LungCADLib.imaging.outline import Outline
from LungCADLib.imaging.patch_pairs import PatchPair, patch_pair
from LungCADLib.imaging.subtraction import Subtraction, subtract

# Changes are natural logarithms of ratios, so that growth and shrinkage are treated alike.
REAL_CHANGE = math.log(1.25)
SURE_CHANGE = math.log(1.15)
SLIGHT_CHANGE = math.log(1.1)
SAME_SHAPE_WITHIN = math.log(1.5)
PIECE_FROM = math.log(2)
MIN_CORE_GAIN_MM3 = 2.5
SOLID_FROM = (0.2, 0.5)  # the least and the most, as shares of soft tissue's density
UNDERSTATEMENT = 0.3
HAZE_ERROR = 0.08  # how much denser a breath can make what holds air
EMBEDDED_FROM = 0.7  # of soft tissue's density, around half of the lesion
MIN_SHARED = 0.25  # of the smaller outline


def outline_jointly(
    now: Outline,
    then: Outline,
    hu: Volume,
    prior_hu: Volume,
    alignment: Alignment,
    *,
    is_subsolid: bool,
) -> JointResult:
    pair = patch_pair(now, hu, prior_hu, alignment.to_prior, then)
    own, other = pair.own.occupancy(now), pair.other.occupancy(then)
    difference = subtract(pair, own, other)
    drawn = math.log(now.volume_mm3 / then.volume_mm3)
    change, is_confirmed = _reconciled(drawn, difference, pair, is_subsolid)
    # Tissue that grows into the chest wall or a collapsed lobe leaves the subtraction as it was.
    is_overruled = abs(change) < REAL_CHANGE <= abs(drawn - change)
    is_confirmed &= not (is_overruled and _is_embedded(pair, np.maximum(own, other)))
    overlaps = np.minimum(own, other).sum() >= MIN_SHARED * min(own.sum(), other.sum())

    keeps_own_shape = abs(change) >= REAL_CHANGE and abs(drawn - change) < SAME_SHAPE_WITHIN
    then_mm3 = now.volume_mm3 / math.exp(change)
    guide = then if keeps_own_shape else _carried(now, pair.own.grid, pair.other.grid)
    earlier = measure(_resized(guide, then_mm3, prior_hu.grid), prior_hu)
    tissue_change = pair.less_breathing(difference.log_ratio())
    outlines = JointOutlines(
        now.digest,
        then.digest,
        is_subsolid,
        agree=bool(is_confirmed and overlaps),
        volume_ratio=math.exp(change),
        earlier=_with_density(earlier, measure(now, hu), tissue_change, pair.lung_hu),
        keeps_own_shape=keeps_own_shape,
        core_gain_mm3=_core_gain_mm3(pair, own, other) if is_subsolid else 0.0,
    )
    if not (outlines.agree and change - drawn > PIECE_FROM):
        return JointResult(outlines)
    whole = _carried(then, pair.other.grid, pair.own.grid)
    now_mm3 = then.volume_mm3 * math.exp(change)
    return JointResult(outlines, measure(_resized(whole, now_mm3, hu.grid), hu))


@dataclass(frozen=True)
class _Shown:
    """How large a change the subtraction shows, in its own direction and less the breath.

    Attributes:
        least, most: Its limits, for all that the outlines hold.
        sure, alone: The least and the likeliest, without a vessel that runs through them.
    """

    least: float
    most: float
    sure: float
    alone: float

    @classmethod
    def by(cls, difference: Subtraction, pair: PatchPair, is_subsolid: bool) -> "_Shown":
        whole, doubt = difference.log_ratio(), difference.error() + difference.vessel_gain
        seen = abs(pair.less_breathing(whole, share=0.5))
        sure = abs(pair.less_breathing(difference.sure_log_ratio()))
        # A growing nodule engulfs vessels, which were tissue already: the subtraction understates it.
        most = seen + UNDERSTATEMENT * max(seen - REAL_CHANGE, 0)
        # One that has changed whether or not it stretches with the lung is allowed to be firm.
        if sure >= SLIGHT_CHANGE and not is_subsolid:
            most = max(most, math.copysign(1, whole) * (whole + pair.stretch))
        least = abs(pair.less_breathing(difference.log_ratio(doubt)))
        alone = abs(pair.less_breathing(difference.log_ratio(without_vessel=True), share=0.5))
        return cls(least, most, sure, alone)


def _reconciled(
    drawn: float, difference: Subtraction, pair: PatchPair, is_subsolid: bool
) -> tuple[float, bool]:
    """The change in volume, and whether the outlines and the scans bear each other out."""
    shown, sign = _Shown.by(difference, pair, is_subsolid), math.copysign(1, difference.gain)
    outlines_show_it, is_sure = sign * drawn >= SLIGHT_CHANGE, shown.sure >= SURE_CHANGE
    # Ground glass can gain tissue without gaining size.
    size = float(np.clip(sign * drawn, 0 if is_subsolid else shown.least, shown.most))
    # Leaving out a vessel magnifies the error as well, so it is done only for a sure change.
    if is_sure and (not is_subsolid or (outlines_show_it and difference.vessel.share)):
        size = max(size, shown.alone)

    is_unseen_by_outlines = shown.least >= REAL_CHANGE and not outlines_show_it
    may_be_hidden = size < REAL_CHANGE <= shown.alone and shown.sure >= SLIGHT_CHANGE / 2
    # The change that the error leaves possible, in the direction that the outlines claim.
    possible = replace(difference, gain=difference.gain + math.copysign(difference.error(), drawn))
    may_be_large = (
        abs(drawn) >= REAL_CHANGE
        and math.copysign(1, drawn) * pair.less_breathing(possible.log_ratio()) >= 2 * REAL_CHANGE
    )
    may_be_none = shown.least < SLIGHT_CHANGE and not is_sure
    cannot_tell = may_be_none and (may_be_large or size >= REAL_CHANGE)
    # A subsolid nodule's mass shows the change, unless a vessel makes up so much of that.
    is_diluted = may_be_hidden and shown.most < REAL_CHANGE
    may_be_missed = is_diluted if is_subsolid else is_unseen_by_outlines or may_be_hidden
    return sign * size, not (cannot_tell or may_be_missed)


def _is_embedded(pair: PatchPair, occupancy: Array) -> bool:
    inside = occupancy > 0
    shell = ndimage.binary_dilation(inside, iterations=2) & ~inside
    return bool(np.median(np.minimum(pair.own.tissue, pair.other.tissue)[shell]) >= EMBEDDED_FROM)


def _core_gain_mm3(pair: PatchPair, own: Array, other: Array) -> float:
    """A small core is lost in the whole nodule's tissue, so what is denser than the haze gets a
    subtraction of its own. Vessels that run through the nodule cancel in it."""
    either = np.maximum(own, other)
    inside = either >= either.max() / 2
    haze = min(float(np.median(side.tissue[inside])) for side in (pair.own, pair.other))
    solid = subtract(pair, either, either, above=float(np.clip(haze + HAZE_ERROR, *SOLID_FROM)))
    # A breath shifts the whole haze a little, and a core a small part of it by much.
    difference = (pair.own.tissue - pair.other.tissue)[inside & pair.seen]
    plain = (difference - difference.clip(-HAZE_ERROR, HAZE_ERROR)).sum() * np.sign(solid.gain)
    voxel_mm3 = pair.own.grid.voxel_volume_mm3
    is_clear = min(plain, abs(solid.gain) - solid.error()) * voxel_mm3 >= MIN_CORE_GAIN_MM3
    if not (is_clear and pair.less_breathing(solid.log_ratio(solid.error()))):
        return 0.0
    return solid.gain * voxel_mm3


def _with_density(
    earlier: Measurement, now: Measurement, tissue_change: float, lung_hu: float
) -> Measurement:
    """With the density that it would have shown under the current protocol and breath."""
    excess_hu = max(now.mean_hu - lung_hu, 0) * now.volume_mm3 / earlier.volume_mm3
    mean_hu = min(now.mean_hu, lung_hu) + excess_hu / math.exp(tissue_change)
    return replace(earlier, mean_hu=min(mean_hu, max(now.mean_hu, earlier.mean_hu)))


def _carried(outline: Outline, source: Grid, target: Grid) -> Outline:
    """To where `target` has what `source` has. Its grid is then no crop of a scan's."""
    linear = target.steps_mm @ np.linalg.inv(source.steps_mm)
    origin = target.to_lps(source.to_kji(outline.grid.origin_lps_mm))
    return Outline(outline.values, Grid(outline.grid.shape, linear @ outline.grid.steps_mm, origin))


def _resized(outline: Outline, volume_mm3: float, scan_grid: Grid) -> Outline:
    """Scaled about its centre to a volume, on a crop of a scan's grid."""
    field, center = outline.field(), np.array(outline.center_lps_mm)
    scale = np.cbrt(volume_mm3 / outline.volume_mm3)
    origin = center + scale * (field.grid.origin_lps_mm - center)
    scaled = Volume(field.values, Grid(field.grid.shape, scale * field.grid.steps_mm, origin))
    placed = Outline.from_field(scaled, scan_grid)
    placed = placed or Outline.of_voxel_at(outline.center_lps_mm, scan_grid)
    return placed.with_volume(volume_mm3, scan_grid)
