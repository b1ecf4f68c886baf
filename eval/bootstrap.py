"""Metrics under many weightings of the prompts at once, which is what a bootstrap over prompts needs.

Traces are summed by prompt once; every draw is then a row of one matrix product. To compare runs, give each the
same `problem_ids` and `weights_DP`, and subtract:

    problem_ids = sorted({*first.problem_ids, *second.problem_ids})
    weights_DP = prompt_weights(len(problem_ids), draws=1000, seed=0)
    change_D = metric_draws("brier", second, problem_ids, weights_DP) - metric_draws("brier", first, ...)
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from liftrl.eval.calibration import (
    BINS,
    answering_order,
    aurc_of_counts,
    auroc_of_counts,
    confidence_bin,
    paired_wins,
    worst_case_errors,
)
from liftrl.eval.gap import LiftReference, gap_draws, reference_lifts
from liftrl.eval.stats.failed_labels import trusted
from liftrl.eval.stats.resample import Resample, divide
from liftrl.eval.stats.table import Floats, Indices, TraceTable

CALIBRATION_METRICS = ("brier", "brier_skill", "ece", "confidence_auroc", "within_prompt_auroc")
METRICS = ("accuracy", *CALIBRATION_METRICS, "brier_all", "aurc", "confidence_rate", "gap")
# The draws of AUROC and AURC merge neighbouring confidences beyond this many distinct values.
MOST_LEVELS = 256


@dataclass(frozen=True, slots=True)
class CalibrationDraws:
    """Each array has one row per draw."""

    brier_skill: Floats
    confidence_auroc: Floats
    bin_errors: Floats  # Σ(c − y) / N in each bin. ECE is the sum of their sizes.


def metric_draws(
    name: str,
    sample: TraceTable,
    problem_ids: Sequence[str],
    weights_DP: Floats,
    baseline: TraceTable | None = None,
    *,
    lift_reference: LiftReference = "evidence",
) -> Floats:
    """One of `METRICS` under each row of weights; NaN where it is undefined. A row of ones gives the estimate.

    Column p weighs the prompt `problem_ids[p]`, and those must include every prompt of both tables. Only `gap`
    needs a baseline. `brier_all` scores a missing confidence as 1, the worst, and `aurc` answers such traces
    last; the other calibration metrics leave them out, so compare `confidence_rate` too.
    """
    if name not in METRICS:
        raise ValueError(f"Unknown metric {name!r}. Choose from {', '.join(METRICS)}.")
    resample, cluster_N = Resample(np.asarray(weights_DP, dtype=float)), sample.positions(problem_ids)
    if name == "gap":
        if baseline is None:
            raise ValueError("The gap needs a baseline.")
        sample, baseline = trusted(sample), trusted(baseline)
        reference = reference_lifts(sample, baseline, lift_reference)
        return gap_draws(resample, sample, cluster_N, baseline, baseline.positions(problem_ids), reference)
    if name == "within_prompt_auroc":
        wins_P, pairs_P = paired_wins(sample.confidence, sample.correct, cluster_N, len(problem_ids))
        return divide(resample.weights_DP @ wins_P, resample.weights_DP @ pairs_P)
    if name == "aurc":
        return aurc_draws(resample, sample.confidence, sample.correct_if_read(), cluster_N)
    states_N = sample.states_confidence()
    means = {
        "accuracy": sample.correct,
        "brier": (sample.confidence - sample.correct) ** 2,
        "brier_all": worst_case_errors(sample.confidence, sample.correct, states_N),
        "confidence_rate": states_N,
    }
    if name in means:
        return resample.mean(means[name], cluster_N)
    draws = calibration_draws(resample, sample.confidence, sample.correct, cluster_N)
    if name == "ece":
        return np.asarray(np.abs(draws.bin_errors).sum(axis=1))
    return draws.brier_skill if name == "brier_skill" else draws.confidence_auroc


def calibration_draws(
    resample: Resample, confidence_N: Floats, correct_N: Floats, cluster_N: Indices
) -> CalibrationDraws:
    """Brier skill, AUROC and the bins' errors in each draw, over the traces with a confidence and a verdict."""
    known = ~np.isnan(confidence_N + correct_N)
    c_N, y_N, cluster_N = confidence_N[known], correct_N[known], cluster_N[known]
    if not len(c_N):
        nothing_D = np.full(len(resample.weights_DP), np.nan)
        return CalibrationDraws(nothing_D, nothing_D, nothing_D[:, None])
    values_K, level_N = np.unique(c_N, return_inverse=True)
    right_DK, wrong_DK = _by_level(resample, y_N, cluster_N, level_N)
    errors_DB = resample.binned_sums(c_N - y_N, cluster_N, confidence_bin(c_N), BINS)
    squares_D = resample.sums((c_N - y_N) ** 2, cluster_N)
    for end in (0, -1):  # The imaginary traces state the lowest and the highest confidence seen.
        for outcome, counts_DK in ((1, right_DK), (0, wrong_DK)):
            weight_D = resample.imaginary()
            counts_DK[:, end] += weight_D
            errors_DB[:, confidence_bin(values_K)[end]] += weight_D * (values_K[end] - outcome)
            squares_D += weight_D * (values_K[end] - outcome) ** 2
    right_D, wrong_D = right_DK.sum(axis=1), wrong_DK.sum(axis=1)
    return CalibrationDraws(
        brier_skill=1 - divide(squares_D * (right_D + wrong_D), right_D * wrong_D),
        confidence_auroc=auroc_of_counts(right_DK, wrong_DK),
        bin_errors=divide(errors_DB, (right_D + wrong_D)[:, None]),
    )


def aurc_draws(resample: Resample, confidence_N: Floats, correct_N: Floats, cluster_N: Indices) -> Floats:
    """The area under risk against coverage in each draw, over the traces with a verdict."""
    graded = ~np.isnan(correct_N)
    if np.isnan(confidence_N[graded]).all():
        return np.full(len(resample.weights_DP), np.nan)
    level_N = answering_order(confidence_N[graded])[1]
    right_DK, wrong_DK = _by_level(resample, correct_N[graded], cluster_N[graded], level_N)
    share_K = np.bincount(_merged(level_N)) / len(level_N)
    # The imaginary traces are spread over the levels: a wrong one at the very top would outweigh many real ones.
    return aurc_of_counts(*(each_DK + np.outer(resample.imaginary(), share_K) for each_DK in (right_DK, wrong_DK)))


def _by_level(resample: Resample, correct_N: Floats, cluster_N: Indices, level_N: Indices) -> tuple[Floats, Floats]:
    """Each draw's weight of right and of wrong traces at each level of confidence."""
    level_N = _merged(level_N)
    right_DK, wrong_DK = (
        resample.binned_sums(each_N, cluster_N, level_N, int(level_N.max()) + 1)
        for each_N in (correct_N, 1 - correct_N)
    )
    return right_DK, wrong_DK


def _merged(level_N: Indices) -> Indices:
    count_K = np.bincount(level_N)
    if len(count_K) <= MOST_LEVELS:
        return level_N
    return ((np.cumsum(count_K) - count_K / 2) * MOST_LEVELS / len(level_N)).astype(np.intp)[level_N]
