"""How far two measurements of an unchanged nodule may differ. docs/benchmarks.md has the data."""

import numpy as np

from LungCADLib.findings.clinical import NoduleType
from LungCADLib.findings.lesion import Appearance

DIAMETERS_MM = (3, 5, 8)
# The rise in volume or mass, in percent, at those diameters. No limit is under the guidelines' 25%,
# which real rescans need and simulated ones do not.
SAME_PROTOCOL = (40, 25, 25)
OTHER_PROTOCOL = (60, 30, 25)
LEAST_IF_SUBSOLID = 35  # a hazy edge moves with the breath
DENSITY_LIMIT_PERCENT = 20  # of mass over volume


def limit_percent(before: Appearance) -> float:
    """It goes by the earlier size alone, so that more growth is never harder to call."""
    limits = OTHER_PROTOCOL if before.other_protocol else SAME_PROTOCOL
    limit = float(np.interp(float(before.size.mean_mm), DIAMETERS_MM, limits))
    return limit if before.type is NoduleType.SOLID else max(limit, LEAST_IF_SUBSOLID)
