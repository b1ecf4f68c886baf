"""A rollout with its verdicts, and then with its reward, term by term and step by step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from liftrl.rewards.grading import Attempt, counted_pass
from liftrl.rewards.records import Gold, Range, Text, Verdict
from liftrl.rewards.scoring.config import RewardConfig
from liftrl.rewards.scoring.groups import Groups
from liftrl.rewards.scoring.rollout import Pass, Rollout
from liftrl.rewards.scoring.variants import CALIBRATION


@dataclass(frozen=True, slots=True)
class Sampled:
    """A rollout with its problem."""

    rollout: Rollout
    gold: Gold
    row: Mapping[str, Any]  # Every column, and the prompt.
    completion: Text | None = None  # As TRL gave it.
    environment: Any = None

    @property
    def attempts(self) -> list[Attempt]:
        # After a second pass, TRL's completion holds the cue and both passes.
        completion = self.completion if len(self.rollout.attempts) == 1 else None
        return [one.attempt(self.gold, self.row, completion, self.environment) for one in self.rollout.attempts]


@dataclass(frozen=True, slots=True)
class Step:
    """A sentence or line of the reasoning."""

    text: str
    range: Range  # In characters of the trace's text.
    values: dict[str, float]  # From each scorer that checked it.


@dataclass(frozen=True, slots=True)
class ScoredPass:
    parsed: Pass
    verdict: Verdict
    terms: dict[str, float] = field(default_factory=dict)  # They add up to the pass's reward.
    scores: dict[str, float] = field(default_factory=dict)  # Each s_b that could be checked, for wrong answers too.
    ranges: Sequence[Range] = ()  # Of the steps.
    values: Mapping[str, Sequence[float | None]] = field(default_factory=dict)  # Each scorer's, a value for each step.
    failed: frozenset[str] = frozenset()  # The scorers whose server did not answer.
    unproven: frozenset[str] = frozenset()  # See `Checked`.

    @property
    def total(self) -> float:
        return sum(self.terms.values())

    @property
    def calibration(self) -> float:
        return self.terms.get(CALIBRATION, 0.0)

    @property
    def steps(self) -> list[Step]:
        text = self.parsed.trace.text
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
    reward: float | None  # What the stock trainer gets. None where the rollout cannot be graded.
    change: int | None = None  # See `change`.
    row: Mapping[str, Any] = field(default_factory=dict, repr=False)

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


@dataclass(frozen=True, slots=True)
class Evidence:
    """The data on one rollout that is gathered across ranks, so that all ranks learn the same weights."""

    correct: bool | None
    scores: dict[str, float]  # The first pass's.
    gain: int | None  # y2 − y1, where there was a second pass.
    failed: frozenset[str]  # The scorers whose server failed on one of its passes.
    answered: frozenset[str]  # The scorers whose server answered for the first pass.


@dataclass(frozen=True, slots=True)
class ScoredBatch:
    """One rank's rollouts, with the settings and weights that scored them."""

    rollouts: list[ScoredRollout]
    config: RewardConfig
    weights: Mapping[str, float]
    groups: Groups
    evidence: list[list[Evidence]]  # Of all ranks, group by group.

    @property
    def rewards(self) -> list[float | None]:
        return [scored.reward for scored in self.rollouts]

    def dropped(self, name: str) -> int:
        """How many rollouts of all ranks are in a group that this scorer's server failed on."""
        return sum(len(group) for group in self.evidence if any(name in row.failed for row in group))


def change(rollout: Rollout, verdicts: Sequence[Verdict]) -> int | None:
    """+1 if a second pass fixed the answer, −1 if it broke it, else 0. None without a second pass or a verdict."""
    # A fresh sample always replaces the first attempt. A second pass replaces it only if it gives an answer.
    earlier, last = verdicts[0].correct, verdicts[-1 if rollout.discarded else counted_pass(verdicts)].correct
    return None if len(verdicts) == 1 or earlier is None or last is None else last - earlier
