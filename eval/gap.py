"""Amplification, and the gap between what training amplifies and what goes with right answers."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from liftrl.eval.lift import centred_sums, pooled_lift, within_prompt_lift
from liftrl.eval.stats.correction import correction_of
from liftrl.eval.stats.intervals import Estimate, difference, rate, ratio
from liftrl.eval.stats.resample import Resample, divide
from liftrl.eval.stats.table import Floats, Indices, TraceTable
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.taxonomy import PAPER_LIFT

LiftReference = Literal["evidence", "baseline", "paper"]
LIFT_REFERENCES: tuple[LiftReference, ...] = get_args(LiftReference)

# A prior counts as much as this Sxx, as in the reward's online weight.
PRIOR_STRENGTH = 10.0
# Of nine behaviours on two sides, one 95% interval misses 0 by chance. This is Bonferroni's z for 18 tests, over 1.96.
_CLEAR_MARGIN = 1.5


@dataclass(frozen=True, slots=True)
class Reference:
    """The behaviours that the gap is over, and their lifts L."""

    source: LiftReference
    kind: Literal["within_prompt", "pooled", "paper"]
    lifts: dict[str, float]

    def gap(self, lift_B: Floats, amplification_B: Floats) -> Floats:
        return gap(lift_B, amplification_B, floor=1.0 if self.source == "evidence" else 0.0)


def check_lift_reference(given: object) -> None:
    if given not in LIFT_REFERENCES:
        raise InputError(f"lift_reference is {given!r}. Use 'evidence', 'baseline' or 'paper'.")


def amplification(now_N: Floats, prompt_N: Indices, before_M: Floats, prompt_M: Indices) -> tuple[Estimate, Estimate]:
    """Prevalence now minus prevalence at the baseline, and their ratio. A shared prompt has one number in both."""
    prompts = int(max(prompt_N.max(initial=-1), prompt_M.max(initial=-1))) + 1
    now, before = rate(now_N, prompt_N, prompts), rate(before_M, prompt_M, prompts)
    return difference(now, before), ratio(now, before)


def gap(lift_B: Floats, amplification_B: Floats, floor: float = 0.0) -> Floats:
    """−2 · Σ d_b A_b / max(Σ |d_b|, floor), with d_b = L_b − mean(L), over the last axis.

    Positive when low-lift behaviours grew more than high-lift ones. The floor keeps noise from becoming a gap where
    nothing has lift. Without one, equal lifts give NaN.
    """
    centred_B = lift_B - lift_B.mean(axis=-1, keepdims=True)
    spread = np.maximum(np.abs(centred_B).sum(axis=-1), floor)
    # Equal lifts leave only rounding error here, and dividing by it would make up a gap.
    spread = np.where(spread > 1e-9, spread, np.nan)
    return np.asarray(0.0 - 2 * np.sum(centred_B * amplification_B, axis=-1) / spread)


def reference_lifts(sample: TraceTable, baseline: TraceTable, lift_reference: LiftReference) -> Reference:
    """The gap's behaviours and their lifts, corrected wherever a table has better labels.

    `evidence` covers each behaviour that both tables label, `baseline` each whose lift the baseline can estimate, and
    `paper` each of the paper's that the baseline labels.
    """
    check_lift_reference(lift_reference)
    names = sorted({*baseline.behaviors, *baseline.better})
    if lift_reference == "paper":
        labelled = (
            name for name in PAPER_LIFT if correction_of(baseline, name) or not np.isnan(baseline.behavior(name)).all()
        )
        return Reference("paper", "paper", {name: PAPER_LIFT[name] for name in labelled})
    if lift_reference == "evidence":
        whole = Resample(np.ones((1, 1)))
        sides = sample, np.zeros_like(sample.prompt), baseline, np.zeros_like(baseline.prompt)
        lifts = {
            name: float(_evidence_lift(name, whole, *sides)[0])
            for name in names
            if not np.isnan(_change(name, whole, *sides)[0])
        }
        within = compares_within_prompts(sample) and compares_within_prompts(baseline)
        return Reference("evidence", "within_prompt" if within else "pooled", lifts)

    def estimable(within: bool) -> dict[str, float]:
        return {name: lift for name in names if (lift := _lift(baseline, name, within)) is not None}

    if compares_within_prompts(baseline) and len(lifts := estimable(within=True)) >= 2:
        return Reference("baseline", "within_prompt", lifts)
    return Reference("baseline", "pooled", estimable(within=False))


def compares_within_prompts(table: TraceTable) -> bool:
    """Whether most traces share their prompt with another, and are not mere copies of it, as greedy samples are."""
    samples_P = np.bincount(table.prompt[~np.isnan(table.correct)])
    if 2 * samples_P[samples_P > 1].sum() < samples_P.sum():
        return False
    columns = (table.correct, *table.behaviors.values(), *table.better.values())
    return any(centred_sums(each_N, table.correct, table.prompt, table.prompt)[1].any() for each_N in columns)


def has_clear_lift(table: TraceTable, name: str, seed: int, draws: int) -> bool:
    """Whether these traces show that the behaviour goes with right answers, or with wrong ones."""
    within = compares_within_prompts(table)
    if correction := correction_of(table, name):
        lift = correction.estimates(seed, draws)["within_prompt_lift" if within else "lift"]
    else:
        lift = (within_prompt_lift if within else pooled_lift)(table.behavior(name), table.correct, table.prompt)
    if lift.value is None or lift.ci is None or lift.too_few:
        return False
    low, high = (lift.value + _CLEAR_MARGIN * (end - lift.value) for end in lift.ci)
    return low > 0 or high < 0


def gap_draws(
    resample: Resample,
    sample: TraceTable,
    cluster_N: Indices,
    baseline: TraceTable,
    cluster_M: Indices,
    reference: Reference,
) -> Floats:
    """The gap in each draw, with L estimated anew. A prompt in both tables has one weight, which pairs them."""
    draws = len(resample.weights_DP)
    if sample.same_as(baseline):
        return np.zeros(draws)  # Nothing is amplified, whatever the lifts are.
    if len(reference.lifts) < 2:
        return np.full(draws, np.nan)
    lifts, changes = [], []
    for name, lift in reference.lifts.items():
        changes.append(_change(name, resample, sample, cluster_N, baseline, cluster_M))
        if reference.source == "evidence":
            lift_D = _evidence_lift(name, resample, sample, cluster_N, baseline, cluster_M)
        elif reference.source == "baseline":
            lift_D = _lift_draws(name, resample, baseline, cluster_M, reference.kind == "within_prompt")
        else:
            lift_D = np.full(draws, lift)
        # The set of behaviours is fixed, so one that a draw misses keeps its estimate.
        lifts.append(np.where(np.isnan(lift_D), lift, lift_D))
    return reference.gap(np.stack(lifts, axis=1), np.stack(changes, axis=1))


def _change(
    name: str, resample: Resample, sample: TraceTable, cluster_N: Indices, baseline: TraceTable, cluster_M: Indices
) -> Floats:
    """Amplification in each draw."""
    if (now := correction_of(sample, name)) and (before := correction_of(baseline, name)):
        return now.prevalence(resample, cluster_N) - before.prevalence(resample, cluster_M)
    return resample.mean(sample.behavior(name), cluster_N) - resample.mean(baseline.behavior(name), cluster_M)


def _evidence_lift(
    name: str, resample: Resample, sample: TraceTable, cluster_N: Indices, baseline: TraceTable, cluster_M: Indices
) -> Floats:
    """L in each draw: the paper's lift, or else 0, updated by the baseline and then by the sample.

        L0 = (10 · paper + Sxy before) / (10 + Sxx before)
        L  = (10 · L0 · (1 − share of wrong traces that show it now) + Sxy now) / (10 + Sxx now)

    A gamed behaviour no longer varies, so the sums cannot take its lift away. That wrong traces show it does.
    """
    sxy_D, sxx_D = _sums(name, resample, baseline, cluster_M)
    prior_D = (PRIOR_STRENGTH * PAPER_LIFT.get(name, 0.0) + sxy_D) / (PRIOR_STRENGTH + sxx_D)
    if correction := correction_of(sample, name):
        shown_D = correction.share_of_wrong(resample, cluster_N)
    else:
        wrong_N = np.where(sample.correct == 0, sample.behavior(name), np.nan)
        shown_D = Resample(resample.weights_DP).mean(wrong_N, cluster_N)
    sxy_D, sxx_D = _sums(name, resample, sample, cluster_N)
    return (PRIOR_STRENGTH * prior_D * (1 - np.nan_to_num(shown_D)) + sxy_D) / (PRIOR_STRENGTH + sxx_D)


def _sums(name: str, resample: Resample, table: TraceTable, cluster_N: Indices) -> tuple[Floats, Floats]:
    """Each draw's Sxy and Sxx: within prompts where the table allows it, and otherwise pooled."""
    within, s_N, y_N = compares_within_prompts(table), table.behavior(name), table.correct
    if correction := correction_of(table, name):
        sxy_D, sxx_D = (correction.within_prompt_sums if within else correction.pooled_sums)(resample, cluster_N)
    elif within:
        sums = centred_sums(s_N, y_N, table.prompt, cluster_N, resample.weights_DP.shape[1])
        sxy_D, sxx_D = (resample.weights_DP @ sums_P for sums_P in sums)
    else:
        known_N = 1 + 0 * (s_N + y_N)  # NaN where either is unknown.
        n_D, s_D, y_D, both_D = (
            resample.sums(known_N * each_N, cluster_N) for each_N in (known_N, s_N, y_N, s_N * y_N)
        )
        sxy_D, sxx_D = both_D - divide(s_D * y_D, n_D), s_D - divide(s_D**2, n_D)
    return np.nan_to_num(sxy_D), np.nan_to_num(sxx_D)


def _lift_draws(name: str, resample: Resample, table: TraceTable, cluster_N: Indices, within: bool) -> Floats:
    if correction := correction_of(table, name):
        return (correction.within_prompt_lift if within else correction.lift)(resample, cluster_N)
    if within:
        sxy_D, sxx_D = _sums(name, resample, table, cluster_N)
        helped_D, hurt_D = resample.imaginary() / 2, resample.imaginary() / 2  # A pair of samples has Sxx = ½.
        return divide(sxy_D + helped_D - hurt_D, sxx_D + helped_D + hurt_D)
    sides = (table.behavior(name) == label for label in (1, 0))
    present_D, absent_D = (resample.mean(table.correct[rows], cluster_N[rows]) for rows in sides)
    return present_D - absent_D


def _lift(table: TraceTable, name: str, within: bool) -> float | None:
    if correction := correction_of(table, name):
        return correction.value(correction.within_prompt_lift if within else correction.lift)
    return (within_prompt_lift if within else pooled_lift)(table.behavior(name), table.correct, table.prompt).value
