"""Undoing what a spreadsheet does to a table: rows of totals or units, and its spellings of gold numbers."""

import json
import logging
import re
from collections.abc import Iterator, Mapping
from itertools import chain

from liftrl.rewards.files.fields.cells import is_error
from liftrl.rewards.files.fields.columns import Columns
from liftrl.rewards.files.formats.table import NumberedRows, Origin, Position, Row

logger = logging.getLogger(__name__)

_TOTAL = re.compile(
    r"(?:grand |sub-?)?(?:total[es]?|sum(?:me|a)?|average|avg|mean|overall|gesamt\w*|ergebnis|mittelwert|somme|moyenne"
    r"|totaal|итого?|всего|[合总總小][计計]|平均|합계)(?: general| général)?\W*(?:\(.*\))?",
    re.IGNORECASE,
)
_FIGURE = re.compile(r"[\W\d]*(?:[eE][-+]?\d+)?")
# A number with its sign, currency or unit. Brackets would make it a pair or an interval.
_NUMBER = re.compile(r"([-+−$€£ ]*)(\d(?:[\d.,'\xa0\u202f ]*\d)?)((?:[eE][-+]?\d+)?[^\d,;()\[\]{}]*)")
_COMMA_DECIMAL = re.compile(r"(?:\d+|[1-9]\d{0,2}(?:[.'\xa0\u202f ]\d{3})+),\d+")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # Or three decimals: only the rest of the column can tell.
_POINT_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:\.\d{3})+")
_LIST = re.compile(r"\d, ?-\d|\d, \d")
_UNIT = re.compile(r"[-–—=]*|\([a-z%$€£ /]{1,20}\)|\[[a-z%$€£ /]{1,20}\]")
_NEGATIVE = re.compile(r"\(([$€£]?\d+(?:,\d{3})*(?:\.\d+)?)\)|([$€£]?\d+(?:,\d{3})*(?:\.\d+)?)-")
_KEPT_AS_TEXT = re.compile(r'="([^"]*)"')  # Stops Excel from making 063 a number, or 1/2 a date.
_LOOK_AHEAD_CHARS = 2**20


def tidied(rows: NumberedRows, origin: Origin, delimiter: str, overrides: Mapping[str, str]) -> NumberedRows:
    rows = _without_totals(rows, origin)
    first = next(rows, None)
    if first and _is_units(first[1]):
        logger.warning("%s is a row of units or dashes, and is left out.", origin.place(first[0]))
        first = next(rows, None)
    if first is None:
        return
    columns = Columns(first[1], overrides)
    # With options, a gold answer may be an option's text, which must match it as written.
    golds = [] if columns.found["options"] else columns.found["answer"] or columns.found["solution"]
    numbers = _GoldNumbers([name for name in golds if name in first[1]], origin, delimiter)
    for batch in _batches(chain([first], rows)):
        for _, row in batch:
            numbers.observe(row)
        for number, row in batch:
            yield number, numbers.rewritten(row, number)


def _is_units(row: Row) -> bool:
    cells = [cell.strip() for cell in row.values()]
    return all(map(_UNIT.fullmatch, cells)) and not all(cell.startswith(("(", "[")) for cell in cells)


def _without_totals(rows: NumberedRows, origin: Origin) -> NumberedRows:
    for number, row in rows:
        filled = (text for cell in row.values() if (text := cell.strip()))
        label = next((text for text in filled if not text.isdecimal()), "")  # A data frame's index may come first.
        if len(row) > 1 and _TOTAL.fullmatch(label) and all(_FIGURE.fullmatch(t) or is_error(t) for t in filled):
            logger.warning("%s is a row of totals (%.40r), and is left out.", origin.place(number), label)
        else:
            yield number, row


def _batches(rows: NumberedRows) -> Iterator[list[tuple[Position, Row]]]:
    batch, size = [], 0
    for numbered in rows:
        batch.append(numbered)
        size += sum(map(len, numbered[1].values())) + 200
        if size > _LOOK_AHEAD_CHARS:
            yield batch
            batch, size = [], 0
    yield batch


class _GoldNumbers:
    """The whole column decides, since "3,5" is a decimal or two answers, and "1,250" a decimal or a thousand.

    So too for "(3)", which is an accountant's -3 or an option's label, and "2-", which may be a charge.
    """

    def __init__(self, names: list[str], origin: Origin, delimiter: str) -> None:
        self._names = names
        self._origin = origin
        self._delimiter = delimiter
        self._commas = False  # Some gold answer looks like a decimal with a comma.
        self._points = False  # Some gold answer has a decimal point, or a comma that is no decimal mark.
        self._plain = False  # Some gold answer is a plain number.
        self._minus = False  # Some gold answer begins with a minus sign.
        self._said: set[str] = set()

    def observe(self, row: Row) -> None:
        for name in self._names:
            if kept := _KEPT_AS_TEXT.fullmatch(row[name]):
                row[name] = kept[1]
            found = _NUMBER.fullmatch(row[name].strip())
            self._plain = self._plain or bool(found and not found[3])
            self._minus = self._minus or row[name].lstrip().startswith(("-", "−"))
            digits = found[2] if found else ""
            if _THOUSANDS.fullmatch(digits) or _POINT_THOUSANDS.fullmatch(digits):
                continue
            if _COMMA_DECIMAL.fullmatch(digits):
                self._commas = True
            elif "." in digits or "," in digits or _LIST.search(row[name]):
                self._points = True

    def rewritten(self, row: Row, number: Position) -> Row:
        for name in self._names:
            if self._plain and not self._minus and (negative := _NEGATIVE.fullmatch(row[name].strip())):
                row[name] = f"-{negative[1] or negative[2]}"
                self._say(number, negative[0], f"stands for {row[name]}. If it does not, save the rows as JSONL.")
            elif found := _NUMBER.fullmatch(row[name].strip()):
                row[name] = self._with_point(found, number) or row[name]
        return row

    def _with_point(self, found: re.Match[str], number: Position) -> str | None:
        cell, (sign, digits, unit) = found[0], found.groups()
        has_comma = _COMMA_DECIMAL.fullmatch(digits)
        if not has_comma and not _POINT_THOUSANDS.fullmatch(digits):
            return None
        decimal = sign + re.sub(r"[^\d,]", "", digits).replace(",", ".") + unit
        if self._commas and not self._points:
            # Spreadsheets leave the comma as a delimiter where it is their decimal mark, but not all of them do.
            if self._delimiter != ",":
                self._say(number, cell, f"is read as {decimal}. If it is a list, put a space after each comma.")
                return decimal
            if has_comma and not _THOUSANDS.fullmatch(digits):
                self._say(number, cell, f"may be {decimal} or a list, so both count. Write {decimal}, or add a space.")
                return json.dumps([decimal, cell], ensure_ascii=False)
        if has_comma and self._delimiter == ";":
            self._say(number, cell, f"is not read as {decimal}. If it means that, write it with a point.")
        return None

    def _say(self, number: Position, cell: str, message: str) -> None:
        if (kind := message[:6]) not in self._said:
            self._said.add(kind)
            logger.warning(
                "%s: the gold answer %r, like others of its form, %s", self._origin.place(number), cell, message
            )
