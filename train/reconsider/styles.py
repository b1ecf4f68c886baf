"""Building a second pass: where the first pass is cut, and how the cue is inserted."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from liftrl.rewards.parsing.thinking import split_thinking
from liftrl.rewards.records import Text
from liftrl.rewards.scorers.steps import step_ranges
from liftrl.rewards.scoring.rollout import Pass, read_pass
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.sampler import Request, Sample

Style = Literal["continue", "turn", "rewind"]

CUES = {
    "reconsider": "Wait, I should reconsider this, step by step.",
    "verify": "Before I commit, I will check each step again.",
    "another_way": "Suppose that is mistaken. I will solve it another way.",
}
_HEADER_TOKENS = 16


@dataclass(frozen=True, slots=True)
class Bridge:
    """How a first pass is joined to its second pass: the tokens that are kept, and the cue."""

    kept: int  # How many of the first pass's tokens come before the cue.
    cue_ids: list[int]  # The cue, with any turn markers and thinking tag. The model did not write these.
    opening: str  # Prepended to the second pass for parsing: the open thinking tag, or the steps that a rewind kept.

    def request(self, request: Request, first_ids: Sequence[int]) -> Request:
        return replace(request, ids=[*request.ids, *first_ids[: self.kept], *self.cue_ids])


@dataclass(frozen=True, slots=True)
class SecondPass:
    bridge: Bridge
    sample: Sample

    def read(self, codec: Codec, prompt: Text) -> Pass:
        """The second pass on its own, without the cue."""
        opening = self.bridge.opening
        # As a standalone completion, the pass would start with `opening`, minus any part that is in the prompt.
        ids = codec.tokens(opening.removeprefix(codec.prompt_opening(prompt).strip())) + self.sample.ids
        return replace(read_pass(codec, prompt, opening, self.sample.ids), mapped_from=len(opening), ids=ids)


def build_bridge(codec: Codec, request: Request, first_ids: Sequence[int], cue: str, style: Style) -> Bridge:
    """A bridge from the end of a first pass. `cue` is a name from `CUES`, or the text itself.

    `continue` takes the end-of-sequence token back and goes on in the same reply. `turn` gives the cue as a
    user's turn, and starts the new reply with it. Where the model thinks in tags, the cue stands inside them.
    """
    assert style != "rewind", "A rewind needs entropies: use rewind_bridge."
    cue = CUES.get(cue, cue)
    unended = len(first_ids) - codec.finished(first_ids)
    text = codec.opening(request.ids) + codec.decode(first_ids)
    opening = codec.thinking_mark(text)
    opening += "\n" * opening[-1:].isalpha()  # Gemma's tag ends in a word, which the cue must not run into.
    if style == "continue":
        if not opening or codec.still_thinking(text):
            return Bridge(unended, codec.tokens(f"\n{cue}"), opening)
        if between := _between_messages(codec, request, first_ids):
            return Bridge(unended, _after(first_ids[:unended], between) + codec.tokens(opening + cue), opening)
        return Bridge(unended, codec.tokens(f"\n{opening}{cue}"), opening)
    turn = codec.next_turn(cue)
    # The chat template may end an earlier turn with a different token than the model's own EOS.
    kept = unended if _after(first_ids, turn) == turn else len(first_ids)
    opened = codec.opening(turn)
    if not opening and text.startswith("<|") and (layout := split_thinking(text)).thinking == (0, 0):
        opening = text[: layout.reply_start]  # The model went straight to its reply, which needs its header again.
    return Bridge(
        kept, _after(first_ids[:kept], turn) + codec.tokens(cue if opened else opening + cue), opened or opening
    )


def rewind_bridge(codec: Codec, parsed: Pass, first: Sample, cue: str, most: int | None = None) -> Bridge:
    """A bridge from just before the step with the highest mean entropy, of those that start within `most` tokens.

    A trace with no such step is cut at the start of its thinking, or else of its reply.
    """
    trace, ids = parsed.trace, first.ids
    steps = {step[0]: tokens for step in step_ranges(trace) if (tokens := parsed.tokens_of(step))[0] < tokens[1]}
    if starts := [start for start, tokens in steps.items() if most is None or tokens[0] <= most]:
        cut = max(starts, key=lambda start: fmean(first.entropies[slice(*steps[start])]))
    else:
        layout = split_thinking(trace.standard.text)
        _, cut = trace.own_range((0, (layout.thinking or (0, 0))[0] or layout.reply_start))
    kept = min(bisect.bisect_right(parsed.ends, cut), len(ids) - codec.finished(ids))
    while kept and all("\ufffd" in codec.piece([token]) for token in ids[kept - 1 : kept + 1]):
        kept -= 1  # A character may take several tokens.
    text = trace.text
    length = len(text) - len(codec.piece(ids[kept:])) if kept else len(text.removesuffix(codec.decode(ids)))
    # The first dropped token may include text from before the step, as ">The" ends "<think>". Put that text back.
    lead = text[length:cut].rstrip()
    prefix = text[:length] + lead
    gap = "\n" * bool(prefix and not prefix[-1].isspace() and prefix[-1] not in ">]")
    return Bridge(kept, codec.continuation_tokens(lead + gap + CUES.get(cue, cue)), prefix + gap)


def _between_messages(codec: Codec, request: Request, first_ids: Sequence[int]) -> list[int]:
    """The tokens that end a message and begin the next, where thinking and reply are two messages, as in gpt-oss.

    In such models, the completion repeats the header that ends the prompt. For other models the list is empty.
    """
    tail = request.ids[-_HEADER_TOKENS:]
    header = next((tail[at:] for at in reversed(range(len(tail))) if not codec.decode(tail[at : at + 1])), None)
    for at in range(1, len(first_ids)):
        if header and first_ids[at] == header[0] and list(first_ids[at : at + len(header)]) == header:
            return list(first_ids[at - 1 : at + len(header)])
    return []


def _after(written: Sequence[int], following: list[int]) -> list[int]:
    """`following`, without any prefix that `written` already ends with."""
    overlap = next((n for n in range(len(following), 0, -1) if list(written[-n:]) == following[:n]), 0)
    return following[overlap:]
