"""Lung-RADS v2022 (American College of Radiology), for screening exams."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from LungCADLib.findings.clinical import Airway, Category, Cyst, Incomplete, NoduleType
from LungCADLib.findings.lesion import (
    GROWTH_WINDOW_DAYS,
    Appearance,
    Lesion,
    Size,
    grew,
    is_growing,
    is_growing_slowly,
    recent,
)
from LungCADLib.guidelines.verdict import Verdict

C1, C2, C3, C4A, C4B, C4X = list(Category)[1:]
VOLUME_MM3_AT_MM = {4: 34, 6: 113, 8: 268, 10: 524, 15: 1767, 30: 14137}
# A stable nodule's next category, and the days after which it may take it.
STEP_DOWN = {C4A: (C3, 75), C3: (C2, 150)}
CYST_CATEGORIES = {Cyst.GROWING_CYSTIC_PART: C3, Cyst.THICK_OR_MULTILOCULAR: C4A, Cyst.GROWING: C4B}
NEW_NODULES_SUGGESTING_INFECTION = 7

INCOMPLETE_EXAMS = {
    Incomplete.PRIOR_AWAITED: ("a prior exam is awaited", "Compare with the prior exam."),
    Incomplete.LUNGS_NOT_ASSESSABLE: (
        "the lungs were not wholly assessed",
        "Further screening CT.",
    ),
    Incomplete.INFECTION: (
        "infection or inflammation is suspected",
        "Low-dose CT in 1 to 3 months.",
    ),
}


@dataclass(frozen=True)
class _Finding:
    category: Category
    rule: str
    needs_decision: bool = False


def categorise(lesion: Lesion, *, by_volume: bool = False) -> Verdict:
    """One nodule's category. Without a prior appearance, and not new, it takes the baseline row."""
    reader = lesion.reader
    if reader.benign_feature:
        found = _Finding(C1, f"{reader.benign_feature}, confirmed by the reader")
    elif reader.proven_benign:
        found = _Finding(C2, "proven benign")
    else:
        found = _airway(lesion) if reader.airway else _Table(by_volume).look_up(lesion)
        if reader.cyst and CYST_CATEGORIES[reader.cyst] > found.category:
            found = _Finding(CYST_CATEGORIES[reader.cyst], f"atypical cyst, {reader.cyst}")
        if found.category >= C3 and (reader.spiculated or reader.suspicious_features):
            feature = "spiculation" if reader.spiculated else "further suspicious features"
            found = replace(found, category=C4X, rule=f"{found.rule}; with {feature}")
    urgency = list(Category).index(found.category)
    return Verdict(
        found.category,
        found.rule,
        _management(found.category, lesion),
        urgency,
        found.needs_decision,
    )


def baseline_category(appearance: Appearance, *, by_volume: bool = False) -> Category:
    return _Table(by_volume).baseline(appearance).category


def categorise_exam(
    nodules: Sequence[Verdict],
    *,
    incomplete: Incomplete | None = None,
    significant_finding: bool = False,
    new_nodules: int = 0,
) -> Verdict:
    """The most suspicious nodule sets the category, unless the exam is incomplete."""
    worst = max(nodules, key=lambda verdict: verdict.urgency, default=None)
    exam = worst or Verdict(C1, "no nodule", _management(C1, None))
    exam = replace(exam, needs_decision=any(verdict.needs_decision for verdict in nodules))
    if incomplete:
        rule, action = INCOMPLETE_EXAMS[incomplete]
        if worst and worst.label >= C3:
            rule, action = (
                f"{rule}; a nodule is already {worst.label}",
                f"{action} For that nodule: {worst.action}",
            )
        exam = replace(exam, label=Category.INCOMPLETE, rule=rule, action=action)
    elif new_nodules >= NEW_NODULES_SUGGESTING_INFECTION:
        exam = replace(
            exam, rule=f"{exam.rule}; {new_nodules} new nodules may mean infection (category 0)"
        )
    if significant_finding:
        exam = replace(
            exam,
            label=f"{exam.label}S",
            action=f"{exam.action} Manage the other finding as it requires.",
        )
    return exam


def _airway(lesion: Lesion) -> _Finding:
    if lesion.reader.airway is Airway.SUBSEGMENTAL:
        return _Finding(C2, "subsegmental airway nodule")
    if lesion.earlier:
        return _Finding(C4B, "segmental or more proximal airway nodule that persists")
    return _Finding(C4A, "segmental or more proximal airway nodule, first seen")


def _management(category: Category, lesion: Lesion | None) -> str:
    if lesion is None or category <= C2:
        return "Screening low-dose CT in 12 months."
    if category is C3:
        return "Low-dose CT in 6 months."
    solid = lesion.now.solid_part
    suits_pet = solid is not None and solid.mean_mm >= 8
    if category is C4A:
        return "Low-dose CT in 3 months" + ("; PET/CT is an option." if suits_pet else ".")
    if lesion.reader.airway:
        return "Refer, typically for bronchoscopy."
    return f"Diagnostic chest CT, {'PET/CT, ' * suits_pet}tissue sampling and/or referral."


@dataclass(frozen=True)
class _Table:
    """The rows for solid, part-solid and non-solid nodules."""

    by_volume: bool

    def look_up(self, lesion: Lesion) -> _Finding:
        now = lesion.now
        if grown := self._grown(lesion):
            return grown
        if (
            lesion.reader.juxtapleural
            and now.type is NoduleType.SOLID
            and not self._reaches(now.size, 10)
        ):
            benign = _Finding(C2, "juxtapleural nodule of benign shape, under 10 mm")
            return self._unsettled(lesion, benign) or benign
        if lesion.earlier:
            return self._not_grown(lesion)
        return self._new(now) if lesion.is_new else self.baseline(now)

    def baseline(self, now: Appearance) -> _Finding:
        if now.type is NoduleType.SOLID:
            return self._band("solid", now.size, [C2, C3, C4A, C4B], [6, 8, 15])
        if now.type is NoduleType.NON_SOLID:
            return self._band("non-solid", now.size, [C2, C3], [30])
        if not self._reaches(now.size, 6):
            return _Finding(C2, "part-solid, under 6 mm")
        return self._band("part-solid of 6 mm or more, core", now.core, [C3, C4A, C4B], [6, 8])

    def _new(self, now: Appearance) -> _Finding:
        if now.type is NoduleType.SOLID:
            return self._band("new solid", now.size, [C2, C3, C4A, C4B], [4, 6, 8])
        if now.type is NoduleType.NON_SOLID:
            return self._band("new non-solid", now.size, [C2, C3], [30])
        if not self._reaches(now.size, 6):
            return _Finding(C3, "new part-solid, under 6 mm")
        return self._band("new part-solid, core", now.core, [C4A, C4B], [4])

    def _grown(self, lesion: Lesion) -> _Finding | None:
        now, solid = lesion.now, lesion.now.solid_part
        if not lesion.earlier:
            return None
        decided = bool(lesion.reader.growing)
        if decided and solid and is_growing_slowly(lesion):
            return _Finding(C4B, "slow growth over several exams, confirmed by the reader")
        solid_grew = solid and any(grew(before.solid_part, solid) for before in recent(lesion))
        if now.type is NoduleType.SOLID and (solid_grew or decided):
            found = self._band("growing solid", now.size, [C4A, C4B], [8])
        elif solid_grew:
            found = self._band("part-solid with a new or growing core", now.core, [C4A, C4B], [4])
        elif is_growing(lesion) or decided:
            found = self.baseline(now)
            found = replace(
                found, rule=f"growing {found.rule}{', the core unchanged' if solid else ''}"
            )
        else:
            return None
        if lesion.earlier[0].days_ago > GROWTH_WINDOW_DAYS:
            found = replace(found, rule=f"{found.rule} (over more than 12 months)")
        if lesion.reader.juxtapleural:
            found = replace(found, rule=f"{found.rule}, although juxtapleural")
        return found

    def _not_grown(self, lesion: Lesion) -> _Finding:
        by_size, before, prior = self.baseline(lesion.now), lesion.earlier[0], lesion.prior_category
        if by_size.category > self.baseline(before).category:
            crossed = _Finding(
                max(by_size.category, prior or C2), f"has entered a higher band: {by_size.rule}"
            )
            return self._unsettled(lesion, crossed) or crossed
        if prior is None or prior < C2:
            unknown = replace(by_size, rule=f"{by_size.rule}; no prior category to step down from")
            return self._unsettled(lesion, unknown) or unknown
        if unsettled := self._unsettled(lesion, _Finding(prior, f"category {prior} is kept")):
            return unsettled
        if prior not in STEP_DOWN:
            return _Finding(prior, f"stable or smaller, and keeps category {prior}")
        lower, least_days = STEP_DOWN[prior]
        if before.days_ago < least_days:
            return _Finding(
                prior, f"stable or smaller, but {before.days_ago} days is too soon to step down"
            )
        return _Finding(lower, f"category {prior}, stable or smaller after {before.days_ago} days")

    def _unsettled(self, lesion: Lesion, held: _Finding) -> _Finding | None:
        """Growth that the table does not count still forbids calling a nodule stable."""
        if lesion.reader.growing is not None:
            return None
        if is_growing_slowly(lesion):
            doubt = "slow growth of over 1.5 mm" + (
                ", which may be 4B" if lesion.now.solid_part else ""
            )
        elif any(change.is_growth for change in lesion.volume_changes):
            doubt = "volume is up 25% or more"
        else:
            return None
        return _Finding(
            held.category, f"{held.rule} until the reader decides: {doubt}", needs_decision=True
        )

    def _band(
        self, kind: str, size: Size | None, categories: list[Category], edges_mm: list[int]
    ) -> _Finding:
        assert size is not None
        band = sum(self._reaches(size, edge) for edge in edges_mm)
        in_volume = self.by_volume and size.volume_mm3 is not None
        edges, unit = (
            ([VOLUME_MM3_AT_MM[edge] for edge in edges_mm], "mm³")
            if in_volume
            else (edges_mm, "mm")
        )
        if band == 0:
            span = f"under {edges[0]} {unit}"
        elif band == len(edges):
            span = f"{edges[-1]} {unit} or more"
        else:
            span = f"{edges[band - 1]} to under {edges[band]} {unit}"
        return _Finding(categories[band], f"{kind}, {span}")

    def _reaches(self, size: Size, edge_mm: int) -> bool:
        if self.by_volume and size.whole_mm3 is not None:
            return size.whole_mm3 >= VOLUME_MM3_AT_MM[edge_mm]
        return size.mean_mm >= edge_mm
