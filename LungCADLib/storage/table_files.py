"""The cells of a text file or an Excel workbook."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from LungCADLib.common.errors import TableError

DELIMITERS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # Excel's CSV UTF-8, Unicode Text and CSV
WORKBOOKS = (".xlsx", ".xlsm")
OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
MAX_TABLE_BYTES = 2**30
MAX_WORKBOOK_BYTES = 2**27  # unzipped; it takes many times this in memory
MAX_SHEET_CELLS = 5_000_000

# Each row's cells, after the number of the line on which it ends.
Rows = Iterator[tuple[int, list[str]]]


class QuotingError(TableError):
    """The text cannot be split by this delimiter."""


def readings_of(path: Path) -> Iterator[tuple[str, Rows]]:
    """Each sheet of a workbook by name; or a text, unnamed, as split by each delimiter."""
    if path.suffix.lower() in WORKBOOKS:
        return ((sheet.title, _sheet_rows(sheet, path)) for sheet in _workbook(path).worksheets)
    text = read_text(path)
    return (("", _text_rows(text, delimiter, path)) for delimiter in DELIMITERS)


def read_text(path: Path) -> str:
    import charset_normalizer

    _check_file(path)
    valid = charset_normalizer.from_path(
        path, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    if not valid or path.suffix.lower() in OTHER_WORKBOOKS:
        raise TableError(f"{path.name} cannot be read as a table. Save it as .xlsx or 'CSV UTF-8'.")
    return str(min(valid, key=lambda match: ENCODINGS.index(match.encoding)))


def _check_file(path: Path) -> None:
    if not path.is_file():
        raise TableError(f"There is no file {path}.")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise TableError(f"{path.name} is larger than the limit of {MAX_TABLE_BYTES >> 30} GB.")


def _text_rows(text: str, delimiter: str, path: Path) -> Rows:
    lines = io.StringIO(text, None).readlines()
    read = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    reader, done = read(lines), 0
    try:
        for row in reader:
            if reader.line_num > done + 1:  # a stray quote would make one cell of many rows
                list(read(lines[done : reader.line_num], strict=True))
            done = reader.line_num
            yield done, row
    except csv.Error as error:
        raise QuotingError(
            f"{path.name}, line {done + 1}: a quotation mark is not closed ({error})."
        ) from error


def _workbook(path: Path) -> Any:
    import openpyxl

    _check_file(path)
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= MAX_WORKBOOK_BYTES:
            with warnings.catch_warnings(action="ignore"):  # about styles and extensions
                return openpyxl.load_workbook(path, data_only=True)
    except Exception as error:  # each part of a workbook fails in its own way
        raise TableError(f"{path.name} is damaged, has a password or is no workbook.") from error
    raise TableError(
        f"{path.name} unzips to over the limit of {MAX_WORKBOOK_BYTES >> 20} MB. Save it as CSV."
    )


def _sheet_rows(sheet: Any, path: Path) -> Rows:
    if sheet.max_row * sheet.max_column > MAX_SHEET_CELLS:
        raise TableError(
            f"Sheet '{sheet.title}' of {path.name} spans over the limit of {MAX_SHEET_CELLS:,} "
            "cells. Save it as CSV."
        )
    rows = [["" if value is None else str(value) for value in row] for row in sheet.values]
    for merged in sheet.merged_cells.ranges:  # such as one patient's ID beside several rows
        top, *below = rows[merged.min_row - 1 : merged.max_row]
        for row in below:
            row[merged.min_col - 1] = top[merged.min_col - 1]
    yield from enumerate(rows, 1)
