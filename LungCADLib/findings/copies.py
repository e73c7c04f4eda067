"""Bring a copy of a record up to date, when a reader may have worked on both.

A prior's record is copied into each later scan's, and `compare` can write a copy of the latest.
"""

from dataclasses import fields, replace
from typing import Any

from LungCADLib.common.errors import ComparisonError
from LungCADLib.findings.clinical import Context, ReaderInput
from LungCADLib.findings.decisions import Decisions, NoduleDecision
from LungCADLib.findings.findings import Signature
from LungCADLib.findings.model_output import with_known_uids
from LungCADLib.findings.nodule import Origin
from LungCADLib.findings.record import Record


class _ConflictError(Exception):
    pass


def updated_copy(copy: Record, original: Record) -> Record:
    """`original`, with what has been decided or found by comparison in `copy` alone.

    Raises:
        ComparisonError: The same thing has been decided in both, and differently.
    """
    # Another analysis of the scan has withdrawn nothing.
    base = copy.copied_decisions if copy.uid == original.uid else Decisions()
    ours, theirs = _with_uids_of(original, copy), original.decisions
    nodules: dict[str, NoduleDecision] = {}
    for uid in theirs.nodules | ours.nodules:
        try:
            decision = _merged_nodule(*(one.nodules.get(uid) for one in (base, ours, theirs)))
        except _ConflictError:
            raise _conflict(f"Nodule {original.numbers.get(uid, '')}", original) from None
        nodules |= {uid: decision} if decision else {}
    try:
        rest = _merged(*(replace(one, nodules={}) for one in (base, ours, theirs)))
    except _ConflictError:
        raise _conflict("The date or the context", original) from None
    compared = tuple(one for one in copy.output.pointed if one.origin is Origin.COMPARISON)
    output = original.output.following(replace(copy.output, pointed=compared))
    # The original's numbers come first, since its own results and reports use them.
    taken = set(original.numbers.values())
    numbers = original.numbers | {
        uid: number
        for uid, number in copy.numbers.items()
        if uid not in original.numbers and number >= original.next_number and number not in taken
    }
    return replace(
        original,
        output=output,
        decisions=replace(rest, nodules=nodules),
        numbers=numbers,
        next_number=max([original.next_number, *(number + 1 for number in numbers.values())]),
    ).numbered()


def _with_uids_of(original: Record, copy: Record) -> Decisions:
    known = [one.seen for one in original.decisions.nodules.values()]
    known += [*original.output.pointed, *original.output.detections]
    decided = copy.decisions.nodules.values()
    renamed = with_known_uids((one.seen for one in decided), known)
    nodules = {
        seen.uid: replace(one, seen=seen) for one, seen in zip(decided, renamed, strict=True)
    }
    return replace(copy.decisions, nodules=nodules)


def _merged_nodule(
    base: NoduleDecision | None, ours: NoduleDecision | None, theirs: NoduleDecision | None
) -> NoduleDecision | None:
    if base in (ours, theirs):
        return theirs if ours == base else ours
    seen = next(one.seen for one in (theirs, ours, base) if one)
    return _merged(
        *(replace(one, seen=seen) if one else NoduleDecision(seen) for one in (base, ours, theirs))
    )


def _merged(base: Any, ours: Any, theirs: Any) -> Any:
    if ours in (base, theirs):
        return theirs
    if theirs == base or isinstance(ours, Signature):  # which holds only for what it signed
        return ours
    if isinstance(ours, tuple):
        kept = (one for one in ours if one in theirs or one not in base)
        return (*(one for one in theirs if one not in base and one not in ours), *kept)
    if isinstance(ours, Decisions | NoduleDecision | ReaderInput | Context):
        names = (field.name for field in fields(ours))
        return type(ours)(
            **{
                name: _merged(*(getattr(one, name) for one in (base, ours, theirs)))
                for name in names
            }
        )
    if isinstance(theirs, Signature) or isinstance(base, Signature):
        return theirs
    raise _ConflictError


def _conflict(what: str, original: Record) -> ComparisonError:
    return ComparisonError(
        f"{what} of the scan of {original.date} has been corrected in one way in its own results, "
        "and in another in the comparison. Nothing was changed; make the two agree."
    )
