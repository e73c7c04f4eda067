"""The NELSON trial's classes (Xu et al., 2006; van Klaveren et al., 2009).

They give a result but no interval, since the published intervals could not be confirmed.
"""

from LungCADLib.common.rounding import rounded
from LungCADLib.findings.lesion import Lesion
from LungCADLib.guidelines.verdict import Verdict

NEGATIVE, INDETERMINATE, POSITIVE = "Negative.", "Indeterminate.", "Positive."


def classify(lesion: Lesion) -> Verdict:
    """GROWCAT for a nodule with a prior volume, NODCAT for any other."""
    if lesion.reader.benign_feature or lesion.reader.proven_benign:
        return Verdict("NODCAT I", "benign features", NEGATIVE)
    changes = [change for change in lesion.volume_changes if change.days > 0]
    if not changes:
        return _by_size(lesion)
    grown = [change for change in changes if change.nelson_category]
    if not grown:
        return Verdict("No growth", "volume has risen by under 25%", NEGATIVE)
    fastest = min(grown, key=lambda change: change.vdt_days or 0)
    rule = f"volume up {rounded(fastest.percent)}%, doubling time {rounded(fastest.vdt_days or 0)} days"
    result, urgency = {
        "A": (NEGATIVE, 1),
        "B": ("Negative in the first round.", 2),
        "C": (POSITIVE, 4),
    }[fastest.nelson_category or ""]
    return Verdict(f"GROWCAT {fastest.nelson_category}", rule, result, urgency)


def _by_size(lesion: Lesion) -> Verdict:
    now, solid = lesion.now, lesion.now.solid_part
    if lesion.reader.juxtapleural and solid is now.size:
        width_mm = rounded(now.size.short_axis_mm, 1)
        band, rule = (
            (width_mm >= 5) + (width_mm > 10),
            f"pleural-based, least diameter {width_mm} mm",
        )
    elif solid and solid.whole_mm3 is None:
        return Verdict("No class", "the solid volume is missing")
    else:
        volume = (solid and solid.whole_mm3) or 0
        band, rule = (volume >= 50) + (volume > 500), f"solid volume {volume} mm³"
        if band == 0 and solid is not now.size:
            band, rule = (
                int(now.size.mean_mm >= 8),
                f"{now.type}, mean diameter {now.size.mean_mm} mm",
            )
    label, result, urgency = (("II", NEGATIVE, 1), ("III", INDETERMINATE, 3), ("IV", POSITIVE, 4))[
        band
    ]
    return Verdict(f"NODCAT {label}", rule, result, urgency)
