"""Read delimited tables as spreadsheets save them and people type them."""

import csv
import datetime
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from LungCADLib.common.errors import TableError
from LungCADLib.imaging.geometry import Array

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 50
MAX_TABLE_BYTES = 2**30
MAY_BE_GROUPED = re.compile(r"-?[1-9]\d{0,2},\d{3}")
HAS_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d{4,},\d+|\d+,(\d\d?|\d{4,}))")
NOT_DATA = re.compile(r"# |```|(?i:total|sum)$")  # a comment, a fence, or a spreadsheet's last row
EMPTY_CELLS = frozenset({"", "na", "n/a", "nan", "null", "none", "#n/a", "-"})


# A column's name, or several names for the same thing, the usual one first.
Name = str | tuple[str, ...]
PATIENT = ("patient_id", "patient")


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

    def has(self, column: Name) -> bool:
        return bool(_places(self.header, column))

    def text(self, column: Name) -> list[str]:
        places = _places(self.header, column)
        if len(places) != 1:
            fault = "has more than one" if places else "has no"
            raise TableError(
                f"{self.name} {fault} column '{_usual(column)}'. It has: {_listing(self.header)}."
            )
        (place,) = places
        return [row[place].strip() if place < len(row) else "" for row in self.rows]

    def optional_text(self, column: Name) -> list[str]:
        """Empty cells if there is no such column."""
        return self.text(column) if self.has(column) else [""] * len(self.rows)

    def numbers(self, column: Name, *, may_be_empty: bool = False) -> Array:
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

    def dates(self, column: Name) -> list[datetime.date | None]:
        """Any spelling that can be read only one way."""
        cells = self.text(column)
        readings = [_date_readings(cell) if cell else (None, None) for cell in cells]
        # One date such as 25/03/2024 settles the order of day and month for the whole column.
        orders = [
            order
            for order in (0, 1)
            if all(one[order] or not cell for one, cell in zip(readings, cells, strict=True))
        ]
        for row, (cell, one) in enumerate(zip(cells, readings, strict=True)):
            if cell and (not any(one) or len({one[order] for order in orders} or set(one)) != 1):
                raise self.fault(
                    row,
                    column,
                    f"has '{cell}', which is not one clear date. Write it as YYYY-MM-DD",
                )
        return [one[orders[0]] if orders else None for one in readings]

    def only(self, keep: Sequence[bool]) -> "Table":
        return Table(
            self.name,
            self.header,
            list(compress(self.rows, keep)),
            list(compress(self.lines, keep)),
        )

    def fault(self, row: int, column: Name, problem: str) -> TableError:
        return TableError(
            f"{self.name}, line {self.lines[row]}: column '{_usual(column)}' {problem}."
        )

    def _check_commas(self, column: Name, cells: list[str]) -> None:
        """1,234 is a thousand in one country and about one in another, unless another cell tells."""
        row = next((row for row, cell in enumerate(cells) if MAY_BE_GROUPED.fullmatch(cell)), None)
        if row is not None and not any(
            HAS_DECIMAL_COMMA.fullmatch(cell) for line in self.rows for cell in line
        ):
            raise self.fault(
                row, column, f"has '{cells[row]}': write it with a decimal point and no grouping"
            )

    def _typed_numbers(self, column: Name, cells: list[str]) -> Array:
        self._check_commas(column, cells)
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if cell.lower() not in EMPTY_CELLS:
                plain = cell.replace("\N{MINUS SIGN}", "-").replace(",", ".")
                try:
                    values[row] = float(plain[:-1]) / 100 if plain.endswith("%") else float(plain)
                except ValueError:
                    raise self.fault(row, column, f"needs a number, not '{cell}'") from None
        return values


def read_table(path: str | Path, columns: Sequence[Name]) -> Table:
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


def _parse(text: str, name: str, columns: Sequence[Name]) -> Table:
    lines = io.StringIO(text)
    best: list[str] = []
    for number in range(1, MAX_TITLE_LINES + 1):
        line = lines.readline()
        for delimiter in DELIMITERS:
            header = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
            if all(_places(header, column) for column in columns):
                return _body(lines, name, header, delimiter, number)
            best = max(best, header, key=lambda cells: (_found(cells, columns), len(cells)))
    missing = [_usual(column) for column in columns if not _places(best, column)]
    raise TableError(
        f"{name} has no column {_listing(missing)}. It has: {_listing(best) or 'nothing'}."
    )


def _body(
    lines: io.StringIO, name: str, header: list[str], delimiter: str, header_line: int
) -> Table:
    table = Table(name, header, [], [])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        if not "".join(row).strip() or row == header or NOT_DATA.match(row[0]):
            continue
        line = header_line + reader.line_num
        if len(row) > len(header) and "".join(row[len(header) :]).strip():
            raise TableError(
                f"{name}, line {line}: {len(row)} cells under a header of {len(header)}."
            )
        table.rows.append(row)
        table.lines.append(line)
    return table


def _found(header: list[str], columns: Sequence[Name]) -> int:
    return sum(bool(_places(header, column)) for column in columns)


def _date_readings(cell: str) -> tuple[datetime.date | None, ...]:
    """With the day first, and with the month first; None where that cannot be meant."""
    from dateutil import parser  # which Slicer lacks; the panel reads no dates

    readings = []
    for day_first in (True, False):
        try:
            is_iso = re.match(r"\d{4}", cell) is not None
            defaults = (
                datetime.datetime(2000, 1, 1),
                datetime.datetime(2001, 2, 2),
            )  # expose a missing part
            (date,) = {
                parser.parse(cell, default=one, dayfirst=day_first and not is_iso).date()
                for one in defaults
            }
        except (ValueError, OverflowError):
            return None, None
        leading = re.match(r"(\d\d?)[./-]\d", cell)
        is_forced = leading is not None and int(leading[1]) != (
            date.day if day_first else date.month
        )
        readings.append(None if is_forced else date)
    return tuple(readings)


def _usual(column: Name) -> str:
    return column if isinstance(column, str) else column[0]


def _places(header: list[str], column: Name) -> list[int]:
    for wanted in [column] if isinstance(column, str) else column:
        exact = [place for place, name in enumerate(header) if name == wanted]
        if places := exact or [
            place for place, name in enumerate(header) if name and _key(name) == _key(wanted)
        ]:
            return places
    return []


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _listing(names: Sequence[str]) -> str:
    shown = ", ".join(f"'{name[:40]}'" for name in names[:25] if name)
    return shown + (", …" if len(names) > 25 else "")
