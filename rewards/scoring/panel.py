"""Moved."""

from liftrl.rewards.scoring.scorer_set import ScorerSet as Panel

__all__ = ["Panel"]
