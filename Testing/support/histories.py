"""Nodules' histories, written briefly."""

import math

from LungCADLib.findings.clinical import Category, NoduleType, ReaderInput
from LungCADLib.findings.lesion import Appearance, Lesion, Size

HAZY = "non-solid"


def seen(mm, core=None, days=0, mm3=None):
    """`core` is a size in mm for a part-solid nodule, or HAZY."""
    size = Size(mm, mm, mm3)
    if core is None or core == HAZY:
        return Appearance(NoduleType(core or "solid"), size, None, days)
    return Appearance(NoduleType.PART_SOLID, size, Size(core, core, mm3), days)


def sphere(mm, core=None, days=0, *, density=1.0, **doubts):
    """As `seen`, with the volumes and the mass of a sphere."""

    def size(diameter_mm):
        volume_mm3 = math.pi / 6 * diameter_mm**3
        return Size(diameter_mm, diameter_mm, volume_mm3, density * volume_mm3)

    kind = seen(mm, core).type
    return Appearance(kind, size(mm), size(core) if kind == "part-solid" else None, days, **doubts)


def lesion(now, *earlier, new=False, prior=None, **reader):
    now = now if isinstance(now, Appearance) else seen(now)
    return Lesion(now, earlier, new, prior and Category(prior), ReaderInput(**reader))
