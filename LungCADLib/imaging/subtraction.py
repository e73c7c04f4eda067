"""How much tissue a lesion has gained or lost, from the difference of two aligned scans.

Blur moves tissue about but keeps its sum, and vessels and pleura cancel. So this depends far less on
the protocol than an outline does.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from LungCADLib.imaging.geometry import Array
from LungCADLib.imaging.patch_pairs import PatchPair

RIM_FROM = 0.2  # the sum takes in full what a blurred outline fills this much
SCANNER_BLUR_STEPS = 0.5
MISALIGNMENT_STEPS = 0.3
CORRELATED_VOXELS = 60
# An outline may hold this much more than its partner and the gain together, and still be its match.
OUTLINE_SLACK = 1.5
LEAST_TISSUE_VOXELS = 1.0


@dataclass(frozen=True)
class Subtraction:
    """Amounts of tissue, in voxels of the patch.

    Attributes:
        own, other: Within each scan's outline.
        gain: How much more the own scan holds, around both outlines.
        noise: How far `gain` may be out for the misfit that the surroundings show.
        per_step: How far it is out for each step of misalignment. A wall or a vessel makes it large.
    """

    own: float
    other: float
    gain: float
    noise: float
    per_step: float

    @property
    def error(self) -> float:
        return math.hypot(self.noise, MISALIGNMENT_STEPS * self.per_step)

    def log_ratio(self, discount: float = 0.0) -> float:
        """Own over other, with the change made smaller by `discount`. Swapping the scans negates it."""
        lesser, greater = (self.other, self.own) if self.gain > 0 else (self.own, self.other)
        base = max(lesser, (greater - abs(self.gain)) / OUTLINE_SLACK, LEAST_TISSUE_VOXELS)
        return math.copysign(math.log1p(max(abs(self.gain) - discount, 0) / base), self.gain)


def subtract(pair: PatchPair, own: Array, other: Array, above: float = 0.0) -> Subtraction:
    """Around two occupancies of the patch. Only tissue `above` a level counts, as for a core."""
    blur = np.hypot(np.maximum(pair.own.blur_steps, pair.other.blur_steps), SCANNER_BLUR_STEPS)
    filled = [ndimage.gaussian_filter(one, blur) for one in (own, other)]
    either = np.maximum(*filled)
    rim = (either / (RIM_FROM * either.max())).clip(0, 1) * pair.seen
    tissues = [side.tissue for side in (pair.own, pair.other)]
    if above:
        tissues = [((one - above) / (1 - above)).clip(0) for one in tissues]
    difference = tissues[0] - tissues[1]
    held = [
        float((np.minimum(tissue.clip(0), inside) * pair.seen).sum())
        for tissue, inside in zip(tissues, filled, strict=True)
    ]
    misfit = (pair.own.tissue - pair.other.tissue)[pair.around]
    spread = float(np.abs(misfit).mean()) if misfit.size else 1.0
    slopes = np.gradient(np.minimum(*tissues))
    return Subtraction(
        held[0],
        held[1],
        gain=float((rim * difference).sum()),
        noise=spread * math.sqrt(CORRELATED_VOXELS * rim.sum()),
        per_step=math.hypot(*((rim * slope).sum() for slope in slopes)),
    )
