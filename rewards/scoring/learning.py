"""What the reward learns from training batches, and keeps in each checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from liftrl.rewards.scoring.scored import ScoredBatch
from liftrl.rewards.scoring.scorer_set import ScorerSet
from liftrl.rewards.scoring.weights import OnlineLift

_GAIN_WINDOW = 500


@dataclass(frozen=True)
class Learned:
    lifts: Mapping[str, OnlineLift] = field(default_factory=dict)
    mean_gain: float = 0.0  # Of y2 − y1, over about the latest 500 second passes.
    gains_seen: int = 0
    outage: int = 0  # Batches in a row without the judge.

    @classmethod
    def from_json(cls, state: Mapping[str, Any], priors: Mapping[str, float]) -> "Learned":
        sums = state.get("sums", {})
        lifts = {name: OnlineLift(prior, *sums.get(name, ())) for name, prior in priors.items()}
        return cls(lifts, state.get("mean_gain", 0.0), state.get("gains_seen", 0), state.get("outage", 0))

    def to_json(self) -> dict[str, Any]:
        sums = {name: [lift.sxy, lift.sxx] for name, lift in self.lifts.items()}
        return {"sums": sums, "mean_gain": self.mean_gain, "gains_seen": self.gains_seen, "outage": self.outage}

    def weights(self, scorers: ScorerSet) -> dict[str, float]:
        """The weights that the next batch is scored with."""
        online = scorers.config.weights == "online"
        lifts = self.lifts.items()
        return {name: lift.weight if online and name not in scorers.fixed else lift.prior for name, lift in lifts}


def update(learned: Learned, scored: ScoredBatch) -> Learned:
    """The state after a training batch. Every rank reaches the same one."""
    groups = [[row for row in group if row.correct is not None] for group in scored.evidence]
    lifts = {
        name: lift.updated(
            [(row.scores[name], bool(row.correct)) for row in group if name in row.scores] for group in groups
        )
        for name, lift in learned.lifts.items()
    }
    mean_gain, seen = learned.mean_gain, learned.gains_seen
    for gain in (row.gain for group in groups for row in group if row.gain is not None):
        seen += 1
        mean_gain += (gain - mean_gain) / min(seen, _GAIN_WINDOW)
    failed = [any(row.unjudged for row in group) for group in groups if group]
    return Learned(lifts, mean_gain, seen, learned.outage + 1 if failed and all(failed) else 0)
