"""What a scan's findings still lack that the worker can supply, and how each answer is taken in."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from LungCADLib.findings import comparing, editing
from LungCADLib.findings.findings import PendingPoint
from LungCADLib.findings.nodule import Assessment, Nodule
from LungCADLib.imaging.alignment import Alignment
from LungCADLib.worker import protocol

if TYPE_CHECKING:
    from LungCADPanel.presenter.case import Case


@dataclass(frozen=True)
class Need:
    """`key` changes whenever the answer would. `request` is made only if it is really sent."""

    key: Hashable
    request: Callable[[], protocol.Request]
    on_result: Callable[[Any], None]
    failure: str


def needs_of(case: "Case") -> Iterator[Need]:
    findings = case.findings
    for pending in findings.pending_points:
        yield _outline(case, pending)
    for nodule in findings.all_nodules:
        if nodule.assessment is None:
            yield _assessment(case, nodule)
    priors = {
        prior.key: found
        for prior in findings.priors
        if (found := case.listener.case_of(prior.findings))
    }
    for prior in findings.priors:
        if prior.alignment is None and prior.key in priors:
            yield _registration(case, priors[prior.key])
    for wanted in comparing.wanted_looks(findings):
        if wanted.prior_key in priors:
            yield _look(case, priors[wanted.prior_key], wanted)


def _outline(case: "Case", pending: PendingPoint) -> Need:
    def take(outlined: Nodule) -> None:
        rest = tuple(other for other in case.findings.pending_points if other != pending)
        findings, nodule_id = editing.point_at(
            replace(case.findings, pending_points=rest), pending, outlined, case.hu
        )
        case.edit(findings)
        case.listener.on_pointed_at(case, nodule_id)

    return Need(
        pending,
        lambda: protocol.OutlineAt(case.shared_scan, pending.lps_mm),
        take,
        "The point could not be outlined.",
    )


def _assessment(case: "Case", nodule: Nodule) -> Need:
    def take(assessment: Assessment) -> None:
        case.set(
            case.findings.with_nodules(
                [replace(case.findings.nodule(nodule.id), assessment=assessment)]
            )
        )

    outline = nodule.whole.outline
    failure = f"Nodule {nodule.id} could not be scored."
    return Need(
        (nodule.id, outline.digest),
        lambda: protocol.Assess(case.shared_scan, outline),
        take,
        failure,
    )


def _registration(case: "Case", earlier: "Case") -> Need:
    key = earlier.findings.key

    def take(alignment: Alignment) -> None:
        if prior := case.findings.prior(key):
            case.set(case.findings.replacing_prior(replace(prior, alignment=alignment)))

    return Need(
        key,
        lambda: protocol.Register(case.shared_scan, earlier.shared_scan),
        take,
        "The scans could not be aligned.",
    )


def _look(case: "Case", earlier: "Case", wanted: comparing.WantedLook) -> Need:
    own, other = (earlier, case) if wanted.from_prior else (case, earlier)
    outline = wanted.nodule.whole.outline

    def take(found: Nodule | None) -> None:
        if found and not (wanted.from_prior or wanted.is_for_weak_candidate):
            earlier.set(
                comparing.including(earlier.findings, found)[0]
            )  # the prior's own case leads
        case.set(comparing.with_look(case.findings, wanted, found))

    return Need(
        (wanted.prior_key, wanted.from_prior, wanted.nodule.id, outline.digest),
        lambda: protocol.LookFor(
            own.shared_scan,
            other.shared_scan,
            outline,
            wanted.place_lps_mm,
            wanted.is_for_weak_candidate,
        ),
        take,
        "The other scan could not be searched for a nodule.",
    )
