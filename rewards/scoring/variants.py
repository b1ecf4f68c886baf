"""Reward variants: each turns the facts about one completion into named terms, which add up to its reward."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.records import Gold, Trace
from liftrl.rewards.taxonomy import AMPLIFIED

# `LiftGRPOTrainer` credits a term of this name to the confidence tokens alone.
CALIBRATION = "calibration"


@dataclass(frozen=True, slots=True)
class Facts:
    """What a variant knows of a completion."""

    trace: Trace
    gold: Gold
    correct: bool
    scores: Mapping[str, float]  # s_b, in [0, 1], of each paid behaviour that could be checked.
    weights: Mapping[str, float]  # w_b, in [0, 1].
    beta: float
    calibration_weight: float
    outcome: float  # A correctness function's value, or else `correct` as 0 or 1.
    answered: bool

    @property
    def calibration(self) -> float:
        """1 − (c − y)², a proper score; 0 without an answer or a confidence."""
        confidence = self.trace.confidence
        return 0.0 if confidence is None or not self.answered else 1 - (confidence - self.correct) ** 2


Variant = Callable[[Facts], Mapping[str, float]]


def lift(facts: Facts) -> dict[str, float]:
    """r = y · (1 + β · Σ w_b s_b) + w_calibration · (1 − (c − y)²)"""
    process = {name: facts.correct * facts.beta * w * facts.scores.get(name, 0.0) for name, w in facts.weights.items()}
    return {**outcome(facts), **process, CALIBRATION: facts.calibration_weight * facts.calibration}


def outcome(facts: Facts) -> dict[str, float]:
    """r = y"""
    return {"outcome": facts.outcome}


def brier(facts: Facts) -> dict[str, float]:
    """r = y + 1 − (c − y)², on all tokens alike, as in RLCR (arXiv 2507.16806)."""
    return {**outcome(facts), "brier": facts.calibration}


def surface(facts: Facts) -> dict[str, float]:
    """r = y · (1 + β · Σ s_b) over the amplified behaviours: pay for looking thoughtful, as a control."""
    from liftrl.rewards.rules import behavior_score

    shown = {name: behavior_score(name, facts.trace) if facts.correct else None for name in AMPLIFIED}
    return {**outcome(facts), **{name: facts.beta * (score or 0.0) for name, score in shown.items()}}


VARIANTS: dict[str, Variant] = {"lift": lift, "outcome": outcome, "brier": brier, "surface": surface}
_BUILT_IN = frozenset(VARIANTS)
# These read no behaviour scores, so none are computed for them.
WITHOUT_SCORES = frozenset({"outcome", "brier", "surface"})


def register_variant(name: str, variant: Variant) -> None:
    """Make `LiftReward(variant=name)` score with `variant`, which maps `Facts` to named terms."""
    if name in _BUILT_IN:
        raise InputError(f"The reward variant {name} is built in. Register yours under another name.")
    VARIANTS[name] = variant
