"""A nodule as the guidelines see it: its sizes now and before."""

from dataclasses import dataclass
from decimal import Decimal

from LungCADLib.common.rounding import mean_diameter, rounded
from LungCADLib.findings.clinical import Category, NoduleType, ReaderInput
from LungCADLib.findings.growth import VolumeChange

GROWTH_ABOVE_MM = Decimal("1.5")
GROWTH_WINDOW_DAYS = 366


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


def is_growing(lesion: Lesion) -> bool:
    """More than 1.5 mm since the latest prior, or since any within 12 months."""
    return any(grew(before.size, lesion.now.size) for before in recent(lesion))


def is_growing_slowly(lesion: Lesion) -> bool:
    return not is_growing(lesion) and any(
        grew(before.size, lesion.now.size) for before in lesion.earlier
    )


def recent(lesion: Lesion) -> list[Appearance]:
    return [
        *lesion.earlier[:1],
        *(one for one in lesion.earlier[1:] if one.days_ago <= GROWTH_WINDOW_DAYS),
    ]


def grew(before: Size | None, now: Size) -> bool:
    return before is None or now.mean_mm - before.mean_mm > GROWTH_ABOVE_MM
