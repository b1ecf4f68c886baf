"""The scorers that a reward's settings call for, and checking a batch of items with all of them."""

from collections.abc import Sequence

from liftrl.rewards.judge import Judge
from liftrl.rewards.scorers.apply import apply_scorer
from liftrl.rewards.scorers.chosen import scorer_from
from liftrl.rewards.scorers.protocol import Checked, Item, Policy, Scorer, needs_of
from liftrl.rewards.scorers.registry import make_scorer
from liftrl.rewards.scorers.whole_trace import Behaviour, Judged, abstention
from liftrl.rewards.scoring.config import RewardConfig
from liftrl.rewards.scoring.weights import starting_weights

ALIGNMENT = "knowledge_alignment"


class ScorerSet:
    """Building one checks the settings, and loads no model. A `judge` takes the place of `config.alignment`."""

    def __init__(self, config: RewardConfig, judge: Judge | None = None) -> None:
        self.config = config
        self._scorers = {name: _scorer(name, config) for name in config.scored_names}
        self.judge = judge if ALIGNMENT in self._scorers else None
        # These see the gold answer, so their lift would be circular.
        own = {name: each.fixed_weight for name, each in self._scorers.items() if hasattr(each, "fixed_weight")}
        self.fixed = {"self_awareness", *own}
        self.needs_policy = any(needs_of(each).policy for each in self._scorers.values())
        self.needs_group = any(needs_of(each).group for each in self._scorers.values())
        self.needs_steps = bool(config.scorers) or config.alignment != "equations"  # Even for a trace's score alone.
        self.priors = starting_weights(config, own, judged=self.judge is not None)

    def check(
        self, items: Sequence[Item], policy: Policy | None = None, skip_models: bool = False
    ) -> dict[str, list[Checked]]:
        """Each scorer's results, from one call. `skip_models` asks neither the judge nor the policy."""
        scorers = {name: each for name, each in self._scorers.items() if not (skip_models and needs_of(each).policy)}
        if self.judge and not skip_models:
            scorers[ALIGNMENT] = Judged(self.judge)
        return {name: apply_scorer(name, scorer, items, policy) for name, scorer in scorers.items()}


def _scorer(name: str, config: RewardConfig) -> Scorer:
    if name == ALIGNMENT:
        return make_scorer(config.alignment, config.references, "reward.references")
    if name == "self_awareness":
        return abstention
    if name not in config.scorers:
        return Behaviour(name)
    return scorer_from(name, config.scorers[name], "reward.scorers")
