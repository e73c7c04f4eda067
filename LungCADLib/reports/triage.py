"""Which findings a report is about: how much each matters, and which one drives the advice."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

from LungCADLib.findings.change_over_time import Trend
from LungCADLib.findings.clinical import Category, Setting, Sign
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.pairing import FollowUp
from LungCADLib.findings.timeline import Timeline
from LungCADLib.guidelines import fleischner, lung_rads, nelson
from LungCADLib.guidelines.advice import FLEISCHNER, LUNG_RADS, NELSON, advise
from LungCADLib.guidelines.verdict import NOW, Verdict
from LungCADLib.reports.growth_wording import is_new_or_growing

MAX_DESCRIBED = 6
DESCRIBED_FROM_MM = 6
BENIGN_SIGNS = (Sign.CALCIFIED, Sign.FAT, Sign.SCAR, Sign.JUXTAPLEURAL)


class Concern(IntEnum):
    """One scale for every guideline, and for exams that none covers."""

    NONE = 0
    FOLLOW = 1
    SUSPICIOUS = 2
    WORK_UP = 3


# What is recommended where no guideline applies.
UNGUIDED = {
    Concern.WORK_UP: ("Work-up with PET/CT, tissue sampling or specialist referral.", NOW),
    Concern.SUSPICIOUS: ("Work-up, beginning with CT in 3 months at the latest.", (3, 3)),
}


@dataclass(frozen=True, eq=False)
class Item:
    """A reported nodule.

    Attributes:
        verdict: The leading guideline's. Without one it has no label, and at most a work-up.
        is_changing: It is new, or has grown.
        is_growth_in_doubt: The reader has yet to say whether it grew.
        is_patch: It looks like infection. With `is_infection`, the reader has said that it is.
    """

    nodule: Nodule
    verdict: Verdict
    concern: Concern
    is_changing: bool
    is_growth_in_doubt: bool
    is_patch: bool
    is_infection: bool


class Triage:
    """With `confirming`, as it would be had the reader confirmed those signs where suggested."""

    def __init__(
        self, timeline: Timeline, guideline: str = "", confirming: Collection[Sign] = ()
    ) -> None:
        self.timeline, self.findings = timeline, timeline.findings
        self.advice = advise(timeline, guideline=guideline, confirming=confirming)
        self._chosen, self._confirming = guideline, confirming
        self._alternatives: dict[frozenset[Sign], Triage] = {}

    def confirming(self, signs: Collection[Sign]) -> "Triage":
        if (key := frozenset(signs)) not in self._alternatives:
            self._alternatives[key] = Triage(self.timeline, self._chosen, key)
        return self._alternatives[key]

    @property
    def guideline(self) -> str:
        """The one that governs this exam; empty if none does."""
        return self.advice.leading if self.advice.applies else ""

    @property
    def has_categories(self) -> bool:
        return self.guideline in (LUNG_RADS, NELSON)

    @property
    def category(self) -> str:
        """The exam's; empty under a guideline that has none."""
        return self.advice.exam[self.guideline].label if self.has_categories else ""

    @cached_property
    def items(self) -> list[Item]:
        """The driver, then the others by importance, and among equals by rank."""
        items = sorted(map(self._item, self.findings.nodules), key=self._importance, reverse=True)
        if items:
            driver = max(items, key=lambda one: (not one.is_infection, one.verdict.priority))
            items.sort(key=lambda one: one is not driver)
        return items

    @property
    def driver(self) -> Item | None:
        """The lesion whose verdict is the most urgent. Known infection is not graded by size."""
        return next((one for one in self.items[:1] if not one.is_infection), None)

    @cached_property
    def described(self) -> list[Item]:
        """Those that get a paragraph and pictures."""
        return [one for one in self.items if one is self.items[0] or _matters(one)][:MAX_DESCRIBED]

    def item(self, nodule: Nodule) -> Item:
        return next(one for one in self.items if one.nodule.id == nodule.id)

    def _importance(self, item: Item) -> tuple[object, ...]:
        """Short of suspicion, a change matters more than a category. A likely mass needs none."""
        suspicion = max(item.concern, Concern.FOLLOW)
        is_likely_mass = item.nodule.is_mass and item.nodule is self.findings.nodules[0]
        is_pressing = item.is_changing or item.is_growth_in_doubt or is_likely_mass
        return suspicion, not item.is_patch, is_pressing, item.concern, item.verdict.urgency

    def _item(self, nodule: Nodule) -> Item:
        suggested = self.findings.suggestions(nodule)
        reader = nodule.reader.confirming(one for one in suggested if one in self._confirming)
        verdict = self.advice.category_of(nodule.id) if self.guideline else None
        # Lung-RADS grades every kind of nodule, so it is the yardstick under any guideline.
        graded = (
            verdict
            if verdict and self.guideline == LUNG_RADS
            else lung_rads.categorise(replace(self.timeline.lesion(nodule), reader=reader))
        )
        is_changing = is_new_or_growing(self.timeline, nodule)
        is_benign = reader.infection or reader.benign_feature or reader.proven_benign
        concern = Concern.NONE if is_benign else self._concern(nodule, verdict, graded.label)
        if verdict is None:
            action, due_months = UNGUIDED.get(concern, ("", None))
            verdict = Verdict("", "", action, 10 * concern + graded.urgency, due_months=due_months)
        is_patch = reader.infection or Sign.INFECTION in suggested
        trend = self.timeline.trend(nodule)
        in_doubt = trend is Trend.UNCERTAIN or (
            is_changing and bool(trend) and verdict.needs_decision
        )
        return Item(nodule, verdict, concern, is_changing, in_doubt, is_patch, reader.infection)

    @property
    def _clearing_urgency(self) -> int:
        """NELSON gives no intervals, so only its result tells whether anything is to follow."""
        return nelson.FIRST_ROUND if self.guideline == NELSON else 0

    def _concern(self, nodule: Nodule, verdict: Verdict | None, category: str) -> Concern:
        if verdict and verdict.due_months is None and verdict.urgency <= self._clearing_urgency:
            return Concern.NONE
        is_due = verdict is not None and verdict.due_months == NOW
        is_conditional = verdict is not None and verdict.needs_decision
        if category >= Category.VERY_SUSPICIOUS or (is_due and not is_conditional):
            return Concern.WORK_UP
        if self.guideline == LUNG_RADS:
            by_category = {"4A": Concern.SUSPICIOUS, "3": Concern.FOLLOW}
            return by_category.get(category, Concern.NONE)
        is_new = self.timeline.follow_up(nodule) is FollowUp.NEW
        has_grown = is_new_or_growing(self.timeline, nodule) and not is_new
        may_be_metastasis = is_new and self.findings.context.setting is Setting.KNOWN_CANCER
        is_large = category == Category.SUSPICIOUS or nodule.is_mass
        is_settled = self.timeline.trend(nodule) in (Trend.STABLE, Trend.SMALLER)
        if is_due or has_grown or may_be_metastasis or (is_large and not is_settled):
            return Concern.SUSPICIOUS
        if verdict is None:
            return Concern.FOLLOW if category >= Category.PROBABLY_BENIGN else Concern.NONE
        is_optional = self.guideline == FLEISCHNER and verdict.urgency <= fleischner.OPTIONAL_SCAN
        return Concern.NONE if is_optional else Concern.FOLLOW


def _matters(item: Item) -> bool:
    nodule = item.nodule
    is_large = nodule.whole.any_plane.mean_mm >= DESCRIBED_FROM_MM
    return (
        item.concern >= Concern.SUSPICIOUS
        or item.is_changing
        or item.is_growth_in_doubt
        or bool(nodule.reader.note)
        or (is_large and not nodule.reader.benign_feature)
    )
