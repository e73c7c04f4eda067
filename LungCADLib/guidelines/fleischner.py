"""Fleischner Society 2017 (MacMahon et al.), for incidental nodules."""

from dataclasses import dataclass, replace
from decimal import Decimal

from LungCADLib.common.rounding import rounded
from LungCADLib.findings.change_over_time import (
    SOLID_GROUNDS,
    change_over_time,
    grounds_since,
    since_stopped,
    stable_days,
)
from LungCADLib.findings.clinical import NoduleType
from LungCADLib.findings.lesion import Lesion, Size
from LungCADLib.guidelines.perifissural import is_typical_node
from LungCADLib.guidelines.schedule import has_reached, in_months, next_scan, stable_for
from LungCADLib.guidelines.verdict import NOW, Months, Verdict, most_pressing

MIN_AGE_YEARS = 35
GROWTH_FROM_MM = 2
NONE = "No routine follow-up."
COMPLETE = "Follow-up is complete."
WORK_UP = "Work up now: consider PET/CT, tissue sampling or resection."
FOR_THIS_NODULE = "For this nodule, consider PET/CT or tissue sampling."
NO_SCAN, OPTIONAL_SCAN, SCAN, SCAN_OR_MORE, URGENT = range(5)


@dataclass(frozen=True)
class _Row:
    """A row of the guideline's table.

    Attributes:
        first: Its advice at the first exam.
        scans: Each follow-up's time from that exam.
        optional_from: The index of the first scan that is only to be considered.
    """

    label: str
    first: str
    scans: tuple[Months, ...] = ()
    optional_from: int | None = None
    longest_gap_months: int = 24

    def verdict(self, lesion: Lesion, rule: str) -> Verdict:
        if not self.scans:
            return Verdict(self.label, rule, self.first)
        days = stable_days(lesion)
        done = sum(has_reached(days, first) for first, _ in self.scans)
        due = next_scan(self.scans, lesion, self.longest_gap_months)
        rule += f", {stable_for(days)}" * bool(done)
        if due is None:
            return Verdict("Follow-up complete", rule, COMPLETE)
        is_optional = self.optional_from is not None and done >= self.optional_from
        action = f"{'Consider CT' if is_optional else 'CT'} in {in_months(due)}."
        urgency = OPTIONAL_SCAN if is_optional else SCAN
        action = self.first if due == self.scans[0] and not done else action
        return Verdict(self.label, rule, action, urgency, due_months=due)


def exclusion(
    age_years: int | None, immunosuppressed: bool | None, recent_cancer: bool | None
) -> Verdict | None:
    """Why the guideline does not cover this patient, if it does not."""
    reasons = {
        f"the patient is under {MIN_AGE_YEARS}": age_years is not None
        and age_years < MIN_AGE_YEARS,
        "the patient is immunosuppressed": immunosuppressed,
        "the patient has a known cancer": recent_cancer,
    }
    action = "Follow-up is a matter for clinical judgement."
    return next(
        (Verdict("Not applicable", reason, action) for reason, holds in reasons.items() if holds),
        None,
    )


def advise(lesion: Lesion, *, multiple: bool, high_risk: bool | None) -> Verdict:
    """Where the patient's risk matters and is not stated, both answers are given."""
    if lesion.benign_because:
        return Verdict("Benign", lesion.benign_because, NONE)
    if lesion.reader.infection:
        action = "CT in 1 to 3 months, after treatment, to show that it clears."
        return Verdict("Likely infection", "as the reader takes it", action, SCAN, False, (1, 3))
    if lesion.now.size.long_mm > 30:
        longest = f"{lesion.now.size.long_mm} mm in its longest plane"  # tables give the axial one
        return _work_up("Over 30 mm", f"{longest}, and so beyond the guideline")
    if high_risk is None:
        low, high = (advise(lesion, multiple=multiple, high_risk=one) for one in (False, True))
        if_low, both, _ = low.action.partition(FOR_THIS_NODULE)
        if_high = high.action.removesuffix(both)
        either = f"{both} If the patient's risk is low: {if_low.strip()} If high: {if_high}".strip()
        return high if low.action == high.action else replace(high, action=either)
    verdict = most_pressing(
        _grown(lesion), _by_table(lesion, multiple, high_risk), _unsettled(lesion)
    )
    if lesion.is_uncertain and verdict.label != "Growing":
        return replace(verdict, rule=f"{verdict.rule}; check the outlines", needs_decision=True)
    return verdict


def whole_mm(size: Size) -> Decimal:
    return rounded((rounded(size.long_axis_mm, 1) + rounded(size.short_axis_mm, 1)) / 2)


def _work_up(label: str, rule: str) -> Verdict:
    return Verdict(label, rule, WORK_UP, URGENT, due_months=NOW)


def _grown(lesion: Lesion) -> Verdict | None:
    now, exams = lesion.now, since_stopped(lesion)
    for before in exams:
        if grounds := grounds_since(before, now) & SOLID_GROUNDS:
            return _work_up("Growing", f"{now.type}, {', '.join(sorted(grounds))}")
        was, solid = before.core, now.solid_part
        if was and solid and rounded(solid.long_mm) - rounded(was.long_mm) >= GROWTH_FROM_MM:
            return _work_up("Growing", f"{now.type}, larger solid part")
    grown_mm = max((whole_mm(now.size) - whole_mm(one.size) for one in exams), default=0)
    if grown_mm >= GROWTH_FROM_MM:
        rule = f"{now.type}, {grown_mm} mm larger"
    elif lesion.is_growing_by_reader:
        rule = f"{now.type}, as the reader finds"
    else:
        return None
    if now.solid_part:
        return _work_up("Growing", rule)
    action = "CT in 3 to 6 months, or consider resection."
    return Verdict("Growing", rule, action, SCAN_OR_MORE, due_months=(3, 6))


def _unsettled(lesion: Lesion) -> Verdict | None:
    """A change below the guideline's threshold, or a doubt, keeps even a small nodule in view."""
    overall = change_over_time(lesion)
    if not lesion.earlier or overall.is_settled:
        return None
    rule = f"{lesion.now.type}, {whole_mm(lesion.now.size)} mm"
    rule += f", {overall.grounds[0]} but under 2 mm wider" if overall.is_growth else ""
    return Verdict("Not shown to be stable", rule, "CT in 6 to 12 months.", SCAN, True, (6, 12))


def _by_table(lesion: Lesion, multiple: bool, high_risk: bool) -> Verdict:
    now, size_mm, days = lesion.now, whole_mm(lesion.now.size), stable_days(lesion)
    rule = f"{'multiple' if multiple else 'single'} {now.type}, {size_mm} mm"
    if now.type is NoduleType.SOLID:
        if is_typical_node(lesion):
            return Verdict("Benign", "typical perifissural nodule", NONE)
        verdict = _solid_row(size_mm, multiple, high_risk).verdict(lesion, rule)
        is_first_and_large = size_mm > 8 and not has_reached(days, 3)
        return replace(verdict, urgency=SCAN_OR_MORE) if is_first_and_large else verdict
    if now.core and size_mm >= 6:
        core_mm = rounded(now.core.long_mm)
        rule = f"{rule}, core {core_mm} mm"
        if core_mm > 8 or lesion.reader.spiculated or lesion.reader.suspicious_features:
            return _work_up("6 mm or more", rule)
        if core_mm >= 6 and any(
            before.solid_part and has_reached(before.days_ago, 3) for before in lesion.earlier
        ):
            return _work_up("6 mm or more", f"{rule}, persistent and so highly suspicious")
        if core_mm >= 6:
            action = "CT at 3 to 6 months; if the core persists it is highly suspicious."
            return Verdict("6 mm or more", rule, action, SCAN_OR_MORE, due_months=(3, 6))
    return _subsolid_row(now.type, size_mm, multiple).verdict(lesion, rule)


def _solid_row(size_mm: Decimal, multiple: bool, high_risk: bool) -> _Row:
    if size_mm < 6:
        if high_risk:
            return _Row("Under 6 mm", "Optional CT at 12 months.", ((12, 12),), optional_from=0)
        return _Row("Under 6 mm", NONE)
    then = ", and at 18 to 24." if high_risk else "; consider CT at 18 to 24."
    label = "6 to 8 mm" if size_mm <= 8 else "Over 8 mm"
    if size_mm > 8:
        first = "Consider CT at 3 months, PET/CT or tissue sampling."
        if multiple:  # the most suspicious nodule guides management: company makes it no less so
            first = f"CT at 3 to 6 months{then} {FOR_THIS_NODULE}"
        return _Row(label, first, ((3, 6) if multiple else (3, 3), (6, 12), (18, 24)))
    window = (3, 6) if multiple else (6, 12)
    first = f"CT at {in_months(window)}{then}"
    return _Row(label, first, (window, (18, 24)), optional_from=None if high_risk else 1)


def _subsolid_row(kind: NoduleType, size_mm: Decimal, multiple: bool) -> _Row:
    if size_mm < 6:
        if not multiple:
            return _Row("Under 6 mm", NONE)
        first = "CT at 3 to 6 months; if stable, consider CT at 2 and 4 years."
        return _Row("Under 6 mm", first, ((3, 6), (24, 24), (48, 48)), optional_from=1)
    label, as_worst = (
        "6 mm or more",
        "CT at 3 to 6 months, then as the most suspicious nodule requires.",
    )
    if kind is NoduleType.PART_SOLID:
        first = as_worst if multiple else "CT at 3 to 6 months; if unchanged, yearly for 5 years."
        return _Row(label, first, ((3, 6), (60, 60)), longest_gap_months=12)
    if multiple:
        return _Row(label, as_worst, ((3, 6), (24, 24), (48, 48), (60, 60)))
    first = "CT at 6 to 12 months; if it persists, every 2 years until year 5."
    return _Row(label, first, ((6, 12), (60, 60)))
