"""Gold answers, as data sets store them."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.checkers.programs import is_program
from liftrl.rewards.parsing.final_answer import final_answer, marked_answer
from liftrl.rewards.parsing.notation import normalise
from liftrl.rewards.records import Gold

_MARKED = re.compile(r"####|\\boxed|\\fbox|answer(?: is|:)", re.I)
_CONCLUDED = re.compile(r"\\boxed|\\fbox|<answer>|^(?:####|[A-Z][^\n]*answer(?: is|:)|Answer:)[^\n]+\s*\Z", re.M)
_FILLER = re.compile(r"\\[a-z]+|\b(?:the|final|correct|answer|is|it|so|thus|hence|therefore|we|get|have)\b", re.I)
_WORD, _PROSE = re.compile(r"\w+"), re.compile(r"(?<![\\\w])[^\W\d]{2,}")
_SUM = re.compile(r"\d[^=\n]{1,40}\d[^=\n]{0,8}=")  # Numbers that are put together, and a result.
_LEAST_WORDS_OF_WORKING = 4
_FLAGS = {
    **dict.fromkeys(("true", "yes", "y", "t", "1", "1.0"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0", "0.0", "none", "null", ""), False),
}


class UnreadableGold(Exception):
    """A row's gold answer cannot be used. The message says why."""


class ProgramGold(UnreadableGold):
    """The gold answer is a program."""

    def __init__(self) -> None:
        super().__init__(
            "the gold answer is a program, and a right program in other words would count as wrong. Grade it with a "
            "function that runs its tests: LiftReward(correctness=your_function), or reward.correctness in a config"
        )


def gold_from_row(row: Mapping[str, Any]) -> Gold:
    """The `Gold` of a data set's row. Absent, empty and NaN cells count as not given."""
    task, solution, board, enumeration = (
        _plain(row.get(column)) for column in ("task", "solution", "board", "enumeration")
    )
    flag = _plain(row.get("unanswerable"))
    unanswerable = _FLAGS.get(str(flag).strip().lower())
    if unanswerable is None:
        raise InputError(f"The unanswerable column holds {flag!r:.40}. Use true or false.")
    if isinstance(enumeration, float) and enumeration.is_integer():
        enumeration = int(enumeration)
    return Gold(
        answer=row.get("answer"),
        task=None if task is None else str(task),
        solution=None if solution is None else _joined(solution, "\n"),
        board=None if board is None else _joined(board, "\n"),
        enumeration=None if enumeration is None else _joined(enumeration, ","),
        unanswerable=unanswerable,
    )


def for_scorers(gold: Gold) -> Gold:
    """The gold without a solution that only gives the answer: a trace would match that by being right."""
    if gold.solution and not _shows_work(gold.solution, str(gold.answer)):
        return replace(gold, solution=None)
    return gold


def has_program(gold: Gold) -> bool:
    """Whether the gold answer, or the solution of a row without one, is a program."""
    answer = _plain(gold.answer)
    items = answer if isinstance(answer, list | tuple) else [gold.solution if answer is None else answer]
    for text in (item for item in items if isinstance(item, str) and is_program(item)):
        # A worked solution may use code on its way to a result. In a program, "answer:" is just a name or a comment.
        if not (_CONCLUDED.search(text) and (result := final_answer(text))) or is_program(result.text):
            return True
    return False


def is_unmarked_working(text: str) -> bool:
    """Whether a solution works in words towards a number, and does not mark which number that is.

    >>> is_unmarked_working("We add 2 and 3 to get 5."), is_unmarked_working("2x+3y=5")
    (True, False)
    """
    if "<answer>" in text or _MARKED.search(text) or len(_PROSE.findall(text)) < _LEAST_WORDS_OF_WORKING:
        return False
    return bool(_SUM.search(text)) or (text.rstrip().endswith(".") and len(re.findall(r"\d+", text)) > 1)


@lru_cache(maxsize=64)  # A group shares its solution.
def _shows_work(solution: str, answer: str) -> bool:
    if marked := marked_answer(solution):
        rest = f"{solution[: marked.range[0]]} {solution[marked.range[1] :]}"
        return len(_WORD.findall(_FILLER.sub(" ", rest))) > 2 or bool(_SUM.search(rest))
    if solution == answer or normalise(solution) == normalise(answer):
        return False
    return bool(_SUM.search(solution)) or len(_PROSE.findall(solution)) > 1


def gold_texts(answer: Any) -> list[str]:
    """The gold answer as text: one item, or several if the row lists them."""
    answer = _plain(answer)
    items = [_plain(item) for item in answer] if isinstance(answer, list | tuple) else [answer]
    texts = list(dict.fromkeys(_gold_text(item) for item in items if item is not None))
    if not texts:
        raise UnreadableGold("the gold answer is empty")
    return texts


def _gold_text(answer: Any) -> str:
    if isinstance(answer, bool | Fraction):
        return str(answer)
    if isinstance(answer, int | Decimal):
        return format(Decimal(answer), "f")  # str() refuses very long integers.
    if isinstance(answer, float):
        if math.isinf(answer):
            return "\\infty" if answer > 0 else "-\\infty"
        # Fifteen digits drop the noise of binary arithmetic, as in 0.30000000000000004.
        exact = answer.is_integer() and abs(answer) < 2**53
        return str(int(answer)) if exact else format(Decimal(f"{answer:.15g}"), "f")
    if not isinstance(answer, str):
        raise UnreadableGold(f"the gold answer is a {type(answer).__name__}, not text or a number")
    text = answer.strip()
    if "<answer>" in text or _MARKED.search(text):
        found = final_answer(text) if "<answer>" in text else marked_answer(text)
        if found is None:
            raise UnreadableGold("the gold answer's final-answer marker is empty or unclosed")
        text = found.text
    if text.lower() in ("nan", "null", "<na>"):
        raise UnreadableGold(f"the gold answer is {text!r}, a missing value")
    return text


def _plain(cell: Any) -> Any:
    """A cell as a Python value, or None if it is missing."""
    if hasattr(cell, "tolist"):
        # A float32 widens to 0.10000000149, but prints as 0.1.
        narrow = getattr(cell, "shape", None) == () and str(getattr(cell, "dtype", "")) in ("float16", "float32")
        cell = float(str(cell)) if narrow else cell.tolist()
    if isinstance(cell, str):
        return cell if cell.strip() else None
    if isinstance(cell, float | Decimal) and math.isnan(cell):
        return None
    return None if type(cell).__name__ in ("NAType", "NaTType") else cell


def _joined(cell: Any, separator: str) -> str:
    if not isinstance(cell, list | tuple):
        return str(cell)
    return separator.join(_joined(item, "") for item in cell)
