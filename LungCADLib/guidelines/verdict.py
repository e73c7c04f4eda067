"""What a guideline says of a nodule or an exam."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Verdict:
    """Attributes:
    label: The category or class.
    rule: In one line, the rule that fired.
    urgency: Orders the verdicts of one guideline.
    needs_decision: The reader has something to settle, which `rule` names.
    """

    label: str
    rule: str
    action: str = ""
    urgency: int = 0
    needs_decision: bool = False

    def __str__(self) -> str:
        return " ".join(filter(None, (f"{self.label}: {self.rule}.", self.action)))
