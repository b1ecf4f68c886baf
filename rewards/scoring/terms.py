"""One pass's reward, term by term."""

import math
from collections.abc import Mapping

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.records import Gold, Trace, Verdict
from liftrl.rewards.rules import hedge_count
from liftrl.rewards.scoring.config import RewardConfig
from liftrl.rewards.scoring.variants import VARIANTS, Facts

_HEDGES_FOR_FULL_PENALTY = 4


def reward_terms(
    config: RewardConfig,
    trace: Trace,
    gold: Gold,
    verdict: Verdict,
    scores: Mapping[str, float],
    weights: Mapping[str, float],
) -> dict[str, float]:
    """The terms that add up to the pass's reward."""
    right, beta, calibration = bool(verdict.correct), config.beta, config.calibration_weight
    facts = Facts(trace, gold, right, scores, weights, beta, calibration, verdict.outcome, verdict.answered)
    terms = {name: float(value) for name, value in VARIANTS[config.variant](facts).items()}
    if not all(map(math.isfinite, terms.values())):
        raise InputError(f"The reward variant {config.variant} returned {terms}. Every term must be a finite number.")
    if config.partial_credit:
        terms["partial_credit"] = 0.0 if verdict.correct else config.partial_credit * verdict.partial
    if config.hedge_penalty:
        # The first hedge is free: a flat penalty teaches a model to hide its doubt.
        repeats = min(max(hedge_count(trace) - 1, 0), _HEDGES_FOR_FULL_PENALTY)
        terms["hedge_penalty"] = -config.hedge_penalty * repeats / _HEDGES_FOR_FULL_PENALTY
    return terms
