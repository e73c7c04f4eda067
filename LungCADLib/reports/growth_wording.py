"""How growth reads. What has no doubling time gets words, never an infinity."""

from LungCADLib.common.rounding import counted, percent, rounded, signed
from LungCADLib.findings.change_over_time import SOLID_GROUNDS, Trend
from LungCADLib.findings.growth import DAYS_IN_YEAR
from LungCADLib.findings.labels import outside_calibration
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.pairing import FollowUp
from LungCADLib.findings.timeline import Change, Timeline, date_of
from LungCADLib.findings.updated_estimate import UpdatedEstimate

WITH_FOLLOW_UP = "With follow-up"
UNVALIDATED = (
    "The estimate with follow-up weighs the image score by growth or stability; "
    "that combination is unvalidated."
)


def follow_up_text(timeline: Timeline, nodule: Nodule) -> str:
    return timeline.trend(nodule) or timeline.follow_up(nodule) or ""


def trend_text(timeline: Timeline, nodule: Nodule) -> str:
    """As `follow_up_text`, with what has grown."""
    overall = timeline.change_over_time(nodule)
    if overall and overall.is_growth:
        return f"{overall.trend}: {', '.join(overall.grounds)}"
    return follow_up_text(timeline, nodule)


def is_new_or_growing(timeline: Timeline, nodule: Nodule) -> bool:
    return follow_up_text(timeline, nodule) in (FollowUp.NEW, Trend.GROWING, Trend.SLOWLY_GROWING)


def vdt_text(change: Change) -> str:
    volume = change.volume
    if volume.days == 0:
        return Trend.SAME_DAY
    if not change.outlines_agree:
        return Trend.UNCERTAIN
    if change.vdt_days:
        return f"{rounded(change.vdt_days)}{' (advisory)' if change.differences else ''}"
    if abs(volume.percent) < 0.5:
        return "unchanged"
    return "smaller" if volume.percent < 0 and not change.within_error else "no growth"


def darcy_text(change: Change) -> str:
    """Always with both scores: by itself the index falls as the score rises faster."""
    if change.scores is None or change.darcy_thompson is None:
        return ""
    return f"{rounded(change.darcy_thompson, 3)} ({percent(change.scores[0])} to {percent(change.scores[1])})"


def change_text(change: Change) -> str:
    volume, before = change.volume, change.earlier.whole
    parts = [f"was {before.reported_mean_mm} mm and {rounded(before.volume_mm3)} mm³"]
    if not change.outlines_agree:
        return f"{parts[0]}; the two outlines may not be of the same structure"
    parts.append(
        f"{signed(change.diameter_mm, 1)} mm and {signed(volume.percent)}% in volume "
        f"over {counted(volume.days, 'day')}"
    )
    if change.vdt_days:
        advisory = (
            f" (advisory: {', '.join(change.differences)} changed)" if change.differences else ""
        )
        parts.append(f"doubling time {rounded(change.vdt_days)} days{advisory}")
    if change.mass:
        days = change.mass_doubling_days
        doubling = f", doubling in {rounded(days)} days" if days else ""
        parts.append(f"mass {signed(change.mass.percent)}%{doubling}")
    if change.grounds & SOLID_GROUNDS:
        core = change.appearance.core
        parts.append(f"its solid part was {core.mean_mm} mm" if core else "was non-solid")
    if change.within_error and not change.vdt_days:
        parts.append("within measurement error")
    return "; ".join(parts)


def course_text(updated: UpdatedEstimate) -> str:
    """What has moved an estimate."""
    if updated.course.doublings_a_year:
        return "its growth"
    return f"no growth in {round(12 * updated.course.stable_days / DAYS_IN_YEAR)} months"


def updated_text(timeline: Timeline, nodule: Nodule) -> str:
    """Empty unless follow-up has moved the estimate."""
    updated = timeline.updated_estimate(nodule)
    if not (updated and updated.is_moved):
        return ""
    doubt = ", and not a probability" * bool(outside_calibration(timeline.findings, nodule))
    return (
        f"{percent(updated.probability)} given {course_text(updated)}; "
        f"{percent(updated.image_score)} by appearance alone. The combination is unvalidated{doubt}."
    )


def updated_note(timeline: Timeline) -> list[str]:
    """What to read under a table with such estimates."""
    return [UNVALIDATED] * any(map(timeline.updated_estimate, timeline.findings.nodules))


def history_facts(timeline: Timeline, nodule: Nodule) -> list[tuple[str, str]]:
    """As (title, text); nothing without a prior."""
    overall = [("Change", text)] if (text := trend_text(timeline, nodule)) else []
    return [*updated_facts(timeline, nodule), *overall, *change_facts(timeline, nodule)]


def updated_facts(timeline: Timeline, nodule: Nodule) -> list[tuple[str, str]]:
    return [(WITH_FOLLOW_UP, text)] if (text := updated_text(timeline, nodule)) else []


def change_facts(timeline: Timeline, nodule: Nodule) -> list[tuple[str, str]]:
    """One for each prior that has it, the latest first."""
    return [(f"Since {one.date}", change_text(one)) for one in timeline.changes(nodule)]


def overview(timeline: Timeline) -> list[str]:
    """Which scans were compared, and what became of the latest prior's other nodules."""
    if not timeline.priors:
        return []
    dates = ", ".join(str(date_of(prior.findings)) for prior in timeline.priors)
    return [f"Compared with {dates}."] + [
        f"Prior nodule {nodule.id} ({nodule.whole.reported_mean_mm} mm): {follow_up}."
        for nodule, follow_up in timeline.unpaired_in_latest_prior()
    ]
