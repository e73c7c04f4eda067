"""A nodule as the guidelines see it, and what they say of it."""

from dataclasses import dataclass
from decimal import Decimal

from LungCADLib.clinical import Category, NoduleType, ReaderInput
from LungCADLib.followup.growth import VolumeChange
from LungCADLib.rounding import mean_diameter, rounded


@dataclass(frozen=True)
class Size:
    long_axis_mm: float
    short_axis_mm: float
    volume_mm3: float | None = None

    def __post_init__(self) -> None:
        if not (self.long_axis_mm > 0 and self.short_axis_mm > 0):
            raise ValueError(
                f"A size must be positive, not {self.long_axis_mm} by {self.short_axis_mm} mm."
            )

    @property
    def mean_mm(self) -> Decimal:
        return mean_diameter(self.long_axis_mm, self.short_axis_mm)

    @property
    def long_mm(self) -> Decimal:
        return rounded(self.long_axis_mm, 1)

    @property
    def whole_mm3(self) -> Decimal | None:
        return None if self.volume_mm3 is None else rounded(self.volume_mm3)


@dataclass(frozen=True)
class Appearance:
    """A nodule in one exam, `days_ago` before the current one."""

    type: NoduleType
    size: Size
    core: Size | None = None
    days_ago: int = 0

    def __post_init__(self) -> None:
        if self.type is NoduleType.PART_SOLID and self.core is None:
            raise ValueError("A part-solid nodule needs the size of its core.")

    @property
    def solid_part(self) -> Size | None:
        return {NoduleType.SOLID: self.size, NoduleType.PART_SOLID: self.core}.get(self.type)


@dataclass(frozen=True)
class Lesion:
    """Attributes:
    earlier: Its appearances in priors, the latest first.
    is_new: The latest prior was searched at its place and shows nothing.
    prior_category: Its Lung-RADS category in the latest prior.
    """

    now: Appearance
    earlier: tuple[Appearance, ...] = ()
    is_new: bool = False
    prior_category: Category | None = None
    reader: ReaderInput = ReaderInput()

    @property
    def volume_changes(self) -> list[VolumeChange]:
        """Since each earlier appearance, the latest first, where both volumes are known."""
        now_mm3 = self.now.size.volume_mm3
        return [
            VolumeChange(before.size.volume_mm3, now_mm3, before.days_ago)
            for before in self.earlier
            if before.size.volume_mm3 is not None and now_mm3 is not None
        ]


@dataclass(frozen=True)
class Verdict:
    """Attributes:
    label: The category or class.
    rule: In one line, the rule that fired.
    urgency: Orders the verdicts of one guideline.
    needs_decision: The reader has something to settle, which `rule` names.
    """

    label: str
    rule: str
    action: str = ""
    urgency: int = 0
    needs_decision: bool = False

    def __str__(self) -> str:
        return " ".join(filter(None, (f"{self.label}: {self.rule}.", self.action)))
