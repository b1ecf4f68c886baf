"""`progress`: how much each step raises the policy's probability of the gold answer."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import Count, fit
from liftrl.rewards.checkers.gold import gold_texts
from liftrl.rewards.parsing.tags import in_own_marks
from liftrl.rewards.parsing.tokens import Decoder
from liftrl.rewards.records import STANDARD_TAGS
from liftrl.rewards.scorers.forced_answers import Probe, answer_probabilities
from liftrl.rewards.scorers.protocol import Checked, Item, Needs, Policy

_LONGEST_LEAD = 80  # Up to this many characters between the last step and the answer count as formatting.


class Progress:
    """After each segment of the reasoning, force an answer and read the gold answer's probability p.

    A segment's steps get (1 + p − p before it) / 2, and the trace's score is the whole rise, or 0. It sees the gold
    answer, so its lift would be circular, and its weight is fixed.

    Args:
        model: A model to ask, for use outside a trainer. By default, the policy being trained.
        segments: The most that a trace is cut into.
        batch_size: Traces in one forward pass.
    """

    needs = Needs(gold=True, policy=True)
    fixed_weight = 1.0

    def __init__(self, model: str | None = None, segments: int = 8, batch_size: int = 16) -> None:
        self.model = fit(model, str | None, "progress.model")
        self.segments = fit(segments, Count, "progress.segments")
        self.batch_size = fit(batch_size, Count, "progress.batch_size")
        self._own: Policy | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_own": None}

    def __call__(self, batch: Sequence[Item], policy: Policy | None = None) -> list[Checked]:
        """A collective where the policy is sharded, so every rank must call it, even with no traces."""
        policy = self._loaded() if self.model or policy is None else policy
        asked = [item for item in batch if item.ranges and item.gold.answer is not None and not item.gold.unanswerable]
        cuts = [_cuts(len(item.ranges), self.segments) for item in asked]
        probes = [_probe(policy.decoder, item, each) for item, each in zip(asked, cuts, strict=True)]
        found = answer_probabilities(policy, probes, self.batch_size)
        checked = {}
        for item, ends, chances in zip(asked, cuts, found, strict=True):
            segments = zip(pairwise([0, *ends]), pairwise(chances), strict=True)
            values = [(1 + after - before) / 2 for span, (before, after) in segments for _ in range(*span)]
            checked[id(item)] = Checked(item.without_repeats(values), max(chances[-1] - chances[0], 0.0))
        return [checked.get(id(item), Checked([None] * len(item.ranges), None)) for item in batch]

    def _loaded(self) -> Policy:
        if self.model is None:
            raise InputError(
                "The scorer progress asks the policy, and there is no trainer here. "
                "Name a model for it, as in scorers={'progress': {'model': 'runs/my-run/final'}}."
            )
        if self._own is None:
            from transformers import AutoModelForCausalLM

            from liftrl.rewards.scorers.loading import load_model, load_tokenizer

            model = load_model(AutoModelForCausalLM, self.model, "progress.model", None, "auto")
            self._own = Policy(model, Decoder(load_tokenizer(self.model, "progress.model")), model.device)
        return self._own


def _cuts(steps: int, most: int) -> list[int]:
    """How many steps are done at the end of each segment."""
    count = min(steps, most)
    return [steps * (number + 1) // count for number in range(count)]


def _probe(decoder: Decoder, item: Item, cuts: Sequence[int]) -> Probe:
    if item.row.get("images") or item.row.get("image") is not None:
        raise InputError("The scorer progress reads text only, and this problem has an image. Use another scorer.")
    trace, prompt = item.trace, item.row.get("prompt") or item.trace.prompt
    text, (lead, closing) = trace.text, _format(item)
    # Each piece ends where the next step begins, so the space or newline between steps stays with the first.
    starts = [start for start, _ in item.ranges]
    last = item.ranges[-1][1] + len(lead) - len(lead.lstrip())
    ends = [starts[0], *(starts[cut] if cut < len(starts) else min(last, len(text)) for cut in cuts)]
    opening = decoder.prompt_opening(prompt, trace.tags)
    head = decoder.prompt_tokens(prompt) + decoder.continuation_tokens(text[: ends[0]].removeprefix(opening))
    pieces = [decoder.continuation_tokens(text[start:end]) for start, end in pairwise(ends)]

    lead_ids = decoder.continuation_tokens(lead.lstrip())
    whole = decoder.continuation_tokens(lead.lstrip() + gold_texts(item.gold.answer)[0])
    # The answer's first token may merge with the end of the lead-in.
    shared = next((n for n, pair in enumerate(zip(lead_ids, whole, strict=False)) if pair[0] != pair[1]), len(lead_ids))
    # The token after the answer tells 4 from 42.
    return Probe([head, *pieces], whole + decoder.continuation_tokens(closing)[:1], shared)


def _format(item: Item) -> tuple[str, str]:
    """The text to put before and after a forced answer. Taken from the trace itself where possible."""
    trace, end = item.trace, item.ranges[-1][1]
    if trace.answer_range and trace.text[end : trace.answer_range[0]].strip():
        lead = trace.text[end : trace.answer_range[0]]
        if len(lead) <= _LONGEST_LEAD:
            return lead, trace.text[trace.answer_range[1] :][:16]
    thinks = "<think>" in trace.standard.text
    if not thinks and not (trace.tags and trace.tags.answer != STANDARD_TAGS.answer):
        return "The answer is ", "."
    return in_own_marks("</think>" * thinks + "<answer>", trace.tags), in_own_marks("</answer>", trace.tags)
