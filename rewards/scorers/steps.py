"""The steps of a trace: the sentences and lines of its reasoning."""

import re
from collections.abc import Mapping
from typing import Any

from liftrl.rewards.parsing.messages import message_text
from liftrl.rewards.parsing.thinking import mark_ranges
from liftrl.rewards.records import Gold, Range, Text, Trace, Turn
from liftrl.rewards.rules.reading import after_thinking, answered_at, sentence_ranges
from liftrl.rewards.scorers.protocol import Item

# Matches only the tags and the number. Other words inside the tags count as steps, or a false step could hide there.
_TAGGED_CONFIDENCE = re.compile(r"<(?i:confidence>(?:\s*+[\d.,/]++ ?%?(?![^\s<]))?|/confidence>)")
_CONTENT = re.compile(r"[^\W_]")


def make_item(trace: Trace, gold: Gold, row: Mapping[str, Any], turns: tuple[Turn, ...] = ()) -> Item:
    """A scorer's input for one trace. `turns` defaults to the model's own turns."""
    return Item(trace, step_ranges(trace), gold, row, turns or _own_turns(trace))


def episode_of(completion: Text) -> tuple[Turn, ...]:
    """The turns of a completion of several messages. A single reply has none."""
    messages = () if isinstance(completion, str | Mapping) or len(completion) < 2 else completion
    return tuple(
        Turn(each.get("role") in ("assistant", "model"), message_text([each])) for each in messages if "role" in each
    )


def _own_turns(trace: Trace) -> tuple[Turn, ...]:
    return tuple(Turn(True, trace.text[start:end]) for start, end in trace.turns or [(0, len(trace.text))])


def step_ranges(trace: Trace) -> tuple[Range, ...]:
    """Where each step lies in `trace.text`, in order: the thinking, then any working before the answer's sentence.

    In an episode, the thinking takes in every earlier turn. No step runs from one turn into the next.

    >>> from liftrl.rewards.parsing.trace import parse_trace
    >>> step_ranges(parse_trace("<think>6*7=42. Done.</think><answer>42</answer>"))
    ((7, 14), (15, 20))
    """
    if trace.respelled:
        return tuple(map(trace.own_range, step_ranges(trace.standard)))
    text = trace.text
    answer_start, answer_end = answered_at(trace)
    start, end = trace.thinking_range or (0, 0)
    # Untagged working may end in a sentence such as "So 6*7=42.", which holds the answer and is a step.
    thinking = [step for step in _sentences(trace, start, end) if step[0] < answer_end]
    working = _sentences(trace, after_thinking(trace), answer_start)
    if working and trace.answer_range and _only_leads_in(text, working[-1], answer_start):
        working.pop()
    return (*thinking, *working)


def _sentences(trace: Trace, start: int, end: int) -> list[Range]:
    """The non-empty sentences in this range, skipping confidence statements and each turn's thinking tags."""
    text = trace.text
    hidden = [tag.span() for tag in _TAGGED_CONFIDENCE.finditer(text, start, end)]
    hidden += [mark for turn in trace.turns for mark in mark_ranges(text, *turn)]
    if trace.confidence_range and not text.startswith("<", trace.confidence_range[0]):
        hidden.append(trace.confidence_range)
    ranges = []
    for stop, resume in [*sorted(hidden), (end, end)]:
        if start < min(stop, end):
            ranges += sentence_ranges(text, start, min(stop, end))
        start = max(start, resume)
    return [(first, last) for first, last in ranges if text[first].isalnum() or _CONTENT.search(text, first, last)]


def _only_leads_in(text: str, step: Range, answer_start: int) -> bool:
    """Whether a step is the start of the answer's sentence, as "The answer is" is, and works nothing out."""
    return sentence_ranges(text, step[0], answer_start + 1)[0][1] > step[1] and "=" not in text[step[0] : step[1]]
