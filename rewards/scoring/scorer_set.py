"""The scorers that a reward's settings call for, and checking a batch of items with all of them."""

from collections.abc import Collection, Sequence

from liftrl.rewards.judge import Judge
from liftrl.rewards.judge.batch import Server
from liftrl.rewards.scorers.apply import apply_scorer
from liftrl.rewards.scorers.chosen import scorer_from
from liftrl.rewards.scorers.critic import Critic
from liftrl.rewards.scorers.protocol import Checked, Item, Policy, Scorer, needs_of
from liftrl.rewards.scorers.registry import make_scorer
from liftrl.rewards.scorers.whole_trace import Behaviour, Judged, abstention
from liftrl.rewards.scoring.config import RewardConfig
from liftrl.rewards.scoring.weights import starting_weights

ALIGNMENT = "knowledge_alignment"


class ScorerSet:
    """A reward's scorers. The constructor validates them but loads no model. `judge` replaces `config.alignment`."""

    def __init__(self, config: RewardConfig, judge: Judge | None = None) -> None:
        self.config = config
        self._scorers = {name: _scorer(name, config) for name in config.scored_names}
        self.judge = judge if ALIGNMENT in self._scorers else None
        self._asked: dict[str, Scorer] = (
            {**self._scorers, ALIGNMENT: Judged(self.judge)} if self.judge else self._scorers
        )
        # These see the gold answer, so their lift would be circular.
        own = {name: each.fixed_weight for name, each in self._scorers.items() if hasattr(each, "fixed_weight")}
        self.fixed = {"self_awareness", *own}
        self.needs_policy = any(needs_of(each).policy for each in self._asked.values())
        self.needs_group = any(needs_of(each).group for each in self._asked.values())
        self.needs_steps = bool(config.scorers) or config.alignment != "equations"  # Even without step credit.
        self.priors = starting_weights(config, own, judged=self.judge is not None)
        self.critics = {name: each for name, each in self._asked.items() if isinstance(each, Critic)}
        self.servers: dict[str, Server] = {name: each.server for name, each in self.critics.items() if each.server}
        self.servers |= {ALIGNMENT: self.judge} if self.judge else {}

    def check(
        self, items: Sequence[Item], policy: Policy | None, skip_models: bool, unread: Sequence[Collection[str]]
    ) -> dict[str, list[Checked]]:
        """Each scorer's results, from one call. `unread` names the scorers that each item is not given to.

        `skip_models` skips the judge, the critics and any scorer that needs the policy.
        """
        results = {}
        for name, scorer in (self._scorers if skip_models else self._asked).items():
            if skip_models and (needs_of(scorer).policy or isinstance(scorer, Critic)):
                continue
            read = [item for item, names in zip(items, unread, strict=True) if name not in names]
            found = iter(apply_scorer(name, scorer, read, policy))
            results[name] = [
                Checked([None] * len(item.ranges), None) if name in names else next(found)
                for item, names in zip(items, unread, strict=True)
            ]
        return results

    def check_servers(self) -> None:
        """Raise, with the cause, if a critic's server does not answer now."""
        for critic in self.critics.values():
            critic.check()


def _scorer(name: str, config: RewardConfig) -> Scorer:
    if name == ALIGNMENT:
        return make_scorer(config.alignment, config.alignment_options, f"reward.{config.alignment}")
    if name == "self_awareness":
        return abstention
    if name not in config.scorers:
        return Behaviour(name)
    return scorer_from(name, config.scorers[name], "reward.scorers")
