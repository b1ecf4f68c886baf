"""Rows from JSON Lines and from JSON documents, read as a stream."""

import io
import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.formats.json_values import check_containers, decode, decode_at
from liftrl.rewards.files.formats.streams import Stream
from liftrl.rewards.files.formats.table import MAX_ROW_BYTES, NumberedRows, Origin, Position, Records, Row, too_large

_SPACE = re.compile(r"[\s\ufeff]*")
_WRAPPERS: tuple[str, ...] = (
    "data",
    "rows",
    "records",
    "samples",
    "examples",
    "results",
    "items",
    "traces",
    "problems",
    "questions",
)
_WRAPPERS += ("episodes", "rollouts", "simulations", "trajectories")
_CHUNK_CHARS = 2**18
_MAX_EMPTY_ROWS = 100_000


def json_records(stream: Stream, origin: Origin, *, document: bool) -> Records:
    """`document` is what the file's name suggests. Files are often misnamed, so a clear first line decides."""
    first_line, newline, _ = stream.peek().lstrip().partition(b"\n")
    first_line = first_line.strip()
    breaks_are_returns = not newline and b"\r" in first_line
    if document or first_line.startswith(b"[") or first_line == b"{" or breaks_are_returns:
        return _document_rows(stream, origin)
    return _lines(stream, origin)


def _lines(stream: Stream, origin: Origin) -> Records:
    for number, line in enumerate(iter(partial(stream.readline, MAX_ROW_BYTES + 1), b""), 1):
        if len(line) > MAX_ROW_BYTES:
            raise too_large(origin.place(number))
        yield number, line


def decode_line(line: bytes, origin: Origin, number: Position) -> Row:
    """Empty for a blank line."""
    try:
        # Files that were joined with `cat` keep each one's byte-order mark.
        text = line.decode().strip("\ufeff\x1a").strip()
        value = decode(text) if text else {}
    except (InputError, ValueError) as error:
        raise _broken(origin, number, error) from None
    return _as_row(value, origin, number)


def _broken(origin: Origin, line: Position, error: Exception | str) -> InputError:
    if isinstance(error, InputError):
        return InputError(f"{origin.place(line)}: {error}")
    cause = (
        error.msg.removesuffix(" at").removesuffix(" starting") if isinstance(error, json.JSONDecodeError) else error
    )
    return InputError(f"{origin.place(line)}: not valid JSON ({cause}). Fix or delete line {line}.")


def _as_row(value: Any, origin: Origin, number: Position) -> Row:
    if not isinstance(value, dict):
        raise InputError(
            f'{origin.place(number)}: a row must be a JSON object, such as {{"prompt": ...}}, not {value!r:.40}.'
        )
    return value


class _Scanner:
    """Takes one JSON value at a time from a text, holding little more than that value."""

    def __init__(self, stream: Stream, origin: Origin) -> None:
        self._file = io.TextIOWrapper(stream, "utf-8")
        self._origin = origin
        self._text = ""
        self._at = 0
        self.line = 1

    def _advance(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _refill(self) -> bool:
        rest = self._text[self._at :]
        if len(rest) > MAX_ROW_BYTES:
            raise too_large(self._origin.place(self.line))
        try:
            check_containers(rest)
        except InputError as error:
            raise _broken(self._origin, self.line, error) from None
        # Doubling keeps the cost of trying a long value again linear.
        more = self._file.read(min(max(_CHUNK_CHARS, len(rest)), MAX_ROW_BYTES + 1 - len(rest)))
        if more:
            self._text, self._at = rest + more, 0
        return bool(more)

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._advance(space.end() if space else self._at)
            if self._at < len(self._text) or not self._refill():
                return self._text[self._at : self._at + 1]

    def take(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def value(self) -> Any:
        while True:
            try:
                value, end = decode_at(self._text, self._at)
            except json.JSONDecodeError as error:
                # The longest token that the end of a chunk can cut, other than a string, is an escaped pair.
                cut_off = error.msg.startswith("Unterminated string") or len(self._text) - error.pos <= 12
                if not (cut_off and self._refill()):
                    line = self.line + self._text.count("\n", self._at, error.pos)
                    raise _broken(self._origin, line, error) from None
            except (InputError, ValueError) as error:
                raise _broken(self._origin, self.line, error) from None
            else:
                self._advance(end)
                return value


def _document_rows(stream: Stream, origin: Origin) -> NumberedRows:
    empty = 0
    for count, (line, value) in enumerate(_document_values(_Scanner(stream, origin), origin), 1):
        position = f"{line} (row {count})"
        if row := _as_row(value, origin, position):
            yield position, row
        elif (empty := empty + 1) > _MAX_EMPTY_ROWS:
            raise InputError(f"{origin.place(position)}: over {_MAX_EMPTY_ROWS:,} rows are empty. Delete them.")


def _document_values(scanner: _Scanner, origin: Origin) -> Iterator[tuple[int, Any]]:
    first = True
    while scanner.peek():
        if scanner.take("["):
            while not scanner.take("]"):
                yield scanner.line, scanner.value()
                if not scanner.take(",") and scanner.peek() != "]":
                    raise _broken(origin, scanner.line, "Expecting ',' or ']'")
        else:
            line, value = scanner.line, scanner.value()
            whole_file = first and isinstance(value, dict) and not scanner.peek()
            for row in _unwrapped(value, origin) if whole_file else [value]:
                yield line, row
        first = False


def _unwrapped(document: Row, origin: Origin) -> list[Any]:
    """The rows of a file that is one object."""
    cells = list(document.values())
    try:
        if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):  # W&B, pandas.
            return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
    except (TypeError, ValueError):
        raise InputError(f'{origin.name}: a row of "data" does not match "columns". Export it again.') from None
    lists = [key for key, cell in document.items() if isinstance(cell, list) and cell and isinstance(cell[0], dict)]
    named = [key for key in lists if key.lower() in _WRAPPERS]
    chats = [key for key in lists if {"role", "from"} & document[key][0].keys()]
    if not named and any(len(document[key]) > 1 for key in chats):
        return [document]  # One episode, whose other lists are its tools or its steps.
    named = named or [key for key in lists if key not in chats]
    if len(named) > 1:
        raise InputError(f"{origin.name} holds several lists of rows ({', '.join(named)}). Save one to its own file.")
    if named:
        return list(document[named[0]])
    if cells and all(isinstance(cell, list) and len(cell) == len(cells[0]) for cell in cells) and len(cells) > 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*cells, strict=True)]
    if cells and all(isinstance(cell, dict) for cell in cells):
        by_column = all(key.isdigit() for key in cells[0])  # What `DataFrame.to_json` writes by default.
        return [{name: cell.get(i) for name, cell in document.items()} for i in cells[0]] if by_column else cells
    return [document]
