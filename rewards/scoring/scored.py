"""A rollout with its reward, term by term and step by step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from liftrl.rewards.records import Gold, Range, Verdict
from liftrl.rewards.scoring.config import RewardConfig
from liftrl.rewards.scoring.rollout import Pass, Rollout
from liftrl.rewards.scoring.second_looks import change
from liftrl.rewards.scoring.variants import CALIBRATION


@dataclass(frozen=True, slots=True)
class Step:
    """A sentence or line of the reasoning."""

    text: str
    range: Range  # In characters of the trace's text.
    values: dict[str, float]  # From each scorer that checked it.


@dataclass(frozen=True, slots=True)
class ScoredPass:
    read: Pass
    verdict: Verdict
    terms: dict[str, float] = field(default_factory=dict)  # They add up to the pass's reward.
    scores: dict[str, float] = field(default_factory=dict)  # Each s_b that could be checked, for wrong answers too.
    ranges: Sequence[Range] = ()  # Of the steps.
    values: Mapping[str, Sequence[float | None]] = field(default_factory=dict)  # Each scorer's, a value for each step.

    @property
    def total(self) -> float:
        return sum(self.terms.values())

    @property
    def calibration(self) -> float:
        return self.terms.get(CALIBRATION, 0.0)

    @property
    def steps(self) -> list[Step]:
        text = self.read.trace.text
        return [
            Step(text[start:end], (start, end), {b: v for b, row in self.values.items() if (v := row[i]) is not None})
            for i, (start, end) in enumerate(self.ranges)
        ]

    def to_json(self) -> dict[str, float]:
        return {**self.terms, "total": self.total}


@dataclass(frozen=True, slots=True)
class ScoredRollout:
    """`correct`, `terms`, `scores` and `steps` are the first pass's."""

    rollout: Rollout
    gold: Gold
    first: ScoredPass
    second: ScoredPass | None
    reward: float | None  # What the stock trainer gets. None where the gold answer cannot be read.

    @property
    def passes(self) -> tuple[ScoredPass, ...]:
        return (self.first, self.second) if self.second else (self.first,)

    @property
    def correct(self) -> bool | None:
        return self.first.verdict.correct

    @property
    def terms(self) -> dict[str, float]:
        return self.first.terms

    @property
    def scores(self) -> dict[str, float]:
        return self.first.scores

    @property
    def steps(self) -> list[Step]:
        return self.first.steps

    def change(self) -> int | None:
        """+1 where a second look mended the answer, −1 where it broke it, and None where there was none."""
        return change(self.rollout, self.gold, self.passes[-1].verdict, self.first.verdict if self.second else None)


@dataclass(frozen=True, slots=True)
class ScoredBatch:
    """One rank's rollouts, with the settings and weights that scored them."""

    rollouts: list[ScoredRollout]
    config: RewardConfig
    weights: Mapping[str, float]
