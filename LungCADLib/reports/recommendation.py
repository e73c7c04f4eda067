"""The one recommendation for the patient, and when it is due."""

import calendar
import datetime
from dataclasses import dataclass

from LungCADLib.findings.clinical import Incomplete, Setting
from LungCADLib.findings.findings import Findings, Status
from LungCADLib.guidelines import fleischner, lung_rads
from LungCADLib.guidelines.advice import BTS, LUNG_RADS, TITLES, patient_context
from LungCADLib.guidelines.verdict import NOW, Months
from LungCADLib.reports.triage import Concern, Item, Triage

Step = tuple[str, Months | None]
CLEARING: Step = ("CT in 1 to 3 months to show clearing.", (1, 3))


@dataclass(frozen=True)
class Recommendation:
    """Attributes:
    guideline: With its version. Where none applies it is empty, and `unguided_because` says why.
    steps: What is to be done, each with its window in months from the exam, if it has one.
    """

    guideline: str
    unguided_because: str
    steps: tuple[Step, ...]
    exam_date: datetime.date | None

    @property
    def action(self) -> str:
        return " ".join(action for action, _ in self.steps)

    @property
    def due_months(self) -> Months | None:
        """The earliest step's; None if nothing is to be done."""
        return min((due for _, due in self.steps if due), key=lambda due: due[::-1], default=None)

    @property
    def due_dates(self) -> tuple[datetime.date, datetime.date] | None:
        if self.due_months is None or self.exam_date is None:
            return None
        first, last = (months_after(self.exam_date, months) for months in self.due_months)
        return first, last

    @property
    def due_text(self) -> str:
        if self.due_months == NOW:
            return "" if self.action.startswith("Work up now") else "Due now."
        if not self.due_dates:
            return ""
        first, last = self.due_dates
        return f"Due by {last}." if first == last else f"Due between {first} and {last}."

    def __str__(self) -> str:
        opening = (
            f"Recommendation ({self.guideline})"
            if self.guideline
            else f"No guideline applies, as {self.unguided_because}. Recommendation"
        )
        sentences = [action for action, _ in self.steps]
        first_due = [n for n, (_, due) in enumerate(self.steps, 1) if due == self.due_months]
        sentences.insert(first_due[-1], self.due_text)  # after what it is the date of
        return f"{opening}: {' '.join(filter(None, sentences))}"


def recommend(triage: Triage) -> Recommendation:
    """What a lesion needs comes first, so that no gap or infection can displace it."""
    findings, driver = triage.findings, triage.driver
    steps = _for_the_exam(triage)
    if driver and driver.verdict.action and (driver.concern > Concern.NONE or not steps):
        steps[:0] = [(driver.verdict.action, driver.verdict.due_months), *_lacking(triage, driver)]
    elif not steps:
        steps = [_routine(triage)]
    if any(one.is_patch for one in triage.items) and CLEARING not in steps:
        steps.append((f"If infection is confirmed, {CLEARING[0]}", None))
    if findings.context.significant_finding and triage.guideline == LUNG_RADS:
        steps.append(("Manage the other significant finding as it requires.", None))
    return Recommendation(
        TITLES.get(triage.guideline, ""),
        "" if triage.guideline else _why_none(findings),
        tuple(steps),
        findings.source.acquisition.date,
    )


def is_only_airless(findings: Findings) -> bool:
    """Whether the gap is one that no further scan would close."""
    lungs = findings.lungs
    return bool(lungs and not (findings.covers_the_lungs or lungs.cut_off or lungs.is_blanked))


def months_after(date: datetime.date, months: int) -> datetime.date:
    year, month = divmod(12 * date.year + date.month - 1 + months, 12)
    return datetime.date(year, month + 1, min(date.day, calendar.monthrange(year, month + 1)[1]))


def _for_the_exam(triage: Triage) -> list[Step]:
    findings = triage.findings
    reasons = {findings.context.incomplete, triage.advice.incomplete}
    steps: list[Step] = []
    if findings.status is not Status.COMPLETE or not findings.lungs or findings.is_threshold_raised:
        steps.append(("Complete the search of the lungs.", NOW))
    elif is_only_airless(findings):
        steps.append(("Establish why part of the lung is airless.", NOW))
    elif not findings.covers_the_lungs or Incomplete.LUNGS_NOT_ASSESSABLE in reasons:
        steps.append(("Further CT to assess the rest of the lungs.", NOW))
    if Incomplete.PRIOR_AWAITED in reasons:
        steps.append(("Compare with the prior exam.", NOW))
    if Incomplete.INFECTION in reasons or any(one.is_infection for one in triage.items):
        steps.append(CLEARING)
    return steps


def _lacking(triage: Triage, driver: Item) -> list[Step]:
    """The only missing input that a report mentions is one on which its advice turns."""
    if triage.guideline != BTS or "Brock" not in driver.verdict.action:
        return []
    remark = triage.advice.nodules[driver.nodule.id].risks["Brock"].remark
    lacking = remark.removeprefix("missing ")
    return [(f"The Brock risk needs: {lacking}.", None)] if lacking != remark else []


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
