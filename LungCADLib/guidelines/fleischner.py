"""Fleischner Society 2017 (MacMahon et al.), for incidental nodules."""

from decimal import Decimal

from LungCADLib.common.rounding import rounded
from LungCADLib.findings.clinical import NoduleType
from LungCADLib.findings.lesion import Lesion, Size
from LungCADLib.guidelines.verdict import Verdict

MIN_AGE_YEARS = 35
GROWTH_FROM_MM = 2
NONE = "No routine follow-up."
WORK_UP = "Work up now: consider PET/CT, tissue sampling or resection."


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
    return next(
        (Verdict("Not applicable", reason) for reason, holds in reasons.items() if holds), None
    )


def advise(lesion: Lesion, *, multiple: bool, high_risk: bool | None) -> Verdict:
    """Where the patient's risk matters and is not stated, both answers are given."""
    now, reader = lesion.now, lesion.reader
    size_mm = whole_mm(now.size)
    kind = f"{'multiple' if multiple else 'single'} {now.type}"
    if reader.benign_feature or reader.proven_benign:
        return Verdict("Benign", reader.benign_feature or "proven benign", NONE)
    if reader.infection:
        return Verdict(
            "Infection", "as the reader takes it", "CT after treatment, to show that it clears.", 4
        )
    if now.size.long_mm > 30:
        return Verdict("Mass", "over 30 mm, and so beyond the guideline", WORK_UP, 9)
    grown_mm = max((size_mm - whole_mm(before.size) for before in lesion.earlier), default=0)
    if grown_mm >= GROWTH_FROM_MM or (lesion.earlier and reader.growing):
        action = WORK_UP if now.solid_part else "Follow closely, or consider resection."
        return Verdict(
            "Growing", f"{now.type}, {grown_mm} mm larger", action, 8 if now.solid_part else 5
        )
    if now.type is NoduleType.SOLID:
        if reader.juxtapleural:
            return Verdict("Benign", "typical perifissural nodule", NONE)
        band, urgency, low, high = _solid(size_mm, multiple)
        either = low if low == high else f"Risk is not stated. If low: {low} If high: {high}"
        action = {None: either, False: low, True: high}[high_risk]
        return Verdict(band, f"{kind}, {size_mm} mm", action, urgency)
    return _subsolid(lesion, kind, multiple)


def whole_mm(size: Size) -> Decimal:
    return rounded((rounded(size.long_axis_mm, 1) + rounded(size.short_axis_mm, 1)) / 2)


def _solid(size_mm: Decimal, multiple: bool) -> tuple[str, int, str, str]:
    """The band, its urgency, and the advice at low and at high risk."""
    if size_mm < 6:
        return "Under 6 mm", 1, NONE, "Optional CT at 12 months."
    band = "6 to 8 mm" if size_mm <= 8 else "Over 8 mm"
    if multiple or size_mm <= 8:
        first = f"CT at {'3 to 6' if multiple else '6 to 12'} months"
        urgency = 6 if size_mm > 8 else 4 if multiple else 3
        return band, urgency, f"{first}; consider CT at 18 to 24.", f"{first}, and at 18 to 24."
    advice = "Consider CT at 3 months, PET/CT or tissue sampling."
    return band, 6, advice, advice


def _subsolid(lesion: Lesion, kind: str, multiple: bool) -> Verdict:
    now, size_mm = lesion.now, whole_mm(lesion.now.size)
    rule = f"{kind}, {size_mm} mm"
    if size_mm < 6:
        if multiple:
            return Verdict(
                "Under 6 mm",
                rule,
                "CT at 3 to 6 months; if stable, consider CT at 2 and 4 years.",
                4,
            )
        return Verdict("Under 6 mm", rule, NONE, 1)
    label = "6 mm or more"
    if now.solid_part:
        core_mm = rounded(now.solid_part.long_mm)
        rule = f"{rule}, core {core_mm} mm"
        if core_mm > 8 or lesion.reader.spiculated or lesion.reader.suspicious_features:
            return Verdict(label, rule, WORK_UP, 8)
        if core_mm >= 6 and any(
            before.solid_part and before.days_ago >= 75 for before in lesion.earlier
        ):
            return Verdict(label, f"{rule}, persistent and so highly suspicious", WORK_UP, 8)
        if core_mm >= 6:
            return Verdict(
                label, rule, "CT at 3 to 6 months; if the core persists it is highly suspicious.", 7
            )
    if multiple:
        return Verdict(
            label, rule, "CT at 3 to 6 months, then as the most suspicious nodule requires.", 5
        )
    if now.solid_part:
        return Verdict(label, rule, "CT at 3 to 6 months; if unchanged, yearly for 5 years.", 5)
    return Verdict(
        label, rule, "CT at 6 to 12 months; if it persists, every 2 years until year 5.", 2
    )
