"""Which of several traces of one problem give the same answer. No gold answer is looked at."""

from collections.abc import Sequence

from liftrl.rewards.checkers.registry import check, needs_tests
from liftrl.rewards.records import Gold, Trace

# The checkers that compare with a gold answer, which another trace's answer can stand in for. None lets it pick one.
_COMPARING = (None, "math", "choice", "text", "crossword")


def answer_groups(traces: Sequence[Trace], task: str | None = None) -> list[int | None]:
    """For each trace, the index of the first that gives the same answer, or None if it gives none.

    Two answers are the same if each would be graded right against the other. Under any other `task` than the
    checkers that compare, they must be the same text. Saying that the problem cannot be answered is one answer.

    >>> from liftrl.rewards.parsing.trace import parse_trace
    >>> answer_groups([parse_trace(f"<answer>{text}</answer>") for text in ("1/2", "2", "0.5", "")])
    [0, 1, 0, None]
    """
    task = task.strip().lower() if task else None
    groups: list[int | None] = []
    firsts: list[int] = []
    for index, trace in enumerate(traces):
        group = None
        if trace.answer is not None or trace.abstains:
            group = next((first for first in firsts if _same(traces[first], trace, task)), index)
        if group == index:
            firsts.append(index)
        groups.append(group)
    return groups


def _same(one: Trace, other: Trace, task: str | None) -> bool:
    if one.abstains or other.abstains:
        return one.abstains and other.abstains
    if (one.answer or "").split() == (other.answer or "").split():
        return True
    pairs = ((one, Gold(other.answer, task)), (other, Gold(one.answer, task)))
    return task in _COMPARING and all(not needs_tests(gold) and check(trace, gold).correct for trace, gold in pairs)
