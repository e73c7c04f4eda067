"""What the batch put into a results folder, and from what. All else in it is a reader's work."""

import datetime
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from LungCADLib.findings.clinical import Context
from LungCADLib.findings.decisions import Decisions
from LungCADLib.findings.nodule import Origin
from LungCADLib.findings.record import PriorRecord, Record
from LungCADLib.storage.atomic import write_atomically

LEDGER_FILE = ".lungcad-batch.json"

# The clinical context and the date, each as text, by name.
Statement = dict[str, str]


@dataclass(frozen=True)
class Ledger:
    """It is written before a change as well as after, so that it holds whenever a kill comes.

    Attributes:
        analysis, comparison: The key of the inputs that each was finished with; or empty.
        statements: What the batch stated. During a change, the old and the new.
        priors: The pixel hashes of the priors that the batch added.
        not_compared: What the comparison had to leave out, and why.
        not_reported: Likewise for the reports.
    """

    analysis: str = ""
    comparison: str = ""
    statements: tuple[Statement, ...] = ()
    priors: tuple[str, ...] = ()
    not_compared: str = ""
    not_reported: str = ""

    @classmethod
    def of(cls, folder: Path) -> "Ledger":
        try:
            stored = cls(**json.loads((folder / LEDGER_FILE).read_bytes()))
            return replace(stored, statements=tuple(stored.statements), priors=tuple(stored.priors))
        except (OSError, TypeError, ValueError):
            return cls()

    def write(self, folder: Path) -> None:
        write_atomically(folder / LEDGER_FILE, json.dumps(asdict(self), indent=1).encode())

    def finds_work_in(self, record: Record) -> bool:
        stated = self.restated(record, Context(), None) if self.statements else (Context(), None)
        return stated != (Context(), None) or self._finds_review_in(record)

    def restated(
        self, record: Record, context: Context, date: datetime.date | None
    ) -> tuple[Context, datetime.date | None]:
        """These, in place of what the batch stated before. What a reader has stated stays."""
        held = record.decisions
        if not self.statements:  # who stated what is unknown, so nothing is withdrawn
            is_reviewed = self._finds_review_in(record)
            first, last = (context, held.context) if is_reviewed else (held.context, context)
            return first.updated(last), date or held.date

        def value(name: str, before: Any, wanted: Any) -> Any:
            is_ours = any(one.get(name) == _text(before) for one in self.statements)
            return wanted if is_ours else before

        values = {
            name: value(name, getattr(held.context, name), wanted)
            for name, wanted in asdict(context).items()
        }
        return Context(**values), value("date", held.date, date)

    def uncompared(self, record: Record) -> Record:
        """Without the batch's priors, and without what they pointed out, but for a reader's work."""
        kept = (replace(one, searches=()) for one in record.priors if not self._is_only_ours(one))
        pointed = (one for one in record.output.pointed if one.origin is not Origin.COMPARISON)
        bare = replace(
            record, priors=tuple(kept), output=replace(record.output, pointed=tuple(pointed))
        )
        if not self.finds_work_in(record):  # no one has come to know the nodules' numbers
            bare = replace(bare, numbers={}, next_number=1)
        return bare.numbered()

    def _finds_review_in(self, record: Record) -> bool:
        return (
            replace(record.decisions, context=Context(), date=None) != Decisions()
            or record.min_score is not None
            or any(one.origin is not Origin.COMPARISON for one in record.output.pointed)
            or not all(map(self._is_only_ours, record.priors))
        )

    def _is_only_ours(self, prior: PriorRecord) -> bool:
        return prior.record.pixel_hash in self.priors and not prior.is_corrected


def statement_of(context: Context, date: datetime.date | None) -> Statement:
    return {name: _text(value) for name, value in (asdict(context) | {"date": date}).items()}


def _text(value: object) -> str:
    return "" if value is None else str(value)
