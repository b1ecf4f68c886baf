"""From scored rollouts to a verdict: which terms vary, what is wrong, and whether the run can learn."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from liftrl.eval.check.result import Arm, Gate, Term
from liftrl.eval.lift import score_lift
from liftrl.eval.stats.intervals import Estimate
from liftrl.rewards.scoring.health import RARE, Health, varies
from liftrl.rewards.scoring.scorer_set import ALIGNMENT
from liftrl.rewards.scoring.variants import CALIBRATION

_CONFIDENCE_TERMS = (CALIBRATION, "brier")
_LEAST_LIFT = 0.1


def judge_reward(
    health: Health,
    weights: Mapping[str, float],
    others: Mapping[str, Sequence[Sequence[float]]],
    masks_cut_off: bool,
    circular: Collection[str] = (),
) -> Arm:
    """`others` has each other reward function's values, group by group. NaN is a rollout that it skipped.

    `circular` are the scorers that see the gold answer, whose lift says nothing.
    """
    paid, scores = health.varying(), health.varying("scores")
    theirs = {
        name: sum(varies(value for value in group if not math.isnan(value)) for group in groups) / len(groups)
        for name, groups in others.items()
    }
    lifts = {name: _lift(health, name) for name in scores if name not in circular}
    terms = {name: Term(share, scores.get(name)) for name, share in (paid | theirs).items()}
    terms |= {
        name: replace(terms[name], lift=lift.value, lift_ci=lift.ci) for name, lift in lifts.items() if name in terms
    }
    warnings = [fault.text for fault in health.faults()]
    if any({True, False} <= {one.correct for one in group} for group in health.groups):
        warnings += [
            f"{name} shows no lift: within a problem, a higher score does not go with more right answers "
            f"({100 * lift.value:+.0f} points), so its online weight would stay near 0. {health.advice(name)}"
            for name, lift in lifts.items()
            if lift.value is not None and lift.value < _LEAST_LIFT and health.paid_scores.get(name, 0.0) > RARE
        ]
    warnings += [
        f"The reward function {name} teaches little: it varies within {share:.0%} of the groups. Check that it can "
        "read this model's completions."
        for name, share in theirs.items()
        if share <= RARE
    ]
    cause = _cannot_learn(health, weights, paid, theirs, masks_cut_off)
    return Arm(cause is None, terms, warnings + ([cause] if cause else []))


def gate_warnings(gate: Gate | None) -> list[str]:
    if gate is None or gate.no_room_rate <= gate.rate:
        return []
    return [
        f"The gate chose {gate.rate + gate.no_room_rate:.0%} of rollouts, but most of them had no room for a second "
        "pass. Raise max_completion_length, or set reconsider.max_tokens."
    ]


def _lift(health: Health, name: str) -> Estimate:
    rows = [(one.scores.get(name), one.correct, n) for n, group in enumerate(health.groups) for one in group]
    score_N, correct_N, prompt_N = np.array(rows, dtype=float).T
    return score_lift(score_N, correct_N, prompt_N.astype(np.intp))


def _cannot_learn(
    health: Health,
    weights: Mapping[str, float],
    paid: Mapping[str, float],
    theirs: Mapping[str, float],
    masks_cut_off: bool,
) -> str | None:
    if masks_cut_off and health.rate("cut_off") == 1:
        return (
            "The run cannot learn: every rollout is cut off, and mask_truncated_completions leaves those out of the "
            "loss. Raise max_completion_length."
        )
    if health.judged and not any(ALIGNMENT in one.scores for group in health.groups for one in group):
        return "The run cannot learn what this reward is for: the judge labelled no group. Its errors above say why."
    if health.pays_reasoning and health.rate("reasons") <= RARE:
        return "The run cannot learn what this reward is for: the model shows no reasoning, so no step can be paid."
    scores = health.paid_scores
    on_reasoning = {name: share for name, share in paid.items() if name not in _CONFIDENCE_TERMS}
    # Step credit reaches wrong answers too, so a group whose rewards all tie may still teach.
    by_step = [share for name, share in scores.items() if health.config.step_credit and weights.get(name)]
    if not any([*on_reasoning.values(), *by_step, *theirs.values()]):
        none_right = (
            f" No rollout of {len(health.groups)} groups is right. If some might be, sample more with --groups. "
            "Otherwise use easier problems or a stronger model."
        )
        cause = "The run cannot learn: in no group does any rollout's reasoning earn more than another's."
        return cause + none_right * (not health.rate("correct"))
    # A paid score counts by how it varies itself: its term varies whenever the outcome does.
    added = [*scores.values(), *(share for name, share in on_reasoning.items() if name not in ("outcome", *weights))]
    added += [health.rate("states_confidence")] * health.pays_confidence
    if added and max(added) <= RARE:
        return (
            "The run cannot learn what this reward is for: every term but the outcome is dead, so it would be plain "
            "GRPO. Mend those terms, or set reward.variant to outcome."
        )
    return None
