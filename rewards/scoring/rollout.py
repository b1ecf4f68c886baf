"""A completion as the reward reads it: its passes, each parsed once, and where their text lies among the tokens."""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from liftrl.rewards.grading import Attempt
from liftrl.rewards.parsing.tokens import Decoder
from liftrl.rewards.parsing.trace import parse_trace, parse_turns
from liftrl.rewards.records import Gold, Range, Tags, Text, Trace, Turn

# The extra fields of a `rollout_func` overwrite data set columns of the same name, so this one has a liftrl prefix.
ROLLOUT_COLUMN = "liftrl_rollout"


@dataclass(frozen=True, slots=True)
class Pass:
    """One attempt at the problem. The token fields are empty if it was parsed from text only."""

    trace: Trace  # Parsed from the model's own text only.
    tokens: Range = (0, 0)  # Its place in the completion. A cue may have replaced its last tokens.
    ends: Sequence[float] = field(default=(), repr=False)  # The character of `trace.text` at which each token ends.
    ended: bool = False  # Its last token in the completion is an end token.
    mapped_from: int = 0  # The text before this character has no tokens.
    cut_off: bool = False  # It was sampled to the token limit.
    ids: Sequence[int] = field(default=(), repr=False)  # Its tokens, as if it were the whole completion.
    episode: tuple[Turn, ...] = field(default=(), repr=False)  # Empty for a single reply.

    @property
    def turns(self) -> tuple[Turn, ...]:
        return self.episode or (Turn(True, self.trace.text, self.tokens),)

    @property
    def finished(self) -> bool:
        """Whether the pass is not empty and did not hit the token limit."""
        return not self.cut_off and bool(self.trace.text[self.mapped_from :].strip())

    @property
    def digits(self) -> Range:
        """The token range of the confidence's number, excluding the first token of the confidence statement."""
        start, end = self.tokens_of(self.trace.number_range or (0, 0))
        return min(max(start, self.tokens_of(self.trace.confidence_range or (0, 0))[0] + 1), end), end

    def tokens_of(self, characters: Range) -> Range:
        """The completion's tokens that overlap these characters of the trace."""
        start, end = self.tokens
        if not self.mapped_from <= characters[0] < characters[1]:
            return start, start
        first, last = bisect.bisect_right(self.ends, characters[0]), bisect.bisect_left(self.ends, characters[1])
        return min(start + first, end), min(start + last + 1, end)

    def stopped_by(self, completion: Text) -> "Pass":
        """Mark the pass as cut off if the completion ends in a tool call or result: it ran out of tokens or turns."""
        last = {} if isinstance(completion, str) else completion[-1]
        return replace(self, cut_off=True) if last.get("tool_calls") or last.get("role") == "tool" else self

    def attempt(
        self, gold: Gold, row: Mapping[str, Any], completion: Text | None = None, environment: Any = None
    ) -> Attempt:
        """The pass as `grade` takes it. `row` holds the prompt and the problem's columns."""
        if completion and (isinstance(completion, str) or len(completion) == 1) and len(self.episode) > 1:
            # With an `env_mask`, TRL's completion includes the environment's text. Keep only the model's.
            own = self.trace.text
            completion = own if isinstance(completion, str) else [{"role": "assistant", "content": own}]
        return Attempt(self.trace, gold, row, self.ids, self.finished, completion, environment)


@dataclass(frozen=True, slots=True)
class Rollout:
    """A completion's passes with their token ranges. Searching for the cue would fail: a model can imitate it."""

    first: Pass
    second: Pass | None = None
    discarded: Pass | None = None  # The sample that `first` replaced, where the gate drew a fresh one.

    @property
    def passes(self) -> tuple[Pass, ...]:
        """The passes that are trained on."""
        return (self.first, self.second) if self.second else (self.first,)

    @property
    def attempts(self) -> tuple[Pass, ...]:
        """The passes that are graded, in the order in which they were sampled."""
        return (self.discarded, self.first) if self.discarded else self.passes

    def read_with(self, tags: Tags, prompt: Text | None) -> "Rollout":
        """The same rollout, parsed again with these marks."""

        def again(one: Pass) -> Pass:
            return replace(one, trace=parse_turns([turn.text for turn in one.turns if turn.own], prompt, tags))

        return Rollout(again(self.first), self.second and again(self.second), self.discarded and again(self.discarded))


def read_pass(decoder: Decoder, prompt: Text | None, opening: str, ids: Sequence[int]) -> Pass:
    """Parse sampled tokens. `opening` is any thinking tag that was open before them, and is prepended to the text."""
    text = opening + decoder.decode(ids)
    trace = parse_trace(text, prompt, decoder.tags)
    ended = decoder.finished(ids)
    return Pass(trace, (0, len(ids)), decoder.ends(ids, len(text)), ended, cut_off=not ended, ids=ids)


def read_episode(
    decoder: Decoder, prompt: Text | None, opening: str, ids: Sequence[int], mask: Sequence[int] | None
) -> Pass:
    """Like `read_pass`, but parses only the model's tokens (`mask` 1), not the environment's (`mask` 0)."""
    if mask is None or all(mask):
        return read_pass(decoder, prompt, opening, ids)
    turns: list[Turn] = []
    for own, run in groupby(mask, bool):
        start = turns[-1].tokens[1] if turns else 0
        place = start, start + len(list(run))
        part = ids[slice(*place)]
        text = opening * own + decoder.decode(part)
        turns.append(Turn(own, text, place))
        if not own:
            opening = decoder.opening(part) or opening
        else:  # The environment may answer in the middle of the thinking, which then goes on.
            opening = "" if decoder.finished(part) or not decoder.still_thinking(text) else decoder.thinking_mark(text)
    written = [turn for turn in turns if turn.own]
    trace = parse_turns([turn.text for turn in written] or [""], prompt, decoder.tags)
    ends: list[float] = []
    for turn, (begin, _) in zip(written, trace.turns or [(0, 0)], strict=False):
        part = ids[slice(*turn.tokens)]
        # Map the environment's tokens to the break between two turns, and to any thinking tag that they open.
        ends += [begin + len(turn.text) - len(decoder.decode(part))] * (turn.tokens[0] - len(ends))
        ends += decoder.ends(part, begin + len(turn.text))
    ended = decoder.finished(ids[: len(ends)])
    return Pass(trace, (0, len(ends)), ends, ended, 0, not ended and turns[-1].own, ids, tuple(turns))
