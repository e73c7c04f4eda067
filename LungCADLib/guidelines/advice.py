"""Apply the guidelines that the reader's context calls for to a scan's findings."""

from dataclasses import dataclass, field, replace

from LungCADLib.findings.clinical import Category, Context, Incomplete, Setting
from LungCADLib.findings.findings import Findings, Status
from LungCADLib.findings.lesion import Lesion
from LungCADLib.findings.nodule import Nodule, Origin
from LungCADLib.findings.pairing import FollowUp
from LungCADLib.findings.timeline import Timeline, appearance_of
from LungCADLib.guidelines import bts, fleischner, lung_rads, nelson, risk
from LungCADLib.guidelines.verdict import Verdict

LUNG_RADS, FLEISCHNER, BTS, NELSON = "Lung-RADS", "Fleischner", "BTS", "NELSON"


@dataclass(frozen=True)
class NoduleAdvice:
    verdicts: dict[str, Verdict]
    risks: dict[str, risk.Risk]


@dataclass(frozen=True)
class Advice:
    """Attributes:
    leading: The guideline that governs this setting; empty if none does.
    exam: Each guideline's verdict on the whole exam, the leading one first.
    withheld: Why there is no verdict, if there is none.
    """

    leading: str = ""
    exam: dict[str, Verdict] = field(default_factory=dict)
    nodules: dict[int, NoduleAdvice] = field(default_factory=dict)
    withheld: str = ""

    def facts(self, nodule_id: int) -> list[tuple[str, str]]:
        """A nodule's verdicts and risks, as (title, text)."""
        given = self.nodules.get(nodule_id)
        return (
            [(name, str(said)) for name, said in (given.verdicts | given.risks).items()]
            if given
            else []
        )

    def category_of(self, nodule_id: int) -> Verdict | None:
        return (
            self.nodules[nodule_id].verdicts.get(self.leading)
            if nodule_id in self.nodules
            else None
        )


def advise(timeline: Timeline) -> Advice:
    """Unreviewed nodules count, so the exam's verdict is the worst that review could leave."""
    findings = timeline.findings
    patient = patient_context(findings)
    if patient.setting is None:
        return Advice(withheld="No category or advice, because the clinical context is not stated.")
    if patient.setting is Setting.KNOWN_CANCER:
        return Advice(
            withheld="No category or advice: nodule guidelines do not apply in known cancer."
        )
    leading = LUNG_RADS if patient.setting.is_screening else FLEISCHNER
    if findings.pending_points or any(nodule.type is None for nodule in findings.nodules):
        return Advice(leading, withheld="Categories are being recomputed.")
    counted = sum(not nodule.reader.benign_feature for nodule in findings.nodules)
    nodules = {
        nodule.id: _advise_on(nodule, _lesion(timeline, nodule, patient), patient, counted)
        for nodule in findings.nodules
    }
    exam = (
        _screening_exam(timeline, nodules)
        if leading == LUNG_RADS
        else _incidental_exam(findings, nodules)
    )
    others = {
        name: _most_urgent(nodules, name)
        for name in (BTS, NELSON)
        if any(name in advice.verdicts for advice in nodules.values())
    }
    return Advice(leading, {leading: exam, **others}, nodules)


def patient_context(findings: Findings) -> Context:
    """The reader's context, with age and sex from DICOM where the reader gave none."""
    context, recorded = findings.context, findings.source.patient
    age_years = recorded.age_years if context.age_years is None else context.age_years
    return replace(context, age_years=age_years, sex=context.sex or recorded.sex or None)


def _lesion(timeline: Timeline, nodule: Nodule, patient: Context) -> Lesion:
    lesion = timeline.lesion(nodule)
    if patient.setting is not Setting.FOLLOW_UP:
        return lesion
    return replace(
        lesion,
        prior_category=nodule.reader.prior_category or _prior_category(timeline, nodule, lesion),
    )


def _prior_category(timeline: Timeline, nodule: Nodule, lesion: Lesion) -> Category | None:
    """The prior exam's category belongs to its worst nodule; any other had at most its own row's."""
    context, change = timeline.findings.context, timeline.latest_change(nodule)
    if context.prior_category is None or change is None or not lesion.earlier:
        return None
    own, *others = (
        lung_rads.baseline_category(appearance, by_volume=context.by_volume)
        for appearance in (
            lesion.earlier[0],
            *filter(None, map(appearance_of, change.prior.nodules)),
        )
    )
    # The exam's category cannot speak for a nodule that it missed, nor lower a 4B, which never steps down.
    if (
        change.earlier.origin is Origin.COMPARISON
        or context.prior_category < own == Category.VERY_SUSPICIOUS
    ):
        return own
    return (
        context.prior_category if own == max([own, *others]) else min(own, context.prior_category)
    )


def _advise_on(nodule: Nodule, lesion: Lesion, patient: Context, count: int) -> NoduleAdvice:
    upper_lobe = nodule.lobe.level == "upper" if nodule.lobe else None
    brock = risk.brock(lesion, patient, upper_lobe=upper_lobe, nodule_count=max(count, 1))
    mayo = risk.mayo(lesion, patient, upper_lobe=upper_lobe, nodule_count=count)
    herder = risk.herder(mayo, nodule.reader.uptake)
    if patient.setting is Setting.INCIDENTAL:
        excluded = fleischner.exclusion(
            patient.age_years, patient.immunosuppressed, patient.recent_cancer
        )
        verdicts = {
            FLEISCHNER: excluded
            or fleischner.advise(lesion, multiple=count > 1, high_risk=patient.high_risk)
        }
    else:
        verdicts = {
            LUNG_RADS: lung_rads.categorise(lesion, by_volume=patient.by_volume),
            NELSON: nelson.classify(lesion),
        }
    if patient.age_years is None or patient.age_years >= bts.MIN_AGE_YEARS:
        verdicts[BTS] = bts.advise(lesion, brock, herder)
    return NoduleAdvice(verdicts, {"Brock": brock, "Mayo": mayo, "Herder": herder})


def _screening_exam(timeline: Timeline, nodules: dict[int, NoduleAdvice]) -> Verdict:
    findings, context = timeline.findings, timeline.findings.context
    follow_ups = [timeline.follow_up(nodule) for nodule in findings.nodules]
    incomplete = context.incomplete
    if not findings.covers_the_lungs:
        incomplete = incomplete or Incomplete.LUNGS_NOT_ASSESSABLE
    if any(nodule.reader.infection for nodule in findings.nodules):
        incomplete = incomplete or Incomplete.INFECTION
    if context.setting is Setting.FOLLOW_UP and {None, FollowUp.UNCHECKED} & set(follow_ups):
        incomplete = incomplete or Incomplete.PRIOR_AWAITED
    return lung_rads.categorise_exam(
        [advice.verdicts[LUNG_RADS] for advice in nodules.values()],
        incomplete=incomplete,
        significant_finding=context.significant_finding,
        new_nodules=follow_ups.count(FollowUp.NEW),
    )


def _incidental_exam(findings: Findings, nodules: dict[int, NoduleAdvice]) -> Verdict:
    if nodules:
        return _most_urgent(nodules, FLEISCHNER)
    if findings.covers_the_lungs:
        return Verdict("No nodule", "none was found", fleischner.NONE)
    searched = "not wholly" if findings.status is Status.COMPLETE else "not"
    return Verdict("Incomplete", f"the lungs were {searched} searched")


def _most_urgent(nodules: dict[int, NoduleAdvice], guideline: str) -> Verdict:
    return max(
        (advice.verdicts[guideline] for advice in nodules.values()), key=lambda one: one.urgency
    )
