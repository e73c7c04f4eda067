"""British Thoracic Society 2015 (Callister et al.), for adults, however the nodule was found."""

from dataclasses import replace

from LungCADLib.common.rounding import percent, rounded
from LungCADLib.findings.change_over_time import (
    SOLID_GROUNDS,
    Ground,
    change_over_time,
    grounds_since,
    since_stopped,
    stable_days,
)
from LungCADLib.findings.clinical import NoduleType
from LungCADLib.findings.lesion import Lesion, volume_change
from LungCADLib.guidelines.perifissural import is_typical_node
from LungCADLib.guidelines.risk import Risk
from LungCADLib.guidelines.schedule import has_reached, in_months, next_scan, stable_for
from LungCADLib.guidelines.verdict import NOW, Months, Verdict, most_pressing

MIN_AGE_YEARS = 18
SUBSOLID_GROWTH_FROM_MM = 2
NONE = "No further follow-up."
SURVEILLANCE = "CT at 3 months and at 1 year."
SUBSOLID_SCANS = ((12, 12), (24, 24), (48, 48))
NO_SCAN, OPTIONAL_SCAN, SCAN, PET, BIOPSY, URGENT = range(6)


def advise(lesion: Lesion, brock: Risk, herder: Risk) -> Verdict:
    if lesion.benign_because:
        return _discharge(lesion.benign_because)
    if lesion.now.size.long_mm > 30:
        return _work_up("a mass, over 30 mm", "Refer for diagnosis and staging.")
    if lesion.now.type is NoduleType.SOLID:
        grown, by_size = _solid_growth(lesion), _solid(lesion, brock, herder)
    else:
        grown, by_size = None, _subsolid(lesion, brock)
    verdict = most_pressing(_subsolid_growth(lesion), grown, _unsettled(lesion), by_size)
    if verdict.urgency == NO_SCAN and lesion.is_new and not lesion.reader.juxtapleural:
        rule = "new, and under the size at which a baseline nodule is followed"
        return Verdict(
            "Not covered", rule, "Follow-up is at the reader's discretion.", OPTIONAL_SCAN
        )
    return replace(verdict, needs_decision=True) if lesion.is_uncertain else verdict


def _discharge(rule: str) -> Verdict:
    return Verdict("Discharge", rule, NONE)


def _work_up(rule: str, action: str) -> Verdict:
    return Verdict("Work-up", rule, action, URGENT, due_months=NOW)


def _surveillance(rule: str, due: Months, action: str = "") -> Verdict:
    return Verdict("Surveillance", rule, action or f"CT in {in_months(due)}.", SCAN, False, due)


def _solid(lesion: Lesion, brock: Risk, herder: Risk) -> Verdict | None:
    """By its size and risk, until a year's stability, or a doubling time, has outweighed them."""
    now, days = lesion.now, stable_days(lesion)
    if is_typical_node(lesion):
        return _discharge("typical perifissural nodule")
    first = _first_solid(lesion, brock, herder)
    if first.urgency == NO_SCAN:
        return first
    changes = (volume_change(one.size, now.size, one.days_ago) for one in lesion.earlier)
    by_volume = bool(lesion.earlier) and all(changes)
    if has_reached(days, 12):
        rule = f"{stable_for(days)} by {'volume' if by_volume else 'diameter'}"
        due = None if by_volume else next_scan([(24, 24)], lesion)
        if due is None:
            return _discharge(rule)
        return _surveillance(rule, due, f"CT in {in_months(due)}, about 2 years from the baseline.")
    followed_days = 0 if lesion.is_uncertain or not lesion.earlier else lesion.earlier[-1].days_ago
    if has_reached(followed_days, 12):
        rule = "not yet stable for a year"
        return None if _doubling_days(lesion) else _surveillance(rule, (12, 12))
    if first.urgency > SCAN or not has_reached(followed_days, 3):
        return first
    due = next_scan([(12, 12)], lesion) or (12, 12)
    action = f"CT in {in_months(due)}, about 1 year from the baseline."
    return _surveillance(f"no fast growth after {followed_days} days", due, action)


def _first_solid(lesion: Lesion, brock: Risk, herder: Risk) -> Verdict:
    size = lesion.now.size
    if (volume := size.whole_mm3) is not None:
        band, measured = (volume >= 80) + (volume >= 300), f"solid, {volume} mm³"
    else:
        band, measured = (size.long_mm >= 6) + (size.long_mm >= 8), f"solid, {size.long_mm} mm"
        if 5 <= size.long_mm < 6:
            return _surveillance(f"{measured}, without volumetry", (12, 12), "CT at 1 year.")
    if band == 0:
        return _discharge(f"{measured}, under 80 mm³ or 5 mm")
    if band == 1:
        return _surveillance(f"{measured}, under 300 mm³ or 8 mm", (3, 3), SURVEILLANCE)
    if herder.probability is not None:
        rule = f"{measured}, Herder {percent(herder.probability)}"
        if herder.probability < 0.1:
            return _surveillance(rule, (3, 3), SURVEILLANCE)
        if herder.probability <= 0.7:
            return Verdict("Biopsy", rule, "Consider image-guided biopsy.", BIOPSY, False, NOW)
        action = "Consider excision or non-surgical treatment."
        return Verdict("Treatment", rule, action, URGENT, False, NOW)
    if brock.probability is None:
        action = "PET/CT if the Brock risk is 10% or more; otherwise CT at 3 months and at 1 year."
        return Verdict(
            "PET/CT or surveillance", f"{measured}; Brock: {brock}", action, PET, True, NOW
        )
    rule = f"{measured}, Brock {percent(brock.probability)}"
    if brock.probability < 0.1:
        return _surveillance(rule, (3, 3), SURVEILLANCE)
    return Verdict("PET/CT", rule, "PET/CT, then the Herder model.", PET, False, NOW)


def _doubling_days(lesion: Lesion) -> float | None:
    """The shortest, among the rises of 25% or more."""
    changes = (
        volume_change(one.size, lesion.now.size, one.days_ago) for one in since_stopped(lesion)
    )
    return min(
        (one.vdt_days for one in changes if one and one.is_growth and one.vdt_days), default=None
    )


def _solid_growth(lesion: Lesion) -> Verdict | None:
    vdt_days, overall = _doubling_days(lesion), change_over_time(lesion)
    rule = f"growth with a doubling time of {rounded(vdt_days or 0)} days"
    if vdt_days and vdt_days <= 400:
        return _work_up(rule, "Refer for further work-up.")
    is_wider = Ground.WIDER in overall.recent and lesion.now.size.volume_mm3 is None
    if is_wider or lesion.is_growing_by_reader:
        return _work_up("clear growth", "Refer for further work-up.")
    if vdt_days is None or not has_reached(lesion.earlier[-1].days_ago, 12):
        return None
    if vdt_days <= 600:
        action = "Consider biopsy, or CT in 12 months."
        return Verdict("Biopsy or surveillance", rule, action, BIOPSY, False, (0, 12))
    action = "Consider discharge, or CT in 12 months."
    return Verdict("Discharge or surveillance", rule, action, OPTIONAL_SCAN, False, (12, 12))


def _subsolid_growth(lesion: Lesion) -> Verdict | None:
    """For a nodule that is subsolid, or was."""
    now = lesion.now
    reasons: list[str] = []
    for before in since_stopped(lesion):
        reasons += sorted(grounds_since(before, now) & SOLID_GROUNDS)
        grown_mm = now.size.long_mm - before.size.long_mm
        if {before.type, now.type} != {NoduleType.SOLID} and grown_mm >= SUBSOLID_GROWTH_FROM_MM:
            reasons.append(f"{grown_mm} mm larger")
    if lesion.is_growing_by_reader and now.type is not NoduleType.SOLID:
        reasons.append("growing, as the reader finds")
    if not reasons:
        return None
    altered = "altered morphology, " * (reasons[0] in SOLID_GROUNDS)
    return _work_up(f"{now.type}, {altered}{reasons[0]}", "Favour resection.")


def _unsettled(lesion: Lesion) -> Verdict | None:
    """A doubt, or a change for which the guideline has no row, forbids discharge."""
    overall = change_over_time(lesion)
    if lesion.is_uncertain:
        return _surveillance("check the outlines", (3, 3))
    if lesion.now.type is not NoduleType.SOLID and overall.is_growth:
        rule = f"{lesion.now.type}, {overall.grounds[0]} but under 2 mm longer"
        return replace(_surveillance(rule, (3, 3)), needs_decision=True)
    if any(Ground.WIDER in grounds_since(one, lesion.now) for one in since_stopped(lesion)):
        due = (3, 3) if Ground.WIDER in overall.recent else (12, 12)
        rule = "wider by over 1.5 mm; the reader decides on growth"
        return replace(_surveillance(rule, due), needs_decision=True)
    return None


def _subsolid(lesion: Lesion, brock: Risk) -> Verdict:
    now, days = lesion.now, stable_days(lesion)
    rule = f"{now.type}, {now.size.long_mm} mm"
    if now.size.long_mm < 5:
        return _discharge(f"{rule}, under 5 mm")
    if not (lesion.earlier and has_reached(lesion.earlier[-1].days_ago, 3)):
        return _surveillance(rule, (3, 3), "CT at 3 months.")
    due = next_scan(SUBSOLID_SCANS, lesion)
    rule = f"{rule}, {stable_for(days) if has_reached(days, 3) else 'persistent'}"
    if due is None:
        return _discharge(rule)
    scans = f"CT in {in_months(due)}; scans are due 1, 2 and 4 years from the baseline."
    if brock.probability is not None and brock.probability < 0.1:
        return _surveillance(f"{rule}, Brock {percent(brock.probability)}", due, scans)
    more = "Consider surveillance, biopsy or resection"
    if brock.probability is None:
        action = f"{more} if the Brock risk is 10% or more; otherwise {scans}"
        return Verdict(
            "Review or surveillance", f"{rule}; Brock: {brock}", action, PET, True, (0, due[1])
        )
    rule = f"{rule}, Brock {percent(brock.probability)}"
    return Verdict("Review", rule, f"{more}.", BIOPSY, False, (0, due[1]))
