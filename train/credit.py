"""Credit by token, as pure functions of a batch's scored rollouts.

Every token of a pass gets the task advantage, and the tokens of a checked step also get that step's credit. The
confidence's digits get only the calibration advantage. The advantage of stating a confidence at all goes to the token
that opens the statement, or to the EOS token if there is no statement. A pass that is cut off has neither token.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftrl.rewards.records import Range
from liftrl.rewards.scoring.rollout import Pass
from liftrl.rewards.scoring.scored import ScoredBatch, ScoredPass, ScoredRollout
from liftrl.rewards.scoring.variants import CALIBRATION

Floats = NDArray[np.float64]
_TINY = 1e-4  # What TRL adds to a standard deviation.
_STEP_TOKENS = 6  # A pass's step credit adds up to what one step of this many tokens would get.


@dataclass(frozen=True, slots=True)
class Tally:
    """The numbers from one pass that advantages are computed from. Ranks gather these instead of text."""

    task: float  # Every term but calibration.
    calibration: float | None  # None where the variant has no such term.
    confidence: float | None  # None if the answer or the confidence is missing.
    right: bool
    outcome: tuple[float, float]  # The outcome term, and the progress of a wrong answer.
    finished: bool  # It gave an answer, and was not cut off.
    tokens: Sequence[int]  # The number of tokens in each step.
    values: dict[str, Sequence[float | None]]  # Step values, from each scorer that the variant pays.
    blame_only: frozenset[str]  # The scorers whose values may lower this pass's credit, and not raise it.


@dataclass(frozen=True, slots=True)
class Credit:
    """A pass's advantages, before they are assigned to its tokens."""

    task: float
    stated: float  # For the token that opens a confidence, or that ends the pass without one.
    number: float | None  # For the confidence's digits. None if they get the task advantage like other tokens.
    steps: Floats


@dataclass(frozen=True, slots=True)
class Advantage:
    """What a completion is trained on. The shape letter T is its tokens, up to the last that the model wrote."""

    tokens_T: Floats
    passes: list[Credit]
    unit: float  # The factor from credit to advantage: the reward's weight, divided by any std scaling.


def advantages(
    scored: ScoredBatch,
    weight: float = 1.0,
    others_N: Floats | None = None,
    scale_rewards: str = "none",
    rng: random.Random | None = None,
    unfinished_cost: float = 0.0,
) -> list[Advantage]:
    """An advantage for each token of this rank's completions. With many ranks it is a collective.

    `weight` is the reward's entry in `reward_weights`. `others_N` is the weighted sum of the other reward functions for
    the completions of all ranks, with NaN where none gave a value. It is credited to all tokens, as in TRL.
    """
    groups, rng = scored.groups, rng or random.Random(0)
    tallies = groups.grouped([(tally(each), each.reward) for each in scored.rollouts])
    credits = groups.own_share(
        [_group_credit([passes for passes, _ in group], scored, rng, unfinished_cost) for group in tallies]
    )

    own_N = np.full(len(groups.keys), np.nan)
    for rows, group in zip(groups.rows, tallies, strict=True):
        own_N[rows] = np.array([reward for _, reward in group], dtype=float)
    others_N = np.full_like(own_N, np.nan) if others_N is None else others_N
    unscored_N = np.isnan(own_N) & np.isnan(others_N)
    summed_N = np.ma.array(np.nan_to_num(weight * own_N) + np.nan_to_num(others_N), mask=unscored_N)
    others = np.ma.array(np.nan_to_num(others_N), mask=unscored_N)
    centred_N, divisors_N = np.zeros_like(own_N), np.ones_like(own_N)
    for rows in groups.rows:
        centred_N[rows] = (others[rows] - others[rows].mean()).filled(0.0)
        if scale_rewards != "none":
            divisors_N[rows] = _divisor(summed_N[rows] if scale_rewards == "group" else summed_N, len(rows), weight)
    return [
        Advantage((weight * spread(each, passes) + other) / divisor, passes, weight / divisor)
        for each, passes, other, divisor in zip(
            scored.rollouts, credits, centred_N[groups.own].tolist(), divisors_N[groups.own].tolist(), strict=True
        )
    ]


def _divisor(rewards: Any, group_size: int, weight: float) -> float:
    """As in TRL, the rewards' standard deviation, but never less than that of a group with one right answer.

    Without the floor, a tiny bonus among tied rollouts would count as much as a right answer.
    """
    deviation = float(rewards.std(ddof=1)) if rewards.count() > 1 else 0.0
    return max(deviation, abs(weight) / math.sqrt(group_size)) + _TINY


def tally(scored: ScoredRollout) -> list[Tally]:
    """One `Tally` per pass. Empty if the rollout cannot be graded."""

    def of(one: ScoredPass) -> Tally:
        # After a rewind, some steps have no tokens to credit: those cut from the first pass, and those that the second
        # pass inherits from it.
        tokens = (
            [end - start for start, end in _step_tokens(one)] if one.parsed.ends else [_STEP_TOKENS] * len(one.ranges)
        )
        return Tally(
            task=one.total - one.calibration,
            calibration=one.terms.get(CALIBRATION),
            confidence=one.parsed.trace.confidence if one.verdict.answered else None,
            right=bool(one.verdict.correct),
            outcome=(one.verdict.outcome, one.verdict.partial),
            finished=one.verdict.answered and not one.parsed.cut_off,
            tokens=tokens,
            values={
                name: [value if count else None for count, value in zip(tokens, values, strict=True)]
                for name, values in one.values.items()
                if name in one.terms
            },
            blame_only=frozenset() if one.verdict.correct else one.unproven,
        )

    return [] if scored.reward is None else list(map(of, scored.passes))


def _group_credit(
    group: Sequence[Sequence[Tally]], batch: ScoredBatch, rng: random.Random, unfinished_cost: float
) -> list[list[Credit]]:
    """The baseline of a first pass is the group's mean. The baseline of a second pass is its own first pass."""
    firsts = [passes[0] for passes in group if passes]
    if not firsts:
        return [[] for _ in group]
    accuracy, rule = fmean(first.right for first in firsts), batch.config.rule
    # The reward for stating a confidence at all. For a custom variant, use the group's largest calibration term.
    paid = (one.calibration or 0.0 for passes in group for one in passes)
    stake = batch.config.calibration_weight if batch.config.variant == "lift" else max(0.0, *paid)

    def number_reward(one: Tally) -> float:
        if rule == "dcpo":  # −|c − (½y + ½ group accuracy)|, and the lowest value for no confidence.
            return -1.0 if one.confidence is None else -abs(one.confidence - (one.right + accuracy) / 2)
        return (one.calibration or 0.0) if rule == "sampled" else 0.0  # `regression` has a loss of its own.

    def figures(one: Tally) -> Floats:
        return np.array([one.task, stake * (one.confidence is not None), number_reward(one)])

    mean = np.mean([figures(first) for first in firsts], axis=0)
    deviation = stdev(map(number_reward, firsts)) if rule == "dcpo" and len(firsts) > 1 else 0.0
    unit = 1 / deviation if deviation > _TINY else 1.0
    steps = iter(_step_credit([one for passes in group for one in passes], batch, rng))

    unfinished = fmean(not first.finished for first in firsts)
    cost = unfinished_cost if _may_charge(firsts) else 0.0

    def credit(one: Tally, first: Tally | None) -> Credit:
        charge = cost * ((not one.finished) - unfinished)
        baseline = figures(first) if first else mean + np.array([charge, 0, 0])
        task, stated, number = (figures(one) - baseline).tolist()
        return Credit(task, stated, None if one.calibration is None else number * unit, next(steps))

    return [[credit(one, passes[0] if n else None) for n, one in enumerate(passes)] for passes in group]


def _may_charge(firsts: Sequence[Tally]) -> bool:
    """Whether all passes are equally wrong, so that no outcome is overruled, and most finish with a confidence.

    Where most need more room than they have, a cost for running out would pay for a quick guess.
    """
    tied = len({first.outcome for first in firsts}) == 1 and not any(first.right for first in firsts)
    return tied and fmean(first.finished and first.confidence is not None for first in firsts) > 0.5


def _step_credit(passes: Sequence[Tally], batch: ScoredBatch, rng: random.Random) -> list[Floats]:
    """The credit of each token of each step: Σ_b β · w_b · (within + between), over the steps that b checked.

    `within` is the step's value minus the token-weighted mean of its pass. It moves credit between the steps of a pass,
    and sums to 0. `between` is the pass's mean step value minus the group's, scaled so that its total is that of a step
    of `_STEP_TOKENS` tokens. So writing more, or splitting steps differently, cannot earn more credit.
    """
    credits = [np.zeros(len(one.tokens)) for one in passes]
    for name, weight in batch.weights.items() if batch.config.step_credit else ():
        values = [np.array(one.values.get(name, ()), dtype=float) for one in passes]
        checked = {n: steps for n, row in enumerate(values) if len(steps := np.flatnonzero(~np.isnan(row)))}
        if batch.config.step_credit == "shuffled":
            pool = [value for n, steps in checked.items() for value in values[n][steps]]
            rng.shuffle(pool)
            for n, steps in checked.items():
                values[n][steps], pool = pool[: len(steps)], pool[len(steps) :]
        baseline = fmean([values[n][steps].mean() for n, steps in checked.items()] or [0.0])
        for n, steps in checked.items():
            values_S, tokens_S = values[n][steps], np.array(passes[n].tokens)[steps]
            within_S = values_S - np.average(values_S, weights=tokens_S)
            credit_S = within_S + (values_S.mean() - baseline) * _STEP_TOKENS / tokens_S.sum()
            most = 0.0 if name in passes[n].blame_only else np.inf
            credits[n][steps] += batch.config.beta * weight * np.minimum(credit_S, most)
    return credits


def _step_tokens(one: ScoredPass) -> list[Range]:
    """Each step's tokens. One that straddles two steps belongs to the first."""
    places, covered = [], 0
    for start, end in map(one.parsed.tokens_of, one.ranges):
        places.append((min(max(start, covered), end), end))
        covered = max(covered, end)
    return places


def spread(scored: ScoredRollout, credits: Sequence[Credit]) -> Floats:
    """An advantage for each token of a completion. A cue and the environment's turns get none."""
    advantages_T = np.zeros(scored.rollout.passes[-1].tokens[1])
    for one, credit in zip(scored.passes, credits, strict=False):
        parsed = one.parsed
        advantages_T[slice(*parsed.tokens)] = credit.task
        for (start, end), amount in zip(_step_tokens(one) if credit.steps.any() else (), credit.steps, strict=False):
            advantages_T[start:end] += amount
        if credit.number is not None:
            _credit_confidence(advantages_T, parsed, credit, credit.number)
        for turn in parsed.episode:
            advantages_T[slice(*turn.tokens)] *= turn.own
    return advantages_T


def _credit_confidence(advantages_T: Floats, parsed: Pass, credit: Credit, number: float) -> None:
    """Tokens that compete for one position need the same baseline, or the policy learns from the gap between baselines.

    So the token that opens the confidence statement keeps the task advantage, like the EOS token that it competes with,
    and so does every word in or after the statement. Only the digits, which compete with other digits, lose it.
    """
    trace, end = parsed.trace, parsed.tokens[1]
    if trace.number_range is None:
        advantages_T[end - 1 : end] += credit.stated if parsed.ended else 0.0
    elif trace.confidence_range is None:
        # The confidence cannot be parsed: cap these tokens' advantage at 0.
        start = parsed.tokens_of((trace.number_range[0], trace.number_range[0] + 1))[0]
        start = min(start, end - 1) if parsed.ended else start
        if trace.answer_range is None or trace.number_range[0] < trace.answer_range[1]:
            end = min(start + 1, end)  # Reasoning may follow.
        advantages_T[start:end] = np.minimum(advantages_T[start:end], 0.0) + credit.stated
    else:
        opener, past = parsed.tokens_of(trace.confidence_range)
        advantages_T[slice(*parsed.digits)] = 0.0
        advantages_T[slice(*parsed.tokens_of(trace.number_range))] += number
        advantages_T[opener : min(opener + 1, past)] += credit.stated
