"""What a record still lacks. The command line runs these steps to the end, and the panel sends
them to its worker."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from LungCADLib.api import tasks
from LungCADLib.common.errors import ModelError
from LungCADLib.findings import comparing, editing, ranking
from LungCADLib.findings.findings import PendingPoint
from LungCADLib.findings.joint_outlines import joint_key
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.record import PriorRecord, Record
from LungCADLib.findings.timeline import Timeline
from LungCADLib.guidelines.advice import advise
from LungCADLib.guidelines.signing import valid_signature
from LungCADLib.imaging.alignment import Alignment
from LungCADLib.imaging.geometry import Volume
from LungCADLib.imaging.measurement import solid_core


class Pixels(Protocol):
    """A scan that is at hand."""

    @property
    def hu(self) -> Volume: ...

    @property
    def handle(self) -> str:
        """What names it in a task."""


@dataclass(frozen=True)
class Step:
    """Attributes:
    key: Changes whenever the answer would.
    task: Made only if it is really run. None if the step needs no model, and so no answer.
    apply: Gives the record, as it is by then, with the answer in it.
    failure: What to say if the task fails.
    """

    key: Hashable
    task: Callable[[], tasks.Task] | None
    apply: Callable[[Record, Any], Record]
    failure: str = ""


# A record's scan, or None if it is not at hand. Steps that need that one are then left out.
PixelsOf = Callable[[Record], Pixels | None]
RunAll = Callable[[Sequence[tasks.Task]], list[object]]


def missing_steps(record: Record, pixels_of: PixelsOf) -> Iterator[Step]:
    if not (scan := pixels_of(record)):
        return
    for pending in record.decisions.pending_points:
        yield _outline(pending, scan)
    yield from _scores_and_cores(record, scan)
    at_hand = {one.key: pixels for one in record.priors if (pixels := pixels_of(one.record))}
    for prior in (one for one in record.priors if one.key in at_hand):
        if prior.alignment is None:
            yield _alignment(prior, scan, at_hand[prior.key])
        for step in _scores_and_cores(prior.record, at_hand[prior.key]):
            yield replace(
                step, key=(prior.key, step.key), apply=partial(_in_prior, prior.key, step)
            )
    for wanted in comparing.wanted_searches(record.findings):
        if wanted.prior_key in at_hand:
            yield _counterpart(wanted, scan, at_hand[wanted.prior_key])
    for earlier, alignment in comparing.wanted_subtractions(record.findings):
        if earlier.key in at_hand and not _is_final(record):
            yield _subtraction(record, earlier.key, alignment, scan, at_hand[earlier.key])
    for pair in comparing.wanted_joint_outlines(record.findings):
        if pair.prior_key in at_hand:
            yield _joint_outlines(pair, scan, at_hand[pair.prior_key])


def heat_map_step(record: Record, nodule: Nodule, scan: Pixels) -> Step | None:
    """What showing a nodule's heat map lacks, if anything. A record is complete without them."""
    if nodule.is_mass or nodule.assessment is None or nodule.assessment.heat_map:
        return None
    outline, scorer = nodule.whole.outline, record.output.scorer
    return Step(
        ("heat map", outline.digest, scorer),
        lambda: tasks.DrawHeatMap(scan.handle, outline, scorer),
        lambda record, drawn: replace(record, output=record.output.with_heat_map(outline, drawn)),
        f"Nodule {nodule.id}'s heat map could not be drawn.",
    )


def after(steps: Sequence[Step], record: Record, run_all: RunAll) -> Record:
    wanted = [step.task() for step in steps if step.task]
    answers = iter(run_all(wanted) if wanted else ())
    for step in steps:
        record = step.apply(record, next(answers) if step.task else None)
    return record


def with_heat_maps(record: Record, scan: Pixels, run_all: RunAll) -> tuple[Record, list[str]]:
    """With those of every reported nodule; or else as it is, and the reason."""
    steps = (heat_map_step(record, nodule, scan) for nodule in record.findings.nodules)
    try:
        return after(list(filter(None, steps)), record, run_all), []
    except ModelError as error:
        return record, [f"The heat maps were left out. {error}"]


def is_complete(record: Record) -> bool:
    return next(missing_steps(record, lambda _: _Unread()), None) is None


def _is_final(record: Record) -> bool:
    """An exam that was signed without a subtraction, under an earlier release, stays as it is."""
    if record.decisions.signature is None:
        return False
    timeline = Timeline(record.findings)
    return valid_signature(timeline, advise(timeline)) is not None


class _Unread:
    """Listing the steps needs no pixels."""

    hu: Volume
    handle = ""


def _outline(pending: PendingPoint, scan: Pixels) -> Step:
    return Step(
        pending,
        lambda: tasks.OutlineAt(scan.handle, pending.lps_mm),
        lambda record, outlined: editing.with_point_outlined(record, pending, outlined, scan.hu),
        "The point could not be outlined.",
    )


def _scores_and_cores(record: Record, scan: Pixels) -> Iterator[Step]:
    findings = record.findings
    patches = ranking.possible_patches((*findings.all_nodules, *findings.unnumbered))
    for nodule in (*findings.shown, *(one for one in patches if one.id not in findings.ranks)):
        if nodule.assessment is None:
            yield _score(nodule, record.output.scorer, scan)
    yield from (_core(nodule, scan) for nodule in findings.shown if nodule.lacks_core)


def _score(nodule: Nodule, scorer: str, scan: Pixels) -> Step:
    outline = nodule.whole.outline
    return Step(
        ("score", outline.digest, scorer),
        lambda: tasks.Assess(scan.handle, outline, scorer),
        lambda record, assessment: record.with_output(
            assessments=record.output.assessments | {outline.digest: assessment}
        ),
        f"Nodule {nodule.id} could not be scored.",
    )


def _core(nodule: Nodule, scan: Pixels) -> Step:
    outline = nodule.whole.outline
    return Step(
        ("core", outline.digest),
        None,
        lambda record, _: record.with_output(
            cores=record.output.cores | {outline.digest: solid_core(outline, scan.hu)}
        ),
    )


def _in_prior(key: str, step: Step, record: Record, answer: Any) -> Record:
    prior = record.prior(key)
    assert prior is not None
    return record.with_prior_record(replace(prior, record=step.apply(prior.record, answer)))


def _alignment(prior: PriorRecord, scan: Pixels, prior_scan: Pixels) -> Step:
    def aligned(record: Record, alignment: Alignment) -> Record:
        return record.with_prior_record(
            replace(record.prior(prior.key) or prior, alignment=alignment)
        )

    return Step(
        ("alignment", prior.key),
        lambda: tasks.Register(scan.handle, prior_scan.handle),
        aligned,
        "The scans could not be aligned.",
    )


def _counterpart(wanted: comparing.WantedSearch, scan: Pixels, prior_scan: Pixels) -> Step:
    own, other = (prior_scan, scan) if wanted.from_prior else (scan, prior_scan)
    outline, alignment = wanted.nodule.whole.outline, wanted.alignment
    failure = "The other scan could not be searched for a nodule."
    if wanted.is_for_weak_candidate:
        return Step(
            ("candidate", wanted.prior_key, outline.digest),
            lambda: tasks.CheckCandidate(own.handle, other.handle, outline, alignment),
            lambda record, gained: comparing.with_checked_candidate(record, wanted, gained=gained),
            failure,
        )
    return Step(
        ("counterpart", wanted.prior_key, wanted.from_prior, outline.digest),
        lambda: tasks.FindCounterpart(
            own.handle, other.handle, outline, alignment, wanted.from_prior
        ),
        lambda record, found: comparing.with_search_result(record, wanted, found),
        failure,
    )


def _subtraction(
    record: Record, key: str, alignment: Alignment, scan: Pixels, prior_scan: Pixels
) -> Step:
    known = tuple(nodule.whole.outline for nodule in record.findings.shown)
    return Step(
        ("subtraction", key),
        lambda: tasks.SubtractLungs(scan.handle, prior_scan.handle, alignment, known),
        lambda record, found: comparing.with_subtraction(record, key, found),
        "The scans could not be subtracted.",
    )


def _joint_outlines(wanted: comparing.WantedPair, scan: Pixels, prior_scan: Pixels) -> Step:
    key = joint_key(wanted.nodule, wanted.earlier)
    now, then = wanted.nodule.whole.outline, wanted.earlier.whole.outline
    return Step(
        ("joint outlines", wanted.prior_key, key),
        lambda: tasks.OutlineJointly(
            scan.handle, prior_scan.handle, now, then, wanted.alignment, is_subsolid=key[2]
        ),
        lambda record, result: comparing.with_joint_outlines(record, wanted, result),
        f"Nodule {wanted.nodule.id} could not be compared with the prior.",
    )
