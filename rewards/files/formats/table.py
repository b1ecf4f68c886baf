"""What every reader returns, and the limits that every reader keeps."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from liftrl.rewards.base.errors import InputError

Row = dict[str, Any]
# A row's line, or its count where the format has no lines, from 1. A JSON document needs both: "1 (row 7)".
Position = int | str
NumberedRows = Iterator[tuple[Position, Row]]
# A line of JSON Lines comes undecoded, so that a reader that needs little of it can decode little.
Records = Iterator[tuple[Position, Row | bytes]]

MAX_ROW_BYTES = 64 * 2**20


@dataclass(frozen=True, slots=True)
class Origin:
    """Where rows came from."""

    name: str
    folder: Path = Path()  # Image paths are relative to it.
    has_lines: bool = False
    typed: bool = True  # False for CSV, where a number cannot be told from text.
    fixed_columns: bool = False  # True where the first row has every column.
    alone: bool = True  # False for one file among several.

    def place(self, number: Position) -> str:
        return f"{self.name}:{number}" if self.has_lines else f"{self.name}, row {number}"


@dataclass(frozen=True, slots=True)
class Table:
    """One file, or one data set. Nothing is opened until `records` is iterated."""

    origin: Origin
    records: Records


@dataclass(frozen=True, slots=True)
class Reading:
    """What the reader of a text file or a workbook must be told."""

    encoding: str | None
    is_column: Callable[[str], bool]  # Knows column names when it sees them, which tells a header from a title.
    tidy: Callable[[NumberedRows, Origin, str], NumberedRows]  # Given a CSV's rows and its delimiter.


def too_large(place: str) -> InputError:
    return InputError(
        f"{place}: the row is larger than the limit of {MAX_ROW_BYTES // 2**20} MiB. "
        "Write JSONL with one row a line, and give images as paths."
    )


def number_text(value: float) -> str:
    """With no exponent for a checker to misread. Fifteen digits drop the noise in 0.30000000000000004."""
    return str(int(value)) if value.is_integer() and abs(value) < 2**53 else format(Decimal(f"{value:.15g}"), "f")


def is_blank(value: Any) -> bool:
    """Whether a cell holds nothing. Data frames write NaN for that; the text "NA" is an answer like any other."""
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or (isinstance(value, float) and math.isnan(value))
