"""Which checker a row gets, and the rules that hold for all of them."""

import logging
import re
from collections.abc import Callable
from difflib import get_close_matches
from functools import cache, lru_cache, partial

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.checkers import choice, crossword, maths, rush_hour, text
from liftrl.rewards.checkers.gold import ProgramGold, UnreadableGold, gold_texts, has_program, is_unmarked_working
from liftrl.rewards.parsing.abstention import abstains
from liftrl.rewards.parsing.notation import normalise
from liftrl.rewards.records import Gold, Trace, Verdict

logger = logging.getLogger(__name__)

Checker = Callable[[Trace, Gold], bool | Verdict]
# A checker that has read its gold answer. Reading first lets `gold_problem` find what `check` would.
_Grader = Callable[[Trace], Verdict]

_BUILT_IN: dict[str, Callable[[Gold, str], _Grader]] = {
    "math": maths.grader,
    "choice": choice.grader,
    "text": text.grader,
    "crossword": crossword.grader,
    "rush_hour": rush_hour.grader,
}
_registered: dict[str, Checker] = {}
_LONGEST_GUESSED_GOLD = 40  # Words. More is a worked solution or an essay, which no reply would match.


def register_checker(task: str, fn: Checker) -> None:
    """Check the rows whose `task` column is `task` with `fn(trace, gold)`, which returns a bool or a `Verdict`.

    It is called only for a trace with one final answer: the others are wrong already.

    >>> register_checker("even", lambda trace, gold: trace.answer[-1] in "02468")
    """
    if not isinstance(task, str) or not task.strip() or not callable(fn):
        raise InputError("register_checker takes a task name and a function, as in register_checker('sql', check_sql).")
    if _key(task) in _BUILT_IN:
        raise InputError(f"The checker {task!r} is built in. Register yours under another name.")
    _registered[_key(task)] = fn


def check(trace: Trace, gold: Gold) -> Verdict:
    """Whether the trace's answer is right. The verdict is None when the gold answer cannot be read."""
    try:
        grader = _grader(gold, trace.prompt)
    except UnreadableGold as problem:
        if isinstance(problem, ProgramGold):
            _warn_once(str(problem))
        return Verdict(None)
    return grader(trace)


@cache
def _warn_once(cause: str) -> None:
    logger.warning("A row is left unscored: %s.", cause)


def gold_problem(gold: Gold, prompt: str = "") -> str | None:
    """Why answers cannot be checked against this gold, or None if they can."""
    try:
        _grader(gold, prompt)
    except UnreadableGold as problem:
        return str(problem)
    return None


def needs_tests(gold: Gold, prompt: str = "") -> bool:
    """Whether the gold answer is a program, and the row has no checker of its own that could grade one."""
    if gold.unanswerable or (gold.task and _key(gold.task) != "math") or not has_program(gold):
        return False
    return not (isinstance(gold.answer, str) and choice.is_choice(gold.answer, prompt))


def names_a_checker(task: str) -> bool:
    """In other people's files, a `task` column usually names the benchmark instead."""
    return _key(task) in _BUILT_IN or _key(task) in _registered


def _grader(gold: Gold, prompt: str) -> _Grader:
    task = _known(gold.task) if gold.task else None
    if gold.unanswerable:
        return lambda trace: Verdict(trace.abstains)
    if task in _registered:
        return partial(_run_registered, task, gold)
    if needs_tests(gold, prompt):
        raise ProgramGold
    if task == "math" and choice.is_choice(gold_texts(gold.answer)[0], prompt):
        task = "choice"  # Maths benchmarks have a few multiple-choice problems among the rest.
    return _BUILT_IN[task or _guess_task(gold, prompt)](gold, prompt)


def _key(task: str) -> str:
    return task.strip().lower()


def _known(task: str) -> str:
    if names_a_checker(task):
        return _key(task)
    known = [*_BUILT_IN, *_registered]
    nearest = "".join(f" Did you mean {name!r}?" for name in get_close_matches(_key(task), known, n=1))
    raise InputError(
        f"The task column holds {task!r:.60}, which names no checker (known: {', '.join(known)}).{nearest} "
        "If the column means something else, rename or remove it, as in dataset.rename_column('task', 'category'), "
        "and the gold answer will pick the checker. To add a checker, call register_checker."
    )


def _guess_task(gold: Gold, prompt: str) -> str:
    if gold.board:
        return "rush_hour"
    if gold.enumeration:
        return "crossword"
    if isinstance(gold.answer, str) and gold.answer == gold.solution and is_unmarked_working(gold.answer):
        raise UnreadableGold("the solution has no final answer marked by #### or \\boxed{}")
    return _task_of(tuple(gold_texts(gold.answer)), prompt)


@lru_cache(maxsize=64)  # A group shares its prompt and its gold answer.
def _task_of(answers: tuple[str, ...], prompt: str) -> str:
    if len(answers) == 1 and choice.is_choice(answers[0], prompt):
        return "choice"
    if len(re.findall(r"(?<![\\\w])[^\W\d]{2,}", answers[0])) > _LONGEST_GUESSED_GOLD:
        raise UnreadableGold("the gold answer is a long text with no final answer marked by #### or \\boxed{}")
    if any(abstains(answer) or maths.is_words(normalise(answer)) for answer in answers):
        return "text"
    return "math"


def _run_registered(task: str, gold: Gold, trace: Trace) -> Verdict:
    if trace.answer is None or trace.several_answers or trace.abstains:
        return Verdict(False)
    result = _registered[task](trace, gold)
    if isinstance(result, Verdict) and 0 <= result.partial < 1:
        return result
    if not isinstance(result, Verdict | str) and result in (True, False):
        return Verdict(bool(result))
    raise InputError(
        f"The checker for {task!r} returned {result!r:.80}. Return True, False or a Verdict with 0 <= partial < 1."
    )
