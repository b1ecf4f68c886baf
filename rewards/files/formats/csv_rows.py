"""Rows from CSV, TSV and plain text, as people and spreadsheets save them. Every cell stays text."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.formats.streams import Stream
from liftrl.rewards.files.formats.table import MAX_ROW_BYTES, NumberedRows, Origin, Reading, too_large

_DELIMITERS = ",;\t|"
HEAD_LINES = 50
_BARE_NAMES = re.compile(r"[^\W\d]\w*(?:[,;|][^\W\d]\w*)+")
_DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


def csv_rows(stream: Stream, origin: Origin, reading: Reading, *, may_be_questions: bool) -> NumberedRows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    lines = _lines(stream, origin)
    head = list(islice(lines, HEAD_LINES))
    delimiter, skipped = _find_header(head, reading.is_column)
    if may_be_questions and not _is_table(head, skipped, delimiter, reading.is_column):
        yield from _questions(chain(head, lines), reading.is_column)
    else:
        # As in "question, answer": the space is then part of the delimiter.
        _, *later = head[skipped].split(delimiter) if head else [""]
        spaced = bool(later) and all(name.startswith(" ") for name in later)
        cells = _cells(chain(head[skipped:], lines), origin, delimiter, skipped, spaced=spaced)
        yield from reading.tidy(named_rows(cells, origin, delimiter), origin, delimiter)


def _is_table(head: list[str], skipped: int, delimiter: str, is_column: Callable[[str], bool]) -> bool:
    """Whether a line is surely a header. A question may begin with a column's name, as in "Answer, in one word"."""
    header, *rows = [cells for cells in csv.reader(head[skipped:], delimiter=delimiter) if cells] or [[]]
    known = sum(map(is_column, set(header)))
    if known > 1 or "".join(head[:skipped]).strip():
        return known > 1
    whole_rows = rows[:-1] if len(head) == HEAD_LINES else rows
    even = len(header) > 1 and all(len(cells) == len(header) for cells in whole_rows)
    terse = known > 0 and all(len(cell.split()) <= 3 and "?" not in cell for cell in header)
    return bool(_BARE_NAMES.fullmatch(delimiter.join(header))) or (even and (terse or delimiter == "\t"))


def _questions(lines: Iterator[str], is_column: Callable[[str], bool]) -> NumberedRows:
    """One question a line. The first line is a header only if it is a column's name."""
    name = None
    for number, line in enumerate(lines, 1):
        if not (text := line.strip()):
            continue
        if name is None and (is_column(text) or is_column(text.lower().rstrip("s:"))):
            name = text if is_column(text) else "prompt"
        else:
            name = name or "prompt"
            yield number, {name: text}


def _cells(
    lines: Iterator[str], origin: Origin, delimiter: str, skipped: int, *, spaced: bool
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=spaced)
    number = skipped + 1
    try:
        for cells in reader:
            yield number, cells
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise too_large(origin.place(number)) from None
        raise InputError(
            f"{origin.place(number)}: broken quoting ({error}). In the row that starts on line {number}, "
            'put each text in quotes and write a quote inside it as "".'
        ) from None


def named_rows(rows: Iterable[tuple[int, list[str]]], origin: Origin, delimiter: str) -> NumberedRows:
    """The rows below the first, which names their cells."""
    header: list[str] = []
    names: list[str] = []
    for number, cells in rows:
        if cells == header or not any(cell.strip() for cell in cells):
            continue
        if not header:
            header, names = cells, _names(cells, origin.place(number))
            continue
        if len(cells) < len(names) or any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"{origin.place(number)}: the row has {len(cells)} cells but the header has {len(names)}. "
                f"Fix or delete line {number}; text with {delimiter!r} or a line break in it needs quotes."
            )
        row = {name: cell for name, cell in zip(names, cells, strict=False) if name}
        # A column without a name, such as a data frame's index, is kept where it holds something.
        for i, cell in enumerate(cells):
            if cell and (i >= len(names) or not names[i]) and not cell.isspace():
                row.setdefault(f"column_{i + 1}", cell)
        yield number, row


def _lines(stream: Stream, origin: Origin) -> Iterator[str]:
    # Line ends become "\n" inside cells too, so that a file saved on Windows gives the same traces.
    text = io.TextIOWrapper(stream, "utf-8")
    number = 0
    while line := text.readline(MAX_ROW_BYTES + 1):
        number += 1
        if len(line) > MAX_ROW_BYTES:
            raise too_large(origin.place(number))
        if line != "\x1a":  # DOS's end-of-file mark.
            yield line.removeprefix("\ufeff")  # Files that were joined with `cat` keep each one's mark.


def _find_header(head: list[str], is_column: Callable[[str], bool]) -> tuple[str, int]:
    """The delimiter, and how many lines stand above the header."""
    declared = _DECLARED_DELIMITER.fullmatch(head[0]) if head else None
    best, found = (0, False), (",", 0)
    for index, line in enumerate(head):
        if declared and index == 0:
            continue
        for delimiter in declared[1] if declared else _DELIMITERS:
            cells = [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=delimiter), [])]
            known = sum(map(is_column, set(cells)))
            # Two known names settle it. Looking further would only find words inside the traces.
            if known >= 2:
                return delimiter, index
            # With one known name, the first line that has it wins; with none, the first with several cells.
            score = (known, sum(map(bool, cells)) > 1)
            if score > best:
                best, found = score, (delimiter, index)
    return found


def _names(cells: list[str], place: str) -> list[str]:
    names = [cell.strip() for cell in cells]
    while not names[-1]:
        names.pop()
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise InputError(f"{place}: two columns are named {name}, which is ambiguous. Rename one.")
        seen.add(name)
    return names
