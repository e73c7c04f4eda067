"""Undo and redo of a reader's changes.

A step holds only what the reader changed, so undoing it leaves alone whatever the worker has
delivered since.
"""

from dataclasses import dataclass, replace
from typing import Any

from LungCADLib.findings.findings import Findings
from LungCADLib.findings.nodule import Nodule

# The parts of the findings, besides the nodules, that a reader sets.
READERS_FIELDS: tuple[str, ...] = ("context", "links")


@dataclass(frozen=True)
class Step:
    """How to go back: each changed nodule as it was, or None if it did not exist."""

    nodules: dict[int, Nodule | None]
    fields: dict[str, Any]

    def applied_to(self, findings: Findings) -> tuple[Findings, "Step"]:
        """The findings after this step, and the step that reverses it."""
        reverse = Step(
            {key: findings.by_id.get(key) for key in self.nodules},
            {name: getattr(findings, name) for name in self.fields},
        )
        others = tuple(nodule for nodule in findings.all_nodules if nodule.id not in self.nodules)
        changed = replace(findings, all_nodules=others, **self.fields)
        return changed.with_nodules(filter(None, self.nodules.values())), reverse


class History:
    def __init__(self) -> None:
        self.undoable: list[Step] = []
        self.redoable: list[Step] = []

    def record(self, before: Findings, after: Findings) -> None:
        nodules = {
            key: before.by_id.get(key)
            for key, nodule in after.by_id.items()
            if nodule != before.by_id.get(key)
        }
        fields = {
            field: getattr(before, field)
            for field in READERS_FIELDS
            if getattr(before, field) != getattr(after, field)
        }
        if nodules or fields:
            self.undoable.append(Step(nodules, fields))
            self.redoable.clear()

    def states_of(self, nodule_id: int) -> list[Nodule]:
        """What undo or redo would make of a nodule, the nearest first."""
        steps = (*reversed(self.undoable), *reversed(self.redoable))
        return [nodule for step in steps if (nodule := step.nodules.get(nodule_id))]

    def undo(self, findings: Findings) -> Findings:
        return _move(self.undoable, self.redoable, findings)

    def redo(self, findings: Findings) -> Findings:
        return _move(self.redoable, self.undoable, findings)


def _move(source: list[Step], target: list[Step], findings: Findings) -> Findings:
    if not source:
        return findings
    findings, reverse = source.pop().applied_to(findings)
    target.append(reverse)
    return findings
