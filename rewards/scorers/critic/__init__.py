"""`critic`: a language model checks each step against a reference."""

from liftrl.rewards.scorers.critic.scorer import Critic

__all__ = ["Critic"]
