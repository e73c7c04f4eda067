"""Add priors to findings, and record what is learnt about them. Shared by panel and command line."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from LungCADLib.common.errors import ComparisonError, DifferentPatientError
from LungCADLib.findings.findings import Findings, Link, Look, Prior
from LungCADLib.findings.nodule import UNNUMBERED, Nodule, Origin
from LungCADLib.findings.pairing import FollowUp, is_covered, is_reliable, pair, place_of
from LungCADLib.findings.timeline import Timeline, date_of
from LungCADLib.imaging.geometry import Point
from LungCADLib.scans.scan import Patient

MIN_WEAK_SCORE = 0.1
MIN_WEAK_MM = 4.0  # from this size Lung-RADS follows a new nodule


@dataclass(frozen=True)
class WantedLook:
    """A nodule that must be looked for at `place_lps_mm` in the other scan."""

    prior_key: str
    nodule: Nodule
    from_prior: bool
    place_lps_mm: Point

    @property
    def is_for_weak_candidate(self) -> bool:
        return self.nodule.id == UNNUMBERED


def patient_differences(first: Patient, second: Patient) -> list[str]:
    """What says that these are two people. What either lacks says nothing."""

    def identity(patient: Patient) -> dict[str, object]:
        name = "".join(filter(str.isalnum, patient.name.casefold()))
        return {
            "ID": patient.id,
            "name": name,
            "birth date": patient.birth_date,
            "sex": patient.sex,
        }

    one, other = identity(first), identity(second)
    return [key for key in one if one[key] and other[key] and one[key] != other[key]]


def with_prior(findings: Findings, earlier: Findings, *, same_patient: bool = False) -> Findings:
    """Add a prior, or bring one up to date with its corrections.

    Raises:
        DifferentPatientError: The two name different patients, and `same_patient` is not set.
        ComparisonError: A date is missing, or the prior is the later scan.
    """
    if findings.source.acquisition.date is None or earlier.source.acquisition.date is None:
        raise ComparisonError("A scan has no date, so the scans cannot be put in order.")
    if date_of(earlier) > date_of(findings):
        raise ComparisonError(
            f"The scan of {date_of(earlier)} is the later one. Read that, with this as its prior."
        )
    added = Prior(_as_prior(earlier))
    known = findings.prior(added.key)
    differences = patient_differences(findings.source.patient, earlier.source.patient)
    if differences and not (same_patient or known):
        raise DifferentPatientError(
            f"The scans seem to be of different patients: {', '.join(differences)} differ."
        )
    if known and known.findings.record_uid == earlier.record_uid:
        return findings.replacing_prior(replace(known, findings=added.findings))
    # Another analysis of that scan numbers its nodules anew, so only the registration still holds.
    links = tuple(link for link in findings.links if link.prior_key != added.key)
    return replace(findings, links=links).replacing_prior(
        replace(added, alignment=known.alignment if known else None)
    )


def without_prior(findings: Findings, key: str) -> Findings:
    priors = tuple(prior for prior in findings.priors if prior.key != key)
    return replace(
        findings,
        priors=priors,
        links=tuple(link for link in findings.links if link.prior_key != key),
    )


def with_link(findings: Findings, link: Link) -> Findings:
    """A new link ends any other that either nodule had."""

    def stays(other: Link) -> bool:
        shared = (other.current_id == link.current_id) + (other.prior_id == link.prior_id)
        return other.prior_key != link.prior_key or shared < (
            1 if other.linked and link.linked else 2
        )

    return replace(findings, links=(*filter(stays, findings.links), link))


def wanted_looks(findings: Findings) -> Iterator[WantedLook]:
    """Unpaired current nodules are sought in every prior, and the latest prior's in this scan."""
    yield from _weak_candidates(findings)
    for prior in filter(is_reliable, findings.priors):
        pairing = pair(findings, prior)
        sides = [(findings, pairing.current, False)]
        sides += [(prior.findings, pairing.prior, True)] if prior is findings.priors[0] else []
        for owner, follow_ups, from_prior in sides:
            for nodule in owner.nodules:
                if follow_ups[nodule.id] is FollowUp.UNCHECKED:
                    yield WantedLook(
                        prior.key,
                        nodule,
                        from_prior,
                        place_of(prior, nodule, from_prior=from_prior),
                    )


def _weak_candidates(findings: Findings) -> Iterator[WantedLook]:
    """A vessel that the detector half believes in was there last time too. One that was not is a
    new nodule, which matters too much to stay hidden."""
    for prior in filter(is_reliable, findings.priors[:1]):
        seen = {look.center_lps_mm for look in prior.looks}
        for nodule in findings.weaker:
            is_likely = (
                nodule.detection_score >= MIN_WEAK_SCORE
                and nodule.whole.mean_diameter_mm >= MIN_WEAK_MM
            )
            if is_likely and nodule.center_lps_mm not in seen:
                place = place_of(prior, nodule, from_prior=False)
                if is_covered(prior.findings, place):
                    yield WantedLook(prior.key, nodule, False, place)


def with_look(findings: Findings, wanted: WantedLook, found: Nodule | None) -> Findings:
    """Record a look. What it found becomes a nodule of the scan that it was found in."""
    prior = findings.prior(wanted.prior_key)
    assert prior is not None
    nodule_id, found_id = wanted.nodule.id, None
    if wanted.is_for_weak_candidate:
        is_still_hidden = any(
            one.tracking_uid == wanted.nodule.tracking_uid for one in findings.weaker
        )
        if found is None and is_still_hidden:
            findings, nodule_id = including(
                findings, replace(wanted.nodule, origin=Origin.COMPARISON)
            )
    elif found and wanted.from_prior:
        findings, found_id = including(findings, found)
    elif found:
        earlier, found_id = including(prior.findings, found)
        prior = replace(prior, findings=earlier)
    look = Look(nodule_id, wanted.from_prior, wanted.nodule.center_lps_mm, found_id)
    return findings.replacing_prior(replace(prior, looks=(*prior.looks, look)))


def including(findings: Findings, found: Nodule) -> tuple[Findings, int]:
    """The findings with a lesion that a look came upon, and its id among them."""
    if known := next(
        (one for one in (*findings.shown, *findings.all_nodules) if one.overlaps(found)), None
    ):
        revealed = [] if known.id in findings.ranks else [replace(known, origin=Origin.COMPARISON)]
        return findings.with_nodules(revealed), known.id
    weaker = tuple(one for one in findings.weaker if not one.overlaps(found))
    return replace(findings, weaker=weaker).with_nodules([found]), findings.next_id


def _as_prior(findings: Findings) -> Findings:
    """Without its own priors, but with the tracking UIDs that it took from them."""
    timeline = Timeline(findings)
    tracked = [replace(one, tracking_uid=timeline.tracking_uid(one)) for one in findings.nodules]
    return replace(
        findings.with_nodules(tracked), priors=(), links=(), weaker=(), pending_points=()
    )
