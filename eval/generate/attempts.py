"""Sampling a batch of problems, with a second pass where the gate opens."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from liftrl.eval.generate.plan import Plan
from liftrl.eval.runs.evaluation import Problem
from liftrl.eval.runs.second_pass import reconsider
from liftrl.rewards.parsing.thinking import split_thinking
from liftrl.rewards.scoring.rollout import Pass
from liftrl.train.reconsider.gate import mean_entropy
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.sampler import Sampler

UNANSWERABLE = "unanswerable"


@dataclass(frozen=True, slots=True)
class Attempt:
    """One sample of a problem."""

    first: Pass
    tokens: int  # Sampled in both passes.
    entropy: float | None = None  # Of the first pass, where there is a gate to read it.
    cue: str | None = None  # Where the gate opened, even if the context had no room for a second pass.
    second: Pass | None = None

    def final(self, whole_replies: bool) -> Pass:
        """A second pass that gives no answer leaves the first one standing."""
        return self.second if self.second and prediction(self.second, whole_replies) is not None else self.first


def prediction(one: Pass, whole_replies: bool) -> str | None:
    """The answer. With `whole_replies`, all that a finished reply says after its thinking, but for its confidence."""
    if not whole_replies:
        return UNANSWERABLE if one.trace.abstains else one.trace.answer
    trace = one.trace.standard
    start, end = trace.confidence_range or (0, 0)
    text = trace.text[:start] + trace.text[end:]
    reply = text[split_thinking(text).reply_start :].strip()
    tagged = re.fullmatch(r"<answer>(.*)</answer>", reply, re.DOTALL)
    return (tagged[1].strip() if tagged else reply) if one.finished else None


def attempt_batch(
    problems: Sequence[Problem], start: int, sampler: Sampler, codec: Codec, plan: Plan
) -> list[list[Attempt]]:
    """Each problem's attempts. The draws depend only on the seed and on `start`, the batch's place among all."""
    rng, look, count = random.Random(f"{plan.seed} {start}"), plan.second_look, plan.samples
    encoded = [codec.encode(problem.prompt, problem.images) for problem in problems]
    prompts = [problem.prompt for problem in problems for _ in range(count)]
    requests = [request for request in encoded for _ in range(count)]
    firsts = sampler.sample(
        requests, plan.max_tokens, temperature=plan.temperature, seed=rng.getrandbits(32), entropy=look is not None
    )
    attempts = []
    for prompt, request, sample in zip(prompts, requests, firsts, strict=True):
        read = codec.read(request, sample.ids, prompt)
        entropy = mean_entropy(read, sample, look.entropy_over) if look else None
        cue = rng.choice(look.cues) if look and entropy is not None and look.opens(entropy) else None
        attempts.append(Attempt(read, len(sample.ids), entropy, cue))

    for cue in dict.fromkeys(attempt.cue for attempt in attempts if attempt.cue):
        assert look is not None
        gated = [index for index, attempt in enumerate(attempts) if attempt.cue == cue]
        seconds = reconsider(
            sampler,
            codec,
            [requests[index] for index in gated],
            [firsts[index] for index in gated],
            cue=cue,
            style=look.style,
            max_tokens=look.max_tokens or plan.max_tokens,
            temperature=plan.temperature,
            seed=rng.getrandbits(32),
        )
        for index, second in zip(gated, seconds, strict=True):
            if second is None:  # The context has no room for it.
                continue
            tokens = attempts[index].tokens + len(second.sample.ids)
            attempts[index] = replace(attempts[index], second=second.read(codec, prompts[index]), tokens=tokens)
    return [attempts[at : at + count] for at in range(0, len(attempts), count)]
