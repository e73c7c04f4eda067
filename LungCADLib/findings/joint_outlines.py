"""What two scans themselves show of a pair of outlines."""

from dataclasses import dataclass

from LungCADLib.findings.clinical import NoduleType
from LungCADLib.findings.nodule import Nodule
from LungCADLib.imaging.measurement import Measurement


@dataclass(frozen=True)
class JointOutlines:
    """A nodule and its partner in a prior, outlined together. Ratios are now over then.

    Attributes:
        current_digest, prior_digest, is_subsolid: What it was made from.
        agree: The two could be made to describe the same structure.
        volume_ratio: The outlines' ratio, as far as the scans confirm it.
        earlier: The prior's outline that has this ratio to the current one.
        keeps_own_shape: `earlier` has the shape of the prior's outline, not of the current one.
        core_gain_mm3: How much solid tissue a subsolid nodule has gained; 0 unless that is clear.
    """

    current_digest: str
    prior_digest: str
    is_subsolid: bool
    agree: bool
    volume_ratio: float
    earlier: Measurement
    keeps_own_shape: bool
    core_gain_mm3: float

    @property
    def key(self) -> tuple[str, str, bool]:
        return self.current_digest, self.prior_digest, self.is_subsolid


@dataclass(frozen=True)
class JointResult:
    """`completed` is the prior's outline in the current scan, if the current one is a piece of it."""

    outlines: JointOutlines
    completed: Measurement | None = None


def joint_key(nodule: Nodule, earlier: Nodule) -> tuple[str, str, bool]:
    is_subsolid = bool({nodule.type, earlier.type} - {NoduleType.SOLID, None})
    return nodule.whole.outline.digest, earlier.whole.outline.digest, is_subsolid
