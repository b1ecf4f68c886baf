"""Moved."""

from liftrl.rewards.scoring.settings import refuse_sequence_ratios

__all__ = ["refuse_sequence_ratios"]
