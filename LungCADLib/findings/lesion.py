"""A nodule as the guidelines see it: its sizes now and before."""

from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

from LungCADLib.common.rounding import mean_diameter, rounded
from LungCADLib.findings.clinical import Category, NoduleType, ReaderInput
from LungCADLib.findings.growth import VolumeChange


@dataclass(frozen=True)
class Size:
    """The axes are those of the plane that shows it largest."""

    long_axis_mm: float
    short_axis_mm: float
    volume_mm3: float | None = None
    mass_mg: float | None = None

    def __post_init__(self) -> None:
        if not (self.long_axis_mm > 0 and self.short_axis_mm > 0):
            raise ValueError(
                f"A size must be positive, not {self.long_axis_mm} by {self.short_axis_mm} mm."
            )

    def scaled(self, scale: float) -> "Size":
        volume_mm3, mass_mg = (one and one * scale**3 for one in (self.volume_mm3, self.mass_mg))
        return Size(scale * self.long_axis_mm, scale * self.short_axis_mm, volume_mm3, mass_mg)

    @property
    def density(self) -> float | None:
        return self.mass_mg and self.volume_mm3 and self.mass_mg / self.volume_mm3

    @cached_property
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
    """A nodule in one exam, `days_ago` before the current one.

    Attributes:
        other_protocol: That exam was made or reconstructed otherwise than the current one.
        uncertain: Its outline and the current one may not describe the same structure.
    """

    type: NoduleType
    size: Size
    core: Size | None = None
    days_ago: int = 0
    other_protocol: bool = False
    uncertain: bool = False

    def __post_init__(self) -> None:
        if self.type is NoduleType.PART_SOLID and self.core is None:
            raise ValueError("A part-solid nodule needs the size of its core.")

    @property
    def solid_part(self) -> Size | None:
        return {NoduleType.SOLID: self.size, NoduleType.PART_SOLID: self.core}.get(self.type)


@dataclass(frozen=True)
class Lesion:
    """Attributes:
    earlier: Its appearances in priors. They are put latest first, one for each earlier day.
    is_new: The latest prior was searched at its place and shows nothing.
    prior_category: Its Lung-RADS category in the latest prior.
    """

    now: Appearance
    earlier: tuple[Appearance, ...] = ()
    is_new: bool = False
    prior_category: Category | None = None
    reader: ReaderInput = ReaderInput()

    def __post_init__(self) -> None:
        best_first = sorted(self.earlier, key=lambda one: (one.uncertain, one.other_protocol))
        by_day = {one.days_ago: one for one in reversed(best_first) if one.days_ago > 0}
        object.__setattr__(self, "earlier", tuple(by_day[day] for day in sorted(by_day)))

    @property
    def comparable(self) -> tuple[Appearance, ...]:
        """The appearances against which growth is measured: none if the reader finds it stable."""
        if self.reader.growing is False:
            return ()
        return tuple(one for one in self.earlier if not one.uncertain)

    @property
    def is_uncertain(self) -> bool:
        """Whether the latest comparison cannot be trusted, and the reader has not settled it."""
        return bool(self.earlier) and self.earlier[0].uncertain and self.reader.growing is None

    @property
    def is_growing_by_reader(self) -> bool:
        return bool(self.earlier and self.reader.growing)

    @property
    def benign_because(self) -> str:
        """What the reader has said that ends any follow-up; empty if nothing."""
        return self.reader.benign_feature or "proven benign" * self.reader.proven_benign

    def as_of(self, exam: Appearance) -> "Lesion":
        """Its measurements as they stood at an earlier exam."""
        shifted = (replace(one, days_ago=one.days_ago - exam.days_ago) for one in self.earlier)
        return Lesion(replace(exam, days_ago=0), tuple(shifted))


def volume_change(before: Size | None, now: Size | None, days: int) -> VolumeChange | None:
    """None unless both volumes are known."""
    if before and now and before.volume_mm3 and now.volume_mm3:
        return VolumeChange(before.volume_mm3, now.volume_mm3, days)
    return None
