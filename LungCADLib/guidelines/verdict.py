"""What a guideline says of a nodule or an exam."""

import math
from dataclasses import dataclass

Months = tuple[int, int]
NOW: Months = (0, 0)


@dataclass(frozen=True)
class Verdict:
    """Attributes:
    label: The category or class.
    rule: In one line, the rule that fired.
    urgency: How much is to be done. It orders the verdicts of one guideline.
    needs_decision: The reader has something to settle, which `rule` names.
    due_months: The earliest and latest time of the next step, from this exam; None without one.
    """

    label: str
    rule: str
    action: str = ""
    urgency: int = 0
    needs_decision: bool = False
    due_months: Months | None = None

    @property
    def priority(self) -> tuple[float, ...]:
        """Of two that are equally urgent, the one that is due sooner leads."""
        first, last = self.due_months or (math.inf, math.inf)
        return self.urgency, -last, -first

    def __str__(self) -> str:
        return " ".join(filter(None, (f"{self.label}: {self.rule}.", self.action)))


def most_pressing(*verdicts: Verdict | None) -> Verdict:
    """The first among equals."""
    return max(filter(None, verdicts), key=lambda verdict: verdict.priority)
