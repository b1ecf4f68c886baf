"""What a critic is asked. A question shows only the steps so far, so a later step cannot change its answer."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Literal

from liftrl.rewards.checkers.programs import is_program
from liftrl.rewards.scorers.protocol import Item
from liftrl.rewards.scorers.references import listed_facts
from liftrl.rewards.scorers.steps import step_ranges

Reference = Literal["auto", "solution", "facts", "group", "none"]

# In characters. The middle of a longer text is left out.
_LONGEST_PROBLEM, _LONGEST_REFERENCE, _LONGEST_RESULT = 8000, 4000, 1000
_LEAST_WORDS = 12  # Of a solution that is more than an answer.
# The opening bracket of what a chat template may take for a control token, such as <|im_end|> or [/INST].
_CONTROL = re.compile(r"<(?=[|｜/a-zA-Z][^\s<>]{0,40}>)|\[(?=/?[A-Z_]{3,40}\])")


def reference_of(item: Item, kind: Reference) -> str | None:
    """The part of the question that shows the reference. None where the row has none of this kind."""
    if kind == "none":
        return ""
    if item.gold.unanswerable:
        return None
    if kind in ("auto", "solution") and (solution := _solution(item)):
        return _section("A correct solution, for reference", solution, _LONGEST_REFERENCE)
    if kind in ("auto", "facts") and (facts := listed_facts(item)):
        return _section("True facts, for reference", "\n".join(facts), _LONGEST_REFERENCE)
    for peer in item.group or () if kind in ("auto", "group") else ():
        trace = peer.trace
        if peer.correct and (steps := step_ranges(trace)):
            answer = f"\nThe answer is {trace.answer}" * (trace.answer is not None)
            work = trace.text[steps[0][0] : steps[-1][1]] + answer
            return _section("A correct solution, for reference", work, _LONGEST_REFERENCE)
    return None


def questions_of(item: Item, pieces: Sequence[range], reference: str) -> list[str]:
    """One for each piece. They share their beginnings, which a model then reads once."""
    shown = f"{_section('Problem', item.trace.prompt, _LONGEST_PROBLEM)}{reference}The attempt to check:\n"
    questions, results = [], deque(_results(item))
    for number, piece in enumerate(pieces, 1):
        text, end = "", item.ranges[piece[0]][0]
        for start, stop in (item.ranges[index] for index in piece):
            gap = item.trace.text[end:start]
            gap = "\n" if gap.strip() else gap  # A tag or a stated confidence is no part of the work.
            while results and results[0][0] <= start:
                result = f"Result from the environment: {_shortened(results.popleft()[1], _LONGEST_RESULT)}\n"
                shown, text, gap = (shown, f"{text}\n{result}", "") if text else (shown + result, "", "")
            text, end = text + gap + item.trace.text[start:stop], stop
        shown += f"Step {number}: {text}\n"
        questions.append(_CONTROL.sub(r"\g<0> ", f"{shown}\nIs step {number} correct? Answer Yes or No."))
    return questions


def _solution(item: Item) -> str | None:
    """A program or a proof is its own gold answer, so `item.gold` leaves it out. It still shows how to get there."""
    cell = item.row.get("solution")
    shows_how = isinstance(cell, str) and (is_program(cell) or len(cell.split()) >= _LEAST_WORDS)
    return item.gold.solution or (cell if shows_how else None)


def _results(item: Item) -> Iterator[tuple[int, str]]:
    """Each of the environment's turns, with the place in the model's own text at which it came."""
    place = 0
    for turn in item.turns:
        if not turn.own:
            yield place, turn.text.strip()
        elif (start := item.trace.text.find(turn.text, place)) >= 0:
            place = start + len(turn.text)


def _section(title: str, text: str, most: int) -> str:
    return f"{title}:\n{_shortened(text.strip(), most)}\n\n"


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]} [...] {text[-most // 2 :]}"
