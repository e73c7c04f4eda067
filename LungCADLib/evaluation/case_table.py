"""Read the cases for a ROC analysis from a table."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from LungCADLib.common.errors import TableError
from LungCADLib.evaluation.roc import Cases
from LungCADLib.imaging.geometry import Array
from LungCADLib.storage.tables import EMPTY_CELLS, PATIENT, Name, Table, read_table

YES = {"1", "true", "yes", "y", "positive", "cancer", "malignant", "wahr", "vrai"}
NO = {"0", "false", "no", "n", "negative", "benign", "falsch", "faux"}
MAX_SUBGROUPS = 100


def read_cases(
    path: str | Path,
    label: str,
    scores: Sequence[str],
    *,
    positive: str | None = None,
    patient: str | None = None,
    readers: Sequence[str] = (),
    by: Sequence[str] = (),
    where: Mapping[str, str] | None = None,
) -> Cases:
    if not scores:
        raise TableError("Name at least one score column.")
    where = where or {}
    table = read_table(path, [label, *scores, *readers, *by, *where, *filter(None, [patient])])
    for column, wanted in where.items():
        table = table.only([_word(cell) == _word(wanted) for cell in table.text(column)])
        if not table.rows:
            raise TableError(f"{table.name} has no row where '{column}' is '{wanted}'.")
    labels = _labels(table, label, positive)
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
    return cases


def yes_or_no(table: Table, column: Name) -> list[bool | None]:
    """None for an empty cell, and for every row if there is no such column."""
    cells = table.optional_text(column)
    for row, cell in enumerate(cells):
        if _word(cell) not in {"0", "1", *EMPTY_CELLS}:
            raise table.fault(row, column, f"has '{cell}', not 0 or 1")
    return [{"0": False, "1": True}.get(_word(cell)) for cell in cells]


def _word(cell: str) -> str:
    """One spelling for TRUE, yes and 1.0, and likewise for their opposites."""
    word = cell.strip().casefold().removesuffix(".0").removesuffix(",0")
    return "1" if word in YES else "0" if word in NO else word


def _labels(table: Table, column: str, positive: str | None) -> Array:
    cells = table.text(column)
    words = [_word(cell) for cell in cells]
    for row, word in enumerate(words):
        if word in EMPTY_CELLS:
            raise table.fault(row, column, "is empty, so this case has no truth")
        if positive is None and word not in ("0", "1"):
            raise table.fault(
                row,
                column,
                f"has '{cells[row]}', not 0 or 1. Name the positive value with --positive",
            )
    return np.array(words) == (_word(positive) if positive else "1")


def _patients(table: Table, column: str | None) -> Array:
    if not (column or table.has(PATIENT)):
        return np.arange(len(table.rows))
    # Numbered in order of appearance, so that how an ID is spelt cannot change the resamples.
    numbers: dict[object, int] = {}
    return np.array(
        [
            numbers.setdefault(cell.casefold() or row, len(numbers))
            for row, cell in enumerate(table.text(column or PATIENT))
        ]
    )


def _subgroups(table: Table, column: str) -> Array:
    spellings: dict[str, str] = {}
    values = [spellings.setdefault(cell.casefold(), cell) for cell in table.text(column)]
    if len(spellings) > MAX_SUBGROUPS:
        raise TableError(
            f"Column '{column}' has {len(spellings)} values; subgroups are limited to {MAX_SUBGROUPS}."
        )
    return np.array(values)
