"""Where a patient is in a series of follow-up scans."""

from collections.abc import Sequence

from LungCADLib.findings.change_over_time import stable_days
from LungCADLib.findings.lesion import Lesion
from LungCADLib.guidelines.verdict import Months

DAYS_IN_MONTH = 365 / 12
SHORTEST_GAP_MONTHS = 3


def has_reached(days: int, months: int) -> bool:
    """Appointments come a little early: 3 months begin at 75 days, and 12 at 335."""
    return days >= int(months * DAYS_IN_MONTH) - (16 if months <= 3 else 30)


def next_scan(
    windows: Sequence[Months], lesion: Lesion, longest_gap_months: int = 24
) -> Months | None:
    """When the next scan is due, from today; None once follow-up is complete.

    Growth starts the series again, but never puts off a scan that was due anyway.

    Args:
        windows: Each scan's time from the first exam.
    """
    days = stable_days(lesion)
    starts = [days, *(one.days_ago for one in lesion.earlier if one.days_ago > days)]
    dues = [_next_after(windows, start, longest_gap_months) for start in starts]
    return dues[0] and min(filter(None, dues), key=lambda due: due[::-1])


def _next_after(windows: Sequence[Months], days: int, longest_gap_months: int) -> Months | None:
    passed = round(days / DAYS_IN_MONTH)
    for window in windows:
        if not has_reached(days, window[0]):
            first, last = (
                min(max(end - passed, SHORTEST_GAP_MONTHS), longest_gap_months) for end in window
            )
            return first, last
    return None


def in_months(due: Months) -> str:
    first, last = due
    return f"{first} month{'s' * (first > 1)}" if first == last else f"{first} to {last} months"


def stable_for(days: int) -> str:
    months = round(days / DAYS_IN_MONTH)
    return f"stable for {in_months((months, months))}"
