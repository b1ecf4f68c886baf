"""How well stated confidence c predicts correctness y.

Every function leaves out traces that lack a confidence or a verdict (NaN), and returns None when nothing can be
said. A model can flatter these scores by stating no confidence when it is unsure, so read them beside the share
of traces that state one, or use `brier_all`. Risk against coverage is not flattered: it answers such traces last.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma

from liftrl.eval.stats.intervals import Estimate, Interval, rate, rate_of_sums
from liftrl.eval.stats.table import Floats, Indices

BINS = 10
# A curve of risk against coverage keeps about this many of its thresholds, when there are more.
MOST_POINTS = 101


@dataclass(frozen=True, slots=True)
class ReliabilityBin:
    """The traces whose confidence is in [low, high); the last bin includes 1."""

    low: float
    high: float
    count: int
    confidence: float
    accuracy: float
    accuracy_ci: Interval | None


@dataclass(frozen=True, slots=True)
class CoveragePoint:
    """What comes of answering only at a confidence of `threshold` or more."""

    threshold: float | None  # None answers everything, with or without a confidence.
    count: int
    coverage: float  # The share answered.
    accuracy: float  # Among those answered.
    accuracy_ci: Interval | None
    risk: float  # 1 − accuracy.


def _stated(confidence_N: Floats, correct_N: Floats) -> tuple[Floats, Floats]:
    known = ~np.isnan(confidence_N + correct_N)
    return confidence_N[known], correct_N[known]


def confidence_bin(confidence_N: Floats) -> Indices:
    """Which of ten equal bins each confidence is in. Models state round numbers, so 0.3 must not round into 0.2's."""
    return np.minimum((confidence_N * BINS + 1e-9).astype(np.intp), BINS - 1)


def brier(confidence_N: Floats, correct_N: Floats) -> float | None:
    """mean (c − y)². Lower is better."""
    c_N, y_N = _stated(confidence_N, correct_N)
    return float(np.mean((c_N - y_N) ** 2)) if len(c_N) else None


def worst_case_errors(confidence_N: Floats, correct_N: Floats, states_N: Floats) -> Floats:
    """(c − y)², or 1 where no confidence is stated, as in the reward. Their mean is `brier_all`.

    `states_N` is NaN for a trace that was never read for a confidence, and so is its error.
    """
    errors_N = np.where(states_N == 0, 1.0, (confidence_N - correct_N) ** 2)
    return np.where(np.isnan(states_N) | np.isnan(correct_N), np.nan, errors_N)


def brier_skill(confidence_N: Floats, correct_N: Floats) -> float | None:
    """1 − Brier / (p(1 − p)), p being the accuracy of the same traces. The best constant confidence scores 0."""
    c_N, y_N = _stated(confidence_N, correct_N)
    if not 0 < y_N.sum() < len(y_N):
        return None
    return float(1 - np.mean((c_N - y_N) ** 2) / np.var(y_N))


def ece(confidence_N: Floats, correct_N: Floats) -> float | None:
    """Expected calibration error: Σ_bins (n_bin / N) · |mean c − mean y|, over ten equal bins."""
    c_N, y_N = _stated(confidence_N, correct_N)
    return float(np.abs(np.bincount(confidence_bin(c_N), c_N - y_N)).sum() / len(c_N)) if len(c_N) else None


def auroc(score_N: Floats, correct_N: Floats) -> float | None:
    """P(a right trace scores above a wrong one), ties counting half."""
    c_N, y_N = _stated(score_N, correct_N)
    if not 0 < y_N.sum() < len(y_N):
        return None
    level_N = np.unique(c_N, return_inverse=True)[1]
    right_K, wrong_K = (np.bincount(level_N, weights_N).astype(float) for weights_N in (y_N, 1 - y_N))
    return float(auroc_of_counts(right_K, wrong_K))


def auroc_of_counts(right_K: Floats, wrong_K: Floats) -> Floats:
    """AUROC from the weight of right and of wrong traces at each score, scores rising along the last axis."""
    wins = np.sum(right_K * (np.cumsum(wrong_K, axis=-1) - wrong_K / 2), axis=-1)
    with np.errstate(invalid="ignore"):
        return np.asarray(wins / (right_K.sum(axis=-1) * wrong_K.sum(axis=-1)))


def within_prompt_auroc(confidence_N: Floats, correct_N: Floats, prompt_N: Indices) -> Estimate:
    """AUROC over the pairs of a right and a wrong sample of the same prompt, with an interval clustered by prompt.

    A model that only knows which prompts are hard scores 0.5. It needs a prompt with both a right and a wrong sample.
    """
    return rate_of_sums(*paired_wins(confidence_N, correct_N, prompt_N), binary=False).estimate


def paired_wins(confidence_N: Floats, correct_N: Floats, prompt_N: Indices, prompts: int = 0) -> tuple[Floats, Floats]:
    """For each prompt, the right-wrong pairs whose right sample is the more confident (ties count half), and all."""
    known = ~np.isnan(confidence_N + correct_N)
    values_K, level_N = np.unique(confidence_N[known], return_inverse=True)
    levels, y_N = max(1, len(values_K)), correct_N[known]
    # A cell holds one prompt's samples of one confidence. Cells are sorted by prompt, then by confidence.
    key_C, cell_N = np.unique(prompt_N[known].astype(np.int64) * levels + level_N, return_inverse=True)
    prompt_C, right_C, wrong_C = key_C // levels, np.bincount(cell_N, y_N), np.bincount(cell_N, 1 - y_N)
    right_P, wrong_P = (np.bincount(prompt_C, each_C, minlength=prompts) for each_C in (right_C, wrong_C))
    beaten_C = np.cumsum(wrong_C) - wrong_C / 2 - (np.cumsum(wrong_P) - wrong_P)[prompt_C]
    wins_P = np.bincount(prompt_C, right_C * beaten_C, minlength=prompts)
    return wins_P.astype(float), (right_P * wrong_P).astype(float)


def reliability_bins(confidence_N: Floats, correct_N: Floats, prompt_N: Indices) -> list[ReliabilityBin]:
    """The points of a reliability diagram: the bins that hold at least one trace."""
    known = ~np.isnan(confidence_N + correct_N)
    c_N, y_N, prompt_N = confidence_N[known], correct_N[known], prompt_N[known]
    bin_N = confidence_bin(c_N)
    bins = []
    for number in np.unique(bin_N).tolist():
        rows = np.flatnonzero(bin_N == number)
        interval = rate(y_N[rows], prompt_N[rows]).estimate.ci
        means = float(c_N[rows].mean()), float(y_N[rows].mean())
        bins.append(ReliabilityBin(number / BINS, (number + 1) / BINS, len(rows), *means, interval))
    return bins


def answering_order(confidence_N: Floats) -> tuple[Floats, Indices]:
    """The distinct confidences from the highest down, NaN last, and each trace's place among them."""
    negated_K, level_N = np.unique(-confidence_N, return_inverse=True)
    return -negated_K, level_N


def risk_coverage(confidence_N: Floats, correct_N: Floats, prompt_N: Indices) -> list[CoveragePoint]:
    """The accuracy at each share answered, from the highest threshold down. Empty if no confidence is stated.

    No threshold can part traces of equal confidence, so they enter together. Those with none enter last.

    >>> points = risk_coverage(np.array([0.9, 0.9, 0.4, np.nan]), np.array([1.0, 1, 0, 0]), np.arange(4))
    >>> [(point.threshold, point.coverage, round(point.accuracy, 2)) for point in points]
    [(0.9, 0.5, 1.0), (0.4, 0.75, 0.67), (None, 1.0, 0.5)]
    """
    graded = ~np.isnan(correct_N)
    c_N, y_N, prompt_N = confidence_N[graded], correct_N[graded], prompt_N[graded]
    if np.isnan(c_N).all():
        return []
    thresholds_K, level_N = answering_order(c_N)
    answered_K = np.cumsum(np.bincount(level_N))
    stated = int(np.count_nonzero(~np.isnan(thresholds_K)))
    levels = list(range(stated))
    if stated > MOST_POINTS:
        levels = np.unique(np.searchsorted(answered_K, np.linspace(1, answered_K[stated - 1], MOST_POINTS))).tolist()
    points = []
    for level in (*levels, *range(stated, len(thresholds_K))):
        rows, count = level_N <= level, int(answered_K[level])
        accuracy, interval = float(y_N[rows].mean()), rate(y_N[rows], prompt_N[rows]).estimate.ci
        threshold = float(thresholds_K[level]) if level < stated else None
        points.append(CoveragePoint(threshold, count, count / len(y_N), accuracy, interval, 1 - accuracy))
    return points


def aurc(confidence_N: Floats, correct_N: Floats) -> float | None:
    """The area under risk against coverage: the mean over k of the error rate of the k most confident traces.

    Lower is better. Ties are taken in every order alike, so a constant confidence scores the error rate.
    """
    graded = ~np.isnan(correct_N)
    if np.isnan(confidence_N[graded]).all():
        return None
    level_N = answering_order(confidence_N[graded])[1]
    risk_K = np.bincount(level_N, 1 - correct_N[graded]) / np.bincount(level_N)
    return float(np.mean(np.cumsum(risk_K[np.sort(level_N)]) / np.arange(1, len(level_N) + 1)))


def aurc_of_counts(right_K: Floats, wrong_K: Floats) -> Floats:
    """AURC from the weight of right and of wrong traces at each level, in answering order along the last axis."""
    count_K = right_K + wrong_K
    before_K, errors_before_K = (np.cumsum(each_K, axis=-1) - each_K for each_K in (count_K, wrong_K))
    risk_K = wrong_K / np.where(count_K > 0, count_K, 1)
    reciprocals_K = digamma(before_K + count_K + 1) - digamma(before_K + 1)  # Σ 1/k over the level's traces.
    area_K = wrong_K + (errors_before_K - risk_K * before_K) * reciprocals_K
    with np.errstate(invalid="ignore"):
        return np.asarray(area_K.sum(axis=-1) / count_K.sum(axis=-1))
