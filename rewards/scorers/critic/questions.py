"""What a critic is asked. A question shows only the steps so far, so a later step cannot change its answer."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

from liftrl.rewards.base.printable import shortened
from liftrl.rewards.checkers.programs import is_program
from liftrl.rewards.parsing.messages import message_text
from liftrl.rewards.records import STANDARD_TAGS, Range, Trace
from liftrl.rewards.scorers.protocol import Item
from liftrl.rewards.scorers.references import listed_facts
from liftrl.rewards.scorers.steps import step_ranges

Reference = Literal["auto", "solution", "facts", "group", "none"]

# In characters. The middle of a longer text is left out.
_LONGEST_PROBLEM, _LONGEST_REFERENCE, _LONGEST_RESULT = 8000, 4000, 1000
_LEAST_WORDS = 12  # A `solution` with fewer words is taken for a bare answer.
# The opening bracket of what a chat template may take for a control token, such as <|im_end|> or [/INST].
_CONTROL = re.compile(r"<(?=[|｜/a-zA-Z][^\s<>]{0,40}>)|\[(?=/?[A-Z_]{3,40}\])")
_CLOSING = re.compile(r"[\s\\)\]};`$]+")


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
    """One question per piece. The questions share a prefix, which the model computes only once."""
    shown = f"{_earlier_turns(item)}{_section('Problem', item.trace.prompt, _LONGEST_PROBLEM)}{reference}"
    shown += "The attempt to check:\n"
    questions, results = [], deque(_results(item))
    for number, (start, stop) in enumerate(_spans(item, pieces), 1):
        first, last = item.ranges[pieces[number - 1][0]][0], item.ranges[pieces[number - 1][-1]][0]
        text = ""
        while results and results[0][0] <= last:
            place, said = results.popleft()
            result = f"Result from the environment: {shortened(said, _LONGEST_RESULT)}\n"
            if place <= first:
                shown += result
            else:
                text, start = f"{text}{_work(item.trace, start, place)}\n{result}", place
        text += _work(item.trace, start, stop)
        gap = "\n" if text[:1].isspace() else " "
        shown += f"Step {number}:{gap}{text}\n"
        questions.append(_CONTROL.sub(r"\g<0> ", f"{shown}\nIs step {number} correct? Answer Yes or No."))
    return questions


def _spans(item: Item, pieces: Sequence[range]) -> list[Range]:
    """Each piece's text. What lies between steps, such as a program's brackets and indentation, is kept."""
    text, starts = item.trace.text, []
    for piece in pieces:
        start = item.ranges[piece[0]][0]
        line = text.rfind("\n", 0, start) + 1
        starts.append(start if text[line:start].strip() else line)
    return list(pairwise([*starts, work_end(item)]))


def work_end(item: Item) -> int:
    """Where the last step ends, with its closing brackets, and with the final answer if in the same sentence."""
    text, end = item.trace.text, item.ranges[-1][1] if item.ranges else 0
    start, stop = item.trace.answer_range or (0, 0)
    if end <= start and not text[:end].endswith((".", "!", "?")) and not {"\n", "<"} & set(text[end:start]):
        end = stop
    return closing.end() if (closing := _CLOSING.match(text, end)) else end


def _work(trace: Trace, start: int, stop: int) -> str:
    """Part of a trace, without its marks and its stated confidence."""
    opens, closes = (min(max(place, start), stop) for place in trace.confidence_range or (0, 0))
    text = trace.text[start:opens] + trace.text[closes:stop]
    for mark in (*STANDARD_TAGS.thinking, *(trace.tags.thinking if trace.tags else ())):
        text = text.replace(mark, "\n")
    return text.lstrip("\n").rstrip()


def _earlier_turns(item: Item) -> str:
    """A problem may rest on a system prompt, or on what was said before it."""
    prompt = item.row.get("prompt")
    turns = [] if isinstance(prompt, str) else list(prompt or ())
    asked = max((n for n, turn in enumerate(turns) if turn.get("role") == "user"), default=0)
    said = "\n".join(f"{turn.get('role')}: {message_text([turn])}" for turn in turns[:asked])
    return _section("Earlier in the conversation", said, _LONGEST_PROBLEM) if said else ""


def _solution(item: Item) -> str | None:
    """The worked solution. Falls back to the raw column: `item.gold` omits a program or proof that is the answer."""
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
    return f"{title}:\n{shortened(text.strip(), most)}\n\n"
