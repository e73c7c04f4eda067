"""The one verdict on how a nodule has changed, from its size, its core and its density."""

from dataclasses import dataclass, replace
from decimal import Decimal
from enum import StrEnum
from functools import lru_cache

from LungCADLib.findings.clinical import NoduleType
from LungCADLib.findings.growth import DAYS_IN_YEAR
from LungCADLib.findings.lesion import Appearance, Lesion, Size, volume_change
from LungCADLib.findings.repeatability import DENSITY_LIMIT_PERCENT, limit_percent

GROWTH_ABOVE_MM = Decimal("1.5")
WITHIN_A_YEAR_DAYS = 366
LATE_ANNUAL_DAYS = 548
SLOW_ABOVE_VDT_DAYS = 600
# Growth has stopped once nothing has risen by more than this for so long.
STOPPED_MM = Decimal("0.2")
STOPPED_DAYS = 335
FORGOTTEN_DAYS = 700  # after so long, it no longer calls for work-up either


class Trend(StrEnum):
    GROWING = "growing"
    SLOWLY_GROWING = "slowly growing"
    STABLE = "stable"
    SMALLER = "smaller"
    SAME_DAY = "same day"
    UNCERTAIN = "check the outlines"


class Ground(StrEnum):
    WIDER = "larger diameter"
    VOLUME = "larger volume"
    MASS = "greater mass"
    DENSITY = "denser"
    NEW_CORE = "new solid part"
    CORE = "larger solid part"
    TURNED_SOLID = "has turned solid"
    READER = "as the reader finds"


SOLID_GROUNDS = {Ground.NEW_CORE, Ground.CORE, Ground.TURNED_SOLID}
# These meet Lung-RADS's own threshold, so an exam that sees one acts on it.
PLAIN_GROUNDS = {Ground.WIDER, *SOLID_GROUNDS}


@dataclass(frozen=True)
class ChangeOverTime:
    """Attributes:
    recent: What has grown since the latest prior, or within a year.
    slow: What has grown only over a longer time, and has not stopped.
    """

    trend: Trend
    recent: frozenset[Ground] = frozenset()
    slow: frozenset[Ground] = frozenset()

    @property
    def grounds(self) -> list[Ground]:
        return [ground for ground in Ground if ground in self.recent | self.slow]

    @property
    def is_growth(self) -> bool:
        return self.trend in (Trend.GROWING, Trend.SLOWLY_GROWING)

    @property
    def is_settled(self) -> bool:
        """Only then may follow-up be eased or ended."""
        return self.trend in (Trend.STABLE, Trend.SMALLER)


@lru_cache(256)  # every guideline asks, several times
def change_over_time(lesion: Lesion) -> ChangeOverTime:
    """The reader's decision outranks the measurements. Without an earlier day, nothing is said."""
    if not lesion.earlier:
        return ChangeOverTime(Trend.SAME_DAY)
    recent: set[Ground] = {Ground.READER} if lesion.is_growing_by_reader else set()
    slow: set[Ground] = set()
    for before in _still_to_act_on(lesion):
        for ground in grounds_since(before, lesion.now):
            (recent if _is_recent(ground, before, lesion) else slow).add(ground)
    if recent:
        trend = Trend.GROWING
    elif lesion.is_uncertain:
        trend = Trend.UNCERTAIN
    elif slow:
        trend = Trend.SLOWLY_GROWING
    else:
        trend = Trend.SMALLER if _has_shrunk(lesion) else Trend.STABLE
    return ChangeOverTime(trend, frozenset(recent), frozenset(slow - recent))


def grounds_since(before: Appearance, now: Appearance) -> set[Ground]:
    """Every way in which a nodule has grown by more than measuring it again could explain."""
    limit = limit_percent(before)
    was_subsolid = before.type is not NoduleType.SOLID
    solid, was_solid = now.solid_part, before.solid_part
    # What is left when a lesion clears is its densest part, which is no sign of growth.
    may_condense = was_subsolid and _rise_mm(solid, was_solid) <= GROWTH_ABOVE_MM
    holds = {
        Ground.WIDER: _rise_mm(before.size, now.size) > GROWTH_ABOVE_MM,
        Ground.VOLUME: _percent(before.size.volume_mm3, now.size.volume_mm3) >= limit,
        Ground.MASS: was_subsolid and _percent(before.size.mass_mg, now.size.mass_mg) >= limit,
        Ground.DENSITY: may_condense
        and _percent(before.size.density, now.size.density) >= DENSITY_LIMIT_PERCENT,
        Ground.NEW_CORE: now.type is NoduleType.PART_SOLID and not was_solid,
        Ground.CORE: was_subsolid and _rise_mm(was_solid, solid) > GROWTH_ABOVE_MM,
        Ground.TURNED_SOLID: may_condense and now.type is NoduleType.SOLID,
    }
    return {ground for ground, is_so in holds.items() if is_so}


def since_stopped(lesion: Lesion, days: int = FORGOTTEN_DAYS) -> list[Appearance]:
    """The comparable appearances, less those from before a standstill of `days`."""
    for index, before in enumerate(lesion.comparable):
        rises_mm = (
            _rise_mm(before.size, lesion.now.size),
            _rise_mm(before.solid_part, lesion.now.solid_part),
        )
        if max(rises_mm) > STOPPED_MM or grounds_since(before, lesion.now):
            break
        if before.days_ago >= days:
            return list(lesion.comparable[: index + 1])
    return list(lesion.comparable)


def stable_days(lesion: Lesion) -> int:
    """For how long it is known not to have grown."""
    if not change_over_time(lesion).is_settled:
        return 0
    days = 0
    for before in lesion.earlier:
        if lesion.reader.growing is not False and before.uncertain:
            continue
        if before in lesion.comparable and grounds_since(before, lesion.now):
            break
        days = before.days_ago
        if grew_plainly_at(lesion, before):
            break
    return days


def grew_plainly_at(lesion: Lesion, exam: Appearance) -> bool:
    """Whether an earlier exam saw growth by Lung-RADS's threshold."""
    then = lesion.as_of(exam)
    return not exam.uncertain and any(
        _is_recent(ground, before, then)
        for before in then.comparable
        for ground in grounds_since(before, then.now) & PLAIN_GROUNDS
    )


def is_within_a_year(exam: Appearance, *, is_latest: bool) -> bool:
    """The latest prior may be that of a late annual exam."""
    return exam.days_ago <= (LATE_ANNUAL_DAYS if is_latest else WITHIN_A_YEAR_DAYS)


def _still_to_act_on(lesion: Lesion) -> list[Appearance]:
    """Growth that has stopped, or that an earlier exam has acted on, does not count again."""
    exams = since_stopped(lesion, STOPPED_DAYS)
    for index, exam in enumerate(exams[:-1]):
        if grew_plainly_at(lesion, exam):
            return exams[: index + 1]
    return exams


def _is_recent(ground: Ground, before: Appearance, lesion: Lesion) -> bool:
    is_latest = before is lesion.comparable[0]
    if (is_within := is_within_a_year(before, is_latest=is_latest)) or not is_latest:
        return is_within
    if ground in (Ground.NEW_CORE, Ground.TURNED_SOLID):
        return True
    now = lesion.now
    if ground in (Ground.WIDER, Ground.CORE):
        pair = (before.size, now.size)
        rise_mm = _rise_mm(*pair if ground is Ground.WIDER else (before.solid_part, now.solid_part))
        return rise_mm * DAYS_IN_YEAR > GROWTH_ABOVE_MM * before.days_ago
    change = volume_change(before.size, now.size, before.days_ago)
    return bool(change and change.vdt_days and change.vdt_days <= SLOW_ABOVE_VDT_DAYS)


def _has_shrunk(lesion: Lesion) -> bool:
    """Exactly when the same two exams in the other order would show growth in size."""
    return any(
        grounds_since(replace(lesion.now, other_protocol=before.other_protocol), before)
        & {Ground.WIDER, Ground.VOLUME}
        for before in lesion.comparable[:1]
    )


def _rise_mm(before: Size | None, now: Size | None) -> Decimal:
    return now.mean_mm - before.mean_mm if before and now else Decimal(0)


def _percent(before: float | None, now: float | None) -> float:
    return round(100 * (now / before - 1), 6) if before and now else 0
