"""Read the cases for a ROC analysis from a table."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from LungCADLib.common.errors import TableError
from LungCADLib.evaluation.roc import Cases
from LungCADLib.imaging.geometry import Array
from LungCADLib.storage.tables import EMPTY_CELLS, PATIENT, Name, Table, folded, read_table

TRUE = {"1", "true", "yes", "y", "wahr", "vrai"}
FALSE = {"0", "false", "no", "n", "falsch", "faux"}
OUTCOMES = dict.fromkeys(("1", "positive", "cancer", "malignant"), True) | dict.fromkeys(
    ("0", "negative", "benign"), False
)
# Not taken for the negative class even where a column has no other.
UNDECIDED = re.compile(
    r"un(k|known|certain|clear|determined|confirmed)|indeterminate|equivocal|inconclusive|pending"
    r"|missing|lost.*|not (known|done|available)|tb[cd]|\W+|#.*"
)
MAX_SUBGROUPS = 100


def read_cases(
    path: str | Path,
    label: str,
    scores: Sequence[str],
    *,
    positive: str | None = None,
    negative: Sequence[str] = (),
    leave_out: Sequence[str] = (),
    patient: str | None = None,
    readers: Sequence[str] = (),
    by: Sequence[str] = (),
    where: Mapping[str, str] | None = None,
) -> tuple[Cases, int]:
    """The cases, and the number of rows whose label is one to leave out."""
    if not scores:
        raise TableError("Name at least one score column.")
    where = where or {}
    table = read_table(path, [label, *scores, *readers, *by, *where, *filter(None, [patient])])
    for column, wanted in where.items():
        table = table.only([_word(cell) == _word(wanted) for cell in table.text(column)])
        if not table.rows:
            raise TableError(f"{table.name} has no row where '{column}' is '{wanted}'.")
    left_out = set(map(_word, leave_out))
    is_labelled = [_word(cell) not in left_out for cell in table.text(label)]
    table = table.only(is_labelled)
    labels = _labels(table, label, positive, negative)
    cases = Cases(
        labels,
        _patients(table, patient),
        {name: table.numbers(name, may_be_empty=True) for name in scores},
        {name: table.numbers(name, may_be_empty=True) for name in readers},
        {name: _subgroups(table, name) for name in by},
    )
    for name, values in cases.scores.items():
        classes = set(labels[~np.isnan(values)].tolist())
        if len(classes) < 2:
            found = (
                f"only {'positive' if classes.pop() else 'negative'} cases"
                if classes
                else "no cases"
            )
            raise TableError(
                f"Column '{label}' has {found} with a '{name}'; a ROC curve needs both classes."
            )
    return cases, is_labelled.count(False)


def yes_or_no(table: Table, column: Name) -> list[bool | None]:
    """None for an empty cell, and for every row if there is no such column."""
    cells = table.optional_text(column)
    for row, cell in enumerate(cells):
        if _word(cell) not in {*OUTCOMES, *EMPTY_CELLS}:
            raise table.fault(row, column, f"has '{cell}', not 0 or 1")
    return [OUTCOMES.get(_word(cell)) for cell in cells]


def _word(cell: str) -> str:
    """One spelling for TRUE, yes and 1.0, and likewise for their opposites."""
    word = folded(cell).removesuffix(".0").removesuffix(",0")
    return "1" if word in TRUE else "0" if word in FALSE else word


def _labels(table: Table, column: str, positive: str | None, negative: Sequence[str]) -> Array:
    cells = table.text(column)
    words = [_word(cell) for cell in cells]
    meanings = _meanings(set(words), positive, negative)
    for row, word in enumerate(words):
        if word in EMPTY_CELLS and word not in meanings:
            problem = f"has '{cells[row]}'" if word else "is empty"
            raise table.fault(row, column, f"{problem}, so this case has no truth")
    if unclear := {
        word: row for row, word in reversed(list(enumerate(words))) if word not in meanings
    }:
        rows = sorted(unclear.values())
        values = ", ".join(f"'{cells[row]}'" for row in rows[:10])
        remedy = "--negative" if positive else "--positive, --negative"
        raise table.fault(
            rows[0],
            column,
            f"has {values}, neither clearly positive nor negative. Name each with {remedy} or "
            "--leave-out",
        )
    return np.array([meanings[word] for word in words], bool)


def _meanings(words: set[str], positive: str | None, negative: Sequence[str]) -> dict[str, bool]:
    named = dict.fromkeys(map(_word, negative), False)
    if positive is None:
        return OUTCOMES | named
    others = words - {_word(positive)} - EMPTY_CELLS
    if len(others) == 1 and not negative:
        named = {word: False for word in others if not UNDECIDED.fullmatch(word)}
    # With --positive benign, or 0, the usual words no longer say what is negative.
    if OUTCOMES.get(_word(positive), True):
        named |= {word: False for word, is_positive in OUTCOMES.items() if not is_positive}
    return named | {_word(positive): True}


def _patients(table: Table, column: str | None) -> Array:
    if not (column or table.has(PATIENT)):
        return np.arange(len(table.rows))
    # Numbered in order of appearance, so that how an ID is spelt cannot change the resamples.
    numbers: dict[object, int] = {}
    return np.array(
        [
            numbers.setdefault(folded(cell) or row, len(numbers))
            for row, cell in enumerate(table.text(column or PATIENT))
        ]
    )


def _subgroups(table: Table, column: str) -> Array:
    spellings: dict[str, str] = {}
    values = [spellings.setdefault(folded(cell), cell) for cell in table.text(column)]
    if len(spellings) > MAX_SUBGROUPS:
        raise TableError(
            f"Column '{column}' has {len(spellings)} values; subgroups are limited to {MAX_SUBGROUPS}."
        )
    return np.array(values)
