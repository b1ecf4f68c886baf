"""What the reward learns from training batches, and keeps in each checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from liftrl.rewards.base.migrations import migrate_learned
from liftrl.rewards.scoring.scored import ScoredBatch
from liftrl.rewards.scoring.scorer_set import ScorerSet
from liftrl.rewards.scoring.weights import OnlineLift
from liftrl.rewards.taxonomy import PAPER_LIFT

_GAIN_WINDOW = 500
# A critic whose weight is below SAMPLED_BELOW changes almost nothing, so it scores only one group in _ONE_IN.
SAMPLED_BELOW, _ONE_IN = 0.1, 10


@dataclass(frozen=True)
class Learned:
    lifts: Mapping[str, OnlineLift] = field(default_factory=dict)
    mean_gain: float = 0.0  # The running mean of y2 − y1, over about the last 500 second passes.
    gains_seen: int = 0
    outage: int = 0  # Batches in a row without an answer from the judge's or the critic's server.
    groups_seen: int = 0
    paper_priors: bool = False  # Start online weights at the paper's lifts, as an older run did.

    @classmethod
    def from_json(cls, state: Mapping[str, Any], scorers: ScorerSet) -> "Learned":
        config, priors, sums = scorers.config, scorers.priors, state.get("sums", {})
        paper = migrate_learned(state).get("paper_priors", False)
        if paper and config.weights == "online":
            priors = priors | {
                b: max(PAPER_LIFT[b], 0.0) for b in config.paid if b in PAPER_LIFT.keys() - config.priors
            }
        lifts = {name: OnlineLift(priors[name], *sums.get(name, ())) for name in scorers.priors}
        gains, outage, groups = (state.get(name, 0) for name in ("gains_seen", "outage", "groups_seen"))
        return cls(lifts, state.get("mean_gain", 0.0), gains, outage, groups, paper)

    def to_json(self) -> dict[str, Any]:
        sums = {name: [lift.sxy, lift.sxx] for name, lift in self.lifts.items()}
        return {"sums": sums, **{name: value for name, value in vars(self).items() if name != "lifts"}}

    def weights(self, scorers: ScorerSet) -> dict[str, float]:
        """The weights that the next batch is scored with."""
        online = scorers.config.weights == "online"
        lifts = self.lifts.items()
        return {name: lift.weight if online and name not in scorers.fixed else lift.prior for name, lift in lifts}

    def unread(self, scorers: ScorerSet, group: int) -> list[str]:
        """The critics that skip group number `group` of the next batch. The same on every rank and after a resume."""
        weights = self.weights(scorers) if scorers.critics and (self.groups_seen + group) % _ONE_IN else {}
        return [name for name in scorers.critics if weights.get(name, 1.0) < SAMPLED_BELOW]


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
    # If a server fails on a group, the whole group loses that score. A batch with no requests leaves `outage` as is.
    failed = {name for group in groups for row in group for name in row.failed}
    answered = {name for group in groups for row in group for name in row.answered if name in row.scores}
    outage = learned.outage + 1 if failed - answered else 0 if answered else learned.outage
    return Learned(lifts, mean_gain, seen, outage, learned.groups_seen + len(groups), learned.paper_priors)
