"""Reading one cell as a yes or no, a list or a gold answer, from any format's way of writing it."""

import ast
import re
import warnings
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.formats.json_values import decode
from liftrl.rewards.files.formats.table import is_blank, number_text

# Spreadsheets write booleans in their user's language.
_YES = {"true", "t", "yes", "y", "correct", "right", "pass", "passed", "wahr", "vrai", "verdadero", "vero"}
_NO = {"false", "f", "no", "n", "incorrect", "wrong", "fail", "failed", "falsch", "faux", "falso"}
_UNKNOWN = {"null", "none", "nan", "na", "n/a", "#n/a", "<na>", "\\n", "-", "?", "unknown"}
_ONE_OR_ZERO = re.compile(r"([01])(?:[.,]0*)?")
# NumPy prints a list without commas, and Python would join such neighbouring strings into one.
_QUOTED = re.compile(r"""(?<!\\)('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\})(\s+(?=['"{]))?""")
_MAX_LITERAL_CHARS = 2**22
# "#DIV/0!", "#NAME?" and "#N/A" in any language, a column too narrow to show its number, and LibreOffice's codes.
_ERROR = re.compile(r"#[¡¿]?[^\W\d_][\w/ .]{1,15}[!?]|#[^\W\d_][/.][^\W\d_]\.?|#(?:NV|SAKNAS|BRAK|YOK)|#{3,}|Err:\d{3}")
_STATEMENT_END = re.compile(r"\n|(?<=[^\s.]{3}[.!?])(?<!Mrs\.) +(?=[A-Z])")


def is_error(value: Any) -> bool:
    """Whether a cell holds a spreadsheet's error in place of its value."""
    return isinstance(value, str) and len(value) < 40 and _ERROR.fullmatch(value.strip()) is not None


def read_flag(value: Any, column: str) -> bool | None:
    """True, False, or None for a cell that says nothing. Anything else is refused, never guessed."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, list) and len(value) == 1:
        return read_flag(value[0], column)
    text = str(value).strip().lower()
    if is_blank(value) or text in _UNKNOWN or is_error(value):
        return None
    if digit := _ONE_OR_ZERO.fullmatch(text):
        return digit[1] == "1"
    if text in _YES or text in _NO:
        return text in _YES
    raise InputError(f"{column} is {value!r:.40}, which is neither true nor false. Write true, false or nothing.")


def read_nested(value: Any) -> Any:
    """The list or dict that a CSV cell spells out in JSON or in Python. Any other value comes back unchanged."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    try:
        return decode(value.strip())
    except (InputError, ValueError):
        if len(value) > _MAX_LITERAL_CHARS:
            return value
    try:
        with warnings.catch_warnings(action="ignore"):  # LaTeX is full of what Python calls invalid escapes.
            parsed = ast.literal_eval(_QUOTED.sub(lambda found: found[1] + ("," if found[2] else ""), value.strip()))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return value
    return parsed if isinstance(parsed, list | dict) else value


def read_statements(value: Any) -> list[str] | None:
    """A list of texts, or a text with one statement a line or a sentence. None if the cell holds something else."""
    value = read_nested(value)
    if is_blank(value) or is_error(value):
        return []
    if isinstance(value, str):
        value = _STATEMENT_END.split(value)
    elif isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list | tuple) or not all(isinstance(item, str | None) for item in value):
        return None
    return [text for text in map(read_text, value) if text]


def read_text(value: Any) -> str | None:
    """A scalar as text, with no exponent for a checker to misread. None for an empty cell."""
    if is_blank(value):
        return None
    return number_text(value) if isinstance(value, float) else str(value).strip()
