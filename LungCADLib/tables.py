"""Read delimited tables as spreadsheets save them and people type them."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from LungCADLib.errors import TableError
from LungCADLib.scans.geometry import Array

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 50
MAX_TABLE_BYTES = 2**30
EMPTY_CELLS = frozenset({"", "na", "n/a", "nan", "null", "none", "#n/a", "-"})


@dataclass(frozen=True)
class Table:
    """Cells by column. Names match in any letter case, spacing and punctuation.

    Attributes:
        lines: The line of the file on which each row ends.
    """

    name: str
    header: list[str]
    rows: list[list[str]]
    lines: list[int]

    def has(self, column: str) -> bool:
        return bool(_places(self.header, column))

    def text(self, column: str) -> list[str]:
        places = _places(self.header, column)
        if len(places) != 1:
            fault = "has more than one" if places else "has no"
            raise TableError(
                f"{self.name} {fault} column '{column}'. It has: {_listing(self.header)}."
            )
        (place,) = places
        return [row[place].strip() if place < len(row) else "" for row in self.rows]

    def numbers(self, column: str, *, may_be_empty: bool = False) -> Array:
        """A column's values, with NaN for an empty cell where that is allowed."""
        cells = self.text(column)
        try:
            values = np.array(cells, float)
        except ValueError:
            values = self._typed_numbers(column, cells)
        faulty = np.isinf(values) if may_be_empty else ~np.isfinite(values)
        if faulty.any():
            row = int(faulty.argmax())
            raise self.fault(row, column, f"needs a number, not '{cells[row]}'")
        return values

    def fault(self, row: int, column: str, problem: str) -> TableError:
        return TableError(f"{self.name}, line {self.lines[row]}: column '{column}' {problem}.")

    def _typed_numbers(self, column: str, cells: list[str]) -> Array:
        with_comma = [row for row, cell in enumerate(cells) if "," in cell]
        # "1,234" is a thousand in one country and about one in another, unless a neighbour tells.
        if with_comma and all(
            re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cells[row]) for row in with_comma
        ):
            if not any(
                re.fullmatch(r"-?(0,\d+|\d+,(\d\d?|\d{4,}))", cell)
                for row in self.rows
                for cell in row
            ):
                problem = (
                    f"has '{cells[with_comma[0]]}': write it with a decimal point and no grouping"
                )
                raise self.fault(with_comma[0], column, problem)
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if cell.lower() not in EMPTY_CELLS:
                plain = cell.replace("\N{MINUS SIGN}", "-").replace(",", ".")
                try:
                    values[row] = float(plain[:-1]) / 100 if plain.endswith("%") else float(plain)
                except ValueError:
                    raise self.fault(row, column, f"needs a number, not '{cell}'") from None
        return values


def read_table(path: str | Path, columns: Sequence[str]) -> Table:
    """Read the table whose header has `columns`, passing over titles and empty rows."""
    path = Path(path)
    if not path.is_file():
        raise TableError(f"There is no file {path}.")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise TableError(f"{path.name} is larger than the limit of {MAX_TABLE_BYTES >> 30} GB.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        return _parse(text, path.name, columns)
    except (UnicodeDecodeError, csv.Error) as error:
        raise TableError(
            f"{path.name} is not a UTF-8 text table. Save it as 'CSV UTF-8'."
        ) from error


def _parse(text: str, name: str, columns: Sequence[str]) -> Table:
    lines = io.StringIO(text)
    best: list[str] = []
    for number in range(1, MAX_TITLE_LINES + 1):
        line = lines.readline()
        for delimiter in DELIMITERS:
            header = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
            if all(_places(header, column) for column in columns):
                return _body(lines, name, header, delimiter, number)
            best = max(best, header, key=lambda cells: (_found(cells, columns), len(cells)))
    missing = [column for column in columns if not _places(best, column)]
    raise TableError(
        f"{name} has no column {_listing(missing)}. It has: {_listing(best) or 'nothing'}."
    )


def _body(
    lines: io.StringIO, name: str, header: list[str], delimiter: str, header_line: int
) -> Table:
    table = Table(name, header, [], [])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        if not "".join(row).strip() or row == header or row[0].startswith("# "):
            continue
        line = header_line + reader.line_num
        if len(row) > len(header) and "".join(row[len(header) :]).strip():
            raise TableError(
                f"{name}, line {line}: {len(row)} cells under a header of {len(header)}."
            )
        table.rows.append(row)
        table.lines.append(line)
    return table


def _found(header: list[str], columns: Sequence[str]) -> int:
    return sum(bool(_places(header, column)) for column in columns)


def _places(header: list[str], column: str) -> list[int]:
    exact = [place for place, name in enumerate(header) if name == column]
    return exact or [place for place, name in enumerate(header) if _key(name) == _key(column)]


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _listing(names: Sequence[str]) -> str:
    shown = ", ".join(f"'{name[:40]}'" for name in names[:25] if name)
    return shown + (", …" if len(names) > 25 else "")
