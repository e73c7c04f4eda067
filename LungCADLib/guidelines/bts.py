"""British Thoracic Society 2015 (Callister et al.), for adults, however the nodule was found."""

from LungCADLib.common.rounding import percent, rounded
from LungCADLib.findings.clinical import NoduleType
from LungCADLib.findings.lesion import Lesion
from LungCADLib.guidelines import lung_rads
from LungCADLib.guidelines.risk import Risk
from LungCADLib.guidelines.verdict import Verdict

MIN_AGE_YEARS = 18
# "3 months", "1 year" and "2 years" begin a little early, as appointments do.
THREE_MONTHS_DAYS, ONE_YEAR_DAYS, TWO_YEARS_DAYS = 75, 335, 700
SURVEILLANCE = "CT at 3 months and at 1 year."


def advise(lesion: Lesion, brock: Risk, herder: Risk) -> Verdict:
    reader = lesion.reader
    if reader.benign_feature or reader.proven_benign:
        return Verdict("Discharge", reader.benign_feature or "proven benign")
    if lesion.now.size.long_mm > 30:
        return Verdict("Work-up", "a mass, over 30 mm", "Refer for diagnosis and staging.", 5)
    if lesion.now.type is not NoduleType.SOLID:
        return _subsolid(lesion, brock)
    followed = _followed(lesion) if lesion.earlier else None
    if followed and followed.label == "Work-up":
        return followed
    if reader.juxtapleural and lesion.now.size.mean_mm < 10:
        return Verdict("Discharge", "typical perifissural nodule")
    first = _solid(lesion, brock, herder)
    if first.label == "Discharge" and lesion.is_new:
        return Verdict(
            "Not covered",
            "new, and under the size at which a baseline nodule is followed",
            urgency=1,
        )
    # A short stable interval does not undo a high risk, nor start following a tiny nodule.
    is_early = bool(lesion.earlier) and lesion.earlier[-1].days_ago < ONE_YEAR_DAYS
    if followed is None or (is_early and first.urgency > followed.urgency):
        return first
    return first if first.label == "Discharge" and not _has_grown(lesion) else followed


def _solid(lesion: Lesion, brock: Risk, herder: Risk) -> Verdict:
    size = lesion.now.size
    if (volume := size.whole_mm3) is not None:
        band, measured = (volume >= 80) + (volume >= 300), f"solid, {volume} mm³"
    else:
        band, measured = (size.long_mm >= 6) + (size.long_mm >= 8), f"solid, {size.long_mm} mm"
        if 5 <= size.long_mm < 6:
            return Verdict("Surveillance", f"{measured}, without volumetry", "CT at 1 year.", 1)
    if band == 0:
        return Verdict("Discharge", f"{measured}, under 80 mm³ or 5 mm")
    if band == 1:
        return Verdict("Surveillance", f"{measured}, under 300 mm³ or 8 mm", SURVEILLANCE, 2)
    if herder.probability is not None:
        rule = f"{measured}, Herder {percent(herder.probability)}"
        if herder.probability < 0.1:
            return Verdict("Surveillance", rule, SURVEILLANCE, 2)
        if herder.probability <= 0.7:
            return Verdict("Biopsy", rule, "Consider image-guided biopsy.", 4)
        return Verdict("Treatment", rule, "Consider excision or non-surgical treatment.", 5)
    if brock.probability is None:
        action = f"Under 10%: {SURVEILLANCE} Otherwise PET/CT."
        return Verdict("Risk needed", f"{measured}; Brock: {brock}", action, 3, needs_decision=True)
    rule = f"{measured}, Brock {percent(brock.probability)}"
    if brock.probability < 0.1:
        return Verdict("Surveillance", rule, SURVEILLANCE, 2)
    return Verdict("PET/CT", rule, "PET/CT, then the Herder model.", 3)


def _followed(lesion: Lesion) -> Verdict:
    first = lesion.earlier[-1]
    changes = lesion.volume_changes
    vdt_days = min(
        (one.vdt_days for one in changes if one.is_growth and one.vdt_days), default=None
    )
    if vdt_days is not None and vdt_days <= 400:
        return Verdict(
            "Work-up",
            f"growth with a doubling time of {rounded(vdt_days)} days",
            "Further work-up.",
            5,
        )
    if lesion.reader.growing or (not changes and lung_rads.is_growing(lesion)):
        return Verdict("Work-up", "clear growth", "Further work-up.", 5)
    if first.days_ago < ONE_YEAR_DAYS:
        action = (
            "CT at 1 year from the baseline."
            if first.days_ago >= THREE_MONTHS_DAYS
            else SURVEILLANCE
        )
        return Verdict("Surveillance", f"no fast growth after {first.days_ago} days", action, 2)
    if vdt_days is not None:
        rule = f"growth with a doubling time of {rounded(vdt_days)} days"
        if vdt_days <= 600:
            return Verdict("Biopsy or surveillance", rule, "Consider biopsy, or CT yearly.", 4)
        return Verdict("Discharge or surveillance", rule, "Consider discharge, or further CT.", 2)
    if _has_grown(lesion):
        rule = "wider by over 1.5 mm; the reader decides on growth"
        return Verdict("Surveillance", rule, urgency=2, needs_decision=True)
    if changes or first.days_ago >= TWO_YEARS_DAYS:
        return Verdict(
            "Discharge",
            f"stable by {'volume' if changes else 'diameter'} after {first.days_ago} days",
        )
    return Verdict("Surveillance", "stable by diameter at 1 year", "CT at 2 years.", 1)


def _subsolid(lesion: Lesion, brock: Risk) -> Verdict:
    now = lesion.now
    rule = f"{now.type}, {now.size.long_mm} mm"
    if now.size.long_mm < 5:
        return Verdict("Discharge", f"{rule}, under 5 mm")
    has_new_core = bool(lesion.earlier and now.solid_part and not lesion.earlier[0].solid_part)
    if has_new_core or (lesion.earlier and _has_grown(lesion)):
        return Verdict("Work-up", f"{rule}, grown or changed", "Favour resection.", 5)
    if not lesion.earlier or lesion.earlier[-1].days_ago < THREE_MONTHS_DAYS:
        return Verdict("Surveillance", rule, "CT at 3 months.", 2)
    low, high = "CT at 1, 2 and 4 years.", "Consider surveillance, biopsy or resection."
    if brock.probability is None:
        return Verdict(
            "Risk needed",
            f"{rule}, stable; Brock: {brock}",
            f"Under 10%: {low} Otherwise: {high}",
            3,
            True,
        )
    rule = f"{rule}, stable, Brock {percent(brock.probability)}"
    return (
        Verdict("Surveillance", rule, low, 2)
        if brock.probability < 0.1
        else Verdict("Review", rule, high, 4)
    )


def _has_grown(lesion: Lesion) -> bool:
    if lesion.reader.growing is not None:
        return lesion.reader.growing
    by_volume = any(change.is_growth for change in lesion.volume_changes)
    return by_volume or lung_rads.is_growing(lesion) or lung_rads.is_growing_slowly(lesion)
