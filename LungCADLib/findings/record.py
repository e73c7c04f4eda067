"""All that is stored of one scan, and the findings that are shown for it.

Data flows one way: the models' output, then the reader's decisions, then `Record.findings`.
"""

import datetime
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from LungCADLib.common.errors import ComparisonError
from LungCADLib.findings import ranking
from LungCADLib.findings.clinical import Context
from LungCADLib.findings.decisions import Decisions, NoduleDecision, StatedLink
from LungCADLib.findings.findings import CounterpartSearch, Findings, Link, Prior
from LungCADLib.findings.joint_outlines import JointOutlines
from LungCADLib.findings.model_output import Detection, ModelOutput, with_known_uids
from LungCADLib.findings.nodule import UNNUMBERED, Nodule, Origin, new_uid
from LungCADLib.imaging.alignment import Alignment
from LungCADLib.scans.scan import Source


@dataclass(frozen=True)
class PriorRecord:
    """An earlier scan's record, without priors of its own, and the models' work on the pair.

    Attributes:
        tracking_uids: For a nodule that it had followed from a still earlier scan, that one's UID.
    """

    record: "Record"
    alignment: Alignment | None = None
    searches: tuple[CounterpartSearch, ...] = ()
    tracking_uids: dict[str, str] = field(default_factory=dict)
    joint_outlines: tuple[JointOutlines, ...] = ()

    @property
    def key(self) -> str:
        return self.record.uid

    @property
    def is_corrected(self) -> bool:
        """Whether this copy holds work that the prior's own folder did not."""
        return not self.record.decisions.are_kept_in(self.record.copied_decisions)

    @cached_property
    def shown(self) -> Prior:
        findings = self.record.findings
        tracked = (
            replace(one, tracking_uid=self.tracking_uids.get(one.tracking_uid, one.tracking_uid))
            for one in findings.all_nodules
        )
        return Prior(
            replace(findings, all_nodules=tuple(tracked)),
            self.alignment,
            self.searches,
            self.joint_outlines,
        )


@dataclass(frozen=True)
class Record:
    """Attributes:
    min_score: The detection score from which a finding is shown, if not the models' own.
    numbers: The number that the reader sees, by UID. It never changes and is never reused.
    copied_decisions: If this is a copy, the decisions of the folder that it came from. They tell
        what has been decided here from what has been withdrawn there.
    uid: Stays through every edit and new analysis.

    Raises:
        ComparisonError: A prior would be undated or later than the scan.
    """

    source: Source
    pixel_hash: str
    output: ModelOutput = ModelOutput()
    decisions: Decisions = Decisions()
    priors: tuple[PriorRecord, ...] = ()
    min_score: float | None = None
    numbers: dict[str, int] = field(default_factory=dict)
    next_number: int = 1
    copied_decisions: Decisions = Decisions()
    uid: str = field(default_factory=new_uid)

    def __post_init__(self) -> None:
        for earlier in (prior.record.date for prior in self.priors):
            if self.date is None or earlier is None:
                raise ComparisonError("A scan has no date, so the scans cannot be put in order.")
            if earlier > self.date:
                raise ComparisonError(
                    f"The prior, of {earlier}, would be later than the scan, of {self.date}. "
                    "Correct the dates, or read the later scan with the earlier as its prior."
                )

    def check(self) -> None:
        numbers = sorted(self.numbers.values())
        if len(set(numbers)) < len(numbers) or not all(0 < n < self.next_number for n in numbers):
            raise ValueError("the nodules' numbers are not distinct")
        for uid, decision in self.decisions.nodules.items():
            if uid != decision.seen.uid or uid not in self.numbers:
                raise ValueError("a decision belongs to no nodule")

    @property
    def date(self) -> datetime.date | None:
        return self.decisions.date or self.source.acquisition.date

    @cached_property
    def findings(self) -> Findings:
        """What is shown."""
        output, decisions = self.output, self.decisions
        nodules = [self._shown(decision) for decision in self._all_decisions()]
        numbered = sorted((one for one in nodules if one.id != UNNUMBERED), key=lambda one: one.id)
        acquisition = replace(self.source.acquisition, date=self.date)
        by_date = sorted(self.priors, key=lambda prior: str(prior.record.date), reverse=True)
        findings = Findings(
            replace(self.source, acquisition=acquisition),
            self.pixel_hash,
            output.status,
            output.failure,
            output.lungs,
            all_nodules=tuple(numbered),
            pending_points=decisions.pending_points,
            min_score=output.default_min_score if self.min_score is None else self.min_score,
            default_min_score=output.default_min_score,
            models=output.versions,
            score_basis=output.score_basis,
            scan_evidence=output.scan_evidence,
            fallbacks=output.fallbacks,
            context=decisions.context,
            recorded_date=self.source.acquisition.date,
            signature=decisions.signature,
            priors=tuple(prior.shown for prior in by_date),
            key=self.uid,
        )
        pinned = [one.whole.outline for one in numbered if one.is_pinned]
        unnumbered = (
            one
            for one in nodules
            if (one.id, one.origin) == (UNNUMBERED, Origin.AUTOMATIC)
            and not any(map(Detection.of(one).lies_in, pinned))
        )
        return replace(findings, unnumbered=tuple(unnumbered), links=tuple(self._links(findings)))

    def prior(self, key: str) -> PriorRecord | None:
        return next((prior for prior in self.priors if prior.key == key), None)

    def with_prior_record(self, prior: PriorRecord) -> "Record":
        """Replace the prior of that key, or else add it as the latest of its day."""
        if self.prior(prior.key):
            kept = (prior if one.key == prior.key else one for one in self.priors)
            return replace(self, priors=tuple(kept))
        return replace(self, priors=(prior, *self.priors))

    def as_copy(self) -> "Record":
        """For another folder. It remembers which decisions it came with."""
        return replace(self, copied_decisions=self.decisions)

    def with_source(self, source: Source) -> "Record":
        """With the scan as it has been read again. A date that only this record knows is kept."""
        date = self.decisions.date or (None if source.acquisition.date else self.date)
        return replace(self, source=source, decisions=replace(self.decisions, date=date))

    def with_output(self, **changes: Any) -> "Record":
        return replace(self, output=replace(self.output, **changes)).numbered()

    def with_search(self, fresh: ModelOutput, min_score: float | None = None) -> "Record":
        """After a new analysis. A lesion that is found again keeps its number."""
        known = [decision.seen for decision in self._all_decisions()]
        known.sort(key=lambda one: one.uid not in self.decisions.nodules)
        detections = tuple(with_known_uids(fresh.detections, known))
        priors = self.priors
        if fresh.versions != self.output.versions:
            priors = tuple(replace(prior, searches=()) for prior in priors)
        output = replace(fresh, detections=detections).following(self.output)
        return replace(self, output=output, priors=priors, min_score=min_score).numbered()

    def with_min_score(self, min_score: float) -> "Record":
        return replace(self, min_score=min_score).numbered()

    def deciding(self, **changes: Any) -> "Record":
        """With fields of the reader's decisions changed. Any change takes back their signature."""
        decisions = replace(self.decisions, **changes)
        if decisions == self.decisions:
            return self
        return self.with_decisions(replace(decisions, signature=None))

    def with_decisions(self, decisions: Decisions) -> "Record":
        return replace(self, decisions=decisions).numbered()

    def with_nodules(self, nodules: Iterable[Nodule]) -> "Record":
        """Take nodules as the reader has changed them. A new one gets the next number."""
        decided, detected = dict(self.decisions.nodules), self._detected
        for nodule in nodules:
            uid = nodule.tracking_uid
            seen = decided[uid].seen if uid in decided else detected.get(uid, Detection.of(nodule))
            decided[uid] = NoduleDecision.making(nodule, seen)
            if uid in detected and decided[uid] == NoduleDecision(detected[uid]):
                del decided[uid]
        return self.deciding(nodules=decided)

    def stating(
        self, context: Context | None = None, date: datetime.date | None = None
    ) -> "Record":
        """With whatever is stated here in place of what was stated before."""
        return self.deciding(
            context=self.decisions.context.updated(context),
            date=self.decisions.date if date in (None, self.date) else date,
        )

    def numbered(self) -> "Record":
        """Number what is to be shown for the first time: the reader's own, then the rest by rank."""
        record = self._numbering(uid for uid in self.decisions.nodules if uid not in self.numbers)
        for pointed in record.output.pointed:
            if pointed.uid not in record.numbers:
                shown = (one.whole.outline for one in record.findings.shown)
                if not any(map(pointed.lies_in, shown)):
                    record = record._numbering([pointed.uid])
        findings = record.findings
        strong = [one for one in findings.unnumbered if one.detection_score >= findings.min_score]
        by_rank = ranking.ranked(strong, amid_infection=findings.suggests_infection)
        return record._numbering(one.tracking_uid for one in by_rank)

    def nodule_under(self, decisions: Decisions, uid: str) -> Nodule | None:
        """A nodule as it would be shown under other decisions."""
        if uid in decisions.nodules:
            return self._shown(decisions.nodules[uid])
        return self._shown(NoduleDecision(self._detected[uid])) if uid in self._detected else None

    def work_is_in(self, other: "Record") -> bool:
        """Whether `other` holds all of the reader's work, their corrections of priors included."""
        theirs = [prior.record.decisions for prior in other.priors]
        corrected = (prior.record.decisions for prior in self.priors if prior.is_corrected)
        return self.decisions.are_kept_in(other.decisions) and all(
            any(map(decisions.are_kept_in, theirs)) for decisions in corrected
        )

    def without_leftovers(self) -> "Record":
        """Without the results for outlines that only undo could bring back."""
        measured = (
            whole
            for decision in self._all_decisions()
            for whole in (decision.seen.whole, decision.whole)
        )
        detected = (one.whole for one in self._detected.values())
        output = self.output.only_for(one.outline for one in (*measured, *detected) if one)
        digests = {one.whole.outline.digest for one in self.findings.all_nodules}
        priors = (
            replace(
                prior,
                record=prior.record.without_leftovers(),
                joint_outlines=tuple(
                    one for one in prior.joint_outlines if one.current_digest in digests
                ),
            )
            for prior in self.priors
        )
        return replace(self, output=output, priors=tuple(priors))

    @cached_property
    def _detected(self) -> dict[str, Detection]:
        return {one.uid: one for one in (*self.output.detections, *self.output.pointed)}

    def _all_decisions(self) -> Iterable[NoduleDecision]:
        undecided = {uid: NoduleDecision(one) for uid, one in self._detected.items()}
        return (undecided | self.decisions.nodules).values()

    def _shown(self, decision: NoduleDecision) -> Nodule:
        seen, output = decision.seen, self.output
        whole = decision.whole or seen.whole
        digest = whole.outline.digest
        assessment = output.assessments.get(digest)
        if assessment and not self.source.has_axes:  # right and left are anyone's guess
            assessment = replace(assessment, lobe=None, in_lingula=False)
        is_edited = bool(decision.whole or decision.core) and seen.origin is not Origin.READER_ADDED
        return Nodule(
            whole,
            seen.score,
            self.numbers.get(seen.uid, UNNUMBERED),
            seen.uid,
            assessment,
            core=decision.core or output.cores.get(digest),
            core_edited=decision.core is not None,
            outline_uncertain=seen.outline_uncertain,
            segmented_lobe=output.segmented_lobes.get(digest),
            review=decision.review,
            origin=Origin.EDITED if is_edited else seen.origin,
            reader=decision.reader,
        )

    def _links(self, findings: Findings) -> Iterator[Link]:
        for stated in self.decisions.links:
            yield from links_for(stated, findings)

    def _numbering(self, uids: Iterable[str]) -> "Record":
        new = {uid: number for number, uid in enumerate(uids, self.next_number)}
        if not new:
            return self
        return replace(self, numbers=self.numbers | new, next_number=self.next_number + len(new))


def links_for(stated: StatedLink, findings: Findings) -> Iterator[Link]:
    """The link between the nodules that now lie at those places, if there are any."""
    current = findings.nodule_at(stated.current_lps_mm)
    for prior in findings.priors:
        is_of_it = prior.findings.pixel_hash == stated.prior_pixel_hash
        if current and is_of_it and (earlier := prior.findings.nodule_at(stated.prior_lps_mm)):
            yield Link(prior.key, current.id, earlier.id, stated.linked)
