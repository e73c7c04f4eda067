"""Undo and redo. They swap the reader's decisions, and leave the models' output as it is."""

from collections.abc import Callable
from dataclasses import replace

from LungCADLib.findings.decisions import Decisions
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.record import Record


class History:
    def __init__(self) -> None:
        self.undoable: list[Decisions] = []
        self.redoable: list[Decisions] = []

    def note(self, before: Record, after: Record) -> None:
        if after.decisions != before.decisions:
            self.undoable.append(before.decisions)
            self.redoable.clear()

    def states_of(self, record: Record, nodule: Nodule) -> list[Nodule]:
        """What undo or redo would make of a nodule, the nearest first."""
        states = (*reversed(self.undoable), *reversed(self.redoable))
        return list(filter(None, (record.nodule_under(one, nodule.tracking_uid) for one in states)))

    def undo(self, record: Record, check: Callable[[Record], None]) -> Record:
        return _move(self.undoable, self.redoable, record, check)

    def redo(self, record: Record, check: Callable[[Record], None]) -> Record:
        return _move(self.redoable, self.undoable, record, check)


def _move(
    source: list[Decisions],
    target: list[Decisions],
    record: Record,
    check: Callable[[Record], None],
) -> Record:
    """Nothing moves if `check` refuses the result."""
    while source:
        decisions = source[-1]
        if record.source.acquisition.date is None:  # its comparisons rest on its having a date
            decisions = replace(decisions, date=decisions.date or record.date)
        moved = record.with_decisions(decisions)
        check(moved)
        source.pop()
        if decisions != record.decisions:  # a click on a known nodule has changed nothing
            target.append(record.decisions)
            return moved
    return record
