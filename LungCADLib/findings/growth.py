"""The arithmetic of growth."""

import math
from dataclasses import dataclass

from LungCADLib.common.rounding import rounded

GROWTH_FROM_PERCENT = 25
DAYS_IN_YEAR = 365


@dataclass(frozen=True)
class VolumeChange:
    earlier_mm3: float
    later_mm3: float
    days: int

    def __post_init__(self) -> None:
        if not (self.earlier_mm3 > 0 and self.later_mm3 > 0):
            raise ValueError(
                f"Volumes must be positive, not {self.earlier_mm3} and {self.later_mm3}."
            )

    @property
    def change_mm3(self) -> float:
        return self.later_mm3 - self.earlier_mm3

    @property
    def percent(self) -> float:
        """Of the earlier volume, as clinicians count it."""
        return 100 * self.change_mm3 / self.earlier_mm3

    @property
    def percent_of_later(self) -> float:
        """As the ensemble paper counts it."""
        return 100 * self.change_mm3 / self.later_mm3

    @property
    def is_growth(self) -> bool:
        return self.days > 0 and rounded(self.percent, 6) >= GROWTH_FROM_PERCENT

    @property
    def doublings_per_year(self) -> float | None:
        """The reciprocal doubling time, 365 / VDT. Unlike VDT it is finite for any change."""
        if self.days <= 0:
            return None
        return DAYS_IN_YEAR * math.log2(self.later_mm3 / self.earlier_mm3) / self.days

    @property
    def vdt_days(self) -> float | None:
        """Schwartz's doubling time; None unless time has passed and the volume has risen."""
        rate = self.doublings_per_year
        return float(rounded(DAYS_IN_YEAR / rate, 6)) if rate and rate > 1e-6 else None

    @property
    def nelson_category(self) -> str | None:
        """GROWCAT A, B or C; None without growth."""
        if not (self.is_growth and self.vdt_days):
            return None
        return "A" if self.vdt_days > 600 else "B" if self.vdt_days >= 400 else "C"


def darcy_thompson(score_now: float, score_before: float) -> float:
    """The ensemble paper's index, with the change in score normalised over its whole range."""
    return score_now / ((score_now - score_before + 1) / 2) if score_now else 0.0
