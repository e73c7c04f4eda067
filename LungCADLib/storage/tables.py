"""Read tables as spreadsheets save them and people type them. Only an empty row is passed over."""

import datetime
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress, islice
from pathlib import Path

import numpy as np

from LungCADLib.common.errors import TableError
from LungCADLib.imaging.geometry import Array
from LungCADLib.storage.table_files import QuotingError, Rows, readings_of

MAX_TITLE_LINES = 50
MAY_BE_GROUPED = re.compile(r"-?[1-9]\d{0,2}([,.])\d{3}")
HAS_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d{4,},\d+|\d+,(\d\d?|\d{4,}))")
EMPTY_CELLS = frozenset({"", "na", "n/a", "nan", "null", "none", "#n/a", "-"})
TIME_OF_DAY = re.compile(r"[T ]\d\d?:\d\d.*")
CLEAR_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
# With the day, the month or the year first.
DATE_ORDERS = (("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y"), ("%y %m %d",))

# A column's name, or several names for the same thing, the usual one first.
Name = str | tuple[str, ...]
PATIENT = ("patient_id", "patient")


@dataclass(frozen=True)
class Table:
    """Cells by column. Names match in any letter case, spacing and punctuation.

    Attributes:
        lines: The line of the file on which each row ends.
        titles: The lines above the header.
    """

    name: str
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    titles: list[str]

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
        readings = {row: _date_readings(cell) for row, cell in enumerate(cells) if cell}
        # One date such as 25/03/2024 settles the order of day and month for the whole column.
        orders = range(len(DATE_ORDERS))
        fitting = [order for order in orders if all(one[order] for one in readings.values())]
        dates: list[datetime.date | None] = [None] * len(cells)
        for row in sorted(readings, key=lambda row: any(readings[row])):
            dates[row], *others = {readings[row][order] for order in fitting or orders}
            if others or not dates[row]:
                problem = f"has '{cells[row]}', which is ambiguous or no date"
                raise self.fault(row, column, f"{problem}. Write it as YYYY-MM-DD")
        return dates

    def only(self, keep: Sequence[bool]) -> "Table":
        return replace(
            self, rows=list(compress(self.rows, keep)), lines=list(compress(self.lines, keep))
        )

    def fault(self, row: int, column: Name, problem: str) -> TableError:
        return TableError(
            f"{self.name}, line {self.lines[row]}: column '{_usual(column)}' {problem}."
        )

    def _typed_numbers(self, column: Name, cells: list[str]) -> Array:
        # 1,234 is a thousand in one country and about one in another, and so is 1.234.
        has_commas = any(HAS_DECIMAL_COMMA.fullmatch(cell) for row in self.rows for cell in row)
        unclear_mark = "." if has_commas and "," in "".join(cells) else "" if has_commas else ","
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if (grouped := MAY_BE_GROUPED.fullmatch(cell)) and grouped[1] == unclear_mark:
                problem = f"has '{cell}': write the column with decimal points and no grouping"
                raise self.fault(row, column, problem)
            if cell.lower() not in EMPTY_CELLS:
                plain = folded(cell).replace("\N{MINUS SIGN}", "-").replace(",", ".")
                try:
                    values[row] = float(plain[:-1]) / 100 if plain.endswith("%") else float(plain)
                except ValueError:
                    raise self.fault(row, column, f"needs a number, not '{cell}'") from None
        return values


def read_table(path: str | Path, columns: Sequence[Name]) -> Table:
    """Read the table whose header has `columns`, from delimited text or an Excel workbook."""
    path = Path(path)
    tables: dict[str, Table] = {}
    nearest: list[str] = []
    for sheet, rows in readings_of(path):
        if sheet in tables:
            continue
        titles: list[str] = []
        for header in _possible_headers(rows):
            if _found(header, columns) == len(columns):
                tables[sheet] = _filled(Table(path.name, header, [], [], titles), rows)
                break
            titles.append(" ".join(header))
            nearest = max(nearest, header, key=lambda one: (_found(one, columns), len(one)))
    if len(tables) > 1:
        raise TableError(
            f"{path.name} has such a table on several sheets: {_listing(list(tables))}. "
            "Save the one that is meant by itself."
        )
    if not tables:
        missing = [_usual(column) for column in columns if not _places(nearest, column)]
        raise TableError(
            f"{path.name} has no column {_listing(missing)}. "
            f"It has: {_listing(nearest) or 'nothing'}."
        )
    return tables.popitem()[1]


def folded(cell: str) -> str:
    """One spelling for what looks the same, or differs only in letter case."""
    return unicodedata.normalize("NFKC", cell).casefold().strip()


def _possible_headers(rows: Rows) -> Iterator[list[str]]:
    with suppress(QuotingError):
        for _, cells in islice(rows, MAX_TITLE_LINES):
            yield [cell.strip() for cell in cells]


def _filled(table: Table, rows: Rows) -> Table:
    width = len(table.header)
    if table.header[0].startswith(
        "# columns"
    ):  # Slicer's .fcsv has two cells that it does not name
        width += 2
    for line, row in rows:
        if "".join(row[width:]).strip():
            raise TableError(
                f"{table.name}, line {line}: {len(row)} cells under a header of {width}."
            )
        if "".join(row).strip() and row != table.header:  # as where files were joined
            table.rows.append(row)
            table.lines.append(line)
    if _ends_in_totals(table):
        raise TableError(f"{table.name}, line {table.lines[-1]} adds up the others. Delete it.")
    return table


def _ends_in_totals(table: Table) -> bool:
    """A row that is only named so is a case like any other."""
    if len(table.rows) < 3 or not {"total", "sum"} & set(map(_key, table.rows[-1])):
        return False
    adds_up = []
    for column in table.header:
        with suppress(TableError):
            *others, last = table.numbers(column, may_be_empty=True)
            adds_up += [] if np.isnan(last) else [np.isclose(np.nansum(others), last, atol=0.01)]
    return bool(adds_up) and all(adds_up)


def _found(header: list[str], columns: Sequence[Name]) -> int:
    return sum(bool(_places(header, column)) for column in columns)


def _date_readings(cell: str) -> list[datetime.date | None]:
    """The date in each of `DATE_ORDERS`; None where that cannot be meant."""
    day = re.sub(
        r"^(\d{4})(\d\d)(\d\d)(\.0)?$", r"\1 \2 \3", TIME_OF_DAY.sub("", folded(cell).upper())
    )
    parts = " ".join(re.findall(r"[^\W_]+", day))

    def parsed(layouts: Sequence[str]) -> datetime.date | None:
        for layout in layouts:
            with suppress(ValueError):
                return datetime.datetime.strptime(parts, layout).date()
        return None

    return [parsed((*CLEAR_DATES, *layouts)) for layouts in DATE_ORDERS]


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
    return re.sub(r"[\W_]", "", folded(name))


def _listing(names: Sequence[str]) -> str:
    shown = ", ".join(f"'{name[:40]}'" for name in names[:25] if name)
    return shown + (", …" if len(names) > 25 else "")
