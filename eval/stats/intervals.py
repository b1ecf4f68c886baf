"""95% intervals, clustered by prompt, for rates and for their differences and ratios.

They are score intervals at an effective sample size. Unlike a bootstrap they cost one pass over the traces, and
keep their width when every trace in a cell is right.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from liftrl.eval.stats.table import Floats, Indices

Interval = tuple[float, float]

# An estimate from fewer prompts than this is marked as resting on too few cases.
ENOUGH_PROMPTS = 5
Z = 1.959963984540054


@dataclass(frozen=True, slots=True)
class Estimate:
    """A value and its 95% interval. What cannot be estimated is None."""

    value: float | None = None
    ci: Interval | None = None
    prompts: int = 0  # How many prompts it rests on; for a contrast, on its thinner side.

    @property
    def too_few(self) -> bool:
        return self.prompts < ENOUGH_PROMPTS

    def to_json(self, name: str) -> dict[str, Any]:
        return {name: self.value, f"{name}_ci": self.ci and list(self.ci)}


@dataclass(frozen=True, eq=False)
class Rate:
    """A mean of values in [0, 1], with what is needed to compare it with another over the same prompts."""

    estimate: Estimate
    traces: int
    influence_P: Floats  # Each prompt's share of the mean's error.
    variance: float


def t_quantile(degrees: float) -> float:
    """The 97.5th percentile of Student's t."""
    return float(stdtrit(max(degrees, 1), 0.975))


def wilson(mean: float, size: float) -> Interval:
    """(p + z²/2n ± z·√(p(1 − p)/n + z²/4n²)) / (1 + z²/n)."""
    spread = Z * Z / size
    centre = (mean + spread / 2) / (1 + spread)
    half = math.sqrt(mean * (1 - mean) * spread + spread * spread / 4) / (1 + spread)
    return max(0.0, min(mean, centre - half)), min(1.0, max(mean, centre + half))


def rate(values_N: Floats, prompt_N: Indices, prompts: int = 0, *, binary: bool = True) -> Rate:
    """The mean p of the values that are not NaN, with Wilson's interval at the sample size N / D.

    With a_g and n_g a prompt's sum and count, G prompts and m = Σn_g² / N, the design effect is

        D = (G/(G − 1) · Σ(a_g − p·n_g)² + m²/2) / (N·p(1 − p) + m/2)

    The halves are half a prompt whose samples all differ from the rest. They matter only when nearly all values
    are equal: the data then cannot show how alike a prompt's samples are, and D tends to m, the worst case.
    `prompts` is the least length of the per-prompt arrays, for rates that will be compared.
    """
    known = ~np.isnan(values_N)
    prompt_N = prompt_N[known]
    count_P = np.bincount(prompt_N, minlength=prompts).astype(float)
    sum_P = np.bincount(prompt_N, values_N[known], minlength=prompts).astype(float)
    return rate_of_sums(sum_P, count_P, binary=binary)


def rate_of_sums(sum_P: Floats, count_P: Floats, *, binary: bool = True) -> Rate:
    """`rate`, from each prompt's sum and count."""
    traces, used = int(count_P.sum()), int(np.count_nonzero(count_P))
    if not traces:
        return Rate(Estimate(), 0, count_P, 0.0)
    mean = min(1.0, float(sum_P.sum()) / traces)
    influence_P = (sum_P - mean * count_P) / traces
    if used < 2:
        return Rate(Estimate(mean, None, used), traces, influence_P, 0.0)
    size = float(count_P @ count_P) / traces
    variance = float(influence_P @ influence_P) * used / (used - 1) + (size / traces) ** 2 / 2
    effect = 1.0  # Known, for yes-or-no values with one sample a prompt.
    if traces > used or not binary:
        effect = variance * traces**2 / (traces * mean * (1 - mean) + size / 2)
        effect = max(effect, 1.0 if binary else 0.0) * (t_quantile(used - 1) / Z) ** 2
    return Rate(Estimate(mean, wilson(mean, traces / effect), used), traces, influence_P, variance)


def _correlation(first: Rate, second: Rate) -> float:
    return float(first.influence_P @ second.influence_P) / math.sqrt(first.variance * second.variance)


def difference(first: Rate, second: Rate) -> Estimate:
    """p₁ − p₂, with Newcombe's interval, which combines the two rates' own limits (l, u):

        lower = p₁ − p₂ − √((p₁ − l₁)² + (u₂ − p₂)² − 2r(p₁ − l₁)(u₂ − p₂))

    and likewise above. r is the correlation that shared prompts induce: 0 when none are shared.
    """
    one, two = first.estimate, second.estimate
    prompts = min(one.prompts, two.prompts)
    if one.value is None or two.value is None:
        return Estimate()
    value = one.value - two.value
    if one.ci is None or two.ci is None:
        return Estimate(value, None, prompts)
    correlation = _correlation(first, second)

    def reach(a: float, b: float) -> float:
        return math.sqrt(a * a + b * b - 2 * correlation * a * b)

    below = reach(one.value - one.ci[0], two.ci[1] - two.value)
    above = reach(one.ci[1] - one.value, two.value - two.ci[0])
    return Estimate(value, (max(-1.0, value - below), min(1.0, value + above)), prompts)


def ratio(first: Rate, second: Rate) -> Estimate:
    """p₁ / p₂, undefined when p₂ is 0. The limits are the R at which Newcombe's limits for p₁ − R·p₂ reach 0."""
    one, two = first.estimate, second.estimate
    prompts = min(one.prompts, two.prompts)
    if one.value is None or not two.value:
        return Estimate()
    top, bottom = one.value, two.value
    if one.ci is None or two.ci is None:
        return Estimate(top / bottom, None, prompts)
    correlation = _correlation(first, second)

    def quadratic(a: float, b: float) -> tuple[float, float, float]:
        """For (p₁ − R·p₂)² = a² + R²b² − 2rRab: the R² and constant terms, and the sum both roots are built on."""
        square, middle, constant = bottom**2 - b * b, top * bottom - correlation * a * b, top**2 - a * a
        return square, constant, middle + math.sqrt(max(0.0, middle**2 - square * constant))

    _, constant, root = quadratic(top - one.ci[0], two.ci[1] - bottom)
    lower = constant / root if root > 0 else 0.0
    square, _, root = quadratic(one.ci[1] - top, bottom - two.ci[0])
    return Estimate(top / bottom, (lower, root / square), prompts)
