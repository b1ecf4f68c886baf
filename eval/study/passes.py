"""Sampling and grading a study's passes: each first pass, and its second pass under every cue and style."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from liftrl.eval.runs.evaluation import Problem, Sampling
from liftrl.eval.runs.second_pass import reconsider
from liftrl.eval.study.statistics import Arm
from liftrl.rewards.grading import Verifier, counted_pass, grade
from liftrl.rewards.records import Verdict
from liftrl.rewards.scoring.rollout import Pass
from liftrl.train.reconsider.gate import mean_entropy
from liftrl.train.reconsider.styles import Style
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.sampler import Sampler


@dataclass(frozen=True, slots=True)
class Design:
    """What a study tries, and what it holds fixed."""

    sampling: Sampling
    cues: list[str]
    styles: list[Style]
    entropy_over: Literal["both", "thinking", "answer"]
    second_max_tokens: int

    @property
    def arms(self) -> list[Arm]:
        return [Arm(*pair) for pair in itertools.product(self.cues, self.styles)]


@dataclass(frozen=True, slots=True)
class GradedPass:
    """A pass on its own. A second pass that the context had no room for has no tokens."""

    completion: str = ""
    correct: bool | None = None  # None if it could not be graded.
    tokens: int = 0
    finished: bool = False
    answered: bool = False


@dataclass(frozen=True, slots=True)
class StudiedSample:
    entropy: float  # Of the first pass.
    first: GradedPass
    seconds: list[GradedPass]  # One an arm.

    def correct_after(self, arm: int) -> bool | None:
        """A second pass that gives no answer leaves the first one's standing."""
        both = self.first, self.seconds[arm]
        return both[counted_pass([Verdict(each.correct, answered=each.answered) for each in both])].correct


def sample_passes(
    problems: Sequence[Problem], start: int, sampler: Sampler, codec: Codec, design: Design, verifier: Verifier | None
) -> list[StudiedSample]:
    """Every sample of these problems. The draws depend only on the seed and on `start`, their place among all."""
    sampling, rng = design.sampling, random.Random(f"{design.sampling.seed} {start}")
    repeated = [problem for problem in problems for _ in range(sampling.samples)]
    encoded = [codec.encode(problem.prompt, problem.images) for problem in problems]
    requests = [request for request in encoded for _ in range(sampling.samples)]
    prompts = [problem.prompt for problem in repeated]

    def graded(passes: Sequence[Pass | None]) -> list[GradedPass]:
        made = {row: one for row, one in enumerate(passes) if one}
        verdicts = grade([one.attempt(repeated[r].gold, repeated[r].row) for r, one in made.items()], verifier, codec)
        found = {
            row: GradedPass(one.trace.text, verdict.correct, len(one.ids), one.ended, verdict.answered)
            for (row, one), verdict in zip(made.items(), verdicts, strict=True)
        }
        return [found.get(row, GradedPass()) for row in range(len(passes))]

    samples = sampler.sample(requests, sampling.max_tokens, temperature=sampling.temperature, seed=rng.getrandbits(32))
    reads = list(map(codec.read, requests, (sample.ids for sample in samples), prompts))
    firsts, seconds, seed = graded(reads), [], rng.getrandbits(32)
    for cue, style in itertools.product(design.cues, design.styles):
        passes = reconsider(
            sampler,
            codec,
            requests,
            samples,
            cue=cue,
            style=style,
            max_tokens=design.second_max_tokens,
            temperature=sampling.temperature,
            seed=seed,
        )
        pairs = zip(passes, prompts, strict=True)
        seconds.append(graded([one.read(codec, prompt) if one else None for one, prompt in pairs]))
    return [
        StudiedSample(mean_entropy(read, sample, design.entropy_over), first, own)
        for read, sample, first, *own in zip(reads, samples, firsts, *seconds, strict=True)
    ]
