"""What a report says. Every format is written from this, so that they cannot disagree."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from LungCADLib import __version__
from LungCADLib.common.errors import ResultsError
from LungCADLib.common.rounding import counted
from LungCADLib.findings.findings import Findings, Signature
from LungCADLib.findings.labels import PENDING, nodule_name
from LungCADLib.findings.nodule import Nodule, Review
from LungCADLib.findings.timeline import Timeline, date_of
from LungCADLib.guidelines.advice import Advice, advise
from LungCADLib.guidelines.signing import valid_signature
from LungCADLib.reports import growth_wording, wording

Facts = list[tuple[str, str]]


@dataclass(frozen=True)
class Report:
    """With `anonymous`, it leaves out the patient's name, ID, birth date and accession number."""

    findings: Findings
    anonymous: bool = False

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.findings)

    @cached_property
    def advice(self) -> Advice:
        return advise(self.timeline)

    @property
    def unreviewed(self) -> int:
        return sum(nodule.review is Review.UNREVIEWED for nodule in self.findings.nodules)

    @cached_property
    def signature(self) -> Signature | None:
        return valid_signature(self.timeline, self.advice)

    @property
    def status(self) -> str:
        return "FINAL" if self.signature else "PRELIMINARY"

    @property
    def status_line(self) -> str:
        if signed := self.signature:
            return f"FINAL: finalised by {signed.reader} on {signed.time:%Y-%m-%d at %H:%M}."
        if not self.unreviewed:
            return "PRELIMINARY: not yet finalised by a radiologist."
        return (
            f"PRELIMINARY: {counted(self.unreviewed, 'finding')} not yet reviewed by a radiologist."
        )

    @property
    def software(self) -> str:
        models = ", ".join(f"{name} {version}" for name, version in self.findings.models.items())
        return f"LungCAD {__version__} ({models})"

    def check_is_settled(self) -> None:
        if self.findings.pending_points or not all(
            nodule.assessment for nodule in self.findings.nodules
        ):
            raise ResultsError(
                "A nodule is still being outlined or scored. Let the panel finish that first."
            )

    def heading(self) -> Facts:
        source = self.findings.source
        patient, study = source.patient, source.acquisition
        identity = (
            []
            if self.anonymous
            else [
                readable_name(patient.name),
                patient.id and f"ID {patient.id}",
                patient.birth_date and f"born {patient.birth_date}",
            ]
        )
        technique = [
            "CT with contrast" if self.findings.has_contrast else "CT",
            study.series_number is not None and f"series {study.series_number}",
            f"{source.slice_mm:g} mm slices",
            study.kernel and f"kernel {study.kernel}",
            f"{study.manufacturer} {study.model}".strip(),
        ]
        accession = (
            not self.anonymous and study.accession_number and f"accession {study.accession_number}"
        )
        setting = self.findings.context.setting
        return [
            (
                "Patient",
                _listed(
                    [*identity, patient.sex, patient.age_years and f"{patient.age_years} years"]
                )
                or ("withheld" if self.anonymous else "not recorded"),
            ),
            ("Study", _listed([study.date or "date not recorded", accession])),
            (
                "Context",
                f"{'screening, ' * setting.is_screening}{setting}" if setting else "not stated",
            ),
            ("Technique", _listed(technique)),
            (
                "Priors",
                _listed(date_of(prior.findings) for prior in self.findings.priors)
                or "none compared",
            ),
        ]

    def category_line(self) -> str:
        advice = self.advice
        if not advice.exam:
            return ""
        worst = "Worst that review could leave: " if self.unreviewed else ""
        return f"{worst}{advice.leading} {advice.exam[advice.leading]}"

    def impression(self) -> list[str]:
        """The category, then whatever is new or growing, and by rank the first finding, the one that
        decides the category and every mass. Research indices stay out."""
        nodules = self.findings.nodules
        changed = [
            nodule for nodule in nodules if growth_wording.is_new_or_growing(self.timeline, nodule)
        ]
        deciding = max(nodules, key=self._urgency, default=None)
        notable = changed + [
            one
            for one in nodules
            if one not in changed
            and (one in (nodules[0], deciding) or wording.counts_as(self.findings, one) == "mass")
        ]
        lines = [
            self.category_line(),
            *map(self._in_brief, notable),
            wording.scan_result(self.findings),
        ]
        for nodule in nodules:
            if (verdict := self.advice.category_of(nodule.id)) and verdict.needs_decision:
                lines.append(f"{nodule_name(nodule)} awaits the reader's decision on growth.")
        lines += growth_wording.overview(self.timeline)[1:]
        return list(filter(None, [*lines, self.advice.withheld if nodules else ""]))

    def other_guidelines(self) -> Facts:
        return [
            (name, str(verdict))
            for name, verdict in self.advice.exam.items()
            if name != self.advice.leading
        ]

    def title(self, nodule: Nodule) -> str:
        return nodule_name(nodule) + " (unreviewed)" * (nodule.review is Review.UNREVIEWED)

    def facts(self, nodule: Nodule) -> Facts:
        return [
            *wording.nodule_facts(self.findings, nodule),
            *growth_wording.history_facts(self.timeline, nodule),
            *self.advice.facts(nodule.id),
            *([("Note", nodule.reader.note)] if nodule.reader.note else []),
        ]

    def _urgency(self, nodule: Nodule) -> int:
        verdict = self.advice.category_of(nodule.id)
        return verdict.urgency if verdict else 0

    def _in_brief(self, nodule: Nodule) -> str:
        follow_up = growth_wording.follow_up_text(self.timeline, nodule)
        size = f"{nodule.type or PENDING}, {nodule.whole.reported_mean_mm} mm"
        place = wording.place_text(self.findings, nodule)
        looks = wording.suggestions_text(self.findings, nodule)
        return f"{self.title(nodule)}: {_listed([follow_up, size, place])}{looks and f'; {looks}'}."


def readable_name(dicom_name: str) -> str:
    """'Doe^Jane' as 'Doe, Jane', and each further script of the name after it."""
    return " ".join(filter(None, (_listed(group.split("^")) for group in dicom_name.split("="))))


def _listed(parts: Iterable[object]) -> str:
    return ", ".join(str(part) for part in parts if part)
