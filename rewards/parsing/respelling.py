"""Putting the standard marks in the place of a user's own, so that one parser and one set of rules read any format.

A mark such as `<work>` counts wherever it stands. One such as `}}` also occurs in ordinary text, and one such as `~~`
both opens and closes: these count only in pairs.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from liftrl.rewards.parsing.confidence import without_code
from liftrl.rewards.parsing.statements import boxed, tagged
from liftrl.rewards.parsing.tags import PARTS
from liftrl.rewards.parsing.thinking import is_mentioned, split_thinking
from liftrl.rewards.records import STANDARD_TAGS, Offsets, Range, Tags

# What a closing mark's first character balances. An interval may mix two kinds of bracket.
_BRACKETS = {"]": ("[(", "])"), ")": ("[(", "])"), "}": ("{", "}")}
_TEX_COMMAND = re.compile(r"(?:\\[a-zA-Z]+|[\^_]|\\[dt]?frac\{\S{0,40}\})\{*\Z")
_MOST_NESTED = 16  # Closing marks that an answer may hold.


class _Edit(NamedTuple):
    start: int
    end: int
    standard: str


class _Marks(NamedTuple):
    """One part's marks, as they are searched for."""

    opens: str
    closes: str
    standard: tuple[str, str]
    distinct: bool  # They cannot be taken for ordinary text, or for another mark.
    hands_over: bool  # The closing mark opens another part too.


def respell(text: str, tags: Tags, opened: bool = False) -> tuple[str, Offsets]:
    """The text in the standard marks, and the way back to its own offsets. `opened` says the prompt opened thinking.

    >>> respell("6*7 [[42]] {{0.9}}", Tags(answer=("[[", "]]"), confidence=("{{", "}}")))[0]
    '6*7 <answer>42</answer> <confidence>0.9</confidence>'
    """
    thinking, answer, confidence = _marks(tags)
    edits = list(_thinking_edits(text, thinking, opened)) if thinking else []
    standard, offsets = _edited(text, edits)
    reply = offsets.own(split_thinking(standard, opened).reply_start)
    for marks in (answer, confidence):
        if marks and marks.distinct:
            edits += _every_mark(text, marks)
    if answer and not answer.distinct:
        ahead = confidence.opens if confidence and confidence.opens.startswith(answer.opens) else None
        edits += [edit for pair in _pairs(text, reply, answer, ahead) for edit in pair]
    if confidence and not confidence.distinct:
        fenced = any(character in confidence.opens + confidence.closes for character in "`~")
        edits += _confidence_edits(text if fenced else without_code(text, reply), reply, confidence, edits, answer)
    return _edited(text, edits)


def ends_with_opener(text: str, tags: Tags | None) -> int | None:
    """Where the user's mark for thinking begins, if the text ends with it and does not just name it."""
    opener, text = tags.thinking[0].strip() if tags else "", text.rstrip()
    start = len(text) - len(opener)
    return start if opener and text.endswith(opener) and not is_mentioned(text, start) else None


@lru_cache(maxsize=8)
def _marks(tags: Tags) -> tuple[_Marks | None, ...]:
    # A tokenizer or a model may space a mark otherwise than it was given.
    bare = [mark.strip() or mark.strip(" ") for mark in tags.marks]
    found = []
    for part, opens, closes in zip(PARTS, bare[::2], bare[1::2], strict=True):
        standard = getattr(STANDARD_TAGS, part)
        distinct = all(re.search(r"[^\W\d_]", mark) and sum(mark in b for b in bare) == 1 for mark in (opens, closes))
        hands_over = closes != opens and closes in bare[::2]
        found.append(None if (opens, closes) == standard else _Marks(opens, closes, standard, distinct, hands_over))
    return tuple(found)


def _every_mark(text: str, marks: _Marks) -> Iterator[_Edit]:
    for own, standard in zip((marks.opens, marks.closes), marks.standard, strict=True):
        yield from (_Edit(at, at + len(own), standard) for at in _places(text, own))


def _thinking_edits(text: str, marks: _Marks, opened: bool) -> Iterator[_Edit]:
    if marks.distinct:
        yield from _every_mark(text, marks)
        return
    first = next((at for at in _places(text, marks.opens) if not is_mentioned(text, at)), None)
    start = 0
    if first is not None and not (opened and text[:first].strip()):
        start = first + len(marks.opens)
        yield _Edit(first, start, marks.standard[0])
    elif not opened and not re.search(r"\w", marks.closes):
        return  # With no opening mark in sight, punctuation is only punctuation.
    if closing := _closing(text, start, marks, None):
        yield closing


def _pairs(text: str, start: int, marks: _Marks, longer: str | None) -> Iterator[list[_Edit]]:
    """Each opening mark with its closing one. `longer` is another part's mark that begins like this one."""
    while (at := text.find(marks.opens, start)) >= 0:
        start = at + len(marks.opens)
        if longer and text.startswith(longer, at):
            start = at + len(longer)
        elif not (marks.opens[0] == "{" and _TEX_COMMAND.search(text, max(0, at - 64), at)):
            opening, closing = _Edit(at, start, marks.standard[0]), _closing(text, start, marks, _MOST_NESTED)
            if closing is None:  # A stop string removes the closing mark.
                yield [opening]
                return
            if not _is_list(text[start : closing.start], marks):
                yield [opening, closing]
            start = closing.end


def _confidence_edits(
    text: str, reply: int, marks: _Marks, edits: Sequence[_Edit], answer: _Marks | None
) -> list[_Edit]:
    """The pairs after the last answer, or else those before it. Inside an answer, the marks are part of it."""
    standard, offsets = _edited(text, edits)
    answers = [found for found in tagged(standard) or boxed(standard) if offsets.own(found.start) >= reply]
    ahead = answer.opens if answer and answer.opens.startswith(marks.opens) else None
    if not answers:
        return [edit for pair in _pairs(text, reply, marks, ahead) for edit in pair]
    end = offsets.own(answers[-1].range[1])
    end = next((edit.end for edit in sorted(edits) if edit.start >= end and edit.standard == "</answer>"), end)
    pairs = list(_pairs(text, end, marks, ahead)) or _pairs(text[: offsets.own(answers[0].start)], reply, marks, ahead)
    return [edit for pair in pairs for edit in pair]


def _closing(text: str, start: int, marks: _Marks, most: int | None) -> _Edit | None:
    """The first closing mark at which the brackets before it balance, or else the first of all."""
    if marks.closes.isspace():
        body = re.compile(r"\s*+").match(text, start)
        at = text.find(marks.closes, body.end() if body else start)
        return _Edit(at, at, marks.standard[1]) if at >= 0 else _Edit(len(text), len(text), marks.standard[1])
    left, right = _BRACKETS.get(marks.closes[0], ("", ""))
    first, depth = None, 0
    for at in islice(_places(text, marks.closes, start, step=1), most):
        first = at if first is None else first
        depth += sum(text.count(c, start, at) for c in left) - sum(text.count(c, start, at) for c in right)
        start = at
        if depth <= 0:
            first = at
            break
    return (
        None if first is None else _Edit(first, first + len(marks.closes) * (not marks.hands_over), marks.standard[1])
    )


def _is_list(body: str, marks: _Marks) -> bool:
    """Whether the marks only happen to stand around a nested list, as in [[1, 2], [3, 4]]."""
    before, bracket, _ = body.partition(marks.closes[0])
    return bracket in _BRACKETS and not any(opener in before for opener in _BRACKETS[bracket][0])


def _places(text: str, mark: str, start: int = 0, step: int | None = None) -> Iterator[int]:
    while (at := text.find(mark, start)) >= 0:
        yield at
        start = at + (step or len(mark))


def _edited(text: str, edits: Sequence[_Edit]) -> tuple[str, Offsets]:
    pieces: list[str] = []
    standard: list[Range] = []
    own: list[Range] = []
    done = length = 0
    for start, end, mark in sorted(edits, key=lambda edit: edit[:2]):
        if start >= done:
            pieces += [text[done:start], mark]
            length += start - done + len(mark)
            standard.append((length - len(mark), length))
            own.append((start, end))
            done = end
    return "".join([*pieces, text[done:]]), Offsets(tuple(standard), tuple(own))
