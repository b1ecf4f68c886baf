"""Rows from an Excel workbook. Every cell becomes text, as in a CSV."""

import datetime
import logging
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.formats.csv_rows import HEAD_LINES, named_rows
from liftrl.rewards.files.formats.folders import SPLITS
from liftrl.rewards.files.formats.table import Origin, Reading, Table, number_text

logger = logging.getLogger(__name__)

_LONGEST_CELL = 32_767
_FORMAT_LITERAL = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]')
# A sheet's cells by row and then by column, both from 1.
_Grid = dict[int, dict[int, Any]]


def workbook_table(path: Path, origin: Origin, reading: Reading, split: str | None) -> Table:
    """The one sheet that holds rows. Where several do, `split` names it, or else it is the one named train."""
    values, formulas = _load(path, data_only=True), _load(path, data_only=False)
    grids = {sheet.title: grid for sheet in values.worksheets if (grid := _grid(sheet, formulas[sheet.title]))}
    headers = {name: _header(grid, reading) for name, grid in grids.items()}
    shown = [name for name in grids if values[name].sheet_state == "visible"]
    most = max((min(headers[name][0], 2) for name in shown), default=0)
    tables = [name for name in shown if min(headers[name][0], 2) == most]
    named = [name for name in grids if name.lower() == (split or "train").lower()]
    if len(chosen := named or tables) != 1:
        cause = f"has rows in several sheets ({', '.join(tables)})" if tables else "has no visible sheet with rows"
        raise InputError(f"{path} {cause}. Name the sheet to read as the split, or save it to its own file.")
    name = chosen[0]
    if split and not named and name.lower() in SPLITS:
        raise InputError(f"{path} has no sheet {split}, only {name}. Name that as the split, or give another file.")
    if left_out := [other for other in grids if other != name and not (split and named)]:
        logger.warning("Reading the sheet %s of %s, and not: %s.", name, path, ", ".join(left_out))
    origin = replace(origin, name=f"{path}, sheet {name}")
    rows = _texts(grids[name], headers[name][1], origin, reading)
    return Table(origin, reading.tidy(named_rows(rows, origin, ","), origin, ","))


def _load(path: Path, *, data_only: bool) -> Any:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions, none of which is read.
            return openpyxl.load_workbook(path, data_only=data_only, keep_links=False)
    except Exception as error:  # The errors of zipfile, XML parsers and openpyxl share no base class.
        raise InputError(
            f"{path} is damaged, has a password or is no .xlsx workbook ({error}). Save it again."
        ) from error


def _grid(sheet: Any, formulas: Any) -> _Grid:
    grid: _Grid = {}
    # Not `iter_rows`, which makes every empty cell up to the last formatted one: that may be billions.
    for (row, column), cell in sorted(sheet._cells.items()):
        if cell.value is None and cell.data_type == "n":
            cell = formulas.cell(row, column)  # A formula that was never calculated has no value.
        if cell.value is not None:
            grid.setdefault(row, {})[column] = cell
    # A question that is merged over the rows of its samples belongs to each.
    for merged in sheet.merged_cells.ranges:
        if first := grid.get(merged.min_row, {}).get(merged.min_col):
            for row in range(merged.min_row, merged.max_row + 1):
                if row in grid:
                    grid[row][merged.min_col] = first
    return grid


def _header(grid: _Grid, reading: Reading) -> tuple[int, int]:
    """How many known names the header has, and its row. Titles may stand above it."""

    def score(row: int) -> tuple[int, bool]:
        names = {str(cell.value) for cell in grid[row].values()}
        return min(sum(map(reading.is_column, names)), 2), len(names) > 1

    row = max(islice(grid, HEAD_LINES), key=score)
    return score(row)[0], row


def _texts(grid: _Grid, header: int, origin: Origin, reading: Reading) -> Iterator[tuple[int, list[str]]]:
    width = max(map(max, grid.values()))
    used = {column for column, cell in grid[header].items() if reading.is_column(str(cell.value))}
    for row, cells in grid.items():
        if row < header:
            continue
        for column in sorted(used & cells.keys()):
            if fault := _fault(cells[column]):
                raise InputError(f"{origin.place(row)}: the cell {cells[column].coordinate} {fault}")
        yield row, [_text(cells[column]) if column in cells else "" for column in range(1, width + 1)]


def _fault(cell: Any) -> str | None:
    """Why a cell may not hold what was put into it."""
    if cell.data_type == "f":
        return "is a formula without a saved value. Open the workbook in a spreadsheet program and save it."
    if isinstance(cell.value, str) and len(cell.value) == _LONGEST_CELL:
        return f"is cut off at Excel's limit of {_LONGEST_CELL:,} characters. Save the rows as JSONL or CSV."
    if isinstance(cell.value, datetime.date) and not {"y", "d"} <= set(_format(cell)):
        return (
            f"is the date {_text(cell)} without its year or day, which is what Excel makes of 1/2 or 3-4. "
            "Format the column as text, and type the value again."
        )
    return None


def _format(cell: Any) -> str:
    return _FORMAT_LITERAL.sub("", cell.number_format).lower()


def _text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if isinstance(value, str):
        return re.sub("\r\n?", "\n", unescape(value))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else "")
    if type(value) not in (int, float):
        return str(value)
    # Typing 25% or 1/3 gives a number in a format that shows it so.
    if "%" in _format(cell):
        return number_text(value * 100.0) + "%"
    if "?/" in _format(cell) and abs((fraction := Fraction(value).limit_denominator(1000)) - value) < 1e-12:
        return str(fraction)
    return number_text(value) if isinstance(value, float) else str(value)
