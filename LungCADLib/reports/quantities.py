"""A nodule's numbers, rounded once for every format that exports them."""

from dataclasses import dataclass
from decimal import Decimal

from LungCADLib.common.rounding import rounded
from LungCADLib.findings.findings import Findings
from LungCADLib.findings.nodule import Nodule
from LungCADLib.imaging.measurement import Measurement


@dataclass(frozen=True)
class Sizes:
    long_axis_mm: Decimal
    short_axis_mm: Decimal
    mean_diameter_mm: Decimal
    volume_mm3: Decimal
    mean_hu: Decimal

    @classmethod
    def of(cls, measured: Measurement) -> "Sizes":
        return cls(
            rounded(measured.long_axis_mm, 1),
            rounded(measured.short_axis_mm, 1),
            measured.reported_mean_mm,
            rounded(measured.volume_mm3),
            rounded(measured.mean_hu),
        )


def malignancy_percent(findings: Findings, nodule: Nodule) -> Decimal | None:
    """None for a mass, whose score is no probability."""
    score = findings.malignancy(nodule)
    return None if nodule.is_mass or score is None else rounded(100 * score, 3)
