"""Pair the nodules of the current scan with one prior's, one to one."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from LungCADLib.findings.findings import CounterpartSearch, Findings, Prior
from LungCADLib.findings.nodule import Nodule, Review
from LungCADLib.imaging.geometry import Point, as_point
from LungCADLib.scans.identity import needs_matching_anatomy

MAPPING_ERROR_MM = 3.0
EDGE_MM = 2.0
# Simulated follow-ups reach over 0.9, and two different people's lungs about 0.3.
MIN_SIMILARITY = 0.4


class FollowUp(StrEnum):
    PAIRED = "paired"
    NEW = "new"
    RESOLVED = "resolved"
    OUTSIDE = "outside the other scan"
    UNPAIRED = "seen in the other scan, but not paired"
    UNCHECKED = "not yet compared"


@dataclass(frozen=True)
class Pairing:
    """Attributes:
    partners: For the id of each paired current nodule, the prior's nodule.
    current, prior: What has become of each reported nodule, by id.
    """

    partners: dict[int, Nodule]
    current: dict[int, FollowUp]
    prior: dict[int, FollowUp]


def pair(findings: Findings, prior: Prior) -> Pairing:
    """The reader's links come first, then nearness, then what a search of the other scan found."""
    links = [link for link in findings.links if link.prior_key == prior.key]
    barred = {(link.current_id, link.prior_id) for link in links if not link.linked}
    pairs: dict[int, int] = {}

    def join(current_id: int | None, prior_id: int | None) -> None:
        is_free = current_id not in pairs and prior_id not in pairs.values()
        exists = current_id in findings.by_id and prior_id in prior.findings.by_id
        if current_id and prior_id and is_free and exists and (current_id, prior_id) not in barred:
            pairs[current_id] = prior_id

    for link in reversed(links):
        if (
            link.linked
            and link.current_id in findings.ranks
            and findings.nodule(link.current_id).review is not Review.REJECTED
        ):
            join(link.current_id, link.prior_id)
    # A prior nodule whose twin the reader has rejected is neither resolved nor still to be sought.
    for current in (
        findings.nodules,
        [one for one in findings.shown if one.review is Review.REJECTED],
    ):
        unpaired = [nodule for nodule in prior.findings.nodules if nodule.id not in pairs.values()]
        for ids in _nearest(
            [nodule for nodule in current if nodule.id not in pairs], unpaired, prior
        ):
            join(*ids)
    for nodule in findings.nodules:
        join(nodule.id, _found_id(prior, nodule, prior.findings, from_prior=False))
    for nodule in prior.findings.nodules:
        join(_found_id(prior, nodule, findings, from_prior=True), nodule.id)

    def follow_up(nodule: Nodule, *, from_prior: bool) -> FollowUp:
        if nodule.id in (pairs.values() if from_prior else pairs):
            return FollowUp.PAIRED
        absent = FollowUp.RESOLVED if from_prior else FollowUp.NEW
        if any(ids[from_prior] == nodule.id for ids in barred):
            return absent
        if not is_reliable(prior):
            return FollowUp.UNCHECKED
        if not is_covered(
            findings if from_prior else prior.findings,
            place_of(prior, nodule, from_prior=from_prior),
        ):
            return FollowUp.OUTSIDE
        if search := search_for(prior, nodule, from_prior=from_prior):
            return absent if search.found_lps_mm is None else FollowUp.UNPAIRED
        return FollowUp.UNCHECKED

    return Pairing(
        {key: prior.findings.nodule(prior_id) for key, prior_id in pairs.items()},
        {nodule.id: follow_up(nodule, from_prior=False) for nodule in findings.nodules},
        {nodule.id: follow_up(nodule, from_prior=True) for nodule in prior.findings.nodules},
    )


def is_reliable(prior: Prior) -> bool:
    """A registration that failed must not make every nodule new."""
    return prior.alignment is not None and prior.alignment.similarity >= MIN_SIMILARITY


def may_be_another_patient(findings: Findings, prior: Prior) -> bool:
    """The lungs do not match, and blank or shared identifiers prove nothing."""
    patients = (findings.source.patient, prior.findings.source.patient)
    return not is_reliable(prior) and needs_matching_anatomy(*patients)


def place_of(prior: Prior, nodule: Nodule, *, from_prior: bool) -> Point:
    """Where a nodule of one scan lies in the other."""
    assert prior.alignment is not None
    carry = prior.alignment.carrying(from_prior=from_prior)
    return as_point(carry(nodule.center_lps_mm))


def search_for(prior: Prior, nodule: Nodule, *, from_prior: bool) -> CounterpartSearch | None:
    """The search for this very outline in the other scan, if there has been one."""
    wanted = (nodule.whole.outline.digest, from_prior, False)
    return next(
        (
            search
            for search in prior.searches
            if (search.outline_digest, search.from_prior, search.is_tentative) == wanted
        ),
        None,
    )


def _found_id(prior: Prior, nodule: Nodule, other: Findings, *, from_prior: bool) -> int | None:
    search = search_for(prior, nodule, from_prior=from_prior)
    found = other.nodule_at(search.found_lps_mm) if search and search.found_lps_mm else None
    return found.id if found else None


def is_covered(findings: Findings, point_lps_mm: Point) -> bool:
    return bool(
        findings.grid.contains(np.add(point_lps_mm, [[0, 0, -EDGE_MM], [0, 0, EDGE_MM]])).all()
    )


def _nearest(current: list[Nodule], earlier: list[Nodule], prior: Prior) -> list[tuple[int, int]]:
    if not (current and earlier and prior.alignment and is_reliable(prior)):
        return []
    from scipy.optimize import linear_sum_assignment  # slow to import, and needed only with a prior

    mapped = prior.alignment.to_prior(np.array([nodule.center_lps_mm for nodule in current]))
    distances_mm = np.linalg.norm(mapped[:, None] - [one.center_lps_mm for one in earlier], axis=-1)
    diameters = [
        [nodule.whole.mean_diameter_mm for nodule in nodules] for nodules in (current, earlier)
    ]
    reach_mm = MAPPING_ERROR_MM + np.maximum.outer(*diameters) / 2
    # Size only settles a tie between neighbours: growth must not break a pair.
    costs = distances_mm + np.abs(np.log(np.divide.outer(*diameters)))
    # A nodule left alone costs its own reach. Were it more, a mass would be paired with a neighbour
    # in each scan, to make two pairs of one.
    alone_costs = 2 * MAPPING_ERROR_MM + np.add.outer(*diameters) / 2
    savings = np.where(distances_mm <= reach_mm, alone_costs - costs, 0)
    rows, columns = linear_sum_assignment(savings, maximize=True)
    return [
        (current[row].id, earlier[column].id)
        for row, column in zip(rows, columns, strict=True)
        if distances_mm[row, column] <= reach_mm[row, column]
    ]
