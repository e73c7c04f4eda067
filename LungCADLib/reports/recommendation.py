"""The one recommendation for the patient, and when it is due."""

import calendar
import datetime
from dataclasses import dataclass

from LungCADLib.findings.clinical import Incomplete, Setting
from LungCADLib.findings.findings import Findings, Status
from LungCADLib.guidelines import fleischner, lung_rads
from LungCADLib.guidelines.advice import LUNG_RADS, TITLES, patient_context
from LungCADLib.guidelines.verdict import NOW, Months
from LungCADLib.reports.triage import Concern, Triage

Step = tuple[str, Months | None]
CLEARING: Step = ("CT in 1 to 3 months to show clearing.", (1, 3))


@dataclass(frozen=True)
class Recommendation:
    """Attributes:
    guideline: With its version. Where none applies it is empty, and `unguided_because` says why.
    due_months: The earliest step's window, from the exam; None if nothing is to be done.
    """

    guideline: str
    unguided_because: str
    action: str
    due_months: Months | None
    exam_date: datetime.date | None

    @property
    def due_dates(self) -> tuple[datetime.date, datetime.date] | None:
        if self.due_months is None or self.exam_date is None:
            return None
        first, last = (months_after(self.exam_date, months) for months in self.due_months)
        return first, last

    @property
    def due_text(self) -> str:
        if self.due_months == NOW:
            return "Due now."
        if not self.due_dates:
            return ""
        first, last = self.due_dates
        return f"Due {last}." if first == last else f"Due between {first} and {last}."

    def __str__(self) -> str:
        opening = (
            f"Recommendation ({self.guideline})"
            if self.guideline
            else f"No guideline applies, as {self.unguided_because}. Recommendation"
        )
        return f"{opening}: {self.action} {self.due_text}".rstrip()


def recommend(triage: Triage) -> Recommendation:
    """What a lesion needs comes first, so that no gap or infection can displace it."""
    findings, driver = triage.findings, triage.driver
    steps = _for_the_exam(triage)
    if driver and driver.verdict.action and (driver.concern > Concern.NONE or not steps):
        steps.insert(0, (driver.verdict.action, driver.verdict.due_months))
    elif not steps:
        steps = [_routine(triage)]
    if any(one.is_patch for one in triage.items) and CLEARING not in steps:
        steps.append((f"If infection is confirmed, {CLEARING[0]}", None))
    if findings.context.significant_finding and triage.guideline == LUNG_RADS:
        steps.append(("Manage the other significant finding as it requires.", None))
    return Recommendation(
        TITLES.get(triage.guideline, ""),
        "" if triage.guideline else _why_none(findings),
        " ".join(action for action, _ in steps),
        min((due for _, due in steps if due), key=lambda due: due[::-1], default=None),
        findings.source.acquisition.date,
    )


def is_threshold_raised(findings: Findings) -> bool:
    return findings.min_score > findings.default_min_score


def months_after(date: datetime.date, months: int) -> datetime.date:
    year, month = divmod(12 * date.year + date.month - 1 + months, 12)
    return datetime.date(year, month + 1, min(date.day, calendar.monthrange(year, month + 1)[1]))


def _for_the_exam(triage: Triage) -> list[Step]:
    findings = triage.findings
    reasons = {findings.context.incomplete, triage.advice.incomplete}
    steps: list[Step] = []
    if (
        findings.status is not Status.COMPLETE
        or not findings.lungs
        or is_threshold_raised(findings)
    ):
        steps.append(("Complete the search of the lungs.", NOW))
    elif not findings.covers_the_lungs or Incomplete.LUNGS_NOT_ASSESSABLE in reasons:
        steps.append(("Further CT to assess the rest of the lungs.", NOW))
    if Incomplete.PRIOR_AWAITED in reasons:
        steps.append(("Compare with the prior exam.", NOW))
    if Incomplete.INFECTION in reasons or any(one.is_infection for one in triage.items):
        steps.append(CLEARING)
    return steps


def _routine(triage: Triage) -> Step:
    if triage.guideline:
        is_screening = triage.guideline == LUNG_RADS  # whose exam verdict may name other findings
        exam = (
            lung_rads.categorise_exam([]) if is_screening else triage.advice.exam[triage.guideline]
        )
        return exam.action, exam.due_months
    if not triage.items:
        return "No follow-up for nodules.", None
    if triage.findings.context.setting is None:
        return "Follow-up, if any, depends on the indication and the patient's risk.", None
    return "Follow-up as the patient's condition and treatment require.", None


def _why_none(findings: Findings) -> str:
    patient = patient_context(findings)
    if patient.setting is None:
        return "the indication is not stated"
    if patient.setting is Setting.KNOWN_CANCER:
        return "the patient has a known cancer"
    excluded = fleischner.exclusion(
        patient.age_years, patient.immunosuppressed, patient.recent_cancer
    )
    return excluded.rule if excluded else "categories are being recomputed"
