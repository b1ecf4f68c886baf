"""Tokenizes every confidence that a pass could have stated, in the format of the one that it did state."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from liftrl.rewards.parsing.confidence import read_confidence
from liftrl.rewards.parsing.tokens import Decoder
from liftrl.rewards.records import Range, Trace
from liftrl.rewards.scoring.rollout import Pass

_FINEST = 20  # Steps from 0 to 1.
_CONTEXT = 200  # Characters on each side of the number that its value may depend on.


@dataclass(frozen=True, slots=True)
class Choice:
    """A position in the completion where the choice of token narrows down the confidence value, or ends its number."""

    position: int
    tokens: list[int]
    leads_G: NDArray[np.int64]  # The index in `tokens` that leads on to each value; −1 for those ruled out before.
    only_ends: bool = False  # Only one value is left, and its number is complete.


@dataclass(frozen=True, slots=True)
class Spelling:
    values_G: NDArray[np.float64]
    choices: list[Choice]
    digits: Range  # The number's tokens, excluding the first token of the confidence statement.


class Speller:
    """Works for any tokenizer: `0.85` may be one token or four, and `85%` may begin with a space."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._tokens = functools.lru_cache(4096)(decoder.continuation_tokens)

    def spell(self, parsed: Pass, ids: Sequence[int]) -> Spelling | None:
        """The candidate confidences and their tokens. None if the pass states none, or a cue replaced its tokens."""
        trace = parsed.trace
        if trace.confidence is None or trace.confidence_range is None or trace.number_range is None:
            return None
        left, right = trace.number_range
        start, end = parsed.tokens_of(trace.number_range)
        offset = parsed.tokens[0]
        if start == end or parsed.ends[end - offset - 1] < right:
            return None
        text = trace.text
        if start > offset and self._decoder.piece([ids[start - 1]]) == " ":
            start -= 1  # Another number's first token might include this space.
        # The number may share its first and last tokens with the text around it.
        lead = text[int(parsed.ends[start - offset]) - len(self._decoder.piece([ids[start]])) : left]
        trail = text[right : int(parsed.ends[end - offset - 1])]
        before, after = _context(trace.standard)
        decimals = len(text[left:right].replace(",", ".").partition(".")[2])
        numbers = _numbers(before, after, trace.confidence_scale, min(decimals, 2), "," in text[left:right])
        if len(numbers) < 2:  # An odd scale, such as "1 in 1.5".
            return None
        # The token that follows tells 10 from 100.
        following = list(ids[end : min(end + 1, parsed.tokens[1])])
        paths = [self._tokens(lead + number + trail) for number in numbers]

        choices, alive = [], list(range(len(paths)))
        for depth, sampled in enumerate(ids[start : end + len(following)]):
            options = {g: path[depth] for g in alive if depth < len(path := paths[g] + following)}
            tokens = sorted(set(options.values()))
            if tokens:
                leads_G = np.full(len(paths), -1)
                leads_G[list(options)] = [tokens.index(token) for token in options.values()]
                only_ends = len(tokens) == 1 and all(depth >= len(paths[g]) for g in options)
                choices.append(Choice(start + depth, tokens, leads_G, only_ends))
            alive = [g for g, token in options.items() if token == sampled]
        return Spelling(np.array(list(numbers.values())), choices, parsed.digits)


def _context(trace: Trace) -> tuple[str, str]:
    """The statement's text on each side of its number."""
    (left, right), (begin, stop) = trace.number_range or (0, 0), trace.confidence_range or (0, 0)
    return trace.text[max(begin, left - _CONTEXT) : left], trace.text[right : min(stop, right + _CONTEXT)]


@functools.lru_cache(256)
def _numbers(before: str, after: str, scale: float, decimals: int, comma: bool) -> dict[str, float]:
    """Each number that may stand between `before` and `after`, with the confidence that the parser reads from it."""
    decimals = max(decimals, 1) if scale < 2 else 0
    steps = min(round(scale * 10**decimals), _FINEST) or 1
    numbers = {}
    for step in range(steps + 1):
        number = f"{scale * step / steps:.{decimals}f}"
        value = read_confidence(before + number + after).value
        # A bare 5 is not read as 5%.
        if value is not None and abs(value - float(number) / scale) < 1e-9:
            numbers[number.replace(".", ",") if comma else number] = value
    return numbers
