"""The NELSON trial's classes (Xu et al., 2006; van Klaveren et al., 2009).

They give a result but no interval, since the published intervals could not be confirmed.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from LungCADLib.common.rounding import rounded
from LungCADLib.findings.change_over_time import Ground, change_over_time, since_stopped
from LungCADLib.findings.clinical import NoduleType
from LungCADLib.findings.growth import VolumeChange
from LungCADLib.findings.lesion import Appearance, Lesion, Size, volume_change
from LungCADLib.guidelines.verdict import NOW, Verdict, most_pressing

NEGATIVE, FIRST_ROUND, INDETERMINATE, POSITIVE = range(1, 5)
RESULTS = {
    NEGATIVE: "Negative: continue screening.",
    FIRST_ROUND: "Negative in the first round: continue screening.",
    INDETERMINATE: "Indeterminate: early repeat CT, at the programme's interval.",
    POSITIVE: "Positive: refer for work-up.",
}
GROWTH_RESULTS = {"A": NEGATIVE, "B": FIRST_ROUND, "C": POSITIVE}
MIN_INTERVAL_DAYS = 42  # a shorter one cannot show that a nodule does not grow


def classify(lesion: Lesion) -> Verdict:
    """GROWCAT for a nodule with a prior volume, NODCAT for any other."""
    if lesion.benign_because:
        return Verdict("NODCAT I", "benign features", RESULTS[NEGATIVE])
    now, overall = lesion.now, change_over_time(lesion)
    verdicts = [
        verdict for before in since_stopped(lesion) for verdict in _growth_since(before, now)
    ]
    is_followed = any(
        volume_change(one.size, now.size, one.days_ago) and one.days_ago >= MIN_INTERVAL_DAYS
        for one in lesion.earlier
    )
    if not is_followed or (lesion.earlier[0].uncertain and lesion.reader.growing is not False):
        verdicts.append(_by_size(lesion))
    # Whatever its doubling time, a nodule that has plainly grown within a year is not negative.
    beyond_volume = [one for one in overall.grounds if one in overall.recent - {Ground.VOLUME}]
    if lesion.is_uncertain or beyond_volume:
        rule = beyond_volume[0] if beyond_volume else "check the outlines"
        verdicts.append(
            replace(_verdict("Unclassed change", rule, INDETERMINATE), needs_decision=True)
        )
    verdict = most_pressing(*verdicts) if verdicts else _no_growth(lesion)
    return replace(verdict, needs_decision=True) if lesion.is_uncertain else verdict


def _verdict(label: str, rule: str, result: int) -> Verdict:
    return Verdict(label, rule, RESULTS[result], result, False, NOW if result == POSITIVE else None)


def _no_growth(lesion: Lesion) -> Verdict:
    if lesion.reader.growing is False:
        return _verdict("No growth", "as the reader finds", NEGATIVE)
    before = lesion.earlier[0]
    change = volume_change(before.size, lesion.now.size, before.days_ago)
    if change and rounded(change.percent) < 0:
        return _verdict("No growth", f"volume is down {rounded(-change.percent)}%", NEGATIVE)
    return _verdict("No growth", "volume has changed by under 25%", NEGATIVE)


def _growth_since(before: Appearance, now: Appearance) -> Iterator[Verdict]:
    """The whole nodule and its solid part each count."""
    if now.solid_part and not before.solid_part:
        yield _verdict("GROWCAT C", "new solid part", POSITIVE)
    changes = {"volume": volume_change(before.size, now.size, before.days_ago)}
    if before.type is NoduleType.PART_SOLID and before.core and now.solid_part:
        was_mm3, now_mm3 = map(_volume_mm3, (before.core, now.solid_part))
        changes["solid part's volume"] = VolumeChange(was_mm3, now_mm3, before.days_ago)
    for name, change in changes.items():
        if change and (letter := change.nelson_category):
            rule = (
                f"{name} up {rounded(change.percent)}%, "
                f"doubling time {rounded(change.vdt_days or 0)} days"
            )
            yield _verdict(f"GROWCAT {letter}", rule, GROWTH_RESULTS[letter])


def _volume_mm3(size: Size) -> float:
    return size.volume_mm3 or math.pi / 6 * float(size.mean_mm) ** 3


def _by_size(lesion: Lesion) -> Verdict:
    now, solid = lesion.now, lesion.now.solid_part
    if lesion.reader.juxtapleural and solid is now.size:
        width_mm = rounded(now.size.short_axis_mm, 1)
        band, rule = (
            (width_mm >= 5) + (width_mm > 10),
            f"pleural-based, least diameter {width_mm} mm",
        )
    elif solid and solid.whole_mm3 is None:
        return Verdict("No class", "the solid volume is missing", "Measure its volume.")
    else:
        volume = (solid and solid.whole_mm3) or 0
        band, rule = (volume >= 50) + (volume > 500), f"solid volume {volume} mm³"
        if band == 0 and solid is not now.size:
            band, rule = (
                int(now.size.mean_mm >= 8),
                f"{now.type}, mean diameter {now.size.mean_mm} mm",
            )
    label, result = (("II", NEGATIVE), ("III", INDETERMINATE), ("IV", POSITIVE))[band]
    return _verdict(f"NODCAT {label}", rule, result)
