"""Add priors to a record, and note what is learnt about them."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from LungCADLib.common.errors import DifferentPatientError
from LungCADLib.findings.copies import updated_copy
from LungCADLib.findings.decisions import StatedLink
from LungCADLib.findings.findings import CounterpartSearch, Findings, Link, Prior, Status
from LungCADLib.findings.joint_outlines import JointResult
from LungCADLib.findings.model_output import Detection, uid_from
from LungCADLib.findings.nodule import UNNUMBERED, Nodule, Origin
from LungCADLib.findings.pairing import FollowUp, is_covered, is_reliable, pair, place_of
from LungCADLib.findings.record import PriorRecord, Record, links_for
from LungCADLib.findings.timeline import Timeline, latest_prior
from LungCADLib.imaging.alignment import Alignment
from LungCADLib.scans.identity import patient_differences

MIN_WEAK_SCORE = 0.1
MIN_WEAK_MM = 4.0  # from this size Lung-RADS follows a new nodule
# Stands among a prior's searches once the whole lungs have been subtracted.
SUBTRACTED = CounterpartSearch("lungs", from_prior=False, found_lps_mm=None, is_tentative=True)


@dataclass(frozen=True)
class WantedSearch:
    """A nodule whose counterpart must be sought in the other scan."""

    prior_key: str
    nodule: Nodule
    from_prior: bool
    alignment: Alignment

    @property
    def is_for_weak_candidate(self) -> bool:
        return self.nodule.id == UNNUMBERED


@dataclass(frozen=True)
class WantedPair:
    """A nodule that must be outlined together with its partner in a prior."""

    prior_key: str
    nodule: Nodule
    earlier: Nodule
    alignment: Alignment


def held_prior(
    record: Record, earlier: Record, besides: Collection[str] = ()
) -> PriorRecord | None:
    """The prior that is `earlier`, or another analysis of its scan whose key is not in `besides`."""
    same_scan = (
        prior
        for prior in record.priors
        if prior.record.pixel_hash == earlier.pixel_hash
        and (prior.key == earlier.uid or prior.key not in besides)
    )
    return min(
        same_scan,
        key=lambda prior: (prior.key != earlier.uid, prior.record.date != earlier.date),
        default=None,
    )


def with_prior(
    record: Record, earlier: Record, *, same_patient: bool = False, besides: Collection[str] = ()
) -> Record:
    """Add a prior, or bring one up to date. Corrections made to it here are kept.

    Args:
        besides: The keys of priors that are time points of their own, even if of the same pixels.

    Raises:
        DifferentPatientError: The two name different patients, and `same_patient` is not set.
        ComparisonError: The dates are missing or out of order, or corrections conflict.
    """
    added = as_prior(earlier)
    if held := held_prior(record, earlier, besides):
        added = carried_over(held, added)
        priors = (added if prior is held else prior for prior in record.priors)
        return replace(record, priors=tuple(priors))
    differences = patient_differences(record.source.patient, earlier.source.patient)
    if differences and not same_patient:
        raise DifferentPatientError(
            f"The scans seem to be of different patients: {', '.join(differences)} differ."
        )
    return record.with_prior_record(added)


def as_prior(earlier: Record) -> PriorRecord:
    """Without its own priors, but with the tracking UIDs that it took from them."""
    timeline = Timeline(earlier.findings)
    tracked = {one.tracking_uid: timeline.tracking_uid(one) for one in earlier.findings.nodules}
    record = replace(
        earlier,
        priors=(),
        decisions=earlier.decisions.as_prior(),
        copied_decisions=earlier.copied_decisions.as_prior(),
    )
    return PriorRecord(
        record, tracking_uids={own: uid for own, uid in tracked.items() if uid != own}
    )


def carried_over(held: PriorRecord, newer: PriorRecord) -> PriorRecord:
    """`newer`, with the reader's and the models' work on `held`, which is of the same scan."""
    return replace(
        held, record=updated_copy(held.record, newer.record), tracking_uids=newer.tracking_uids
    )


def without_prior(record: Record, key: str) -> Record:
    """Its links stay, and hold again if that scan is compared again."""
    return replace(record, priors=tuple(prior for prior in record.priors if prior.key != key))


def with_link(record: Record, link: Link) -> Record:
    """A new link ends any other that either nodule had."""
    findings, prior = record.findings, record.prior(link.prior_key)
    assert prior is not None

    def is_ended(other: Link) -> bool:
        shared = (other.current_id == link.current_id) + (other.prior_id == link.prior_id)
        return other.prior_key == link.prior_key and shared >= (
            1 if other.linked and link.linked else 2
        )

    kept = (
        one for one in record.decisions.links if not any(map(is_ended, links_for(one, findings)))
    )
    stated = StatedLink(
        prior.record.pixel_hash,
        findings.nodule(link.current_id).center_lps_mm,
        prior.record.findings.nodule(link.prior_id).center_lps_mm,
        link.linked,
    )
    return record.deciding(links=(*kept, stated))


def wanted_searches(findings: Findings) -> Iterator[WantedSearch]:
    """Unpaired current nodules are sought in every prior, and the latest prior's in this scan."""
    latest = latest_prior(findings)
    for prior, alignment in _aligned_priors(findings):
        pairing = pair(findings, prior)
        sides = [(findings, pairing.current, False)]
        if prior is latest:
            yield from _weak_candidates(findings, prior, alignment)
            sides.append((prior.findings, pairing.prior, True))
        for owner, follow_ups, from_prior in sides:
            for nodule in owner.nodules:
                if follow_ups[nodule.id] is FollowUp.UNCHECKED:
                    yield WantedSearch(prior.key, nodule, from_prior, alignment)


def wanted_subtractions(findings: Findings) -> Iterator[tuple[Prior, Alignment]]:
    """The latest prior is subtracted from a scan that has been searched."""
    if findings.status is Status.COMPLETE:
        latest = latest_prior(findings)
        for prior, alignment in _aligned_priors(findings):
            if prior is latest and SUBTRACTED not in prior.searches:
                yield prior, alignment


def with_subtraction(record: Record, prior_key: str, found: Iterable[Nodule]) -> Record:
    """What it has found is shown, and is then sought in the priors like any other nodule."""
    for nodule in found:
        record, _ = _pointing_out(record, nodule)
    prior = record.prior(prior_key)
    assert prior is not None
    return record.with_prior_record(replace(prior, searches=(*prior.searches, SUBTRACTED)))


def wanted_joint_outlines(findings: Findings) -> Iterator[WantedPair]:
    """A pair waits until both have a type, which decides how it is measured."""
    for prior, alignment in _aligned_priors(findings):
        partners = pair(findings, prior).partners
        for nodule in findings.nodules:
            earlier = partners.get(nodule.id)
            is_typed = earlier and nodule.type and earlier.type
            if earlier and is_typed and not prior.joint_outlines_of(nodule, earlier):
                yield WantedPair(prior.key, nodule, earlier, alignment)


def with_joint_outlines(record: Record, wanted: WantedPair, result: JointResult) -> Record:
    """A piece of a lesion becomes the whole, unless the reader has drawn or reviewed it."""
    prior, nodule = record.prior(wanted.prior_key), wanted.nodule
    assert prior is not None
    joint_outlines = (*prior.joint_outlines, result.outlines)
    record = record.with_prior_record(replace(prior, joint_outlines=joint_outlines))
    is_untouched = nodule.tracking_uid not in record.decisions.nodules
    if not (result.completed and is_untouched and nodule.origin is Origin.AUTOMATIC):
        return record
    others = (one for one in record.findings.shown if one.id != nodule.id)
    whole = replace(nodule, whole=result.completed, origin=Origin.COMPARISON)
    if any(map(whole.overlaps, others)):
        return record
    return record.with_output(pointed=(*record.output.pointed, Detection.of(whole)))


def _aligned_priors(findings: Findings) -> Iterator[tuple[Prior, Alignment]]:
    for prior in filter(is_reliable, findings.priors):
        assert prior.alignment is not None
        yield prior, prior.alignment


def _weak_candidates(
    findings: Findings, prior: Prior, alignment: Alignment
) -> Iterator[WantedSearch]:
    """A vessel that the detector half believes in was there last time too. One that is new, or
    has grown, matters too much to stay hidden."""
    searched = {search.outline_digest for search in prior.searches if not search.from_prior}
    for nodule in findings.unnumbered:
        is_likely = (
            nodule.detection_score >= MIN_WEAK_SCORE
            and nodule.whole.mean_diameter_mm >= MIN_WEAK_MM
        )
        is_wanted = is_likely and nodule.whole.outline.digest not in searched
        if is_wanted and is_covered(prior.findings, place_of(prior, nodule, from_prior=False)):
            yield WantedSearch(prior.key, nodule, False, alignment)


def with_search_result(record: Record, wanted: WantedSearch, found: Nodule | None) -> Record:
    """Note a search. What it found becomes a nodule of the scan that it was found in."""
    prior = record.prior(wanted.prior_key)
    assert prior is not None
    if found and wanted.from_prior:
        record, found = _pointing_out(record, found)
    elif found:
        earlier, found = _pointing_out(prior.record, found)
        prior = replace(prior, record=earlier)
    search = CounterpartSearch(
        wanted.nodule.whole.outline.digest,
        wanted.from_prior,
        found.center_lps_mm if found else None,
    )
    return record.with_prior_record(replace(prior, searches=(*prior.searches, search)))


def with_checked_candidate(record: Record, wanted: WantedSearch, *, gained: bool) -> Record:
    """One that has gained tissue is shown, and is then sought in the priors like any other."""
    prior = record.prior(wanted.prior_key)
    assert prior is not None
    if gained:
        record, _ = _pointing_out(record, wanted.nodule)
    check = CounterpartSearch(wanted.nodule.whole.outline.digest, False, None, is_tentative=True)
    return record.with_prior_record(replace(prior, searches=(*prior.searches, check)))


def _pointing_out(record: Record, found: Nodule) -> tuple[Record, Nodule]:
    """The record with a lesion that a comparison has come upon, and the nodule that it is there."""
    findings = record.findings
    known = next(
        (one for one in (*findings.shown, *findings.all_nodules) if one.overlaps(found)), None
    )
    if known and known.id in findings.ranks:
        return record, known
    if known is None:
        uid = uid_from(record.pixel_hash, found.whole.outline.digest)
        is_candidate = any(one.tracking_uid == found.tracking_uid for one in findings.unnumbered)
        known = found if is_candidate else replace(found, tracking_uid=uid)
    pointed = Detection.of(replace(known, origin=Origin.COMPARISON))
    return record.with_output(pointed=(*record.output.pointed, pointed)), known
