"""`prm`: a process reward model's probability that each step is right."""

from liftrl.rewards.scorers.prm.scorer import ProcessRewardModel

__all__ = ["ProcessRewardModel"]
