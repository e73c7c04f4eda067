"""Lung-RADS v2022 (American College of Radiology), for screening exams."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from LungCADLib.findings.change_over_time import (
    PLAIN_GROUNDS,
    SOLID_GROUNDS,
    ChangeOverTime,
    Ground,
    Trend,
    change_over_time,
    grew_plainly_at,
    grounds_since,
    is_within_a_year,
)
from LungCADLib.findings.clinical import Airway, Category, Cyst, Incomplete, NoduleType
from LungCADLib.findings.lesion import Appearance, Lesion, Size
from LungCADLib.guidelines.verdict import NOW, Verdict, most_pressing

C1, C2, C3, C4A, C4B, C4X = list(Category)[1:]
VOLUME_MM3_AT_MM = {4: 34, 6: 113, 8: 268, 10: 524, 15: 1767, 30: 14137}
# A stable nodule's next category, and the days after which it may take it.
STEP_DOWN = {C4A: (C3, 75), C3: (C2, 150)}
CYST_CATEGORIES = {Cyst.GROWING_CYSTIC_PART: C3, Cyst.THICK_OR_MULTILOCULAR: C4A, Cyst.GROWING: C4B}
NEW_NODULES_SUGGESTING_INFECTION = 7
DUE_MONTHS = {C1: (12, 12), C2: (12, 12), C3: (6, 6), C4A: (3, 3), C4B: NOW, C4X: NOW}

INCOMPLETE_EXAMS = {
    Incomplete.PRIOR_AWAITED: ("a prior exam is awaited", "Compare with the prior exam.", NOW),
    Incomplete.LUNGS_NOT_ASSESSABLE: (
        "the lungs were not wholly assessed",
        "Further screening CT.",
        NOW,
    ),
    Incomplete.INFECTION: (
        "infection or inflammation is suspected",
        "Low-dose CT in 1 to 3 months.",
        (1, 3),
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
        found = _with_suspicious_features(lesion, _Table(by_volume).look_up(lesion))
    return _verdict(found, lesion)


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
    worst = most_pressing(*nodules) if nodules else None
    exam = worst or _verdict(_Finding(C1, "no nodule"), None)
    exam = replace(exam, needs_decision=any(verdict.needs_decision for verdict in nodules))
    if incomplete:
        rule, action, due = INCOMPLETE_EXAMS[incomplete]
        if worst and worst.label >= C3:
            rule, action = (
                f"{rule}; a nodule is already {worst.label}",
                f"{action} For that nodule: {worst.action}",
            )
            due = min(due, DUE_MONTHS[Category(worst.label)])
        exam = replace(exam, label=Category.INCOMPLETE, rule=rule, action=action, due_months=due)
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


def _verdict(found: _Finding, lesion: Lesion | None) -> Verdict:
    category = found.category
    return Verdict(
        category,
        found.rule,
        _management(category, lesion),
        list(Category).index(category),
        found.needs_decision,
        DUE_MONTHS[category],
    )


def _with_suspicious_features(lesion: Lesion, found: _Finding) -> _Finding:
    reader, has_doubled = lesion.reader, _is_doubled_ground_glass(lesion)
    if found.category >= C3 and reader.spiculated:
        return _Finding(C4X, f"{found.rule}; with spiculation")
    if (found.category >= C3 or has_doubled) and reader.suspicious_features:
        return _Finding(C4X, f"{found.rule}; with further suspicious features")
    if has_doubled and found.category < C4X:
        offer = "it has doubled in size within a year, a suspicious feature that may make it 4X"
        return _Finding(found.category, f"{found.rule}; {offer}", needs_decision=True)
    return found


def _is_doubled_ground_glass(lesion: Lesion) -> bool:
    return any(
        before.type is NoduleType.NON_SOLID
        and lesion.now.size.mean_mm >= 2 * before.size.mean_mm
        and is_within_a_year(before, is_latest=not index)
        for index, before in enumerate(lesion.comparable)
    )


def _has_grown_over_years(lesion: Lesion) -> bool:
    return any(
        grounds_since(before, lesion.now) & PLAIN_GROUNDS
        for index, before in enumerate(lesion.comparable)
        if not is_within_a_year(before, is_latest=not index)
    )


def _worst(*findings: _Finding | None) -> _Finding:
    """The first among equals."""
    return max(filter(None, findings), key=lambda found: found.category)


def _prior_category(lesion: Lesion) -> Category | None:
    """Growth at the last exam made a solid nodule 4A at least, as a thick wall made a cyst."""
    prior, latest = lesion.prior_category, lesion.earlier[0]
    if prior is None and lesion.reader.cyst is Cyst.THICK_OR_MULTILOCULAR:
        return max(C4A, baseline_category(latest))
    if prior is None or prior < C2:
        return None
    is_understated = prior < C4A and latest.type is NoduleType.SOLID
    return C4A if is_understated and grew_plainly_at(lesion, latest) else prior


def _kept(lesion: Lesion) -> _Finding | None:
    prior = _prior_category(lesion)
    return _Finding(prior, f"category {prior} is kept") if prior else None


def _stepped(prior: Category, days: int) -> _Finding:
    """A stable nodule's category."""
    if prior not in STEP_DOWN:
        return _Finding(prior, f"stable or smaller, and keeps category {prior}")
    lower, least_days = STEP_DOWN[prior]
    if days < least_days:
        return _Finding(prior, f"stable or smaller, but {days} days is too soon to step down")
    return _Finding(lower, f"category {prior}, stable or smaller after {days} days")


def _held(lesion: Lesion, overall: ChangeOverTime, found: _Finding) -> _Finding:
    """Say why a nodule that no row for growth takes is not called stable either."""
    if lesion.is_uncertain:
        doubt = "check the outlines"
    elif overall.slow & PLAIN_GROUNDS:
        doubt = "slow growth" + ", which may be 4B" * bool(lesion.now.solid_part)
    else:
        doubt = ", ".join(overall.grounds)
    return _Finding(found.category, f"{found.rule} until the reader decides: {doubt}", True)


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
        """The worst of the rows that apply."""
        reader, overall = lesion.reader, change_over_time(lesion)
        cyst = self._cyst(lesion, overall)
        if reader.airway is Airway.SEGMENTAL:
            state = (C4B, "that persists") if lesion.earlier else (C4A, "first seen")
            return _worst(_Finding(state[0], f"{reader.airway} airway nodule, {state[1]}"), cyst)
        if benign := self._benign_by_place(lesion):
            if not lesion.earlier or overall.is_settled:
                return _worst(benign, cyst)
            if not (overall.recent | overall.slow) & {*PLAIN_GROUNDS, Ground.READER}:
                return _worst(_held(lesion, overall, _worst(benign, _kept(lesion))), cyst)
        if not lesion.earlier:
            found = self._new(lesion.now) if lesion.is_new else self.baseline(lesion.now)
        elif overall.is_settled:
            found = self._stable(lesion)
        else:
            found = self._not_stable(lesion, overall)
        if benign:
            found = replace(found, rule=f"{found.rule}, although {benign.rule}")
        return _worst(found, cyst)

    def _benign_by_place(self, lesion: Lesion) -> _Finding | None:
        now, reader = lesion.now, lesion.reader
        if reader.airway is Airway.SUBSEGMENTAL:
            return _Finding(C2, "a subsegmental airway nodule")
        if reader.juxtapleural and now.type is NoduleType.SOLID and not self._reaches(now.size, 10):
            return _Finding(C2, "juxtapleural, of benign shape and under 10 mm")
        return None

    def _cyst(self, lesion: Lesion, overall: ChangeOverTime) -> _Finding | None:
        if not (cyst := lesion.reader.cyst):
            return None
        found = _Finding(CYST_CATEGORIES[cyst], f"atypical cyst, {cyst}")
        if cyst is not Cyst.THICK_OR_MULTILOCULAR or not overall.is_settled:
            return found
        stepped = _stepped(_prior_category(lesion) or C4A, lesion.earlier[0].days_ago)
        is_known = (lesion.prior_category or C4A) >= C3 or len(lesion.earlier) > 1
        return replace(stepped, rule=f"{found.rule}: {stepped.rule}") if is_known else found

    def baseline(self, now: Appearance) -> _Finding:
        if now.type is NoduleType.SOLID:
            return self._band("solid, {}", now.size, [C2, C3, C4A, C4B], [6, 8, 15])
        if now.type is NoduleType.NON_SOLID:
            return self._band("non-solid, {}", now.size, [C2, C3], [30])
        if not self._reaches(now.size, 6):
            return _Finding(C2, "part-solid, under 6 mm")
        return self._band("part-solid of 6 mm or more, core {}", now.core, [C3, C4A, C4B], [6, 8])

    def _new(self, now: Appearance) -> _Finding:
        if now.type is NoduleType.SOLID:
            return self._band("new solid, {}", now.size, [C2, C3, C4A, C4B], [4, 6, 8])
        if now.type is NoduleType.NON_SOLID:
            return self._band("new non-solid, {}", now.size, [C2, C3], [30])
        if not self._reaches(now.size, 6):
            return _Finding(C3, "new part-solid, under 6 mm")
        return self._band("new part-solid, core {}", now.core, [C4A, C4B], [4])

    def _stable(self, lesion: Lesion) -> _Finding:
        prior, days = _prior_category(lesion), lesion.earlier[0].days_ago
        by_size = self.baseline(lesion.now)
        if crossed := self._crossed(lesion):
            return _worst(crossed, _kept(lesion))
        if prior is None and lesion.now.type is NoduleType.NON_SOLID:
            prior = by_size.category  # its row for a stable nodule needs no prior category
        if prior is None:
            return replace(by_size, rule=f"{by_size.rule}; no prior category to step down from")
        return _stepped(prior, days)

    def _not_stable(self, lesion: Lesion, overall: ChangeOverTime) -> _Finding:
        """It has grown, or may have, and so never steps down."""
        now, prior = lesion.now, _prior_category(lesion)
        floor = _worst(self._crossed(lesion), _kept(lesion) or self.baseline(now))
        if grown := self._grown(lesion, overall):
            return _worst(grown, replace(floor, rule=f"{grown.rule}; {floor.rule}"))
        is_slow_haze = now.type is NoduleType.NON_SOLID and overall.trend is Trend.SLOWLY_GROWING
        if is_slow_haze and not self._crossed(lesion) and (prior or C2) <= C3:
            stable = self._stable(lesion)
            return _Finding(stable.category, "non-solid, slowly growing")
        return _held(lesion, overall, floor)

    def _crossed(self, lesion: Lesion) -> _Finding | None:
        by_size = self.baseline(lesion.now)
        if by_size.category <= self.baseline(lesion.earlier[0]).category:
            return None
        return replace(by_size, rule=f"has entered a higher band: {by_size.rule}")

    def _grown(self, lesion: Lesion, overall: ChangeOverTime) -> _Finding | None:
        now, solid = lesion.now, lesion.now.solid_part
        by_reader = Ground.READER in overall.recent
        if not (by_reader or overall.recent & PLAIN_GROUNDS):
            return None
        rows: list[_Finding] = []
        if now.type is NoduleType.SOLID:
            rows.append(self._band("growing solid, {}", now.size, [C4A, C4B], [8]))
        if overall.recent & SOLID_GROUNDS:
            rows.append(self._band("new or growing solid part, {}", solid, [C4A, C4B], [4]))
        if solid and by_reader and _has_grown_over_years(lesion):
            rows.append(_Finding(C4B, "growth over more than a year, confirmed by the reader"))
        by_size = self.baseline(now)
        rule = f"growing {by_size.rule}{', the core unchanged' if solid else ''}"
        return _worst(
            *rows, _Finding(by_size.category, rule, by_size.category >= C3 and not by_reader)
        )

    def _band(
        self, rule: str, size: Size | None, categories: list[Category], edges_mm: list[int]
    ) -> _Finding:
        """The braces in `rule` take the range of sizes."""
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
        return _Finding(categories[band], rule.format(span))

    def _reaches(self, size: Size, edge_mm: int) -> bool:
        if self.by_volume and size.whole_mm3 is not None:
            return size.whole_mm3 >= VOLUME_MM3_AT_MM[edge_mm]
        return size.mean_mm >= edge_mm
