"""Reading a completion: its thinking, its final answer and its stated confidence."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from liftrl.rewards.parsing.abstention import abstains, says_information_is_missing
from liftrl.rewards.parsing.confidence import read_confidence, without_code
from liftrl.rewards.parsing.final_answer import BLANK, FinalAnswer, final_answer, marked_answer
from liftrl.rewards.parsing.messages import (
    TEMPLATE_TOKEN,
    assistant_turns,
    begun_reply,
    own_turn,
    read_prompt,
)
from liftrl.rewards.parsing.prose import OR
from liftrl.rewards.parsing.respelling import ends_with_opener, respell
from liftrl.rewards.parsing.tags import read_tags
from liftrl.rewards.parsing.thinking import mark_ranges, split_thinking
from liftrl.rewards.records import Offsets, Range, Respelled, Tags, Text, Trace

TURN_SEPARATOR = "\n\n"
# RLCR's format reviews the answer between <analysis> tags, and may name other answers there.
_REVIEW = re.compile(r"<analysis>(?:[^<]++|<(?!/?analysis>|answer>))*+</analysis>")
_VALUE_OR_VALUE = re.compile(rf"(?:\d|\b[A-J]\b)[^\n]{{0,16}}?\b{OR}\b[^\n]{{0,20}}?(?:\d|\b[A-J]\b)")
_CASES = re.compile(r"\d[^\n]{0,16}? if [^\n]{1,120}?(?:[,;]|and|but) \W?\d\S{0,12} (?:[a-z]+ )?(?:otherwise|if)\b")
_SEPARATOR = re.compile(r"(?: [-–—/|•·]{1,2} {0,3}|[,;—] ?|\|)\Z")  # As in "88 | Confidence: 0.7".
_CODE = re.compile(r"[\n=<>]")
_CLOSING_WORDS = 600


def parse_trace(completion: Text, prompt: Text | None = None, tags: Tags | Mapping[str, Any] | None = None) -> Trace:
    """Read a completion, plain or chat. Pass its prompt, since a chat template may open the thinking there.

    Several assistant messages are an episode, read by `parse_turns`. One that only calls a tool is left out.
    `tags` are your own marks, as `LiftReward` takes them. The usual marks are still read beside them.

    >>> trace = parse_trace("<think>6 * 7</think><answer>42</answer><confidence>90%</confidence>")
    >>> trace.thinking, trace.answer, trace.confidence
    ('6 * 7', '42', 0.9)
    >>> parse_trace("6 * 7 is [[42]], not 43.", tags={"answer": ["[[", "]]"]}).answer
    '42'
    """
    return parse_turns([turn for turn in assistant_turns(completion) if turn], prompt, tags)


def parse_turns(
    turns: Sequence[str], prompt: Text | None = None, tags: Tags | Mapping[str, Any] | None = None
) -> Trace:
    """Read the model's own turns of an episode. The answer and the confidence are the last turn's.

    Everything before the last turn counts as thinking. A rendered prompt that opens the thinking opens it in every
    turn, as its chat template does.

    >>> trace = parse_turns(["The answer is 41? I will check.", "<answer>42</answer>"])
    >>> trace.thinking, trace.answer
    ('The answer is 41? I will check.', '42')
    """
    turns, (problem, opened) = turns or [""], read_prompt(prompt)
    own = tags if tags is None or isinstance(tags, Tags) else read_tags(tags)
    if own and isinstance(prompt, str) and ends_with_opener(prompt, own) is not None:
        problem, opened = problem[: ends_with_opener(problem, own)].rstrip(), True
    if own:
        opened = opened or split_thinking(respell(begun_reply(prompt), own)[0]).unfinished
    # A prefilled message opens only the turn that continues it.
    opens = [opened, *[opened and isinstance(prompt, str)] * (len(turns) - 1)]
    if own is None:
        return _parse_episode(turns, problem, opens)
    standard, offsets = zip(
        *(respell(turn, own, inside) for turn, inside in zip(turns, opens, strict=True)), strict=True
    )
    joined = Offsets(
        _joined_ranges(standard, [each.standard_marks for each in offsets]),
        _joined_ranges(turns, [each.own_marks for each in offsets]),
    )
    return _in_own_text(turns, Respelled(own, _parse_episode(standard, problem, opens), joined))


def _turn_ranges(turns: Sequence[str]) -> tuple[Range, ...]:
    return _joined_ranges(turns, [[(0, len(turn))] for turn in turns]) if len(turns) > 1 else ()


def _joined_ranges(turns: Sequence[str], ranges: Sequence[Sequence[Range]]) -> tuple[Range, ...]:
    """Each turn's own ranges, in characters of the joined text."""
    starts = accumulate((len(turn) + len(TURN_SEPARATOR) for turn in turns[:-1]), initial=0)
    return tuple((at + start, at + end) for at, spans in zip(starts, ranges, strict=True) for start, end in spans)


def _parse_episode(turns: Sequence[str], problem: str, opens: Sequence[bool]) -> Trace:
    last = _parse(turns[-1], problem, opens[-1])
    if len(turns) == 1:
        return last
    text, ranges = TURN_SEPARATOR.join(turns), _turn_ranges(turns)
    at = ranges[-1][0]
    own_thinking, answer, confidence, number = (
        span and (at + span[0], at + span[1])
        for span in (last.thinking_range, last.answer_range, last.confidence_range, last.number_range)
    )
    # The thinking begins after an opening mark, and ends before a closing one, as in a single reply.
    marks = [mark for turn in ranges[:-1] for mark in mark_ranges(text, *turn)]
    start = marks[0][1] if marks and not text[: marks[0][0]].strip() else 0
    end = marks[-1][0] if marks and not text[marks[-1][1] : at].strip() else at
    thinking = _trimmed(text, (start, own_thinking[1] if own_thinking else max(start, end)))
    return replace(
        last,
        text=text,
        turns=ranges,
        thinking=text[slice(*thinking)] if thinking else "",
        thinking_range=thinking,
        answer_range=answer,
        confidence_range=confidence,
        number_range=number,
    )


def _in_own_text(turns: Sequence[str], respelled: Respelled) -> Trace:
    text, read = TURN_SEPARATOR.join(turns), respelled.trace
    thinking, answer, confidence, number = (
        span and respelled.offsets.own_range(span)
        for span in (read.thinking_range, read.answer_range, read.confidence_range, read.number_range)
    )
    return replace(
        read,
        text=text,
        thinking=text[slice(*thinking)] if thinking else "",
        thinking_range=thinking,
        answer_range=answer,
        confidence_range=confidence,
        number_range=number,
        respelled=respelled,
        turns=_turn_ranges(turns),
    )


def _parse(text: str, problem: str, opened: bool) -> Trace:
    turn = text[: len(own_turn(without_code(text)))]
    thinking, reply_start, unfinished = split_thinking(turn, opened)
    confidence = read_confidence(turn, reply_start, problem)
    reply = _reply(turn, reply_start, confidence.statements)
    answer = final_answer(reply, problem)
    declines = _declines(reply, answer)
    if declines and answer and not answer.marked:
        answer = None
    if thinking is None:
        thinking = (0, _working_end(reply, answer, confidence.range))
    thinking = _trimmed(text, thinking)
    return Trace(
        text=text,
        prompt=problem,
        thinking=text[thinking[0] : thinking[1]] if thinking else "",
        answer=answer.text if answer else None,
        confidence=confidence.value,
        thinking_range=thinking,
        answer_range=(reply_start + answer.range[0], reply_start + answer.range[1]) if answer else None,
        confidence_range=confidence.range,
        unfinished=unfinished,
        several_answers=answer is not None and not declines and _offers_several(answer),
        abstains=declines,
        number_range=confidence.number,
        confidence_scale=confidence.scale,
    )


def _reply(text: str, start: int, confidences: Iterable[Range]) -> str:
    """The text after the thinking. What cannot be the answer is blanked out, so that offsets hold."""
    hidden = []
    for begin, end in confidences:
        separator = _SEPARATOR.search(text, max(start, begin - 8), begin)
        stop = text.startswith(".", end)
        # A confidence ends the answer before it, unless it is an aside: "2 (90% sure) or 3" gives two answers.
        aside = text[begin] in "([" and text[end - 1] in ")]" and not stop
        hidden.append((separator.start() if separator else begin, end + stop, "" if aside else BLANK))
    if text.find("<", start) >= 0:
        found = (match for pattern in (_REVIEW, TEMPLATE_TOKEN) for match in pattern.finditer(text, start))
        hidden += [(*match.span(), BLANK) for match in found]
    pieces = []
    for begin, end, mark in sorted(hidden):
        if end > start:
            length = end - max(begin, start)
            pieces += [text[start:begin], mark.ljust(length)[:length]]
            start = end
    return "".join([*pieces, text[start:]])


def _declines(reply: str, answer: FinalAnswer | None) -> bool:
    if answer and answer.marked:
        if answer.several or not abstains(answer.text):
            return False
        afterthought = marked_answer(reply[answer.range[1] :])
        return afterthought is None or abstains(afterthought.text)
    closing = reply.rstrip()[-_CLOSING_WORDS:]
    if answer and any(character.isdigit() for character in answer.text):
        # A last sentence with a result in it commits, whatever came before, unless it declines too.
        return abstains(reply[answer.start :].rstrip())
    return abstains(closing)


def _offers_several(answer: FinalAnswer) -> bool:
    if answer.several:
        return True
    # In a program or an equation, "or" may be part of one answer. Only its checker can tell.
    if len(answer.text) > _CLOSING_WORDS or _CODE.search(answer.text):
        return False
    return bool(_VALUE_OR_VALUE.search(answer.text) or _CASES.search(answer.text)) or says_information_is_missing(
        answer.text
    )


def _working_end(reply: str, answer: FinalAnswer | None, confidence: Range | None) -> int:
    """Where untagged working ends: at the sentence that states the answer, unless that sentence is working too."""
    if answer is None:
        return confidence[0] if confidence and not reply[confidence[1] :].strip() else len(reply)
    at = answer.start
    start = max(reply.rfind("\n", 0, at), reply.rfind(". ", 0, at) + 1, 0)
    if not answer.marked:
        return len(reply.rstrip()) if "=" in reply[at:] else at
    return at if "=" in reply[start:at] or reply.startswith(("<", "#"), at) else start


def _trimmed(text: str, span: Range) -> Range | None:
    part = text[span[0] : span[1]]
    start, length = span[1] - len(part.lstrip()), len(part.strip())
    return (start, start + length) if length else None
